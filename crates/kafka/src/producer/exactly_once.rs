//! Commits records and the checkpoint that covers them in one Kafka transaction.

use std::time::{Duration, Instant};

use db2stream_config::{ExactlyOnceSettings, TransactionBoundary};
use db2stream_model::{Action, Code, Error, Position, Result};
use db2stream_state::Checkpoint;

use super::progress::{FlushDeadline, Progress};
use crate::channel::Channel;
use crate::offsets::{OffsetStore, Update, storing};
use crate::{markers, transactions};

/// A commit costs several round trips, so batches that follow one this closely share the next.
const MIN_COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// It also costs a request for each partition, and none is read meanwhile. So after a commit to many,
/// batches share the next for as long as that one took, up to this much for each and in all.
const INTERVAL_PER_PARTITION: Duration = Duration::from_millis(1);
const MAX_COMMIT_INTERVAL: Duration = Duration::from_secs(2);

/// The most records of one Db2 transaction that become visible at once.
const MAX_UNSPLIT_RECORDS: u64 = 1_000_000;

/// The offset lists its transaction's records, and must stay well below the size limit of a record.
const MAX_LISTED_BYTES: usize = 512 * 1024;

pub(super) struct ExactlyOnce {
    pub id: String,
    boundary: TransactionBoundary,
    timeout: Duration,
    store: OffsetStore,
    commit_interval: Duration,
    /// When the open transaction began.
    began: Option<Instant>,
    /// The newest checkpoint that is not committed.
    checkpoint: Option<Checkpoint>,
    records_past_checkpoint: u64,
    /// The records in this transaction of a Db2 commit that has not ended.
    records_of_open_commit: u64,
    /// Whether the splitting of that commit has been logged.
    split_is_logged: bool,
}

