//! Snapshots in chunks: every kind of key, several threads, faults, and the settings around them.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;
use integration_tests::{Pipeline, Process};
use serde_json::json;

use crate::common::*;
use crate::snapshot::markers;
use crate::tables::*;

/// The statements that read a chunk of the accounts.
pub const CHUNK: &str = "SELECT \"ID\", \"BALANCE\"%\"ACCOUNTS\" WHERE%ORDER BY%";

/// Inserts `SELECT values` for I from `count` down to 1.
pub fn fill(pipeline: &mut Pipeline, table: &str, values: &str, count: u32) -> Result<()> {
    pipeline.execute(&format!(
        "INSERT INTO $S.{table} WITH N(I) AS (VALUES {count} UNION ALL SELECT I - 1 FROM N WHERE I > 1) \
         SELECT {values} FROM N"
    ))
}

/// The accounts 1 to `count`, to be read in chunks of `chunk` rows.
pub fn chunked(count: u32, chunk: u32, threads: u32) -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    open_accounts(&mut pipeline, 2, count, "I")?;
    (pipeline.connector)
        .set("snapshot.chunk.size", chunk)
        .set("snapshot.max.threads", threads);
    Ok(pipeline)
}

/// The IDs of a table's snapshot rows, in the topic's order.
pub fn read_ids(pipeline: &Pipeline, table: &str) -> Result<Vec<i64>> {
    let events = pipeline.events(table)?.into_iter();
    let rows = events.filter(|event| event["op"] == "r");
    Ok(rows.filter_map(|row| row["after"]["ID"].as_i64()).collect())
}

#[track_caller]
pub fn assert_each_read_once(pipeline: &Pipeline, table: &str, count: u32) -> Result<()> {
    let mut ids = read_ids(pipeline, table)?;
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(1..=count.into()), "{table}");
    Ok(())
}

#[test]
fn every_kind_of_key_is_cut_so_that_each_row_comes_once() -> Result<()> {
    // A table, its key columns, their values, and its unique index.
    let tables = [
        (
            "SKEWED",
            "A INTEGER, B INTEGER, C INTEGER",
            "I / 50, MOD(I, 3), I * I",
            "A, B, C",
        ),
        ("MIXED", "A INTEGER, B BIGINT", "MOD(I, 4), I", "A, B DESC"),
        ("BACKWARDS", "A DECIMAL(31,2)", "I * 0.25 - 7", "A DESC"),
        (
            "TEXT",
            "A VARCHAR(20)",
            "CHR(64 + MOD(I, 60)) || 'é,%' || VARCHAR(I)",
            "A",
        ),
        // Db2 takes these spellings of A for equal.
        (
            "PADDED",
            "A VARCHAR(9), B INTEGER",
            "VARCHAR(I / 25) || REPEAT(' ', MOD(I, 3)), I",
            "A, B",
        ),
        (
            "BYTES",
            "A VARCHAR(90) FOR BIT DATA",
            "REPEAT(X'00', I) || X'FF'",
            "A",
        ),
        (
            "TIMES",
            "A DATE, B TIMESTAMP",
            "DATE '2024-02-27' + MOD(I, 5) DAYS, TIMESTAMP '2024-01-01 00:00:00' + I MICROSECONDS",
            "A, B",
        ),
        (
            "MIDNIGHTS",
            "A TIME, B INTEGER",
            "CASE WHEN I > 30 THEN TIME '24:00:00' ELSE TIME '00:00:00' END, I",
            "A, B",
        ),
        (
            "PICOSECONDS",
            "A TIMESTAMP(12)",
            "CAST('2024-01-01-00.00.00.000000000' || VARCHAR(100 + I) AS TIMESTAMP(12))",
            "A",
        ),
        (
            "FLOATS",
            "A DOUBLE, B DECFLOAT",
            "DOUBLE(I / 9) / 3, I",
            "A, B",
        ),
    ];
    for catalog in ["luw", "zos"] {
        let mut pipeline = simulated_with(&["--catalog", catalog])?;
        // Records hold nine of the twelve fractional digits.
        (pipeline.connector).set("message.key.collisions.allowed", true);
        for (table, columns, values, index) in tables {
            let columns = columns.replace(", ", " NOT NULL, ");
            pipeline.captured_table(table, &format!("ID INTEGER, {columns} NOT NULL"))?;
            pipeline.execute(&format!(
                "CREATE UNIQUE INDEX $S.{table} ON $S.{table} ({index})"
            ))?;
            fill(&mut pipeline, table, &format!("I, {values}"), 60)?;
        }
        (pipeline.connector)
            .set("db2.platform", catalog)
            .set("snapshot.chunk.size", 4)
            .set("snapshot.max.threads", 3);
        pipeline.run_to_end()?;
        let mut all_markers = Vec::new();
        for (table, ..) in tables {
            assert_each_read_once(&pipeline, table, 60)?;
            let chunks = executions(&mut pipeline, &format!("SELECT \"ID\"%\"{table}\" WHERE%"))?;
            assert!(chunks >= 12, "{table} was read in {chunks} statements");
            let markers = markers(&pipeline, table)?;
            assert!(markers[0].starts_with("first") && markers[59].starts_with("last"));
            assert_eq!(markers[1..59], ["true"; 58], "{table}");
            all_markers.extend(markers);
        }
        assert_eq!(
            all_markers
                .iter()
                .filter(|marker| *marker == "last")
                .count(),
            1
        );
        let sorts_as_indexed = "%\"MIXED\" WHERE%ORDER BY \"A\", \"B\" DESC FOR READ ONLY%";
        assert!(executions(&mut pipeline, sorts_as_indexed)? > 0);
    }
    Ok(())
}

