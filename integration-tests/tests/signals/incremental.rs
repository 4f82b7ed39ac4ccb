//! Incremental snapshots.

use integration_tests::Uncommitted;

use super::*;

const STRATEGY: &str = "incremental.snapshot.watermarking.strategy";

pub(super) const CHUNK: &str = "SELECT \"ID\", \"BALANCE\" FROM%ORDER BY%";

pub(super) fn reads(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
    ids.into_iter().map(|id| format!("r{id}")).collect()
}

/// Stops Capture and has the connector read the first chunk, which then waits for its watermark.
pub(super) fn hold_first_chunk(pipeline: &mut Pipeline, connector: &mut Process) -> Result<()> {
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    // Without a SYNCHTIME, a snapshot does not wait for Capture.
    pipeline.execute("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = NULL")?;
    file_signal(pipeline, connector, "execute-snapshot", accounts())?;
    wait_for_watermarks(pipeline, connector, 2)
}

fn wait_for_watermarks(pipeline: &mut Pipeline, connector: &mut Process, count: i64) -> Result<()> {
    let writes = "SELECT COALESCE(SUM(EXECUTIONS), 0) FROM SIM.STATEMENTS \
                  WHERE TEXT LIKE '% \"$S_OPS\".\"SIGNALS\" %?%'";
    connector.wait_for("the watermarks", |_| {
        Ok((pipeline.db2.query(writes)?[0][0].as_i64() >= Some(count)).then_some(()))
    })
}

#[track_caller]
fn assert_topic_equals_table(pipeline: &mut Pipeline) -> Result<()> {
    let table = (pipeline.db2).query("SELECT ID, BALANCE FROM $S.ACCOUNTS ORDER BY ID")?;
    let applied = pipeline.applied(ACCOUNTS)?.into_values();
    let mut topic: Vec<_> = applied
        .map(|row| vec![row["ID"].clone(), row["BALANCE"].clone()])
        .collect();
    topic.sort_by_key(|row| row[0].as_i64());
    assert_eq!(topic, table);
    Ok(())
}

#[test]
fn chunks_follow_each_other_without_waiting_for_the_poll_interval() -> Result<()> {
    for (strategy, rows_left) in [("insert_insert", 7), ("insert_delete", 1)] {
        let mut pipeline = with_signals(Pipeline::new()?, 5)?;
        pipeline.run_to_end()?;
        insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?;
        pipeline.wait_for_capture()?;
        pipeline
            .connector
            .set("poll.interval.ms", 3_600_000)
            .set("signal.poll.interval.ms", 3_600_000)
            .set(STRATEGY, strategy);
        let connector = pipeline.run_to_end()?;

        assert_eq!(connector.complaints(), [""; 0]);
        assert_eq!(story(&pipeline)?, reads(1..=5));
        let events = pipeline.events(ACCOUNTS)?;
        assert!((events.iter()).all(|event| event["source"]["snapshot"] == "incremental"));
        assert_eq!(signal_rows(&mut pipeline)?, rows_left);
        assert_eq!(
            course(&pipeline, "Incremental")?.join(" "),
            "STARTED IN_PROGRESS IN_PROGRESS IN_PROGRESS SUCCEEDED COMPLETED"
        );
        let second = &notifications(&pipeline, "Incremental")?[2];
        let table = format!("{}.ACCOUNTS", pipeline.schema);
        assert_eq!(second["id"], "load");
        assert_eq!(
            second["additional_data"],
            json!({
                "current_collection_in_progress": table, "connector_name": pipeline.name,
                "maximum_key": "5", "last_processed_key": "4", "data_collections": table,
            })
        );
    }
    Ok(())
}

