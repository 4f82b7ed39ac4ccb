//! A record's way into librdkafka's queue: at once, or through the [backlog](super::backlog).

use std::time::Duration;

use db2stream_model::{Code, Error, Header, Record, Result};
use rdkafka::error::RDKafkaErrorCode as KafkaCode;
use rdkafka::producer::{Producer as _, PurgeConfig};

use super::backlog::{Topic, TopicId};
use super::clients::{FurtherClients, RecordClient};
use super::{Channel, size};
use crate::errors;
use crate::native::TopicHandle;

/// For each partition that is being written. On average it holds half of its next batch.
const RECORDS_PER_PARTITION: u64 = 64;
/// While records go to the backlog, librdkafka's queue is filled up after this many.
const SERVE_INTERVAL: u64 = 256;
/// How long a record may wait for more of a backlog. Its offset and heartbeats wait with it.
const LONGEST_HOLD: Duration = Duration::from_secs(15);

/// Says whether waiting records may be passed on now. An error means never.
pub(crate) type Gate = Box<dyn Fn() -> Result<bool> + Send>;

impl<T> Channel<T> {
    /// Queues the record, or returns false if the queue is full.
    pub fn offer(&mut self, record: &Record<'_>) -> Result<bool> {
        let id = self.backlog.id(record.topic, Some(1));
        self.offer_to(id, record)
    }

    /// A new topic's records wait until [`set_ready`](Self::set_ready).
    pub fn topic_id(&mut self, name: &str) -> TopicId {
        self.backlog.id(name, None)
    }

    pub fn set_ready(&mut self, id: TopicId, partitions: i32) {
        let partitions = partitions.max(1) as usize;
        let known = &mut self.backlog.topics[id].client;
        // A topic that was requested has been counted with one partition.
        let uncounted = partitions - usize::from(known.is_some());
        *known = Some(self.further.place(&self.client, *known, uncounted));
        self.backlog.set_ready(id, partitions);
    }

    /// Has a broker that creates topics on demand create this one. Such requests are sent together.
    pub fn request_topic(&mut self, id: TopicId) {
        let topic = &mut self.backlog.topics[id];
        (topic.client).get_or_insert_with(|| self.further.place(&self.client, None, 1));
        // A name that is refused shows when the topic is looked up.
        let _ = handle(topic, (&self.client, &self.further));
    }

    pub fn waiting_bytes(&self, id: TopicId) -> usize {
        self.backlog.topics[id].waiting_bytes()
    }

    #[inline]
    pub fn offer_to(&mut self, id: TopicId, record: &Record<'_>) -> Result<bool> {
        let is_next = !self.backlog.has_next()
            && (self.further.clients.is_empty()
                || self.clients_have_room(record)
                    && !(self.holds_back() && self.has_room(id, record)));
        let slot = self.ledger.slot();
        let topic = &mut self.backlog.topics[id];
        let bytes = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        let sent = (is_next && topic.partitions.is_some()).then(|| {
            send(
                topic,
                (&self.client, &self.further),
                record,
                record.headers.iter().copied(),
                slot,
            )
        });
        match sent {
            Some(Ok(())) => {}
            Some(Err(code)) if code != KafkaCode::QueueFull || self.in_client() == 0 => {
                return Err(self.not_queued(record.topic, bytes, code));
            }
            _ if self.has_room(id, record) => self.backlog.push(id, record, slot),
            _ => return Ok(false),
        }
        self.backlog.count(id);
        self.ledger.count_sent();
        self.records_sent += 1;
        self.bytes_sent += bytes as u64;
        if self.backlog.has_next() && self.records_sent.is_multiple_of(SERVE_INTERVAL) {
            self.serve()?;
        }
        Ok(true)
    }

    /// Whether records wait for more although Kafka keeps up. Over thousands of partitions, each few
    /// would otherwise take a request, and a visit of all their client's partitions.
    pub(super) fn holds_back(&self) -> bool {
        let has_room = |used: u64, most: u64| used < most / 4 * 3;
        self.expects_more
            && !self.further.clients.is_empty()
            && !self.backlog.is_in_turn()
            && has_room(self.backlog.records, self.wanted_records().unwrap_or(0))
            && has_room(self.backlog.bytes as u64, self.buffer_bytes() as u64)
            && (self.backlog.waiting_since()).is_none_or(|since| since.elapsed() < LONGEST_HOLD)
    }

    /// Each client has a queue of the full size, so this limits what they hold together.
    fn clients_have_room(&self, record: &Record<'_>) -> bool {
        let in_client = self.in_client();
        in_client < self.limits.records
            && in_client * size::as_a_batch(record) as u64 <= self.limits.bytes
    }

