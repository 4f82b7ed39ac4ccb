//! Snapshots: the one that a connector starts with, those in the background, and blocking ones.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use db2stream_capture::UnknownTable;
use db2stream_config::SnapshotMode;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{ChangeBatch, Error, Lsn, Result, SchemaChangeKind, SnapshotNotice};
use db2stream_snapshot::{Host, Snapshot};
use db2stream_state::{Cause, Event, Reason, SnapshotCause, SnapshotState, TableProgress};

use super::Reader;
use super::job::{Job, Reporter};
use super::poll::Extent;
use crate::channel::Message;
use crate::retry::Retry;

/// How long the loop waits for a snapshot that it has nothing to do beside.
const FOREGROUND_WAIT: Duration = Duration::from_secs(3600);

pub(super) struct SnapshotJob {
    /// Is dropped before the job, whose thread may be waiting for a batch.
    spares: Sender<ChangeBatch>,
    job: Job<Report>,
    /// The tables whose records keep its progress.
    pub slots: BTreeSet<usize>,
}

enum Report {
    Rows(usize, ChangeBatch, TableProgress),
    Store,
    Notice(SnapshotNotice),
    Busy(usize),
    End(Result<()>),
}

#[derive(PartialEq, Eq)]
enum Progress {
    Running,
    Ended,
    /// It has met uncommitted DDL, and is to be dropped.
    Locked,
}

impl Reader {
    /// The snapshot that a connector starts with.
    pub(super) fn take_snapshot(
        &mut self,
        connection: &mut Connection,
        reads_rows: bool,
    ) -> Result<()> {
        while self.try_snapshot(connection, reads_rows)? == Progress::Locked {}
        self.mark_snapshot(SnapshotState::Completed)?;
        self.out.notify(SnapshotNotice::completed())
    }

    /// Goes on from the stored progress, without the tables that are locked now.
    fn try_snapshot(&mut self, connection: &mut Connection, reads_rows: bool) -> Result<Progress> {
        if reads_rows && Snapshot::wants_locks(&self.settings.snapshot) {
            self.refresh_catalog(connection, Extent::Round)?;
            let draft = Snapshot::of(&self.settings, self.unlocked_sources(), Lsn::ZERO)?;
            draft.lock_definitions(connection, |connection| self.prepare_snapshot(connection))?;
        } else {
            self.prepare_snapshot(connection)?;
        }
        let commit = self.out.position().commit();
        let mut snapshot = Snapshot::of(&self.settings, self.unlocked_sources(), commit)?;
        if reads_rows {
            self.begin_start_snapshot(commit)?;
            self.resume(&mut snapshot);
        }
        self.out.notify(SnapshotNotice::started())?;
        if self.settings.snapshot.mode.announces_tables() {
            (self.out.channel).send(Message::Announce(snapshot.announcements(reads_rows)))?;
        }
        // Debezium announces the tables that a snapshot leaves out when streaming begins.
        let included = BTreeSet::from_iter(snapshot.slots());
        let others = (self.tables.iter())
            .filter(|it| it.registration.is_some() && !included.contains(&it.slot))
            .map(|it| (it.slot, SchemaChangeKind::Create));
        let others = self.schema_changes(others);
        if reads_rows {
            let job = self.spawn_snapshot(snapshot, true)?;
            if self.send_all_rows(connection, &job)? == Progress::Locked {
                return Ok(Progress::Locked);
            }
        }
        if self.settings.snapshot.mode.streams() {
            self.out.channel.send(Message::Announce(others))?;
        }
        Ok(Progress::Ended)
    }

    fn unlocked_sources(&self) -> impl Iterator<Item = (usize, &SourceTable)> {
        (self.tables.sources()).filter(|(_, it)| !self.tables.locked().contains(&it.table.id))
    }

