//! The `db2stream` command line.
//!
//! Data goes to standard output and logs to standard error. The exit code is 0 for success, 1 for a
//! failure at run time, and 2 for an error in the command line or the configuration.

mod arguments;
mod columns;
mod commands;
mod doctor;
mod examples;
mod files;
mod init;
mod logging;
mod named;
mod offsets;
mod outcome;
mod rest_client;
mod run;
mod selftest;
mod setup_sql;
mod signals;
mod status;
mod tables;
mod verify;

use crate::arguments::Arguments;
use crate::outcome::Failure;

fn main() {
    let arguments = Arguments::of_process();
    logging::start(&arguments.logging);
    let code = match commands::execute(arguments.command) {
        Ok(()) => 0,
        Err(Failure::Error(error)) => {
            tracing::error!("{error}");
            1
        }
        Err(Failure::Reported) => 1,
        Err(Failure::Usage(text)) => {
            logging::say(&text);
            2
        }
    };
    // The driver's exit handlers crash while a thread that has used it is ending, or is stuck in it,
    // so they are not run. Every command has flushed its own output.
    signal_hook::low_level::exit(code)
}
