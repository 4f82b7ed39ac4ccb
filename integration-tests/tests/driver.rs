//! Values and names through IBM's driver: types, locales, large objects, time-outs and handles.

mod large_objects;

use std::process::Command;

use anyhow::Result;
use db2stream_config::Secret;
use integration_tests::{Broker, Database, Pipeline, Process};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::tables::*;

/// Column type, a constant of it, and its JSON with `decimal.handling.mode=string`.
fn samples() -> Vec<(&'static str, &'static str, Json)> {
    vec![
        ("SMALLINT", "-32768", json!(-32_768)),
        ("BIGINT", "9223372036854775807", json!(i64::MAX)),
        ("REAL", "0.25", json!(0.25)),
        ("DOUBLE", "3.0000000000000004E-1", json!(0.1 + 0.2)),
        (
            "DECIMAL(31,2)",
            "-99999999999999999999999999999.05",
            json!("-99999999999999999999999999999.05"),
        ),
        (
            "DECFLOAT(34)",
            "DECFLOAT('1234567890123456789012345.678998899')",
            json!("1234567890123456789012345.678998899"),
        ),
        ("DECFLOAT(16)", "DECFLOAT('NaN')", json!("NAN")),
        ("CHAR(10)", "'ééééé'", json!("ééééé")),
        ("VARCHAR(40)", "'żółć 日本 😀'", json!("żółć 日本 😀")),
        ("VARCHAR(2 CODEUNITS32)", "'😀😀'", json!("😀😀")),
        ("VARCHAR(5)", "''", json!("")),
        ("GRAPHIC(3)", "G'日本'", json!("日本 ")),
        ("VARGRAPHIC(2)", "G'日本'", json!("日本")),
        ("CHAR(2) FOR BIT DATA", "X'00FF'", json!("AP8=")),
        ("VARBINARY(4)", "BX'00FF'", json!("AP8=")),
        ("BOOLEAN", "TRUE", json!(true)),
        ("TIME", "'24.00.00'", json!(86_400_000)),
        ("DATE", "'0001-01-01'", json!(-719_162)),
        ("TIME", "'23.59.58'", json!(86_398_000)),
        (
            "TIMESTAMP(0)",
            "'2020-01-02-00.00.00'",
            json!(1_577_923_200_000_i64),
        ),
        (
            "TIMESTAMP(6)",
            "'2020-01-01-24.00.00'",
            json!(1_577_923_200_000_000_i64),
        ),
        (
            "TIMESTAMP(12)",
            "'2020-01-02-00.00.00.123456789000'",
            json!(1_577_923_200_123_456_789_i64),
        ),
        ("$S.MONEY", "CAST(-0.5 AS $S.MONEY)", json!("-0.50")),
    ]
}

