//! Reads offset ranges of data topics as a committed consumer sees them. It joins no group and writes nothing.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Instant;

use db2stream_config::KafkaSettings;
use db2stream_model::{Result, Shutdown};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

use crate::cluster::{POLL_INTERVAL, REQUEST_TIMEOUT, Reader};
use crate::fetch::OPEN_TRANSACTION_TIMEOUT;
use crate::markers;
use crate::native::Bound;
use crate::properties::Properties;

pub struct TopicRecord<'a> {
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    message: &'a BorrowedMessage<'a>,
}

impl<'a> TopicRecord<'a> {
    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        let headers = self.message.headers()?.iter();
        headers.filter(|header| header.key == name).last()?.value
    }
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
        let fetching = (properties.clone())
            .with("queued.max.messages.kbytes", "8192")
            .with("queued.min.messages", "20000");
        let uncommitted = properties.with("isolation.level", "read_uncommitted");
        Ok(Self {
            uncommitted: Reader::connect(uncommitted, shutdown)?,
            committed: Reader::fetching(&fetching, "read_committed", shutdown)?,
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

    /// Those of the topics that hold records, in a few requests for all.
    pub fn with_records(&self, topics: &[&str]) -> Result<BTreeSet<String>> {
        let partitions = self.uncommitted.all_partitions(topics)?;
        let first = self.uncommitted.offsets(&partitions, Bound::First)?;
        let mut ends = self.uncommitted.offsets(&partitions, Bound::End)?;
        ends.retain(|at, end| first.get(at) < Some(end));
        Ok(ends.into_keys().map(|(topic, _)| topic).collect())
    }

    /// Passes on the committed records of one range for each partition, once no transaction is open in it.
    pub fn read(
        &self,
        topic: &str,
        ranges: &[Range<i64>],
        mut take: impl FnMut(TopicRecord<'_>) -> Result<()>,
    ) -> Result<()> {
        let ranges = || (0..).zip(ranges.iter().cloned());
        for (partition, range) in ranges().filter(|(_, it)| !it.is_empty()) {
            self.await_transactions(topic, partition, range.end)?;
        }
        (self.committed).fetch(topic, ranges(), 6 * REQUEST_TIMEOUT, |message| {
            take(TopicRecord {
                partition: message.partition(),
                offset: message.offset(),
                timestamp_ms: message.timestamp().to_millis(),
                key: message.key(),
                value: message.payload(),
                message,
            })
        })
    }

    fn await_transactions(&self, topic: &str, partition: i32, end: i64) -> Result<()> {
        let deadline = Instant::now() + OPEN_TRANSACTION_TIMEOUT;
        while self.committed.watermarks(topic, partition)?.1 < end {
            if Instant::now() >= deadline {
                return Err(markers::hidden(&(topic.to_owned(), partition)));
            }
            self.shutdown.sleep(5 * POLL_INTERVAL)?;
        }
        Ok(())
    }
}
