//! The work that no connector can avoid, in a process of its own: one thread has the driver fetch
//! the rows, and for each of them another hands librdkafka a ready-made record.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use db2stream_config::ConnectorSettings;
use db2stream_kafka::BareProducer;
use db2stream_model::{Header, Lsn, Record, Value};
use integration_tests::{Client, DEADLINE, Process};
use serde::{Deserialize, Serialize};

use super::case::Mode;
use super::expected::{Expected, SampleRecord};
use super::meter::Figures;
use super::testbed::Testbed;
use super::workload::SCHEMA;

const ROWS_PER_BATCH: u64 = 2048;
/// As often as db2stream commits while it has a backlog.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Floor {
    Run { job: PathBuf, samples: PathBuf },
}

#[derive(Deserialize, Serialize)]
pub struct Job {
    /// The connector's own, from which the database and the producer's properties follow.
    settings: Vec<(String, String)>,
    queries: Vec<String>,
    /// If present, the one query is polled for the commits after this one.
    follow_from: Option<String>,
    topics: Vec<String>,
    partitions: i32,
    /// So many records go to one topic before another is drawn.
    records_per_turn: u64,
    /// So many records are sent for so many rows, since an update has two rows and a delete two records.
    records_per_rows: (u64, u64),
    sample_bytes: usize,
}

#[derive(Deserialize, Serialize)]
struct Outcome {
    fetched: u64,
    acknowledged: u64,
    fetch_cpu_seconds: f64,
}

impl Job {
    pub fn records_for(&self, rows: u64) -> u64 {
        rows * self.records_per_rows.0 / self.records_per_rows.1
    }

    pub fn without_samples(&self, mut figures: Figures) -> Figures {
        figures.peak_rss_mb -= self.sample_bytes as f64 / 1e6;
        figures
    }
}

pub(super) fn spawn(testbed: &Testbed<'_>, samples: &[SampleRecord]) -> Result<(Process, Job)> {
    let Testbed {
        case,
        pipeline,
        expected,
        ..
    } = testbed;
    let follows = case.mode == Mode::Steady;
    let window = if follows {
        "WHERE IBMSNAP_COMMITSEQ > ? AND IBMSNAP_COMMITSEQ <= ?"
    } else {
        ""
    };
    let query = |table| match case.is_snapshot() {
        true => format!("SELECT * FROM {SCHEMA}.{table} FOR READ ONLY"),
        false => format!(
            "SELECT * FROM ASNCDC.CDC_{SCHEMA}_{table} {window} ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ FOR READ ONLY"
        ),
    };
    let mut settings = Vec::from_iter(pipeline.worker.0.clone());
    settings.extend(pipeline.connector.0.clone());
    settings.push(("name".into(), pipeline.name.clone()));
    let packed = pack(samples);
    let job = Job {
        settings,
        queries: testbed.tables.iter().map(query).collect(),
        follow_from: follows.then(|| testbed.start.to_string()),
        topics: testbed.topics()?.names.clone(),
        partitions: case.load.partitions,
        records_per_turn: case.load.rows_per_transaction / case.load.tables_per_transaction,
        records_per_rows: (expected.records, expected.rows),
        sample_bytes: packed.len(),
    };
    let files = ["job", "samples"].map(|file| pipeline.path(file));
    fs::write(&files[0], serde_json::to_vec(&job)?)?;
    fs::write(&files[1], packed)?;
    let mut command = Command::new(std::env::current_exe()?);
    Ok((
        Process::spawn(command.args(["floor", "run"]).args(files))?,
        job,
    ))
}

