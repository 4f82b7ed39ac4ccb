//! Runs connectors: one thread reads Db2, and another encodes and sends.
//!
//! - `reader` is the one loop that owns the checkpoint and decides what is read next. Snapshots and
//!   comparisons run on threads of their own, but only that loop sends their rows.
//! - The two threads are joined by a short channel of batches, so a slow destination stops the reading.
//! - After a transient Db2 error the loop goes on from the last checkpoint that it built. After any
//!   other, the connector starts again from the stored checkpoint.
//! - However a connector ends, what was acknowledged is stored before it returns.

mod barrier;
mod channel;
mod checkpointer;
mod commands;
mod connector;
mod findings;
mod monitor;
mod plan;
mod quarantine;
mod reader;
mod requests;
mod retry;
mod sender;
mod signals;
mod start_position;

pub use commands::forecast;
pub use commands::import::{check_takeover, import_offset};
pub use commands::login::try_login;
pub use commands::offsets::{OffsetChange, put_offset, set_offset};
pub use commands::tables::{Outcome, StoredTables, TableRequest, list_tables};
pub use connector::{run, tail};
pub use db2stream_db2::forget_refused_login;
pub use db2stream_snapshot::{above_progress_bars, show_progress_bars};
pub use monitor::{Monitor, RunStatus, table_json};
pub use reader::STALLED_AFTER;
pub use sender::open_store;

fn unique_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> db2stream_model::Result<std::thread::JoinHandle<()>> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    thread.map_err(|error| {
        db2stream_model::Error::transient(
            format!("cannot start a thread: {error}"),
            "Raise the limit on processes or memory.",
        )
    })
}
