//! The seeded fault test. docs/internals/fault-testing.md describes the workload, the faults and the rules.
//!
//! Seeds run in groups on the same brokers, each with a simulator and topics of its own. A seed fixes the
//! settings, the statements and the order of the faults; where a fault meets the connector is left
//! to timing.

mod bank;
mod behaviours;
mod check;
mod ddl;
mod faults;
mod gaps;
mod history;
mod node;
mod plan;
mod quarantine;
mod routines;
mod run;
mod signals;
mod views;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fastrand::Rng;
use integration_tests::Broker;

use crate::conformance::Failed;
use check::{Topics, Verdict};
use node::{Nodes, Outage, RestartBarrier};
use plan::{Fault, Plan, PlantedBug};
use run::Run;
use views::View;

const VIOLATIONS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// How many seeds to run
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The first of them
    #[arg(long, default_value_t = 1)]
    first: u32,
    /// How often to run each, for a failure that depends on timing
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    tries: u32,
    /// How many run at once, and so share a broker restart
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Where each failing seed leaves a folder
    #[arg(long, value_name = "FOLDER", default_value = "target/chaos")]
    logs: PathBuf,
    /// In place of the faults, stores an offset that is ahead of the records; every seed must then fail
    #[arg(long, group = "must_fail")]
    early_offset: bool,
    /// In place of the faults, gets a row filter, a target or a quarantine wrong; every seed must then fail
    #[arg(long, group = "must_fail")]
    wrong_controls: bool,
    /// A running broker for those two, which restart none. Their topics are left on it
    #[arg(long, value_name = "HOST:PORT", requires = "must_fail")]
    bootstrap: Option<String>,
}

#[derive(Clone, Copy)]
struct Attempt {
    seed: u64,
    number: u32,
}

impl Attempt {
    fn folder(self) -> String {
        match self {
            Self { seed, number: 1 } => format!("seed-{seed}"),
            Self { seed, number } => format!("seed-{seed}-try-{number}"),
        }
    }
}

/// Counts by name, over the seeds that passed.
type Tally = BTreeMap<String, usize>;

pub fn run(options: &Options) -> Result<()> {
    let started = Instant::now();
    let seeds = (u64::from(options.first)..).take(options.seeds as usize);
    let attempts: Vec<_> = (1..=options.tries)
        .flat_map(|number| seeds.clone().map(move |seed| Attempt { seed, number }))
        .collect();
    let (mut total, mut failed) = (Tally::new(), 0);
    for count in [1, 3] {
        let mut own = attempts.clone();
        own.retain(|attempt| brokers_of(attempt.seed, options) == count);
        let (address, mut nodes) = match &options.bootstrap {
            _ if own.is_empty() => continue,
            Some(address) => (address.clone(), None),
            None => Nodes::start(count).map(|nodes| (nodes.brokers.bootstrap(), Some(nodes)))?,
        };
        for group in own.chunks(options.jobs.into()) {
            for outcome in run_group(group, &address, nodes.as_mut(), options)? {
                failed += usize::from(outcome.is_none());
                for (name, count) in outcome.unwrap_or_default() {
                    *total.entry(name).or_default() += count;
                }
            }
            // A restart takes longer with every topic.
            if nodes.is_some() {
                let broker = Broker::at(&address)?;
                let mut topics = broker.topics()?;
                topics.retain(|topic| !topic.starts_with("__"));
                broker.delete_topics(&topics)?;
            }
        }
    }
    for (name, count) in &total {
        println!("{count:>9}  {name}");
    }
    println!("{:>9}  seconds", started.elapsed().as_secs());
    println!("{} passed, {failed} failed", attempts.len() - failed);
    ensure!(failed == 0, Failed);
    Ok(())
}

/// Four seeds in eleven have three brokers.
fn brokers_of(seed: u64, options: &Options) -> usize {
    match seed % 11 {
        7.. if options.bootstrap.is_none() => 3,
        _ => 1,
    }
}

fn run_group(
    attempts: &[Attempt],
    address: &str,
    nodes: Option<&mut Nodes>,
    options: &Options,
) -> Result<Vec<Option<Tally>>> {
    let outage = &Outage::default();
    thread::scope(|scope| {
        let (arrival, arrivals) = channel();
        let spawn = |&attempt| {
            let arrival = Some(arrival.clone());
            scope.spawn(move || {
                run_seed(
                    attempt,
                    address,
                    RestartBarrier { outage, arrival },
                    options,
                )
            })
        };
        let threads: Vec<_> = attempts.iter().map(spawn).collect();
        drop(arrival);
        if let Some(nodes) = nodes {
            nodes.serve_restart(outage, arrivals)?;
        }
        let outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes
            .map(|outcome| outcome.map_err(|_| anyhow!("a seed panicked")))
            .collect()
    })
}

