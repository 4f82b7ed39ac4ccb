//! Signalled snapshots that meet a lagging Capture, a bad request or a hindered table.

use rustix::process::Signal;

use super::incremental::hold_first_chunk;
use super::*;
use crate::tables::{assert_topic_equals_accounts, executions};

fn selecting(table: &str, statement: &str) -> Json {
    blocking(json!({
        "data-collections": [table],
        "additional-conditions": [{"data-collection": table, "filter": statement}],
    }))
}

#[test]
fn an_older_change_does_not_follow_a_snapshot_also_after_a_restart() -> Result<()> {
    for (data, restarts) in [(accounts(), false), (blocking(accounts()), true)] {
        let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
        let mut connector = pipeline.start()?;
        pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
        pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 1")?;
        pipeline.db2.transaction(&[
            "ALTER TABLE $S.ACCOUNTS DATA CAPTURE NONE",
            "UPDATE $S.ACCOUNTS SET BALANCE = 2 WHERE ID = 1",
            "ALTER TABLE $S.ACCOUNTS DATA CAPTURE CHANGES",
        ])?;
        file_signal(&pipeline, &mut connector, "execute-snapshot", data)?;
        connector.wait_for_log("waits for Capture")?;
        if restarts {
            connector.kill()?;
            connector = pipeline.start()?;
        }
        let polls = |pipeline: &mut Pipeline| executions(pipeline, "SELECT SYNCHPOINT, CURRENT%");
        let later = polls(&mut pipeline)? + 3;
        connector.wait_for("more polls", |_| {
            Ok((polls(&mut pipeline)? >= later).then_some(()))
        })?;
        pipeline.execute("CALL SIM.START_CAPTURE()")?;
        pipeline.drain(&mut connector)?;

        assert_eq!(story(&pipeline)?, ["u1", "r1", "r2"]);
        assert_topic_equals_accounts(&mut pipeline)?;
    }
    Ok(())
}

#[test]
fn a_result_column_of_another_type_ends_its_table_unless_it_converts() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    let columns =
        "ID INTEGER NOT NULL PRIMARY KEY, FEE DECIMAL(9,2), RATE DOUBLE, NOTE VARCHAR(9), DAY DATE";
    pipeline.captured_table("FEES", columns)?;
    pipeline.connector.set("decimal.handling.mode", "double");
    let mut connector = pipeline.start()?;
    let bad = selecting(
        "$S.ACCOUNTS",
        "SELECT ID, 'abc' AS BALANCE FROM $S.ACCOUNTS",
    );
    insert_signal(&mut pipeline, "bad", "execute-snapshot", bad)?;
    let lenient = "SELECT BIGINT(ID) AS ID, 7 AS FEE, 0.5 AS RATE, 'x' AS NOTE, \
                   CAST(NULL AS INTEGER) AS DAY FROM $S.ACCOUNTS WHERE ID = 1";
    insert_signal(
        &mut pipeline,
        "good",
        "execute-snapshot",
        selecting("$S.FEES", lenient),
    )?;
    open_account(&mut pipeline, 3)?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, ["c3"]);
    assert_one_complaint(&connector, &["ACCOUNTS", "BALANCE", "CAST"]);
    assert_mentions(&course(&pipeline, "Initial")?.concat(), &["SQL_EXCEPTION"]);
    assert_eq!(
        pipeline.events("FEES")?[0]["after"],
        json!({"ID": 1, "FEE": 7.0, "RATE": 0.5, "NOTE": "x", "DAY": null})
    );
    Ok(())
}

