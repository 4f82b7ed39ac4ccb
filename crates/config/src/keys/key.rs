//! What the table says of one key.

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    /// Empty when there is none.
    pub default: &'static str,
    pub support: Support,
    /// What the key does, why it does nothing, or what to use in its place.
    pub about: &'static str,
}

#[derive(Clone, Copy)]
pub enum Kind {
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
pub enum Support {
    /// A reader takes it into the settings.
    Honoured,
    /// Passed on to librdkafka or the Db2 driver under this name.
    Passed(&'static str),
    /// Passed on to librdkafka under this name, and moved into the range that it takes.
    PassedWithin(&'static str, i64, i64),
    /// Debezium 1.x's name for this key.
    Renamed(&'static str),
    NoEffect,
    /// Without effect and no cause for a warning: it is for the workings of Connect itself.
    ConnectOnly,
    /// Without effect with the default or one of these values, and refused otherwise.
    Only {
        harmless: &'static [&'static str],
        instead: &'static str,
    },
    Refused,
}

/// Where a key is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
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

pub struct Section {
    pub title: &'static str,
    pub scope: Scope,
    pub keys: &'static [Key],
}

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

pub(super) const fn honoured(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    does: &'static str,
) -> Key {
    key(name, kind, default, Support::Honoured, does)
}

pub(super) const fn passed(name: &'static str, kind: Kind, target: &'static str) -> Key {
    key(name, kind, "", Support::Passed(target), "")
}

pub(super) const fn within(name: &'static str, target: &'static str, least: i64, most: i64) -> Key {
    let support = Support::PassedWithin(target, least, most);
    key(name, Kind::Number, "", support, "")
}

pub(super) const fn renamed(name: &'static str, current: &'static str) -> Key {
    key(name, Kind::Text, "", Support::Renamed(current), "")
}

pub(super) const fn inert(name: &'static str, kind: Kind, reason: &'static str) -> Key {
    key(name, kind, "", Support::NoEffect, reason)
}

pub(super) const fn connect_only(name: &'static str, reason: &'static str) -> Key {
    key(name, Kind::Text, "", Support::ConnectOnly, reason)
}

pub(super) const fn only(
    name: &'static str,
    kind: Kind,
    harmless: &'static [&'static str],
    reason: &'static str,
    instead: &'static str,
) -> Key {
    key(name, kind, "", Support::Only { harmless, instead }, reason)
}

pub(super) const fn refused(name: &'static str, kind: Kind, instead: &'static str) -> Key {
    key(name, kind, "", Support::Refused, instead)
}

/// Spells out each `{a,b}`.
pub fn alternatives(name: &str) -> Vec<String> {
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
