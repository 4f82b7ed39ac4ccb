//! Metadata and admin requests: looking topics up, creating them, reading their settings.
//!
//! Each call gives up after [`REQUEST_TIMEOUT`], and sooner on a shutdown or a refused login.

mod reader;

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use db2stream_config::TopicGroup;
use db2stream_model::{Backoff, Error, Result, Shutdown};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as KafkaCode};

use crate::client::Client;
use crate::observer::Observer;
use crate::properties::Properties;
use crate::{errors, native};
pub(crate) use reader::{Reader, TopicStates, topic_states};

/// Keeps each answer small, and librdkafka's work for it, which grows with the square of this.
pub(crate) const TOPICS_PER_REQUEST: usize = 500;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Not every server that speaks Kafka's protocol answers DescribeConfigs.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The timeouts for successive tries of a call that cannot be interrupted. They start short, so
/// that a refused login shows at once, and grow to suit a slow network.
pub(crate) fn timeouts() -> impl Iterator<Item = Duration> {
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));
    std::iter::from_fn(move || backoff.next_wait())
}

/// The pause between two checks for something that Kafka is about to finish.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Lets a broker compact a topic long before it reaches the default of 1 GiB. Confluent Cloud takes no less.
pub(crate) const SMALL_SEGMENTS: Option<&str> = Some("52428800");

const USUAL_REPLICAS: i32 = 3;

/// A topic to create.
pub(crate) struct TopicSpec<'a> {
    pub name: &'a str,
    pub partitions: i32,
    /// `None` is three where there are three brokers, and else the brokers' default.
    pub replication_factor: Option<i32>,
    pub configs: Vec<(&'a str, &'a str)>,
    /// Left to the brokers if they refuse it.
    pub segment_bytes: Option<&'a str>,
    /// The settings that these values come from, for the remedy.
    pub source: &'a str,
}

impl<'a> TopicSpec<'a> {
    pub fn of_group(name: &'a str, group: &'a TopicGroup, source: &'a str) -> Self {
        let configs = group.configs.iter();
        Self {
            name,
            partitions: group.partitions,
            replication_factor: Some(group.replication_factor),
            segment_bytes: None,
            configs: configs.map(|(name, value)| (&**name, &**value)).collect(),
            source,
        }
    }
}

/// Kafka's rule for names. rdkafka panics on some of those that break it.
pub(crate) fn check_name(topic: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if matches!(topic, "" | "." | "..") || topic.len() > 249 || !topic.bytes().all(legal) {
        return Err(errors::topic_error(
            topic,
            "Describe",
            KafkaCode::InvalidTopic,
        ));
    }
    Ok(())
}

/// Keep it only briefly: nothing empties the admin client's queue of log lines.
pub(crate) struct Cluster {
    /// Sees the ends of partitions with open transactions included.
    pub reader: Reader,
    properties: Properties,
    admin: OnceCell<Client<AdminClient<Observer>>>,
    /// Set when the cluster, though up, has left a DescribeConfigs request unanswered.
    pub ignores_settings: Cell<bool>,
}

impl Cluster {
    pub fn connect(properties: &Properties, shutdown: &Shutdown) -> Result<Self> {
        let uncommitted = properties
            .clone()
            .with("isolation.level", "read_uncommitted");
        Ok(Self {
            reader: Reader::connect(uncommitted, shutdown)?,
            properties: properties.clone(),
            admin: OnceCell::new(),
            ignores_settings: Cell::new(false),
        })
    }

    /// Creates the topic unless it exists, and says whether this call did.
    pub fn ensure(&self, topic: &TopicSpec<'_>) -> Result<bool> {
        if self.reader.partitions(topic.name)?.is_some() {
            return Ok(false);
        }
        let created = self.create(topic, false)?;
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        while self.reader.partitions(topic.name)?.is_none() {
            if Instant::now() >= deadline {
                return Err(errors::topic_error(
                    topic.name,
                    "Describe",
                    KafkaCode::LeaderNotAvailable,
                ));
            }
            self.reader.check_shutdown()?;
            thread::sleep(POLL_INTERVAL);
        }
        if created {
            tracing::info!("Created topic {}.", topic.name);
        }
        Ok(created)
    }

