//! Looks up topics and the ends of their partitions.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use db2stream_model::{Error, Result, Shutdown};
use db2stream_state::format::manifest::Partition;
use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as KafkaCode;
use rdkafka::metadata::Metadata;

use super::{POLL_INTERVAL, REQUEST_TIMEOUT, TOPICS_PER_REQUEST, check_name, timeouts};
use crate::client::Client;
use crate::errors;
use crate::native::{self, Bound};
use crate::observer::Observer;
use crate::properties::Properties;

/// Each topic's number of partitions, or why it has none.
pub(crate) type TopicStates = HashMap<String, Result<i32, KafkaCode>>;

/// The topics for which Kafka answers in time. A request for several goes to the broker that is named
/// as the controller. If that fails, any broker is asked for one after another, for as long again.
pub(crate) fn topic_states<C: ClientContext>(
    client: &rdkafka::client::Client<C>,
    topics: &[&str],
    timeout: Duration,
) -> TopicStates {
    let all = (topics.len() > 1).then(|| native::describe_topics(client, topics, timeout).ok());
    let deadline = Instant::now() + timeout;
    let one = |topic: &&str| {
        let left = deadline.checked_duration_since(Instant::now())?;
        let metadata = client.fetch_metadata(Some(topic), left).ok()?;
        let topic = metadata.topics().first()?;
        let count = topic.partitions().len() as i32;
        let state = topic.error().map_or(Ok(count), |code| Err(code.into()));
        Some((topic.name().to_owned(), state))
    };
    let mut states = (all.flatten()).unwrap_or_else(|| topics.iter().map_while(one).collect());
    for state in states.values_mut().filter(|it| **it == Ok(0)) {
        *state = Err(KafkaCode::LeaderNotAvailable);
    }
    states
}

/// A client that only reads. Unlike the admin client it is polled, so it sees connection errors.
pub(crate) struct Reader {
    pub consumer: Client<BaseConsumer<Observer>>,
    servers: String,
    pub shutdown: Shutdown,
    /// Until then a shutdown interrupts no call.
    pub grace: Instant,
}

impl Reader {
    pub fn connect(properties: Properties, shutdown: &Shutdown) -> Result<Self> {
        let properties = properties.with("allow.auto.create.topics", "false");
        Ok(Self {
            consumer: properties.create(Observer::default())?,
            servers: properties.servers().to_owned(),
            shutdown: shutdown.clone(),
            grace: Instant::now(),
        })
    }

    /// The topic's number of partitions, or `None` if it does not exist.
    pub fn partitions(&self, topic: &str) -> Result<Option<i32>> {
        Ok(self.partitions_of(&[topic])?.remove(topic))
    }

    /// The number of partitions of each of the topics that exists.
    fn partitions_of(&self, topics: &[&str]) -> Result<HashMap<String, i32>> {
        topics.iter().try_for_each(|topic| check_name(topic))?;
        let mut found = HashMap::new();
        for topics in topics.chunks(TOPICS_PER_REQUEST) {
            let mut unknown = topics.to_vec();
            while let Some(&first) = unknown.first() {
                let mut states = self.ask(first, REQUEST_TIMEOUT, |timeout| {
                    let states = topic_states(self.consumer.client(), &unknown, timeout);
                    match *states.get(first).ok_or(KafkaCode::OperationTimedOut)? {
                        Ok(_) | Err(KafkaCode::UnknownTopicOrPartition) => Ok(states),
                        Err(code) => Err(code),
                    }
                })?;
                states
                    .retain(|_, it| matches!(it, Ok(_) | Err(KafkaCode::UnknownTopicOrPartition)));
                unknown.retain(|topic| !states.contains_key(*topic));
                found.extend((states.into_iter()).filter_map(|(name, it)| Some((name, it.ok()?))));
            }
        }
        Ok(found)
    }

    /// The partitions of those of the topics that exist, in order.
    pub fn all_partitions(&self, topics: &[&str]) -> Result<Vec<Partition>> {
        let each = |(topic, count): (String, i32)| (0..count).map(move |it| (topic.clone(), it));
        let mut partitions = Vec::from_iter(self.partitions_of(topics)?.into_iter().flat_map(each));
        partitions.sort();
        Ok(partitions)
    }

