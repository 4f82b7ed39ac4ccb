//! Which tables feed which topics.

use std::collections::BTreeMap;

use db2stream_capture::{Capture, Hold, OnGap};
use db2stream_config::transforms::{Transform, TransformKind};
use db2stream_config::{ConnectorSettings, FormatSettings, PatternList};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Error, Key, Lsn, NullSink, Position, Result, Table, TableId};

use crate::datum::Datum;
use crate::evidence::Origin;
use crate::inverse::Inverse;
use crate::lens::Lens;
use crate::report::TopicReport;
use crate::shape::{Probe, Shape};

pub(crate) struct Plan {
    /// By slot.
    pub tables: Vec<SourceTable>,
    /// By target.
    pub lenses: Vec<Lens>,
    pub topics: Vec<Topic>,
    /// The tables for which no topic can be compared.
    pub left_out: Vec<TopicReport>,
    /// The first signal table that is being captured.
    pub signal_table: Option<Table>,
}

pub(crate) struct Topic {
    pub name: String,
    /// At least one. All have the same target.
    pub feeds: Vec<Feed>,
    pub target: usize,
    pub shape: Shape,
    /// Whether a row can be found by the key of its records, through an index.
    pub allows_look_ups: bool,
    /// Why a deleted row may stay in the topic on purpose.
    pub keeps_deleted_rows: Option<&'static str>,
    /// For each partition, the offset up to which it has been read.
    pub read_to: Vec<i64>,
    pub report: TopicReport,
}

pub(crate) struct Feed {
    pub slot: usize,
    inverse: Option<Inverse>,
}

impl Plan {
    pub(crate) fn new(
        connection: &mut Connection,
        settings: &ConnectorSettings,
        wanted: &PatternList,
    ) -> Result<Self> {
        let start = Position::AfterCommit(Lsn::ZERO);
        let mut capture = Capture::begin(settings, OnGap::Stop, start);
        let faulty = look_around(&mut capture, connection)?;
        let is_signal_table =
            |source: &SourceTable| settings.tables.is_signal_table(&source.table.id);
        let signal_table = (capture.tables())
            .find(|&(slot, source)| is_signal_table(source) && capture.is_capturing(slot));
        let mut plan = Self {
            tables: capture.tables().map(|(_, source)| source.clone()).collect(),
            lenses: Vec::new(),
            topics: Vec::new(),
            left_out: Vec::new(),
            signal_table: signal_table.map(|(_, source)| source.table.clone()),
        };
        let further = settings.routing.targets.iter();
        let further = further.map(|target| (&target.format, Some(&target.tables)));
        let mut topics = BTreeMap::new();
        for (format, tables) in [(&settings.format, None)].into_iter().chain(further) {
            plan.lenses
                .push(Lens::new(format, &settings.database.name)?);
            for (slot, source) in capture.tables().filter(|(_, it)| !is_signal_table(it)) {
                let name = source.table.id.to_string();
                if faulty.contains_key(&source.table.id)
                    || !tables.map_or(Ok(true), |tables| tables.matches(&name))?
                {
                    continue;
                }
                match plan.add(&mut topics, settings, format, slot) {
                    Ok(Some(topic)) if !capture.is_capturing(slot) => (topic.report.notes)
                        .push(format!("Changes of {name} are not being captured.")),
                    Ok(_) => {}
                    Err(error) if !error.is_permanent() => return Err(error),
                    Err(error) => plan.leave_out(name, &error),
                }
            }
        }
        plan.topics.extend(topics.into_values());
        for (id, error) in &faulty {
            plan.leave_out(id.to_string(), error);
            let is_router = |it: &Transform| {
                matches!(
                    it.kind,
                    TransformKind::RegexRouter(_) | TransformKind::LogicalRouter(_)
                )
            };
            let has_router = settings.format.transforms.iter().any(is_router);
            // Its keys would pass for extra ones.
            for topic in (plan.topics.iter_mut()).filter(|topic| has_router || topic.target > 0) {
                topic.give_up(format!(
                    "It may also be the topic of {id}, which cannot be read."
                ));
            }
        }
        plan.narrow(wanted)?;
        Ok(plan)
    }

    fn leave_out(&mut self, table: String, error: &Error) {
        self.left_out.push(TopicReport {
            doubts: vec![format!("The table cannot be compared: {error}")],
            tables: vec![table],
            ..TopicReport::default()
        });
    }

