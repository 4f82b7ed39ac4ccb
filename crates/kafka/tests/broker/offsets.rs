use std::time::Duration;

use db2stream_model::{Action, Lsn, Position};
use db2stream_state::{Checkpoint, Offset};
use futures_executor::block_on;
use rdkafka::Message;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::*;

fn debezium_value(commit: u128) -> String {
    format!(
        r#"{{"commit_lsn":"{}","change_lsn":"NULL"}}"#,
        Lsn::new(commit)
    )
}

fn before(commit: u128) -> Option<Checkpoint> {
    Some(Offset::at(Position::BeforeCommit(Lsn::new(commit))).into())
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
    assert_eq!(topic_setting(topic, "segment.bytes"), "52428800");
    write(topic, OFFSET_KEY, Some("{}"));
    let partitions = read_checkpoints(topic);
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
        assert_error(
            open(&settings),
            Action::Stop,
            &[policy, "--add-config cleanup.policy=compact"],
        );
    }
}

#[test]
fn too_few_brokers_for_the_topic_names_the_setting() {
    let mut settings = settings();
    settings.offsets.replication_factor = Some(3);
    assert_error(
        open(&settings),
        Action::Retry,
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
    assert_error(
        store.load(),
        Action::Stop,
        &[topic, OFFSET_KEY, "not a JSON object"],
    );
    write(topic, OFFSET_KEY, Some(&debezium_value(3)));
    assert_eq!(store.load(), Ok(before(3)));
    write(topic, OFFSET_KEY, Some(""));
    assert_error(store.load(), Action::Stop, &["not a JSON object"]);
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
    store.replace(None).unwrap();
    assert_eq!(open(&worker).unwrap().load(), Ok(None));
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
        scope.spawn(|| drop(sender.send(store.load())));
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

/// Without the writers' claims.
fn read_checkpoints(topic: &str) -> Vec<Vec<OwnedMessage>> {
    let mut partitions = read(topic);
    for records in &mut partitions {
        records.retain(|it| !it.key().unwrap().ends_with(br#""current"}]"#));
    }
    partitions
}

fn record_count(topic: &str) -> usize {
    read_checkpoints(topic).iter().map(Vec::len).sum()
}

#[test]
fn only_tables_that_changed_are_written_and_before_the_offset() {
    let mut settings = settings();
    settings.offsets.partitions = 1;
    let topic = &settings.offsets.topic;
    let store_anew = |checkpoint: Checkpoint| {
        let (store, mut producer) = connect(&settings);
        producer.checkpoint(checkpoint.clone());
        producer.flush().unwrap();
        assert_eq!(store.load(), Ok(Some(checkpoint)));
    };
    store_anew(with_tables(1, &[("KEPT", 1), ("CHANGED", 1), ("GONE", 1)]));
    store_anew(with_tables(2, &[("KEPT", 1), ("CHANGED", 2)]));
    store_anew(with_tables(2, &[("KEPT", 1), ("CHANGED", 2)]));

    let key = |table| {
        format!(
            r#"["ledger",{{"server":"bank","db2stream_schema":"BANK","db2stream_table":"{table}"}}]"#
        )
    };
    let records = &read_checkpoints(topic)[0][4..];
    let written: Vec<_> = records
        .iter()
        .map(|it| {
            (
                it.key_view::<str>().unwrap().unwrap().to_owned(),
                it.payload().is_some(),
            )
        })
        .collect();
    assert_eq!(
        written,
        [
            (key("CHANGED"), true),
            (key("GONE"), false),
            (OFFSET_KEY.into(), true)
        ]
    );

    write(topic, &key("KEPT"), Some("{}"));
    assert_error(
        open(&settings).unwrap().load(),
        Action::Stop,
        &["KEPT", "db2stream_format"],
    );
}

#[test]
fn tables_from_before_debezium_ran_do_not_count_and_are_cleared() {
    let settings = settings();
    let store = open(&settings).unwrap();
    store
        .replace(Some(with_tables(1, &[("OLD", 1), ("BOTH", 1)])))
        .unwrap();
    write(
        &settings.offsets.topic,
        OFFSET_KEY,
        Some(&debezium_value(5)),
    );
    let (_, mut producer) = connect(&settings);
    assert_eq!(producer.stored(), before(5).as_ref());
    let same_position = Checkpoint {
        offset: before(5).unwrap().offset,
        ..with_tables(0, &[("BOTH", 1)])
    };
    producer.checkpoint(same_position.clone());
    producer.flush().unwrap();
    assert_eq!(store.load(), Ok(Some(same_position)));
}

#[test]
fn thousands_of_tables_are_stored_and_a_reset_leaves_none() {
    let settings = settings();
    let names: Vec<_> = (0..3000).map(|number| format!("T{number}")).collect();
    let checkpoint = with_tables(
        1,
        &names
            .iter()
            .map(|name| (name.as_str(), 7))
            .collect::<Vec<_>>(),
    );
    let (store, mut producer) = connect(&settings);
    producer.checkpoint(checkpoint.clone());
    poll_until_stored(&mut producer, &checkpoint);
    assert!(store.load() == Ok(Some(checkpoint)));

    store.replace(None).unwrap();
    assert_eq!((store.load(), store.stored_text()), (Ok(None), Ok(None)));
    assert_eq!(record_count(&settings.offsets.topic), 2 * 3001);
}

#[test]
fn an_unreadable_offset_can_be_shown_and_replaced() {
    let settings = settings();
    let store = open(&settings).unwrap();
    write(&settings.offsets.topic, OFFSET_KEY, Some("garbage"));
    assert_eq!(store.stored_text(), Ok(Some("garbage".into())));
    store.replace(Some(after(4))).unwrap();
    assert_eq!(store.load(), Ok(Some(after(4))));
}

/// An unreadable record at the topic's start stands for all that a load must not need to read.
#[test]
fn a_load_reads_only_the_end_of_an_old_topic() {
    let mut settings = settings();
    settings.offsets.partitions = 1;
    let (store, mut producer) = connect(&settings);
    let old = r#"["ledger",{"server":"bank","db2stream_schema":"BANK","db2stream_table":"OLD"}]"#;
    write(&settings.offsets.topic, old, Some("garbage"));
    let mut checkpoint = with_tables(0, &[("QUIET", 1)]);
    for commit in 1..=2200 {
        checkpoint.offset = after(commit).offset;
        producer.checkpoint(checkpoint.clone());
        producer.flush().unwrap();
    }
    assert_eq!(store.load(), Ok(Some(checkpoint)));
}

#[test]
fn a_table_far_behind_the_offset_is_found_and_then_written_again() {
    let mut settings = settings();
    settings.offsets.partitions = 1;
    let (store, topic) = (open(&settings).unwrap(), &settings.offsets.topic);
    let checkpoint = |commit| with_tables(commit, &[("QUIET", 1)]);
    store.replace(Some(checkpoint(1))).unwrap();
    let offset = values(&read(topic)[0])[1].to_owned();
    let filler: BaseProducer = plain_client().create().unwrap();
    for _ in 0..12_000 {
        filler
            .send(BaseRecord::to(topic).key(OFFSET_KEY).payload(&offset))
            .unwrap();
    }
    filler.flush(DEADLINE).unwrap();

    let (_, mut producer) = connect(&settings);
    assert_eq!(producer.stored(), Some(&checkpoint(1)));
    producer.checkpoint(checkpoint(2));
    producer.flush().unwrap();
    assert_eq!(record_count(topic), 2 + 12_000 + 2);
}
