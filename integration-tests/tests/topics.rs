//! Partitions, topic creation, and the topics beside the tables'.

use std::collections::BTreeSet;

use anyhow::Result;
use integration_tests::{Message, Pipeline};
use serde_json::{Value as Json, json};

use crate::common::*;

/// MurmurHash2 with the seed of Kafka's Java producer.
fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = words
        .iter()
        .fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
            let word = u32::from_le_bytes(*word).wrapping_mul(M);
            hash.wrapping_mul(M) ^ (word ^ (word >> 24)).wrapping_mul(M)
        });
    if !rest.is_empty() {
        let word = rest
            .iter()
            .rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

fn values(pipeline: &Pipeline, topic: &str) -> Result<Vec<Json>> {
    let records = pipeline.broker.read(topic)?;
    records.iter().map(Message::value_json).collect()
}

#[test]
fn keys_land_on_the_partitions_of_javas_producer() -> Result<()> {
    assert_eq!(murmur2(b"foobar") as i32, -790_332_482);
    let mut pipeline = Pipeline::new()?;
    pipeline.captured_table("CODES", "CODE VARCHAR(40) NOT NULL PRIMARY KEY")?;
    pipeline
        .broker
        .create_topic(&pipeline.topic("CODES"), 12, &[])?;
    pipeline.broker.create_topic(&pipeline.name, 12, &[])?;
    let mut connector = pipeline.start()?;
    let rows: Vec<_> = (0..100)
        .map(|n| format!("('{n}{}')", "é".repeat(n % 7)))
        .collect();
    pipeline.execute(&format!("INSERT INTO $S.CODES VALUES {}", rows.join(", ")))?;
    pipeline.execute("DELETE FROM $S.CODES")?;
    pipeline.drain(&mut connector)?;

    let records = pipeline.records("CODES")?;
    assert_eq!(records.len(), 300);
    for record in &records {
        let hash = murmur2(record.key.as_deref().expect("a key")) & 0x7fff_ffff;
        assert_eq!(record.partition as u32, hash % 12, "{}", record.key_json()?);
    }
    let schema_changes = pipeline.broker.read(&pipeline.name)?;
    let partitions: BTreeSet<_> = schema_changes.iter().map(|r| r.partition).collect();
    assert_eq!(partitions, [0].into());
    Ok(())
}

#[test]
fn topics_are_created_with_the_settings_of_their_group() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.captured_table("AUDIT", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.AUDIT VALUES (1)")?;
    pipeline
        .connector
        .set("topic.creation.default.replication.factor", 1)
        .set("topic.creation.default.partitions", 2)
        .set("topic.creation.default.retention.ms", 86_400_000)
        .set("topic.creation.groups", "ledger")
        .set("topic.creation.ledger.include", r".*\.A.*")
        .set("topic.creation.ledger.exclude", r".*\.AUDIT")
        .set("topic.creation.ledger.partitions", 5)
        .set("topic.creation.ledger.cleanup.policy", "compact");
    pipeline.run_to_end()?;

    // As in Connect, a group inherits only the partitions and the replication factor.
    let expectations = [
        (ACCOUNTS, 5, "compact", "604800000"),
        ("AUDIT", 2, "delete", "86400000"),
    ];
    for (table, partitions, policy, retention) in expectations {
        let topic = pipeline.topic(table);
        let config = pipeline.broker.topic_config(&topic)?;
        assert_eq!(pipeline.broker.partitions(&topic)?, partitions);
        assert_eq!(config["cleanup.policy"], policy);
        assert_eq!(config["retention.ms"], retention);
    }
    Ok(())
}

#[test]
fn heartbeats_go_on_while_nothing_changes() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.connector.set("heartbeat.interval.ms", 50);
    let mut connector = pipeline.start()?;
    let topic = format!("__debezium-heartbeat.{}", pipeline.name);
    connector.wait_for("five heartbeats", |_| {
        Ok((pipeline.broker.count(&topic)? >= 5).then_some(()))
    })?;

    let beats = pipeline.broker.read(&topic)?;
    assert_eq!(beats[4].key_json()?, json!({"serverName": pipeline.name}));
    let time = |index: usize| anyhow::Ok(beats[index].value_json()?["ts_ms"].as_i64());
    assert!(time(4)? > time(0)?);
    assert_eq!(story(&pipeline)?, ["r1"]);
    Ok(())
}

