//! Reads offset ranges of data topics as a committed consumer sees them. It joins no group and writes nothing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use db2stream_config::KafkaSettings;
use db2stream_model::{Error, Result, Shutdown};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::cluster::{POLL_INTERVAL, REQUEST_TIMEOUT, Reader};
use crate::errors::{is_harmless, read_error};
use crate::properties::Properties;

/// By default Kafka aborts the transaction of a dead producer after a minute.
const OPEN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(120);

pub struct TopicRecord<'a> {
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

pub struct TopicReader {
    uncommitted: Reader,
    committed: Reader,
    shutdown: Shutdown,
}

impl TopicReader {
    pub fn open(settings: &KafkaSettings, shutdown: &Shutdown) -> Result<Self> {
        let properties = Properties::new(&settings.client, settings.oauth.as_ref())
            .or("client.id", "db2stream-verify");
        let uncommitted = (properties.clone()).with("isolation.level", "read_uncommitted");
        let committed = properties
            .with("isolation.level", "read_committed")
            // librdkafka wants a group even to assign partitions.
            .or("group.id", "db2stream-verify")
            .with("enable.auto.commit", "false")
            .with("enable.partition.eof", "true")
            .with("auto.offset.reset", "earliest")
            .with("fetch.wait.max.ms", "10")
            .with("fetch.queue.backoff.ms", "10")
            .with("queued.max.messages.kbytes", "8192")
            .with("queued.min.messages", "20000");
        Ok(Self {
            uncommitted: Reader::connect(uncommitted, shutdown)?,
            committed: Reader::connect(committed, shutdown)?,
            shutdown: shutdown.clone(),
        })
    }

    /// The offsets that each partition holds, open transactions included. A missing topic has no partitions.
    pub fn extent(&self, topic: &str) -> Result<Vec<Range<i64>>> {
        let partitions = self.uncommitted.partitions(topic)?.unwrap_or_default();
        let ends = (0..partitions).map(|partition| self.uncommitted.watermarks(topic, partition));
        ends.map(|ends| ends.map(|(first, end)| first..end))
            .collect()
    }

    /// Passes on the committed records of one range for each partition, once no transaction is open in it.
    pub fn read(
        &self,
        topic: &str,
        ranges: &[Range<i64>],
        mut take: impl FnMut(TopicRecord<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut assignment, mut ends) = (TopicPartitionList::new(), BTreeMap::new());
        for (partition, range) in (0..).zip(ranges).filter(|(_, it)| !it.is_empty()) {
            self.await_transactions(topic, partition, range.end)?;
            assignment
                .add_partition_offset(topic, partition, Offset::Offset(range.start))
                .map_err(|error| read_error(topic, &error))?;
            ends.insert(partition, range.end);
        }
        if ends.is_empty() {
            return Ok(());
        }
        let consumer = &self.committed.consumer;
        (consumer.assign(&assignment)).map_err(|error| read_error(topic, &error))?;
        let mut last_answer = Instant::now();
        while !ends.is_empty() {
            self.shutdown.check()?;
            match consumer.poll(5 * POLL_INTERVAL) {
                Some(Ok(message)) => {
                    let (partition, offset) = (message.partition(), message.offset());
                    let end = ends.get(&partition).copied().unwrap_or_default();
                    if offset < end {
                        take(TopicRecord {
                            partition,
                            offset,
                            timestamp_ms: message.timestamp().to_millis(),
                            key: message.key(),
                            value: message.payload(),
                        })?;
                    }
                    if offset + 1 >= end {
                        ends.remove(&partition);
                    }
                }
                // A range can end in a commit marker, or in records that were aborted.
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(ends.remove(&partition)),
                Some(Err(error)) if !is_harmless(&error) => return Err(read_error(topic, &error)),
                _ if last_answer.elapsed() >= 6 * REQUEST_TIMEOUT => {
                    let error = self.committed.unreachable();
                    return Err(error.context(format_args!("reading topic {topic}")));
                }
                _ => {
                    self.committed.check_refusal()?;
                    continue;
                }
            }
            last_answer = Instant::now();
        }
        (consumer.unassign()).map_err(|error| read_error(topic, &error))
    }

    fn await_transactions(&self, topic: &str, partition: i32, end: i64) -> Result<()> {
        let deadline = Instant::now() + OPEN_TRANSACTION_TIMEOUT;
        while self.committed.watermarks(topic, partition)?.1 < end {
            if Instant::now() >= deadline {
                return Err(Error::transient(
                    format!(
                        "an open transaction hides the end of partition {partition} of topic {topic}"
                    ),
                    "Kafka ends it after its transaction.timeout.ms; `kafka-transactions.sh find-hanging` \
                     finds one that stays. Aborting that can lose committed changes, so first change a row \
                     of that partition: the connector's next commit there completes it.",
                ));
            }
            self.shutdown.sleep(5 * POLL_INTERVAL)?;
        }
        Ok(())
    }
}
