//! The targets, each a ratio within one run, and whether a report meets them.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::case::{Case, FAR_INCREMENTAL, FAR_QUIET, FAR_SNAPSHOT, FAR_SPREAD};
use super::delays::CHANGES_PER_SECOND;
use super::meter::Figures;
use super::report::{CaseReport, Report};

const FULL_RUNS: usize = 3;
const LEAST_RATE: f64 = 0.95 * CHANGES_PER_SECOND as f64;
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

/// A case without a backlog has no target for its speed.
fn of_case(case: &CaseReport) -> [Option<Target>; 4] {
    let streams_one_narrow_table = case.name.starts_with("stream-") || case.name == "exactly-once";
    let least_cpu_gain = if streams_one_narrow_table { 8.0 } else { 5.0 };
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
    let gain = |figure, least, of: &dyn Fn(Figures) -> Option<f64>| {
        Target::new(figure, Limit::AtLeast(least), of(ours))
            .noting_a_miss(ruled_out(of(floor), least))
    };
    [
        Some(gain("CPU, Debezium / db2stream", least_cpu_gain, &cpu_gain)),
        Some(Target::new(
            "CPU, db2stream / floor",
            Limit::AtMost(1.3),
            case.cpu_over_floor(),
        )),
        (case.quiet.is_none()).then(|| gain("Events/s, db2stream / Debezium", 3.0, &speed_gain)),
        Some(gain("Memory, Debezium / db2stream", 4.0, &memory_gain)),
    ]
    .map(|target| {
        Some(Target {
            case: Some(case.name.clone()),
            ..target?
        })
    })
}

fn of_the_far_cases(report: &Report) -> [Target; 6] {
    let case = |name| report.cases.iter().find(|case| case.name == name);
    let ours = |name| Some(case(name)?.db2stream.median);
    let theirs = |name| Some(case(name)?.debezium.as_ref()?.median);
    let quiet = case(FAR_QUIET).and_then(|case| case.quiet.as_ref());
    let delay = |run: Option<Figures>| run?.median_delay_ms;
    let speed = |run: Option<Figures>| Some(run?.events_per_second);
    let ratio = |one: Option<f64>, other: Option<f64>| Some(one? / other?);
    [
        (
            FAR_QUIET,
            "Median delay of one busy table, among 2,000 / among 5",
            Limit::AtMost(2.0),
            ratio(
                delay(ours(FAR_QUIET)),
                quiet.map(|it| it.median_delay_among_few_ms),
            ),
        ),
        (
            FAR_QUIET,
            "Db2 statements of a poll that finds one table changed",
            Limit::AtMost(8.0),
            quiet.map(|it| it.statements_per_poll),
        ),
        (
            FAR_QUIET,
            "Db2 statements of a restart with 2,000 tables, up to the first change",
            Limit::AtMost(100.0),
            quiet.map(|it| it.restart_statements as f64),
        ),
        (
            FAR_QUIET,
            "far-quiet, median delay, Debezium / db2stream",
            Limit::AtLeast(20.0),
            ratio(delay(theirs(FAR_QUIET)), delay(ours(FAR_QUIET))),
        ),
        (
            FAR_INCREMENTAL,
            "Rows a second, far-incremental / far-snapshot",
            Limit::AtLeast(0.5),
            ratio(speed(ours(FAR_INCREMENTAL)), speed(ours(FAR_SNAPSHOT))),
        ),
        (
            FAR_SPREAD,
            "far-spread, events/s, db2stream / Debezium: the aim",
            Limit::AtLeast(10.0),
            ratio(speed(ours(FAR_SPREAD)), speed(theirs(FAR_SPREAD))),
        ),
    ]
    .map(|(name, figure, limit, value)| Target {
        case: Some(name.into()),
        note: case(name).and_then(lighter_load),
        ..Target::new(figure, limit, value)
    })
}

/// So that other tables, or a steady load that fell behind, do not pass for what a target speaks of.
fn lighter_load(case: &CaseReport) -> Option<String> {
    let usual = Case::all(None)
        .into_iter()
        .find(|known| known.name == case.name)?;
    let tables = case.tables.filter(|&tables| tables != usual.load.tables);
    let rates = case
        .processes()
        .map(|(_, runs)| runs.median.events_per_second);
    let rate = (rates.reduce(f64::min)).filter(|&rate| case.quiet.is_some() && rate < LEAST_RATE);
    let tables = tables.map(|tables| format!("with {tables} tables"));
    let rate = rate.map(|rate| format!("at {rate:.0} changes a second"));
    tables
        .into_iter()
        .chain(rate)
        .reduce(|one, other| format!("{one} {other}"))
}

fn of_the_rest(report: &Report) -> impl Iterator<Item = Target> {
    let start = report.first_record_seconds.as_ref();
    let latency = report
        .latency
        .as_ref()
        .and_then(|pair| Some((pair.db2stream, pair.debezium?)));
    // A load that fell behind is not the load of the target.
    let latency = latency.filter(|(ours, theirs)| {
        ours.changes_per_second.min(theirs.changes_per_second) >= LEAST_RATE
    });
    let parts = [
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
        Target::new(
            "The whole run, minutes",
            Limit::AtMost(45.0),
            report.minutes,
        ),
    ];
    of_the_far_cases(report).into_iter().chain(parts)
}

