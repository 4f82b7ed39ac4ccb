//! Inspects a cluster and changes nothing: no producer is made, and no topic is created.

use std::collections::HashMap;
use std::time::Duration;

use db2stream_config::{ClientProperties, ConnectorSettings, OAuthSettings, TopicGroup};
use db2stream_model::{Result, Shutdown};
use db2stream_state::Checkpoint;
use rdkafka::admin::{AdminOptions, OwnedResourceSpecifier, ResourceSpecifier};

use rdkafka::metadata::MetadataTopic;

use crate::OffsetStore;
use crate::cluster::{Cluster, TopicSpec};
use crate::native::Bound;
use crate::properties::Properties;

/// Keeps each answer about topics' settings to a few hundred kilobytes.
const TOPICS_PER_REQUEST: usize = 200;

type Settings = HashMap<String, String>;

/// A topic that exists.
#[derive(Clone, Debug, Default)]
pub struct TopicFacts {
    pub has_leaderless_partition: bool,
    /// The replicas that are in sync, in the partition that has the fewest.
    pub in_sync: usize,
    pub replicas: usize,
    /// Empty if Kafka does not tell, as without the DescribeConfigs ACL.
    pub settings: Settings,
}

/// A cluster as one login sees it.
pub struct Inspector {
    cluster: Cluster,
    servers: String,
    brokers: Vec<i32>,
    topics: HashMap<String, TopicFacts>,
    timeout: Duration,
    shutdown: Shutdown,
}

impl Inspector {
    /// Logs in and lists the topics, or gives up after `timeout`.
    pub fn connect(
        client: &ClientProperties,
        oauth: Option<&OAuthSettings>,
        timeout: Duration,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let properties = Properties::new(client, oauth).with("client.id", "db2stream-doctor");
        let cluster = Cluster::connect(&properties, shutdown)?;
        let metadata = cluster.reader.all_topics(timeout)?;
        let topics = metadata.topics().iter();
        Ok(Self {
            cluster,
            servers: properties.servers().to_owned(),
            brokers: metadata
                .brokers()
                .iter()
                .map(|broker| broker.id())
                .collect(),
            topics: topics
                .map(|topic| (topic.name().to_owned(), facts(topic)))
                .collect(),
            timeout,
            shutdown: shutdown.clone(),
        })
    }

    pub fn servers(&self) -> &str {
        &self.servers
    }

    pub fn broker_count(&self) -> usize {
        self.brokers.len()
    }

    /// One broker's settings; empty if Kafka does not tell.
    pub fn broker_settings(&self) -> Result<Settings> {
        let first = self
            .brokers
            .first()
            .map(|&id| ResourceSpecifier::Broker(id));
        let described = self.describe(first.as_slice())?;
        Ok(described
            .into_iter()
            .flat_map(|(_, settings)| settings)
            .collect())
    }

    /// Whether the topic is among those that this login may see.
    pub fn has_topic(&self, name: &str) -> bool {
        self.topics.contains_key(name)
    }

    /// Those of the wanted topics that have ever had a record, by name.
    pub fn written(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let reader = &self.cluster.reader;
        let names = self.topics.keys().map(String::as_str);
        let wanted = Vec::from_iter(names.filter(|name| is_wanted(name)));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut ends = reader.offsets(&reader.all_partitions(&wanted)?, Bound::End)?;
        ends.retain(|_, end| *end > 0);
        let mut written = Vec::from_iter(ends.into_keys().map(|(topic, _)| topic));
        written.dedup();
        Ok(written)
    }

    /// Tells a topic that is missing, which passes, from one that is forbidden or badly named.
    pub fn check_access(&self, name: &str) -> Result<()> {
        self.cluster.reader.partitions(name).map(drop)
    }

    /// Those of the topics that exist.
    pub fn topics<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Result<HashMap<String, TopicFacts>> {
        let existing = names
            .into_iter()
            .filter_map(|name| self.topics.get_key_value(name));
        let (resources, mut found): (Vec<_>, HashMap<_, _>) = existing
            .map(|(name, facts)| {
                (
                    ResourceSpecifier::Topic(name),
                    (name.clone(), facts.clone()),
                )
            })
            .unzip();
        for resources in resources.chunks(TOPICS_PER_REQUEST) {
            let described = self.describe(resources)?;
            if described.is_empty() {
                break;
            }
            for (resource, settings) in described {
                if let OwnedResourceSpecifier::Topic(name) = resource
                    && let Some(facts) = found.get_mut(&name)
                {
                    facts.settings = settings;
                }
            }
        }
        Ok(found)
    }

    /// Fails as creating the topic would. `source` names the settings behind `group`.
    pub fn check_creation(&self, name: &str, group: &TopicGroup, source: &str) -> Result<()> {
        let spec = TopicSpec::of_group(name, group, source);
        self.cluster.create(&spec, true).map(drop)
    }

    /// The same for a topic of db2stream's own, which without a factor gets the usual replicas.
    pub fn check_own_creation(
        &self,
        name: &str,
        partitions: i32,
        factor: Option<i32>,
        source: &str,
    ) -> Result<()> {
        let spec = TopicSpec {
            name,
            partitions,
            replication_factor: factor,
            configs: Vec::new(),
            segment_bytes: None,
            source,
        };
        self.cluster.create(&spec, true).map(drop)
    }

    /// Fails if the connector would refuse its offsets topic, which must exist.
    pub fn check_offsets_topic(&self, settings: &ConnectorSettings) -> Result<()> {
        self.store(settings).check_compaction(&self.cluster)
    }

    /// The checkpoint that the connector would start from.
    pub fn checkpoint(&self, settings: &ConnectorSettings) -> Result<Option<Checkpoint>> {
        let mut settings = settings.clone();
        let offsets = &mut settings.kafka.offsets;
        if !self.has_topic(&offsets.topic) {
            self.check_access(&offsets.topic)?;
            // The connector would create its own topic, find it empty, and turn to the worker's.
            match offsets
                .fallback_topic
                .take()
                .filter(|topic| self.has_topic(topic))
            {
                Some(topic) => offsets.topic = topic,
                None => return Ok(None),
            }
        }
        self.store(&settings).load()
    }

    fn store(&self, settings: &ConnectorSettings) -> OffsetStore {
        let prefix = &settings.format.topics.prefix;
        OffsetStore::new(&settings.kafka, &settings.name, prefix, &self.shutdown)
    }

    fn describe(
        &self,
        resources: &[ResourceSpecifier<'_>],
    ) -> Result<Vec<(OwnedResourceSpecifier, Settings)>> {
        let options = AdminOptions::new().request_timeout(Some(self.timeout));
        let request = self.cluster.admin()?.describe_configs(resources, &options);
        let answers = self
            .cluster
            .finish(request)?
            .into_iter()
            .flatten()
            .flatten();
        let described = answers.map(|resource| {
            let entries = resource.entries.into_iter();
            let settings = entries.filter_map(|entry| Some((entry.name, entry.value?)));
            (resource.specifier, settings.collect())
        });
        Ok(described.collect())
    }
}

fn facts(topic: &MetadataTopic) -> TopicFacts {
    let partitions = || topic.partitions().iter();
    TopicFacts {
        has_leaderless_partition: partitions().any(|partition| partition.leader() < 0),
        in_sync: partitions()
            .map(|partition| partition.isr().len())
            .min()
            .unwrap_or(0),
        replicas: partitions()
            .map(|partition| partition.replicas().len())
            .min()
            .unwrap_or(0),
        settings: Settings::new(),
    }
}
