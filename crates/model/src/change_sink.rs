use crate::{ChangeBatch, Checkpoint, Lsn, Result, SnapshotMarker, SnapshotNotice, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaChangeKind {
    Create,
    Alter,
    Drop,
}

/// A table's definition is made known, has changed or is withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchemaChange {
    pub kind: SchemaChangeKind,
    pub commit: Lsn,
    /// `None` while streaming.
    pub snapshot: Option<SnapshotMarker>,
    pub time_ns: i64,
}

/// Where snapshot and capture hand their work, in order. Calls block while the next stage is full.
pub trait ChangeSink {
    /// Says which table the changes numbered `slot` belong to from now on, and what its record key is.
    fn define(&mut self, slot: usize, table: &Table, key: &[usize]) -> Result<()>;

    /// Publishes schema changes of tables that are defined.
    fn announce(&mut self, changes: Vec<(usize, SchemaChange)>) -> Result<()>;

    /// Takes the changes and leaves the batch empty. A checkpoint covers all that went before it.
    fn deliver(&mut self, batch: &mut ChangeBatch, checkpoint: Option<Checkpoint>) -> Result<()>;

    /// Publishes a notification, if any channel for them is on.
    fn notify(&mut self, _notice: SnapshotNotice) -> Result<()> {
        Ok(())
    }
}

/// For looking at tables without sending anything.
pub struct NullSink;

impl ChangeSink for NullSink {
    fn define(&mut self, _: usize, _: &Table, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn announce(&mut self, _: Vec<(usize, SchemaChange)>) -> Result<()> {
        Ok(())
    }

    fn deliver(&mut self, _: &mut ChangeBatch, _: Option<Checkpoint>) -> Result<()> {
        Ok(())
    }
}

/// This machine's clock, in nanoseconds since 1970 UTC.
pub fn now_ns() -> i64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    i64::try_from(elapsed.as_nanos()).unwrap_or(i64::MAX)
}
