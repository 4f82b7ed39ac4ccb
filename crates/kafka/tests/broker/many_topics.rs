//! Requests are counted in librdkafka's log of the protocol, which comes on the thread that sends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_config::{
    ExactlyOnceSettings, KafkaSettings, TopicCreation, TopicGroup, TransactionBoundary,
};
use db2stream_kafka::{Producer, TopicReader};
use db2stream_model::{Action, Code, RecordSink, Shutdown};
use futures_executor::block_on;
use parking_lot::Mutex;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::support::*;

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Log {
    fn of(work: impl FnOnce()) -> Arc<Self> {
        let log = Arc::new(Self::default());
        tracing::subscriber::with_default(Arc::clone(&log), work);
        log
    }

    fn count(&self, text: &str) -> usize {
        self.0.lock().iter().filter(|it| it.contains(text)).count()
    }
}

impl Subscriber for Log {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        event.record(
            &mut |_: &tracing::field::Field, text: &dyn std::fmt::Debug| {
                self.0.lock().push(format!("{text:?}"));
            },
        );
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn names(count: usize) -> Vec<String> {
    let prefix = unique("many");
    (0..count).map(|it| format!("{prefix}-{it:03}")).collect()
}

fn expecting(settings: &KafkaSettings, topics: &[String]) -> Producer {
    let mut settings = settings.clone();
    settings
        .producer
        .extend(properties(&[("debug", "protocol")]));
    let (_, mut producer) = connect(&settings);
    topics.iter().for_each(|it| producer.expect_topic(it));
    producer
}

fn send_to_each(producer: &mut Producer, topics: &[String], value: &str, commit: u128) {
    for topic in topics {
        producer.send(record(topic, "key", value)).unwrap();
    }
    producer.checkpoint(after(commit));
}

#[test]
fn topics_are_prepared_together_and_only_those_with_records_are_created() {
    let mut created = settings();
    created.topic_creation = Some(TopicCreation {
        groups: Vec::new(),
        default: TopicGroup {
            name: "default".into(),
            include: Vec::new(),
            exclude: Vec::new(),
            partitions: 2,
            replication_factor: -1,
            configs: Vec::new(),
        },
    });
    created.exactly_once = Some(ExactlyOnceSettings {
        transactional_id: unique("task"),
        boundary: TransactionBoundary::Poll,
    });
    for (settings, partitions) in [(created, 2), (settings(), 1)] {
        let topics = names(70);
        let written = &topics[..60];
        let mut producer = expecting(&settings, &topics);
        send_to_each(&mut producer, written, "1", 1);
        send_to_each(&mut producer, written, "2", 2);
        // The first shows what limit the others will have.
        assert_eq!(existing(&topics), [topics[0].clone()].into());
        poll_until_stored(&mut producer, &after(2));
        drop(producer);

        let mut producer = expecting(&settings, &topics);
        let restart = Log::of(|| {
            send_to_each(&mut producer, written, "3", 3);
            producer.flush().unwrap();
        });
        assert!(restart.count("Sent ProduceRequest") >= written.len());
        let look_ups = restart.count("Sent MetadataRequest") + restart.count("Sent ListOffsets");
        assert!(look_ups < written.len() / 2, "{look_ups} requests");

        let written = BTreeSet::from_iter(written.iter().cloned());
        assert_eq!(existing(&topics), written);
        let reader = TopicReader::open(&settings, &Shutdown::default()).unwrap();
        create_topic(&topics[65], 2, &[]);
        let all = Vec::from_iter(topics.iter().map(String::as_str));
        assert_eq!(reader.with_records(&all), Ok(written));
        let records = read(&topics[59]);
        assert_eq!(records.len(), partitions);
        assert_eq!(values(&records.concat()), ["1", "2", "3"]);
    }
}

fn existing(topics: &[String]) -> BTreeSet<String> {
    let client: BaseConsumer = plain_client().create().unwrap();
    let metadata = client.fetch_metadata(None, DEADLINE).unwrap();
    let all = metadata.topics().iter().map(|it| it.name().to_owned());
    all.filter(|name| topics.contains(name)).collect()
}

#[test]
fn among_many_topics_a_first_record_can_be_skipped_and_a_missing_topic_is_named() {
    let (mut settings, topics) = (settings(), names(20));
    let no_creation = properties(&[("allow.auto.create.topics", "false")]);
    settings.producer.extend(no_creation);
    create_topic(&topics[0], 1, &[("max.message.bytes", "1000")]);
    create_topic(&topics[1], 1, &[]);
    let mut producer = expecting(&settings, &topics);
    producer.refuse_missing_topics();
    for (topic, length, setting) in [
        (&topics[0], 5000, "max.message.bytes of 1000"),
        (&topics[1], 1_048_570, "larger than"),
    ] {
        let refused = producer.send(record(topic, "key", &"x".repeat(length)));
        let error = assert_error(refused, Action::Stop, &[topic, setting]);
        assert_eq!(error.code(), Code::RecordTooLarge);
    }
    drop(producer);

    let mut producer = expecting(&settings, &topics);
    producer.refuse_missing_topics();
    send_to_each(&mut producer, &topics[..2], "before", 1);
    let refused = producer.send(record(&topics[2], "key", "lost"));
    let error = assert_error(refused, Action::Stop, &[&topics[2], "does not exist"]);
    assert_eq!(producer.topic_of(&error), Some(&*topics[2]));
    producer.checkpoint(after(2));
    assert_eq!(producer.flush(), Err(error));
    assert_eq!(producer.stored(), Some(&after(1)));
    assert_eq!(values(&read(&topics[1])[0]), ["before"]);
}

#[test]
fn no_offset_passes_a_waiting_record_whose_topic_turns_out_to_be_missing() {
    let (mut settings, topics) = (settings(), names(20));
    let no_creation = properties(&[("allow.auto.create.topics", "false")]);
    settings.producer.extend(no_creation);
    (topics[..2].iter()).for_each(|topic| create_topic(topic, 1, &[]));
    let mut producer = expecting(&settings, &topics);
    producer.refuse_missing_topics();
    send_to_each(&mut producer, &topics[..1], "before", 1);
    producer.flush().unwrap();

    block_on(admin().delete_topics(&[&topics[1]], &AdminOptions::new())).unwrap();
    let start = Instant::now();
    while existing(&topics).contains(&topics[1]) {
        assert!(start.elapsed() < DEADLINE, "the topic was not deleted");
    }
    send_to_each(&mut producer, &topics[1..2], "waits", 2);
    send_to_each(&mut producer, &topics[..1], "after", 3);
    let words = [&topics[1], "does not exist"];
    let error = assert_error(producer.flush(), Action::Stop, &words);
    assert_eq!(producer.topic_of(&error), Some(&*topics[1]));
    assert_eq!(values(&read(&topics[0])[0]), ["before", "after"]);
    assert_eq!(open(&settings).unwrap().load(), Ok(Some(after(1))));
}

#[test]
fn records_spread_over_many_partitions_go_to_a_distant_broker_in_large_batches() {
    const RECORDS: usize = 90_000;
    let (cluster, topics) = (MockCluster::new(1).unwrap(), names(150));
    let settings = settings_with(&[("bootstrap.servers", &cluster.bootstrap_servers())]);
    cluster.create_topic(&settings.offsets.topic, 1, 1).unwrap();
    for topic in &topics {
        cluster.create_topic(topic, 6, 1).unwrap();
    }
    let mut producer = expecting(&settings, &topics);
    cluster
        .broker_round_trip_time(1, Duration::from_millis(10))
        .unwrap();
    let log = Log::of(|| {
        for number in 0..RECORDS {
            let (topic, text) = (&topics[number % topics.len()], number.to_string());
            producer.send(record(topic, &text, &text)).unwrap();
            if (number + 1) % 1000 == 0 {
                producer.checkpoint(after(number as u128 + 1));
                producer.poll().unwrap();
            }
        }
        producer.flush().unwrap();
    });
    assert_eq!(producer.stored(), Some(&after(RECORDS as u128)));
    // librdkafka's queue alone holds 4,096 records, and so at most nine for a request.
    let requests = log.count("Sent ProduceRequest");
    assert!(
        (900..RECORDS / 10).contains(&requests),
        "{requests} requests"
    );
    cluster.broker_round_trip_time(1, Duration::ZERO).unwrap();
    for topic in topics.iter().step_by(50) {
        let partitions = read_from(&cluster.bootstrap_servers(), topic);
        assert_eq!(partitions.concat().len(), RECORDS / topics.len());
        for records in &partitions {
            assert!(values(records).is_sorted_by(|a, b| (a.len(), a) < (b.len(), b)));
        }
    }
}

#[test]
fn beyond_a_thousand_partitions_a_second_client_writes_and_its_failure_holds_the_offset() {
    let (cluster, topics) = (MockCluster::new(1).unwrap(), names(2));
    let settings = settings_with(&[("bootstrap.servers", &cluster.bootstrap_servers())]);
    cluster.create_topic(&settings.offsets.topic, 1, 1).unwrap();
    cluster.create_topic(&topics[0], 1024, 1).unwrap();
    cluster.create_topic(&topics[1], 1, 1).unwrap();
    let mut producer = expecting(&settings, &topics);
    // More than the clients' queues take together.
    let numbers = Vec::from_iter((1..=6000).map(|it| it.to_string()));
    let log = Log::of(|| {
        for (commit, number) in (1..).zip(&numbers) {
            send_to_each(&mut producer, &topics, number, commit);
        }
        producer.flush().unwrap();
    });
    assert!(log.count("Sent InitProducerIdRequest") >= 2);
    assert_eq!(producer.stored(), Some(&after(6000)));
    let second = read_from(&cluster.bootstrap_servers(), &topics[1]);
    assert_eq!(values(&second[0]), numbers);

    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
    send_to_each(&mut producer, &topics[1..], "refused", 6001);
    assert_error(producer.flush(), Action::Stop, &[&topics[1]]);
    assert_eq!(producer.stored(), Some(&after(6000)));
}

#[test]
fn a_backlog_for_thousands_of_partitions_waits_for_its_end_or_a_flush() {
    let (cluster, topics) = (MockCluster::new(1).unwrap(), names(2));
    let settings = settings_with(&[("bootstrap.servers", &cluster.bootstrap_servers())]);
    cluster.create_topic(&settings.offsets.topic, 1, 1).unwrap();
    cluster.create_topic(&topics[0], 1024, 1).unwrap();
    cluster.create_topic(&topics[1], 1, 1).unwrap();
    let mut producer = expecting(&settings, &topics);
    send_to_each(&mut producer, &topics, "1", 1);
    producer.flush().unwrap();
    send_to_each(&mut producer, &topics, "2", 2);
    producer.flush().unwrap();

    producer.expect_more(true);
    send_to_each(&mut producer, &topics, "3", 3);
    producer.poll().unwrap();
    assert!(producer.has_backlog());
    producer.flush().unwrap();
    assert_eq!(producer.stored(), Some(&after(3)));

    producer.expect_more(true);
    send_to_each(&mut producer, &topics, "4", 4);
    assert!(producer.has_backlog());
    producer.expect_more(false);
    producer.poll().unwrap();
    assert!(!producer.has_backlog());
    producer.flush().unwrap();
    let second = read_from(&cluster.bootstrap_servers(), &topics[1]);
    assert_eq!(values(&second[0]), ["1", "2", "3", "4"]);
}
