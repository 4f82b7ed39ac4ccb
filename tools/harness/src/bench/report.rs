//! The figures, as they are kept in JSON and printed in Markdown.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::delays::{Latency, Pair};
use super::idle::Idle;
use super::meter::{Figures, median};
use super::steady::Quiet;
use super::{heap, repair, snapshot, targets};

#[derive(Default, Deserialize, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub machine: Machine,
    /// The versions of Debezium, the JDBC driver and Java.
    pub peer: Option<String>,
    pub cases: Vec<CaseReport>,
    pub first_record_seconds: Option<Pair<f64>>,
    pub latency: Option<Pair<Latency>>,
    pub idle: Option<Idle>,
    pub snapshot: Option<snapshot::Report>,
    pub repair: Option<repair::Report>,
    pub heap_searches: Vec<heap::Search>,
    /// How long it all took, if it is of one whole run with Debezium.
    pub minutes: Option<f64>,
}

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct Machine {
    profile: String,
    processor: String,
    cores: usize,
}

#[derive(Deserialize, Serialize)]
pub struct CaseReport {
    pub name: String,
    /// Where it was measured, if not on the report's own machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Machine>,
    pub events: u64,
    /// Absent from the reports of loads that only inserted.
    pub tables: Option<usize>,
    pub brokers: Option<usize>,
    /// Key, value and headers, before compression.
    pub bytes_per_record: usize,
    pub compression: String,
    pub db2stream: Runs,
    pub debezium: Option<Runs>,
    pub floor: Runs,
    /// The fetching thread's part of the floor.
    pub driver_cpu_seconds_per_million: Option<f64>,
    /// Only a case without a backlog has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet: Option<Quiet>,
    /// What was measured in place of the build beside the harness.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub db2stream_program: Option<PathBuf>,
    pub db2stream_settings: BTreeMap<String, String>,
    pub debezium_settings: Option<BTreeMap<String, String>>,
    pub debezium_heap_mb: Option<u32>,
    /// How long the case took to measure, without loading its backlog.
    pub seconds: u64,
}

#[derive(Deserialize, Serialize)]
pub struct Runs {
    #[serde(flatten)]
    pub median: Figures,
    pub runs: Vec<Figures>,
}

impl Runs {
    pub fn of(runs: Vec<Figures>) -> Option<Self> {
        Some(Self {
            median: Figures::median(&runs)?,
            runs,
        })
    }
}

impl CaseReport {
    /// The median of the pairs' own ratios, since the two runs of a pair met the same machine.
    pub fn cpu_over_floor(&self) -> Option<f64> {
        let pairs = self.db2stream.runs.iter().zip(&self.floor.runs);
        median(
            pairs.map(|(ours, floor)| ours.cpu_seconds_per_million / floor.cpu_seconds_per_million),
        )
    }

    pub fn processes(&self) -> impl Iterator<Item = (&'static str, &Runs)> {
        let debezium = self.debezium.iter().map(|runs| ("Debezium", runs));
        debezium.chain([("db2stream", &self.db2stream), ("floor", &self.floor)])
    }
}

impl Machine {
    pub fn this() -> Self {
        let processor = || {
            let info = fs::read_to_string("/proc/cpuinfo").ok()?;
            let line = info.lines().find(|line| line.starts_with("model name"))?;
            Some(line.split_once(':')?.1.trim().into())
        };
        Self {
            profile: if cfg!(debug_assertions) {
                "dev"
            } else {
                "release"
            }
            .into(),
            processor: processor().unwrap_or_else(|| "an unknown processor".into()),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} build on {} cores of {}",
            self.profile, self.cores, self.processor
        )
    }
}

