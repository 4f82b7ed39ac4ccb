//! KAFKA-20734: a transaction ends while one of its partitions has no leader.
//!
//! The cases share one outage of the second broker, since brokers take long to start.

use integration_tests::fleet::Fleet;
use integration_tests::{Broker, Brokers, Database, wait_for};
use serde_json::json;

use super::*;
use crate::doctor::diagnose;

const INTERVAL: &str = "transaction.boundary.interval.ms";

/// A connector that has sent its snapshot, with its topic and its offsets on these brokers.
fn connector_on(brokers: &Brokers, topic_on: i32, offsets_on: i32) -> Result<Pipeline> {
    let (database, broker) = (
        Database::simulator::<&str>([])?,
        Broker::at(&brokers.bootstrap())?,
    );
    let mut pipeline = with_accounts(Pipeline::between(database, broker)?)?;
    brokers.create_on(topic_on, &pipeline.topic(ACCOUNTS))?;
    brokers.create_on(offsets_on, pipeline.offsets_topic())?;
    (pipeline.worker)
        .set("group.id", GROUP)
        .set("exactly.once.source.support", "enabled");
    (pipeline.connector)
        .set("include.schema.changes", false)
        .set("transaction.boundary", "interval")
        .set(
            "producer.override.transaction.timeout.ms",
            NEVER_MS + 200_000,
        )
        .set(INTERVAL, 50);
    pipeline.run_to_end()?;
    Ok(pipeline)
}

/// Starts the connector, and leaves it with this account in an open transaction.
fn hold_open(pipeline: &mut Pipeline, id: u32, interval_ms: u32) -> Result<Process> {
    pipeline.connector.set(INTERVAL, interval_ms);
    let mut connector = pipeline.start()?;
    open_account(pipeline, id)?;
    wait_for_open_transaction(pipeline, &mut connector, 1)?;
    pipeline.connector.set(INTERVAL, 50);
    Ok(connector)
}

/// A producer without the guard, in an open transaction with these topics, keys and values.
fn plain(bootstrap: &str, id: &str, records: &[(&str, &str, &str)]) -> Result<BaseProducer> {
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", bootstrap)
        .set("transactional.id", id)
        .set("transaction.timeout.ms", NEVER_MS.to_string())
        .create()?;
    producer.init_transactions(DEADLINE)?;
    producer.begin_transaction()?;
    for (topic, key, value) in records {
        let record = BaseRecord::to(topic).key(*key).payload(*value);
        producer.send(record).map_err(|(error, _)| error)?;
    }
    producer.flush(DEADLINE)?;
    Ok(producer)
}

fn note_key(pipeline: &Pipeline) -> String {
    let member = format!(
        r#","db2stream_open_topic":"{}"}}]"#,
        pipeline.topic(ACCOUNTS)
    );
    pipeline.offset_key().replace("}]", &member)
}

