//! Measures the cases of one backlog, with db2stream, the floor and Debezium in turns.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::case::{Case, Load, Mode};
use super::cluster::Cluster;
use super::expected::SampleRecord;
use super::jvm::{self, Jvm, Pace, Setup};
use super::meter::{Figures, median};
use super::report::{CaseReport, Runs};
use super::testbed::Testbed;
use super::workload::Backlog;
use super::{Options, steady};

/// So that a slow case cannot take the others' time.
const LONGEST_RUN: Duration = Duration::from_secs(60);

pub struct Runner<'a> {
    options: &'a Options,
    // Ended before its database and its brokers.
    jvm: Option<Jvm>,
    backlog: Backlog,
    cluster: Cluster,
}

/// The runs of one case.
#[derive(Default)]
pub struct Outcome {
    pub ours: Vec<Figures>,
    pub floors: Vec<Figures>,
    pub theirs: Vec<Figures>,
    /// The fetching thread's part of each of the floor's runs.
    pub fetches: Vec<f64>,
    pub samples: Vec<SampleRecord>,
    pub quiet: Option<steady::Quiet>,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options, load: &Load) -> Result<Self> {
        let cluster = match load.is_far {
            true => Cluster::far(options.brokers())?,
            false => Cluster::near()?,
        };
        Ok(Self {
            options,
            jvm: None,
            backlog: Backlog::load(&cluster, load)?,
            cluster,
        })
    }

    /// The testbed, and the place where the JVM waits between runs.
    pub fn testbed<'t>(&'t mut self, case: &'t Case) -> Result<(Testbed<'t>, &'t mut Option<Jvm>)> {
        let testbed = Testbed::new(
            case,
            &self.cluster,
            &mut self.backlog,
            &self.options.connector,
        )?;
        Ok((testbed, &mut self.jvm))
    }

    pub fn measure(&mut self, case: &Case) -> Result<CaseReport> {
        let (began, options) = (Instant::now(), self.options);
        let (mut testbed, jvm) = self.testbed(case)?;
        let outcome = match case.mode {
            Mode::Steady => steady::measure(&mut testbed, options)?,
            _ => take_turns(&mut testbed, jvm, options)?,
        };
        let events = match case.mode {
            Mode::Steady => outcome
                .ours
                .iter()
                .filter_map(|run| run.events)
                .sum::<f64>() as u64,
            _ => testbed.expected.events,
        };
        let (debezium, samples) = (Runs::of(outcome.theirs), outcome.samples);
        Ok(CaseReport {
            name: case.name.clone(),
            elsewhere: None,
            events,
            tables: Some(case.load.tables),
            brokers: Some(testbed.cluster.brokers),
            bytes_per_record: samples.iter().map(SampleRecord::bytes).sum::<usize>()
                / samples.len().max(1),
            compression: options.connector.compression.clone(),
            db2stream: Runs::of(outcome.ours).context("no runs")?,
            floor: Runs::of(outcome.floors).context("no runs")?,
            driver_cpu_seconds_per_million: median(outcome.fetches),
            quiet: outcome.quiet,
            db2stream_program: options.connector.program.clone(),
            db2stream_settings: options.connector.set.iter().cloned().collect(),
            debezium_settings: (debezium.as_ref())
                .map(|_| jvm::tuning(case, &options.debezium_set)),
            debezium_heap_mb: (debezium.as_ref()).map(|_| Setup::of(case, options.heap_mb).heap_mb),
            debezium,
            seconds: began.elapsed().as_secs(),
        })
    }
}

fn take_turns(
    testbed: &mut Testbed<'_>,
    place: &mut Option<Jvm>,
    options: &Options,
) -> Result<Outcome> {
    let case = testbed.case;
    let (tuning, pace) = (
        jvm::tuning(case, &options.debezium_set),
        Pace::of(case, options.seconds()),
    );
    // After a failure the JVM is not put back, so its connector cannot disturb the next case.
    let mut jvm = None;
    if options.debezium_runs(case) > 0 {
        let setup = Setup::of(case, options.heap_mb);
        jvm = Some(warm_up(testbed, place.take(), setup, options).context("Debezium's warm-up")?);
    }
    let mut outcome = Outcome::default();
    for turn in 0..options.runs(Some(case)) {
        // Each of the two comes first in every other pair, so that a drift favours neither.
        for is_floor in [turn % 2 == 1, turn % 2 == 0] {
            if is_floor {
                let (figures, fetch) = testbed.floor(&outcome.samples).context("the floor")?;
                outcome.floors.push(note(case, "floor", figures));
                outcome.fetches.push(fetch);
            } else {
                let (figures, samples) = testbed.db2stream(LONGEST_RUN).context("db2stream")?;
                outcome.ours.push(note(case, "db2stream", figures));
                outcome.samples = samples;
            }
        }
        if let Some(jvm) = jvm.as_mut().filter(|_| turn < options.debezium_runs(case)) {
            let (figures, is_whole) = testbed.debezium(jvm, &tuning, pace).context("Debezium")?;
            testbed.check(is_whole, |_, _| {}).context("Debezium")?;
            outcome.theirs.push(note(case, "Debezium", figures));
        }
    }
    *place = jvm;
    Ok(outcome)
}

/// Has a JVM of this setup work on the backlog, again if that is short. Its records are not checked.
pub fn warm_up(
    testbed: &mut Testbed<'_>,
    earlier: Option<Jvm>,
    setup: Setup,
    options: &Options,
) -> Result<Jvm> {
    let (mut jvm, limit) = match earlier.filter(|jvm| jvm.setup == setup) {
        Some(warm) => (warm, options.seconds().mul_f64(0.6)),
        None => (Jvm::start(setup, testbed.cluster)?, 2 * options.seconds()),
    };
    let (tuning, start) = (
        jvm::tuning(testbed.case, &options.debezium_set),
        Instant::now(),
    );
    while let Some(measured) = limit.checked_sub(start.elapsed()) {
        let pace = Pace {
            lead_in: Duration::ZERO,
            measured,
        };
        testbed.debezium(&mut jvm, &tuning, pace)?;
    }
    Ok(jvm)
}

/// Shows a run's figures as they come.
pub fn note(case: &Case, who: &str, run: Figures) -> Figures {
    let delay =
        (run.median_delay_ms).map_or(String::new(), |ms| format!(", median delay {ms:.0} ms"));
    eprintln!(
        "{}: {who:<9} {:>7.0} events/s {:>7.2} CPU s/M {:>4.0} MB {:>7.0} statements/M {:>7.0} round trips/M, \
         simulator {:.2} cores{delay}",
        case.name,
        run.events_per_second,
        run.cpu_seconds_per_million,
        run.peak_rss_mb,
        run.db2_statements_per_million.unwrap_or_default(),
        run.db2_round_trips_per_million.unwrap_or_default(),
        run.simulator_cores
    );
    run
}