impl Report {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&text).with_context(|| {
            format!(
                "{} is not a report of this version; measure anew",
                path.display()
            )
        })
    }

    /// For a report that more cases are to join.
    pub fn check_method(&self) -> Result<()> {
        ensure!(
            self.cases.iter().all(|case| case.tables.is_some()),
            "the report was measured with other loads than today's; run without --resume"
        );
        Ok(())
    }

    /// A case's ratios hold wherever it was measured, so it stays. The short parts are dropped.
    pub fn move_to(&mut self, machine: Machine) {
        if machine == self.machine {
            return;
        }
        let earlier = std::mem::take(self);
        for mut case in earlier.cases {
            let place = (case.elsewhere.take()).unwrap_or_else(|| earlier.machine.clone());
            case.elsewhere = Some(place).filter(|place| *place != machine);
            self.cases.push(case);
        }
        (self.machine, self.peer) = (machine, earlier.peer);
    }

    /// Replaces the file in one step, so that an interrupted run leaves a whole report.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut json = serde_json::to_value(self)?;
        json["targets"] = serde_json::to_value(targets::all(self))?;
        let draft = path.with_added_extension("new");
        fs::write(&draft, format!("{json:#}\n"))
            .and_then(|()| fs::rename(&draft, path))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn write_cases(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "\n| Case | Process | Runs | Events in each | Events/s | CPU s per million | Peak RSS MB \
             | Db2 statements per million | Round trips per million | Delay ms, median and p99 \
             | Own cores | Simulator's | Brokers' |\n\
             |---|---|---:|---:|---:|---:|---:|---:|---:|---:|---:|---:|---:|\n",
        )?;
        let whole = |number: Option<f64>| number.map_or(String::new(), grouped);
        for case in &self.cases {
            let mut name = case.name.as_str();
            for (process, Runs { median, runs }) in case.processes() {
                let delays = median.median_delay_ms.zip(median.p99_delay_ms);
                writeln!(
                    f,
                    "| {} | {process} | {} | {} | {} | {:.2} | {:.0} | {} | {} | {} | {:.2} | {:.2} | {} |",
                    std::mem::take(&mut name),
                    runs.len(),
                    grouped(median.events.unwrap_or(case.events as f64)),
                    grouped(median.events_per_second),
                    median.cpu_seconds_per_million,
                    median.peak_rss_mb,
                    whole(median.db2_statements_per_million),
                    whole(median.db2_round_trips_per_million),
                    delays.map_or(String::new(), |(median, p99)| format!(
                        "{median:.0} and {p99:.0}"
                    )),
                    median.cpu_seconds_per_million * median.events_per_second / 1e6,
                    median.simulator_cores,
                    (median.broker_cores).map_or(String::new(), |cores| format!("{cores:.2}")),
                )?;
            }
        }
        for case in &self.cases {
            if let Some((quiet, tables)) = case.quiet.as_ref().zip(case.tables) {
                write!(
                    f,
                    "\n{} had {} tables. {quiet}",
                    case.name,
                    grouped(tables as f64)
                )?;
            }
        }
        let far = self.cases.iter().find(|case| case.name.starts_with("far-"));
        match far.and_then(|case| case.brokers) {
            Some(1) => f.write_str("\nThe far cases had one broker.\n"),
            Some(brokers) => writeln!(f, "\nThe far cases had {brokers} brokers."),
            None => Ok(()),
        }
    }

    fn write_delays(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\n| Figure | db2stream | Debezium |\n|---|---:|---:|\n")?;
        let mut row = |name: &str, ours: f64, theirs: Option<f64>| {
            let theirs = theirs.map_or(String::new(), |theirs| format!("{theirs:.0}"));
            writeln!(f, "| {name} | {ours:.0} | {theirs} |")
        };
        if let Some(Pair {
            db2stream,
            debezium,
        }) = self.first_record_seconds
        {
            row(
                "Start to first record, ms",
                db2stream * 1e3,
                debezium.map(|seconds| seconds * 1e3),
            )?;
        }
        if let Some(Pair {
            db2stream,
            debezium,
        }) = self.latency
        {
            row(
                "CD table to Kafka, median, ms",
                db2stream.p50_ms,
                debezium.map(|run| run.p50_ms),
            )?;
            row(
                "CD table to Kafka, p99, ms",
                db2stream.p99_ms,
                debezium.map(|run| run.p99_ms),
            )?;
            row(
                "Changes a second meanwhile",
                db2stream.changes_per_second,
                debezium.map(|run| run.changes_per_second),
            )?;
        }
        Ok(())
    }

    fn write_heaps(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "\n| Case | Debezium's heap MB | Events/s | CPU s per million | Peak RSS MB | |\n\
             |---|---:|---:|---:|---:|---|\n",
        )?;
        for search in &self.heap_searches {
            for trial in &search.trials {
                write!(f, "| {} | {} ", search.case, trial.heap_mb)?;
                let Some(run) = trial.figures else {
                    writeln!(f, "| | | | failed |")?;
                    continue;
                };
                let is_choice = search.smallest_mb == Some(trial.heap_mb);
                writeln!(
                    f,
                    "| {} | {:.2} | {:.0} | {} |",
                    grouped(run.events_per_second),
                    run.cpu_seconds_per_million,
                    run.peak_rss_mb,
                    if is_choice {
                        "the smallest that keeps the speed"
                    } else {
                        ""
                    }
                )?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self
            .peer
            .as_ref()
            .map_or(String::new(), |peer| format!(", beside {peer}"));
        writeln!(f, "A {}{peer}.", self.machine)?;
        for case in &self.cases {
            if let Some(machine) = &case.elsewhere {
                writeln!(f, "{} is of a {machine}.", case.name)?;
            }
            if let Some(program) = &case.db2stream_program {
                writeln!(f, "In {}, db2stream is {}.", case.name, program.display())?;
            }
        }
        if !self.cases.is_empty() {
            self.write_cases(f)?;
        }
        if self.first_record_seconds.is_some() || self.latency.is_some() {
            self.write_delays(f)?;
        }
        if let Some(Idle {
            tables,
            seconds,
            polls,
            statements,
        }) = self.idle
        {
            writeln!(
                f,
                "\nWith {tables} quiet tables and Capture's position standing still, db2stream ran {statements} statements in \
                 {polls} polls and {seconds} seconds."
            )?;
        }
        if !self.heap_searches.is_empty() {
            self.write_heaps(f)?;
        }
        if let Some(snapshot) = &self.snapshot {
            write!(f, "\n{snapshot}")?;
        }
        if let Some(repair) = &self.repair {
            write!(f, "\n{repair}")?;
        }
        targets::write(self, f)
    }
}

