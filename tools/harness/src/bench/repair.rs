//! The repair of a large table, and what it costs a table that streams meanwhile.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use integration_tests::{Client, DEADLINE, Pipeline, Process};
use rdkafka::Message as _;
use serde::{Deserialize, Serialize};

use super::case::Format;
use super::delays::percentile_ms;
use super::report::grouped;
use super::topics::{Topics, id_of};
use super::workload::{self, TABLE};

/// The table that is repaired. The one that streams is [`TABLE`].
const LARGE: &str = "ARCHIVE";
const ROWS_PER_TRANSACTION: u64 = 10_000;
const UPDATE_ONE_IN: u64 = 100;
/// The default snapshot mode withholds more than 1,000 deletes.
const MOST_DELETES: u64 = 500;
const COMMIT_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_REPAIR: Duration = Duration::from_secs(900);

#[derive(Deserialize, Serialize)]
pub struct Report {
    rows: u64,
    updated: u64,
    deleted: u64,
    seconds: f64,
    pub peak_rss_mb: f64,
    /// The other table's changes during the repair, and their delays.
    changes: usize,
    p50_ms: f64,
    pub p99_ms: f64,
}

pub fn run(rows: u64) -> Result<Report> {
    let mut pipeline = workload::create_one()?;
    (pipeline.connector).set("producer.override.compression.type", "lz4");
    (pipeline.worker).set("offset.flush.interval.ms", 1000);
    let _large_topic = Topics::create(vec![pipeline.topic(LARGE)])?;
    let streamed = Topics::create(vec![pipeline.topic(TABLE)])?;
    pipeline.execute(&format!("CREATE TABLE $S.{LARGE} LIKE $S.{TABLE}"))?;
    pipeline.execute(&format!("ALTER TABLE $S.{LARGE} ADD PRIMARY KEY (ID)"))?;
    pipeline.execute(&workload::loading(LARGE, rows, ROWS_PER_TRANSACTION))?;
    pipeline.register("$S", LARGE)?;
    pipeline.run_to_end()?;

    // A new process, so that the peak memory is not the snapshot's.
    let mut connector = pipeline.start()?;
    let delete_one_in = rows.div_ceil(MOST_DELETES).next_multiple_of(UPDATE_ONE_IN);
    for sql in [
        set_state('I'),
        format!("UPDATE $S.{LARGE} SET QUANTITY = 0 WHERE MOD(ID, {UPDATE_ONE_IN}) = 0"),
        format!("DELETE FROM $S.{LARGE} WHERE MOD(ID, {delete_one_in}) = 1"),
    ] {
        pipeline.execute(&sql)?;
    }
    connector.wait_for("the table to be stored as not_captured", |_| {
        let record = pipeline.table_record(LARGE)?;
        Ok((record["state"] == "not_captured").then_some(()))
    })?;

    let (seconds, delays) = measure_delays(&mut pipeline, &streamed, |pipeline| {
        repair(pipeline, &mut connector)
    })?;
    pipeline.drain(&mut connector)?;
    let peak_rss_mb = connector.usage()?.peak_rss_bytes as f64 / 1e6;
    connector.terminate()?;
    check_records(&pipeline, rows, delete_one_in)?;
    Ok(Report {
        rows,
        updated: rows / UPDATE_ONE_IN,
        deleted: rows.div_ceil(delete_one_in),
        seconds,
        peak_rss_mb,
        changes: delays.len(),
        p50_ms: percentile_ms(&delays, 50),
        p99_ms: percentile_ms(&delays, 99),
    })
}

fn set_state(state: char) -> String {
    format!("UPDATE ASNCDC.IBMSNAP_REGISTER SET STATE = '{state}' WHERE SOURCE_TABLE = '{LARGE}'")
}

/// Activates the registration, and returns the seconds until the repair has ended.
fn repair(pipeline: &mut Pipeline, connector: &mut Process) -> Result<f64> {
    let ended = format!("The repair of {}.{LARGE} has ended", pipeline.schema);
    pipeline.execute(&set_state('A'))?;
    let start = Instant::now();
    while !connector.log().contains(&ended) {
        ensure!(
            connector.ended()?.is_none() && start.elapsed() < LONGEST_REPAIR,
            "the repair did not end; {}",
            connector.describe()
        );
        thread::sleep(Duration::from_millis(50));
    }
    Ok(start.elapsed().as_secs_f64())
}

