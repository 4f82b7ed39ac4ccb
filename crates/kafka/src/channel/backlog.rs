//! Records that wait in front of librdkafka's queue, by topic.
//!
//! librdkafka sends one partition a request, and five requests at a time to a broker. With records
//! spread over thousands of partitions its queue holds one or two of each, and a distant broker gets a
//! few thousand a second. So records wait here, in half the memory, and it gets one topic's at a time.
//! They also wait here for a topic that is not ready, so that many topics are prepared together.

use std::collections::{HashMap, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Instant;

use db2stream_model::{Header, Record};

use super::blocks::Blocks;
use super::size;
use crate::native::TopicHandle;
use crate::written::BYTES_OF_A_RANGE;

/// The partitions that are being written are those of the topics among this many recent records,
/// or among a few for each known topic if that is more.
const WINDOW: usize = 4096;
const WINDOW_PER_TOPIC: usize = 4;
const KEPT_FRONT_BYTES: usize = 64 << 10;

pub(crate) type TopicId = usize;

type Headers = Arc<[(Box<str>, Option<Box<[u8]>>)]>;

pub(super) struct Waiting {
    pub slot: usize,
    partition: Option<i32>,
    timestamp: Option<i64>,
    key_length: Option<u32>,
    value_length: Option<u32>,
    /// Most records have those of the one before.
    headers: Headers,
    /// On the wire, which with shared headers is about what it takes here.
    size: usize,
}

pub(super) struct Topic {
    pub name: String,
    pub handle: Option<TopicHandle>,
    /// The number of its client. Without one, it has the first.
    pub client: Option<usize>,
    /// `None` while its records must wait.
    pub partitions: Option<usize>,
    waiting: Vec<Waiting>,
    /// The key and then the value of each.
    bytes: Blocks,
    /// The last window in which it had a record.
    window: usize,
}

#[derive(Clone, Copy, Default)]
struct Spread {
    topics: usize,
    partitions: usize,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub topics: Vec<Topic>,
    ids: HashMap<String, TopicId>,
    /// The ready topics with waiting records, and since when. The longest wait is first.
    turns: VecDeque<(TopicId, Instant)>,
    /// What is left of the topic whose turn it is. Its newer records wait for its next.
    current: (TopicId, VecDeque<Waiting>, Blocks),
    /// The key and value of its first record, once that has been asked for.
    front_bytes: Vec<u8>,
    pub records: u64,
    /// Those of the records whose topics are not ready.
    pub unready: u64,
    pub bytes: usize,
    /// About what an offset would take to list the records.
    pub listed_bytes: usize,
    /// The number of the present window, and its records so far.
    window: usize,
    counted: usize,
    /// Of the last whole window, and of the present one.
    spread: [Spread; 2],
}

impl Waiting {
    fn length(&self) -> usize {
        self.key_length.unwrap_or(0) as usize + self.value_length.unwrap_or(0) as usize
    }

    fn record<'a>(&self, bytes: &'a [u8]) -> Record<'a> {
        let (key, value) = bytes.split_at(self.key_length.unwrap_or(0) as usize);
        Record {
            topic: "",
            partition: self.partition,
            timestamp: self.timestamp,
            key: self.key_length.map(|_| key),
            value: self.value_length.map(|_| value),
            headers: &[],
        }
    }

    pub fn headers(&self) -> impl ExactSizeIterator<Item = Header<'_>> {
        self.headers.iter().map(|(name, value)| Header {
            name,
            value: value.as_deref(),
        })
    }
}

impl Topic {
    fn listed_bytes(&self) -> usize {
        let ranges = self
            .waiting
            .len()
            .min(self.partitions.unwrap_or(usize::MAX));
        ranges * (self.name.len() + BYTES_OF_A_RANGE)
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(|it| it.size).sum()
    }
}

impl Backlog {
    /// A topic that is new here starts with `partitions`.
    pub fn id(&mut self, name: &str, partitions: Option<usize>) -> TopicId {
        if let Some(id) = self.ids.get(name) {
            return *id;
        }
        self.ids.insert(name.to_owned(), self.topics.len());
        self.topics.push(Topic {
            name: name.to_owned(),
            handle: None,
            client: None,
            partitions,
            waiting: Vec::new(),
            bytes: Blocks::default(),
            window: usize::MAX,
        });
        self.topics.len() - 1
    }

    pub fn set_ready(&mut self, id: TopicId, partitions: usize) {
        let topic = &mut self.topics[id];
        self.listed_bytes -= topic.listed_bytes();
        if topic.partitions.replace(partitions).is_none() && !topic.waiting.is_empty() {
            self.unready -= topic.waiting.len() as u64;
            self.turns.push_back((id, Instant::now()));
        }
        self.listed_bytes += topic.listed_bytes();
    }

    /// Notes a record, whether it waits or not.
    #[inline]
    pub fn count(&mut self, id: TopicId) {
        let (topic, window) = (&mut self.topics[id], self.window);
        if std::mem::replace(&mut topic.window, window) != window {
            self.spread[1].topics += 1;
            self.spread[1].partitions += topic.partitions.unwrap_or(1);
        }
        self.counted += 1;
        if self.counted >= WINDOW.max(WINDOW_PER_TOPIC * self.topics.len()) {
            (self.window, self.counted) = (self.window + 1, 0);
            self.spread = [self.spread[1], Spread::default()];
        }
    }

