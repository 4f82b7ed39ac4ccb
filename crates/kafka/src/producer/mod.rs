//! Sends a connector's records, and stores its checkpoints with or behind them.

mod at_least_once;
mod exactly_once;
mod open_topics;
mod ownership;
mod preparation;
mod progress;
mod recovery;
mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use db2stream_config::KafkaSettings;
use db2stream_model::{Code, Error, Position, Record, RecordSink, Result, Shutdown, TableId};
use db2stream_state::Checkpoint;

use crate::allocator::keep_batch_buffers;
use crate::channel::{Channel, Flow, size};
use crate::cluster::REQUEST_TIMEOUT;
use crate::offsets::{Claim, OffsetStore};
use crate::properties::{BufferLimit, Properties};
use crate::{errors, transactions};
use at_least_once::AtLeastOnce;
use exactly_once::ExactlyOnce;
use ownership::Ownership;
use preparation::Preparation;
use progress::{FlushDeadline, Progress};
pub(crate) use recovery::recover;
use topics::{Known, Topics};

/// How long a record may wait for room in the queue before a shutdown gives it up. A healthy Kafka
/// makes room sooner, so the current batch is finished and need not be sent again.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

/// Writes records in order, at least or exactly once.
///
/// After an error it takes nothing more, unless the error [is about one record's
/// size](Code::RecordTooLarge). [`flush`](Self::flush) then stores the checkpoint of what did
/// arrive, or aborts the transaction, and a new producer continues from what is stored.
pub struct Producer {
    records: Channel<Checkpoint>,
    properties: Properties,
    guarantee: Guarantee,
    /// `None` until it has resumed.
    ownership: Option<Ownership>,
    /// Whether the claim has been looked at since the last poll.
    may_send: bool,
    topics: Topics,
    progress: Progress,
    deadline: FlushDeadline,
    compresses: bool,
    batch_size: usize,
    buffer: BufferLimit,
    /// What may be queued for topics that take less than a full batch.
    bytes_for_small_topics: usize,
    failure: Option<Error>,
    shutdown: Shutdown,
}

enum Guarantee {
    AtLeastOnce(Box<AtLeastOnce>),
    ExactlyOnce(Box<ExactlyOnce>),
}

impl Producer {
    /// Call [`resume`](Self::resume) next.
    pub fn connect(
        settings: &KafkaSettings,
        offsets: &OffsetStore,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        keep_batch_buffers();
        // Connect's client id, which quotas may be tied to.
        let client_id = format!("connector-producer-{}-0", offsets.connector());
        let properties = Properties::for_records(settings).or("client.id", &client_id);
        let guarantee = match &settings.exactly_once {
            None => Guarantee::AtLeastOnce(Box::new(AtLeastOnce::new(offsets.writer()?))),
            Some(settings) => Guarantee::ExactlyOnce(Box::new(ExactlyOnce::new(
                settings,
                properties.transaction_timeout(),
                offsets,
            ))),
        };
        Ok(Self {
            records: Channel::connect(&properties)?,
            guarantee,
            ownership: None,
            may_send: false,
            topics: Topics::new(Preparation::new(settings, offsets, shutdown)),
            progress: Progress::new(offsets.empty_baseline(), &settings.offsets),
            deadline: FlushDeadline::new(settings.offsets.flush_timeout, shutdown),
            compresses: properties.compresses(),
            batch_size: properties.batch_size(),
            buffer: BufferLimit::of(settings),
            bytes_for_small_topics: 0,
            failure: None,
            shutdown: shutdown.clone(),
            properties,
        })
    }

    /// Takes the connector over from any other instance, and returns the checkpoint to continue from.
    pub fn resume(&mut self, offsets: &OffsetStore) -> Result<Option<Checkpoint>> {
        let id = match &self.guarantee {
            Guarantee::AtLeastOnce(_) => None,
            Guarantee::ExactlyOnce(transactions) => Some(transactions.id.as_str()),
        };
        if let Some(id) = id {
            transactions::fence(&mut self.records, id, &self.shutdown)?;
            recover(
                &mut self.records,
                (id, &self.properties),
                offsets,
                &self.shutdown,
            )?;
        }
        let claim = Claim::take(offsets)?;
        let (stored, baseline) = offsets.resume()?;
        self.progress.set_stored(stored);
        self.progress.baseline = baseline;
        self.records.buffer = self.buffer;
        self.records.gate = Some(claim.gate());
        self.ownership = Some(Ownership::new(claim, &self.progress));
        Ok(self.stored().cloned())
    }

