//! The cluster's topics: reading them into the worker's state, and changing them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use db2stream_config::ClusterSettings;
use db2stream_kafka::{Coordination, Edit, Entry, Journal};
use db2stream_model::{Code, Error, Result, Shutdown};

use crate::records::{Definition, Definitions, Report, Stored};
use crate::shared::{POLL_INTERVAL, Shared};
use crate::threads::lock;
use crate::view::RequestError;

const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

/// Set once the worker has joined its cluster, and read the topics.
pub(crate) type JoinedTopics = Arc<OnceLock<Arc<Topics>>>;

pub(crate) struct Topics {
    pub kafka: Coordination,
    settings: ClusterSettings,
    config: Journal,
    status: Journal,
    /// The topics and keys of the records that cannot be read, and why.
    foreign: Mutex<BTreeMap<(String, Vec<u8>), &'static str>>,
    /// The connectors whose last status record is a former owner's, which compaction would keep.
    overwritten: Mutex<BTreeSet<String>>,
    /// This worker's changes take turns, so that they do not fence each other.
    editing: Mutex<()>,
    /// The last record of this worker's latest change, until it has been read back.
    awaited: Mutex<Option<Entry>>,
}

impl Topics {
    /// Creates what is missing, and refuses topics that serve another purpose.
    pub fn open(shared: &Shared, settings: &ClusterSettings, abort: &Shutdown) -> Result<Self> {
        let kafka = Coordination::connect(&shared.settings.kafka, abort)?;
        let open = |topic: String| match kafka.ensure(&topic, settings.replication_factor)? {
            1 => Journal::open(&kafka, &topic, &settings.name),
            partitions => Err(Error::permanent(
                format!(
                    "topic {topic} has {partitions} partitions, but the cluster needs it with one"
                ),
                "Delete it if it is empty, or choose another group.id.",
            )),
        };
        let topics = Self {
            config: open(settings.config_topic())?,
            status: open(settings.status_topic())?,
            kafka,
            settings: settings.clone(),
            foreign: Mutex::default(),
            overwritten: Mutex::default(),
            editing: Mutex::default(),
            awaited: Mutex::default(),
        };
        shared.state().definitions.clear();
        shared.state().reports.clear();
        topics.catch_up(shared)?;
        topics.refuse_foreign()?;

        let placement = settings.placement_topic();
        let partitions = topics
            .kafka
            .ensure(&placement, settings.replication_factor)?;
        if !topics.kafka.is_empty(&placement, partitions)? {
            return Err(Error::permanent(
                format!("topic {placement} holds records, so it is not db2stream's"),
                "Choose another group.id, or delete the topic if nothing needs it.",
            ));
        }
        let definitions = shared.state().definitions.clone();
        topics.grow_placement_topic(&definitions)?;
        Ok(topics)
    }

    /// Takes what has arrived, without asking Kafka.
    pub fn read_on(&self, shared: &Shared) -> Result<()> {
        (self.config).read_on(|key, value| self.take_definition(shared, key, value))?;
        (self.status).read_on(|key, value| self.take_report(shared, key, value))?;
        Ok(())
    }

    /// Takes all that was written before now. Every report that was read then has its definition.
    pub fn catch_up(&self, shared: &Shared) -> Result<()> {
        (self.status).catch_up(&self.kafka, |key, value| {
            self.take_report(shared, key, value)
        })?;
        self.catch_up_with_config(shared)
    }

    fn catch_up_with_config(&self, shared: &Shared) -> Result<()> {
        (self.config).catch_up(&self.kafka, |key, value| {
            self.take_definition(shared, key, value)
        })
    }

    pub fn is_overwritten(&self, name: &str) -> bool {
        lock(&self.overwritten).contains(name)
    }

    /// Applies `edit` to the latest definitions as one step, whatever other workers do meanwhile.
    /// When it returns, every worker that catches up sees the change.
    pub fn change<T>(
        &self,
        shared: &Shared,
        edit: impl Fn(&mut Definitions) -> Result<T, RequestError>,
    ) -> Result<T, RequestError> {
        let deadline = Instant::now() + CHANGE_TIMEOUT;
        let _turn = lock(&self.editing);
        if Instant::now() >= deadline {
            let cause = "earlier changes are still waiting for Kafka, so this one was not made";
            return Err(Error::transient(cause, "Check the brokers, and try again.").into());
        }
        self.catch_up_with_config(shared)?;
        let mut definitions = shared.state().definitions.clone();
        let before = definitions.clone();
        let outcome = edit(&mut definitions)?;
        if definitions == before {
            return Ok(outcome);
        }
        // The outcome of the last attempt. A commit that fails may still have taken effect.
        let mut sent = None;
        for attempt in 1_u64.. {
            match self.attempt(shared, &edit, &mut sent) {
                Err(RequestError::Unavailable(error))
                    if error.code() == Code::Fenced || error.is_transient() =>
                {
                    tracing::debug!("A change of the configuration is tried again: {error}");
                }
                outcome => return outcome,
            }
            if Instant::now() >= deadline {
                break;
            }
            let wait = Duration::from_millis(fastrand::u64(50..=500 * attempt.min(6)));
            shared.shutdown.sleep(wait)?;
        }
        Err(RequestError::Unavailable(Error::transient(
            format!(
                "the change could not be committed to topic {} in time",
                self.settings.config_topic()
            ),
            "It may or may not have been made. Check the brokers and the connector, and try again.",
        )))
    }

