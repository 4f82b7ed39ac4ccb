//! The `verify` command, which runs beside the connector and knows it only by its stored offset.

mod channel;
mod progress;
mod repair;
mod report;
mod tables;

use std::time::Duration;

use db2stream_config::{ConnectorSettings, PatternList};
use db2stream_db2::Connection;
use db2stream_kafka::TopicReader;
use db2stream_model::{Error, Result, Shutdown};

use self::channel::Channel;
use self::progress::Progress;
use self::repair::Repair;
pub use self::report::Report;
use self::report::TopicReport;
use self::tables::CapturedTables;
use crate::compare::{Comparison, Detail, Kind, Plan, Subject, Topic};

pub struct Options {
    /// Only the topics of the tables that match; without patterns, all.
    pub tables: PatternList,
    pub repair: bool,
    /// For each topic and kind of finding.
    pub most_listed: usize,
    /// How long Capture or the connector may stand still while it is waited for.
    pub timeout: Duration,
}

/// Fails if the settings give a repair no way to reach the connector.
pub fn check_repairable(settings: &ConnectorSettings) -> Result<()> {
    Channel::check(settings)
}

pub fn verify(
    settings: &ConnectorSettings,
    options: &Options,
    shutdown: &Shutdown,
) -> Result<Report> {
    let mut connection = Connection::open(&settings.database, shutdown)?;
    let kafka = TopicReader::open(&settings.kafka, shutdown)?;
    let progress = Progress::new(settings, &kafka, options.timeout, shutdown)?;
    let tables = tables::load(&mut connection, settings, &*progress.records()?)?;
    let (mut plan, left_out) = plan(settings, &tables, &options.tables)?;
    let channel = (options.repair).then(|| Channel::choose(settings, tables.signal_table.clone()));
    let channel = channel.transpose()?;

    progress.catch_up(&mut connection, &mut plan)?;
    let detail = Detail {
        most_listed: options.most_listed,
        has_foreign_keys: true,
    };
    let mut comparison = Comparison::new(settings, plan, connection, kafka, detail, shutdown);
    comparison.compare(&mut |connection, plan| progress.catch_up(connection, plan))?;
    let topics = comparison.plan.topics.iter();
    let mut reports = Vec::from_iter(topics.map(|topic| report(settings, &tables, topic)));
    if let Some(channel) = &channel {
        let repair = Repair {
            settings,
            channel,
            progress: &progress,
            shutdown,
        };
        repair.run(&mut comparison, &mut reports)?;
    }
    for (report, topic) in reports.iter_mut().zip(&comparison.plan.topics) {
        report.set_totals(topic);
    }
    reports.extend(left_out);
    Ok(Report {
        connector: settings.name.clone(),
        topics: reports,
    })
}

/// The topics of the wanted tables, and reports for those tables that have none to compare.
fn plan<'a>(
    settings: &ConnectorSettings,
    tables: &'a CapturedTables,
    wanted: &PatternList,
) -> Result<(Plan<'a>, Vec<TopicReport>)> {
    let unloaded = Vec::from_iter(tables.unloaded.keys().cloned());
    let ids = tables.loaded.iter().map(|source| &source.table.id);
    let names = Vec::from_iter(ids.chain(&unloaded).map(ToString::to_string));
    let mismatch = match wanted.unmatched(&names)?.first() {
        Some(pattern) => Some(format!("no captured table matches {pattern:?}")),
        None => names.is_empty().then(|| "no table is captured".into()),
    };
    if let Some(mismatch) = mismatch {
        let remedy =
            "Patterns must match the whole of SCHEMA.TABLE. Check the include and exclude lists.";
        return Err(Error::permanent(mismatch, remedy));
    }
    let is_wanted = names
        .iter()
        .map(|name| Ok(wanted.0.is_empty() || wanted.matches(name)?));
    let is_wanted = is_wanted.collect::<Result<Vec<_>>>()?;

    // A topic is reported with all its tables.
    let key_changed = false;
    let subjects = Vec::from_iter((0..tables.loaded.len()).map(|slot| Subject {
        slot,
        key_changed,
        remaining: None,
    }));
    let mut plan = Plan::new(settings, &tables.loaded, &unloaded, &subjects)?;
    (plan.topics).retain(|topic| topic.tables.iter().any(|table| is_wanted[table.slot]));
    if let Some(id) = unloaded.first() {
        let cause = format!("it may also be the topic of {id}, which cannot be read");
        let routed = plan.topics.iter_mut().filter(|topic| topic.is_routed);
        routed.for_each(|topic| topic.fail(Error::permanent(&cause, "")));
    }
    let left_out = (plan.left_out.iter().map(|(slot, error)| (*slot, error)))
        .chain((tables.loaded.len()..).zip(tables.unloaded.values()))
        .filter(|&(index, _)| is_wanted[index])
        .map(|(index, error)| TopicReport {
            doubts: vec![format!("The table cannot be compared: {error}")],
            tables: vec![names[index].clone()],
            ..TopicReport::default()
        })
        .collect();
    Ok((plan, left_out))
}

/// The topic's findings, and what explains them.
fn report(settings: &ConnectorSettings, tables: &CapturedTables, topic: &Topic) -> TopicReport {
    let ids = (topic.tables.iter()).map(|table| &tables.loaded[table.slot].table.id);
    let inactive = ids.clone().filter(|id| tables.inactive.contains(id));
    let mut notes =
        Vec::from_iter(inactive.map(|id| format!("Changes of {id} are not being captured.")));
    let found = &topic.findings;
    if found.total() > 0 && settings.filters.judges_transactions() {
        notes.push("What a transaction filter has left out shows as a difference.".into());
    }
    if found.count(Kind::Missing) > 0 && topic.totals.partitions == 0 {
        notes.push("The topic does not exist.".into());
    } else if found.count(Kind::Missing) > 0 && topic.totals.has_lost_records {
        notes.push("The topic has lost its oldest records; check its retention.".into());
    }
    if let Some(why) = topic
        .keeps_deleted_rows
        .filter(|_| found.count(Kind::Extra) > 0)
    {
        notes.push(format!(
            "{why}, so extra keys may be intended, and are not repaired."
        ));
    }
    TopicReport {
        topic: Some(topic.name.clone()),
        tables: ids.map(ToString::to_string).collect(),
        found: found.clone(),
        notes,
        ..TopicReport::default()
    }
}
