//! What is no gap, and the real ones that look like it.

use super::*;

/// The connector has sent the accounts 1 to 7, and is stopped.
fn caught_up(behaviours: &[&str]) -> Result<Pipeline> {
    let mut pipeline = with_two_tables(strict(behaviours)?)?;
    pipeline.run_to_end()?;
    (4..=7).try_for_each(|id| open_account(&mut pipeline, id))?;
    pipeline.run_to_end()?;
    Ok(pipeline)
}

fn expect_stop(pipeline: &Pipeline, words: &str) -> Result<()> {
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_mentions(&connector.complaints().join("\n"), &["gap between", words]);
    Ok(())
}

fn send_signal(subtype: &str, input: &str) -> String {
    format!(
        "INSERT INTO ASNCDC.IBMSNAP_SIGNAL (SIGNAL_TYPE, SIGNAL_SUBTYPE, SIGNAL_INPUT_IN, SIGNAL_STATE) \
         SELECT 'CMD', '{subtype}', {input}, 'P' FROM ASNCDC.IBMSNAP_PRUNCNTL WHERE SOURCE_TABLE = 'ACCOUNTS'"
    )
}

#[test]
fn pruning_out_of_order_is_a_gap_only_beyond_the_position() -> Result<()> {
    let mut pipeline = caught_up(&["prune-order=any"])?;
    let sent = synchpoint_literal(&mut pipeline)?;
    subscribe(&mut pipeline, &sent)?;
    // The simulator's own pruning ends after a moment, and this state lasts.
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD} WHERE ID = 7"))?;
    let mut connector = pipeline.start()?;
    open_account(&mut pipeline, 8)?;
    pipeline.drain(&mut connector)?;
    let sent = synchpoint_literal(&mut pipeline)?;
    let allow = |up_to| format!("UPDATE ASNCDC.IBMSNAP_PRUNE_SET SET SYNCHPOINT = {up_to}");
    pipeline.execute(&allow(sent))?;
    pipeline.execute("CALL SIM.PRUNE()")?;
    (9..=11).try_for_each(|id| open_account(&mut pipeline, id))?;
    expect_no_gap(&mut pipeline, connector)?;

    open_account(&mut pipeline, 12)?;
    let unsent = synchpoint_literal(&mut pipeline)?;
    pipeline.execute(&allow(unsent))?;
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD} WHERE ID = 12"))?;
    expect_stop(&pipeline, "IBMSNAP_PRUNE_SET")
}

#[test]
fn deleted_changes_are_found_whatever_cd_new_synchpoint_does() -> Result<()> {
    for value in ["null", "frozen", "reinit"] {
        let mut pipeline = strict(&[&format!("cd-new-synchpoint={value}")])?;
        pipeline.captured_table(ACCOUNTS, ACCOUNT_COLUMNS)?;
        capture(&mut pipeline, "reinit")?;
        open_account(&mut pipeline, 1)?;
        pipeline.run_to_end()?;
        open_account(&mut pipeline, 2)?;
        pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
        expect_stop(&pipeline, "rows were deleted")?;
    }
    Ok(())
}

#[test]
fn a_reinit_over_an_empty_cd_table_is_no_gap_but_its_deleted_first_row_is() -> Result<()> {
    let mut pipeline = strict(&["cd-new-synchpoint=reinit"])?;
    pipeline.captured_table(ACCOUNTS, ACCOUNT_COLUMNS)?;
    pipeline.captured_table("OTHER", ACCOUNT_COLUMNS)?;
    capture(&mut pipeline, "reinit")?;
    pipeline.run_to_end()?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (1, 0)")?;
    capture(&mut pipeline, "reinit")?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (2, 0)")?;
    let connector = pipeline.start()?;
    expect_no_gap(&mut pipeline, connector)?;

    open_account(&mut pipeline, 1)?;
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (3, 0)")?;
    expect_stop(&pipeline, "rows were deleted")
}

