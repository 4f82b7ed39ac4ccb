//! A connector's way into Kafka and nothing else, for measuring what that alone costs.

use db2stream_config::KafkaSettings;
use db2stream_model::{Record, Result, Shutdown};

use crate::allocator::keep_batch_buffers;
use crate::channel::Channel;
use crate::properties::{BufferLimit, Properties};
use crate::transactions;

/// Has a [`Producer`](crate::Producer)'s properties, topic handles and queue, but no offset, claim or
/// check of a topic. Its calls wait for Kafka without a limit.
pub struct BareProducer {
    channel: Channel<()>,
    transactional_id: Option<String>,
}

impl BareProducer {
    pub fn connect(settings: &KafkaSettings) -> Result<Self> {
        keep_batch_buffers();
        let mut channel = Channel::connect(&Properties::for_records(settings))?;
        channel.buffer = BufferLimit::of(settings);
        let transactional_id =
            (settings.exactly_once.as_ref()).map(|it| it.transactional_id.clone());
        if let Some(id) = &transactional_id {
            transactions::fence(&mut channel, id, &Shutdown::default())?;
            transactions::begin(&channel, id)?;
        }
        Ok(Self {
            channel,
            transactional_id,
        })
    }

    /// The number by which [`send`](Self::send) takes a topic that exists.
    pub fn topic(&mut self, name: &str, partitions: i32) -> usize {
        let id = self.channel.topic_id(name);
        self.channel.set_ready(id, partitions);
        id
    }

    #[inline]
    pub fn send(&mut self, topic: usize, record: &Record<'_>) -> Result<()> {
        while !self.channel.offer_to(topic, record)? {
            self.channel.wait()?;
        }
        Ok(())
    }

    /// As [`Producer::expect_more`](crate::Producer::expect_more).
    pub fn expect_more(&mut self, has_more: bool) {
        self.channel.expects_more = has_more;
    }

    /// Takes acknowledgements without waiting. Call it after each batch.
    pub fn poll(&mut self) -> Result<()> {
        self.channel.serve()
    }

    /// Waits until all records are acknowledged, and returns their number. Under exactly-once it
    /// commits them and begins the next transaction.
    pub fn flush(&mut self) -> Result<u64> {
        self.channel.settle(|| Ok(()))?;
        if let Some(id) = &self.transactional_id {
            transactions::commit(&mut self.channel, id, || Ok(()))?;
            self.channel.take_written();
            transactions::begin(&self.channel, id)?;
        }
        Ok(self.channel.ledger.progress())
    }
}