    /// None if all are of one topic, whose records gain nothing from waiting here.
    pub fn partitions_being_written(&self) -> usize {
        let spread = self.spread.iter().filter(|it| it.topics > 1);
        spread.map(|it| it.partitions).max().unwrap_or(0)
    }

    /// Whether a record could be passed on.
    #[inline]
    pub fn has_next(&self) -> bool {
        self.records > self.unready
    }

    /// Whether a topic's turn has begun, and some of its records are left.
    pub fn is_in_turn(&self) -> bool {
        !self.current.1.is_empty()
    }

    /// Since when the topic whose turn is next has waited.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.turns.front().map(|(_, since)| *since)
    }

    pub fn push(&mut self, id: TopicId, record: &Record<'_>, slot: usize) {
        let topic = &mut self.topics[id];
        let is_alike = |last: &&Waiting| last.headers().eq(record.headers.iter().copied());
        let headers = match topic.waiting.last().filter(is_alike) {
            Some(last) => Arc::clone(&last.headers),
            None => (record.headers.iter())
                .map(|it| (it.name.into(), it.value.map(Box::from)))
                .collect(),
        };
        let size = size::as_a_batch(record);
        match topic.partitions {
            None => self.unready += 1,
            Some(_) if topic.waiting.is_empty() => self.turns.push_back((id, Instant::now())),
            Some(_) => {}
        }
        self.listed_bytes -= topic.listed_bytes();
        for part in [record.key, record.value] {
            topic.bytes.push(part.unwrap_or_default());
        }
        topic.waiting.push(Waiting {
            slot,
            partition: record.partition,
            timestamp: record.timestamp,
            key_length: record.key.map(|key| key.len() as u32),
            value_length: record.value.map(|value| value.len() as u32),
            headers,
            size,
        });
        self.listed_bytes += topic.listed_bytes();
        self.records += 1;
        self.bytes += size;
    }

    /// The record that goes next, which has neither its topic's name nor its headers.
    pub fn front(&mut self) -> Option<(&mut Topic, &Waiting, Record<'_>)> {
        if self.current.1.is_empty() {
            let (id, _) = self.turns.pop_front()?;
            let topic = &mut self.topics[id];
            self.listed_bytes -= topic.listed_bytes();
            self.current = (id, take(&mut topic.waiting).into(), take(&mut topic.bytes));
        }
        let (id, waiting, bytes) = &mut self.current;
        let waiting = waiting.front()?;
        bytes.take(
            waiting.length() - self.front_bytes.len(),
            &mut self.front_bytes,
        );
        Some((
            &mut self.topics[*id],
            waiting,
            waiting.record(&self.front_bytes),
        ))
    }

    /// Drops the record that [`front`](Self::front) has given.
    pub fn pop(&mut self) {
        if let Some(record) = self.current.1.pop_front() {
            self.records -= 1;
            self.bytes -= record.size;
            self.front_bytes.clear();
            self.front_bytes.shrink_to(KEPT_FRONT_BYTES);
        }
    }

    /// Drops the records of the topics that are not ready, or of all. Returns their number.
    pub fn discard(&mut self, all: bool) -> u64 {
        let before = self.records;
        while all && self.front().is_some() {
            self.pop();
        }
        for topic in self.topics.iter_mut().filter(|it| it.partitions.is_none()) {
            self.listed_bytes -= topic.listed_bytes();
            self.bytes -= topic.waiting_bytes();
            (topic.waiting, topic.bytes) = Default::default();
        }
        self.records -= take(&mut self.unready);
        before - self.records
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_topic_gives_its_records_back_unchanged_and_in_order() {
        let parts = [None, Some(&b""[..]), Some(&b"bytes"[..])];
        let headers = parts.map(|value| Header { name: "h", value });
        let names = ["a", "b", "c", "never"];
        for seed in 0..200 {
            let (mut random, mut backlog) = (fastrand::Rng::with_seed(seed), Backlog::default());
            let mut expected = names.map(|name| (backlog.id(name, None), VecDeque::new()));
            for step in 0..400 {
                let id = random.usize(..names.len());
                match random.u8(..20) {
                    0 if id < 3 => backlog.set_ready(id, 2),
                    0..=11 => {
                        let record = Record {
                            topic: names[id],
                            partition: random.bool().then_some(1),
                            timestamp: random.bool().then_some(7),
                            key: parts[random.usize(..3)],
                            value: parts[random.usize(..3)],
                            headers: &headers[random.usize(..2)..random.usize(1..=3)],
                        };
                        backlog.push(id, &record, step);
                        expected[id].1.push_back((record, step));
                    }
                    _ => {
                        let has_next = backlog.has_next();
                        assert_eq!(backlog.front().is_some(), has_next);
                        if let Some((topic, waiting, record)) = backlog.front() {
                            assert!(topic.partitions.is_some());
                            let id = names.iter().position(|it| *it == topic.name).unwrap();
                            let headers = &Vec::from_iter(waiting.headers());
                            let record = Record {
                                headers,
                                topic: &topic.name,
                                ..record
                            };
                            assert_eq!(Some((record, waiting.slot)), expected[id].1.pop_front());
                        }
                        backlog.pop();
                    }
                }
            }
            let left: usize = expected.iter().map(|it| it.1.len()).sum();
            assert!(backlog.discard(false) >= expected[3].1.len() as u64);
            assert!(backlog.discard(true) <= (left - expected[3].1.len()) as u64);
            assert_eq!(
                (backlog.records, backlog.bytes, backlog.listed_bytes),
                (0, 0, 0)
            );
        }
    }
}
