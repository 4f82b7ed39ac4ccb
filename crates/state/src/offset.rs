//! The offset under Debezium's key.

use std::sync::Arc;

use db2stream_model::{Lsn, Position, TransactionProgress};

use crate::SignalProgress;

/// How far the snapshot that precedes streaming has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotState {
    Running,
    Completed,
    /// Debezium was inside an incremental or a blocking snapshot. Only its offsets say this.
    Signalled,
}

/// What a connector stores to continue from after a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offset {
    pub position: Position,
    /// The INTENTSEQ of the last change sent of the position's commit, and how many CD rows made it
    /// up. Debezium resumes from these, as `change_lsn` and `event_serial_no`.
    pub last_change: Option<(Lsn, u8)>,
    /// The commit up to which quiet tables have been looked into, while that is before `position`.
    pub quiet: Option<Lsn>,
    /// `None` once streaming has moved the position.
    pub snapshot: Option<SnapshotState>,
    pub transaction: Option<TransactionProgress>,
    pub signals: Option<Arc<SignalProgress>>,
}

impl Offset {
    /// A streaming offset that holds nothing but a position.
    pub fn at(position: Position) -> Self {
        Self {
            position,
            last_change: None,
            quiet: None,
            snapshot: None,
            transaction: None,
            signals: None,
        }
    }

    /// Where the changes of quiet tables go on, and those of tables that have no record yet.
    pub fn quiet_position(&self) -> Position {
        (self.quiet).map_or(self.position, |it| {
            self.position.min(Position::AfterCommit(it))
        })
    }
}
