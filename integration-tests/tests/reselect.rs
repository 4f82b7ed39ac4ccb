//! Debezium's reselect post processor. Changes are read as a backlog, so the table is ahead of them.

use anyhow::Result;
use integration_tests::Pipeline;
use serde_json::{Value as Json, json};

use crate::common::{assert_mentions, assert_one_complaint, command_on_files};
use crate::tables::executions;

const COLUMNS: &str = "ID INTEGER NOT NULL PRIMARY KEY, A VARCHAR(9), B VARCHAR(9)";

fn notes(columns: &str, options: &[(&str, &str)]) -> Result<Pipeline> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table("NOTES", columns)?;
    let class = "io.debezium.processors.reselect.ReselectColumnsPostProcessor";
    (pipeline.connector)
        .set("post.processors", "r")
        .set("post.processors.r.type", class);
    for (option, value) in options {
        set(&mut pipeline, option, value);
    }
    Ok(pipeline)
}

fn set(pipeline: &mut Pipeline, option: &str, value: &str) {
    (pipeline.connector).set(&format!("post.processors.r.reselect.{option}"), value);
}

/// Stores an offset, and then runs the statements.
fn backlog(pipeline: &mut Pipeline, statements: &[&str]) -> Result<()> {
    pipeline.run_to_end()?;
    pipeline.db2.transaction(statements)?;
    pipeline.wait_for_capture()
}

fn images(pipeline: &Pipeline, image: &str) -> Result<Vec<Json>> {
    let events = pipeline.events("NOTES")?.into_iter();
    let images = events.map(|event| event[image].clone());
    Ok(images.filter(|image| !image.is_null()).collect())
}

#[test]
fn listed_nulls_are_read_in_lots_under_the_column_rules_and_the_topic_equals_the_table()
-> Result<()> {
    let columns = format!("{COLUMNS}, PIN VARCHAR(9), CUT VARCHAR(9), HIDDEN VARCHAR(9)");
    let mut pipeline = notes(&columns, &[("columns.exclude.list", r".*\.NOTES:B")])?;
    (pipeline.connector)
        .set("column.mask.with.3.chars", r".*\.PIN")
        .set("column.truncate.to.2.chars", r".*\.CUT")
        .set("column.exclude.list", r".*\.HIDDEN");
    backlog(
        &mut pipeline,
        &[
            "INSERT INTO $S.NOTES (ID, A) VALUES (1, NULL), (2, 'logged'), (3, NULL)",
            "UPDATE $S.NOTES SET A = 'a', B = 'b', PIN = '1234', CUT = 'long', HIDDEN = 'x' WHERE ID < 3",
        ],
    )?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;

    let row = |id, a, b: Json| json!({"ID": id, "A": a, "B": b, "PIN": "***", "CUT": "lo"});
    let after = images(&pipeline, "after")?;
    assert_eq!(
        after[..2],
        [row(1, "a", Json::Null), row(2, "logged", Json::Null)]
    );
    assert_eq!((&after[2]["ID"], &after[2]["A"]), (&json!(3), &Json::Null));
    assert_eq!(after[3..], [1, 2].map(|id| row(id, "a", json!("b"))));
    assert_eq!(images(&pipeline, "before")?[0]["A"], Json::Null);
    let look_up = r#"SELECT "ID", "A", "PIN", "CUT" FROM% IN (%"#;
    assert_eq!(executions(&mut pipeline, look_up)?, 1);
    assert_eq!(connector.complaints(), [""; 0]);
    command_on_files(&pipeline, &["verify"], 0).map(drop)
}

#[test]
fn a_row_that_is_gone_stops_the_connector_or_keeps_its_null() -> Result<()> {
    let mut pipeline = notes(COLUMNS, &[("error.handling.mode", "FAIL")])?;
    backlog(
        &mut pipeline,
        &[
            "INSERT INTO $S.NOTES VALUES (1, NULL, 'b')",
            "DELETE FROM $S.NOTES",
        ],
    )?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_mentions(&connector.log(), &["cannot reselect columns of", "to warn"]);

    set(&mut pipeline, "error.handling.mode", "warn");
    assert_one_complaint(&pipeline.run_to_end()?, &["without reselected values"]);
    assert_eq!(
        images(&pipeline, "after")?,
        [json!({"ID": 1, "A": null, "B": "b"})]
    );
    Ok(())
}

