//! The one table of keys. Defaults, verdicts, spellings, the reference and the schema come from it.
//!
//! In a name, `{a,b}` stands for each of its alternatives and `<word>` for any text.

mod client;
mod cluster;
mod connector;
mod controls;
mod filters;
mod jdbc;
mod records;
mod reference;
mod rest;
mod schema;
mod spelling;
mod strict;
mod targets;
mod worker;

use std::sync::LazyLock;

pub use reference::reference_markdown;
pub use schema::json_schema;
pub(crate) use spelling::{is_credential, is_protection, nearest};

#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    /// Empty when there is none.
    pub default: &'static str,
    pub support: Support,
    /// What the key does, why it does nothing, or what to use in its place.
    pub about: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Text,
    Password,
    Boolean,
    Number,
    List,
    Patterns,
    Path,
    Class,
    Choice(&'static [&'static str]),
}

#[derive(Clone, Copy)]
pub(crate) enum Support {
    /// A reader takes it into the settings.
    Honoured,
    /// Passed on to librdkafka or the Db2 driver under this name.
    Passed(&'static str),
    /// Passed on to librdkafka under this name, and moved into the range that it takes.
    PassedWithin(&'static str, i64, i64),
    /// Debezium 1.x's name for this key.
    Renamed(&'static str),
    NoEffect,
    /// Without effect with the default or one of these values, and refused otherwise.
    Only {
        harmless: &'static [&'static str],
        instead: &'static str,
    },
    Refused,
}

/// Where a key is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Connector,
    Worker,
    /// In a connector or a worker.
    Both,
    /// After the prefix of a Kafka client.
    Client,
    /// After the prefix of a producer.
    Producer,
    /// After `database.` or `driver.`.
    Jdbc,
}

pub(crate) struct Section {
    pub title: &'static str,
    pub scope: Scope,
    pub keys: &'static [Key],
}

pub(crate) const SECTIONS: &[Section] = &[
    connector::IDENTITY,
    connector::DATABASE,
    jdbc::PROPERTIES,
    connector::SELECTION,
    connector::STREAMING,
    connector::PRUNING,
    connector::SNAPSHOTS,
    records::TOPICS,
    records::VALUES,
    records::COLUMNS,
    records::CONVERTERS,
    filters::FILTERS,
    targets::TARGETS,
    controls::CONTROLS,
    connector::STORAGE,
    connector::OPERATION,
    connector::OLD_NAMES,
    worker::WORKER,
    rest::REST,
    cluster::CLUSTER,
    worker::PROVIDERS,
    client::CONNECTION,
    client::PRODUCER,
];

pub(crate) const JDBC_PREFIXES: [&str; 2] = ["database.", "driver."];

const fn key(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    support: Support,
    about: &'static str,
) -> Key {
    Key {
        name,
        kind,
        default,
        support,
        about,
    }
}

const fn honoured(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    does: &'static str,
) -> Key {
    key(name, kind, default, Support::Honoured, does)
}

const fn passed(name: &'static str, kind: Kind, target: &'static str) -> Key {
    key(name, kind, "", Support::Passed(target), "")
}

const fn within(name: &'static str, target: &'static str, least: i64, most: i64) -> Key {
    let support = Support::PassedWithin(target, least, most);
    key(name, Kind::Number, "", support, "")
}

const fn renamed(name: &'static str, current: &'static str) -> Key {
    key(name, Kind::Text, "", Support::Renamed(current), "")
}

const fn inert(name: &'static str, kind: Kind, reason: &'static str) -> Key {
    key(name, kind, "", Support::NoEffect, reason)
}

const fn only(
    name: &'static str,
    kind: Kind,
    harmless: &'static [&'static str],
    reason: &'static str,
    instead: &'static str,
) -> Key {
    key(name, kind, "", Support::Only { harmless, instead }, reason)
}

const fn refused(name: &'static str, kind: Kind, instead: &'static str) -> Key {
    key(name, kind, "", Support::Refused, instead)
}

