//! Runs the real `db2stream` binary between a database and a broker, for the integration tests and
//! for the `harness` tool.
//!
//! A [`Pipeline`] holds one database, the connector's configuration and names of its own, so any
//! number of them share a broker. Every wait has a deadline, and every child process is killed when
//! its handle is dropped.

mod apicurio;
mod broker;
mod brokers;
pub mod connect;
mod database;
mod dba;
pub mod fleet;
mod guide;
pub mod helm;
pub mod http;
mod isolation;
mod pipeline;
mod process;
mod proxy;
mod registry;
mod wait;

pub use apicurio::{ApicurioStandIn, ArtifactVersion};
pub use broker::{Broker, Message};
pub use brokers::Brokers;
pub use database::{Client, Database};
pub use guide::{Guide, in_repository};
pub use isolation::Uncommitted;
pub use pipeline::{Pipeline, Properties};
pub use process::{Process, Usage, output_of, program};
pub use proxy::{Proxy, free_port};
pub use registry::{Registry, Subject};
pub use wait::{DEADLINE, wait_for};

use anyhow::{Context, Result};

/// The value of a variable that `scripts/with-kafka.sh` sets.
pub fn from_script(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| {
        format!("{name} is not set; use `make test`, or `scripts/with-kafka.sh --secure COMMAND`")
    })
}

/// The path of a certificate or key store that `scripts/with-kafka.sh --secure` made.
pub fn store(file: &str) -> Result<String> {
    Ok(format!("{}/{file}", from_script("KAFKA_STORES")?))
}
