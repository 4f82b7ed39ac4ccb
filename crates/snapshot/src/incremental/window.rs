//! A chunk's rows while they wait for their watermark.

use std::collections::HashMap;

use db2stream_db2::SourceTable;
use db2stream_model::{Operation, Row, Rows, Targets};

pub struct Window {
    rows: Rows,
    /// The number of the table's columns. The rows of a filtered table can have a cell more.
    width: usize,
    states: Vec<RowState>,
    /// The columns that say which row a change is about.
    identity: Vec<usize>,
    /// The columns that tell rows of one identity apart.
    image: Vec<usize>,
    by_identity: HashMap<Vec<u8>, Vec<usize>>,
    key: Vec<u8>,
    keeps_changed_rows: bool,
}

struct RowState {
    /// Those that are still to get the row.
    targets: Targets,
    /// The values that go out in place of the chunk's.
    newer: Option<Rows>,
}

impl Window {
    /// With `keeps_changed_rows`, for settings under which a change may get no record of its own, a
    /// changed row goes out with its new values in place of being left out.
    pub fn new(source: &SourceTable, rows: Rows, keeps_changed_rows: bool) -> Self {
        let table = &source.table;
        let image: Vec<usize> = (source.read_columns.iter().copied())
            .filter(|&column| !table.columns[column].data_type.is_large_object())
            .collect();
        let unique_record_key = Some(&source.record_key).filter(|key| table.is_unique(key));
        let identity = (unique_record_key.into_iter())
            .chain([&table.key, &source.record_key])
            .find(|key| !key.is_empty())
            .unwrap_or(&image)
            .clone();
        let mut by_identity = HashMap::<_, Vec<_>>::with_capacity(rows.len());
        for (index, row) in rows.iter().enumerate() {
            let mut key = Vec::new();
            spell(row, &identity, &mut key);
            by_identity.entry(key).or_default().push(index);
        }
        let state = |row| RowState {
            targets: source.targets_of(row).1,
            newer: None,
        };
        Self {
            width: table.columns.len(),
            states: rows.iter().map(state).collect(),
            rows,
            identity,
            image,
            by_identity,
            key: Vec::new(),
            keeps_changed_rows,
        }
    }

    /// Takes every change of the table that is sent after the chunk was read. That includes those
    /// from before the opening watermark: Db2 logs a commit a moment before readers see it.
    pub fn observe(&mut self, operation: Operation<Row<'_>>, targets: Targets) {
        let (gone, present) = match operation {
            Operation::Read { after, .. } | Operation::Create { after } => (None, Some(after)),
            Operation::Update {
                before,
                after,
                old_key_taken,
            } => (before.filter(|_| !old_key_taken), Some(after)),
            Operation::Delete { before } => (Some(before), None),
        };
        if let Some(index) = gone.and_then(|row| self.find(row)) {
            let state = &mut self.states[index];
            state.targets = state.targets & !targets;
        }
        if let Some((index, row)) = present.and_then(|row| Some((self.find(row)?, row))) {
            // One update can come as several changes, and a target that the row leaves gets a delete.
            let state = &mut self.states[index];
            if self.keeps_changed_rows {
                let newer = state.newer.get_or_insert_default();
                if newer.is_empty() {
                    state.targets = Targets::NONE;
                }
                newer.clear();
                newer.push_row(row);
                state.targets = state.targets | targets;
            } else {
                state.targets = Targets::NONE;
            }
        }
    }

    /// The rows to send, in the chunk's order, and for whom.
    pub fn rows(&self) -> impl Iterator<Item = (Row<'_>, Targets)> {
        let rows = self.rows.iter().zip(&self.states);
        rows.filter(|(_, state)| !state.targets.is_empty())
            .map(|(row, state)| {
                let row = state.newer.as_ref().map_or(row, |newer| newer.row(0));
                (row.cells(0, self.width), state.targets)
            })
    }

    fn find(&mut self, row: Row<'_>) -> Option<usize> {
        spell(row, &self.identity, &mut self.key);
        match self.by_identity.get(&self.key)?.as_slice() {
            [only] => Some(*only),
            several => several.iter().copied().find(|&index| {
                let RowState { targets, newer } = &self.states[index];
                !targets.is_empty()
                    && newer.is_none()
                    && self.rows.row(index).agrees(row, &self.image)
            }),
        }
    }
}

fn spell(row: Row<'_>, columns: &[usize], key: &mut Vec<u8>) {
    key.clear();
    for cell in columns.iter().map(|&column| row.raw(column)) {
        key.extend(cell.len().to_le_bytes());
        key.extend(cell);
    }
}

#[cfg(test)]
mod tests {
    use db2stream_model::{Column, DataType, Table, TableId, Value};

    use super::*;

    type Pair = [i64; 2];

    fn rows(pairs: &[Pair]) -> Rows {
        let mut rows = Rows::default();
        for pair in pairs {
            rows.push_values(pair.map(Value::Integer));
        }
        rows
    }

    fn window(key: &[usize], record_key: &[usize], pairs: &[Pair], keeps: bool) -> Window {
        let columns = ["A", "B"].map(|name| Column::new(name, DataType::Integer, false));
        let source = SourceTable {
            table: Table::new(TableId::new("S", "T"), columns.into(), key.into()),
            record_key: record_key.into(),
            read_columns: vec![0, 1],
            row_filter: Default::default(),
            reselected: Vec::new(),
        };
        Window::new(&source, rows(pairs), keeps)
    }

    fn update(window: &mut Window, before: Pair, after: Pair, old_key_taken: bool) {
        let images = rows(&[before, after]);
        window.observe(
            Operation::Update {
                before: Some(images.row(0)),
                after: images.row(1),
                old_key_taken,
            },
            Targets::ALL,
        );
    }

    fn delete(window: &mut Window, before: Pair) {
        let image = rows(&[before]);
        let before = image.row(0);
        window.observe(Operation::Delete { before }, Targets::ALL);
    }

    fn assert_sends(window: &Window, expected: &[Pair]) {
        let text = |row: Row<'_>| format!("{row:?}");
        assert_eq!(
            Vec::from_iter(window.rows().map(|(row, _)| text(row))),
            Vec::from_iter(rows(expected).iter().map(text))
        );
    }

    #[test]
    fn updates_deletes_and_both_keys_of_a_key_change_supersede() {
        let chunk = [[1, 0], [2, 0], [3, 0], [4, 0], [5, 0]];
        let mut window = window(&[0], &[0], &chunk, false);
        update(&mut window, [1, 0], [1, 9], false);
        delete(&mut window, [2, 0]);
        update(&mut window, [3, 0], [4, 7], false);
        assert_sends(&window, &[[5, 0]]);
    }

    #[test]
    fn changes_that_get_no_record_leave_the_newest_rows_also_through_a_key_shift() {
        let mut window = window(&[0], &[0], &[[1, 10], [2, 20], [3, 30]], true);
        update(&mut window, [1, 10], [2, 10], false);
        update(&mut window, [2, 20], [9, 20], true);
        update(&mut window, [3, 30], [3, 31], false);
        assert_sends(&window, &[[2, 10], [3, 31]]);
    }

    #[test]
    fn rows_that_share_a_record_key_do_not_supersede_each_other() {
        let mut keyed = window(&[0], &[1], &[[1, 7], [2, 7]], false);
        delete(&mut keyed, [1, 7]);
        assert_sends(&keyed, &[[2, 7]]);

        let mut keyless = window(&[], &[], &[[1, 7], [1, 7], [1, 8]], false);
        delete(&mut keyless, [1, 7]);
        assert_sends(&keyless, &[[1, 7], [1, 8]]);
    }
}
