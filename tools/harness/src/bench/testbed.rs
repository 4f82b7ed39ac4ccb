//! One case on its backlog: gives each run a fresh name and offset, runs a process, and checks it.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use db2stream_model::Lsn;
use integration_tests::{Pipeline, Process, Properties, Registry};
use rdkafka::message::BorrowedMessage;
use serde_json::json;

use super::case::{Case, Format, Mode};
use super::cluster::Cluster;
use super::expected::{Expected, SampleRecord};
use super::floor;
use super::jvm::{Jvm, Pace};
use super::meter::{Figures, Meter};
use super::options::Connector;
use super::topics::Topics;
use super::workload::{self, Backlog, SCHEMA, TABLE};

const CAPTURE_LAG: Duration = Duration::from_secs(5);

pub struct Testbed<'a> {
    pub case: &'a Case,
    pub cluster: &'a Cluster,
    pub pipeline: &'a mut Pipeline,
    /// The tables whose records are awaited.
    pub tables: Vec<String>,
    /// The commit after which the next run reads.
    pub start: Lsn,
    pub expected: Expected,
    options: &'a Connector,
    /// The pipeline's settings, to be put back.
    found: (Properties, Properties),
    /// The connector's settings for each run of the case.
    connector: Properties,
    /// With their `topic.prefix`.
    pub topics: Option<(Topics, String)>,
    registry: Registry,
}

impl<'a> Testbed<'a> {
    pub fn new(
        case: &'a Case,
        cluster: &'a Cluster,
        backlog: &'a mut Backlog,
        options: &'a Connector,
    ) -> Result<Self> {
        let Backlog { pipeline, start } = backlog;
        let (found, registry) = (
            (pipeline.worker.clone(), pipeline.connector.clone()),
            Registry::start()?,
        );
        let has_schemas = case.format == Format::JsonSchemas;
        let snapshot_mode = if case.mode == Mode::Snapshot {
            "initial"
        } else {
            "no_data"
        };
        (pipeline.connector)
            .set("snapshot.mode", snapshot_mode)
            .set("include.schema.changes", false)
            .set("producer.override.compression.type", &options.compression)
            .set("key.converter.schemas.enable", has_schemas)
            .set("value.converter.schemas.enable", has_schemas);
        if case.format == Format::Avro {
            pipeline.use_avro(&registry.url());
        }
        let mut tables = workload::table_names(case.load.tables);
        match case.mode {
            Mode::ExactlyOnce => {
                pipeline
                    .worker
                    .set("exactly.once.source.support", "enabled");
            }
            Mode::Incremental => {
                let columns = "ID VARCHAR(64) NOT NULL PRIMARY KEY, TYPE VARCHAR(32) NOT NULL, DATA VARCHAR(2048)";
                pipeline.captured_table("SIGNALS", columns)?;
                (pipeline.connector).set("signal.data.collection", format!("{SCHEMA}.SIGNALS"));
            }
            Mode::Steady => tables.truncate(1),
            Mode::Snapshot | Mode::Streaming => {}
        }
        let mut testbed = Self {
            case,
            cluster,
            connector: pipeline.connector.clone(),
            pipeline,
            tables,
            start: *start,
            expected: Expected::default(),
            options,
            found,
            topics: None,
            registry,
        };
        testbed.read_expected()?;
        Ok(testbed)
    }

    fn read_expected(&mut self) -> Result<()> {
        let (db2, shape) = (&mut self.pipeline.db2, self.case.load.shape);
        self.expected = match self.case.is_snapshot() {
            true => Expected::of_rows(db2, shape, &self.tables)?,
            false => Expected::of_changes(db2, shape, &self.tables, self.start)?,
        };
        Ok(())
    }

