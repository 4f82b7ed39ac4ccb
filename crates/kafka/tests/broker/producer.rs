use db2stream_config::{JavaRegex, TopicCreation, TopicGroup};
use db2stream_model::{Action, Code, Header, Record, RecordSink};
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use crate::support::*;

#[test]
fn records_arrive_in_order_through_a_queue_that_fills() {
    let mut settings = settings();
    settings
        .producer
        .extend(properties(&[("queue.buffering.max.messages", "100")]));
    let (store, mut producer) = connect(&settings);
    let topic = unique("ordered");
    let sent: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
    for (number, value) in sent.iter().enumerate() {
        producer.send(record(&topic, "key", value)).unwrap();
        producer.checkpoint(after(number as u128));
    }
    poll_until_stored(&mut producer, &after(2999));
    assert_eq!(values(&read(&topic)[0]), sent);
    assert_eq!(store.load(), Ok(Some(after(2999))));
}

#[test]
fn keys_land_where_java_puts_them_and_nulls_stay_null() {
    let (_, mut producer) = connect(&settings());
    let topic = unique("placed");
    create_topic(&topic, 12, &[]);
    let headers = [
        Header {
            name: "full",
            value: Some(b"x"),
        },
        Header {
            name: "null",
            value: None,
        },
    ];
    producer
        .send(Record {
            value: None,
            headers: &headers,
            ..record(&topic, "abc", "")
        })
        .unwrap();
    producer
        .send(Record {
            partition: Some(0),
            ..record(&topic, "abc", "")
        })
        .unwrap();
    producer.flush().unwrap();

    let partitions = read(&topic);
    // Java's murmur2 of "abc".
    let tombstone = &partitions[479_470_107 % 12][0];
    assert_eq!(tombstone.payload(), None);
    let read: Vec<_> = tombstone
        .headers()
        .unwrap()
        .iter()
        .map(|it| Header {
            name: it.key,
            value: it.value,
        })
        .collect();
    assert_eq!(read, headers);
    assert_eq!(values(&partitions[0]), [""]);
}

#[test]
fn topics_are_created_by_their_group() {
    let group = |name: &str, partitions, policy: &str| TopicGroup {
        name: name.into(),
        include: vec![JavaRegex::new("accounts-.*").unwrap()],
        exclude: Vec::new(),
        partitions,
        replication_factor: -1,
        configs: vec![("cleanup.policy".into(), policy.into())],
    };
    let mut settings = settings();
    settings.topic_creation = Some(TopicCreation {
        groups: vec![group("keyed", 3, "compact")],
        default: group("default", 2, "delete"),
    });
    let (_, mut producer) = connect(&settings);
    let topics = [
        (unique("accounts"), 3, "compact"),
        (unique("other"), 2, "delete"),
        (unique("existing"), 4, "delete"),
    ];
    create_topic(&topics[2].0, 4, &[]);
    for (topic, partitions, policy) in &topics {
        producer.send(record(topic, "key", "value")).unwrap();
        assert_eq!(read(topic).len(), *partitions);
        assert_eq!(topic_setting(topic, "cleanup.policy"), *policy);
    }

    settings.topic_creation = Some(TopicCreation {
        groups: Vec::new(),
        default: group("default", 1, "sometimes"),
    });
    let sent = connect(&settings)
        .1
        .send(record(&unique("wrong"), "key", "value"));
    assert_error(
        sent,
        Action::Stop,
        &["cannot create topic wrong-", "topic.creation.default.*"],
    );
}

/// Sends a good record, then `bad`, then a good one, each with a checkpoint.
fn assert_nothing_passes(topic: &str, bad: Record<'_>, extra: &[(&str, &str)], words: &[&str]) {
    let mut settings = settings();
    settings.producer.extend(properties(extra));
    let (store, mut producer) = connect(&settings);
    producer.refuse_missing_topics();
    producer.send(record(topic, "key", "first")).unwrap();
    producer.checkpoint(after(1));
    producer.flush().unwrap();
    let refused = producer.send(bad).and_then(|()| producer.flush());
    let error = assert_error(refused, Action::Stop, words);
    producer.checkpoint(after(2));
    assert_eq!(
        producer.send(record(topic, "key", "overtaking")),
        Err(error.clone())
    );
    producer.checkpoint(after(3));
    assert_eq!(producer.poll(), Err(error.clone()));
    assert_eq!(producer.flush(), Err(error));
    assert_eq!(values(&read(topic)[0]), ["first"]);
    assert_eq!(store.load(), Ok(Some(after(1))));
}

#[test]
fn a_record_that_is_too_large_is_refused_at_once_and_alone() {
    let value = "x".repeat(2 << 20);
    for (topic_limit, buffer_kib, length, setting) in [
        ("9000000", "16384", value.len(), "max.request.size"),
        ("9000000", "1", 5000, "buffer.memory"),
        ("1000", "16384", 5000, "max.message.bytes of 1000"),
    ] {
        let mut settings = settings();
        settings
            .producer
            .extend(properties(&[("queue.buffering.max.kbytes", buffer_kib)]));
        let (_, mut producer) = connect(&settings);
        let topic = unique("large");
        create_topic(&topic, 1, &[("max.message.bytes", topic_limit)]);
        producer.send(record(&topic, "key", "before")).unwrap();
        let refused = producer.send(record(&topic, "key", &value[..length]));
        assert!(
            assert_error(refused, Action::Stop, &[&topic, setting]).code() == Code::RecordTooLarge
        );
        producer.send(record(&topic, "key", "after")).unwrap();
        producer.flush().unwrap();
        assert_eq!(values(&read(&topic)[0]), ["before", "after"]);
    }
}

