//! Quarantine: tables that stay behind the offset, each with a position of its own.
//!
//! A *parked* table has that position in its memory. One that is also *held* is left alone by this
//! [`Capture`]; any other is replayed by the next poll, and is parked no more when it has caught up.
//! For gap checks a parked table is like a connector that was stopped at its position.

use std::sync::Arc;

use db2stream_db2::Connection;
use db2stream_model::{
    ChangeSink, Checkpoint, Lsn, Parking, Position, Result, SnapshotCause, TableId,
};

use crate::Capture;
use crate::watch::Watch;

/// Why a table is left alone.
#[derive(Clone, Debug)]
pub struct Hold {
    pub cause: String,
    /// The others get a snapshot without it.
    pub misses_snapshot: bool,
}

/// Which tables a window reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Those that the offset speaks for.
    Main,
    /// These slots, which are parked at one position.
    Replay { slots: Vec<usize>, from: Position },
}

impl Capture {
    /// Parks the table where it stands, and leaves it alone. This must precede any reading.
    pub fn hold(&mut self, table: &TableId, hold: Hold) {
        self.roster.held.insert(table.clone());
        self.guard.watch.holds.push((table.clone(), hold));
    }

    /// The tables that are left alone.
    pub fn held_tables(&self) -> impl Iterator<Item = &TableId> {
        self.roster.held.iter()
    }

    /// The last checkpoint that was handed on.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.guard.checkpoint
    }

    /// Like [`Self::look_around`], for commands that a faulty table must not stand in the way of.
    pub(crate) fn look_past_faulty_tables(
        &mut self,
        connection: &mut Connection,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        while let Err(error) = self.look_around(connection, outlet) {
            match error.table() {
                Some(id) if self.roster.held.insert(id.clone()) => {
                    tracing::warn!(
                        "{id} is checked for gaps only when it is next read, because {error}"
                    );
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    /// The parked tables that are furthest behind, of those that are not held.
    pub(crate) fn next_replay(&self) -> Option<Lane> {
        let entries = self.roster.entries.iter().enumerate();
        let parked: Vec<(usize, Position)> = entries
            .filter_map(|(slot, entry)| {
                Some((
                    slot,
                    self.guard.watch.parking(&entry.source.table.id)?.position,
                ))
            })
            .collect();
        let from = parked.iter().map(|(_, position)| *position).min()?;
        let furthest = parked.iter().filter(|(_, position)| *position == from);
        Some(Lane::Replay {
            slots: furthest.map(|(slot, _)| *slot).collect(),
            from,
        })
    }
}

impl Watch {
    pub(crate) fn parking(&self, id: &TableId) -> Option<&Parking> {
        self.memories.get(id)?.parked.as_deref()
    }

    pub(crate) fn has_parked_tables(&self) -> bool {
        self.memories.values().any(|memory| memory.parked.is_some())
    }

    /// A table that was parked already keeps its position.
    pub(crate) fn park(&mut self, id: &TableId, hold: Hold, position: Position) {
        self.update(id, |memory| {
            memory.parked = Some(Arc::new(Parking {
                position: memory.position(position),
                cause: hold.cause,
            }));
            if hold.misses_snapshot {
                let progress = match memory.snapshot.take() {
                    Some((SnapshotCause::Start(commit), _)) if commit != position.commit() => None,
                    snapshot => snapshot.map(|(_, progress)| progress),
                };
                memory.snapshot = Some((SnapshotCause::Gap, progress.unwrap_or_default()));
            }
        });
    }

    /// Records how far a replay has come; `None` when it has caught up.
    pub(crate) fn advance_parked(&mut self, id: &TableId, position: Option<Position>) {
        self.update(id, |memory| {
            let moved = memory.parked.take().zip(position);
            memory.parked = moved.map(|(parking, position)| {
                Arc::new(Parking {
                    position,
                    cause: parking.cause.clone(),
                })
            });
        });
    }

    /// After a restore, a parked position is from a log that no longer exists.
    pub(crate) fn rewind_parked(&mut self, restored_to: Lsn) {
        for (id, memory) in self.memories.clone().iter() {
            if let Some(parking) = &memory.parked {
                let position = parking.position.min(Position::AfterCommit(restored_to));
                self.advance_parked(id, Some(position));
                self.mark_gap(id);
            }
        }
    }
}
