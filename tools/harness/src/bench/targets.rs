//! The targets, each a ratio within one run, and whether a report meets them.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::case::Case;
use super::delays::CHANGES_PER_SECOND;
use super::meter::Figures;
use super::report::{CaseReport, Report, grouped};
use super::{FULL_EVENTS, FULL_RUNS};

const LEAST_CPU_GAIN: f64 = 5.0;
/// Plain streaming beyond these two has regressed, which fails the run.
const MOST_CPU_RATIO: f64 = 2.0;
const MOST_RSS_MB: f64 = 128.0;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Limit {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize)]
pub struct Target {
    figure: &'static str,
    case: Option<String>,
    #[serde(flatten)]
    limit: Limit,
    /// None if it was not measured.
    value: Option<f64>,
    met: Option<bool>,
    note: Option<String>,
}

impl Target {
    fn new(figure: &'static str, limit: Limit, value: Option<f64>) -> Self {
        Self {
            figure,
            case: None,
            limit,
            value,
            met: value.map(|value| match limit {
                Limit::AtLeast(least) => value >= least,
                Limit::AtMost(most) => value <= most,
            }),
            note: None,
        }
    }

    fn noting_a_miss(mut self, note: Option<String>) -> Self {
        self.note = note.filter(|_| self.met == Some(false));
        self
    }

    fn verdict(&self) -> String {
        let Some(value) = self.value else {
            return "not measured".into();
        };
        let word = if self.met == Some(true) {
            "met"
        } else {
            "MISSED"
        };
        let note = self
            .note
            .as_ref()
            .map_or(String::new(), |note| format!(" ({note})"));
        format!("{value:.2} {word}{note}")
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "at least {least}"),
            Self::AtMost(most) => write!(f, "at most {most}"),
        }
    }
}

fn of_case(case: &CaseReport) -> [Target; 4] {
    let (ours, floor) = (case.db2stream.median, case.floor.median);
    let theirs = case.debezium.as_ref().map(|runs| runs.median);
    let cpu_gain =
        |over: Figures| Some(theirs?.cpu_seconds_per_million / over.cpu_seconds_per_million);
    let speed_gain = |of: Figures| Some(of.events_per_second / theirs?.events_per_second);
    let memory_gain = |over: Figures| Some(theirs?.peak_rss_mb / over.peak_rss_mb);
    let ruled_out = |gain: Option<f64>, least| {
        gain.filter(|&gain| gain < least)
            .map(|gain| format!("the floor's is {gain:.2}"))
    };
    [
        Target::new(
            "CPU, Debezium / db2stream",
            Limit::AtLeast(LEAST_CPU_GAIN),
            cpu_gain(ours),
        )
        .noting_a_miss(ruled_out(cpu_gain(floor), LEAST_CPU_GAIN)),
        Target::new(
            "CPU, db2stream / floor",
            Limit::AtMost(1.3),
            Some(ours.cpu_seconds_per_million / floor.cpu_seconds_per_million),
        ),
        Target::new(
            "Events/s, db2stream / Debezium",
            Limit::AtLeast(3.0),
            speed_gain(ours),
        )
        .noting_a_miss(ruled_out(speed_gain(floor), 3.0)),
        Target::new(
            "Memory, Debezium / db2stream",
            Limit::AtLeast(5.0),
            memory_gain(ours),
        )
        .noting_a_miss(ruled_out(memory_gain(floor), 5.0)),
    ]
    .map(|target| Target {
        case: Some(case.name.clone()),
        ..target
    })
}

fn of_the_rest(report: &Report) -> [Target; 5] {
    let start = report.first_record_seconds.as_ref();
    let latency = report
        .latency
        .as_ref()
        .and_then(|pair| Some((pair.db2stream, pair.debezium?)));
    // A load that fell behind is not the load of the target.
    let latency = latency.filter(|(ours, theirs)| {
        ours.changes_per_second.min(theirs.changes_per_second) >= 0.95 * CHANGES_PER_SECOND as f64
    });
    [
        Target::new(
            "Time from start to first record, Debezium / db2stream",
            Limit::AtLeast(10.0),
            start.and_then(|pair| Some(pair.debezium? / pair.db2stream)),
        ),
        Target::new(
            "p99 from CD table to Kafka at 1,000 changes a second, Debezium / db2stream",
            Limit::AtLeast(2.0),
            latency.map(|(ours, theirs)| theirs.p99_ms / ours.p99_ms),
        ),
        Target::new(
            "Db2 statements per idle poll with 500 tables",
            Limit::AtMost(2.0),
            report.idle.as_ref().map(|idle| idle.statements_per_poll()),
        ),
        Target::new(
            "p99 of another table during a repair, ms",
            Limit::AtMost(1000.0),
            report.repair.as_ref().map(|repair| repair.p99_ms),
        ),
        Target::new(
            "Peak memory during a repair, MB",
            Limit::AtMost(256.0),
            report.repair.as_ref().map(|repair| repair.peak_rss_mb),
        ),
    ]
}

