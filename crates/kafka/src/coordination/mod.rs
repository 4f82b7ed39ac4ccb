//! What the workers of a cluster need of Kafka: topics that all of them follow, a lock for changing
//! one, and a consumer group. It knows nothing of what the records mean.

mod group;
mod journal;
mod writer;

use std::time::Duration;

use db2stream_config::KafkaSettings;
use db2stream_model::{Error, Result, Shutdown};
use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as KafkaCode;

use crate::cluster::{Cluster, Reader, SMALL_SEGMENTS, TopicSpec};
use crate::native;
use crate::properties::Properties;
pub use group::{Group, Movement};
pub use journal::Journal;
pub use writer::{Edit, Entry, Writer};

const SHORT_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// A worker's own connection to Kafka.
pub struct Coordination {
    properties: Properties,
    reader: Reader,
    /// Asks for a group's members, and is closed when that fails.
    group_reader: Mutex<Option<Reader>>,
    shutdown: Shutdown,
}

impl Coordination {
    pub fn connect(settings: &KafkaSettings, shutdown: &Shutdown) -> Result<Self> {
        let properties = Properties::new(&settings.client, settings.oauth.as_ref())
            .or("client.id", "db2stream-cluster")
            .with("isolation.level", "read_committed");
        Ok(Self {
            reader: Reader::connect(properties.clone(), shutdown)?,
            group_reader: Mutex::default(),
            properties,
            shutdown: shutdown.clone(),
        })
    }

    /// `None` if Kafka has not answered yet.
    pub fn cluster_id(&self) -> Result<Option<String>> {
        let id = (self.reader.consumer.client()).fetch_cluster_id(SHORT_REQUEST_TIMEOUT);
        self.reader.take_events();
        self.reader.check_refusal().map(|()| id)
    }

    /// Creates a compacted topic with one partition unless it exists, and returns its partitions.
    pub fn ensure(&self, topic: &str, replication_factor: Option<i32>) -> Result<i32> {
        let cluster = Cluster::connect(&self.properties, &self.shutdown)?;
        let created = cluster.ensure(&TopicSpec {
            name: topic,
            partitions: 1,
            replication_factor,
            configs: vec![("cleanup.policy", "compact")],
            segment_bytes: SMALL_SEGMENTS,
            source: "cluster.replication.factor",
        })?;
        if !created {
            match cluster.setting(topic, "cleanup.policy")? {
                Some(policy) if policy.trim() == "compact" => {}
                Some(policy) => {
                    return Err(Error::permanent(
                        format!(
                            "the cluster's topic {topic} has cleanup.policy={policy}, but only compact keeps its records for good"
                        ),
                        "Set its cleanup.policy to compact. If the topic serves another purpose, choose another group.id.",
                    ));
                }
                None => tracing::warn!(
                    "Kafka does not tell whether topic {topic} is compacted. Make sure that it has \
                     cleanup.policy=compact, or grant DescribeConfigs on it."
                ),
            }
        }
        Ok(cluster.reader.partitions(topic)?.unwrap_or(1))
    }

    pub fn has_topic(&self, topic: &str) -> Result<bool> {
        Ok(self.reader.partitions(topic)?.is_some())
    }

    /// Whether none of the topic's first `partitions` holds a record.
    pub fn is_empty(&self, topic: &str, partitions: i32) -> Result<bool> {
        for partition in 0..partitions {
            let (first, end) = self.reader.watermarks(topic, partition)?;
            if first < end {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives the topic at least `count` partitions.
    pub fn grow(&self, topic: &str, count: i32) -> Result<()> {
        if self.reader.partitions(topic)? >= Some(count) {
            return Ok(());
        }
        Cluster::connect(&self.properties, &self.shutdown)?.grow(topic, count)
    }

    /// The client ids of the group's members, as its coordinator has them now.
    pub fn members(&self, group: &str) -> Result<Vec<String>> {
        let mut kept = self.group_reader.lock();
        let connect = || Reader::connect(self.properties.clone(), &self.shutdown);
        let reader = kept.take().map_or_else(connect, Ok)?;
        let client = reader.consumer.client();
        // A slow login goes on until the next call, since no request waits for it yet.
        let answer = (client.fetch_cluster_id(SHORT_REQUEST_TIMEOUT))
            .map(|_| native::members(client, group, SHORT_REQUEST_TIMEOUT));
        reader.take_events();
        reader.check_refusal()?;
        *kept = Some(reader).filter(|_| !matches!(answer, Some(Err(_))));
        match answer.unwrap_or(Err(KafkaCode::OperationTimedOut)) {
            Err(KafkaCode::GroupIdNotFound) => Ok(Vec::new()),
            answer => answer.map_err(|code| {
                Error::transient(
                    format!("cannot list the members of group {group}: {code}"),
                    "Check that the group's coordinator can be reached from here.",
                )
            }),
        }
    }
}
