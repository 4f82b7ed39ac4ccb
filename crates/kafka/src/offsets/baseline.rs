//! Works out which records turn the stored checkpoint into a new one.

use std::sync::Arc;

use db2stream_model::{Record, TableId};
use db2stream_state::format::key::Keys;
use db2stream_state::format::{offset, table};
use db2stream_state::{Checkpoint, Offset, TableRecords};

/// A record for the offsets topic. Without a value it is a tombstone.
pub(crate) struct Update {
    pub(super) key: String,
    pub(super) value: Option<String>,
}

impl Update {
    pub fn record<'a>(&'a self, topic: &'a str) -> Record<'a> {
        Record {
            topic,
            partition: None,
            key: Some(self.key.as_bytes()),
            value: self.value.as_deref().map(str::as_bytes),
            headers: &[],
        }
    }
}

/// Outside a transaction, `tables` must be acknowledged before `offset` is sent.
pub(crate) struct Updates {
    pub tables: Vec<Update>,
    pub offset: Option<Update>,
}

/// What the connector's keys hold once every update made so far has arrived.
pub(crate) struct Baseline {
    pub topic: String,
    pub(super) keys: Keys,
    /// `None` unless db2stream wrote it.
    pub(super) offset: Option<Offset>,
    pub(super) tables: Arc<TableRecords>,
    /// Tables with a record that does not count, such as one from before Debezium last ran.
    pub(super) stale: Vec<TableId>,
}

impl Baseline {
    pub fn advance(&mut self, checkpoint: &Checkpoint) -> Updates {
        let is_new = self.offset.as_ref() != Some(&checkpoint.offset);
        self.offset = Some(checkpoint.offset.clone());
        Updates {
            tables: self.advance_tables(&checkpoint.tables),
            offset: is_new.then(|| Update {
                key: self.keys.offset(),
                value: Some(offset::encode(&checkpoint.offset)),
            }),
        }
    }

    pub(super) fn advance_tables(&mut self, tables: &Arc<TableRecords>) -> Vec<Update> {
        if Arc::ptr_eq(&self.tables, tables) && self.stale.is_empty() {
            return Vec::new();
        }
        let old = std::mem::replace(&mut self.tables, Arc::clone(tables));
        let stale = std::mem::take(&mut self.stale);
        let changed = tables
            .iter()
            .filter(|(table, record)| old.get(table) != Some(record));
        let removed = old
            .keys()
            .chain(&stale)
            .filter(|table| !tables.contains_key(table));
        (changed.map(|(table, record)| (table, Some(table::encode(record)))))
            .chain(removed.map(|table| (table, None)))
            .map(|(table, value)| Update {
                key: self.keys.table(table),
                value,
            })
            .collect()
    }
}
