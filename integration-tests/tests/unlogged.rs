//! Work that leaves no CD rows: TRUNCATE, LOAD and DROP TABLE.

use anyhow::Result;
use integration_tests::{Pipeline, Process};

use crate::common::*;
use crate::table_states::*;
use crate::tables::*;

const TRUNCATE: &str = "TRUNCATE TABLE $S.ACCOUNTS IMMEDIATE";

/// `mode` is INSERT or REPLACE, and `rows` a list such as `(1, 100), (2, 200)`.
fn load(pipeline: &mut Pipeline, mode: &str, table: &str, rows: &str) -> Result<()> {
    pipeline.execute(&format!(
        "CALL SYSPROC.ADMIN_CMD('LOAD FROM (SELECT A, B FROM (VALUES {rows}) AS V (A, B)) OF CURSOR \
         {mode} INTO $S.{table} NONRECOVERABLE')"
    ))
}

fn wait_for_sample(pipeline: &Pipeline, connector: &mut Process, table: &str) -> Result<()> {
    connector.wait_for("a sample key", |_| {
        Ok((pipeline.table_record(table)?["known_rows"].is_string()).then_some(()))
    })
}

fn stopped(mode: &str) -> Result<Pipeline> {
    let pipeline = two_tables(mode, 3)?;
    let mut connector = pipeline.start()?;
    wait_for_sample(&pipeline, &mut connector, ACCOUNTS)?;
    connector.terminate()?;
    Ok(pipeline)
}

/// The only test that waits for the check's second round, a minute after the start.
#[test]
fn truncate_and_load_are_noticed_under_a_running_connector() -> Result<()> {
    let mut pipeline = two_tables("when_needed", 2)?;
    for table in ["REPLACED", "LOADED"] {
        pipeline.captured_table(table, ACCOUNT_COLUMNS)?;
        pipeline.execute(&format!("INSERT INTO $S.{table} VALUES (1, 1), (2, 2)"))?;
    }
    pipeline.connector.set("poll.interval.ms", 500);
    let mut connector = pipeline.start()?;
    // The first round is over once a later poll has brought a change.
    for _ in 0..3 {
        expect_other_to_flow(&mut pipeline, &mut connector)?;
    }
    pipeline.execute(TRUNCATE)?;
    load(&mut pipeline, "REPLACE", "REPLACED", "(1, 1), (3, 3)")?;
    load(&mut pipeline, "INSERT", "LOADED", "(3, 3)")?;

    for (table, sent, gap) in [
        (ACCOUNTS, &["d1", "t1", "d2", "t2"][..], "truncated"),
        ("REPLACED", &["d2", "t2", "r3"], "truncated"),
        ("LOADED", &["r3"], "loaded"),
    ] {
        wait_for_repair(&mut pipeline, &mut connector, table)?;
        assert_eq!(story_of(&pipeline, table)?[2..], *sent, "{table}");
        assert_topic_equals(&mut pipeline, table, &["ID", "BALANCE"])?;
        assert_eq!(gap_of(&pipeline, table)?, format!("repaired {gap} 0"));
    }
    expect_other_to_flow(&mut pipeline, &mut connector)
}