/// Inserts into the streaming table for as long as `work` takes. The delays are sorted.
fn measure_delays<T>(
    pipeline: &mut Pipeline,
    topics: &Topics,
    work: impl FnOnce(&mut Pipeline) -> Result<T>,
) -> Result<(T, Vec<Duration>)> {
    let (settings, schema) = (pipeline.database.settings.clone(), pipeline.schema.clone());
    let (reader, is_done) = (topics.reader()?, AtomicBool::new(false));
    let mut arrivals = BTreeMap::new();
    let mut poll = || {
        if let Some(Ok(record)) = reader.poll(Duration::from_millis(100)) {
            let id = id_of(record.key(), Format::Json).context("a key is not the table's")?;
            let earlier = arrivals.insert(id, Instant::now());
            ensure!(earlier.is_none(), "change {id} came twice");
        }
        Ok(arrivals.len())
    };
    let (outcome, commits) = thread::scope(|scope| {
        let is_done = &is_done;
        let writer = scope.spawn(|| write(Client::open(&settings, &schema)?, is_done));
        let watcher = scope.spawn(move || {
            while !writer.is_finished() {
                poll()?;
            }
            let commits = (writer.join()).map_err(|_| anyhow!("the writer has panicked"))??;
            let end = Instant::now();
            while poll()? < commits.len() {
                ensure!(end.elapsed() < DEADLINE, "not all changes arrived");
            }
            Ok(commits)
        });
        let outcome = work(pipeline);
        is_done.store(true, Ordering::Relaxed);
        (outcome, watcher.join())
    });
    let outcome = outcome?;
    let commits = commits.map_err(|_| anyhow!("the reader has panicked"))??;
    let pairs = arrivals.values().zip(commits);
    let mut delays: Vec<_> = pairs
        .map(|(arrival, commit)| arrival.saturating_duration_since(commit))
        .collect();
    delays.sort();
    Ok((outcome, delays))
}

/// Commits the keys from 1 on, at least one, and returns when each commit returned.
fn write(mut client: Client, is_done: &AtomicBool) -> Result<Vec<Instant>> {
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let mut commits = Vec::new();
    while commits.is_empty() || !is_done.load(Ordering::Relaxed) {
        let count = commits.len() as u32;
        thread::sleep((COMMIT_INTERVAL * count).saturating_sub(start.elapsed()));
        let row = workload::order(count + 1, &mut random);
        client.execute(&format!("INSERT INTO $S.{TABLE} VALUES ({row})"))?;
        commits.push(Instant::now());
    }
    Ok(commits)
}

/// After its snapshot row, an updated key has one new row, a deleted key one delete with its
/// tombstone, and every other key nothing.
fn check_records(pipeline: &Pipeline, rows: u64, delete_one_in: u64) -> Result<()> {
    let mut is_snapshotted = vec![false; rows as usize];
    let mut sent = BTreeMap::<u64, Vec<&str>>::new();
    (pipeline.broker).for_each(&pipeline.topic(LARGE), |record| {
        let id = id_of(record.key.as_deref(), Format::Json).context("a key has no ID")?;
        let seen = (id.checked_sub(1)).and_then(|at| is_snapshotted.get_mut(at as usize));
        if std::mem::replace(seen.context("a key is not the table's")?, true) {
            let event = record.value_json()?;
            sent.entry(id)
                .or_default()
                .push(match event["op"].as_str() {
                    None => "tombstone",
                    Some("d") => "delete",
                    Some("r") if event["after"]["QUANTITY"] == 0 => "new row",
                    Some(_) => bail!("key {id} has the unexpected event {event}"),
                });
        }
        Ok(())
    })?;
    for (id, is_snapshotted) in (1..).zip(is_snapshotted) {
        let expected: &[&str] = match id {
            _ if id % UPDATE_ONE_IN == 0 => &["new row"],
            _ if id % delete_one_in == 1 => &["delete", "tombstone"],
            _ => &[],
        };
        let found = sent.remove(&id).unwrap_or_default();
        ensure!(is_snapshotted, "key {id} has no record");
        ensure!(
            found == expected,
            "for key {id} the repair sent {found:?}, not {expected:?}"
        );
    }
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rows, updated, deleted, changes] =
            [self.rows, self.updated, self.deleted, self.changes as u64].map(|n| grouped(n as f64));
        writeln!(
            f,
            "| Repaired table's rows | Updated | Deleted | Seconds | Peak RSS MB | Other table's changes | Median ms | p99 ms |\n\
             |---:|---:|---:|---:|---:|---:|---:|---:|\n\
             | {rows} | {updated} | {deleted} | {:.1} | {:.0} | {changes} | {:.0} | {:.0} |",
            self.seconds, self.peak_rss_mb, self.p50_ms, self.p99_ms
        )
    }
}