    /// After [`resume`](Self::resume), the topics in which an open transaction of an earlier writer has
    /// been aborted, and their tables. Every start returns them, until [`OffsetStore::note_open_topic`] ends that.
    pub fn aborted_topics(
        &mut self,
        offsets: &OffsetStore,
    ) -> Result<BTreeMap<String, BTreeSet<TableId>>> {
        let mut aborted = BTreeMap::new();
        for (topic, note) in std::mem::take(&mut self.progress.baseline.open_topics) {
            match open_topics::was_aborted(
                &mut self.records,
                (&topic, &note),
                offsets,
                &self.shutdown,
            )? {
                true => drop(aborted.insert(topic, note.tables)),
                false => offsets.note_open_topic(&topic, None)?,
            }
        }
        Ok(aborted)
    }

    /// After [`Code::OpenTransaction`], says which tables write to that topic.
    pub fn name_tables(&self, tables_of: impl Fn(&str) -> BTreeSet<TableId>) {
        if let Guarantee::ExactlyOnce(transactions) = &self.guarantee {
            open_topics::name_tables(&transactions.id, tables_of);
        }
    }

    /// Says that the checkpoint covers every record sent so far.
    pub fn checkpoint(&mut self, checkpoint: Checkpoint) {
        if let Some(ownership) = &mut self.ownership {
            ownership.note_checkpoint(&checkpoint);
        }
        match &mut self.guarantee {
            // It would cover a record that was never sent.
            _ if self.failure.is_some() => {}
            Guarantee::AtLeastOnce(_) => self.records.ledger.checkpoint(checkpoint),
            Guarantee::ExactlyOnce(transactions) => transactions.checkpoint(checkpoint),
        }
    }

    /// Takes acknowledgements, and stores the newest safe checkpoint when that is due. It waits only for
    /// new topics, and to commit a transaction, which it does only if no record has followed the last checkpoint.
    pub fn poll(&mut self) -> Result<()> {
        self.check()?;
        self.topics.preparation.close_idle_admin();
        self.may_send = false;
        let may_store = self.holds_claim().map_err(|error| self.keep(error))?;
        if may_store && self.topics.is_due() {
            self.prepare_topics().map_err(|error| self.fail(error))?;
        }
        let Self {
            records,
            topics,
            progress,
            deadline,
            ..
        } = self;
        let served = records.serve().and_then(|()| match &mut self.guarantee {
            _ if !may_store => Ok(()),
            Guarantee::AtLeastOnce(offsets) => offsets.store_if_due(records, progress),
            Guarantee::ExactlyOnce(_) if topics.has_pending() => Ok(()),
            Guarantee::ExactlyOnce(transactions) => {
                transactions.commit_if_due(records, progress, deadline)
            }
        });
        self.note_progress();
        served.map_err(|error| self.fail(error))
    }

    /// Waits until every record is acknowledged and the last checkpoint is stored. After a shutdown
    /// request or an error it waits at most `offset.flush.timeout.ms`.
    ///
    /// A transaction that may not end here is aborted, and the result is [`Error::interrupted`].
    pub fn flush(&mut self) -> Result<()> {
        self.may_send = false;
        while self.holds_claim() == Ok(false) && !self.deadline.has_used(0.2) {
            self.records.client.poll(Duration::from_millis(5));
        }
        if let Some(ownership) = self
            .ownership
            .as_ref()
            .filter(|it| it.claim.is_superseded())
        {
            return ownership
                .claim
                .holds()
                .map(drop)
                .map_err(|error| self.keep(error));
        }
        if self.failure.is_some() {
            self.records.discard_unready();
        } else if let Err(error) = self.prepare_topics() {
            self.fail(error);
        }
        let Self {
            records,
            progress,
            deadline,
            ..
        } = self;
        let flushed = match &mut self.guarantee {
            Guarantee::AtLeastOnce(offsets) => offsets.flush(records, progress, deadline),
            Guarantee::ExactlyOnce(transactions) => {
                transactions.flush(self.failure.is_some(), records, progress, deadline)
            }
        };
        self.note_progress();
        flushed
            .map_err(|error| self.keep(error))
            .and_then(|()| self.check())
    }

