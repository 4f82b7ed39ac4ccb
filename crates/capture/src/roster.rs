//! The captured tables, kept in step with the catalog and the register.

use std::collections::{HashMap, HashSet};

use db2stream_config::{ConnectorSettings, FilterSettings, TableFilter};
use db2stream_db2::replication::{ChangeTable, Registration};
use db2stream_db2::{Connection, SourceTable, catalog, qualified, quoted};
use db2stream_model::{ChangeSink, Code, Error, Lsn, Position, Result, TableId};

use crate::evidence::Evidence;
use crate::watch::definition_digest;

/// A table's index here is its slot, which it keeps for the life of the roster.
pub(crate) struct Roster {
    filter: TableFilter,
    pub filters: FilterSettings,
    pub entries: Vec<Entry>,
    slots: HashMap<TableId, usize>,
    /// Registered tables that the filter leaves out, so that its patterns run once for each.
    excluded: HashSet<TableId>,
    /// Tables in quarantine, which are not even loaded.
    pub held: HashSet<TableId>,
    has_listed_tables: bool,
}

pub(crate) struct Entry {
    pub source: SourceTable,
    /// A digest of the table's definition.
    pub definition: u64,
    pub is_signal_table: bool,
    pub registration: Option<Registration>,
    /// `None` without a registration or a CD table.
    pub stream: Option<Stream>,
}

pub(crate) struct Stream {
    pub change_table: ChangeTable,
    /// CD_NEW_SYNCHPOINT when the CD table was last read to its end.
    newest_before: Option<Lsn>,
    newest_is_trusted: bool,
}

impl Entry {
    pub(crate) fn is_capturing(&self) -> bool {
        self.registration
            .as_ref()
            .is_some_and(Registration::is_capturing)
    }

    /// Whether the CD table is left unread while CD_NEW_SYNCHPOINT stands still.
    pub(crate) fn may_be_skipped(&self) -> bool {
        self.stream
            .as_ref()
            .is_some_and(|stream| stream.newest_is_trusted)
    }

    /// Whether the register proves that the CD table has nothing past the position.
    pub(crate) fn is_quiet(&self, position: Position) -> bool {
        let newest = self
            .registration
            .as_ref()
            .and_then(|registration| registration.newest);
        self.may_be_skipped() && newest.is_some_and(|newest| !position.owes(newest))
    }

    /// CD_NEW_SYNCHPOINT earns trust by moving with the table's rows, and loses it by trailing them.
    pub(crate) fn note_read_to_end(&mut self, last_row: Option<Lsn>) {
        let (Some(stream), Some(registration)) = (&mut self.stream, &self.registration) else {
            return;
        };
        let has_moved = std::mem::replace(&mut stream.newest_before, registration.newest)
            != registration.newest;
        // A view does not show every row of its CD tables, so its rows can prove nothing.
        if last_row.is_some() && !registration.is_view() {
            stream.newest_is_trusted =
                registration.newest >= last_row && (has_moved || stream.newest_is_trusted);
        }
    }
}

impl Roster {
    pub(crate) fn new(settings: &ConnectorSettings) -> Self {
        Self {
            filter: settings.tables.clone(),
            filters: settings.filters.clone(),
            entries: Vec::new(),
            slots: HashMap::new(),
            excluded: HashSet::new(),
            held: HashSet::new(),
            has_listed_tables: false,
        }
    }

    pub(crate) fn entry(&self, id: &TableId) -> Option<&Entry> {
        self.entries.get(*self.slots.get(id)?)
    }

    pub(crate) fn is_included(&self, id: &TableId) -> Result<bool> {
        self.filter.includes(id)
    }

