//! Keeps a producer within its [`Claim`], and makes up for what it has written beyond it.

use std::time::{Duration, Instant};

use db2stream_model::{Position, Result};
use db2stream_state::Checkpoint;

use super::progress::Progress;
use crate::channel::Channel;
use crate::offsets::Claim;

pub(super) struct Ownership {
    pub claim: Claim,
    /// Whether a write was under way at the last look, or has begun since.
    is_writing: bool,
    /// No write has landed later, unless `is_writing`.
    wrote_until: Option<Instant>,
    /// Every record that may have landed since the claim was last confirmed is of this position or later.
    safe: Option<Position>,
    /// A stored position that becomes safe when the claim is confirmed after this time.
    stored: Option<(Instant, Position)>,
    /// The one that is next.
    newest: Option<Position>,
    last_store: Instant,
    is_waiting: bool,
}

impl Ownership {
    pub fn new(claim: Claim, progress: &Progress) -> Self {
        Self {
            claim,
            is_writing: false,
            wrote_until: None,
            safe: progress.oldest_stored(),
            stored: None,
            newest: None,
            last_store: progress.last_store,
            is_waiting: false,
        }
    }

    /// Whether the producer may write now. A lasting no is reported like an outage.
    pub fn holds<T>(&mut self, records: &mut Channel<T>) -> Result<bool> {
        let holds = self.claim.holds()?;
        if !holds {
            records.note_stall(self.claim.error())?;
        } else if self.is_waiting && records.ledger.is_settled() {
            records.note_answer();
        }
        self.is_waiting = !holds;
        Ok(holds)
    }

    pub fn note_write(&mut self) {
        self.is_writing = true;
    }

    /// A first checkpoint is the position of all that follows it.
    pub fn note_checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.safe
            .get_or_insert_with(|| checkpoint.oldest_position());
    }

    pub fn note_progress(&mut self, is_writing: bool, progress: &Progress) {
        let (now, confirmed) = (Instant::now(), self.claim.confirmed());
        if let Some((_, position)) = self.stored.take_if(|(at, _)| *at < confirmed) {
            self.safe = Some(position);
            self.stored = (self.newest.take()).map(|position| (now, position));
        }
        let has_stored =
            std::mem::replace(&mut self.last_store, progress.last_store) != progress.last_store;
        if std::mem::replace(&mut self.is_writing, is_writing) || is_writing || has_stored {
            self.wrote_until = Some(now);
            if let Some(position) = progress.oldest_stored() {
                self.safe = self.safe.map(|safe| safe.min(position));
                self.newest = Some(position);
                self.stored.get_or_insert((now, position));
            }
        }
    }

    /// Call it when the last write has ended or was given up. It asks for a resend if another
    /// process had taken over by then, and waits until `deadline` to learn that.
    pub fn end(&mut self, deadline: Instant) {
        let Some((wrote_until, position)) = self.wrote_until.zip(self.safe) else {
            return;
        };
        self.claim.check_now();
        while self.claim.confirmed() <= wrote_until {
            if self.claim.is_superseded() {
                return self.request_resend(position);
            }
            if Instant::now() >= deadline {
                return tracing::warn!(
                    "Kafka does not tell whether another process has taken this connector over. If one has, run \
                     `db2stream verify --repair`, since this one's last records may have landed behind newer ones."
                );
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn request_resend(&self, position: Position) {
        let request = || self.claim.request_resend(position);
        match request().or_else(|_| request()) {
            Ok(()) => tracing::info!(
                "This instance may have written after it was replaced, so its successor sends the changes since {position} again."
            ),
            Err(error) => tracing::error!(
                "This instance may have written after it was replaced, and cannot tell its successor. Run `db2stream verify --repair`. {error}"
            ),
        }
    }
}
