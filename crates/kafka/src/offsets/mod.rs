//! A connector's offset in Connect's offsets topic.

mod codec;
mod key;
mod scan;
#[cfg(test)]
mod schema;
mod writer;

use db2stream_config::{KafkaSettings, OffsetSettings};
use db2stream_model::{Fault, Offset, Result, Shutdown};

use crate::cluster::{Blueprint, Cluster};
use crate::properties::Properties;
use scan::Scan;
pub(crate) use writer::OffsetWriter;

/// Where one connector's offset is kept. It holds no connection between calls.
pub struct OffsetStore {
    properties: Properties,
    settings: OffsetSettings,
    connector: String,
    key: String,
    shutdown: Shutdown,
}

impl OffsetStore {
    /// Creates the offsets topic if it is missing, and refuses one that could delete an offset.
    pub fn open(
        settings: &KafkaSettings,
        connector: &str,
        topic_prefix: &str,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let store = Self {
            properties: Properties::new(&settings.client, settings.oauth.as_ref())
                .or("client.id", "db2stream-offsets"),
            settings: settings.offsets.clone(),
            connector: connector.to_owned(),
            key: key::of(connector, topic_prefix),
            shutdown: shutdown.clone(),
        };
        let cluster = Cluster::connect(&store.properties, shutdown)?;
        let created = cluster.ensure(&Blueprint {
            name: &store.settings.topic,
            partitions: store.settings.partitions,
            replication_factor: store.settings.replication_factor,
            configs: vec![("cleanup.policy", "compact")],
            source: "offset.storage.replication.factor and offset.storage.partitions",
        })?;
        if !created {
            store.check_compaction(&cluster)?;
        }
        Ok(store)
    }

    fn check_compaction(&self, cluster: &Cluster) -> Result<()> {
        let topic = &self.settings.topic;
        match cluster.setting(topic, "cleanup.policy")? {
            Some(policy) if policy.split(',').all(|part| part.trim() == "compact") => Ok(()),
            Some(policy) => Err(Fault::permanent(
                format!(
                    "the offsets topic {topic} has cleanup.policy={policy}, but only compact keeps an offset for good"
                ),
                format!(
                    "Run: kafka-configs.sh --bootstrap-server {} --alter --entity-type topics \
                     --entity-name {topic} --add-config cleanup.policy=compact",
                    self.properties.servers()
                ),
            )),
            None => {
                tracing::warn!(
                    "Kafka does not tell whether the offsets topic {topic} is compacted. Make sure \
                     that it has cleanup.policy=compact, or grant DescribeConfigs on it."
                );
                Ok(())
            }
        }
    }

    /// The stored offset. `None` means that there is none, or that it was reset with a tombstone.
    pub fn load(&self) -> Result<Option<Offset>> {
        let scan = Scan::connect(&self.properties, &self.key, &self.shutdown)?;
        let own = &self.settings.topic;
        for topic in [own].into_iter().chain(&self.settings.fallback_topic) {
            let Some(partitions) = scan.partitions(topic)? else {
                if topic != own {
                    continue;
                }
                return Err(Fault::environment(
                    format!("the offsets topic {topic} has disappeared"),
                    "Check whether it was deleted.",
                ));
            };
            if let Some(entry) = scan.latest(topic, partitions)? {
                let offset = entry.value.as_deref().map(codec::decode).transpose();
                return offset.map_err(|reason| self.unreadable(topic, &entry, &reason));
            }
        }
        Ok(None)
    }

    fn unreadable(&self, topic: &str, entry: &scan::Entry, reason: &str) -> Fault {
        Fault::permanent(
            format!(
                "the stored offset of {} (topic {topic}, partition {}, offset {}) cannot be used: {reason}",
                self.key, entry.partition, entry.offset
            ),
            "Run the version of db2stream that wrote it, or write a valid offset under that key. \
             A tombstone under the key starts the connector afresh.",
        )
    }

    pub(crate) fn connector(&self) -> &str {
        &self.connector
    }

    pub(crate) fn writer(&self) -> Result<OffsetWriter> {
        OffsetWriter::connect(self.properties.clone(), &self.settings.topic, &self.key)
    }
}
