//! Decides whether a connector starts with a snapshot, and reads the tables for one.
//!
//! A snapshot is no consistent cut, and need not be. Its position is stored before its first row
//! is sent and kept until it completes; replaying the changes from there makes each topic, applied
//! by key, equal to its table.

mod markers;
mod scan;
mod start;

pub use scan::Snapshot;
pub use start::Start;
