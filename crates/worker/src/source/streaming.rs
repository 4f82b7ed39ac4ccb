//! Polling for changes, and what is done between polls.

use std::time::Instant;

use db2stream_capture::Capture;
use db2stream_db2::Connection;
use db2stream_model::Result;

use super::Source;
use super::snapshots::creations;
use crate::link::Event;

impl Source {
    pub(super) fn stream(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
    ) -> Result<()> {
        if !self.has_streamed {
            tracing::info!("Now streaming from {}.", capture.position());
        }
        loop {
            let (started, before) = (Instant::now(), capture.position());
            self.poll(connection, capture)?;
            let position = capture.position();
            if !std::mem::replace(&mut self.has_streamed, true) {
                self.upstream.send(Event::Recall(creations(
                    capture.tables().map(|(slot, _)| slot),
                    before.commit(),
                )))?;
            }
            self.repair(connection, capture)?;
            self.retry.succeeded();
            self.heartbeat.beat_if_due(connection, &self.upstream)?;
            if self.task.until_idle && position == before {
                return Ok(());
            }
            let next_poll = self
                .settings
                .capture
                .poll_interval
                .saturating_sub(started.elapsed());
            self.shutdown
                .sleep(next_poll.min(self.heartbeat.remaining()))?;
        }
    }

    pub(super) fn poll(
        &mut self,
        connection: &mut Connection,
        capture: &mut Capture,
    ) -> Result<()> {
        let bound = self.bound(connection)?;
        self.liveness.observe(bound);
        capture.poll(connection, bound, &mut self.upstream)?;
        self.pruner.advance_if_due(connection, bound)
    }
}
