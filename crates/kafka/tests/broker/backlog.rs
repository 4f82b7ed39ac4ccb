//! Records that wait in front of librdkafka's queue. That queue holds ten here, so most of them do.

use std::time::{Duration, Instant};

use db2stream_config::{ExactlyOnceSettings, KafkaSettings, TransactionBoundary};
use db2stream_kafka::{OffsetStore, Producer};
use db2stream_model::{Action, Code, Error, RecordSink, Shutdown};
use rdkafka::mocking::MockCluster;

use crate::support::*;

const PARTITIONS: i32 = 8;

fn with_small_queue(mut settings: KafkaSettings) -> KafkaSettings {
    let limit = properties(&[("queue.buffering.max.messages", "10")]);
    settings.producer.extend(limit);
    settings
}

fn new_topics() -> [String; 2] {
    let topics = ["first", "second"].map(unique);
    (topics.iter()).for_each(|topic| create_topic(topic, PARTITIONS, &[]));
    topics
}

/// Sends each value to both topics, under one key.
fn send(producer: &mut Producer, topics: &[String; 2], values: &[String]) {
    for value in values {
        for topic in topics {
            producer.send(record(topic, "key", value)).unwrap();
        }
    }
    assert!(producer.has_backlog());
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

#[test]
fn a_transaction_commits_the_waiting_records_of_its_checkpoint_and_no_others() {
    let (mut settings, topics) = (with_small_queue(settings()), new_topics());
    settings.exactly_once = Some(ExactlyOnceSettings {
        transactional_id: unique("task"),
        boundary: TransactionBoundary::Poll,
    });
    let ((store, mut producer), sent) = (connect(&settings), numbers(300));
    let (covered, uncovered) = sent.split_at(150);
    send(&mut producer, &topics, covered);
    producer.checkpoint(after(1));
    poll_until_stored(&mut producer, &after(1));
    assert!(!producer.has_backlog());

    producer.checkpoint(after(2));
    send(&mut producer, &topics, uncovered);
    producer.poll().unwrap();
    assert_eq!(producer.flush(), Err(Error::interrupted()));
    drop(producer);

    let (_, mut next) = connect(&settings);
    send(&mut next, &topics, uncovered);
    next.checkpoint(after(3));
    next.flush().unwrap();
    assert_eq!(store.load(), Ok(Some(after(3))));
    for topic in &topics {
        assert_eq!(values(&read(topic).concat()), sent);
    }
}

#[test]
fn a_newer_claim_drops_the_waiting_records_and_leaves_other_connectors_alone() {
    let (mut settings, topics) = (with_small_queue(settings()), new_topics());
    settings.offsets.partitions = 1;
    let (store, mut first) = connect(&settings);
    let shutdown = Shutdown::default();
    let other_store = OffsetStore::open(&settings, "other", "other", &shutdown).unwrap();
    let mut other = Producer::connect(&settings, &other_store, &shutdown).unwrap();
    other.resume(&other_store).unwrap();

    let sent = numbers(500);
    send(&mut first, &topics, &sent);
    first.checkpoint(after(1));
    let (_, second) = connect(&settings);
    let start = Instant::now();
    let error = loop {
        assert!(start.elapsed() < DEADLINE, "it was not fenced");
        match first.poll() {
            Ok(()) => std::thread::yield_now(),
            Err(error) => break error,
        }
    };
    assert_eq!(error.code(), Code::Fenced);
    assert_eq!(first.flush(), Err(error));
    drop((first, second));
    assert_eq!(store.load(), Ok(None));
    let arrived = topics.iter().map(|topic| read(topic).concat().len());
    assert!(arrived.sum::<usize>() < 2 * sent.len());

    other.checkpoint(after(7));
    other.flush().unwrap();
    assert_eq!(other_store.load(), Ok(Some(after(7))));
}

#[test]
fn in_an_outage_records_wait_within_the_buffer_and_a_shutdown_stores_no_offset_for_them() {
    const BUFFER_KIB: usize = 256;
    let (cluster, shutdown) = (MockCluster::new(1).unwrap(), Shutdown::default());
    let servers = cluster.bootstrap_servers();
    let mut settings = with_small_queue(settings_with(&[("bootstrap.servers", &servers)]));
    let buffer = properties(&[("queue.buffering.max.kbytes", &BUFFER_KIB.to_string())]);
    settings.producer.extend(buffer);
    settings.offsets.flush_timeout = Duration::from_millis(300);
    cluster.create_topic(&settings.offsets.topic, 1, 1).unwrap();
    let topics = ["first", "second"];
    for topic in topics {
        cluster.create_topic(topic, PARTITIONS, 1).unwrap();
    }
    let store = open(&settings).unwrap();
    let mut producer = Producer::connect(&settings, &store, &shutdown).unwrap();
    producer.resume(&store).unwrap();
    for topic in topics {
        producer.send(record(topic, "key", "before")).unwrap();
    }
    producer.checkpoint(after(0));
    producer.flush().unwrap();

    cluster.broker_down(1).unwrap();
    shutdown.request();
    let (kib, mut taken) = ("x".repeat(1024), 0);
    let error = loop {
        assert!(taken <= BUFFER_KIB, "the buffer has no limit");
        if let Err(error) = producer.send(record(topics[taken % 2], "key", &kib)) {
            break error;
        }
        taken += 1;
        producer.checkpoint(after(taken as u128));
    };
    assert_eq!(error, Error::interrupted());
    assert!(taken > BUFFER_KIB / 2, "{taken} records");
    let unacknowledged = format!("{taken} records unacknowledged");
    assert_error(producer.flush(), Action::Retry, &[&unacknowledged]);
    drop(producer);
    cluster.broker_up(1).unwrap();
    assert_eq!(store.load(), Ok(Some(after(0))));
}
