//! Tables that are altered, registered and removed under a running or a stopped connector.

mod real_schemas;

use anyhow::Result;
use integration_tests::{Pipeline, Process};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::table_states::{gap_of, story_of};
use crate::tables::*;

/// The schema change topic as `TYPE TABLE`.
fn announcements(pipeline: &Pipeline) -> Result<Vec<String>> {
    let describe = |event: Json| {
        let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
        format!(
            "{} {}",
            text(&event["tableChanges"][0]["type"]),
            text(&event["source"]["table"])
        )
    };
    pipeline
        .broker
        .read(&pipeline.name)?
        .iter()
        .map(|record| record.value_json().map(describe))
        .collect()
}

fn alter_both(pipeline: &mut Pipeline, source: &str, change_table: &str) -> Result<()> {
    pipeline.db2.transaction(&[
        format!("ALTER TABLE $S.ACCOUNTS {source}"),
        format!("ALTER TABLE {ACCOUNTS_CD} {change_table}"),
    ])
}

fn afters(pipeline: &Pipeline) -> Result<Vec<Json>> {
    Ok(pipeline
        .events(ACCOUNTS)?
        .into_iter()
        .skip(1)
        .map(|mut event| event["after"].take())
        .collect())
}

#[test]
fn added_widened_and_dropped_columns_need_no_restart_and_are_announced_once() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let mut connector = pipeline.start()?;
    for (alteration, values) in [
        ("ADD COLUMN NOTE VARCHAR(2)", "2, 0, 'ab'"),
        (
            "ALTER COLUMN NOTE SET DATA TYPE VARCHAR(40)",
            "3, 0, 'longer than it once could be'",
        ),
        ("DROP COLUMN BALANCE", "4, 'z'"),
    ] {
        alter_both(&mut pipeline, alteration, alteration)?;
        pipeline.execute(&format!("INSERT INTO $S.ACCOUNTS VALUES ({values})"))?;
        pipeline.drain(&mut connector)?;
    }
    connector.terminate()?;
    pipeline.run_to_end()?;

    let expected = json!([
        {"ID": 2, "BALANCE": 0, "NOTE": "ab"},
        {"ID": 3, "BALANCE": 0, "NOTE": "longer than it once could be"},
        {"ID": 4, "NOTE": "z"},
    ]);
    assert_eq!(json!(afters(&pipeline)?), expected);
    assert_eq!(
        announcements(&pipeline)?,
        [
            "CREATE ACCOUNTS",
            "ALTER ACCOUNTS",
            "ALTER ACCOUNTS",
            "ALTER ACCOUNTS"
        ]
    );
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn rows_captured_before_a_change_made_while_stopped_still_encode() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table(
        ACCOUNTS,
        "ID SMALLINT NOT NULL PRIMARY KEY, BALANCE DECIMAL(5,1), OLD INT",
    )?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (1, 1, 1)")?;
    pipeline.run_to_end()?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (2, 2.5, 1)")?;
    alter_both(
        &mut pipeline,
        "ADD COLUMN RATING INT NOT NULL DEFAULT 7",
        "ADD COLUMN RATING INT",
    )?;
    // The CD table keeps the narrower types and the dropped column.
    for alteration in [
        "DROP COLUMN OLD",
        "ALTER COLUMN ID SET DATA TYPE BIGINT",
        "ALTER COLUMN BALANCE SET DATA TYPE DECIMAL(9,3)",
    ] {
        pipeline.execute(&format!("ALTER TABLE $S.ACCOUNTS {alteration}"))?;
    }
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (3, 3.5, 8)")?;
    let connector = pipeline.run_to_end()?;

    // 2500 and 3500, at the new scale. The repair sends the first row at that scale too.
    // The second was captured before it had a RATING.
    let expected = json!([{"ID": 2, "BALANCE": "CcQ="}, {"ID": 3, "BALANCE": "Daw=", "RATING": 8},
        {"ID": 1, "BALANCE": "A+g=", "RATING": 7}]);
    assert_eq!(
        json!(afters(&pipeline)?),
        expected,
        "{}",
        connector.describe()
    );
    assert_eq!(
        announcements(&pipeline)?,
        ["CREATE ACCOUNTS", "ALTER ACCOUNTS"]
    );
    Ok(())
}

#[test]
fn a_column_missing_from_the_change_table_gets_a_warning_whose_sql_fixes_it() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.run_to_end()?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ADD COLUMN \"note\" VARCHAR(9)")?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (2, 0, 'unseen')")?;
    let mut connector = pipeline.start()?;
    let warning = wait_for_complaint(&mut connector, "not in its CD table")?;
    pipeline.drain(&mut connector)?;
    let sql = warning
        .split_once("Run ")
        .and_then(|(_, rest)| rest.split_once(" and reinit"));
    pipeline.execute(sql.map_or("", |(sql, _)| sql))?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (3, 0, 'seen')")?;
    pipeline.drain(&mut connector)?;

    let notes: Vec<Json> = afters(&pipeline)?
        .iter()
        .map(|row| row["note"].clone())
        .collect();
    assert_eq!(notes, [Json::Null, json!("unseen"), json!("seen")]);
    assert_eq!(
        announcements(&pipeline)?,
        ["CREATE ACCOUNTS", "ALTER ACCOUNTS"]
    );
    assert_mentions(&warning, &["note", ACCOUNTS]);
    assert_eq!(connector.log().matches("not in its CD table").count(), 1);
    Ok(())
}

