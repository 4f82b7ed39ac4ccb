//! What is remembered of each table, held against what the database says now.

use std::fmt::Write;
use std::sync::Arc;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Registration};
use db2stream_model::{
    Code, Error, Lsn, Position, Result, SchemaChangeKind, SnapshotCause, Table, TableId,
    TableMemories, TableMemory,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::evidence::Evidence;
use crate::gap::{self, Facts, Gap};
use crate::parking::Hold;
use crate::roster::{Entry, Roster};
use crate::witnesses::Witnesses;

const CHOICES: &str = "Start once with snapshot.mode=when_needed to snapshot again what is affected (rows deleted in \
    the gap then stay in Kafka), or accept the loss with `db2stream offsets set --accept-gaps`.";

/// What capture does when changes may have been missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnGap {
    Stop,
    /// It goes on with what the CD tables still hold, and lists the table for a new snapshot.
    Snapshot,
}

/// How a table that is not remembered is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stranger {
    /// Its history starts here: this is a first start.
    Baseline,
    /// Debezium has been reading it, so everything past the offset is owed.
    Inherited,
    /// It was created, registered or included since the connector first ran.
    Newcomer,
}

/// The memories as the next checkpoint will carry them.
pub(crate) struct Watch {
    pub memories: Arc<TableMemories>,
    pub on_gap: OnGap,
    /// Tables to park at the next look. Stored any sooner, theirs could be the only memories, and
    /// the other tables would pass for newcomers after a crash.
    pub holds: Vec<(TableId, Hold)>,
    /// How many gaps have been acted on since this was last taken.
    pub gaps_found: usize,
    /// Until the first check, what the CD tables lack is not owed, even if it was deleted by hand.
    pub begins_at_head: bool,
}

impl Watch {
    /// Takes note of tables that are new, registered, removed or altered, and returns what to announce.
    pub(crate) fn notice_changes(
        &mut self,
        roster: &Roster,
        evidence: &Evidence,
        stranger: Stranger,
        position: Position,
    ) -> Vec<(usize, SchemaChangeKind)> {
        for (id, hold) in std::mem::take(&mut self.holds) {
            let mut memory = self.memories.get(&id).cloned().unwrap_or_default();
            self.note_first_capture(&id, &mut memory, evidence, stranger);
            self.remember(&id, memory);
            self.park(&id, hold, position);
        }
        let mut changes = Vec::new();
        for (slot, entry) in roster.entries.iter().enumerate() {
            let id = &entry.source.table.id;
            let old = self.memories.get(id).cloned();
            let mut new = TableMemory {
                definition: entry.definition,
                registered: entry.registration.is_some(),
                ..old.clone().unwrap_or_default()
            };
            self.note_first_capture(id, &mut new, evidence, stranger);
            let kind = match (
                old.as_ref().is_some_and(|old| old.registered),
                new.registered,
            ) {
                _ if stranger != Stranger::Newcomer => None,
                (false, true) => Some(SchemaChangeKind::Create),
                (true, false) => Some(SchemaChangeKind::Drop),
                _ => old
                    .filter(|old| old.definition != new.definition)
                    .map(|_| SchemaChangeKind::Alter),
            };
            if kind == Some(SchemaChangeKind::Drop) {
                tracing::warn!(
                    "The registration of {id} was removed. Changes that its CD table held and that were not yet read are gone with it."
                );
            }
            changes.extend(kind.map(|kind| (slot, kind)));
            self.remember(id, new);
        }
        changes
    }

    /// Settles from where on a table's changes are owed, once Capture records them.
    fn note_first_capture(
        &self,
        id: &TableId,
        memory: &mut TableMemory,
        evidence: &Evidence,
        stranger: Stranger,
    ) {
        let capturing =
            (evidence.registrations.get(id)).filter(|registration| registration.is_capturing());
        let (None, Some(registration)) = (memory.change_table_created, capturing) else {
            return;
        };
        memory.change_table_created = registration.change_table_created;
        memory.floor = evidence
            .floor(id)
            .filter(|_| stranger != Stranger::Inherited);
        // Rows that a snapshot has sent may have changed unseen, so one that is owed starts over.
        let mut owes_snapshot = matches!(memory.snapshot.take(), Some((SnapshotCause::Gap, _)));
        if stranger == Stranger::Newcomer {
            // An owed snapshot and not a gap, so that a real gap before it is still reported.
            memory.has_gap = false;
            owes_snapshot |= self.on_gap == OnGap::Snapshot;
            if !owes_snapshot {
                tracing::warn!(
                    "{id} is captured from now on. Its existing rows are not sent; snapshot.mode=when_needed would send them."
                );
            }
        }
        memory.snapshot = owes_snapshot.then(|| (SnapshotCause::Gap, Arc::default()));
    }

