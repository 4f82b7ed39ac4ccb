use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{KeyRange, Lsn, Offset, Position, TableId};

/// What is remembered of a table across restarts, to notice gaps and schema changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// The snapshot that is reading the table, and how far it has come.
    pub snapshot: Option<(SnapshotCause, Arc<TableProgress>)>,
    pub parked: Option<Arc<Parking>>,
}

impl TableMemory {
    /// Where the table's own changes go on, when the connector is at `position`.
    pub fn position(&self, position: Position) -> Position {
        self.parked
            .as_ref()
            .map_or(position, |parked| parked.position)
    }
}

/// A table in quarantine stays behind the offset, with a position of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parking {
    pub position: Position,
    /// The error and its remedy.
    pub cause: String,
}

/// Which snapshot a table's progress belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotCause {
    /// The one that the connector started with, at this commit.
    Start(Lsn),
    /// One that heals a gap in this table. It is owed until it completes.
    Gap,
}

/// What a snapshot has sent of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableProgress {
    /// A digest of the columns and the statement with which the table was read.
    pub shape: u64,
    /// The key that `remaining` speaks of, as ORDER BY lists it. Empty for a table in one scan.
    pub order: String,
    pub rows: u64,
    /// The keys that are not sent, in order.
    pub remaining: Vec<KeyRange>,
}

impl TableProgress {
    pub fn has_begun(&self) -> bool {
        *self != Self::default()
    }
}

/// Nothing is sent.
impl Default for TableProgress {
    fn default() -> Self {
        Self {
            shape: 0,
            order: String::new(),
            rows: 0,
            remaining: vec![KeyRange::default()],
        }
    }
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

impl Checkpoint {
    pub fn parked(&self) -> impl Iterator<Item = (&TableId, &Parking)> {
        (self.tables.iter()).filter_map(|(id, memory)| Some((id, memory.parked.as_deref()?)))
    }

    /// Nothing before this is owed for any table, parked or not.
    pub fn oldest_position(&self) -> Position {
        let parked = self.parked().map(|(_, parking)| parking.position);
        parked.fold(self.offset.position, Position::min)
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
