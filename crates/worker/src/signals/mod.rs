//! Signals, and the snapshots and repairs that they ask for.
//!
//! - What a signal asks for is part of the checkpoint that passes it, and stays there until the
//!   checkpoint that follows its last record.
//! - Signals are only noted while a poll runs. Snapshot rows go out between polls, so never inside
//!   a Db2 transaction.
//! - A signal that is malformed, or a table that cannot be read, costs a warning and nothing else.

mod agenda;
mod channels;
mod file;
mod incremental;
mod names;
mod payload;
mod repair;
mod tap;
mod watermarks;

use std::time::{Duration, Instant};

use db2stream_capture::Capture;
use db2stream_config::{ConnectorSettings, FormatSettings, SignalSettings};
use db2stream_db2::replication::Bound;
use db2stream_kafka::SignalTopic;
use db2stream_model::{
    ChangeBatch, Checkpoint, Error, Lsn, Offset, Result, SignalProgress, SnapshotState, TableId,
};

use crate::barrier::Waiting;
use crate::link::Upstream;
use agenda::Agenda;
use file::SignalFile;
use incremental::{Reading, Setback};
use names::Names;
use payload::{Action, Execute, Parsed, Signal, SnapshotKind};
use tap::Tap;

pub(crate) struct Signals {
    settings: SignalSettings,
    connector: ConnectorSettings,
    /// Whether the settings leave some inserts or updates without a record in some topic.
    may_withhold_changes: bool,
    names: Names,
    agenda: Agenda,
    topic: Option<SignalTopic>,
    file: Option<SignalFile>,
    last_look: Option<Instant>,
    /// By signal id. Only the signal table's own place in the log makes waiting needless.
    held: Waiting<String>,
    reading: Option<Reading>,
    setback: Option<Setback>,
    batch: ChangeBatch,
    lacks_watermark_table: bool,
    /// The INTENTSEQ of the last signal that came through the table.
    pub last_intent: Option<Lsn>,
}

impl Signals {
    pub(crate) fn new(settings: &ConnectorSettings, stored: Option<&SignalProgress>) -> Self {
        let withholds = |format: &FormatSettings| {
            let skipped = format.skipped_operations;
            skipped.create || skipped.update || format.skip_messages_without_change
        };
        // The offset does not say whether the wait was over.
        let mut held = Waiting::default();
        let queues = stored.map(|stored| stored.incremental.iter().chain(&stored.blocking));
        for request in queues.into_iter().flatten() {
            held.add(request.id.clone());
        }
        for repair in stored.iter().flat_map(|stored| &stored.repairs) {
            held.add(repair.id.clone());
        }
        Self {
            held,
            setback: None,
            settings: settings.signals.clone(),
            connector: settings.clone(),
            may_withhold_changes: withholds(&settings.format)
                || (settings.routing.targets.iter()).any(|target| withholds(&target.format)),
            names: Names::new(settings),
            agenda: Agenda {
                progress: stored.cloned().unwrap_or_default(),
                ..Agenda::default()
            },
            topic: None,
            file: settings.signals.file.clone().map(SignalFile::new),
            last_look: None,
            reading: None,
            batch: ChangeBatch::default(),
            lacks_watermark_table: false,
            last_intent: None,
        }
    }

    /// The outlet for a poll.
    pub(crate) fn tap<'a>(&'a mut self, capture: &Capture, upstream: &'a mut Upstream) -> Tap<'a> {
        for (slot, source) in capture.tables().skip(self.names.len()) {
            self.names.learn(slot, &source.table.id);
        }
        if self.names.parked.is_empty() {
            self.names.parked.extend(capture.held_tables().cloned());
        }
        Tap {
            signals: self,
            upstream,
        }
    }

    /// Tells the operator, once streaming has begun, what keeps signals from working.
    pub(crate) fn report(&self, capture: &Capture) {
        for wanted in (self.connector.tables.signal_tables)
            .iter()
            .filter(|_| self.settings.from_table)
        {
            let is_wanted = |id: &TableId| id.to_string().eq_ignore_ascii_case(&wanted.to_string());
            let flaw = match capture
                .tables()
                .find(|(_, source)| is_wanted(&source.table.id))
            {
                None if self.names.parked.iter().any(is_wanted) => {
                    tracing::warn!(
                        "The signal table {wanted} is in quarantine, so its signals and all incremental snapshots wait until it is resumed."
                    );
                    continue;
                }
                None => "does not exist",
                Some((_, source)) if source.table.columns.len() < 3 => "lacks a column",
                Some((slot, _)) if !capture.is_capturing(slot) => "is not being captured",
                Some(_) => continue,
            };
            tracing::warn!(
                "The signal table {wanted} {flaw}, so signals in it go unseen and incremental snapshots cannot run. \
                 It needs the columns ID VARCHAR(42), TYPE VARCHAR(32) and DATA VARCHAR(2048), and a registration."
            );
        }
        match self.agenda.current() {
            Some(_) if self.agenda.progress.is_paused => {
                tracing::info!("An incremental snapshot is paused until a resume-snapshot signal.");
            }
            Some((_, table)) if self.agenda.progress.scan.is_some() => {
                tracing::info!("The incremental snapshot of {} goes on.", table.name);
            }
            _ => {}
        }
    }