    /// Forgets the tables that are no longer captured, so that they would return as newcomers.
    /// One that was dropped while its CD table may still hold changes is a gap.
    pub(crate) fn let_go(
        &mut self,
        roster: &Roster,
        evidence: &Evidence,
        (position, bound): (Position, Bound),
    ) -> Result<()> {
        let departed: Vec<TableId> = self
            .memories
            .keys()
            .filter(|id| roster.entry(id).is_none() && !roster.held.contains(*id))
            .cloned()
            .collect();
        for id in departed {
            let parked_at = self.parking(&id).map(|parking| parking.position);
            let position = parked_at.unwrap_or(position);
            match evidence.registrations.get(&id) {
                _ if !roster.is_included(&id)? => match parked_at {
                    Some(_) => tracing::warn!(
                        "{id} is no longer included, so it leaves quarantine. Its changes after {position} are not sent."
                    ),
                    None => tracing::info!("{id} is no longer included."),
                },
                Some(registration)
                    if registration
                        .newest
                        .is_none_or(|newest| position.owes(newest)) =>
                {
                    self.settle(&[(id.clone(), Gap::SourceDropped)], position, bound)?;
                }
                Some(_) => tracing::warn!("{id} was dropped. Its rows stay in Kafka."),
                None => tracing::warn!(
                    "{id} was dropped. Its rows stay in Kafka, and changes that were not yet read are gone with its registration."
                ),
            }
            Arc::make_mut(&mut self.memories).remove(&id);
        }
        Ok(())
    }

    /// Finds the tables of which anything past `position` may have vanished.
    /// `is_due` says which slots' CD tables to look at in any case.
    pub(crate) fn check(
        &mut self,
        connection: &mut Connection,
        roster: &Roster,
        evidence: &Evidence,
        (position, bound): (Position, Bound),
        is_due: impl Fn(usize) -> bool,
    ) -> Result<Vec<(TableId, Gap)>> {
        let newest_is_kept = self.newest_is_kept(evidence);
        let asked = (roster.entries.iter().enumerate()).filter_map(|(slot, entry)| {
            let id = &entry.source.table.id;
            let memory = self.memories.get(id).filter(|memory| !memory.has_gap)?;
            let position = memory.position(position);
            let may_be_pruned = |point: &Lsn| position.owes(*point);
            let is_asked = is_due(slot) || evidence.prune_points.get(id).is_some_and(may_be_pruned);
            let stream = entry.stream.as_ref().filter(|_| is_asked)?;
            Some((slot, &stream.change_table, position.commit()))
        });
        let witnesses = Witnesses::gather(connection, &Vec::from_iter(asked), bound)?;
        let mut gaps = Vec::new();
        for (slot, entry) in roster.entries.iter().enumerate() {
            let id = &entry.source.table.id;
            let (Some(mut memory), Some(registration)) = (
                self.memories.get(id).cloned(),
                evidence.registrations.get(id),
            ) else {
                continue;
            };
            let facts = Facts {
                position: memory.position(position),
                registration,
                first_captured: evidence.first_captured,
                prune_point: evidence.prune_points.get(id).copied(),
                newest_is_kept,
                may_be_skipped: entry.may_be_skipped(),
                is_due: is_due(slot),
            };
            let mut newest_up_to = |part, commit| {
                if let (0, Some(newest)) = (part, witnesses.newest_up_to(slot, commit)) {
                    return Ok(newest);
                }
                let mut parts = entry
                    .stream
                    .iter()
                    .flat_map(|stream| stream.change_table.parts());
                (parts.nth(part)).map_or(Ok(None), |part| {
                    part.newest_up_to(connection, commit, bound)
                })
            };
            let prune_point =
                |base: &Registration| evidence.prune_points.get(&base.change_table).copied();
            let gap = match (memory.has_gap, self.on_gap) {
                (false, _) if registration.view_parts.len() > 1 => {
                    gap::judge_join(facts, &memory, prune_point, newest_up_to)?
                }
                (false, _) => gap::judge(facts, &mut memory, |commit| newest_up_to(0, commit))?,
                (true, OnGap::Stop) => Some(Gap::Unrepaired),
                (true, OnGap::Snapshot) => None,
            };
            match gap {
                Some(gap) => gaps.push((id.clone(), gap)),
                None => self.remember(id, memory),
            }
        }
        Ok(gaps)
    }