#[test]
fn every_type_and_its_null_read_the_same_under_every_locale_and_catalog() -> Result<()> {
    for (locale, platform) in [
        ("C", "luw"),
        ("de_DE.UTF-8", "luw"),
        ("de_DE.ISO-8859-1", "luw"),
        ("C.UTF-8", "zos"),
    ] {
        let password = "pä{ss}=wörd";
        let mut database = Database::simulator(["--password", password, "--catalog", platform])?;
        database.settings.password = Secret::new(password);
        let mut pipeline = Pipeline::between(database, Broker::shared()?)?;
        pipeline
            .connector
            .set("db2.platform", platform)
            .set("decimal.handling.mode", "string");
        let mut samples = samples();
        samples.retain(|sample| platform == "luw" || sample.0 != "BOOLEAN");
        let columns: Vec<_> = (0..)
            .zip(&samples)
            .map(|(n, sample)| format!("C{n} {}", sample.0))
            .collect();
        let constants: Vec<_> = samples.iter().map(|sample| sample.1).collect();
        pipeline.execute("CREATE DISTINCT TYPE $S.MONEY AS DECIMAL(9,2) WITH COMPARISONS")?;
        pipeline.captured_table(
            "TYPES",
            &format!("ID INTEGER NOT NULL PRIMARY KEY, {}", columns.join(", ")),
        )?;
        let insert = |pipeline: &mut Pipeline, id: u32| {
            pipeline.execute(&format!(
                "INSERT INTO $S.TYPES VALUES ({id}, {})",
                constants.join(", ")
            ))?;
            pipeline.execute(&format!("INSERT INTO $S.TYPES (ID) VALUES (-{id})"))
        };
        insert(&mut pipeline, 1)?;
        let mut connector = Process::spawn(
            pipeline
                .command("run")?
                .env("LANG", locale)
                .env("LC_ALL", locale),
        )?;
        connector.wait_for_log("streaming from")?;
        insert(&mut pipeline, 2)?;
        pipeline.drain(&mut connector)?;

        let events = pipeline.events("TYPES")?;
        assert_eq!(events.len(), 4);
        for event in events {
            let is_null = event["after"]["ID"].as_i64() < Some(0);
            for (n, (data_type, _, value)) in samples.iter().enumerate() {
                let expected = if is_null { &Json::Null } else { value };
                assert_eq!(
                    event["after"].get(format!("C{n}")),
                    Some(expected),
                    "{data_type} under {locale} on {platform}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn the_zos_catalog_gives_the_same_records_and_the_wrong_platform_is_named() -> Result<()> {
    let mut records = Vec::new();
    for platform in ["luw", "zos"] {
        let mut pipeline = simulated_with(&["--catalog", platform, "--lsn-bytes", "10"])?;
        pipeline
            .connector
            .set("value.converter.schemas.enable", true);
        pipeline.captured_table("T", "A INT NOT NULL, B CHAR(3) NOT NULL DEFAULT 'i''s', C DECIMAL(5,1) DEFAULT 2.5, D CLOB(1M), E TIMESTAMP")?;
        pipeline.execute("CREATE UNIQUE INDEX $S.T_KEY ON $S.T (B, A) INCLUDE (C)")?;
        if platform == "zos" {
            let mut mistaken = pipeline.spawn()?;
            mistaken.expect_exit(1)?;
            assert_one_complaint(&mistaken, &["db2.platform"]);
        }
        pipeline.connector.set("db2.platform", platform);
        let mut connector = pipeline.start()?;
        pipeline.execute("INSERT INTO $S.T (A, D) VALUES (1, 'text')")?;
        pipeline.drain(&mut connector)?;
        let record = &pipeline.records("T")?[0];
        let event = record.value_json()?;
        records.push((
            record.key_json()?,
            event["schema"]["fields"][1]["fields"].clone(),
            event["payload"]["after"].clone(),
        ));
    }
    assert_eq!(records[0].0, json!({"B": "i's", "A": 1}));
    assert_eq!(records[0], records[1]);
    Ok(())
}

#[test]
fn odd_names_stay_names_and_a_short_schema_loses_its_padding() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.connector.set("table.include.list", r"app\..*");
    pipeline.execute(r#"CREATE TABLE "app"."order_lines" ("select" INT NOT NULL PRIMARY KEY, "a""b; --{d}" VARCHAR(9))"#)?;
    pipeline.register("app", "order_lines")?;
    pipeline.execute(r#"INSERT INTO "app"."order_lines" VALUES (1, 'one')"#)?;
    let mut connector = pipeline.start()?;
    pipeline.execute(r#"INSERT INTO "app"."order_lines" VALUES (2, 'two')"#)?;
    pipeline.drain(&mut connector)?;

    let records = pipeline
        .broker
        .read(&format!("{}.app.order_lines", pipeline.name))?;
    let rows: Vec<Json> = records
        .iter()
        .map(|record| Ok(record.value_json()?["after"].clone()))
        .collect::<Result<_>>()?;
    assert_eq!(
        rows,
        [
            json!({"select": 1, "a\"b; --{d}": "one"}),
            json!({"select": 2, "a\"b; --{d}": "two"})
        ]
    );
    Ok(())
}

#[test]
fn a_query_that_overruns_its_time_is_tried_again() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline
        .connector
        .set("database.query.timeout.ms", 1000)
        .set("retriable.restart.connector.wait.ms", 10);
    pipeline.execute("CALL SIM.SLOW('%IBMSNAP_OPERATION%', 1, 600000)")?;
    let connector = expect_snapshot_and_change(&mut pipeline)?;
    assert_one_complaint(&connector, &["database.query.timeout.ms"]);
    Ok(())
}

#[test]
fn a_signal_row_that_the_driver_writes_again_is_no_fault() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    pipeline.execute(
        "CREATE TABLE $S.SIGNALS (ID VARCHAR(42) NOT NULL PRIMARY KEY, TYPE VARCHAR(4), DATA VARCHAR(9))",
    )?;
    let id = db2stream_model::TableId::new(&pipeline.schema, "SIGNALS");
    let connection = &mut pipeline.db2.connection;
    let table = db2stream_db2::catalog::table(connection, &id)?.expect("it was just created");
    for _ in 0..2 {
        connection.insert_signal(&table, ["one", "log", "{}"])?;
    }
    let refused = connection.insert_signal(&table, ["two", "too long a type", "{}"]);
    assert_mentions(&refused.unwrap_err().to_string(), &["22001"]);
    assert_eq!(pipeline.db2.query("SELECT ID FROM $S.SIGNALS")?, [["one"]]);
    Ok(())
}

#[test]
fn a_shutdown_cancels_the_running_query() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.SLOW('%IBMSNAP_OPERATION%', 1, 600000)")?;
    open_account(&mut pipeline, 2)?;
    connector.wait_for("the slow query", |_| {
        Ok((executions(&mut pipeline, "%IBMSNAP_OPERATION%")? > 0).then_some(()))
    })?;
    connector.terminate()?;
    // A query that was not cancelled would have been abandoned, with a warning.
    assert_eq!(connector.complaints(), [""; 0]);
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    Ok(())
}

#[test]
fn more_tables_than_a_connection_has_statement_handles() -> Result<()> {
    const TABLES: usize = 1400;
    let mut pipeline = Pipeline::simulated()?;
    let create = (0..TABLES).flat_map(|n| {
        [
            format!("CREATE TABLE $S.T{n} (ID INT)"),
            format!("CALL ASNCDC.ADDTABLE('$S', 'T{n}')"),
        ]
    });
    pipeline.db2.transaction(&create.collect::<Vec<_>>())?;
    pipeline.db2.transaction(
        &(0..TABLES)
            .map(|n| format!("INSERT INTO $S.T{n} VALUES ({n})"))
            .collect::<Vec<_>>(),
    )?;
    let mut tail =
        Process::spawn(
            pipeline
                .command("tail")?
                .args(["--from", "head", "--until-idle"]),
        )?;
    tail.expect_exit(0)?;
    let topics: Vec<Json> = tail
        .output()
        .lines()
        .map(|line| Ok(serde_json::from_str::<Json>(line)?["topic"].take()))
        .collect::<Result<_>>()?;
    assert_eq!(
        topics,
        (0..TABLES)
            .map(|n| pipeline.topic(&format!("T{n}")))
            .collect::<Vec<_>>()
    );
    Ok(())
}

#[test]
fn a_server_that_stops_answering_is_named_and_waited_for() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("database.query.timeout.ms", 1000);
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    pipeline.database.signal(Signal::STOP)?;
    let complaint = wait_for_complaint(&mut connector, "Db2 has not answered");
    pipeline.database.signal(Signal::CONT)?;
    complaint?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    Ok(())
}

#[test]
fn a_certificate_for_another_host_is_refused_until_that_check_is_turned_off() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [certificate, key] =
        ["other.pem", "other.key"].map(|file| folder.path().join(file).display().to_string());
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=db.example -addext subjectAltName=DNS:db.example";
    let mut openssl = Command::new("openssl");
    openssl
        .args(request.split(' '))
        .args(["-out", &certificate, "-keyout", &key]);
    Process::spawn(&mut openssl)?.expect_exit(0)?;
    let mut database = Database::simulator(["--tls-cert", &certificate, "--tls-key", &key])?;
    let keywords = [("Security", "SSL"), ("SSLClientHostnameValidation", "OFF")];
    database.settings.keywords = keywords
        .map(|(keyword, value)| (keyword.into(), value.into()))
        .into();
    database.settings.trusted_certificates = Some(std::fs::read_to_string(&certificate)?);
    let mut pipeline = with_accounts(Pipeline::between(database, Broker::shared()?)?)?;
    pipeline
        .connector
        .set("database.sslConnection", true)
        .set("database.sslCertLocation", &certificate);
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(
        &connector,
        &["SQL20576N", "database.sslClientHostnameValidation"],
    );

    pipeline
        .connector
        .set("database.sslClientHostnameValidation", "OFF");
    expect_snapshot_and_change(&mut pipeline).map(drop)
}

#[test]
fn the_first_error_of_a_snapshot_is_the_one_reported() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline
        .connector
        .set("snapshot.isolation.mode", "exclusive");
    pipeline.execute("CALL SIM.FAIL('SELECT %\"BALANCE\"%\"ACCOUNTS\" %', 1000, -551, '42501')")?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &[ACCOUNTS, "SQL0551N", "grant"]);
    Ok(())
}