    /// Reads the tables' definitions, and settles the position from which changes will be replayed.
    fn prepare_snapshot(&mut self, connection: &mut Connection) -> Result<()> {
        let bound = self.read_bound_for_snapshot(connection)?;
        let unknown = match self.unknown {
            UnknownTable::Inherited => UnknownTable::Inherited,
            _ => UnknownTable::Baseline,
        };
        self.abandon_poll();
        self.follow_database(connection, bound, unknown, Extent::Round)
    }

    fn begin_start_snapshot(&mut self, commit: Lsn) -> Result<()> {
        let is_resumed = self.out.state.offset.snapshot == Some(SnapshotState::Running);
        let mut captured = Vec::from_iter(self.tables.iter().map(|entry| entry.id()));
        captured.retain(|id| !self.tables.locked().contains(*id));
        for id in captured.iter().copied().chain(self.tables.unloaded()) {
            if self.settings.snapshot.includes(id)? {
                (self.out.state).apply(id, Event::SnapshotStarted { commit, is_resumed });
            }
        }
        // These are read in the background, once their DDL has ended and they are loaded.
        let (tables, records) = (&self.tables, self.out.state.tables.clone());
        let is_held = |id: &&_| tables.locked().contains(*id) || tables.get(id).is_none();
        for (id, record) in records.iter().filter(|(id, _)| is_held(id)) {
            captured.push(id);
            if !self.settings.snapshot.includes(id)? || tables.unloaded().contains(id) {
                continue;
            }
            let detail = "it had uncommitted DDL during the connector's snapshot";
            let cause = Cause::new(Reason::NewTable, detail, commit);
            match record.state.snapshot().filter(|_| is_resumed) {
                Some((SnapshotCause::Background(_), _)) => {}
                Some((SnapshotCause::Start(own), progress)) if *own == commit => {
                    if !progress.remaining.is_empty() {
                        self.out.state.apply(id, Event::SnapshotPutOff(cause));
                    }
                }
                _ => self.out.state.apply(id, Event::SnapshotRequested(cause)),
            }
        }
        for (key, entry) in self.settings.snapshot.unmatched(&captured)? {
            tracing::warn!(
                "{entry:?} in {key} matches no captured table. It must match the whole of SCHEMA.TABLE."
            );
        }
        self.mark_snapshot(SnapshotState::Running)?;
        self.monitor.show_tables(&self.out.state);
        tracing::info!("Taking a snapshot at commit {commit}.");
        Ok(())
    }

    /// A snapshot's position must be durable before its first row, and its end should be at once.
    fn mark_snapshot(&mut self, state: SnapshotState) -> Result<()> {
        let offset = &mut self.out.state.offset;
        (offset.snapshot, offset.last_change) = (Some(state), None);
        self.out.store()
    }

    /// Only once the offset says that it is over, or a crash would start the snapshot from nothing.
    pub(super) fn end_start_snapshot(&mut self) -> Result<()> {
        for (id, record) in self.out.state.tables.clone().iter() {
            if matches!(record.state.snapshot(), Some((SnapshotCause::Start(_), _))) {
                self.out.state.apply(id, Event::SnapshotEnded);
            }
        }
        self.out.save()
    }

    /// Announces the tables again. It reads no row, so it must not pass for a snapshot: the offset
    /// and any gap stay as they are.
    pub(super) fn recover(&mut self, connection: &mut Connection) -> Result<()> {
        if self.settings.snapshot.mode == SnapshotMode::Recovery
            && self.unknown == UnknownTable::Baseline
        {
            return Err(Error::permanent(
                "snapshot.mode=recovery continues from a stored offset, and there is none",
                "Check name, topic.prefix and offset.storage.topic, or start afresh with another mode.",
            ));
        }
        self.refresh_catalog(connection, Extent::Round)?;
        let tables = self.tables.sources().map(|(slot, it)| (slot, it, None));
        let snapshot = Snapshot::requested(&self.settings, tables, self.out.position().commit())?;
        self.out.notify(SnapshotNotice::started())?;
        (self.out.channel).send(Message::Announce(snapshot.announcements(false)))?;
        self.out.notify(SnapshotNotice::completed())
    }

