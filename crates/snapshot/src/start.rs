//! What `snapshot.mode` and the stored offset make a connector do first.

use db2stream_config::SnapshotMode;
use db2stream_state::{Offset, SnapshotState};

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
    /// Announce the tables again, and leave the stored offset as it is.
    Recover,
    NoSnapshot,
}

impl Start {
    pub fn reads_rows(self) -> bool {
        matches!(self, Self::Snapshot | Self::CatchUpThenSnapshot)
    }

    pub fn choose(mode: SnapshotMode, stored: Option<&Offset>) -> Self {
        use SnapshotMode::*;
        let is_unfinished =
            stored.is_some_and(|offset| offset.snapshot == Some(SnapshotState::Running));
        let reads_rows = mode.reads_rows();
        if is_unfinished && !reads_rows {
            tracing::warn!(
                "The last snapshot did not finish, and this snapshot.mode leaves it so. Rows that it had not sent stay missing."
            );
        }
        match (mode, stored) {
            (_, Some(offset)) if offset.snapshot == Some(SnapshotState::Signalled) => {
                tracing::warn!(
                    "Debezium stopped inside a signalled snapshot, which cannot be continued, so the tables are read anew. \
                     snapshot.include.collection.list limits which; `db2stream offsets set --to {}` skips this.",
                    offset.position.commit()
                );
                Self::Snapshot
            }
            (Recovery, _) => Self::Recover,
            (NoData, None) => Self::SchemaOnly,
            (ConfigurationBased { data, schema, .. }, _) if schema && !data => match stored {
                None => Self::SchemaOnly,
                Some(_) => Self::Recover,
            },
            _ if !reads_rows => Self::NoSnapshot,
            (_, None) => Self::Snapshot,
            _ if is_unfinished => Self::Snapshot,
            (ConfigurationBased { stream: false, .. }, _) => Self::Snapshot,
            (Always | ConfigurationBased { .. }, _) => Self::CatchUpThenSnapshot,
            (Initial | InitialOnly | WhenNeeded | NoData, _) => Self::NoSnapshot,
        }
    }
}
