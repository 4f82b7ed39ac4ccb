//! What a repair sends, what it withholds, and what it does where it cannot compare.

mod resumed;

use anyhow::Result;
use integration_tests::{Pipeline, Process};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::common::*;
use crate::table_states::*;
use crate::tables::*;

const LOOK_UP: &str = r#"SELECT "ID", "BALANCE" FROM %"ACCOUNTS" WHERE %IN (%"#;

fn after_snapshot(mode: &str, accounts: u32) -> Result<Pipeline> {
    let mut pipeline = two_tables(mode, accounts)?;
    pipeline.run_to_end()?;
    Ok(pipeline)
}

fn run_repair(pipeline: &mut Pipeline) -> Result<Process> {
    let mut connector = pipeline.start()?;
    wait_for_repair(pipeline, &mut connector, ACCOUNTS)?;
    connector.terminate()?;
    Ok(connector)
}

/// Runs statements while the accounts have no registration.
fn write_unrecorded(pipeline: &mut Pipeline, statements: &[&str]) -> Result<()> {
    pipeline.execute("CALL ASNCDC.REMOVETABLE('$S', 'ACCOUNTS')")?;
    pipeline.db2.transaction(statements)?;
    pipeline.register("$S", ACCOUNTS)
}

/// As retention does, in a topic with one partition.
fn remove_first_records(pipeline: &Pipeline, count: i64) -> Result<()> {
    let topic = pipeline.topic(ACCOUNTS);
    let admin: AdminClient<_> = ClientConfig::new()
        .set("bootstrap.servers", pipeline.broker.address())
        .create()?;
    let mut starts = TopicPartitionList::new();
    starts.add_partition_offset(&topic, 0, Offset::Offset(count))?;
    futures_executor::block_on(admin.delete_records(&starts, &AdminOptions::new()))?;
    Ok(())
}

#[test]
fn when_needed_heals_inserts_updates_and_deletes_and_only_reads_db2() -> Result<()> {
    let mut pipeline = after_snapshot("when_needed", 5)?;
    lose(&mut pipeline, &WRITES)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 0 WHERE ID = 4")?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let connector = run_repair(&mut pipeline)?;

    assert_eq!(
        story(&pipeline)?[5..],
        [&["u4"], &REPAIRED_WRITES[..]].concat()
    );
    assert_topic_equals_accounts(&mut pipeline)?;
    assert_eq!(story_of(&pipeline, "OTHER")?, ["r1"]);
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "repaired pruned 0");
    assert_mentions(&connector.log(), &["2 rows are missing", "1 keys have no"]);
    assert!(executions(&mut pipeline, LOOK_UP)? > 0);
    let others = pipeline.db2.query(
        "SELECT TEXT FROM SIM.STATEMENTS WHERE TEXT NOT LIKE 'SELECT %' AND TEXT NOT LIKE 'VALUES %' \
         AND TEXT NOT LIKE 'SET %'",
    )?;
    assert_eq!(others.concat(), [""; 0]);

    assert_eq!(pipeline.run_to_end()?.complaints(), [""; 0]);
    assert_eq!(story(&pipeline)?.len(), 10);
    Ok(())
}