    /// That offset of each of the partitions.
    pub fn offsets(
        &self,
        partitions: &[Partition],
        bound: Bound,
    ) -> Result<BTreeMap<Partition, i64>> {
        let (mut unknown, mut found) = (Vec::from_iter(partitions), BTreeMap::new());
        while let Some(&(topic, _)) = unknown.first().as_ref() {
            found.extend(self.ask(topic, REQUEST_TIMEOUT, |timeout| {
                let answer = native::offsets(self.consumer.client(), &unknown, bound, timeout);
                if answer.is_empty() {
                    // This finds a new leader.
                    topic_states(self.consumer.client(), &[topic], timeout);
                    return Err(KafkaCode::LeaderNotAvailable);
                }
                Ok(answer)
            })?);
            unknown.retain(|at| !found.contains_key(*at));
        }
        Ok(found)
    }

    pub(super) fn brokers(&self, topic: &str) -> Result<usize> {
        self.ask(topic, REQUEST_TIMEOUT, |timeout| {
            let metadata = self.consumer.fetch_metadata(Some(topic), timeout);
            metadata
                .map(|it| it.brokers().len())
                .map_err(|error| errors::code_of(&error))
        })
    }

    /// The first offset of a partition, and its end at this client's isolation level.
    pub fn watermarks(&self, topic: &str, partition: i32) -> Result<(i64, i64)> {
        self.ask(topic, REQUEST_TIMEOUT, |timeout| {
            let ends = self.consumer.fetch_watermarks(topic, partition, timeout);
            ends.map_err(|error| errors::code_of(&error))
        })
    }

    /// A request for all topics names none, so no broker can take it for a reason to create one.
    pub fn all_topics(&self, limit: Duration) -> Result<Metadata> {
        self.ask("", limit, |timeout| {
            (self.consumer.fetch_metadata(None, timeout)).or(Err(KafkaCode::OperationTimedOut))
        })
    }

    /// Must not be called while partitions are assigned: it would discard their records.
    fn ask<T>(
        &self,
        topic: &str,
        limit: Duration,
        call: impl Fn(Duration) -> Result<T, KafkaCode>,
    ) -> Result<T> {
        let deadline = Instant::now() + limit;
        let mut last = KafkaCode::OperationTimedOut;
        for timeout in timeouts().take_while(|_| Instant::now() < deadline) {
            self.check_shutdown()?;
            let left = deadline.saturating_duration_since(Instant::now());
            last = match call(timeout.min(left + POLL_INTERVAL)) {
                Ok(answer) => return Ok(answer),
                Err(code @ (KafkaCode::TopicAuthorizationFailed | KafkaCode::InvalidTopic)) => {
                    return Err(errors::topic_error(topic, "Describe", code));
                }
                Err(code) => code,
            };
            self.take_events();
            self.check_refusal()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        Err(match last {
            KafkaCode::OperationTimedOut
            | KafkaCode::TimedOutQueue
            | KafkaCode::BrokerTransportFailure
            | KafkaCode::AllBrokersDown => self.unreachable(),
            code => Error::transient(
                format!("topic {topic} is not available at {}: {code}", self.servers),
                "Check that each of its partitions has a leader.",
            ),
        })
    }

    /// Must not be called while partitions are assigned either.
    pub fn take_events(&self) {
        self.observer()
            .drain(|| drop(self.consumer.poll(Duration::ZERO)));
    }

    pub fn check_shutdown(&self) -> Result<()> {
        match Instant::now() < self.grace {
            true => Ok(()),
            false => self.shutdown.check(),
        }
    }

    pub fn check_refusal(&self) -> Result<()> {
        self.observer().refusal().map_or(Ok(()), Err)
    }

    pub fn unreachable(&self) -> Error {
        self.observer().unreachable(&self.servers)
    }

    fn observer(&self) -> &Observer {
        self.consumer.context()
    }
}
