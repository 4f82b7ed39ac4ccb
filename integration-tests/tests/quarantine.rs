//! One table's error quarantines that table, and the others go on.

use anyhow::Result;
use db2stream_model::Lsn;
use integration_tests::{Pipeline, Process, Uncommitted};
use serde_json::Value as Json;

use crate::common::*;
use crate::table_commands::wait_for_text;
use crate::tables::*;

/// The accounts, which the tests break, and orders, which stay sound.
fn bank() -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("ORDERS", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.connector.set("quarantine.enabled", true);
    Ok(pipeline)
}

fn forbid(pipeline: &mut Pipeline, statements: &str) -> Result<()> {
    pipeline.execute(&format!(
        "CALL SIM.FAIL('{statements}', 1000000, -551, '42501')"
    ))
}

fn forbid_changes(pipeline: &mut Pipeline) -> Result<()> {
    forbid(pipeline, "%CDC_$S_ACCOUNTS%")
}

/// One transaction that opens an account and places an order.
fn trade(pipeline: &mut Pipeline, id: u32) -> Result<()> {
    pipeline.db2.transaction(&[
        format!("INSERT INTO $S.ACCOUNTS VALUES ({id}, 0)"),
        format!("INSERT INTO $S.ORDERS VALUES ({id})"),
    ])
}

fn wait_for_orders(pipeline: &Pipeline, connector: &mut Process, count: usize) -> Result<()> {
    connector.wait_for("the orders", |_| {
        Ok((pipeline.applied("ORDERS")?.len() == count).then_some(()))
    })
}

fn wait_for_quarantine(
    pipeline: &Pipeline,
    connector: &mut Process,
    is_quarantined: bool,
) -> Result<Json> {
    connector.wait_for("the stored quarantine", |_| {
        let record = pipeline.table_record(ACCOUNTS)?;
        Ok((record["parked_position"].is_string() == is_quarantined).then_some(record))
    })
}

#[test]
fn without_quarantine_the_error_stops_the_connector() -> Result<()> {
    let mut pipeline = bank()?;
    pipeline.connector.set("quarantine.enabled", false);
    let mut connector = pipeline.start()?;
    forbid_changes(&mut pipeline)?;
    trade(&mut pipeline, 2)?;
    connector.expect_exit(1)?;
    assert_eq!(
        pipeline.table_record(ACCOUNTS)?["parked_position"],
        Json::Null
    );
    Ok(())
}

#[test]
fn a_quarantined_table_outlasts_a_crash_and_is_replayed_exactly_once() -> Result<()> {
    let mut pipeline = bank()?;
    pipeline
        .worker
        .set("exactly.once.source.support", "enabled");
    pipeline.connector.set("max.batch.size", 2);
    let mut connector = pipeline.start()?;
    trade(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    let position = pipeline.offset()?["commit_lsn"].clone();

    forbid_changes(&mut pipeline)?;
    trade(&mut pipeline, 3)?;
    open_accounts(&mut pipeline, 4, 6, "0")?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 2")?;
    pipeline.drain(&mut connector)?;
    assert_mentions(
        &wait_for_complaint(&mut connector, "goes into quarantine")?,
        &[ACCOUNTS, "551"],
    );
    connector.kill()?;

    trade(&mut pipeline, 7)?;
    let shown = offsets(&pipeline, &["show"], 0)?;
    assert_mentions(&shown.log(), &["ACCOUNTS is quarantined at", "551"]);
    pipeline.run_to_end()?;
    assert_eq!(
        pipeline.table_record(ACCOUNTS)?["parked_commit_lsn"],
        position
    );
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    // The changes are replayed whatever the setting.
    pipeline.connector.set("quarantine.enabled", false);
    let mut connector = pipeline.start()?;
    connector.wait_for_log("leaves quarantine")?;
    trade(&mut pipeline, 8)?;
    pipeline.drain(&mut connector)?;
    for table in [ACCOUNTS, "ORDERS"] {
        Uncommitted::on(&pipeline.broker)?
            .wait_until_decided(&pipeline.broker, &pipeline.topic(table))?;
    }
    assert_eq!(
        story(&pipeline)?,
        ["r1", "c2", "c3", "c4", "c5", "c6", "d2", "t2", "c7", "c8"]
    );
    assert_eq!(pipeline.events("ORDERS")?.len(), 4);
    assert_eq!(pipeline.table_record(ACCOUNTS)?["state"], "streaming");
    Ok(())
}

#[test]
fn pruning_waits_for_a_quarantined_table_which_a_retry_resumes() -> Result<()> {
    let mut pipeline = bank()?;
    crate::pruning::turn_on(&mut pipeline);
    (pipeline.connector.set("quarantine.retry.interval.ms", 1000))
        .set("snapshot.mode", "always")
        .set("update.capture.table.prune.lsn.decrement", false);
    subscribe(&mut pipeline, &format!("X'{:032}'", 0))?;
    let mut connector = pipeline.start()?;
    forbid_changes(&mut pipeline)?;
    trade(&mut pipeline, 2)?;
    let held = wait_for_quarantine(&pipeline, &mut connector, true)?;
    let held = held["parked_commit_lsn"]
        .as_str()
        .and_then(Lsn::parse)
        .map(Lsn::value);
    for id in [3, 4] {
        trade(&mut pipeline, id)?;
        pipeline.drain(&mut connector)?;
    }
    let allowed = connector.wait_for("the prune point", |_| {
        Ok(Some(crate::pruning::prune_point(&mut pipeline)?).filter(|it| *it >= held))
    })?;
    assert_eq!(allowed, held);
    pipeline.execute("CALL SIM.PRUNE()")?;

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    wait_for_quarantine(&pipeline, &mut connector, false)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "c3", "c4"]);
    let end = pipeline.db2.synchpoint("ASNCDC")?.value();
    connector.wait_for("leave to prune all", |_| {
        Ok(crate::pruning::prune_point(&mut pipeline)?.filter(|point| *point == end))
    })?;
    Ok(())
}

