//! Follows the guides in `docs/guides`, with the commands, SQL and files that their pages show.

mod migration;
mod sinks;

use std::fs;

use anyhow::{Context, Result};
use integration_tests::{Guide, Pipeline, Process, free_port};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::setup_sql::{statements, with_plain_accounts};
use crate::tables::simulated_with;

/// IBM's own programs, which no test has.
const IBM_COMMANDS: &str = "asnccmd";

/// Opens a guide whose worker listens on a free port in place of 8083.
fn open(name: &str, pipeline: &mut Pipeline) -> Result<Guide> {
    let mut guide = Guide::open(&format!("docs/guides/{name}.md"))?;
    let url = format!("http://127.0.0.1:{}", free_port()?);
    pipeline.worker.set("listeners", &url);
    guide.replace("http://localhost:8083", url);
    Ok(guide)
}

/// Gives the reader the pipeline's settings, as `worker_file` and `connector.json`.
fn provide_files(guide: &Guide, pipeline: &Pipeline, worker_file: &str) -> Result<()> {
    let command = pipeline.command("run")?;
    for (from, to) in command
        .get_args()
        .skip(1)
        .zip([worker_file, "connector.json"])
    {
        fs::copy(from, guide.path(to))?;
    }
    Ok(())
}

/// Runs a script as `db2 +c -tf` does.
fn run_script(pipeline: &mut Pipeline, script: &str) -> Result<()> {
    for transaction in statements(script).split(|sql| sql == "COMMIT") {
        pipeline.db2.transaction(transaction)?;
    }
    Ok(())
}

fn wait_for_rows(
    pipeline: &Pipeline,
    connector: &mut Process,
    table: &str,
    expected: &Json,
) -> Result<()> {
    let mut rows = Json::Null;
    connector
        .wait_for(&format!("the rows {expected}"), |_| {
            rows = pipeline.applied(table)?.into_values().collect();
            Ok((rows == *expected).then_some(()))
        })
        .with_context(|| format!("the topic has {rows}"))
}

#[test]
fn preparing_db2() -> Result<()> {
    let mut pipeline = with_plain_accounts(simulated_with(&["--strict"])?)?;
    let mut guide = open("setup", &mut pipeline)?;
    provide_files(&guide, &pipeline, "worker.properties")?;
    guide.run("setup-sql")?;
    guide.run_expecting("doctor", 1)?;
    run_script(&mut pipeline, &fs::read_to_string(guide.path("setup.sql"))?)?;
    pipeline.db2.reinit()?;
    guide.run("doctor")?;
    expect_snapshot_and_change(&mut pipeline)?;
    guide.expect_all_run_except(&[IBM_COMMANDS])
}

