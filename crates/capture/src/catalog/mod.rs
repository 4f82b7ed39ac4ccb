//! The captured tables, kept in step with the catalog and the register.

mod added_columns;
mod control_tables;
mod key_formats;
mod load;
mod locked;
mod mirrored_ddl;
mod recent;
mod register;
mod table;
mod warnings;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_config::{ConnectorSettings, TableFilter};
use db2stream_db2::replication::Registration;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Error, Result, TableId};
use db2stream_state::TableRecords;

pub(crate) use control_tables::{
    ControlReader, ControlTable, ControlTables, OptionalTable, if_allowed,
};
use key_formats::KeyFormats;
pub use table::CapturedTable;

use crate::gaps::Reinits;

const INDEX_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// So that constant DDL does not hold up the changes.
const MOST_RELOADS: usize = 3;

/// A table's index here is its slot, which it keeps for the life of this.
pub struct CapturedTables {
    filter: TableFilter,
    formats: KeyFormats,
    entries: Vec<CapturedTable>,
    slots: HashMap<TableId, usize>,
    /// Registered tables that the filter leaves out, so that its patterns run once for each.
    excluded: HashSet<TableId>,
    /// Tables that are not even loaded, because of an error of theirs.
    unloaded: BTreeSet<TableId>,
    has_listed_tables: bool,
    redefined: BTreeSet<usize>,
    /// When the keys that rest on an index were last seen to have one.
    indexes_checked: Instant,
    pub(crate) reader: ControlReader,
    pub(crate) reinits: Reinits,
    /// The last reading.
    pub(crate) control: Arc<ControlTables>,
    /// The reading that the tables were loaded by.
    loaded_by: Arc<ControlTables>,
}

impl CapturedTables {
    pub fn new(settings: &ConnectorSettings, unloaded: impl IntoIterator<Item = TableId>) -> Self {
        Self {
            filter: settings.tables.clone(),
            formats: KeyFormats::new(settings),
            entries: Vec::new(),
            slots: HashMap::new(),
            excluded: HashSet::new(),
            unloaded: unloaded.into_iter().collect(),
            has_listed_tables: false,
            redefined: BTreeSet::new(),
            indexes_checked: Instant::now(),
            reader: ControlReader::new(settings),
            reinits: Reinits::default(),
            control: Arc::default(),
            loaded_by: Arc::default(),
        }
    }

    /// By slot, dropped tables included.
    pub fn entries(&self) -> &[CapturedTable] {
        &self.entries
    }

    /// The tables that exist.
    pub fn iter(&self) -> impl Iterator<Item = &CapturedTable> {
        self.entries.iter().filter(|entry| !entry.is_dropped)
    }

    /// The same, with their slots.
    pub fn sources(&self) -> impl Iterator<Item = (usize, &SourceTable)> {
        self.iter().map(|entry| (entry.slot, &entry.source))
    }

    /// By slot, dropped tables included.
    pub fn all_sources(&self) -> Vec<SourceTable> {
        self.entries.iter().map(|it| it.source.clone()).collect()
    }

    pub fn get(&self, id: &TableId) -> Option<&CapturedTable> {
        self.entries.get(*self.slots.get(id)?)
    }

    pub fn unloaded(&self) -> &BTreeSet<TableId> {
        &self.unloaded
    }

    /// Has the next refresh load them.
    pub fn retry_unloaded(&mut self) {
        self.unloaded.clear();
        self.has_listed_tables = false;
    }

    /// Every registration, also of tables that are not included or not loaded.
    pub fn registrations(&self) -> impl Iterator<Item = &Registration> {
        self.control.registrations.values()
    }

    pub(crate) fn is_included(&self, id: &TableId) -> Result<bool> {
        self.filter.includes(id)
    }

    /// The slots that are new or have a new definition since the last call.
    pub fn take_redefined(&mut self) -> BTreeSet<usize> {
        std::mem::take(&mut self.redefined)
    }

    /// Whether open DDL puts its table among the [locked](Self::locked) ones. Otherwise it is waited for.
    pub fn pass_locks(&mut self, passes: bool) {
        self.reader.register.passes_locks = passes;
    }

    /// The tables with uncommitted DDL. They are neither loaded nor checked, and must not be read.
    pub fn locked(&self) -> &BTreeSet<TableId> {
        &self.reader.register.locked
    }