    /// Like [`Self::check`]. Pruning may have run after `evidence` was read, so rows that are gone
    /// without explanation are judged once more, by what `read_again` says after they went.
    pub(crate) fn find_gaps(
        &mut self,
        connection: &mut Connection,
        (roster, evidence): (&Roster, &Evidence),
        span: (Position, Bound),
        is_due: impl Fn(usize) -> bool,
        read_again: impl FnOnce(&mut Connection) -> Result<Evidence>,
    ) -> Result<Vec<(TableId, Gap)>> {
        if self.begins_at_head {
            for (id, gap) in self.check(connection, roster, evidence, span, |_| true)? {
                (roster.entry(&id)).inspect(|entry| self.accept(entry, evidence, &gap));
            }
            self.begins_at_head = false;
        }
        let mut gaps = self.check(connection, roster, evidence, span, &is_due)?;
        let is_unexplained = |gap: &Gap| matches!(gap, Gap::Emptied { .. });
        if gaps.iter().any(|(_, gap)| is_unexplained(gap)) {
            let later = read_again(connection)?;
            gaps.retain(|(id, gap)| !is_unexplained(gap) || !later.registrations.contains_key(id));
            for (id, gap) in self.check(connection, roster, &later, span, &is_due)? {
                if gaps.iter().all(|(known, _)| *known != id) {
                    gaps.push((id, gap));
                }
            }
        }
        Ok(gaps)
    }

    /// Capture is taken to keep CD_NEW_SYNCHPOINT if some table has one and none trails its rows.
    fn newest_is_kept(&self, evidence: &Evidence) -> bool {
        evidence
            .registrations
            .values()
            .any(|registration| registration.newest.is_some())
            && evidence
                .registrations
                .iter()
                .all(|(id, registration)| registration.newest >= self.last_row(id))
    }

    /// Acts on what [`Self::check`] found.
    pub(crate) fn settle(
        &mut self,
        gaps: &[(TableId, Gap)],
        position: Position,
        bound: Bound,
    ) -> Result<()> {
        self.gaps_found += gaps.len();
        for (id, gap) in gaps {
            let position = self
                .parking(id)
                .map_or(position, |parking| parking.position);
            if self.on_gap == OnGap::Snapshot || gap.is_fleeting() {
                self.mark_gap(id);
            }
            if self.on_gap == OnGap::Snapshot {
                tracing::warn!(
                    "Gap in {id} after {position}: {gap}. It gets a new snapshot once it is being captured. \
                     That cannot show rows that were deleted in the gap, so those stay in Kafka."
                );
            }
        }
        if gaps.is_empty() || self.on_gap == OnGap::Snapshot {
            return Ok(());
        }
        const NAMED: usize = 10;
        let mut named: Vec<String> = gaps
            .iter()
            .take(NAMED)
            .map(|(id, gap)| match self.parking(id) {
                Some(parking) => format!("{id}, which is parked at {}: {gap}", parking.position),
                None => format!("{id}: {gap}"),
            })
            .collect();
        if gaps.len() > NAMED {
            named.push(format!("and {} more tables", gaps.len() - NAMED));
        }
        // A cold start hits every table, whichever shows it first.
        let is_general = gaps
            .iter()
            .any(|(_, gap)| matches!(gap, Gap::ColdStart { .. }));
        let blamed = gaps
            .iter()
            .filter(|_| !is_general)
            .map(|(id, _)| id.clone());
        Err(Error::new(Code::Gap, format!("gap between the connector's position, {position}, and Capture's, {}. Changes may be lost in {}",
                bound.commit,
                named.join("; ")
            ),
            CHOICES,
        ).of_tables(blamed))
    }