#[test]
fn one_thread_keeps_debeziums_order_and_markers_and_scans_what_it_cannot_cut() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    for (table, columns, count) in [
        ("A_CUT", "ID INTEGER NOT NULL PRIMARY KEY", 8),
        ("B_SMALL", "ID INTEGER NOT NULL PRIMARY KEY", 3),
        ("C_NULLABLE", "ID INTEGER", 9),
        ("D_MASKED", "ID INTEGER NOT NULL PRIMARY KEY", 9),
    ] {
        pipeline.captured_table(table, &format!("{columns}, COPY INTEGER"))?;
        fill(&mut pipeline, table, "I, I", count)?;
    }
    pipeline.execute("CREATE UNIQUE INDEX $S.C ON $S.C_NULLABLE (ID)")?;
    pipeline.execute("INSERT INTO $S.C_NULLABLE VALUES (NULL, 0)")?;
    let masked = format!("{}.D_MASKED", pipeline.schema);
    (pipeline.connector)
        .set("snapshot.chunk.size", 4)
        .set("message.key.columns", format!("{masked}:COPY"))
        .set("column.exclude.list", format!("{masked}.ID"));
    pipeline.run_to_end()?;

    assert_eq!(read_ids(&pipeline, "A_CUT")?, [1, 2, 3, 4, 5, 6, 7, 8]);
    let mut expected = ["true"; 8];
    (expected[0], expected[7]) = ("first", "last_in_data_collection");
    assert_eq!(markers(&pipeline, "A_CUT")?, expected);
    assert_eq!(read_ids(&pipeline, "B_SMALL")?, [3, 2, 1]);
    assert_eq!(pipeline.records("C_NULLABLE")?.len(), 10);
    assert_eq!(markers(&pipeline, "D_MASKED")?[7..], ["true", "last"]);
    for table in ["C_NULLABLE", "D_MASKED"] {
        assert_eq!(
            executions(&mut pipeline, &format!("%\"{table}\" FOR READ ONLY%"))?,
            1
        );
        assert_eq!(
            executions(&mut pipeline, &format!("%ROW_NUMBER%\"{table}\"%"))?,
            0
        );
    }
    Ok(())
}

#[test]
fn rows_too_big_for_one_chunk_are_cut_finer() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table(
        "DOCUMENTS",
        "ID INTEGER NOT NULL PRIMARY KEY, BODY CLOB(1M)",
    )?;
    let values = "I, REPEAT(CLOB('x'), CASE WHEN I BETWEEN 10 AND 15 THEN 300000 ELSE 9 END)";
    fill(&mut pipeline, "DOCUMENTS", values, 30)?;
    // Each then has 512 KiB.
    pipeline.connector.set("snapshot.max.threads", 32);
    pipeline.run_to_end()?;
    assert_each_read_once(&pipeline, "DOCUMENTS", 30)?;
    assert!(executions(&mut pipeline, "SELECT \"ID\", \"BODY\"%WHERE%")? >= 3);
    Ok(())
}

