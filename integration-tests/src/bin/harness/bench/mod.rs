//! Streams a backlog of inserts into Kafka, then measures the floor: the two libraries alone.
//! Snapshots follow.
//!
//! docs/performance.md gives the method.

mod floor;
mod report;
mod snapshot;
mod workload;

use std::collections::HashSet;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use integration_tests::Pipeline;
use serde::{Deserialize, Serialize};

pub use floor::Floor;
use floor::RecordFile;
use report::Report;

const TABLE: &str = "ORDERS";
const PARTITIONS: i32 = 3;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    changes: u64,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    rows_per_transaction: u64,
    /// The rows of the biggest snapshot; the others have a tenth of them
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(10..))]
    snapshot_rows: u64,
    /// Run just this part
    #[arg(long)]
    only: Option<Part>,
    /// Where to write the figures as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Streaming,
    Snapshot,
}

#[derive(Serialize)]
struct Reports {
    #[serde(flatten)]
    streaming: Option<Report>,
    snapshot: Option<snapshot::Report>,
}

/// What one process needed for all the changes.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Measurement {
    events: u64,
    seconds: f64,
    cpu_seconds: f64,
    /// Measured for the connector only.
    peak_rss_bytes: Option<u64>,
}

pub fn run(options: &Options) -> Result<()> {
    let wants = |part| options.only.is_none_or(|only| only == part);
    let streaming = wants(Part::Streaming).then(|| measure_streaming(options));
    let streaming = streaming.transpose()?;
    streaming.iter().for_each(|report| println!("{report}"));
    let snapshot = wants(Part::Snapshot).then(|| snapshot::run(options.snapshot_rows));
    let snapshot = snapshot.transpose()?;
    snapshot.iter().for_each(|report| print!("{report}"));
    let reports = Reports {
        streaming,
        snapshot,
    };
    if let Some(path) = &options.report {
        std::fs::write(path, serde_json::to_string_pretty(&reports)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    reports
        .streaming
        .iter()
        .try_for_each(Report::check_limits)?;
    reports
        .snapshot
        .iter()
        .try_for_each(snapshot::Report::check_limits)
}

fn measure_streaming(options: &Options) -> Result<Report> {
    let mut pipeline = Pipeline::simulated()?;
    // Names as short as the usual ones, since each event repeats them.
    pipeline.schema = "DB2INST1".into();
    pipeline.db2 = pipeline.database.connect("DB2INST1")?;
    pipeline.connector.0.remove("table.include.list");
    workload::create_tables(&mut pipeline)?;
    let topic = pipeline.topic(TABLE);
    pipeline.broker.create_topic(&topic, PARTITIONS, &[])?;
    // The first run finds the table empty and stores the offset from which the second streams.
    pipeline.run_to_end()?;
    pipeline.connector.0.remove("poll.interval.ms");
    pipeline.worker.0.remove("offset.flush.interval.ms");

    eprintln!("loading {} changes", options.changes);
    workload::load(&mut pipeline, options.changes, options.rows_per_transaction)?;
    eprintln!("running the connector");
    let connector = stream(&pipeline, options.changes, None)?;
    eprintln!("checking the topic");
    let records = pipeline.path("records");
    let bytes = check_and_save(&pipeline, options.changes, RecordFile::create(&records)?)?;

    eprintln!("running the driver alone");
    let fetch = floor::measure_fetch(&mut pipeline)?;
    eprintln!("running the Kafka client alone");
    let send = floor::measure_send(&pipeline, &records)?;
    for (what, part) in [("fetched", fetch), ("sent", send)] {
        let events = part.events;
        ensure!(events == options.changes, "the floor {what} {events} rows");
    }

    Ok(Report::new(options, bytes, connector, fetch, send))
}

/// From the start of the process, or from a line of its log, until the last record is on the broker.
fn stream(pipeline: &Pipeline, changes: u64, from_log: Option<&str>) -> Result<Measurement> {
    let topic = pipeline.topic(TABLE);
    let mut start = Instant::now();
    let mut connector = pipeline.spawn()?;
    if let Some(line) = from_log {
        connector.wait_for_log(line)?;
        start = Instant::now();
    }
    let mut events = 0;
    while events < changes {
        // Asking more often would take time from what is measured.
        thread::sleep(Duration::from_millis(50));
        events = connector.wait_for(&format!("more than {events} records"), |_| {
            let count = pipeline.broker.count(&topic)?;
            Ok((count > events).then_some(count))
        })?;
    }
    let seconds = start.elapsed().as_secs_f64();
    let usage = connector.usage()?;
    connector.terminate()?;
    Ok(Measurement {
        events,
        seconds,
        cpu_seconds: usage.cpu_seconds,
        peak_rss_bytes: Some(usage.peak_rss_bytes),
    })
}

/// Requires one whole insert event for each row, and returns the bytes of keys, values and headers.
fn check_and_save(pipeline: &Pipeline, changes: u64, mut file: RecordFile) -> Result<u64> {
    let mut ids = HashSet::new();
    let mut bytes = 0;
    pipeline.broker.for_each(&pipeline.topic(TABLE), |record| {
        let (key, event) = (record.key_json()?, record.value_json()?);
        let columns = event["after"].as_object().map_or(0, |row| row.len());
        ensure!(
            event["op"] == "c" && event["after"]["ID"] == key["ID"] && columns == 10,
            "key {key} has the unexpected event {event}"
        );
        ensure!(ids.insert(key["ID"].as_i64()), "key {key} came twice");
        bytes += file.append(&record)?;
        Ok(())
    })?;
    let arrived = ids.len() as u64;
    ensure!(arrived == changes, "{arrived} of {changes} changes arrived");
    file.finish()?;
    Ok(bytes)
}