#[test]
fn a_changed_row_is_not_overwritten_by_its_older_copy() -> Result<()> {
    for strategy in ["insert_insert", "insert_delete"] {
        let mut pipeline = with_signals(Pipeline::simulated()?, 9)?;
        pipeline
            .connector
            .set("incremental.snapshot.chunk.size", 8)
            .set(STRATEGY, strategy);
        let mut connector = pipeline.start()?;
        hold_first_chunk(&mut pipeline, &mut connector)?;
        for change in [
            "UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 2",
            "DELETE FROM $S.ACCOUNTS WHERE ID IN (3, 7)",
            "UPDATE $S.ACCOUNTS SET ID = 40 WHERE ID = 4",
            "UPDATE $S.ACCOUNTS SET ID = ID + 1 WHERE ID IN (5, 6)",
        ] {
            pipeline.execute(change)?;
        }
        pipeline.execute("CALL SIM.START_CAPTURE()")?;
        pipeline.drain(&mut connector)?;

        let mut story = story(&pipeline)?;
        story.retain(|step| step.starts_with('r'));
        assert_eq!(story, reads([1, 8, 9]));
        assert_topic_equals_table(&mut pipeline)?;
    }
    Ok(())
}

#[test]
fn a_row_whose_update_is_skipped_arrives_with_its_new_values() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
    pipeline.connector.set("skipped.operations", "u");
    let mut connector = pipeline.start()?;
    hold_first_chunk(&mut pipeline, &mut connector)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 2")?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;
    assert_topic_equals_table(&mut pipeline)
}

#[test]
fn a_target_that_passes_over_an_update_still_gets_the_row() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
    let topic = pipeline.topic("IDS");
    (pipeline.connector)
        .set("targets", "ids")
        .set("targets.ids.table.include.list", ".*ACCOUNTS")
        .set("targets.ids.topic.name", topic)
        .set("targets.ids.column.exclude.list", ".*BALANCE")
        .set("targets.ids.skip.messages.without.change", true);
    let mut connector = pipeline.start()?;
    hold_first_chunk(&mut pipeline, &mut connector)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 2")?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;
    let rows = Json::from_iter(pipeline.applied("IDS")?.into_values());
    assert_eq!(rows, json!([{"ID": 1}, {"ID": 2}]));
    assert_topic_equals_table(&mut pipeline)
}

#[test]
fn a_parked_table_that_a_pattern_matches_is_not_passed_over_in_silence() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
    pipeline.captured_table("ORDERS", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.ORDERS VALUES (1)")?;
    pipeline.connector.set("quarantine.enabled", true);
    pipeline.execute("CALL SIM.FAIL('%CDC_$S_ACCOUNTS%', 1000000, -551, '42501')")?;
    let mut connector = pipeline.start()?;
    let all = json!({"data-collections": ["$S[.].*"]});
    let repair = json!({"data-collection": "$S.ACCOUNTS", "keys": ["i1"]});
    for (id, kind, data, answer) in [
        ("1", "execute-snapshot", all.clone(), "incremental snapshot"),
        ("2", "execute-snapshot", blocking(all), "blocking snapshot"),
        ("3", "repair-keys", repair, "The repair"),
    ] {
        insert_signal(&mut pipeline, id, kind, data)?;
        let complaint = wait_for_complaint(&mut connector, answer)?;
        assert_mentions(&complaint, &[ACCOUNTS, "is in quarantine"]);
        pipeline.drain(&mut connector)?;
    }
    assert_eq!(pipeline.events("ORDERS")?.len(), 2);
    assert_mentions(
        &course(&pipeline, "Incremental")?.join(" "),
        &["SQL_EXCEPTION"],
    );
    Ok(())
}

#[test]
fn a_chunk_is_read_again_after_a_kill_and_a_new_connection() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 5)?;
    let wait = "retriable.restart.connector.wait.ms";
    pipeline.connector.set(wait, 10);
    let mut connector = pipeline.start()?;
    hold_first_chunk(&mut pipeline, &mut connector)?;
    wait_for_watermarks(&mut pipeline, &mut connector, 6)?;
    connector.kill()?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 1")?;
    let mut connector = pipeline.start()?;
    wait_for_watermarks(&mut pipeline, &mut connector, 12)?;
    pipeline.execute("CALL SIM.FAIL('%IBMSNAP_REGISTER%', 1, -904, '57011')")?;
    wait_for_watermarks(&mut pipeline, &mut connector, 18)?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 3")?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, ["u1", "d3", "t3", "r2", "r4", "r5"]);
    assert_topic_equals_table(&mut pipeline)
}

