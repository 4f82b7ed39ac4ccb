//! How soon each connector delivers with its default settings: after a restart, and under steady load.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use integration_tests::connect::{ConnectBuilder, ConnectWorker};
use integration_tests::{Client, DEADLINE, Pipeline, Process, wait_for};
use rdkafka::Message as _;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::case::Format;
use super::jvm::Setup;
use super::meter::median;
use super::topics::{Topics, id_of};
use super::workload::{self, TABLE};
use crate::peer::debezium;

pub const CHANGES_PER_SECOND: u64 = 1000;
pub const ROWS_PER_COMMIT: u64 = 10;
const WARM_UP_SECONDS: u64 = 10;
const MEASURED_SECONDS: u64 = 20;
/// Far more than this load needs, so that the collector delays nothing.
const SETUP: Setup = Setup {
    heap_mb: 512,
    is_exactly_once: false,
};

#[derive(Deserialize, Serialize)]
pub struct Pair<T> {
    pub db2stream: T,
    pub debezium: Option<T>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Latency {
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub changes_per_second: f64,
}

/// A connector that streams one table, which was empty when it started.
struct Stream {
    // Stopped before its topics and its database go.
    connector: Connector,
    topics: Topics,
    pipeline: Pipeline,
}

enum Connector {
    Db2stream(Process),
    Debezium(Box<(ConnectWorker, ConnectBuilder)>),
}

impl Connector {
    fn process(&mut self) -> &mut Process {
        match self {
            Self::Db2stream(process) => process,
            Self::Debezium(parts) => &mut parts.0.process,
        }
    }

    fn start_again(&mut self, pipeline: &Pipeline) -> Result<()> {
        match self {
            Self::Db2stream(process) => *process = pipeline.spawn()?,
            Self::Debezium(parts) => parts.0 = parts.1.start()?,
        }
        Ok(())
    }
}

impl Stream {
    fn start(is_debezium: bool) -> Result<Self> {
        let mut pipeline = workload::create_one()?;
        let history = format!("{}-history", pipeline.name);
        debezium::keep_history(&mut pipeline, &history);
        let topics = Topics::create(vec![pipeline.topic(TABLE)])?;
        let connector = if is_debezium {
            let builder = SETUP.builder(&format!("{}-connect", pipeline.name))?;
            let worker = builder.start()?;
            worker.put_connector(&pipeline.name, &json!(pipeline.connector.0))?;
            debezium::wait_for_streaming(&worker, &pipeline)?;
            Connector::Debezium(Box::new((worker, builder)))
        } else {
            Connector::Db2stream(pipeline.start()?)
        };
        Ok(Self {
            connector,
            topics,
            pipeline,
        })
    }

    fn insert(&mut self) -> Result<()> {
        self.pipeline.execute(&workload::loading(TABLE, 1, 1))
    }

    /// Stops the connector in order, commits a change, and times it from the start of a new process.
    fn restart(&mut self) -> Result<f64> {
        let process = self.connector.process();
        process.signal(Signal::TERM)?;
        wait_for("the connector to stop", || process.ended())?;
        self.insert()?;
        let (topics, before) = (&self.topics, self.topics.count()?);
        let start = Instant::now();
        thread::scope(|scope| {
            // Starting a worker returns only when it is healthy, which may be after the record.
            let watcher = scope.spawn(|| {
                while topics.count()? == before {
                    ensure!(
                        start.elapsed() < DEADLINE,
                        "no record came after the restart"
                    );
                    thread::sleep((start.elapsed() / 100).max(Duration::from_millis(2)));
                }
                Ok(start.elapsed().as_secs_f64())
            });
            self.connector.start_again(&self.pipeline)?;
            let seconds = watcher
                .join()
                .map_err(|_| anyhow!("the watcher has panicked"))?;
            seconds.with_context(|| self.connector.process().describe())
        })
    }

    fn first_record(mut self, runs: u64) -> Result<f64> {
        self.insert()?;
        self.connector.process().wait_for("the first change", |_| {
            Ok((self.topics.count()? > 0).then_some(()))
        })?;
        let times = (0..runs)
            .map(|_| self.restart())
            .collect::<Result<Vec<_>>>()?;
        median(times).context("no runs")
    }

