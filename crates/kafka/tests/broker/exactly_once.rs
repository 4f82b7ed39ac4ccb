//! `read` and `OffsetStore::load` see committed records only.

use std::time::{Duration, Instant};

use db2stream_config::{ExactlyOnceSettings, KafkaSettings, TransactionBoundary};
use db2stream_kafka::Producer;
use db2stream_model::{Action, Error, Lsn, Position, Record, RecordSink, Result};
use db2stream_state::{Checkpoint, Offset};
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::support::*;

fn exactly_once(boundary: TransactionBoundary, timeout_ms: &str) -> (KafkaSettings, String) {
    let mut settings = settings();
    settings.exactly_once = Some(ExactlyOnceSettings {
        transactional_id: unique("task"),
        boundary,
    });
    settings
        .producer
        .extend(properties(&[("transaction.timeout.ms", timeout_ms)]));
    let topic = unique("once");
    create_topic(&topic, 1, &[]);
    (settings, topic)
}

fn inside(commit: u128) -> Checkpoint {
    let (commit, intent) = (Lsn::new(commit), Lsn::new(1));
    Offset {
        last_change: Some((intent, 1)),
        ..Offset::at(Position::AfterChange { commit, intent })
    }
    .into()
}

fn step(producer: &mut Producer, topic: &str, value: &str, checkpoint: Checkpoint) -> Result<()> {
    producer.send(record(topic, "key", value))?;
    producer.checkpoint(checkpoint);
    producer.poll()
}

/// The first offset that a transaction holds back, and the end of the topic.
fn ends(topic: &str) -> [i64; 2] {
    ["read_committed", "read_uncommitted"].map(|level| {
        let reader: BaseConsumer = plain_client()
            .set("isolation.level", level)
            .create()
            .unwrap();
        reader.fetch_watermarks(topic, 0, DEADLINE).unwrap().1
    })
}

