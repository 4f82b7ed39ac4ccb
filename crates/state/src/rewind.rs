//! Going back to send changes again, after older records may have landed behind newer ones.

use db2stream_model::Position;

use crate::{Checkpoint, Event, Offset, SnapshotCause, SnapshotState};

impl Checkpoint {
    /// Makes every change from `position` on due again. Nothing moves forward.
    pub fn rewind(&mut self, position: Position) {
        let position = match position {
            Position::AfterChange { commit, .. } => Position::BeforeCommit(commit),
            whole => whole,
        };
        let is_moved = position < self.offset.position;
        if is_moved {
            self.offset = Offset {
                snapshot: (self.offset.snapshot).filter(|it| *it != SnapshotState::Completed),
                signals: self.offset.signals.take(),
                quiet: (self.offset.quiet).filter(|it| Position::AfterCommit(*it) < position),
                ..Offset::at(position)
            };
        }
        self.update_all(|_, record| {
            if is_moved && matches!(record.state.snapshot(), Some((SnapshotCause::Start(_), _))) {
                record.apply(Event::SnapshotEnded);
            }
            if record.behind.map_or(is_moved, |behind| position < behind) {
                record.behind = record.behind.map(|_| position);
                // Both hold only for the position at which they were set.
                (record.floor, record.known_rows) = Default::default();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use db2stream_model::{Lsn, TableId};

    use super::*;

    #[test]
    fn only_what_is_past_the_position_goes_back_and_loses_its_floor() {
        let after = |commit| Position::AfterCommit(Lsn::new(commit));
        let mut checkpoint = Checkpoint::from(Offset::at(after(9)));
        let tables = [("STREAMS", None), ("LATER", Some(7)), ("EARLIER", Some(2))];
        for (name, behind) in tables {
            checkpoint.update(&TableId::new("S", name), |record| {
                (record.behind, record.floor) = (behind.map(after), Some(Lsn::new(1)));
            });
        }
        let before = checkpoint.clone();
        checkpoint.rewind(after(10));
        assert_eq!(checkpoint, before);

        checkpoint.rewind(after(5));
        let outcome = tables.map(|(name, _)| {
            let id = TableId::new("S", name);
            (
                checkpoint.position_of(&id),
                checkpoint.tables[&id].floor.is_some(),
            )
        });
        assert_eq!(
            outcome,
            [(after(5), false), (after(5), false), (after(2), true)]
        );
    }
}