    /// The database is behind the offset, so that its coming changes would be taken for old ones.
    pub(crate) fn settle_restore(
        &mut self,
        roster: &Roster,
        position: Position,
        bound: Bound,
    ) -> Result<()> {
        let cause = format!(
            "gap in every table: the connector's position is {position}, but Capture's is only {}. \
             The database was restored to an earlier state, or is another one",
            bound.commit
        );
        self.gaps_found += roster.entries.len();
        if self.on_gap == OnGap::Stop {
            return Err(Error::permanent(
                cause,
                format!("Check database.hostname and database.dbname. {CHOICES}"),
            ));
        }
        tracing::warn!(
            "There is a {cause}. All tables get a new snapshot. Rows that no longer exist stay in Kafka."
        );
        for entry in &roster.entries {
            self.mark_gap(&entry.source.table.id);
        }
        for id in &roster.held {
            self.mark_gap(id);
        }
        self.rewind_parked(bound.commit);
        Ok(())
    }

    /// A snapshot of the table, begun after `evidence` was read, has made up for all before it.
    pub(crate) fn start_afresh(&mut self, entry: &Entry, evidence: &Evidence) {
        let id = &entry.source.table.id;
        let capturing = evidence
            .registrations
            .get(id)
            .filter(|registration| registration.is_capturing());
        self.update(id, |memory| {
            memory.change_table_created =
                capturing.and_then(|registration| registration.change_table_created);
            (memory.floor, memory.has_gap) = (evidence.floor(id), false);
        });
    }

    /// Takes the loss as known, so that it is not reported again.
    pub(crate) fn accept(&mut self, entry: &Entry, evidence: &Evidence, gap: &Gap) {
        let id = &entry.source.table.id;
        self.mark_gap(id);
        self.start_afresh(entry, evidence);
        // No control table tells of rows that were deleted by hand.
        if let (Gap::Emptied { .. }, Some(registration)) = (gap, evidence.registrations.get(id)) {
            self.update(id, |memory| {
                memory.floor = memory.floor.max(registration.newest)
            });
        }
    }

    /// The last row may be among what was lost, so it is a witness no more. Rows that a snapshot
    /// has sent may be out of date. A snapshot that a parked table has missed stays owed, since
    /// accepting the gap does not make up for it.
    pub(crate) fn mark_gap(&mut self, id: &TableId) {
        self.update(id, |memory| {
            let is_owed =
                memory.parked.is_some() && matches!(memory.snapshot, Some((SnapshotCause::Gap, _)));
            memory.snapshot = is_owed.then(|| (SnapshotCause::Gap, Arc::default()));
            (memory.has_gap, memory.last_row) = (true, None);
        });
    }

    pub(crate) fn last_row(&self, id: &TableId) -> Option<Lsn> {
        self.memories.get(id)?.last_row
    }

    pub(crate) fn note_last_row(&mut self, id: &TableId, commit: Lsn) {
        self.update(id, |memory| memory.last_row = Some(commit));
    }

    pub(crate) fn update(&mut self, id: &TableId, change: impl FnOnce(&mut TableMemory)) {
        let mut memory = self.memories.get(id).cloned().unwrap_or_default();
        change(&mut memory);
        self.remember(id, memory);
    }

    /// The map is shared with earlier checkpoints, so it is copied only for a real change.
    fn remember(&mut self, id: &TableId, memory: TableMemory) {
        if self.memories.get(id) != Some(&memory) {
            Arc::make_mut(&mut self.memories).insert(id.clone(), memory);
        }
    }
}

/// A digest of what a schema change event tells. It is stored, so its input must stay as it is.
pub(crate) fn definition_digest(table: &Table) -> u64 {
    let mut text = format!("{:?}", table.key);
    for column in &table.columns {
        let _ = write!(
            text,
            "\n{:?} {} {} {:?} {}",
            column.name, column.data_type, column.nullable, column.default, column.identity
        );
    }
    xxh3_64(text.as_bytes())
}
