use crate::{Lsn, SnapshotMarker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaChangeKind {
    Create,
    Alter,
    Drop,
}

/// A table's definition is created, altered or dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchemaChange {
    pub kind: SchemaChangeKind,
    pub commit: Lsn,
    /// `None` while streaming.
    pub snapshot: Option<SnapshotMarker>,
    pub time_ns: i64,
}

/// This machine's clock, in nanoseconds since 1970 UTC.
#[inline]
pub fn now_ns() -> i64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    i64::try_from(elapsed.as_nanos()).unwrap_or(i64::MAX)
}
