//! Signals, incremental snapshots and notifications.

use std::path::PathBuf;

use super::names::topic_name;
use super::{Sources, kafka};
use crate::reader::{Reader, choose, variants};
use crate::{KafkaSettings, NotificationSettings, Purpose, SignalSettings, SignalTopicSettings};

pub(super) fn signals(
    sources: &mut Sources,
    prefix: &str,
    kafka: &KafkaSettings,
    purpose: Purpose,
) -> SignalSettings {
    let reader = &mut sources.connector;
    if purpose == Purpose::Tail {
        for keys in ["signal.", "incremental.snapshot.", "read.only"] {
            reader.no_effect_under(keys, "`tail` acts on no signal");
        }
        return SignalSettings::default();
    }
    let key = "signal.enabled.channels";
    let channels = channels(reader, key, &["source", "kafka", "file"]);
    let is_read_only = reader.boolean("read.only").unwrap_or_default();
    let strategy = "incremental.snapshot.watermarking.strategy";
    let watermarking = reader.choice(strategy, &variants());
    if is_read_only {
        reader.no_effect(strategy, "`read.only` writes no watermarks");
    }
    let chunk_size = reader.number("incremental.snapshot.chunk.size", 1..=i32::MAX as usize);
    let poll_interval = reader.millis("signal.poll.interval.ms", 1);
    let file = if channels.contains(&"file") {
        reader.text("signal.file").map(PathBuf::from)
    } else {
        reader.no_effect("signal.file", format!("`{key}` lacks file"));
        None
    };
    let topic = if channels.contains(&"kafka") {
        Some(topic(sources, prefix, kafka))
    } else {
        for keys in ["signal.kafka.", "signal.consumer."] {
            reader.no_effect_under(keys, &format!("`{key}` lacks kafka"));
        }
        None
    };
    SignalSettings {
        from_table: channels.contains(&"source"),
        topic,
        file,
        poll_interval: poll_interval.unwrap_or_default(),
        chunk_size: chunk_size.unwrap_or(1),
        watermarking: watermarking.unwrap_or_default(),
        is_read_only,
    }
}

fn topic(sources: &mut Sources, prefix: &str, worker: &KafkaSettings) -> SignalTopicSettings {
    let (client, oauth) = kafka::signal_consumer(sources, worker);
    let reader = &mut sources.connector;
    let name = reader.parsed("signal.kafka.topic", topic_name);
    let group = reader.text("signal.kafka.groupId");
    let group = reader.text("signal.consumer.group.id").or(group);
    let resets = ["earliest", "latest"].map(|reset| (reset, reset));
    let offset_reset = reader.choice("signal.consumer.auto.offset.reset", &resets);
    SignalTopicSettings {
        name: name.unwrap_or_else(|| format!("{prefix}-signal")),
        group: group.unwrap_or_default(),
        offset_reset: offset_reset.unwrap_or("earliest"),
        client,
        oauth,
    }
}

pub(super) fn notifications(reader: &mut Reader) -> NotificationSettings {
    let (key, topic_key) = (
        "notification.enabled.channels",
        "notification.sink.topic.name",
    );
    let channels = channels(reader, key, &["sink", "log"]);
    let topic = if channels.contains(&"sink") {
        let name = reader.required(topic_key, "the topic for the sink channel's notifications");
        name.and_then(|name| reader.checked(topic_key, topic_name(&name)))
    } else {
        reader.no_effect(topic_key, format!("`{key}` lacks sink"));
        None
    };
    NotificationSettings {
        topic,
        log: channels.contains(&"log"),
    }
}

/// Those of the `known` channels that the key lists.
fn channels(reader: &mut Reader, key: &str, known: &[&'static str]) -> Vec<&'static str> {
    let options: Vec<_> = known.iter().map(|name| (*name, *name)).collect();
    let mut channels = Vec::new();
    for name in reader.list(key) {
        if ["jmx", "in-process"].contains(&name.to_ascii_lowercase().as_str()) {
            reader.warn(key, format!("`{name}` needs a JVM, so that channel is off"));
        } else {
            channels.extend(reader.checked(key, choose(&name, &options)));
        }
    }
    channels
}
