//! Values that a CD row lacks.

use serde_json::{Value as Json, json};

use super::*;

const COLUMNS: &str = "ID INTEGER NOT NULL PRIMARY KEY, N INTEGER, BODY CLOB(1M)";
const UNKNOWN: &str = "__debezium_unavailable_value";

fn documents(behaviour: &str, columns: &str) -> Result<Pipeline> {
    let mut pipeline = strict(&[behaviour])?;
    pipeline.captured_table("DOCS", columns)?;
    capture(&mut pipeline, "reinit")?;
    pipeline.execute("INSERT INTO $S.DOCS VALUES (1, 0, 'one'), (2, 0, 'two'), (3, 0, NULL)")?;
    Ok(pipeline)
}

/// The old and the new BODY of each update.
fn updates(pipeline: &Pipeline) -> Result<Json> {
    let events = pipeline.events("DOCS")?.into_iter();
    let bodies = |it: Json| json!([it["before"]["BODY"], it["after"]["BODY"]]);
    Ok(events.filter(|it| it["op"] == "u").map(bodies).collect())
}

#[test]
fn an_update_keeps_the_large_object_that_it_leaves_alone_and_shows_a_real_null() -> Result<()> {
    for (behaviour, old) in [
        ("unchanged-lob=value", "one"),
        ("unchanged-lob=null", UNKNOWN),
    ] {
        let mut pipeline = documents(behaviour, COLUMNS)?;
        pipeline.run_to_end()?;
        // All are read as a backlog, when the table has long had other values.
        for change in [
            "N = 1 WHERE ID = 1",
            "BODY = NULL WHERE ID = 1",
            "N = 2 WHERE ID = 1",
            "BODY = 'new' WHERE ID = 1",
            "N = 1 WHERE ID = 3",
        ] {
            pipeline.execute(&format!("UPDATE $S.DOCS SET {change}"))?;
        }
        pipeline.execute("UPDATE $S.DOCS SET ID = ID + 1")?;
        pipeline.execute("UPDATE $S.DOCS SET ID = 9 WHERE ID = 3")?;
        assert_eq!(pipeline.run_to_end()?.complaints(), [""; 0]);

        assert_eq!(
            updates(&pipeline)?,
            json!([
                [old, "one"],
                ["one", null],
                [null, null],
                [null, "new"],
                [null, null]
            ])
        );
        assert_topic_equals(&mut pipeline, "DOCS", &["ID", "N", "BODY"])?;
    }
    Ok(())
}

#[test]
fn large_objects_are_looked_up_in_lots_under_a_filter_and_hide_no_update() -> Result<()> {
    let mut pipeline = documents("unchanged-lob=null", COLUMNS)?;
    let table = format!("{}.DOCS", pipeline.schema);
    (pipeline.connector)
        .set("row.filter.tables", &table)
        .set(&format!("row.filter.tables.{table}"), "N >= 0")
        .set("skip.messages.without.change", true);
    pipeline.execute("UPDATE $S.DOCS SET N = -1 WHERE ID = 2")?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute("UPDATE $S.DOCS SET N = 5")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(
        executions(&mut pipeline, "SELECT \"ID\", \"BODY\" FROM%")?,
        1
    );
    assert_topic_equals(&mut pipeline, "DOCS", &["ID", "N", "BODY"])?;

    pipeline.execute("UPDATE $S.DOCS SET BODY = NULL WHERE ID = 1")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(
        updates(&pipeline)?,
        json!([[UNKNOWN, "one"], [UNKNOWN, null], ["one", null]])
    );
    Ok(())
}

#[test]
fn long_columns_without_their_clause_are_looked_up() -> Result<()> {
    let columns = COLUMNS.replace("CLOB(1M)", "LONG VARCHAR");
    let mut pipeline = documents("long-columns=need-clause", &columns)?;
    let mut connector = pipeline.start()?;
    pipeline.execute("INSERT INTO $S.DOCS VALUES (4, 0, 'four')")?;
    pipeline.execute("UPDATE $S.DOCS SET N = 1 WHERE ID = 1")?;
    pipeline.drain(&mut connector)?;
    assert_one_complaint(&connector, &["INCLUDE LONGVAR COLUMNS"]);
    assert_eq!(updates(&pipeline)?, json!([[UNKNOWN, "one"]]));

    // A change from before the clause is read after it.
    connector.terminate()?;
    pipeline.execute("UPDATE $S.DOCS SET N = 2 WHERE ID = 1")?;
    pipeline.execute("ALTER TABLE $S.DOCS DATA CAPTURE CHANGES INCLUDE LONGVAR COLUMNS")?;
    capture(&mut pipeline, "reinit")?;
    pipeline.run_to_end()?;
    assert_eq!(updates(&pipeline)?[1], json!([UNKNOWN, "one"]));
    assert_topic_equals(&mut pipeline, "DOCS", &["ID", "N", "BODY"])
}