/// Prints the seed's line. `None` if it failed.
fn run_seed(
    attempt: Attempt,
    broker: &str,
    mut barrier: RestartBarrier<'_>,
    options: &Options,
) -> Option<Tally> {
    let seed = attempt.seed;
    let mut random = Rng::with_seed(seed);
    let mut plan = Plan::of(seed, brokers_of(seed, options), &mut random);
    // With three replicas the leaders move. With one, partitions are without a leader while others go on.
    plan.replicas = if seed.is_multiple_of(2) {
        1
    } else {
        plan.brokers
    };
    if options.early_offset {
        plan.reduce_to(&[Fault::EarlyOffset], None);
    } else if options.wrong_controls {
        let (fault, planted_bug) = match seed % 3 {
            1 => (Fault::Kill, PlantedBug::NoRowFilter),
            2 => (Fault::Kill, PlantedBug::NarrowTarget),
            _ => (Fault::Quarantine, PlantedBug::SkippedReplay),
        };
        plan.reduce_to(&[fault], Some(planted_bug));
    }
    let (title, folder) = (
        format!("seed {seed}: {plan}"),
        options.logs.join(attempt.folder()),
    );
    let outcome = Run::prepare(plan, broker, random).and_then(|mut run| {
        let mut seen = Vec::new();
        let outcome = play(&mut run, &mut barrier, &mut seen);
        if outcome.is_err() {
            let _of_an_earlier_run = fs::remove_dir_all(&folder);
            if let Err(error) = run.save(&folder, &seen) {
                eprintln!("cannot save all of {}: {error:#}", folder.display());
            }
        }
        outcome
    });
    match &outcome {
        Ok(_) => println!("ok      {title}"),
        Err(error) => {
            let lines = format!(
                "{error:#}\nlogs: {}\nagain: make chaos SEED={seed}",
                folder.display()
            );
            println!(
                "FAILED  {title}\n        {}",
                lines.replace('\n', "\n        ")
            );
        }
    }
    outcome.ok()
}

fn play(
    run: &mut Run,
    barrier: &mut RestartBarrier<'_>,
    seen: &mut Vec<(View, Topics)>,
) -> Result<Tally> {
    run.begin().context("at the start")?;
    for fault in run.plan.faults.clone() {
        run.inject(fault, barrier)
            .with_context(|| format!("at fault {fault:?}"))?;
    }
    run.finish().context("at the end")?;
    run.note_false_alarms();
    let (history, mut verdict) = (&run.bank.history, Verdict::default());
    for view in View::all_of(&run.plan) {
        let topics = run.read_topics(&view)?;
        let part = check::check(&view.project(history), &topics, run.plan.boundary.is_some());
        let violations = part.violations.iter().map(|line| view.label() + line);
        verdict.violations.extend(violations);
        verdict.repeated += part.repeated;
        verdict.lost_in_gaps += part.lost_in_gaps;
        seen.push((view, topics));
    }
    let records = || {
        seen.iter()
            .flat_map(|(_, topics)| topics.values().flatten())
    };
    if let count @ 1.. = verdict.violations.len() {
        let shown = &verdict.violations[..count.min(VIOLATIONS_SHOWN)];
        bail!("{count} violations\n{}", shown.join("\n"));
    }
    let changes = history.tables.values().flat_map(BTreeMap::values);
    let reported = history
        .damages
        .iter()
        .filter(|damage| !damage.reports.is_empty());
    let counts = [
        ("transactions", run.bank.transaction as usize),
        ("changes", changes.map(Vec::len).sum()),
        ("changes lost in reported gaps", verdict.lost_in_gaps),
        (
            "changes repeated, all under at-least-once",
            verdict.repeated,
        ),
        ("records", records().count()),
        ("seeds with a LOB", run.plan.has_lob.into()),
        (
            "seeds with a commit interval",
            (run.plan.behaviours.commit_interval_ms > 0).into(),
        ),
        ("seeds with a row filter", run.plan.has_row_filter.into()),
        ("seeds with three brokers", (run.plan.brokers > 1).into()),
        (
            "transactions completed at a start",
            run.count_logged("is being completed"),
        ),
        ("seeds with two targets", run.plan.has_targets.into()),
        ("starts of the connector", run.instances.len()),
        (
            "snapshots begun at a start",
            run.count_logged("Taking a snapshot"),
        ),
        ("retries logged", run.count_logged("Retrying")),
        (
            "snapshot rows",
            records().filter(|record| record.event["op"] == "r").count(),
        ),
        ("gaps and doubts reported", reported.count()),
        ("repairs ended", run.count_logged("The repair of ")),
        ("kills during a repair", run.kills_during_repairs),
        ("rows pruned harmlessly", run.pruned_rows as usize),
    ];
    let mut tally: Tally = counts.map(|(name, count)| (name.into(), count)).into();
    for (name, value) in &run.plan.behaviours.changed {
        tally.insert(format!("seeds with {name}={value}"), 1);
    }
    for fault in &run.plan.faults {
        *tally.entry(format!("faults: {fault:?}")).or_default() += 1;
    }
    Ok(tally)
}
