//! `db2stream setup-sql`: its output is fed to the simulator, and the connector then captures.

use anyhow::Result;
use db2stream_model::TableId;
use integration_tests::{Broker, Database, Pipeline, Process};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::doctor::{assert_only_reads, diagnose};

/// Has the connector log in as a user who has not been granted anything.
pub fn as_new_user(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.execute("CALL SIM.ADD_USER('READER', 'secret')")?;
    (pipeline.connector.set("database.user", "reader")).set("database.password", "secret");
    Ok(())
}

fn script(pipeline: &Pipeline, arguments: &[&str]) -> Result<String> {
    let mut process = Process::spawn(pipeline.command("setup-sql")?.args(arguments))?;
    process.expect_exit(0)?;
    Ok(process.output())
}

/// Splits at the semicolons outside quotes and comments.
pub fn statements(script: &str) -> Vec<String> {
    let (mut all, mut open, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = script.chars().peekable();
    while let Some(c) = characters.next() {
        match (c, quote) {
            ('-', None) if characters.peek() == Some(&'-') => _ = characters.find(|&c| c == '\n'),
            (';', None) => all.push(std::mem::take(&mut open).trim().to_owned()),
            _ => open.push(c),
        }
        if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
    }
    assert_eq!(open.trim(), "", "{script}");
    all
}

/// Runs the script as `db2 -tvf` does, and returns the statements that failed.
fn feed(pipeline: &mut Pipeline, script: &str) -> Vec<String> {
    let failures = statements(script).into_iter().filter_map(|statement| {
        let fault = pipeline.db2.connection.execute(&statement, &[]).err()?;
        Some(format!("{statement}: {fault}"))
    });
    failures.collect()
}

fn set_up(pipeline: &mut Pipeline) -> Result<String> {
    let script = script(pipeline, &[])?;
    assert_eq!(feed(pipeline, &script), [""; 0], "{script}");
    Ok(script)
}

pub fn with_plain_accounts(mut pipeline: Pipeline) -> Result<Pipeline> {
    pipeline.execute(
        "CREATE TABLE $S.ACCOUNTS (ID INTEGER NOT NULL PRIMARY KEY, BALANCE BIGINT NOT NULL)",
    )?;
    open_account(&mut pipeline, 1)?;
    as_new_user(&mut pipeline)?;
    Ok(pipeline)
}

fn control_rows(pipeline: &mut Pipeline) -> Result<Vec<Vec<Json>>> {
    pipeline.db2.query(
        "VALUES ((SELECT COUNT(*) FROM ASNCDC.IBMSNAP_REGISTER WHERE GLOBAL_RECORD = 'N' AND STATE = 'A'),
           (SELECT COUNT(*) FROM ASNCDC.IBMSNAP_PRUNCNTL), (SELECT COUNT(*) FROM ASNCDC.IBMSNAP_PRUNE_SET),
           (SELECT COUNT(*) FROM ASNCDC.IBMSNAP_SIGNAL))",
    )
}

#[test]
fn a_user_with_only_the_printed_grants_captures_on_either_platform() -> Result<()> {
    for (platform, flags, reinit) in [
        (
            "LUW",
            vec![],
            "asnccmd capture_server=TESTDB capture_schema=ASNCDC reinit",
        ),
        (
            "ZOS",
            vec!["--catalog", "zos", "--lsn-bytes", "10"],
            ",REINIT",
        ),
    ] {
        let pipeline = Pipeline::between(Database::simulator(flags)?, Broker::shared()?)?;
        let mut pipeline = with_plain_accounts(pipeline)?;
        pipeline.connector.set("db2.platform", platform);
        pipeline.execute("CREATE TABLE $S.NOTES (ID INTEGER NOT NULL PRIMARY KEY, BODY CLOB(1M), SEEN INTEGER IMPLICITLY HIDDEN)")?;
        pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
        let script = script(&pipeline, &[])?;
        assert_only_reads(&mut pipeline)?;
        assert_mentions(
            &script,
            &[
                "DATA CAPTURE CHANGES",
                "CREATE UNIQUE INDEX",
                "'CAPSTART'",
                reinit,
            ],
        );
        assert!(
            !script.contains("CALL ") && !script.contains("secret"),
            "{script}"
        );
        let is_modest = |grant: &String| {
            grant.starts_with("GRANT SELECT ON TABLE") || grant.starts_with("GRANT CONNECT")
        };
        assert!(
            statements(&script)
                .iter()
                .filter(|it| it.starts_with("GRANT"))
                .all(is_modest),
            "{script}"
        );
        assert_eq!(feed(&mut pipeline, &script), [""; 0]);

        let mut connector = pipeline.start()?;
        open_account(&mut pipeline, 2)?;
        pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 7 WHERE ID = 1")?;
        pipeline.execute("INSERT INTO $S.NOTES (ID, BODY, SEEN) VALUES (1, 'long', 5)")?;
        pipeline.drain(&mut connector)?;
        connector.terminate()?;
        assert_eq!(connector.complaints(), [""; 0]);
        assert_eq!(story(&pipeline)?, ["r1", "c2", "u1"]);
        assert_eq!(pipeline.events(ACCOUNTS)?[2]["before"]["BALANCE"], 100);
        assert_eq!(
            pipeline.events("NOTES")?[0]["after"],
            json!({"ID": 1, "BODY": "long", "SEEN": 5})
        );
    }
    Ok(())
}

