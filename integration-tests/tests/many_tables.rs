//! What a start costs, which must hardly grow with the tables, and that tables read together stay apart.

use std::ops::Range;

use anyhow::Result;
use db2stream_config::Platform;
use db2stream_db2::Connection;
use db2stream_db2::catalog::{self, Definitions};
use db2stream_model::{Shutdown, TableId};
use integration_tests::{Broker, Database, Pipeline};

use crate::common::*;
use crate::table_states::gap_of;
use crate::tables::*;

/// Adds tables with a row each, of which every tenth is not registered. Returns the statements of a
/// restart, up to its first change.
fn restart_with(pipeline: &mut Pipeline, numbers: Range<u32>) -> Result<i64> {
    for number in numbers.clone() {
        let columns = "ID INTEGER NOT NULL PRIMARY KEY, KIND CHAR(1) DEFAULT 'A'";
        pipeline.execute(&format!("CREATE TABLE $S.T{number} ({columns})"))?;
        pipeline.execute(&format!("INSERT INTO $S.T{number} (ID) VALUES (0)"))?;
        if number % 10 < 9 {
            pipeline.register("$S", &format!("T{number}"))?;
        }
    }
    pipeline.connector.set("poll.interval.ms", 200);
    pipeline.run_to_end()?;
    pipeline.execute(&format!("INSERT INTO $S.T0 (ID) VALUES ({})", numbers.end))?;
    pipeline.wait_for_capture()?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;

    // No second poll, which would come by the clock.
    pipeline.connector.set("poll.interval.ms", 3_600_000);
    let (before, mut connector) = (pipeline.records("T0")?.len(), pipeline.spawn()?);
    connector.wait_for("the change", |_| {
        Ok((pipeline.records("T0")?.len() > before).then_some(()))
    })?;
    connector.terminate()?;
    executions(pipeline, "%")
}

#[test]
fn a_restart_takes_few_statements_for_5_tables_and_for_150() -> Result<()> {
    for catalog in ["luw", "zos"] {
        let database = Database::simulator(["--catalog", catalog])?;
        let mut pipeline = Pipeline::between(database, Broker::shared()?)?;
        (pipeline.connector)
            .set("db2.platform", catalog.to_uppercase())
            .set("snapshot.mode", "no_data")
            .set("include.schema.changes", false)
            .set("column.exclude.hidden", true)
            .set("targets", "some")
            .set("targets.some.table.include.list", ".*")
            .set("targets.some.row.filter", "KIND = 'A'");
        let few = restart_with(&mut pipeline, 0..5)?;
        let many = restart_with(&mut pipeline, 5..150)?;
        assert!(
            (10..=35).contains(&few) && many <= 45,
            "{catalog}: {few}, then {many}"
        );
    }
    Ok(())
}

#[test]
fn tables_whose_sample_keys_are_read_together_each_get_their_own() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    let shapes = [
        "A INTEGER NOT NULL PRIMARY KEY, B INTEGER",
        "A INTEGER NOT NULL, B CHAR(8) NOT NULL, PRIMARY KEY (B, A)",
        "A INTEGER, B INTEGER",
    ];
    for number in 0..9 {
        pipeline.captured_table(&format!("T{number}"), shapes[number % 3])?;
        let rows = Vec::from_iter((0..=number).map(|row| format!("({number}{row}, '{row}')")));
        pipeline.execute(&format!(
            "INSERT INTO $S.T{number} VALUES {}",
            rows.join(", ")
        ))?;
    }
    pipeline.wait_for_capture()?;
    pipeline.connector.set("snapshot.mode", "no_data");
    let mut connector = pipeline.start()?;
    connector.wait_for("the known rows", |_| {
        let records = pipeline.table_records()?.into_values();
        Ok((records.filter(|it| it["known_rows"].is_string()).count() == 9).then_some(()))
    })?;
    connector.terminate()?;
    assert_eq!(
        executions(&mut pipeline, "%FETCH FIRST 1000 ROWS ONLY%WITH CS")?,
        3
    );

    for number in 0..3 {
        pipeline.execute(&format!("DELETE FROM $S.T{number}"))?;
        pipeline.execute(&format!("TRUNCATE TABLE $S.T{} IMMEDIATE", number + 3))?;
    }
    let mut connector = pipeline.start()?;
    for table in ["T3", "T4", "T5"] {
        connector.wait_for("a gap", |_| {
            Ok((gap_of(&pipeline, table)? != "none").then_some(()))
        })?;
    }
    pipeline.drain(&mut connector)?;
    for number in 0..9 {
        let expected = if number / 3 == 1 {
            "open truncated 0"
        } else {
            "none"
        };
        assert_eq!(
            gap_of(&pipeline, &format!("T{number}"))?,
            expected,
            "T{number}"
        );
    }
    Ok(())
}

