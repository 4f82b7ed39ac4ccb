use anyhow::Result;
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::{Broker, DEADLINE, wait_for};

/// Sees past open transactions, where a [`Broker`] stops as every `read_committed` consumer does.
pub struct Uncommitted(BaseConsumer);

impl Uncommitted {
    pub fn on(broker: &Broker) -> Result<Self> {
        let consumer = ClientConfig::new()
            .set("bootstrap.servers", broker.address())
            .set("isolation.level", "read_uncommitted")
            .create()?;
        Ok(Self(consumer))
    }

    /// How many records were ever written to the topic, committed or not.
    pub fn count(&self, broker: &Broker, topic: &str) -> Result<u64> {
        let partitions = broker.partitions(topic)?;
        wait_for(&format!("the end offsets of {topic}"), || {
            Ok((0..partitions)
                .map(|partition| self.0.fetch_watermarks(topic, partition, DEADLINE).ok())
                .map(|marks| Some(marks?.1 as u64))
                .sum())
        })
    }

    /// How many of the topic's records wait for a transaction to end.
    pub fn pending(&self, broker: &Broker, topic: &str) -> Result<u64> {
        let written = self.count(broker, topic)?;
        // Asked second, so that a commit between the two questions cannot look like an open one.
        Ok(written.saturating_sub(broker.count(topic)?))
    }

    /// A commit reaches each partition on its own, a moment after it has returned.
    pub fn wait_until_decided(&self, broker: &Broker, topic: &str) -> Result<()> {
        wait_for(&format!("the transactions on {topic} to end"), || {
            Ok((self.pending(broker, topic)? == 0).then_some(()))
        })
    }
}
