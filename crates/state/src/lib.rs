//! What a connector stores: its offset, each table's state, and the format of both. No I/O.
//!
//! - A table is in exactly one [`TableState`], which only [`TableRecord::apply`] changes.
//! - [`Policy::response`] alone decides what is done about a table whose topic may differ from it.
//! - No event but the operator's lets such a table pass for whole before it has been repaired.
//! - Whatever a release has stored is read by every later one.

#![cfg_attr(test, recursion_limit = "256")]

mod checkpoint;
mod definition;
pub mod format;
mod known_rows;
mod offset;
mod policy;
mod repair;
mod rewind;
mod signals;
mod table;
#[cfg(test)]
mod tests;
mod transitions;

pub use checkpoint::{Checkpoint, TableRecords};
pub use definition::{AddedColumn, ColumnDigest, Digest, KeyFormat, RecordKey, SnapshotShape};
pub use known_rows::{KnownRows, SampleKey};
pub use offset::{Offset, SnapshotState};
pub use policy::{Cause, Policy, Reason, Response};
pub use repair::{MOST_UNCONFIRMED_DELETES, RemainingKeys, Repair, RepairProgress, RepairResult};
pub use signals::{
    RepairRequest, Request, RequestKind, RequestedTable, ScanProgress, SignalProgress,
    SignalTopicPosition, SnapshotRequest,
};
pub use table::{Gap, GapStatus, SnapshotCause, TableProgress, TableRecord, TableState};
pub use transitions::Event;
