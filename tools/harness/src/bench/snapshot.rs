//! Snapshots: memory against the size of the table, and threads against latency.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use integration_tests::Pipeline;
use serde::{Deserialize, Serialize};

use super::case::{Case, Load, Mode};
use super::expected::Expected;
use super::meter::{Figures, Meter};
use super::topics::Topics;
use super::workload::{self, Shape, TABLE};

const ROWS_PER_TRANSACTION: u64 = 10_000;
const LATENCY_MS: u32 = 50;
const MOST_MEMORY_GROWTH: f64 = 1.1;
const LEAST_SPEEDUP: f64 = 2.5;

#[derive(Deserialize, Serialize)]
pub struct Report {
    runs: [Run; 4],
    /// The peak memory for the whole table, over that for a tenth of it.
    memory_growth: f64,
    /// The time with one thread over that with four, under latency.
    speedup: f64,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
struct Run {
    rows: u64,
    threads: u32,
    latency_ms: u32,
    seconds: f64,
    cpu_seconds_per_million: f64,
    peak_rss_mb: f64,
}

/// One table grows to `rows`, and is snapshotted on the way.
pub fn run(rows: u64) -> Result<Report> {
    let mut pipeline = workload::create_one()?;
    // A CD table would double the time and the room that the load takes.
    pipeline.execute(&format!("CALL ASNCDC.REMOVETABLE('$S', '{TABLE}')"))?;
    // Uncompressed, the records take about 10 GB of the broker's disk.
    (pipeline.connector).set("producer.override.compression.type", "lz4");

    let mut loaded = 0;
    let mut measure = |rows, threads, latency_ms| {
        if rows > loaded {
            eprintln!("loading up to {rows} rows");
            pipeline.execute(&workload::loading(
                TABLE,
                rows - loaded,
                ROWS_PER_TRANSACTION,
            ))?;
            loaded = rows;
        }
        snapshot(&mut pipeline, rows, threads, latency_ms)
    };
    let one = measure(rows / 10, 1, LATENCY_MS)?;
    let four = measure(rows / 10, 4, LATENCY_MS)?;
    let tenth = measure(rows / 10, 1, 0)?;
    let whole = measure(rows, 1, 0)?;
    Ok(Report {
        runs: [tenth, whole, one, four],
        memory_growth: whole.peak_rss_mb / tenth.peak_rss_mb,
        speedup: one.seconds / four.seconds,
    })
}

fn snapshot(pipeline: &mut Pipeline, rows: u64, threads: u32, latency_ms: u32) -> Result<Run> {
    eprintln!("a snapshot of {rows} rows: threads {threads}, latency {latency_ms} ms");
    // A prefix of its own has no offset.
    let prefix = format!("{}-{rows}-{threads}-{latency_ms}", pipeline.name);
    (pipeline.connector)
        .set("topic.prefix", prefix)
        .set("snapshot.max.threads", threads);
    let topics = Topics::create(vec![pipeline.topic(TABLE)])?;
    let expected = Expected::of_rows(&mut pipeline.db2, Shape::Orders, &[TABLE.into()])?;
    pipeline.execute(&format!("CALL SIM.LATENCY({latency_ms})"))?;
    let measured = measure(pipeline, &topics, &expected)?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    let case = Case::json("snapshot", Load::USUAL, Mode::Snapshot);
    expected.check(&topics, (&case, &[]), true, |_, _| {})?;
    Ok(Run {
        rows,
        threads,
        latency_ms,
        seconds: rows as f64 / measured.events_per_second,
        cpu_seconds_per_million: measured.cpu_seconds_per_million,
        peak_rss_mb: measured.peak_rss_mb,
    })
}

/// The time counts from the log line that begins the snapshot, and the CPU from the start.
fn measure(pipeline: &Pipeline, topics: &Topics, expected: &Expected) -> Result<Figures> {
    let mut meter = Meter::new(topics, &pipeline.database, expected, false)?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for_log("Taking a snapshot")?;
    let start = meter.zero()?;
    let figures = meter
        .last_record(&mut connector, &start, Duration::MAX)?
        .since(&start);
    connector.terminate()?;
    Ok(figures)
}

impl Report {
    pub fn check_limits(&self) -> Result<()> {
        ensure!(
            self.memory_growth <= MOST_MEMORY_GROWTH,
            "ten times the rows took more than {MOST_MEMORY_GROWTH} times the memory"
        );
        ensure!(
            self.speedup >= LEAST_SPEEDUP,
            "four threads were less than {LEAST_SPEEDUP} times as fast as one"
        );
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "| Snapshot rows | Threads | Latency ms | Seconds |  Rows/s | CPU s per million | Peak RSS MB |\n\
             |--------------:|--------:|-----------:|--------:|--------:|------------------:|------------:|\n",
        )?;
        for run in self.runs {
            writeln!(
                f,
                "| {:>13} | {:>7} | {:>10} | {:>7.1} | {:>7.0} | {:>17.2} | {:>11.1} |",
                run.rows,
                run.threads,
                run.latency_ms,
                run.seconds,
                run.rows as f64 / run.seconds,
                run.cpu_seconds_per_million,
                run.peak_rss_mb
            )?;
        }
        writeln!(
            f,
            "\nTen times the rows take {:.2} times the memory, and four threads are {:.2} times as fast as one. \
             The limits are {MOST_MEMORY_GROWTH} and {LEAST_SPEEDUP}.",
            self.memory_growth, self.speedup
        )
    }
}
