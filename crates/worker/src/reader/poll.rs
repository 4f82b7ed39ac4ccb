//! One poll: read the bound, follow the catalog, check for gaps, and send changes for a limited time.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use db2stream_capture::{Batch, CapturedTable, Finding, GapDetector, NewestCommits, Step};
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Code, Error, Position, Result};
use db2stream_state::Event;

use super::Reader;

/// After this, a poll pauses at the next commit's end. Inside a commit it pauses after twice as long.
const POLL_TIME: Duration = Duration::from_millis(250);
/// After this, a statement gives up, so that a table under DDL can be told from the others.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// How much a poll reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Idle,
    WithoutQuietTables,
    /// The register, and every CD table.
    AllTables,
    /// The other control tables too.
    Round,
    /// A round in which the quiet tables may wait for a later one.
    RoutineRound,
}

impl Extent {
    pub(super) fn is_round(self) -> bool {
        matches!(self, Self::Round | Self::RoutineRound)
    }
}

impl Reader {
    /// Returns the bound once all changes up to it are sent. Until then, the next call goes on.
    pub(super) fn poll(&mut self, connection: &mut Connection) -> Result<Option<Bound>> {
        let outcome = self.try_poll(connection);
        self.unless_altered(connection, outcome)
    }

    /// A table that is altered or dropped under a statement makes it fail as if for good, or time out.
    pub(super) fn unless_altered<T: Default>(
        &mut self,
        connection: &mut Connection,
        outcome: Result<T>,
    ) -> Result<T> {
        match outcome {
            Err(error)
                if error.is_permanent()
                    && !matches!(error.code(), Code::Gap | Code::LoginRefused) =>
            {
                self.abandon_poll();
                match self.tables.has_changed(connection) {
                    Ok(true) => Ok(T::default()),
                    // An error that does last comes again in the retry.
                    Err(other) if !other.is_permanent() => Err(other),
                    _ => Err(error),
                }
            }
            Err(error) if error.code() == Code::Db2Busy => match self.find_locks(connection) {
                Ok(true) => Ok(T::default()),
                _ => Err(error),
            },
            outcome => outcome,
        }
    }

    /// The next poll is a full one, from the last checkpoint.
    pub(super) fn abandon_poll(&mut self) {
        self.changes.close();
        self.out.has_more = Some(false);
        self.is_settled = false;
    }

    fn try_poll(&mut self, connection: &mut Connection) -> Result<Option<Bound>> {
        if self.passes_locks() {
            connection.limit_lock_waits(LOCK_TIMEOUT)?;
        }
        let bound = match self.changes.bound() {
            Some(bound) => bound,
            None => {
                let bound = self.read_bound(connection)?;
                self.note_bound(bound);
                let extent = self.extent(connection, bound)?;
                if extent == Extent::Idle {
                    self.compare_after_hidden_keys(bound.commit)?;
                    return self.out.save().map(|()| Some(bound));
                }
                if extent != Extent::WithoutQuietTables {
                    self.follow_database(connection, Some(bound), self.unknown, extent)?;
                }
                let leaves_out_quiet = extent == Extent::WithoutQuietTables
                    || extent == Extent::RoutineRound && self.round_leaves_out_quiet_tables();
                self.open_window(connection, bound, leaves_out_quiet)?;
                if extent.is_round() {
                    self.signals.note_round();
                }
                bound
            }
        };
        if !self.send_window(connection, bound, None)? {
            return Ok(None);
        }
        // A DROP event waits until the CD table has been read.
        let is_announced = |it: &CapturedTable| {
            !it.is_dropped || (self.out.state.tables.get(it.id())).is_none_or(|it| !it.registered)
        };
        self.is_settled = self.tables.entries().iter().all(is_announced);
        self.replay(connection, bound)?;
        self.choose_quiet_tables();
        self.compare_after_hidden_keys(bound.commit)?;
        Ok(Some(bound))
    }

    fn note_bound(&mut self, bound: Bound) {
        self.liveness.begin_poll(bound);
        self.changes.note_bound(bound);
        self.background.barriers.note_bound(bound);
        self.unlogged.note_bound(bound);
        self.signals.note_bound(bound);
    }

    /// Makes the statement that tells how much more is needed.
    fn extent(&mut self, connection: &mut Connection, bound: Bound) -> Result<Extent> {
        // A table that fails again ends the run, and with it a comparison.
        if self.background.repair.is_none() && self.quarantine.release_if_due() {
            self.tables.retry_unloaded();
            self.is_settled = false;
        }
        let position = self.out.position();
        let is_settled = std::mem::take(&mut self.is_settled)
            && position <= Position::AfterCommit(bound.commit)
            && self.tables.locked().is_empty()
            && self.next_replay().is_none();
        let is_idle = position == Position::AfterCommit(bound.commit);
        let are_all_read = is_idle && self.out.state.offset.quiet.is_none();
        if !is_settled || are_all_read && self.signals.awaits_round() {
            return Ok(Extent::Round);
        }
        if !are_all_read && (self.idle.is_round_due() || self.signals.awaits_round()) {
            return Ok(Extent::RoutineRound);
        }
        if are_all_read || is_idle && self.may_leave_out_quiet_tables() {
            let (tables, state) = (&mut self.tables, &mut self.out.state);
            let detector = GapDetector::new(&self.settings, tables, state, Some(bound));
            self.is_settled = self.idle.run(connection, detector)?;
            return Ok(if self.is_settled {
                Extent::Idle
            } else {
                Extent::Round
            });
        }
        if self.may_leave_out_quiet_tables()
            && (self.tables).refresh_hints(connection, &self.out.state, bound)?
        {
            return Ok(Extent::WithoutQuietTables);
        }
        Ok(match self.has_quiet_tables() {
            true => Extent::Round,
            false => Extent::AllTables,
        })
    }

