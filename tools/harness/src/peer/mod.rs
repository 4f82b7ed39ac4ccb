//! Compares db2stream with the real Debezium, and cuts over both ways.
//!
//! docs/internals/debezium-comparison.md says what is compared and what is left out.

mod apicurio;
pub mod avro;
mod boundaries;
mod by_value;
mod compare;
mod converters;
#[cfg(test)]
mod coverage;
mod cutover;
pub mod debezium;
mod protobuf;
mod scenarios;
mod schema;
mod scripts;
mod settings;
mod transforms;
mod trial;
mod values;
mod workload;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Result, anyhow, ensure};

use crate::conformance::Failed;

#[derive(clap::Args)]
pub struct Options {
    /// How many seeds to compare
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Of the seeds, run just those that have a scenario
    #[arg(long)]
    scenarios: bool,
    /// How many seeds run at once
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Run just this part
    #[arg(long)]
    only: Option<Part>,
    /// Of the cutovers, run just those with this text in their name
    #[arg(long, default_value = "")]
    route: String,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Seeds,
    Cutover,
}

#[derive(Default)]
struct Tally {
    passed: AtomicU64,
    failed: AtomicU64,
}

impl Tally {
    fn note(&self, name: &str, outcome: Result<String>) {
        let (count, line) = match outcome {
            Ok(summary) => (&self.passed, format!("ok    {name}: {summary}")),
            Err(error) => (&self.failed, format!("FAIL  {name}: {error:#}")),
        };
        count.fetch_add(1, Ordering::Relaxed);
        println!("{line}");
    }
}

pub fn run(options: &Options) -> Result<()> {
    let wants = |part| options.only.is_none_or(|only| only == part);
    println!("{}", debezium::versions()?);
    let tally = Tally::default();
    if wants(Part::Seeds) {
        for generation in apicurio::GENERATIONS {
            compare_seeds(options, generation, &tally)?;
        }
    }
    if wants(Part::Cutover) {
        let routes = cutover::ROUTES.into_iter();
        for route in routes.filter(|route| route.name.contains(&options.route)) {
            tally.note(route.name, cutover::run(route));
        }
    }
    let (passed, failed) = (tally.passed.into_inner(), tally.failed.into_inner());
    println!("{passed} passed, {failed} failed");
    ensure!(failed == 0, Failed);
    ensure!(passed > 0, "nothing has run: check --seeds and --route");
    Ok(())
}

/// Runs the seeds that have this generation of Apicurio's converter.
fn compare_seeds(options: &Options, generation: u8, tally: &Tally) -> Result<()> {
    let seeds = options.seed..options.seed.saturating_add(options.seeds);
    let seeds = seeds
        .filter(|&seed| apicurio::generation_of(seed) == generation)
        .filter(|&seed| !options.scenarios || scenarios::of(seed, true).is_some());
    if seeds.clone().next().is_none() {
        return Ok(());
    }
    let group = format!("peer{:08x}", fastrand::u32(..));
    // The converter 2.x has no service manifest, so the worker must scan for it.
    let discovery = if generation == 2 {
        "hybrid_warn"
    } else {
        "service_load"
    };
    let worker = debezium::worker(&group)?
        .set("plugin.discovery", discovery)
        .plugins(debezium::installed(&format!(
            "APICURIO_{generation}_PLUGINS"
        ))?)
        .set("offset.flush.interval.ms", 200)
        .start()?;
    let seeds = Mutex::new(seeds);
    let next = || seeds.lock().ok()?.next();
    thread::scope(|scope| {
        let job = || {
            while let Some(seed) = next() {
                tally.note(&format!("seed {seed}"), trial::run(&worker, seed));
            }
        };
        let jobs: Vec<_> = (0..options.jobs).map(|_| scope.spawn(job)).collect();
        jobs.into_iter()
            .try_for_each(|job| job.join().map_err(|_| anyhow!("a seed has panicked")))
    })
}
