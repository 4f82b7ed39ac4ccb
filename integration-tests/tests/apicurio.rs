//! Apicurio's Avro converter and its registry's own API, decoded by fastavro.

use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::{ApicurioStandIn, Pipeline, Process, free_port, from_script};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::verify::{UNWRAP, finds_and_repairs_three_faults, use_channel};

/// The real registry, which takes only backward compatible versions, and its address.
pub fn start() -> Result<(Process, String)> {
    let port = free_port()?;
    let mut apicurio = Process::spawn(
        Command::new("java")
            .args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
            .arg("-Dquarkus.http.host=127.0.0.1")
            .arg(format!("-Dquarkus.http.port={port}"))
            .args(["-jar", &from_script("APICURIO_JAR")?]),
    )?;
    apicurio.wait_for("the registry to listen", |process| {
        Ok(process.output().contains("Listening on").then_some(()))
    })?;
    let server = format!("http://127.0.0.1:{port}");
    (agent().post(format!("{server}/apis/registry/v2/admin/rules")))
        .content_type("application/json")
        .send(r#"{"type":"COMPATIBILITY","config":"BACKWARD"}"#)?;
    Ok((apicurio, server))
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

/// Each option follows `apicurio.registry.`, for keys and values.
fn use_apicurio(pipeline: &mut Pipeline, url: &str, options: &[(&str, &str)]) {
    (pipeline.connector.0).retain(|key, _| !key.contains(".converter"));
    for side in ["key.converter", "value.converter"] {
        let class = "io.apicurio.registry.utils.converter.AvroConverter";
        pipeline.connector.set(side, class);
        for (name, value) in [&[("url", url), ("auto-register", "true")], options].concat() {
            (pipeline.connector).set(&format!("{side}.apicurio.registry.{name}"), value);
        }
    }
}

/// `id` is the kind of id, and its length in the payload.
fn decoded_story(pipeline: &Pipeline, url: &str, id: [&str; 2]) -> Result<Vec<String>> {
    let topic = pipeline.topic(ACCOUNTS);
    let count = pipeline.broker.count(&topic)?.to_string();
    let mut python = Process::spawn(
        Command::new(from_script("TEST_PYTHON")?)
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/tests/read_apicurio.py"
            ))
            .args([pipeline.broker.address(), url, &topic, &count])
            .args(id),
    )?;
    python.expect_exit(0)?;
    let step = |line: &str| {
        let (key, event): (Json, Json) = serde_json::from_str(line)?;
        Ok(step(&key, &event))
    };
    python.output().lines().map(step).collect()
}

fn versions(url: &str, artifact: &str) -> Result<Json> {
    let mut reply = agent()
        .get(format!(
            "{url}/groups/default/artifacts/{artifact}/versions"
        ))
        .call()?;
    Ok(reply.body_mut().read_to_string()?.parse::<Json>()?["count"].take())
}

/// It has a JVM of its own, so it covers all that a real registry must judge of Apicurio's API.
#[test]
fn the_real_registry_gains_a_version_only_for_a_new_schema() -> Result<()> {
    let (_apicurio, server) = start()?;
    let url = format!("{server}/apis/registry/v2");
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let artifact = format!("{}-value", pipeline.topic(ACCOUNTS));
    use_apicurio(&mut pipeline, &url, &[]);
    pipeline.run_to_end()?;
    let look_up = ("auto-register", "false");
    let runs: [&[_]; 4] = [
        &[
            ("auto-register.if-exists", "UPDATE"),
            ("dereference-schema", "false"),
        ],
        &[look_up],
        &[look_up, ("find-latest", "true")],
        &[look_up, ("artifact.version", "1")],
    ];
    for (options, id) in runs.into_iter().zip(2..) {
        use_apicurio(&mut pipeline, &url, options);
        open_account(&mut pipeline, id)?;
        pipeline.run_to_end()?;
    }
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    pipeline.run_to_end()?;
    let story = decoded_story(&pipeline, &url, ["globalId", "0"])?;
    assert_eq!(story, ["r1", "c2", "c3", "c4", "c5", "d1", "t1"]);
    assert_eq!(versions(&url, &artifact)?, 1);
    command_on_files(&pipeline, &["verify"], 0)?;

    use_apicurio(&mut pipeline, &url, &[]);
    (pipeline.connector)
        .set("transforms", "unwrap")
        .set("transforms.unwrap.type", UNWRAP);
    let report = command_on_files(&pipeline, &["doctor"], 1)?.output();
    assert_mentions(&report, &["incompatible", "Envelope.source"]);
    open_account(&mut pipeline, 6)?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    let error = connector.complaints().pop().context("no error")?;
    assert_mentions(&error, &[&artifact, "Envelope.source"]);
    assert_eq!(versions(&url, &artifact)?, 1);

    // The rules of this old registry cannot read a schema that has references.
    agent().delete(format!("{url}/admin/rules")).call()?;
    let mut in_parts = with_accounts(Pipeline::new()?)?;
    let long = "io.apicurio.registry.serde.Legacy8ByteIdHandler";
    use_apicurio(&mut in_parts, &url, &[("id-handler", long)]);
    in_parts.run_to_end()?;
    open_account(&mut in_parts, 2)?;
    in_parts.run_to_end()?;
    assert_eq!(
        decoded_story(&in_parts, &url, ["contentId", "8"])?,
        ["r1", "c2"]
    );
    assert_eq!(
        versions(&url, &format!("{}.Value", in_parts.topic(ACCOUNTS)))?,
        1
    );
    command_on_files(&in_parts, &["verify"], 0).map(drop)
}