    fn latency(mut self) -> Result<Latency> {
        let changes = (WARM_UP_SECONDS + MEASURED_SECONDS) * CHANGES_PER_SECOND;
        let (settings, schema) = (&self.pipeline.database.settings, &self.pipeline.schema);
        let (commits, arrivals) = thread::scope(|scope| {
            let writer = scope.spawn(|| write(Client::open(settings, schema)?, changes));
            let arrivals = read(&self.topics, changes);
            (writer.join(), arrivals)
        });
        let commits = commits.map_err(|_| anyhow!("the writer has panicked"))??;
        let arrivals = arrivals.with_context(|| self.connector.process().describe())?;

        let first = WARM_UP_SECONDS * CHANGES_PER_SECOND;
        let visible = |row: u64| commits[(row / ROWS_PER_COMMIT) as usize];
        let delay = |row| arrivals[row as usize].saturating_duration_since(visible(row));
        let mut delays: Vec<_> = (first..changes).map(delay).collect();
        delays.sort();
        Ok(Latency {
            p50_ms: percentile_ms(&delays, 50),
            p99_ms: percentile_ms(&delays, 99),
            changes_per_second: delays.len() as f64
                / (visible(changes - 1) - visible(first - 1)).as_secs_f64(),
        })
    }
}

/// The delays are sorted, and there is at least one.
pub fn percentile_ms(delays: &[Duration], percent: usize) -> f64 {
    delays[(delays.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
}

/// When each commit returned. The simulator has filled the CD table by then.
fn write(mut client: Client, changes: u64) -> Result<Vec<Instant>> {
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let commit = |first: u64| {
        let rows = (first + 1..=first + ROWS_PER_COMMIT)
            .map(|id| format!("({})", workload::order(id as u32, &mut random)));
        let sql = format!(
            "INSERT INTO $S.{TABLE} VALUES {}",
            Vec::from_iter(rows).join(", ")
        );
        let due = Duration::from_secs(first) / CHANGES_PER_SECOND as u32;
        thread::sleep(due.saturating_sub(start.elapsed()));
        client.execute(&sql)?;
        Ok(Instant::now())
    };
    (0..changes)
        .step_by(ROWS_PER_COMMIT as usize)
        .map(commit)
        .collect()
}

/// When a consumer first had each row's record.
fn read(topics: &Topics, changes: u64) -> Result<Vec<Instant>> {
    let (reader, mut arrivals) = (topics.reader()?, vec![None; changes as usize]);
    let (mut missing, mut last_progress) = (changes, Instant::now());
    while missing > 0 {
        ensure!(
            last_progress.elapsed() < DEADLINE,
            "{missing} of {changes} changes did not arrive"
        );
        if let Some(Ok(record)) = reader.poll(Duration::from_secs(1)) {
            last_progress = Instant::now();
            let id = id_of(record.key(), Format::Json).and_then(|id| id.checked_sub(1));
            let arrival = id
                .and_then(|id| arrivals.get_mut(id as usize))
                .context("a key is not the table's")?;
            ensure!(
                arrival.replace(last_progress).is_none(),
                "a change came twice"
            );
            missing -= 1;
        }
    }
    Ok(arrivals.into_iter().flatten().collect())
}

fn of_both<T>(with_debezium: bool, measure: impl Fn(Stream) -> Result<T>) -> Result<Pair<T>> {
    let of = |is_debezium| measure(Stream::start(is_debezium)?);
    Ok(Pair {
        db2stream: of(false).context("db2stream")?,
        debezium: with_debezium
            .then(|| of(true))
            .transpose()
            .context("Debezium")?,
    })
}

/// The median of the seconds from the start of the process until a waiting change is in Kafka.
pub fn first_record(runs: u64, with_debezium: bool) -> Result<Pair<f64>> {
    of_both(with_debezium, |stream| stream.first_record(runs))
}

pub fn latency(with_debezium: bool) -> Result<Pair<Latency>> {
    of_both(with_debezium, Stream::latency)
}