    /// A record that librdkafka may find too large never waits, since it could no longer be skipped.
    fn has_room(&self, id: TopicId, record: &Record<'_>) -> bool {
        let (size, in_client) = (size::as_a_batch(record), self.in_client());
        size <= self.limits.record_bytes
            && self.backlog.bytes + (in_client as usize + 1) * size <= self.buffer_bytes()
            && (self.backlog.topics[id].partitions.is_none()
                || self.backlog.records + in_client < self.wanted_records().unwrap_or(0))
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.buffer.bytes(self.backlog.topics.len())
    }

    /// How many records may be queued in all, if that is more than librdkafka takes. A few partitions
    /// fill their batches from its queue alone, also when that is full of large records.
    pub(super) fn wanted_records(&self) -> Option<u64> {
        let wanted = RECORDS_PER_PARTITION * self.backlog.partitions_being_written() as u64;
        (wanted > self.limits.records).then_some(wanted)
    }

    /// The records that librdkafka has taken, and Kafka has not acknowledged.
    pub(super) fn in_client(&self) -> u64 {
        self.ledger.unacknowledged() - self.backlog.records - self.discarded
    }

    /// Whether records go to Kafka only while the channel is served.
    pub fn has_backlog(&self) -> bool {
        self.backlog.has_next()
    }

    /// Fills librdkafka's queue from the backlog.
    pub(super) fn pass_on(&mut self) -> Result<()> {
        if !self.backlog.has_next() {
            return Ok(());
        }
        let is_open = self.gate.as_ref().map_or(Ok(true), |gate| gate());
        if !is_open.map_err(|error| self.fail(Some(error)))? {
            return Ok(());
        }
        for _ in self.in_client()..self.limits.records {
            if self.holds_back() {
                break;
            }
            let Some((topic, waiting, record)) = self.backlog.front() else {
                break;
            };
            match send(
                topic,
                (&self.client, &self.further),
                &record,
                waiting.headers(),
                waiting.slot,
            ) {
                Ok(()) => self.backlog.pop(),
                Err(KafkaCode::QueueFull) => break,
                Err(code) => {
                    let (topic, bytes) = (topic.name.clone(), size::as_a_batch(&record));
                    let mut error = self.not_queued(&topic, bytes, code);
                    // That code would have the caller skip its present record, which is another.
                    if error.code() == Code::RecordTooLarge {
                        error = error.with_code(Code::Failed);
                    }
                    return Err(self.fail(Some(error)));
                }
            }
        }
        Ok(())
    }

    /// Drops the records of topics that are not ready. No checkpoint behind one of them becomes safe.
    pub fn discard_unready(&mut self) {
        self.discarded += self.backlog.discard(false);
    }

    /// Drops all records that are not on their way yet.
    pub fn purge(&mut self) {
        self.discarded += self.backlog.discard(true);
        (self.clients()).for_each(|it| it.purge(PurgeConfig::default().queue()));
    }

    #[cold]
    fn not_queued(&mut self, topic: &str, bytes: usize, code: KafkaCode) -> Error {
        match code {
            // The client has failed for good, or its transaction has.
            KafkaCode::Fatal | KafkaCode::State => self.fail(None),
            KafkaCode::MessageSizeTooLarge => errors::too_large(
                topic,
                bytes,
                "the producer's max.request.size",
                "Raise producer.override.max.request.size, and the topic's max.message.bytes with it.",
            ),
            KafkaCode::QueueFull => errors::too_large(
                topic,
                bytes,
                "the producer's buffer",
                "Raise producer.override.buffer.memory.",
            ),
            code => self.note_refusal(errors::topic_error(topic, "Write", code), topic, code),
        }
    }

    pub(super) fn note_refusal(&mut self, error: Error, topic: &str, code: KafkaCode) -> Error {
        if code != KafkaCode::ClusterAuthorizationFailed {
            self.refused = Some((error.clone(), topic.to_owned()));
        }
        error
    }
}

#[inline]
fn handle<'t>(
    topic: &'t mut Topic,
    (first, further): (&RecordClient, &FurtherClients),
) -> Result<&'t TopicHandle, KafkaCode> {
    match &mut topic.handle {
        Some(handle) => Ok(handle),
        none => {
            let client = further.get(first, topic.client.unwrap_or(0));
            Ok(none.insert(TopicHandle::new(client, &topic.name)?))
        }
    }
}

#[inline]
fn send<'a>(
    topic: &mut Topic,
    clients: (&RecordClient, &FurtherClients),
    record: &Record<'_>,
    headers: impl ExactSizeIterator<Item = Header<'a>>,
    slot: usize,
) -> Result<(), KafkaCode> {
    handle(topic, clients)?.send(record, headers, slot)
}