    /// Whether the table is locked, or its DDL was found committed only after the last refresh.
    pub fn awaits_refresh(&self, id: &TableId) -> bool {
        let [then, now] = [&self.loaded_by, &self.control].map(|it| it.registrations.get(id));
        self.locked().contains(id) || then.map(Registration::shape) != now.map(Registration::shape)
    }

    /// Probes every table after a lock timeout, and says whether a further one is locked.
    pub fn find_locks(
        &mut self,
        connection: &mut Connection,
        records: &TableRecords,
    ) -> Result<bool> {
        if !self.reader.register.passes_locks {
            return Ok(false);
        }
        let before = self.locked().clone();
        let all = self.control.registrations.keys().chain(records.keys());
        self.read_and_probe(connection, all.cloned().collect())?;
        Ok(!self.locked().is_subset(&before))
    }

    pub fn read_control_tables(&mut self, connection: &mut Connection) -> Result<()> {
        self.read_and_probe(connection, BTreeSet::new())
    }

    fn read_and_probe(
        &mut self,
        connection: &mut Connection,
        ids: BTreeSet<TableId>,
    ) -> Result<()> {
        let before = self.locked().clone();
        let read = self.reader.read(connection, &self.control, ids);
        // A table without a registration is found only in the list of all.
        if (before.difference(self.locked())).any(|id| !self.slots.contains_key(id)) {
            self.has_listed_tables = false;
        }
        self.control = Arc::new(read?);
        Ok(())
    }

    /// Whether a table has been altered, dropped or registered since the last refresh began.
    pub fn has_changed(&mut self, connection: &mut Connection) -> Result<bool> {
        self.read_control_tables(connection)?;
        Ok(!self.control.has_shape_of(&self.loaded_by))
    }

    /// Whether one control table still says what it said at the last refresh.
    pub(crate) fn confirm(
        &mut self,
        connection: &mut Connection,
        one: ControlTable,
    ) -> Result<bool> {
        Ok(self.reader.confirms(connection, &self.loaded_by, one)?
            && self.keys_without_index(connection)?.is_empty())
    }

    /// The tables whose record key has lost its unique index. DROP INDEX need not move ALTER_TIME.
    fn keys_without_index(&mut self, connection: &mut Connection) -> Result<Vec<TableId>> {
        if self.indexes_checked.elapsed() < INDEX_CHECK_INTERVAL {
            return Ok(Vec::new());
        }
        let mut lost = Vec::from_iter(self.iter().filter(|it| it.is_keyed_by_index()));
        if !lost.is_empty() {
            let indexes = self.reader.control.unique_indexes(connection)?;
            lost.retain(|entry| {
                let is_in_key =
                    |it: &Vec<String>| it.iter().all(|it| entry.key.columns.contains(it));
                !indexes
                    .get(entry.id())
                    .is_some_and(|own| own.values().any(is_in_key))
            });
        }
        let lost = Vec::from_iter(lost.iter().map(|entry| entry.id().clone()));
        if lost.is_empty() {
            self.indexes_checked = Instant::now();
        }
        Ok(lost)
    }

    /// Takes on new tables, and reloads those whose registration or definition has changed.
    /// Unless `reads_all`, the other control tables are read only if the register has changed.
    pub fn refresh(
        &mut self,
        connection: &mut Connection,
        records: &TableRecords,
        reads_all: bool,
    ) -> Result<()> {
        if reads_all || !self.read_hints(connection, None)? {
            self.read_control_tables(connection)?;
        }
        self.load_changed(connection, records, false)?;
        // New columns with the alter time from before them would later look like a second ALTER.
        for _ in 0..MOST_RELOADS {
            if self.redefined.is_empty() {
                break;
            }
            let has_changed = self.has_changed(connection)?;
            self.load_changed(connection, records, false)?;
            if !has_changed {
                break;
            }
        }
        Ok(())
    }

    /// Loads every table that can be loaded, and returns the errors of the others. If the register
    /// may not be read, `needs_register` decides between an error and no registrations.
    pub fn refresh_past_errors(
        &mut self,
        connection: &mut Connection,
        records: &TableRecords,
        needs_register: bool,
    ) -> Result<Vec<Error>> {
        match self.read_control_tables(connection) {
            Err(error) if needs_register || !error.is_off_limits() => return Err(error),
            _ => {}
        }
        self.load_changed(connection, records, true)
    }
}
