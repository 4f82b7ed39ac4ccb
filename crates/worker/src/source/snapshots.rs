//! The snapshot that a connector starts with, and those that heal gaps.

use db2stream_capture::Capture;
use db2stream_config::SnapshotMode;
use db2stream_db2::Connection;
use db2stream_model::{Lsn, Outlet, Result, SchemaChange, SchemaChangeKind, SnapshotState, now_ns};
use db2stream_snapshot::{Snapshot, Start};

use super::Source;

impl Source {
    /// The snapshot that a connector starts with.
    pub(super) fn snapshot(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
    ) -> Result<()> {
        let bound = self.bound(connection)?;
        if let Some(lost) = capture.prepare_snapshot(connection, bound, &mut self.upstream)? {
            tracing::warn!(
                "There is a gap after {lost}, where the unfinished snapshot began, so it starts over at commit {}. \
                 Rows that it had sent and that were deleted in the gap stay in Kafka.",
                bound.commit
            );
        }
        let commit = capture.position().commit();
        let with_rows = self.task.start == Start::Snapshot;
        if with_rows {
            capture.mark_snapshot(SnapshotState::Running, &mut self.upstream)?;
            tracing::info!("Taking a snapshot at commit {commit}.");
        }
        let snapshot = Snapshot::of(&self.settings, capture.tables(), commit)?;
        snapshot.announce(with_rows, &mut self.upstream)?;
        if with_rows {
            snapshot.read(connection, &mut self.upstream)?;
        }
        // Debezium announces the tables that a snapshot leaves out when streaming begins.
        let others = creations(
            capture
                .registered()
                .filter(|slot| !snapshot.contains(*slot)),
            commit,
        );
        if self.settings.snapshot.mode != SnapshotMode::InitialOnly {
            self.upstream.announce(others)?;
        }
        capture.mark_snapshot(SnapshotState::Completed, &mut self.upstream)
    }

    /// Snapshots the tables that have a gap. All that their CD tables still held has gone before.
    pub(super) fn repair(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
    ) -> Result<()> {
        let slots = capture.tables_to_repair();
        if slots.is_empty() {
            return Ok(());
        }
        let affected = || capture.tables().filter(|(slot, _)| slots.contains(slot));
        let snapshot = Snapshot::of(&self.settings, affected(), capture.position().commit())?;
        for (_, source) in affected().filter(|(slot, _)| !snapshot.contains(*slot)) {
            tracing::warn!(
                "{} gets no snapshot, because snapshot.include.collection.list leaves it out.",
                source.table.id
            );
        }
        snapshot.read(connection, &mut self.upstream)?;
        capture.mark_repaired(&slots, &mut self.upstream)
    }
}

pub(super) fn creations(
    slots: impl Iterator<Item = usize>,
    commit: Lsn,
) -> Vec<(usize, SchemaChange)> {
    slots
        .map(|slot| {
            (
                slot,
                SchemaChange {
                    kind: SchemaChangeKind::Create,
                    commit,
                    snapshot: None,
                    time_ns: now_ns(),
                },
            )
        })
        .collect()
}
