//! One busy table among quiet ones: delays and costs under a steady load, and a restart.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, anyhow, ensure};
use integration_tests::{Client, DEADLINE, Usage};
use rdkafka::Message as _;
use serde::{Deserialize, Serialize};

use super::case::{Case, Load};
use super::delays::{CHANGES_PER_SECOND, ROWS_PER_COMMIT, percentile_ms};
use super::expected::{Expected, SampleRecord};
use super::jvm::{self, Jvm, Setup};
use super::meter::{Figures, Reading, Writer, median};
use super::runner::{Outcome, note};
use super::testbed::Testbed;
use super::workload::{self, Backlog, DB2_DELAY, SCHEMA};
use super::{Options, floor};

/// The tables that the delay among many is compared with.
const FEW_TABLES: usize = 5;
const COMMIT: Load = Load {
    events: ROWS_PER_COMMIT,
    rows_per_transaction: ROWS_PER_COMMIT,
    ..Load::USUAL
};

/// Statements and round trips.
type PerPoll = (f64, f64);

/// What is measured of db2stream alone.
#[derive(Deserialize, Serialize)]
pub struct Quiet {
    pub median_delay_among_few_ms: f64,
    /// Averages, with the work that only some polls do.
    pub statements_per_poll: f64,
    pub round_trips_per_poll: f64,
    /// From the start of a new process until a waiting change is in Kafka.
    pub restart_statements: u64,
    pub restart_round_trips: u64,
    pub restart_seconds: f64,
}

/// What one process did under the load. It is started once, and each run is a stretch of time.
struct Trace {
    /// Before each run, and after the last.
    readings: Vec<Reading>,
    /// When each commit's CD rows became visible.
    commits: Vec<Instant>,
    /// When the consumer had each partition's and offset's record.
    arrivals: HashMap<(i32, i64), Instant>,
    per_poll: PerPoll,
}

pub fn measure(testbed: &mut Testbed<'_>, options: &Options) -> Result<Outcome> {
    let (case, mut outcome) = (testbed.case, Outcome::default());
    let (runs, length) = (options.runs(Some(case)), options.seconds());
    let noted = |who, runs: Vec<_>| runs.into_iter().map(|run| note(case, who, run)).collect();

    let (ours, samples, per_poll) = db2stream(testbed, runs, length).context("db2stream")?;
    (outcome.ours, outcome.samples) = (noted("db2stream", ours), samples);
    let (start, end) = restart(testbed).context("the restart")?;

    testbed.begin_run(None)?;
    let (mut process, job) = floor::spawn(testbed, &outcome.samples)?;
    let trace = apply_load(testbed, &mut process, (length / 2, runs, length), |it| {
        job.records_for(it.rows)
    })
    .context("the floor")?;
    outcome.floors = noted(
        "floor",
        trace
            .runs()
            .map(|(run, _)| job.without_samples(run))
            .collect(),
    );
    drop(process);

    let few = Case {
        load: Load {
            tables: FEW_TABLES,
            ..case.load
        },
        ..case.clone()
    };
    let mut backlog = Backlog::load(testbed.cluster, &few.load)?;
    let mut among_few = Testbed::new(&few, testbed.cluster, &mut backlog, &options.connector)?;
    let (few_runs, ..) = db2stream(&mut among_few, runs, length).context("among few tables")?;
    drop(among_few);
    let among_few: Vec<_> = noted("among few", few_runs);
    outcome.quiet = Some(Quiet {
        median_delay_among_few_ms: median(among_few.iter().filter_map(|run| run.median_delay_ms))
            .context("no runs")?,
        statements_per_poll: per_poll.0,
        round_trips_per_poll: per_poll.1,
        restart_statements: end.statements - start.statements,
        restart_round_trips: end.round_trips - start.round_trips,
        restart_seconds: (end.at - start.at).as_secs_f64(),
    });
    drop(backlog);

    if options.debezium_runs(case) > 0 {
        outcome.theirs = noted("Debezium", debezium(testbed, options).context("Debezium")?);
    }
    Ok(outcome)
}

