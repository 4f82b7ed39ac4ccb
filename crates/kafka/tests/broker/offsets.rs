use std::time::Duration;

use db2stream_model::{FaultKind, Lsn, Offset, Position};
use futures_executor::block_on;
use rdkafka::Message;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::*;

fn debezium_value(commit: u128) -> String {
    format!(
        r#"{{"commit_lsn":"{}","change_lsn":"NULL"}}"#,
        Lsn::new(commit)
    )
}

fn before(commit: u128) -> Option<Offset> {
    Some(Offset::at(Position::BeforeCommit(Lsn::new(commit))))
}

#[test]
fn a_missing_topic_is_created_compacted_and_holds_connects_key() {
    let settings = settings();
    let (store, mut producer) = connect(&settings);
    assert_eq!(store.load(), Ok(None));
    producer.checkpoint(after(7));
    producer.flush().unwrap();
    assert_eq!(open(&settings).unwrap().load(), Ok(Some(after(7))));

    let topic = &settings.offsets.topic;
    assert_eq!(topic_setting(topic, "cleanup.policy"), "compact");
    write(topic, OFFSET_KEY, Some("{}"));
    let partitions = read(topic);
    assert_eq!(partitions.len(), 5);
    let both = partitions
        .iter()
        .find(|records| records.len() == 2)
        .expect("one partition for the key");
    assert_eq!(both[0].key(), Some(OFFSET_KEY.as_bytes()));
}

#[test]
fn a_topic_that_can_delete_is_refused_with_the_command() {
    for policy in ["delete", "compact,delete"] {
        let settings = settings();
        create_topic(&settings.offsets.topic, 1, &[("cleanup.policy", policy)]);
        assert_fault(
            open(&settings),
            FaultKind::Permanent,
            &[policy, "--add-config cleanup.policy=compact"],
        );
    }
}

#[test]
fn too_few_brokers_for_the_topic_names_the_setting() {
    let mut settings = settings();
    settings.offsets.replication_factor = 3;
    assert_fault(
        open(&settings),
        FaultKind::Environment,
        &["offset.storage.replication.factor"],
    );
}

#[test]
fn the_last_record_under_the_key_decides() {
    let settings = settings();
    let (store, topic) = (open(&settings).unwrap(), &settings.offsets.topic);
    write(topic, r#"["other",{"server":"bank"}]"#, Some("not ours"));
    assert_eq!(store.load(), Ok(None));
    write(topic, OFFSET_KEY, Some("garbage"));
    assert_fault(
        store.load(),
        FaultKind::Permanent,
        &[topic, OFFSET_KEY, "not a JSON object"],
    );
    write(topic, OFFSET_KEY, Some(&debezium_value(3)));
    assert_eq!(store.load(), Ok(before(3)));
    write(topic, OFFSET_KEY, Some(""));
    assert_fault(store.load(), FaultKind::Permanent, &["not a JSON object"]);
    write(topic, OFFSET_KEY, None);
    assert_eq!(store.load(), Ok(None));
}

#[test]
fn an_offset_is_found_after_the_topic_has_grown() {
    let mut settings = settings();
    settings.offsets.partitions = 1;
    let (store, topic) = (open(&settings).unwrap(), &settings.offsets.topic);
    write(topic, OFFSET_KEY, Some(&debezium_value(1)));
    block_on(admin().create_partitions([&NewPartitions::new(topic, 12)], &AdminOptions::new()))
        .unwrap();
    await_partitions(topic, 12);
    assert_eq!(store.load(), Ok(before(1)));
    write(topic, OFFSET_KEY, Some(&debezium_value(2)));
    assert_eq!(
        read(topic)[0].len(),
        1,
        "the key must have moved for this test to mean anything"
    );
    assert_eq!(store.load(), Ok(before(2)));
}

#[test]
fn the_workers_topic_counts_until_the_connectors_own_has_a_record() {
    let (worker, mut own) = (settings(), settings());
    own.offsets.fallback_topic = Some(worker.offsets.topic.clone());
    let store = open(&own).unwrap();
    assert_eq!(store.load(), Ok(None));
    open(&worker).unwrap();
    write(&worker.offsets.topic, OFFSET_KEY, Some(&debezium_value(1)));
    assert_eq!(store.load(), Ok(before(1)));
    write(&own.offsets.topic, OFFSET_KEY, None);
    assert_eq!(store.load(), Ok(None));
}

#[test]
fn an_open_transaction_is_waited_for_and_an_aborted_offset_ignored() {
    let mut settings = settings();
    settings.offsets.partitions = 1;
    let (store, topic) = (open(&settings).unwrap(), &settings.offsets.topic);
    write(topic, OFFSET_KEY, Some(&debezium_value(1)));
    let other: BaseProducer = plain_client()
        .set("transactional.id", unique("task"))
        .create()
        .unwrap();
    other.init_transactions(DEADLINE).unwrap();
    let send_in_transaction = |commit| {
        other.begin_transaction().unwrap();
        other
            .send(
                BaseRecord::to(topic)
                    .key(OFFSET_KEY)
                    .payload(&debezium_value(commit)),
            )
            .unwrap();
        other.flush(DEADLINE).unwrap();
    };

    send_in_transaction(2);
    let (sender, loaded) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| sender.send(store.load()));
        assert!(
            loaded.recv_timeout(Duration::from_secs(2)).is_err(),
            "it did not wait"
        );
        other.commit_transaction(DEADLINE).unwrap();
    });
    assert_eq!(loaded.recv().unwrap(), Ok(before(2)));

    send_in_transaction(3);
    other.abort_transaction(DEADLINE).unwrap();
    assert_eq!(store.load(), Ok(before(2)));
}
