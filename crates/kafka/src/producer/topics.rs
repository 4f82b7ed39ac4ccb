//! Makes sure that a topic exists before its first record, as Connect does, and learns its limit.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use db2stream_config::{KafkaSettings, TopicCreation};
use db2stream_model::{Backoff, Code, Error, Result, Shutdown};
use rdkafka::error::RDKafkaErrorCode as KafkaCode;

use super::open_topics;
use crate::channel::Channel;
use crate::closing::Closing;
use crate::cluster::{self, Cluster, POLL_INTERVAL, REQUEST_TIMEOUT, TopicSpec};
use crate::errors;
use crate::offsets::OffsetStore;
use crate::properties::Properties;

const NO_KNOWN_LIMIT: usize = usize::MAX;

pub(super) struct Topics {
    ready: HashMap<String, Ready>,
    /// The topics that have been used for the first time, until they are taken.
    pub newly_used: Vec<String>,
    /// Spares a run of records for one topic the hashing.
    latest: (String, usize),
    creation: Option<TopicCreation>,
    admin_properties: Properties,
    /// Kept for a while after its last use, because new topics come in bursts.
    cluster: Option<(Cluster, Instant)>,
    closing: Closing,
    ignores_settings: bool,
    transactional_id: Option<String>,
    /// Whether a missing topic is waited for, or an error after a while.
    pub waits: bool,
    shutdown: Shutdown,
}

struct Ready {
    /// Its `max.message.bytes`.
    limit: usize,
    is_reported: bool,
}

impl Topics {
    pub fn new(settings: &KafkaSettings, offsets: &OffsetStore, shutdown: &Shutdown) -> Self {
        Self {
            ready: HashMap::new(),
            newly_used: Vec::new(),
            latest: (String::new(), NO_KNOWN_LIMIT),
            creation: settings.topic_creation.clone(),
            admin_properties: Properties::new(&settings.client, settings.oauth.as_ref()),
            cluster: None,
            closing: offsets.closing.clone(),
            ignores_settings: offsets.ignores_settings,
            transactional_id: (settings.exactly_once.as_ref())
                .map(|it| it.transactional_id.clone()),
            waits: true,
            shutdown: shutdown.clone(),
        }
    }

    /// Returns the size of the largest batch that the topic takes. Blocks during an outage.
    #[inline]
    pub fn prepare<T>(&mut self, topic: &str, channel: &mut Channel<T>) -> Result<usize> {
        if self.latest.0 != topic || topic.is_empty() {
            self.latest.1 = match self.ready.get_mut(topic) {
                Some(ready) => {
                    if !std::mem::replace(&mut ready.is_reported, true) {
                        self.newly_used.push(topic.to_owned());
                    }
                    ready.limit
                }
                None => (self.prepare_new(topic, channel))
                    .inspect_err(|error| note_refusal(error, topic, channel))?,
            };
            topic.clone_into(&mut self.latest.0);
        }
        Ok(self.latest.1)
    }

    #[cold]
    fn prepare_new<T>(&mut self, topic: &str, channel: &mut Channel<T>) -> Result<usize> {
        cluster::check_name(topic)?;
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
        while let Err(error) = self.create(topic) {
            let Some(wait) = backoff.next_wait().filter(|_| error.is_transient()) else {
                return Err(error);
            };
            channel.note_stall(Some(error))?;
            self.shutdown.sleep(wait)?;
        }
        let partitions = self.await_existence(topic, channel)?;
        if let Some(id) = &self.transactional_id {
            open_topics::check_first_use(channel, id, (topic, partitions), &self.shutdown)?;
        }
        self.newly_used.push(topic.to_owned());
        Ok(self.learn_limit(topic))
    }

    /// Has each topic reported again at its next record.
    pub fn forget_use(&mut self) {
        self.latest.0.clear();
        for ready in self.ready.values_mut() {
            ready.is_reported = false;
        }
    }

