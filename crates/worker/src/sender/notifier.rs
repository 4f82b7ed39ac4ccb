//! Notices of snapshots, to the channels that are on.

use db2stream_config::{ConnectorSettings, NotificationSettings};
use db2stream_format::{Formatter, Notification};
use db2stream_model::{RecordSink, Result, SnapshotNotice, now_ns};

pub(crate) struct Notifier {
    settings: NotificationSettings,
    topic_prefix: String,
}

impl Notifier {
    pub(crate) fn new(settings: &ConnectorSettings) -> Self {
        Self {
            settings: settings.notifications.clone(),
            topic_prefix: settings.format.topics.prefix.clone(),
        }
    }

    pub(crate) fn publish(
        &self,
        notice: SnapshotNotice,
        formatter: &mut Formatter,
        sink: &mut impl RecordSink,
    ) -> Result<()> {
        if !self.settings.log && self.settings.topic.is_none() {
            return Ok(());
        }
        let aggregate = notice.aggregate();
        let mut details = Vec::from_iter(notice.details.iter().map(|it| (it.0, it.1.to_string())));
        // Where Java's HashMap puts it.
        let place = usize::from(details.len() > 1);
        details.insert(place, ("connector_name", self.topic_prefix.clone()));
        let notification = Notification {
            id: notice.signal.unwrap_or_else(crate::unique_id),
            kind: notice.kind,
            aggregate,
            details,
            time_ms: now_ns() / 1_000_000,
        };
        if self.settings.log {
            log(&notification);
        }
        match &self.settings.topic {
            Some(topic) => formatter.notification(topic, &notification, sink),
            None => Ok(()),
        }
    }
}

/// In Debezium's words, which alerts may be looking for.
fn log(notification: &Notification) {
    let details: Vec<String> = (notification.details.iter())
        .map(|(name, value)| format!("{name}={}", value.escape_debug()))
        .collect();
    tracing::info!(
        "[Notification Service] {{id='{}', aggregateType='{}', type='{}', additionalData={{{}}}, timestamp={}}}",
        notification.id.escape_debug(),
        notification.aggregate,
        notification.kind,
        details.join(", "),
        notification.time_ms
    );
}