/// A whole number with commas between its thousands.
pub fn grouped(number: f64) -> String {
    let mut text = format!("{number:.0}");
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::Value as Json;

    use super::*;

    #[test]
    fn a_case_keeps_its_machine_when_the_report_goes_on_elsewhere() -> Result<()> {
        let published =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operations/bench.json");
        let mut report = Report::read(&published)?;
        (report.cases).retain(|case| case.elsewhere.is_none());
        let (home, name) = (report.machine.clone(), report.cases[0].name.clone());
        let remark = format!("{name} is of a {home}.");

        report.move_to(Machine::default());
        assert!(report.to_string().contains(&remark));
        assert!(report.latency.is_none());
        report.move_to(home);
        assert_eq!(report.cases[0].name, name);
        assert!(!report.to_string().contains(&remark));
        Ok(())
    }

    fn assert_contains(written: &Json, published: &Json, path: &str) {
        match published {
            Json::Object(members) => (members.iter()).for_each(|(name, it)| {
                assert_contains(&written[name], it, &format!("{path}.{name}"))
            }),
            Json::Array(items) => (items.iter().enumerate())
                .for_each(|(at, it)| assert_contains(&written[at], it, &format!("{path}[{at}]"))),
            // Parsing may change a number's last digit.
            Json::Number(_) => assert_eq!(
                written.as_f64().map(|it| it as f32),
                published.as_f64().map(|it| it as f32),
                "{path}"
            ),
            _ => assert_eq!(written, published, "{path}"),
        }
    }

    #[test]
    fn every_published_figure_is_written_again_in_its_place() -> Result<()> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operations/bench.json");
        let copy = tempfile::NamedTempFile::new()?;
        Report::read(&path)?.write(copy.path())?;
        let parse = |path: &Path| anyhow::Ok(serde_json::from_slice::<Json>(&fs::read(path)?)?);
        let (mut written, mut published) = (parse(copy.path())?, parse(&path)?);
        // The targets are judged anew, so only their members stay.
        let members = |report: &mut Json| {
            let target = report["targets"].take()[0].take();
            target
                .as_object()
                .map(|it| Vec::from_iter(it.keys().cloned()))
        };
        assert_eq!(members(&mut written), members(&mut published));
        assert_contains(&written, &published, "");
        Ok(())
    }

    #[test]
    fn a_report_of_other_loads_is_not_resumed() -> Result<()> {
        let mut report = Report::read(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operations/bench.json"),
        )?;
        report
            .cases
            .iter_mut()
            .for_each(|case| case.tables = Some(1));
        report.check_method()?;
        report.cases[0].tables = None;
        assert!(report.check_method().is_err());
        Ok(())
    }

    #[test]
    fn thousands_are_grouped() {
        let texts = [0.4, 999.0, 1000.0, 200_000.0, 2_000_000.0].map(super::grouped);
        assert_eq!(texts, ["0", "999", "1,000", "200,000", "2,000,000"]);
    }
}
