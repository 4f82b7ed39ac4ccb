//! Order, pairing, paging and the shapes of registrations.

use anyhow::Result;
use integration_tests::{Pipeline, Process};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::tables::*;

/// Every change that the CD tables hold, as `TABLE:op`, in the order in which it leaves.
fn all_changes(pipeline: &mut Pipeline) -> Result<Vec<String>> {
    pipeline.wait_for_capture()?;
    let mut tail =
        Process::spawn(
            pipeline
                .command("tail")?
                .args(["--from", "head", "--until-idle"]),
        )?;
    tail.expect_exit(0)?;
    let mut changes = Vec::new();
    for line in tail.output().lines() {
        let record: Json = serde_json::from_str(line)?;
        let event: Json = serde_json::from_str(record["value"].as_str().unwrap_or("null"))?;
        if let (Some(table), Some(op)) = (event["source"]["table"].as_str(), event["op"].as_str()) {
            changes.push(format!("{table}:{op}"));
        }
    }
    Ok(changes)
}

#[test]
fn changes_leave_in_log_order_across_tables_and_only_neighbours_pair() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    for table in ["A", "B"] {
        pipeline.captured_table(table, "ID INTEGER NOT NULL PRIMARY KEY, N INTEGER")?;
    }
    pipeline.execute("INSERT INTO $S.B VALUES (1, 0)")?;
    pipeline.execute("INSERT INTO $S.A VALUES (1, 0)")?;
    pipeline.db2.transaction(&[
        "DELETE FROM $S.A",
        "INSERT INTO $S.B VALUES (2, 0)",
        "INSERT INTO $S.A VALUES (1, 1)",
        "UPDATE $S.B SET N = 5",
        "DELETE FROM $S.A",
    ])?;
    pipeline.execute("INSERT INTO $S.A VALUES (1, 2)")?;
    for batch_size in [1, 3, 2048] {
        pipeline.connector.set("max.batch.size", batch_size);
        assert_eq!(
            all_changes(&mut pipeline)?,
            [
                "B:c", "A:c", "A:d", "B:c", "A:c", "B:u", "B:u", "A:d", "A:c"
            ]
        );
    }
    Ok(())
}

#[test]
fn a_page_may_end_anywhere_in_a_transaction_at_either_position_width() -> Result<()> {
    for width in ["16", "10"] {
        let mut pipeline = with_accounts(simulated_with(&["--lsn-bytes", width])?)?;
        pipeline.connector.set("max.batch.size", 4);
        pipeline.run_to_end()?;
        open_accounts(&mut pipeline, 2, 21, "I")?;
        pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = BALANCE + 1")?;
        open_account(&mut pipeline, 22)?;
        pipeline.run_to_end()?;

        let (creates, updates) = (
            (2..=21).map(|id| format!("c{id}")),
            (1..=21).map(|id| format!("u{id}")),
        );
        let expected: Vec<_> = ["r1".into()]
            .into_iter()
            .chain(creates)
            .chain(updates)
            .chain(["c22".into()])
            .collect();
        assert_eq!(story(&pipeline)?, expected);
        let commit = pipeline.events(ACCOUNTS)?[1]["source"]["commit_lsn"].clone();
        assert_eq!(
            commit.as_str().map(str::len),
            Some(2 * width.parse::<usize>()? + 2)
        );
        assert_eq!(
            executions(&mut pipeline, "SELECT %IBMSNAP_INTENTSEQ%CDC_$S%")?,
            executions(
                &mut pipeline,
                "SELECT %IBMSNAP_INTENTSEQ%CDC_$S%FETCH FIRST 4 ROWS%"
            )?
        );
    }
    Ok(())
}

#[test]
fn statements_that_shift_or_swap_keys_leave_the_topic_equal_to_the_table() -> Result<()> {
    // With one balance for all, only the source table tells the rows apart.
    for balance in ["I * 10", "7"] {
        let mut pipeline = with_accounts(Pipeline::new()?)?;
        pipeline.connector.set("max.batch.size", 3);
        open_accounts(&mut pipeline, 2, 9, balance)?;
        let mut connector = pipeline.start()?;
        let shift = "UPDATE $S.ACCOUNTS SET ID = ID + 1";
        for statements in [
            &[shift][..],
            &["UPDATE $S.ACCOUNTS SET ID = 12 - ID"],
            &[shift, shift, "DELETE FROM $S.ACCOUNTS WHERE ID = 6"],
            &[
                "UPDATE $S.ACCOUNTS SET ID = 50 WHERE ID = 7",
                "DELETE FROM $S.ACCOUNTS WHERE ID = 50",
            ],
        ] {
            pipeline.db2.transaction(statements)?;
            pipeline.drain(&mut connector)?;
            assert_topic_equals_accounts(&mut pipeline)?;
        }
    }
    Ok(())
}

