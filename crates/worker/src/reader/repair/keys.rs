//! The present state of some keys, as changes: the row, or a delete.
//!
//! A row is read between commits and sent at once, so it is no older than any change before it, and
//! each later change of its key follows it.

use std::time::{Duration, Instant};

use db2stream_db2::Connection;
use db2stream_model::{
    Backoff, Change, ChangeBatch, Code, Operation, Result, Rows, SnapshotMarker, Targets, now_ns,
};

use super::LOCK_TIMEOUT;
use crate::reader::Reader;

pub(super) const KEYS_PER_LOOK_UP: usize = 256;

/// If a key needs the other of the two, it has changed since its comparison, and that change repairs it.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Row,
    Delete,
    Either,
}

/// When the next look-up is due.
pub(in crate::reader) struct LockWait {
    backoff: Backoff,
    pub due: Instant,
}

impl Default for LockWait {
    fn default() -> Self {
        Self {
            backoff: Backoff::new(LOCK_TIMEOUT, Duration::from_secs(60)),
            due: Instant::now(),
        }
    }
}

impl LockWait {
    pub(in crate::reader) fn remaining(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    /// `None` if Db2 has turned the look-up away, which is then due again later.
    pub(super) fn unless_locked<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.code() == Code::Db2Busy => {
                if self.backoff.failures() == 0 {
                    tracing::warn!("{error} The repair tries again.");
                }
                self.due = Instant::now() + self.backoff.next_wait().unwrap_or_default();
                Ok(None)
            }
            outcome => {
                self.backoff.reset();
                outcome.map(Some)
            }
        }
    }
}

impl Reader {
    /// Deals with the first of the keys, for one slot and target, and returns with how many.
    pub(super) fn look_up_keys(
        &mut self,
        connection: &mut Connection,
        (slot, target): (usize, usize),
        keys: &[(Rows, Wanted)],
        batch: &mut ChangeBatch,
    ) -> Result<usize> {
        let source = self.tables.entries()[slot].source.for_target(target);
        let rows = Vec::from_iter(keys.iter().map(|(key, _)| key.row(0)));
        let found = connection.with_lock_timeout(LOCK_TIMEOUT, |connection| {
            source.look_up_many(connection, &rows, &source.read_columns)
        })?;
        // A chunk that waits for its watermark may hold an older row.
        self.signals.drop_chunks_of(slot);
        for ((key, wanted), found) in keys.iter().zip(&found) {
            let operation = match (found, wanted) {
                (Some(found), Wanted::Row | Wanted::Either) => Operation::Read {
                    after: found.row(0),
                    marker: SnapshotMarker::Incremental,
                },
                (None, Wanted::Delete | Wanted::Either) => Operation::Delete { before: key.row(0) },
                _ => continue,
            };
            batch.push(Change {
                table: slot,
                commit: self.out.position().commit(),
                intent: None,
                time_ns: now_ns(),
                operation,
                targets: Targets::only(target),
                unit_of_work: None,
            });
        }
        Ok(found.len())
    }
}
