//! Heartbeats, and the statement that goes with them.

use std::time::{Duration, Instant};

use db2stream_config::HeartbeatSettings;
use db2stream_db2::Connection;
use db2stream_model::{FaultKind, Result};

use crate::link::{Event, Upstream};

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
        if let Some(Err(fault)) = self
            .settings
            .action_query
            .as_ref()
            .map(|query| connection.execute(query, &[]))
        {
            if fault.kind() != FaultKind::Permanent {
                return Err(fault);
            }
            // As in Debezium, changes keep flowing.
            tracing::warn!("heartbeat.action.query failed: {fault}");
        }
        upstream.send(Event::Heartbeat)
    }
}
