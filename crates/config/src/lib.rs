//! Turns the files of Kafka Connect and Debezium into typed settings.
//!
//! `source` reads files into keys, `reader` gives typed access to them, and `interpret` makes
//! `settings` of them. `load` and `worker` drive these stages.
//!
//! One table declares every key. No key is ignored silently: it is honoured only if a reader asked
//! for it, and is otherwise reported as without effect, or refused with the alternative. All errors
//! are collected before any is reported, and no message holds a secret.

mod confinement;
mod definitions;
mod interpret;
pub mod keys;
mod load;
mod process;
mod reader;
mod report;
mod secrets;
mod settings;
mod source;
pub mod transforms;
mod worker;

pub use definitions::{KeyDefinition, KeyType, connector_keys, is_secret_key};
pub use interpret::Purpose;
pub use load::{Loaded, load, validate};
pub use report::{Finding, Place, Problems, Report, Verdict, shown_key};
pub use secrets::{IN_WORKER_FILE, steers_a_connection};
pub use settings::*;
pub use source::Environment;
pub use source::text::{read_bytes, to_text};
pub use worker::{
    FileConnector, KeyMap, Origin, Prepared, WorkerSettings, load_worker, validate_for_run,
};
