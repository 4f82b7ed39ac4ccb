//! One poll: read the bound, follow the catalog, check for gaps, and send changes for a limited time.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use db2stream_capture::{
    Batch, CapturedTable, Finding, GapDetector, NewestCommits, Step, UnknownTable,
};
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{
    Code, Error, Lsn, Position, Result, SchemaChange, SchemaChangeKind, TableId, now_ns,
};
use db2stream_state::{Cause, Event, Reason, Response};
use db2stream_verify::with_records;

use super::Reader;
use super::open_ddl::log_held;
use crate::channel::Message;
use crate::findings::{Policies, rewind};

/// After this, a poll pauses at the next commit's end. Inside a commit it pauses after twice as long.
const POLL_TIME: Duration = Duration::from_millis(250);
/// After this, a statement gives up, so that a table under DDL can be told from the others.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// How much a poll reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Idle,
    WithoutQuietTables,
    /// The register, and every CD table.
    AllTables,
    /// The other control tables too.
    Round,
    /// A round in which the quiet tables may wait for a later one.
    RoutineRound,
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
                    self.is_between_rounds = extent == Extent::AllTables;
                    let followed = self.follow_database(connection, Some(bound), self.unknown);
                    self.is_between_rounds = false;
                    followed?;
                }
                let leaves_out_quiet = extent == Extent::WithoutQuietTables
                    || extent == Extent::RoutineRound && self.round_leaves_out_quiet_tables();
                self.open_window(connection, bound, leaves_out_quiet)?;
                if matches!(extent, Extent::Round | Extent::RoutineRound) {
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

    /// Brings the tables up to date with the catalog, and defines them to the sending thread.
    pub(super) fn refresh_catalog(&mut self, connection: &mut Connection) -> Result<()> {
        self.tables.pass_locks(self.passes_locks());
        (self.tables).refresh(connection, &self.out.state.tables, !self.is_between_rounds)?;
        self.hold_locked_tables();
        for slot in self.tables.take_redefined() {
            // What was read in the old shape is read again.
            self.restart_work(slot);
            self.background.stop_snapshot_of(slot);
            let source = &self.tables.entries()[slot].source;
            self.out.channel.send(Message::Define {
                slot,
                table: source.table.clone(),
                key: source.record_key.clone(),
            })?;
        }
        self.signals.follow(&self.tables);
        Ok(())
    }

    /// Brings every table's record up to date with the database, before anything is read.
    pub(super) fn follow_database(
        &mut self,
        connection: &mut Connection,
        bound: Option<Bound>,
        unknown: UnknownTable,
    ) -> Result<()> {
        self.refresh_catalog(connection)?;
        let up_to = bound.map_or(Lsn::ZERO, |bound| bound.commit);
        if let Some(findings) = self.detector(bound).find_restore() {
            self.respond(&findings, up_to)?;
            rewind(&mut self.out.state, up_to);
        }
        if self.is_polling() && !std::mem::replace(&mut self.has_filled_history, true) {
            let all = self
                .tables
                .iter()
                .map(|it| (it.slot, SchemaChangeKind::Create));
            (self.out.channel).send(Message::FillHistory(self.schema_changes(all)))?;
        }
        let policies = Policies {
            settings: &self.settings,
            takes_snapshot: self.takes_snapshot(),
        };
        let mut changes =
            GapDetector::new(&self.settings, &mut self.tables, &mut self.out.state, bound)
                .follow_catalog(connection, unknown, |id| policies.reads_rows(id))?;
        // Without a record, a locked table would later pass for a new one, whose changes are not due.
        let locked = self.tables.locked().iter();
        for id in locked.filter(|_| unknown != UnknownTable::Added) {
            if !self.out.state.tables.contains_key(id) {
                log_held(id);
                let at = (self.out.state.position_of(id), bound);
                let first =
                    (self.tables).record_for_locked(id, unknown, at, policies.reads_rows(id));
                self.out.state.update(id, |record| *record = first);
            }
        }
        if std::mem::replace(&mut self.unknown, UnknownTable::Added) == UnknownTable::Inherited {
            tracing::info!("No table has a record, so their existing rows are taken as sent.");
        }
        for (id, error) in self.quarantine.errors() {
            let event = Event::Quarantined(error, self.out.position());
            self.out.state.apply(&id, event);
        }
        // A table whose values choose its topics can have written to any.
        if !self.aborted.is_empty() {
            for table in self.tables.iter() {
                if self.has_trait(table.id(), |it| it.has_varying_topics)? {
                    self.aborted.insert(table.id().clone());
                }
            }
        }
        for id in std::mem::take(&mut self.aborted) {
            let detail = "its topic had an open transaction without a marker, which may have been a committed one (KAFKA-20734)";
            let after = self.out.state.position_of(&id).commit();
            (changes.findings).push(Finding::new(&id, Reason::LostMarker, detail, after));
        }
        let responded = self.respond(&changes.findings, up_to);
        if !changes.announcements.is_empty() {
            let announcements = self.schema_changes(changes.announcements);
            self.out.channel.send(Message::Announce(announcements))?;
            self.out.save()?;
        }
        responded?;
        self.end_work_on_dropped_tables()?;

        let is_sweep = self.idle.is_sweep_due() && !self.is_between_rounds || !self.is_polling();
        let findings =
            (self.detector(bound)).find_gaps(connection, |_| is_sweep, NewestCommits::default())?;
        if std::mem::take(&mut self.begins_at_head) {
            for finding in findings {
                finding.apply(Response::Warn, up_to, &self.tables, &mut self.out.state);
            }
        } else {
            self.respond_and_save(&findings, up_to)?;
        }
        if !self.is_between_rounds {
            self.idle.note_round(is_sweep && self.is_polling());
        }
        Ok(())
    }

    pub(super) fn schema_changes(
        &self,
        changes: impl IntoIterator<Item = (usize, SchemaChangeKind)>,
    ) -> Vec<(usize, SchemaChange)> {
        let change = |kind| SchemaChange {
            kind,
            commit: self.out.position().commit(),
            snapshot: None,
            time_ns: now_ns(),
        };
        (changes.into_iter().map(|(slot, kind)| (slot, change(kind)))).collect()
    }

    pub(super) fn respond(&mut self, findings: &[Finding], up_to: Lsn) -> Result<()> {
        let policies = Policies {
            settings: &self.settings,
            takes_snapshot: self.takes_snapshot(),
        };
        let findings = &*self.with_old_topics(findings, policies);
        let is_gap = |finding: &&Finding| match policies.response(finding, &self.out.state) {
            Response::Stop | Response::Report => true,
            _ => finding.cause.reason.is_loss(),
        };
        self.monitor
            .count_gaps(findings.iter().filter(is_gap).count());
        let outcome = policies.respond(findings, up_to, &self.tables, &mut self.out.state);
        for finding in findings {
            self.restart_work_on(&finding.table);
        }
        outcome
    }

    /// A snapshot would leave the deleted rows of a table that has come back in its topic.
    fn with_old_topics(&self, findings: &[Finding], policies: Policies<'_>) -> Vec<Finding> {
        let is_new = |it: &&Finding| policies.response(it, &self.out.state) == Response::Snapshot;
        let slot = |it: &Finding| Some(self.tables.get(&it.table)?.slot);
        let new = Vec::from_iter(findings.iter().filter(is_new).filter_map(slot));
        let mut findings = findings.to_vec();
        if new.is_empty() || self.prints_until_idle.is_some() {
            return findings;
        }
        // A new table is found only once, so an error must not end this. A repair is right for any.
        let sources = self.tables.all_sources();
        let old = match with_records(&self.settings, &sources, &new, &self.shutdown) {
            Err(error) if error.is_permanent() && !error.is_login_refused() => Vec::new(),
            old => old.unwrap_or(new),
        };
        for finding in &mut findings {
            if slot(finding).is_some_and(|slot| old.contains(&slot)) && is_new(&&*finding) {
                let detail = "it is new to the connector, and its topic is not empty";
                finding.cause = Cause::new(Reason::NotCaptured, detail, finding.cause.after);
            }
        }
        findings
    }

    /// A stop must not lose what the same check has noted of other tables.
    fn respond_and_save(&mut self, findings: &[Finding], up_to: Lsn) -> Result<()> {
        let outcome = self.respond(findings, up_to);
        if outcome.is_err() {
            self.out.save()?;
        }
        outcome
    }

    pub(super) fn restart_work_on(&mut self, id: &TableId) {
        if let Some(slot) = self.tables.get(id).map(|entry| entry.slot) {
            self.restart_work(slot);
        }
    }

    /// Whatever has been read of the table, apart from its changes and a snapshot, may be out of date.
    fn restart_work(&mut self, slot: usize) {
        self.background.restart(slot);
        self.unlogged.restart(slot);
        self.signals.drop_chunks_of(slot);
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
