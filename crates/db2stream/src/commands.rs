//! What each command does.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::path::Path;

use db2stream_config::{ConnectorSettings, Environment, Purpose};
use db2stream_model::{Fault, Shutdown};
use db2stream_worker::TailFrom;

use crate::arguments::{Command, DriverCommand, Files, TailStart};
use crate::signals::shutdown_on_signal;

pub enum Failure {
    Fault(Fault),
    /// A failure at run time that is in the log already.
    Reported,
    /// A fault in the command line or the configuration.
    Usage(String),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

pub fn execute(command: Command) -> Outcome {
    match command {
        Command::Run(files) => run(&files),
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

/// Each connector has its own threads, and one that fails leaves the others running.
fn run(files: &Files) -> Outcome {
    let connectors = load(files, Purpose::Run)?;
    db2stream_db2::load_driver()?;
    db2stream_worker::show_progress_bars();
    let shutdown = &shutdown_on_signal()?;
    let succeeded = std::thread::scope(|scope| {
        let spawn = |settings| {
            std::thread::Builder::new()
                .name("connector".into())
                .spawn_scoped(scope, move || run_connector(settings, shutdown))
        };
        let threads: Vec<_> = connectors.iter().map(spawn).inspect(|spawned| {
            if let Err(error) = spawned {
                tracing::error!("cannot start a connector's thread: {error}. Raise the limit on processes or memory.");
            }
        }).collect();
        threads
            .into_iter()
            .flatten()
            .filter_map(|thread| thread.join().ok())
            .filter(|&succeeded| succeeded)
            .count()
    });
    if succeeded == connectors.len() {
        Ok(())
    } else {
        Err(Failure::Reported)
    }
}

fn run_connector(settings: &ConnectorSettings, shutdown: &Shutdown) -> bool {
    // At the error level, so that no choice of log level drops the name.
    let _span = tracing::error_span!("connector", name = %settings.name).entered();
    let outcome = db2stream_worker::run(settings, shutdown);
    match &outcome {
        Ok(()) => tracing::info!("Stopped."),
        Err(fault) => tracing::error!("{fault}"),
    }
    outcome.is_ok()
}

fn tail(files: &Files, from: Option<TailStart>, until_idle: bool) -> Outcome {
    let settings = load_one(files, Purpose::Tail)?;
    db2stream_db2::load_driver()?;
    // Records on the same terminal would tear them.
    if !std::io::stdout().is_terminal() {
        db2stream_worker::show_progress_bars();
    }
    let from = from.map(|from| match from {
        TailStart::Full => TailFrom::Full,
        TailStart::Head => TailFrom::Head,
        TailStart::Tail => TailFrom::Tail,
    });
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
        Err(Failure::Usage("The configuration has faults.".into()))
    }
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

fn load(files: &Files, purpose: Purpose) -> Outcome<Vec<ConnectorSettings>> {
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
fn overrides(files: &Files) -> Outcome<Vec<(String, String)>> {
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
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Fault::permanent(
            format!("cannot write to standard output: {error}"),
            "Send it somewhere with room.",
        )
        .into()),
        _ => Ok(()),
    }
}