pub fn all(report: &Report) -> Vec<Target> {
    report
        .cases
        .iter()
        .flat_map(of_case)
        .chain(of_the_rest(report))
        .collect()
}

pub fn write(report: &Report, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    for (at, case) in report.cases.iter().enumerate() {
        let targets = of_case(case);
        if at == 0 {
            let heads = targets
                .each_ref()
                .map(|target| format!("{}: {}", target.figure, target.limit));
            writeln!(
                f,
                "\n| Case | {} |\n|---|---|---|---|---|",
                heads.join(" | ")
            )?;
        }
        writeln!(
            f,
            "| {} | {} |",
            case.name,
            targets.map(|target| target.verdict()).join(" | ")
        )?;
    }
    f.write_str("\n| Figure | Target | Result |\n|---|---|---|\n")?;
    for target in of_the_rest(report) {
        writeln!(
            f,
            "| {} | {} | {} |",
            target.figure,
            target.limit,
            target.verdict()
        )?;
    }

    let is_full = |case: &CaseReport| {
        let runs = case
            .debezium
            .as_ref()
            .map_or(0, |debezium| debezium.runs.len());
        case.events >= FULL_EVENTS && runs as u64 >= FULL_RUNS
    };
    let every = Case::all(None);
    let full = report
        .cases
        .iter()
        .filter(|case| is_full(case) && every.iter().any(|known| known.name == case.name));
    writeln!(
        f,
        "\n{} of the {} cases were measured in full, with {} events and {FULL_RUNS} runs of each connector.",
        full.count(),
        every.len(),
        grouped(FULL_EVENTS as f64)
    )
}

/// The limits that fail the run, as far as the report breaks them.
pub fn regressions(report: &Report, rows_per_transaction: Option<u64>) -> Vec<String> {
    let known = [Case::all(None), Case::all(rows_per_transaction)].concat();
    let is_limited = |case: &&CaseReport| {
        (known.iter()).any(|known| known.name == case.name && known.is_plain_streaming())
    };
    let cases = report.cases.iter().filter(is_limited);
    let snapshots = report.snapshot.iter();
    (cases.map(|case| (case.name.as_str(), check_for_regression(case))))
        .chain(snapshots.map(|scaling| ("the scaling of snapshots", scaling.check_limits())))
        .filter_map(|(what, verdict)| Some(format!("{what}: {}", verdict.err()?)))
        .collect()
}

fn check_for_regression(case: &CaseReport) -> Result<()> {
    let (ours, floor) = (case.db2stream.median, case.floor.median);
    ensure!(
        ours.cpu_seconds_per_million <= MOST_CPU_RATIO * floor.cpu_seconds_per_million,
        "db2stream took more than {MOST_CPU_RATIO} times the floor's CPU"
    );
    ensure!(
        ours.peak_rss_mb <= MOST_RSS_MB,
        "db2stream took more than {MOST_RSS_MB} MB"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_kept_case_of_plain_streaming_is_held_to_the_limits() -> Result<()> {
        let published = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/bench.json");
        let mut report = Report::read(&published)?;
        assert!(regressions(&report, None).is_empty());
        for case in &mut report.cases {
            case.db2stream.median.peak_rss_mb = 200.0;
        }
        assert_eq!(
            regressions(&report, None),
            ["stream-100-json", "stream-1-json"]
                .map(|case| format!("{case}: db2stream took more than 128 MB"))
        );
        Ok(())
    }

    #[test]
    fn a_miss_says_when_the_floor_rules_the_target_out() -> Result<()> {
        let runs = |speed: u32, cpu: u32, rss: u32| {
            json!({"events_per_second": speed, "cpu_seconds_per_million": cpu, "peak_rss_mb": rss,
                   "simulator_cores": 0, "runs": []})
        };
        let case = serde_json::from_value(json!({
            "name": "case", "events": 1, "bytes_per_record": 1, "compression": "lz4", "seconds": 1,
            "driver_cpu_seconds_per_million": 1, "db2stream_settings": {},
            "debezium": runs(100, 45, 360), "db2stream": runs(250, 12, 100), "floor": runs(400, 10, 90),
        }))?;
        assert_eq!(
            of_case(&case).map(|target| target.verdict()),
            [
                "3.75 MISSED (the floor's is 4.50)",
                "1.20 met",
                "2.50 MISSED",
                "3.60 MISSED (the floor's is 4.00)"
            ]
        );
        Ok(())
    }
}
