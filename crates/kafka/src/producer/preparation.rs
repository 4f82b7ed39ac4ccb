//! Makes topics ready for their first records, with a few requests for all of them: creates those that
//! are missing, waits for them and their leaders, looks for open transactions and learns their limits.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use db2stream_config::{KafkaSettings, TopicCreation};
use db2stream_model::{Backoff, Code, Error, Result, Shutdown};
use db2stream_state::format::manifest::Partition;
use rdkafka::error::RDKafkaErrorCode as KafkaCode;
use rdkafka::producer::Producer as _;

use super::open_topics;
use crate::channel::{Channel, TopicId};
use crate::closing::Closing;
use crate::cluster::{
    self, Cluster, POLL_INTERVAL, REQUEST_TIMEOUT, TOPICS_PER_REQUEST, TopicSpec,
};
use crate::errors;
use crate::native::{self, Bound};
use crate::offsets::OffsetStore;
use crate::properties::Properties;

pub(super) const NO_KNOWN_LIMIT: usize = usize::MAX;

/// How long a preparation goes on in spite of a shutdown, so that the waiting records are still sent.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub(super) struct NewTopic {
    pub name: String,
    pub id: TopicId,
    /// Whether it has been seen missing.
    pub is_new: bool,
    /// None until the producer has seen it.
    partitions: i32,
}

pub(super) struct Preparation {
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
    grace: Instant,
}

impl NewTopic {
    pub fn new(name: &str, id: TopicId, is_new: bool) -> Self {
        Self {
            name: name.to_owned(),
            id,
            is_new,
            partitions: 0,
        }
    }

    fn partitions(&self) -> impl Iterator<Item = Partition> {
        (0..self.partitions).map(|partition| (self.name.clone(), partition))
    }
}

impl Preparation {
    pub fn new(settings: &KafkaSettings, offsets: &OffsetStore, shutdown: &Shutdown) -> Self {
        Self {
            creation: settings.topic_creation.clone(),
            admin_properties: Properties::new(&settings.client, settings.oauth.as_ref()),
            cluster: None,
            closing: offsets.closing.clone(),
            ignores_settings: offsets.ignores_settings,
            transactional_id: (settings.exactly_once.as_ref())
                .map(|it| it.transactional_id.clone()),
            waits: true,
            shutdown: shutdown.clone(),
            grace: Instant::now(),
        }
    }

    /// The group by which the topic would be created. Those that brokers create are one without a name.
    pub fn group(&self, topic: &str) -> &str {
        let group = self
            .creation
            .as_ref()
            .and_then(|it| it.for_topic(topic).ok());
        group.map_or("", |it| &it.name)
    }

    /// Each topic is shown to `accept` with its limit, and then set ready. Blocks during an outage.
    pub fn run<T>(
        &mut self,
        mut topics: Vec<NewTopic>,
        channel: &mut Channel<T>,
        mut accept: impl FnMut(&NewTopic, usize, &Channel<T>) -> Result<()>,
    ) -> Result<()> {
        self.grace = Instant::now() + SHUTDOWN_GRACE;
        self.create(&mut topics, channel)?;
        let (mut missing_since, mut last_found) = (None::<Instant>, Instant::now());
        for timeout in cluster::timeouts() {
            let unseen = topics.iter().filter(|it| it.partitions == 0).count();
            let problem = look_up(&mut topics, channel, timeout)?;
            if topics.iter().filter(|it| it.partitions == 0).count() < unseen {
                (missing_since, last_found) = (None, Instant::now());
            }
            // A batch that is overtaken is noticed, at the price of a restart.
            let is_patient = last_found.elapsed() < REQUEST_TIMEOUT;
            let ready = take_ready(&mut topics, is_patient, channel, timeout);
            self.finish(&ready, channel, &mut accept)?;
            if topics.is_empty() {
                break;
            }
            match problem {
                None => missing_since = None,
                Some((topic, code)) => {
                    let error = errors::topic_error(&topic, "Write", code);
                    let missing = missing_since.get_or_insert_with(Instant::now).elapsed();
                    if !is_missing(code) || !self.waits && missing >= REQUEST_TIMEOUT {
                        note_refusal(&error, &topic, channel);
                        return Err(error);
                    } else if self.waits {
                        channel.note_stall(Some(error.with_code(Code::Unavailable)))?;
                    }
                }
            }
            let missing = missing_since.map_or(Duration::ZERO, |since| since.elapsed());
            self.sleep((missing / 8).clamp(POLL_INTERVAL, Duration::from_secs(1)))?;
        }
        Ok(())
    }

    fn create<T>(&mut self, topics: &mut [NewTopic], channel: &mut Channel<T>) -> Result<()> {
        let Some(creation) = self.creation.clone() else {
            return Ok(());
        };
        let mut groups = Vec::new();
        for NewTopic { name, .. } in &*topics {
            let group =
                (creation.for_topic(name)).inspect_err(|it| note_refusal(it, name, channel))?;
            groups.push((
                name.clone(),
                group,
                format!("topic.creation.{}.*", group.name),
            ));
        }
        let specs = Vec::from_iter(
            groups
                .iter()
                .map(|(name, group, source)| TopicSpec::of_group(name, group, source)),
        );
        let ensured = match specs.len() {
            1 => HashMap::new(),
            _ => self.cluster()?.ensure_all(&specs)?,
        };
        for (topic, spec) in topics.iter_mut().zip(&specs) {
            topic.is_new |= match ensured.get(spec.name) {
                Some(was_missing) => *was_missing,
                None => (self.create_one(spec, channel))
                    .inspect_err(|error| note_refusal(error, spec.name, channel))?,
            };
        }
        Ok(())
    }

