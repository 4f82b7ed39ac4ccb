//! Finds the last committed record under each of a connector's keys.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use db2stream_model::{Error, Result, Shutdown};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as KafkaCode};
use rdkafka::{Message, TopicPartitionList};

use crate::cluster::{POLL_INTERVAL, REQUEST_TIMEOUT, Reader};
use crate::errors;
use crate::properties::Properties;
use crate::stall::Stall;
use db2stream_state::format::key::{self, Keys};

/// By default Kafka aborts the transaction of a dead producer after a minute.
const OPEN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Entry {
    pub partition: i32,
    pub offset: i64,
    timestamp: Option<i64>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
}

pub(super) type Entries = BTreeMap<String, Entry>;

type ByPartition = BTreeMap<(String, i32), Entry>;

pub(super) struct Scan<'a> {
    uncommitted: Reader,
    committed: Reader,
    keys: &'a Keys,
    shutdown: &'a Shutdown,
}

impl<'a> Scan<'a> {
    pub fn connect(
        properties: &Properties,
        keys: &'a Keys,
        shutdown: &'a Shutdown,
    ) -> Result<Self> {
        let uncommitted = properties
            .clone()
            .with("isolation.level", "read_uncommitted");
        let committed = (properties.clone())
            .with("isolation.level", "read_committed")
            // librdkafka wants a group even to assign partitions. It is never joined or written to.
            .or("group.id", "db2stream-offsets")
            .with("enable.auto.commit", "false")
            .with("enable.partition.eof", "true")
            .with("auto.offset.reset", "earliest")
            .with("fetch.wait.max.ms", "10")
            .with("fetch.queue.backoff.ms", "10")
            .with("fetch.error.backoff.ms", "50")
            .with("queued.max.messages.kbytes", "2048")
            .with("queued.min.messages", "10000");
        Ok(Self {
            uncommitted: Reader::connect(uncommitted, shutdown)?,
            committed: Reader::connect(committed, shutdown)?,
            keys,
            shutdown,
        })
    }

    pub fn into_clients(self) -> [Reader; 2] {
        [self.uncommitted, self.committed]
    }

    /// `None` if the topic does not exist.
    pub fn read(&self, topic: &str) -> Result<Option<Entries>> {
        let Some(partitions) = self.uncommitted.partitions(topic)? else {
            return Ok(None);
        };
        let mut found: Vec<_> = self
            .read_partitions(topic, partitions)?
            .into_iter()
            .collect();
        // A key is also in other partitions than its own if the topic has gained partitions.
        found.sort_by_key(|((key, partition), entry)| {
            (
                *partition == key::partition(key, partitions),
                entry.timestamp,
            )
        });
        Ok(Some(found.into_iter().fold(
            Entries::new(),
            |mut entries, ((key, _), entry)| {
                entries.insert(key, entry);
                entries
            },
        )))
    }

    fn read_partitions(&self, topic: &str, partitions: i32) -> Result<ByPartition> {
        let mut unread = BTreeSet::new();
        for partition in 0..partitions {
            let (first, end) = self.uncommitted.watermarks(topic, partition)?;
            if first < end {
                self.await_transactions(topic, partition, end)?;
                unread.insert(partition);
            }
        }
        if unread.is_empty() {
            return Ok(ByPartition::new());
        }
        let consumer = &self.committed.consumer;
        let mut assignment = TopicPartitionList::new();
        let latest = (unread.iter())
            .try_for_each(|&partition| {
                assignment.add_partition_offset(topic, partition, rdkafka::Offset::Beginning)
            })
            .and_then(|()| consumer.assign(&assignment))
            .map_err(|error| read_error(topic, &error))
            .and_then(|()| self.read_to_the_end(topic, unread))?;
        consumer
            .unassign()
            .map_err(|error| read_error(topic, &error))?;
        Ok(latest)
    }

    /// A committed reader stops at an open transaction, and would miss a newer offset behind it.
    fn await_transactions(&self, topic: &str, partition: i32, end: i64) -> Result<()> {
        let mut stall = Stall::default();
        while self.committed.watermarks(topic, partition)?.1 < end {
            let error = Error::transient(
                format!(
                    "an open transaction hides the end of partition {partition} of the offsets topic {topic}"
                ),
                "Kafka ends it after its transaction.timeout.ms; `kafka-transactions.sh find-hanging` \
                 finds one that stays. Abort only such a one, and then run `db2stream verify`.",
            );
            if stall.goes_on(Instant::now()) {
                tracing::warn!("Waiting: {error}");
            }
            if stall.duration(Instant::now()) >= OPEN_TRANSACTION_TIMEOUT {
                return Err(error);
            }
            self.shutdown.sleep(5 * POLL_INTERVAL)?;
        }
        Ok(())
    }

    fn read_to_the_end(&self, topic: &str, mut unread: BTreeSet<i32>) -> Result<ByPartition> {
        let mut found = ByPartition::new();
        let mut last_answer = Instant::now();
        while !unread.is_empty() {
            self.shutdown.check()?;
            match self.committed.consumer.poll(5 * POLL_INTERVAL) {
                Some(Ok(record)) => {
                    last_answer = Instant::now();
                    if let Some(key) = record.key().filter(|key| self.keys.include(key)) {
                        found.insert(
                            (
                                String::from_utf8_lossy(key).into_owned(),
                                record.partition(),
                            ),
                            Entry {
                                partition: record.partition(),
                                offset: record.offset(),
                                timestamp: record.timestamp().to_millis(),
                                value: record.payload().map(<[u8]>::to_vec),
                            },
                        );
                    }
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    last_answer = Instant::now();
                    unread.remove(&partition);
                }
                Some(Err(error)) if !errors::is_harmless(&error) => {
                    return Err(read_error(topic, &error));
                }
                _ => self.committed.check_refusal()?,
            }
            if last_answer.elapsed() >= REQUEST_TIMEOUT {
                return Err(self
                    .committed
                    .unreachable()
                    .context(format_args!("reading topic {topic}")));
            }
        }
        Ok(found)
    }
}

fn read_error(topic: &str, error: &KafkaError) -> Error {
    errors::topic_error(
        topic,
        "Read",
        error.rdkafka_error_code().unwrap_or(KafkaCode::Unknown),
    )
}
