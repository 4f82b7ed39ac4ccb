//! Signals, and the snapshots and repairs that they ask for.
//!
//! - What a signal asks for is part of the checkpoint that passes it, and stays there until the
//!   checkpoint that follows its last record.
//! - Signals are only noted while changes are sent. Snapshot rows go out between commits.
//! - A signal that is malformed, or a table that cannot be read, costs a warning and nothing else.

mod channels;
mod file;
mod incremental;
mod names;
mod payload;
mod queue;
mod reading;
mod repair;
mod table;
mod watermarks;

use std::time::{Duration, Instant};

use db2stream_capture::CapturedTables;
use db2stream_config::{ConnectorSettings, SignalSettings};
use db2stream_db2::replication::Bound;
use db2stream_kafka::SignalTopic;
use db2stream_model::{ChangeBatch, Error, Lsn, Position, Result, TableId};
use db2stream_state::{Offset, SignalProgress, SnapshotState};

use self::file::SignalFile;
use self::incremental::BusyWait;
use self::names::Names;
use self::payload::{Action, Execute, Parsed, Signal, SnapshotKind};
use self::queue::SignalQueue;
use self::reading::Reading;
use crate::barrier::Barriers;
use crate::checkpointer::Checkpointer;

pub(crate) struct Signals {
    settings: SignalSettings,
    connector: ConnectorSettings,
    names: Names,
    queue: SignalQueue,
    topic: Option<SignalTopic>,
    file: Option<SignalFile>,
    last_look: Option<Instant>,
    /// By signal id. Only the signal table's own place in the log makes waiting needless.
    barriers: Barriers<String>,
    reading: Option<Reading>,
    /// Whether the last turn has read or sent a chunk, so that the next may have more to do.
    has_advanced: bool,
    busy_wait: Option<BusyWait>,
    /// Set when Db2 turns a chunk down, for the loop to look for uncommitted DDL.
    pub(crate) was_busy: bool,
    batch: ChangeBatch,
    has_reported: bool,
    lacks_watermark_table: bool,
    /// The INTENTSEQ of the last signal that came through the table.
    pub last_intent: Option<Lsn>,
}

impl Signals {
    pub(crate) fn new(settings: &ConnectorSettings, offset: &Offset) -> Self {
        let progress = offset.signals.as_deref().cloned().unwrap_or_default();
        // The offset does not say whether the wait was over.
        let mut barriers = Barriers::default();
        let snapshots = progress.incremental.iter().chain(&progress.blocking);
        for id in (snapshots.map(|it| &it.id)).chain(progress.repairs.iter().map(|it| &it.id)) {
            barriers.add(id.clone());
        }
        Self {
            barriers,
            busy_wait: None,
            was_busy: false,
            settings: settings.signals.clone(),
            connector: settings.clone(),
            names: Names::new(settings),
            queue: SignalQueue {
                progress,
                repeated_commit: match offset.position {
                    Position::BeforeCommit(commit) => Some(commit),
                    _ => None,
                },
                ..SignalQueue::default()
            },
            topic: None,
            file: settings.signals.file.clone().map(SignalFile::new),
            last_look: None,
            reading: None,
            has_advanced: false,
            batch: ChangeBatch::default(),
            has_reported: false,
            lacks_watermark_table: false,
            last_intent: None,
        }
    }

    /// Learns the names of the tables after a refresh.
    pub(crate) fn follow(&mut self, tables: &CapturedTables) {
        for entry in tables.entries().iter().skip(self.names.len()) {
            self.names.learn(entry.slot, entry.id());
        }
        self.names.quarantined = tables.unloaded().iter().cloned().collect();
        let unloaded = tables.locked().iter().filter(|id| tables.get(id).is_none());
        self.names.locked = unloaded.cloned().collect();
    }

    /// Whether an operator's request has yet to be applied.
    pub(crate) fn is_new_request(&self, id: &str) -> bool {
        self.queue.progress.last_request.as_deref() != Some(id)
    }

    pub(crate) fn note_request(&mut self, id: &str, out: &mut Checkpointer) {
        self.queue.progress.last_request = Some(id.to_owned());
        out.set_signals(&self.queue.progress);
    }

