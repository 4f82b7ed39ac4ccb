//! Heartbeats, and the statement that goes with them.

use std::time::{Duration, Instant};

use db2stream_config::HeartbeatSettings;
use db2stream_db2::Connection;
use db2stream_model::Result;

use crate::channel::{Message, Upstream};

pub(crate) struct Heartbeat {
    settings: HeartbeatSettings,
    last: Option<Instant>,
}

impl Heartbeat {
    pub(crate) fn new(settings: &HeartbeatSettings) -> Self {
        Self {
            settings: settings.clone(),
            last: None,
        }
    }

    /// How long until the next is due; the first is due at once.
    pub(crate) fn remaining(&self) -> Duration {
        self.settings.interval.map_or(Duration::MAX, |interval| {
            self.last.map_or(Duration::ZERO, |last| {
                interval.saturating_sub(last.elapsed())
            })
        })
    }

    pub(crate) fn beat_if_due(
        &mut self,
        connection: &mut Connection,
        upstream: &Upstream,
    ) -> Result<()> {
        if !self.remaining().is_zero() {
            return Ok(());
        }
        self.last = Some(Instant::now());
        if let Some(Err(error)) = self
            .settings
            .action_query
            .as_ref()
            .map(|query| connection.execute(query, &[]))
        {
            if !error.is_permanent() {
                return Err(error);
            }
            // As in Debezium, changes keep flowing.
            tracing::warn!("heartbeat.action.query failed: {error}");
        }
        upstream.send(Message::Heartbeat)
    }
}