#[test]
fn a_paced_repair_sends_a_seconds_rows_at_a_time_and_goes_on_after_a_kill() -> Result<()> {
    let mut pipeline = after_snapshot("when_needed", 20)?;
    lose(&mut pipeline, &["UPDATE $S.ACCOUNTS SET BALANCE = 0"])?;
    pipeline.connector.set("snapshot.max.rows.per.second", 10);
    // The comparison checks the 20 keys in two statements. The third is for the first rows to send.
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{LOOK_UP}', 3, 1)"))?;
    pipeline.execute(&format!("CALL SIM.SLOW('{LOOK_UP}', 1000, 600000)"))?;
    let mut connector = pipeline.start()?;
    connector.wait_for("the middle of the repair", |_| {
        let is_held = executions(&mut pipeline, LOOK_UP)? == 4;
        Ok((is_held && story(&pipeline)?.len() >= 30).then_some(()))
    })?;
    connector.kill()?;
    assert_eq!(story(&pipeline)?.len(), 30);
    assert_eq!(pipeline.table_record(ACCOUNTS)?["state"], "repairing");
    let chunks = r#"SELECT "ID", "BALANCE" FROM %"ACCOUNTS"%FETCH FIRST"#;
    assert_eq!(
        executions(&mut pipeline, &format!("{chunks} 10 ROWS%"))?,
        executions(&mut pipeline, &format!("{chunks}%"))?.max(2)
    );

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    pipeline.connector.0.remove("snapshot.max.rows.per.second");
    run_repair(&mut pipeline)?;
    assert_eq!(story(&pipeline)?.len(), 40);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn both_tables_stream_while_one_is_compared_and_its_changes_are_not_sent_twice() -> Result<()> {
    let mut pipeline = after_snapshot("when_needed", 5)?;
    lose(&mut pipeline, &WRITES)?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{LOOK_UP}', 1, 600000)"))?;
    let mut connector = pipeline.start()?;
    connector.wait_for("the comparison", |_| {
        Ok((executions(&mut pipeline, LOOK_UP)? > 0).then_some(()))
    })?;
    // Two of the three keys that differ put themselves right.
    open_account(&mut pipeline, 1)?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 8")?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    pipeline.execute("CALL SIM.CUT_CONNECTIONS()")?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;

    assert_eq!(story(&pipeline)?[5..], ["c1", "d8", "t8", "r2"]);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn more_than_a_thousand_deletes_are_withheld_outside_when_needed() -> Result<()> {
    for (mode, deleted, withheld) in [
        ("initial", 1000, 0),
        ("initial", 1001, 1001),
        ("when_needed", 1001, 0),
    ] {
        let mut pipeline = after_snapshot(mode, 1002)?;
        let delete = format!("DELETE FROM $S.ACCOUNTS WHERE ID <= {deleted}");
        let update = "UPDATE $S.ACCOUNTS SET BALANCE = 0 WHERE ID = 1002";
        write_unrecorded(&mut pipeline, &[&delete, update])?;
        let connector = run_repair(&mut pipeline)?;

        let story = story(&pipeline)?;
        assert_eq!(story.len(), 1002 + 2 * (deleted - withheld) + 1, "{mode}");
        assert_eq!(story[story.len() - 1], "r1002");
        assert_eq!(connector.log().contains("are withheld"), withheld > 0);
        let gap = gap_of(&pipeline, ACCOUNTS)?;
        if withheld > 0 {
            assert_eq!(gap, "open not_captured 1001");
            pipeline.run_to_end()?;
            assert_eq!(gap_of(&pipeline, ACCOUNTS)?, gap);
            assert_eq!(pipeline.applied(ACCOUNTS)?.len(), 1002);
        } else {
            assert_eq!(gap, "repaired not_captured 0");
            assert_topic_equals_accounts(&mut pipeline)?;
        }
    }
    Ok(())
}

#[test]
fn a_table_without_a_key_is_sent_whole_and_its_gap_stays_open() -> Result<()> {
    let mut pipeline = two_tables("when_needed", 1)?;
    pipeline.captured_table("NOTES", "N INTEGER")?;
    pipeline.execute("INSERT INTO $S.NOTES VALUES 1, 2")?;
    pipeline.run_to_end()?;
    lose(&mut pipeline, &["UPDATE $S.NOTES SET N = 3 WHERE N = 1"])?;
    let mut connector = pipeline.start()?;
    let report = wait_for_complaint(&mut connector, "cannot be compared")?;
    assert_mentions(&report, &["NOTES", "Deletes could not be checked"]);
    pipeline.drain(&mut connector)?;

    let events = pipeline.events("NOTES")?;
    let mut again = Vec::from_iter(events[2..].iter().map(|it| {
        let op = it["op"].as_str().unwrap_or_default();
        format!("{op}{}", it["after"]["N"])
    }));
    again.sort();
    assert_eq!(again, ["r2", "r3"]);
    assert_eq!(gap_of(&pipeline, "NOTES")?, "open pruned 0");
    assert_eq!(pipeline.table_record("NOTES")?["state"], "streaming");
    assert_eq!(story(&pipeline)?, ["r1"]);
    Ok(())
}

#[test]
fn rows_that_retention_has_removed_are_sent_again_and_the_gap_stays_open() -> Result<()> {
    let mut pipeline = two_tables("when_needed", 4)?;
    let topic = pipeline.topic(ACCOUNTS);
    pipeline.broker.create_topic(&topic, 1, &[])?;
    pipeline.run_to_end()?;
    remove_first_records(&pipeline, 2)?;
    lose(
        &mut pipeline,
        &["DELETE FROM $S.ACCOUNTS WHERE ID IN (1, 4)"],
    )?;
    let connector = run_repair(&mut pipeline)?;

    assert_eq!(story(&pipeline)?, ["r3", "r4", "d4", "t4", "r2"]);
    assert_topic_equals_accounts(&mut pipeline)?;
    assert_mentions(&connector.log(), &["retention", "could not be checked"]);
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open pruned 0");
    Ok(())
}

#[test]
fn a_new_table_is_read_under_when_needed_while_the_others_stream() -> Result<()> {
    let mut pipeline = two_tables("when_needed", 1)?;
    let mut connector = pipeline.start()?;
    let chunk = r#"SELECT "ID", "BALANCE" FROM %"LATE"%"#;
    pipeline.execute(&format!("CALL SIM.SLOW('{chunk}', 1, 600000)"))?;
    pipeline.execute(&format!("CREATE TABLE $S.LATE ({ACCOUNT_COLUMNS})"))?;
    pipeline.execute("INSERT INTO $S.LATE VALUES (1, 1), (2, 2), (3, 3)")?;
    pipeline.register("$S", "LATE")?;
    connector.wait_for("its snapshot", |_| {
        Ok((executions(&mut pipeline, chunk)? > 0).then_some(()))
    })?;
    pipeline.execute("DELETE FROM $S.LATE WHERE ID = 1")?;
    pipeline.execute("UPDATE $S.LATE SET BALANCE = 0 WHERE ID = 2")?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    wait_for_state(&pipeline, &mut connector, "LATE", "snapshotting")?;
    pipeline.execute("CALL SIM.CUT_CONNECTIONS()")?;
    connector.wait_for("its rows and changes", |_| {
        Ok((story_of(&pipeline, "LATE")?.len() >= 5).then_some(()))
    })?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story_of(&pipeline, "LATE")?, ["r2", "r3", "d1", "t1", "u2"]);
    assert_topic_equals(&mut pipeline, "LATE", &["ID", "BALANCE"])?;
    assert_eq!(gap_of(&pipeline, "LATE")?, "none");
    assert_eq!(story(&pipeline)?, ["r1"]);
    Ok(())
}

#[test]
fn a_table_that_is_dropped_while_it_is_read_does_not_stop_the_others() -> Result<()> {
    for is_new in [false, true] {
        let mut pipeline = after_snapshot("when_needed", 1)?;
        let table = if is_new { "LATE" } else { ACCOUNTS };
        let fill = format!(
            "INSERT INTO $S.{table} WITH N(I) AS (VALUES 2 UNION ALL SELECT I + 1 FROM N WHERE I < 30) SELECT I, 0 FROM N"
        );
        if is_new {
            pipeline.execute(&format!("CREATE TABLE $S.LATE ({ACCOUNT_COLUMNS})"))?;
            pipeline.execute(&fill)?;
            pipeline.register("$S", table)?;
        } else {
            lose(&mut pipeline, &[&fill])?;
        }
        pipeline.connector.set("snapshot.max.rows.per.second", 10);
        let mut connector = pipeline.start()?;
        connector.wait_for("its first rows", |_| {
            Ok((pipeline.records(table)?.len() > 1).then_some(()))
        })?;
        pipeline.execute(&format!("DROP TABLE $S.{table}"))?;
        wait_for_state(&pipeline, &mut connector, table, "not_captured")?;

        // The next repair would wait for one that is still running.
        pipeline.execute("ALTER TABLE $S.OTHER ALTER BALANCE DROP NOT NULL")?;
        wait_for_repair(&mut pipeline, &mut connector, "OTHER")?;
        expect_other_to_flow(&mut pipeline, &mut connector)?;
    }
    Ok(())
}

#[test]
fn a_repair_works_inside_kafka_transactions() -> Result<()> {
    let mut pipeline = two_tables("when_needed", 3)?;
    (pipeline.worker)
        .set("group.id", "ledger-workers")
        .set("exactly.once.source.support", "enabled");
    pipeline.run_to_end()?;
    lose(&mut pipeline, &WRITES)?;
    run_repair(&mut pipeline)?;
    assert_eq!(story(&pipeline)?[3..], REPAIRED_WRITES);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_repair_outlasts_a_locked_row_and_a_lost_connection() -> Result<()> {
    let mut pipeline = after_snapshot("when_needed", 3)?;
    lose(&mut pipeline, &WRITES)?;
    // The first look-up is the comparison's.
    pipeline.execute(&format!("CALL SIM.SLOW('{LOOK_UP}', 1, 1)"))?;
    pipeline.execute(&format!("CALL SIM.DEADLOCK('{LOOK_UP}', 1)"))?;
    pipeline.execute(&format!("CALL SIM.CUT_AFTER_ROWS('{LOOK_UP}', 1)"))?;
    let connector = run_repair(&mut pipeline)?;

    assert_mentions(&connector.log(), &["The repair tries again"]);
    assert_eq!(story(&pipeline)?[3..], REPAIRED_WRITES);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_column_that_is_dropped_under_the_comparison_sends_no_row_again() -> Result<()> {
    let mut pipeline = after_snapshot("when_needed", 20)?;
    lose(&mut pipeline, &["DELETE FROM $S.ACCOUNTS WHERE ID = 3"])?;
    pipeline.connector.set("snapshot.max.rows.per.second", 10);
    let mut connector = pipeline.start()?;
    connector.wait_for_log("Comparing")?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DROP COLUMN BALANCE")?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;

    assert_eq!(story(&pipeline)?[20..], ["d3", "t3"]);
    assert_topic_equals(&mut pipeline, ACCOUNTS, &["ID"])
}

#[test]
fn a_table_that_db2_turns_away_holds_up_no_other_repair_and_stops_nothing() -> Result<()> {
    let mut pipeline = after_snapshot("when_needed", 3)?;
    pipeline.connector.set("errors.max.retries", 0);
    let other = "UPDATE $S.OTHER SET BALANCE = 1";
    lose(&mut pipeline, &[&WRITES[..], &[other]].concat())?;
    let load_pending = r#"'SELECT %FROM "$S"."ACCOUNTS"%', 1000000, -668, '57016'"#;
    pipeline.execute(&format!("CALL SIM.FAIL({load_pending})"))?;
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "tried again later")?;
    wait_for_state(&pipeline, &mut connector, "OTHER", "streaming")?;
    assert_eq!(pipeline.table_record(ACCOUNTS)?["state"], "repairing");
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    assert_eq!(story_of(&pipeline, "OTHER")?, ["r1", "r1"]);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_table_that_is_included_again_loses_the_rows_that_were_deleted_meanwhile() -> Result<()> {
    let mut pipeline = after_snapshot("when_needed", 3)?;
    let all = pipeline.connector.0["table.include.list"].clone();
    pipeline.connector.set("table.include.list", ".*OTHER");
    pipeline.db2.transaction(&WRITES)?;
    pipeline.run_to_end()?;
    assert!(pipeline.table_record(ACCOUNTS)?.is_null());
    pipeline.connector.set("table.include.list", all);
    run_repair(&mut pipeline)?;
    assert_eq!(story(&pipeline)?[3..], REPAIRED_WRITES);
    Ok(())
}

#[test]
fn what_the_settings_leave_out_is_sent_only_by_a_confirmed_repair() -> Result<()> {
    let mut pipeline = after_snapshot("initial", 1)?;
    pipeline.connector.set("skipped.operations", "c");
    open_account(&mut pipeline, 2)?;
    pipeline.run_to_end()?;
    write_unrecorded(&mut pipeline, &["UPDATE $S.ACCOUNTS SET BALANCE = 0"])?;
    assert_mentions(&pipeline.run_to_end()?.log(), &["It is not repaired"]);
    assert_eq!(story(&pipeline)?, ["r1"]);
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open not_captured 0");

    command_on_files(&pipeline, &["gaps", "confirm"], 0)?;
    run_repair(&mut pipeline)?;
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn moving_the_offset_does_not_accept_a_changed_key() -> Result<()> {
    let mut pipeline = after_snapshot("initial", 2)?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DROP PRIMARY KEY")?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ADD PRIMARY KEY (BALANCE)")?;
    offsets(&pipeline, &["set", "--to", "tail"], 0)?;
    run_repair(&mut pipeline)?;
    let keys = Vec::from_iter(pipeline.applied(ACCOUNTS)?.into_keys());
    assert_eq!(keys, [r#"{"BALANCE":100}"#, r#"{"BALANCE":200}"#]);
    Ok(())
}

#[test]
fn after_retention_an_alter_sends_nothing_unless_a_record_that_is_left_differs() -> Result<()> {
    let mut pipeline = two_tables("initial", 3)?;
    (pipeline.broker).create_topic(&pipeline.topic(ACCOUNTS), 1, &[])?;
    pipeline.run_to_end()?;
    remove_first_records(&pipeline, 1)?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ALTER BALANCE DROP NOT NULL")?;
    assert_eq!(run_repair(&mut pipeline)?.complaints(), [""; 0]);
    assert_eq!(story(&pipeline)?, ["r2", "r3"]);

    crate::verify::unseen(
        &mut pipeline,
        ACCOUNTS,
        &["DELETE FROM $S.ACCOUNTS WHERE ID = 3"],
    )?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ALTER BALANCE SET NOT NULL")?;
    run_repair(&mut pipeline)?;
    assert_topic_equals_accounts(&mut pipeline)?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open altered 0");
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ALTER BALANCE DROP NOT NULL")?;
    run_repair(&mut pipeline)?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open altered 0");
    command_on_files(&pipeline, &["gaps", "confirm"], 0)?;
    run_repair(&mut pipeline)?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "repaired requested 0");
    Ok(())
}

#[test]
fn rows_without_a_key_are_not_sent_again_unasked() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table(ACCOUNTS, "ID INTEGER, BALANCE INTEGER")?;
    open_account(&mut pipeline, 1)?;
    pipeline.run_to_end()?;
    write_unrecorded(&mut pipeline, &[])?;
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "It is not repaired")?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(pipeline.events(ACCOUNTS)?.len(), 2);
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open not_captured 0");
    Ok(())
}

#[test]
fn a_column_that_reaches_the_cd_table_late_gets_the_values_written_meanwhile() -> Result<()> {
    let mut pipeline = after_snapshot("initial", 2)?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ADD COLUMN W INTEGER")?;
    run_repair(&mut pipeline)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET W = 5 WHERE ID = 1")?;
    pipeline.run_to_end()?;
    pipeline.execute(&format!("ALTER TABLE {ACCOUNTS_CD} ADD COLUMN W INTEGER"))?;
    run_repair(&mut pipeline)?;
    assert_eq!(story(&pipeline)?[2..], ["u1", "r1"]);
    assert_topic_equals(&mut pipeline, ACCOUNTS, &["ID", "W"])
}
