//! Turns the files of Kafka Connect and Debezium into typed settings.
//!
//! One table declares every key. No key is ignored silently: it is honoured only if a reader asked
//! for it, and is otherwise reported as without effect, or refused with the alternative. All errors
//! are collected before any is reported, and no message holds a secret.

mod confinement;
mod definitions;
mod keys;
mod load;
mod read;
mod reader;
mod report;
mod settings;
mod source;
pub mod transforms;
mod worker;

pub use definitions::{KeyDefinition, KeyType, connector_keys, is_secret_key, shown_key};
pub use keys::{json_schema, reference_markdown};
pub use load::{Loaded, Purpose, load, validate};
pub use report::{Finding, Place, Problems, Report, Verdict};
pub use settings::*;
pub use source::Environment;
pub use worker::{FileConnector, KeyMap, Origin, Prepared, WorkerSettings, load_worker};
