use db2stream_config::HistorySettings;
use db2stream_kafka::History;
use db2stream_model::Shutdown;
use rdkafka::Message;

use crate::support::*;

#[test]
fn the_topic_is_created_and_written_as_debezium_does() {
    let topic = unique("history");
    let client = settings().client;
    let settings = HistorySettings::Kafka {
        topic: topic.clone(),
        producer: client.clone(),
        client,
        oauth: None,
    };
    let open = || History::open(&settings, &Shutdown::default()).unwrap();
    let mut history = open();
    assert!(history.is_empty().unwrap());
    history
        .append(&[r#"{"z":[{"b":null},{}],"a":[]}"#.into(), "{}".into()])
        .unwrap();
    assert!(!open().is_empty().unwrap());

    let partitions = read(&topic);
    assert_eq!(partitions.len(), 1);
    let first = "{\n  \"z\" : [ {\n    \"b\" : null\n  }, { } ],\n  \"a\" : [ ]\n}";
    assert_eq!(values(&partitions[0]), [first, "{ }"]);
    assert_eq!(partitions[0][0].key(), None);
    assert_eq!(topic_setting(&topic, "cleanup.policy"), "delete");
    assert_eq!(topic_setting(&topic, "retention.ms"), i64::MAX.to_string());
    assert_eq!(topic_setting(&topic, "retention.bytes"), "-1");
}
