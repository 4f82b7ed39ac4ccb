//! One connector from start to end, writing to Kafka or to a terminal.

use std::io::Write;
use std::time::{Duration, Instant};

use db2stream_config::{ConnectorSettings, SnapshotMode, StartPosition};
use db2stream_db2::Connection;
use db2stream_model::{Code, Result, Shutdown};
use db2stream_snapshot::Start;
use db2stream_state::Checkpoint;

use crate::channel::channel;
use crate::commands::import::check_takeover;
use crate::monitor::Monitor;
use crate::plan::Plan;
use crate::quarantine::Quarantine;
use crate::reader::Reader;
use crate::retry::Retry;
use crate::sender::{Destination, Kafka, Printer, Sender, open_store};
use crate::signals;

/// A run that lasted this long was a success, whatever ended it.
const HEALTHY_RUN: Duration = Duration::from_secs(60);
/// How long the reading thread gets to close its connection. A dead network can hold it for longer.
const READER_GRACE: Duration = Duration::from_secs(5);

/// Writes to Kafka until a stop is requested, a permanent error occurs, or `initial_only` is done.
pub fn run(settings: &ConnectorSettings, monitor: &Monitor, shutdown: &Shutdown) -> Result<()> {
    let mut retry = Retry::new(&settings.retry, monitor, shutdown);
    let quarantine = Quarantine::new(settings.controls.quarantine);
    // Opening Kafka fences any other process, which one that cannot read Db2 must not do.
    let log_in = || Connection::open(&settings.database, shutdown).map(drop);
    if let Err(error) = retry.run(log_in) {
        return unless_interrupted(Err(error));
    }
    loop {
        let started = Instant::now();
        let error = match run_once(settings, &quarantine, monitor, shutdown) {
            Ok(()) => return Ok(()),
            Err(error) => error,
        };
        let Err(error) = quarantine.admit(error) else {
            continue;
        };
        // It comes once for a topic, and is no failure that errors.max.retries should count.
        if error.code() == Code::OpenTransaction {
            tracing::info!("{error}");
            continue;
        }
        if started.elapsed() >= HEALTHY_RUN {
            retry.succeeded();
        }
        if let Err(error) = retry.wait_after(error) {
            return unless_interrupted(Err(error));
        }
    }
}

fn run_once(
    settings: &ConnectorSettings,
    quarantine: &Quarantine,
    monitor: &Monitor,
    shutdown: &Shutdown,
) -> Result<()> {
    let (mut kafka, mut stored) = Kafka::open(settings, monitor, shutdown)?;
    check_takeover(settings, stored.as_ref(), shutdown, |it| {
        open_store(it, shutdown)?.stored_text()
    })?;
    if let Some(stored) = &mut stored {
        signals::inherit(&mut stored.offset, settings);
    }
    let mut plan = Plan::new(settings, stored, quarantine.has_streamed());
    plan.aborted = kafka.aborted_tables();
    let outcome = run_threads(settings, plan, quarantine, &mut kafka, monitor, shutdown);
    kafka.name_tables();
    let backlog = kafka.stored().and_then(Checkpoint::quiet_backlog);
    if let Some(commit) = backlog.filter(|_| shutdown.is_requested()) {
        tracing::warn!(
            "The stop leaves quiet tables behind the offset, and the next start goes on with them. If Debezium is to \
             take over, first run: db2stream offsets set --to {commit}"
        );
    }
    outcome
}

/// Prints records in place of sending them. It stores nothing, and writes nothing to Db2.
pub fn tail(
    settings: &ConnectorSettings,
    from: Option<StartPosition>,
    until_idle: bool,
    out: impl Write,
    shutdown: &Shutdown,
) -> Result<()> {
    let mut settings = settings.clone();
    // Somebody is watching, and would rather be told than kept waiting.
    settings.retry.max_retries = Some(0);
    settings.heartbeat.action_query = None;
    settings.capture.prune = None;
    settings.signals = Default::default();
    settings.controls.start = from.or(settings.controls.start);
    let mut plan = Plan::new(&settings, None, false);
    plan.prints_until_idle = Some(until_idle);
    if settings.controls.start.is_some() && plan.start == Start::SchemaOnly {
        plan.start = Start::NoSnapshot;
    }
    if from.is_some() && !settings.snapshot.mode.streams() {
        settings.snapshot.mode = SnapshotMode::Initial;
    }
    let mut printer = Printer::new(out, &settings);
    unless_interrupted(run_threads(
        &settings,
        plan,
        &Quarantine::default(),
        &mut printer,
        &Monitor::new(&settings.name),
        shutdown,
    ))
}

/// Starts the reading thread, sends on this one, and flushes whatever the outcome.
fn run_threads(
    settings: &ConnectorSettings,
    plan: Plan,
    quarantine: &Quarantine,
    destination: &mut impl Destination,
    monitor: &Monitor,
    shutdown: &Shutdown,
) -> Result<()> {
    let sender = Sender::new(
        settings,
        destination,
        plan.stored.clone(),
        monitor,
        shutdown,
    )?;
    let (upstream, downstream) = channel();
    let (stop_reader, reader_ended) = (Shutdown::default(), Shutdown::default());
    let start = plan.start;
    let reader = Reader::new(settings, plan, quarantine, upstream, monitor, &stop_reader);
    let (span, ended) = (tracing::Span::current(), reader_ended.clone());
    crate::spawn("db2-reader", move || {
        span.in_scope(|| reader.run(start));
        ended.request();
    })?;

    let outcome = sender.run(&downstream, shutdown);
    drop(downstream);
    stop_reader.request();
    let flushed = destination.flush();
    if reader_ended.sleep(READER_GRACE).is_ok() {
        tracing::warn!("Db2 does not answer a cancel, so its connection is abandoned.");
    }
    match (outcome, flushed) {
        (Err(error), flushed) if !error.is_interrupted() => {
            if let Some(second) = flushed.err().filter(|second| *second != error) {
                tracing::debug!("The last offset was not stored either: {second}");
            }
            Err(error)
        }
        (outcome, flushed) => flushed.and(outcome),
    }
}

fn unless_interrupted(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| {
        if error.is_interrupted() {
            Ok(())
        } else {
            Err(error)
        }
    })
}