fn await_ends(topic: &str, wanted: impl Fn([i64; 2]) -> bool) {
    let start = Instant::now();
    while !wanted(ends(topic)) {
        assert!(
            start.elapsed() < DEADLINE,
            "{topic} ends at {:?}",
            ends(topic)
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn await_open_transaction(topic: &str) {
    await_ends(topic, |[stable, end]| stable < end);
}

/// The values, once no transaction is open.
fn committed(topic: &str) -> Vec<String> {
    await_ends(topic, |[stable, end]| stable == end);
    values(&read(topic)[0])
        .into_iter()
        .map(String::from)
        .collect()
}

#[test]
fn records_after_the_last_checkpoint_are_never_committed() {
    let (settings, topic) = exactly_once(TransactionBoundary::Poll, "60000");
    let (store, mut producer) = connect(&settings);
    let first = with_tables(1, &[("T", 1)]);
    step(&mut producer, &topic, "covered", first.clone()).unwrap();
    poll_until_stored(&mut producer, &first);
    step(&mut producer, &topic, "same position", first.clone()).unwrap();
    producer.flush().unwrap();

    producer.checkpoint(after(2));
    producer.send(record(&topic, "key", "uncovered")).unwrap();
    await_open_transaction(&topic);
    producer.poll().unwrap();
    assert_eq!(producer.flush(), Err(Error::interrupted()));
    assert_eq!(committed(&topic), ["covered", "same position"]);
    assert_eq!(store.load(), Ok(Some(first)));
}

#[test]
fn an_idle_connector_commits_a_new_position() {
    let (store, mut producer) = connect(&exactly_once(TransactionBoundary::Poll, "60000").0);
    producer.checkpoint(after(9));
    poll_until_stored(&mut producer, &after(9));
    assert_eq!(store.load(), Ok(Some(after(9))));
}

#[test]
fn a_second_instance_fences_the_first() {
    for with_open_transaction in [false, true] {
        let (settings, topic) = exactly_once(TransactionBoundary::Poll, "60000");
        let (store, mut first) = connect(&settings);
        step(&mut first, &topic, "first", after(1))
            .and_then(|()| first.flush())
            .unwrap();
        if with_open_transaction {
            first.send(record(&topic, "key", "open")).unwrap();
            await_open_transaction(&topic);
        }
        let (_, mut second) = connect(&settings);
        assert_eq!(second.stored(), Some(&after(1)));

        let zombie = step(&mut first, &topic, "zombie", after(5)).and_then(|()| first.flush());
        assert_error(zombie, Action::Stop, &["fenced", "task-"]);
        step(&mut second, &topic, "second", after(2))
            .and_then(|()| second.flush())
            .unwrap();
        assert_eq!(committed(&topic), ["first", "second"]);
        assert_eq!(store.load(), Ok(Some(after(2))));

        store.replace(None).unwrap();
        let after_reset = step(&mut second, &topic, "late", after(3)).and_then(|()| second.flush());
        assert_error(after_reset, Action::Stop, &["fenced"]);
    }
}

#[test]
fn a_db2_transaction_becomes_visible_whole_or_not_at_all() {
    let (settings, topic) = exactly_once(TransactionBoundary::Connector, "600000");
    let (store, mut producer) = connect(&settings);
    step(&mut producer, &topic, "debit", inside(1)).unwrap();
    await_open_transaction(&topic);
    producer.poll().unwrap();
    assert_eq!(producer.stored(), None);
    step(&mut producer, &topic, "credit", after(1)).unwrap();
    poll_until_stored(&mut producer, &after(1));

    step(&mut producer, &topic, "half", inside(2)).unwrap();
    assert_eq!(producer.flush(), Err(Error::interrupted()));
    assert_eq!(committed(&topic), ["debit", "credit"]);
    assert_eq!(store.load(), Ok(Some(after(1))));
}

#[test]
fn no_boundary_lets_a_transaction_reach_its_timeout() {
    for boundary in [
        TransactionBoundary::Connector,
        TransactionBoundary::Interval(Duration::from_secs(3600)),
    ] {
        let (settings, topic) = exactly_once(boundary, "6000");
        let (_, mut producer) = connect(&settings);
        step(&mut producer, &topic, "part", inside(1)).unwrap();
        assert_eq!(producer.stored(), None);
        poll_until_stored(&mut producer, &inside(1));
        assert_eq!(committed(&topic), ["part"]);
    }
}

#[test]
fn an_expired_transaction_is_retried_unless_another_instance_has_moved_on() {
    let expire = |is_replaced: bool| {
        let (settings, topic) = exactly_once(TransactionBoundary::Poll, "3000");
        let (_, mut producer) = connect(&settings);
        producer.send(record(&topic, "key", "expires")).unwrap();
        await_ends(&topic, |[_, end]| end > 0);
        assert!(committed(&topic).is_empty());
        if is_replaced {
            open(&settings).unwrap().replace(Some(after(7))).unwrap();
        }
        producer.checkpoint(after(1));
        producer.flush()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| assert_error(expire(true), Action::Stop, &["fenced"]));
        assert_error(expire(false), Action::Retry, &["transaction.timeout.ms"]);
    });
}

#[test]
fn a_refused_record_aborts_its_transaction() {
    let (settings, topic) = exactly_once(TransactionBoundary::Poll, "600000");
    let compacted = unique("compacted");
    create_topic(&compacted, 1, &[("cleanup.policy", "compact")]);
    let (store, mut producer) = connect(&settings);
    producer.send(record(&topic, "key", "good")).unwrap();
    await_open_transaction(&topic);
    producer
        .send(Record {
            key: None,
            ..record(&compacted, "", "bad")
        })
        .unwrap();
    producer.checkpoint(after(1));
    assert_error(
        producer.flush(),
        Action::Stop,
        &[&compacted, "without a key"],
    );
    assert!(committed(&topic).is_empty());
    assert_eq!(store.load(), Ok(None));
}

#[test]
fn a_timeout_that_the_brokers_forbid_is_named() {
    let (settings, _) = exactly_once(TransactionBoundary::Poll, "90000000");
    assert_error(
        open(&settings).unwrap().replace(None),
        Action::Stop,
        &["transaction.max.timeout.ms"],
    );
}
