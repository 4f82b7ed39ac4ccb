//! Applies the rules to every table, with what its CD table still holds.

use std::collections::BTreeSet;

use db2stream_config::{ConnectorSettings, FormatSettings};
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, CommitSearch, Registration};
use db2stream_model::{Lsn, Result, TableId};
use db2stream_state::{Cause, Checkpoint, Event, Reason, TableRecord, TableState};

use super::finding::Finding;
use super::newest_commits::NewestCommits;
use super::rules::{self, Facts, Gap, why_not_captured};
use crate::catalog::{CapturedTable, CapturedTables, if_allowed};

/// One check of a checkpoint, by the control tables as `tables` last read them.
pub struct GapDetector<'a> {
    pub(super) tables: &'a mut CapturedTables,
    pub(super) checkpoint: &'a mut Checkpoint,
    /// `None` until Capture has run.
    pub(super) bound: Option<Bound>,
    pub(super) has_key_schema: bool,
    control_schema: &'a str,
}

impl<'a> GapDetector<'a> {
    pub fn new(
        settings: &'a ConnectorSettings,
        tables: &'a mut CapturedTables,
        checkpoint: &'a mut Checkpoint,
        bound: Option<Bound>,
    ) -> Self {
        let has_schema = |format: &FormatSettings| format.key_converter.has_schema();
        Self {
            has_key_schema: settings.formats().any(has_schema),
            control_schema: &settings.capture.control_schema,
            tables,
            checkpoint,
            bound,
        }
    }

    /// A finding for every table if the database is behind the offset, so that its coming changes
    /// would be taken for old ones.
    pub fn find_restore(&self) -> Option<Vec<Finding>> {
        let position = self.checkpoint.offset.position;
        let bound = (self.bound).filter(|bound| bound.commit < position.commit())?;
        let detail = format!(
            "the connector's position is {position}, but Capture's is only {}. The database was restored to an \
             earlier state, or is another one",
            bound.commit
        );
        let finding = |id| Finding::new(id, Reason::Restored, &*detail, bound.commit);
        let loaded = self.tables.iter().map(CapturedTable::id);
        let all = BTreeSet::from_iter(self.checkpoint.tables.keys().chain(loaded));
        Some(all.into_iter().map(finding).collect())
    }

    /// Finds the tables of which anything past their position may have vanished, and notes those
    /// that Capture has stopped recording. `is_due` says which slots' CD tables to look into in any
    /// case, unless `newest` has the answer.
    pub fn find_gaps(
        &mut self,
        connection: &mut Connection,
        is_due: impl Fn(usize) -> bool,
        newest: NewestCommits,
    ) -> Result<Vec<Finding>> {
        let mut gaps = self.check(connection, &is_due, newest)?;
        // Pruning may have run since the control tables were read, and then they explain the rows.
        if (gaps.iter()).any(|(_, gap)| {
            self.tables.control.is_partial
                || matches!(
                    gap,
                    Gap::Emptied { .. } | Gap::Rewound { .. } | Gap::NewestMissing { .. }
                )
        }) {
            self.tables.read_control_tables(connection)?;
            gaps = self.check(connection, &is_due, NewestCommits::default())?;
        }
        let findings = gaps
            .into_iter()
            .map(|(id, gap)| self.finding(connection, &id, gap));
        findings.collect()
    }

    fn finding(
        &mut self,
        connection: &mut Connection,
        id: &TableId,
        mut gap: Gap,
    ) -> Result<Finding> {
        let after = self.checkpoint.position_of(id).commit();
        gap = match (gap, self.bound) {
            (gap @ (Gap::Pruned { oldest } | Gap::Restarted { oldest }), Some(bound)) => {
                (self.explain_by_signals(connection, id, (after, oldest), bound)?).unwrap_or(gap)
            }
            (Gap::NewestMissing { newest }, Some(bound)) => {
                let is_own = self.was_own_commit(connection, id, newest, bound)?;
                match (
                    is_own,
                    self.may_be_set_by_reinit(connection, newest, bound)?,
                ) {
                    (true, false) => Gap::Emptied { last_row: newest },
                    (false, true) => Gap::SetByReinit { newest },
                    _ => Gap::NewestMissing { newest },
                }
            }
            (gap, _) => gap,
        };
        let mut finding = Finding::new(id, gap.reason(), gap.to_string(), after);
        match gap {
            Gap::Resumed(cause) => (finding.cause, finding.is_resumption) = (cause, true),
            Gap::MayBePruned { .. } => finding.is_inferred = true,
            Gap::StartedAgain { oldest } => finding.emptied_to = Some(oldest),
            Gap::Emptied { .. } | Gap::NewestMissing { .. } | Gap::SetByReinit { .. } => {
                let registration = self.tables.control.registrations.get(id);
                finding.emptied_to = registration.and_then(|it| it.newest);
            }
            _ => {}
        }
        Ok(finding)
    }

