//! Finds what would stop a connector (`doctor`), and writes the SQL that prepares Db2 (`setup-sql`).
//!
//! - Nothing is written to Db2, Kafka or a schema registry.
//! - Tables, gaps, start positions and records are judged by the connector's own code.
//! - A check that fails holds up only those that need its answer.
//! - A remedy and the setup script draw on the same statements.

mod checks;
mod finding;
mod logged;
mod remedies;
mod render;
mod report;
mod script;
mod survey;

pub use checks::{Limits, examine};
pub use finding::{Check, Finding};
pub use render::to_json;
pub use report::Report;
pub use script::{Script, setup_script};
