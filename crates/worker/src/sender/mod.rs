//! The sending thread: messages to records, and checkpoints behind them.

mod destination;
mod notifier;
mod printer;
mod registries;

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use db2stream_config::ConnectorSettings;
use db2stream_format::{Counters, Router};
use db2stream_model::{
    ChangeBatch, Error, Header, Operation, Position, Record, Result, SchemaChange, Shutdown,
    SnapshotNotice,
};
use db2stream_state::{Checkpoint, SignalProgress};

use self::notifier::Notifier;
use self::registries::RegistryClients;
use crate::channel::{Downstream, Message};
use crate::monitor::{EventCounters, Monitor};
use crate::signals::with_remedy_for_signals;

pub use destination::open_store;
pub(crate) use destination::{Destination, Kafka};
pub(crate) use printer::Printer;

const IDLE_POLL: Duration = Duration::from_millis(50);
const BACKLOG_POLL: Duration = Duration::from_millis(5);
const COUNTER_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_LAST_LOOK: Duration = Duration::from_secs(10);

pub(crate) struct Sender<'d, D> {
    router: Router,

    destination: &'d mut D,
    /// The last checkpoint given to the destination, or the stored one.
    checkpoint: Option<Checkpoint>,
    notifier: Notifier,
    reported: (Counters, Instant),
    monitor: Monitor,
    counters: EventCounters,
    /// How long a stop waits for a look into the quiet tables. The flush needs the rest of its timeout.
    last_look_time: Duration,
}

impl<'d, D: Destination> Sender<'d, D> {
    pub(crate) fn new(
        settings: &ConnectorSettings,
        destination: &'d mut D,
        stored: Option<Checkpoint>,
        monitor: &Monitor,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let registries = RegistryClients::new(&settings.retry, monitor, shutdown);
        let mut router = Router::new(settings, |format| registries.connect(format))?;
        if let Some(progress) = stored
            .as_ref()
            .and_then(|stored| stored.offset.transaction.clone())
        {
            router.own().resume_transaction(progress);
        }
        let signals = (stored.as_ref()).and_then(|stored| stored.offset.signals.clone());
        let counters = EventCounters::new(monitor, &settings.filters.left_out);
        counters.note_signals(signals.as_deref());
        Ok(Self {
            reported: (router.counters(), Instant::now()),
            router,
            destination,
            notifier: Notifier::new(settings),
            monitor: monitor.clone(),
            counters,
            checkpoint: stored,
            last_look_time: (settings.kafka.offsets.flush_timeout / 2).min(LONGEST_LAST_LOOK),
        })
    }

    /// Runs until the reading thread ends, an error occurs or a stop is requested. It does not flush.
    pub(crate) fn run(mut self, downstream: &Downstream, shutdown: &Shutdown) -> Result<()> {
        let outcome = self.take_messages(downstream, shutdown);
        self.counters.publish(self.router.counters());
        self.report_counters();
        outcome.map_err(|error| with_remedy_for_signals(error, self.signals()))
    }