    /// Has the last checkpoint stored as soon as its records are acknowledged. It waits only while
    /// the two requests before it are still open. A transaction commits its checkpoint anyway.
    pub fn store_soon(&mut self) -> Result<()> {
        let keeps_up = match &mut self.guarantee {
            Guarantee::AtLeastOnce(offsets) => offsets.request_store(&self.records),
            Guarantee::ExactlyOnce(_) => true,
        };
        // A flush would have the topics of small tables prepared a few at a time.
        match keeps_up || self.topics.has_pending() {
            true => Ok(()),
            false => self.flush(),
        }
    }

    /// The newest checkpoint that is durable.
    pub fn stored(&self) -> Option<&Checkpoint> {
        self.progress.stored()
    }

    /// The oldest position of [`stored`](Self::stored).
    pub fn oldest_stored(&self) -> Option<Position> {
        self.progress.oldest_stored()
    }

    /// Whether records wait for the next [`poll`](Self::poll) to be passed on.
    pub fn has_backlog(&self) -> bool {
        self.records.has_backlog() || self.topics.has_pending()
    }

    /// Says whether more records follow at once. Those for thousands of partitions then wait for them.
    pub fn expect_more(&mut self, has_more: bool) {
        self.records.expects_more = has_more;
    }

    /// Says that the topic may get records. Nothing is created before it does.
    pub fn expect_topic(&mut self, topic: &str) {
        self.topics.expect(topic);
    }

    /// Has `watcher` called at each poll, and again and again while the producer waits for Kafka.
    pub fn watch(&mut self, watcher: impl FnMut(Flow) + Send + 'static) {
        self.records.watcher = Some(Box::new(watcher));
    }

    pub fn records_sent(&self) -> u64 {
        self.records.records_sent
    }

    /// In bytes.
    pub fn queue_capacity(&self) -> u64 {
        self.properties.queue_limits().bytes
    }

    /// The topics that have had their first record since the last call.
    pub fn take_new_topics(&mut self) -> impl Iterator<Item = String> {
        self.topics.newly_used.drain(..)
    }

    /// Makes a topic that stays missing an error. Otherwise it is waited for, and all else with it.
    pub fn refuse_missing_topics(&mut self) {
        self.topics.preparation.waits = false;
    }

    /// Makes every topic count as new at its next record.
    pub fn forget_topics(&mut self) {
        self.topics.forget_use();
    }

    /// The one topic that an error of this producer concerns. A broker's refusal comes late, so it
    /// need not be that of the current record.
    pub fn topic_of(&self, error: &Error) -> Option<&str> {
        let (refusal, topic) = self.records.refused.as_ref()?;
        (refusal == error).then_some(topic)
    }

    #[inline]
    fn try_send(&mut self, record: &Record<'_>) -> Result<()> {
        let Known { id, limit, .. } = self.topics.find(record.topic, &mut self.records)?;
        if !self.may_send {
            self.await_claim()?;
        }
        let size = size::as_a_batch(record);
        if size.max(self.batch_size) > limit {
            self.keep_within(limit, size, record.topic)?;
        }
        if let Guarantee::ExactlyOnce(transactions) = &mut self.guarantee {
            transactions.before_record(&self.records)?;
        }
        if self.records.offer_to(id, record)? {
            return Ok(());
        }
        self.wait_until(|records| records.offer_to(id, record))
    }

    fn prepare_topics(&mut self) -> Result<()> {
        self.topics.prepare(&mut self.records)
    }