#[test]
fn a_driver_with_wide_lengths_is_refused() -> Result<()> {
    const OTHERS: &str = "FreeHandle GetDiagRec SetEnvAttr SetConnectAttr SetStmtAttr DriverConnect Disconnect EndTran \
        BindParameter Prepare ExecDirect Execute FreeStmt RowCount NumResultCols DescribeCol BindCol Fetch GetData GetInfo Cancel";
    let pipeline = Pipeline::simulated()?;
    let mut source = "short SQLAllocHandle(short kind, void *parent, void **out) { *out = (void *)1; return 0; }\n".to_owned();
    source.extend(
        OTHERS
            .split(' ')
            .map(|name| format!("short SQL{name}(void) {{ return -1; }}\n")),
    );
    std::fs::create_dir(pipeline.path("lib"))?;
    std::fs::write(pipeline.path("wide.c"), source)?;
    let mut compile = Command::new("cc");
    compile.current_dir(pipeline.path("")).args([
        "-shared",
        "-fPIC",
        "-o",
        "lib/libdb2.so",
        "wide.c",
    ]);
    Process::spawn(&mut compile)?.expect_exit(0)?;

    let mut connector = Process::spawn(
        pipeline
            .command("run")?
            .env("IBM_DB_HOME", pipeline.path("")),
    )?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &["64-bit SQLLEN", "db2stream driver install"]);
    Ok(())
}

