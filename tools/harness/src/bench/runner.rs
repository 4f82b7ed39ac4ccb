//! Runs db2stream, the floor and Debezium over one backlog, each time under a fresh name.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use integration_tests::{Properties, Registry};
use serde_json::json;

use super::case::{Case, Format, Mode};
use super::jvm::{self, Jvm, Setup};
use super::meter::{Figures, Meter, median};
use super::report::{CaseReport, Runs};
use super::topics::{SampleRecord, Topics};
use super::workload::Backlog;
use super::{Options, floor};

/// A warm-up reads the backlog, again if it is short, for at least so long.
const FIRST_WARM_UP: Duration = Duration::from_secs(20);
const LATER_WARM_UP: Duration = Duration::from_secs(6);

pub struct Runner<'a> {
    options: &'a Options,
    backlog: Backlog,
    worker: Properties,
    connector: Properties,
    registry: Registry,
    jvm: Option<Jvm>,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options, backlog: Backlog) -> Result<Self> {
        let pipeline = &backlog.pipeline;
        let compacted = [("cleanup.policy", "compact")];
        (pipeline.broker).create_topic(pipeline.offsets_topic(), 1, &compacted)?;
        Ok(Self {
            options,
            worker: pipeline.worker.clone(),
            connector: pipeline.connector.clone(),
            backlog,
            registry: Registry::start()?,
            jvm: None,
        })
    }

    pub fn measure(&mut self, case: &Case) -> Result<CaseReport> {
        let began = Instant::now();
        let (runs, debezium_runs) = (self.options.runs(), self.options.debezium_runs());
        let setup = Setup::of(case, self.options.heap_mb);
        if debezium_runs > 0 {
            self.warm_up(case, setup).context("Debezium's warm-up")?;
        }
        let (mut ours, mut floors, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut fetches, mut bytes_per_record) = (Vec::new(), 0);
        let note = |who: &str, run: Figures| {
            eprintln!(
                "{} at {:>3} s: {who:<9} {:>7.0} events/s {:>7.2} CPU s/M {:>4.0} MB, simulator {:.2} cores",
                case.name,
                began.elapsed().as_secs(),
                run.events_per_second,
                run.cpu_seconds_per_million,
                run.peak_rss_mb,
                run.simulator_cores
            );
            run
        };
        for turn in 0..runs {
            let (figures, samples) = self.db2stream(case).context("db2stream")?;
            ours.push(note("db2stream", figures));
            bytes_per_record =
                samples.iter().map(SampleRecord::bytes).sum::<usize>() / samples.len();
            let (figures, fetch) = self.floor(case, &samples).context("the floor")?;
            floors.push(note("floor", figures));
            fetches.push(fetch);
            if turn < debezium_runs {
                theirs.push(note("Debezium", self.debezium(case).context("Debezium")?));
            }
        }
        let debezium = Runs::of(theirs);
        Ok(CaseReport {
            name: case.name.clone(),
            elsewhere: None,
            events: self.backlog.events(),
            bytes_per_record,
            compression: self.options.compression.clone(),
            db2stream: Runs::of(ours).context("no runs")?,
            floor: Runs::of(floors).context("no runs")?,
            driver_cpu_seconds_per_million: median(fetches).context("no runs")?,
            db2stream_settings: self.options.set.iter().cloned().collect(),
            debezium_settings: debezium.as_ref().map(|_| self.tuning(case)),
            debezium_heap_mb: debezium.as_ref().map(|_| setup.heap_mb),
            debezium,
            seconds: began.elapsed().as_secs(),
        })
    }

    /// Gives the pipeline a new name and the settings that both connectors get.
    fn configure(&mut self, case: &Case) -> Result<Topics> {
        let pipeline = &mut self.backlog.pipeline;
        pipeline.name = format!("b{:08x}", fastrand::u32(..));
        (pipeline.worker, pipeline.connector) = (self.worker.clone(), self.connector.clone());
        let snapshot_mode = if case.mode == Mode::Snapshot {
            "initial"
        } else {
            "no_data"
        };
        (pipeline.connector)
            .set("topic.prefix", &pipeline.name)
            .set("snapshot.mode", snapshot_mode)
            .set("include.schema.changes", false)
            .set(
                "producer.override.compression.type",
                &self.options.compression,
            )
            .set(
                "key.converter.schemas.enable",
                case.format == Format::JsonSchemas,
            )
            .set(
                "value.converter.schemas.enable",
                case.format == Format::JsonSchemas,
            );
        if case.format == Format::Avro {
            pipeline.use_avro(&self.registry.url());
        }
        if case.mode == Mode::ExactlyOnce {
            pipeline
                .worker
                .set("exactly.once.source.support", "enabled");
        }
        let tables = self.backlog.shape.tables();
        Topics::create(tables.iter().map(|table| pipeline.topic(table)).collect())
    }

    fn configure_ours(&mut self, case: &Case) -> Result<Topics> {
        let topics = self.configure(case)?;
        (self.backlog.pipeline.connector.0).extend(self.options.set.iter().cloned());
        Ok(topics)
    }

    /// Stores an offset just before the backlog, as Debezium would have.
    fn store_offset(&self, case: &Case, topic: &str) -> Result<()> {
        if case.mode == Mode::Snapshot {
            return Ok(());
        }
        let Backlog {
            pipeline, start, ..
        } = &self.backlog;
        let offset =
            json!({"commit_lsn": start.to_string(), "change_lsn": "NULL", "event_serial_no": 1});
        (pipeline.broker).write(topic, &pipeline.offset_key(), &offset.to_string())
    }

    fn meter<'t>(&self, case: &Case, topics: &'t Topics) -> Result<Meter<'t>> {
        let database = &self.backlog.pipeline.database;
        Meter::new(
            topics,
            database,
            self.backlog.events(),
            case.mode == Mode::ExactlyOnce,
        )
    }

    fn check(&self, case: &Case, topics: &Topics) -> Result<Vec<SampleRecord>> {
        topics.check(case, &self.backlog.rows_by_table, &self.registry.subjects())
    }

    fn db2stream(&mut self, case: &Case) -> Result<(Figures, Vec<SampleRecord>)> {
        let topics = self.configure_ours(case)?;
        self.store_offset(case, self.backlog.pipeline.offsets_topic())?;
        let meter = self.meter(case, &topics)?;
        let start = meter.zero()?;
        let mut process = self.backlog.pipeline.spawn()?;
        let figures = meter.last_record(&mut process, &start)?.since(&start);
        process.terminate()?;
        Ok((figures, self.check(case, &topics)?))
    }

    fn floor(&mut self, case: &Case, samples: &[SampleRecord]) -> Result<(Figures, f64)> {
        let topics = self.configure_ours(case)?;
        floor::measure(
            &self.backlog.pipeline,
            case,
            &topics,
            self.backlog.events(),
            samples,
        )
    }

    fn tuning(&self, case: &Case) -> BTreeMap<String, String> {
        jvm::tuning(case, &self.options.debezium_set)
    }

    fn debezium(&mut self, case: &Case) -> Result<Figures> {
        let (figures, topics) = self.debezium_for(case, None)?;
        self.check(case, &topics)?;
        Ok(figures)
    }

    pub fn warm_up(&mut self, case: &Case, setup: Setup) -> Result<()> {
        self.jvm.take_if(|jvm| jvm.setup != setup);
        let jvm = match &mut self.jvm {
            Some(jvm) => jvm,
            none => none.insert(Jvm::start(setup)?),
        };
        let was_warm = std::mem::replace(&mut jvm.is_warm, true);
        let limit = if was_warm {
            LATER_WARM_UP
        } else {
            FIRST_WARM_UP
        };
        let start = Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed()) {
            self.sprint(case, left)?;
        }
        Ok(())
    }

    /// Has Debezium work on the backlog for a while. Its records are not checked.
    pub fn sprint(&mut self, case: &Case, limit: Duration) -> Result<Figures> {
        Ok(self.debezium_for(case, Some(limit))?.0)
    }

    /// Measures from the first record on, so that starting the connector costs it nothing.
    fn debezium_for(&mut self, case: &Case, limit: Option<Duration>) -> Result<(Figures, Topics)> {
        let topics = self.configure(case)?;
        // After a failure the JVM is not put back, so its connector cannot disturb the next case.
        let mut jvm = self.jvm.take().context("no JVM is running")?;
        self.store_offset(case, &jvm.offsets_topic())?;
        let meter = self.meter(case, &topics)?;
        let mut task = jvm.submit(&self.backlog.pipeline, &self.tuning(case))?;
        let start = meter.first_record(&mut task)?;
        let end = match limit {
            Some(limit) => meter.until(&mut task, &start, self.backlog.events(), limit)?,
            None => meter.last_record(&mut task, &start)?,
        };
        task.remove()?;
        self.jvm = Some(jvm);
        Ok((end.since(&start), topics))
    }
}
