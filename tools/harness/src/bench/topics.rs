//! The topics of a run: made and deleted together, counted in few requests, and read back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use futures_executor::block_on;
use integration_tests::{DEADLINE, wait_for};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::case::{Format, Load};
use super::cluster::Cluster;

/// The controller limits the records that one request may add to its log, and librdkafka's time for a
/// list of offsets grows with the square of its length.
const TOPICS_PER_REQUEST: usize = 250;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// One topic for each table. Dropping it deletes them.
pub struct Topics {
    pub names: Vec<String>,
    pub partitions: i32,
    /// Those of the brokers.
    pub process_ids: Vec<u32>,
    /// Where the present run's records begin, and the sum of those offsets.
    beginnings: (TopicPartitionList, u64),
    admin: AdminClient<DefaultClientContext>,
    consumer: BaseConsumer,
}

impl Topics {
    /// On loopback, with the usual partitions.
    pub fn create(names: Vec<String>) -> Result<Self> {
        Self::create_on(&Cluster::near()?, names, Load::USUAL.partitions)
    }

    pub fn create_on(cluster: &Cluster, names: Vec<String>, partitions: i32) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &cluster.direct);
        let mut topics = Self {
            names,
            partitions,
            process_ids: cluster.process_ids.clone(),
            beginnings: (TopicPartitionList::new(), 0),
            admin: config.create()?,
            consumer: config
                .set("group.id", "db2stream-harness")
                .set("enable.auto.commit", "false")
                .set("enable.partition.eof", "true")
                .set("isolation.level", "read_committed")
                .set("fetch.wait.max.ms", "100")
                .set("fetch.queue.backoff.ms", "5")
                .set("fetch.error.backoff.ms", "20")
                .set("fetch.max.bytes", "4000000")
                .create()?,
        };
        let new = |name| {
            NewTopic::new(
                name,
                partitions,
                TopicReplication::Fixed(cluster.brokers as i32),
            )
        };
        for names in topics.names.chunks(TOPICS_PER_REQUEST) {
            let all: Vec<_> = names.iter().map(String::as_str).map(new).collect();
            for result in block_on(topics.admin.create_topics(&all, &with_timeout()))? {
                result.map_err(|(topic, error)| anyhow!("cannot create {topic}: {error}"))?;
            }
            topics.ends_of(names)?;
        }
        topics.begin_run()?;
        Ok(topics)
    }

    /// From now on, the records so far are neither counted nor read.
    pub fn begin_run(&mut self) -> Result<()> {
        self.beginnings = self.ends()?;
        Ok(())
    }

    fn try_ends(&self, names: &[String]) -> Result<(TopicPartitionList, u64)> {
        let mut ends = TopicPartitionList::new();
        for name in names {
            ends.add_partition_range(name, 0, self.partitions - 1);
        }
        ends.set_all_offsets(Offset::End)?;
        let ends = self.consumer.offsets_for_times(ends, REQUEST_TIMEOUT)?;
        let offsets = (ends.elements().into_iter()).map(|end| match (end.error(), end.offset()) {
            (Ok(()), Offset::Offset(offset)) => Ok(offset as u64),
            other => bail!("{} has {other:?}", end.topic()),
        });
        let sum = offsets.sum::<Result<u64>>()?;
        Ok((ends, sum))
    }

    /// Waits until each partition has a leader that answers.
    fn ends_of(&self, names: &[String]) -> Result<(TopicPartitionList, u64)> {
        let mut last_error = String::new();
        wait_for("the topics' end offsets", || {
            let ends = self.try_ends(names).inspect_err(|error| {
                last_error = error.to_string();
                // Otherwise librdkafka keeps answering from what it learnt before the topics were ready.
                let _ = self.consumer.fetch_metadata(None, REQUEST_TIMEOUT);
            });
            Ok(ends.ok())
        })
        .context(last_error)
    }

    fn ends(&self) -> Result<(TopicPartitionList, u64)> {
        let (mut all, mut sum) = (TopicPartitionList::new(), 0);
        for names in self.names.chunks(TOPICS_PER_REQUEST) {
            let (ends, part) = self.ends_of(names)?;
            for end in ends.elements() {
                all.add_partition(end.topic(), end.partition())
                    .set_offset(end.offset())?;
            }
            sum += part;
        }
        Ok((all, sum))
    }

    /// The committed records, and the markers of transactions.
    pub fn count(&self) -> Result<u64> {
        Ok(self.ends()?.1 - self.beginnings.1)
    }

    /// A consumer at the beginning of every partition.
    pub fn reader(&self) -> Result<&BaseConsumer> {
        self.consumer.unassign()?;
        self.consumer.assign(&self.beginnings.0)?;
        Ok(&self.consumer)
    }

    /// Nothing may be written meanwhile.
    pub fn for_each(&self, mut take: impl FnMut(&BorrowedMessage<'_>) -> Result<()>) -> Result<()> {
        // librdkafka's time for a fetch grows with the square of its topics.
        let all = self.beginnings.0.elements();
        for partitions in all.chunks(TOPICS_PER_REQUEST * self.partitions as usize) {
            let mut part = TopicPartitionList::new();
            for it in partitions {
                part.add_partition_offset(it.topic(), it.partition(), it.offset())?;
            }
            self.read(&part, &mut take)?;
        }
        Ok(())
    }

    fn read(
        &self,
        partitions: &TopicPartitionList,
        mut take: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
    ) -> Result<()> {
        let reader = &self.consumer;
        reader.unassign()?;
        reader.assign(partitions)?;
        let mut unfinished = partitions.count();
        let mut failing_since = None;
        while unfinished > 0 {
            match reader.poll(Duration::from_secs(1)) {
                Some(Ok(record)) => take(&record)?,
                Some(Err(KafkaError::PartitionEOF(_))) => unfinished -= 1,
                other if failing_since.get_or_insert_with(Instant::now).elapsed() >= DEADLINE => {
                    bail!("cannot read the topics: {other:?}")
                }
                _ => continue,
            }
            failing_since = None;
        }
        // Its fetches would take time from the next run.
        Ok(reader.unassign()?)
    }
}