    fn create(&mut self, topic: &str) -> Result<()> {
        let Some(creation) = &self.creation else {
            return Ok(());
        };
        let group = creation.for_topic(topic)?.clone();
        let is_new = self.cluster()?.ensure(&TopicSpec {
            name: topic,
            partitions: group.partitions,
            replication_factor: Some(group.replication_factor),
            segment_bytes: None,
            configs: group
                .configs
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()))
                .collect(),
            source: &format!("topic.creation.{}.*", group.name),
        })?;
        if is_new {
            self.await_leaders(topic);
        }
        Ok(())
    }

    /// Returns the number of partitions.
    fn await_existence<T>(&mut self, topic: &str, channel: &mut Channel<T>) -> Result<i32> {
        let (mut missing_since, mut partitions) = (None::<Instant>, 0);
        for timeout in cluster::timeouts() {
            match channel.fetch_topic_state(topic, timeout)? {
                Some((KafkaCode::NoError, count)) => {
                    partitions = count;
                    break;
                }
                // A broker gives these answers while it creates the topic, too.
                Some((
                    code @ (KafkaCode::UnknownTopicOrPartition | KafkaCode::LeaderNotAvailable),
                    _,
                )) => {
                    let error = errors::topic_error(topic, "Write", code);
                    let missing = missing_since.get_or_insert_with(Instant::now).elapsed();
                    if self.waits {
                        channel.note_stall(Some(error.with_code(Code::Unavailable)))?;
                    } else if missing >= REQUEST_TIMEOUT {
                        return Err(error);
                    }
                }
                Some((code, _)) => return Err(errors::topic_error(topic, "Write", code)),
                None => missing_since = None,
            }
            let missing = missing_since.map_or(Duration::ZERO, |since| since.elapsed());
            (self.shutdown).sleep((missing / 8).clamp(POLL_INTERVAL, Duration::from_secs(1)))?;
        }
        if missing_since.is_some() {
            self.await_leaders(topic);
        }
        Ok(partitions)
    }

    /// A failure can be ignored: a batch that is overtaken is noticed, at the price of a restart.
    fn await_leaders(&mut self, topic: &str) {
        if let Ok(cluster) = self.cluster() {
            let _ = cluster.reader.await_leaders(topic);
        }
    }

    /// Asks Kafka again. Without an answer, only the broker checks the size of a batch.
    #[cold]
    pub fn learn_limit(&mut self, topic: &str) -> usize {
        let mut limit = NO_KNOWN_LIMIT;
        if !self.ignores_settings
            && let Ok(cluster) = self.cluster()
        {
            let setting = cluster
                .setting(topic, "max.message.bytes")
                .unwrap_or_default();
            limit = setting
                .and_then(|text| text.parse().ok())
                .unwrap_or(NO_KNOWN_LIMIT);
            self.ignores_settings = cluster.ignores_settings.get();
        }
        let ready = Ready {
            limit,
            is_reported: true,
        };
        self.ready.insert(topic.to_owned(), ready);
        self.latest = (topic.to_owned(), limit);
        limit
    }

    fn cluster(&mut self) -> Result<&Cluster> {
        let cluster = match self.cluster.take() {
            Some((cluster, _)) => cluster,
            None => Cluster::connect(&self.admin_properties, &self.shutdown)?,
        };
        Ok(&self.cluster.insert((cluster, Instant::now())).0)
    }

    /// Closes the connections for new topics once there has been none for a while.
    pub fn close_idle_admin(&mut self) {
        if let Some(unused) = self
            .cluster
            .take_if(|(_, used)| used.elapsed() >= REQUEST_TIMEOUT)
        {
            self.closing.close(unused);
        }
    }
}

/// While a topic is prepared, an earlier record or the login can fail too.
#[cold]
fn note_refusal<T>(error: &Error, topic: &str, channel: &mut Channel<T>) {
    if !channel.is_broken() && error.code() != Code::LoginRefused {
        channel.refused = Some((error.clone(), topic.to_owned()));
    }
}
