//! A librdkafka producer, or several, with one ledger, polled by the thread that sends.

mod backlog;
mod blocks;
mod clients;
mod queue;
pub(crate) mod size;

use std::time::{Duration, Instant};

use db2stream_model::{Error, Record, Result, Shutdown};
use db2stream_state::format::manifest::Ranges;
use rdkafka::error::RDKafkaErrorCode as KafkaCode;
use rdkafka::producer::Producer as _;

use crate::cluster::{self, TopicStates};
use crate::ledger::Ledger;
use crate::observer::Observer;
use crate::properties::{BufferLimit, Properties, QueueLimits};
use crate::stall::Stall;
use crate::{errors, native};
use backlog::Backlog;
pub(crate) use backlog::TopicId;
use clients::{FurtherClients, RecordClient};
pub(crate) use queue::Gate;

/// After one record fails, librdkafka reports those behind it, and may do so first.
const FIRST_CAUSE_TIMEOUT: Duration = Duration::from_secs(1);

/// What has gone through a producer since it was made.
#[derive(Clone, Debug)]
pub struct Flow {
    pub records: u64,
    /// Their keys and values.
    pub bytes: u64,
    /// How many of the oldest records are acknowledged.
    pub acknowledged: u64,
    pub queued_records: u64,
    /// An estimate, from the size of recent records.
    pub queued_bytes: u64,
    /// In bytes. It is larger while many partitions are being written.
    pub capacity: u64,
    /// The time spent waiting for room in the queue.
    pub waited: Duration,
    /// Why Kafka does not answer, once that has lasted long enough to be logged.
    pub silence: Option<Error>,
}

pub(crate) type Watcher = Box<dyn FnMut(Flow) + Send>;

/// Sends records in order and tells which checkpoint of type `T` they have made safe.
pub(crate) struct Channel<T> {
    /// Dropped first, so that its handles are closed before the client.
    backlog: Backlog,
    pub client: RecordClient,
    further: FurtherClients,
    limits: QueueLimits,
    /// For the backlog and librdkafka's queue together. With none, no record waits in the backlog.
    pub buffer: BufferLimit,
    pub gate: Option<Gate>,
    /// More records follow at once, because a backlog is being read.
    pub expects_more: bool,
    /// The records that were dropped from the backlog.
    discarded: u64,
    servers: String,
    pub ledger: Ledger<T>,
    progress: u64,
    stall: Stall,
    /// What the stall is known to be about.
    stall_cause: Option<Error>,
    /// Set when acknowledgements that are still missing will never come.
    broken: Option<Error>,
    /// Keeps an outage out of the log, because another channel reports it.
    pub quiet: bool,
    warned: bool,
    /// Called whenever acknowledgements are taken, and so during an outage too.
    pub watcher: Option<Watcher>,
    pub records_sent: u64,
    bytes_sent: u64,
    /// Both counts when nothing was last outstanding.
    sent_when_settled: (u64, u64),
    pub waited: Duration,
    /// The last error that concerns just one topic, and that topic.
    pub refused: Option<(Error, String)>,
}

impl<T> Channel<T> {
    pub fn connect(properties: &Properties) -> Result<Self> {
        let ledger = Ledger::new();
        Ok(Self {
            client: properties.create(Observer::counting(
                ledger.acknowledgements(),
                properties.is_transactional(),
            ))?,
            further: FurtherClients::new(properties),
            backlog: Backlog::default(),
            limits: properties.queue_limits(),
            buffer: BufferLimit::default(),
            gate: None,
            expects_more: false,
            discarded: 0,
            servers: properties.servers().to_owned(),
            ledger,
            progress: 0,
            stall: Stall::default(),
            stall_cause: None,
            broken: None,
            quiet: false,
            warned: false,
            watcher: None,
            records_sent: 0,
            bytes_sent: 0,
            sent_when_settled: (0, 0),
            waited: Duration::ZERO,
            refused: None,
        })
    }

    /// Queues the record, waiting for room for as long as `may_wait` allows.
    pub fn put(
        &mut self,
        record: &Record<'_>,
        mut may_wait: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        while !self.offer(record)? {
            may_wait()?;
            self.wait()?;
        }
        Ok(())
    }

    /// Waits until all is acknowledged, for as long as `may_wait` allows.
    pub fn settle(&mut self, mut may_wait: impl FnMut() -> Result<()>) -> Result<()> {
        self.serve()?;
        while !self.ledger.is_settled() {
            may_wait()?;
            self.wait()?;
        }
        Ok(())
    }