    /// Prepares a run of db2stream or the floor, or of Debezium in this JVM.
    pub fn begin_run(&mut self, jvm: Option<&Jvm>) -> Result<()> {
        let pipeline = &mut *self.pipeline;
        pipeline.name = format!("b{:08x}", fastrand::u32(..));
        pipeline.connector = self.connector.clone();
        if jvm.is_none() {
            pipeline
                .connector
                .0
                .extend(self.options.set.iter().cloned());
        }
        match &mut self.topics {
            // Making thousands of partitions takes longer than a run.
            Some((topics, prefix)) if self.tables.len() > 1 => {
                pipeline.connector.set("topic.prefix", prefix);
                topics.begin_run()?;
            }
            topics => {
                *topics = None;
                pipeline.connector.set("topic.prefix", &pipeline.name);
                let names = self.tables.iter().map(|table| pipeline.topic(table));
                let new =
                    Topics::create_on(self.cluster, names.collect(), self.case.load.partitions)?;
                *topics = Some((new, pipeline.name.clone()));
            }
        }
        match self.case.mode {
            Mode::Snapshot => return Ok(()),
            Mode::Streaming | Mode::ExactlyOnce => {}
            Mode::Steady => self.start = workload::empty_commit(pipeline)?,
            Mode::Incremental => {
                // The signal waits in its CD table. Only the watermarks take Capture's time.
                pipeline.execute("CALL SIM.CAPTURE_LAG(0)")?;
                self.start = workload::empty_commit(pipeline)?;
                let (id, data) = (
                    &pipeline.name,
                    json!({"data-collections": [format!("{SCHEMA}.{TABLE}")]}),
                );
                pipeline.execute(&format!(
                    "INSERT INTO $S.SIGNALS VALUES ('{id}', 'execute-snapshot', '{data}')"
                ))?;
                pipeline.execute(&format!(
                    "CALL SIM.CAPTURE_LAG({})",
                    CAPTURE_LAG.as_millis()
                ))?;
            }
        }
        // As Debezium would have stored it.
        let offset = json!({"commit_lsn": self.start.to_string(), "change_lsn": "NULL", "event_serial_no": 1});
        let topic = jvm.map_or(pipeline.offsets_topic().into(), Jvm::offsets_topic);
        (pipeline.broker).write(&topic, &pipeline.offset_key(), &offset.to_string())
    }

    pub fn topics(&self) -> Result<&Topics> {
        Ok(&self.topics.as_ref().context("no run has begun")?.0)
    }

    pub fn meter(&self) -> Result<Meter<'_>> {
        let is_transactional = self.case.mode == Mode::ExactlyOnce;
        Meter::new(
            self.topics()?,
            &self.pipeline.database,
            &self.expected,
            is_transactional,
        )
    }

    pub fn check(
        &self,
        is_whole: bool,
        on_event: impl FnMut(usize, &BorrowedMessage<'_>),
    ) -> Result<Vec<SampleRecord>> {
        let subjects = self.registry.subjects();
        (self.expected).check(self.topics()?, (self.case, &subjects), is_whole, on_event)
    }

    /// Starts db2stream with the settings of the present run.
    pub fn spawn(&self) -> Result<Process> {
        match &self.options.program {
            Some(other) => {
                Process::spawn(Command::new(other).args(self.pipeline.command("run")?.get_args()))
            }
            None => self.pipeline.spawn(),
        }
    }

    /// From the start of the process until the backlog's end, or for `limit`.
    pub fn db2stream(&mut self, limit: Duration) -> Result<(Figures, Vec<SampleRecord>)> {
        self.begin_run(None)?;
        let mut meter = self.meter()?;
        let start = meter.zero()?;
        let mut process = self.spawn()?;
        let end = meter.last_record(&mut process, &start, limit)?;
        process.terminate()?;
        let samples = self.check(end.records >= self.expected.records, |_, _| {})?;
        Ok((end.since(&start), samples))
    }

    /// Returns the figures, and the fetching thread's part of the CPU seconds per million.
    pub fn floor(&mut self, samples: &[SampleRecord]) -> Result<(Figures, f64)> {
        self.begin_run(None)?;
        floor::measure(self, samples)
    }

    /// Measures only once records flow, so that starting the connector costs Debezium nothing.
    /// Returns whether it has reached the backlog's end.
    pub fn debezium(
        &mut self,
        jvm: &mut Jvm,
        tuning: &BTreeMap<String, String>,
        pace: Pace,
    ) -> Result<(Figures, bool)> {
        self.begin_run(Some(jvm))?;
        let mut meter = self.meter()?;
        let mut task = jvm.submit(self.pipeline, tuning)?;
        let start = meter.after_start(&mut task, pace.lead_in)?;
        let end = meter.last_record(&mut task, &start, pace.measured)?;
        task.remove()?;
        Ok((end.since(&start), end.records >= self.expected.records))
    }
}

impl Drop for Testbed<'_> {
    fn drop(&mut self) {
        (self.pipeline.worker, self.pipeline.connector) = std::mem::take(&mut self.found);
    }
}
