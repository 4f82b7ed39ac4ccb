//! Signals, their channels and notifications. `incremental` has the snapshots' hard cases, `in_flight`
//! their reading ahead of Capture, and `troubles` what a lagging Capture, a bad request or a hindered table does to both kinds.

mod in_flight;
mod incremental;
mod troubles;

use std::fs;

use anyhow::Result;
use integration_tests::{DEADLINE, Pipeline, Process, Registry};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value as Json, json};

use crate::common::*;

const SIGNAL_COLUMNS: &str =
    "ID VARCHAR(42) NOT NULL PRIMARY KEY, TYPE VARCHAR(32) NOT NULL, DATA VARCHAR(2048)";

/// Accounts 1 to `count` that only a signal can bring, and a signal table in a schema of its own.
fn with_signals(pipeline: Pipeline, count: u32) -> Result<Pipeline> {
    let mut pipeline = with_accounts(pipeline)?;
    pipeline.execute(&format!(
        "INSERT INTO $S.ACCOUNTS WITH N(I) AS (VALUES 2 UNION ALL SELECT I + 1 FROM N WHERE I < {count}) \
         SELECT I, I * 100 FROM N"
    ))?;
    pipeline.execute(&format!("CREATE TABLE $S_OPS.SIGNALS ({SIGNAL_COLUMNS})"))?;
    pipeline.register("$S_OPS", "SIGNALS")?;
    pipeline.wait_for_capture()?;
    let (database, schema) = (&pipeline.database.settings.name, &pipeline.schema);
    let (table, file) = (
        format!("{database}.{schema}_OPS.SIGNALS"),
        pipeline.path("signals"),
    );
    let notifications = format!("{}-notifications", pipeline.name);
    pipeline
        .connector
        .set("snapshot.mode", "no_data")
        .set("signal.data.collection", table)
        .set("signal.enabled.channels", "source,file")
        .set("signal.file", file.display())
        .set("signal.poll.interval.ms", 20)
        .set("incremental.snapshot.chunk.size", 2)
        .set("notification.enabled.channels", "sink")
        .set("notification.sink.topic.name", notifications);
    Ok(pipeline)
}

fn accounts() -> Json {
    json!({"data-collections": ["$S.ACCOUNTS"]})
}

fn blocking(mut data: Json) -> Json {
    data["type"] = "blocking".into();
    data
}

fn insert_signal(pipeline: &mut Pipeline, id: &str, kind: &str, data: impl ToString) -> Result<()> {
    let data = data.to_string().replace('\'', "''");
    pipeline.execute(&format!(
        "INSERT INTO $S_OPS.SIGNALS VALUES ('{id}', '{kind}', '{data}')"
    ))
}

fn document(pipeline: &Pipeline, kind: &str, data: Json) -> String {
    let signal = json!({"id": "sent", "type": kind, "data": data});
    signal.to_string().replace("$S", &pipeline.schema)
}

/// Returns once the connector has emptied the file, and so has recorded the signal.
fn file_signal(pipeline: &Pipeline, connector: &mut Process, kind: &str, data: Json) -> Result<()> {
    let path = pipeline.path("signals");
    fs::write(&path, document(pipeline, kind, data) + "\n")?;
    connector.wait_for("the signal file to be emptied", |_| {
        Ok(fs::read(&path)?.is_empty().then_some(()))
    })
}

fn notifications(pipeline: &Pipeline, aggregate: &str) -> Result<Vec<Json>> {
    let topic = format!("{}-notifications", pipeline.name);
    let records = pipeline.broker.read(&topic)?;
    let values: Result<Vec<_>> = records.iter().map(|record| record.value_json()).collect();
    let is_wanted = |value: &Json| value["aggregate_type"] == format!("{aggregate} Snapshot");
    Ok(values?.into_iter().filter(is_wanted).collect())
}

/// Each notification's type, or its status if it has one.
fn course(pipeline: &Pipeline, aggregate: &str) -> Result<Vec<String>> {
    let word = |value: Json| {
        let status = value["additional_data"]["status"].as_str();
        status.or(value["type"].as_str()).map(str::to_owned)
    };
    let values = notifications(pipeline, aggregate)?;
    Ok(values.into_iter().filter_map(word).collect())
}

fn signal_rows(pipeline: &mut Pipeline) -> Result<usize> {
    Ok(pipeline.db2.query("SELECT ID FROM $S_OPS.SIGNALS")?.len())
}

