//! What an earlier run has left in Kafka.

use std::time::Duration;

use db2stream_config::{ClientProperties, ConnectorSettings, OAuthSettings, login_properties};
use db2stream_kafka::Inspector;
use db2stream_model::{Result, Shutdown};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The topics that have ever had a record, of those that the connector's prefix names.
pub(super) fn own_topics(settings: &ConnectorSettings, shutdown: &Shutdown) -> Result<Vec<String>> {
    let (kafka, topics) = (&settings.kafka, &settings.format.topics);
    let start = format!("{}{}", topics.prefix, topics.delimiter);
    let is_own = |topic: &str| {
        let others = [&topics.prefix, &topics.heartbeat, &topics.transaction];
        (others.iter().any(|it| *it == topic) || topic.starts_with(&start))
            && topic != kafka.offsets.topic
    };
    written(&kafka.producer, kafka.oauth.as_ref(), is_own, shutdown)
}

pub(super) fn written(
    client: &ClientProperties,
    oauth: Option<&OAuthSettings>,
    is_wanted: impl Fn(&str) -> bool,
    shutdown: &Shutdown,
) -> Result<Vec<String>> {
    Inspector::connect(&login_properties(client), oauth, TIMEOUT, shutdown)?.written(is_wanted)
}