/// A key under one of the whole names that it can have in a file.
pub(crate) struct ExpandedKey {
    pub name: String,
    pub key: &'static Key,
    /// Whether a near miss of it is refused.
    pub is_strict: bool,
}

/// Every name that a worker's file (for `Scope::Worker`) or a connector's can hold.
pub(crate) fn names(file: Scope) -> &'static [ExpandedKey] {
    static CONNECTOR: LazyLock<Vec<ExpandedKey>> = LazyLock::new(|| expand(Scope::Connector));
    static WORKER: LazyLock<Vec<ExpandedKey>> = LazyLock::new(|| expand(Scope::Worker));
    match file {
        Scope::Worker => &WORKER,
        _ => &CONNECTOR,
    }
}

fn expand(file: Scope) -> Vec<ExpandedKey> {
    let mut all = Vec::new();
    for section in SECTIONS {
        let strict = strict::names(section.scope);
        for prefix in prefixes(section.scope, file) {
            for key in section.keys {
                for prefix in alternatives(prefix) {
                    all.extend(alternatives(key.name).iter().map(|name| ExpandedKey {
                        name: format!("{prefix}{name}"),
                        key,
                        is_strict: strict.contains(name),
                    }));
                }
            }
        }
    }
    // Plain names go before patterns, and narrow patterns before those that take any ending.
    all.sort_by_key(|spelled| (spelled.name.contains('<'), spelled.is_catch_all()));
    all
}

fn prefixes(section: Scope, file: Scope) -> &'static [&'static str] {
    match (section, file) {
        (Scope::Client, Scope::Worker) => &["", "{producer,admin,consumer}."],
        (Scope::Client, _) => &[
            "{producer,admin,consumer}.override.",
            "schema.history.internal.{producer,consumer}.",
            "signal.consumer.",
        ],
        (Scope::Producer, Scope::Worker) => &["producer."],
        (Scope::Producer, _) => &["producer.override.", "schema.history.internal.producer."],
        (Scope::Jdbc, Scope::Connector) => &JDBC_PREFIXES,
        _ if section == file || section == Scope::Both => &[""],
        _ => &[],
    }
}

/// Spells out each `{a,b}`.
pub(crate) fn alternatives(name: &str) -> Vec<String> {
    let parts = name.split_once('{').and_then(|(before, rest)| {
        let (options, after) = rest.split_once('}')?;
        Some((before, options, after))
    });
    match parts {
        Some((before, options, after)) => options
            .split(',')
            .flat_map(|option| alternatives(&format!("{before}{option}{after}")))
            .collect(),
        None => vec![name.to_owned()],
    }
}

impl ExpandedKey {
    /// Whether the name takes any ending, and so would hide a misspelling.
    pub fn is_catch_all(&self) -> bool {
        self.name.ends_with('>')
    }
}

fn fits(pattern: &str, key: &str) -> bool {
    let Some((before, rest)) = pattern.split_once('<') else {
        return pattern == key;
    };
    let after = rest.split_once('>').map_or("", |(_, after)| after);
    key.strip_prefix(before).is_some_and(|key| {
        (1..=key.len()).any(|skip| key.get(skip..).is_some_and(|rest| fits(after, rest)))
    })
}

pub(crate) fn find(file: Scope, key: &str) -> Option<&'static ExpandedKey> {
    names(file).iter().find(|spelled| fits(&spelled.name, key))
}

pub(crate) fn default_of(key: &str) -> Option<&'static str> {
    let spelled = find(Scope::Connector, key).or_else(|| find(Scope::Worker, key))?;
    Some(spelled.key.default).filter(|default| !default.is_empty())
}

/// The keys of one scope, without their prefix.
pub(crate) fn in_scope(scope: Scope) -> impl Iterator<Item = &'static Key> {
    let sections = SECTIONS
        .iter()
        .filter(move |section| section.scope == scope);
    sections.flat_map(|section| section.keys)
}
