//! Runs connectors: one thread reads Db2, and another encodes and sends.
//!
//! - The two are joined by a short channel of batches, so a slow destination stops the reading.
//! - A Db2 outage is ridden out by the reading thread, which goes on from the last checkpoint it
//!   handed over. Any other transient error starts the connector again from the stored checkpoint.
//! - However a connector ends, what was acknowledged is stored before it returns.

mod barrier;
mod connector;
mod destination;
pub mod forecast;
mod heartbeat;
mod link;
mod liveness;
mod monitor;
mod notifier;
mod offsets;
mod printer;
mod pruning;
mod quarantine;
mod registries;
mod retry;
mod signals;
mod sink;
mod source;
mod start;

pub use connector::{run, tail};
pub use db2stream_snapshot::{above_progress_bars, show_progress_bars};
pub use liveness::STALLED_AFTER;
pub use monitor::{Monitor, ParkedTable, Vitals};
pub use offsets::{OffsetChange, open_store, put_offset, set_offset};

fn unique_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