#[test]
fn a_snapshot_whose_row_stops_the_connector_can_be_stopped_as_the_error_says() -> Result<()> {
    for kind in ["blocking", "incremental"] {
        let mut pipeline = with_signals(Pipeline::new()?, 2)?;
        pipeline.captured_table("RATES", "ID INTEGER NOT NULL PRIMARY KEY, RATE DECFLOAT")?;
        pipeline.execute("INSERT INTO $S.RATES VALUES (1, NAN)")?;
        pipeline.wait_for_capture()?;
        let mut connector = pipeline.start()?;
        let data = json!({"data-collections": ["$S.RATES"], "type": kind});
        insert_signal(&mut pipeline, "load", "execute-snapshot", data)?;
        connector.expect_exit(1)?;
        let advice = format!(r#"stop-snapshot with the data {{"type": "{kind}"}}"#);
        assert_one_complaint(&connector, &["NaN", &advice]);

        insert_signal(&mut pipeline, "end", "stop-snapshot", json!({"type": kind}))?;
        open_account(&mut pipeline, 3)?;
        pipeline.run_to_end()?;
        assert_eq!(story(&pipeline)?, ["c3"]);
    }
    Ok(())
}

#[test]
fn no_masked_column_orders_an_incremental_snapshot() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    for (table, id, number) in [("KEYED", "PRIMARY KEY", ""), ("INDEXED", "", "UNIQUE")] {
        let columns = format!("ID INTEGER NOT NULL {id}, PAN VARCHAR(20) NOT NULL {number}");
        pipeline.captured_table(table, &columns)?;
        pipeline.execute(&format!(
            "INSERT INTO $S.{table} VALUES (1, 'secret-1'), (2, 'secret-2'), (3, 'secret-3')"
        ))?;
    }
    pipeline.wait_for_capture()?;
    (pipeline.connector)
        .set("message.key.columns", r".*\.INDEXED:ID")
        .set("column.mask.with.4.chars", r".*\.PAN")
        .set("notification.enabled.channels", "sink,log");
    let mut connector = pipeline.start()?;
    for (id, data) in [
        (
            "a",
            json!({"data-collections": ["$S.KEYED"], "surrogate-key": "PAN"}),
        ),
        ("b", json!({"data-collections": ["$S.INDEXED"]})),
        (
            "c",
            json!({"data-collections": ["$S.INDEXED"], "surrogate-key": "ID"}),
        ),
    ] {
        insert_signal(&mut pipeline, id, "execute-snapshot", data)?;
    }
    pipeline.drain(&mut connector)?;

    let mut statuses = course(&pipeline, "Incremental")?;
    statuses.retain(|word| !["STARTED", "IN_PROGRESS", "COMPLETED"].contains(&word.as_str()));
    assert_eq!(statuses, ["SQL_EXCEPTION", "SUCCEEDED", "SUCCEEDED"]);
    assert_eq!(pipeline.records("INDEXED")?.len(), 6);
    assert_one_complaint(&connector, &["KEYED", "masked"]);
    assert!(!connector.log().contains("secret"));
    Ok(())
}

#[test]
fn a_lost_watermark_is_written_again() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
    let mut connector = pipeline.start()?;
    insert_signal(&mut pipeline, "first", "log", json!({"message": "read"}))?;
    pipeline.drain(&mut connector)?;
    hold_first_chunk(&mut pipeline, &mut connector)?;
    // The connector must not look before the watermarks are gone.
    connector.signal(Signal::STOP)?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.execute("DELETE FROM ASNCDC.CDC_$S_OPS_SIGNALS WHERE ID <> 'first'")?;
    connector.signal(Signal::CONT)?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, ["r1", "r2"]);
    assert_one_complaint(&connector, &["passed a watermark"]);
    assert_eq!(signal_rows(&mut pipeline)?, 5);
    Ok(())
}

#[test]
fn a_hindered_table_gets_five_tries() -> Result<()> {
    for (data, aggregate) in [
        (accounts(), "Incremental"),
        (blocking(accounts()), "Initial"),
    ] {
        let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
        pipeline.connector.set("errors.max.retries", 0);
        let mut connector = pipeline.start()?;
        // The first signal uses up five of these, and the second gets past the last.
        pipeline.execute("CALL SIM.FAIL('SELECT \"ID\", \"BALANCE\" FROM%', 6, -668, '57016')")?;
        insert_signal(&mut pipeline, "a", "execute-snapshot", &data)?;
        open_account(&mut pipeline, 3)?;
        pipeline.drain(&mut connector)?;
        assert_eq!(story(&pipeline)?, ["c3"]);
        assert_mentions(&course(&pipeline, aggregate)?.concat(), &["SQL_EXCEPTION"]);

        insert_signal(&mut pipeline, "b", "execute-snapshot", &data)?;
        pipeline.drain(&mut connector)?;
        assert_eq!(story(&pipeline)?, ["c3", "r1", "r2", "r3"]);
    }
    Ok(())
}

