//! Measures db2stream beside Debezium and beside the floor: IBM's driver and rdkafka alone.
//!
//! docs/operations/performance.md gives the method.

mod case;
mod chart;
mod cluster;
mod delays;
mod expected;
mod floor;
pub mod growth;
mod heap;
mod idle;
mod jvm;
mod meter;
mod options;
mod repair;
mod report;
mod runner;
mod snapshot;
mod steady;
mod targets;
mod testbed;
mod topics;
mod workload;

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::peer::debezium;
use case::Case;
use chart::Chart;
pub use floor::Floor;
pub use options::Options;
use options::Part;
use report::{Machine, Report};
use runner::Runner;

/// One part's failure does not cost the others their figures.
struct Session<'a> {
    options: &'a Options,
    report: Report,
    failures: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let cases = options.cases()?;
    let earlier =
        (options.report.as_ref()).filter(|path| options.show || options.resume && path.exists());
    let report = match earlier {
        Some(path) => Report::read(path)?,
        None => Report::default(),
    };
    let mut session = Session {
        options,
        report,
        failures: Vec::new(),
    };
    if options.show {
        session.draw()?;
    } else {
        session.measure(cases)?;
    }
    print!("{}", session.report);
    ensure!(
        session.failures.is_empty(),
        "{}",
        session.failures.join("\n")
    );
    Ok(())
}

impl<'a> Session<'a> {
    fn measure(&mut self, mut cases: Vec<Case>) -> Result<()> {
        let (options, began) = (self.options, Instant::now());
        self.report.check_method()?;
        self.report.move_to(Machine::this());
        self.report.minutes = None;
        let with_debezium = options.with_debezium();
        if with_debezium {
            self.report.peer = Some(debezium::versions()?);
        }
        self.save()?;

        if options.names(Part::Heap) {
            self.on_backlogs(&cases, Self::search_heap)?;
        }
        if options.wants_cases() {
            let reported = self
                .report
                .cases
                .iter()
                .filter(|case| case.debezium.is_some() || !with_debezium);
            let reported: Vec<_> = reported.map(|case| &case.name).collect();
            cases.retain(|case| options.names_cases() || !reported.contains(&&case.name));
            self.on_backlogs(&cases, Self::measure_case)?;
        }
        if options.wants(Part::Start, self.report.first_record_seconds.is_some()) {
            self.attempt("the time to the first record", |report| {
                report.first_record_seconds =
                    Some(delays::first_record(options.runs(None), with_debezium)?);
                Ok(())
            })?;
        }
        if options.wants(Part::Latency, self.report.latency.is_some()) {
            self.attempt("latency", |report| {
                report.latency = Some(delays::latency(with_debezium)?);
                Ok(())
            })?;
        }
        if options.wants(Part::Idle, self.report.idle.is_some()) {
            self.attempt("idle polls", |report| {
                report.idle = Some(idle::measure()?);
                Ok(())
            })?;
        }
        if options.wants(Part::Snapshot, self.report.snapshot.is_some()) {
            self.attempt("the scaling of snapshots", |report| {
                report.snapshot = Some(snapshot::run(options.snapshot_rows)?);
                Ok(())
            })?;
        }
        if options.wants(Part::Repair, self.report.repair.is_some()) {
            self.attempt("a repair", |report| {
                report.repair = Some(repair::run(options.repair_rows)?);
                Ok(())
            })?;
        }
        let is_whole =
            options.is_whole_run() && with_debezium && !options.resume && self.failures.is_empty();
        self.report.minutes = is_whole.then(|| began.elapsed().as_secs_f64() / 60.0);
        // Over the whole report, so that resuming does not forgive an earlier run.
        (self.failures).extend(targets::regressions(
            &self.report,
            options.rows_per_transaction,
        ));
        self.save()
    }

    /// Loads each backlog once, for all the cases that read it.
    fn on_backlogs(
        &mut self,
        cases: &[Case],
        each: fn(&mut Report, &mut Runner<'a>, &Case, &Options) -> Result<()>,
    ) -> Result<()> {
        let options = self.options;
        for group in cases.chunk_by(|one, next| one.load == next.load) {
            let (first, mut runner) = (&group[0], None);
            self.attempt(&format!("the backlog of {}", first.name), |_| {
                runner = Some(Runner::new(options, &first.load)?);
                Ok(())
            })?;
            let Some(mut runner) = runner else { continue };
            for case in group {
                self.attempt(&case.name, |report| {
                    each(report, &mut runner, case, options)
                })?;
            }
        }
        Ok(())
    }

    fn measure_case(
        report: &mut Report,
        runner: &mut Runner<'_>,
        case: &Case,
        _: &Options,
    ) -> Result<()> {
        let measured = runner.measure(case)?;
        report.cases.retain(|earlier| earlier.name != case.name);
        report.cases.push(measured);
        let order = Case::all(None);
        (report.cases).sort_by_key(|case| order.iter().position(|known| known.name == case.name));
        Ok(())
    }

    fn search_heap(
        report: &mut Report,
        runner: &mut Runner<'_>,
        case: &Case,
        options: &Options,
    ) -> Result<()> {
        let search = heap::search(runner, case, options)?;
        let found = search
            .smallest_mb
            .context("Debezium failed with every heap");
        report
            .heap_searches
            .retain(|earlier| earlier.case != case.name);
        report.heap_searches.push(search);
        found.map(drop)
    }

    fn attempt(&mut self, what: &str, work: impl FnOnce(&mut Report) -> Result<()>) -> Result<()> {
        eprintln!("{what} ...");
        let start = Instant::now();
        match work(&mut self.report) {
            Ok(()) => eprintln!("{what} took {} s", start.elapsed().as_secs()),
            Err(error) => {
                let failure = format!("{what}: {error:#}");
                eprintln!("FAILED {failure}");
                self.failures.extend(failure.lines().next().map(Into::into));
            }
        }
        self.save()
    }

    fn save(&self) -> Result<()> {
        if let Some(path) = &self.options.report {
            self.report.write(path)?;
        }
        self.draw()
    }

    fn draw(&self) -> Result<()> {
        let Some(path) = self.options.chart() else {
            return Ok(());
        };
        std::fs::write(&path, Chart(&self.report.cases).to_string())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
