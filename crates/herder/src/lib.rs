//! Decides which connectors run on this worker, alone or in a cluster.
//!
//! - A request changes a connector's definition and returns. One supervising thread makes the
//!   connectors' threads follow the definitions, and reports what they do.
//! - A connector that fails, hangs or panics holds up no other.
//! - In a cluster, Kafka's group coordinator decides who runs a connector, and Kafka's transactions
//!   keep a former owner from writing. Nothing else is relied on for the data's sake.
//! - What a reference in a configuration stands for is neither stored nor reported.

mod alone;
mod cluster;
mod connector_thread;
mod health;
mod herder;
mod offsets;
mod records;
mod restart;
mod runner;
mod shared;
mod stored;
mod tables;
mod threads;
mod view;

pub use cluster::look_up;
pub use health::{Health, STALE_AFTER};
pub use herder::Herder;
pub use offsets::SourceOffset;
pub use records::{State, TableStatus, Target};
pub use view::{Connector, RequestError, Result, Status};
