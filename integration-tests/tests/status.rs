//! `db2stream status` against running workers.

use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::fleet::{Fleet, wait_for_spread};
use integration_tests::http::Api;
use integration_tests::{Pipeline, Process, free_port, program, store, wait_for};
use serde_json::{Value as Json, json};

use crate::common::*;

fn status(arguments: &[&str]) -> Result<Command> {
    let mut command = program("db2stream")?;
    command.arg("status").args(arguments);
    Ok(command)
}

fn output(arguments: &[&str], code: i32) -> Result<String> {
    let mut process = Process::spawn(status(arguments)?.args(["--interval", "0"]))?;
    process
        .expect_exit(code)
        .with_context(|| process.output())?;
    Ok(process.output())
}

/// Watches until the first connector is as wanted.
fn watch_until(url: &str, is_wanted: impl Fn(&Json) -> bool) -> Result<Json> {
    let mut watch = Process::spawn(&mut status(&[url, "--watch", "--json", "--interval", "1"])?)?;
    let found = watch.wait_for("the status", |watch| {
        let reports = watch.output();
        let reports = reports.lines().filter_map(|line| line.parse::<Json>().ok());
        let mut connectors = reports.map(|report| report["connectors"][0].clone());
        Ok(connectors.find(&is_wanted))
    });
    found.with_context(|| watch.output())
}

#[test]
fn a_connector_is_shown_while_it_streams_has_a_table_in_quarantine_and_retries() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("ORDERS", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.connector.set("quarantine.enabled", true);
    let mut link = pipeline.proxy_for_database()?;
    link.up()?;
    let mut worker = pipeline.start()?;
    let api = Api::of(&mut worker)?;
    let url = api.url();
    pipeline.drain(&mut worker)?;
    let shown = watch_until(url, |it| {
        it["health"]["tables"]["streaming"] == 2 && it["records_per_second"].is_number()
    })?;
    assert_eq!(shown["problems"], json!([]));
    assert_eq!(shown["metrics"]["snapshot_rows_total"], 1);
    let words = [
        &pipeline.name,
        "RUNNING",
        "2 streaming",
        ".ORDERS",
        ".ACCOUNTS",
    ];
    assert_mentions(&output(&[url, "--tables"], 0)?, &words);
    assert_mentions(
        &output(&[url, "--connector", "other"], 1)?,
        &["no connector other"],
    );

    pipeline.execute("CALL SIM.FAIL('%CDC_$S_ACCOUNTS%', 1000000, -551, '42501')")?;
    open_account(&mut pipeline, 2)?;
    watch_until(url, |it| it["tables"][0]["state"] == "quarantined")?;
    let words = [
        "1 table in quarantine",
        "restart the connector",
        ".ACCOUNTS",
        "SQL0551N",
    ];
    assert_mentions(&output(&[url], 1)?, &words);

    link.down();
    let shown = watch_until(url, |it| it["retrying"].is_string())?;
    assert_mentions(&shown["problems"][0].to_string(), &["Retrying: "]);
    link.up()?;
    let shown = watch_until(url, |it| {
        it["retrying"].is_null() && it["metrics"]["db2_up"] == true
    })?;
    assert_mentions(&shown["last_error"]["text"].to_string(), &["SQL30081N"]);
    assert_mentions(&output(&[url], 1)?, &["Last error, ", "SQL30081N"]);
    worker.kill()?;
    assert_mentions(&output(&[url], 1)?, &["no answer from the worker"]);
    Ok(())
}

#[test]
fn a_snapshot_shows_its_progress_and_rate() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    crate::tables::open_accounts(&mut pipeline, 2, 20_000, "0")?;
    pipeline.connector.set("snapshot.max.rows.per.second", 100);
    let mut worker = pipeline.spawn()?;
    let api = Api::of(&mut worker)?;
    let shown = watch_until(api.url(), |it| {
        it["records_per_second"].as_f64() > Some(0.0)
            && it["metrics"]["snapshot_rows_total"].as_u64() > Some(0)
            && it["health"]["tables"]["snapshotting"] == 1
    })?;
    let snapshot = json!({"kind": "initial", "paused": false, "tables": 1, "tables_completed": 0});
    assert_eq!(shown["health"]["snapshots"], json!([snapshot]));
    assert_mentions(&output(&[api.url()], 0)?, &["0 of 1 tables done"]);
    worker.terminate()
}