#[test]
fn an_initial_snapshot_and_a_start_without_one_are_notified() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 3)?;
    pipeline
        .connector
        .set("snapshot.mode", "initial")
        .set("snapshot.include.collection.list", ".*ACCOUNTS")
        .set("notification.enabled.channels", "sink,log");
    let first = pipeline.run_to_end()?;
    pipeline.run_to_end()?;

    assert_eq!(
        course(&pipeline, "Initial")?,
        [
            "STARTED",
            "IN_PROGRESS",
            "SUCCEEDED",
            "COMPLETED",
            "SKIPPED"
        ]
    );
    let table = format!("{}.ACCOUNTS", pipeline.schema);
    assert_eq!(
        notifications(&pipeline, "Initial")?[2]["additional_data"],
        json!({
            "scanned_collection": table, "connector_name": pipeline.name, "total_rows_scanned": "3",
            "status": "SUCCEEDED", "data_collections": table,
        })
    );
    let line =
        "aggregateType='Initial Snapshot', type='COMPLETED', additionalData={connector_name=";
    assert_mentions(&first.log(), &["[Notification Service]", line]);
    Ok(())
}

#[test]
fn confluents_client_decodes_notifications() -> Result<()> {
    let (mut pipeline, registry) = (with_signals(Pipeline::new()?, 2)?, Registry::start()?);
    pipeline.use_avro(&registry.url());
    let topic = pipeline.topic("NOTIFICATIONS");
    pipeline
        .connector
        .set("notification.sink.topic.name", topic);
    pipeline.run_to_end()?;

    let records = crate::avro::decoded(&pipeline, "NOTIFICATIONS", &registry.url())?;
    let (key, started) = &records[0];
    assert_eq!(key["id"], started["id"]);
    assert_eq!(started["type"], "STARTED");
    assert_eq!(
        started["additional_data"],
        json!({"connector_name": pipeline.name})
    );
    Ok(())
}

#[test]
fn a_malformed_signal_costs_a_warning_and_nothing_else() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    let mut connector = pipeline.start()?;
    insert_signal(&mut pipeline, "a", "execute-snapshot", "{\"data-coll")?;
    insert_signal(&mut pipeline, "b", "explode", "{}")?;
    let unclosed = json!({"data-collections": ["$S.("]});
    insert_signal(&mut pipeline, "c", "execute-snapshot", unclosed)?;
    insert_signal(&mut pipeline, "d", "resume-snapshot", "")?;
    insert_signal(&mut pipeline, "e", "log", json!({"message": "here\nat {}"}))?;
    file_signal(&pipeline, &mut connector, "log", json!([]))?;
    open_account(&mut pipeline, 3)?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, ["c3"]);
    let complaints = connector.complaints();
    assert_eq!(complaints.len(), 5, "{complaints:#?}");
    let rows = ["\"a\"", "\"b\"", "\"c\"", "\"d\"", "signal file"];
    assert_mentions(&complaints.concat(), &rows);
    assert_mentions(&connector.log(), &["here\\nat commit 0"]);
    Ok(())
}

#[test]
fn the_column_lists_do_not_hide_signals() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    let columns = r".*\.ACCOUNTS\..*";
    pipeline.connector.set("column.include.list", columns);
    let mut connector = pipeline.start()?;
    insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "r2"]);
    Ok(())
}

#[test]
fn a_signal_that_replaces_its_predecessor_in_one_transaction_counts() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    let mut connector = pipeline.start()?;
    insert_signal(&mut pipeline, "nightly", "execute-snapshot", accounts())?;
    pipeline.drain(&mut connector)?;
    pipeline.db2.transaction(&[
        "DELETE FROM $S_OPS.SIGNALS WHERE ID = 'nightly'".to_owned(),
        format!(
            "INSERT INTO $S_OPS.SIGNALS VALUES ('nightly', 'execute-snapshot', '{}')",
            accounts()
        ),
    ])?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r1", "r2"]);
    Ok(())
}

