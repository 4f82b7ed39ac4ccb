//! The `db2stream` command line.
//!
//! Data goes to standard output and logs to standard error. The exit code is 0 for success, 1 for a
//! failure at run time, and 2 for a fault in the command line or the configuration.

mod arguments;
mod commands;
mod logging;
mod offsets;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::Arguments;
use crate::commands::Failure;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    logging::start(arguments.log_level);
    match commands::execute(arguments.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Fault(fault)) => {
            tracing::error!("{fault}");
            ExitCode::from(1)
        }
        Err(Failure::Reported) => ExitCode::from(1),
        Err(Failure::Usage(text)) => {
            logging::say(&text);
            ExitCode::from(2)
        }
    }
}
