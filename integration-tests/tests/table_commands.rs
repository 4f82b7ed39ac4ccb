//! Tables' states in the status, the metrics and doctor, and the commands and routes that change them.

use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::fleet::{Fleet, wait_for_spread};
use integration_tests::http::Api;
use integration_tests::{Pipeline, Process, program, store, wait_for};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::doctor::diagnose;
use crate::tables::*;

const TOKEN: &str = "a-token-for-tests";

fn finish(command: &mut Command, code: i32) -> Result<Process> {
    let mut process = Process::spawn(command)?;
    process.expect_exit(code)?;
    Ok(process)
}

/// Runs `db2stream WORDS` on the pipeline's files.
fn with_files(pipeline: &Pipeline, words: &str, code: i32) -> Result<Process> {
    command_on_files(pipeline, &Vec::from_iter(words.split(' ')), code)
}

/// Runs `db2stream WORDS` against a worker.
fn with_url(api: &Api, connector: &str, words: &str, code: i32) -> Result<Process> {
    let mut command = program("db2stream")?;
    command
        .args(words.split(' '))
        .env("DB2STREAM_API_TOKEN", TOKEN);
    finish(
        command.args(["--url", api.url(), "--connector", connector]),
        code,
    )
}

pub fn wait_for_text(api: &Api, path: &str, words: &[&str]) -> Result<()> {
    let mut text = String::new();
    wait_for(&format!("{words:?} in {path}"), || {
        text = api.get(path)?.text;
        Ok(words.iter().all(|word| text.contains(word)).then_some(()))
    })
    .with_context(|| text.clone())
}

fn wait_until_all_stream(api: &Api, connector: &str) -> Result<()> {
    let mut reply = Json::Null;
    wait_for("all tables to stream", || {
        reply = api
            .get(&format!("/connectors/{connector}/tables"))?
            .expect(200)?;
        let tables = reply["tables"].as_array().context("no tables")?;
        let is_whole = |it: &Json| it["state"] == "streaming" && it["differs"].is_null();
        Ok((!tables.is_empty() && tables.iter().all(is_whole)).then_some(()))
    })
    .with_context(|| reply.to_string())
}

fn prune(pipeline: &mut Pipeline) -> Result<()> {
    let position = synchpoint_literal(pipeline)?;
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({position})"))
}

#[test]
fn the_gap_that_stopped_a_connector_is_listed_and_then_accepted_or_repaired() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let accounts = format!("{}.ACCOUNTS", pipeline.schema);
    assert_mentions(
        &with_files(&pipeline, "gaps list", 2)?.log(),
        &["no stored offset"],
    );
    expect_snapshot_and_change(&mut pipeline)?;
    assert_eq!(
        with_files(&pipeline, "gaps list", 0)?.output(),
        "No gaps.\n"
    );
    let offset = pipeline.offset()?;
    let after = offset["commit_lsn"].as_str().context("no offset")?;
    open_account(&mut pipeline, 3)?;
    prune(&mut pipeline)?;
    let up_to = pipeline.db2.synchpoint("ASNCDC")?.to_string();
    let gap = [&*accounts, "new", "pruned", after, &up_to];
    assert_mentions(&with_files(&pipeline, "gaps list", 0)?.output(), &gap);

    let dry_run = with_files(&pipeline, "gaps accept --dry-run", 0)?.output();
    assert_mentions(&dry_run, &[&gap[..], &["would accept"]].concat());
    let refused = with_files(&pipeline, "gaps accept --table APP.NONE", 2)?;
    assert_mentions(
        &refused.log(),
        &["APP.NONE", "is not a table of this connector"],
    );
    assert_mentions(
        &with_files(&pipeline, "tables repair", 2)?.log(),
        &["--table"],
    );
    pipeline.spawn()?.expect_exit(1)?;

    let accepted = with_files(&pipeline, "gaps accept", 0)?.output();
    assert_mentions(&accepted, &[&gap[..], &["Accepted"]].concat());
    open_account(&mut pipeline, 4)?;
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "c4"]);

    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    prune(&mut pipeline)?;
    with_files(&pipeline, "gaps confirm", 0)?;
    let listed = with_files(&pipeline, "tables list", 0)?.output();
    assert_mentions(&listed, &[&accounts, "repairing", "pruned"]);
    let mut worker = pipeline.start()?;
    wait_until_all_stream(&Api::of(&mut worker)?, &pipeline.name)?;
    worker.terminate()?;
    assert_topic_equals_accounts(&mut pipeline)?;
    let gaps: Json = with_files(&pipeline, "gaps list --json", 0)?
        .output()
        .parse()?;
    assert_eq!(gaps["gaps"][0]["status"], "repaired");
    Ok(())
}

