//! The rows of one read, what later changes do to them, and the compact form in which they wait.

use std::collections::HashMap;

use db2stream_db2::SourceTable;
use db2stream_model::{ChangeBatch, Operation, Row, Rows, Targets};

/// In the compact form, a cell's length is one byte, or this and then a whole `usize`.
const LONG_CELL: u8 = u8::MAX;

/// How a table's changes are matched with its rows.
pub(super) struct Matching {
    /// The number of the table's columns.
    pub width: usize,
    /// The columns that say which row a change is about.
    identity: Vec<usize>,
    /// The columns that tell rows of one identity apart.
    image: Vec<usize>,
    pub keeps_changed_rows: bool,
}

#[derive(Default)]
pub struct Window {
    /// Those that were read, and then newer values for some of them.
    rows: Rows,
    states: Vec<RowState>,
}

struct RowState {
    /// Where its values are.
    index: usize,
    /// Those that are still to get the row.
    targets: Targets,
    /// Whether the values are those of a change.
    is_changed: bool,
}

impl Matching {
    pub(super) fn new(source: &SourceTable, keeps_changed_rows: bool) -> Self {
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
        Self {
            width: table.columns.len(),
            identity,
            image,
            keeps_changed_rows,
        }
    }

    /// Spells the row's identity into `key`.
    pub(super) fn identify<'k>(&self, row: Row<'_>, key: &'k mut Vec<u8>) -> &'k [u8] {
        key.clear();
        (self.identity.iter()).for_each(|&column| pack_cell(row.raw(column), key));
        key
    }

    pub(super) fn pack(&self, row: Row<'_>, targets: Targets, is_changed: bool, out: &mut Vec<u8>) {
        out.extend(targets.0.to_le_bytes());
        out.push(is_changed.into());
        (0..self.width).for_each(|column| pack_cell(row.raw(column), out));
    }
}

/// The row that a change takes away, and the one that it leaves.
pub(super) fn images(operation: Operation<Row<'_>>) -> [Option<Row<'_>>; 2] {
    match operation {
        Operation::Read { after, .. } | Operation::Create { after } => [None, Some(after)],
        Operation::Update {
            before,
            after,
            old_key_taken,
        } => [before.filter(|_| !old_key_taken), Some(after)],
        Operation::Delete { before } => [Some(before), None],
    }
}

impl Window {
    /// `None` unless the bytes are whole rows from [`Matching::pack`].
    pub(super) fn unpack(matching: &Matching, mut bytes: &[u8]) -> Option<Self> {
        let mut window = Self::default();
        while !bytes.is_empty() {
            let targets = Targets(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?));
            let is_changed = *bytes.split_off_first()? != 0;
            for _ in 0..matching.width {
                let length = match *bytes.split_off_first()? {
                    LONG_CELL => {
                        usize::from_le_bytes(*bytes.split_off(..size_of::<usize>())?.first_chunk()?)
                    }
                    short => short.into(),
                };
                window.rows.push_raw(bytes.split_off(..length)?);
            }
            window.states.push(RowState {
                index: window.rows.finish_row(),
                targets,
                is_changed,
            });
        }
        Some(window)
    }

    pub(super) fn pack(&self, matching: &Matching) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.rows.byte_size());
        for state in &self.states {
            let row = self.rows.row(state.index);
            matching.pack(row, state.targets, state.is_changed, &mut bytes);
        }
        bytes
    }

    /// Takes changes that were sent after the rows were read. That includes those from before an
    /// opening watermark: Db2 logs a commit a moment before readers see it.
    pub(super) fn apply(&mut self, matching: &Matching, changes: &ChangeBatch) {
        if changes.is_empty() {
            return;
        }
        // Only the identities that have changed are indexed, which are mostly few.
        let (mut places, mut key) = (HashMap::<_, Vec<usize>>::new(), Vec::new());
        for row in (changes.iter()).flat_map(|it| images(it.operation).into_iter().flatten()) {
            places.insert(matching.identify(row, &mut key).to_vec(), Vec::new());
        }
        for (place, state) in self.states.iter().enumerate() {
            let identity = matching.identify(self.rows.row(state.index), &mut key);
            places
                .get_mut(identity)
                .into_iter()
                .for_each(|it| it.push(place));
        }
        let mut find = |window: &Self, row: Row<'_>| match places
            .get(matching.identify(row, &mut key))?
            .as_slice()
        {
            [only] => Some(*only),
            several => several.iter().copied().find(|&place| {
                let state = &window.states[place];
                !state.targets.is_empty()
                    && !state.is_changed
                    && window.rows.row(state.index).agrees(row, &matching.image)
            }),
        };
        for change in changes.iter() {
            let [gone, present] = images(change.operation);
            if let Some(place) = gone.and_then(|row| find(self, row)) {
                let state = &mut self.states[place];
                state.targets = state.targets & !change.targets;
            }
            let Some((place, row)) = present.and_then(|row| Some((find(self, row)?, row))) else {
                continue;
            };
            // One update can come as several changes, and a target that the row leaves gets a delete.
            let state = &mut self.states[place];
            if !std::mem::replace(&mut state.is_changed, true) {
                state.targets = Targets::NONE;
            }
            if matching.keeps_changed_rows {
                state.index = self.rows.push_row(row.cells(0, matching.width));
                state.targets = state.targets | change.targets;
            }
        }
    }

    /// Each row that was read, in order, and the targets that are still to get it.
    pub fn rows(&self) -> impl Iterator<Item = (Row<'_>, Targets)> {
        (self.states.iter()).map(|state| (self.rows.row(state.index), state.targets))
    }
}

#[inline]
fn pack_cell(cell: &[u8], out: &mut Vec<u8>) {
    match u8::try_from(cell.len()) {
        Ok(short) if short != LONG_CELL => out.push(short),
        _ => {
            out.push(LONG_CELL);
            out.extend(cell.len().to_le_bytes());
        }
    }
    out.extend_from_slice(cell);
}
