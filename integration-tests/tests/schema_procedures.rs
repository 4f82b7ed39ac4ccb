//! Procedures during which Capture does not record a table, under the default `snapshot.mode`.

use anyhow::Result;
use integration_tests::{Pipeline, Process};

use crate::common::*;
use crate::table_states::*;
use crate::tables::*;

const ADD_COLUMN: &str = "ADD COLUMN RATING INTEGER";

/// Runs a procedure without and with [`WRITES`], which it is given to make while they go unrecorded.
/// It begins with a connector that has sent three accounts, and returns the one that runs after it.
fn with_and_without_writes(
    procedure: impl Fn(&mut Pipeline, Process, &[&str]) -> Result<Process>,
    columns: &[&str],
) -> Result<()> {
    for writes in [&[][..], &WRITES] {
        let mut pipeline = two_tables("initial", 3)?;
        let mut connector = pipeline.start()?;
        pipeline.drain(&mut connector)?;
        let connector = procedure(&mut pipeline, connector, writes)?;
        expect_only_missed_rows(pipeline, connector, writes, columns)?;
    }
    Ok(())
}

fn expect_only_missed_rows(
    mut pipeline: Pipeline,
    mut connector: Process,
    writes: &[&str],
    columns: &[&str],
) -> Result<()> {
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    let (names, values) = (columns.join(", "), vec!["9"; columns.len()].join(", "));
    pipeline.execute(&format!(
        "INSERT INTO $S.ACCOUNTS ({names}) VALUES ({values})"
    ))?;
    pipeline.drain(&mut connector)?;

    let repaired = if writes.is_empty() {
        &[][..]
    } else {
        &REPAIRED_WRITES
    };
    let expected = [&["r1", "r2", "r3"], repaired, &["c9"]].concat();
    assert_eq!(story(&pipeline)?, expected);
    assert_topic_equals(&mut pipeline, ACCOUNTS, columns)?;
    assert_eq!(pipeline.table_record(ACCOUNTS)?["state"], "streaming");
    let gap = gap_of(&pipeline, ACCOUNTS)?;
    let status = if writes.is_empty() {
        "none"
    } else {
        "repaired"
    };
    assert!(gap.starts_with(status), "{gap}");
    assert_eq!(connector.log().contains("Gap in"), !writes.is_empty());
    Ok(())
}

fn expect_pause(pipeline: &mut Pipeline, connector: &mut Process) -> Result<()> {
    expect_other_to_flow(pipeline, connector)?;
    wait_for_state(pipeline, connector, ACCOUNTS, "not_captured")
}

fn alter_both(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.execute(&format!("ALTER TABLE $S.ACCOUNTS {ADD_COLUMN}"))?;
    pipeline.execute(&format!("ALTER TABLE {ACCOUNTS_CD} {ADD_COLUMN}"))
}

fn send_signal(pipeline: &mut Pipeline, subtype: &str, input: &str) -> Result<()> {
    pipeline.execute(&format!(
        "INSERT INTO ASNCDC.IBMSNAP_SIGNAL (SIGNAL_TYPE, SIGNAL_SUBTYPE, SIGNAL_INPUT_IN, SIGNAL_STATE) \
         SELECT 'CMD', '{subtype}', {input}, 'P' FROM ASNCDC.IBMSNAP_PRUNCNTL WHERE SOURCE_TABLE = 'ACCOUNTS'"
    ))
}

const CAPSTOP_INPUT: &str = "'$S.ACCOUNTS'";
const OLD_COLUMNS: [&str; 2] = ["ID", "BALANCE"];
const NEW_COLUMNS: [&str; 3] = ["ID", "BALANCE", "RATING"];

#[test]
fn the_online_schema_update_sends_only_what_was_missed() -> Result<()> {
    let procedure = |pipeline: &mut Pipeline, mut connector, writes: &[&str]| {
        set_registration(pipeline, 'I')?;
        expect_pause(pipeline, &mut connector)?;
        pipeline.db2.transaction(writes)?;
        alter_both(pipeline)?;
        expect_other_to_flow(pipeline, &mut connector)?;
        set_registration(pipeline, 'A')?;
        Ok(connector)
    };
    with_and_without_writes(procedure, &NEW_COLUMNS)
}

#[test]
fn an_online_schema_update_that_no_poll_sees_is_repaired_too() -> Result<()> {
    let procedure = |pipeline: &mut Pipeline, mut connector: Process, writes: &[&str]| {
        connector.terminate()?;
        set_registration(pipeline, 'I')?;
        pipeline.db2.transaction(writes)?;
        alter_both(pipeline)?;
        set_registration(pipeline, 'A')?;
        pipeline.start()
    };
    with_and_without_writes(procedure, &NEW_COLUMNS)
}

