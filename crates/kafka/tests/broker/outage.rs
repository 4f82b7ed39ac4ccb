//! Outages, on librdkafka's built-in cluster, whose broker can be taken away and brought back.

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use db2stream_kafka::{OffsetStore, Producer};
use db2stream_model::{Action, Error, RecordSink, Shutdown};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::support::*;

/// A producer whose first record and offset are stored, and whose broker has just gone.
fn cut_off(
    shutdown: &Shutdown,
) -> (
    MockCluster<'static, DefaultProducerContext>,
    OffsetStore,
    Producer,
) {
    let cluster = MockCluster::new(1).unwrap();
    let mut settings = settings_with(&[("bootstrap.servers", &cluster.bootstrap_servers())]);
    settings
        .producer
        .extend(properties(&[("queue.buffering.max.messages", "10")]));
    settings.offsets.flush_timeout = Duration::from_millis(300);
    cluster.create_topic(&settings.offsets.topic, 3, 1).unwrap();
    cluster.create_topic("data", 1, 1).unwrap();
    let store = open(&settings).unwrap();
    let mut producer = Producer::connect(&settings, &store, shutdown).unwrap();
    producer.send(record("data", "key", "0")).unwrap();
    producer.checkpoint(after(0));
    producer.flush().unwrap();
    cluster.broker_down(1).unwrap();
    (cluster, store, producer)
}

#[test]
fn sending_blocks_until_kafka_is_back() {
    let (cluster, store, mut producer) = cut_off(&Shutdown::default());
    let sent: Vec<_> = (0..50).map(|number| number.to_string()).collect();
    let (sender, finished) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let outcome = sent[1..]
                .iter()
                .try_for_each(|value| producer.send(record("data", "key", value)));
            producer.checkpoint(after(49));
            sender.send(outcome.and_then(|()| producer.flush()))
        });
        assert!(
            finished.recv_timeout(Duration::from_secs(1)).is_err(),
            "it did not block"
        );
        cluster.broker_up(1).unwrap();
    });
    assert_eq!(finished.recv().unwrap(), Ok(()));
    assert_eq!(
        values(&read_from(&cluster.bootstrap_servers(), "data")[0]),
        sent
    );
    assert_eq!(store.load(), Ok(Some(after(49))));
}

#[test]
fn a_shutdown_during_an_outage_says_what_is_sent_again() {
    let shutdown = Shutdown::default();
    let (cluster, store, mut producer) = cut_off(&shutdown);
    shutdown.request();
    let blocked = (0..50).try_for_each(|_| producer.send(record("data", "key", "value")));
    assert_eq!(blocked, Err(Error::interrupted()));
    producer.checkpoint(after(1));
    let resume = after(0).offset.position.to_string();
    assert_error(producer.flush(), Action::Retry, &["10 records", &resume]);
    cluster.broker_up(1).unwrap();
    assert_eq!(store.load(), Ok(Some(after(0))));
}

#[test]
fn a_broker_that_never_answers_is_named_and_a_shutdown_ends_the_wait() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let settings = settings_with(&[("bootstrap.servers", &address)]);
    assert_error(
        open(&settings),
        Action::Retry,
        &["cannot reach Kafka", &address],
    );

    let shutdown = Shutdown::default();
    shutdown.request();
    let opened = OffsetStore::open(&settings, "a", "b", &shutdown);
    assert!(opened.is_err_and(|error| error.is_interrupted()));
}

/// Like a real broker, this one takes any sequence number from a producer that is new to the partition.
#[test]
fn a_first_batch_that_is_turned_away_and_overtaken_is_not_acknowledged() {
    let cluster = MockCluster::new(1).unwrap();
    let mut settings = settings_with(&[("bootstrap.servers", &cluster.bootstrap_servers())]);
    settings
        .producer
        .extend(properties(&[("batch.num.messages", "1")]));
    cluster.create_topic(&settings.offsets.topic, 1, 1).unwrap();
    cluster.create_topic("data", 1, 1).unwrap();
    let (store, mut producer) = connect(&settings);
    // The second batch must be on its way before the answer to the first comes.
    let round_trip = Duration::from_millis(300);
    cluster.broker_round_trip_time(1, round_trip).unwrap();
    cluster.request_errors(
        RDKafkaApiKey::Produce,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION],
    );
    producer.send(record("data", "key", "first")).unwrap();
    producer.send(record("data", "key", "second")).unwrap();
    producer.checkpoint(after(1));
    let flushed = producer.flush();

    cluster.broker_round_trip_time(1, Duration::ZERO).unwrap();
    assert_eq!(
        values(&read_from(&cluster.bootstrap_servers(), "data")[0]),
        ["second"]
    );
    assert_error(flushed, Action::Retry, &["data", "sent again"]);
    assert_eq!(store.load(), Ok(None));
}

#[test]
fn a_replica_that_lags_does_not_end_a_load() {
    let cluster = MockCluster::new(2).unwrap();
    let settings = settings_with(&[("bootstrap.servers", &cluster.bootstrap_servers())]);
    let topic = &settings.offsets.topic;
    cluster.create_topic(topic, 1, 2).unwrap();
    cluster.partition_leader(topic, 0, Some(1)).unwrap();
    let store = open(&settings).unwrap();
    for commit in [1, 2] {
        store.replace(Some(after(commit))).unwrap();
    }
    cluster.partition_follower(topic, 0, 2).unwrap();
    cluster
        .follower_watermarks(topic, 0, Some(0), Some(0))
        .unwrap();
    let (sender, loaded) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| drop(sender.send(store.load())));
        let early = loaded.recv_timeout(Duration::from_secs(2));
        cluster.follower_watermarks(topic, 0, None, None).unwrap();
        assert!(early.is_err(), "it took {early:?} for the newest");
    });
    assert_eq!(loaded.recv().unwrap(), Ok(Some(after(2))));
}

#[test]
fn a_missing_topic_is_waited_for() {
    let mut settings = settings();
    settings
        .producer
        .extend(properties(&[("allow.auto.create.topics", "false")]));
    let ((_, mut producer), topic) = (connect(&settings), unique("late"));
    let (sender, reasons) = mpsc::channel();
    producer.watch(move |flow| drop(flow.silence.map(|reason| sender.send(reason))));
    std::thread::scope(|scope| {
        let sending = scope.spawn(|| {
            producer
                .send(record(&topic, "key", "value"))
                .and_then(|()| producer.flush())
        });
        let reason = reasons.recv_timeout(DEADLINE);
        create_topic(&topic, 1, &[]);
        assert!(reason.unwrap().cause().contains(&topic));
        assert_eq!(sending.join().unwrap(), Ok(()));
    });
    assert_eq!(values(&read(&topic)[0]), ["value"]);
}

#[test]
fn a_question_that_the_coordinator_missed_is_gone_when_it_returns() {
    let cluster = MockCluster::new(2).unwrap();
    let coordinator = rdkafka::mocking::MockCoordinator::Group("group".into());
    cluster.coordinator(coordinator, 2).unwrap();
    let settings = settings_with(&[("bootstrap.servers", &cluster.bootstrap_servers())]);
    cluster.broker_down(2).unwrap();
    let kafka = db2stream_kafka::Coordination::connect(&settings, &Shutdown::default()).unwrap();
    let missed = kafka.members("group");
    assert_error(missed.clone(), Action::Retry, &["members of group group"]);

    // librdkafka would abort the process over the first request now.
    cluster.broker_up(2).unwrap();
    let start = Instant::now();
    while kafka.members("group") == missed {
        assert!(start.elapsed() < DEADLINE, "the coordinator is not reached");
    }
}