#[test]
fn a_column_dropped_under_a_query_is_no_fault() -> Result<()> {
    assert_eq!(drop_under_a_query(0)?.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn a_deadlock_in_the_look_after_such_a_drop_is_retried() -> Result<()> {
    assert_one_complaint(&drop_under_a_query(1)?, &["SQL0911N"]);
    Ok(())
}

#[test]
fn an_alter_while_the_columns_are_read_is_one_alter_and_no_gap() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("snapshot.mode", "no_data");
    pipeline.run_to_end()?;
    let columns = "%FROM SYSCAT.COLUMNS C LEFT JOIN%";
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{columns}', 1, 4000)"))?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for("the slow query", |_| {
        Ok((executions(&mut pipeline, columns)? > 0).then_some(()))
    })?;
    alter_both(
        &mut pipeline,
        "ADD COLUMN A INTEGER",
        "ADD COLUMN A INTEGER",
    )?;
    for id in [2, 3] {
        pipeline.execute(&format!("INSERT INTO $S.ACCOUNTS VALUES ({id}, 0, 0)"))?;
        pipeline.drain(&mut connector)?;
    }
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "none");
    assert_eq!(story(&pipeline)?, ["c2", "c3"]);
    Ok(())
}

fn drop_under_a_query(deadlocks: u8) -> Result<Process> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    (pipeline.connector).set("retriable.restart.connector.wait.ms", 10);
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    let page = "%IBMSNAP_OPERATION%BALANCE%CDC_$S_ACCOUNTS%";
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{page}', 1, 4000)"))?;
    open_account(&mut pipeline, 2)?;
    connector.wait_for("the slow query", |_| {
        Ok((executions(&mut pipeline, page)? > 0).then_some(()))
    })?;
    if deadlocks > 0 {
        pipeline.execute(&format!("CALL SIM.DEADLOCK('%R.CD_OWNER%', {deadlocks})"))?;
    }
    alter_both(&mut pipeline, "DROP COLUMN BALANCE", "DROP COLUMN BALANCE")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    Ok(connector)
}

#[test]
fn tables_are_picked_up_and_let_go_whether_running_or_stopped() -> Result<()> {
    for (is_running, (key, value)) in [
        (true, ("snapshot.mode", "initial")),
        (false, ("snapshot.mode", "initial")),
        (true, ("snapshot.mode", "when_needed")),
        (true, ("snapshot.new.tables", "off")),
    ] {
        let mut pipeline = with_accounts(Pipeline::simulated()?)?;
        pipeline.connector.set(key, value);
        pipeline.run_to_end()?;
        let mut running = is_running.then(|| pipeline.start()).transpose()?;
        let mut catch_up = |pipeline: &mut Pipeline| match &mut running {
            Some(connector) => pipeline.drain(connector).map(|()| connector.log()),
            None => pipeline.run_to_end().map(|connector| connector.log()),
        };
        pipeline.execute("CREATE TABLE $S.LATE (ID INT NOT NULL PRIMARY KEY)")?;
        pipeline.execute("INSERT INTO $S.LATE VALUES (1)")?;
        // As CAPSTART does, the registration begins past the connector's position.
        let begin = format!(
            "UPDATE ASNCDC.IBMSNAP_REGISTER SET CD_OLD_SYNCHPOINT = {} WHERE SOURCE_TABLE = 'LATE'",
            synchpoint_literal(&mut pipeline)?
        );
        pipeline
            .db2
            .transaction(&["CALL ASNCDC.ADDTABLE('$S', 'LATE')", &begin])?;
        pipeline.execute("INSERT INTO $S.LATE VALUES (2)")?;
        let log = catch_up(&mut pipeline)?;
        assert_eq!(
            log.contains("existing rows are not sent"),
            value == "off",
            "{log}"
        );
        let rows = if value == "off" { 1 } else { 2 };
        integration_tests::wait_for("the new table's rows", || {
            Ok((pipeline.applied("LATE")?.len() == rows).then_some(()))
        })?;
        if value == "initial" {
            assert_eq!(story_of(&pipeline, "LATE")?, ["c2", "r1"]);
            assert_eq!(gap_of(&pipeline, "LATE")?, "none");
        }

        pipeline.execute("CALL ASNCDC.REMOVETABLE('$S', 'LATE')")?;
        open_account(&mut pipeline, 2)?;
        catch_up(&mut pipeline)?;
        open_account(&mut pipeline, 3)?;
        catch_up(&mut pipeline)?;
        assert_eq!(story(&pipeline)?, ["r1", "c2", "c3"]);
        assert_eq!(
            announcements(&pipeline)?,
            ["CREATE ACCOUNTS", "CREATE LATE", "DROP LATE"]
        );
    }
    Ok(())
}

#[test]
fn a_renamed_column_stops_the_connector_in_place_of_turning_null() -> Result<()> {
    for (old, new) in [("BALANCE", "AMOUNT"), ("ID", "NUMBER")] {
        let mut pipeline = with_accounts(Pipeline::simulated()?)?;
        let mut connector = pipeline.start()?;
        pipeline.execute(&format!(
            "ALTER TABLE $S.ACCOUNTS RENAME COLUMN {old} TO {new}"
        ))?;
        connector.expect_exit(1)?;
        assert_one_complaint(&connector, &[ACCOUNTS, new]);
    }
    Ok(())
}
