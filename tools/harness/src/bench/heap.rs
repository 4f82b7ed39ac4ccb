//! Looks for the smallest heap with which Debezium keeps its speed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::case::Case;
use super::jvm::Setup;
use super::meter::Figures;
use super::runner::Runner;

const TRIAL: Duration = Duration::from_secs(10);
/// A heap keeps the speed if it takes at most this many times the CPU of the best.
const TOLERANCE: f64 = 1.1;

#[derive(Deserialize, Serialize)]
pub struct Search {
    pub case: String,
    pub trials: Vec<Trial>,
    pub smallest_mb: Option<u32>,
}

#[derive(Deserialize, Serialize)]
pub struct Trial {
    pub heap_mb: u32,
    /// None if Debezium failed, as it does without enough memory.
    pub figures: Option<Figures>,
}

/// Each heap gets a new JVM, a warm-up and one short run.
pub fn search(runner: &mut Runner<'_>, case: &Case, heaps_mb: &[u32]) -> Search {
    let mut trial = |heap_mb| {
        eprintln!("{}: Debezium with a heap of {heap_mb} MB", case.name);
        let warm = runner.warm_up(case, Setup::of(case, Some(heap_mb)));
        let outcome = warm.and_then(|()| runner.sprint(case, TRIAL));
        let figures = outcome
            .inspect_err(|error| eprintln!("it failed: {:.300}", format!("{error:#}")))
            .ok();
        Trial { heap_mb, figures }
    };
    let trials: Vec<_> = heaps_mb.iter().map(|&heap_mb| trial(heap_mb)).collect();
    let costs = trials
        .iter()
        .filter_map(|trial| Some((trial.heap_mb, trial.figures?.cpu_seconds_per_million)));
    let best = costs
        .clone()
        .map(|(_, cost)| cost)
        .fold(f64::INFINITY, f64::min);
    let good = costs.filter(|&(_, cost)| cost <= best * TOLERANCE);
    Search {
        case: case.name.clone(),
        smallest_mb: good.map(|(heap_mb, _)| heap_mb).min(),
        trials,
    }
}
