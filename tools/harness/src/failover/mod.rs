//! Kills one of three workers under load, and times the recovery.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use integration_tests::{Client, DEADLINE, wait_for};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use rustix::process::Signal;
use serde_json::Value as Json;

use integration_tests::fleet::{Fleet, Worker, wait_for_spread};

const TRANSACTIONS_A_SECOND: u32 = 10;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(3..))]
    connectors: u16,
    /// The changes a second, each of which every connector sends
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(10..=20_000))]
    rate: u32,
    /// The workers' session.timeout.ms, if not the default
    #[arg(long, value_name = "MS")]
    session_timeout: Option<u32>,
    /// Stop the worker with SIGTERM in place of SIGKILL
    #[arg(long)]
    graceful: bool,
    /// Freeze the worker with SIGSTOP, and wake it when its connectors run elsewhere
    #[arg(long, conflicts_with = "graceful")]
    freeze: bool,
}

impl Options {
    fn signal(&self) -> &'static str {
        match (self.graceful, self.freeze) {
            (true, _) => "SIGTERM",
            (_, true) => "SIGSTOP, and later SIGCONT",
            _ => "SIGKILL",
        }
    }
}

#[derive(Default)]
struct Load {
    /// The last entry that is committed.
    last: AtomicI64,
    is_over: AtomicBool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut fleet = Fleet::new()?;
    fleet.pipeline.connector.set("poll.interval.ms", 100);
    if let Some(millis) = options.session_timeout {
        fleet.pipeline.worker.set("session.timeout.ms", millis);
    }
    let (first, second) = (fleet.start(|_| ())?, fleet.start(|_| ())?);
    let mut victim = fleet.start(|_| ())?;
    let names: Vec<_> = (0..options.connectors).map(|n| format!("c{n}")).collect();
    for name in &names {
        (first.api.post("/connectors", &fleet.connector(name))?).expect(201)?;
    }
    let before = wait_for_spread(&[&first, &second, &victim], names.len())?;
    for name in &names {
        fleet.expect_entries(name, 0)?;
    }
    let moving = before.iter().filter(|(_, host)| **host == victim.host);
    let topics: Vec<_> = moving.map(|(name, _)| fleet.topic(name)).collect();

    let load = Load::default();
    let pipeline = &fleet.pipeline;
    let (session, brokers) = (&pipeline.database.settings, pipeline.broker.address());
    let (schema, load) = (&pipeline.schema, &load);
    let resumed = thread::scope(|scope| {
        let writer = scope.spawn(move || write(Client::open(session, schema)?, options.rate, load));
        let mut disturb = || {
            let resumed = take_down(&mut victim, &topics, brokers, options, load)?;
            let after = wait_for_spread(&[&first, &second], names.len())?;
            let mut stayed = before.iter().filter(|(_, host)| **host != victim.host);
            ensure!(
                stayed.all(|(name, host)| after[name] == *host),
                "connectors have moved between the other workers: {before:?} became {after:?}"
            );
            if options.freeze {
                victim.process.signal(Signal::CONT)?;
                victim.process.wait_for_log("dropped out of group")?;
                wait_for_spread(&[&first, &second, &victim], names.len())?;
            }
            Ok(resumed)
        };
        let resumed = disturb();
        load.is_over.store(true, SeqCst);
        writer.join().map_err(|_| anyhow!("the load panicked"))??;
        resumed
    })?;

    let last = load.last.load(SeqCst);
    for name in &names {
        fleet.expect_entries(name, last)?;
    }
    let seconds = resumed
        .iter()
        .map(|time| format!("{:.1} s", time.as_secs_f64()));
    println!(
        "3 workers, {} connectors, {} changes a second for each; one worker got {}.",
        names.len(),
        options.rate,
        options.signal(),
    );
    println!(
        "Time to resume, for each of its connectors: {}",
        seconds.collect::<Vec<_>>().join(", ")
    );
    println!("Each topic holds each of {last} changes exactly once.");
    Ok(())
}

fn write(mut db2: Client, rate: u32, load: &Load) -> Result<()> {
    let mut due = Instant::now();
    while !load.is_over.load(SeqCst) {
        let first = load.last.load(SeqCst) + 1;
        let last = first + i64::from(rate / TRANSACTIONS_A_SECOND) - 1;
        let rows: Vec<_> = (first..=last).map(|id| format!("({id})")).collect();
        db2.execute(&format!(
            "INSERT INTO $S.ENTRIES VALUES {}",
            rows.join(", ")
        ))?;
        load.last.store(last, SeqCst);
        due += Duration::from_secs(1) / TRANSACTIONS_A_SECOND;
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    Ok(())
}

/// The times from the signal until each topic shows a committed change that was made after the
/// worker had ended.
fn take_down(
    victim: &mut Worker,
    topics: &[String],
    brokers: &str,
    options: &Options,
    load: &Load,
) -> Result<Vec<Duration>> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "db2stream-harness")
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_committed")
        .set("fetch.wait.max.ms", "50")
        .create()?;
    let mut assignment = TopicPartitionList::new();
    for topic in topics {
        assignment.add_partition_offset(topic, 0, Offset::Beginning)?;
    }
    consumer.assign(&assignment)?;
    let mark = i64::from(3 * options.rate);
    wait_for("the load to build up", || {
        Ok((load.last.load(SeqCst) >= mark).then_some(()))
    })?;
    times_to_pass(&consumer, topics.len(), mark, Instant::now())?;

    let signalled = Instant::now();
    match (options.graceful, options.freeze) {
        (true, _) => victim.process.terminate()?,
        (_, true) => victim.process.signal(Signal::STOP)?,
        _ => victim.process.kill()?,
    }
    // One more transaction may have been committed and not yet counted.
    let mark = load.last.load(SeqCst) + i64::from(options.rate / TRANSACTIONS_A_SECOND);
    times_to_pass(&consumer, topics.len(), mark, signalled)
}

fn times_to_pass(
    consumer: &BaseConsumer,
    topics: usize,
    mark: i64,
    since: Instant,
) -> Result<Vec<Duration>> {
    let mut passed = BTreeMap::new();
    while passed.len() < topics {
        ensure!(
            since.elapsed() < DEADLINE,
            "only {passed:?} have passed entry {mark}"
        );
        if let Some(Ok(record)) = consumer.poll(Duration::from_millis(50)) {
            let key: Json = serde_json::from_slice(record.key().context("a record has no key")?)?;
            if key["ID"].as_i64() > Some(mark) {
                passed
                    .entry(record.topic().to_owned())
                    .or_insert_with(|| since.elapsed());
            }
        }
    }
    Ok(passed.into_values().collect())
}