#[test]
fn tables_are_read_one_by_one_where_db2_refuses_the_statements_for_many() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("ORDERS", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.ORDERS VALUES 7")?;
    for statements in ["%TABNAME IN (%", "%ROWS ONLY) AS A (%"] {
        pipeline.execute(&format!(
            "CALL SIM.FAIL('{statements}', 1000000, -101, '54001')"
        ))?;
    }
    pipeline.wait_for_capture()?;
    pipeline.connector.set("snapshot.mode", "no_data");
    let mut connector = pipeline.start()?;
    connector.wait_for("a sample key", |_| {
        Ok((pipeline.table_record("ORDERS")?["known_rows"].is_string()).then_some(()))
    })?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["c2"]);
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn tables_read_together_keep_their_own_definitions_beside_anothers_open_ddl() -> Result<()> {
    for platform in [Platform::Luw, Platform::Zos] {
        let is_luw = platform == Platform::Luw;
        let mut pipeline = simulated_with(&["--catalog", if is_luw { "luw" } else { "zos" }])?;
        let long = "x".repeat(600);
        for sql in [
            "CREATE TABLE $S.ACCOUNTS (ID INTEGER NOT NULL PRIMARY KEY)",
            &format!("CREATE TABLE $S.NOTES (ID INTEGER, NOTE VARCHAR(700) DEFAULT '{long}')"),
            r#"CREATE TABLE $S." it's ""ü""?, %" ("a b" INTEGER)"#,
            r#"CREATE TABLE $S."accounts" (SMALL INTEGER)"#,
            "CREATE TABLE $S_2.ACCOUNTS (OTHER INTEGER)",
            "CREATE TABLE $S_2.RATES (A INTEGER NOT NULL, B INTEGER NOT NULL DEFAULT 7, UNIQUE (B, A))",
        ] {
            pipeline.execute(sql)?;
        }
        let (first, second) = (&pipeline.schema, &format!("{}_2", pipeline.schema));
        let names = [ACCOUNTS, "NOTES", " it's \"ü\"?, %", "accounts"].map(|name| (first, name));
        let names = names
            .into_iter()
            .chain([(second, "RATES"), (second, "NONE")]);
        let ids = Vec::from_iter(names.map(|(schema, name)| TableId::new(schema, name)));
        let locked = TableId::new(second, ACCOUNTS);

        let mut settings = pipeline.database.settings.clone();
        settings.platform = platform;
        let connection = &mut Connection::open(&settings, &Shutdown::default())?;
        let mut dba = pipeline.database.connect(first)?;
        dba.connection.set_autocommit(false)?;
        dba.execute("ALTER TABLE $S_2.ACCOUNTS ADD COLUMN Z INTEGER")?;
        let held = connection.find_open_ddl(ids.iter().chain([&locked]))?;
        assert_eq!(Vec::from_iter(held), [&locked]);

        let definitions = Definitions::read(connection, ids.iter().chain([&locked]))?;
        let unread = ids
            .iter()
            .chain([&locked])
            .filter(|id| !definitions.has(id));
        let with_long_default = is_luw.then_some(&ids[1]);
        assert!(unread.eq(with_long_default.into_iter().chain([&locked])));
        let mut tables = Vec::new();
        for id in &ids {
            let table = definitions.table(connection, id)?;
            assert_eq!(table, catalog::table(connection, id)?, "{id}");
            tables.extend(table);
        }
        let first_columns = Vec::from_iter(tables.iter().map(|it| &*it.columns[0].name));
        assert_eq!(first_columns, ["ID", "ID", "a b", "SMALL", "A"]);
        assert_eq!(tables[1].columns[1].default, Some(format!("'{long}'")));
        assert_eq!(tables[4].key, [1, 0]);
        assert_eq!(tables[4].columns[1].default.as_deref(), Some("7"));
    }
    Ok(())
}