#[test]
fn withheld_deletes_show_as_differing_until_they_are_confirmed_or_accepted() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    open_accounts(&mut pipeline, 2, 2003, "I")?;
    pipeline.worker.set("rest.auth.bearer.tokens", TOKEN);
    let mut worker = pipeline.start()?;
    let api = Api::of(&mut worker)?.with_header("Authorization", &format!("Bearer {TOKEN}"));
    let (name, accounts) = (
        pipeline.name.clone(),
        format!("{}.ACCOUNTS", pipeline.schema),
    );
    let status = format!("/connectors/{name}/status");
    let differing = |count| format!("db2stream_differing_tables{{connector=\"{name}\"}} {count}\n");
    let delete_unseen = |pipeline: &mut Pipeline, above: u32| {
        change_registration(pipeline, ACCOUNTS, "STATE = 'I'")?;
        wait_for_text(
            &api,
            &status,
            &[&format!("Table: {accounts}: not_captured (not_captured)")],
        )?;
        let series =
            format!(r#"reason="not_captured",state="not_captured",table="{accounts}"}} 1"#);
        wait_for_text(&api, "/metrics", &[&series])?;
        pipeline.execute(&format!("DELETE FROM $S.ACCOUNTS WHERE ID > {above}"))?;
        change_registration(pipeline, ACCOUNTS, "STATE = 'A'")?;
        wait_for_text(
            &api,
            &status,
            &["differing (not_captured)", "deletes withheld: 1001"],
        )?;
        wait_for_text(
            &api,
            "/metrics",
            &[&differing(1), "db2stream_table_differing{"],
        )?;
        wait_for_text(
            &api,
            &format!("/connectors/{name}/gaps"),
            &[r#""withheld_deletes":1001"#],
        )
    };

    delete_unseen(&mut pipeline, 1002)?;
    let findings = Json::from(diagnose(&pipeline, &[], 0)?.findings()).to_string();
    assert_mentions(
        &findings,
        &["differing (not_captured)", &accounts, "gaps confirm"],
    );
    let listener = format!("gaps confirm --set listeners={}", api.url());
    assert_mentions(
        &with_files(&pipeline, &listener, 1)?.log(),
        &["may be running", "--url"],
    );
    let mut anonymous = program("db2stream")?;
    anonymous.args(["gaps", "accept", "--url", api.url(), "--connector", &name]);
    assert_mentions(
        &finish(&mut anonymous, 1)?.log(),
        &["401", "DB2STREAM_API_TOKEN"],
    );
    let dry_run = with_url(&api, &name, "gaps accept --dry-run", 0)?.output();
    assert_mentions(&dry_run, &[&accounts, "open", "1001"]);
    assert_eq!(pipeline.applied(ACCOUNTS)?.len(), 2003);

    with_url(&api, &name, "gaps confirm", 0)?;
    wait_until_all_stream(&api, &name)?;
    assert_topic_equals_accounts(&mut pipeline)?;
    wait_for_text(&api, "/metrics", &[&differing(0)])?;

    delete_unseen(&mut pipeline, 1)?;
    with_url(&api, &name, &format!("gaps accept --table {accounts}"), 0)?;
    assert_eq!(
        with_url(&api, &name, "gaps list", 0)?.output(),
        "No gaps.\n"
    );
    wait_for_text(&api, "/metrics", &[&differing(0)])?;
    assert_eq!(pipeline.applied(ACCOUNTS)?.len(), 1002);
    assert_eq!(worker.log().matches("streaming from").count(), 1);
    worker.terminate()
}

#[test]
fn accepting_the_gap_of_a_quarantined_table_resumes_it() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("QUIET", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.connector.set("quarantine.enabled", true);
    expect_snapshot_and_change(&mut pipeline)?;
    open_account(&mut pipeline, 3)?;
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
    let mut worker = pipeline.start()?;
    let (api, name) = (Api::of(&mut worker)?, pipeline.name.clone());
    let status = format!("/connectors/{name}/status");
    wait_for_text(
        &api,
        &status,
        &["Parked: ", "ACCOUNTS: quarantined (error)"],
    )?;
    wait_for_text(
        &api,
        &format!("/connectors/{name}/gaps"),
        &[r#""status":"new""#],
    )?;

    open_account(&mut pipeline, 4)?;
    assert_mentions(
        &with_url(&api, &name, "gaps accept", 0)?.output(),
        &["ACCOUNTS", "pruned"],
    );
    wait_until_all_stream(&api, &name)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "c4"]);
    worker.terminate()
}