fn db2stream(
    testbed: &mut Testbed<'_>,
    runs: u64,
    length: Duration,
) -> Result<(Vec<Figures>, Vec<SampleRecord>, PerPoll)> {
    testbed.begin_run(None)?;
    let mut process = testbed.spawn()?;
    let trace = apply_load(testbed, &mut process, (length / 2, runs, length), |it| {
        it.records
    })?;
    process.terminate()?;
    let (figures, samples) = trace.with_delays(testbed)?;
    Ok((figures, samples, trace.per_poll))
}

fn debezium(testbed: &mut Testbed<'_>, options: &Options) -> Result<Vec<Figures>> {
    let (case, length) = (testbed.case, options.seconds());
    let mut jvm = Jvm::start(Setup::of(case, options.heap_mb), testbed.cluster)?;
    testbed.begin_run(Some(&jvm))?;
    let mut task = jvm.submit(testbed.pipeline, &jvm::tuning(case, &options.debezium_set))?;
    // One of its polls takes seconds, and a run must hold several.
    let timing = (3 * length, options.debezium_runs(case), 2 * length);
    let trace = apply_load(testbed, &mut task, timing, |it| it.records)?;
    drop(jvm);
    Ok(trace.with_delays(testbed)?.0)
}

/// Starts the connector of the last run again, with one commit waiting.
fn restart(testbed: &mut Testbed<'_>) -> Result<(Reading, Reading)> {
    testbed
        .pipeline
        .execute(&workload::changing(&testbed.tables[0], &COMMIT))?;
    let (before, mut meter) = (testbed.topics()?.count()?, testbed.meter()?);
    let mut start = meter.zero()?;
    start.records = before;
    let mut process = testbed.spawn()?;
    let end = meter.until(&mut process, &start, before + 1, Duration::MAX)?;
    process.terminate()?;
    Ok((start, end))
}

/// Changes the busy table through a warm-up and the runs, and waits for the records that are due.
fn apply_load(
    testbed: &mut Testbed<'_>,
    writer: &mut impl Writer,
    (warm_up, runs, length): (Duration, u64, Duration),
    records_due: impl Fn(&Expected) -> u64,
) -> Result<Trace> {
    let commit = workload::changing(&testbed.tables[0], &COMMIT);
    let mut db2 = testbed.pipeline.database.connect(SCHEMA)?;
    // The load begins when the process is up.
    db2.execute(&commit)?;
    let (first_commit, topics, mut meter) = (Instant::now(), testbed.topics()?, testbed.meter()?);
    let zero = meter.zero()?;
    meter.until(writer, &zero, 1, Duration::MAX)?;

    let (reader, has_all) = (topics.reader()?, AtomicBool::new(false));
    let read = || {
        let (mut arrivals, mut goal) = (HashMap::new(), None);
        while goal.is_none_or(|(records, at): (u64, Instant)| {
            (arrivals.len() as u64) < records && at.elapsed() < DEADLINE
        }) {
            if let Some(Ok(record)) = reader.poll(Duration::from_millis(100)) {
                arrivals.insert((record.partition(), record.offset()), Instant::now());
            }
            if goal.is_none() && has_all.load(Ordering::Relaxed) {
                goal = Some((topics.count()?, Instant::now()));
            }
        }
        anyhow::Ok(arrivals)
    };
    let mut load = || {
        let (began, mut commits, mut readings) = (Instant::now(), vec![first_commit], Vec::new());
        for run in 0..=runs as u32 {
            while began.elapsed() < warm_up + length * run {
                let due = Duration::from_secs(commits.len() as u64 * ROWS_PER_COMMIT)
                    / CHANGES_PER_SECOND as u32;
                thread::sleep(due.saturating_sub(began.elapsed()));
                db2.execute(&commit)?;
                // Capture has its rows before the simulator delays the reply.
                commits.push(Instant::now() - DB2_DELAY);
            }
            if run == 0 {
                db2.execute("CALL SIM.RESET_STATEMENTS()")?;
            }
            writer.check_health()?;
            let mut reading = meter.reading(0, Usage::of(writer.id())?)?;
            reading.events = (commits.len() as u64 * ROWS_PER_COMMIT) as f64;
            readings.push(reading);
        }
        let per_poll = per_poll(&mut db2, &testbed.tables[0])?;
        let expected =
            Expected::of_changes(&mut db2, COMMIT.shape, &testbed.tables, testbed.start)?;
        meter.until(writer, &zero, records_due(&expected), Duration::MAX)?;
        anyhow::Ok((readings, commits, per_poll, expected))
    };
    let (loaded, arrivals) = thread::scope(|scope| {
        let consumer = scope.spawn(read);
        let loaded = load();
        has_all.store(true, Ordering::Relaxed);
        (loaded, consumer.join())
    });
    let (readings, commits, per_poll, expected) = loaded?;
    testbed.expected = expected;
    Ok(Trace {
        readings,
        commits,
        arrivals: arrivals.map_err(|_| anyhow!("the consumer has panicked"))??,
        per_poll,
    })
}