    /// Tells the operator what keeps signals from working.
    pub(crate) fn report_once(&mut self, tables: &CapturedTables) {
        if std::mem::replace(&mut self.has_reported, true) {
            return;
        }
        for wanted in (self.connector.tables.signal_tables)
            .iter()
            .filter(|_| self.settings.from_table)
        {
            let is_wanted = |id: &TableId| id.to_string().eq_ignore_ascii_case(&wanted.to_string());
            let problem = match tables.iter().find(|entry| is_wanted(entry.id())) {
                None if self.names.quarantined.iter().any(is_wanted) => {
                    tracing::warn!(
                        "The signal table {wanted} is in quarantine, so its signals and all incremental snapshots wait until it is resumed."
                    );
                    continue;
                }
                None => "does not exist",
                Some(entry) if entry.source.table.columns.len() < 3 => "lacks a column",
                Some(entry) if !entry.is_capturing() => "is not being captured",
                Some(_) => continue,
            };
            tracing::warn!(
                "The signal table {wanted} {problem}, so signals in it go unseen, and incremental snapshots need read.only=true. \
                 It needs the columns ID VARCHAR(42), TYPE VARCHAR(32) and DATA VARCHAR(2048), and a registration."
            );
        }
        match self.queue.current() {
            Some(_) if self.queue.progress.is_paused => {
                tracing::info!("An incremental snapshot is paused until a resume-snapshot signal.");
            }
            Some((_, table)) if self.queue.progress.scan.is_some() => {
                tracing::info!("The incremental snapshot of {} goes on.", table.name);
            }
            _ => {}
        }
    }

    /// Has the chunks that wait read again. That is due whenever changes or a watermark may have
    /// been missed, and before another snapshot sends newer rows.
    pub(crate) fn drop_chunks(&mut self) {
        self.reading = None;
    }

    /// The same, if they are of this table or their watermarks are in it.
    pub(crate) fn drop_chunks_of(&mut self, slot: usize) {
        (self.reading).take_if(|it| it.slot == slot || it.signal_slot == Some(slot));
    }

    /// How long the next poll may wait. A watermark is looked for at once, and then ever less often.
    pub(crate) fn longest_pause(&self) -> Duration {
        if self.has_advanced || self.awaits_round() {
            return Duration::ZERO;
        }
        let waited = self.reading.as_ref().and_then(Reading::waited);
        let pause = self.busy_wait.as_ref().and_then(BusyWait::remaining);
        let duties = waited.into_iter().chain(pause);
        (duties.fold(self.barriers.longest_pause(), Duration::min)).min(self.until_next_look())
    }

    /// The table whose rows wait. Every poll must look into its CD table.
    pub(crate) fn slot_being_read(&self) -> Option<usize> {
        self.reading.as_ref().map(|it| it.slot)
    }

    /// Whether rows wait for nothing but a poll that reads all control tables and CD tables.
    pub(crate) fn awaits_round(&self) -> bool {
        self.reading.as_ref().is_some_and(Reading::awaits_round)
    }

    pub(crate) fn note_round(&mut self) {
        self.reading.iter_mut().for_each(Reading::note_round);
    }

    /// Takes a bound that has just been read.
    pub(crate) fn note_bound(&mut self, bound: Bound) {
        self.barriers.note_bound(bound);
        self.reading.iter_mut().for_each(|it| it.note_bound(bound));
    }

    /// Takes a bound up to which all changes have been sent.
    pub(crate) fn note_reached(&mut self, bound: Bound) {
        self.barriers.release(bound);
        self.reading
            .iter_mut()
            .for_each(|it| it.note_reached(bound));
    }

