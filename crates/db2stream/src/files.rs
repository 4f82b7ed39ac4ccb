//! The configuration files of a command.

use std::path::PathBuf;

use clap::Args;
use db2stream_config::{ConnectorSettings, Environment, Purpose, Report, WorkerSettings};

use crate::outcome::{Failure, Outcome};

#[derive(Args)]
pub struct Files {
    /// A worker's .properties or KafkaConnect, if there is one, and connector files (JSON, .properties or YAML); or Debezium Server's application.properties
    #[arg(required = true, value_name = "FILE")]
    pub paths: Vec<PathBuf>,

    /// Override a key; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub overrides: Vec<String>,
}

pub fn load(files: &Files, purpose: Purpose) -> Outcome<Vec<ConnectorSettings>> {
    let environment = Environment::from_process();
    let loaded = db2stream_config::load(&files.paths, &overrides(files)?, &environment, purpose)?;
    log_warnings(&loaded.report);
    Ok(loaded.connectors)
}

/// For a command that uses only Db2, so what is assumed or missing of Kafka goes unsaid.
pub fn load_for_db2(files: &Files) -> Outcome<ConnectorSettings> {
    let (overrides, environment) = (overrides(files)?, Environment::from_process());
    let loaded = db2stream_config::load(&files.paths, &overrides, &environment, Purpose::Validate)?;
    for finding in loaded.report.warnings().filter(|it| !it.key.is_empty()) {
        tracing::warn!("{finding}");
    }
    only_one(loaded.connectors)
}

pub fn load_worker(files: &Files) -> Outcome<(WorkerSettings, Report)> {
    let (overrides, environment) = (overrides(files)?, Environment::from_process());
    db2stream_config::load_worker(&files.paths, &overrides, &environment).map_err(Failure::from)
}

pub fn log_warnings(report: &Report) {
    for finding in report.warnings() {
        tracing::warn!("{finding}");
    }
}

pub fn load_one(files: &Files, purpose: Purpose) -> Outcome<ConnectorSettings> {
    only_one(load(files, purpose)?)
}

pub fn only_one(connectors: Vec<ConnectorSettings>) -> Outcome<ConnectorSettings> {
    let connectors: Result<[_; 1], _> = connectors.try_into();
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
