//! Decides whether a connector starts with a snapshot, and reads the tables for one.
//!
//! A snapshot is no consistent cut, and need not be. Its position is stored before its first row
//! is sent and kept until it completes; replaying the changes from there makes each topic, applied
//! by key, equal to its table.
//!
//! A chunk is read whole, with its cursor closed, before any of it is sent, and it goes as one
//! batch with the progress that covers it. So an error repeats nothing, a slow Kafka holds no locks,
//! and no checkpoint falls inside a chunk. Only a table that cannot be cut goes in parts.

mod chunk_sender;
mod dispatch;
pub mod incremental;
mod limits;
mod markers;
mod privacy;
mod progress_bar;
mod ranges;
mod reader;
mod scan;
mod snapshot;
mod start;

pub use limits::{Pace, backoff_while_busy};
pub use privacy::public_columns;
pub use progress_bar::{above_progress_bars, show_progress_bars};
pub use snapshot::{Host, Snapshot};
pub use start::Start;
