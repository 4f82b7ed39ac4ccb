//! The work that signals have asked for and that is not done yet.

use std::collections::BTreeMap;

use db2stream_model::TableId;

/// Part of the offset, so that whatever passes a signal also records what it asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SignalProgress {
    /// In the order of their signals. The first table of the first is being read.
    pub incremental: Vec<SnapshotRequest>,
    /// How far that table has been sent. `None` before its first chunk.
    pub scan: Option<ScanProgress>,
    pub is_paused: bool,
    pub blocking: Vec<SnapshotRequest>,
    pub topic: Option<SignalTopicPosition>,
    /// In the order of their signals.
    pub repairs: Vec<RepairRequest>,
    /// The id of the last repair that has ended. Its sender waits for this.
    pub last_repair: Option<String>,
    /// The id of the last [`Request`] that was applied, so that none is applied twice.
    pub last_request: Option<String>,
}

/// What an operator asks of some tables, through the REST API or the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub id: String,
    pub kind: RequestKind,
    /// Without any, all that the kind of request concerns.
    pub tables: Vec<TableId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    /// Send every row again.
    Snapshot,
    /// Compare with the topic, and send what differs, all deletes included.
    Repair,
    /// Repair the tables that have a gap, which sends any deletes that were withheld.
    Confirm,
    /// Take the topics of the tables that have a gap as they are.
    Accept,
}

impl RequestKind {
    pub const ALL: [Self; 4] = [Self::Snapshot, Self::Repair, Self::Confirm, Self::Accept];

    pub fn name(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Repair => "repair",
            Self::Confirm => "confirm",
            Self::Accept => "accept",
        }
    }
}

/// What is left of one `repair-keys` signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepairRequest {
    /// The signal's id.
    pub id: String,
    /// The table, as the signal names it.
    pub table: String,
    /// The name of a further target; `None` for the table's own topic.
    pub target: Option<String>,
    /// Record keys in their stored spelling.
    pub keys: Vec<String>,
}

/// What is left of one `execute-snapshot` signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotRequest {
    /// The signal's id.
    pub id: String,
    /// Empty in a request taken over from Debezium that stands for all captured tables.
    pub tables: Vec<RequestedTable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestedTable {
    /// `SCHEMA.TABLE`, or the signal's own text if that matched no table.
    pub name: String,
    /// The user's SQL: a search condition, or for a blocking snapshot a whole statement.
    pub filter: Option<String>,
    pub surrogate_key: Option<String>,
}

/// Keys are in their stored spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScanProgress {
    /// The sort keys that the two keys belong to.
    pub order: String,
    /// The last key that is done.
    pub last: String,
    /// The highest key when the scan began. Later rows arrive as changes.
    pub highest: Option<String>,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignalTopicPosition {
    pub topic: String,
    /// The offset of the next signal, by partition.
    pub next: BTreeMap<i32, i64>,
}
