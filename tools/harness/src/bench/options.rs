//! The command line, and which cases and parts it selects.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::value_parser;

use super::case::{Case, Mode};
use super::{FULL_EVENTS, FULL_RUNS};

const QUICK_EVENTS: u64 = 200_000;

#[derive(clap::Args)]
pub struct Options {
    /// Just streaming in JSON at 100 rows a transaction, once, with 200,000 events
    #[arg(long)]
    quick: bool,
    /// Run just these cases, such as stream-100-json
    #[arg(long = "case", value_name = "NAME", value_delimiter = ',')]
    cases: Vec<String>,
    /// Run just these parts
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    only: Vec<Part>,
    /// The events of each case [default: 2000000]
    #[arg(long, visible_alias = "changes", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    events: Option<u64>,
    /// The runs of which the median is taken [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// Fewer runs for Debezium, which takes the most time
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    debezium_runs: Option<u64>,
    /// Measure db2stream and the floor alone
    #[arg(long, conflicts_with = "debezium_runs")]
    no_debezium: bool,
    /// One size of transaction, in place of 1 and 100
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub(super) rows_per_transaction: Option<u64>,
    /// The rows of the biggest snapshot in the part `snapshot`; the others have a tenth of them
    #[arg(long, value_name = "N", default_value_t = 10_000_000, value_parser = value_parser!(u64).range(10..))]
    pub(super) snapshot_rows: u64,
    /// The rows of the table in the part `repair`
    #[arg(long, value_name = "N", default_value_t = FULL_EVENTS, value_parser = value_parser!(u64).range(100..))]
    pub(super) repair_rows: u64,
    /// For both connectors and the floor
    #[arg(long, default_value = "lz4", value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    pub(super) compression: String,
    /// A connector setting for db2stream and the floor, in the cases
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub(super) set: Vec<(String, String)>,
    /// A connector setting for Debezium, in the cases
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub(super) debezium_set: Vec<(String, String)>,
    /// Debezium's heap, in place of each case's own
    #[arg(long, value_name = "MB")]
    pub(super) heap_mb: Option<u32>,
    /// The heaps that the part `heap` tries, in MB
    #[arg(
        long,
        value_name = "MB",
        value_delimiter = ',',
        default_value = "96,128,160,192,256,384,512,768"
    )]
    pub(super) heaps: Vec<u32>,
    /// Where to write the figures as JSON, after every case
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
    /// Where to draw the cases as SVG [default: beside the report]
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Keep the report's figures, and measure only what it lacks or what is named
    #[arg(long, requires = "report")]
    pub(super) resume: bool,
    /// Measure nothing: print the report's tables and draw its chart
    #[arg(long, requires = "report", conflicts_with = "resume")]
    pub(super) show: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Throughput, CPU and memory
    Cases,
    /// The cases that are no snapshots
    Streaming,
    /// The time to the first record
    Start,
    /// The delay under a steady load
    Latency,
    /// The statements of an idle poll
    Idle,
    /// Snapshots of growing size, and with more threads
    Snapshot,
    /// The repair of a large table, beside one that streams
    Repair,
    /// Debezium's smallest heap for the cases; not part of a full run
    Heap,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl Options {
    pub(super) fn events(&self) -> u64 {
        self.events.unwrap_or(if self.quick {
            QUICK_EVENTS
        } else {
            FULL_EVENTS
        })
    }

    pub(super) fn runs(&self) -> u64 {
        self.runs.unwrap_or(if self.quick { 1 } else { FULL_RUNS })
    }

    pub(super) fn debezium_runs(&self) -> u64 {
        if self.no_debezium {
            0
        } else {
            self.debezium_runs.unwrap_or(u64::MAX).min(self.runs())
        }
    }

    pub(super) fn chart(&self) -> Option<PathBuf> {
        self.chart
            .clone()
            .or_else(|| Some(self.report.as_ref()?.with_extension("svg")))
    }

    pub(super) fn names(&self, part: Part) -> bool {
        self.only.contains(&part)
    }

    /// Whether a part beside the cases is to be measured.
    pub(super) fn wants(&self, part: Part, is_reported: bool) -> bool {
        let is_full_run = self.only.is_empty() && self.cases.is_empty() && !self.quick;
        self.names(part) || is_full_run && !is_reported
    }

    pub(super) fn wants_cases(&self) -> bool {
        let is_implied = self.only.is_empty() || !self.cases.is_empty() && !self.names(Part::Heap);
        is_implied || self.names(Part::Cases) || self.names(Part::Streaming)
    }

    pub(super) fn names_cases(&self) -> bool {
        !self.cases.is_empty()
    }

    pub(super) fn cases(&self) -> Result<Vec<Case>> {
        let mut cases = Case::all(self.rows_per_transaction);
        let known: Vec<_> = cases.iter().map(|case| case.name.as_str()).collect();
        if let Some(name) = self
            .cases
            .iter()
            .find(|name| !known.contains(&name.as_str()))
        {
            bail!("there is no case {name}; choose from {}", known.join(", "));
        }
        if self.names_cases() {
            cases.retain(|case| self.cases.contains(&case.name));
        } else if self.quick {
            cases.retain(Case::is_plain_streaming);
            cases.truncate(1);
        } else if self.names(Part::Streaming) && !self.names(Part::Cases) {
            cases.retain(|case| case.mode != Mode::Snapshot);
        }
        Ok(cases)
    }
}
