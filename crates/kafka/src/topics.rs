//! Makes sure that a topic exists before its first record, as Connect does.

use std::collections::HashSet;
use std::time::Instant;

use db2stream_config::{KafkaSettings, TopicCreation};
use db2stream_model::{FaultKind, Result, Shutdown};
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::channel::Channel;
use crate::cluster::{self, Blueprint, Cluster, LOOK_AGAIN, PATIENCE};
use crate::faults;
use crate::properties::Properties;

pub(crate) struct Topics {
    ready: HashSet<String>,
    /// Spares a run of records for one topic the hashing.
    latest: String,
    creation: Option<TopicCreation>,
    admin_properties: Properties,
    /// Kept for a while after its last use, because new topics come in bursts.
    cluster: Option<(Cluster, Instant)>,
    shutdown: Shutdown,
}

impl Topics {
    pub fn new(settings: &KafkaSettings, shutdown: &Shutdown) -> Self {
        Self {
            ready: HashSet::new(),
            latest: String::new(),
            creation: settings.topic_creation.clone(),
            admin_properties: Properties::new(&settings.client, settings.oauth.as_ref()),
            cluster: None,
            shutdown: shutdown.clone(),
        }
    }

    /// Blocks while Kafka is away.
    #[inline]
    pub fn prepare<T>(&mut self, topic: &str, channel: &mut Channel<T>) -> Result<()> {
        if self.latest != topic || topic.is_empty() {
            if !self.ready.contains(topic) {
                self.prepare_new(topic, channel)?;
            }
            topic.clone_into(&mut self.latest);
        }
        Ok(())
    }

    #[cold]
    fn prepare_new<T>(&mut self, topic: &str, channel: &mut Channel<T>) -> Result<()> {
        cluster::check_name(topic)?;
        while let Err(fault) = self.create(topic) {
            if fault.kind() != FaultKind::Environment {
                return Err(fault);
            }
            channel.note_silence(Some(fault))?;
            self.shutdown.sleep(PATIENCE / 10)?;
        }
        self.await_existence(topic, channel)?;
        self.ready.insert(topic.to_owned());
        Ok(())
    }

    fn create(&mut self, topic: &str) -> Result<()> {
        let Some(creation) = &self.creation else {
            return Ok(());
        };
        let group = creation.for_topic(topic)?;
        let cluster = match self.cluster.take() {
            Some((cluster, _)) => cluster,
            None => Cluster::connect(&self.admin_properties, &self.shutdown)?,
        };
        cluster.ensure(&Blueprint {
            name: topic,
            partitions: group.partitions,
            replication_factor: group.replication_factor,
            configs: group
                .configs
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()))
                .collect(),
            source: &format!("topic.creation.{}.*", group.name),
        })?;
        self.cluster = Some((cluster, Instant::now()));
        Ok(())
    }

    fn await_existence<T>(&self, topic: &str, channel: &mut Channel<T>) -> Result<()> {
        let mut missing_since = None;
        for timeout in cluster::timeouts() {
            match channel.ask_for(topic, timeout)? {
                Some(Code::NoError) => break,
                // A broker gives these answers while it creates the topic, too.
                Some(code @ (Code::UnknownTopicOrPartition | Code::LeaderNotAvailable)) => {
                    if missing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                        return Err(faults::topic_fault(topic, "Write", code));
                    }
                }
                Some(code) => return Err(faults::topic_fault(topic, "Write", code)),
                None => missing_since = None,
            }
            self.shutdown.sleep(LOOK_AGAIN)?;
        }
        Ok(())
    }

    /// Closes the connections for creating topics once none has been created for a while.
    pub fn tidy(&mut self) {
        self.cluster.take_if(|(_, used)| used.elapsed() >= PATIENCE);
    }
}
