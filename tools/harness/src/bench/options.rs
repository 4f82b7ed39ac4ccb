//! The command line, and which cases and parts it selects.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::value_parser;

use super::case::{Case, Mode};

/// With fewer cores, three brokers would be what is measured.
const CORES_FOR_THREE_BROKERS: usize = 8;
const QUICK_EVENTS: u64 = 200_000;
const COMPRESSION: &str = "lz4";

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
    /// The events of each backlog, in place of the case's own
    #[arg(long, visible_alias = "changes", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    events: Option<u64>,
    /// The runs of which the median is taken [default: 3, and 5 in stream-100-json]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// The tables of each case that has many
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(5..))]
    tables: Option<u16>,
    /// The brokers of the far cases [default: 3 with at least 8 cores, else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=3))]
    brokers: Option<u8>,
    /// The length of a run of Debezium and of far-quiet; warm-ups follow it
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Debezium's runs, at most as many as the others [default: 3, and 2 where they are long]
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
    #[arg(long, value_name = "N", default_value_t = 2_000_000, value_parser = value_parser!(u64).range(100..))]
    pub(super) repair_rows: u64,
    #[command(flatten)]
    pub(super) connector: Connector,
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

#[derive(clap::Args)]
pub struct Connector {
    /// Another build of db2stream to measure in the cases that --case names
    #[arg(long = "db2stream", value_name = "FILE", value_parser = program, requires = "cases", conflicts_with = "only")]
    pub program: Option<PathBuf>,
    /// For both connectors and the floor
    #[arg(long, default_value = COMPRESSION, value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    pub compression: String,
    /// A connector setting for db2stream and the floor, in the cases
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub set: Vec<(String, String)>,
}

impl Default for Connector {
    fn default() -> Self {
        Self {
            program: None,
            compression: COMPRESSION.into(),
            set: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Throughput, CPU and memory
    Cases,
    /// The cases that are no snapshots
    Streaming,
    /// The cases with Db2 and Kafka at a distance
    Far,
    /// The time to the first record
    Start,
    /// The delay under a steady load, with default settings; this part and those below run only when named
    Latency,
    /// The statements of an idle poll
    Idle,
    /// Snapshots of growing size, and with more threads
    Snapshot,
    /// The repair of a large table, beside one that streams
    Repair,
    /// Debezium's smallest heap for the cases
    Heap,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// Checked at once, since loading a backlog takes minutes.
fn program(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

impl Options {
    /// `case` is None for the parts beside the cases.
    pub(super) fn runs(&self, case: Option<&Case>) -> u64 {
        // More runs of every case would not fit into 45 minutes.
        let is_main =
            case.is_some_and(|it| it.is_plain_streaming() && it.load.rows_per_transaction > 1);
        let usual = if is_main { 5 } else { 3 };
        self.runs.unwrap_or(if self.quick { 1 } else { usual })
    }

    pub(super) fn with_debezium(&self) -> bool {
        !self.no_debezium
    }

    pub(super) fn debezium_runs(&self, case: &Case) -> u64 {
        let usual = match case.mode {
            _ if self.no_debezium => 0,
            Mode::Incremental => 2,
            _ if case.load.tables > 1 => 2,
            _ => 3,
        };
        (self.debezium_runs.unwrap_or(usual)).min(self.runs(Some(case)))
    }

    pub(super) fn seconds(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    pub(super) fn brokers(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let usual = if cores >= CORES_FOR_THREE_BROKERS {
            3
        } else {
            1
        };
        self.brokers.map_or(usual, usize::from)
    }

    pub(super) fn chart(&self) -> Option<PathBuf> {
        self.chart
            .clone()
            .or_else(|| Some(self.report.as_ref()?.with_extension("svg")))
    }

    pub(super) fn names(&self, part: Part) -> bool {
        self.only.contains(&part)
    }

    /// Whether nothing narrows the run to some cases or parts.
    pub(super) fn is_whole_run(&self) -> bool {
        self.only.is_empty() && self.cases.is_empty() && !self.quick
    }

    /// Whether a part beside the cases is to be measured.
    pub(super) fn wants(&self, part: Part, is_reported: bool) -> bool {
        self.names(part) || self.is_whole_run() && !is_reported && part == Part::Start
    }

    pub(super) fn wants_cases(&self) -> bool {
        let is_implied = self.only.is_empty() || !self.cases.is_empty() && !self.names(Part::Heap);
        is_implied
            || [Part::Cases, Part::Streaming, Part::Far]
                .iter()
                .any(|&part| self.names(part))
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
        } else {
            let (streaming, far) = (self.names(Part::Streaming), self.names(Part::Far));
            let all = self.names(Part::Cases) || !(streaming || far);
            cases.retain(|case| case.is_default(self.rows_per_transaction));
            cases.retain(|case| all || streaming && !case.is_snapshot() || far && case.load.is_far);
        }
        for Case { load, mode, .. } in &mut cases {
            let events = self.events.or(self.quick.then_some(QUICK_EVENTS));
            load.events = events
                .filter(|_| *mode != Mode::Steady)
                .unwrap_or(load.events);
            load.tables =
                (self.tables.filter(|_| load.tables > 1)).map_or(load.tables, usize::from);
        }
        Ok(cases)
    }
}
