//! Debezium at its best: the JVM's options, the connector's tuning, and a worker that stays warm.

use std::collections::BTreeMap;
use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use integration_tests::connect::{ConnectBuilder, ConnectWorker};
use integration_tests::{Pipeline, Properties};
use serde_json::json;

use super::case::{Case, Format, Mode};
use super::cluster::Cluster;
use super::meter::Writer;
use super::workload::Shape;
use crate::peer::debezium;

/// What cannot change without a new JVM.
#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    pub heap_mb: u32,
    pub is_exactly_once: bool,
}

impl Setup {
    pub fn of(case: &Case, heap_mb: Option<u32>) -> Self {
        // docs/operations/performance.md says how they were chosen.
        let usual_mb = match case.load.shape {
            _ if case.load.tables > 1 => 512,
            _ if case.mode == Mode::Incremental => 384,
            Shape::Orders if case.format == Format::JsonSchemas => 256,
            Shape::Orders => 160,
            Shape::Wide => 192,
        };
        Self {
            heap_mb: heap_mb.unwrap_or(usual_mb),
            is_exactly_once: case.mode == Mode::ExactlyOnce,
        }
    }

    pub fn java_options(self) -> Vec<String> {
        let fixed = [
            // The collector with the least CPU time and memory of its own.
            "-XX:+UseSerialGC",
            // Queued records then die young, so a small heap does without full collections.
            "-XX:NewRatio=1",
            "-XX:SurvivorRatio=3",
            "-XX:+ExitOnOutOfMemoryError",
            // The next two are not in every Java from 21 on.
            "-XX:+IgnoreUnrecognizedVMOptions",
            "-XX:+UseCompactObjectHeaders",
            "-XX:TrimNativeHeapInterval=5000",
        ];
        let heap = ["s", "x"].map(|bound| format!("-Xm{bound}{}m", self.heap_mb));
        heap.into_iter().chain(fixed.map(Into::into)).collect()
    }

    pub fn builder(self, group: &str) -> Result<ConnectBuilder> {
        let support = if self.is_exactly_once {
            "enabled"
        } else {
            "disabled"
        };
        Ok(debezium::worker(group)?
            .java_options(self.java_options())
            .set("exactly.once.source.support", support))
    }
}

/// How long Debezium works in one run. It is stopped then, wherever it is in the backlog.
#[derive(Clone, Copy)]
pub struct Pace {
    /// From its first record until the measuring begins.
    pub lead_in: Duration,
    pub measured: Duration,
}

impl Pace {
    pub fn of(case: &Case, unit: Duration) -> Self {
        let (lead_in, measured) = match case.mode {
            // Its rows come a chunk at a time.
            Mode::Incremental => (0, 3),
            // Each table's first records cost it more than later ones.
            _ if case.load.tables > 1 => (2, 2),
            _ => (0, 1),
        };
        Self {
            lead_in: unit * lead_in,
            measured: unit * measured,
        }
    }
}

/// The connector's settings that db2stream does not get.
pub fn tuning(case: &Case, overrides: &[(String, String)]) -> BTreeMap<String, String> {
    let batch = if case.load.shape == Shape::Wide {
        256
    } else {
        2048
    };
    let busy_tables = if case.mode == Mode::Steady {
        1
    } else {
        case.load.tables
    };
    // The producer takes a whole batch's room for each partition that it writes to.
    let producer_batch_kib = match busy_tables * case.load.partitions as usize {
        ..10 => 512,
        10..1000 => 128,
        _ => 16,
    };
    let mut settings = Properties::default();
    settings
        .set("max.batch.size", batch)
        .set("max.queue.size", 2 * batch)
        .set("poll.interval.ms", 20)
        .set("query.fetch.size", 10_000)
        .set("snapshot.fetch.size", 10_000)
        .set("statistics.metrics.enabled", false)
        .set("producer.override.batch.size", producer_batch_kib * 1024)
        .set("producer.override.linger.ms", 50);
    if case.mode == Mode::Incremental {
        // It waits for Capture after each chunk.
        settings.set("incremental.snapshot.chunk.size", 100_000);
    }
    if case.load.tables == 1 {
        // One block of this size stays in the heap for each open cursor.
        settings.set("driver.queryDataSize", 262_143);
    }
    settings.0.extend(overrides.iter().cloned());
    settings.0
}

pub struct Jvm {
    pub setup: Setup,
    group: String,
    worker: ConnectWorker,
}

/// A connector in the worker.
pub struct Task<'a> {
    worker: &'a mut ConnectWorker,
    name: String,
}

impl Jvm {
    pub fn start(setup: Setup, cluster: &Cluster) -> Result<Self> {
        let group = format!("bench{:08x}", fastrand::u32(..));
        let worker = setup
            .builder(&group)?
            .set("bootstrap.servers", &cluster.bootstrap)
            .set("topic.tracking.enable", false)
            .start()?;
        Ok(Self {
            setup,
            group,
            worker,
        })
    }

    pub fn offsets_topic(&self) -> String {
        format!("{}-offset", self.group)
    }

    /// Starts the pipeline's connector, and has the kernel forget the peak memory of earlier ones.
    pub fn submit(
        &mut self,
        pipeline: &Pipeline,
        tuning: &BTreeMap<String, String>,
    ) -> Result<Task<'_>> {
        let mut settings = pipeline.connector.clone();
        let history = "io.debezium.storage.file.history.FileSchemaHistory";
        settings
            .set("schema.history.internal", history)
            .set(
                "schema.history.internal.file.filename",
                pipeline.path(&pipeline.name).display(),
            )
            // A run is cut short, and Debezium does not look up from a backlog until interrupted.
            .set("executor.shutdown.timeout.ms", 200);
        if settings.get("snapshot.mode") == Some("no_data") {
            // The stored offset comes without a history.
            settings.set("snapshot.mode", "recovery");
        }
        settings.0.extend(tuning.clone());
        fs::write(
            format!("/proc/{}/clear_refs", self.worker.process.id()),
            "5",
        )
        .context("cannot reset the JVM's peak memory")?;
        self.worker
            .put_connector(&pipeline.name, &json!(settings.0))?;
        Ok(Task {
            worker: &mut self.worker,
            name: pipeline.name.clone(),
        })
    }
}

impl Task<'_> {
    /// Deletes the connector, and waits until the JVM leaves the cores to the next run.
    pub fn remove(self) -> Result<()> {
        (self.worker).demand("DELETE", &format!("/connectors/{}", self.name), None)?;
        let cpu_seconds = || anyhow::Ok(self.worker.process.usage()?.cpu_seconds);
        let (start, mut before) = (Instant::now(), cpu_seconds()?);
        loop {
            thread::sleep(Duration::from_millis(400));
            let now = cpu_seconds()?;
            if now - std::mem::replace(&mut before, now) <= 0.03 {
                return Ok(());
            }
            ensure!(
                start.elapsed() < integration_tests::DEADLINE,
                "the JVM stays busy without a connector"
            );
        }
    }
}

impl Writer for Task<'_> {
    fn id(&self) -> u32 {
        self.worker.process.id()
    }

    fn check_health(&mut self) -> Result<()> {
        let process = &mut self.worker.process;
        process
            .check_health()
            .with_context(|| format!("the JVM has ended: {}", process.output().trim()))?;
        self.worker.is_running(&self.name).map(drop)
    }
}
