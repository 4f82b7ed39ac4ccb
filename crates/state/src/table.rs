//! A table's state, and the rest of its stored record.

use std::sync::Arc;

use db2stream_model::{KeyRange, Lsn, Position};

use crate::{AddedColumn, Cause, ColumnDigest, Digest, KnownRows, Offset, RecordKey, Repair};

/// The two states that interrupt another hold the one that follows them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TableState {
    #[default]
    Streaming,
    /// Its registration is inactive or gone. The cause applies once Capture records it again.
    NotCaptured(Cause),
    /// Its topic may differ from it. Its changes still stream.
    Repairing(Repair),
    Snapshotting {
        cause: SnapshotCause,
        progress: Arc<TableProgress>,
        next: Box<TableState>,
    },
    /// An error of its own holds it at its position, until it is resumed and has caught up.
    Quarantined {
        error: Arc<str>,
        next: Box<TableState>,
    },
}

impl TableState {
    pub const NAMES: [&str; 5] = [
        "streaming",
        "not_captured",
        "repairing",
        "snapshotting",
        "quarantined",
    ];

    /// As it is stored and shown.
    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Streaming => 0,
            Self::NotCaptured(_) => 1,
            Self::Repairing(_) => 2,
            Self::Snapshotting { .. } => 3,
            Self::Quarantined { .. } => 4,
        }]
    }

    /// The name of the reason for this state, and its details.
    pub fn reason(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Streaming => None,
            Self::NotCaptured(cause)
            | Self::Repairing(Repair { cause, .. })
            | Self::Snapshotting {
                cause: SnapshotCause::Background(cause),
                ..
            } => Some((cause.reason.name(), &cause.detail)),
            Self::Snapshotting { .. } => Some(("start", "the connector starts with a snapshot")),
            Self::Quarantined { error, .. } => Some(("error", error)),
        }
    }

    /// The state once any quarantine and snapshot are over.
    pub fn last(&self) -> &Self {
        match self {
            Self::Snapshotting { next, .. } | Self::Quarantined { next, .. } => next.last(),
            state => state,
        }
    }

    /// The snapshot that is running or pending, also behind a quarantine.
    pub fn snapshot(&self) -> Option<(&SnapshotCause, &TableProgress)> {
        match self {
            Self::Snapshotting {
                cause, progress, ..
            } => Some((cause, progress)),
            Self::Quarantined { next, .. } => next.snapshot(),
            _ => None,
        }
    }

    pub fn is_quarantined(&self) -> bool {
        matches!(self, Self::Quarantined { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SnapshotCause {
    /// The snapshot that the connector started with, at this commit.
    Start(Lsn),
    /// One that is read while the other tables stream.
    Background(Cause),
}

/// What a snapshot has sent of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableProgress {
    /// A digest of the columns and the statement with which the table was read.
    pub shape: Digest,
    /// The key that `remaining` speaks of, as ORDER BY lists it. Empty for a table in one scan.
    pub order: String,
    pub rows: u64,
    /// The keys that are not sent, in order.
    pub remaining: Vec<KeyRange>,
}

impl TableProgress {
    pub fn has_begun(&self) -> bool {
        self.rows > 0 || self.remaining != [KeyRange::default()]
    }
}

/// Nothing is sent.
impl Default for TableProgress {
    fn default() -> Self {
        Self {
            shape: Digest::default(),
            order: String::new(),
            rows: 0,
            remaining: vec![KeyRange::default()],
        }
    }
}

/// A stretch of the log in which the topic has missed something, or may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub cause: Cause,
    pub up_to: Lsn,
    pub status: GapStatus,
    pub withheld_deletes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapStatus {
    /// The topic differs from the table, or may, until it is repaired on request or this is accepted.
    Open,
    Repaired,
}

impl GapStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Repaired => "repaired",
        }
    }
}

/// All that is stored of a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableRecord {
    pub state: TableState,
    /// Where its changes go on, while that is before the offset.
    pub behind: Option<Position>,
    /// Its CD table is not looked into at every poll, so it is at [`Offset::quiet_position`].
    pub is_quiet: bool,
    /// The last gap, until it is accepted.
    pub gap: Option<Arc<Gap>>,
    /// Its topic may hold deleted rows on purpose, so only a confirmed repair deletes any.
    pub keeps_deleted_rows: bool,
    /// Its topic may hold keys in the bytes of an earlier record key.
    pub has_old_keys: bool,

    /// A digest of the definition that was last announced.
    pub definition: Digest,
    /// When it and its CD table were last altered, in the server's nanoseconds.
    pub altered_ns: [Option<i64>; 2],
    pub columns: Arc<[ColumnDigest]>,
    pub added_columns: Arc<[AddedColumn]>,
    pub key: Option<Arc<RecordKey>>,
    /// Changes from before this time, in UTC, may be from before the key was unique.
    pub key_since_ns: Option<i64>,
    /// Whether it existed and had a registration when it was last seen.
    pub registered: bool,

    /// When its CD table was created, in the server's nanoseconds. `None` until it was captured.
    pub change_table_created: Option<i64>,
    /// Since when its registration or its CD table may be waiting for a reinit, in the server's nanoseconds.
    pub awaits_reinit_ns: Option<i64>,
    /// An update without the old key was sent since the last comparison began.
    pub has_unchecked_updates: bool,
    /// The newest commit, up to its position, that the CD table was seen to hold.
    pub last_row: Option<Lsn>,
    /// Pruning up to here is no gap: a snapshot or a repair covers it, or it was accepted.
    pub floor: Option<Lsn>,
    pub known_rows: KnownRows,
    /// A LOAD that ended before this time, in UTC, is dealt with.
    pub loads_since_ns: Option<i64>,
}

impl TableRecord {
    /// Where the table's changes go on.
    pub fn position(&self, offset: &Offset) -> Position {
        match self.behind {
            Some(behind) => behind,
            None if self.is_quiet => offset.quiet_position(),
            None => offset.position,
        }
    }

    pub fn open_gap(&self) -> Option<&Gap> {
        (self.gap.as_deref()).filter(|gap| gap.status == GapStatus::Open)
    }
}
