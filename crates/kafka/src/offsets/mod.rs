//! A connector's checkpoint in Connect's offsets topic: Debezium's key for the offset, and a key
//! of ours for each table.

mod baseline;
mod claim;
mod scan;
mod writer;

use std::sync::Arc;
use std::time::Instant;

use db2stream_config::KafkaSettings;
use db2stream_model::{Error, Result, Shutdown, TableId};
use db2stream_state::format::key::{self, Keys};
use db2stream_state::format::manifest::{self, Manifest};
use db2stream_state::format::offset::{self, Author};
use db2stream_state::format::open_topic::OpenTopic;
use db2stream_state::format::table;
use db2stream_state::{Checkpoint, Offset, TableRecords};

use crate::channel::Channel;
use crate::closing::Closing;
use crate::cluster::{Cluster, REQUEST_TIMEOUT, SMALL_SEGMENTS, TopicSpec};
use crate::producer::recover;
use crate::properties::Properties;
use crate::transactions;
pub(crate) use baseline::{Baseline, Update};
pub(crate) use claim::Claim;
use scan::{Entries, Entry};
pub(crate) use scan::{LastOffset, Scan};
pub(crate) use writer::{OffsetWriter, storing};

/// Where one connector's checkpoint is kept. It holds no connection between calls.
#[derive(Clone)]
pub struct OffsetStore {
    settings: KafkaSettings,
    properties: Properties,
    connector: String,
    keys: Keys,
    /// Whether the cluster has left a question about a topic's settings unanswered.
    pub(crate) ignores_settings: bool,
    pub(crate) closing: Closing,
    shutdown: Shutdown,
}

/// The connector's records in the topics that may hold them.
struct Contents {
    own: Entries,
    /// Whether those were far from the topic's end.
    is_deep: bool,
    /// The worker's topic, if the connector has one of its own and no offset there.
    fallback: Option<(String, Entries)>,
}

impl OffsetStore {
    /// A store whose topic has been neither created nor checked.
    pub(crate) fn new(
        settings: &KafkaSettings,
        connector: &str,
        topic_prefix: &str,
        shutdown: &Shutdown,
    ) -> Self {
        Self {
            settings: settings.clone(),
            properties: Properties::new(&settings.client, settings.oauth.as_ref())
                .or("client.id", "db2stream-offsets"),
            connector: connector.to_owned(),
            keys: Keys::new(connector, topic_prefix),
            ignores_settings: false,
            closing: Closing::default(),
            shutdown: shutdown.clone(),
        }
    }

    /// Creates the offsets topic if it is missing, and refuses one that could delete an offset.
    pub fn open(
        settings: &KafkaSettings,
        connector: &str,
        topic_prefix: &str,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let mut store = Self::new(settings, connector, topic_prefix, shutdown);
        let cluster = Cluster::connect(&store.properties, shutdown)?;
        let created = cluster.ensure(&TopicSpec {
            name: &settings.offsets.topic,
            partitions: settings.offsets.partitions,
            replication_factor: settings.offsets.replication_factor,
            configs: vec![("cleanup.policy", "compact")],
            segment_bytes: SMALL_SEGMENTS,
            source: "offset.storage.replication.factor and offset.storage.partitions",
        })?;
        if !created {
            store.check_compaction(&cluster)?;
        }
        store.ignores_settings = cluster.ignores_settings.get();
        store.closing.close(cluster);
        Ok(store)
    }