    /// Spares the last few records the wait for `linger.ms`.
    pub fn hurry(&mut self) -> Result<()> {
        for _ in 0..20 {
            self.serve()?;
            if self.ledger.is_settled() {
                break;
            }
            self.clients().for_each(|it| native::flush(it.client()));
        }
        Ok(())
    }

    /// Drops what is queued, and waits until `deadline` for the answers to what is on its way.
    pub fn abandon(&mut self, deadline: Instant) {
        while self.has_unanswered() || self.backlog.records > 0 {
            self.purge();
            self.poll(Duration::from_millis(5));
            if Instant::now() >= deadline {
                break;
            }
        }
    }

    /// The acknowledged records of the present transaction.
    pub fn written(&self) -> Ranges {
        let written = self.observer().written();
        written.map_or_else(Ranges::new, |mut it| it.ranges().clone())
    }

    pub fn take_written(&mut self) -> Ranges {
        let written = self.observer().written();
        written.map_or_else(Ranges::new, |mut it| std::mem::take(&mut *it).into_ranges())
    }

    /// About what [`written`](Self::written) will take in the offset, but for librdkafka's queue.
    pub fn written_bytes(&self) -> usize {
        self.observer().written().map_or(0, |it| it.bytes) + self.backlog.listed_bytes
    }

    /// Takes the acknowledgements that have come, without waiting.
    pub fn serve(&mut self) -> Result<()> {
        self.take_events();
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        if self.observer().rejection().is_some() || self.observer().is_fatal() {
            return Err(self.fail(None));
        }
        self.pass_on()?;
        let progress = self.ledger.progress();
        let is_only_held = self.backlog.has_next() && !self.awaits_kafka();
        if std::mem::replace(&mut self.progress, progress) != progress || is_only_held {
            self.note_answer();
        }
        if self.ledger.is_settled() {
            self.sent_when_settled = (self.records_sent, self.bytes_sent);
        }
        if !self.awaits_kafka() {
            self.report_flow();
            return Ok(());
        }
        self.note_stall(None)
    }

    fn report_flow(&mut self) {
        if self.watcher.is_none() {
            return;
        }
        let queued_records = self.ledger.unacknowledged();
        let (records, bytes) = self.sent_when_settled;
        let usual_size = (self.bytes_sent - bytes) / (self.records_sent - records).max(1);
        let flow = Flow {
            records: self.records_sent,
            bytes: self.bytes_sent,
            acknowledged: self.ledger.progress(),
            queued_records,
            queued_bytes: queued_records * usual_size,
            capacity: match self.wanted_records().is_some() || self.backlog.records > 0 {
                true => self.buffer_bytes() as u64,
                false => self.limits.bytes,
            },
            waited: self.waited,
            silence: self.warned.then(|| self.stall_reason()),
        };
        if let Some(watcher) = &mut self.watcher {
            watcher(flow);
        }
    }

