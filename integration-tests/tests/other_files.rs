//! The files of a standalone worker, Debezium Server and Strimzi, and a cluster in place of a file.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::fleet::Fleet;
use integration_tests::{Pipeline, Process, from_script, program, store};
use serde_json::{Value as Json, json};

use crate::common::*;

/// The accounts 1 to 3, and the offset that Debezium has after sending the insert of the second.
pub fn at_second_account() -> Result<(Pipeline, Json)> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    (2..=3).try_for_each(|id| open_account(&mut pipeline, id))?;
    let sql =
        "SELECT IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ FROM ASNCDC.CDC_$S_ACCOUNTS WHERE ID = 2";
    let row = pipeline.db2.query(sql)?.concat();
    let spell = |lsn: &Json| {
        lsn.as_str()
            .map(|it| [&it[..8], &it[8..16], &it[16..]].join(":"))
    };
    let offset =
        json!({"event_serial_no": 1, "commit_lsn": spell(&row[0]), "change_lsn": spell(&row[1])});
    Ok((pipeline, offset))
}

pub fn write_with_java(file: &Path, key: &str, offset: &Json) -> Result<()> {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"])
        .arg(format!("{}/*", from_script("KAFKA_CONNECT_JARS")?))
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/other_files/WriteOffsets.java"
        ))
        .arg(file)
        .args([r#"["lines",{"filename":"a"}]"#, r#"{"position":7}"#])
        .args([r#"["reset",{"server":"b"}]"#, "", key, &offset.to_string()]);
    Process::spawn(&mut java)?.expect_exit(0)
}

fn db2stream(arguments: &[&str], file: &Path, code: i32) -> Result<Process> {
    let mut process = Process::spawn(program("db2stream")?.args(arguments).arg(file))?;
    process.expect_exit(code)?;
    Ok(process)
}

#[test]
fn a_standalone_workers_offset_is_imported_and_never_passed_over() -> Result<()> {
    let (mut pipeline, offset) = at_second_account()?;
    let file = pipeline.path("connect.offsets");
    write_with_java(&file, &pipeline.offset_key(), &offset)?;
    (pipeline.worker).set("offset.storage.file.filename", file.display());
    let whole = fs::read(&file)?;

    let remedy = ["has not been imported", "offsets import"];
    assert_mentions(&command_on_files(&pipeline, &["run"], 1)?.log(), &remedy);
    assert_mentions(
        &command_on_files(&pipeline, &["doctor"], 1)?.output(),
        &remedy,
    );
    fs::write(&file, &whole[..whole.len() - 1])?;
    assert_mentions(
        &command_on_files(&pipeline, &["run"], 1)?.log(),
        &["cut off"],
    );
    fs::write(&file, &whole)?;

    // A distributed worker's offset lies past changes that the standalone one had not sent.
    let later = pipeline.db2.synchpoint("ASNCDC")?.to_string();
    pipeline.set_offset(&json!({"commit_lsn": later, "change_lsn": later}))?;
    assert_mentions(
        &command_on_files(&pipeline, &["run"], 1)?.log(),
        &["two offsets"],
    );
    assert_mentions(&offsets(&pipeline, &["import"], 1)?.log(), &["--replace"]);
    offsets(&pipeline, &["import", "--replace"], 0)?;

    for _ in 0..2 {
        assert_eq!(pipeline.run_to_end()?.complaints(), [""; 0]);
        assert_eq!(story(&pipeline)?, ["c2", "c3"]);
    }
    assert_eq!(fs::read(&file)?, whole);
    Ok(())
}

#[test]
fn without_its_offsets_file_a_connector_starts_only_if_it_is_new() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let file = pipeline.path("unmounted/connect.offsets");
    (pipeline.worker).set("offset.storage.file.filename", file.display());
    (pipeline.broker).create_topic(&pipeline.topic(ACCOUNTS), 2, &[])?;
    (pipeline.connector)
        .set("transforms", "day")
        .set("transforms.day.type", "TimestampRouter");
    let log = command_on_files(&pipeline, &["run"], 1)?.log();
    assert_mentions(&log, &["is missing", "transform day"]);

    (pipeline.connector.0).retain(|key, _| !key.starts_with("transforms"));
    assert_eq!(pipeline.run_to_end()?.complaints(), [""; 0]);
    offsets(&pipeline, &["reset"], 0)?;
    let words = ["is missing", "has been written to", "offsets import"];
    assert_mentions(&command_on_files(&pipeline, &["run"], 1)?.log(), &words);
    let report = command_on_files(&pipeline, &["doctor"], 1)?.output();
    assert_mentions(&report, &words);
    assert_eq!(story(&pipeline)?, ["r1"]);

    pipeline.connector.set("start.position", "full");
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "r1"]);
    Ok(())
}

#[test]
fn a_schema_history_in_kafka_tells_whether_a_routing_connector_is_new() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let file = pipeline.path("unmounted/connect.offsets");
    (pipeline.worker).set("offset.storage.file.filename", file.display());
    let history = format!("history-{}", pipeline.name);
    (pipeline.connector)
        .set("schema.history.internal.kafka.topic", &history)
        .set("transforms", "route")
        .set("transforms.route.type", "RegexRouter")
        .set("transforms.route.regex", "(.*ACCOUNTS)")
        .set("transforms.route.replacement", "routed-$1");
    pipeline.run_to_end()?;
    offsets(&pipeline, &["reset"], 0)?;
    let log = command_on_files(&pipeline, &["run"], 1)?.log();
    assert_mentions(&log, &[&format!("topic {history} has been written to")]);
    Ok(())
}

