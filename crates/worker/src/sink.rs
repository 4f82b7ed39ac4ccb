//! The sending thread: events to records, and checkpoints behind them.

use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use db2stream_config::ConnectorSettings;
use db2stream_format::{Counters, Router};
use db2stream_model::{
    ChangeBatch, Checkpoint, Error, Offset, Operation, Position, Result, SchemaChange, Shutdown,
    SignalProgress, SnapshotNotice,
};

use crate::destination::Destination;
use crate::link::{Downstream, Event};
use crate::monitor::{Monitor, Tally};
use crate::notifier::Notifier;
use crate::registries::RegistryClients;
use crate::signals::with_way_out;

const IDLE_POLL: Duration = Duration::from_millis(50);
const COUNTER_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Sink<'d, D> {
    router: Router,

    destination: &'d mut D,
    /// The last checkpoint given to the destination, or the stored one.
    checkpoint: Option<Checkpoint>,
    /// What every checkpoint says of signals.
    signals: Option<Arc<SignalProgress>>,
    notifier: Notifier,
    reported: (Counters, Instant),
    monitor: Monitor,
    tally: Tally,
}

impl<'d, D: Destination> Sink<'d, D> {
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
        let tally = Tally::new(monitor, &settings.filters.left_out);
        tally.note_signals(signals.as_deref());
        Ok(Self {
            reported: (router.counters(), Instant::now()),
            router,
            destination,
            notifier: Notifier::new(settings),
            signals,
            monitor: monitor.clone(),
            tally,
            checkpoint: stored,
        })
    }

    /// Runs until the reading thread ends, an error occurs or a stop is requested. It does not flush.
    pub(crate) fn run(mut self, downstream: &Downstream, shutdown: &Shutdown) -> Result<()> {
        let outcome = self.take_events(downstream, shutdown);
        self.tally.publish(self.router.counters());
        self.report_counters();
        outcome.map_err(|error| with_way_out(error, self.signals.as_deref()))
    }

    fn take_events(&mut self, downstream: &Downstream, shutdown: &Shutdown) -> Result<()> {
        loop {
            shutdown.check()?;
            match downstream.events.recv_timeout(IDLE_POLL) {
                Ok(Event::Define { slot, table, key }) => {
                    self.tally.define(slot, &table.id);
                    self.router.define_table(slot, &table, &key)?
                }
                Ok(Event::Announce(changes)) => self.announce(&changes)?,
                Ok(Event::Recall(changes)) => {
                    if self
                        .destination
                        .history()
                        .map(|history| history.is_empty())
                        .transpose()?
                        == Some(true)
                    {
                        self.write_history(&changes)?;
                    }
                }
                Ok(Event::Changes { batch, checkpoint }) => {
                    self.write_changes(&batch)?;
                    self.conclude(checkpoint)?;
                    downstream.recycle(batch);
                }
                Ok(Event::Signalled {
                    batch,
                    checkpoint,
                    notices,
                    progress,
                }) => {
                    self.write_changes(&batch)?;
                    for notice in notices {
                        self.notify(notice)?;
                    }
                    self.tally.note_signals(progress.as_deref());
                    self.signals = progress;
                    self.conclude(checkpoint)?;
                    downstream.recycle(batch);
                }
                Ok(Event::Notice(notice)) => {
                    self.notify(notice)?;
                    self.repeat_checkpoint();
                }
                Ok(Event::Flush(done)) => {
                    self.destination.flush()?;
                    // The reading thread may have ended already.
                    let _ = done.send(());
                }
                Ok(Event::Store) => {
                    self.repeat_checkpoint();
                    self.destination.flush()?;
                }
                Ok(Event::Heartbeat) => {
                    self.router.own().heartbeat(self.destination)?;
                    self.repeat_checkpoint();
                }
                Ok(Event::End(outcome)) => return outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::permanent(
                        "the thread that reads Db2 ended without a word",
                        "Report this with the log above it.",
                    ));
                }
            }
            self.destination.poll()?;
            if let Some(stored) = self.destination.stored() {
                downstream.stored.set(stored.oldest_position());
            }
            let position = |checkpoint: &Checkpoint| checkpoint.offset.position;
            self.tally.note_positions(
                self.checkpoint.as_ref().map(position),
                self.destination.stored().map(position),
            );
            self.tally.publish(self.router.counters());
            if self.reported.1.elapsed() >= COUNTER_INTERVAL {
                self.report_counters();
            }
        }
    }

    fn notify(&mut self, notice: SnapshotNotice) -> Result<()> {
        self.tally.note_notice(&notice);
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
            self.tally.count(&change);
        }
        if let Some((newest_ns, records)) = newest_ns.zip(self.destination.records_sent()) {
            self.monitor.end_batch(newest_ns, records);
        }
        Ok(())
    }

    fn conclude(&mut self, checkpoint: Option<Checkpoint>) -> Result<()> {
        let Some(mut checkpoint) = checkpoint else {
            self.repeat_checkpoint();
            return Ok(());
        };
        if matches!(checkpoint.offset.position, Position::AfterCommit(_)) {
            self.router.own().end_transaction(self.destination)?;
        }
        checkpoint.offset.transaction = self.router.own().transaction();
        // A snapshot's position must be durable before its first row, and its end should be at once.
        let stage = |offset: &Offset| (offset.snapshot, offset.position);
        let must_be_durable = checkpoint.offset.snapshot.is_some()
            && (self.checkpoint.as_ref())
                .is_none_or(|last| stage(&last.offset) != stage(&checkpoint.offset));
        self.checkpoint = Some(checkpoint);
        self.repeat_checkpoint();
        if must_be_durable {
            self.destination.flush()
        } else {
            Ok(())
        }
    }

    /// Records that do not move the position still need a checkpoint to end their Kafka transaction.
    fn repeat_checkpoint(&mut self) {
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.offset.signals.clone_from(&self.signals);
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
