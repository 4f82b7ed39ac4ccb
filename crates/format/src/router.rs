//! Sends each change to its table's own topic and to the further targets that want it.
//!
//! Every target has a [`Formatter`]. Only the first, that of the tables' own topics, writes the
//! records that are not about a row, and counts events for transaction metadata.

use std::collections::{BTreeSet, HashMap};

use db2stream_config::{ConnectorSettings, FormatSettings, PatternList};
use db2stream_model::{Change, Error, RecordSink, Result, Row, Table, TableId, Targets};

use crate::privacy::refuse_in_target;
use crate::table_topics::TableTopics;
use crate::{Counters, Formatter, Registries};

pub struct Router {
    /// By target number.
    targets: Vec<Target>,
    /// For each slot, the targets that name its table.
    wanted: Vec<Targets>,
    /// Who writes to each topic. It is empty if there is only one who could.
    writers: HashMap<String, Writer>,
    patterns_checked: bool,
}

struct Target {
    name: String,
    tables: PatternList,
    omitted_transforms: Vec<String>,
    formatter: Formatter,
    topics: TableTopics,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Target(usize),
    DeadLetters,
}

impl Router {
    /// `registries` is called for each target, with its converters.
    pub fn new(
        settings: &ConnectorSettings,
        mut registries: impl FnMut(&FormatSettings) -> Result<Registries>,
    ) -> Result<Self> {
        let (routing, database) = (&settings.routing, &settings.database.name);
        let mut own = Formatter::new(&settings.format, database, registries(&settings.format)?)?;
        own.set_dead_letter_topic(routing.dead_letter_topic.as_deref());
        let mut targets = Vec::new();
        for target in &routing.targets {
            targets.push(Target {
                name: target.name.clone(),
                tables: target.tables.clone(),
                omitted_transforms: target.omitted_transforms.clone(),
                formatter: own.for_target(target, registries(&target.format)?)?,
                topics: TableTopics::default(),
            });
        }
        let own = Target {
            name: String::new(),
            tables: PatternList::default(),
            omitted_transforms: Vec::new(),
            formatter: own,
            topics: TableTopics::default(),
        };
        targets.insert(0, own);
        let mut router = Self {
            targets,
            wanted: Vec::new(),
            writers: HashMap::new(),
            patterns_checked: false,
        };
        if !routing.targets.is_empty() || routing.dead_letter_topic.is_some() {
            let reserved =
                reserved_topics(settings).map(|topic| (topic.clone(), Writer::Target(0)));
            router.writers.extend(reserved);
        }
        if let Some(topic) = &routing.dead_letter_topic {
            router.claim(topic, Writer::DeadLetters)?;
        }
        Ok(router)
    }

    /// The formatter of the tables' own topics, for the records that go out once.
    pub fn own(&mut self) -> &mut Formatter {
        &mut self.targets[0].formatter
    }

    /// As [`Formatter::define_table`], for each target that names the table.
    pub fn define_table(&mut self, slot: usize, table: &Table, key: &[usize]) -> Result<()> {
        let (name, mut wanted) = (table.id.to_string(), 0);
        let is_signal_table = self.own().settings().filter.is_signal_table(&table.id);
        for number in 0..self.targets.len() {
            if number == 0 || (!is_signal_table && self.targets[number].tables.matches(&name)?) {
                let defined = self.define_for(number, slot, table, key);
                defined.map_err(|error| self.naming(number, error).of_table(&table.id))?;
                wanted |= 1 << number;
            }
        }
        if self.wanted.len() <= slot {
            self.wanted.resize(slot + 1, Targets(1));
        }
        self.wanted[slot] = Targets(wanted);
        Ok(())
    }

    /// Finds a collision before either side has written, unless the topic depends on the row.
    fn define_for(
        &mut self,
        number: usize,
        slot: usize,
        table: &Table,
        key: &[usize],
    ) -> Result<()> {
        (self.targets[number].formatter).define_table(slot, table, key)?;
        let [own, target] = [0, number].map(|it| self.targets[it].formatter.records(slot));
        if let Some((own, target)) = own.zip(target).filter(|_| number > 0) {
            refuse_in_target(own, target, &self.targets[number].omitted_transforms)?;
        }
        let Target {
            formatter, topics, ..
        } = &mut self.targets[number];
        let Some(topic) = formatter.usual_topic(slot) else {
            return Ok(());
        };
        let routed = topic.routed.clone();
        topics.add(topic, formatter.settings().filter.allows_key_collisions)?;
        match routed.filter(|_| !self.writers.is_empty()) {
            Some(topic) => self.claim(&topic, Writer::Target(number)),
            None => Ok(()),
        }
    }

    /// Names the topics of a defined table that do not depend on its rows, ahead of its first record.
    pub fn introduce_table(&mut self, slot: usize, table: &TableId, sink: &mut impl RecordSink) {
        for number in numbers(self.wanted.get(slot).map_or(1, |wanted| wanted.0)) {
            let usual = self.targets[number].formatter.usual_topic(slot);
            if let Some(topic) = usual.and_then(|it| it.routed) {
                sink.introduce(&topic, table, number);
            }
        }
    }

