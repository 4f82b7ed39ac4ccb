//! Waits for Capture and for the connector, which is known only by its stored offset.

use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_kafka::{OffsetStore, TopicReader};
use db2stream_model::{Error, Result, Shutdown, TableId};
use db2stream_state::{Checkpoint, SnapshotRequest, SnapshotState, TableRecords, TableState};

use crate::compare::Plan;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LOG_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct Progress<'a> {
    settings: &'a ConnectorSettings,
    control: Control,
    store: OffsetStore,
    timeout: Duration,
    shutdown: &'a Shutdown,
}

/// The answer that is waited for, or how far things have come.
enum Poll<T, P> {
    Done(T),
    At(P),
}

impl<'a> Progress<'a> {
    pub(crate) fn new(
        settings: &'a ConnectorSettings,
        kafka: &TopicReader,
        timeout: Duration,
        shutdown: &'a Shutdown,
    ) -> Result<Self> {
        // Opening the store would create the topic.
        if kafka.extent(&settings.kafka.offsets.topic)?.is_empty() {
            return Err(never_ran(settings));
        }
        let prefix = &settings.format.topics.prefix;
        Ok(Self {
            control: Control::new(&settings.capture.control_schema),
            store: OffsetStore::open(&settings.kafka, &settings.name, prefix, shutdown)?,
            settings,
            timeout,
            shutdown,
        })
    }

    /// Returns once all that is committed by now is in Kafka. Where a table's rows are still pending
    /// then, its topics are not compared.
    pub(crate) fn catch_up(&self, connection: &mut Connection, plan: &mut Plan<'_>) -> Result<()> {
        let checkpoint = self.await_offset(connection)?;
        for topic in &mut plan.topics {
            let mut ids = (topic.tables.iter()).map(|table| &plan.tables[table.slot].table.id);
            if let Some(reason) = ids.find_map(|id| pending_rows(&checkpoint, id)) {
                topic.fail(reason);
            }
        }
        Ok(())
    }

    fn await_offset(&self, connection: &mut Connection) -> Result<Checkpoint> {
        if !self.settings.snapshot.mode.streams() {
            return self.checkpoint();
        }
        let present = self.bound(connection)?.0.read_at_ns;
        let remedy = "Check that Capture runs, or raise --timeout.";
        let commit = self.wait("Capture to reach the present", remedy, || {
            Ok(match self.bound(connection)? {
                (bound, captured_to) if captured_to >= present => Poll::Done(bound.commit),
                (_, captured_to) => Poll::At(captured_to),
            })
        })?;
        let remedy = "Until then, a change in flight cannot be told from a lost one. Check that the connector \
                      runs, and that --timeout is longer than offset.flush.interval.ms.";
        let what = format!("the connector to store an offset past commit {commit}");
        self.wait(&what, remedy, || {
            let checkpoint = self.checkpoint()?;
            let position = match checkpoint.tables.values().any(|it| it.is_quiet) {
                true => checkpoint.offset.quiet_position(),
                false => checkpoint.offset.position,
            };
            Ok(match position {
                position if position.precedes(commit) => Poll::At(position),
                _ => Poll::Done(checkpoint),
            })
        })
    }

    /// Returns once the records of this repair, and of those before it, are in Kafka.
    pub(crate) fn await_repair(&self, id: &str, remedy: &str) -> Result<()> {
        self.wait("the connector to confirm the repair", remedy, || {
            let signals = self.checkpoint()?.offset.signals.unwrap_or_default();
            let keys = signals.repairs.iter().map(|repair| repair.keys.len());
            Ok(match signals.last_repair.as_deref() {
                Some(last) if last == id => Poll::Done(()),
                _ => Poll::At(keys.sum::<usize>()),
            })
        })
    }

    /// Gives up when the polls have shown no movement for too long.
    fn wait<T, P: PartialEq>(
        &self,
        what: &str,
        remedy: &str,
        mut poll: impl FnMut() -> Result<Poll<T, P>>,
    ) -> Result<T> {
        let (start, mut has_logged) = (Instant::now(), false);
        let (mut last, mut moved) = (None, start);
        loop {
            match poll()? {
                Poll::Done(answer) => return Ok(answer),
                Poll::At(place) if last.as_ref() != Some(&place) => {
                    (last, moved) = (Some(place), Instant::now());
                }
                Poll::At(_) if moved.elapsed() >= self.timeout => {
                    let cause = format!("waited {} s in vain for {what}", self.timeout.as_secs());
                    return Err(Error::transient(cause, remedy));
                }
                Poll::At(_) => {}
            }
            if start.elapsed() >= LOG_AFTER && !std::mem::replace(&mut has_logged, true) {
                tracing::info!("Waiting for {what}.");
            }
            (self.shutdown).sleep((start.elapsed() / 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))?;
        }
    }

    fn bound(&self, connection: &mut Connection) -> Result<(Bound, i64)> {
        let bound = self.control.bound(connection)?;
        let timed = bound.and_then(|bound| Some((bound, bound.captured_to_ns?)));
        timed.ok_or_else(|| {
            Error::transient(
                "the register has no global SYNCHPOINT and SYNCHTIME, so what is in flight is not known",
                "Start the Capture program, and check cdc.control.schema.",
            )
        })
    }

    /// The tables' stored records, which have their keys.
    pub(crate) fn records(&self) -> Result<Arc<TableRecords>> {
        Ok(self.store.load()?.map(|it| it.tables).unwrap_or_default())
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        match self.store.load()? {
            None => Err(never_ran(self.settings)),
            Some(stored) if stored.offset.snapshot == Some(SnapshotState::Running) => {
                Err(Error::transient(
                    "the connector has not completed its snapshot",
                    "Try again when it has.",
                ))
            }
            Some(stored) => Ok(stored),
        }
    }
}

fn never_ran(settings: &ConnectorSettings) -> Error {
    Error::permanent(
        format!(
            "topic {} has no offset of this connector",
            settings.kafka.offsets.topic
        ),
        "Give verify the files and --set options that the connector runs with.",
    )
}

/// Why rows of the table may still be on their way, although the offset has passed.
fn pending_rows(checkpoint: &Checkpoint, table: &TableId) -> Option<Error> {
    let record = checkpoint.tables.get(table).cloned().unwrap_or_default();
    if record.state.is_quarantined() {
        let cause = format!("{table} is in quarantine");
        return Some(Error::permanent(
            cause,
            "Try again when it has been resumed.",
        ));
    }
    let spellings = [table.to_string(), db2stream_db2::qualified(table)];
    let names = |request: &SnapshotRequest| {
        let mut tables = request.tables.iter();
        request.tables.is_empty() || tables.any(|table| spellings.contains(&table.name))
    };
    let signals = checkpoint.offset.signals.as_deref();
    let is_requested =
        signals.is_some_and(|it| it.incremental.iter().chain(&it.blocking).any(names));
    let is_read = match &record.state {
        // After a mere ALTER nothing is known to differ.
        TableState::Repairing(repair) => !repair.cause.reason.is_routine(),
        state => matches!(state, TableState::Snapshotting { .. }),
    };
    (is_requested || is_read || record.behind.is_some()).then(|| {
        Error::permanent(
            format!("a snapshot or a repair of {table} is due or running"),
            "Try again when it has ended.",
        )
    })
}
