//! The connector's time and peak memory under inputs that would fill any buffer without a bound.
//!
//! docs/internals/fault-testing.md gives the method.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use integration_tests::{Broker, Database, Pipeline, Process};
use serde::Deserialize;

use crate::bench::growth;
use crate::conformance::Failed;

const LIMIT_MB: f64 = 256.0;
/// The limit holds up to so many tables. Beyond that, only the growth is judged.
const LIMITED_TABLES: usize = 1000;
/// What ten times the backlog may add: the spread between equal runs, and far less than a position a row.
const NOISE_BYTES: u64 = 8_000_000;
const TABLE: &str = "POSTINGS";
const COLUMNS: &str =
    "ID INTEGER NOT NULL PRIMARY KEY, AMOUNT DECIMAL(12,2), BOOKED TIMESTAMP, MEMO VARCHAR(200)";
const TEMPLATE_ROW: &str =
    "1, 1250.75, '2025-03-31-23.59.59.123456', 'Standing order, second quarter'";
const BACKLOG_ROWS_PER_TRANSACTION: u64 = 10;
/// Reading has stopped when Db2 sees no statement for this long.
const STANDSTILL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Rows of the one large transaction
    #[arg(long, default_value_t = 5_000_000, value_parser = positive())]
    rows: u64,
    /// Captured tables; they are compared with a tenth as many
    #[arg(long, default_value_t = 10_000, value_parser = positive())]
    tables: u64,
    /// Changes of each of those tables, on average; the snapshot reads the rows that they leave
    #[arg(long, default_value_t = 100, value_parser = positive())]
    rows_per_table: u64,
    /// Changes in the small backlog; the large one and the outage have ten times as many
    #[arg(long, default_value_t = 200_000, value_parser = positive())]
    backlog: u64,
    /// Rows whose keys one statement shifts; enough of them must move the key map to disk
    #[arg(long, default_value_t = 1_000_000, value_parser = positive())]
    shifted: u64,
    /// Runs only these cases
    #[arg(long, value_name = "CASE")]
    only: Vec<Case>,
}

fn positive() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(1..=100_000_000)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Case {
    Transaction,
    Backlog,
    KeyShift,
    KafkaAway,
    // Last, since the broker is still deleting its thousands of topics when it has ended.
    Tables,
}

pub fn run(options: &Options) -> Result<()> {
    let mut cases = Case::value_variants().to_vec();
    cases.retain(|case| options.only.is_empty() || options.only.contains(case));
    println!(
        "{:<44}{:>12}{:>10}{:>10}{:>10}",
        "case", "records", "seconds", "CPU s", "peak MB"
    );
    let broker = Broker::shared()?;
    let mut failed = 0;
    for case in &cases {
        let topics_before = broker.topics()?;
        let outcome = match case {
            Case::Transaction => inserts(
                &format!("one transaction of {} rows", options.rows),
                options.rows,
                options.rows,
            )
            .map(drop),
            Case::Tables => many_tables(options.tables, options.rows_per_table),
            Case::Backlog => backlogs(options.backlog),
            Case::KeyShift => key_shift(options.shifted),
            Case::KafkaAway => kafka_away(options.backlog * 10),
        };
        if let Err(error) = outcome {
            failed += 1;
            println!("FAILED  {case:?}: {error:#}");
        }
        if *case != Case::Tables {
            broker.delete_topics(&(&broker.topics()? - &topics_before))?;
        }
    }
    println!("{} passed, {failed} failed", cases.len() - failed);
    ensure!(failed == 0, Failed);
    Ok(())
}

/// Streams a backlog of inserts, and returns the peak memory.
fn inserts(title: &str, rows: u64, rows_per_transaction: u64) -> Result<u64> {
    let mut pipeline = pipeline_with_table()?;
    pipeline.run_to_end()?;
    load(&mut pipeline, TABLE, rows, rows_per_transaction)?;
    let mut watch = Watch::start(&pipeline)?;
    watch.until_drained(&mut pipeline, TABLE, |_| Ok(()))?;
    let peak = watch.report(title, rows)?;
    expect(&pipeline, TABLE, (1..=rows).map(|key| (key, 'c')))?;
    Ok(peak)
}

