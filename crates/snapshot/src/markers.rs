//! Debezium's `source.snapshot` markers. A row's marker depends on what follows it.

use db2stream_model::SnapshotMarker;

/// What comes after a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    SameTable,
    AnotherTable,
    Nothing,
}

pub(crate) fn marker(in_first_table: bool, first_of_table: bool, next: Next) -> SnapshotMarker {
    match next {
        Next::Nothing => SnapshotMarker::Last,
        _ if first_of_table && in_first_table => SnapshotMarker::First,
        Next::AnotherTable => SnapshotMarker::LastInDataCollection,
        Next::SameTable if first_of_table => SnapshotMarker::FirstInDataCollection,
        Next::SameTable => SnapshotMarker::True,
    }
}
