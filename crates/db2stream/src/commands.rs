//! What each command does.

use std::io::IsTerminal;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use db2stream_config::{Environment, Purpose, StartPosition};

use crate::arguments::{Arguments, Command, DriverCommand};
use crate::files::{Files, load_one, overrides};
use crate::outcome::{Failure, Outcome, print};
use crate::signals::shutdown_on_signal;

pub fn execute(command: Command) -> Outcome {
    match command {
        Command::Init(options) => crate::init::execute(&options),
        Command::Status(options) => crate::status::execute(&options),
        Command::Run(files) => crate::run::execute(&files),
        Command::Doctor(options) => crate::doctor::execute(&options),
        Command::SetupSql(options) => crate::setup_sql::execute(&options),
        Command::Selftest(options) => crate::selftest::execute(&options),
        Command::Verify(options) => crate::verify::execute(&options),
        Command::Completions { shell } => completions(shell),
        Command::Tail {
            files,
            from,
            until_idle,
        } => tail(&files, from, until_idle),
        Command::Validate { files, for_run } => validate(&files, for_run),
        Command::Offsets(command) => crate::offsets::execute(command),
        Command::Tables(command) => crate::tables::execute_tables(command),
        Command::Gaps(command) => crate::tables::execute_gaps(command),
        Command::Driver(DriverCommand::Install { from }) => install_driver(from.as_deref()),
    }
}

fn tail(files: &Files, from: Option<StartPosition>, until_idle: bool) -> Outcome {
    let settings = load_one(files, Purpose::Tail)?;
    db2stream_db2::load_driver()?;
    // Records on the same terminal would tear them.
    if !std::io::stdout().is_terminal() {
        db2stream_worker::show_progress_bars();
    }
    Ok(db2stream_worker::tail(
        &settings,
        from,
        until_idle,
        std::io::stdout().lock(),
        &shutdown_on_signal()?,
    )?)
}

fn validate(files: &Files, for_run: bool) -> Outcome {
    let validate = match for_run {
        true => db2stream_config::validate_for_run,
        false => db2stream_config::validate,
    };
    let report = validate(
        &files.paths,
        &overrides(files)?,
        &Environment::from_process(),
    );
    print(&report)?;
    if report.passed() {
        Ok(())
    } else {
        Err(Failure::Usage("The configuration has errors.".into()))
    }
}

fn completions(shell: Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "db2stream", &mut script);
    print(String::from_utf8_lossy(&script))
}

fn install_driver(from: Option<&Path>) -> Outcome {
    let installed = db2stream_driver_install::install(from)?;
    print(format_args!(
        "IBM's Db2 driver {} {}\nIBM's licence for it is in {}",
        if installed.already_present {
            "is already in"
        } else {
            "is now in"
        },
        installed.home.display(),
        installed.licence.display()
    ))
}