    /// Has the chunk in hand read again. That is due whenever changes or its watermark may have
    /// been missed, and before another snapshot sends newer rows.
    pub(crate) fn drop_chunk(&mut self) {
        self.reading = None;
    }

    pub(crate) fn holds_chunk(&self) -> bool {
        self.reading.is_some()
    }

    /// How long the next poll may wait. A watermark is looked for at once, and then ever less often.
    pub(crate) fn patience(&self) -> Duration {
        let waited = self.reading.as_ref().and_then(Reading::waited);
        let pause = self.setback.as_ref().and_then(Setback::remaining);
        let repair = self.due_repair().map(|_| Duration::ZERO);
        let duties = waited.into_iter().chain(pause).chain(repair);
        (duties.fold(self.held.patience(), Duration::min)).min(self.until_next_look())
    }

    /// Takes a bound up to which all changes have been handed on.
    pub(crate) fn note_polled(&mut self, bound: Bound) {
        self.held.release(bound);
        if let Some(reading) = &mut self.reading {
            reading.note_polled(bound);
        }
    }

    /// The slots and statements of the blocking snapshot that is next.
    pub(crate) fn next_blocking(&self) -> Option<Vec<(usize, Option<String>)>> {
        let next = self.agenda.progress.blocking.first();
        let tables = next
            .filter(|next| !self.held.holds(&next.id))?
            .tables
            .iter();
        let known = tables.filter_map(|table| {
            let slot = self.names.slot(&table.name);
            if self.names.is_parked(&table.name) {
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

    pub(crate) fn finish_blocking(&mut self, upstream: &mut Upstream) -> Result<()> {
        let requests = &mut self.agenda.progress.blocking;
        requests.drain(..requests.len().min(1));
        self.record(upstream)?;
        upstream.flush()
    }

    /// `place` starts a sentence. Returns whether the signal has had its effect.
    fn accept(&mut self, signal: Parsed<Signal>, commit: Lsn, place: &str) -> bool {
        let applied = signal.and_then(|signal| match signal.action {
            Action::Execute(Execute {
                kind: SnapshotKind::Incremental,
                ..
            }) if self.connector.tables.signal_tables.is_empty() => Err(
                "an incremental snapshot needs a signal table for its watermarks; set \
                 signal.data.collection, or ask for a blocking snapshot"
                    .into(),
            ),
            _ => self.agenda.apply(signal, &self.names, commit),
        });
        if let Err(flaw) = &applied {
            let flaw = flaw.replace(char::is_control, " ");
            tracing::warn!("{place} is ignored: {flaw}.");
        }
        applied.is_ok()
    }

    /// Hands on a checkpoint with the agenda as it is now.
    fn record(&mut self, upstream: &mut Upstream) -> Result<()> {
        let mut nothing = std::mem::take(&mut self.batch);
        self.deliver(&mut nothing, None, upstream)?;
        self.batch = nothing;
        Ok(())
    }

    fn deliver(
        &mut self,
        batch: &mut ChangeBatch,
        checkpoint: Option<Checkpoint>,
        upstream: &mut Upstream,
    ) -> Result<()> {
        let notices = std::mem::take(&mut self.agenda.notices);
        upstream.deliver_signalled(batch, checkpoint, notices, &self.agenda.progress)
    }
}

/// A snapshot or a repair whose rows stop the connector would do so at every start, so the error says how to end it.
pub(crate) fn with_way_out(error: Error, progress: Option<&SignalProgress>) -> Error {
    let snapshot = |kind| {
        format!(
            r#"a signal's snapshot is the cause, send stop-snapshot with the data {{"type": "{kind}"}}"#
        )
    };
    let way_out = match progress.filter(|_| error.is_permanent()) {
        Some(progress) if !progress.blocking.is_empty() => snapshot("blocking"),
        Some(progress) if !progress.repairs.is_empty() => {
            "a repair is the cause, send the signal stop-repairs".into()
        }
        Some(progress) if !progress.incremental.is_empty() && !progress.is_paused => {
            snapshot("incremental")
        }
        _ => return error,
    };
    let remedy = format!("{} If {way_out}, and start again.", error.remedy());
    error.with_remedy(remedy)
}

/// Makes an incremental snapshot that Debezium left unfinished one of ours. Without a signal table
/// the offset stays [`SnapshotState::Signalled`], and an ordinary snapshot makes up for it.
pub(crate) fn inherit(offset: &mut Offset, settings: &ConnectorSettings) {
    if offset.snapshot != Some(SnapshotState::Signalled) {
        return;
    }
    if settings.tables.signal_tables.is_empty() || !settings.snapshot.mode.streams() {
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