#[test]
fn an_end_key_is_used_only_after_db2_has_found_its_row_by_it() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 3)?;
    let mut connector = pipeline.start()?;
    insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?;
    pipeline.drain(&mut connector)?;
    let look_up = "SELECT \"ID\" FROM %\"ACCOUNTS\" WHERE \"ID\" = ?%";
    assert_eq!(executions(&mut pipeline, look_up)?, 1);
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3"]);
    Ok(())
}

/// Snapshots a table at the start, by its key and by a surrogate key. Gives how the last two ended,
/// and whether a key is in the log, which has the notifications, or in an offset.
fn snapshots_of_cards(steps: &[&[(&str, &str)]]) -> Result<(Vec<String>, bool)> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    pipeline.captured_table(
        "CARDS",
        "PAN VARCHAR(20) NOT NULL PRIMARY KEY, N INTEGER NOT NULL",
    )?;
    pipeline
        .execute("INSERT INTO $S.CARDS VALUES ('secret-1', 1), ('secret-2', 2), ('secret-3', 3)")?;
    pipeline.wait_for_capture()?;
    let names = Vec::from_iter((0..steps.len()).map(|at| format!("t{at}")));
    (pipeline.connector)
        .set("snapshot.mode", "initial")
        .set("snapshot.chunk.size", 1)
        .set("notification.enabled.channels", "sink,log")
        .set("message.key.collisions.allowed", true)
        .set("transforms", names.join(","))
        .set("predicates", "cards")
        .set("predicates.cards.type", "TopicNameMatches")
        .set("predicates.cards.pattern", ".*CARDS");
    for (name, options) in names.iter().zip(steps) {
        for (option, value) in options.iter().chain(&[("predicate", "cards")]) {
            (pipeline.connector).set(&format!("transforms.{name}.{option}"), value);
        }
    }
    let mut connector = pipeline.start()?;
    let by_key = json!({"data-collections": ["$S.CARDS"]});
    insert_signal(&mut pipeline, "a", "execute-snapshot", by_key)?;
    let by_number = json!({"data-collections": ["$S.CARDS"], "surrogate-key": "N"});
    insert_signal(&mut pipeline, "b", "execute-snapshot", by_number)?;
    pipeline.drain(&mut connector)?;

    let mut statuses = course(&pipeline, "Incremental")?;
    statuses.retain(|word| !["STARTED", "IN_PROGRESS", "COMPLETED"].contains(&word.as_str()));
    let reads = 1 + statuses.iter().filter(|it| *it == "SUCCEEDED").count();
    assert_eq!(pipeline.records("CARDS")?.len(), 3 * reads);
    let mut written = connector.log();
    for record in pipeline.broker.read(pipeline.offsets_topic())? {
        written += &String::from_utf8(record.value.unwrap_or_default())?;
    }
    let has_key = written.contains("secret-") || written.contains(&hex::encode("secret-"));
    Ok((statuses, has_key))
}

#[test]
fn a_key_that_a_transform_hides_is_in_no_offset_notification_or_log() -> Result<()> {
    let tokens = |field| {
        let script = "function transformField(value) { return hash(value) }";
        [
            ("type", "db2stream.Script"),
            ("fields", field),
            ("script", script),
        ]
    };
    let renames = |class| [("type", class), ("renames", "PAN:CARD")];
    let unwrap = [("type", "ExtractNewRecordState")];
    let no_headers = [
        ("type", "DropHeaders"),
        ("headers", "__debezium.oldkey,__debezium.newkey"),
    ];
    let hiding: [&[&[(&str, &str)]]; 3] = [
        &[&tokens("PAN")],
        &[&[("type", "MaskField$Key"), ("fields", "PAN")]],
        &[
            &unwrap,
            &no_headers,
            &renames("ReplaceField$Key"),
            &renames("ReplaceField$Value"),
            &tokens("CARD"),
        ],
    ];
    for steps in hiding {
        let (statuses, has_key) = snapshots_of_cards(steps)?;
        assert_eq!(statuses, ["NO_PRIMARY_KEY", "SUCCEEDED"], "{steps:?}");
        assert!(!has_key, "{steps:?}");
    }
    let (statuses, has_key) = snapshots_of_cards(&[&unwrap, &renames("ReplaceField$Key")])?;
    assert_eq!(statuses, ["SUCCEEDED"; 2]);
    assert!(has_key);
    Ok(())
}
