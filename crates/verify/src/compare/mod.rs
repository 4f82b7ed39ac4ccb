//! Rounds of reading and judging. The first takes all keys, and each further one the suspects of the last.
//!
//! A round notes where each topic ends, reads the rows, waits for the connector, and reads the
//! topic on to its new end. Rows and records become observations, which are sorted by key and judged.

mod findings;
mod history;
mod judge;
mod observation;
mod observer;
mod plan;
mod rows;
mod slice;
mod sorter;

use std::time::{Duration, Instant};

use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_kafka::TopicReader;
use db2stream_model::{Key, Result, Rows, Shutdown};

pub(crate) use findings::{Findings, Kind};
pub(crate) use judge::Detail;
pub(crate) use observation::{Fact, Observation, Owner, Suspect};
use observer::Observer;
pub use plan::Subject;
pub(crate) use plan::{Plan, Topic, Totals};
use rows::RowReader;
pub(crate) use sorter::{SortedFile, Sorter, corrupt_file, take};

/// For keys that keep changing.
const MAX_ROUNDS: usize = 5;
/// With more suspects than this, and than a tenth of its rows, a table is scanned again.
const MAX_LOOK_UPS: u64 = 10_000;
const LOOK_UP_BATCH: usize = 1024;
const UNREADABLE_TOPIC: &str = "the topic cannot be read";

/// Returns once all that is committed by now is in Kafka. It may end the comparison of topics.
pub(crate) type CatchUp<'c> = &'c mut dyn FnMut(&mut Connection, &mut Plan<'_>) -> Result<()>;

pub(crate) struct Comparison<'a> {
    pub plan: Plan<'a>,
    /// What the last round has left.
    pub suspects: Sorter,
    /// How long it has taken to read the topics and to judge their keys.
    pub topic_time: Duration,
    settings: &'a ConnectorSettings,
    detail: Detail,
    rows: RowReader,
    kafka: TopicReader,
    shutdown: &'a Shutdown,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(
        settings: &'a ConnectorSettings,
        plan: Plan<'a>,
        connection: Connection,
        kafka: TopicReader,
        detail: Detail,
        shutdown: &'a Shutdown,
    ) -> Self {
        Self {
            rows: RowReader::new(connection, settings, shutdown),
            suspects: Sorter::default(),
            topic_time: Duration::ZERO,
            plan,
            settings,
            detail,
            kafka,
            shutdown,
        }
    }

    /// The connector must have caught up just before.
    pub(crate) fn compare(&mut self, catch_up: CatchUp<'_>) -> Result<()> {
        self.round(true, catch_up)?;
        self.check_suspects(catch_up)
    }

    /// A scan is no snapshot, and a topic can be compacted while it is read, so one round proves nothing.
    pub(crate) fn check_suspects(&mut self, catch_up: CatchUp<'_>) -> Result<()> {
        for _ in 1..MAX_ROUNDS {
            let suspects: u64 = self.plan.topics.iter().map(|it| it.findings.total()).sum();
            if suspects == 0 {
                break;
            }
            tracing::info!("Checking {suspects} keys again.");
            self.round(false, catch_up)?;
            if (self.plan.topics.iter()).all(|it| it.findings.count(Kind::Unsettled) == 0) {
                break;
            }
        }
        Ok(())
    }

    fn round(&mut self, is_first: bool, catch_up: CatchUp<'_>) -> Result<()> {
        let mut observations = Sorter::default();
        self.suspects.for_each(|entry| observations.push(entry))?;
        let mut extents = Vec::new();
        for index in 0..self.plan.topics.len() {
            let topic = &mut self.plan.topics[index];
            if !topic.is_compared() || !is_first && topic.findings.total() == 0 {
                continue;
            }
            let extent = self.kafka.extent(&topic.name);
            topic.absorb(extent.map(|it| extents.push((index, it))), UNREADABLE_TOPIC)?;
            if topic.is_compared() && (is_first || !uses_look_ups(&self.plan, index)) {
                let mut observer = Observer::new(&mut self.plan, index, &mut observations);
                observer.scan(&mut self.rows, is_first)?;
            }
        }
        self.look_up_suspects(&mut observations)?;
        if self.plan.topics.iter().any(Topic::is_compared) {
            catch_up(&mut self.rows.connection, &mut self.plan)?;
        }
        let started = Instant::now();
        for (index, before) in extents {
            if !self.plan.topics[index].is_compared() {
                continue;
            }
            let mut observer = Observer::new(&mut self.plan, index, &mut observations);
            let read = observer.read_records(&self.kafka, &before);
            let topic = &mut self.plan.topics[index];
            topic.absorb(read, UNREADABLE_TOPIC)?;
            if !topic.is_compared() {
                // The old reader still has that topic's partitions, and errors, in its queue.
                self.kafka = TopicReader::open(&self.settings.kafka, self.shutdown)?;
            }
        }
        self.suspects = Sorter::default();
        let plan = &mut self.plan;
        self.suspects = judge::judge(plan, observations, self.detail, is_first, self.shutdown)?;
        self.topic_time += started.elapsed();
        Ok(())
    }

    fn look_up_suspects(&mut self, observations: &mut Sorter) -> Result<()> {
        let (plan, reader) = (&mut self.plan, &mut self.rows);
        let mut look_up = |plan: &mut Plan<'_>, topic, keys: Rows| match keys.is_empty() {
            true => Ok(()),
            false => Observer::new(plan, topic, observations).look_up(reader, &keys),
        };
        let (mut index, mut keys) = (0, Rows::default());
        self.suspects.for_each(|entry| {
            let next = Observation::from_bytes(entry)?;
            let Fact::Suspect(Suspect { key: Some(key), .. }) = next.fact else {
                return Ok(());
            };
            if next.topic != index || keys.len() >= LOOK_UP_BATCH {
                look_up(plan, index, std::mem::take(&mut keys))?;
                index = next.topic;
            }
            let topic = &plan.topics[index];
            if topic.is_compared() && uses_look_ups(plan, index) {
                let source = &plan.tables[topic.tables[0].slot];
                // A value that does not fit its column has no row.
                let row =
                    Key::parse(&key).and_then(|it| it.to_row(&source.table, &source.record_key));
                if let Some(row) = row {
                    keys.push_row(row.row(0));
                }
            }
            Ok(())
        })?;
        look_up(plan, index, keys)
    }
}

/// Whether the topic's suspects are read by their keys, and not in another scan of the whole table.
fn uses_look_ups(plan: &Plan<'_>, index: usize) -> bool {
    let topic = &plan.topics[index];
    let are_few = topic.findings.total() <= MAX_LOOK_UPS.max(topic.totals.rows / 10);
    topic.allows_look_ups
        && !topic.findings.needs_scan
        && (are_few || plan.partial_slice(index).is_some())
}
