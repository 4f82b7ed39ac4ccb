//! What each command does.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use db2stream_config::{ConnectorSettings, Environment, Purpose, StartPosition};
use db2stream_model::Error;

use crate::arguments::{Arguments, Command, DriverCommand, Files};
use crate::signals::shutdown_on_signal;

pub enum Failure {
    Error(Error),
    /// A failure at run time that is in the log already.
    Reported,
    /// An error in the command line or the configuration.
    Usage(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

pub fn execute(command: Command) -> Outcome {
    match command {
        Command::Run(options) => crate::run::execute(&options),
        Command::Doctor(options) => crate::doctor::execute(&options),
        Command::SetupSql(options) => crate::setup_sql::execute(&options),
        Command::Verify(options) => crate::verify::execute(&options),
        Command::Completions { shell } => completions(shell),
        Command::Tail {
            files,
            from,
            until_idle,
        } => tail(&files, from, until_idle),
        Command::Validate(files) => validate(&files),
        Command::Offsets(command) => crate::offsets::execute(command),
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

fn validate(files: &Files) -> Outcome {
    let report = db2stream_config::validate(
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

pub fn load(files: &Files, purpose: Purpose) -> Outcome<Vec<ConnectorSettings>> {
    let loaded = db2stream_config::load(
        &files.paths,
        &overrides(files)?,
        &Environment::from_process(),
        purpose,
    )
    .map_err(|problems| Failure::Usage(problems.to_string()))?;
    loaded
        .report
        .warnings()
        .for_each(|finding| tracing::warn!("{finding}"));
    Ok(loaded.connectors)
}

pub fn load_one(files: &Files, purpose: Purpose) -> Outcome<ConnectorSettings> {
    let connectors: Result<[_; 1], _> = load(files, purpose)?.try_into();
    let [settings] = connectors.map_err(|all| {
        Failure::Usage(format!(
            "This command takes one connector, but {} were given.",
            all.len()
        ))
    })?;
    Ok(settings)
}

/// Split here and not by the argument parser, whose message would show a mistyped secret.
pub fn overrides(files: &Files) -> Outcome<Vec<(String, String)>> {
    let split = |(index, pair): (usize, &String)| {
        let (key, value) = pair.split_once('=').ok_or_else(|| {
            Failure::Usage(format!(
                "--set number {} has no '='. Write --set KEY=VALUE.",
                index + 1
            ))
        })?;
        Ok((key.trim().to_owned(), value.to_owned()))
    };
    files.overrides.iter().enumerate().map(split).collect()
}

pub fn print(text: impl Display) -> Outcome {
    match writeln!(std::io::stdout(), "{}", text.to_string().trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::permanent(
            format!("cannot write to standard output: {error}"),
            "Send it somewhere with room.",
        )
        .into()),
        _ => Ok(()),
    }
}