#[test]
fn a_chunk_whose_changes_and_watermark_were_lost_is_read_again() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 3)?;
    pipeline.connector.set("snapshot.mode", "when_needed");
    let mut connector = pipeline.start()?;
    hold_first_chunk(&mut pipeline, &mut connector)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 2")?;
    pipeline.execute("CALL SIM.COLD_START()")?;
    open_account(&mut pipeline, 4)?;
    wait_for_complaint(&mut connector, "Gap in")?;
    pipeline.drain(&mut connector)?;
    assert_topic_equals_table(&mut pipeline)
}

#[test]
fn a_chunk_is_read_again_when_its_table_is_altered() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
    let mut connector = pipeline.start()?;
    hold_first_chunk(&mut pipeline, &mut connector)?;
    pipeline.db2.transaction(&[
        "ALTER TABLE $S.ACCOUNTS ADD COLUMN NOTE VARCHAR(9)",
        "UPDATE $S.ACCOUNTS SET NOTE = 'new'",
        "ALTER TABLE ASNCDC.CDC_$S_ACCOUNTS ADD COLUMN NOTE VARCHAR(9)",
    ])?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;
    let events = pipeline.events(ACCOUNTS)?;
    let reads = events.iter().filter(|event| event["op"] == "r");
    let notes = Vec::from_iter(reads.map(|event| &event["after"]["NOTE"]));
    assert_eq!(notes, ["new", "new"]);
    Ok(())
}

#[test]
fn under_exactly_once_a_kill_repeats_no_row() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 60)?;
    pipeline
        .worker
        .set("group.id", "workers")
        .set("exactly.once.source.support", "enabled");
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.CAPTURE_LAG(300)")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 20, 400)"))?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 1, 600000)"))?;
    insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?;
    connector.wait_for("some chunks", |_| Ok(story(&pipeline)?.get(3).map(drop)))?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    connector.kill()?;
    assert!(story(&pipeline)?.len() < 60);

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    pipeline.execute("CALL SIM.CAPTURE_LAG(0)")?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.run_to_end()?;
    Uncommitted::on(&pipeline.broker)?
        .wait_until_decided(&pipeline.broker, &pipeline.topic(ACCOUNTS))?;
    assert_eq!(story(&pipeline)?, reads(1..=60));
    let last = notifications(&pipeline, "Incremental")?;
    let scanned = &last[last.len() - 2]["additional_data"]["total_rows_scanned"];
    assert_eq!(scanned, "60");
    Ok(())
}

#[test]
fn a_pause_lasts_across_a_restart_until_a_resume_or_a_stop() -> Result<()> {
    for (ending, rows, course_after) in [
        ("resume-snapshot", reads(1..=2), "RESUMED IN_PROGRESS"),
        ("stop-snapshot", Vec::new(), "ABORTED"),
    ] {
        let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
        let mut connector = pipeline.start()?;
        hold_first_chunk(&mut pipeline, &mut connector)?;
        file_signal(&pipeline, &mut connector, "pause-snapshot", Json::Null)?;
        pipeline.execute("CALL SIM.START_CAPTURE()")?;
        pipeline.drain(&mut connector)?;
        connector.kill()?;
        let mut connector = pipeline.start()?;
        pipeline.drain(&mut connector)?;
        assert_eq!(story(&pipeline)?, [""; 0]);

        insert_signal(&mut pipeline, "end", ending, "")?;
        pipeline.drain(&mut connector)?;
        assert_eq!(story(&pipeline)?, rows);
        let course = course(&pipeline, "Incremental")?.join(" ");
        assert!(
            course.starts_with(&format!("STARTED PAUSED {course_after}")),
            "{course}"
        );
    }
    Ok(())
}