    /// Creates the missing topics in one request. For each topic that then exists, says whether it was
    /// missing. [`ensure`](Self::ensure) finds out what is wrong with the others.
    pub fn ensure_all(&self, topics: &[TopicSpec<'_>]) -> Result<HashMap<String, bool>> {
        let names = Vec::from_iter(topics.iter().map(|it| it.name));
        let states = topic_states(self.reader.consumer.client(), &names, DESCRIBE_TIMEOUT);
        let is_missing = |name| states.get(name) == Some(&Err(KafkaCode::UnknownTopicOrPartition));
        let missing = topics.iter().filter(|it| is_missing(it.name));
        let requests = Vec::from_iter(missing.map(|topic| NewTopic {
            name: topic.name,
            num_partitions: topic.partitions,
            replication: TopicReplication::Fixed(topic.replication_factor.unwrap_or(-1)),
            config: topic.configs.clone(),
        }));
        let existing = states.iter().filter(|(_, state)| state.is_ok());
        let mut ensured = HashMap::from_iter(existing.map(|(name, _)| (name.clone(), false)));
        if requests.is_empty() {
            return Ok(ensured);
        }
        let answer = self.finish(self.admin()?.create_topics(&requests, &admin_options()))?;
        for result in answer.unwrap_or_default() {
            if let Ok(name) = &result {
                tracing::info!("Created topic {name}.");
            }
            if let Ok(name) | Err((name, KafkaCode::TopicAlreadyExists)) = result {
                ensured.insert(name, true);
            }
        }
        Ok(ensured)
    }

    /// With `validate_only`, Kafka answers as it would and creates nothing.
    pub fn create(&self, topic: &TopicSpec<'_>, validate_only: bool) -> Result<bool> {
        let error = match self.try_to_create(topic, validate_only)? {
            None => return Ok(true),
            Some(KafkaCode::TopicAlreadyExists) => return Ok(false),
            // Also the answer while some of the brokers are down.
            Some(KafkaCode::InvalidReplicationFactor) => Error::transient(
                format!(
                    "too few brokers are up for the replication factor {}",
                    topic.replication_factor.unwrap_or(-1)
                ),
                format!(
                    "Start more brokers, lower the factor in {}, or create the topic yourself.",
                    topic.source
                ),
            ),
            Some(
                code @ (KafkaCode::InvalidPartitions
                | KafkaCode::InvalidConfig
                | KafkaCode::InvalidRequest
                | KafkaCode::PolicyViolation
                | KafkaCode::UnsupportedFeature
                | KafkaCode::UnsupportedVersion),
            ) => Error::permanent(
                format!("Kafka answers {code}"),
                format!("Correct {}, or create the topic yourself.", topic.source),
            ),
            Some(KafkaCode::ClusterAuthorizationFailed) => {
                errors::topic_error(topic.name, "Create", KafkaCode::TopicAuthorizationFailed)
            }
            Some(code) => errors::topic_error(topic.name, "Create", code),
        };
        Err(error.context(format_args!("cannot create topic {}", topic.name)))
    }

    /// Gives up our own preferences one by one where the cluster refuses them. Returns the last refusal.
    fn try_to_create(
        &self,
        topic: &TopicSpec<'_>,
        validate_only: bool,
    ) -> Result<Option<KafkaCode>> {
        let factors = match topic.replication_factor {
            Some(factor) => vec![factor],
            None if self.reader.brokers(topic.name)? >= USUAL_REPLICAS as usize => {
                vec![USUAL_REPLICAS, -1]
            }
            None => vec![-1],
        };
        let segments = topic.segment_bytes.map(|bytes| ("segment.bytes", bytes));
        let segments = || segments.map(Some).into_iter().chain([None]);
        let options = admin_options().validate_only(validate_only);
        let mut refusal = None;
        for (factor, segment) in factors
            .iter()
            .flat_map(|it| segments().map(move |segment| (*it, segment)))
        {
            let request = NewTopic {
                name: topic.name,
                num_partitions: topic.partitions,
                replication: TopicReplication::Fixed(factor),
                config: topic.configs.iter().copied().chain(segment).collect(),
            };
            refusal = match self.finish(self.admin()?.create_topics([&request], &options))? {
                Ok(results) => results.into_iter().find_map(|result| Some(result.err()?.1)),
                Err(rdkafka::error::KafkaError::AdminOp(code)) => Some(code),
                Err(_) => Some(KafkaCode::InvalidConfig),
            };
            use KafkaCode::{InvalidConfig, InvalidRequest, PolicyViolation};
            if !matches!(
                refusal,
                Some(InvalidConfig | InvalidRequest | PolicyViolation)
            ) {
                break;
            }
        }
        Ok(refusal)
    }

    /// Adds partitions to a topic until it has `count`.
    pub fn grow(&self, topic: &str, count: i32) -> Result<()> {
        let options = admin_options();
        let request = NewPartitions::new(topic, count.unsigned_abs() as usize);
        let refusal = match self.finish(self.admin()?.create_partitions([&request], &options))? {
            Ok(results) => results.into_iter().find_map(|result| Some(result.err()?.1)),
            Err(error) => Some(errors::code_of(&error)),
        };
        match refusal {
            // It has as many already.
            None | Some(KafkaCode::InvalidPartitions) => Ok(()),
            Some(code) => Err(errors::topic_error(topic, "Alter", code)
                .context(format_args!("cannot add a partition to topic {topic}"))),
        }
    }

    /// One setting of a topic, or `None` if Kafka does not tell, as without the DescribeConfigs ACL.
    pub fn setting(&self, topic: &str, name: &str) -> Result<Option<String>> {
        let value = self.setting_of(&[topic], name)?.remove(topic);
        Ok(value.and_then(Result::ok).flatten())
    }

    /// The same for up to [`TOPICS_PER_REQUEST`] topics, with Kafka's reason where it refuses.
    pub fn setting_of(
        &self,
        topics: &[&str],
        name: &str,
    ) -> Result<HashMap<String, Result<Option<String>, KafkaCode>>> {
        let (client, may_wait) = (self.reader.consumer.client(), || {
            self.reader.check_shutdown().is_ok()
        });
        let answer = native::topic_setting(client, topics, name, DESCRIBE_TIMEOUT, may_wait);
        if let (Err(_), Some(topic)) = (&answer, topics.first()) {
            // An outage must not be mistaken for a broker without DescribeConfigs.
            self.reader.partitions(topic)?;
            self.ignores_settings.set(true);
        }
        Ok(answer.unwrap_or_default())
    }

    pub fn admin(&self) -> Result<&Client<AdminClient<Observer>>> {
        if let Some(admin) = self.admin.get() {
            return Ok(admin);
        }
        let admin = self.properties.create(Observer::default())?;
        Ok(self.admin.get_or_init(|| admin))
    }

    /// Waits for an admin request, which has a timeout of its own.
    pub fn finish<T>(
        &self,
        request: impl Future<Output = KafkaResult<T>>,
    ) -> Result<KafkaResult<T>> {
        let mut request = pin!(request);
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            if let Poll::Ready(answer) = request.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(answer);
            }
            self.reader.check_shutdown()?;
            thread::park_timeout(POLL_INTERVAL);
        }
    }
}

fn admin_options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(REQUEST_TIMEOUT))
        .operation_timeout(Some(REQUEST_TIMEOUT / 2))
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
