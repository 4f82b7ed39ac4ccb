//! Rounds of reading and judging. The first takes all keys, and each further one the suspects of the last.

use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_kafka::TopicReader;
use db2stream_model::{Error, Key, Result, Rows, Shutdown};

use crate::Options;
use crate::case::Case;
use crate::evidence::{Evidence, Fact, Origin, Written};
use crate::plan::Plan;
use crate::progress::{Progress, holdup};
use crate::reading::Reading;
use crate::report::{Findings, Kind, Report};
use crate::sorter::Sorter;

/// For keys that keep changing.
const MOST_ROUNDS: usize = 5;
/// With more suspects, a table is scanned again.
const MOST_LOOK_UPS: usize = 10_000;

pub(crate) struct Comparison<'a> {
    pub settings: &'a ConnectorSettings,
    pub shutdown: &'a Shutdown,
    pub plan: Plan,
    pub progress: Progress<'a>,
    options: &'a Options,
    connection: Connection,
    kafka: TopicReader,
    /// What the last round has left, each with its last records.
    suspects: Sorter,
    /// By topic.
    pub findings: Vec<Findings>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn prepare(
        settings: &'a ConnectorSettings,
        options: &'a Options,
        shutdown: &'a Shutdown,
    ) -> Result<Self> {
        let mut connection = Connection::open(&settings.database, shutdown)?;
        let plan = Plan::new(&mut connection, settings, &options.tables)?;
        let kafka = TopicReader::open(&settings.kafka, shutdown)?;
        Ok(Self {
            progress: Progress::new(settings, &kafka, options.patience, shutdown)?,
            findings: vec![Findings::default(); plan.topics.len()],
            suspects: Sorter::default(),
            settings,
            shutdown,
            plan,
            options,
            connection,
            kafka,
        })
    }

    pub(crate) fn compare(&mut self) -> Result<()> {
        self.catch_up()?;
        self.round(true)?;
        self.check_suspects()?;
        for (topic, found) in self.plan.topics.iter_mut().zip(&self.findings) {
            if !topic.is_compared() {
                continue;
            }
            let report = &mut topic.report;
            report.found = found.clone();
            if found.total() > 0 && self.settings.filters.judges_transactions() {
                let note = "What a transaction filter has left out shows as a difference.";
                report.notes.push(note.into());
            }
            if found.count(Kind::Missing) > 0 {
                match &self.kafka.extent(&topic.name)?[..] {
                    [] => report.notes.push("The topic does not exist.".into()),
                    extent if extent.iter().any(|partition| partition.start > 0) => (report.notes)
                        .push("The topic has lost its oldest records; check its retention.".into()),
                    _ => {}
                }
            }
            if let Some(why) = topic
                .keeps_deleted_rows
                .filter(|_| found.count(Kind::Extra) > 0)
            {
                let note = format!("{why}, so extra keys may be intended, and are not repaired.");
                report.notes.push(note);
            }
        }
        Ok(())
    }

    /// A scan is no snapshot, and a topic can be compacted while it is read, so one round proves nothing.
    pub(crate) fn check_suspects(&mut self) -> Result<()> {
        for _ in 1..MOST_ROUNDS {
            let suspects: u64 = self.findings.iter().map(Findings::total).sum();
            if suspects == 0 {
                break;
            }
            tracing::info!("Checking {suspects} keys again.");
            self.round(false)?;
            if (self.findings.iter()).all(|found| found.count(Kind::Unsettled) == 0) {
                break;
            }
        }
        Ok(())
    }

    fn round(&mut self, is_first: bool) -> Result<()> {
        let mut evidence = Sorter::default();
        let look_ups = self.look_ups()?;
        self.suspects.for_each(|entry| evidence.push(entry))?;
        let mut extents = Vec::new();
        for (index, keys) in look_ups.into_iter().enumerate() {
            let mut reading = Reading::new(&mut self.plan, index, &mut evidence);
            if !reading.topic.is_compared() || !is_first && self.findings[index].total() == 0 {
                continue;
            }
            extents.push((index, self.kafka.extent(&reading.topic.name)?));
            let read = match keys.filter(|_| !is_first) {
                Some(keys) => reading.look_up(&mut self.connection, &keys),
                None => {
                    tracing::info!("Reading {}.", reading.topic.report.tables.join(", "));
                    let rows = reading.scan(&mut self.connection);
                    rows.map(|rows| reading.topic.report.rows = rows)
                }
            };
            match read {
                Err(error) if error.is_permanent() => {
                    (reading.topic).give_up(format!("Its rows cannot be read: {error}"));
                }
                read => read?,
            }
        }
        self.catch_up()?;
        for (index, before) in extents {
            let mut reading = Reading::new(&mut self.plan, index, &mut evidence);
            if reading.topic.is_compared() {
                let further = reading.topic.target.checked_sub(1);
                let further = further.map(|target| &self.settings.routing.targets[target].format);
                let prefix = &further.unwrap_or(&self.settings.format).topics.prefix;
                reading.read_records(&self.kafka, &before, prefix)?;
            }
        }
        self.judge(evidence, is_first)
    }

    fn catch_up(&mut self) -> Result<()> {
        let checkpoint = self.progress.catch_up(&mut self.connection)?;
        for topic in &mut self.plan.topics {
            let mut tables = topic.feeds.iter().map(|feed| &self.plan.tables[feed.slot]);
            if let Some(reason) = tables.find_map(|it| holdup(&checkpoint, &it.table.id)) {
                topic.give_up(reason);
            }
        }
        Ok(())
    }

    /// For each topic, the keys of its suspects, or `None` if only a scan finds them all.
    fn look_ups(&mut self) -> Result<Vec<Option<Vec<Rows>>>> {
        let (topics, tables) = (&self.plan.topics, &self.plan.tables);
        let mut room = MOST_LOOK_UPS as u64;
        let mut keys = Vec::new();
        for (topic, found) in topics.iter().zip(&self.findings) {
            let fits = topic.allows_look_ups && found.total() <= room;
            room -= if fits { found.total() } else { 0 };
            keys.push(fits.then(Vec::new));
        }
        for_each_suspect(&mut self.suspects, |topic, _, origin| {
            let source = &tables[topics[topic].feeds[0].slot];
            let row =
                |origin: Origin| Key::parse(&origin.key)?.to_row(&source.table, &source.record_key);
            if let Some(rows) = &mut keys[topic] {
                match origin.and_then(row) {
                    Some(row) => rows.push(row),
                    None => keys[topic] = None,
                }
            }
            Ok(())
        })?;
        Ok(keys)
    }

    fn judge(&mut self, mut evidence: Sorter, is_first: bool) -> Result<()> {
        self.suspects = Sorter::default();
        self.findings.fill(Findings::default());
        let (mut topic, mut key, mut case) = (None, String::new(), Case::default());
        evidence.for_each(|entry| {
            let next = decode(entry)?;
            if (topic, key.as_str()) != (Some(next.topic), next.key) {
                if let Some(topic) = topic.replace(next.topic) {
                    self.close(topic, &key, std::mem::take(&mut case), is_first)?;
                }
                next.key.clone_into(&mut key);
            }
            case.add(next.fact);
            Ok(())
        })?;
        topic.map_or(Ok(()), |topic| self.close(topic, &key, case, is_first))
    }

    fn close(&mut self, topic: usize, key: &str, mut case: Case, is_first: bool) -> Result<()> {
        self.shutdown.check()?;
        if !(is_first || case.is_suspect) || !self.plan.topics[topic].is_compared() {
            return Ok(());
        }
        let Some(kind) = case.verdict() else {
            self.plan.topics[topic].report.in_flight += u64::from(is_first && case.has_changed);
            return Ok(());
        };
        self.findings[topic].add(kind, key, self.options.most_listed);
        let origin = match case.origin.take() {
            _ if case.rows == 0 && case.is_foreign() => None,
            // The key may have gone on to another table.
            Some(origin) if case.rows > 0 || self.plan.topics[topic].feeds.len() == 1 => {
                Some(origin)
            }
            _ if case.rows == 0 => self.plan.origin(topic, key),
            _ => None,
        };
        let settled = |record| Written {
            is_recent: false,
            ..record
        };
        let records = case.last.into_iter().map(settled).map(Fact::Record);
        for fact in records.chain([Fact::Suspect(kind, origin)]) {
            (self.suspects).push(&Evidence { topic, key, fact }.to_bytes())?;
        }
        Ok(())
    }

    /// Lends the suspects to a caller that needs the rest of the comparison too.
    pub(crate) fn with_suspects<T>(&mut self, work: impl FnOnce(&mut Self, &mut Sorter) -> T) -> T {
        let mut suspects = std::mem::take(&mut self.suspects);
        let outcome = work(self, &mut suspects);
        self.suspects = suspects;
        outcome
    }

    pub(crate) fn into_report(self) -> Report {
        let compared = self.plan.topics.into_iter().map(|topic| {
            let mut report = topic.report;
            if let count @ 1.. = report.records_without_key {
                (report.doubts).push(format!("{count} records have no key that can be read."));
            }
            report
        });
        Report {
            connector: self.settings.name.clone(),
            topics: compared.chain(self.plan.left_out).collect(),
        }
    }
}

/// Hands on each suspect's topic, kind and origin.
pub(crate) fn for_each_suspect(
    suspects: &mut Sorter,
    mut take: impl FnMut(usize, Kind, Option<Origin>) -> Result<()>,
) -> Result<()> {
    suspects.for_each(|entry| match decode(entry)? {
        Evidence {
            topic,
            fact: Fact::Suspect(kind, origin),
            ..
        } => take(topic, kind, origin),
        _ => Ok(()),
    })
}

fn decode(entry: &[u8]) -> Result<Evidence<'_>> {
    Evidence::from_bytes(entry).ok_or_else(|| {
        Error::transient(
            "a temporary file does not hold what was written to it",
            "Check the disk behind TMPDIR.",
        )
    })
}