#[test]
fn any_worker_of_a_cluster_takes_requests_for_a_running_paused_or_failed_connector() -> Result<()> {
    let mut fleet = Fleet::new()?;
    fleet.pipeline.worker.set("heartbeat.interval.ms", 200);
    let (one, two) = (fleet.start(|_| ())?, fleet.start(|_| ())?);
    one.api
        .post("/connectors", &fleet.connector("a"))?
        .expect(201)?;
    fleet.expect_entries("a", 0)?;
    let owner = wait_for_spread(&[&one, &two], 1)?.remove("a");
    let api = if owner == Some(one.host) {
        &two.api
    } else {
        &one.api
    };
    let post = |path: &str, body: Json| api.post(&format!("/connectors/a/{path}"), &body);
    let entries = format!("{}.ENTRIES", fleet.pipeline.schema);
    let count = |fleet: &Fleet| {
        Ok::<_, anyhow::Error>(fleet.pipeline.broker.read(&fleet.topic("a"))?.len())
    };
    wait_until_all_stream(api, "a")?;

    for (path, body) in [
        ("tables/snapshot", json!({})),
        ("tables/repair", json!({"tables": ["APP.NONE"]})),
        ("gaps/accept", json!({"dryRun": true})),
        ("gaps/accept", json!({"tables": []})),
        ("gaps/accept?dry_run=true", json!({})),
    ] {
        post(path, body)?.expect(400)?;
    }
    assert_mentions(
        &with_url(api, "b", "tables list", 1)?.log(),
        &["Connector b not found"],
    );

    with_url(api, "a", &format!("tables snapshot --table {entries}"), 0)?;
    wait_until_all_stream(api, "a")?;
    wait_for("the row again", || Ok((count(&fleet)? == 2).then_some(())))?;

    api.call("PUT", "/connectors/a/pause")?.expect(202)?;
    post("tables/repair", json!({"tables": [entries]}))?.expect(200)?;
    let table = &api.get("/connectors/a/tables")?.expect(200)?["tables"][0];
    assert_eq!(
        [&table["state"], &table["reason"]],
        ["repairing", "requested"]
    );
    api.wait_for_state("a", "PAUSED", Some("PAUSED"))?;

    fleet
        .pipeline
        .execute("INSERT INTO $S.ENTRIES VALUES (1)")?;
    prune(&mut fleet.pipeline)?;
    api.call("PUT", "/connectors/a/resume")?.expect(202)?;
    api.wait_for_state("a", "RUNNING", Some("FAILED"))?;
    let confirmed = post("gaps/confirm", json!({}))?.expect(200)?;
    assert_eq!(confirmed["tables"], json!([entries]));
    assert_eq!(confirmed["gaps"][0]["reason"], "pruned");
    wait_until_all_stream(api, "a")?;
    wait_for("the lost row", || Ok((count(&fleet)? == 3).then_some(())))
}

#[test]
fn a_request_that_a_connector_does_not_take_in_time_is_withdrawn() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("streaming.delay.ms", 600_000);
    let mut worker = pipeline.spawn()?;
    let (api, path) = (
        Api::of(&mut worker)?,
        format!("/connectors/{}", pipeline.name),
    );
    wait_for("the snapshot's end", || {
        Ok((pipeline.offset()?["snapshot_completed"] == true).then_some(()))
    })?;
    let body = json!({"tables": [format!("{}.ACCOUNTS", pipeline.schema)]});
    let refused = api
        .post(&format!("{path}/tables/snapshot"), &body)?
        .expect(409)?;
    assert_mentions(&refused.to_string(), &["withdrawn"]);

    api.patch(&format!("{path}/config"), &json!({"streaming.delay.ms": 0}))?
        .expect(200)?;
    worker.wait_for_log("streaming from")?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut worker)?;
    wait_until_all_stream(&api, &pipeline.name)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    worker.terminate()
}

#[test]
fn the_commands_log_in_over_tls_to_a_worker_that_they_trust() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    (pipeline.worker)
        .set("listeners", "https://127.0.0.1:0")
        .set(
            "listeners.https.ssl.keystore.location",
            store("server.p12")?,
        )
        .set("listeners.https.ssl.keystore.password", "store-secret")
        .set("rest.auth.basic.users", "operator:a-password");
    let mut worker = pipeline.spawn()?;
    let api = Api::of(&mut worker)?;
    pipeline.drain(&mut worker)?;
    let mut command = program("db2stream")?;
    command.args([
        "tables",
        "list",
        "--url",
        api.url(),
        "--connector",
        &pipeline.name,
    ]);
    command.env("DB2STREAM_API_LOGIN", "operator:a-password");
    assert_mentions(
        &finish(&mut command, 1)?.log(),
        &["certificate", "SSL_CERT_FILE"],
    );
    let listed = finish(command.env("SSL_CERT_FILE", store("ca.pem")?), 0)?;
    assert_mentions(&listed.output(), &["STATE", "ACCOUNTS"]);
    worker.terminate()
}