/// A poll reads Capture's position and the busy CD table. Whichever was read less often counts the polls.
fn per_poll(db2: &mut Client, table: &str) -> Result<PerPoll> {
    let most = |text: &str| {
        format!("(SELECT MAX(EXECUTIONS) FROM SIM.STATEMENTS WHERE TEXT LIKE '%{text}%')")
    };
    let (bound, page) = (
        most("GLOBAL_RECORD"),
        most(&format!("CDC_{SCHEMA}_{table}")),
    );
    let row = db2
        .query(&format!(
            "SELECT STATEMENTS, ROUND_TRIPS, {bound}, {page} FROM SIM.TOTALS"
        ))?
        .concat();
    let number = |at: usize| row[at].as_f64().unwrap_or_default();
    let polls = number(2).min(number(3)).max(1.0);
    Ok((number(0) / polls, number(1) / polls))
}

impl Trace {
    /// Each run's figures, and the numbers of its events.
    fn runs(&self) -> impl Iterator<Item = (Figures, Range<usize>)> {
        let pairs = self.readings.windows(2);
        pairs.map(|pair| {
            (
                pair[1].since(&pair[0]),
                pair[0].events as usize..pair[1].events as usize,
            )
        })
    }

    /// Checks the topic, and returns the runs with their delays.
    fn with_delays(&self, testbed: &Testbed<'_>) -> Result<(Vec<Figures>, Vec<SampleRecord>)> {
        let mut delays = vec![None; self.commits.len() * ROWS_PER_COMMIT as usize];
        ensure!(
            testbed.expected.events == delays.len() as u64,
            "the CD table does not hold the load"
        );
        let samples = testbed.check(true, |event, record| {
            let commit = self.commits[event / ROWS_PER_COMMIT as usize];
            let arrival = self.arrivals.get(&(record.partition(), record.offset()));
            delays[event] = arrival.map(|arrival| arrival.saturating_duration_since(commit));
        })?;
        let runs = self.runs().map(|(run, events)| {
            let delays: Option<Vec<_>> = delays[events].iter().copied().collect();
            let mut delays = delays
                .filter(|delays| !delays.is_empty())
                .context("the consumer has missed records")?;
            delays.sort();
            Ok(Figures {
                median_delay_ms: Some(percentile_ms(&delays, 50)),
                p99_delay_ms: Some(percentile_ms(&delays, 99)),
                ..run
            })
        });
        Ok((runs.collect::<Result<_>>()?, samples))
    }
}

impl fmt::Display for Quiet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Among {FEW_TABLES} tables, db2stream's median delay was {:.0} ms. Among all, a poll took {:.1} statements and \
             {:.1} round trips, and a restart took {} statements, {} round trips and {:.1} seconds.",
            self.median_delay_among_few_ms,
            self.statements_per_poll,
            self.round_trips_per_poll,
            self.restart_statements,
            self.restart_round_trips,
            self.restart_seconds
        )
    }
}