    /// A broker's refusal comes too late to skip a record, and librdkafka has one batch size for
    /// all topics. So no more is queued for such a topic than fits into one of its batches.
    fn keep_within(&mut self, limit: usize, size: usize, topic: &str) -> Result<()> {
        // The limit may have been raised since. What compression will save is not known.
        if size > limit && !self.compresses {
            self.prepare_topics()?;
            let limit = self.topics.learn_limit(topic);
            if size > limit {
                let limit = format!("the topic's max.message.bytes of {limit}");
                return Err(errors::too_large(
                    topic,
                    size,
                    &limit,
                    "Raise that limit, or compress with producer.override.compression.type.",
                ));
            }
        }
        self.bytes_for_small_topics += size;
        if self.bytes_for_small_topics > limit {
            self.wait_until(|records| Ok(records.ledger.is_settled()))?;
            self.bytes_for_small_topics = size;
        }
        Ok(())
    }

    #[cold]
    fn wait_until(
        &mut self,
        mut is_done: impl FnMut(&mut Channel<Checkpoint>) -> Result<bool>,
    ) -> Result<()> {
        let (start, waited_before) = (Instant::now(), self.records.waited);
        loop {
            self.records.wait()?;
            self.records.waited = waited_before + start.elapsed();
            if self.holds_claim()? {
                self.prepare_topics()?;
                if let Guarantee::AtLeastOnce(offsets) = &mut self.guarantee {
                    offsets.store_if_due(&mut self.records, &mut self.progress)?;
                }
                if is_done(&mut self.records)? {
                    return Ok(());
                }
            }
            if start.elapsed() >= SHUTDOWN_GRACE {
                self.shutdown.check()?;
            }
        }
    }

    fn holds_claim(&mut self) -> Result<bool> {
        (self.ownership.as_mut()).map_or(Ok(true), |it| it.holds(&mut self.records))
    }

    #[cold]
    fn await_claim(&mut self) -> Result<()> {
        if !self.holds_claim()? {
            self.wait_until(|_| Ok(true))?;
        }
        self.ownership.iter_mut().for_each(Ownership::note_write);
        self.may_send = true;
        Ok(())
    }

    fn note_progress(&mut self) {
        let is_writing = !self.records.ledger.is_settled()
            || match &self.guarantee {
                Guarantee::AtLeastOnce(offsets) => !offsets.writer.is_idle(),
                Guarantee::ExactlyOnce(transactions) => transactions.is_open(),
            };
        if let Some(ownership) = &mut self.ownership {
            ownership.note_progress(is_writing, &self.progress);
        }
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |error| Err(error.clone()))
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        match &self.guarantee {
            _ if error.code() == Code::RecordTooLarge => error,
            Guarantee::AtLeastOnce(_) => self.keep(error),
            Guarantee::ExactlyOnce(transactions) => {
                self.keep(transactions.explain(error, &self.records, &self.progress))
            }
        }
    }

    /// Keeps the first error that is more than an interruption, and returns it.
    fn keep(&mut self, error: Error) -> Error {
        self.deadline.start();
        self.failure.take_if(|known| known.is_interrupted());
        self.failure.get_or_insert(error).clone()
    }
}

/// Whatever has ended the run, another process may have taken over before its last write.
impl Drop for Producer {
    fn drop(&mut self) {
        let Some(ownership) = &self.ownership else {
            return;
        };
        let mut deadline = Instant::now() + REQUEST_TIMEOUT;
        if !ownership.claim.is_superseded() {
            deadline = deadline.min(self.deadline.end());
        }
        self.records.abandon(deadline);
        match &mut self.guarantee {
            Guarantee::AtLeastOnce(offsets) => offsets.writer.abandon(deadline),
            Guarantee::ExactlyOnce(it) if it.is_open() => {
                transactions::abort(&mut self.records, deadline)
            }
            Guarantee::ExactlyOnce(_) => {}
        }
        self.note_progress();
        self.ownership.iter_mut().for_each(|it| it.end(deadline));
    }
}

impl RecordSink for Producer {
    #[inline]
    fn send(&mut self, record: Record<'_>) -> Result<()> {
        self.check()?;
        self.try_send(&record).map_err(|error| self.fail(error))
    }
}
