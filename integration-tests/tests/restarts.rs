//! A connector that fails goes on without an operator where it can, and locks no account.

use std::fs;

use anyhow::Result;
use integration_tests::fleet::Fleet;
use integration_tests::{Pipeline, Process, Registry};
use serde_json::json;

use crate::common::*;
use crate::metrics::Scraper;

const BOUND: &str = "SELECT SYNCHPOINT, CURRENT%";

fn impatient() -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    (pipeline.connector).set("retriable.restart.connector.wait.ms", 10);
    Ok(pipeline)
}

/// Replaces the file at once, as a kubelet does, and returns the reference to it.
pub fn write_secret(pipeline: &Pipeline, text: &str) -> Result<String> {
    fs::write(pipeline.path("next"), text)?;
    fs::rename(pipeline.path("next"), pipeline.path("secret"))?;
    Ok(format!(
        "${{directory:{}:secret}}",
        pipeline.path("").display()
    ))
}

/// Waits until the connector has failed, and until its secrets have been read again a few times.
fn wait_for_refusal(scraper: &Scraper, worker: &mut Process) -> Result<String> {
    let status = (scraper.api).wait_for_state(&scraper.connector, "RUNNING", Some("FAILED"))?;
    let at_first = scraper.value("staleness_seconds")?;
    scraper.wait_until(worker, "staleness_seconds", |now| now > at_first + 2.5)?;
    assert_eq!(scraper.value("restarts_total")?, 0.0);
    Ok(status["tasks"][0]["trace"].to_string())
}

#[test]
fn system_errors_and_workload_thresholds_are_retried() -> Result<()> {
    let mut pipeline = impatient()?;
    for error in ["-901, '58004'", "-1042, '58004'", "-4712, '5U026'"] {
        pipeline.execute(&format!("CALL SIM.FAIL('{BOUND}', 1, {error})"))?;
    }
    let connector = expect_snapshot_and_change(&mut pipeline)?;
    assert_mentions(&connector.log(), &["SQL0901N", "SQL1042C"]);
    Ok(())
}

#[test]
fn db2_refuses_one_login_of_all_threads_and_the_rotated_password_is_taken_up() -> Result<()> {
    let mut pipeline = impatient()?;
    let mut link = pipeline.proxy_for_database()?;
    link.up()?;
    for table in ["A", "B", "C"] {
        pipeline.captured_table(table, "ID INTEGER NOT NULL PRIMARY KEY")?;
    }
    pipeline.execute("CALL SIM.ADD_USER('READER', 'first-one')")?;
    pipeline.execute("GRANT CONNECT, DATAACCESS ON DATABASE TO USER READER")?;
    let reference = write_secret(&pipeline, "first-one")?;
    (pipeline.connector)
        .set("database.user", "reader")
        .set("database.password", reference)
        .set("snapshot.max.threads", 4);
    let mut worker = pipeline.start()?;
    let scraper = Scraper::of(&pipeline, &mut worker)?;
    let path = format!("/connectors/{}", pipeline.name);

    // The connection that streams stays open, and those of the snapshot are refused.
    pipeline.execute("CALL SIM.ADD_USER('READER', 'second-one')")?;
    let tables = json!({"tables": [format!("{}.ACCOUNTS", pipeline.schema)]});
    let before = link.connections();
    (scraper.api).post(&format!("{path}/tables/snapshot"), &tables)?;
    let trace = wait_for_refusal(&scraper, &mut worker)?;
    assert_mentions(&trace, &["SQL30082N", "when its secrets have changed"]);
    assert_mentions(
        &scraper.api.get(&format!("{path}/gaps"))?.text,
        &["SQL30082N"],
    );
    assert_eq!(link.connections() - before, 1);

    write_secret(&pipeline, "second-one")?;
    scraper.expect(&mut worker, &[("restarts_total", 1.0)])?;
    pipeline.drain(&mut worker)?;

    // Now it is the connection that streams, which the driver first tries to replace by itself.
    pipeline.execute("CALL SIM.ADD_USER('READER', 'third-one')")?;
    let before = link.connections();
    pipeline.execute("CALL SIM.CUT_CONNECTIONS()")?;
    (scraper.api).wait_for_state(&pipeline.name, "RUNNING", Some("FAILED"))?;
    assert!(link.connections() - before <= 2);
    write_secret(&pipeline, "third-one")?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut worker)?;
    worker.terminate()?;
    assert_eq!(story(&pipeline)?.last().map(String::as_str), Some("c2"));
    assert!(!worker.log().contains("-one"));
    Ok(())
}

