//! Runs Apache Iceberg's sink on db2stream's events and reads the rows back.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use integration_tests::connect::ConnectWorker;
use integration_tests::{Pipeline, Process, from_script};
use serde_json::{Value as Json, json};

const SOURCE: &str = include_str!("../../../../connector-config/lakehouse.json");
const SINK: &str = include_str!("../../../../connector-config/iceberg-sink.json");
const READER: &str = include_str!("../../../../scripts/lakehouse/ReadTable.java");
/// Begins all of the recipe's names in Kafka.
const PREFIX: &str = "shop-lake";

#[derive(clap::Args)]
pub struct Options {}

pub fn run(_options: &Options) -> Result<()> {
    let plugins = PathBuf::from(from_script("ICEBERG_PLUGINS")?);
    ensure!(
        plugins.is_dir(),
        "Iceberg's sink is not installed; run `scripts/setup.sh lakehouse`"
    );
    let mut pipeline = Pipeline::simulated()?;
    let config = |file: &str| -> Result<Json> {
        Ok(file.replace(PREFIX, &pipeline.name).parse::<Json>()?["config"].take())
    };
    let (source, mut sink) = (config(SOURCE)?, config(SINK)?);
    pipeline.connector.0 = serde_json::from_value(source)?;
    pipeline.point_at_database();
    let warehouse = pipeline.path("warehouse");
    sink["iceberg.catalog.warehouse"] = json!(format!("file://{}", warehouse.display()));
    sink["iceberg.control.commit.interval-ms"] = json!("2000");
    let control = sink["iceberg.control.topic"].as_str().unwrap_or_default();
    pipeline.broker.create_topic(control, 1, &[])?;

    fill_topics(&mut pipeline)?;
    let mut worker = ConnectWorker::builder(&format!("{}-connect", pipeline.name))?
        // Without new records, the sink's task hears of a commit only this often.
        .set("offset.flush.interval.ms", 500)
        .plugins(&plugins)
        .start()?;
    let name = format!("{}-iceberg", pipeline.name);
    worker.put_connector(&name, &sink)?;
    worker.wait_until_running(&name)?;

    let reader = pipeline.path("ReadTable.java");
    fs::write(&reader, READER)?;
    for (table, columns, expected) in expectations() {
        let folder = warehouse.join("shop").join(table);
        let awaited = format!("{} rows in shop.{table}", expected.len());
        integration_tests::wait_for(&awaited, || {
            worker.is_running(&name)?;
            Ok((committed_rows(&folder) >= Some(expected.len())).then_some(()))
        })
        .with_context(|| worker.process.describe())?;
        let (types, rows) = read_table(&plugins, &reader, &warehouse, table)?;
        for (column, wanted) in &columns {
            let found = types[column].as_str().unwrap_or_default();
            ensure!(
                found.starts_with(wanted),
                "{table}.{column} is a {found}, not a {wanted}"
            );
        }
        let cells = |row: &Json| {
            let cells = columns.iter().map(|(column, _)| row[column].clone());
            [row["_cdc"]["op"].clone()]
                .into_iter()
                .chain(cells)
                .collect()
        };
        let rows: Vec<Json> = rows.iter().map(cells).collect();
        println!("shop.{table} {types}");
        rows.iter().for_each(|row| println!("  {row}"));
        ensure!(
            rows == expected,
            "shop.{table} should hold {}",
            Json::from(expected)
        );
    }
    worker.process.kill()?;
    println!("Iceberg's reader finds each event once.");
    Ok(())
}