#[test]
fn the_event_key_finds_a_row_whose_own_key_has_changed_but_no_other_row() -> Result<()> {
    let columns = format!("{COLUMNS}, CODE INTEGER NOT NULL UNIQUE");
    let mut pipeline = notes(&columns, &[("use.event.key", "true")])?;
    pipeline.captured_table("SHARED", "CODE INTEGER, N INTEGER, A VARCHAR(9)")?;
    (pipeline.connector).set("message.key.columns", ".*:CODE");
    backlog(
        &mut pipeline,
        &[
            "INSERT INTO $S.NOTES VALUES (1, NULL, 'b', 7)",
            "UPDATE $S.NOTES SET ID = 2, A = 'a'",
            "INSERT INTO $S.SHARED VALUES (7, 1, 'first'), (7, 2, NULL)",
        ],
    )?;
    pipeline.run_to_end()?;
    assert_eq!(
        images(&pipeline, "after")?[0],
        json!({"ID": 1, "A": "a", "B": "b", "CODE": 7})
    );
    assert_eq!(
        pipeline.events("SHARED")?[1]["after"],
        json!({"CODE": 7, "N": 2, "A": null})
    );
    Ok(())
}

#[test]
fn a_column_that_the_cd_table_lacks_is_read_and_a_filter_hides_newer_values() -> Result<()> {
    let mut pipeline = notes(COLUMNS, &[])?;
    pipeline.execute("ALTER TABLE $S.NOTES ADD COLUMN C INTEGER")?;
    (pipeline.connector)
        .set("targets", "open")
        .set("targets.open.table.include.list", r".*\.NOTES")
        .set("targets.open.row.filter", "B = 'open'");
    let topic = pipeline.topic("OPEN");
    pipeline.connector.set("targets.open.topic.name", topic);
    backlog(
        &mut pipeline,
        &[
            "INSERT INTO $S.NOTES VALUES (1, NULL, 'open', 5)",
            "UPDATE $S.NOTES SET A = 'secret', B = 'closed'",
        ],
    )?;
    pipeline.run_to_end()?;
    assert_eq!(
        images(&pipeline, "after")?[0],
        json!({"ID": 1, "A": "secret", "B": "open", "C": 5})
    );
    let open = &pipeline.events("OPEN")?[0]["after"];
    assert_eq!((&open["ID"], &open["A"]), (&json!(1), &Json::Null));
    Ok(())
}

#[test]
fn a_refused_query_is_a_warning_and_a_deadlock_is_retried() -> Result<()> {
    let mut pipeline = notes(COLUMNS, &[])?;
    (pipeline.connector).set("retriable.restart.connector.wait.ms", 10);
    let look_up = r#"'SELECT "ID", "A", "B" FROM%WHERE "ID" IN (%'"#;
    for (id, fault, complaint, value) in [
        (
            1,
            format!("FAIL({look_up}, 1, -551, '42501')"),
            "without reselected values",
            Json::Null,
        ),
        (3, format!("DEADLOCK({look_up}, 1)"), "SQL0911N", json!("a")),
    ] {
        let insert = format!("INSERT INTO $S.NOTES (ID) VALUES ({id}), ({id} + 1)");
        let update = format!("UPDATE $S.NOTES SET A = 'a' WHERE ID >= {id}");
        backlog(&mut pipeline, &[&insert, &update])?;
        pipeline.execute(&format!("CALL SIM.{fault}"))?;
        assert_one_complaint(&pipeline.run_to_end()?, &[complaint]);
        let after = images(&pipeline, "after")?;
        let created = after.iter().find(|row| row["ID"] == id + 1);
        assert_eq!(created.map(|row| &row["A"]), Some(&value));
    }
    Ok(())
}