#[test]
fn a_table_that_cannot_be_read_ends_alone() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 4)?;
    pipeline.captured_table("KEYLESS", "N INTEGER")?;
    pipeline.captured_table("VACANT", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.captured_table("WRONG", "ID INTEGER NOT NULL PRIMARY KEY")?;
    let mut connector = pipeline.start()?;
    let data = json!({
        "data-collections": ["$S.X\"; DROP TABLE Y --", "$S\\.[KVW].*", "$S.ACCOUNTS"],
        "additional-conditions": [
            {"data-collection": "$S.WRONG", "filter": "NO_SUCH_COLUMN = 1"},
            {"data-collection": ".*ACC.*", "filter": "ID = 1 OR ID > 2 -- not the second"},
        ],
    });
    insert_signal(&mut pipeline, "load", "execute-snapshot", data)?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, reads([1, 3, 4]));
    assert_eq!(
        course(&pipeline, "Incremental")?.join(" "),
        "STARTED UNKNOWN_SCHEMA NO_PRIMARY_KEY EMPTY SQL_EXCEPTION IN_PROGRESS IN_PROGRESS SUCCEEDED COMPLETED"
    );
    let complaints = connector.complaints().concat();
    assert_mentions(&complaints, &["DROP TABLE", "KEYLESS", "WRONG"]);
    Ok(())
}

#[test]
fn a_surrogate_key_with_ties_and_nulls_loses_no_row() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    let tables = [
        ("LOOSE", "N INTEGER NOT NULL, TAG VARCHAR(4)", "NULL"),
        (
            "KEYED",
            "N INTEGER NOT NULL PRIMARY KEY, TAG VARCHAR(4) NOT NULL",
            "''",
        ),
    ];
    for (table, columns, least) in tables {
        pipeline.captured_table(table, columns)?;
        pipeline.execute(&format!(
            "INSERT INTO $S.{table} VALUES (1, 'b'), (2, {least}), (3, 'b '), (4, 'a'), (5, 'b'), \
             (6, 'c,'), (7, {least}), (8, 'd')"
        ))?;
    }
    pipeline.wait_for_capture()?;
    let mut connector = pipeline.start()?;
    let data = json!({"data-collections": ["$S.(LOOSE|KEYED)"], "surrogate-key": "tag"});
    insert_signal(&mut pipeline, "load", "execute-snapshot", data)?;
    pipeline.drain(&mut connector)?;

    for (table, ..) in tables {
        let events = pipeline.events(table)?;
        let mut numbers = Vec::from_iter(events.iter().filter_map(|e| e["after"]["N"].as_i64()));
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(1..=8), "{table}");
    }
    Ok(())
}

#[test]
fn what_debezium_left_unfinished_starts_again() -> Result<()> {
    let collections = json!([{
        "incremental_snapshot_collections_id": "$S.ACCOUNTS",
        "incremental_snapshot_collections_additional_condition": "ID <> 2",
        "incremental_snapshot_collections_surrogate_key": "BALANCE",
    }]);
    let named = json!({
        "incremental_snapshot_collections": collections.to_string(),
        "incremental_snapshot_primary_key": "aced0005",
    });
    let nameless = json!({"snapshot": "INCREMENTAL", "snapshot_completed": true});
    for (mut offset, expected) in [(named, reads([1, 3])), (nameless, reads(1..=3))] {
        let mut pipeline = with_signals(Pipeline::new()?, 3)?;
        insert_signal(&mut pipeline, "theirs-open", "snapshot-window-open", "{}")?;
        pipeline.wait_for_capture()?;
        offset["commit_lsn"] = pipeline.db2.synchpoint("ASNCDC")?.to_string().into();
        let (broker, topic) = (&pipeline.broker, pipeline.offsets_topic());
        broker.create_topic(topic, 1, &[("cleanup.policy", "compact")])?;
        let offset = offset.to_string().replace("$S", &pipeline.schema);
        broker.write(topic, &pipeline.offset_key(), &offset)?;
        let connector = pipeline.run_to_end()?;
        pipeline.run_to_end()?;

        assert_eq!(story(&pipeline)?, expected);
        let marker = &pipeline.events(ACCOUNTS)?[0]["source"]["snapshot"];
        assert_eq!(marker, "incremental");
        assert_one_complaint(&connector, &["Debezium stopped inside an incremental"]);
    }
    Ok(())
}
