//! The checks of Db2.

use anyhow::Result;
use integration_tests::{Broker, Database, Pipeline, Process};
use serde_json::{Value as Json, json};

use super::{apply, diagnose};
use crate::common::*;
use crate::setup_sql::as_new_user;

const KEYED: &str = "ID INTEGER NOT NULL PRIMARY KEY, NOTE VARCHAR(10)";

/// Applies every remedy, and again for what that brings to light, until nothing is found.
fn apply_all(pipeline: &mut Pipeline, mut findings: Vec<Json>) -> Result<()> {
    for _ in 0..3 {
        findings
            .iter()
            .try_for_each(|finding| apply(pipeline, finding))?;
        findings = diagnose(pipeline, &[], 0)?.findings();
        if findings.is_empty() {
            break;
        }
    }
    assert_eq!(findings, [] as [Json; 0]);
    Ok(())
}

fn register(pipeline: &mut Pipeline, table: &str, change: &str) -> Result<()> {
    pipeline.execute(&format!(
        "UPDATE ASNCDC.IBMSNAP_REGISTER SET {change} WHERE SOURCE_TABLE = '{table}'"
    ))
}

#[test]
fn each_problem_of_a_table_is_found_and_its_remedy_makes_changes_flow() -> Result<()> {
    for (platform, flags) in [
        ("LUW", vec![]),
        ("ZOS", vec!["--catalog", "zos", "--lsn-bytes", "10"]),
    ] {
        let mut pipeline = Pipeline::between(Database::simulator(flags)?, Broker::shared()?)?;
        pipeline.connector.set("db2.platform", platform);
        let problems = [
            ("NEW", "registration", "not registered"),
            ("IDLE", "registration", "inactive"),
            ("STOPPED", "registration", "ASN0011E"),
            ("NO_CD", "registration", "CD table does not exist"),
            ("UNLOGGED", "data-capture", "lacks DATA CAPTURE CHANGES"),
            ("U_ROWS", "key", "without the old key"),
            ("SHORT", "columns", "lacks the column"),
            ("NARROW", "columns", "cannot hold every value"),
            ("STRICT", "columns", "NOT NULL"),
            ("NO_INDEX", "columns", "no unique index"),
        ];
        pipeline.execute(&format!("CREATE TABLE $S.NEW ({KEYED})"))?;
        for (table, ..) in &problems[1..] {
            pipeline.captured_table(table, KEYED)?;
        }
        register(&mut pipeline, "IDLE", "STATE = 'I'")?;
        register(
            &mut pipeline,
            "STOPPED",
            "STATE = 'S', STATE_INFO = 'ASN0011E'",
        )?;
        register(&mut pipeline, "U_ROWS", "CHG_UPD_TO_DEL_INS = 'N'")?;
        for sql in [
            "DROP TABLE ASNCDC.CDC_$S_NO_CD",
            "ALTER TABLE $S.UNLOGGED DATA CAPTURE NONE",
            "ALTER TABLE ASNCDC.CDC_$S_SHORT DROP COLUMN NOTE",
            "ALTER TABLE $S.NARROW ALTER COLUMN NOTE SET DATA TYPE VARCHAR(99)",
            "ALTER TABLE ASNCDC.CDC_$S_STRICT ALTER COLUMN NOTE SET NOT NULL",
            "DROP INDEX ASNCDC.IXCDC_$S_NO_INDEX",
        ] {
            pipeline.execute(sql)?;
        }
        let found = diagnose(&pipeline, &[], 0)?;
        for (table, check, words) in problems {
            let subjects = &found.expect("warning", check, &[words, table])["subjects"];
            assert_eq!(subjects.as_array().map(Vec::len), Some(1), "{subjects}");
        }
        found.expect(
            "warning",
            "pruning",
            &[
                "not pruned behind",
                "Debezium up to 3.6",
                "update.capture.table.prune.ind",
            ],
        );
        apply_all(&mut pipeline, found.findings())?;

        let mut connector = pipeline.start()?;
        for (table, ..) in problems {
            pipeline.execute(&format!("INSERT INTO $S.{table} VALUES (1, '{table}')"))?;
        }
        pipeline.drain(&mut connector)?;
        assert_eq!(connector.complaints(), [""; 0]);
        for (table, ..) in problems {
            assert_eq!(pipeline.events(table)?[0]["after"]["NOTE"], table);
        }
    }
    Ok(())
}