    /// Takes on new tables, and reloads those whose registration or definition has changed.
    pub(crate) fn refresh(
        &mut self,
        connection: &mut Connection,
        evidence: &Evidence,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        if !self.has_listed_tables {
            self.list_tables(connection, evidence, outlet)?;
            self.has_listed_tables = true;
        }
        let is_new = |id: &&TableId| !self.slots.contains_key(*id) && !self.excluded.contains(*id);
        let mut new: Vec<&TableId> = evidence.registrations.keys().filter(is_new).collect();
        new.sort();
        for id in new {
            if self.filter.includes(id)? {
                self.load(connection, id, evidence, outlet)?;
            } else {
                self.excluded.insert(id.clone());
            }
        }
        for slot in 0..self.entries.len() {
            let entry = &mut self.entries[slot];
            let registration = evidence.registrations.get(&entry.source.table.id);
            if entry.registration.as_ref().map(Registration::shape)
                == registration.map(Registration::shape)
            {
                entry.registration = registration.cloned();
            } else {
                let id = entry.source.table.id.clone();
                self.load(connection, &id, evidence, outlet)?;
            }
        }
        Ok(())
    }

    /// Tables without a registration count too: as in Debezium, a snapshot reads them.
    fn list_tables(
        &mut self,
        connection: &mut Connection,
        evidence: &Evidence,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        let change_tables: HashSet<&TableId> = evidence
            .registrations
            .values()
            .map(|registration| &registration.change_table)
            .collect();
        let mut all = catalog::tables(connection)?;
        let views = evidence
            .registrations
            .values()
            .filter(|known| known.is_view());
        all.extend(views.map(|view| view.source.clone()));
        let mut included = Vec::new();
        for id in all.iter().filter(|id| !change_tables.contains(id)) {
            if self.filter.includes(id)? {
                included.push(id);
            }
        }
        included.sort();
        self.filter.rows.check_applied(&included)?;
        for id in &included {
            if !self.slots.contains_key(id) {
                self.load(connection, id, evidence, outlet)?;
            }
        }
        let unmatched = self.filter.unmatched_patterns(&all)?;
        let list = if self.filter.include_patterns().is_empty() {
            "exclude"
        } else {
            "include"
        };
        for pattern in &unmatched {
            tracing::warn!(
                "The pattern {pattern:?} of table.{list}.list matches no table. Patterns must match the whole of SCHEMA.TABLE."
            );
        }
        if included.is_empty() && unmatched.is_empty() {
            tracing::warn!(
                "No table is captured. Check the include and exclude lists, and database.dbname."
            );
        }
        Ok(())
    }

    pub(crate) fn load(
        &mut self,
        connection: &mut Connection,
        id: &TableId,
        evidence: &Evidence,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        if self.held.contains(id) {
            return Ok(());
        }
        let slot = self.slots.get(id).copied();
        let known = slot.map(|slot| &self.entries[slot].source);
        // The CD table of a dropped table may still hold changes, which the last definition can read.
        let Some(source) =
            SourceTable::load(connection, id, &self.filter, None)?.or_else(|| known.cloned())
        else {
            return Ok(());
        };
        let registration = evidence.registrations.get(id);
        if registration.is_some_and(Registration::is_view) && source.record_key.is_empty() {
            let remedy = format!(
                "Name the columns that identify its rows, as in message.key.columns={id}:COLUMN, or leave it out with the table lists."
            );
            return Err(
                Error::new(Code::NoKey, format!("the view {id} has no key"), remedy).of_table(id),
            );
        }
        let stream = registration
            .filter(|registration| registration.change_table_created.is_some())
            .map(|registration| Stream::load(connection, registration, &source))
            .transpose()?;
        if known != Some(&source) {
            outlet.define(
                slot.unwrap_or(self.entries.len()),
                &source.table,
                &source.record_key,
            )?;
        }
        let entry = Entry {
            definition: definition_digest(&source.table),
            is_signal_table: self.filter.is_signal_table(id),
            source,
            registration: registration.cloned(),
            stream,
        };
        warn_about(&entry);
        match slot {
            Some(slot) => self.entries[slot] = entry,
            None => {
                self.slots.insert(id.clone(), self.entries.len());
                self.entries.push(entry);
            }
        }
        Ok(())
    }
}

impl Stream {
    fn load(
        connection: &mut Connection,
        registration: &Registration,
        source: &SourceTable,
    ) -> Result<Self> {
        let change_table = ChangeTable::load(connection, registration, source)?;
        Ok(Self {
            change_table,
            newest_before: registration.newest,
            newest_is_trusted: false,
        })
    }
}