#[test]
fn among_many_tables_a_small_one_takes_one_statement() -> Result<()> {
    let mut pipeline = chunked(30, 10, 1)?;
    for number in 0..8 {
        let table = format!("SMALL{number}");
        pipeline.captured_table(&table, "ID INTEGER NOT NULL PRIMARY KEY")?;
        if number % 2 == 1 {
            fill(&mut pipeline, &table, "I", number)?;
        }
    }
    // Its few rows do not fit into a chunk.
    pipeline.captured_table("WIDE", "ID INTEGER NOT NULL PRIMARY KEY, BODY CLOB(1M)")?;
    fill(&mut pipeline, "WIDE", "I, REPEAT(CLOB('x'), 500000)", 7)?;
    pipeline.wait_for_capture()?;
    (pipeline.connector)
        .set("snapshot.mode", "initial_only")
        .set("snapshot.locking.mode", "none");
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.spawn()?.expect_exit(0)?;

    for (table, count) in [(ACCOUNTS, 30), ("SMALL0", 0), ("SMALL7", 7), ("WIDE", 7)] {
        assert_each_read_once(&pipeline, table, count)?;
    }
    // One statement has counted them all, and only the big one needed its statistics.
    assert_eq!(executions(&mut pipeline, "%\"$S\".\"SMALL%")?, 1 + 8);
    assert_eq!(executions(&mut pipeline, "SELECT CARD %")?, 1);
    Ok(())
}

#[test]
fn a_fault_repeats_one_chunks_query_and_no_record() -> Result<()> {
    let mut pipeline = chunked(2000, 400, 2)?;
    pipeline.execute("CALL SIM.DEADLOCK('%ROW_NUMBER%', 1)")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 2, 1)"))?;
    pipeline.execute(&format!("CALL SIM.CUT_AFTER_ROWS('{CHUNK}', 300)"))?;
    pipeline.execute(&format!(
        "CALL SIM.FAIL_AFTER_ROWS('{CHUNK}', 300, -911, '40001')"
    ))?;
    let connector = pipeline.run_to_end()?;
    assert_each_read_once(&pipeline, ACCOUNTS, 2000)?;
    assert_mentions(
        &connector.complaints()[0],
        &["cannot snapshot", "ACCOUNTS", "Retrying"],
    );
    // Five chunks, what lies past the last boundary, and the two that failed.
    assert_eq!(executions(&mut pipeline, CHUNK)?, 8);
    Ok(())
}

#[test]
fn a_lasting_fault_stops_the_other_threads_too() -> Result<()> {
    let mut pipeline = chunked(100, 10, 3)?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 2, 600000)"))?;
    pipeline.execute(&format!("CALL SIM.FAIL('{CHUNK}', 1, -551, '42501')"))?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &["cannot snapshot", "ACCOUNTS", "grant"]);
    Ok(())
}

#[test]
fn a_lasting_fault_in_a_blocking_snapshot_ends_only_its_table() -> Result<()> {
    let mut pipeline = chunked(100, 10, 1)?;
    let file = pipeline.path("signals");
    let data =
        json!({"type": "blocking", "data-collections": [format!("{}.ACCOUNTS", pipeline.schema)]});
    let signal = json!({"id": "again", "type": "execute-snapshot", "data": data});
    (pipeline.connector)
        .set("snapshot.mode", "no_data")
        .set("signal.enabled.channels", "file")
        .set("signal.poll.interval.ms", 20)
        .set("signal.file", file.display());
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 2, 1)"))?;
    pipeline.execute(&format!("CALL SIM.FAIL('{CHUNK}', 1, -551, '42501')"))?;
    let mut connector = pipeline.start()?;
    std::fs::write(file, format!("{signal}\n"))?;
    wait_for_complaint(&mut connector, "left out of this snapshot")?;
    open_account(&mut pipeline, 101)?;
    pipeline.drain(&mut connector)?;
    assert_each_read_once(&pipeline, ACCOUNTS, 20)?;
    assert_eq!(story(&pipeline)?[20..], ["c101"]);
    Ok(())
}

