//! All that a connector needs to continue.

use std::collections::BTreeMap;
use std::sync::Arc;

use db2stream_model::{Lsn, Position, TableId};

use crate::{Event, Offset, TableRecord};

pub type TableRecords = BTreeMap<TableId, TableRecord>;

/// Where the two parts cannot be stored at once, `tables` goes first: it may be newer than the
/// offset, but never older.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub offset: Offset,
    /// Empty when the offset was not written by db2stream.
    pub tables: Arc<TableRecords>,
}

impl Checkpoint {
    /// Where the table's changes go on.
    pub fn position_of(&self, id: &TableId) -> Position {
        let behind = self.tables.get(id).and_then(|record| record.behind);
        behind.unwrap_or(self.offset.position)
    }

    /// No change before this is unsent, in any table.
    pub fn oldest_position(&self) -> Position {
        let behind = self.tables.values().filter_map(|record| record.behind);
        behind.fold(self.offset.position, Position::min)
    }

    pub fn apply(&mut self, id: &TableId, event: Event) {
        self.update(id, |record| record.apply(event));
    }

    /// [`Self::update`] for what every batch changes, without copying the record.
    pub fn note_last_row(&mut self, id: &TableId, commit: Lsn) {
        if let Some(record) = Arc::make_mut(&mut self.tables).get_mut(id) {
            record.last_row = Some(commit);
        }
    }

    /// The map is shared with earlier checkpoints, so it is copied only for a real change.
    pub fn update(&mut self, id: &TableId, change: impl FnOnce(&mut TableRecord)) {
        let old = self.tables.get(id);
        let mut new = old.cloned().unwrap_or_default();
        change(&mut new);
        if old != Some(&new) {
            let tables = Arc::make_mut(&mut self.tables);
            match tables.get_mut(id) {
                Some(record) => *record = new,
                None => drop(tables.insert(id.clone(), new)),
            }
        }
    }
}

impl From<Offset> for Checkpoint {
    fn from(offset: Offset) -> Self {
        Self {
            offset,
            tables: Arc::default(),
        }
    }
}
