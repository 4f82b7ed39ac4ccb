//! NULLs in columns with a default, and values that do not fit their fields.

use anyhow::Result;
use integration_tests::Pipeline;
use serde_json::{Value as Json, json};

use super::{assert_only_reads, diagnose};
use crate::common::{assert_mentions, command_on_files};

#[test]
fn a_topic_with_defaults_for_null_is_named_found_stale_and_repaired() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table(
        "T",
        "ID INT NOT NULL PRIMARY KEY, OVERDRAFT INT DEFAULT 500",
    )?;
    pipeline.execute("INSERT INTO $S.T VALUES (1, NULL), (2, 500)")?;
    let option = "value.converter.replace.null.with.default";
    pipeline.connector.set(option, true);
    pipeline.run_to_end()?;
    let overdrafts = |pipeline: &Pipeline| -> Result<Json> {
        let rows = pipeline.applied("T")?.into_values();
        Ok(rows.map(|row| row["OVERDRAFT"].clone()).collect())
    };
    assert_eq!(overdrafts(&pipeline)?, json!([500, 500]));
    let report = |pipeline: &Pipeline, command, code| {
        command_on_files(pipeline, &[command], code).map(|process| process.output())
    };
    assert!(!report(&pipeline, "validate", 0)?.contains(&format!("{option}=true")));

    pipeline.connector.0.remove(option);
    assert_mentions(
        &report(&pipeline, "validate", 0)?,
        &[&format!("{option}=true")],
    );
    assert_mentions(
        diagnose(&pipeline, &[], 0)?.seen("values"),
        &["T.OVERDRAFT"],
    );
    assert_mentions(
        &report(&pipeline, "verify", 1)?,
        &[r#"stale      {"ID":1}"#],
    );
    let table = format!("{}.T", pipeline.schema);
    command_on_files(&pipeline, &["tables", "repair", "--table", &table], 0)?;
    pipeline.run_to_end()?;
    assert_eq!(overdrafts(&pipeline)?, json!([null, 500]));
    assert_eq!(pipeline.records("T")?.len(), 3);
    Ok(())
}

#[test]
fn doctor_finds_rows_and_unread_changes_that_cannot_be_written() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    let columns = "ID INT NOT NULL PRIMARY KEY, N INT, ENDS TIMESTAMP(9), RATE DECFLOAT(34), SCAN BLOB(9M), DOC XML";
    pipeline.captured_table("T", columns)?;
    (pipeline.connector)
        .set("value.converter.schemas.enable", true)
        .set("producer.override.max.request.size", 20_000);
    for row in [
        "(ID, ENDS, RATE) VALUES (1, '2024-01-01-00.00.00', 1.5)",
        "(ID, ENDS) VALUES (2, '9999-12-30-00.00.00')",
        "(ID, RATE) VALUES (3, DECFLOAT('NaN'))",
        "(ID, SCAN) VALUES (4, BLOB(REPEAT('x', 16000)))",
        "(ID, DOC) VALUES (5, XMLPARSE(DOCUMENT '<a>' || REPEAT('x', 12000) || '</a>'))",
    ] {
        pipeline.execute(&format!("INSERT INTO $S.T {row}"))?;
    }
    pipeline.wait_for_capture()?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let found = diagnose(&pipeline, &[], 1)?;
    assert_only_reads(&mut pipeline)?;
    found.expect("error", "values", &["T.ENDS at key (ID=2)", "isostring"]);
    found.expect("error", "values", &["T.RATE at key (ID=3)", "NaN"]);
    found.expect(
        "error",
        "values",
        &["T.SCAN at key (ID=4)", "max.request.size"],
    );
    found.expect("warning", "values", &["T.DOC at key (ID=5)", "an update"]);
    let bounded = diagnose(&pipeline, &["--value-rows", "1"], 0)?;
    assert_eq!(
        bounded.seen("values"),
        "1 row read, only the first of 1 table"
    );

    pipeline.execute("DELETE FROM $S.T WHERE ID > 1")?;
    pipeline.wait_for_capture()?;
    pipeline.run_to_end()?;
    for sql in [
        "INSERT INTO $S.T (ID, N) VALUES (6, 70000)",
        "UPDATE $S.T SET N = 7",
        "ALTER TABLE $S.T ALTER COLUMN N SET DATA TYPE SMALLINT",
    ] {
        pipeline.execute(sql)?;
    }
    pipeline.wait_for_capture()?;
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect(
        "error",
        "values",
        &["an unread change", "T.N at key (ID=6)"],
    );
    assert_eq!(
        found
            .findings()
            .iter()
            .filter(|it| it["check"] == "values")
            .count(),
        1
    );
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_mentions(
        &connector.log(),
        &["ID=6", "column N holds a number outside"],
    );
    Ok(())
}