    /// The slots and statements of the blocking snapshot that is next.
    pub(crate) fn next_blocking(
        &self,
        is_locked: impl Fn(usize) -> bool,
    ) -> Option<Vec<(usize, Option<String>)>> {
        let next = self.queue.progress.blocking.first();
        let tables = next
            .filter(|next| !self.barriers.holds(&next.id))?
            .tables
            .iter();
        let mut slots = tables.clone().filter_map(|it| self.names.slot(&it.name));
        if slots.any(is_locked) || tables.clone().any(|it| self.names.is_locked(&it.name)) {
            return None;
        }
        let known = tables.filter_map(|table| {
            let slot = self.names.slot(&table.name);
            if self.names.is_quarantined(&table.name) {
                tracing::warn!(
                    "{} is in quarantine, so it gets no blocking snapshot. Resume it, and then send the signal again.",
                    table.name
                );
            } else if slot.is_none() {
                tracing::warn!(
                    "No captured table is named or matches {:?}, so it gets no blocking snapshot. Write \
                     SCHEMA.TABLE, and check the include and exclude lists.",
                    table.name
                );
            }
            Some((slot?, table.filter.clone()))
        });
        Some(known.collect())
    }

    pub(crate) fn finish_blocking(&mut self, out: &mut Checkpointer) -> Result<()> {
        let requests = &mut self.queue.progress.blocking;
        requests.drain(..requests.len().min(1));
        self.record(out)?;
        out.flush()
    }

    /// `place` starts a sentence. Returns whether the signal has had its effect.
    fn accept(&mut self, signal: Parsed<Signal>, commit: Lsn, place: &str) -> bool {
        let applied = signal.and_then(|signal| match signal.action {
            Action::Execute(Execute {
                kind: SnapshotKind::Incremental,
                ..
            }) if !allows_incremental(&self.connector) => Err(
                "an incremental snapshot needs a signal table for its watermarks; set \
                 signal.data.collection or read.only=true, or ask for a blocking snapshot"
                    .into(),
            ),
            _ => self.queue.apply(signal, &self.names, commit),
        });
        if let Err(problem) = &applied {
            let problem = problem.replace(char::is_control, " ");
            tracing::warn!("{place} is ignored: {problem}.");
        }
        applied.is_ok()
    }

    /// Sends a checkpoint with the queue as it is now.
    fn record(&mut self, out: &mut Checkpointer) -> Result<()> {
        self.send(&mut ChangeBatch::default(), out)
    }

    fn send(&mut self, batch: &mut ChangeBatch, out: &mut Checkpointer) -> Result<()> {
        out.set_signals(&self.queue.progress);
        out.send(batch, std::mem::take(&mut self.queue.notices))
    }
}

/// A snapshot or a repair whose rows stop the connector would do so at every start, so the error says how to end it.
pub(crate) fn with_remedy_for_signals(error: Error, progress: Option<&SignalProgress>) -> Error {
    let snapshot = |kind| {
        format!(
            r#"a signal's snapshot is the cause, send stop-snapshot with the data {{"type": "{kind}"}}"#
        )
    };
    let hint = match progress.filter(|_| error.is_permanent()) {
        Some(progress) if !progress.blocking.is_empty() => snapshot("blocking"),
        Some(progress) if !progress.repairs.is_empty() => {
            "a repair is the cause, send the signal stop-repairs".into()
        }
        Some(progress) if !progress.incremental.is_empty() && !progress.is_paused => {
            snapshot("incremental")
        }
        _ => return error,
    };
    let remedy = format!("{} If {hint}, and start again.", error.remedy());
    error.with_remedy(remedy)
}

fn allows_incremental(settings: &ConnectorSettings) -> bool {
    settings.signals.is_read_only || !settings.tables.signal_tables.is_empty()
}

/// Makes an incremental snapshot that Debezium left unfinished one of ours. If there can be none,
/// the offset stays [`SnapshotState::Signalled`], and an ordinary snapshot makes up for it.
pub(crate) fn inherit(offset: &mut Offset, settings: &ConnectorSettings) {
    if offset.snapshot != Some(SnapshotState::Signalled) {
        return;
    }
    if !allows_incremental(settings) || !settings.snapshot.mode.streams() {
        offset.signals = None;
    }
    let Some(progress) = &offset.signals else {
        return;
    };
    let tables = match progress.incremental.iter().any(|r| r.tables.is_empty()) {
        true => "Its offset names no tables, so all captured tables are read",
        false => "Its unfinished tables are read from their start",
    };
    tracing::warn!(
        "Debezium stopped inside an incremental snapshot. {tables}; a stop-snapshot signal ends that."
    );
    offset.snapshot = None;
}