fn backlogs(rows: u64) -> Result<()> {
    let stream = |rows| {
        inserts(
            &format!("a backlog of {rows} changes"),
            rows,
            BACKLOG_ROWS_PER_TRANSACTION,
        )
    };
    let (small, large) = (stream(rows)?, stream(rows * 10)?);
    ensure!(
        large <= small + NOISE_BYTES,
        "memory grows with the backlog"
    );
    Ok(())
}

fn many_tables(most: u64, changes: u64) -> Result<()> {
    growth::run(most as usize, changes, |title, tables, records, cost| {
        print_line(title, records, cost);
        if tables <= LIMITED_TABLES {
            check_limit(cost[2])?;
        }
        Ok(())
    })
}

fn print_line(title: &str, records: u64, [seconds, cpu_seconds, peak_mb]: [f64; 3]) {
    println!("{title:<44}{records:>12}{seconds:>10.1}{cpu_seconds:>10.1}{peak_mb:>10.1}");
}

fn check_limit(peak_mb: f64) -> Result<()> {
    ensure!(peak_mb <= LIMIT_MB, "it took more than {LIMIT_MB} MB");
    Ok(())
}

/// The lower half of the rows takes the keys of the upper half before that has left them.
fn key_shift(rows: u64) -> Result<()> {
    let mut pipeline = pipeline_with_table()?;
    load(&mut pipeline, TABLE, rows, 10_000)?;
    pipeline.connector.set("snapshot.mode", "no_data");
    pipeline.run_to_end()?;
    let half = rows / 2;
    pipeline.execute(&format!(
        "UPDATE $S.{TABLE} SET ID = ID + {half}, AMOUNT = AMOUNT + 1"
    ))?;

    let mut watch = Watch::start(&pipeline)?;
    let mut has_spilled = false;
    watch.until_drained(&mut pipeline, TABLE, |connector| {
        has_spilled |= holds_unnamed_file(connector)?;
        Ok(())
    })?;
    watch.report(
        &format!("one statement that shifts {rows} keys"),
        rows + 2 * half,
    )?;
    let departure = |key| {
        [(key, 'd'), (key, 't')]
            .into_iter()
            .filter(move |_| key <= half)
    };
    expect(
        &pipeline,
        TABLE,
        (1..=rows).flat_map(|key| departure(key).chain([(key + half, 'c')])),
    )?;
    ensure!(
        has_spilled,
        "the key map stayed in memory, so the case shows nothing; raise --shifted"
    );
    Ok(())
}

fn holds_unnamed_file(process: &Process) -> Result<bool> {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.id()))?.flatten();
    let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    Ok(files.any(|file| file.to_string_lossy().ends_with("(deleted)")))
}

fn kafka_away(rows: u64) -> Result<()> {
    let mut pipeline = pipeline_with_table()?;
    let mut kafka = pipeline.proxy_for_broker()?;
    kafka.up()?;
    let mut watch = Watch::start(&pipeline)?;
    watch.connector.wait_for_log("streaming from")?;
    // With its topic known, the connector can fill the producer's queue.
    load(&mut pipeline, TABLE, 1, 1)?;
    pipeline.drain(&mut watch.connector)?;

    kafka.down();
    load(&mut pipeline, TABLE, rows - 1, BACKLOG_ROWS_PER_TRANSACTION)?;
    let mut last_change = (Vec::new(), Instant::now());
    watch.connector.wait_for("reading to stop", |_| {
        let statements = pipeline.db2.query("SELECT SUM(EXECUTIONS) FROM SIM.STATEMENTS WHERE TEXT LIKE 'SELECT%CDC%' AND TEXT NOT LIKE '%SIM.STATEMENTS%'")?;
        if statements != last_change.0 {
            last_change = (statements, Instant::now());
        }
        Ok((last_change.1.elapsed() >= STANDSTILL).then_some(()))
    })?;
    kafka.up()?;
    watch.until_drained(&mut pipeline, TABLE, |_| Ok(()))?;
    watch.report(&format!("Kafka away for {rows} changes"), rows)?;
    expect(&pipeline, TABLE, (1..=rows).map(|key| (key, 'c')))
}

