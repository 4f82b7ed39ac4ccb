//! The work that no connector can avoid, in a process of its own: one thread has the driver fetch
//! the rows, and for each of them another hands rdkafka a ready-made record.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use db2stream_config::ConnectorSettings;
use integration_tests::{Client, DEADLINE, Pipeline, Process};
use rdkafka::error::RDKafkaErrorCode::QueueFull;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use serde::{Deserialize, Serialize};

use super::case::{Case, Mode};
use super::meter::{Figures, Meter};
use super::topics::{SampleRecord, Topics};
use super::workload::TURN;

const ROWS_PER_BATCH: u64 = 2048;
/// As often as db2stream commits while it has a backlog.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Floor {
    Run { job: PathBuf, samples: PathBuf },
}

#[derive(Deserialize, Serialize)]
struct Job {
    /// The connector's own, from which the database and the producer's properties follow.
    settings: Vec<(String, String)>,
    queries: Vec<String>,
    topics: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Outcome {
    fetched: u64,
    acknowledged: u64,
    /// What loading the samples added to the process.
    preload_cpu_seconds: f64,
    preload_rss_bytes: u64,
    fetch_cpu_seconds: f64,
}

/// Returns the figures, and the fetching thread's part of the CPU seconds per million.
pub(super) fn measure(
    pipeline: &Pipeline,
    case: &Case,
    topics: &Topics,
    events: u64,
    samples: &[SampleRecord],
) -> Result<(Figures, f64)> {
    let query = |table| match case.mode {
        Mode::Snapshot => format!("SELECT * FROM {}.{table} FOR READ ONLY", pipeline.schema),
        _ => format!(
            "SELECT * FROM ASNCDC.CDC_{}_{table} ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ FOR READ ONLY",
            pipeline.schema
        ),
    };
    let mut settings = Vec::from_iter(pipeline.worker.0.clone());
    settings.extend(pipeline.connector.0.clone());
    settings.push(("name".into(), pipeline.name.clone()));
    let job = Job {
        settings,
        queries: case.shape.tables().into_iter().map(query).collect(),
        topics: topics.names.clone(),
    };
    let files = ["job", "samples"].map(|file| pipeline.path(file));
    fs::write(&files[0], serde_json::to_vec(&job)?)?;
    fs::write(&files[1], pack(samples))?;

    let meter = Meter::new(
        topics,
        &pipeline.database,
        events,
        case.mode == Mode::ExactlyOnce,
    )?;
    let start = meter.zero()?;
    let mut command = Command::new(std::env::current_exe()?);
    let mut process = Process::spawn(command.args(["floor", "run"]).args(files))?;
    let mut figures = meter.last_record(&mut process, &start)?.since(&start);
    let outcome: Outcome = process.wait_for("the floor's outcome", |process| {
        Ok(serde_json::from_str(&process.output()).ok())
    })?;
    ensure!(
        outcome.fetched == events && outcome.acknowledged == events,
        "the floor fetched {} and delivered {} of {events}",
        outcome.fetched,
        outcome.acknowledged
    );
    let per_million = 1e6 / events as f64;
    figures.cpu_seconds_per_million -= outcome.preload_cpu_seconds * per_million;
    figures.peak_rss_mb -= outcome.preload_rss_bytes as f64 / 1e6;
    Ok((figures, outcome.fetch_cpu_seconds * per_million))
}

impl Floor {
    pub fn run(&self) -> Result<()> {
        let Self::Run { job, samples } = self;
        let job: Job = serde_json::from_slice(&fs::read(job)?)?;
        let pairs: Vec<_> = job
            .settings
            .iter()
            .map(|(k, v)| (k.as_str(), v.as_str()))
            .collect();
        let settings = ConnectorSettings::from_pairs(&pairs)?;
        let before = thread_cpu_seconds()?;
        let packed = fs::read(samples)?;
        let records = unpack(&packed).context("the file of records is cut short")?;
        let preload_cpu_seconds = thread_cpu_seconds()? - before;

        let (fetched_rows, rows_to_send) = sync_channel(1);
        let (fetched, sent) = thread::scope(|scope| {
            let fetcher = scope.spawn(|| fetch(&settings, &job.queries, fetched_rows));
            let sent = send(&settings, &job.topics, &records, rows_to_send);
            (fetcher.join(), sent)
        });
        let acknowledged = sent?;
        let (fetched, fetch_cpu_seconds) =
            fetched.map_err(|_| anyhow!("the fetch has panicked"))??;
        let outcome = Outcome {
            fetched,
            acknowledged,
            preload_cpu_seconds,
            preload_rss_bytes: packed.len() as u64,
            fetch_cpu_seconds,
        };
        println!("{}", serde_json::to_string(&outcome)?);
        // The parent reads this process's usage, and then kills it.
        thread::sleep(DEADLINE);
        Ok(())
    }
}

fn thread_cpu_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/thread-self/stat")?;
    let (_, after_name) = stat
        .rsplit_once(')')
        .context("no name in the thread's stat")?;
    let times = after_name.split_whitespace().skip(11).take(2);
    let ticks = times.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// One cursor over each whole table, into the bound arrays, which nothing reads.
fn fetch(
    settings: &ConnectorSettings,
    queries: &[String],
    batches: SyncSender<u64>,
) -> Result<(u64, f64)> {
    let mut client = Client::open(&settings.database, "")?;
    let (mut rows, mut handed_on) = (0, 0);
    for sql in queries {
        let mut cursor = client.connection.open_cursor(sql, &[])?;
        while let Some(block) = cursor.fetch_block()? {
            rows += block as u64;
            if rows - handed_on >= ROWS_PER_BATCH {
                batches.send(rows - std::mem::replace(&mut handed_on, rows))?;
            }
        }
    }
    batches.send(rows - handed_on)?;
    Ok((rows, thread_cpu_seconds()?))
}

#[derive(Default)]
struct Acknowledgements(AtomicU64);

impl ClientContext for Acknowledgements {}

impl ProducerContext for Acknowledgements {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.fetch_add(result.is_ok().into(), Ordering::Relaxed);
    }
}