#[test]
fn a_key_shift_is_followed_on_message_key_columns_that_no_index_backs() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    pipeline.captured_table(ACCOUNTS, "ID INTEGER NOT NULL, BALANCE BIGINT")?;
    let key = format!("{}.{ACCOUNTS}:ID", pipeline.schema);
    pipeline.connector.set("message.key.columns", key);
    open_accounts(&mut pipeline, 1, 5, "MOD(I, 2) * I")?;
    let mut connector = pipeline.start()?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = ID + 2")?;
    pipeline.drain(&mut connector)?;
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn a_change_that_cannot_be_written_stops_the_connector_unless_it_is_told_to_go_on() -> Result<()> {
    for (values, cause) in [
        ("DECFLOAT('NaN'), NULL", "RATE"),
        ("1, REPEAT(CLOB('x'), 1100000)", "max.message.bytes"),
    ] {
        let mut pipeline = Pipeline::simulated()?;
        pipeline.captured_table(
            ACCOUNTS,
            "ID INTEGER NOT NULL PRIMARY KEY, RATE DECFLOAT, NOTE CLOB(2M)",
        )?;
        pipeline.run_to_end()?;
        pipeline.execute(&format!("INSERT INTO $S.ACCOUNTS VALUES (4711, {values})"))?;
        let commit = pipeline.db2.synchpoint("ASNCDC")?.to_string();
        pipeline.execute("INSERT INTO $S.ACCOUNTS (ID) VALUES (2)")?;
        for _ in 0..2 {
            let mut connector = pipeline.spawn()?;
            connector.expect_exit(1)?;
            assert_one_complaint(&connector, &[ACCOUNTS, "4711", &commit, cause]);
        }
        pipeline
            .connector
            .set("event.processing.failure.handling.mode", "warn");
        assert_one_complaint(&pipeline.run_to_end()?, &[ACCOUNTS, "4711"]);
        assert_eq!(story(&pipeline)?, ["c2"]);
    }
    Ok(())
}

#[test]
fn a_restart_inside_a_key_shift_remembers_the_keys_already_taken() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("max.batch.size", 4);
    open_accounts(&mut pipeline, 2, 30, "I")?;
    pipeline.run_to_end()?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = ID + 1")?;
    // Five pages pass, and the sixth holds the connector until it is stopped.
    pipeline.execute("CALL SIM.SLOW('%IBMSNAP_INTENTSEQ >= ?%', 5, 1)")?;
    pipeline.execute("CALL SIM.SLOW('%IBMSNAP_INTENTSEQ >= ?%', 1, 600000)")?;
    let mut connector = pipeline.start()?;
    connector.wait_for("an offset inside the commit", |_| {
        Ok((pipeline.offset()?["db2stream_position"] == "after_change").then_some(()))
    })?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    pipeline.run_to_end()?;

    let expected: Vec<_> = ["d1".into(), "t1".into()]
        .into_iter()
        .chain((2..=31).map(|id| format!("c{id}")))
        .collect();
    assert_eq!(story(&pipeline)?[30..], expected);
    Ok(())
}

#[test]
fn an_update_stored_as_one_row_has_its_before_image_where_the_registration_keeps_one() -> Result<()>
{
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    replace_change_table(
        &mut pipeline,
        ACCOUNTS,
        "OLD_BALANCE BIGINT, BALANCE BIGINT, OLD_ID INTEGER, ID INTEGER",
    )?;
    change_registration(
        &mut pipeline,
        ACCOUNTS,
        "CHG_UPD_TO_DEL_INS = 'N', BEFORE_IMG_PREFIX = 'OLD_'",
    )?;
    let mut connector = pipeline.start()?;
    open_account(&mut pipeline, 2)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 5 WHERE ID = 1")?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = ID + 1")?;
    pipeline.drain(&mut connector)?;

    assert_eq!(
        story(&pipeline)?,
        ["r1", "c2", "u1", "d1", "t1", "c2", "c3"]
    );
    let update = &pipeline.events(ACCOUNTS)?[2];
    assert_eq!(
        (&update["before"], &update["after"]),
        (
            &json!({"ID": 1, "BALANCE": 100}),
            &json!({"ID": 1, "BALANCE": 5})
        )
    );
    assert_topic_equals_accounts(&mut pipeline)?;
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn an_update_without_before_images_is_sent_and_the_risk_to_key_changes_is_named() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    change_registration(&mut pipeline, ACCOUNTS, "CHG_UPD_TO_DEL_INS = 'N'")?;
    let mut connector = pipeline.start()?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 5")?;
    pipeline.drain(&mut connector)?;

    let update = &pipeline.events(ACCOUNTS)?[1];
    assert_eq!(
        (
            &update["op"],
            &update["before"],
            &update["after"]["BALANCE"]
        ),
        (&json!("u"), &Json::Null, &json!(5))
    );
    assert_one_complaint(&connector, &[ACCOUNTS, "CHG_UPD_TO_DEL_INS"]);
    Ok(())
}

