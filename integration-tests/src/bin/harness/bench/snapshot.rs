//! Snapshots: memory against the size of the table, and threads against latency.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, ensure};
use integration_tests::Pipeline;
use serde::Serialize;

use super::{PARTITIONS, TABLE, stream, workload};

const LATENCY_MS: u32 = 50;
const MOST_MEMORY_GROWTH: f64 = 1.1;
const LEAST_SPEEDUP: f64 = 2.5;

#[derive(Serialize)]
pub struct Report {
    runs: [Run; 4],
    /// The peak memory for the whole table, over that for a tenth of it.
    memory_growth: f64,
    /// The time with one thread over that with four, under latency.
    speedup: f64,
}

#[derive(Clone, Copy, Serialize)]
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
    let mut pipeline = Pipeline::simulated()?;
    workload::create_tables(&mut pipeline)?;
    // A CD table would double the time and the room that the load takes.
    pipeline.execute(&format!("CALL ASNCDC.REMOVETABLE('$S', '{TABLE}')"))?;
    pipeline.worker.0.remove("offset.flush.interval.ms");
    // Uncompressed, the records take about 10 GB of the broker's disk.
    (pipeline.connector).set("producer.override.compression.type", "lz4");

    let mut loaded = 0;
    let mut measure = |rows, threads, latency_ms| {
        if rows > loaded {
            eprintln!("loading up to {rows} rows");
            workload::load(&mut pipeline, rows - loaded, 10_000)?;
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
    let topic = pipeline.topic(TABLE);
    pipeline.broker.create_topic(&topic, PARTITIONS, &[])?;
    pipeline.execute(&format!("CALL SIM.LATENCY({latency_ms})"))?;
    let measured = stream(pipeline, rows, Some("Taking a snapshot"))?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;

    let mut is_seen = vec![false; rows as usize];
    pipeline.broker.for_each(&topic, |record| {
        let key = record.key_json()?;
        let place = key["ID"].as_u64().and_then(|id| id.checked_sub(1));
        let seen = place.and_then(|place| is_seen.get_mut(place as usize));
        let is_new = seen.is_some_and(|seen| !std::mem::replace(seen, true));
        ensure!(is_new, "key {key} came twice, or is not the table's");
        Ok(())
    })?;
    ensure!(
        !is_seen.contains(&false),
        "rows of the snapshot are missing"
    );
    pipeline.broker.delete_topics(&BTreeSet::from([topic]))?;
    Ok(Run {
        rows,
        threads,
        latency_ms,
        seconds: measured.seconds,
        cpu_seconds_per_million: measured.cpu_seconds * 1e6 / rows as f64,
        peak_rss_mb: measured.peak_rss_bytes.unwrap_or_default() as f64 / 1e6,
    })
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