#[test]
fn a_second_run_changes_nothing_and_a_second_printing_has_only_what_is_missing() -> Result<()> {
    let mut pipeline = with_plain_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("OLD", "ID INTEGER NOT NULL PRIMARY KEY")?;
    let first = set_up(&mut pipeline)?;
    assert_mentions(&first, &["may not read IBMSNAP_REGISTER"]);
    // The table that was registered keeps its one row of each kind, and gets no signal.
    let rows = [[2, 2, 1, 1]];
    assert_eq!(control_rows(&mut pipeline)?, rows);
    let failures = feed(&mut pipeline, &first);
    assert!(
        failures.len() == 2 && failures.iter().all(|it| it.starts_with("CREATE ")),
        "{failures:?}"
    );
    assert_eq!(control_rows(&mut pipeline)?, rows);

    pipeline.execute("ALTER TABLE $S.OLD ADD COLUMN NEW DATE")?;
    let mut second = statements(&set_up(&mut pipeline)?);
    second.retain(|statement| !statement.starts_with("GRANT") && statement != "COMMIT");
    let addition = format!(
        r#"ALTER TABLE "ASNCDC"."CDC_{}_OLD" ADD COLUMN "NEW" DATE"#,
        pipeline.schema
    );
    assert_eq!(second, [addition]);
    Ok(())
}

#[test]
fn odd_names_stay_names() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    as_new_user(&mut pipeline)?;
    let long = "é".repeat(64);
    let tables = [
        ("app", "it's \"odd\"; --"),
        ("app", "two\nDROP TABLE KEEP;\nlines"),
        ("app", &long),
        ("app", "b_c"),
        ("app_b", "c"),
    ];
    let tables = tables.map(|(schema, name)| db2stream_db2::qualified(&TableId::new(schema, name)));
    for table in &tables {
        pipeline.execute(&format!(
            r#"CREATE TABLE {table} ("select ""me""" INTEGER NOT NULL PRIMARY KEY)"#
        ))?;
    }
    // Kafka would take two of these tables' topics for one.
    let topic = pipeline.topic("ALL");
    pipeline
        .connector
        .set("table.include.list", "(?s)app.*")
        .set("transforms", "one")
        .set(
            "transforms.one.type",
            "org.apache.kafka.connect.transforms.RegexRouter",
        )
        .set("transforms.one.regex", r".*\.app.*")
        .set("transforms.one.replacement", topic);
    let script = set_up(&mut pipeline)?;
    assert!(
        statements(&script).iter().all(|it| !it.starts_with("DROP")),
        "{script}"
    );
    let mut connector = pipeline.start()?;
    for (id, table) in tables.iter().enumerate() {
        pipeline.execute(&format!("INSERT INTO {table} VALUES ({id})"))?;
    }
    pipeline.drain(&mut connector)?;
    let events = pipeline.events("ALL")?;
    let ids: Vec<_> = events
        .iter()
        .map(|event| event["after"]["select \"me\""].as_i64())
        .collect();
    assert_eq!(ids, [0, 1, 2, 3, 4].map(Some));
    Ok(())
}