/// Returns the figures, and the fetching thread's part of the CPU seconds per million.
pub(super) fn measure(testbed: &Testbed<'_>, samples: &[SampleRecord]) -> Result<(Figures, f64)> {
    let mut meter = testbed.meter()?;
    let start = meter.zero()?;
    let (mut process, job) = spawn(testbed, samples)?;
    let figures = meter
        .last_record(&mut process, &start, Duration::MAX)?
        .since(&start);
    let outcome: Outcome = process.wait_for("the floor's outcome", |process| {
        Ok(serde_json::from_str(&process.output()).ok())
    })?;
    let Expected {
        rows,
        events,
        records,
        ..
    } = testbed.expected;
    ensure!(
        (outcome.fetched, outcome.acknowledged) == (rows, records),
        "the floor fetched {} of {rows} rows and delivered {} of {records} records",
        outcome.fetched,
        outcome.acknowledged
    );
    Ok((
        job.without_samples(figures),
        outcome.fetch_cpu_seconds * 1e6 / events as f64,
    ))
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
        let packed = fs::read(samples)?;
        let records = unpack(&packed).context("the file of records is cut short")?;

        let (fetched_rows, rows_to_send) = sync_channel(1);
        let (fetched, sent) = thread::scope(|scope| {
            let fetcher = scope.spawn(|| fetch(&settings, &job, fetched_rows));
            let sent = send(&settings, &job, &records, rows_to_send);
            (fetcher.join(), sent)
        });
        let acknowledged = sent?;
        let (fetched, fetch_cpu_seconds) =
            fetched.map_err(|_| anyhow!("the fetch has panicked"))??;
        let outcome = Outcome {
            fetched,
            acknowledged,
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

/// One cursor over each whole table, or over each poll's commits, into the bound arrays, which
/// nothing reads. Hands on how many rows there have been so far.
fn fetch(settings: &ConnectorSettings, job: &Job, batches: SyncSender<u64>) -> Result<(u64, f64)> {
    let mut client = Client::open(&settings.database, "")?;
    let (mut rows, mut handed_on) = (0, 0);
    let mut read = |client: &mut Client, sql: &str, parameters: &[Value<'_>]| {
        let mut cursor = client.connection.open_cursor(sql, parameters)?;
        while let Some(block) = cursor.fetch_block()? {
            rows += block as u64;
            if rows - handed_on >= ROWS_PER_BATCH {
                handed_on = rows;
                batches.send(rows)?;
            }
        }
        anyhow::Ok(batches.send(rows)?)
    };
    if let Some(mut position) = job.follow_from.as_deref().and_then(Lsn::parse) {
        loop {
            let (began, bound) = (Instant::now(), client.synchpoint("ASNCDC")?);
            let window = [&position, &bound].map(|commit| Value::Bytes(commit.as_bytes()));
            read(&mut client, &job.queries[0], &window)?;
            position = bound;
            // As often as db2stream polls while changes come.
            thread::sleep((settings.capture.poll_interval / 8).saturating_sub(began.elapsed()));
        }
    }
    (job.queries.iter()).try_for_each(|sql| read(&mut client, sql, &[]))?;
    Ok((rows, thread_cpu_seconds()?))
}

/// Sends the records in turn, with the connector's own properties, topic handles and queue.
fn send(
    settings: &ConnectorSettings,
    job: &Job,
    records: &[Ready<'_>],
    batches: Receiver<u64>,
) -> Result<u64> {
    let mut producer = BareProducer::connect(&settings.kafka)?;
    producer.expect_more(job.follow_from.is_none());
    let handles: Vec<_> = (job.topics.iter())
        .map(|name| producer.topic(name, job.partitions))
        .collect();
    let (mut records, mut sent, mut last_commit) = (records.iter().cycle(), 0, Instant::now());
    let (mut random, mut at) = (fastrand::Rng::with_seed(1), 0);
    for rows in batches {
        for ready in records
            .by_ref()
            .take((job.records_for(rows) - sent) as usize)
        {
            if sent % job.records_per_turn == 0 {
                at = random.usize(..handles.len());
            }
            let record = Record {
                topic: &job.topics[at],
                partition: None,
                timestamp: None,
                key: Some(ready.key),
                value: Some(ready.value).filter(|value| !value.is_empty()),
                headers: &ready.headers,
            };
            producer.send(handles[at], &record)?;
            sent += 1;
        }
        producer.poll()?;
        if settings.kafka.exactly_once.is_some() && last_commit.elapsed() >= COMMIT_INTERVAL {
            producer.flush()?;
            last_commit = Instant::now();
        }
    }
    Ok(producer.flush()?)
}

struct Ready<'a> {
    key: &'a [u8],
    value: &'a [u8],
    headers: Vec<Header<'a>>,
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
        let headers = (0..count).map(|_| {
            Some(Header {
                name: str::from_utf8(next()?).ok()?,
                value: Some(next()?),
            })
        });
        let headers = headers.collect::<Option<_>>()?;
        records.push(Ready {
            key,
            value,
            headers,
        });
    }
    Some(records)
}
