//! The topics of one run: made and deleted together, counted in one request, and checked.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_executor::block_on;
use integration_tests::{DEADLINE, Subject, from_script, wait_for};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use serde_json::Value as Json;

use super::case::{Case, Format, Mode};
use crate::peer::avro;

const PARSE_ONE_IN: u64 = 1000;
/// Enough that no record comes round again within LZ4's window.
const SAMPLE_RECORDS: u64 = 2000;

/// One topic for each table. Dropping it deletes them.
pub struct Topics {
    pub names: Vec<String>,
    partitions: i32,
    admin: AdminClient<DefaultClientContext>,
    consumer: BaseConsumer,
}

/// A record for the floor to send.
pub struct SampleRecord {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl SampleRecord {
    fn of(record: &BorrowedMessage<'_>) -> Self {
        let bytes = |part: Option<&[u8]>| part.unwrap_or_default().to_vec();
        let headers = record.headers().into_iter().flat_map(Headers::iter);
        Self {
            key: bytes(record.key()),
            value: bytes(record.payload()),
            headers: headers.map(|h| (h.key.into(), bytes(h.value))).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| name.len() + value.len());
        self.key.len() + self.value.len() + headers.sum::<usize>()
    }
}

impl Topics {
    pub fn create(names: Vec<String>) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", from_script("KAFKA_BOOTSTRAP")?);
        let topics = Self {
            partitions: if names.len() == 1 { 3 } else { 1 },
            names,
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
        let new = |name| NewTopic::new(name, topics.partitions, TopicReplication::Fixed(1));
        let all: Vec<_> = topics.names.iter().map(String::as_str).map(new).collect();
        let with_timeout = AdminOptions::new().operation_timeout(Some(DEADLINE));
        for result in block_on(topics.admin.create_topics(&all, &with_timeout))? {
            result.map_err(|(topic, error)| anyhow!("cannot create {topic}: {error}"))?;
        }
        wait_for("the new topics' leaders", || Ok(topics.try_count()))?;
        Ok(topics)
    }

    fn all_at(&self, offset: Offset) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for name in &self.names {
            for partition in 0..self.partitions {
                list.add_partition_offset(name, partition, offset)?;
            }
        }
        Ok(list)
    }

    fn try_count(&self) -> Option<u64> {
        let ends = self.all_at(Offset::End).ok()?;
        let ends = (self.consumer)
            .offsets_for_times(ends, Duration::from_secs(5))
            .ok()?;
        let offsets = ends
            .elements()
            .into_iter()
            .map(|end| match (end.error(), end.offset()) {
                (Ok(()), Offset::Offset(offset)) => Some(offset as u64),
                _ => None,
            });
        offsets.sum()
    }

    /// The committed records, and the markers of transactions.
    pub fn count(&self) -> Result<u64> {
        wait_for("the topics' end offsets", || Ok(self.try_count()))
    }

    /// A consumer at the beginning of every partition.
    pub fn reader(&self) -> Result<&BaseConsumer> {
        self.consumer.assign(&self.all_at(Offset::Beginning)?)?;
        Ok(&self.consumer)
    }

    /// Requires each row's key exactly once, and a whole event in a sample of the values. Returns
    /// the records of neighbouring rows from the middle of the first table.
    pub fn check(
        &self,
        case: &Case,
        rows_by_table: &[u64],
        subjects: &[Subject],
    ) -> Result<Vec<SampleRecord>> {
        let unseen = rows_by_table.iter().map(|&rows| vec![false; rows as usize]);
        let mut seen: HashMap<&str, _> =
            self.names.iter().map(String::as_str).zip(unseen).collect();
        let first = 1 + rows_by_table[0].saturating_sub(SAMPLE_RECORDS) / 2;
        let (wanted, mut samples) = (first..first + SAMPLE_RECORDS, Vec::new());
        let (events, mut arrived) = (rows_by_table.iter().sum::<u64>(), 0);

        let reader = self.reader()?;
        let mut unfinished = self.names.len() * self.partitions as usize;
        let mut last_progress = Instant::now();
        while unfinished > 0 {
            let record = match reader.poll(DEADLINE) {
                Some(Ok(record)) => record,
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    unfinished -= 1;
                    continue;
                }
                other if last_progress.elapsed() >= DEADLINE => {
                    bail!("cannot read the topics: {other:?}")
                }
                _ => continue,
            };
            let id = id_of(record.key(), case.format).context("a record has no key with an ID")?;
            let topic = record.topic();
            let place = seen
                .get_mut(topic)
                .and_then(|rows| rows.get_mut(id.checked_sub(1)? as usize));
            let is_new = place.is_some_and(|seen| !std::mem::replace(seen, true));
            ensure!(
                is_new,
                "key {id} came twice in {topic}, or is not the table's"
            );
            if arrived % PARSE_ONE_IN == 0 {
                check_event(&record, id, case, subjects)?;
                last_progress = Instant::now();
            }
            if wanted.contains(&id) && topic == self.names[0] {
                samples.push((id, SampleRecord::of(&record)));
            }
            arrived += 1;
        }
        ensure!(arrived == events, "{arrived} of {events} records arrived");
        samples.sort_by_key(|&(id, _)| id);
        Ok(samples.into_iter().map(|(_, record)| record).collect())
    }
}

impl Drop for Topics {
    fn drop(&mut self) {
        let _ = self.consumer.unassign();
        let names: Vec<_> = self.names.iter().map(String::as_str).collect();
        let with_timeout = AdminOptions::new().operation_timeout(Some(DEADLINE));
        // The broker is a throw-away one, so a topic that stays only takes room.
        let _ = block_on(self.admin.delete_topics(&names, &with_timeout));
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

fn check_event(
    record: &BorrowedMessage<'_>,
    id: u64,
    case: &Case,
    subjects: &[Subject],
) -> Result<()> {
    let value = record.payload().unwrap_or_default();
    let event = match case.format {
        Format::Json => serde_json::from_slice(value)?,
        Format::JsonSchemas => serde_json::from_slice::<Json>(value)?["payload"].take(),
        Format::Avro => avro::decode(subjects, value)?.1,
    };
    let operation = if case.mode == Mode::Snapshot {
        "r"
    } else {
        "c"
    };
    let values = event["after"].as_object().into_iter().flatten();
    let filled = values.filter(|(_, value)| !value.is_null()).count();
    ensure!(
        event["op"] == operation && event["after"]["ID"] == id && filled == case.shape.columns(),
        "key {id} has the unexpected event {event}"
    );
    let headers = record.headers().map_or(0, Headers::count);
    ensure!(
        headers == 4,
        "key {id} has {headers} headers, not the four of the context"
    );
    Ok(())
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