#[test]
fn a_topic_with_a_low_limit_takes_every_record_up_to_exactly_that() {
    let (_, mut producer) = connect(&settings());
    let topic = unique("low");
    create_topic(&topic, 1, &[("max.message.bytes", "1000")]);
    let headers = [Header {
        name: "name",
        value: Some(b"value"),
    }];
    let value = "x".repeat(1000);
    let longest = (0..)
        .take_while(|&step| {
            producer
                .send(Record {
                    headers: &headers,
                    ..record(&topic, "key", &value[..850 + step])
                })
                .is_ok()
        })
        .count()
        + 849;
    (0..300).for_each(|_| producer.send(record(&topic, "key", "small")).unwrap());
    producer.flush().unwrap();
    assert_eq!(read(&topic)[0].len(), longest - 849 + 300);

    // One byte more is what the broker itself refuses.
    create_topic(&format!("{topic}-raw"), 1, &[("max.message.bytes", "1000")]);
    let raw: BaseProducer = plain_client().create().unwrap();
    let header = rdkafka::message::Header {
        key: "name",
        value: Some("value"),
    };
    for length in [longest, longest + 1] {
        let headers = OwnedHeaders::new().insert(header.clone());
        raw.send(
            BaseRecord::to(&format!("{topic}-raw"))
                .key("key")
                .payload(&value[..length])
                .headers(headers),
        )
        .unwrap();
        raw.flush(DEADLINE).unwrap();
    }
    assert_eq!(
        values(&read(&format!("{topic}-raw"))[0]),
        [&value[..longest]]
    );
}

#[test]
fn a_null_key_on_a_compacted_topic_stops_everything() {
    let topic = unique("compacted");
    create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
    let bad = Record {
        key: None,
        ..record(&topic, "", "value")
    };
    assert_nothing_passes(&topic, bad, &[], &[&topic, "message.key.columns"]);
}

#[test]
fn an_invalid_or_unknown_topic_stops_everything() {
    for name in ["", "no spaces", "nul\0"] {
        assert_nothing_passes(
            &unique("valid"),
            record(name, "k", "v"),
            &[],
            &["refuses the topic name"],
        );
    }
    let (topic, missing) = (unique("present"), unique("missing"));
    create_topic(&topic, 1, &[]);
    let no_creation = [("allow.auto.create.topics", "false")];
    assert_nothing_passes(
        &topic,
        record(&missing, "k", "v"),
        &no_creation,
        &[&missing, "does not exist"],
    );
}

#[test]
fn records_queued_behind_a_refused_one_never_arrive() {
    let mut settings = settings();
    settings.producer.extend(properties(&[
        ("batch.num.messages", "1"),
        ("compression.type", "lz4"),
    ]));
    let (store, mut producer) = connect(&settings);
    let topic = unique("gapless");
    create_topic(&topic, 1, &[("max.message.bytes", "1000")]);
    // With compression only the broker can tell that this is too large.
    let large: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(5000)
        .collect();
    let queued = ["a", "b", &large]
        .into_iter()
        .chain(["late"; 200])
        .zip(1..)
        .try_for_each(|(value, number)| {
            producer
                .send(record(&topic, "key", value))
                .map(|()| producer.checkpoint(after(number)))
        });
    let error = assert_error(producer.flush(), Action::Stop, &[&topic, "too large"]);
    assert!(
        error.code() != Code::RecordTooLarge,
        "it is too late to skip the record"
    );
    assert!(queued.is_ok() || queued == Err(error));
    assert_eq!(values(&read(&topic)[0]), ["a", "b"]);
    assert_eq!(store.load(), Ok(Some(after(2))));
}

#[test]
fn records_in_flight_behind_a_refused_one_never_arrive() {
    let mut settings = settings();
    settings
        .producer
        .extend(properties(&[("batch.num.messages", "1")]));
    let (store, mut producer) = connect(&settings);
    let topic = unique("gapless");
    create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
    let keys = [Some(&b"a"[..]), None]
        .into_iter()
        .chain([Some(&b"late"[..]); 200]);
    let queued = keys.zip(1..).try_for_each(|(key, number)| {
        producer
            .send(Record {
                key,
                ..record(&topic, "", "value")
            })
            .map(|()| producer.checkpoint(after(number)))
    });
    let error = assert_error(producer.flush(), Action::Stop, &[&topic, "without a key"]);
    assert!(queued.is_ok() || queued == Err(error));
    assert_eq!(read(&topic)[0].len(), 1);
    assert_eq!(store.load(), Ok(Some(after(1))));
}