#[test]
fn a_new_columns_default_is_no_difference_but_a_value_written_to_it_is() -> Result<()> {
    let mut pipeline = two_tables("initial", 3)?;
    pipeline.run_to_end()?;
    set_registration(&mut pipeline, 'I')?;
    pipeline.execute(&format!(
        "ALTER TABLE $S.ACCOUNTS {ADD_COLUMN} NOT NULL DEFAULT 7"
    ))?;
    pipeline.execute(&format!("ALTER TABLE {ACCOUNTS_CD} {ADD_COLUMN}"))?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET RATING = 1 WHERE ID = 2")?;
    set_registration(&mut pipeline, 'A')?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;

    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3", "r2"]);
    assert_eq!(pipeline.events(ACCOUNTS)?[3]["after"]["RATING"], 1);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_table_that_has_no_topic_yet_gets_the_rows_that_were_missed() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table(ACCOUNTS, ACCOUNT_COLUMNS)?;
    pipeline.run_to_end()?;
    set_registration(&mut pipeline, 'I')?;
    open_account(&mut pipeline, 1)?;
    alter_both(&mut pipeline)?;
    set_registration(&mut pipeline, 'A')?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;

    assert_eq!(story(&pipeline)?, ["r1"]);
    assert_topic_equals(&mut pipeline, ACCOUNTS, &NEW_COLUMNS)
}

#[test]
fn the_offline_schema_update_sends_only_what_was_missed() -> Result<()> {
    let procedure = |pipeline: &mut Pipeline, mut connector: Process, writes: &[&str]| {
        connector.terminate()?;
        pipeline.execute(&format!("ALTER TABLE $S.ACCOUNTS {ADD_COLUMN}"))?;
        set_registration(pipeline, 'I')?;
        pipeline.execute("CALL ASNCDC.REMOVETABLE('$S', 'ACCOUNTS')")?;
        pipeline.db2.transaction(writes)?;
        pipeline.register("$S", ACCOUNTS)?;
        set_registration(pipeline, 'A')?;
        pipeline.start()
    };
    with_and_without_writes(procedure, &NEW_COLUMNS)
}

#[test]
fn the_offline_schema_update_also_passes_under_a_running_connector() -> Result<()> {
    let procedure = |pipeline: &mut Pipeline, mut connector, writes: &[&str]| {
        set_registration(pipeline, 'I')?;
        pipeline.execute("CALL ASNCDC.REMOVETABLE('$S', 'ACCOUNTS')")?;
        expect_pause(pipeline, &mut connector)?;
        pipeline.execute(&format!("ALTER TABLE $S.ACCOUNTS {ADD_COLUMN}"))?;
        pipeline.db2.transaction(writes)?;
        expect_other_to_flow(pipeline, &mut connector)?;
        pipeline.register("$S", ACCOUNTS)?;
        Ok(connector)
    };
    with_and_without_writes(procedure, &NEW_COLUMNS)
}

#[test]
fn capstop_and_capstart_send_only_what_was_missed() -> Result<()> {
    let procedure = |pipeline: &mut Pipeline, mut connector, writes: &[&str]| {
        send_signal(pipeline, "CAPSTOP", CAPSTOP_INPUT)?;
        expect_pause(pipeline, &mut connector)?;
        pipeline.db2.transaction(writes)?;
        send_signal(pipeline, "CAPSTART", "MAP_ID")?;
        Ok(connector)
    };
    with_and_without_writes(procedure, &OLD_COLUMNS)
}

#[test]
fn a_capstart_while_stopped_is_not_taken_for_pruning() -> Result<()> {
    let procedure = |pipeline: &mut Pipeline, mut connector: Process, writes: &[&str]| {
        connector.terminate()?;
        // Older rows would show that nothing was pruned.
        pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
        send_signal(pipeline, "CAPSTOP", CAPSTOP_INPUT)?;
        pipeline.db2.transaction(writes)?;
        send_signal(pipeline, "CAPSTART", "MAP_ID")?;
        pipeline.start()
    };
    with_and_without_writes(procedure, &OLD_COLUMNS)
}

#[test]
fn a_table_that_was_inactive_during_its_snapshot_is_repaired_once_active() -> Result<()> {
    for (writes, is_running) in [(&[][..], true), (&WRITES, true), (&WRITES, false)] {
        let mut pipeline = two_tables("initial", 3)?;
        set_registration(&mut pipeline, 'I')?;
        let mut connector = pipeline.start()?;
        expect_pause(&mut pipeline, &mut connector)?;
        if !is_running {
            connector.terminate()?;
        }
        pipeline.db2.transaction(writes)?;
        set_registration(&mut pipeline, 'A')?;
        if !is_running {
            connector = pipeline.start()?;
        }
        expect_only_missed_rows(pipeline, connector, writes, &OLD_COLUMNS)?;
    }
    Ok(())
}

#[test]
fn no_data_stops_once_capture_records_the_table_again() -> Result<()> {
    let mut pipeline = two_tables("no_data", 3)?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    set_registration(&mut pipeline, 'I')?;
    expect_pause(&mut pipeline, &mut connector)?;
    pipeline.db2.transaction(&WRITES)?;
    set_registration(&mut pipeline, 'A')?;
    open_account(&mut pipeline, 9)?;
    connector.expect_exit(1)?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &[ACCOUNTS, "state 'I'", "gaps confirm"]);
    assert_eq!(story(&pipeline)?, [""; 0]);
    Ok(())
}
