//! Debezium's `source.snapshot` markers. A row's marker depends on what follows it.

use db2stream_model::SnapshotMarker;

/// What is known of a row once it is read.
#[derive(Clone, Copy)]
pub(crate) struct RowPosition {
    pub in_first_table: bool,
    pub first_of_table: bool,
}

/// What comes after a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    SameTable,
    AnotherTable,
    Nothing,
}

pub(crate) fn marker(place: RowPosition, next: Next) -> SnapshotMarker {
    match next {
        Next::Nothing => SnapshotMarker::Last,
        _ if place.first_of_table && place.in_first_table => SnapshotMarker::First,
        Next::AnotherTable => SnapshotMarker::LastInDataCollection,
        Next::SameTable if place.first_of_table => SnapshotMarker::FirstInDataCollection,
        Next::SameTable => SnapshotMarker::True,
    }
}