#[test]
fn any_worker_of_a_cluster_shows_every_error_and_the_owners_add_their_metrics() -> Result<()> {
    let mut fleet = Fleet::new()?;
    let (first, second) = (fleet.start(|_| {})?, fleet.start(|_| {})?);
    for name in ["a", "b"] {
        let mut connector = fleet.connector(name);
        connector["config"]["auto.restart.enabled"] = "false".into();
        first.api.post("/connectors", &connector)?.expect(201)?;
    }
    wait_for_spread(&[&first, &second], 2)?;
    let urls = [first.api.url(), second.api.url()];
    for (urls, expected) in [(&urls[..1], 1), (&urls[..], 2)] {
        wait_for("a healthy cluster, with the metrics of its owners", || {
            let report = status(urls)?.args(["--json", "--interval", "0"]).output()?;
            let report: Json = serde_json::from_slice(&report.stdout)?;
            let connectors = report["connectors"].as_array().context("no list")?;
            let measured = connectors
                .iter()
                .filter(|it| it["metrics"]["records_total"].as_u64() > Some(0));
            let counts = (connectors.len(), measured.count());
            Ok((report["healthy"] == true && counts == (2, expected)).then_some(()))
        })?;
    }

    (fleet.pipeline).execute("CALL SIM.FAIL('%CDC_$S_ENTRIES%', 1000000, -551, '42501')")?;
    fleet
        .pipeline
        .execute("INSERT INTO $S.ENTRIES VALUES (1)")?;
    for name in ["a", "b"] {
        first.api.wait_for_state(name, "RUNNING", Some("FAILED"))?;
        let text = output(&[urls[0], "--connector", name], 1)?;
        assert_mentions(&text, &["FAILED", "SQL0551N"]);
    }
    Ok(())
}

#[test]
fn a_worker_that_does_not_run_the_connector_tells_that_capture_has_stopped() -> Result<()> {
    let mut fleet = Fleet::new()?;
    let workers = [fleet.start(|_| {})?, fleet.start(|_| {})?];
    for name in ["a", "b"] {
        let connector = fleet.connector(name);
        workers[0]
            .api
            .post("/connectors", &connector)?
            .expect(201)?;
    }
    let owners = wait_for_spread(&[&workers[0], &workers[1]], 2)?;
    let other = workers.iter().find(|worker| worker.host != owners["a"]);
    let url = other.context("both run it")?.api.url();
    let is_well = |it: &Json| {
        it["metrics"].is_null()
            && it["health"]["tables"] == json!({"streaming": 1})
            && it["problems"] == json!([])
    };
    watch_until(url, is_well)?;

    fleet.pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    fleet.pipeline.execute("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = CURRENT TIMESTAMP - 5 MINUTES WHERE GLOBAL_RECORD = 'Y'")?;
    watch_until(url, |it| it["health"]["capture_stalled"] == true)?;
    let words = ["Capture is stopped", "over 2 min old", "1 streaming"];
    assert_mentions(&output(&[url, "--connector", "a"], 1)?, &words);

    fleet.pipeline.execute("CALL SIM.START_CAPTURE()")?;
    fleet
        .pipeline
        .execute("INSERT INTO $S.ENTRIES VALUES (1)")?;
    watch_until(url, is_well).map(drop)
}

#[test]
fn the_workers_file_gives_the_address_the_login_and_the_certificate() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    // As in a pod, the certificate does not name the listener's address.
    let url = format!("https://127.0.0.2:{}", free_port()?);
    (pipeline.worker)
        .set("listeners", &url)
        .set(
            "listeners.https.ssl.keystore.location",
            store("server.p12")?,
        )
        .set("listeners.https.ssl.keystore.password", "store-secret")
        .set("rest.auth.bearer.tokens", "a-token-for-tests");
    let mut worker = pipeline.start()?;
    worker.wait_for_log(&url)?;
    let file = pipeline.path("worker.properties").display().to_string();
    let text = worker.wait_for("the connector's status", |_| {
        let output = status(&["--worker", &file, "--interval", "0"])?.output()?;
        Ok(output
            .status
            .success()
            .then_some(String::from_utf8(output.stdout)?))
    })?;
    assert_mentions(&text, &[&pipeline.name, "RUNNING"]);

    let mut by_url = Process::spawn(status(&[&url])?.env("SSL_CERT_FILE", store("ca.pem")?))?;
    by_url.expect_exit(1)?;
    assert_mentions(&by_url.output(), &["certificate verify failed", "mismatch"]);
    let mut mistaken =
        Process::spawn(status(&["--worker", &file])?.env("DB2STREAM_API_TOKEN", "other"))?;
    mistaken.expect_exit(1)?;
    assert_mentions(&mistaken.output(), &["answered 401"]);

    // The listener then holds another certificate than the file's, of the same authority.
    let sibling = std::fs::read_to_string(&file)?.replace("server.p12", "client.p12");
    std::fs::write(&file, sibling)?;
    assert_mentions(
        &output(&["--worker", &file], 1)?,
        &["certificate verify failed"],
    );
    worker.terminate()
}