    /// What has moved CD_OLD_SYNCHPOINT, if that was a CAPSTART.
    fn explain_by_signals(
        &self,
        connection: &mut Connection,
        id: &TableId,
        (after, oldest): (Lsn, Lsn),
        bound: Bound,
    ) -> Result<Option<Gap>> {
        let reader = &self.tables.reader;
        let signals = if_allowed(reader.control.starts_and_stops(connection, after, bound))?;
        let is_signalled = signals.contains(&(oldest, true));
        let was_stopped = signals
            .iter()
            .any(|&(at, is_start)| !is_start && at <= oldest);
        if is_signalled && !was_stopped && reader.register.was_set_while_active(id, oldest) {
            return Ok(Some(Gap::StartedAgain { oldest }));
        }
        let is_start = is_signalled || if_allowed(reader.control.is_capstart(connection, oldest))?;
        Ok(is_start.then_some(Gap::Restarted { oldest }))
    }

    /// Whether the commit has had rows in some CD table, and no other than this table's can have held them.
    fn was_own_commit(
        &self,
        connection: &mut Connection,
        id: &TableId,
        commit: Lsn,
        bound: Bound,
    ) -> Result<bool> {
        let control = &self.tables.control;
        let mut others = Vec::from_iter(control.registrations.values());
        others.retain(|it| it.source != *id && !it.is_view());
        // A view has the commit from a table beneath it.
        if let Some(own) = control.registrations.get(id) {
            for part in &own.view_parts {
                others.retain(|it| it.source != part.base.source || it.newest != Some(commit));
            }
        }
        if !self.tables.are_hints_kept(&self.checkpoint.tables, true)
            || others.iter().any(|it| it.newest == Some(commit))
            || self.newest_unit(connection, commit, bound)? != Some(commit)
        {
            return Ok(false);
        }
        for other in others.iter().filter(|it| it.newest > Some(commit)) {
            let is_whole = control.floor(&other.source) < Some(commit)
                && !self.tables.locked().contains(&other.source);
            match self
                .tables
                .get(&other.source)
                .and_then(CapturedTable::change_table)
            {
                Some(table)
                    if is_whole
                        && table.newest_up_to(connection, commit, bound)? != Some(commit) => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The newest commit up to this one that has a row in IBMSNAP_UOW.
    fn newest_unit(
        &self,
        connection: &mut Connection,
        up_to: Lsn,
        bound: Bound,
    ) -> Result<Option<Lsn>> {
        let search = CommitSearch::new(self.control_schema, bound);
        Ok(if_allowed(search.last_up_to(connection, up_to))?.map(|it| it.commit))
    }

    fn check(
        &mut self,
        connection: &mut Connection,
        is_due: impl Fn(usize) -> bool,
        mut newest: NewestCommits,
    ) -> Result<Vec<(TableId, Gap)>> {
        let Some(bound) = self.bound else {
            return Ok(Vec::new());
        };
        self.note_stopped_tables();
        newest.leave_out(|slot| (self.tables.locked()).contains(self.tables.entries()[slot].id()));
        let (control, checkpoint) = (&self.tables.control, &*self.checkpoint);
        // The registrations of quiet tables have not been read again.
        let watched = (control.is_partial).then(|| self.tables.watched_slots(&checkpoint.tables));
        let is_watched = |slot| watched.as_ref().is_none_or(|it| it.contains(&slot));
        let has_quiet = (0..self.tables.entries().len()).any(|it| is_due(it) && !is_watched(it));
        let newest_is_kept = self.tables.are_hints_kept(&checkpoint.tables, has_quiet);
        let facts = |entry: &CapturedTable| {
            let record = checkpoint.tables.get(entry.id())?;
            let facts = Facts {
                position: record.position(&checkpoint.offset),
                polled_to: record.behind.unwrap_or(checkpoint.offset.position),
                bound: bound.commit,
                registration: control.registrations.get(entry.id())?,
                first_captured: control.first_captured,
                prune_point: control.prune_points.of(entry.id()),
                newest_is_kept,
                is_due: is_due(entry.slot),
            };
            Some((record, facts))
        };
        let all: Vec<(&CapturedTable, (&TableRecord, Facts<'_>))> = (self.tables.iter())
            .filter(|entry| is_watched(entry.slot) || is_due(entry.slot))
            .filter(|entry| !self.tables.locked().contains(entry.id()))
            .filter_map(|entry| Some((entry, facts(entry)?)))
            .collect();
        let asked = all.iter().filter_map(|(entry, (record, facts))| {
            let may_be_pruned = |point: Lsn| facts.position.precedes(point);
            let is_asked = (facts.is_due || facts.prune_point.is_some_and(may_be_pruned))
                && !matches!(record.state.last(), TableState::NotCaptured(_));
            let change_table = entry.change_table().filter(|_| is_asked)?;
            Some((entry.slot, change_table, facts.position.commit()))
        });
        newest.fetch(connection, asked, bound)?;
        // Of a table with no row up to its position, the rules ask about CD_NEW_SYNCHPOINT next.
        let asked_next = all.iter().filter_map(|(entry, (_, facts))| {
            let is_due = |hint: &Lsn| facts.position.precedes(*hint) && *hint <= bound.commit;
            let has_none = newest.get(entry.slot, facts.position.commit()) == Some(None);
            let table = entry.change_table().filter(|_| has_none)?;
            Some((entry.slot, table, facts.registration.newest.filter(is_due)?))
        });
        let mut up_to_hints = newest.without_answers();
        up_to_hints.fetch(connection, asked_next, bound)?;
        let known = |slot, commit| (newest.get(slot, commit)).or(up_to_hints.get(slot, commit));
        let (mut gaps, mut last_rows, mut hint_trails) = (Vec::new(), Vec::new(), None);
        let mut prunable = Vec::new();
        for (entry, (record, facts)) in all {
            let prune_point = |it: &Registration| control.prune_points.of(&it.change_table);
            let judge = |connection: &mut Connection, facts: Facts<'_>| -> Result<_> {
                let mut newest_up_to = |part: usize, commit| match entry.parts.get(part) {
                    _ if part == 0
                        && let Some(known) = known(entry.slot, commit) =>
                    {
                        Ok(known)
                    }
                    Some(part) => part.newest_up_to(connection, commit, bound),
                    None => Ok(None),
                };
                let mut last_row = record.last_row;
                let gap = match facts.registration.view_parts.len() {
                    2.. => rules::judge_join(facts, record, prune_point, newest_up_to)?,
                    _ => rules::judge(facts, record, &mut last_row, |commit| {
                        newest_up_to(0, commit)
                    })?,
                };
                Ok((gap, last_row))
            };
            let (mut gap, last_row) = judge(connection, facts)?;
            // CD_NEW_SYNCHPOINT may have vouched for a table whose last row is gone, and have frozen at that row.
            if gap.is_none() && newest_is_kept && last_row < record.last_row {
                if hint_trails.is_none() {
                    let hints = control.registrations.values().filter_map(|it| it.newest);
                    let unit = self.newest_unit(connection, bound.commit, bound)?;
                    let is_unsent = unit.is_some_and(|it| facts.position.precedes(it));
                    hint_trails = Some(is_unsent && unit > hints.max());
                }
                if hint_trails == Some(true) {
                    let newest_is_kept = false;
                    gap = judge(
                        connection,
                        Facts {
                            newest_is_kept,
                            ..facts
                        },
                    )?
                    .0;
                }
            }
            if gap.is_none() {
                let inferred = rules::judge_during_pruning(facts, record);
                prunable.extend(inferred.map(|gap| (entry.id().clone(), gap)));
            }
            match gap {
                // The next refresh loads it, and notes that it may wait for a reinit.
                Some(Gap::Resumed(_)) if !entry.is_capturing() => {}
                Some(gap) => gaps.push((entry.id().clone(), gap)),
                None if last_row != record.last_row => last_rows.push((entry.id(), last_row)),
                None => {}
            }
        }
        if (gaps.iter()).any(|(_, gap)| matches!(gap, Gap::PrunedForSubscribers { .. })) {
            gaps.extend(prunable);
            gaps.extend(self.prunable_unread_tables());
        }
        for (id, last_row) in last_rows {
            (self.checkpoint).update(id, |record| record.last_row = last_row);
        }
        Ok(gaps)
    }

    /// By the time that a locked table or one in quarantine is read again, no table may show the pruning.
    fn prunable_unread_tables(&self) -> impl Iterator<Item = (TableId, Gap)> {
        let unread = self.tables.locked().union(self.tables.unloaded());
        unread.filter_map(|id| {
            let record = self.checkpoint.tables.get(id)?;
            let position = record.position(&self.checkpoint.offset);
            let prune_point = self.tables.control.prune_points.of(id);
            let gap = rules::judge_unread_during_pruning(position, prune_point, record)?;
            Some((id.clone(), gap))
        })
    }

    /// This includes tables in quarantine, since nothing shows it once they are recorded again.
    fn note_stopped_tables(&mut self) {
        let records = self.checkpoint.tables.iter();
        let read = records.filter(|(_, it)| !(it.is_quiet && self.tables.control.is_partial));
        let stopped = read.filter_map(|(id, record)| {
            let detail = why_not_captured(self.tables.control.registrations.get(id))?;
            let after = record.position(&self.checkpoint.offset).commit();
            let is_known = matches!(record.state.last(), TableState::NotCaptured(_))
                || self.tables.locked().contains(id);
            (!is_known).then(|| (id.clone(), Cause::new(Reason::NotCaptured, detail, after)))
        });
        for (id, cause) in Vec::from_iter(stopped) {
            self.checkpoint.apply(&id, Event::CaptureStopped(cause));
        }
    }
}