    fn attempt<T>(
        &self,
        shared: &Shared,
        edit: impl Fn(&mut Definitions) -> Result<T, RequestError>,
        sent: &mut Option<T>,
    ) -> Result<T, RequestError> {
        let right = Edit::begin(
            &self.kafka,
            &self.settings.name,
            &self.settings.config_topic(),
        )?;
        self.catch_up_with_config(shared)?;
        self.refuse_foreign()?;
        if let Some(outcome) = sent.take()
            && lock(&self.awaited).is_none()
        {
            return Ok(outcome);
        }
        let before = shared.state().definitions.clone();
        let mut after = before.clone();
        let outcome = edit(&mut after)?;
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let entries: Vec<Entry> = (names.into_iter())
            .filter(|&name| before.get(name) != after.get(name))
            .map(|name| Definition::entry(name, after.get(name)))
            .collect();
        if entries.is_empty() {
            return Ok(outcome);
        }
        self.grow_placement_topic(&after)?;
        let topic = self.settings.config_topic();
        *lock(&self.awaited) = entries.last().cloned();
        let committed = (right.commit(&topic, &entries)).and_then(|()| self.await_own(shared));
        match committed {
            Ok(()) => Ok(outcome),
            Err(error) => {
                *sent = Some(outcome);
                Err(error.into())
            }
        }
    }

    /// Readers see a transaction only some time after its commit has been answered.
    fn await_own(&self, shared: &Shared) -> Result<()> {
        let deadline = Instant::now() + CHANGE_TIMEOUT / 3;
        while lock(&self.awaited).is_some() {
            if Instant::now() >= deadline {
                return Err(Error::transient(
                    "a committed change does not show in its topic",
                    "Check the brokers.",
                ));
            }
            shared.shutdown.sleep(POLL_INTERVAL / 4)?;
            (self.config).read_on(|key, value| self.take_definition(shared, key, value))?;
        }
        Ok(())
    }

    fn grow_placement_topic(&self, definitions: &Definitions) -> Result<()> {
        let last = definitions.values().map(|one| one.slot).max();
        let count = last.unwrap_or_default().saturating_add(1);
        self.kafka.grow(&self.settings.placement_topic(), count)
    }

    fn take_definition(&self, shared: &Shared, key: &[u8], value: Option<&[u8]>) {
        let Some((name, definition)) = self.decode(self.settings.config_topic(), key, value) else {
            return;
        };
        match definition {
            Some(definition) => shared
                .state()
                .definitions
                .insert(name.to_owned(), definition),
            None => shared.state().definitions.remove(name),
        };
        lock(&self.awaited).take_if(|(own_key, own_value)| {
            (own_key.as_bytes(), own_value.as_deref().map(str::as_bytes)) == (key, value)
        });
    }

    fn take_report(&self, shared: &Shared, key: &[u8], value: Option<&[u8]>) {
        let Some((name, report)) = self.decode::<Report>(self.settings.status_topic(), key, value)
        else {
            return;
        };
        let reports = &mut shared.state().reports;
        let mut overwritten = lock(&self.overwritten);
        overwritten.remove(name);
        match (report, reports.get(name)) {
            (Some(late), Some(kept)) if is_superseded(&late, kept) => {
                overwritten.insert(name.to_owned());
            }
            (Some(report), _) => drop(reports.insert(name.to_owned(), report)),
            (None, _) => drop(reports.remove(name)),
        }
    }

    /// The connector's name and its record, or `None` for a record that is not ours.
    fn decode<'a, T: Stored>(
        &self,
        topic: String,
        key: &'a [u8],
        value: Option<&[u8]>,
    ) -> Option<(&'a str, Option<T>)> {
        let name = T::name(key);
        let decoded =
            value.map(|value| name.map_or(Err("is not db2stream's"), |_| T::decode(value)));
        let mut foreign = lock(&self.foreign);
        match decoded.transpose() {
            Ok(record) => {
                foreign.remove(&(topic, key.to_vec()));
                Some((name?, record))
            }
            Err(reason) => {
                foreign.insert((topic, key.to_vec()), reason);
                None
            }
        }
    }

    pub fn refuse_foreign(&self) -> Result<()> {
        let foreign = lock(&self.foreign);
        let Some(((topic, key), reason)) = foreign.first_key_value() else {
            return Ok(());
        };
        let key: String = String::from_utf8_lossy(key).chars().take(200).collect();
        Err(Error::permanent(
            format!("the record with the key {key:?} in topic {topic} {reason}"),
            "If the topic serves another purpose, choose another group.id. Otherwise run the \
             version that wrote the record, or send a tombstone for its key.",
        ))
    }
}

fn is_superseded(report: &Report, kept: &Report) -> bool {
    report.epoch < kept.epoch || report.epoch == kept.epoch && report.member != kept.member
}