#[test]
fn with_the_api_v3_each_nested_record_is_an_artifact() -> Result<()> {
    let (mut pipeline, registry) = (with_accounts(Pipeline::new()?)?, ApicurioStandIn::start()?);
    let url = registry.url(3);
    use_apicurio(&mut pipeline, &url, &[("artifact.group-id", "bank")]);
    pipeline.run_to_end()?;
    let first = registry.versions();
    let row = format!("{}.Value", pipeline.topic(ACCOUNTS));
    assert!(
        first
            .iter()
            .any(|it| it.artifact == row && it.group == "bank")
    );

    (pipeline.connector)
        .set("value.converter.apicurio.registry.auto-register", false)
        .set("value.converter.apicurio.registry.find-latest", true);
    open_account(&mut pipeline, 2)?;
    pipeline.run_to_end()?;
    assert_eq!(
        decoded_story(&pipeline, &url, ["contentId", "4"])?,
        ["r1", "c2"]
    );
    assert_eq!(registry.versions(), first);
    Ok(())
}

#[test]
fn ids_in_headers_are_verified_repaired_and_printed() -> Result<()> {
    let (mut pipeline, registry) = (Pipeline::simulated()?, ApicurioStandIn::start()?);
    use_channel(&mut pipeline, "file");
    use_apicurio(
        &mut pipeline,
        &registry.url(3),
        &[("headers.enabled", "true")],
    );
    finds_and_repairs_three_faults(&mut pipeline)?;

    let sent = pipeline.records("T")?.remove(0);
    let id = sent
        .headers
        .iter()
        .find(|it| it.0 == "apicurio.key.contentId");
    let id = hex::encode(id.and_then(|it| it.1.as_ref()).context("no id")?);
    let mut tail = Process::spawn(&mut pipeline.command("tail")?)?;
    let printed = format!(r#"["apicurio.key.contentId","{id}"]"#);
    tail.wait_for("the id as hex", |it| {
        Ok(it.output().contains(&printed).then_some(()))
    })
}

#[test]
fn the_tombstone_of_an_old_key_names_that_keys_schema() -> Result<()> {
    let (mut pipeline, registry) = (
        with_accounts(Pipeline::simulated()?)?,
        ApicurioStandIn::start()?,
    );
    let url = registry.url(2);
    use_apicurio(&mut pipeline, &url, &[]);
    pipeline.run_to_end()?;
    (pipeline.connector).set("message.key.columns", r".*\.ACCOUNTS:ID,BALANCE");
    let mut connector = pipeline.start()?;
    connector.wait_for("the repair", |_| {
        Ok((pipeline.records(ACCOUNTS)?.len() == 3).then_some(()))
    })?;
    assert_eq!(
        decoded_story(&pipeline, &url, ["globalId", "0"])?,
        ["r1", "t1", "r1"]
    );
    Ok(())
}

/// Runs as the converter of this generation, and leaves only an offset as Debezium writes it.
fn after_debezium(url: &str, generation: u8, options: &[(&str, &str)]) -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    use_apicurio(&mut pipeline, url, options);
    for side in ["key", "value"] {
        (pipeline.connector).set(&format!("{side}.converter.plugin.version"), generation);
    }
    pipeline.run_to_end()?;
    offsets(&pipeline, &["reset"], 0)?;
    let lsn = pipeline.db2.synchpoint("ASNCDC")?.to_string();
    pipeline.set_offset(&json!({"commit_lsn": lsn, "change_lsn": lsn}))?;
    use_apicurio(&mut pipeline, url, options);
    pipeline.connector.set("takeover.clean.stop", true);
    open_account(&mut pipeline, 2)?;
    Ok(pipeline)
}

#[test]
fn a_takeover_assumes_the_converter_2_only_if_the_records_agree() -> Result<()> {
    let registry = ApicurioStandIn::start()?;
    let url = registry.url(2);
    let in_payload = [("headers.enabled", "false")];
    for (options, length) in [(&[][..], "0"), (&in_payload, "8")] {
        let mut older = after_debezium(&url, 2, options)?;
        older.run_to_end()?;
        let story = decoded_story(&older, &url, ["globalId", length])?;
        assert_eq!(story, ["r1", "c2"]);

        let newer = after_debezium(&url, 3, options)?;
        let words = ["not as 2.x writes them", "key.converter.plugin.version"];
        assert_mentions(&command_on_files(&newer, &["run"], 1)?.log(), &words);
        assert_mentions(&command_on_files(&newer, &["doctor"], 1)?.output(), &words);
        assert_eq!(newer.records(ACCOUNTS)?.len(), 1);
    }

    // Both put four bytes in the payload, but not the same id.
    let mut unclear = after_debezium(&url, 3, &[in_payload[0], ("as-confluent", "true")])?;
    let log = command_on_files(&unclear, &["run"], 1)?.log();
    assert_mentions(&log, &["no record shows"]);
    (unclear.connector)
        .set("key.converter.plugin.version", 3)
        .set("value.converter.plugin.version", 3);
    unclear.run_to_end()?;
    let story = decoded_story(&unclear, &url, ["contentId", "4"])?;
    assert_eq!(story, ["r1", "c2"]);
    Ok(())
}