    /// The table's changes wait at the present position, and are replayed when the rows are sent.
    pub(super) fn start_background_snapshot(&mut self, slot: usize) -> Result<()> {
        let (entry, position) = (&self.tables.entries()[slot], self.out.position());
        let (id, source) = (entry.id(), [(slot, &entry.source)].into_iter());
        let mut snapshot = Snapshot::of_all(&self.settings, source, position.commit())?;
        tracing::info!("Taking a snapshot of {id} in the background. Its changes wait meanwhile.");
        self.out.state.apply(id, Event::Held(position));
        self.signals.drop_chunks_of(slot);
        self.resume(&mut snapshot);
        self.out
            .send(&mut ChangeBatch::default(), vec![SnapshotNotice::started()])?;
        self.background.snapshot = Some(self.spawn_snapshot(snapshot, true)?);
        Ok(())
    }

    /// Sends rows for `wait`, and for a moment in any case. Returns false if no snapshot is running.
    pub(super) fn send_background_rows(
        &mut self,
        connection: &mut Connection,
        wait: Duration,
    ) -> Result<bool> {
        let Some(job) = self.background.snapshot.take() else {
            return Ok(false);
        };
        match self.send_rows(connection, &job, wait.max(Duration::from_millis(20)))? {
            Progress::Running => {
                self.background.snapshot = Some(job);
                return Ok(true);
            }
            // It goes on from its stored progress, once the table has caught up.
            Progress::Locked => return Ok(true),
            Progress::Ended => {}
        }
        for &slot in &job.slots {
            let id = self.tables.entries()[slot].id();
            self.out.state.apply(id, Event::SnapshotEnded);
        }
        self.out.send(
            &mut ChangeBatch::default(),
            vec![SnapshotNotice::completed()],
        )?;
        self.out.store().map(|()| true)
    }

    /// Takes the blocking snapshots that are due. One that meets uncommitted DDL begins again after it.
    pub(super) fn take_blocking_snapshots(&mut self, connection: &mut Connection) -> Result<()> {
        while let Some(tables) = self.signals.next_blocking(|slot| self.is_locked(slot)) {
            self.signals.drop_chunks();
            if self.try_blocking_snapshot(connection, &tables)? == Progress::Locked {
                return self.out.notify(SnapshotNotice::aborted());
            }
            self.out.notify(SnapshotNotice::completed())?;
            self.signals.finish_blocking(&mut self.out)?;
        }
        Ok(())
    }

    /// Reads these slots while streaming waits, each with a SELECT of its own if it has one. No
    /// progress is stored.
    fn try_blocking_snapshot(
        &mut self,
        connection: &mut Connection,
        requests: &[(usize, Option<String>)],
    ) -> Result<Progress> {
        let tables = self.tables.sources().filter_map(|(slot, source)| {
            let (_, statement) = requests.iter().find(|(requested, _)| *requested == slot)?;
            Some((slot, source, statement.as_deref()))
        });
        let mut snapshot =
            Snapshot::requested(&self.settings, tables, self.out.position().commit())?;
        snapshot.intent = self.signals.last_intent;
        self.out.notify(SnapshotNotice::started())?;
        (self.out.channel).send(Message::Announce(snapshot.announcements(true)))?;
        let job = self.spawn_snapshot(snapshot, false)?;
        self.send_all_rows(connection, &job)
    }

    fn resume(&self, snapshot: &mut Snapshot) {
        snapshot.resume(|id| Some(self.out.state.tables.get(id)?.state.snapshot()?.1));
    }

    fn spawn_snapshot(&self, snapshot: Snapshot, keeps_progress: bool) -> Result<SnapshotJob> {
        let (spares, spare_batches) = mpsc::channel();
        let slots = snapshot.slots().filter(|_| keeps_progress).collect();
        let (retry, monitor) = (self.settings.retry.clone(), self.monitor.clone());
        let job = Job::spawn("snapshot", &self.shutdown, move |reporter| {
            let mut host = JobHost {
                retry: Retry::new(&retry, &monitor, &reporter.stop),
                reporter,
                spare_batches,
            };
            Report::End(snapshot.read(&reporter.stop, &mut host))
        })?;
        Ok(SnapshotJob { job, spares, slots })
    }

