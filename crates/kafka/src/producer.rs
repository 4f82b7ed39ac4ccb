//! Sends a connector's records, and stores its offset behind their acknowledgements.

use std::time::{Duration, Instant};

use db2stream_config::KafkaSettings;
use db2stream_model::{Fault, FaultKind, Offset, Record, RecordSink, Result, Shutdown};

use crate::channel::Channel;
use crate::offsets::{OffsetStore, OffsetWriter};
use crate::properties::Properties;
use crate::topics::Topics;

/// How long a record may wait for room in the queue before a shutdown gives it up. A healthy Kafka
/// makes room sooner, so the batch in hand is finished and need not be sent again.
const GRACE: Duration = Duration::from_millis(500);

/// Writes records in order, at least once.
///
/// After a fault it takes nothing more. [`flush`](Self::flush) then stores the offset of what did
/// arrive, and a new producer continues from there.
pub struct Producer {
    records: Channel<Offset>,
    topics: Topics,
    offsets: OffsetWriter,
    flush_interval: Duration,
    flush_timeout: Duration,
    last_write: Instant,
    failure: Option<Fault>,
    shutdown: Shutdown,
}

impl Producer {
    pub fn connect(
        settings: &KafkaSettings,
        offsets: &OffsetStore,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        // Connect's client id, which quotas may be tied to.
        let client_id = format!("connector-producer-{}-0", offsets.connector());
        Ok(Self {
            records: Channel::connect(
                &Properties::for_records(settings).or("client.id", &client_id),
            )?,
            topics: Topics::new(settings, shutdown),
            offsets: offsets.writer()?,
            flush_interval: settings.offsets.flush_interval,
            flush_timeout: settings.offsets.flush_timeout,
            last_write: Instant::now(),
            failure: None,
            shutdown: shutdown.clone(),
        })
    }

    /// Says that `offset` covers every record sent so far.
    pub fn checkpoint(&mut self, offset: Offset) {
        self.records.ledger.checkpoint(offset);
    }

    /// Takes acknowledgements without waiting, and stores the newest safe checkpoint when that is due.
    pub fn poll(&mut self) -> Result<()> {
        self.check()?;
        self.topics.tidy();
        let served = self.records.serve().and_then(|()| self.store_if_due());
        served.map_err(|fault| self.fail(fault))
    }

    /// Waits until every record is acknowledged and the last checkpoint is stored.
    ///
    /// After a shutdown request or a fault it waits at most `offset.flush.timeout.ms`, and stores
    /// the newest checkpoint that is safe by then.
    pub fn flush(&mut self) -> Result<()> {
        let mut hurried_since = None;
        while !self.records.is_finished() {
            // The rest of the time is kept for the offset.
            if self.has_waited(self.flush_timeout.mul_f32(0.8), &mut hurried_since) {
                break;
            }
            if let Err(fault) = self.records.wait().and_then(|()| self.store_if_due()) {
                self.fail(fault);
            }
        }
        let stored = self.store_now(&mut hurried_since);
        let complete = self.records.ledger.is_settled() && self.offsets.is_idle();
        match (self.failure.clone(), stored) {
            (Some(fault), _) if fault.kind() != FaultKind::Interrupted => Err(fault),
            (_, Err(fault)) => Err(self.fail(fault)),
            _ if !complete => Err(self.unfinished()),
            _ => self.check(),
        }
    }

    /// The newest offset that this producer has stored and Kafka has acknowledged.
    pub fn stored(&self) -> Option<&Offset> {
        self.offsets.stored()
    }

    fn store_if_due(&mut self) -> Result<()> {
        self.offsets.serve(self.records.has_warned())?;
        if self.offsets.is_idle()
            && self.last_write.elapsed() >= self.flush_interval
            && let Some(offset) = self.records.ledger.take_safe()
        {
            self.last_write = Instant::now();
            self.offsets.write(offset)?;
        }
        Ok(())
    }

    fn store_now(&mut self, hurried_since: &mut Option<Instant>) -> Result<()> {
        self.records.ledger.settle();
        if let Some(offset) = self.records.ledger.take_safe() {
            self.last_write = Instant::now();
            self.offsets.write(offset)?;
        }
        while !self.offsets.is_idle() && !self.has_waited(self.flush_timeout, hurried_since) {
            self.offsets.wait(self.records.has_warned())?;
        }
        Ok(())
    }

    /// Whether `limit` has passed since a shutdown or a fault was first seen.
    fn has_waited(&self, limit: Duration, hurried_since: &mut Option<Instant>) -> bool {
        (self.failure.is_some() || self.shutdown.is_requested())
            && hurried_since.get_or_insert_with(Instant::now).elapsed() >= limit
    }

    fn unfinished(&self) -> Fault {
        let (missing, reason) = match self.records.ledger.unacknowledged() {
            0 => ("the last offset".to_owned(), self.offsets.why_silent()),
            1 => ("1 record".to_owned(), self.records.why_silent()),
            count => (format!("{count} records"), self.records.why_silent()),
        };
        let resume = self
            .stored()
            .map_or("the offset that this run started from".into(), |offset| {
                offset.position.to_string()
            });
        Fault::environment(
            format!(
                "stopped with {missing} unacknowledged after offset.flush.timeout.ms ({} ms): {}",
                self.flush_timeout.as_millis(),
                reason.cause()
            ),
            format!("Nothing is lost: the next start sends everything since {resume} again."),
        )
    }

    #[cold]
    fn send_when_there_is_room(&mut self, record: &Record<'_>) -> Result<()> {
        let start = Instant::now();
        loop {
            self.records.wait()?;
            self.store_if_due()?;
            if self.records.offer(record)? {
                return Ok(());
            }
            if start.elapsed() >= GRACE {
                self.shutdown.check()?;
            }
        }
    }

    #[inline]
    fn try_send(&mut self, record: &Record<'_>) -> Result<()> {
        self.topics.prepare(record.topic, &mut self.records)?;
        if self.records.offer(record)? {
            return Ok(());
        }
        self.send_when_there_is_room(record)
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |fault| Err(fault.clone()))
    }

    /// Keeps the first real fault, and lets no later checkpoint count.
    #[cold]
    fn fail(&mut self, fault: Fault) -> Fault {
        self.records.ledger.seal();
        self.failure
            .take_if(|known| known.kind() == FaultKind::Interrupted);
        self.failure.get_or_insert(fault).clone()
    }
}

impl RecordSink for Producer {
    #[inline]
    fn send(&mut self, record: Record<'_>) -> Result<()> {
        self.check()?;
        self.try_send(&record).map_err(|fault| self.fail(fault))
    }
}