pub fn all(report: &Report) -> Vec<Target> {
    report
        .cases
        .iter()
        .flat_map(of_case)
        .flatten()
        .chain(of_the_rest(report))
        .collect()
}

pub fn write(report: &Report, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if !report.cases.is_empty() {
        f.write_str(
            "\n| Case | CPU, Debezium / db2stream | CPU, db2stream / floor | Events/s, db2stream / Debezium \
             | Memory, Debezium / db2stream |\n|---|---|---|---|---|\n",
        )?;
    }
    for case in &report.cases {
        let cell = |target: Target| format!("{}: {}", target.limit, target.verdict());
        let cells = of_case(case).map(|target| target.map_or("no backlog".into(), cell));
        writeln!(f, "| {} | {} |", case.name, cells.join(" | "))?;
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

    let is_full = |known: &&Case| {
        report.cases.iter().any(|case| {
            case.name == known.name
                && case.events >= known.load.events
                && case.tables == Some(known.load.tables)
                && case.db2stream.runs.len() >= FULL_RUNS
                && case.debezium.is_some()
        })
    };
    let mut usual = Case::all(None);
    usual.retain(|case| case.is_default(None));
    writeln!(
        f,
        "\n{} of the {} cases of a default run were measured in full: at their own size, with Debezium, and at least {FULL_RUNS} times.",
        usual.iter().filter(is_full).count(),
        usual.len(),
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
    ensure!(
        case.cpu_over_floor()
            .is_none_or(|ratio| ratio <= MOST_CPU_RATIO),
        "db2stream took more than {MOST_CPU_RATIO} times the floor's CPU"
    );
    ensure!(
        case.db2stream.median.peak_rss_mb <= MOST_RSS_MB,
        "db2stream took more than {MOST_RSS_MB} MB"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::bench::steady::Quiet;

    #[test]
    fn a_kept_case_of_plain_streaming_is_held_to_the_limits() -> Result<()> {
        let published =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operations/bench.json");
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

    /// Each process has its events a second, CPU seconds and memory.
    fn case(
        name: &str,
        debezium: [u32; 3],
        db2stream: [u32; 3],
        floor: [u32; 3],
    ) -> Result<CaseReport> {
        let runs = |[speed, cpu, rss]: [u32; 3]| {
            let mut run = json!({"events_per_second": speed, "cpu_seconds_per_million": cpu, "peak_rss_mb": rss,
                                 "simulator_cores": 0, "median_delay_ms": cpu});
            run["runs"] = json!([run]);
            run
        };
        Ok(serde_json::from_value(json!({
            "name": name, "events": 1, "bytes_per_record": 1, "compression": "lz4", "seconds": 1, "db2stream_settings": {},
            "debezium": runs(debezium), "db2stream": runs(db2stream), "floor": runs(floor),
        }))?)
    }

    fn verdicts(targets: impl IntoIterator<Item = Target>) -> Vec<String> {
        targets.into_iter().map(|target| target.verdict()).collect()
    }

    #[test]
    fn a_miss_says_when_the_floor_rules_the_target_out() -> Result<()> {
        let narrow = case(
            "stream-1-json",
            [100, 72, 360],
            [250, 12, 100],
            [400, 10, 100],
        )?;
        assert_eq!(
            verdicts(of_case(&narrow).into_iter().flatten()),
            [
                "6.00 MISSED (the floor's is 7.20)",
                "1.20 met",
                "2.50 MISSED",
                "3.60 MISSED (the floor's is 3.60)"
            ]
        );
        Ok(())
    }

    fn quiet_figures() -> Result<Option<Quiet>> {
        Ok(serde_json::from_value(json!({
            "median_delay_among_few_ms": 40, "statements_per_poll": 9, "round_trips_per_poll": 0,
            "restart_statements": 100, "restart_round_trips": 0, "restart_seconds": 0,
        }))?)
    }

    #[test]
    fn a_steady_load_that_fell_behind_is_noted() -> Result<()> {
        let mut slow = case(FAR_QUIET, [700, 1, 1], [1000, 1, 1], [1000, 1, 1])?;
        slow.quiet = quiet_figures()?;
        assert_eq!(
            lighter_load(&slow).as_deref(),
            Some("at 700 changes a second")
        );
        Ok(())
    }

    #[test]
    fn the_far_targets_compare_the_right_figures() -> Result<()> {
        let mut quiet = case(FAR_QUIET, [1000, 900, 1], [1000, 60, 1], [1000, 1, 1])?;
        quiet.quiet = quiet_figures()?;
        let mut spread = case(FAR_SPREAD, [10, 1, 1], [120, 1, 1], [1; 3])?;
        (quiet.tables, spread.tables) = (Some(2000), Some(50));
        let cases = vec![
            quiet,
            case(FAR_SNAPSHOT, [1; 3], [200, 1, 1], [1; 3])?,
            case(FAR_INCREMENTAL, [1; 3], [80, 1, 1], [1; 3])?,
            spread,
        ];
        assert_eq!(
            verdicts(of_the_far_cases(&Report {
                cases,
                ..Report::default()
            })),
            [
                "1.50 met",
                "9.00 MISSED",
                "100.00 met",
                "15.00 MISSED",
                "0.40 MISSED",
                "12.00 met (with 50 tables)"
            ]
        );
        Ok(())
    }
}