    fn send_all_rows(
        &mut self,
        connection: &mut Connection,
        job: &SnapshotJob,
    ) -> Result<Progress> {
        loop {
            match self.send_rows(connection, job, FOREGROUND_WAIT)? {
                Progress::Running => {}
                other => return Ok(other),
            }
        }
    }

    /// Sends what the snapshot reads within `time`.
    fn send_rows(
        &mut self,
        connection: &mut Connection,
        snapshot: &SnapshotJob,
        time: Duration,
    ) -> Result<Progress> {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed())
            && let Some(report) = snapshot.job.receive(left)?
        {
            match report {
                Report::Rows(slot, mut rows, progress) => {
                    if snapshot.slots.contains(&slot) {
                        let entry = &self.tables.entries()[slot];
                        (self.unlogged).observe_rows(&rows, entry, &mut self.out.state);
                        (self.out.state).apply(entry.id(), Event::SnapshotAdvanced(progress));
                    }
                    // Each checkpoint costs a copy of all records, so empty tables share the next.
                    if !rows.is_empty() {
                        self.out.send(&mut rows, Vec::new())?;
                    }
                    drop(snapshot.spares.send(rows));
                }
                Report::Store if snapshot.slots.is_empty() => {}
                Report::Store => {
                    self.out.save()?;
                    self.out.channel.send(Message::StoreSoon)?;
                }
                Report::Notice(notice) => self.out.notify(notice)?,
                Report::Busy(slot) => {
                    self.find_locks(connection)?;
                    if self.is_locked(slot) {
                        let id = self.tables.entries()[slot].id();
                        tracing::info!("The snapshot of {id} is put off until its DDL has ended.");
                        return Ok(Progress::Locked);
                    }
                }
                Report::End(Err(error)) if error.is_permanent() => {
                    return Err(self.explain_failure(connection, error)?);
                }
                Report::End(outcome) => return outcome.map(|()| Progress::Ended),
            }
        }
        Ok(Progress::Running)
    }

    /// A column that is dropped under a snapshot makes it fail as if for good.
    fn explain_failure(&mut self, connection: &mut Connection, error: Error) -> Result<Error> {
        if error.table().is_some() && self.tables.has_changed(connection)? {
            return Ok(Error::transient(
                format!("a table was altered during the snapshot: {}", error.cause()),
                "Nothing needs doing: the snapshot goes on with the new definition.",
            ));
        }
        self.out.notify(SnapshotNotice::aborted()).map(|()| error)
    }
}

struct JobHost<'a> {
    reporter: &'a Reporter<Report>,
    spare_batches: Receiver<ChangeBatch>,
    retry: Retry,
}

impl Host for JobHost<'_> {
    fn deliver(
        &mut self,
        slot: usize,
        rows: &mut ChangeBatch,
        progress: TableProgress,
    ) -> Result<()> {
        (self.reporter).send(Report::Rows(slot, std::mem::take(rows), progress))?;
        // Waiting for it keeps a further chunk out of memory.
        *rows = (self.spare_batches.recv()).map_err(|_| Error::interrupted())?;
        Ok(())
    }

    fn store(&mut self) -> Result<()> {
        self.reporter.send(Report::Store)
    }

    fn notify(&mut self, notice: SnapshotNotice) -> Result<()> {
        self.reporter.send(Report::Notice(notice))
    }

    fn note_busy(&mut self, slot: usize) -> Result<()> {
        self.reporter.send(Report::Busy(slot))?;
        // The loop takes this only if it lets the snapshot go on.
        self.store()
    }

    fn wait_after(&mut self, error: Error) -> Result<()> {
        self.retry.wait_after(error)
    }

    fn recovered(&mut self) {
        self.retry.succeeded();
    }
}
