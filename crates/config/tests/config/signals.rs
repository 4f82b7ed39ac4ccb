//! Signal and notification channels.

use db2stream_config::{ConnectorSettings, SignalTopicSettings};

use crate::support::*;

fn topic_of(settings: ConnectorSettings) -> SignalTopicSettings {
    settings.signals.topic.unwrap()
}

fn property(topic: &SignalTopicSettings, name: &str) -> Option<String> {
    let found = topic.client.iter().find(|(known, _)| known == name);
    found.map(|(_, value)| value.expose().to_owned())
}

#[test]
fn only_the_signal_table_is_on_by_default() {
    let signals = settings(&[]).signals;
    assert!(signals.from_table && signals.topic.is_none() && signals.file.is_none());
    assert_eq!(signals.chunk_size, 1024);
}

#[test]
fn the_workers_credentials_go_only_to_the_workers_brokers() {
    let login = "org.apache.kafka.common.security.plain.PlainLoginModule required \
                 username=\"streamer\" password=\"example\";";
    let mut pairs = vec![
        ("signal.enabled.channels", "kafka"),
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.jaas.config", login),
    ];
    let same = topic_of(settings(&pairs));
    assert_eq!(
        (same.name.as_str(), same.group.as_str()),
        ("db2server-signal", "kafka-signal")
    );
    assert_eq!(property(&same, "sasl.username").unwrap(), "streamer");

    pairs.push(("signal.kafka.bootstrap.servers", "localhost:19092"));
    let other = topic_of(settings(&pairs));
    assert_eq!(property(&other, "sasl.username"), None);
    assert_eq!(
        property(&other, "bootstrap.servers").unwrap(),
        "localhost:19092"
    );

    pairs.extend([
        ("signal.consumer.security.protocol", "SASL_PLAINTEXT"),
        ("signal.consumer.sasl.mechanism", "PLAIN"),
        ("signal.consumer.sasl.jaas.config", login),
    ]);
    let own = topic_of(settings(&pairs));
    assert_eq!(property(&own, "sasl.username").unwrap(), "streamer");
}

#[test]
fn a_channel_that_cannot_work_is_refused() {
    assert_has(
        error(&[("notification.enabled.channels", "sink")]),
        "notification.sink.topic.name",
    );
    assert_has(
        error(&[("signal.enabled.channels", "source,http")]),
        "source, kafka, file",
    );
}