#[test]
fn privileges_are_found_from_the_login_to_the_last_write() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table(
        "SIGNALS",
        "ID VARCHAR(42) NOT NULL PRIMARY KEY, TYPE VARCHAR(32), DATA VARCHAR(2048)",
    )?;
    let signals = format!("{}.SIGNALS", pipeline.schema);
    pipeline.connector.set("signal.data.collection", signals);
    let pruning = diagnose(&pipeline, &[], 0)?.expect("warning", "pruning", &[]);
    apply(&mut pipeline, &pruning)?;
    as_new_user(&mut pipeline)?;
    pipeline.execute("REVOKE CONNECT ON DATABASE FROM PUBLIC")?;

    let found = diagnose(&pipeline, &[], 1)?;
    assert_eq!(
        [found.status("capture"), found.status("kafka")],
        ["skipped", "ok"]
    );
    apply(
        &mut pipeline,
        &found.expect("error", "login", &["GRANT CONNECT"]),
    )?;

    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("error", "privileges", &["cannot start", "IBMSNAP_REGISTER"]);
    found.expect("error", "privileges", &["snapshot cannot read", "ACCOUNTS"]);
    for words in [
        "IBMSNAP_UOW",
        "IBMSNAP_RESTART",
        "IBMSNAP_PRUNCNTL",
        "GRANT INSERT",
        "GRANT UPDATE (SYNCHPOINT",
    ] {
        found.expect("warning", "privileges", &[words]);
    }
    assert_eq!(
        [found.status("registration"), found.status("key")],
        ["skipped", "ok"]
    );
    found
        .findings()
        .iter()
        .try_for_each(|finding| apply(&mut pipeline, finding))?;

    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("error", "privileges", &["changes cannot be read", "CDC_"]);
    apply_all(&mut pipeline, found.findings())?;
    assert_eq!(
        expect_snapshot_and_change(&mut pipeline)?.complaints(),
        [""; 0]
    );
    Ok(())
}

#[test]
fn a_capture_that_stands_still_or_is_looked_for_in_the_wrong_schema_is_an_error() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("cdc.control.schema", "ASN");
    let wrong = diagnose(&pipeline, &[], 1)?.expect("error", "capture", &["no IBMSNAP_REGISTER"]);
    apply(&mut pipeline, &wrong)?;
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("capture"), "ok");

    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    pipeline.execute("INSERT INTO ASNCDC.IBMSNAP_CAPTRACE VALUES ('ERROR', CURRENT TIMESTAMP, 'ASN0005E The log is gone.')")?;
    for (seconds, severity, code) in [(20, "warning", 0), (600, "error", 1)] {
        let sql = format!(
            "UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = CURRENT TIMESTAMP - {seconds} SECONDS WHERE GLOBAL_RECORD = 'Y'"
        );
        pipeline.execute(&sql)?;
        diagnose(&pipeline, &[], code)?.expect(
            severity,
            "capture",
            &["stopped or behind", "ASN0005E", "asncap "],
        );
    }
    Ok(())
}

#[test]
fn a_gap_is_an_error_exactly_when_it_stops_the_connector() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.run_to_end()?;
    open_account(&mut pipeline, 2)?;
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("offset"), "ok");
    let bound = hex::encode(pipeline.db2.synchpoint("ASNCDC")?.as_bytes());
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION(X'{bound}')"))?;

    let gap =
        diagnose(&pipeline, &[], 1)?.expect("error", "offset", &["CD_OLD_SYNCHPOINT", "ACCOUNTS"]);
    let mut stopped = pipeline.spawn()?;
    stopped.expect_exit(1)?;
    assert_mentions(
        &stopped.log(),
        &[gap["message"].as_str().unwrap_or("a message")],
    );
    for setting in ["snapshot.mode=always", "quarantine.enabled=true"] {
        diagnose(&pipeline, &["--set", setting], 0)?.expect("warning", "offset", &["gap"]);
    }

    apply(&mut pipeline, &gap)?;
    diagnose(&pipeline, &[], 0)?.expect("warning", "offset", &["goes on, and repairs"]);
    pipeline.run_to_end()?;
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("offset"), "ok");
    Ok(())
}

#[test]
fn a_first_start_is_judged_by_its_start_position() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let early = pipeline.db2.synchpoint("ASNCDC")?;
    pipeline.connector.set("start.position", early);
    open_account(&mut pipeline, 2)?;
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("offset"), "ok");
    pipeline.execute("CALL SIM.COLD_START()")?;
    diagnose(&pipeline, &[], 1)?.expect("error", "offset", &["no longer retained", "earliest"]);
    pipeline.connector.0.remove("start.position");
    diagnose(&pipeline, &["--set", "snapshot.mode=recovery"], 1)?.expect(
        "error",
        "offset",
        &["there is none"],
    );
    Ok(())
}

