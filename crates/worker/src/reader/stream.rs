//! The streaming phase: a poll, the other work in its turn, and a pause.

use std::time::{Duration, Instant};

use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Error, Position, Result};
use db2stream_state::TableState;

use super::Reader;
use crate::requests;

const REMINDER_INTERVAL: Duration = Duration::from_secs(300);

impl Reader {
    pub(super) fn stream(&mut self, connection: &mut Connection) -> Result<()> {
        self.end_start_snapshot()?;
        if !self.settings.snapshot.mode.streams() {
            tracing::info!("The snapshot is complete, and this snapshot.mode streams no changes.");
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_streamed, true) {
            tracing::info!("Now streaming from {}.", self.out.position());
            self.quarantine.note_streaming();
        }
        // The server that answers now may never have seen the chunk's watermark.
        self.signals.drop_chunks();
        let interval = self.settings.capture.poll_interval;
        let (mut pause, mut reminded) = (interval, None::<Instant>);
        loop {
            let (started, before) = (Instant::now(), self.out.position());
            let reached = self.poll(connection)?;
            if reached.is_some() && self.has_taken_last_look() {
                return self.out.save().and(Err(Error::interrupted()));
            }
            // Rows must not go out inside a Db2 transaction, nor before the tables are defined.
            let is_inside_commit = matches!(self.out.position(), Position::AfterChange { .. });
            let bound = reached.or(self.changes.bound());
            if let Some(bound) = bound.filter(|_| !is_inside_commit) {
                let worked = self.work_between_commits(connection, bound, reached.is_some());
                self.unless_altered(connection, worked)?;
            }
            if let Some(bound) = bound {
                let stored = self.out.channel.stored_position();
                self.pruner.advance_if_due(connection, stored, bound)?;
                self.measure_change_tables_if_due(connection, bound)?;
                self.retry.succeeded();
            }
            self.heartbeat.beat_if_due(connection, &self.out.channel)?;
            // Commands read the stored states, which must not trail the status.
            if !is_inside_commit && self.monitor.show_tables(&self.out.state) {
                self.out.store()?;
            }
            if reminded.is_none_or(|at| at.elapsed() >= REMINDER_INTERVAL) && reached.is_some() {
                reminded = Some(Instant::now());
                self.remind();
            }
            let has_moved = self.out.position() != before;
            let is_behind = reached.is_none() || self.next_replay().is_some();
            if self.prints_until_idle == Some(true) && !(has_moved || is_behind || self.has_work())
            {
                return Ok(());
            }
            pause = next_pause(pause, interval, has_moved);
            let wait = match is_behind {
                true => Duration::ZERO,
                false => (pause.saturating_sub(started.elapsed()))
                    .min(self.heartbeat.remaining())
                    .min(self.signals.longest_pause())
                    .min((self.background).longest_pause(self.signals.due_repair().is_some()))
                    .min(self.unlogged.longest_pause()),
            };
            if !is_inside_commit && !self.send_background_rows(connection, wait)? {
                self.out.channel.sleep(wait)?;
            }
        }
    }

    /// `is_reached` if all changes up to the bound have been sent.
    fn work_between_commits(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        is_reached: bool,
    ) -> Result<()> {
        self.signals.report_once(&self.tables);
        self.take_requests(bound)?;
        if is_reached {
            self.signals.note_reached(bound);
            let vanished = (self.unlogged).note_reached(bound, &self.tables, &mut self.out.state);
            self.respond(&vanished, bound.commit)?;
        }
        let loaded = (self.unlogged).check(connection, bound, &self.tables, &mut self.out.state)?;
        self.respond(&loaded, bound.commit)?;
        if is_reached {
            self.report_caught_up()?;
            self.start_background_work(bound)?;
        }
        self.advance_repair(connection)?;
        self.signals.listen(&mut self.out)?;
        self.take_blocking_snapshots(connection)?;
        self.repair_signalled_keys(connection)?;
        (self.signals).advance(connection, &self.tables, &mut self.out)?;
        if std::mem::take(&mut self.signals.was_busy) {
            self.find_locks(connection)?;
        }
        self.background.last_turn = Instant::now();
        self.out.save()
    }

    fn take_requests(&mut self, bound: Bound) -> Result<()> {
        while let Some(request) = self.monitor.next_request() {
            if self.signals.is_new_request(&request.id) {
                let (tables, state) = (&self.tables, &mut self.out.state);
                let concerned = requests::apply(&request, &[], bound.commit, tables, state);
                let (kind, count) = (request.kind.name(), concerned.len());
                tracing::info!("The request to {kind} concerns {count} tables.");
                for id in &concerned {
                    self.restart_work_on(id);
                }
                (self.background).stop_snapshot_unless_pending(&self.tables, &self.out.state);
                self.signals.note_request(&request.id, &mut self.out);
                self.out.flush()?;
                self.monitor.show_tables(&self.out.state);
            }
            self.monitor.finish_request(&request.id);
        }
        Ok(())
    }

    fn has_work(&self) -> bool {
        let mut records = self.out.state.tables.iter();
        records.any(|(id, record)| self.pending_slot(id, &record.state).is_some())
    }

    fn remind(&self) {
        for (id, record) in self.out.state.tables.iter() {
            if let (TableState::Quarantined { .. }, Some(position)) = (&record.state, record.behind)
            {
                tracing::warn!(
                    "{id} is in quarantine at {position}, so its CD table must keep all after that. Fix the cause and \
                     restart the connector to replay it."
                );
            }
        }
    }
}

/// Changes seldom come alone, so the polls are close together after one, and then move apart again.
fn next_pause(last: Duration, interval: Duration, has_moved: bool) -> Duration {
    if has_moved {
        interval / 8
    } else {
        last.saturating_mul(2).min(interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_is_short_after_changes_and_doubles_back_to_the_interval() {
        let interval = Duration::from_millis(800);
        let mut pause = interval;
        let pauses = [false, true, true, false, false, false, false].map(|has_moved| {
            pause = next_pause(pause, interval, has_moved);
            pause.as_millis()
        });
        assert_eq!(pauses, [800, 100, 100, 200, 400, 800, 800]);
    }
}
