//! All that a connector needs to continue.

use std::sync::Arc;

use db2stream_model::{Lsn, Position, TableId};

use crate::{Event, Offset, TableRecord};

/// Every batch makes a new checkpoint, so copies share the records that have not changed.
pub type TableRecords = imbl::OrdMap<TableId, TableRecord>;

/// Where the two parts cannot be stored at once, `tables` goes first: it may be newer than the
/// offset, but never older.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub offset: Offset,
    /// Empty when the offset was not written by db2stream.
    pub tables: Arc<TableRecords>,
}

impl Checkpoint {
    /// Where the table's changes go on.
    pub fn position_of(&self, id: &TableId) -> Position {
        (self.tables.get(id)).map_or(self.offset.quiet_position(), |it| it.position(&self.offset))
    }

    /// No change before this is unsent, in any table.
    pub fn oldest_position(&self) -> Position {
        let behind = self.tables.values().filter_map(|record| record.behind);
        behind.fold(self.offset.quiet_position(), Position::min)
    }

    /// Where quiet tables, or the late changes that a look has found in one, go on before the offset.
    /// It is a whole commit, so that a reader who knows no tables' positions can go on after it.
    pub fn quiet_backlog(&self) -> Option<Lsn> {
        let has_quiet = self.offset.quiet.is_some() || self.tables.values().any(|it| it.is_quiet);
        let is_running =
            |it: &&TableRecord| !it.state.is_quarantined() && it.state.snapshot().is_none();
        let running = self.tables.values().filter(is_running);
        let behind = running.filter_map(|record| record.behind);
        let oldest = behind.fold(self.offset.quiet_position(), Position::min);
        (has_quiet && oldest < self.offset.position).then(|| oldest.last_whole_commit())
    }

    pub fn apply(&mut self, id: &TableId, event: Event) {
        self.update(id, |record| record.apply(event));
    }

    /// [`Self::update`] for what every batch changes, without copying the record.
    pub fn note_last_row(&mut self, id: &TableId, commit: Lsn) {
        if let Some(record) = Arc::make_mut(&mut self.tables).get_mut(id) {
            record.last_row = Some(commit);
        }
    }

    /// The record of a table that nothing has looked into yet.
    pub fn new_record(&self) -> TableRecord {
        TableRecord {
            is_quiet: self.offset.quiet.is_some(),
            ..TableRecord::default()
        }
    }

    pub fn update_all(&mut self, mut change: impl FnMut(&TableId, &mut TableRecord)) {
        let changed = self.tables.iter().map(|(id, record)| {
            let mut record = record.clone();
            change(id, &mut record);
            (id.clone(), record)
        });
        self.tables = Arc::new(changed.collect());
    }

    /// The map is shared with earlier checkpoints, so it is copied only for a real change.
    pub fn update(&mut self, id: &TableId, change: impl FnOnce(&mut TableRecord)) {
        let old = self.tables.get(id);
        let mut new = old.cloned().unwrap_or_else(|| self.new_record());
        change(&mut new);
        // A quiet table that is held waits at its own position.
        if let Some(behind) = new.behind.filter(|_| new.is_quiet) {
            (new.behind, new.is_quiet) = (Some(behind.min(self.offset.quiet_position())), false);
        }
        if old != Some(&new) {
            let tables = Arc::make_mut(&mut self.tables);
            match tables.get_mut(id) {
                Some(record) => *record = new,
                None => drop(tables.insert(id.clone(), new)),
            }
        }
    }
}

impl From<Offset> for Checkpoint {
    fn from(offset: Offset) -> Self {
        Self {
            offset,
            tables: Arc::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quiet_backlog_begins_after_a_whole_commit_and_leaves_quarantine_out() {
        let [quiet, late, broken] = ["QUIET", "LATE", "BROKEN"].map(|it| TableId::new("S", it));
        let mut checkpoint = Checkpoint::from(Offset::at(Position::AfterCommit(Lsn::new(9))));
        checkpoint.update(&quiet, |record| record.is_quiet = true);
        let long_ago = Position::AfterCommit(Lsn::new(1));
        checkpoint.apply(&broken, Event::Quarantined("an error".into(), long_ago));
        assert_eq!(checkpoint.quiet_backlog(), None);
        checkpoint.apply(&late, Event::Held(Position::BeforeCommit(Lsn::new(8))));
        assert_eq!(checkpoint.quiet_backlog(), Some(Lsn::new(7)));
        checkpoint.offset.quiet = Some(Lsn::new(5));
        assert_eq!(checkpoint.quiet_backlog(), Some(Lsn::new(5)));
    }

    #[test]
    fn a_quiet_or_unknown_table_is_held_and_pruned_at_the_quiet_position() {
        let after = |commit| Position::AfterCommit(Lsn::new(commit));
        let ids = ["BUSY", "QUIET", "UNKNOWN"].map(|name| TableId::new("S", name));
        let mut checkpoint = Checkpoint::from(Offset::at(after(9)));
        checkpoint.update(&ids[0], |_| {});
        checkpoint.update(&ids[1], |record| record.is_quiet = true);
        assert_eq!(checkpoint.position_of(&ids[1]), after(9));

        checkpoint.offset.quiet = Some(Lsn::new(5));
        assert_eq!(checkpoint.oldest_position(), after(5));
        let positions = |it: &Checkpoint| ids.each_ref().map(|id| it.position_of(id));
        assert_eq!(positions(&checkpoint), [9, 5, 5].map(after));
        for (to, expected) in [(7, [7, 5, 5]), (3, [3, 3, 3])] {
            let mut rewound = checkpoint.clone();
            rewound.rewind(after(to));
            assert_eq!(positions(&rewound), expected.map(after));
        }

        (ids.iter()).for_each(|id| checkpoint.apply(id, Event::Held(after(9))));
        checkpoint.offset = Offset::at(after(12));
        assert_eq!(positions(&checkpoint), [9, 5, 5].map(after));
    }
}
