//! Registrations and altered CD tables that take effect only at a reinit.

use serde_json::json;

use super::*;

#[test]
fn what_capture_misses_between_a_registration_and_its_reinit_is_repaired() -> Result<()> {
    for is_running in [true, false] {
        let mut pipeline = strict(&[])?;
        pipeline.execute(&format!("CREATE TABLE $S.ACCOUNTS ({ACCOUNT_COLUMNS})"))?;
        open_accounts(&mut pipeline, 1, 3, "I * 100")?;
        pipeline.execute("CALL ASNCDC.ADDTABLE('$S', 'ACCOUNTS')")?;
        let mut connector = pipeline.start()?;
        pipeline.drain(&mut connector)?;
        pipeline.db2.transaction(&WRITES)?;
        if !is_running {
            connector.terminate()?;
        }
        capture(&mut pipeline, "reinit")?;
        if !is_running {
            connector = pipeline.start()?;
        }
        wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
        assert_eq!(story(&pipeline)?[3..], REPAIRED_WRITES);
        assert!(pipeline.table_record(ACCOUNTS)?["awaits_reinit_ns"].is_null());
    }
    Ok(())
}

#[test]
fn rows_that_are_written_between_an_alter_and_its_reinit_get_the_new_column() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    let mut connector = pipeline.start()?;
    let add = |table| format!("ALTER TABLE {table} ADD COLUMN RATING INTEGER");
    pipeline
        .db2
        .transaction(&[add("$S.ACCOUNTS"), add(ACCOUNTS_CD)])?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (4, 400, 7)")?;
    wait_for_step(&pipeline, &mut connector, "c4")?;
    capture(&mut pipeline, "reinit")?;
    wait_for_step(&pipeline, &mut connector, "r4")?;
    assert_topic_equals(&mut pipeline, ACCOUNTS, &["ID", "BALANCE", "RATING"])
}

#[test]
fn a_change_from_before_a_column_with_a_default_lacks_it_and_a_later_null_stays() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.run_to_end()?;
    let before = pipeline.offset()?;
    open_account(&mut pipeline, 4)?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ADD COLUMN RATING INTEGER DEFAULT 7")?;
    pipeline.execute(&format!(
        "ALTER TABLE {ACCOUNTS_CD} ADD COLUMN RATING INTEGER"
    ))?;
    capture(&mut pipeline, "reinit")?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (5, 500, NULL)")?;
    pipeline.run_to_end()?;
    let events = pipeline.events(ACCOUNTS)?;
    assert_eq!(
        json!([events[3]["after"], events[4]["after"]]),
        json!([{"ID": 4, "BALANCE": 400}, {"ID": 5, "BALANCE": 500, "RATING": null}])
    );

    // A start that knows the column already, and reads the same changes.
    pipeline.set_offset(&before)?;
    let count = events.len();
    pipeline.run_to_end()?;
    assert_eq!(
        pipeline.events(ACCOUNTS)?[count]["after"],
        events[3]["after"]
    );
    Ok(())
}

fn afters_from(pipeline: &Pipeline, first: usize) -> Result<serde_json::Value> {
    let events = pipeline.events(ACCOUNTS)?;
    Ok(events[first..]
        .iter()
        .map(|it| it["after"].clone())
        .collect())
}

#[test]
fn a_change_gets_no_value_from_a_later_alter_of_the_cd_table_and_keeps_its_nulls() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.connector.set("snapshot.mode", "no_data");
    pipeline.run_to_end()?;
    let add = |table| {
        format!("ALTER TABLE {table} ADD COLUMN FEE INTEGER DEFAULT 0 ADD COLUMN N INTEGER")
    };
    pipeline.execute(&add("$S.ACCOUNTS"))?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (4, 400, 12, 5)")?;
    pipeline.execute(&add(ACCOUNTS_CD))?;
    capture(&mut pipeline, "reinit")?;
    pipeline.run_to_end()?;

    pipeline.execute("UPDATE $S.ACCOUNTS SET FEE = NULL WHERE ID = 4")?;
    let add = |table| format!("ALTER TABLE {table} ADD COLUMN Y INTEGER");
    pipeline
        .db2
        .transaction(&[add("$S.ACCOUNTS"), add(ACCOUNTS_CD)])?;
    pipeline.run_to_end()?;
    assert_eq!(
        afters_from(&pipeline, 0)?,
        json!([{"ID": 4, "BALANCE": 400}, {"ID": 4, "BALANCE": 400, "FEE": null, "N": 5, "Y": null}])
    );
    Ok(())
}

#[test]
fn a_takeover_after_an_alter_of_the_cd_table_makes_no_value_up_and_repairs_the_row() -> Result<()> {
    let mut pipeline = strict(&[])?;
    pipeline.captured_table(ACCOUNTS, ACCOUNT_COLUMNS)?;
    pipeline.captured_table("OTHER", ACCOUNT_COLUMNS)?;
    capture(&mut pipeline, "reinit")?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (1, 0)")?;
    let commit = pipeline.db2.synchpoint("ASNCDC")?.to_string();
    let compacted = [("cleanup.policy", "compact")];
    (pipeline.broker).create_topic(pipeline.offsets_topic(), 1, &compacted)?;
    pipeline.set_offset(&json!({"commit_lsn": commit, "change_lsn": "NULL"}))?;
    let add = |table| format!("ALTER TABLE {table} ADD COLUMN FEE INTEGER NOT NULL DEFAULT 0");
    pipeline.execute(&add("$S.ACCOUNTS"))?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (1, 100, 12)")?;
    pipeline.execute(&add(ACCOUNTS_CD))?;
    capture(&mut pipeline, "reinit")?;
    let mut connector = pipeline.start()?;
    wait_for_step(&pipeline, &mut connector, "r1")?;
    assert_eq!(
        afters_from(&pipeline, 0)?,
        json!([{"ID": 1, "BALANCE": 100}, {"ID": 1, "BALANCE": 100, "FEE": 12}])
    );
    Ok(())
}

#[test]
fn a_delete_that_is_missed_before_the_first_reinit_is_not_taken_for_a_truncate() -> Result<()> {
    let mut pipeline = strict(&[])?;
    pipeline.captured_table("OTHER", ACCOUNT_COLUMNS)?;
    capture(&mut pipeline, "reinit")?;
    let mut connector = pipeline.start()?;
    pipeline.execute(&format!("CREATE TABLE $S.ACCOUNTS ({ACCOUNT_COLUMNS})"))?;
    open_accounts(&mut pipeline, 1, 3, "I * 100")?;
    pipeline.execute("CALL ASNCDC.ADDTABLE('$S', 'ACCOUNTS')")?;
    wait_for_step(&pipeline, &mut connector, "r3")?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    capture(&mut pipeline, "reinit")?;
    wait_for_step(&pipeline, &mut connector, "t1")
}
