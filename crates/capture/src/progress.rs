//! A snapshot's progress in the checkpoint, and when it stops counting.
//!
//! Progress says that rows need not be read again. That holds only while every change to them since
//! their reading is still to be streamed, so a gap drops it, in the same record that takes note of
//! the gap. A new snapshot drops it too, and that is stored before the offset says that one runs.

use std::sync::Arc;

use db2stream_model::{ChangeBatch, ChangeSink, Result, SnapshotCause, TableMemory, TableProgress};

use crate::Capture;
use crate::watch::Watch;

impl Capture {
    /// How far this snapshot has come with a table.
    pub fn progress(&self, slot: usize, cause: SnapshotCause) -> Option<&TableProgress> {
        let id = &self.roster.entries.get(slot)?.source.table.id;
        let (owner, progress) = self.guard.watch.memories.get(id)?.snapshot.as_ref()?;
        (*owner == cause).then_some(progress)
    }

    /// Hands on a snapshot's rows, with a checkpoint that records them.
    pub fn advance_snapshot(
        &mut self,
        slot: usize,
        rows: &mut ChangeBatch,
        (cause, progress): (SnapshotCause, TableProgress),
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        if let Some(entry) = self.roster.entries.get(slot) {
            let record =
                |memory: &mut TableMemory| memory.snapshot = Some((cause, Arc::new(progress)));
            self.guard.watch.update(&entry.source.table.id, record);
        }
        self.hand_on_in_place(rows, outlet)
    }

    /// Turns the tables' gaps into snapshots that are owed, so that a further gap is noticed and
    /// starts them over. The checkpoint must be stored before any progress: a restart from an older
    /// position would replay changes from before the gap over the rows.
    pub fn begin_repair(&mut self, slots: &[usize], outlet: &mut impl ChangeSink) -> Result<()> {
        let watch = &mut self.guard.watch;
        for entry in slots
            .iter()
            .filter_map(|&slot| self.roster.entries.get(slot))
        {
            let id = &entry.source.table.id;
            if watch.memories.get(id).is_some_and(|memory| memory.has_gap) {
                watch.start_afresh(entry, &self.guard.evidence);
                watch.update(id, |memory| {
                    memory.snapshot = Some((SnapshotCause::Gap, Arc::default()))
                });
            }
        }
        self.hand_on_in_place(&mut ChangeBatch::default(), outlet)
    }

    /// Hands on a checkpoint that declares these tables whole. Their rows must have been handed on.
    pub fn mark_repaired(&mut self, slots: &[usize], outlet: &mut impl ChangeSink) -> Result<()> {
        for entry in slots
            .iter()
            .filter_map(|&slot| self.roster.entries.get(slot))
        {
            self.guard
                .watch
                .update(&entry.source.table.id, |memory| memory.snapshot = None);
        }
        self.hand_on_in_place(&mut ChangeBatch::default(), outlet)
    }

    /// Drops the progress of the snapshot that a connector started with, once that is over.
    pub fn forget_progress(&mut self, outlet: &mut impl ChangeSink) -> Result<()> {
        self.guard.watch.forget_progress();
        self.hand_on_in_place(&mut ChangeBatch::default(), outlet)
    }

    fn hand_on_in_place(
        &mut self,
        rows: &mut ChangeBatch,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        let offset = self.guard.checkpoint.offset.clone();
        self.guard.hand_on(rows, offset, outlet)
    }
}

impl Watch {
    pub(crate) fn forget_progress(&mut self) {
        for (id, memory) in self.memories.clone().iter() {
            if matches!(memory.snapshot, Some((SnapshotCause::Start(_), _))) {
                self.update(id, |memory| memory.snapshot = None);
            }
        }
    }
}
