//! Round trips, prepared statements, and the pages of many tables.

use std::time::Duration;

use anyhow::Result;
use db2stream_db2::Connection;
use db2stream_model::Value;
use integration_tests::{Pipeline, Process};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::tables::*;

const UNIONS: &str = "%IBMSNAP_OPERATION%UNION ALL%";

/// Every change in the CD tables, in the order in which it leaves: its table, operation and images.
fn all_changes(pipeline: &mut Pipeline) -> Result<Vec<Json>> {
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let arguments = ["--from", "head", "--until-idle"];
    let mut tail = Process::spawn(pipeline.command("tail")?.args(arguments))?;
    tail.expect_exit(0)?;
    let change = |line: &str| {
        let record: Json = serde_json::from_str(line)?;
        let event: Json = serde_json::from_str(record["value"].as_str().unwrap_or("null"))?;
        Ok(json!([
            event["source"]["table"],
            event["op"],
            event["before"],
            event["after"]
        ]))
    };
    tail.output().lines().map(change).collect()
}

#[test]
fn queries_that_share_a_commit_take_one_round_trip_each() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    let connection = &mut pipeline.database.connect("")?.connection;
    let twenty_queries = |connection: &mut Connection| {
        (0..20).try_for_each(|_| {
            let query = |it: &mut Connection| it.query("SELECT 1 FROM SYSIBM.SYSDUMMY1", &[]);
            connection
                .with_lock_timeout(Duration::from_secs(3), query)
                .map(drop)
        })
    };
    let mut count = |work: &mut dyn FnMut() -> db2stream_model::Result<()>| -> Result<_> {
        pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
        work()?;
        Ok(pipeline.db2.query("SELECT ROUND_TRIPS FROM SIM.TOTALS")?[0][0].as_i64())
    };
    // The lock timeout is set once.
    assert_eq!(count(&mut || twenty_queries(connection))?, Some(41));
    // On a busy machine, a commit can be due sooner.
    integration_tests::wait_for("twenty queries with one commit", || {
        let round_trips = count(&mut || connection.with_shared_commits(twenty_queries))?;
        Ok((round_trips == Some(21)).then_some(()))
    })?;
    Ok(())
}

#[test]
fn a_prepared_query_is_right_after_an_alter_a_drop_and_a_reconnect() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.execute("CREATE TABLE $S.T (A DECIMAL(10,2))")?;
    pipeline.execute("INSERT INTO $S.T VALUES (1.25)")?;
    let mut connection = pipeline.database.connect("")?.connection;
    let sql = format!("SELECT A FROM {}.T", pipeline.schema);
    let mut read = || connection.query(&sql, &[]);
    let decimal = |unscaled, scale| Value::Decimal { unscaled, scale };
    assert_eq!(read()?.row(0).get(0), decimal(125, 2));

    pipeline.execute("ALTER TABLE $S.T ALTER COLUMN A SET DATA TYPE DECIMAL(11,3)")?;
    assert_eq!(read()?.row(0).get(0), decimal(1250, 3));
    pipeline.execute("DROP TABLE $S.T")?;
    pipeline.execute("CREATE TABLE $S.T (A VARCHAR(20))")?;
    pipeline.execute("INSERT INTO $S.T VALUES ('more than a decimal')")?;
    let text = Value::Text(b"more than a decimal");
    assert_eq!(read()?.row(0).get(0), text);
    pipeline.execute("CALL SIM.CUT_CONNECTIONS()")?;
    assert_eq!(read()?.row(0).get(0), text);
    pipeline.execute("DROP TABLE $S.T")?;
    assert!(read().is_err_and(|error| error.is_off_limits()));
    Ok(())
}