    /// As [`Formatter::write`]. An error in encoding for one target sends the change to none.
    #[inline]
    pub fn write(&mut self, change: &Change<Row<'_>>, sink: &mut impl RecordSink) -> Result<()> {
        if !self.patterns_checked {
            self.warn_of_idle_patterns()?;
        }
        let wanted = self.wanted.get(change.table).map_or(1, |wanted| wanted.0);
        let chosen = wanted & change.targets.0;
        for number in numbers(chosen) {
            let formatter = &mut self.targets[number].formatter;
            if let Err(error) = formatter.prepare(change) {
                return Err(self.naming(number, error));
            }
            if let Some((table, topics)) = formatter.take_new_topics(change.table) {
                self.claim_new_topics(number, &table, &topics, sink)?;
            }
        }
        for number in numbers(chosen) {
            self.targets[number].formatter.send(change, sink)?;
        }
        Ok(())
    }

    #[cold]
    fn claim_new_topics(
        &mut self,
        number: usize,
        table: &TableId,
        topics: &[String],
        sink: &mut impl RecordSink,
    ) -> Result<()> {
        for topic in topics {
            if !self.writers.is_empty() {
                (self.claim(topic, Writer::Target(number)))
                    .map_err(|error| error.of_table(table))?;
            }
            sink.introduce(topic, table, number);
        }
        Ok(())
    }

    /// Two writers' records for one key would overwrite and delete each other.
    fn claim(&mut self, topic: &str, writer: Writer) -> Result<()> {
        let first = *self.writers.entry(topic.to_owned()).or_insert(writer);
        if first == writer {
            return Ok(());
        }
        let [first, second] = [first, writer].map(|writer| match writer {
            Writer::Target(0) => "the connector itself".to_owned(),
            Writer::Target(number) => format!("target {}", self.targets[number].name),
            Writer::DeadLetters => "dead.letter.topic".to_owned(),
        });
        Err(Error::permanent(
            format!("{first} and {second} would both use topic {topic}"),
            "Give each a topic of its own. A target without transforms of its own has the \
             connector's, and so its routers too.",
        ))
    }

    #[cold]
    fn naming(&self, number: usize, error: Error) -> Error {
        match number {
            0 => error,
            _ => error.context(format_args!("target {}", self.targets[number].name)),
        }
    }

    /// Called at the first change, by when all tables of the start are defined.
    #[cold]
    fn warn_of_idle_patterns(&mut self) -> Result<()> {
        self.patterns_checked = true;
        for target in &self.targets[1..] {
            let tables: Vec<_> = (target.formatter.tables())
                .map(|it| it.id.to_string())
                .collect();
            for pattern in target.tables.unmatched(&tables)? {
                tracing::warn!(
                    "The pattern `{pattern}` of targets.{}.table.include.list matches no captured table.",
                    target.name
                );
            }
            if let (Some(topic), [first, second, ..]) =
                (&target.formatter.settings().topics.only_topic, &tables[..])
            {
                tracing::warn!(
                    "Target {} sends {first} and {second} to the one topic {topic}, where equal keys replace each other if it is compacted.",
                    target.name
                );
            }
        }
        Ok(())
    }

    /// Compiles a table's records for every target without a row, and so consults the registries.
    /// Returns each topic that is known beforehand, and whether its records have a key.
    pub fn dry_run(&mut self, slot: usize) -> Result<Vec<(String, bool)>> {
        let mut topics = Vec::new();
        for number in numbers(self.wanted.get(slot).map_or(1, |wanted| wanted.0)) {
            let rehearsed = self.targets[number].formatter.dry_run(slot);
            topics.extend(rehearsed.map_err(|error| self.naming(number, error))?);
        }
        Ok(topics)
    }

    /// Each key and pattern that should hide or choose columns, and matches none of a defined table.
    pub fn unmatched_column_patterns(&self) -> Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for target in &self.targets {
            all.extend(target.formatter.unmatched_column_patterns()?);
        }
        Ok(all)
    }

    /// The key columns of defined tables that a mode or a transform can round.
    pub fn rounded_key_columns(&self) -> BTreeSet<String> {
        let formatters = self.targets.iter().map(|target| &target.formatter);
        formatters
            .flat_map(Formatter::rounded_key_columns)
            .collect()
    }

    /// The sums over all targets.
    pub fn counters(&self) -> Counters {
        let each = self
            .targets
            .iter()
            .map(|target| target.formatter.counters());
        each.fold(Counters::default(), Counters::plus)
    }
}

/// The numbers of the bits that are set, lowest first.
#[inline]
fn numbers(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let number = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(number)
    })
}

fn reserved_topics(settings: &ConnectorSettings) -> impl Iterator<Item = &String> {
    let topics = &settings.format.topics;
    let history = match &settings.history {
        Some(db2stream_config::HistorySettings::Kafka { topic, .. }) => Some(topic),
        _ => None,
    };
    [
        &topics.prefix,
        &topics.heartbeat,
        &topics.transaction,
        &settings.kafka.offsets.topic,
    ]
    .into_iter()
    .chain(history)
    .chain(&settings.notifications.topic)
    .chain(settings.signals.topic.as_ref().map(|signals| &signals.name))
}
