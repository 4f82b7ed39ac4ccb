//! What `snapshot.mode` and the stored offset make a connector do first.

use db2stream_config::SnapshotMode;
use db2stream_model::{Offset, SnapshotState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Announce the tables and read their rows. An unfinished snapshot keeps its position: a new
    /// one would lose the delete of a row that was already sent.
    Snapshot,
    /// Send the changes made while the connector was away, and then take a snapshot. The snapshot
    /// alone could not show deletes.
    CatchUpThenSnapshot,
    /// Announce the tables only.
    SchemaOnly,
    NoSnapshot,
}

impl Start {
    pub fn choose(mode: SnapshotMode, stored: Option<&Offset>) -> Self {
        let is_unfinished =
            stored.is_some_and(|offset| offset.snapshot == Some(SnapshotState::Running));
        match (mode, stored) {
            (_, Some(offset)) if offset.snapshot == Some(SnapshotState::Signalled) => {
                tracing::warn!(
                    "Debezium stopped inside a signalled snapshot, which cannot be continued, so the tables are read anew. \
                     snapshot.include.collection.list limits which; `db2stream offsets set --to {}` skips this.",
                    offset.position.commit()
                );
                Self::Snapshot
            }
            (SnapshotMode::NoData, None) => Self::SchemaOnly,
            (SnapshotMode::NoData, Some(_)) => {
                if is_unfinished {
                    tracing::warn!(
                        "The last snapshot did not finish, and snapshot.mode=no_data leaves it so. Rows that it had not sent stay missing."
                    );
                }
                Self::NoSnapshot
            }
            (_, None) => Self::Snapshot,
            _ if is_unfinished => Self::Snapshot,
            (SnapshotMode::Always, _) => Self::CatchUpThenSnapshot,
            (SnapshotMode::Initial | SnapshotMode::InitialOnly | SnapshotMode::WhenNeeded, _) => {
                Self::NoSnapshot
            }
        }
    }
}