    /// Takes acknowledgements as they come for a moment: short while they flow, longer in an outage.
    pub fn wait(&mut self) -> Result<()> {
        let stalled = self.stall.duration(Instant::now());
        self.client
            .poll((stalled / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
        // No record comes while its sender waits.
        let expects_more = std::mem::take(&mut self.expects_more);
        let served = self.serve();
        self.expects_more = expects_more;
        served
    }

    /// Asks for topics that have records. The answer is empty if Kafka gives none in time.
    pub fn fetch_topic_states(
        &mut self,
        topics: &[&str],
        timeout: Duration,
    ) -> Result<TopicStates> {
        let states = cluster::topic_states(self.client.client(), topics, timeout);
        self.serve()?;
        if states.is_empty() {
            self.note_stall(None)?;
        } else if states.values().all(Result::is_ok) && !self.awaits_kafka() {
            self.note_answer();
        }
        Ok(states)
    }

    fn awaits_kafka(&self) -> bool {
        self.in_client() > 0 || self.backlog.has_next() && !self.holds_back()
    }

    /// Kafka has not answered what is waited for. Warns when that is due, and fails if by then
    /// Kafka has refused the login.
    pub fn note_stall(&mut self, reason: Option<Error>) -> Result<()> {
        self.stall_cause.clone_from(&reason);
        self.report_flow();
        let now = Instant::now();
        if !self.stall.goes_on(now) {
            return Ok(());
        }
        // The first client can be answered while a further one is refused its login.
        let refusal = (self.further.observers()).find_map(Observer::refusal);
        let reason = refusal.or(reason).unwrap_or_else(|| self.stall_reason());
        if reason.is_permanent() {
            return Err(self.fail(Some(reason)));
        }
        if !self.quiet {
            self.warned = true;
            let seconds = self.stall.duration(now).as_secs();
            tracing::warn!(
                "Waiting for Kafka for {seconds} s, and nothing is lost meanwhile: {reason}"
            );
        }
        Ok(())
    }

    pub fn note_answer(&mut self) {
        self.observer().clear_connection_error();
        let answered = self.further.observers().filter(|it| it.take_delivered());
        answered.for_each(Observer::clear_connection_error);
        self.stall_cause = None;
        if let Some(lasted) = self.stall.end(Instant::now())
            && std::mem::take(&mut self.warned)
        {
            tracing::info!(
                "Kafka at {} is back after {} s.",
                self.servers,
                lasted.as_secs()
            );
        }
    }

    pub fn stall_reason(&self) -> Error {
        let mut observers = std::iter::once(self.observer()).chain(self.further.observers());
        if let Some(observer) = observers.find(|it| it.has_connection_error()) {
            return observer.unreachable(&self.servers);
        }
        if let Some(cause) = &self.stall_cause {
            return cause.clone();
        }
        Error::transient(
            format!(
                "Kafka at {} does not acknowledge what it is sent",
                self.servers
            ),
            "Check that the brokers respond, and that every partition has a leader and at least \
             min.insync.replicas replicas in sync.",
        )
    }

    /// Whether an outage has been logged and is not over.
    pub fn has_warned(&self) -> bool {
        self.warned
    }

    pub fn is_broken(&self) -> bool {
        self.broken.is_some()
    }

    /// Whether waiting for more acknowledgements is pointless.
    pub fn is_finished(&self) -> bool {
        self.broken.is_some() || self.ledger.unacknowledged() == self.discarded
    }

    /// Drops what is queued, so that nothing overtakes a record that failed, and finds the cause.
    fn fail(&mut self, known: Option<Error>) -> Error {
        if let Some(error) = &self.broken {
            return error.clone();
        }
        self.purge();
        let error = known.unwrap_or_else(|| self.first_cause());
        self.take_events();
        self.broken.insert(error).clone()
    }

    fn first_cause(&mut self) -> Error {
        let deadline = Instant::now() + FIRST_CAUSE_TIMEOUT;
        loop {
            let rejection = self.observer().rejection();
            if let Some(first) = rejection.filter(|it| !errors::is_consequence(it.code)) {
                return self.note_refusal(first.to_error(), &first.topic, first.code);
            }
            if self.has_unanswered() && Instant::now() < deadline {
                self.poll(Duration::from_millis(1));
                continue;
            }
            return match self.clients().find_map(|it| it.client().fatal_error()) {
                Some((KafkaCode::ClusterAuthorizationFailed, _)) => errors::not_idempotent(),
                fatal => Error::transient(
                    format!(
                        "the Kafka producer cannot go on: {}",
                        fatal.map_or("its records were dropped".into(), |(_, reason)| reason)
                    ),
                    "A new producer continues from the stored offset.",
                ),
            };
        }
    }

    pub fn take_events(&mut self) {
        self.clients().for_each(drain);
        self.ledger.settle();
    }

    /// Waits for an event of the first client, and takes what the others have had meanwhile.
    fn poll(&self, timeout: Duration) {
        self.client.poll(timeout);
        self.further.clients.iter().for_each(drain);
    }

    fn has_unanswered(&self) -> bool {
        self.clients().any(|it| it.in_flight_count() > 0)
    }

    fn clients(&self) -> impl Iterator<Item = &RecordClient> {
        std::iter::once(&self.client).chain(&self.further.clients)
    }

    fn observer(&self) -> &Observer {
        self.client.client().context()
    }
}

fn drain(client: &RecordClient) {
    (client.client().context()).drain(|| client.poll(Duration::ZERO));
}

/// A `may_wait` that allows waiting for `timeout`, or until a shutdown.
pub(crate) fn within(
    timeout: Duration,
    topic: &str,
    shutdown: &Shutdown,
) -> impl Fn() -> Result<()> {
    let deadline = Instant::now() + timeout;
    move || {
        shutdown.check()?;
        if Instant::now() < deadline {
            return Ok(());
        }
        Err(Error::transient(
            format!("Kafka did not acknowledge a record for topic {topic} in time"),
            "Check the brokers.",
        ))
    }
}