#[test]
fn a_table_that_fails_in_the_first_snapshot_gets_its_snapshot_when_it_resumes() -> Result<()> {
    for statements in ["%FROM \"$S\".\"ACCOUNTS\"%", "%CDC_$S_ACCOUNTS%"] {
        let mut pipeline = bank()?;
        trade(&mut pipeline, 2)?;
        forbid(&mut pipeline, statements)?;
        let mut connector = pipeline.start()?;
        wait_for_orders(&pipeline, &mut connector, 1)?;
        wait_for_quarantine(&pipeline, &mut connector, true)?;
        connector.terminate()?;

        pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
        pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
        trade(&mut pipeline, 3)?;
        pipeline.run_to_end()?;
        assert_topic_equals_accounts(&mut pipeline)?;
        assert_eq!(pipeline.events("ORDERS")?.len(), 2);
    }
    Ok(())
}

#[test]
fn changes_pruned_under_a_quarantined_table_are_a_gap_of_that_table() -> Result<()> {
    let mut pipeline = bank()?;
    let mut connector = pipeline.start()?;
    forbid_changes(&mut pipeline)?;
    trade(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    let lost = synchpoint_literal(&mut pipeline)?;
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({lost})"))?;
    trade(&mut pipeline, 3)?;

    let mut connector = pipeline.run_to_end()?;
    assert_mentions(
        &wait_for_complaint(&mut connector, "goes into quarantine")?,
        &["gap", "which waits at"],
    );
    assert_eq!(story(&pipeline)?, ["r1"]);
    assert_eq!(pipeline.events("ORDERS")?.len(), 2);

    let name = |table| format!("{}.{table}", pipeline.schema);
    let refused = offsets(
        &pipeline,
        &["set", "--table", &name("ORDERS"), "--to", "full"],
        1,
    )?;
    assert_mentions(&refused.log(), &["not in quarantine", &name(ACCOUNTS)]);
    offsets(
        &pipeline,
        &["set", "--table", &name(ACCOUNTS), "--to", "full"],
        0,
    )?;
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "r1", "r2", "r3"]);
    assert_eq!(pipeline.events("ORDERS")?.len(), 2);
    Ok(())
}

#[test]
fn a_row_too_large_for_kafka_quarantines_its_table_until_the_limit_is_raised() -> Result<()> {
    let mut pipeline = bank()?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ADD COLUMN NOTE VARCHAR(30000)")?;
    pipeline.execute(&format!(
        "ALTER TABLE {ACCOUNTS_CD} ADD COLUMN NOTE VARCHAR(30000)"
    ))?;
    pipeline.execute("VALUES ASNCDC.ASNCDCSERVICES('reinit', 'asncdc')")?;
    pipeline.worker.set("producer.max.request.size", 10_000);
    let mut connector = pipeline.start()?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (2, 0, REPEAT('x', 20000))")?;
    pipeline.execute("INSERT INTO $S.ORDERS VALUES (2)")?;
    wait_for_orders(&pipeline, &mut connector, 1)?;
    wait_for_quarantine(&pipeline, &mut connector, true)?;

    let api = integration_tests::http::Api::of(&mut connector)?;
    let gauge = format!(
        "db2stream_parked_tables{{connector=\"{}\"}} 1",
        pipeline.name
    );
    wait_for_text(&api, "/metrics", &[&gauge])?;
    let status = format!("/connectors/{}/status", pipeline.name);
    wait_for_text(&api, &status, &["RUNNING", ACCOUNTS, "max.request.size"])?;
    connector.terminate()?;

    pipeline.worker.set("producer.max.request.size", 100_000);
    let mut connector = pipeline.start()?;
    wait_for_quarantine(&pipeline, &mut connector, false)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    Ok(())
}

