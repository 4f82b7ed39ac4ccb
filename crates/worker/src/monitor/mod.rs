//! What a running connector shows of itself.

mod counters;
mod delivery;
mod observed;
mod staleness;
mod tables;

pub(crate) use counters::EventCounters;
pub use observed::{Monitor, RunStatus};
pub(crate) use staleness::CaughtUp;
pub use tables::table_json;
