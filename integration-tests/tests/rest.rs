//! Connect's REST API.

mod client;
mod comparison;
mod confinement;
mod guards;
mod login;
mod logs;
mod routes;

use std::fs;
use std::process::Command;

use anyhow::Result;
use integration_tests::http::Api;
use integration_tests::{Pipeline, Process, program};
use serde_json::{Value as Json, json};

/// A pipeline with one row in the table `T`.
fn pipeline() -> Result<Pipeline> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table("T", "ID INTEGER NOT NULL PRIMARY KEY, NOTE VARCHAR(70)")?;
    pipeline.execute("INSERT INTO $S.T VALUES (1, 'one')")?;
    Ok(pipeline)
}

/// `db2stream run` with the worker's file alone.
fn worker_command(pipeline: &Pipeline) -> Result<Command> {
    let file = pipeline.path("alone.properties");
    let lines = pipeline.worker.0.iter().map(|(k, v)| format!("{k}={v}\n"));
    fs::write(&file, lines.collect::<String>())?;
    let mut command = program("db2stream")?;
    command.arg("run").arg(file);
    Ok(command)
}

pub fn empty_worker(pipeline: &Pipeline) -> Result<(Process, Api)> {
    let mut worker = Process::spawn(&mut worker_command(pipeline)?)?;
    let api = Api::of(&mut worker)?;
    Ok((worker, api))
}

/// The body that creates the pipeline's connector.
pub fn creation(pipeline: &Pipeline) -> Json {
    json!({"name": pipeline.name, "config": pipeline.connector.0})
}

fn wait_until_running(api: &Api, pipeline: &Pipeline) -> Result<Json> {
    api.wait_for_state(&pipeline.name, "RUNNING", Some("RUNNING"))
}