#[test]
fn a_deleted_first_row_that_a_reinit_could_explain_is_reported_where_no_rows_are_read() -> Result<()>
{
    let mut pipeline = strict(&[])?;
    pipeline.captured_table(ACCOUNTS, ACCOUNT_COLUMNS)?;
    pipeline.captured_table("OTHER", ACCOUNT_COLUMNS)?;
    capture(&mut pipeline, "reinit")?;
    pipeline.connector.set("snapshot.mode", "no_data");
    pipeline.run_to_end()?;
    let insert = |table| format!("INSERT INTO $S.{table} VALUES (1, 0)");
    pipeline.db2.transaction(&[ACCOUNTS, "OTHER"].map(insert))?;
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
    pipeline.run_to_end()?;
    assert_eq!(
        gap_of(&pipeline, ACCOUNTS)?,
        "open ambiguous_registration 0"
    );
    Ok(())
}

#[test]
fn a_repeated_capstart_is_no_gap_but_one_after_a_capstop_is() -> Result<()> {
    let mut pipeline = caught_up(&["repeated-capstart=sets-old-synchpoint"])?;
    let capstart = send_signal("CAPSTART", "MAP_ID");
    pipeline.execute(&capstart)?;
    pipeline.run_to_end()?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "none");

    pipeline.connector.set("snapshot.mode", "no_data");
    let mut connector = pipeline.start()?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    pipeline.execute(&capstart)?;
    open_account(&mut pipeline, 8)?;
    wait_for_step(&pipeline, &mut connector, "c8")?;
    // STATE may have been `I` for a moment, and this mode reads no rows that would tell.
    assert_one_complaint(&connector, &[ACCOUNTS, "CAPSTART", "gaps accept"]);

    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    pipeline.execute(&send_signal("CAPSTOP", "'$S.ACCOUNTS'"))?;
    open_account(&mut pipeline, 9)?;
    pipeline.execute(&capstart)?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    connector.expect_exit(1)?;
    assert_mentions(&connector.complaints()[1], &[ACCOUNTS, "started anew"]);
    Ok(())
}

#[test]
fn a_dip_of_the_synchpoint_at_a_warm_start_is_no_restore() -> Result<()> {
    let mut pipeline = caught_up(&["warm-start-synchpoint=dips"])?;
    let mut connector = pipeline.start()?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    pipeline.drain(&mut connector)?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    capture(&mut pipeline, "stop")?;
    capture(&mut pipeline, "start")?;
    connector.wait_for("a look at the dip", |_| {
        Ok((executions(&mut pipeline, "SELECT MAX(MAX_COMMITSEQ)%")? > 0).then_some(()))
    })?;
    open_account(&mut pipeline, 8)?;
    wait_for_step(&pipeline, &mut connector, "c8")?;
    expect_no_gap(&mut pipeline, connector)?;
    assert_eq!(story(&pipeline)?[3..], ["c4", "c5", "c6", "c7", "c8"]);
    Ok(())
}

#[test]
fn a_commit_without_a_uow_row_has_the_time_in_its_cd_table_or_that_of_the_next() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&["uow-rows=some"])?)?;
    let marked = "ASNCDC.CDC_$S_OTHER";
    pipeline.execute(&format!(
        "ALTER TABLE {marked} ADD COLUMN IBMSNAP_LOGMARKER TIMESTAMP"
    ))?;
    capture(&mut pipeline, "reinit")?;
    pipeline.run_to_end()?;
    for id in 4..=5 {
        open_account(&mut pipeline, id)?;
    }
    for id in 2..=4 {
        pipeline.execute(&format!("INSERT INTO $S.OTHER VALUES ({id}, 0)"))?;
    }
    for (table, second) in [("ASNCDC.IBMSNAP_UOW", 1), (marked, 2)] {
        let time = format!("'1970-01-01-00.00.0{second}'");
        pipeline.execute(&format!("UPDATE {table} SET IBMSNAP_LOGMARKER = {time}"))?;
    }
    assert_one_complaint(&pipeline.run_to_end()?, &["IBMSNAP_UOW has no row"]);
    let times = |table| -> Result<Vec<i64>> {
        let changes = pipeline
            .events(table)?
            .into_iter()
            .filter(|it| it["op"] == "c");
        Ok(changes
            .filter_map(|it| it["source"]["ts_ms"].as_i64())
            .collect())
    };
    assert_eq!(times(ACCOUNTS)?, [1000, 1000]);
    let others = times("OTHER")?;
    assert!(
        others == [1000, 2000, 1000] || others == [2000, 1000, 2000],
        "{others:?}"
    );
    Ok(())
}