/// A snapshot, each kind of change, and a new column.
fn fill_topics(pipeline: &mut Pipeline) -> Result<()> {
    for sql in [
        "CREATE TABLE CUSTOMERS (ID INTEGER NOT NULL PRIMARY KEY, NAME VARCHAR(40) NOT NULL, CITY VARCHAR(20))",
        "CREATE TABLE ORDERS (ID BIGINT NOT NULL PRIMARY KEY, TOTAL DECIMAL(31, 2), DUE DATE, PLACED TIMESTAMP(3))",
        "INSERT INTO CUSTOMERS VALUES (1, 'Zoë', 'Oslo'), (2, 'Ng', NULL)",
        "CALL ASNCDC.ADDTABLE('DB2INST1', 'CUSTOMERS')",
        "CALL ASNCDC.ADDTABLE('DB2INST1', 'ORDERS')",
    ] {
        pipeline.execute(sql)?;
    }
    let mut connector = pipeline.start()?;
    for sql in [
        "INSERT INTO ORDERS VALUES (7, 12345678901234567890123456789.01, '2024-02-29', '2024-02-01-10.11.12.345')",
        "UPDATE ORDERS SET TOTAL = -0.05, DUE = NULL",
        "UPDATE CUSTOMERS SET CITY = 'Bergen' WHERE ID = 1",
        "DELETE FROM CUSTOMERS WHERE ID = 2",
    ] {
        pipeline.execute(sql)?;
    }
    pipeline.drain(&mut connector)?;
    pipeline.db2.transaction(&[
        "ALTER TABLE CUSTOMERS ADD COLUMN TIER SMALLINT",
        "ALTER TABLE ASNCDC.CDC_DB2INST1_CUSTOMERS ADD COLUMN TIER SMALLINT",
    ])?;
    pipeline.execute("INSERT INTO CUSTOMERS VALUES (3, 'Ito', 'Kobe', 2)")?;
    pipeline.drain(&mut connector)?;
    connector.terminate()
}

type Columns = Vec<(&'static str, &'static str)>;

/// Each table's columns with their types, and its rows with the operation first.
fn expectations() -> [(&'static str, Columns, Vec<Json>); 2] {
    let placed = "2024-02-01T10:11:12.345Z";
    [
        (
            "customers",
            vec![
                ("ID", "int"),
                ("NAME", "string"),
                ("CITY", "string"),
                ("TIER", "int"),
            ],
            vec![
                json!(["I", 1, "Zoë", "Oslo", null]),
                json!(["I", 2, "Ng", null, null]),
                json!(["U", 1, "Zoë", "Bergen", null]),
                json!(["D", 2, "Ng", null, null]),
                json!(["I", 3, "Ito", "Kobe", 2]),
            ],
        ),
        (
            "orders",
            vec![
                ("ID", "long"),
                ("TOTAL", "decimal"),
                ("DUE", "date"),
                ("PLACED", "timestamp"),
            ],
            vec![
                json!([
                    "I",
                    7,
                    "12345678901234567890123456789.01",
                    "2024-02-29",
                    placed
                ]),
                json!(["U", 7, "-0.05", null, placed]),
            ],
        ),
    ]
}

/// By the table's newest metadata file, which spares a JVM for each look.
fn committed_rows(table: &Path) -> Option<usize> {
    let read = |file: &str| fs::read_to_string(table.join("metadata").join(file)).ok();
    let version = read("version-hint.text")?;
    let metadata: Json = read(&format!("v{}.metadata.json", version.trim()))?
        .parse()
        .ok()?;
    let newest = metadata["snapshots"].as_array()?.last()?;
    newest["summary"]["total-records"].as_str()?.parse().ok()
}

/// The columns' types, and the rows in the order of their records.
fn read_table(
    plugins: &Path,
    reader: &Path,
    warehouse: &Path,
    table: &str,
) -> Result<(Json, Vec<Json>)> {
    let mut java = Process::spawn(
        Command::new("java")
            .args([
                "-XX:+UseSerialGC",
                "-XX:TieredStopAtLevel=1",
                "-Dfile.encoding=UTF-8",
            ])
            .args(["-Dstdout.encoding=UTF-8", "-cp"])
            .args([&plugins.join("iceberg/*"), reader, warehouse])
            .arg(format!("shop.{table}")),
    )?;
    java.expect_exit(0)?;
    let lines: Result<Vec<Json>, _> = java.output().lines().map(str::parse).collect();
    let mut lines = lines?.into_iter();
    let types = lines.next().context("the reader printed nothing")?;
    let mut rows: Vec<_> = lines.collect();
    rows.sort_by_key(|row| row["_cdc"]["offset"].as_i64());
    Ok((types, rows))
}
