//! The figures, as a table and as JSON, and the limits that they must keep.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Measurement, Options};

const MOST_CPU_RATIO: f64 = 2.0;
const MOST_RSS_MB: f64 = 128.0;

#[derive(Serialize)]
pub struct Report {
    profile: &'static str,
    processor: String,
    cores: usize,
    changes: u64,
    rows_per_transaction: u64,
    bytes_per_record: u64,
    connector: Figures,
    driver_alone: Figures,
    kafka_client_alone: Figures,
    floor_cpu_seconds_per_million: f64,
    cpu_ratio: f64,
}

#[derive(Serialize)]
struct Figures {
    events_per_second: f64,
    cpu_seconds_per_million: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_rss_mb: Option<f64>,
}

impl From<Measurement> for Figures {
    fn from(run: Measurement) -> Self {
        Self {
            events_per_second: (run.events as f64 / run.seconds).round(),
            cpu_seconds_per_million: run.cpu_seconds * 1e6 / run.events as f64,
            peak_rss_mb: run.peak_rss_bytes.map(|bytes| bytes as f64 / 1e6),
        }
    }
}

impl Report {
    pub(super) fn new(
        options: &Options,
        bytes: u64,
        connector: Measurement,
        fetch: Measurement,
        send: Measurement,
    ) -> Self {
        let floor_cpu_seconds = fetch.cpu_seconds + send.cpu_seconds;
        Self {
            profile: if cfg!(debug_assertions) {
                "dev"
            } else {
                "release"
            },
            processor: processor().unwrap_or_else(|| "unknown processor".into()),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            changes: options.changes,
            rows_per_transaction: options.rows_per_transaction,
            bytes_per_record: bytes / options.changes,
            connector: connector.into(),
            driver_alone: fetch.into(),
            kafka_client_alone: send.into(),
            floor_cpu_seconds_per_million: floor_cpu_seconds * 1e6 / options.changes as f64,
            cpu_ratio: connector.cpu_seconds / floor_cpu_seconds,
        }
    }

    pub fn check_limits(&self) -> Result<()> {
        ensure!(
            self.cpu_ratio <= MOST_CPU_RATIO,
            "the connector took more than {MOST_CPU_RATIO} times the floor's CPU"
        );
        ensure!(
            self.connector
                .peak_rss_mb
                .is_some_and(|mb| mb <= MOST_RSS_MB),
            "the connector took more than {MOST_RSS_MB} MB"
        );
        Ok(())
    }
}

fn processor() -> Option<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().into())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} inserts, {} a transaction, {} bytes a record; {} build on {} cores of {}\n",
            self.changes,
            self.rows_per_transaction,
            self.bytes_per_record,
            self.profile,
            self.cores,
            self.processor
        )?;
        writeln!(
            f,
            "| Process            | Events/s | CPU s per million | Peak RSS MB |"
        )?;
        writeln!(
            f,
            "|--------------------|---------:|------------------:|------------:|"
        )?;
        for (name, figures) in [
            ("db2stream", &self.connector),
            ("IBM's driver alone", &self.driver_alone),
            ("rdkafka alone", &self.kafka_client_alone),
        ] {
            let memory = figures.peak_rss_mb.map(|mb| format!("{mb:.0}"));
            writeln!(
                f,
                "| {name:<18} | {:>8} | {:>17.2} | {:>11} |",
                figures.events_per_second,
                figures.cpu_seconds_per_million,
                memory.unwrap_or_default()
            )?;
        }
        writeln!(
            f,
            "\nThe floor is {:.2} CPU s per million, and db2stream takes {:.2} times that. \
             The limits are {MOST_CPU_RATIO} times and {MOST_RSS_MB} MB.",
            self.floor_cpu_seconds_per_million, self.cpu_ratio
        )
    }
}
