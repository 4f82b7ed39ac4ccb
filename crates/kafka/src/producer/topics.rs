//! Knows which topics are ready, and what size of batch each takes.
//!
//! As in Connect, no topic is created before it has a record. With many tables, the first records wait
//! in the channel, so that their topics are [prepared](super::preparation) together. Only the limits are
//! asked for ahead, since a record that is too large must be refused while it can still be skipped.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use db2stream_model::{Error, Result};

use super::preparation::{NO_KNOWN_LIMIT, NewTopic, Preparation, note_refusal};
use crate::channel::{Channel, TopicId};
use crate::cluster::{self, TOPICS_PER_REQUEST};

/// With fewer, each topic is prepared at its first record.
const MANY_TOPICS: usize = 16;
/// The pause between two preparations doubles while new topics keep coming, as in a snapshot of small tables.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Topics {
    known: HashMap<String, Known>,
    /// The topics that have been used for the first time, until they are taken.
    pub newly_used: Vec<String>,
    /// Spares a run of records for one topic the hashing.
    latest: (String, Known),
    /// The topics that tables may write to, until their limits are asked for.
    unasked: HashSet<String>,
    /// The limits that were asked for ahead. A missing topic has `None`.
    asked: HashMap<String, Option<usize>>,
    /// The limit that the last new topic of each creation group has got.
    group_limits: HashMap<String, usize>,
    pending: Vec<NewTopic>,
    /// When the last preparation ended, and the pause after it.
    last_preparation: (Instant, Duration),
    pub preparation: Preparation,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Known {
    pub id: TopicId,
    /// Its `max.message.bytes`.
    pub limit: usize,
    is_reported: bool,
}

impl Topics {
    pub fn new(preparation: Preparation) -> Self {
        Self {
            known: HashMap::new(),
            newly_used: Vec::new(),
            latest: Default::default(),
            unasked: HashSet::new(),
            asked: HashMap::new(),
            group_limits: HashMap::new(),
            pending: Vec::new(),
            last_preparation: (Instant::now(), Duration::ZERO),
            preparation,
        }
    }

    pub fn expect(&mut self, topic: &str) {
        if cluster::check_name(topic).is_ok() && !self.asked.contains_key(topic) {
            self.unasked.insert(topic.to_owned());
        }
    }

    /// For a topic that is about to get a record. Blocks during an outage.
    #[inline]
    pub fn find<T>(&mut self, topic: &str, channel: &mut Channel<T>) -> Result<Known> {
        if self.latest.0 != topic || topic.is_empty() {
            let Some(known) = self.known.get_mut(topic) else {
                return self.add(topic, channel);
            };
            if !std::mem::replace(&mut known.is_reported, true) {
                self.newly_used.push(topic.to_owned());
            }
            self.latest.1 = *known;
            topic.clone_into(&mut self.latest.0);
        }
        Ok(self.latest.1)
    }

    #[cold]
    fn add<T>(&mut self, topic: &str, channel: &mut Channel<T>) -> Result<Known> {
        cluster::check_name(topic).inspect_err(|error| note_refusal(error, topic, channel))?;
        let (id, limit) = (channel.topic_id(topic), self.expected_limit(topic));
        let known = Known {
            id,
            limit: limit.unwrap_or(NO_KNOWN_LIMIT),
            is_reported: false,
        };
        self.known.insert(topic.to_owned(), known);
        let was_missing = self.asked.get(topic) == Some(&None);
        self.pending.push(NewTopic::new(topic, id, was_missing));
        let (ended, pause) = &mut self.last_preparation;
        if self.pending.len() == 1 && ended.elapsed() > *pause + 2 * FIRST_PAUSE {
            *pause = Duration::ZERO;
        }
        if limit.is_none() || self.pending.len() >= TOPICS_PER_REQUEST {
            self.prepare(channel)?;
        }
        self.find(topic, channel)
    }

    fn expected_limit(&mut self, topic: &str) -> Option<usize> {
        if self.unasked.len() + self.asked.len() >= MANY_TOPICS && self.unasked.contains(topic) {
            let unasked = Vec::from_iter(self.unasked.iter().map(String::as_str));
            self.asked.extend(self.preparation.limits(&unasked).ok()?);
            self.unasked = HashSet::new();
        }
        let of_its_group = || {
            self.group_limits
                .get(self.preparation.group(topic))
                .copied()
        };
        self.asked.get(topic)?.or_else(of_its_group)
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn is_due(&self) -> bool {
        self.has_pending() && self.last_preparation.0.elapsed() >= self.last_preparation.1
    }

    /// Makes all topics ready that have records. After an error, those of the others are dropped.
    pub fn prepare<T>(&mut self, channel: &mut Channel<T>) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.latest.0.clear();
        let pending = std::mem::take(&mut self.pending);
        let mut new_limits = Vec::new();
        let outcome = self
            .preparation
            .run(pending, channel, |topic, limit, channel| {
                if let Some(known) = self.known.get_mut(&topic.name) {
                    if limit < known.limit.min(channel.waiting_bytes(topic.id)) {
                        return Err(limit_has_changed(&topic.name, limit));
                    }
                    known.limit = limit;
                }
                new_limits.extend(topic.is_new.then(|| (topic.name.clone(), limit)));
                Ok(())
            });
        for (topic, limit) in new_limits {
            self.group_limits
                .insert(self.preparation.group(&topic).to_owned(), limit);
        }
        let pause = (2 * self.last_preparation.1).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.last_preparation = (Instant::now(), pause);
        outcome.inspect_err(|_| channel.discard_unready())
    }

    /// Has each topic reported again at its next record.
    pub fn forget_use(&mut self) {
        self.latest.0.clear();
        for known in self.known.values_mut() {
            known.is_reported = false;
        }
    }

    /// Asks Kafka again. Without an answer, only the broker checks the size of a batch.
    #[cold]
    pub fn learn_limit(&mut self, topic: &str) -> usize {
        let limits = self.preparation.limits(&[topic]).unwrap_or_default();
        let limit = limits
            .get(topic)
            .copied()
            .flatten()
            .unwrap_or(NO_KNOWN_LIMIT);
        self.latest.0.clear();
        if let Some(known) = self.known.get_mut(topic) {
            known.limit = limit;
        }
        limit
    }
}

fn limit_has_changed(topic: &str, limit: usize) -> Error {
    Error::transient(
        format!(
            "topic {topic} has a lower max.message.bytes ({limit}) than its first records were checked against"
        ),
        "The connector goes on from the stored offset, with that limit.",
    )
}