    /// Returns whether the window has been read to its end. `replayed` are its tables if they are behind.
    fn send_window(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        replayed: Option<&BTreeSet<usize>>,
    ) -> Result<bool> {
        let started = Instant::now();
        loop {
            let step = |it: &mut _| self.changes.next_step(it, &self.tables, &self.out.state);
            match connection.with_shared_commits(step)? {
                Step::Done => return Ok(true),
                Step::CheckGaps(slots, newest) => {
                    let locked = self.tables.locked().clone();
                    let check = |it: &mut _| self.check_after_reading(it, bound, &slots, newest);
                    let findings = connection.with_shared_commits(check)?;
                    // A table that is locked now has had no check.
                    if !findings.is_empty() || !self.tables.locked().is_subset(&locked) {
                        self.abandon_poll();
                        return self
                            .respond_and_save(&findings, bound.commit)
                            .map(|()| false);
                    }
                }
                Step::Send(batch) => {
                    let (position, end) = (batch.position, Position::AfterCommit(bound.commit));
                    self.out.has_more = Some(position != end);
                    self.send_batch(*batch, bound, replayed)?;
                    let is_over = match position {
                        Position::AfterCommit(_) if replayed.is_some() => {
                            started.elapsed() >= POLL_TIME
                        }
                        Position::AfterCommit(_) => {
                            self.background.last_turn.elapsed() >= POLL_TIME
                        }
                        // A pause would let other tables' changes into the replayed transaction.
                        _ if replayed.is_some() => {
                            self.heartbeat.beat_if_due(connection, &self.out.channel)?;
                            false
                        }
                        _ => started.elapsed() >= 2 * POLL_TIME,
                    };
                    if is_over && position != end {
                        return Ok(false);
                    }
                }
            }
        }
    }

    /// Pruning can run while pages are read, and the driver can reconnect to another server.
    fn check_after_reading(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        slots: &BTreeSet<usize>,
        newest: NewestCommits,
    ) -> Result<Vec<Finding>> {
        let is_reached =
            (self.tables).read_for_check(connection, (&self.out.state, slots, bound))?;
        if !is_reached || self.liveness.is_stale() {
            let Some(now) =
                (self.control.bound(connection)?).filter(|it| it.commit >= bound.commit)
            else {
                return Err(Error::transient(
                    format!(
                        "Capture's position fell back from {} while changes were read",
                        bound.commit
                    ),
                    "Check whether Db2 failed over. The rows are read again from the server that answers now.",
                ));
            };
            self.liveness.observe(now);
        }
        (self.detector(Some(bound))).find_gaps(connection, |slot| slots.contains(&slot), newest)
    }

    /// Builds the checkpoint that covers the batch, and sends both.
    fn send_batch(
        &mut self,
        mut batch: Batch,
        bound: Bound,
        replayed: Option<&BTreeSet<usize>>,
    ) -> Result<()> {
        let changes = (&batch, self.changes.knows_commit_times());
        let findings = (self.unlogged).observe(changes, &self.tables, &mut self.out.state);
        self.respond(&findings, bound.commit)?;
        for (slot, commit) in batch.changes.newest_commits() {
            let id = self.tables.entries()[slot].id();
            self.out.state.note_last_row(id, commit);
        }
        // What `tail` prints cannot be compared.
        for &slot in (batch.hidden_keys.iter()).filter(|_| self.prints_until_idle.is_none()) {
            let id = self.tables.entries()[slot].id();
            (self.out.state).update(id, |record| record.has_unchecked_updates = true);
        }
        match replayed {
            None => {
                if let Some(paged) = &batch.paged {
                    self.note_looks(paged);
                }
                self.out.advance(batch.position, batch.last_change);
            }
            Some(slots) => {
                let behind = Some(batch.position).filter(|at| *at < self.out.position());
                for id in slots.iter().map(|&slot| self.tables.entries()[slot].id()) {
                    let record = self.out.state.tables.get(id);
                    if behind.is_none() && record.is_some_and(|it| it.state.is_quarantined()) {
                        tracing::info!("{id} has been replayed, and leaves quarantine.");
                    }
                    self.out.state.apply(id, Event::Replayed(behind));
                }
            }
        }
        self.signals
            .send_observed(&mut batch.changes, &mut self.out)?;
        self.signals.observe_omitted(&batch.omitted_deletes);
        self.changes.recycle(batch.changes);
        Ok(())
    }

    /// The other tables are at the bound now, so one that gets there has caught up.
    fn replay(&mut self, connection: &mut Connection, bound: Bound) -> Result<()> {
        while let Some((position, slots)) = self.next_replay() {
            let is_replayed = |it: &CapturedTable| slots.contains(&it.slot).then_some(position);
            (self.changes).open(connection, &self.tables, is_replayed, (position, bound))?;
            if !self.send_window(connection, bound, Some(&slots))? {
                self.abandon_poll();
                break;
            }
        }
        Ok(())
    }

    /// The tables that are furthest behind, of those that may catch up.
    pub(super) fn next_replay(&self) -> Option<(Position, BTreeSet<usize>)> {
        let records = self.out.state.tables.iter();
        let behind: Vec<(Position, usize)> = records
            .filter(|(id, record)| record.behind.is_some() && !self.tables.awaits_refresh(id))
            .filter_map(|(id, record)| Some((record.behind?, self.tables.get(id)?.slot)))
            .filter(|(_, slot)| !self.background.is_snapshotting(*slot))
            .collect();
        let from = behind.iter().map(|(position, _)| *position).min()?;
        let furthest = behind.iter().filter(|(position, _)| *position == from);
        Some((from, furthest.map(|(_, slot)| *slot).collect()))
    }
}
