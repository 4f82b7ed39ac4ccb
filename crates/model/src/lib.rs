//! The vocabulary that the stages of db2stream share: positions, tables, rows, changes and records.
//!
//! Nothing here does I/O. Rows are packed into batches, so that moving a change from Db2 to Kafka
//! allocates nothing per row or cell.

mod backoff;
mod change;
mod change_sink;
mod checkpoint;
mod error;
mod key;
mod key_row;
mod lsn;
mod notice;
mod offset;
mod record;
mod row;
mod shutdown;
mod signal_progress;
mod table;
mod targets;
mod value;

pub use backoff::Backoff;
pub use change::{Change, ChangeBatch, Operation, SnapshotMarker};
pub use change_sink::{ChangeSink, NullSink, SchemaChange, SchemaChangeKind, now_ns};
pub use checkpoint::{
    Checkpoint, Parking, SnapshotCause, TableMemories, TableMemory, TableProgress,
};
pub use error::{Action, Code, Error, Result, Scope};
pub use key::{Key, KeyRange};
pub use lsn::Lsn;
pub use notice::{ScanStatus, SnapshotNotice};
pub use offset::{Offset, Position, SnapshotState, TransactionProgress};
pub use record::{Header, Record, RecordSink, SchemaRegistry};
pub use row::{Row, Rows};
pub use shutdown::{Shutdown, ShutdownHook};
pub use signal_progress::{
    RepairRequest, RequestedTable, ScanProgress, SignalProgress, SignalTopicPosition,
    SnapshotRequest,
};
pub use table::{Column, DataType, Table, TableId};
pub use targets::Targets;
pub use value::{Date, Time, Value, decimal_text};