#[test]
fn a_change_table_without_the_key_is_refused() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    replace_change_table(&mut pipeline, ACCOUNTS, "BALANCE BIGINT")?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &[ACCOUNTS, "key column ID"]);
    Ok(())
}

#[test]
fn the_key_is_the_primary_key_else_a_unique_index_else_null() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    pipeline.captured_table(
        "PRIMARY_KEYED",
        "A INT NOT NULL, B INT NOT NULL, PRIMARY KEY (B, A)",
    )?;
    for table in ["INDEXED", "KEYLESS"] {
        pipeline.captured_table(table, "A INT NOT NULL, B INT NOT NULL")?;
    }
    pipeline.execute("CREATE UNIQUE INDEX $S.SECOND ON $S.INDEXED (A)")?;
    pipeline.execute("CREATE UNIQUE INDEX $S.FIRST ON $S.INDEXED (B) INCLUDE (A)")?;
    let mut connector = pipeline.start()?;
    for (table, key) in [
        ("PRIMARY_KEYED", Some(r#"{"B":2,"A":1}"#)),
        ("INDEXED", Some(r#"{"B":2}"#)),
        ("KEYLESS", None),
    ] {
        pipeline.execute(&format!("INSERT INTO $S.{table} VALUES (1, 2)"))?;
        pipeline.drain(&mut connector)?;
        assert_eq!(
            pipeline.records(table)?[0].key.as_deref(),
            key.map(str::as_bytes)
        );
    }
    Ok(())
}

#[test]
fn a_quiet_table_is_not_paged_whether_or_not_its_synchpoint_moves() -> Result<()> {
    for synchpoint_moves in [true, false] {
        let mut pipeline = with_accounts(Pipeline::simulated()?)?;
        pipeline.captured_table("BUSY", "ID INTEGER")?;
        // One quiet table alone is as quickly paged as looked into.
        pipeline.captured_table("QUIET", "ID INTEGER")?;
        pipeline.execute(&format!(
            "CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT({})",
            u8::from(synchpoint_moves)
        ))?;
        let mut connector = pipeline.start()?;
        open_account(&mut pipeline, 2)?;
        pipeline.drain(&mut connector)?;
        pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
        pipeline.execute("INSERT INTO $S.BUSY VALUES (1)")?;
        pipeline.drain(&mut connector)?;
        assert_eq!(
            executions(&mut pipeline, "%IBMSNAP_OPERATION%CDC_$S_ACCOUNTS%")?,
            0
        );

        open_account(&mut pipeline, 3)?;
        pipeline.drain(&mut connector)?;
        assert_eq!(story(&pipeline)?, ["r1", "c2", "c3"]);
    }
    Ok(())
}

#[test]
fn the_source_time_is_the_commit_time_in_utc_and_is_fetched_by_range() -> Result<()> {
    let mut pipeline = with_accounts(simulated_with(&["--timezone", "-03:30"])?)?;
    pipeline.run_to_end()?;
    (2..=40).try_for_each(|id| open_account(&mut pipeline, id))?;
    pipeline.execute(
        "UPDATE ASNCDC.IBMSNAP_UOW SET IBMSNAP_LOGMARKER = '2020-01-01-20.30.00.123456'",
    )?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.run_to_end()?;

    let source = &pipeline.events(ACCOUNTS)?[39]["source"];
    assert_eq!(
        (&source["ts_ms"], &source["ts_us"]),
        (
            &json!(1_577_923_200_123_i64),
            &json!(1_577_923_200_123_456_i64)
        )
    );
    assert_eq!(executions(&mut pipeline, "SELECT %IBMSNAP_UOW%")?, 1);
    Ok(())
}

#[test]
fn control_tables_that_debezium_never_reads_may_be_off_limits() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    for table in ["UOW", "RESTART", "PRUNE_SET"] {
        pipeline.execute(&format!(
            "CALL SIM.FAIL('SELECT %IBMSNAP_{table}%', 1000, -551, '42501')"
        ))?;
    }
    let connector = expect_snapshot_and_change(&mut pipeline)?;
    assert_eq!(connector.complaints().len(), 3, "{}", connector.describe());
    assert_mentions(
        &connector.log(),
        &[
            "IBMSNAP_UOW",
            "IBMSNAP_RESTART",
            "IBMSNAP_PRUNE_SET",
            "grant",
        ],
    );
    Ok(())
}

#[test]
fn deadlocks_and_cut_connections_neither_lose_nor_repeat_a_change() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline
        .connector
        .set("max.batch.size", 500)
        .set("retriable.restart.connector.wait.ms", 10);
    pipeline.run_to_end()?;
    open_accounts(&mut pipeline, 2, 2000, "I")?;
    let later_pages = "'%IBMSNAP_INTENTSEQ >= ?%'";
    pipeline.execute(&format!("CALL SIM.DEADLOCK({later_pages}, 2)"))?;
    pipeline.execute(&format!("CALL SIM.CUT_AFTER_ROWS({later_pages}, 300)"))?;
    pipeline.execute(&format!(
        "CALL SIM.FAIL_AFTER_ROWS({later_pages}, 300, -911, '40001')"
    ))?;
    pipeline.execute(&format!("CALL SIM.CUT_AFTER_ROWS({later_pages}, 0)"))?;
    let connector = pipeline.run_to_end()?;

    assert_eq!(
        story(&pipeline)?[1..],
        (2..=2000).map(|id| format!("c{id}")).collect::<Vec<_>>()
    );
    assert_mentions(&connector.log(), &["SQL0911N", "Retrying"]);
    Ok(())
}

#[test]
fn retries_end_when_errors_max_retries_says_so() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline
        .connector
        .set("errors.max.retries", 2)
        .set("retriable.restart.connector.wait.ms", 10);
    pipeline.execute("CALL SIM.DEADLOCK('%GLOBAL_RECORD = ''Y''%', 1000)")?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_mentions(&connector.log(), &["gave up after 2 retries", "SQL0911N"]);
    assert_eq!(executions(&mut pipeline, "%GLOBAL_RECORD = ''Y''%")?, 3);
    Ok(())
}

