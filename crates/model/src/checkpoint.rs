use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Lsn, Offset, TableId};

/// What is remembered of a table across restarts, to notice gaps and schema changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableMemory {
    /// A digest of the definition that was last announced.
    pub definition: u64,
    /// Whether the table had a registration when it was last seen.
    pub registered: bool,
    /// When its CD table was created, in the server's nanoseconds. `None` until it was captured.
    pub change_table_created: Option<i64>,
    /// The newest commit, up to the position, that the CD table was seen to hold.
    pub last_row: Option<Lsn>,
    /// Pruning up to here is no gap: it came before the table's snapshot or its first sighting.
    pub floor: Option<Lsn>,
    /// Changes were missed, and no snapshot has made up for them yet.
    pub has_gap: bool,
}

pub type TableMemories = BTreeMap<TableId, TableMemory>;

/// All that a connector needs to continue.
///
/// Where the two parts cannot be stored at once, `tables` goes first: it may be newer than the
/// offset, but never older.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub offset: Offset,
    /// Empty when the offset was not written by db2stream.
    pub tables: Arc<TableMemories>,
}

impl From<Offset> for Checkpoint {
    fn from(offset: Offset) -> Self {
        Self {
            offset,
            tables: Arc::default(),
        }
    }
}