impl ExactlyOnce {
    pub fn new(settings: &ExactlyOnceSettings, timeout: Duration, store: &OffsetStore) -> Self {
        Self {
            id: settings.transactional_id.clone(),
            boundary: settings.boundary,
            timeout,
            store: store.clone(),
            commit_interval: MIN_COMMIT_INTERVAL,
            began: None,
            checkpoint: None,
            records_past_checkpoint: 0,
            records_of_open_commit: 0,
            split_is_logged: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.began.is_some()
    }

    #[inline]
    pub fn before_record(&mut self, records: &Channel<Checkpoint>) -> Result<()> {
        self.records_past_checkpoint += 1;
        self.begin(records)
    }

    #[inline]
    fn begin(&mut self, records: &Channel<Checkpoint>) -> Result<()> {
        if self.began.is_none() {
            transactions::begin(records, &self.id)?;
            self.began = Some(Instant::now());
        }
        Ok(())
    }

    pub fn checkpoint(&mut self, checkpoint: Checkpoint) {
        self.records_of_open_commit += std::mem::take(&mut self.records_past_checkpoint);
        if !is_inside_a_commit(&checkpoint) {
            self.records_of_open_commit = 0;
            self.split_is_logged = false;
        }
        self.checkpoint = Some(checkpoint);
    }

    pub fn commit_if_due(
        &mut self,
        records: &mut Channel<Checkpoint>,
        progress: &mut Progress,
        deadline: &mut FlushDeadline,
    ) -> Result<()> {
        let Some(checkpoint) = self
            .checkpoint
            .as_ref()
            .filter(|_| self.records_past_checkpoint == 0)
        else {
            return Ok(());
        };
        let age = self.began.map(|began| began.elapsed());
        let is_old = age >= Some(self.timeout / 2) || records.written_bytes() > MAX_LISTED_BYTES;
        let is_due = match (age, self.boundary) {
            (None, _) => progress.is_due(),
            (Some(age), TransactionBoundary::Interval(interval)) => age >= interval || is_old,
            (Some(_), _) if self.would_split(checkpoint) => {
                is_old || self.records_of_open_commit > MAX_UNSPLIT_RECORDS
            }
            (Some(_), _) => is_old || progress.last_store.elapsed() >= self.commit_interval,
        };
        if !is_due {
            return Ok(());
        }
        if self.would_split(checkpoint) && !std::mem::replace(&mut self.split_is_logged, true) {
            tracing::warn!(
                "Db2's commit {} becomes visible in parts: it has more than {MAX_UNSPLIT_RECORDS} records, writes to thousands of partitions, or takes more than half of the producer's transaction.timeout.ms.",
                checkpoint.offset.position.commit()
            );
        }
        self.commit(records, progress, deadline)
    }

    fn would_split(&self, checkpoint: &Checkpoint) -> bool {
        self.boundary == TransactionBoundary::Connector
            && self.began.is_some()
            && is_inside_a_commit(checkpoint)
    }

    fn commit(
        &mut self,
        records: &mut Channel<Checkpoint>,
        progress: &mut Progress,
        deadline: &mut FlushDeadline,
    ) -> Result<()> {
        let Some(checkpoint) = &self.checkpoint else {
            return Ok(());
        };
        let (updates, offset) = (
            progress.baseline.advance(checkpoint),
            checkpoint.offset.clone(),
        );
        let mut may_wait = || {
            if deadline.has_used(1.0) {
                Err(Error::interrupted())
            } else {
                Ok(())
            }
        };
        if self.began.is_some() || updates.offset.is_some() || !updates.tables.is_empty() {
            self.begin(records)?;
            let (baseline, start) = (&progress.baseline, Instant::now());
            for update in &updates.tables {
                put(records, update, &baseline.topic, &mut may_wait)?;
            }
            records.settle(&mut may_wait)?;
            let written = records.written();
            let most = INTERVAL_PER_PARTITION * written.len() as u32;
            let update = baseline.offset_update(&offset, written);
            put(records, &update, &baseline.topic, &mut may_wait)?;
            transactions::commit(records, &self.id, &mut may_wait)?;
            self.began = None;
            markers::await_commit(records, may_wait)?;
            self.commit_interval =
                (start.elapsed().min(most)).clamp(MIN_COMMIT_INTERVAL, MAX_COMMIT_INTERVAL);
        }
        self.records_of_open_commit = 0;
        progress.set_stored(self.checkpoint.take());
        progress.last_store = Instant::now();
        Ok(())
    }

    /// Commits if the transaction may end here, and aborts it otherwise.
    pub fn flush(
        &mut self,
        has_failed: bool,
        records: &mut Channel<Checkpoint>,
        progress: &mut Progress,
        deadline: &mut FlushDeadline,
    ) -> Result<()> {
        let would_split = self
            .checkpoint
            .as_ref()
            .is_some_and(|checkpoint| self.would_split(checkpoint));
        let outcome = if has_failed || would_split || self.records_past_checkpoint > 0 {
            Err(Error::interrupted())
        } else {
            self.commit(records, progress, deadline).map_err(|error| match error.code() {
                Code::Interrupted => deadline.timeout_error(
                    "a transaction",
                    &records.stall_reason(),
                    "Nothing is lost or repeated: the next start continues from the last committed offset.".into(),
                ),
                _ => self.explain(error, records, progress),
            })
        };
        if outcome.is_err() && self.began.take().is_some() {
            transactions::abort(records, deadline.end());
        }
        outcome
    }

    /// Finds the cause behind an error of this producer.
    #[cold]
    pub fn explain(
        &self,
        error: Error,
        records: &Channel<Checkpoint>,
        progress: &Progress,
    ) -> Error {
        let error = match error.action() {
            Action::Retry => transactions::failure(records, &self.id).unwrap_or(error),
            _ => error,
        };

        let has_expired = self
            .began
            .is_some_and(|began| began.elapsed() >= self.timeout);
        if !has_expired || (error.code() != Code::Fenced && !error.is_transient()) {
            return error;
        }
        // Kafka fences the owner of an expired transaction just as it does a replaced one. Only an
        // offset that this producer did not write tells them apart.
        let position = |checkpoint: Option<&Checkpoint>| Some(checkpoint?.offset.position);
        let ours = [
            position(progress.stored()),
            position(self.checkpoint.as_ref()),
        ];
        if self
            .store
            .load()
            .is_ok_and(|stored| stored.is_some() && !ours.contains(&position(stored.as_ref())))
        {
            return transactions::fenced(&self.id);
        }
        transactions::aborted(format_args!(
            "it was open for longer than transaction.timeout.ms ({} ms)",
            self.timeout.as_millis()
        ))
    }
}

fn put(
    records: &mut Channel<Checkpoint>,
    update: &Update,
    topic: &str,
    may_wait: impl FnMut() -> Result<()>,
) -> Result<()> {
    (records.put(&update.record(topic), may_wait)).map_err(|error| match error.code() {
        Code::RecordTooLarge => storing(error),
        _ => error,
    })
}

fn is_inside_a_commit(checkpoint: &Checkpoint) -> bool {
    let offset = &checkpoint.offset;
    matches!(offset.position, Position::AfterChange { .. }) && offset.snapshot.is_none()
}