/// No signal can be aimed between the abort and the first poll, so the test leaves what a kill there would.
#[test]
fn a_start_after_a_crash_behind_the_abort_still_repairs_the_table() -> Result<()> {
    let mut pipeline = pipeline_with("poll")?;
    pipeline.run_to_end()?;
    let (topic, mut offset) = (pipeline.topic(ACCOUNTS), pipeline.offset()?);
    open_account(&mut pipeline, 2)?;
    offset["commit_lsn"] = json!(pipeline.db2.synchpoint("ASNCDC")?.to_string());
    pipeline.set_offset(&offset)?;
    let first = pipeline.broker.count(&topic)?;
    let row = (&*topic, r#"{"ID":2}"#, r#"{"op":"c"}"#);
    let id = format!("{GROUP}-{}-0", pipeline.name);
    plain(pipeline.broker.address(), &id, &[row])?.abort_transaction(DEADLINE)?;
    let note = json!({
        "first_offsets": json!({"0": first}).to_string(),
        "tables": json!([[pipeline.schema, ACCOUNTS]]).to_string(),
    });
    let note = (
        pipeline.offsets_topic(),
        &*note_key(&pipeline),
        &*note.to_string(),
    );
    plain(pipeline.broker.address(), &id, &[note])?.commit_transaction(DEADLINE)?;

    let mut connector = pipeline.start()?;
    connector.wait_for("the repair", |_| {
        Ok((story(&pipeline)? == ["r1", "r2"]).then_some(()))
    })?;
    connector.terminate()
}

#[test]
fn a_plain_producer_loses_a_committed_row_and_the_connector_neither_loses_nor_repeats_one()
-> Result<()> {
    let mut brokers = Brokers::start(
        3,
        "broker.session.timeout.ms=8000\nbroker.heartbeat.interval.ms=1000",
    )?;
    // Kafka's own topics are made at their first use, and must outlast the outage.
    for topic in ["__transaction_state", "__consumer_offsets"] {
        brokers.create_on(1, topic)?;
    }
    brokers.create_on(2, "plain")?;
    let unguarded = plain(
        &brokers.bootstrap(),
        "plain",
        &[("plain", "1", "committed")],
    )?;

    let mut stopping = connector_on(&brokers, 2, 1)?;
    let mut stopper = hold_open(&mut stopping, 2, NEVER_MS)?;

    let mut crashing = connector_on(&brokers, 2, 1)?;
    hold_open(&mut crashing, 2, NEVER_MS)?.kill()?;

    // No signal can be aimed between an offset and its commit, so the test plays that connector.
    let mut hidden = connector_on(&brokers, 1, 2)?;
    let (topic, mut offset) = (hidden.topic(ACCOUNTS), hidden.offset()?);
    open_account(&mut hidden, 2)?;
    let at = hidden.broker.count(&topic)?;
    offset["commit_lsn"] = json!(hidden.db2.synchpoint("ASNCDC")?.to_string());
    offset["db2stream_tables"] = json!("0");
    offset["db2stream_written"] = json!(json!({&topic: [[0, at, at + 1]]}).to_string());
    let records = [
        (&*topic, r#"{"ID":2}"#, r#"{"op":"c"}"#),
        (
            hidden.offsets_topic(),
            &hidden.offset_key(),
            &offset.to_string(),
        ),
    ];
    let hider = plain(
        &brokers.bootstrap(),
        &format!("{GROUP}-{}-0", hidden.name),
        &records,
    )?;

    // Debezium's offset lists no records.
    let mut inherited = connector_on(&brokers, 2, 1)?;
    let (topic, mut offset) = (inherited.topic(ACCOUNTS), inherited.offset()?);
    open_account(&mut inherited, 2)?;
    offset["commit_lsn"] = json!(inherited.db2.synchpoint("ASNCDC")?.to_string());
    (offset.as_object_mut().unwrap()).retain(|name, _| !name.starts_with("db2stream_"));
    let records = [
        (&*topic, r#"{"ID":2}"#, r#"{"op":"c"}"#),
        (
            inherited.offsets_topic(),
            &inherited.offset_key(),
            &offset.to_string(),
        ),
    ];
    let debezium = plain(
        &brokers.bootstrap(),
        &format!("{GROUP}-{}-0", inherited.name),
        &records,
    )?;

    // The same for a change of a cluster's configuration, which its worker has not confirmed.
    let mut fleet = Fleet::new()?;
    let cluster = format!(
        "{}.db2stream",
        fleet.pipeline.worker.get("group.id").unwrap()
    );
    let config = format!("{cluster}.config");
    fleet
        .pipeline
        .worker
        .set("bootstrap.servers", brokers.bootstrap());
    fleet
        .pipeline
        .worker
        .0
        .remove("offset.storage.replication.factor");
    brokers.create_on(2, &config)?;
    let editor = plain(
        &brokers.bootstrap(),
        &cluster,
        &[(&config, "unconfirmed", "{}")],
    )?;

    let mut running = connector_on(&brokers, 2, 1)?;
    let before = running.offset()?;
    let mut runner = hold_open(&mut running, 2, 8_000)?;
    runner.signal(Signal::STOP)?;

    brokers.kill(2);
    brokers.wait_for_leader("plain", -1)?;
    for producer in [&unguarded, &hider, &debezium, &editor] {
        producer.commit_transaction(DEADLINE)?;
    }
    stopper.signal(Signal::TERM)?;
    runner.signal(Signal::CONT)?;
    // Taking the id aborts the transaction.
    plain(
        &brokers.bootstrap(),
        &format!("{GROUP}-{}-0", crashing.name),
        &[],
    )?;
    stopper.expect_exit(0)?;
    runner.wait_for("its commit", |_| {
        Ok((running.offset()? != before).then_some(()))
    })?;
    brokers.launch()?;
    brokers.wait_for_leader("plain", 2)?;

    // Each one's next transaction is aborted.
    plain(&brokers.bootstrap(), "plain", &[("plain", "2", "aborted")])?
        .abort_transaction(DEADLINE)?;
    let broker = Broker::at(&brokers.bootstrap())?;
    Uncommitted::on(&broker)?.wait_until_decided(&broker, "plain")?;
    assert_eq!(
        broker.read("plain")?,
        [],
        "this Kafka no longer loses markers"
    );

    hold_open(&mut stopping, 3, NEVER_MS)?.kill()?;
    assert_eq!(story(&stopping)?, ["r1", "c2"]);
    stopping.run_to_end()?;
    assert_each_account_once(&stopping, 3)?;

    wait_for_complaint(&mut runner, "has not reached")?;
    wait_for("the running connector's row", || {
        Ok((story(&running)?.len() > 1).then_some(()))
    })?;
    runner.terminate()?;
    assert_each_account_once(&running, 2)?;

    for pipeline in [&mut crashing, &mut hidden] {
        let connector = pipeline.run_to_end()?;
        assert_mentions(&connector.log(), &["KAFKA-20734"]);
        assert_each_account_once(pipeline, 2)?;
    }

    open_account(&mut inherited, 3)?;
    let mut connector = inherited.start()?;
    connector.wait_for("the repair", |_| {
        Ok((story(&inherited)?.len() == 3).then_some(()))
    })?;
    assert_eq!(story(&inherited)?, ["r1", "c3", "r2"]);
    connector.terminate()?;
    let note = note_key(&inherited);
    let mut notes = inherited.broker.read(inherited.offsets_topic())?;
    notes.retain(|it| it.key.as_deref() == Some(note.as_bytes()));
    let is_stored = notes.iter().map(|it| it.value.is_some());
    assert_eq!(Vec::from_iter(is_stored), [true, false]);

    let worker = fleet.start(|_| ())?;
    (worker.api.post("/connectors", &fleet.connector("ledger"))?).expect(201)?;
    let keys: Vec<_> = broker
        .read(&config)?
        .into_iter()
        .filter_map(|it| it.key)
        .collect();
    assert!(keys.len() == 1 && keys[0] != b"unconfirmed", "{keys:?}");

    let findings = json!(diagnose(&running, &[], 0)?.findings()).to_string();
    assert_mentions(&findings, &["single replica", running.offsets_topic()]);
    Ok(())
}