#[test]
fn a_stalled_capture_is_told_from_an_idle_database() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    assert_eq!(connector.complaints(), [""; 0]);

    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    open_account(&mut pipeline, 2)?;
    pipeline.execute("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = CURRENT TIMESTAMP - 10 MINUTES WHERE GLOBAL_RECORD = 'Y'")?;
    wait_for_complaint(&mut connector, "Capture is stalled")?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    connector.wait_for_log("Capture has caught up")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    Ok(())
}

#[test]
fn what_an_override_or_a_change_table_lacks_is_left_out_and_hides_no_update() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    replace_change_table(
        &mut pipeline,
        ACCOUNTS,
        "ID INT, BALANCE BIGINT, XBALANCE BIGINT",
    )?;
    let assignments = "CHG_UPD_TO_DEL_INS = 'N', BEFORE_IMG_PREFIX = 'X'";
    change_registration(&mut pipeline, ACCOUNTS, assignments)?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS ADD COLUMN FEE INT NOT NULL DEFAULT 3")?;
    let (table, key) = (
        format!("{}.{ACCOUNTS}", pipeline.schema),
        "snapshot.select.statement.overrides",
    );
    (pipeline.connector)
        .set("skip.messages.without.change", true)
        .set(key, &table)
        .set(
            &format!("{key}.{table}"),
            format!("SELECT ID, FEE FROM {table}"),
        );
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET ID = 2")?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, ["r1", "u2"]);
    let events = pipeline.events(ACCOUNTS)?;
    assert_eq!(
        json!([events[0]["after"], events[1]["before"], events[1]["after"]]),
        json!([{"ID": 1, "FEE": 3}, {"BALANCE": 100}, {"ID": 2, "BALANCE": 100}])
    );
    Ok(())
}
