//! `selftest`: tries the connector on a user's own Db2, with scratch tables and without Kafka.
//!
//! - Nothing is written before [`Plan::run`], and nothing but what the plan names.
//! - A table is the self-test's own only if it has both the name prefix and the comment.
//! - Capture gets `reinit`, and CAPSTART and CAPSTOP signals for those tables. It gets no other command.
//! - The report takes no text from Db2 or the driver but versions and message numbers.

mod cleanup;
mod connector;
mod events;
mod pages;
mod plan;
mod questions;
mod report;
mod scenario;
mod scratch;
mod session;
mod setup;
mod statements;
mod types;
mod watch;

use std::time::Duration;

pub use plan::Plan;
pub use report::Report;
pub use scratch::Scratch;

pub struct Options {
    pub scratch: Scratch,
    /// The longest wait for Capture, or for a `reinit`.
    pub timeout: Duration,
    /// How long to watch what Capture does when it prunes, restarts or meets an error.
    pub watch: Option<Duration>,
    /// Only remove what an earlier run has left.
    pub only_cleans: bool,
    /// Tells the operator what to do, whatever the log level.
    pub say: fn(&str),
}
