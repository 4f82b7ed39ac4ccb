//! Further targets, and the dead-letter topic.
//!
//! A target's keys are read without their prefix, by the functions that read the connector's.

mod chain;

use db2stream_model::Targets;

use super::names::topic_name;
use super::table_filter::patterns;
use super::{Sources, columns, converter, format};
use crate::keys::{self, Scope};
use crate::reader::Reader;
use crate::{
    ColumnAction, Converter, FormatSettings, Purpose, RoutingSettings, Selection, TableFilter,
    TargetSettings, TopicSettings,
};

pub(super) fn read(
    sources: &mut Sources,
    tables: &TableFilter,
    database: &str,
    purpose: Purpose,
) -> RoutingSettings {
    // What a target inherits is read from a copy, so that nothing is reported twice.
    let mut copy = Sources {
        worker: sources.worker.clone(),
        connector: sources.connector.clone(),
    };
    let own = &format::read(&mut copy, tables, database, purpose);
    let names = names(&mut sources.connector);
    let mut taken = vec![
        (
            own.topics.prefix.clone(),
            "the schema change topic".to_owned(),
        ),
        (
            own.topics.heartbeat.clone(),
            "the heartbeat topic".to_owned(),
        ),
        (
            own.topics.transaction.clone(),
            "the transaction topic".to_owned(),
        ),
    ];
    let dead_letter_topic = whole_topic(
        &mut sources.connector,
        "dead.letter.topic",
        &mut taken,
        "the dead-letter topic",
    );
    let read_one = |name: &String| {
        let prefix = format!("targets.{name}.");
        let mut reader = take_keys(&mut sources.connector, &prefix);
        let mut format = own.clone();
        format.topics = topics(&mut reader, name, &own.topics, &mut taken);
        format.provide_transaction_metadata = false;
        if let Some(own) = converter(sources, &mut reader, "key", purpose) {
            (format.key_converter, format.key_wrapper) = own;
        }
        if let Some(own) = converter(sources, &mut reader, "value", purpose) {
            (format.value_converter, format.value_wrapper) = own;
        }
        format::override_for_target(&mut reader, &mut format);
        add_column_rules(&mut reader, &prefix, &mut format);
        let (transforms, omitted_transforms) = chain::read(&mut reader, &prefix, &own.transforms);
        format.transforms = transforms;
        reader.required("table.include.list", "the tables that go to this target");
        let target = TargetSettings {
            name: name.clone(),
            tables: patterns(&mut reader, "table.include.list").unwrap_or_default(),
            row_filter: reader.text("row.filter"),
            format,
            omitted_transforms,
        };
        give_verdicts(reader, &prefix, &mut sources.connector);
        target
    };
    let targets = names.iter().map(read_one).collect();
    report_unlisted(&mut sources.connector);
    RoutingSettings {
        targets,
        dead_letter_topic,
    }
}

fn names(reader: &mut Reader) -> Vec<String> {
    let mut names = Vec::new();
    for name in reader.list("targets") {
        let error = if !(name.chars()).all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            format!(
                "`{name}` cannot name a target; use ASCII letters, digits, hyphens and underscores"
            )
        } else if names.contains(&name) {
            format!("names `{name}` twice; give each its own name")
        } else if names.len() + 1 == Targets::MOST {
            format!(
                "names more than {} targets; give the others to a second connector",
                names.len()
            )
        } else {
            names.push(name);
            continue;
        };
        reader.refuse("targets", error);
    }
    names
}

/// Moves the keys under `prefix` into a reader of their own, without the prefix.
fn take_keys(connector: &mut Reader, prefix: &str) -> Reader {
    let mut reader = Reader::new(connector.place().clone());
    for key in connector.keys_under(prefix) {
        if let Some(entry) = connector.remove(&key) {
            reader.insert(&key[prefix.len()..], entry);
        }
    }
    reader
}

fn give_verdicts(mut reader: Reader, prefix: &str, connector: &mut Reader) {
    for key in reader.open_keys_under("") {
        // The table of keys knows which options of a converter are harmless.
        let is_known = keys::find(Scope::Connector, &key).is_some();
        if !(is_known && key.contains(".converter.")) {
            let names = keys::names(Scope::Connector).iter();
            let of_targets = names.filter_map(|known| known.name.strip_prefix("targets.<name>."));
            let hint =
                match keys::nearest(&key, of_targets.filter(|name| !name.ends_with("<option>"))) {
                    Some(meant) if meant.is_typo => format!("did you mean {prefix}{}?", meant.name),
                    _ if is_known => "set it for the whole connector".to_owned(),
                    _ => "see docs/reference/filters.md".to_owned(),
                };
            reader.refuse(&key, format!("is not a key of a target; {hint}"));
        }
    }
    for mut finding in reader.finish(Scope::Connector) {
        // What is assumed of a converter has been said for the connector.
        if finding.key.is_empty() {
            continue;
        }
        if !finding.key.starts_with(prefix) {
            finding.key.insert_str(0, prefix);
        }
        connector.report(finding);
    }
}

