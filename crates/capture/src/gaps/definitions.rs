//! Tables that are new, altered, dropped or no longer included.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Registration};
use db2stream_model::{Lsn, Result, SchemaChangeKind, TableId};
use db2stream_state::{Cause, ColumnDigest, Event, Reason, TableRecord, TableState};

use super::detector::GapDetector;
use super::finding::Finding;
use super::rules::why_not_captured;
use crate::catalog::{CapturedTable, if_allowed};

/// How a table without a record is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownTable {
    /// Its history starts here: this is a first start.
    Baseline,
    /// Debezium has been reading it, so everything past the offset is due.
    Inherited,
    /// It was created, registered or included since the connector first ran.
    Added,
}

/// What the catalog has brought.
#[derive(Default)]
pub struct CatalogChanges {
    pub announcements: Vec<(usize, SchemaChangeKind)>,
    pub findings: Vec<Finding>,
}

impl GapDetector<'_> {
    /// Brings the records up to date with the tables. The announcements are not returned again.
    /// `reads_rows` says of which tables the existing rows belong in the topic.
    pub fn follow_catalog(
        &mut self,
        connection: &mut Connection,
        unknown: UnknownTable,
        reads_rows: impl Fn(&TableId) -> bool,
    ) -> Result<CatalogChanges> {
        // All that can fail goes first, so that no announcement is lost with it.
        let unread = self.dropped_with_unread_changes(connection)?;
        let inherited_ns = match (unknown, self.bound) {
            (UnknownTable::Inherited, Some(bound)) => self.time_of_offset(connection, bound)?,
            _ => None,
        };
        let has_ddl = self
            .tables
            .iter()
            .any(|it| self.reinit_needed_since(it).is_some());
        self.read_reinits(connection, has_ddl)?;
        self.forget_departed()?;
        let mut changes = CatalogChanges::default();
        let reinitialized = self.find_reinitialized();
        let awaited = self.tables.iter().filter_map(|entry| {
            let since_ns = self.reinit_needed_since(entry)?;
            (!self.is_in_effect(since_ns)).then_some((entry.id(), since_ns))
        });
        let awaited = HashMap::<_, _>::from_iter(awaited);
        let tables = &*self.tables;
        let loaded = tables.entries().iter().map(|it| (it.id(), Some(it)));
        for (id, entry) in loaded.chain(tables.unloaded().iter().map(|id| (id, None))) {
            if tables.locked().contains(id) {
                continue;
            }
            let (after, known) = (
                self.checkpoint.position_of(id),
                self.checkpoint.tables.get(id),
            );
            let mut update = Update {
                id,
                registration: tables.control.registrations.get(id),
                bound: self.bound,
                after: after.commit(),
                reads_rows: &reads_rows,
                changes: &mut changes,
            };
            let mut record = (known.cloned()).unwrap_or_else(|| self.checkpoint.new_record());
            // An earlier release kept no state for a table that had never been captured.
            if record.change_table_created.is_none()
                && *record.state.last() == TableState::Streaming
            {
                let floor =
                    (tables.control.floor(id)).filter(|_| unknown != UnknownTable::Inherited);
                let first_sight = known.is_none().then_some(unknown);
                update.begin(&mut record, first_sight, floor);
                update.find_alter_since(inherited_ns.filter(|_| known.is_none()));
            }
            match entry {
                Some(entry) if !unread.contains(id) => {
                    update.follow(&mut record, entry, unknown, self.has_key_schema);
                }
                Some(entry) if !entry.is_readable => update.find(
                    Reason::Dropped,
                    "it was dropped, and its CD table holds changes that cannot be read without it",
                ),
                _ => {}
            }
            record.awaits_reinit_ns = awaited.get(id).copied().or(record.awaits_reinit_ns);
            if known != Some(&record) {
                Arc::make_mut(&mut self.checkpoint.tables).insert(id.clone(), record);
            }
        }
        changes.findings.extend(reinitialized);
        Ok(changes)
    }

    /// When the offset's commit was made, or the next that is still known, in the server's nanoseconds.
    fn time_of_offset(&self, connection: &mut Connection, bound: Bound) -> Result<Option<i64>> {
        let (control, from) = (
            &self.tables.reader.control,
            self.checkpoint.offset.position.commit(),
        );
        let first = if_allowed(control.commit_times(connection, from, bound, 1))?;
        Ok((first.first()).map(|it| it.time_ns.saturating_add(bound.utc_offset_ns)))
    }

    /// When its CD table was made or altered, or its registration activated, if its record does not know that yet.
    fn reinit_needed_since(&self, entry: &CapturedTable) -> Option<i64> {
        let registration = (entry.registration.as_ref()).filter(|it| it.is_capturing())?;
        let (record, altered_ns) = (
            self.checkpoint.tables.get(entry.id()),
            registration.altered[1],
        );
        match record.map(|record| (record.state.last(), record)) {
            _ if registration.is_view() || entry.is_signal_table => None,
            None => altered_ns,
            Some((TableState::NotCaptured(cause), _)) if cause.reason == Reason::NewTable => {
                altered_ns
            }
            // Nothing tells when STATE was set, so only a reinit from now on is sure to follow that.
            Some((TableState::NotCaptured(_), _)) => self.bound.map(|bound| bound.local_ns()),
            Some((_, record)) => altered_ns.filter(|_| record.altered_ns[1] != altered_ns),
        }
    }

    fn dropped_with_unread_changes(&self, connection: &mut Connection) -> Result<HashSet<TableId>> {
        let mut unread = HashSet::new();
        for entry in self.tables.entries().iter().filter(|it| it.is_dropped) {
            if self.tables.locked().contains(entry.id()) {
                continue;
            }
            let (Some(change_table), Some(bound)) = (entry.change_table(), self.bound) else {
                continue;
            };
            let floor = (self.checkpoint.tables.get(entry.id())).and_then(|record| record.floor);
            let newest = change_table.newest_up_to(connection, bound.commit, bound)?;
            let position = self.checkpoint.position_of(entry.id());
            if newest > floor && newest.is_some_and(|newest| position.precedes(newest)) {
                unread.insert(entry.id().clone());
            }
        }
        Ok(unread)
    }

    /// Forgets the tables that are no longer captured, so that they would return as new ones.
    fn forget_departed(&mut self) -> Result<()> {
        let tables = &*self.tables;
        let is_gone = |id| {
            tables.get(id).is_none()
                && !tables.unloaded().contains(id)
                && !tables.locked().contains(id)
        };
        let records = self.checkpoint.tables.iter();
        let departed = records.filter(|(id, _)| is_gone(*id));
        for (id, record) in Vec::from_iter(departed.map(|(id, it)| (id.clone(), it.clone()))) {
            match (self.tables.is_included(&id)?, record.behind) {
                (false, None) => tracing::info!("{id} is no longer included."),
                (false, Some(position)) => tracing::warn!(
                    "{id} is no longer included, so it leaves quarantine. Its changes after {position} are not sent."
                ),
                (true, _) => tracing::warn!(
                    "{id} was dropped. Its rows stay in Kafka, and changes that were not yet read are gone with its CD table."
                ),
            }
            Arc::make_mut(&mut self.checkpoint.tables).remove(&id);
        }
        Ok(())
    }
}