#[test]
fn changing_a_captured_table() -> Result<()> {
    let mut pipeline = simulated_with(&["--strict"])?;
    let mut guide = open("schema-changes", &mut pipeline)?;
    guide
        .replace("APP", &pipeline.schema)
        .replace("--connector shop", format!("--connector {}", pipeline.name));
    pipeline.captured_table("ORDERS", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.db2.reinit()?;
    pipeline.execute("INSERT INTO $S.ORDERS VALUES (1), (2)")?;
    let query = statements(&guide.block("sql", "SELECT")?).concat();
    assert_eq!(
        json!(pipeline.db2.query(&query)?),
        json!([["ASNCDC", format!("CDC_{}_ORDERS", pipeline.schema)]])
    );
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;

    let long = "longer than the column was at first";
    for (change, assignment, column, value) in [
        ("ADD COLUMN", "NOTE = 'a'".into(), "NOTE", "a"),
        ("SET DATA TYPE", format!("NOTE = '{long}'"), "NOTE", long),
        ("RENAME COLUMN", "REMARK = 'b'".into(), "REMARK", "b"),
    ] {
        run_script(&mut pipeline, &guide.block("sql", change)?)?;
        pipeline.db2.reinit()?;
        pipeline.execute(&format!("UPDATE $S.ORDERS SET {assignment} WHERE ID = 1"))?;
        pipeline.drain(&mut connector)?;
        let rows = Vec::from_iter(pipeline.applied("ORDERS")?.into_values());
        assert_eq!(rows[0], json!({"ID": 1, column: value}));
        if change == "ADD COLUMN" {
            assert_eq!(rows[1], json!({"ID": 2}));
            guide.run("tables snapshot")?;
            let rows = json!([{"ID": 1, "NOTE": "a"}, {"ID": 2, "NOTE": null}]);
            wait_for_rows(&pipeline, &mut connector, "ORDERS", &rows)?;
        }
    }
    run_script(&mut pipeline, &guide.block("sql", "DROP COLUMN")?)?;
    pipeline.db2.reinit()?;
    pipeline.execute("INSERT INTO $S.ORDERS VALUES (3)")?;
    pipeline.drain(&mut connector)?;
    let newest = pipeline.applied("ORDERS")?.into_values().next_back();
    assert_eq!(newest, Some(json!({"ID": 3})));
    connector.wait_for("the table to be listed as streaming", |_| {
        let list = guide.run("tables list")?.output();
        Ok(list.contains("streaming").then_some(()))
    })?;

    pipeline.execute("TRUNCATE TABLE $S.ORDERS IMMEDIATE")?;
    guide.run("tables repair")?;
    wait_for_rows(&pipeline, &mut connector, "ORDERS", &json!([]))?;
    connector.terminate()?;
    guide.expect_all_run_except(&[IBM_COMMANDS])
}

#[test]
fn replacing_a_custom_transform() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table("CARDS", "ID INT NOT NULL PRIMARY KEY, CARD_NO CHAR(19)")?;
    pipeline.execute("INSERT INTO $S.CARDS VALUES (1, '4111111111111111'), (2, NULL)")?;
    let mut guide = open("custom-transform", &mut pipeline)?;
    guide.env("CARD_KEY", "0123456789abcdef");
    guide.save("js", "transformField", "cards.js")?;
    let settings = guide.block("json", "transforms")?;
    (pipeline.connector.0).append(&mut serde_json::from_str(&settings)?);
    provide_files(&guide, &pipeline, "worker.properties")?;

    let token = "b827e8b04a26b6c0-1111";
    assert_mentions(&guide.run("tail")?.output(), &[token]);
    let mut connector = guide.spawn("db2stream run")?;
    let rows = json!([{"ID": 1, "CARD_NO": token}, {"ID": 2, "CARD_NO": null}]);
    wait_for_rows(&pipeline, &mut connector, "CARDS", &rows)?;
    connector.terminate()?;
    guide.expect_all_run_except(&[])
}

#[test]
fn publishing_events_from_an_outbox() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    let mut guide = open("outbox", &mut pipeline)?;
    let kind = pipeline.name.clone();
    let listeners = pipeline.worker.get("listeners").context("no listener")?;
    guide
        .env("DB2_PASSWORD", "example")
        .replace("50000", pipeline.database.settings.port)
        .replace(
            "localhost:9092",
            format!("{}\nlisteners={listeners}", pipeline.broker.address()),
        )
        .replace("connect-offsets", pipeline.offsets_topic())
        .replace("shop-outbox", &pipeline.name)
        .replace("'Order'", format!("'{kind}'"));
    guide.copy("connector-config/worker.properties")?;
    guide.copy("connector-config/outbox.json")?;
    run_script(&mut pipeline, &guide.block("sql", "CREATE TABLE")?)?;
    pipeline.register("DB2INST1", "OUTBOX")?;
    let mut connector = guide.spawn("db2stream run")?;
    connector.wait_for_log("streaming from")?;
    run_script(&mut pipeline, &guide.block("sql", "INSERT")?)?;
    let topic = format!("outbox.event.{kind}");
    connector.wait_for("the event", |_| Ok(pipeline.broker.read(&topic)?.pop()))?;
    connector.terminate()?;

    let records = pipeline.broker.read(&topic)?;
    assert_eq!(records.len(), 1);
    assert_eq!(records[0].key.as_deref(), Some(&b"1001"[..]));
    assert_eq!(records[0].value_json()?, json!({"total": 25}));
    assert_eq!(
        ["id", "eventType"].map(|name| records[0].header(name)),
        ["0b9e6a52-7c1d-4f0e-9a35-2d6c8e41f7b3", "OrderPlaced"].map(Some)
    );
    guide.expect_all_run_except(&[])
}
