//! `tail`, `validate`, `--set`, and the message for a missing driver.

use std::process::Command;

use anyhow::Result;
use integration_tests::{Pipeline, Process};
use serde_json::Value as Json;

use crate::common::*;

fn finished(command: &mut Command, exit_code: i32) -> Result<Process> {
    let mut process = Process::spawn(command)?;
    process.expect_exit(exit_code)?;
    Ok(process)
}

/// The lines that `tail` has printed for the accounts.
fn printed(pipeline: &Pipeline, tail: &Process) -> Result<Vec<Json>> {
    let output = tail.output();
    let whole_lines = output.split_inclusive('\n').filter(|l| l.ends_with('\n'));
    let mut lines: Vec<Json> = whole_lines
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    lines.retain(|line| line["topic"] == pipeline.topic(ACCOUNTS));
    Ok(lines)
}

fn printed_story(pipeline: &Pipeline, tail: &Process) -> Result<Vec<String>> {
    let json = |text: &Json| serde_json::from_str::<Json>(text.as_str().unwrap_or("null"));
    let lines = printed(pipeline, tail)?.into_iter();
    lines
        .map(|line| Ok(step(&json(&line["key"])?, &json(&line["value"])?)))
        .collect()
}

#[test]
fn tail_prints_a_snapshot_or_the_kept_changes_and_stores_nothing() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    open_account(&mut pipeline, 2)?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    pipeline.wait_for_capture()?;

    let expectations: [(_, &[&str]); 4] = [
        ("full", &["r2"]),
        ("head", &["c1", "c2", "d1", "t1"]),
        ("tail", &[]),
        ("full", &["r2"]),
    ];
    for (from, expected) in expectations {
        let arguments = ["--from", from, "--until-idle"];
        let tail = finished(pipeline.command("tail")?.args(arguments), 0)?;
        assert_eq!(printed_story(&pipeline, &tail)?, expected, "--from {from}");
    }
    let topics = pipeline.broker.topics()?;
    assert!(!topics.iter().any(|topic| topic.contains(&pipeline.name)));
    Ok(())
}

#[test]
fn tail_follows_live_changes_with_the_keys_and_headers_that_kafka_gets() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut connector = pipeline.start()?;
    let mut tail = Process::spawn(pipeline.command("tail")?.args(["--from", "tail"]))?;
    tail.wait_for_log("streaming from")?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = 7")?;
    let lines = tail.wait_for("three records", |tail| {
        Ok(Some(printed(&pipeline, tail)?).filter(|lines| lines.len() == 3))
    })?;
    tail.terminate()?;
    assert_eq!(printed_story(&pipeline, &tail)?, ["d1", "t1", "c7"]);

    pipeline.drain(&mut connector)?;
    let records = pipeline.records(ACCOUNTS)?;
    assert_eq!(records.len(), 4);
    for (line, record) in lines.iter().zip(&records[1..]) {
        assert_eq!(
            line["key"].as_str().map(str::as_bytes),
            record.key.as_deref()
        );
        let headers: Vec<(String, Option<String>)> =
            serde_json::from_value(line["headers"].clone())?;
        assert_eq!(headers.len(), record.headers.len());
        for (name, value) in headers.iter().filter(|(name, _)| !name.ends_with("runId")) {
            assert_eq!(value.as_deref(), record.header(name), "{name}");
        }
    }
    Ok(())
}

#[test]
fn set_overrides_a_key_of_the_connectors_file() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.connector.set("snapshot.mode", "initial");
    let mut command = pipeline.command("run")?;
    let mut connector = Process::spawn(command.args(["--set", "snapshot.mode=no_data"]))?;
    connector.wait_for_log("streaming from")?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["c2"]);
    Ok(())
}

#[test]
fn validate_judges_each_key_without_a_connection() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    let _both_down = (pipeline.proxy_for_database()?, pipeline.proxy_for_broker()?);
    pipeline.connector.set("database.password", "never-shown");
    pipeline.worker.set("plugin.path", "/kafka/connect");
    let report = finished(&mut pipeline.command("validate")?, 0)?.output();
    let line_of = |key| report.lines().find(|line| line.contains(key)).unwrap_or("");
    assert_mentions(line_of("topic.prefix"), &["honoured"]);
    assert_mentions(line_of("plugin.path"), &["effect"]);
    assert!(!report.contains("never-shown"), "{report}");
    Ok(())
}

#[test]
fn validate_for_run_refuses_what_run_does() -> Result<()> {
    let pipeline = Pipeline::new()?;
    let [same, nameless] = ["connector.json", "nameless.json"].map(|it| pipeline.path(it));
    let mut keys = pipeline.connector.clone();
    keys.set("topic.prefix", "other").0.remove("name");
    std::fs::write(&nameless, serde_json::to_string(&keys.0)?)?;
    let [same, nameless] = [same, nameless].map(|path| path.display().to_string());
    let mock = [
        "--set=value.converter=io.confluent.connect.avro.AvroConverter",
        "--set=value.converter.schema.registry.url=mock://scope",
    ];
    let closed = [
        "--set=cluster.enabled=true",
        "--set=group.id=g",
        "--set=rest.max.connections=0",
    ];
    for (arguments, words) in [
        (&[same.as_str()][..], "has the same name"),
        (&[nameless.as_str()], "name in Connect"),
        (&mock, "schema.registry.url"),
        (&closed, "REST API"),
    ] {
        finished(pipeline.command("validate")?.args(arguments), 0)?;
        let refusal = finished(pipeline.command("run")?.args(arguments), 2)?.log();
        assert_mentions(&refusal, &[words]);
        let mut validate = pipeline.command("validate")?;
        let report = finished(validate.arg("--for-run").args(arguments), 2)?.output();
        let mut refused = report.lines().filter(|line| line.contains("refused  "));
        assert!(refused.any(|line| line.contains(words)), "{report}");
    }
    finished(pipeline.command("validate")?.arg("--for-run"), 0).map(drop)
}

#[test]
fn all_errors_of_a_configuration_are_reported_at_once() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    pipeline
        .connector
        .set("table.inclde.list", "A.B")
        .set("snapshot.mode", "intial")
        .set("transforms", "own")
        .set("transforms.own.type", "com.example.Own");
    let words = [
        "table.inclde.list",
        "table.include.list",
        "snapshot.mode",
        "com.example.Own",
    ];
    assert_mentions(
        &finished(&mut pipeline.command("validate")?, 2)?.output(),
        &words,
    );
    assert_mentions(&finished(&mut pipeline.command("run")?, 2)?.log(), &words);
    Ok(())
}

#[test]
fn a_missing_driver_names_the_command_that_installs_it() -> Result<()> {
    let pipeline = Pipeline::new()?;
    let empty = pipeline.path("nobody");
    for subcommand in ["run", "tail"] {
        let mut command = pipeline.command(subcommand)?;
        command.env_clear().env("HOME", &empty);
        assert_mentions(
            &finished(&mut command, 1)?.log(),
            &["db2stream driver install"],
        );
        command.env("IBM_DB_HOME", &empty);
        let words = ["IBM_DB_HOME", "db2stream driver install"];
        assert_mentions(&finished(&mut command, 1)?.log(), &words);
    }
    Ok(())
}
