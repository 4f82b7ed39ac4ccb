//! Stores each checkpoint behind the acknowledgements of the records that it covers.

use std::time::Instant;

use db2stream_model::{Error, Result};
use db2stream_state::Checkpoint;

use super::progress::{FlushDeadline, Progress};
use crate::channel::Channel;
use crate::offsets::OffsetWriter;

/// The share of the flush timeout that goes to the records. The rest is kept for the offset.
const SHARE_FOR_RECORDS: f32 = 0.8;

/// How many requests to store may be open. That bounds what a crash repeats.
const MOST_REQUESTS: usize = 2;

pub(super) struct AtLeastOnce {
    pub writer: OffsetWriter,
    /// The ledger's slot at each open request to store.
    requests: Vec<usize>,
    /// Its oldest slot when the last store began.
    storing_slot: usize,
}

impl AtLeastOnce {
    pub fn new(writer: OffsetWriter) -> Self {
        Self {
            writer,
            requests: Vec::new(),
            storing_slot: 0,
        }
    }

    /// Has the last checkpoint stored once it is safe. Returns false if Kafka is too far behind.
    pub fn request_store(&mut self, records: &Channel<Checkpoint>) -> bool {
        self.requests.push(records.ledger.slot());
        self.requests.len() <= MOST_REQUESTS
    }

    pub fn store_if_due(
        &mut self,
        records: &mut Channel<Checkpoint>,
        progress: &mut Progress,
    ) -> Result<()> {
        let is_due = progress.is_due() || !self.requests.is_empty();
        self.store(is_due, records, progress)
    }

    fn store(
        &mut self,
        is_due: bool,
        records: &mut Channel<Checkpoint>,
        progress: &mut Progress,
    ) -> Result<()> {
        self.serve(records, progress)?;
        if is_due
            && self.writer.is_idle()
            && let Some(checkpoint) = records.ledger.take_safe()
        {
            progress.last_store = Instant::now();
            self.storing_slot = records.ledger.oldest_slot();
            self.writer.start(&mut progress.baseline, checkpoint);
            self.serve(records, progress)?;
        }
        Ok(())
    }

    fn serve(&mut self, records: &Channel<Checkpoint>, progress: &mut Progress) -> Result<()> {
        if let Some(stored) = self.writer.serve(records.has_warned())? {
            progress.set_stored(Some(stored));
            self.requests.retain(|slot| *slot > self.storing_slot);
        }
        Ok(())
    }

    /// Stores what is safe even if records fail meanwhile.
    pub fn flush(
        &mut self,
        records: &mut Channel<Checkpoint>,
        progress: &mut Progress,
        deadline: &mut FlushDeadline,
    ) -> Result<()> {
        let mut delivered = records.serve();
        while !records.is_finished() && !deadline.has_used(SHARE_FOR_RECORDS) {
            delivered = records.wait();
            self.store_if_due(records, progress)?;
        }
        if delivered.is_err() {
            deadline.start();
        }
        let stored = self.store_last(records, progress, deadline);
        delivered.and(stored)?;
        if records.is_finished() && self.writer.is_idle() {
            return Ok(());
        }
        Err(self.unfinished(records, progress, deadline))
    }

    fn store_last(
        &mut self,
        records: &mut Channel<Checkpoint>,
        progress: &mut Progress,
        deadline: &mut FlushDeadline,
    ) -> Result<()> {
        loop {
            self.store(true, records, progress)?;
            if self.writer.is_idle() || deadline.has_used(1.0) {
                return Ok(());
            }
            self.writer.wait()?;
        }
    }

    fn unfinished(
        &self,
        records: &Channel<Checkpoint>,
        progress: &Progress,
        deadline: &FlushDeadline,
    ) -> Error {
        let (missing, reason) = match records.ledger.unacknowledged() {
            0 => ("the last offset".to_owned(), self.writer.stall_reason()),
            1 => ("1 record".to_owned(), records.stall_reason()),
            count => (format!("{count} records"), records.stall_reason()),
        };
        let remedy = match progress.stored() {
            Some(stored) => format!(
                "Nothing is lost: the next start sends everything since {} again.",
                stored.offset.position
            ),
            None => "Nothing is lost: the next start sends everything again.".to_owned(),
        };
        deadline.timeout_error(&missing, &reason, remedy)
    }
}
