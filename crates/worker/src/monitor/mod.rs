//! What a running connector shows of itself.

mod counters;
mod delivery;
mod observed;
mod tables;

pub(crate) use counters::EventCounters;
pub use observed::{Monitor, RunStatus};
pub use tables::table_json;