/// Sends the records in turn, with the properties that the connector gives its own producer.
fn send(
    settings: &ConnectorSettings,
    topics: &[String],
    records: &[Ready<'_>],
    batches: Receiver<u64>,
) -> Result<u64> {
    db2stream_kafka::keep_batch_buffers();
    let mut config = ClientConfig::new();
    for (name, value) in db2stream_kafka::producer_properties(&settings.kafka) {
        config.set(name, value.expose());
    }
    let producer: BaseProducer<_> = config.create_with_context(Acknowledgements::default())?;
    let acknowledged = || producer.context().0.load(Ordering::Relaxed);
    let settle = |sent| {
        let deadline = Instant::now() + DEADLINE;
        while acknowledged() < sent {
            ensure!(
                Instant::now() < deadline,
                "Kafka has not acknowledged all records"
            );
            producer.poll(Duration::from_millis(1));
        }
        Ok(())
    };
    let is_transactional = settings.kafka.exactly_once.is_some();
    if is_transactional {
        producer.init_transactions(DEADLINE)?;
        producer.begin_transaction()?;
    }

    let (mut records, mut sent, mut last_commit) = (records.iter().cycle(), 0, Instant::now());
    for rows in batches {
        for record in records.by_ref().take(rows as usize) {
            put(
                &producer,
                &topics[(sent / TURN) as usize % topics.len()],
                record,
            )?;
            sent += 1;
            if sent % 256 == 0 {
                producer.poll(Duration::ZERO);
            }
        }
        if is_transactional && last_commit.elapsed() >= COMMIT_INTERVAL {
            settle(sent)?;
            producer.commit_transaction(DEADLINE)?;
            producer.begin_transaction()?;
            last_commit = Instant::now();
        }
    }
    settle(sent)?;
    if is_transactional {
        producer.commit_transaction(DEADLINE)?;
    }
    Ok(acknowledged())
}

fn put(producer: &BaseProducer<Acknowledgements>, topic: &str, ready: &Ready<'_>) -> Result<()> {
    let mut headers = OwnedHeaders::new_with_capacity(ready.headers.len());
    for &(key, value) in &ready.headers {
        let value = Some(value);
        headers = headers.insert(Header { key, value });
    }
    let mut record = BaseRecord::to(topic)
        .key(ready.key)
        .payload(ready.value)
        .headers(headers);
    let deadline = std::cell::LazyCell::new(|| Instant::now() + DEADLINE);
    while let Err((error, back)) = producer.send(record) {
        if error.rdkafka_error_code() != Some(QueueFull) || Instant::now() > *deadline {
            bail!(error);
        }
        producer.poll(Duration::from_millis(1));
        record = back;
    }
    Ok(())
}

struct Ready<'a> {
    key: &'a [u8],
    value: &'a [u8],
    headers: Vec<(&'a str, &'a [u8])>,
}

/// Fields with a length in front: the number of headers, the key, the value, then each header's
/// name and value.
fn pack(records: &[SampleRecord]) -> Vec<u8> {
    let mut packed = Vec::new();
    for record in records {
        let count = [record.headers.len() as u8];
        let headers = record
            .headers
            .iter()
            .flat_map(|(name, value)| [name.as_bytes(), value]);
        for field in [&count[..], &record.key, &record.value]
            .into_iter()
            .chain(headers)
        {
            packed.extend((field.len() as u32).to_le_bytes());
            packed.extend(field);
        }
    }
    packed
}

fn unpack(mut packed: &[u8]) -> Option<Vec<Ready<'_>>> {
    let mut next = || {
        let (length, rest) = packed.split_first_chunk()?;
        let field;
        (field, packed) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(field)
    };
    let mut records = Vec::new();
    while let Some(&[count]) = next() {
        let (key, value) = (next()?, next()?);
        let headers = (0..count).map(|_| Some((str::from_utf8(next()?).ok()?, next()?)));
        let headers = headers.collect::<Option<_>>()?;
        records.push(Ready {
            key,
            value,
            headers,
        });
    }
    Some(records)
}