#[test]
fn failing_tables_hide_no_others_and_a_quarantined_one_is_named() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    for table in ["A", "B"] {
        pipeline.captured_table(table, KEYED)?;
        pipeline.execute(&format!("ALTER TABLE ASNCDC.CDC_$S_{table} DROP COLUMN ID"))?;
    }
    pipeline.captured_table("HEAP", "NOTE VARCHAR(10)")?;
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("warning", "key", &["no key", "HEAP", "message.key.columns"]);
    let errors = ["_A,", "_B,"]
        .map(|table| found.expect("error", "columns", &["lacks the key column", table]));
    pipeline.spawn()?.expect_exit(1)?;

    pipeline.connector.set("quarantine.enabled", true);
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, ".B is in quarantine")?;
    connector.terminate()?;
    let found = diagnose(&pipeline, &[], 0)?;
    found.expect("warning", "columns", &["would go into quarantine"]);
    found.expect("warning", "offset", &["quarantined at", "_B,"]);
    errors
        .iter()
        .try_for_each(|error| apply(&mut pipeline, error))?;
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("columns"), "ok");
    Ok(())
}

#[test]
fn idle_patterns_and_refused_statements_are_named() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("OTHER", KEYED)?;
    let [accounts, other] = [ACCOUNTS, "OTHER"].map(|table| format!("{}.{table}", pipeline.schema));
    let idle = [
        ("table.include.list", format!("{accounts},{other},NO.TABLE")),
        ("schema.exclude.list", "NO_SCHEMA".into()),
        ("column.exclude.list", "NO.SUCH.COLUMN".into()),
        ("column.mask.with.3.chars", "NO.SUCH.SECRET".into()),
        ("message.key.columns", "NO.KEY:ID".into()),
        (
            "snapshot.include.collection.list",
            format!("{accounts},NO.SNAPSHOT"),
        ),
        ("targets.copy.table.include.list", "NO.TARGET".into()),
    ];
    for (key, value) in &idle {
        pipeline.connector.set(key, value);
    }
    (pipeline.connector.set("targets", "copy")).set("targets.copy.topic.prefix", "copy");
    (pipeline.connector.set("heartbeat.interval.ms", 1000))
        .set("heartbeat.action.query", "DELETE FROM NOWHERE");
    let found = diagnose(&pipeline, &[], 0)?;
    for (key, _) in idle {
        let subjects = &found.expect("warning", "patterns", &[&format!("of {key} ")])["subjects"];
        assert!(
            subjects[0].as_str().is_some_and(|it| it.contains("NO")) && subjects[1].is_null(),
            "{subjects}"
        );
    }
    found.expect(
        "warning",
        "statements",
        &["heartbeat.action.query", "SQL0204N"],
    );

    let select = format!("snapshot.select.statement.overrides.{accounts}");
    (pipeline
        .connector
        .set("snapshot.select.statement.overrides", &accounts))
    .set(&select, format!("SELECT NOPE FROM {accounts}"));
    (pipeline.connector.set("row.filter.tables", &other))
        .set(&format!("row.filter.tables.{other}"), "COLOUR = 'red'");
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("error", "statements", &[&select, "NOPE"]);
    found.expect("error", "statements", &["row.filter.tables.", "COLOUR"]);

    pipeline
        .connector
        .0
        .retain(|key, _| !key.starts_with("row.filter"));
    (pipeline.connector.set("row.filter.tables", "NO.TABLE"))
        .set("row.filter.tables.NO.TABLE", "ID > 0");
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("error", "patterns", &["filters NO.TABLE"]);
    assert_eq!(found.status("registration"), "ok");
    Ok(())
}

#[test]
fn a_subscriber_that_prunes_ahead_or_holds_up_the_pruning_is_named() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let position = hex::encode(pipeline.db2.synchpoint("ASNCDC")?.as_bytes());
    register(
        &mut pipeline,
        ACCOUNTS,
        &format!("CD_OLD_SYNCHPOINT = X'{:032}'", 0),
    )?;
    pipeline.execute("UPDATE ASNCDC.IBMSNAP_PRUNCNTL SET PHYS_CHANGE_TABLE = 'CDC_$S_ACCOUNTS'")?;
    pipeline.execute(&format!("INSERT INTO ASNCDC.IBMSNAP_PRUNE_SET VALUES ('KAFKA', 'KAFKAQUAL', 'SET001', NULL, X'{position}')"))?;
    (2..=3).try_for_each(|id| open_account(&mut pipeline, id))?;
    let found = diagnose(&pipeline, &["--cd-rows", "3"], 0)?;
    found.expect(
        "warning",
        "pruning",
        &["3 rows or more", "KAFKA/KAFKAQUAL/SET001"],
    );
    apply(
        &mut pipeline,
        &found.expect("warning", "pruning", &["does not wait for this connector"]),
    )?;
    assert_eq!(
        diagnose(&pipeline, &["--cd-rows", "4"], 0)?.status("pruning"),
        "ok"
    );
    Ok(())
}

