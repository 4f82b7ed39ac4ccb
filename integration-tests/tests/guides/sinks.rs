//! The guides that feed a sink, up to the request that creates it. `make lakehouse` and
//! `make jdbc-sink` run the sinks, whose jars are too large to fetch for each test run.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use db2stream_config::JavaRegex;
use integration_tests::{Guide, Pipeline, free_port, in_repository};
use serde_json::Value as Json;
use tiny_http::{Method, Response, Server};

use crate::common::assert_mentions;

/// Returns the guide and the sink's keys. `prefix` begins all of the example's names in Kafka.
fn follow(page: &str, prefix: &str, files: [&str; 2]) -> Result<(Guide, Json)> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.execute("CREATE TABLE DB2INST1.ORDERS (ID INTEGER NOT NULL PRIMARY KEY)")?;
    pipeline.execute("INSERT INTO DB2INST1.ORDERS VALUES (1)")?;
    pipeline.register("DB2INST1", "ORDERS")?;
    let connect = Server::http("127.0.0.1:0").map_err(anyhow::Error::from_boxed)?;
    let (broker, port) = (pipeline.broker.address(), free_port()?);
    let mut guide = Guide::open(&format!("docs/guides/{page}.md"))?;
    guide
        .env("DB2_PASSWORD", "example")
        .env("no_proxy", "*")
        .replace("50000", pipeline.database.settings.port)
        .replace(
            "=localhost:9092",
            format!("={broker}\nlisteners=http://127.0.0.1:{port}"),
        )
        .replace("connect-offsets", pipeline.offsets_topic())
        .replace(prefix, &pipeline.name)
        // Apache Kafka's scripts are not installed, so the line is only read.
        .replace("kafka-topics.sh", ": kafka-topics.sh")
        .replace("CONNECT_HOST:8083", connect.server_addr());
    for file in files.iter().chain(&["worker.properties"]) {
        guide.copy(&format!("connector-config/{file}"))?;
    }
    expect_files_of_the_repository(&guide.block("sh", "mvn ")?);

    let mut connector = guide.spawn("db2stream run")?;
    let topic = format!("{}.DB2INST1.ORDERS", pipeline.name);
    let record = connector.wait_for("the row", |_| Ok(pipeline.broker.read(&topic)?.pop()))?;
    assert!(
        record.value_json()?["schema"].is_object(),
        "the sink needs it"
    );
    connector.terminate()?;

    let mut curl = guide.spawn("curl ")?;
    let request = connect.recv_timeout(Duration::from_secs(60))?;
    let mut request = request.with_context(|| curl.describe())?;
    assert_eq!(
        (request.method(), request.url()),
        (&Method::Post, "/connectors")
    );
    let posted: Json = serde_json::from_reader(request.as_reader())?;
    request.respond(Response::empty(201))?;
    curl.expect_exit(0)?;
    let file = fs::read_to_string(guide.path(&format!("connector-config/{}", files[1])))?;
    assert_eq!(posted, file.parse::<Json>()?);
    let sink = posted["config"].clone();
    let topics = sink["topics.regex"].as_str().context("no topics.regex")?;
    let pattern = JavaRegex::new(topics).map_err(anyhow::Error::msg)?;
    assert!(pattern.matches(&topic)?, "{topics}");
    Ok((guide, sink))
}

fn expect_files_of_the_repository(command: &str) {
    let files = command
        .split_whitespace()
        .filter(|word| word.starts_with("scripts/"));
    let found = Vec::from_iter(files.map(|file| in_repository(file).is_file()));
    assert_eq!(found, [true], "{command}");
}

#[test]
fn copying_tables_to_postgresql() -> Result<()> {
    let (mut guide, _) = follow(
        "postgresql",
        "shop-copy",
        ["postgresql.json", "jdbc-sink.json"],
    )?;
    guide.expect_all_run_except(&[])
}

#[test]
fn loading_iceberg_tables() -> Result<()> {
    let (mut guide, sink) = follow(
        "lakehouse",
        "shop-lake",
        ["lakehouse.json", "iceberg-sink.json"],
    )?;
    let key = |key: &str| sink[key].as_str().with_context(|| format!("no {key}"));
    let control = format!("--topic {} ", key("iceberg.control.topic")?);
    assert_mentions(&guide.block("sh", "kafka-topics.sh")?, &[&control]);
    let reader = guide.block("sh", "ReadTable.java")?;
    expect_files_of_the_repository(&reader);
    let warehouse = key("iceberg.catalog.warehouse")?.trim_start_matches("file://");
    assert_mentions(&reader, &[&format!(" {warehouse} ")]);
    guide.expect_all_run_except(&[])
}