#[test]
fn a_capture_that_stops_over_one_table_and_commits_seldom_loses_nothing() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&["capture-error=stops-capture"])?)?;
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.CAPTURE_COMMIT_INTERVAL(1500)")?;
    let column = "ALTER COLUMN BALANCE";
    pipeline.execute(&format!("ALTER TABLE $S.OTHER {column} DROP NOT NULL"))?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (2, NULL)")?;
    pipeline.db2.transaction(&WRITES)?;
    connector.wait_for("Capture's error", |_| {
        let errors = "SELECT 1 FROM ASNCDC.IBMSNAP_CAPTRACE WHERE OPERATION = 'ERROR'";
        Ok(pipeline.db2.query(errors)?.pop())
    })?;
    pipeline.execute(&format!(
        "ALTER TABLE ASNCDC.CDC_$S_OTHER {column} DROP NOT NULL"
    ))?;
    capture(&mut pipeline, "start")?;
    wait_for_step(&pipeline, &mut connector, "t1")?;
    expect_no_gap(&mut pipeline, connector)?;
    assert_eq!(story(&pipeline)?[3..], ["c8", "u2", "d1", "t1"]);
    assert_topic_equals(&mut pipeline, "OTHER", &["ID", "BALANCE"])
}

#[test]
fn a_cold_start_that_leaves_registrations_inactive_is_repaired_once_they_are_active() -> Result<()>
{
    let mut pipeline = caught_up(&[])?;
    pipeline.execute(WRITES[0])?;
    pipeline.execute("CALL SIM.COLD_START()")?;
    expect_stop(&pipeline, "cold-started")?;
    pipeline.connector.set("snapshot.mode", "when_needed");
    let mut connector = pipeline.start()?;
    wait_for_state(&pipeline, &mut connector, ACCOUNTS, "not_captured")?;
    pipeline.db2.transaction(&WRITES[1..])?;
    set_registration(&mut pipeline, 'A')?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    assert_eq!(story(&pipeline)?[7..], REPAIRED_WRITES);
    Ok(())
}

#[test]
fn the_old_key_of_an_update_without_before_images_is_deleted_or_reported() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    change_registration(&mut pipeline, ACCOUNTS, "CHG_UPD_TO_DEL_INS = 'N'")?;
    capture(&mut pipeline, "reinit")?;
    let mut connector = pipeline.start()?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = 9 WHERE ID = 1")?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?[3..], ["u9", "d1", "t1"]);

    pipeline.connector.set("snapshot.mode", "no_data");
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = 10 WHERE ID = 2")?;
    pipeline.run_to_end()?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open key_unknown 0");
    Ok(())
}

#[test]
fn a_reinit_over_an_empty_cd_table_is_no_gap_where_no_rows_are_read() -> Result<()> {
    let mut pipeline = strict(&["cd-new-synchpoint=reinit"])?;
    pipeline.captured_table(ACCOUNTS, ACCOUNT_COLUMNS)?;
    pipeline.captured_table("OTHER", ACCOUNT_COLUMNS)?;
    pipeline.execute("CREATE TABLE $S.UNLISTED (ID INTEGER)")?;
    capture(&mut pipeline, "reinit")?;
    (pipeline.connector).set("snapshot.mode", "no_data").set(
        "table.include.list",
        format!("{}.(ACCOUNTS|OTHER)", pipeline.schema),
    );
    pipeline.run_to_end()?;
    for row in ["UNLISTED VALUES (1)", "OTHER VALUES (1, 0)"] {
        pipeline.execute(&format!("INSERT INTO $S.{row}"))?;
        capture(&mut pipeline, "reinit")?;
        let connector = pipeline.start()?;
        expect_no_gap(&mut pipeline, connector)?;
    }
    Ok(())
}

#[test]
fn a_first_start_takes_no_position_inside_a_dip() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    let dipped = synchpoint_literal(&mut pipeline)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 1")?;
    let reached = synchpoint_literal(&mut pipeline)?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    let set = |to| {
        format!("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHPOINT = {to} WHERE GLOBAL_RECORD = 'Y'")
    };
    pipeline.execute(&set(dipped))?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for("a second look at the dip", |_| {
        Ok((executions(&mut pipeline, "SELECT MAX(MAX_COMMITSEQ)%")? > 1).then_some(()))
    })?;
    pipeline.execute(&set(reached))?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3"]);
    Ok(())
}