/// Says what of a table will not reach Kafka, and how to mend that.
fn warn_about(entry: &Entry) {
    let table = &entry.source.table;
    let id = &table.id;
    let Some(registration) = &entry.registration else {
        let literal = |name: &str| name.replace('\'', "''");
        tracing::warn!(
            "{id} is not registered for capture, so its changes are not streamed. Register it, for example with \
             CALL ASNCDC.ADDTABLE('{}', '{}') and a reinit of Capture, or leave it out with table.exclude.list.",
            literal(&id.schema),
            literal(&id.name)
        );
        return;
    };
    let Registration {
        change_table: cd,
        state,
        state_info,
        ..
    } = registration;
    let Some(Stream { change_table, .. }) = &entry.stream else {
        if registration.is_view() {
            return tracing::warn!(
                "The view {id} is registered, but one of its CD views, or the CD table or the registration of a table beneath \
                 it, does not exist. So its changes are not streamed. Register its tables and then the view again."
            );
        }
        tracing::warn!(
            "{id} is registered, but its CD table {cd} does not exist, so its changes are not streamed. Register it again."
        );
        return;
    };
    if registration.is_view() {
        warn_about_view(registration);
    } else if !registration.is_logged {
        tracing::warn!(
            "{id} lacks DATA CAPTURE CHANGES, so Capture is not recording its changes. Run ALTER TABLE {} DATA CAPTURE CHANGES.",
            qualified(id)
        );
    } else if !registration.is_capturing() {
        tracing::warn!(
            "The registration of {id} is not active (STATE '{state}', STATE_INFO '{state_info}'), so Capture is not recording \
             its changes. Send a CAPSTART signal, or set STATE to 'A' in IBMSNAP_REGISTER and reinit Capture."
        );
    }
    for column in change_table
        .missing_columns
        .iter()
        .map(|&column| &table.columns[column])
    {
        tracing::warn!(
            "Column {} of {id} is not in its CD table, so changes carry null or its default in its place. Run \
             ALTER TABLE {} ADD COLUMN {} {} and reinit Capture, or leave it out with column.exclude.list.",
            column.name,
            qualified(cd),
            quoted(&column.name),
            column.data_type
        );
    }
    if !change_table.flagged_columns.is_empty() && table.key.is_empty() {
        tracing::warn!(
            "The CD table of {id} holds only change flags for large objects, and without a unique key they cannot be \
             looked up. Changes carry unavailable.value.placeholder in their place."
        );
    }
    for key in change_table
        .blind_filters
        .iter()
        .filter(|_| !registration.splits_updates)
    {
        tracing::warn!(
            "The CD table of {id} lacks the old values that the row filter {key} reads. So every update of a row outside \
             the filter sends a delete with the row's key, and a row that enters it comes as an update. Set \
             CHG_UPD_TO_DEL_INS to 'Y' in IBMSNAP_REGISTER and reinit Capture."
        );
    }
    if !registration.splits_updates && !change_table.has_old_key && !registration.is_view() {
        tracing::warn!(
            "The registration of {id} stores an update as one row without the old key, so a key change cannot delete \
             the old key in Kafka. If keys ever change, set CHG_UPD_TO_DEL_INS to 'Y' in IBMSNAP_REGISTER and reinit Capture."
        );
    }
}

fn warn_about_view(view: &Registration) {
    let id = &view.source;
    for base in view.view_parts.iter().map(|part| &part.base) {
        let table = &base.source;
        if !base.is_capturing() {
            tracing::warn!(
                "Capture is not recording the changes of {table}, on which the view {id} rests. That table needs \
                 DATA CAPTURE CHANGES and an active registration."
            );
        }
        if !base.splits_updates {
            tracing::warn!(
                "The registration of {table} stores an update as one row, so a row that an update takes out of the view \
                 {id} gets no delete. Set CHG_UPD_TO_DEL_INS to 'Y' in IBMSNAP_REGISTER and reinit Capture."
            );
        }
    }
    if view.view_parts.len() > 1 {
        tracing::warn!(
            "The view {id} is a join, and its CD views join each change with the other tables as they are now. If both \
             sides of a row are deleted before it is read, that row gets no delete. `db2stream verify --repair` mends that."
        );
    }
}
