//! From keys to settings. Each function here reads its keys, records their errors, and returns
//! settings that may hold stand-ins for what was faulty.

mod capture;
pub(crate) mod cluster;
mod columns;
mod controls;
mod converter;
mod database;
mod filter;
mod filters;
mod format;
mod kafka;
mod layers;
mod old_names;
pub(crate) mod rest;
mod signals;
mod stores;
mod targets;

pub(crate) use old_names::rename_old_keys;

use crate::reader::{Reader, choose};
use crate::{ConnectorSettings, Purpose};

/// The two sets of keys that make one connector.
pub(crate) struct Sources {
    pub worker: Reader,
    pub connector: Reader,
}

pub(crate) fn connector(sources: &mut Sources, purpose: Purpose) -> ConnectorSettings {
    let reader = &mut sources.connector;
    reader.parsed("connector.class", |class| {
        let names = [
            "io.debezium.connector.db2.Db2Connector",
            "Db2Connector",
            "Db2",
        ];
        choose(class, &names.map(|name| (name, ()))).map_err(|_| {
            format!(
                "`{class}` is not supported; db2stream stands in for {}",
                names[0]
            )
        })
    });
    let name = name(reader, purpose);
    let database = database::read(reader);
    let mut tables = filter::read(reader, &database.name);
    let capture = capture::capture(reader, purpose);
    let snapshot = capture::snapshot(reader, database.platform);
    let controls = controls::read(reader, snapshot.mode);
    let (retry, heartbeat) = (capture::retry(reader), capture::heartbeat(reader));
    let format = format::read(sources, &tables, &database.name, purpose);
    let routing = targets::read(sources, &tables, &database.name, purpose);
    filters::add_targets(&mut sources.connector, &routing, &mut tables);
    let name = name.unwrap_or_else(|| format.topics.prefix.clone());
    let (kafka, history) = kafka::read(sources, &name, purpose);
    let signals = signals::signals(sources, &format.topics.prefix, &kafka, purpose);
    ConnectorSettings {
        name,
        database,
        tables,
        capture,
        snapshot,
        format,
        filters: filters::read(&mut sources.connector),
        routing,
        controls,
        retry,
        heartbeat,
        signals,
        notifications: signals::notifications(&mut sources.connector),
        kafka,
        history,
    }
}

fn name(reader: &mut Reader, purpose: Purpose) -> Option<String> {
    let what = "the connector's name in Connect, by which its stored offset is found";
    match purpose {
        Purpose::Run => _ = reader.required("name", what),
        Purpose::Validate if !reader.is_set("name") => {
            reader.assume(format!("`run` also needs `name`: {what}"));
        }
        _ => {}
    }
    reader.parsed("name", |name| {
        if name.contains(char::is_control) {
            return Err(format!(
                "`{name}` holds a control character, which Connect refuses too"
            ));
        }
        Ok(name.to_owned())
    })
}

/// One of `classes` by its whole name, or by the last part alone as Connect allows.
fn class<T: Clone>(text: &str, classes: &[(&str, T)], instead: &str) -> Result<T, String> {
    let is_named = |class: &str| class == text || class.rsplit('.').next() == Some(text);
    let found = classes.iter().find(|(class, _)| is_named(class));
    found.map(|(_, value)| value.clone()).ok_or_else(|| {
        let names: Vec<_> = classes.iter().map(|(class, _)| *class).collect();
        format!(
            "`{text}` is not supported; use one of {}{instead}",
            names.join(", ")
        )
    })
}

/// A name, or a part of one, that Kafka takes for a topic.
fn topic_name(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if text.chars().all(is_allowed) && text.len() <= 249 {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "`{text}` cannot be in a topic's name; use at most 249 ASCII letters, digits, dots, \
             hyphens and underscores"
        ))
    }
}