#[test]
fn rows_appended_meanwhile_are_streamed_and_not_chased() -> Result<()> {
    let mut pipeline = chunked(200, 10, 1)?;
    pipeline.connector.set("snapshot.max.rows.per.second", 10);
    let mut connector = pipeline.spawn()?;
    // A limit of 10 rows a second leaves time for the insert.
    connector.wait_for("stored progress", |_| {
        let records = pipeline.broker.read(pipeline.offsets_topic())?;
        let mut values = records.iter().filter_map(|record| record.value_json().ok());
        Ok(values.find(|value| value["snapshot_remaining"] == r#"[["i10","i200"]]"#))
    })?;
    open_accounts(&mut pipeline, 201, 300, "I")?;
    connector.terminate()?;
    assert!(pipeline.records(ACCOUNTS)?.len() < 200);
    pipeline.connector.set("snapshot.max.rows.per.second", 0);
    pipeline.run_to_end()?;
    assert_each_read_once(&pipeline, ACCOUNTS, 200)?;
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn tables_go_by_their_row_counts_when_asked() -> Result<()> {
    for (order, first, last) in [("ascending", "B", "C"), ("descending", "C", "B")] {
        let mut pipeline = Pipeline::new()?;
        for (table, count) in [("A", 3), ("B", 2), ("C", 4)] {
            pipeline.captured_table(table, "ID INTEGER NOT NULL PRIMARY KEY")?;
            fill(&mut pipeline, table, "I", count)?;
        }
        pipeline
            .connector
            .set("snapshot.tables.order.by.row.count", order);
        pipeline.run_to_end()?;
        assert_eq!(markers(&pipeline, first)?[0], "first");
        assert_eq!(markers(&pipeline, last)?.pop().as_deref(), Some("last"));
    }
    Ok(())
}

#[test]
fn the_locking_mode_and_the_lock_timeout_reach_db2() -> Result<()> {
    for (locking, isolation, locks) in [
        ("exclusive", "repeatable_read", 1),
        ("exclusive", "read_committed", 0),
        ("none", "exclusive", 0),
    ] {
        let mut pipeline = with_accounts(Pipeline::simulated()?)?;
        (pipeline.connector)
            .set("snapshot.locking.mode", locking)
            .set("snapshot.isolation.mode", isolation)
            .set("snapshot.fetch.size", 1)
            .set("snapshot.lock.timeout.ms", 2500);
        expect_snapshot_and_change(&mut pipeline)?;
        assert_eq!(
            executions(&mut pipeline, "%\"ACCOUNTS\" WHERE 0 = 1%RS")?,
            locks
        );
        assert_eq!(
            executions(&mut pipeline, "SET CURRENT LOCK TIMEOUT 3")?,
            1 + locks
        );
    }
    Ok(())
}

#[test]
fn recovery_announces_the_tables_and_streams_on_but_needs_an_offset() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.connector.set("snapshot.mode", "recovery");
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &["recovery", "stored offset"]);

    for (mode, account) in [("initial", 2), ("recovery", 3)] {
        open_account(&mut pipeline, account)?;
        pipeline.connector.set("snapshot.mode", mode);
        pipeline.run_to_end()?;
    }
    assert_eq!(story(&pipeline)?, ["r1", "r2", "c3"]);
    assert_eq!(pipeline.broker.count(&pipeline.name)?, 2);
    Ok(())
}

#[test]
fn configuration_based_does_what_its_flags_say_at_each_start() -> Result<()> {
    for (flags, expected, announcements) in [
        (&["snapshot.data"][..], &["r1", "r1", "r2"][..], 0),
        (&["snapshot.schema", "start.stream"], &["c2"], 2),
        (&["start.stream"], &["c2"], 0),
        (
            &["snapshot.data", "snapshot.schema", "start.stream"],
            &["r1", "c2", "r1", "r2"],
            2,
        ),
    ] {
        let mut pipeline = with_accounts(Pipeline::new()?)?;
        pipeline
            .connector
            .set("snapshot.mode", "configuration_based");
        for flag in flags {
            let key = format!("snapshot.mode.configuration.based.{flag}");
            pipeline.connector.set(&key, true);
        }
        let run = |pipeline: &mut Pipeline| match flags.contains(&"start.stream") {
            true => pipeline.run_to_end().map(drop),
            false => pipeline.spawn()?.expect_exit(0),
        };
        run(&mut pipeline)?;
        open_account(&mut pipeline, 2)?;
        pipeline.wait_for_capture()?;
        run(&mut pipeline)?;
        assert_eq!(story(&pipeline)?, expected, "{flags:?}");
        assert_eq!(
            pipeline.broker.count(&pipeline.name)?,
            announcements,
            "{flags:?}"
        );
    }
    Ok(())
}

#[test]
fn a_terminal_gets_a_bar_and_a_log_gets_a_line() -> Result<()> {
    let mut pipeline = chunked(100, 10, 1)?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 4, 200)"))?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 1, 600000)"))?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for_log("ACCOUNTS: 30 rows, ")?;
    connector.terminate()?;
    assert!(!connector.log().contains('\x1b'));

    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 100, 200)"))?;
    pipeline.connector.set("snapshot.mode", "initial_only");
    let run = pipeline.command("run")?;
    let mut terminal = Command::new(std::env::var("TEST_PYTHON")?);
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]);
    terminal
        .arg(run.get_program())
        .args(run.get_args())
        .env("TERM", "xterm");
    let mut terminal = Process::spawn(&mut terminal)?;
    terminal.expect_exit(0)?;
    let screen = terminal.output();
    assert_mentions(
        &screen,
        &["ACCOUNTS [===", "of about 100 rows", "rows/s", "left"],
    );
    assert_eq!(
        BTreeSet::from_iter(read_ids(&pipeline, ACCOUNTS)?).len(),
        100
    );
    Ok(())
}