#[test]
fn the_registry_gets_another_login_only_with_another_password() -> Result<()> {
    let (mut pipeline, registry) = (impatient()?, Registry::start()?);
    pipeline.use_avro(&registry.url());
    registry.require_login("writer:right");
    let reference = write_secret(&pipeline, "writer:wrong")?;
    for side in ["key", "value"] {
        let prefix = format!("{side}.converter.basic.auth");
        (pipeline.connector)
            .set(&format!("{prefix}.credentials.source"), "USER_INFO")
            .set(&format!("{prefix}.user.info"), &reference);
    }
    let mut worker = pipeline.spawn()?;
    let scraper = Scraper::of(&pipeline, &mut worker)?;
    assert_mentions(
        &wait_for_refusal(&scraper, &mut worker)?,
        &["refuses the login"],
    );
    write_secret(&pipeline, "writer:right")?;
    pipeline.drain(&mut worker)?;
    assert_eq!(pipeline.broker.count(&pipeline.topic(ACCOUNTS))?, 1);
    worker.terminate()
}

#[test]
fn with_auto_restart_a_process_ends_only_after_the_last_restart() -> Result<()> {
    let mut pipeline = impatient()?;
    (pipeline.connector)
        .set("auto.restart.enabled", true)
        .set("auto.restart.max.restarts", 2);
    pipeline.execute(&format!("CALL SIM.FAIL('{BOUND}', 1000, -551, '42501')"))?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_eq!(connector.complaints().len(), 3, "{}", connector.describe());
    Ok(())
}

#[test]
fn a_connector_of_a_cluster_goes_on_after_a_grant_and_shows_its_restarts() -> Result<()> {
    let mut fleet = Fleet::new()?;
    (fleet.pipeline.connector).set("retriable.restart.connector.wait.ms", 10);
    (fleet.pipeline).execute(&format!("CALL SIM.FAIL('{BOUND}', 1000, -551, '42501')"))?;
    let mut worker = fleet.start(|_| {})?;
    (worker.api.post("/connectors", &fleet.connector("a"))?).expect(201)?;
    let trace = |task| {
        let status = worker.api.wait_for_state("a", "RUNNING", Some(task))?;
        anyhow::Ok(status["tasks"][0]["trace"].to_string())
    };
    assert_mentions(&trace("FAILED")?, &["SQL0551N", "starts again by itself"]);
    fleet.pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    fleet.expect_entries("a", 0)?;
    assert_mentions(&trace("RUNNING")?, &["Automatic restarts: "]);
    worker.process.terminate()
}

#[test]
fn a_worker_that_is_cut_off_asks_for_a_restart_once_its_kafka_secrets_have_changed() -> Result<()> {
    let mut fleet = Fleet::new()?;
    let link = fleet.pipeline.proxy_for_broker()?;
    let reference = write_secret(&fleet.pipeline, &link.address())?;
    fleet.pipeline.worker.set("bootstrap.servers", reference);
    let mut worker = Process::spawn(&mut fleet.command()?.0)?;
    let api = Scraper::of(&fleet.pipeline, &mut worker)?.api;
    wait_for_complaint(&mut worker, "Kafka")?;
    assert_eq!(api.get("/livez")?.status, 200);
    write_secret(&fleet.pipeline, fleet.pipeline.broker.address())?;
    worker.wait_for("a failed probe", |_| {
        Ok((api.get("/livez")?.status == 503).then_some(()))
    })
}
