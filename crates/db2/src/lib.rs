//! Everything that talks to Db2: IBM's CLI driver, block cursors, the catalog and the SQL for the
//! ASN tables.
//!
//! - `unsafe` appears only in `cli`, whose types own every buffer that the driver may write to.
//! - A value is read whole or not at all: truncation by the driver is an error.
//! - A connection runs one statement at a time and closes its cursor when that is done.
//! - Names reach SQL only as delimited identifiers, and values only as parameters. The exception is
//!   `setup`, whose statements are printed and never run.

mod accounts;
pub mod catalog;
#[allow(unsafe_code)]
mod cli;
mod connection;
mod connection_string;
mod cursor;
mod decode;
mod diagnosis;
pub mod inspection;
mod key_order;
mod key_ranges;
mod load_history;
mod locate;
mod locks;
mod parameter;
pub mod replication;
pub mod setup;
mod signal_table;
mod snapshot_sql;
mod source_table;
mod sql;
mod watchdog;

pub use accounts::forget_refused_login;
pub use connection::Connection;
pub use cursor::{Cursor, Layout};

pub use key_order::{Boundaries, KeyOrder, Selection};
pub use load_history::{Load, loads_since};
pub use source_table::{AnyRows, SourceTable};
pub use sql::{Isolation, qualified, quoted};

/// Loads IBM's driver, so that a missing one is reported before anything else is started.
pub fn load_driver() -> db2stream_model::Result<()> {
    cli::Driver::get().map(drop)
}