#[test]
fn the_drivers_files_for_other_programs_change_nothing_or_are_refused() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    let samples = samples();
    let samples = samples.iter().filter(|sample| !sample.0.starts_with('$'));
    let columns = (0..)
        .zip(samples.clone())
        .map(|(n, it)| format!("C{n} {}", it.0));
    pipeline.captured_table("TYPES", &Vec::from_iter(columns).join(", "))?;
    let constants = Vec::from_iter(samples.clone().map(|sample| sample.1)).join(", ");
    pipeline.execute(&format!("INSERT INTO $S.TYPES VALUES ({constants})"))?;
    (pipeline.connector)
        .set("decimal.handling.mode", "string")
        .set("include.schema.changes", false);
    let tail = |variable: &str, file: &str, text: &str, code| -> Result<Process> {
        let folder = pipeline.path(variable);
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join(file), text)?;
        let mut command = pipeline.command("tail")?;
        let mut tail = Process::spawn(command.arg("--until-idle").env(variable, folder))?;
        tail.expect_exit(code).map(|()| tail)
    };
    let ini = |lines: &str, code| {
        tail(
            "DB2CLIINIPATH",
            "db2cli.ini",
            &format!("[COMMON]\n{lines}\n"),
            code,
        )
    };
    let cfg = |section: &str, parameters: &[(&str, &str)], code| {
        let line = |(name, value): &(&str, &str)| {
            format!("<parameter name=\"{name}\" value=\"{value}\"/>\n")
        };
        let lines = section.replace("LINES", &String::from_iter(parameters.iter().map(line)));
        let text =
            format!("<configuration>\n<parameters>\n{lines}</parameters>\n</configuration>\n");
        tail("DB2DSDRIVER_CFG_PATH", "db2dsdriver.cfg", &text, code)
    };

    let keywords = "MapDateDescribe=1\nMapTimeDescribe=1\nMapTimestampDescribe=1\nBitData=0\n\
        MapDecimalFloatDescribe=1\nNoMultiByteToGraphicConv=1\nMaxConn=1\nConnectType=2";
    let parameters = [
        ("DateDefaultDescribeMapping", "1"),
        ("MapTimestampDescribe", "1"),
        ("DisableBinaryDataSupport", "true"),
    ];
    for tail in [ini(keywords, 0)?, cfg("LINES", &parameters, 0)?] {
        let record: Json = tail.output().lines().next().unwrap_or_default().parse()?;
        let event: Json = record["value"].as_str().unwrap_or_default().parse()?;
        for (n, (data_type, _, value)) in samples.clone().enumerate() {
            assert_eq!(event["after"][format!("C{n}")], *value, "{data_type}");
        }
    }
    let past = [("CURRENT TEMPORAL SYSTEM_TIME", "'2020-01-01'")];
    let refused = cfg("<specialregisters>\nLINES</specialregisters>\n", &past, 1)?;
    assert_mentions(&refused.log(), &[past[0].0, "DB2DSDRIVER_CFG_PATH"]);
    for line in ["CurrentRefreshAge=ANY", "CurrentSchema=OTHER"] {
        assert_mentions(&ini(line, 1)?.log(), &["db2cli.ini"]);
    }
    Ok(())
}