#[test]
fn many_busy_tables_are_paged_by_few_statements_with_the_same_result() -> Result<()> {
    const KINDS: [(&str, &str); 6] = [
        ("A CHAR(3), B DECIMAL(9,2)", "'x', I"),
        ("A CHAR(9), B DECIMAL(9,4)", "'x', I"),
        (
            "A VARCHAR(5), B TIMESTAMP(3)",
            "'x ', '2024-02-29-01.02.03.456'",
        ),
        (
            "A TIMESTAMP(9), B VARCHAR(50)",
            "'2024-02-29-01.02.03.456789012', NULL",
        ),
        ("A REAL, B CHAR(2) FOR BIT DATA", "0.1, X'00FF'"),
        ("A DOUBLE, B GRAPHIC(2)", "0.1, G'日'"),
    ];
    let mut pipeline = Pipeline::simulated()?;
    pipeline.connector.set("max.batch.size", 16);
    for (table, (columns, _)) in KINDS.iter().cycle().take(12).enumerate() {
        let columns = format!("ID INT NOT NULL PRIMARY KEY, {columns}");
        pipeline.captured_table(&format!("T{table}"), &columns)?;
    }
    let mut inserts = 0;
    for round in 0..30 {
        let mut statements = Vec::new();
        for (table, (_, values)) in KINDS.iter().cycle().take(12).enumerate() {
            // Some commits are longer than a page, and some tables are behind the others.
            let rows = if (table, round % 10) == (3, 5) {
                40
            } else {
                1 + (table + round) % 3
            };
            if table < 10 || round % 4 == 0 {
                inserts += rows;
                statements.push(format!(
                    "INSERT INTO $S.T{table} WITH N(I) AS (VALUES 1 UNION ALL SELECT I + 1 FROM N WHERE I < {rows}) \
                     SELECT {round} * 100 + I, {values} FROM N"
                ));
            }
        }
        statements.push(format!(
            "UPDATE $S.T{} SET A = NULL WHERE ID = {round}01",
            round % 10
        ));
        pipeline.db2.transaction(&statements)?;
    }
    let pages =
        |pipeline: &mut Pipeline| executions(pipeline, "SELECT %IBMSNAP_OPERATION%FETCH FIRST%");
    let together = all_changes(&mut pipeline)?;
    let few = pages(&mut pipeline)?;
    assert_eq!(together.len(), inserts + 30);
    // Nor does the gap check ask each table that has no older row by itself.
    assert!(executions(&mut pipeline, "SELECT IBMSNAP_COMMITSEQ FROM%CDC_%DESC%")? < 12);

    pipeline.execute(&format!("CALL SIM.FAIL('{UNIONS}', 1000, -101, '54001')"))?;
    assert_eq!(all_changes(&mut pipeline)?, together);
    assert_eq!(executions(&mut pipeline, UNIONS)?, 1);
    let many = pages(&mut pipeline)?;
    assert!(2 * few < many, "{few} and {many}");
    Ok(())
}

const SHARING: [usize; 9] = [0, 1, 2, 3, 4, 5, 6, 7, 8];

/// A connector that has paged all of its tables with one union.
fn with_union() -> Result<(Pipeline, Process)> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.connector.set("quarantine.enabled", true);
    for table in SHARING {
        pipeline.captured_table(
            &format!("T{table}"),
            "ID INT NOT NULL PRIMARY KEY, A CHAR(2)",
        )?;
    }
    let mut connector = pipeline.start()?;
    insert(&mut pipeline, &SHARING, 1)?;
    pipeline.drain(&mut connector)?;
    assert!(executions(&mut pipeline, UNIONS)? > 0);
    Ok((pipeline, connector))
}

fn insert(pipeline: &mut Pipeline, tables: &[usize], id: usize) -> Result<()> {
    let statement = |table| format!("INSERT INTO $S.T{table} VALUES ({id}, 'x')");
    pipeline
        .db2
        .transaction(&Vec::from_iter(tables.iter().map(statement)))
}

/// Waits until the table's topic has exactly so many events, and returns their values of A.
fn values(
    pipeline: &Pipeline,
    connector: &mut Process,
    table: &str,
    count: usize,
) -> Result<Vec<Json>> {
    connector.wait_for("the events", |_| {
        let values = Vec::from_iter(
            pipeline
                .events(table)?
                .iter()
                .map(|it| it["after"]["A"].clone()),
        );
        Ok((values.len() == count).then_some(values))
    })
}