/// A whole target may be switched off by leaving it out of the list. A stray key is a typo.
fn report_unlisted(reader: &mut Reader) {
    for key in reader.open_keys_under("targets.") {
        let name = key.split('.').nth(1).unwrap_or_default();
        if reader.is_set(&format!("targets.{name}.table.include.list")) {
            reader.no_effect(&key, "its target is not listed in targets");
        } else if reader.is_set("targets") || keys::is_protection(&key) {
            reader.refuse(
                &key,
                "belongs to no target; check its name against the list in targets",
            );
        } else {
            reader.no_effect(&key, "the key `targets` lists no target");
        }
    }
}

/// Reads a topic's name, and adds it to those that are `taken`, each with what it is for.
fn whole_topic(
    reader: &mut Reader,
    key: &str,
    taken: &mut Vec<(String, String)>,
    purpose: &str,
) -> Option<String> {
    let topic = reader.parsed(key, |text| {
        match taken.iter().find(|(topic, _)| topic == text) {
            Some((_, other)) => Err(format!("`{text}` is {other}; choose a topic of its own")),
            None if matches!(text, "." | "..") => Err(format!(
                "Kafka allows no topic `{text}`; choose another name"
            )),
            None => topic_name(text),
        }
    })?;
    taken.push((topic.clone(), purpose.to_owned()));
    Some(topic)
}

fn topics(
    reader: &mut Reader,
    name: &str,
    own: &TopicSettings,
    taken: &mut Vec<(String, String)>,
) -> TopicSettings {
    let only = whole_topic(
        reader,
        "topic.name",
        taken,
        &format!("the topic of target {name}"),
    );
    let prefix = reader.parsed("topic.prefix", topic_name);
    if only.is_some() && prefix.is_some() {
        reader.refuse(
            "topic.prefix",
            "cannot be set together with topic.name; keep one",
        );
    } else if prefix.as_ref() == Some(&own.prefix) && !reader.is_set("transforms") {
        reader.refuse("topic.prefix", "is the connector's own, so the target would write into the tables' own topics; choose another");
    }
    TopicSettings {
        table_prefix: (only.clone().or(prefix))
            .unwrap_or_else(|| format!("{}{}{name}", own.prefix, own.delimiter)),
        only_topic: only,
        ..own.clone()
    }
}

/// `None` if the target sets nothing of this converter.
fn converter(
    sources: &Sources,
    reader: &mut Reader,
    part: &str,
    purpose: Purpose,
) -> Option<(Converter, Option<crate::Wrapper>)> {
    let key = format!("{part}.converter");
    if reader.keys_under(&key).is_empty() {
        return None;
    }
    let mut inherited = Vec::new();
    if !reader.is_set(&key) {
        for option in reader.keys_under(&key) {
            if (option.ends_with(".url") || option.ends_with(".endpoint")) && reader.is_set(&option)
            {
                reader.refuse(&option, format!("would get the credentials of the connector's registry; set the target's {key} too, which inherits no option"));
            }
        }
        let is_connectors =
            sources.connector.is_set(&key) || sources.worker.keys_under(&key).is_empty();
        let parent = if is_connectors {
            &sources.connector
        } else {
            &sources.worker
        };
        // A blank class is no class, and gives way to the inherited one.
        reader.remove(&key);
        for option in parent.keys_under(&key) {
            if let (None, Some(entry)) = (reader.entry(&option), parent.entry(&option)) {
                reader.insert(&option, entry.clone());
                inherited.push(option);
            }
        }
    }
    let mut alone = Sources {
        worker: Reader::default(),
        connector: std::mem::take(reader),
    };
    let converter = converter::read(&mut alone, part, purpose);
    *reader = alone.connector;
    reader.forget(|option| inherited.iter().any(|known| known == option));
    Some(converter)
}

/// The connector's lists and rules always hold, so a target can only hide more.
fn add_column_rules(reader: &mut Reader, prefix: &str, format: &mut FormatSettings) {
    let (include, exclude) = ("column.include.list", "column.exclude.list");
    format.target_columns = match (patterns(reader, include), patterns(reader, exclude)) {
        (Some(_), Some(_)) => {
            reader.refuse(
                exclude,
                format!("cannot be set together with {include}; keep one"),
            );
            Selection::All
        }
        (Some(patterns), None) => Selection::Include(patterns),
        (None, Some(patterns)) => Selection::Exclude(patterns),
        (None, None) => Selection::All,
    };
    let mut rules = columns::read(reader);
    if rules.is_empty() {
        return;
    }
    rules
        .iter_mut()
        .for_each(|rule| rule.key.insert_str(0, prefix));
    rules.append(&mut format.column_rules);
    // Only one rule acts on a column: the first mask or hash, else the first of all.
    rules.sort_by_key(|rule| match rule.action {
        ColumnAction::Truncate(length) => (0, length),
        ColumnAction::Mask(_) => (1, 0),
        ColumnAction::PropagateSourceType => (2, 0),
        ColumnAction::Hash { .. } => (3, 0),
    });
    format.column_rules = rules;
}

#[cfg(test)]
mod tests;
