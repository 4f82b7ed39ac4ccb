//! Decides which connectors run on this worker, alone or in a cluster.
//!
//! - A request changes a connector's definition and returns. One supervising thread makes the
//!   connectors' threads follow the definitions, and reports what they do.
//! - A connector that fails, hangs or panics holds up no other.
//! - In a cluster, Kafka's group coordinator decides who runs a connector, and Kafka's transactions
//!   keep a former owner from writing. Nothing else is relied on for the data's sake.
//! - What a reference in a configuration stands for is neither stored nor reported.

mod alone;
mod board;
mod cluster;
mod herder;
mod offsets;
mod records;
mod runner;
mod stored;
mod tables;
mod view;

pub use herder::Herder;
pub use offsets::SourceOffset;
pub use records::{State, TableStatus, Target};
pub use view::{Connector, RequestError, Result, Status};

fn unique_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

/// No lock here guards an invariant that a panic could leave broken.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> db2stream_model::Result<std::thread::JoinHandle<T>> {
    let builder = std::thread::Builder::new().name(name.into());
    builder.spawn(work).map_err(|error| {
        db2stream_model::Error::permanent(
            format!("cannot start a thread: {error}"),
            "Raise the limit on processes or memory.",
        )
    })
}
