//! The migration guide. Debezium has sent two of three accounts, and db2stream takes over.

use anyhow::Result;
use integration_tests::{Guide, Pipeline, Process};
use serde_json::{Value as Json, json};

use super::{open, provide_files};
use crate::common::*;
use crate::other_files::{at_second_account, write_with_java};

/// The last transaction of Debezium's comes again, and there is no snapshot.
fn expect_takeover(pipeline: &mut Pipeline, connector: &mut Process) -> Result<()> {
    pipeline.drain(connector)?;
    assert!(story(pipeline)?.ends_with(&["c2", "c3"].map(String::from)));
    assert!(story(pipeline)?.iter().all(|step| step.starts_with('c')));
    Ok(())
}

fn store_in_kafka(pipeline: &Pipeline, offset: &Json) -> Result<()> {
    let compacted = [("cleanup.policy", "compact")];
    (pipeline.broker).create_topic(pipeline.offsets_topic(), 1, &compacted)?;
    pipeline.set_offset(offset)
}

fn start() -> Result<(Guide, Pipeline, Json)> {
    let (mut pipeline, offset) = at_second_account()?;
    Ok((open("migration", &mut pipeline)?, pipeline, offset))
}

#[test]
fn from_a_distributed_worker() -> Result<()> {
    let (mut guide, mut pipeline, offset) = start()?;
    guide.replace(
        "--connector ledger",
        format!("--connector {}", pipeline.name),
    );
    store_in_kafka(&pipeline, &offset)?;
    pipeline.worker.set("group.id", &pipeline.name);
    provide_files(&guide, &pipeline, "connect-distributed.properties")?;
    // Connect's reply is flat, with the name among the keys.
    let mut reply = json!(pipeline.connector.0);
    reply["name"] = json!(pipeline.name);
    guide.write("connector.json", &reply.to_string())?;

    let commit = offset["commit_lsn"].as_str().unwrap_or("no commit");
    assert_mentions(&guide.run("offsets show")?.output(), &[commit]);
    let mut connector = guide.spawn("run connect-distributed")?;
    expect_takeover(&mut pipeline, &mut connector)?;
    // The topic lacks the first account, as if Debezium had lost it.
    let report = guide.run_expecting("verify", 1)?.output();
    assert_mentions(&report, &["0 of 1 topics agree"]);
    assert_mentions(&guide.run("tables list")?.output(), &["streaming"]);
    connector.terminate()?;

    let need_other_programs = ["ledger/config", "ledger/stop", "kubectl"];
    let run_below = [
        "connect-standalone",
        "application.properties",
        "run resources",
    ];
    guide.expect_all_run_except(&[need_other_programs, run_below].concat())
}

#[test]
fn from_a_standalone_worker() -> Result<()> {
    let (mut guide, mut pipeline, offset) = start()?;
    write_with_java(
        &guide.path("connect.offsets"),
        &pipeline.offset_key(),
        &offset,
    )?;
    (pipeline.worker).set("offset.storage.file.filename", "connect.offsets");
    provide_files(&guide, &pipeline, "connect-standalone.properties")?;
    let mut connector = guide.spawn("connect-standalone")?;
    expect_takeover(&mut pipeline, &mut connector)?;
    connector.terminate()
}

#[test]
fn from_debezium_server() -> Result<()> {
    let (mut guide, mut pipeline, offset) = start()?;
    let key = json!(["kafka", {"server": pipeline.name}]).to_string();
    write_with_java(&guide.path("offsets.dat"), &key, &offset)?;
    let mut text = format!(
        "debezium.sink.type=kafka\ndebezium.sink.kafka.producer.bootstrap.servers={}\n\
         debezium.format.schemas.enable=false\n\
         debezium.source.offset.storage.file.filename=offsets.dat\n",
        pipeline.broker.address()
    );
    for (key, value) in pipeline.worker.0.iter().chain(&pipeline.connector.0) {
        if !key.contains("converter") {
            text += &format!("debezium.source.{key}={}\n", value.replace('\\', r"\\"));
        }
    }
    guide.write("config/application.properties", &text)?;
    pipeline.name = "kafka".into();
    let mut connector = guide.spawn("application.properties")?;
    expect_takeover(&mut pipeline, &mut connector)?;
    connector.terminate()
}

#[test]
fn from_strimzi() -> Result<()> {
    let (mut guide, mut pipeline, offset) = start()?;
    store_in_kafka(&pipeline, &offset)?;
    guide.write("secrets/db2/password", "example")?;
    (pipeline.connector).set("database.password", "${secrets:kafka/db2:password}");
    // JSON is YAML.
    let resources = json!({"kind": "List", "items": [
        {"kind": "KafkaConnect",
            "spec": {"bootstrapServers": pipeline.broker.address(), "config": pipeline.worker.0}},
        {"kind": "KafkaConnector", "metadata": {"name": pipeline.name},
            "spec": {"config": pipeline.connector.0}},
    ]});
    guide.write("resources.yaml", &resources.to_string())?;
    let mut connector = guide.spawn("run resources")?;
    expect_takeover(&mut pipeline, &mut connector)?;
    connector.terminate()
}