/// The connector's defaults, but for JSON without schemas and an offset every second.
fn pipeline_with_table() -> Result<Pipeline> {
    let mut pipeline = Pipeline::between(Database::simulator::<&str>([])?, Broker::shared()?)?;
    pipeline.connector.0.remove("poll.interval.ms");
    pipeline.worker.set("offset.flush.interval.ms", 1000);
    pipeline.execute(&format!("CREATE TABLE TEMPLATE.{TABLE} ({COLUMNS})"))?;
    pipeline.execute(&format!(
        "INSERT INTO TEMPLATE.{TABLE} VALUES ({TEMPLATE_ROW})"
    ))?;
    pipeline.captured_table(TABLE, COLUMNS)?;
    Ok(pipeline)
}

fn load(pipeline: &mut Pipeline, table: &str, rows: u64, rows_per_transaction: u64) -> Result<()> {
    pipeline.execute(&format!(
        "CALL SIM.LOAD('$S', '{table}', 'TEMPLATE', '{TABLE}', {rows}, {rows_per_transaction})"
    ))
}

/// One run of the connector. Its waits have a deadline for progress, not for the whole.
struct Watch {
    connector: Process,
    started: Instant,
}

impl Watch {
    fn start(pipeline: &Pipeline) -> Result<Self> {
        Ok(Self {
            started: Instant::now(),
            connector: pipeline.spawn()?,
        })
    }

    fn until_drained(
        &mut self,
        pipeline: &mut Pipeline,
        table: &str,
        mut look: impl FnMut(&Process) -> Result<()>,
    ) -> Result<()> {
        let (topic, bound) = (
            pipeline.topic(table),
            pipeline.db2.synchpoint("ASNCDC")?.to_string(),
        );
        let mut records = 0;
        loop {
            // Asking more often would take time from the connector.
            thread::sleep(Duration::from_millis(100));
            let progress =
                self.connector
                    .wait_for(&format!("more than {records} records"), |connector| {
                        look(connector)?;
                        let count = pipeline.broker.count(&topic)?;
                        if count > records {
                            return Ok(Some(Some(count)));
                        }
                        let offset = pipeline.offset()?;
                        let is_done = offset["commit_lsn"] == bound
                            && offset["db2stream_position"] == "after_commit";
                        Ok(is_done.then_some(None))
                    })?;
            match progress {
                Some(count) => records = count,
                None => return Ok(()),
            }
        }
    }

    /// Stops the connector, prints its line, and returns its peak memory.
    fn report(mut self, title: &str, records: u64) -> Result<u64> {
        let (seconds, usage) = (
            self.started.elapsed().as_secs_f64(),
            self.connector.usage()?,
        );
        self.connector.terminate()?;
        let peak_mb = usage.peak_rss_bytes as f64 / 1e6;
        print_line(title, records, [seconds, usage.cpu_seconds, peak_mb]);
        check_limit(peak_mb).map(|()| usage.peak_rss_bytes)
    }
}

/// The topic holds exactly these keys and operations, in this order. `t` is a tombstone.
fn expect(
    pipeline: &Pipeline,
    table: &str,
    mut expected: impl Iterator<Item = (u64, char)>,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Event {
        op: char,
    }

    pipeline.broker.for_each(&pipeline.topic(table), |record| {
        let key = record.key_json()?["ID"]
            .as_u64()
            .context("a record has no key")?;
        let event: Option<Event> = record
            .value
            .as_deref()
            .map(serde_json::from_slice)
            .transpose()?;
        let (found, due) = ((key, event.map_or('t', |event| event.op)), expected.next());
        ensure!(
            due == Some(found),
            "{table} has {found:?} where {due:?} is due"
        );
        Ok(())
    })?;
    match expected.next() {
        Some(due) => bail!("{table} ends before {due:?}"),
        None => Ok(()),
    }
}