#[test]
fn the_signal_topic_works_on_an_idle_database_and_each_signal_counts_once() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    pipeline.connector.set("signal.enabled.channels", "kafka");
    pipeline.connector.0.remove("signal.file");
    let (name, topic) = (pipeline.name.clone(), format!("{}-signal", pipeline.name));
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "does not exist yet")?;
    pipeline.broker.create_topic(&topic, 3, &[])?;
    let signal = document(&pipeline, "execute-snapshot", blocking(accounts()));
    pipeline.broker.write(&topic, "another-prefix", &signal)?;
    pipeline.broker.write(&topic, &name, "not JSON")?;
    pipeline.broker.write(&topic, &name, &signal)?;
    connector.wait_for_log("asks for a blocking snapshot")?;
    connector.wait_for("the rows", |_| Ok(story(&pipeline)?.get(1).map(drop)))?;
    wait_for_complaint(&mut connector, "not JSON")?;
    pipeline.drain(&mut connector)?;
    connector.kill()?;

    // In another group, only the connector's offset knows what is done.
    pipeline.connector.set("signal.kafka.groupId", &name);
    let mut connector = pipeline.start()?;
    insert_signal(&mut pipeline, "unheard", "execute-snapshot", accounts())?;
    let last = document(&pipeline, "log", json!({"message": "the end"}));
    pipeline.broker.write(&topic, &name, &last)?;
    connector.wait_for_log("the end")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "r2"]);
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn the_signal_topic_goes_on_from_debeziums_group_and_moves_it() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    let (name, topic) = (pipeline.name.clone(), format!("{}-signal", pipeline.name));
    pipeline
        .connector
        .set("signal.enabled.channels", "kafka,file")
        .set("signal.kafka.groupId", &name);
    pipeline.broker.create_topic(&topic, 1, &[])?;
    for message in ["already done", "still due"] {
        let signal = document(&pipeline, "log", json!({"message": message}));
        pipeline.broker.write(&topic, &name, &signal)?;
    }
    let group: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", pipeline.broker.address())
        .set("group.id", &name)
        .create()?;
    let mut position = TopicPartitionList::new();
    position.add_partition_offset(&topic, 0, Offset::Offset(1))?;
    group.commit(&position, CommitMode::Sync)?;

    let mut connector = pipeline.start()?;
    connector.wait_for("the group's offset to move", |_| {
        let committed = group.committed_offsets(position.clone(), DEADLINE)?;
        Ok((committed.elements()[0].offset() == Offset::Offset(2)).then_some(()))
    })?;
    let log = connector.log();
    assert!(log.contains("still due") && !log.contains("already done"));
    Ok(())
}

#[test]
fn a_blocking_snapshot_takes_a_statement_and_outlives_a_bad_one() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 4)?;
    pipeline.captured_table("AARDVARKS", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline
        .connector
        .set("snapshot.include.collection.list", "NO.THING");
    let mut connector = pipeline.start()?;
    let data = json!({
        "data-collections": ["$S\\.A.*", "$S.MISSING"],
        "additional-conditions": [
            {"data-collection": "$S.ACCOUNTS", "filter": "SELECT * FROM $S.ACCOUNTS WHERE ID > 2"},
            {"data-collection": "$S.AARDVARKS", "filter": "SELECT NONSENSE"},
        ],
    });
    insert_signal(&mut pipeline, "b", "execute-snapshot", blocking(data))?;
    pipeline.drain(&mut connector)?;
    open_account(&mut pipeline, 5)?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, ["r3", "r4", "c5"]);
    assert_eq!(pipeline.events(ACCOUNTS)?[1]["source"]["snapshot"], "last");
    assert_mentions(&connector.complaints().concat(), &["MISSING", "AARDVARKS"]);
    let course = course(&pipeline, "Initial")?.join(" ");
    assert_mentions(&course, &["SQL_EXCEPTION", "SUCCEEDED COMPLETED"]);
    Ok(())
}

#[test]
fn a_blocking_snapshot_survives_a_kill_after_its_signal_is_gone() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 3)?;
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.SLOW('SELECT \"ID\", \"BALANCE\" FROM%', 1, 600000)")?;
    let data = blocking(accounts());
    file_signal(&pipeline, &mut connector, "execute-snapshot", data)?;
    connector.kill()?;
    assert_eq!(story(&pipeline)?, [""; 0]);

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    pipeline.run_to_end()?;
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3"]);
    Ok(())
}

#[test]
fn a_snapshot_waits_for_its_signal_table_to_be_registered() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
    pipeline.execute("CALL ASNCDC.REMOVETABLE('$S_OPS', 'SIGNALS')")?;
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "signals in it go unseen")?;
    file_signal(&pipeline, &mut connector, "execute-snapshot", accounts())?;
    wait_for_complaint(&mut connector, "waits for a signal table")?;
    pipeline.register("$S_OPS", "SIGNALS")?;
    open_account(&mut pipeline, 3)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(pipeline.applied(ACCOUNTS)?.len(), 3);
    Ok(())
}

#[test]
fn tail_acts_on_no_signal() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::new()?, 2)?;
    insert_signal(&mut pipeline, "row", "execute-snapshot", accounts())?;
    pipeline.wait_for_capture()?;
    let line = document(&pipeline, "execute-snapshot", accounts());
    fs::write(pipeline.path("signals"), &line)?;
    let mut command = pipeline.command("tail")?;
    let mut tail = Process::spawn(command.args(["--from", "head", "--until-idle"]))?;
    tail.expect_exit(0)?;

    assert_mentions(&tail.output(), &["execute-snapshot"]);
    assert_eq!(signal_rows(&mut pipeline)?, 1);
    assert_eq!(fs::read_to_string(pipeline.path("signals"))?, line);
    Ok(())
}