    fn create_one<T>(&mut self, topic: &TopicSpec<'_>, channel: &mut Channel<T>) -> Result<bool> {
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
        loop {
            let error = match self.cluster().and_then(|it| it.ensure(topic)) {
                Ok(is_new) => return Ok(is_new),
                Err(error) => error,
            };
            let Some(wait) = backoff.next_wait().filter(|_| error.is_transient()) else {
                return Err(error);
            };
            channel.note_stall(Some(error))?;
            self.sleep(wait)?;
        }
    }

    fn finish<T>(
        &mut self,
        topics: &[NewTopic],
        channel: &mut Channel<T>,
        accept: &mut impl FnMut(&NewTopic, usize, &Channel<T>) -> Result<()>,
    ) -> Result<()> {
        if let Some(id) = self
            .transactional_id
            .as_ref()
            .filter(|_| !topics.is_empty())
        {
            let partitions = topics.iter().map(|it| it.partitions().collect()).collect();
            open_topics::check_first_use(channel, id, partitions, &mut || self.check_shutdown())?;
        }
        let limits = self.limits(&names(topics)).unwrap_or_default();
        for topic in topics {
            let limit = limits.get(&topic.name).copied().flatten();
            accept(topic, limit.unwrap_or(NO_KNOWN_LIMIT), channel)?;
            channel.set_ready(topic.id, topic.partitions);
        }
        Ok(())
    }

    /// The size of the largest batch that each topic takes, or `None` if it is missing. Creates no topic.
    pub fn limits(&mut self, topics: &[&str]) -> Result<HashMap<String, Option<usize>>> {
        let mut limits = HashMap::new();
        for topics in topics.chunks(TOPICS_PER_REQUEST) {
            let mut settings = HashMap::new();
            if !self.ignores_settings {
                let cluster = self.cluster()?;
                settings = cluster.setting_of(topics, "max.message.bytes")?;
                self.ignores_settings = cluster.ignores_settings.get();
            }
            for &topic in topics {
                let limit = match settings.remove(topic) {
                    Some(Err(KafkaCode::UnknownTopicOrPartition)) => None,
                    Some(Ok(Some(text))) => Some(text.parse().unwrap_or(NO_KNOWN_LIMIT)),
                    _ => Some(NO_KNOWN_LIMIT),
                };
                limits.insert(topic.to_owned(), limit);
            }
        }
        Ok(limits)
    }

    fn check_shutdown(&self) -> Result<()> {
        match Instant::now() < self.grace {
            true => Ok(()),
            false => self.shutdown.check(),
        }
    }

    fn sleep(&self, time: Duration) -> Result<()> {
        if self.shutdown.sleep(time).is_err() {
            self.check_shutdown()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn cluster(&mut self) -> Result<&Cluster> {
        let mut cluster = match self.cluster.take() {
            Some((cluster, _)) => cluster,
            None => Cluster::connect(&self.admin_properties, &self.shutdown)?,
        };
        cluster.reader.grace = self.grace;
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

/// Asks with the producer's login. Returns a topic that is refused, or else one that is missing.
fn look_up<T>(
    topics: &mut [NewTopic],
    channel: &mut Channel<T>,
    timeout: Duration,
) -> Result<Option<(String, KafkaCode)>> {
    let (states, mut problem) = (channel.fetch_topic_states(&names(topics), timeout)?, None);
    for topic in topics {
        match states.get(&topic.name).copied() {
            Some(Ok(count)) => topic.partitions = count,
            Some(Err(code)) => {
                topic.partitions = 0;
                if is_missing(code) {
                    topic.is_new = true;
                    channel.request_topic(topic.id);
                } else {
                    problem.take_if(|(_, known)| is_missing(*known));
                }
                problem.get_or_insert_with(|| (topic.name.clone(), code));
            }
            None => {}
        }
    }
    Ok(problem)
}

/// A broker gives these answers while it creates the topic, too.
fn is_missing(code: KafkaCode) -> bool {
    matches!(
        code,
        KafkaCode::UnknownTopicOrPartition | KafkaCode::LeaderNotAvailable
    )
}

/// A new partition is in the metadata before its leader takes requests. A first batch that it rejects
/// could be overtaken by the second.
fn take_ready<T>(
    topics: &mut Vec<NewTopic>,
    awaits_leaders: bool,
    channel: &Channel<T>,
    timeout: Duration,
) -> Vec<NewTopic> {
    let new = topics.iter().filter(|it| it.is_new && awaits_leaders);
    let new = Vec::from_iter(new.flat_map(NewTopic::partitions));
    let answers = native::offsets(
        channel.client.client(),
        &Vec::from_iter(&new),
        Bound::End,
        timeout,
    );
    let answered: HashSet<_> = answers.iter().map(|(at, _)| at).collect();
    let silent = new.iter().filter(|at| !answered.contains(at));
    let silent: HashSet<_> = silent.map(|(topic, _)| topic).collect();
    let is_ready = |it: &mut NewTopic| it.partitions > 0 && !silent.contains(&it.name);
    topics.extract_if(.., is_ready).collect()
}

fn names(topics: &[NewTopic]) -> Vec<&str> {
    topics.iter().map(|it| it.name.as_str()).collect()
}

/// While a topic is prepared, an earlier record or the login can fail too.
#[cold]
pub(super) fn note_refusal<T>(error: &Error, topic: &str, channel: &mut Channel<T>) {
    if !channel.is_broken() && error.code() != Code::LoginRefused {
        channel.refused = Some((error.clone(), topic.to_owned()));
    }
}