fn with_timeout() -> AdminOptions {
    (AdminOptions::new().operation_timeout(Some(DEADLINE))).request_timeout(Some(DEADLINE))
}

impl Drop for Topics {
    fn drop(&mut self) {
        let _ = self.consumer.unassign();
        for names in self.names.chunks(TOPICS_PER_REQUEST) {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            // The broker is a throw-away one, so a topic that stays only takes room.
            let _ = block_on(self.admin.delete_topics(&names, &with_timeout()));
        }
    }
}

/// Reads a key's only field without parsing the rest.
pub fn id_of(key: Option<&[u8]>, format: Format) -> Option<u64> {
    if format == Format::Avro {
        let groups = key?.get(5..)?.iter().rev();
        let zigzag = groups.fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7F));
        return zigzag.is_multiple_of(2).then_some(zigzag / 2);
    }
    let last_value = key?.rsplit(|&byte| byte == b':').next()?;
    str::from_utf8(last_value)
        .ok()?
        .trim_end_matches('}')
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_read_from_each_format() {
        let with_schema = br#"{"schema":{"type":"struct"},"payload":{"ID":300}}"#;
        assert_eq!(id_of(Some(br#"{"ID":300}"#), Format::Json), Some(300));
        assert_eq!(id_of(Some(with_schema), Format::JsonSchemas), Some(300));
        assert_eq!(
            id_of(Some(&[0, 0, 0, 0, 1, 0xD8, 4]), Format::Avro),
            Some(300)
        );
        assert_eq!(id_of(Some(br#"{"ID":null}"#), Format::Json), None);
        assert_eq!(id_of(None, Format::Avro), None);
    }
}