    pub(crate) fn check_compaction(&self, cluster: &Cluster) -> Result<()> {
        let topic = &self.settings.offsets.topic;
        match cluster.setting(topic, "cleanup.policy")? {
            Some(policy) if policy.split(',').all(|part| part.trim() == "compact") => Ok(()),
            Some(policy) => Err(Error::permanent(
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

    /// The stored checkpoint. `None` means that there is none, or that it was reset.
    pub fn load(&self) -> Result<Option<Checkpoint>> {
        Ok(self.load_with_baseline()?.0)
    }

    /// The offset's value as it is stored but for its manifest, even if it cannot be used.
    pub fn stored_text(&self) -> Result<Option<String>> {
        let contents = self.read()?;
        let value = self
            .deciding(&contents)
            .1
            .get(&self.keys.offset())
            .and_then(|entry| entry.value.as_deref());
        Ok(value.map(|value| match Manifest::detach(value) {
            Ok((text, manifest)) if manifest != Manifest::default() => text,
            _ => String::from_utf8_lossy(value).into_owned(),
        }))
    }

    /// Reads a value as if it were stored. The error says what is wrong with it.
    pub fn parse(&self, text: &str) -> Result<Offset, String> {
        Ok(offset::decode(text.as_bytes(), self.settings.offsets.clean_takeover)?.0)
    }

    /// Puts the checkpoint, or nothing, in the place of whatever is stored. The connector must be
    /// stopped; under exactly-once, one that still runs is fenced.
    pub fn replace(&self, checkpoint: Option<Checkpoint>) -> Result<()> {
        if let Some(exactly_once) = &self.settings.exactly_once {
            let (id, properties) = (
                &*exactly_once.transactional_id,
                Properties::for_records(&self.settings),
            );
            let mut channel = Channel::<()>::connect(&properties)?;
            transactions::fence(&mut channel, id, &self.shutdown)?;
            recover(&mut channel, (id, &properties), self, &self.shutdown)?;
        }
        let scan = self.scan()?;
        let mut baseline = self.baseline(&self.read_own(&scan)?.0);
        let topic = &self.settings.offsets.topic;
        if let Some(checkpoint) = checkpoint {
            return self.store(&mut baseline, &checkpoint);
        }
        let tombstone = [Update::new(self.keys.offset(), None)];
        // Left in the worker's topic, an offset would count again once our tombstone is compacted.
        if let Some((worker_topic, entries)) = self.read_fallback(&scan)?
            && entries.contains_key(&self.keys.offset())
        {
            self.write(&[(&worker_topic, &tombstone)])?;
        }
        self.write(&[
            (topic, &tombstone),
            (topic, &baseline.advance_tables(&Arc::default(), false)),
            (topic, &baseline.requests),
        ])
    }

    fn store(&self, baseline: &mut Baseline, checkpoint: &Checkpoint) -> Result<()> {
        let (topic, updates) = (self.topic(), baseline.advance(checkpoint));
        self.write(&[
            (topic, &updates.tables),
            (topic, updates.offset.as_slice()),
            (topic, &std::mem::take(&mut baseline.requests)),
        ])
    }

    /// Loads the checkpoint for the connector's writer, which also grants the requests to send again.
    pub(crate) fn resume(&self) -> Result<(Option<Checkpoint>, Baseline)> {
        let (checkpoint, mut baseline) = self.load_with_baseline()?;
        match &checkpoint {
            _ if baseline.requests.is_empty() => {}
            Some(checkpoint) => {
                tracing::info!(
                    "An instance that was replaced went on writing for a moment, so the changes since {} are sent again.",
                    checkpoint.oldest_position()
                );
                self.store(&mut baseline, checkpoint)?;
            }
            None => self.write(&[(self.topic(), &std::mem::take(&mut baseline.requests))])?,
        }
        Ok((checkpoint, baseline))
    }

    /// Stores the note, or removes it. It goes to the offset's partition, whose end every start reads.
    pub fn note_open_topic(&self, topic: &str, note: Option<&OpenTopic>) -> Result<()> {
        let scan = self.scan()?;
        let partitions = scan.uncommitted.partitions(self.topic())?.unwrap_or(1);
        self.closing.close(scan.into_clients());
        let update = Update {
            partition: Some(key::partition(&self.keys.offset(), partitions)),
            ..Update::new(self.keys.open_topic(topic), note.map(OpenTopic::encode))
        };
        self.write(&[(self.topic(), &[update])])
    }

    /// Each step is acknowledged before the next is sent.
    fn write(&self, steps: &[(&str, &[Update])]) -> Result<()> {
        let mut channel = Channel::<()>::connect(&self.properties.clone().for_offsets())?;
        channel.quiet = true;
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let may_wait = || {
            self.shutdown.check()?;
            if Instant::now() < deadline {
                return Ok(());
            }
            Err(Error::transient(
                format!(
                    "Kafka at {} did not acknowledge it in time",
                    self.properties.servers()
                ),
                "It may or may not be stored: check the brokers, and try again.",
            ))
        };
        let written = steps.iter().try_for_each(|(topic, updates)| {
            updates
                .iter()
                .try_for_each(|update| channel.put(&update.record(topic), may_wait))?;
            channel.settle(may_wait)
        });
        written.map_err(storing)
    }

    fn load_with_baseline(&self) -> Result<(Option<Checkpoint>, Baseline)> {
        let contents = self.read()?;
        let (mut checkpoint, baseline) = self.decode(&contents)?;
        for (key, entry, value) in self.requests(&contents.own) {
            let (from, _) = offset::decode(value, false)
                .map_err(|reason| unreadable(self.topic(), key, entry, &reason))?;
            checkpoint
                .iter_mut()
                .for_each(|it| it.rewind(from.position));
        }
        Ok((checkpoint, baseline))
    }

    fn decode(&self, contents: &Contents) -> Result<(Option<Checkpoint>, Baseline)> {
        let mut baseline = self.baseline(&contents.own);
        let (topic, entries) = self.deciding(contents);
        let key = self.keys.offset();
        let Some((entry, value)) = entries
            .get(&key)
            .and_then(|entry| Some((entry, entry.value.as_deref()?)))
        else {
            return Ok((None, baseline));
        };
        let (offset, author) = offset::decode(value, self.settings.offsets.clean_takeover)
            .map_err(|reason| unreadable(topic, &key, entry, &reason))?;
        if author == Author::Debezium {
            return Ok((Some(offset.into()), baseline));
        }
        let tables = self.tables(entries).map(|(table, key, entry, value)| {
            let record =
                table::decode(value).map_err(|reason| unreadable(topic, key, entry, &reason))?;
            Ok((table, record))
        });
        let tables = Arc::new(tables.collect::<Result<TableRecords>>()?);
        if contents.fallback.is_none() {
            baseline.offset = Some(offset.clone());
            baseline.tables = Arc::clone(&tables);
            baseline.stale.clear();
            let (_, manifest) = Manifest::detach(value)
                .map_err(|reason| unreadable(topic, &key, entry, &reason))?;
            // After a crash between the two, the tables can be newer than the offset.
            baseline.digest = (manifest.tables).filter(|it| *it == manifest::digest(tables.keys()));
            baseline.refreshed.take_if(|_| contents.is_deep);
        }
        Ok((Some(Checkpoint { offset, tables }), baseline))
    }

    fn read(&self) -> Result<Contents> {
        let scan = self.scan()?;
        let (own, is_deep) = self.read_own(&scan)?;
        let fallback = if own.contains_key(&self.keys.offset()) {
            None
        } else {
            self.read_fallback(&scan)?
        };
        self.closing.close(scan.into_clients());
        Ok(Contents {
            own,
            is_deep,
            fallback,
        })
    }

    fn read_own(&self, scan: &Scan<'_>) -> Result<(Entries, bool)> {
        let topic = &self.settings.offsets.topic;
        scan.read(topic)?.ok_or_else(|| {
            Error::transient(
                format!("the offsets topic {topic} has disappeared"),
                "Check whether it was deleted.",
            )
        })
    }

    fn read_fallback(&self, scan: &Scan<'_>) -> Result<Option<(String, Entries)>> {
        let Some(topic) = &self.settings.offsets.fallback_topic else {
            return Ok(None);
        };
        Ok(scan
            .read(topic)?
            .map(|(entries, _)| (topic.clone(), entries)))
    }

    fn deciding<'a>(&'a self, contents: &'a Contents) -> (&'a str, &'a Entries) {
        match &contents.fallback {
            Some((topic, entries)) => (topic, entries),
            None => (&self.settings.offsets.topic, &contents.own),
        }
    }

    /// Each table that has a value, with its key and its record.
    fn tables<'a>(
        &self,
        entries: &'a Entries,
    ) -> impl Iterator<Item = (TableId, &'a str, &'a Entry, &'a [u8])> {
        entries.iter().filter_map(|(key, entry)| {
            Some((
                self.keys.table_of(key)?,
                key.as_str(),
                entry,
                entry.value.as_deref()?,
            ))
        })
    }

    /// The requests to send again that are not granted yet.
    fn requests<'a>(
        &self,
        entries: &'a Entries,
    ) -> impl Iterator<Item = (&'a str, &'a Entry, &'a [u8])> {
        (entries
            .iter()
            .filter(|(key, _)| self.keys.is_resend(key.as_bytes())))
        .filter_map(|(key, entry)| Some((key.as_str(), entry, entry.value.as_deref()?)))
    }

    /// A baseline that trusts none of the entries.
    fn baseline(&self, entries: &Entries) -> Baseline {
        Baseline {
            topic: self.settings.offsets.topic.clone(),
            keys: self.keys.clone(),
            offset: None,
            tables: Arc::default(),
            stale: self.tables(entries).map(|(table, ..)| table).collect(),
            digest: None,
            open_topics: (entries.iter())
                .filter_map(|(key, entry)| {
                    let topic = self.keys.open_topic_of(key)?;
                    Some((topic, OpenTopic::decode(entry.value.as_deref()?)?))
                })
                .collect(),
            refreshed: Some((Instant::now(), 0)),
            requests: (self.requests(entries))
                .map(|(key, entry, _)| Update {
                    partition: Some(entry.partition),
                    ..Update::new(key.to_owned(), None)
                })
                .collect(),
        }
    }

    pub(crate) fn scan(&self) -> Result<Scan<'_>> {
        Scan::connect(&self.properties, &self.keys, &self.shutdown)
    }

    pub(crate) fn topic(&self) -> &str {
        &self.settings.offsets.topic
    }

    pub(crate) fn offset_update(&self, value: String) -> Update {
        Update::new(self.keys.offset(), Some(value))
    }

    pub(crate) fn empty_baseline(&self) -> Baseline {
        self.baseline(&Entries::new())
    }

    pub(crate) fn connector(&self) -> &str {
        &self.connector
    }

    pub(crate) fn writer(&self) -> Result<OffsetWriter> {
        OffsetWriter::connect(self.properties.clone(), &self.settings.offsets.topic)
    }
}

fn unreadable(topic: &str, key: &str, entry: &Entry, reason: &str) -> Error {
    Error::permanent(
        format!(
            "the stored offset under {key} (topic {topic}, partition {}, offset {}) cannot be used: {reason}",
            entry.partition, entry.offset
        ),
        "Run the version of db2stream that wrote it, or replace it with `db2stream offsets set` or `reset`.",
    )
}