#[test]
fn a_truncated_table_that_is_filled_again_is_noticed_by_its_inserts() -> Result<()> {
    let mut pipeline = two_tables("when_needed", 3)?;
    let mut connector = pipeline.start()?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    pipeline.execute(TRUNCATE)?;
    open_accounts(&mut pipeline, 1, 2, "0")?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;

    assert_eq!(story(&pipeline)?[3..], ["c1", "c2", "d3", "t3"]);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn truncate_while_stopped_deletes_rows_only_under_when_needed() -> Result<()> {
    for (mode, deletes, gap) in [
        ("when_needed", 3, "repaired truncated 0"),
        ("initial", 0, "open truncated 3"),
    ] {
        let mut pipeline = stopped(mode)?;
        pipeline.execute(TRUNCATE)?;
        open_account(&mut pipeline, 9)?;
        let mut connector = pipeline.start()?;
        wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;

        let deleted = ["d1", "t1", "d2", "t2", "d3", "t3"];
        assert_eq!(
            story(&pipeline)?[3..],
            [&["c9"], &deleted[..2 * deletes]].concat()
        );
        assert_eq!(gap_of(&pipeline, ACCOUNTS)?, gap);
        assert_eq!(connector.log().contains("are withheld"), deletes == 0);
    }
    Ok(())
}

#[test]
fn withheld_deletes_stay_withheld_in_the_next_repair() -> Result<()> {
    let mut pipeline = stopped("initial")?;
    load(
        &mut pipeline,
        "REPLACE",
        ACCOUNTS,
        "(1, 100), (2, 0), (4, 0)",
    )?;
    for alter in [
        None,
        Some("ALTER TABLE $S.ACCOUNTS ALTER BALANCE DROP NOT NULL"),
    ] {
        alter.iter().try_for_each(|sql| pipeline.execute(sql))?;
        let mut connector = pipeline.start()?;
        wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
        connector.terminate()?;
        assert_eq!(story(&pipeline)?[3..], ["r2", "r4"]);
        let gap = gap_of(&pipeline, ACCOUNTS)?;
        assert!(gap.starts_with("open ") && gap.ends_with(" 1"), "{gap}");
    }
    Ok(())
}

#[test]
fn an_alter_does_not_hide_a_truncate() -> Result<()> {
    for (mode, expected) in [
        ("initial", "open truncated 3"),
        ("no_data", "open truncated 0"),
    ] {
        let mut pipeline = stopped(mode)?;
        let before = story(&pipeline)?;
        pipeline.execute(TRUNCATE)?;
        pipeline.execute("ALTER TABLE $S.ACCOUNTS ALTER BALANCE DROP NOT NULL")?;
        let mut connector = pipeline.start()?;
        let gap = connector.wait_for("the gap", |_| {
            Ok(Some(gap_of(&pipeline, ACCOUNTS)?).filter(|gap| gap != "none"))
        })?;
        assert_eq!(gap, expected);
        assert_eq!(story(&pipeline)?, before);
    }
    Ok(())
}

#[test]
fn load_insert_while_stopped_is_repaired_once() -> Result<()> {
    let mut pipeline = stopped("initial")?;
    load(&mut pipeline, "INSERT", ACCOUNTS, "(4, 0), (5, 0)")?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    connector.terminate()?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "repaired loaded 0");

    let mut connector = pipeline.start()?;
    for _ in 0..2 {
        expect_other_to_flow(&mut pipeline, &mut connector)?;
    }
    assert_eq!(connector.complaints(), [""; 0]);
    assert_eq!(story(&pipeline)?[3..], ["r4", "r5"]);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn load_replace_is_noticed_where_the_history_cannot_be_read() -> Result<()> {
    let mut pipeline = stopped("when_needed")?;
    load(&mut pipeline, "REPLACE", ACCOUNTS, "(3, 300), (4, 0)")?;
    pipeline.execute("CALL SIM.FAIL('%DB_HISTORY%', 1000, -551, '42501')")?;
    let mut connector = pipeline.start()?;
    connector.wait_for_log("LOAD INSERT goes unnoticed")?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;

    assert_eq!(story(&pipeline)?[3..], ["d1", "t1", "d2", "t2", "r4"]);
    assert_topic_equals_accounts(&mut pipeline)?;
    assert!(!connector.complaints().concat().contains("DB_HISTORY"));
    expect_other_to_flow(&mut pipeline, &mut connector)
}

#[test]
fn no_data_reports_a_truncate_and_streams_on() -> Result<()> {
    let mut pipeline = stopped("no_data")?;
    pipeline.execute(TRUNCATE)?;
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "Gap in")?;
    open_account(&mut pipeline, 9)?;
    pipeline.drain(&mut connector)?;

    assert_one_complaint(&connector, &[ACCOUNTS, "TRUNCATE", "gaps confirm"]);
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open truncated 0");
    assert_eq!(story(&pipeline)?, ["c9"]);
    Ok(())
}

