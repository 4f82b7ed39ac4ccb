//! Looks for the smallest heap with which Debezium keeps its speed.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Options;
use super::case::{Case, Mode};
use super::jvm::{self, Pace, Setup};
use super::meter::Figures;
use super::runner::{self, Runner};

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
pub fn search(runner: &mut Runner<'_>, case: &Case, options: &Options) -> Result<Search> {
    ensure!(
        case.mode != Mode::Steady,
        "a search needs a backlog; compare runs with --heap-mb"
    );
    let (mut testbed, _) = runner.testbed(case)?;
    let (tuning, pace) = (
        jvm::tuning(case, &options.debezium_set),
        Pace::of(case, options.seconds()),
    );
    let mut trial = |heap_mb| {
        eprintln!("{}: Debezium with a heap of {heap_mb} MB", case.name);
        let warm = runner::warm_up(&mut testbed, None, Setup::of(case, Some(heap_mb)), options);
        let outcome = warm.and_then(|mut jvm| Ok(testbed.debezium(&mut jvm, &tuning, pace)?.0));
        let figures = outcome
            .inspect_err(|error| eprintln!("it failed: {:.300}", format!("{error:#}")))
            .ok();
        Trial { heap_mb, figures }
    };
    let trials: Vec<_> = options
        .heaps
        .iter()
        .map(|&heap_mb| trial(heap_mb))
        .collect();
    let costs = trials
        .iter()
        .filter_map(|trial| Some((trial.heap_mb, trial.figures?.cpu_seconds_per_million)));
    let best = costs
        .clone()
        .map(|(_, cost)| cost)
        .fold(f64::INFINITY, f64::min);
    let good = costs.filter(|&(_, cost)| cost <= best * TOLERANCE);
    Ok(Search {
        case: case.name.clone(),
        smallest_mb: good.map(|(heap_mb, _)| heap_mb).min(),
        trials,
    })
}