#[test]
fn many_tables_cost_a_few_statements_each_and_make_one_finding() -> Result<()> {
    let tables = std::env::var("DOCTOR_TABLES").map_or(Ok(60), |count| count.parse())?;
    let mut pipeline = Pipeline::simulated()?;
    for number in 0..tables {
        pipeline.captured_table(&format!("T{number}"), KEYED)?;
    }
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let started = std::time::Instant::now();
    let found = diagnose(&pipeline, &[], 0)?;
    println!("doctor took {:?} for {tables} tables", started.elapsed());
    let statements = pipeline
        .db2
        .query("SELECT SUM(EXECUTIONS) FROM SIM.STATEMENTS")?;
    assert!(
        statements[0][0]
            .as_u64()
            .is_some_and(|count| count <= 9 * tables + 40),
        "{statements:?}"
    );
    let subjects: Vec<_> = found
        .findings()
        .iter()
        .map(|it| json!(it["subjects"].as_array().map(Vec::len)))
        .collect();
    assert_eq!(subjects, [tables]);

    let mut text = Process::spawn(pipeline.command("doctor")?.args(["--timeout", "60"]))?;
    text.expect_exit(0)?;
    assert_mentions(
        &text.output(),
        &[&format!("and {} more.", tables - 10), "which --sql prints"],
    );
    Ok(())
}

#[test]
fn a_view_is_checked_through_the_table_beneath_it() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    for sql in [
        "CREATE VIEW $S.RICH AS SELECT ID FROM $S.ACCOUNTS WHERE BALANCE >= 100",
        "CREATE VIEW ASNCDC.RICH1 AS SELECT IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ, IBMSNAP_OPERATION, ID
           FROM ASNCDC.CDC_$S_ACCOUNTS WHERE BALANCE >= 100",
        "INSERT INTO ASNCDC.IBMSNAP_REGISTER (SOURCE_OWNER, SOURCE_TABLE, SOURCE_VIEW_QUAL, CD_OWNER, CD_TABLE,
           PHYS_CHANGE_OWNER, PHYS_CHANGE_TABLE, GLOBAL_RECORD, SOURCE_STRUCTURE, SOURCE_CONDENSED, SOURCE_COMPLETE,
           DISABLE_REFRESH, ARCH_LEVEL, OPTION_FLAGS)
         VALUES ('$S', 'RICH', 1, 'ASNCDC', 'RICH1', 'ASNCDC', 'CDC_$S_ACCOUNTS', 'N', 1, 'Y', 'Y', 0, '0801', 'NNNN')",
        "ALTER TABLE $S.ACCOUNTS DATA CAPTURE NONE",
    ] {
        pipeline.execute(sql)?;
    }
    register(
        &mut pipeline,
        ACCOUNTS,
        "STATE = 'I', CHG_UPD_TO_DEL_INS = 'N'",
    )?;
    let view = format!("{}.RICH", pipeline.schema);
    (pipeline.connector.set("table.include.list", &view)).set("capture.registered.views", true);
    diagnose(&pipeline, &[], 1)?.expect("error", "key", &["has no key", "message.key.columns"]);

    pipeline
        .connector
        .set("message.key.columns", format!("{view}:ID"));
    let found = diagnose(&pipeline, &[], 0)?;
    found.expect("warning", "registration", &["beneath the view", "CAPSTART"]);
    found.expect("warning", "data-capture", &[ACCOUNTS]);
    found.expect("warning", "key", &["leaves the view", ACCOUNTS]);
    found
        .findings()
        .iter()
        .try_for_each(|finding| apply(&mut pipeline, finding))?;
    as_new_user(&mut pipeline)?;
    let denied = diagnose(&pipeline, &[], 1)?.findings();
    denied
        .iter()
        .try_for_each(|finding| apply(&mut pipeline, finding))?;
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("error", "privileges", &["RICH1"]);
    apply_all(&mut pipeline, found.findings())?;

    let mut connector = pipeline.start()?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 0")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(pipeline.events("RICH")?[1]["op"], "d");
    Ok(())
}
