//! Follows the committed records of a topic with one partition.

use std::time::{Duration, Instant};

use db2stream_model::Result;
use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as KafkaCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::Coordination;
use crate::cluster::{REQUEST_TIMEOUT, Reader};
use crate::errors::read_error;

const SHORT_WAIT: Duration = Duration::from_millis(2);

/// Any thread may poll it. Each record is handed to one of them, in the topic's order.
pub struct Journal {
    topic: String,
    reader: Mutex<Reader>,
}

impl Journal {
    /// librdkafka wants a `group` even to assign a partition. It is neither joined nor written to.
    pub fn open(kafka: &Coordination, topic: &str, group: &str) -> Result<Self> {
        let properties = (kafka.properties.clone())
            .with("group.id", group)
            .with("enable.auto.commit", "false")
            .with("auto.offset.reset", "earliest")
            .with("fetch.error.backoff.ms", "50")
            .with("fetch.queue.backoff.ms", "10")
            .with("queued.max.messages.kbytes", "2048");
        let reader = Reader::connect(properties, &kafka.shutdown)?;
        let mut assignment = TopicPartitionList::new();
        assignment
            .add_partition_offset(topic, 0, Offset::Beginning)
            .and_then(|()| reader.consumer.assign(&assignment))
            .map_err(|error| read_error(topic, &error))?;
        Ok(Self {
            topic: topic.to_owned(),
            reader: Mutex::new(reader),
        })
    }

    /// Passes on the keys and values that have arrived, and returns the offset of the next record.
    pub fn read_on(&self, mut take: impl FnMut(&[u8], Option<&[u8]>)) -> Result<i64> {
        let reader = self.reader.lock();
        while let Some(polled) = reader.consumer.poll(SHORT_WAIT) {
            match polled {
                Ok(record) => take(record.key().unwrap_or_default(), record.payload()),
                Err(error) if is_topic_error(&error) => {
                    return Err(read_error(&self.topic, &error));
                }
                Err(_) => {}
            }
        }
        let positions = reader.consumer.position();
        let positions = positions.map_err(|error| read_error(&self.topic, &error))?;
        Ok(match positions.elements().first().map(|one| one.offset()) {
            Some(Offset::Offset(next)) => next,
            _ => 0,
        })
    }

    /// Reads until all that was committed before this call has been passed on.
    pub fn catch_up(
        &self,
        kafka: &Coordination,
        mut take: impl FnMut(&[u8], Option<&[u8]>),
    ) -> Result<()> {
        let (first, end) = kafka.reader.watermarks(&self.topic, 0)?;
        // This client lives as long as the worker, and a login that was refused once works again.
        kafka.reader.take_events();
        kafka.reader.consumer.context().clear_connection_error();
        let (mut reached, mut since) = (0, Instant::now());
        loop {
            let next = self.read_on(&mut take)?;
            if next >= end || first >= end {
                return Ok(());
            }
            if std::mem::replace(&mut reached, next) != next {
                since = Instant::now();
            } else if since.elapsed() >= REQUEST_TIMEOUT {
                let error = kafka.reader.unreachable();
                return Err(error.context(format_args!("reading topic {}", self.topic)));
            }
            kafka.shutdown.sleep(SHORT_WAIT)?;
        }
    }
}

/// librdkafka recovers from the others by itself.
fn is_topic_error(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            KafkaCode::TopicAuthorizationFailed
                | KafkaCode::BadCompression
                | KafkaCode::NotImplemented
        )
    )
}