/// One table's part in following the catalog.
struct Update<'a> {
    id: &'a TableId,
    registration: Option<&'a Registration>,
    bound: Option<Bound>,
    after: Lsn,
    reads_rows: &'a dyn Fn(&TableId) -> bool,
    changes: &'a mut CatalogChanges,
}

impl Update<'_> {
    fn find(&mut self, reason: Reason, detail: impl Into<Arc<str>>) {
        let finding = Finding::new(self.id, reason, detail, self.after);
        self.changes.findings.push(finding);
    }

    /// Debezium's offset has no record by which an ALTER since then would be noticed.
    fn find_alter_since(&mut self, offset_ns: Option<i64>) {
        /// Registering a table alters its new CD table within this time.
        const REGISTERING_NS: i64 = 1_000_000_000;
        if let Some((registration, offset_ns)) = self.registration.zip(offset_ns)
            && let (Some(created_ns), Some(altered_ns)) =
                (registration.change_table_created, registration.altered[1])
            && registration.is_capturing()
            && altered_ns > offset_ns
            && (created_ns < offset_ns || altered_ns.saturating_sub(created_ns) > REGISTERING_NS)
        {
            self.find(
                Reason::Altered,
                "its CD table was altered after Debezium's offset",
            );
        }
    }

    /// Settles from where on the table's changes are due. `first_sight` unless it has a record.
    fn begin(
        &mut self,
        record: &mut TableRecord,
        first_sight: Option<UnknownTable>,
        floor: Option<Lsn>,
    ) {
        let is_added = first_sight == Some(UnknownTable::Added);
        let detail = match (
            why_not_captured(self.registration),
            self.bound.zip(self.registration),
        ) {
            (None, Some((bound, registration))) if first_sight.is_some() => {
                record.change_table_created = registration.change_table_created;
                (record.floor, record.loads_since_ns) = (floor, Some(bound.read_at_ns));
                // The snapshot is followed by changes from before this DDL, which may have made the key.
                record.key_since_ns = (registration.altered[0])
                    .map(|local| local.saturating_sub(bound.utc_offset_ns))
                    .filter(|altered| bound.captured_to_ns.is_some_and(|to| to < *altered))
                    .filter(|_| {
                        (self.reads_rows)(self.id) && first_sight == Some(UnknownTable::Baseline)
                    });
                if is_added {
                    self.find(Reason::NewTable, "it is new");
                }
                return;
            }
            (None, Some(_)) => "Capture did not record it at first".into(),
            (None, None) => "Capture had not run yet".into(),
            (Some(detail), _) => detail,
        };
        let is_new = !(self.reads_rows)(self.id) || is_added && self.registration.is_none();
        let reason = if is_new {
            Reason::NewTable
        } else {
            Reason::NotCaptured
        };
        record.apply(Event::CaptureStopped(Cause::new(
            reason, detail, self.after,
        )));
    }

    fn follow(
        &mut self,
        record: &mut TableRecord,
        entry: &CapturedTable,
        unknown: UnknownTable,
        has_key_schema: bool,
    ) {
        let (id, table) = (self.id, &entry.source.table);
        let registered = entry.registration.is_some() && !entry.is_dropped;
        let is_altered = !entry.is_dropped
            && record.definition != entry.definition
            && record.definition != Default::default()
            && !record.definition.is_of_table(table);
        let kind = match (record.registered, registered) {
            _ if unknown != UnknownTable::Added => None,
            (false, true) => Some(SchemaChangeKind::Create),
            (true, false) => Some(SchemaChangeKind::Drop),
            _ => is_altered.then_some(SchemaChangeKind::Alter),
        };
        if kind == Some(SchemaChangeKind::Drop) && entry.registration.is_none() {
            tracing::warn!(
                "The registration of {id} was removed. Changes that its CD table held and that were not yet read are gone with it."
            );
        }
        (self.changes.announcements).extend(kind.map(|kind| (entry.slot, kind)));
        record.registered = registered;
        if entry.is_dropped {
            return;
        }
        record.definition = entry.definition;
        record.added_columns = entry.added_columns.stored.clone();
        let altered_ns = self.registration.map_or([None; 2], |it| it.altered);
        let has_sent_nothing = matches!(record.state.last(), TableState::NotCaptured(it) if it.reason == Reason::NewTable);
        let Some(key) = record.key.clone().filter(|_| !has_sent_nothing) else {
            (record.key, record.columns) = (Some(entry.key.clone()), entry.columns.clone());
            record.altered_ns = altered_ns;
            return;
        };
        // DDL on a table that is not captured counts once it is.
        if !entry.is_capturing() {
            return;
        }
        let found_before = self.changes.findings.len();
        let (old, new) = (|| key.columns.join(", "), || entry.key.columns.join(", "));
        // A repair finds old keys by decoding them, which another converter cannot.
        if key.differs_in(&entry.key, |it| it.converter) {
            let detail = "key.converter has changed, so its topic would hold rows under two keys. No repair can \
                 delete the old ones: restore the converter, write to another topic, or empty the topic first";
            self.find(Reason::KeySchemaChanged, detail);
        } else if key.has_bytes_of(&entry.key, has_key_schema) {
            if key.differs_in(&entry.key, |it| it.values) {
                let detail =
                    "a changed transform, mode or converter option gives it other keys in Kafka";
                self.find(Reason::KeyChanged, detail);
            } else if key.differs_in(&entry.key, |it| it.schema) {
                let detail =
                    "changed settings give its keys in Kafka the same values under another schema";
                self.find(Reason::KeySchemaChanged, detail);
            } else {
                record.key = Some(entry.key.clone());
            }
        } else if entry.key.columns.is_empty() {
            self.find(
                Reason::KeyDropped,
                format!("it has lost its key ({})", old()),
            );
        } else if key.has_bytes_of(&entry.key, false) {
            let detail = format!(
                "its key ({}) was altered, so that its keys in Kafka have the same values under another schema",
                old()
            );
            self.find(Reason::KeySchemaChanged, detail);
        } else if key.columns == entry.key.columns {
            let detail = format!(
                "its key ({}) was altered, and has other bytes in Kafka now",
                old()
            );
            self.find(Reason::KeyChanged, detail);
        } else {
            let detail = format!("its key has changed from ({}) to ({})", old(), new());
            self.find(Reason::KeyChanged, detail);
        }
        if record.columns != entry.columns
            && let Some(column) = ColumnDigest::find_replaced(&record.columns, &entry.columns)
        {
            let name = &table.columns[column].name;
            let detail = format!("its column {name} was dropped, and another has that name now");
            self.find(Reason::ColumnReplaced, detail);
        } else {
            let may_be_replaced = ColumnDigest::before_dropped(&record.columns, &entry.columns)
                .find(|column| !entry.source.record_key.contains(column));
            if let Some(column) = may_be_replaced {
                let name = &table.columns[column].name;
                let detail = format!(
                    "the column after {name} is gone. If it was renamed to take the place of {name}, the topic has the old values"
                );
                self.find(Reason::AmbiguousDdl, detail);
            }
            record.columns = entry.columns.clone();
        }
        let known_ns = std::mem::replace(&mut record.altered_ns, altered_ns);
        let [source_has_moved, cd_has_moved] =
            [0, 1].map(|at| known_ns[at].is_some() && known_ns[at] != altered_ns[at]);
        // A new registration alters the table too, and is a finding of its own.
        let is_unbroken = !matches!(record.state.last(), TableState::NotCaptured(_))
            && self.registration.and_then(|it| it.change_table_created)
                == record.change_table_created;
        if self.changes.findings.len() > found_before {
            return;
        }
        if source_has_moved && !is_altered && is_unbroken {
            let detail = "it was altered and has the same columns as before, as when one is replaced or a partition is detached";
            self.find(Reason::AmbiguousDdl, detail);
        } else if is_altered || source_has_moved || cd_has_moved {
            self.find(Reason::Altered, "it or its CD table was altered");
        }
    }
}