    fn take_messages(&mut self, downstream: &Downstream, shutdown: &Shutdown) -> Result<()> {
        let mut stopped = None;
        loop {
            if shutdown.is_requested() && !self.awaits_last_look(downstream, &mut stopped) {
                return Err(Error::interrupted());
            }
            let wait = match self.destination.has_backlog() {
                true => BACKLOG_POLL,
                false => IDLE_POLL,
            };
            match downstream.messages.recv_timeout(wait) {
                Ok(Message::Define { slot, table, key }) => {
                    self.counters.define(slot, &table.id);
                    self.router.define_table(slot, &table, &key)?;
                    (self.router).introduce_table(slot, &table.id, self.destination);
                }
                Ok(Message::Announce(changes)) => self.announce(&changes)?,
                Ok(Message::FillHistory(changes)) => {
                    let history = self.destination.history();
                    if history.map(|it| it.is_empty()).transpose()? == Some(true) {
                        self.write_history(&changes)?;
                    }
                }
                Ok(Message::Changes {
                    batch,
                    notices,
                    checkpoint,
                    has_more,
                }) => {
                    if let Some(has_more) = has_more {
                        self.destination.expect_more(has_more);
                    }
                    self.write_changes(&batch)?;
                    notices.into_iter().try_for_each(|it| self.notify(it))?;
                    self.take_checkpoint(checkpoint)?;
                    downstream.recycle(batch);
                }
                Ok(Message::Tombstone {
                    topic,
                    partition,
                    key,
                    headers,
                }) => {
                    let headers = headers.iter().map(|(name, it)| Header {
                        name,
                        value: Some(it),
                    });
                    self.destination.send(Record {
                        topic: &topic,
                        partition: Some(partition),
                        timestamp: None,
                        key: Some(&key),
                        value: None,
                        headers: &Vec::from_iter(headers),
                    })?;
                    self.repeat_checkpoint();
                }
                Ok(Message::Notice(notice)) => {
                    self.notify(notice)?;
                    self.repeat_checkpoint();
                }
                Ok(Message::Store(done)) => {
                    self.repeat_checkpoint();
                    self.destination.flush()?;
                    // The reading thread may have ended already.
                    let _ = done.map(|done| done.send(()));
                }
                Ok(Message::StoreSoon) => {
                    self.repeat_checkpoint();
                    self.destination.store_soon()?;
                }
                Ok(Message::Heartbeat) => {
                    self.router.own().heartbeat(self.destination)?;
                    self.repeat_checkpoint();
                }
                Ok(Message::CaughtUp(caught_up)) => {
                    (self.monitor).note_caught_up(caught_up, self.destination.records_sent());
                }
                Ok(Message::End(outcome)) => return outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::permanent(
                        "the Db2 reader thread panicked",
                        "Report this with the log above it.",
                    ));
                }
            }
            self.destination.poll()?;
            if let Some(position) = self.destination.oldest_stored() {
                downstream.note_stored(position);
            }
            let position = |checkpoint: &Checkpoint| checkpoint.offset.position;
            self.counters.note_positions(
                self.checkpoint.as_ref().map(position),
                self.destination.stored().map(position),
            );
            self.counters.publish(self.router.counters());
            if self.reported.1.elapsed() >= COUNTER_INTERVAL {
                self.report_counters();
            }
        }
    }

    /// Debezium knows only the offset's position, so a stop first brings the quiet tables up to it.
    fn awaits_last_look(&self, downstream: &Downstream, since: &mut Option<Instant>) -> bool {
        let has_backlog = |it: &Checkpoint| it.quiet_backlog().is_some();
        if since.is_none() && self.checkpoint.as_ref().is_some_and(has_backlog) {
            *since = Some(Instant::now());
            downstream.request_last_look();
        }
        since.is_some_and(|since| since.elapsed() < self.last_look_time)
    }

    fn notify(&mut self, notice: SnapshotNotice) -> Result<()> {
        self.counters.note_notice(&notice);
        (self.notifier).publish(notice, self.router.own(), self.destination)
    }

    fn announce(&mut self, changes: &[(usize, SchemaChange)]) -> Result<()> {
        self.write_history(changes)?;
        for (slot, change) in changes {
            self.router
                .own()
                .schema_change(*slot, change, self.destination)?;
        }
        // A snapshot's first row may take longer than a Kafka transaction can stay open.
        if changes.iter().any(|(_, change)| change.snapshot.is_some()) {
            self.repeat_checkpoint();
        }
        Ok(())
    }

    fn write_history(&mut self, changes: &[(usize, SchemaChange)]) -> Result<()> {
        let Some(history) = self.destination.history().filter(|_| !changes.is_empty()) else {
            return Ok(());
        };
        let documents = changes
            .iter()
            .map(|(slot, change)| self.router.own().history_record(*slot, change));
        history.append(&documents.collect::<Result<Vec<_>>>()?)
    }

    fn write_changes(&mut self, batch: &ChangeBatch) -> Result<()> {
        let is_acknowledged = self.destination.records_sent().is_some();
        let mut newest_ns = None;
        for change in batch.iter() {
            let has_commit_time = !matches!(change.operation, Operation::Read { .. });
            if is_acknowledged && has_commit_time && newest_ns.replace(change.time_ns).is_none() {
                self.monitor.begin_batch(change.time_ns);
            }
            self.router.write(&change, self.destination)?;
            self.counters.count(&change);
        }
        if let Some((newest_ns, records)) = newest_ns.zip(self.destination.records_sent()) {
            self.monitor.end_batch(newest_ns, records);
        }
        Ok(())
    }

    /// Only the formatter knows how many events a transaction has had, so those counts are added here.
    fn take_checkpoint(&mut self, mut checkpoint: Checkpoint) -> Result<()> {
        if matches!(checkpoint.offset.position, Position::AfterCommit(_)) {
            self.router.own().end_transaction(self.destination)?;
        }
        checkpoint.offset.transaction = self.router.own().transaction();
        self.counters
            .note_signals(checkpoint.offset.signals.as_deref());
        self.checkpoint = Some(checkpoint);
        self.repeat_checkpoint();
        Ok(())
    }

    fn signals(&self) -> Option<&SignalProgress> {
        self.checkpoint.as_ref()?.offset.signals.as_deref()
    }

    /// Records that do not move the position still need a checkpoint to end their Kafka transaction.
    fn repeat_checkpoint(&mut self) {
        if let Some(checkpoint) = &self.checkpoint {
            self.destination.checkpoint(checkpoint.clone());
        }
    }

    fn report_counters(&mut self) {
        let counters = self.router.counters();
        if counters != self.reported.0 {
            tracing::info!("Left out since the start: {counters}.");
        }
        self.reported = (counters, Instant::now());
    }
}