#[test]
fn a_delete_that_capture_has_not_reached_is_no_truncate() -> Result<()> {
    let mut pipeline = stopped("initial")?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS")?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let mut connector = pipeline.start()?;
    connector.wait_for("the look for the sample key", |_| {
        let look = r#"SELECT "ID" FROM %"ACCOUNTS" WHERE%"#;
        Ok((executions(&mut pipeline, look)? > 0).then_some(()))
    })?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    open_account(&mut pipeline, 1)?;
    for _ in 0..3 {
        expect_other_to_flow(&mut pipeline, &mut connector)?;
    }
    assert_eq!(connector.complaints(), [""; 0]);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_dropped_table_whose_registration_stays_gets_one_drop_event_and_a_warning() -> Result<()> {
    for is_running in [true, false] {
        let mut pipeline = two_tables("initial", 1)?;
        let mut connector = pipeline.start()?;
        open_account(&mut pipeline, 2)?;
        pipeline.drain(&mut connector)?;
        if !is_running {
            connector.terminate()?;
        }
        pipeline.execute("DROP TABLE $S.ACCOUNTS")?;
        if !is_running {
            connector = pipeline.start()?;
        }
        expect_other_to_flow(&mut pipeline, &mut connector)?;
        pipeline.drain(&mut connector)?;
        connector.terminate()?;
        assert_one_complaint(&connector, &["ACCOUNTS was dropped", "registration"]);
        pipeline.run_to_end()?;

        let mut drops = Vec::new();
        for record in pipeline.broker.read(&pipeline.name)? {
            let mut event = record.value_json()?;
            if event["tableChanges"][0]["type"] == "DROP" {
                drops.push(event["source"]["table"].take());
            }
        }
        assert_eq!(drops, [ACCOUNTS]);
        assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    }
    Ok(())
}

#[test]
fn a_truncate_is_noticed_when_the_sample_key_comes_back_by_an_update() -> Result<()> {
    let mut pipeline = stopped("when_needed")?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = ID - 1")?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = ID + 1")?;
    assert_eq!(pipeline.run_to_end()?.complaints(), [""; 0]);

    let mut pipeline = stopped("when_needed")?;
    pipeline.execute(TRUNCATE)?;
    open_account(&mut pipeline, 9)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = 1")?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_delete_that_is_left_out_for_a_key_that_is_used_again_is_no_truncate() -> Result<()> {
    let mut pipeline = stopped("initial")?;
    assert_mentions(
        &pipeline.table_record(ACCOUNTS)?["known_rows"].to_string(),
        &["i1"],
    );
    let other = "UPDATE $S.OTHER SET BALANCE = BALANCE + 1";
    pipeline.db2.transaction(&[
        "DELETE FROM $S.ACCOUNTS WHERE ID = 1",
        other,
        "UPDATE $S.ACCOUNTS SET ID = 1 WHERE ID = 2",
        other,
        "DELETE FROM $S.ACCOUNTS WHERE ID = 1",
    ])?;
    open_account(&mut pipeline, 1)?;
    let connector = pipeline.run_to_end()?;
    assert_mentions(&connector.log(), &["No delete was sent"]);
    assert_eq!(connector.complaints(), [""; 0]);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_truncate_is_noticed_after_deletes_of_some_or_all_sample_rows() -> Result<()> {
    // The samples of ten rows are 1, 4, 7 and 10.
    for (deleted, refill) in [("1, 2, 3, 4", 2000), ("1, 4, 7, 10", 13)] {
        let mut pipeline = two_tables("initial", 10)?;
        pipeline.run_to_end()?;
        pipeline.execute(&format!("DELETE FROM $S.ACCOUNTS WHERE ID IN ({deleted})"))?;
        pipeline.execute(TRUNCATE)?;
        open_accounts(&mut pipeline, 11, refill, "0")?;
        let mut connector = pipeline.start()?;
        wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
        assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open truncated 6");
    }
    Ok(())
}

#[test]
fn a_truncate_of_a_table_without_a_key_is_reported_and_its_deletes_are_not() -> Result<()> {
    let mut pipeline = two_tables("initial", 1)?;
    for table in ["EMPTIED", "DELETED"] {
        pipeline.captured_table(table, "N INTEGER")?;
        pipeline.execute(&format!("INSERT INTO $S.{table} VALUES 1, 1, 2"))?;
    }
    pipeline.run_to_end()?;
    pipeline.execute("DELETE FROM $S.DELETED")?;
    pipeline.execute("TRUNCATE TABLE $S.EMPTIED IMMEDIATE")?;
    pipeline.execute("INSERT INTO $S.EMPTIED VALUES 1")?;
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "It is not repaired")?;
    pipeline.drain(&mut connector)?;

    assert_eq!(gap_of(&pipeline, "EMPTIED")?, "open truncated 0");
    assert_eq!(gap_of(&pipeline, "DELETED")?, "none");
    Ok(())
}

#[test]
fn a_key_shift_after_a_truncate_does_not_hide_it() -> Result<()> {
    let mut pipeline = stopped("when_needed")?;
    pipeline.execute(TRUNCATE)?;
    open_accounts(&mut pipeline, 11, 15, "0")?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = ID + 1")?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_truncate_during_a_comparison_has_its_deletes_withheld() -> Result<()> {
    let mut pipeline = two_tables("initial", 20)?;
    pipeline.run_to_end()?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ALTER BALANCE DROP NOT NULL")?;
    pipeline.connector.set("snapshot.max.rows.per.second", 5);
    let mut connector = pipeline.start()?;
    connector.wait_for_log("Comparing")?;
    pipeline.execute(TRUNCATE)?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open truncated 20");
    assert_eq!(story(&pipeline)?.len(), 20);
    Ok(())
}

#[test]
fn rows_of_a_select_override_or_from_before_a_row_filter_are_no_evidence() -> Result<()> {
    let mut pipeline = two_tables("initial", 4)?;
    let [accounts, other] = [ACCOUNTS, "OTHER"].map(|it| format!("{}.{it}", pipeline.schema));
    let overrides = "snapshot.select.statement.overrides";
    let select = format!("SELECT ID + 10 AS ID, BALANCE FROM {other}");
    (pipeline.connector)
        .set(overrides, &other)
        .set(&format!("{overrides}.{other}"), select);
    assert_eq!(pipeline.run_to_end()?.complaints(), [""; 0]);

    (pipeline.connector)
        .set("row.filter.tables", &accounts)
        .set(&format!("row.filter.tables.{accounts}"), "ID > 2");
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    let mut connector = pipeline.start()?;
    for _ in 0..3 {
        expect_other_to_flow(&mut pipeline, &mut connector)?;
    }
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}