#[test]
fn an_error_of_all_tables_still_stops_the_connector() -> Result<()> {
    let mut pipeline = bank()?;
    pipeline.run_to_end()?;
    trade(&mut pipeline, 2)?;
    pipeline.execute("CALL SIM.COLD_START()")?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &["cold-started"]);
    Ok(())
}

/// Quarantines the accounts, has the next start find them not captured, and fixes both.
fn quarantine_and_interrupt(pipeline: &mut Pipeline, unseen: &str) -> Result<()> {
    let mut connector = pipeline.start()?;
    forbid_changes(pipeline)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1")?;
    wait_for_quarantine(pipeline, &mut connector, true)?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DATA CAPTURE NONE")?;
    pipeline.execute(unseen)?;
    forbid_changes(pipeline)?;
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "goes into quarantine")?;
    connector.wait_for("the stored interruption", |_| {
        Ok((pipeline.table_record(ACCOUNTS)?["reason"] == "not_captured").then_some(()))
    })?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DATA CAPTURE CHANGES")
}

#[test]
fn a_new_snapshot_of_all_tables_is_not_overwritten_by_a_replay() -> Result<()> {
    let mut pipeline = bank()?;
    quarantine_and_interrupt(&mut pipeline, "UPDATE $S.ACCOUNTS SET BALANCE = 2")?;
    let moved = offsets(&pipeline, &["set", "--to", "full"], 0)?;
    let mut connector = pipeline.start()?;
    trade(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    wait_for_quarantine(&pipeline, &mut connector, false)?;
    assert_topic_equals_accounts(&mut pipeline)?;
    assert_mentions(&moved.log(), &["ACCOUNTS leaves quarantine"]);
    Ok(())
}

#[test]
fn a_missed_snapshot_is_still_pending_after_a_gap_is_accepted() -> Result<()> {
    let mut pipeline = bank()?;
    forbid(&mut pipeline, "%FROM \"$S\".\"ACCOUNTS\"%")?;
    let mut connector = pipeline.start()?;
    connector.terminate()?;
    quarantine_and_interrupt(&mut pipeline, "INSERT INTO $S.ACCOUNTS VALUES (2, 0)")?;
    offsets(&pipeline, &["set", "--accept-gaps"], 0)?;
    let mut connector = pipeline.start()?;
    wait_for_quarantine(&pipeline, &mut connector, false)?;
    pipeline.drain(&mut connector)?;
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn an_offset_that_moves_back_is_stored_before_the_table_is_released() -> Result<()> {
    let mut pipeline = bank()?;
    let mut connector = pipeline.start()?;
    forbid_changes(&mut pipeline)?;
    trade(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    let held = pipeline.table_record(ACCOUNTS)?["parked_commit_lsn"].take();
    let earlier = pipeline.broker.read(pipeline.offsets_topic())?.len();
    let to = held.as_str().unwrap_or_default();
    offsets(&pipeline, &["set", "--to", to], 0)?;

    // The command can end after any of its records.
    let mut has_moved = false;
    for record in &pipeline.broker.read(pipeline.offsets_topic())?[earlier..] {
        let value = record.value_json()?;
        has_moved |= value["commit_lsn"] == held;
        if record.key_json()?[1]["db2stream_table"] == ACCOUNTS {
            assert!(has_moved || value["parked_commit_lsn"] == held, "{value}");
        }
    }
    assert_eq!(
        pipeline.table_record(ACCOUNTS)?["parked_position"],
        Json::Null
    );
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    Ok(())
}

#[test]
fn heartbeats_go_on_inside_the_replay_of_one_large_transaction() -> Result<()> {
    let mut pipeline = bank()?;
    let mut connector = pipeline.start()?;
    forbid_changes(&mut pipeline)?;
    open_accounts(&mut pipeline, 2, 2000, "0")?;
    wait_for_quarantine(&pipeline, &mut connector, true)?;
    connector.terminate()?;

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    // At this rate the replay lasts longer than the wait below.
    pipeline.execute("CALL SIM.SLOW('%IBMSNAP_OPERATION%CDC_$S_ACCOUNTS%', 10000, 400)")?;
    (pipeline.connector)
        .set("max.batch.size", 4)
        .set("heartbeat.interval.ms", 10);
    let mut connector = pipeline.start()?;
    wait_for_heartbeats(&pipeline, &mut connector, 4)?;
    let sent = story(&pipeline)?.len();
    assert!((2..2000).contains(&sent), "{sent}");
    Ok(())
}
