//! A table's stored state and gap, for the tests of repairs and of what starts them.

use anyhow::Result;
use integration_tests::{Pipeline, Process};
use serde_json::Value as Json;

use crate::common::*;
use crate::tables::*;

pub const ACCOUNT_COLUMNS: &str = "ID INTEGER NOT NULL PRIMARY KEY, BALANCE BIGINT NOT NULL";

/// The accounts `1..=count`, and the table OTHER with one row. The connector has not run yet.
pub fn two_tables(mode: &str, count: u32) -> Result<Pipeline> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table(ACCOUNTS, ACCOUNT_COLUMNS)?;
    open_accounts(&mut pipeline, 1, count, "I * 100")?;
    pipeline.captured_table("OTHER", ACCOUNT_COLUMNS)?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (1, 0)")?;
    (pipeline.connector)
        .set("snapshot.mode", mode)
        .set("retriable.restart.connector.wait.ms", 50);
    Ok(pipeline)
}

/// An insert into OTHER arrives, and no row of that table has come twice.
pub fn expect_other_to_flow(pipeline: &mut Pipeline, connector: &mut Process) -> Result<()> {
    pipeline.execute("INSERT INTO $S.OTHER SELECT MAX(ID) + 1, 0 FROM $S.OTHER")?;
    let id = pipeline.db2.query("SELECT MAX(ID) FROM $S.OTHER")?[0][0].take();
    let mut steps = connector.wait_for("the other table's change", |_| {
        let steps = story_of(pipeline, "OTHER")?;
        Ok(steps.contains(&format!("c{id}")).then_some(steps))
    })?;
    steps.retain(|step| step.starts_with('r'));
    assert!(steps.len() <= 1, "OTHER was read again: {steps:?}");
    Ok(())
}

/// Like [`story`], for any table with the key ID.
pub fn story_of(pipeline: &Pipeline, table: &str) -> Result<Vec<String>> {
    let records = pipeline.records(table)?.into_iter();
    records
        .map(|record| Ok(step(&record.key_json()?, &record.value_json()?)))
        .collect()
}

/// The topic, applied by key, equals the table in these columns, of which the first is ID.
pub fn assert_topic_equals(pipeline: &mut Pipeline, table: &str, columns: &[&str]) -> Result<()> {
    let cells = |row: Json| Vec::from_iter(columns.iter().map(|column| row[column].clone()));
    let mut topic = Vec::from_iter(pipeline.applied(table)?.into_values().map(cells));
    topic.sort_by_key(|row| row[0].as_i64());
    let select = format!("SELECT {} FROM $S.{table} ORDER BY ID", columns.join(", "));
    assert_eq!(topic, pipeline.db2.query(&select)?, "{table}");
    Ok(())
}

pub fn wait_for_state(
    pipeline: &Pipeline,
    connector: &mut Process,
    table: &str,
    state: &str,
) -> Result<()> {
    connector.wait_for(&format!("{table} to be {state}"), |_| {
        Ok((pipeline.table_record(table)?["state"] == state).then_some(()))
    })
}

/// Waits until this process has repaired the table, and all is in Kafka.
pub fn wait_for_repair(
    pipeline: &mut Pipeline,
    connector: &mut Process,
    table: &str,
) -> Result<()> {
    connector.wait_for_log(&format!("repair of {}.{table} has ended", pipeline.schema))?;
    pipeline.drain(connector)
}

/// The stored gap as `STATUS REASON WITHHELD_DELETES`, or `none`.
pub fn gap_of(pipeline: &Pipeline, table: &str) -> Result<String> {
    let record = pipeline.table_record(table)?;
    let Some(gap) = record["gap"].as_str() else {
        return Ok("none".into());
    };
    let gap: Json = gap.parse()?;
    let words = format!(
        "{} {} {}",
        gap["status"], gap["reason"], gap["withheld_deletes"]
    );
    Ok(words.replace('"', ""))
}

/// Runs statements whose changes are pruned before any connector can read them.
pub fn lose(pipeline: &mut Pipeline, statements: &[&str]) -> Result<()> {
    pipeline.db2.transaction(statements)?;
    let end = synchpoint_literal(pipeline)?;
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({end})"))
}

/// Sets the STATE of the accounts' registration, and has Capture read it.
pub fn set_registration(pipeline: &mut Pipeline, state: char) -> Result<()> {
    change_registration(pipeline, ACCOUNTS, &format!("STATE = '{state}'"))?;
    let reinit = "VALUES ASNCDC.ASNCDCSERVICES('reinit', 'asncdc')";
    pipeline.db2.query(reinit).map(drop)
}

/// With [`two_tables`] of at least three accounts: an insert, an update and a delete.
pub const WRITES: [&str; 3] = [
    "INSERT INTO $S.ACCOUNTS (ID, BALANCE) VALUES (8, 800)",
    "UPDATE $S.ACCOUNTS SET BALANCE = 7 WHERE ID = 2",
    "DELETE FROM $S.ACCOUNTS WHERE ID = 1",
];
/// What a repair sends for [`WRITES`].
pub const REPAIRED_WRITES: [&str; 4] = ["d1", "t1", "r2", "r8"];
