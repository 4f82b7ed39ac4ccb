use std::collections::BTreeMap;

use crate::{Lsn, Row, Rows, Targets};

/// A snapshot row's place in the snapshot, as `source.snapshot` tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotMarker {
    /// Neither a first nor a last row.
    True,
    First,
    FirstInDataCollection,
    LastInDataCollection,
    Last,
    /// Any row of an incremental snapshot.
    Incremental,
}

impl SnapshotMarker {
    /// Debezium's spelling.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "true",
            Self::First => "first",
            Self::FirstInDataCollection => "first_in_data_collection",
            Self::LastInDataCollection => "last_in_data_collection",
            Self::Last => "last",
            Self::Incremental => "incremental",
        }
    }
}

/// What happened to a row. `R` is the row itself, or a reference to where it is kept.
#[derive(Clone, Copy, Debug)]
pub enum Operation<R> {
    /// A snapshot read the row.
    Read {
        after: R,
        marker: SnapshotMarker,
    },
    Create {
        after: R,
    },
    Update {
        /// `None` when the registration keeps no before images.
        before: Option<R>,
        after: R,
        /// The update changes the key, and another row of the same transaction has already taken
        /// the old key. No delete or tombstone may go out for it.
        old_key_taken: bool,
    },
    Delete {
        before: R,
    },
}

impl<R> Operation<R> {
    #[inline]
    pub fn map<S>(self, mut convert: impl FnMut(R) -> S) -> Operation<S> {
        match self {
            Self::Read { after, marker } => Operation::Read {
                after: convert(after),
                marker,
            },
            Self::Create { after } => Operation::Create {
                after: convert(after),
            },
            Self::Update {
                before,
                after,
                old_key_taken,
            } => Operation::Update {
                before: before.map(&mut convert),
                after: convert(after),
                old_key_taken,
            },
            Self::Delete { before } => Operation::Delete {
                before: convert(before),
            },
        }
    }
}

/// One change to one row, or one row of a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct Change<R> {
    /// The number under which the table was defined to whoever reads the change.
    pub table: usize,
    /// The COMMITSEQ; for a snapshot row, the snapshot's position.
    pub commit: Lsn,
    /// The INTENTSEQ of the change's last CD row; `None` for a snapshot row.
    pub intent: Option<Lsn>,
    /// The time of the commit, or of the snapshot's read, in nanoseconds since 1970 UTC.
    pub time_ns: i64,
    pub operation: Operation<R>,
    /// Those whose row filter lets the change through.
    pub targets: Targets,
    /// For the headers that ask for it: two cells of text, the authorization ID and the unit-of-work id.
    pub unit_of_work: Option<R>,
}

impl<R> Change<R> {
    #[inline]
    pub fn map<S>(self, mut convert: impl FnMut(R) -> S) -> Change<S> {
        Change {
            table: self.table,
            commit: self.commit,
            intent: self.intent,
            time_ns: self.time_ns,
            operation: self.operation.map(&mut convert),
            targets: self.targets,
            unit_of_work: self.unit_of_work.map(convert),
        }
    }
}

/// Changes in order, with their rows. It travels between threads and is used again.
#[derive(Debug, Default)]
pub struct ChangeBatch {
    changes: Vec<Change<usize>>,
    rows: Rows,
    /// How many changes were read and left out, and for each table the commit of the last.
    skipped: (usize, BTreeMap<usize, Lsn>),
}

impl ChangeBatch {
    /// Beyond this size a batch is full however few changes it has, so wide rows take no more memory.
    const BYTE_BUDGET: usize = 2 << 20;

    #[inline]
    pub fn push(&mut self, change: Change<Row<'_>>) {
        self.changes.push(change.map(|row| self.rows.push_row(row)));
    }

    /// Notes a change that was read and is not sent. It counts towards a full batch, so that the
    /// position keeps moving, and for [`Self::newest_commits`], so that it is not taken for lost.
    pub fn skip(&mut self, table: usize, commit: Lsn) {
        self.skipped.0 += 1;
        self.skipped.1.insert(table, commit);
    }

    pub fn iter(&self) -> impl Iterator<Item = Change<Row<'_>>> {
        self.changes
            .iter()
            .map(|change| change.map(|index| self.rows.row(index)))
    }

    /// Changes the marker of the snapshot row at `index`.
    pub fn set_marker(&mut self, index: usize, new: SnapshotMarker) {
        let operation = self.changes.get_mut(index).map(|row| &mut row.operation);
        if let Some(Operation::Read { marker, .. }) = operation {
            *marker = new;
        }
    }

    /// The memory that the changes occupy.
    #[inline]
    pub fn byte_size(&self) -> usize {
        self.rows.byte_size() + size_of_val(self.changes.as_slice())
    }

    /// The changes of the tables that are wanted. The rows of the others are not touched.
    pub fn of_tables(
        &self,
        is_wanted: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = Change<Row<'_>>> {
        self.changes
            .iter()
            .filter(move |change| is_wanted(change.table))
            .map(|change| change.map(|index| self.rows.row(index)))
    }

    /// For each table in the batch, the commit of its last change, sent or skipped.
    pub fn newest_commits(&self) -> BTreeMap<usize, Lsn> {
        let runs = self.changes.chunk_by(|one, next| one.table == next.table);
        let mut newest = BTreeMap::new();
        newest.extend(
            runs.filter_map(<[_]>::last)
                .map(|change| (change.table, change.commit)),
        );
        for (&table, &commit) in &self.skipped.1 {
            let known = newest.entry(table).or_insert(commit);
            *known = commit.max(*known);
        }
        newest
    }

    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    #[inline]
    pub fn is_full(&self, max_changes: usize) -> bool {
        self.changes.len() + self.skipped.0 >= max_changes
            || self.rows.byte_size() >= Self::BYTE_BUDGET
    }

    /// Forgets the changes and keeps their memory, unless a huge row has enlarged it.
    pub fn clear(&mut self) {
        if self.rows.byte_size() > 4 * Self::BYTE_BUDGET {
            self.rows = Rows::default();
        }
        self.changes.clear();
        self.skipped = Default::default();
        self.rows.clear();
    }
}