#[test]
fn debezium_servers_file_continues_from_its_offset_with_its_formats() -> Result<()> {
    let (mut pipeline, offset) = at_second_account()?;
    let mut text = format!(
        "debezium.sink.type=kafka\ndebezium.sink.kafka.producer.bootstrap.servers=${{BROKERS:{}}}\n\
         debezium.source.name={}\ndebezium.format.key.schemas.enable=false\n\
         %prod.debezium.format.value.schemas.enable=false\n\
         debezium.source.offset.storage=org.apache.kafka.connect.storage.KafkaOffsetBackingStore\n",
        pipeline.broker.address(),
        pipeline.name
    );
    for (key, value) in pipeline.worker.0.iter().chain(&pipeline.connector.0) {
        if !key.contains("converter") {
            text += &format!("debezium.source.{key}={}\n", value.replace('\\', r"\\"));
        }
    }
    let file = pipeline.path("application.properties");
    fs::write(&file, text)?;
    // Up to 3.6, the server ignores the name above.
    let (topic, key) = (
        pipeline.offsets_topic(),
        json!(["kafka", {"server": pipeline.name}]),
    );
    (pipeline.broker).create_topic(topic, 1, &[("cleanup.policy", "compact")])?;
    (pipeline.broker).write(topic, &key.to_string(), &offset.to_string())?;

    assert_mentions(
        &db2stream(&["run"], &file, 1)?.log(),
        &["under the name kafka"],
    );
    db2stream(&["offsets", "import"], &file, 0)?;
    let mut connector = Process::spawn(program("db2stream")?.arg("run").arg(&file))?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?, ["c2", "c3"]);
    let records = pipeline.records(ACCOUNTS)?;
    let header = records[0].header("__debezium.context.connectorName");
    let header: Json = header.context("no header")?.parse()?;
    assert_eq!(
        (&header["schema"]["type"], &header["payload"]),
        (&json!("string"), &json!("db2"))
    );
    Ok(())
}

#[test]
fn a_kafka_connect_resource_logs_in_with_its_mounted_secrets() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let secrets = pipeline.path("secrets");
    for (secret, key, content) in [
        (
            "cluster-ca",
            "ca.crt",
            fs::read_to_string(store("ca.pem")?)?,
        ),
        ("streamer", "password", "sasl-secret".into()),
    ] {
        fs::create_dir_all(secrets.join(secret))?;
        fs::write(secrets.join(secret).join(key), content)?;
    }
    let mut config = pipeline.worker.clone();
    config
        .0
        .retain(|key, _| key != "bootstrap.servers" && key != "offset.storage.topic");
    let resources = json!({"kind": "List", "items": [
        {"kind": "KafkaConnect", "spec": {
            "bootstrapServers": from_script("KAFKA_SASL_TLS")?,
            "offsetStorageTopic": pipeline.offsets_topic(),
            "tls": {"trustedCertificates": [{"secretName": "cluster-ca", "pattern": "*.crt"}]},
            "authentication": {"type": "scram-sha-512", "username": "streamer",
                "passwordSecret": {"secretName": "streamer", "password": "password"}},
            "config": config.0}},
        {"kind": "KafkaConnector", "metadata": {"name": pipeline.name},
            "spec": {"config": pipeline.connector.0}},
    ]});
    let file = pipeline.path("resources.json");
    fs::write(&file, resources.to_string())?;
    let mut command = program("db2stream")?;
    command
        .arg("run")
        .arg(&file)
        .env("DB2STREAM_SECRETS_DIR", secrets);
    let mut connector = Process::spawn(&mut command)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?, ["r1"]);
    Ok(())
}

#[test]
fn commands_take_a_connector_by_name_from_its_cluster() -> Result<()> {
    let mut fleet = Fleet::new()?;
    let command = fleet.command()?.0;
    let file = Path::new(command.get_args().last().context("no file")?);
    let named = |arguments: &[&str], name, code| {
        db2stream(&[arguments, &["--connector", name]].concat(), file, code)
    };
    assert_mentions(&named(&["doctor"], "a", 2)?.log(), &["no cluster"]);
    let topics = fleet.pipeline.broker.topics()?;
    assert!(!topics.iter().any(|it| it.starts_with(&fleet.pipeline.name)));

    let mut worker = fleet.start(|_| ())?;
    (worker.api.post("/connectors", &fleet.connector("a"))?).expect(201)?;
    fleet.expect_entries("a", 0)?;
    assert_mentions(&named(&["doctor"], "b", 2)?.log(), &["It has a."]);
    assert_mentions(&named(&["doctor"], "a", 0)?.output(), &["Connector a"]);
    assert_mentions(
        &named(&["verify"], "a", 0)?.output(),
        &["1 of 1 topics agree"],
    );
    assert_mentions(
        &named(&["offsets", "show"], "a", 0)?.output(),
        &["commit_lsn"],
    );
    assert_mentions(
        &named(&["offsets", "reset"], "a", 2)?.log(),
        &["not stopped"],
    );

    worker.api.call("PUT", "/connectors/a/stop")?.expect(204)?;
    worker.api.wait_for_state("a", "STOPPED", None)?;
    named(&["offsets", "reset"], "a", 0)?;
    let left = worker.api.get("/connectors/a/offsets")?.expect(200)?;
    assert_eq!(left, json!({"offsets": []}));
    worker.process.terminate()
}