#[test]
fn an_error_in_a_union_quarantines_only_its_table() -> Result<()> {
    let (mut pipeline, mut connector) = with_union()?;
    pipeline.execute("CALL SIM.FAIL('%IBMSNAP_OPERATION%CDC_$S_T3%', 1000000, -551, '42501')")?;
    insert(&mut pipeline, &SHARING, 2)?;
    let complaint = wait_for_complaint(&mut connector, "goes into quarantine")?;
    assert_mentions(&complaint, &[".T3", "551"]);
    pipeline.drain(&mut connector)?;
    for table in SHARING {
        let count = pipeline.events(&format!("T{table}"))?.len();
        assert_eq!(count, if table == 3 { 1 } else { 2 }, "T{table}");
    }
    Ok(())
}

#[test]
fn a_union_that_always_fails_with_a_transient_error_is_not_tried_again() -> Result<()> {
    let (mut pipeline, mut connector) = with_union()?;
    pipeline.execute(&format!(
        "CALL SIM.FAIL('{UNIONS}', 1000000, -1042, '58004')"
    ))?;
    insert(&mut pipeline, &SHARING, 2)?;
    assert_eq!(values(&pipeline, &mut connector, "T8", 2)?, ["x ", "x "]);
    assert_mentions(&connector.log(), &["CD tables together", "1042"]);
    Ok(())
}

#[test]
fn ddl_on_one_table_of_a_union_neither_holds_the_others_nor_changes_their_values() -> Result<()> {
    let (mut pipeline, mut connector) = with_union()?;
    let mut dba = pipeline.database.connect(&pipeline.schema)?;
    dba.connection.set_autocommit(false)?;
    for table in ["$S.T0", "ASNCDC.CDC_$S_T0"] {
        let sql = format!("ALTER TABLE {table} ALTER COLUMN A SET DATA TYPE CHAR(4)");
        // The client would follow it with a reinit, inside the transaction.
        (dba.connection).execute(&sql.replace("$S", &pipeline.schema), &[])?;
    }
    insert(&mut pipeline, &SHARING[1..], 2)?;
    assert_eq!(values(&pipeline, &mut connector, "T8", 2)?, ["x ", "x "]);
    dba.connection.commit()?;
    insert(&mut pipeline, &SHARING[1..], 3)?;
    assert_eq!(
        values(&pipeline, &mut connector, "T8", 3)?,
        ["x ", "x ", "x "]
    );
    Ok(())
}

#[test]
fn pages_beyond_the_memory_budget_are_read_again_and_keep_their_order() -> Result<()> {
    const TABLES: usize = 20;
    let mut pipeline = Pipeline::simulated()?;
    pipeline.connector.set("column.mask.with.0.chars", r".*\.B");
    for table in 0..TABLES {
        pipeline.captured_table(
            &format!("T{table}"),
            "ID INT NOT NULL PRIMARY KEY, B CLOB(1M)",
        )?;
    }
    // The second transaction has two rows of each table, so a page is also dropped inside a commit.
    let rows = |ids: &'static [usize]| {
        ids.iter()
            .flat_map(|&id| (0..TABLES).map(move |table| (table, id)))
    };
    for ids in [&[1][..], &[2, 3]] {
        let insert = |(table, id)| {
            format!("INSERT INTO $S.T{table} VALUES ({id}, REPEAT(CLOB('0123456789'), 90000))")
        };
        pipeline
            .db2
            .transaction(&Vec::from_iter(rows(ids).map(insert)))?;
    }
    let changes = all_changes(&mut pipeline)?;
    let order = Vec::from_iter(changes.iter().map(|it| json!([it[0], it[3]["ID"]])));
    let expected = rows(&[1, 2, 3]).map(|(table, id)| json!([format!("T{table}"), id]));
    assert_eq!(order, Vec::from_iter(expected));
    // Only a page that was dropped is read from the start of a commit that the window began before.
    let again = format!("%CDC_$S_T{}\" WHERE IBMSNAP_COMMITSEQ >= ?%", TABLES - 1);
    assert!(executions(&mut pipeline, &again)? > 0);
    Ok(())
}