#[test]
fn an_odd_capture_schema_is_one_word_of_the_reinit_command() -> Result<()> {
    let mut pipeline = with_plain_accounts(Pipeline::simulated()?)?;
    let mut refused = Process::spawn(
        pipeline
            .command("setup-sql")?
            .args(["--set", "cdc.control.schema=ASN"]),
    )?;
    refused.expect_exit(1)?;
    assert_one_complaint(&refused, &["schema ASN has no IBMSNAP_REGISTER", "asnclp"]);
    assert_eq!(refused.output(), "");

    pipeline
        .execute(r#"CREATE TABLE "it's $odd".IBMSNAP_REGISTER LIKE ASNCDC.IBMSNAP_REGISTER"#)?;
    pipeline
        .connector
        .set("cdc.control.schema", r#""it's $odd""#);
    let command = r#"--   asnccmd capture_server=TESTDB capture_schema='"it'\''s $odd"' reinit"#;
    assert_mentions(&script(&pipeline, &[])?, &[command]);
    Ok(())
}

#[test]
fn a_dba_prepares_pruning_and_signals_for_a_user_who_cannot_log_in_yet() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    as_new_user(&mut pipeline)?;
    pipeline.execute("REVOKE CONNECT ON DATABASE FROM PUBLIC")?;
    for (key, value) in [
        ("ind", "true"),
        ("set.name", "SET001"),
        ("apply.qual", "KAFKAQUAL"),
        ("target.server", "KAFKA"),
        ("min.interval.ms", "1"),
    ] {
        pipeline
            .connector
            .set(&format!("update.capture.table.prune.{key}"), value);
    }
    let signals = format!("{}.SIGNALS", pipeline.schema);
    pipeline.connector.set("signal.data.collection", signals);
    pipeline.connector.set(
        "incremental.snapshot.watermarking.strategy",
        "insert_delete",
    );
    let mut refused = Process::spawn(&mut pipeline.command("setup-sql")?)?;
    refused.expect_exit(1)?;
    assert_one_complaint(&refused, &["SQL1060N", "--grantee"]);

    let login = [
        "--set",
        "database.user=db2inst1",
        "--set",
        "database.password=example",
        "--grantee",
        "reader",
    ];
    let script = script(&pipeline, &login)?;
    assert_eq!(feed(&mut pipeline, &script), [""; 0]);
    assert_eq!(diagnose(&pipeline, &[], 0)?.findings(), [] as [Json; 0]);

    let mut connector = pipeline.start()?;
    let request = format!(
        r#"{{"data-collections": ["{}.ACCOUNTS"]}}"#,
        pipeline.schema
    );
    pipeline.execute(&format!(
        "INSERT INTO $S.SIGNALS VALUES ('1', 'execute-snapshot', '{request}')"
    ))?;
    connector.wait_for("the incremental snapshot", |_| {
        Ok((story(&pipeline)? == ["r1", "r1"]).then_some(()))
    })?;
    open_account(&mut pipeline, 2)?;
    connector.wait_for("pruning behind the connector", |_| {
        pipeline.execute("CALL SIM.PRUNE()")?;
        let old = pipeline
            .db2
            .query("SELECT ID FROM ASNCDC.CDC_$S_ACCOUNTS WHERE ID = 1")?;
        Ok(old.is_empty().then_some(()))
    })?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn a_connector_file_alone_draws_no_warning_about_kafka() -> Result<()> {
    let pipeline = with_plain_accounts(Pipeline::simulated()?)?;
    let (mut keys, file) = (pipeline.connector.clone(), pipeline.path("alone.json"));
    keys.0.remove("name");
    keys.set("database.cdcschema", "ASN");
    std::fs::write(&file, serde_json::to_string(&keys.0)?)?;
    let mut process = Process::spawn(
        integration_tests::program("db2stream")?
            .arg("setup-sql")
            .arg(&file),
    )?;
    process.expect_exit(0)?;
    assert_one_complaint(&process, &["database.cdcschema"]);
    let mut command = integration_tests::program("db2stream")?;
    command
        .arg("setup-sql")
        .arg(&file)
        .arg("--set=database.password=");
    Process::spawn(&mut command)?.wait_for_log("most likely want one")?;
    Ok(())
}