    /// Adds a table under the last lens. `None` if its rows go to no topic.
    fn add<'t>(
        &mut self,
        topics: &'t mut BTreeMap<String, Topic>,
        settings: &ConnectorSettings,
        format: &FormatSettings,
        slot: usize,
    ) -> Result<Option<&'t mut Topic>> {
        let has = |is: fn(&TransformKind) -> bool| format.transforms.iter().any(|it| is(&it.kind));
        if has(|kind| matches!(kind, TransformKind::Unwrap(it) if it.route_by_field.is_some())) {
            return Err(Error::permanent(
                "under route.by.field its topics are not known",
                "",
            ));
        }
        let target = self.lenses.len() - 1;
        let (source, lens) = (&self.tables[slot], &mut self.lenses[target]);
        lens.define(slot, source)?;
        let Some(probe) = Probe::of(lens, slot, &source.table)? else {
            return Ok(None);
        };
        let inverse = Inverse::of(lens, slot, source)?;
        let topic = topics.entry(probe.topic.clone()).or_insert_with(|| Topic {
            name: probe.topic.clone(),
            feeds: Vec::new(),
            target,
            shape: Shape::default(),
            allows_look_ups: false,
            keeps_deleted_rows: None,
            read_to: Vec::new(),
            report: TopicReport {
                topic: Some(probe.topic),
                ..TopicReport::default()
            },
        });
        if topic.target != target {
            topic.give_up("Several targets write to it, each in a format of its own.".into());
            return Ok(None);
        }
        topic.allows_look_ups = topic.feeds.is_empty()
            && source.table.is_unique(&source.record_key)
            && !has(|kind| matches!(kind, TransformKind::ValueToKey { .. }));
        let filters = &settings.filters;
        if !probe.shows_deletes {
            topic.keeps_deleted_rows = Some("The settings give a delete no record in this topic");
        } else if filters.skips_rejected || filters.has_lists() && filters.operations.delete {
            topic.keeps_deleted_rows = Some("A transaction filter leaves some deletes out");
        }
        topic.shape.join(probe.shape);
        topic.feeds.push(Feed { slot, inverse });
        topic.report.tables.push(source.table.id.to_string());
        Ok(Some(topic))
    }

    /// A topic stays with all its tables, or their keys would pass for extra ones.
    fn narrow(&mut self, wanted: &PatternList) -> Result<()> {
        let reports = (self.topics.iter().map(|topic| &topic.report)).chain(&self.left_out);
        let mut names: Vec<_> = reports.flat_map(|it| it.tables.clone()).collect();
        let flaw = match wanted.unmatched(&names)?.first() {
            Some(pattern) => Some(format!("no captured table matches {pattern:?}")),
            None => names.is_empty().then(|| "no table is captured".into()),
        };
        if let Some(flaw) = flaw {
            let remedy = "Patterns must match the whole of SCHEMA.TABLE. Check the include and exclude lists.";
            return Err(Error::permanent(flaw, remedy));
        }
        if !wanted.0.is_empty() {
            let matches = names.iter().map(|name| wanted.matches(name));
            let mut matches = matches.collect::<Result<Vec<_>>>()?.into_iter();
            names.retain(|_| matches.next() == Some(true));
            let is_wanted =
                |report: &TopicReport| report.tables.iter().any(|it| names.contains(it));
            self.topics.retain(|topic| is_wanted(&topic.report));
            self.left_out.retain(is_wanted);
        }
        Ok(())
    }

    /// The row that a key of the topic would be of. `None` unless that is certain.
    pub(crate) fn origin(&mut self, topic: usize, key: &str) -> Option<Origin> {
        let (topic, key) = (&self.topics[topic], Datum::from_json(key.as_bytes())?);
        let lens = &mut self.lenses[topic.target];
        let mut origins = (0..).zip(&topic.feeds).filter_map(|(index, feed)| {
            let inverse = feed.inverse.as_ref()?;
            let key: Key = inverse.apply(lens, feed.slot, &self.tables[feed.slot], &key)?;
            Some(Origin {
                feed: index,
                key: key.to_string(),
            })
        });
        origins.next().filter(|_| origins.next().is_none())
    }
}

impl Topic {
    pub(crate) fn is_compared(&self) -> bool {
        !self.report.is_given_up
    }

    pub(crate) fn give_up(&mut self, reason: String) {
        if !std::mem::replace(&mut self.report.is_given_up, true) {
            self.report.doubts.push(reason);
        }
    }
}

/// Loads the captured tables, and returns those that cannot be loaded.
fn look_around(
    capture: &mut Capture,
    connection: &mut Connection,
) -> Result<BTreeMap<TableId, Error>> {
    let mut faulty = BTreeMap::new();
    while let Err(error) = capture.look_around(connection, &mut NullSink) {
        let Some(id) = error
            .table()
            .filter(|id| !faulty.contains_key(*id))
            .cloned()
        else {
            return Err(error);
        };
        let hold = Hold {
            cause: error.to_string(),
            misses_snapshot: false,
        };
        capture.hold(&id, hold);
        faulty.insert(id, error);
    }
    Ok(faulty)
}