#[test]
fn the_heartbeats_action_query_runs_and_commits_each_time() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let query = format!(
        "UPDATE {}.ACCOUNTS SET BALANCE = BALANCE + 1",
        pipeline.schema
    );
    pipeline
        .connector
        .set("heartbeat.interval.ms", 50)
        .set("heartbeat.action.query", query);
    let mut connector = pipeline.start()?;
    let events = connector.wait_for("three updates", |_| {
        Ok(Some(pipeline.events(ACCOUNTS)?).filter(|events| events.len() >= 4))
    })?;
    let balances: Vec<_> = events.iter().map(|e| &e["after"]["BALANCE"]).collect();
    assert_eq!(balances[..4], [100, 101, 102, 103]);
    Ok(())
}

#[test]
fn a_transaction_ends_without_waiting_for_the_next() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.connector.set("provide.transaction.metadata", true);
    let mut connector = pipeline.start()?;
    pipeline.db2.transaction(&[
        "INSERT INTO $S.ACCOUNTS VALUES (2, 30)",
        "UPDATE $S.ACCOUNTS SET BALANCE = BALANCE - 30 WHERE ID = 1",
    ])?;
    pipeline.drain(&mut connector)?;

    let topic = format!("{}.transaction", pipeline.name);
    let marks = values(&pipeline, &topic)?;
    let statuses: Vec<_> = marks.iter().map(|mark| &mark["status"]).collect();
    assert_eq!(statuses, ["BEGIN", "END"]);
    let table = format!("{}.{ACCOUNTS}", pipeline.schema);
    let counts = json!([{"data_collection": table, "event_count": 2}]);
    assert_eq!(marks[1]["data_collections"], counts);
    assert_eq!(
        pipeline.events(ACCOUNTS)?[2]["transaction"],
        json!({"id": marks[1]["id"], "total_order": 2, "data_collection_order": 2})
    );

    connector.terminate()?;
    pipeline.run_to_end()?;
    assert_eq!(
        values(&pipeline, &topic)?,
        marks,
        "a restart repeats nothing"
    );
    Ok(())
}

#[test]
fn the_schema_history_is_kept_for_ever_and_written_once() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let topic = format!("{}-history", pipeline.name);
    pipeline
        .connector
        .set("schema.history.internal.kafka.topic", &topic)
        .set(
            "schema.history.internal.kafka.bootstrap.servers",
            pipeline.broker.address(),
        );
    pipeline.run_to_end()?;
    pipeline.run_to_end()?;

    let config = pipeline.broker.topic_config(&topic)?;
    assert_eq!(config["cleanup.policy"], "delete");
    assert_eq!(config["retention.bytes"], "-1");
    assert!([-1, i64::MAX].contains(&config["retention.ms"].parse()?));
    assert_eq!(pipeline.broker.partitions(&topic)?, 1);

    let id = format!(r#""{}"."{ACCOUNTS}""#, pipeline.schema);
    let mut entries = values(&pipeline, &topic)?;
    entries.retain(|entry| entry["tableChanges"][0]["id"] == id);
    assert_eq!(entries.len(), 1);
    let (entry, change) = (&entries[0], &entries[0]["tableChanges"][0]);
    assert_eq!(entry["source"], json!({"server": pipeline.name}));
    assert!(entry["position"]["commit_lsn"].is_string());
    assert_eq!(change["type"], "CREATE");
    assert_eq!(change["table"]["primaryKeyColumnNames"], json!(["ID"]));
    assert_eq!(change["table"]["columns"][1]["typeName"], "BIGINT");
    assert!(
        pipeline
            .broker
            .read(&topic)?
            .iter()
            .all(|r| r.key.is_none())
    );
    Ok(())
}
