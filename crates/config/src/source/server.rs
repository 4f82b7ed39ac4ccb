//! Debezium Server's configuration, as the keys of a worker and of its one connector.

use std::collections::BTreeMap;
use std::path::Path;

use super::quarkus::{self, Properties, VARIABLES, without_profile};
use super::{Context, Document};
use crate::keys::{self, Scope};
use crate::reader::{Entry, FRAGMENT, Reader, unprotected};
use crate::{Finding, Place, Verdict};

const SINK: &str = "debezium.sink.type";
const PRODUCER: &str = "debezium.sink.kafka.producer.";
const OFFSETS_FILE: &str = "offset.storage.file.filename";
const PARTS: [&str; 3] = ["key", "value", "header"];
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
/// Each format's converter, and the one that `apicurio.registry.url` chooses in its place.
#[rustfmt::skip]
const FORMATS: [(&str, &str, Option<&str>); 7] = [
    ("json", JSON, Some("io.apicurio.registry.utils.converter.ExtJsonConverter")),
    ("jsonbytearray", JSON, Some("io.apicurio.registry.utils.converter.ExtJsonConverter")),
    ("avro", "io.confluent.connect.avro.AvroConverter", Some("io.apicurio.registry.utils.converter.AvroConverter")),
    ("protobuf", "io.confluent.connect.protobuf.ProtobufConverter", None),
    ("cloudevents", "io.debezium.converters.CloudEventsConverter", None),
    ("binary", "io.debezium.converters.BinaryDataConverter", None),
    ("simplestring", "org.apache.kafka.connect.storage.StringConverter", None),
];
/// Of the options for all formats, those that the headers' JSON has.
const HEADER_OPTIONS: [&str; 3] = [
    "schemas.enable",
    "decimal.format",
    "replace.null.with.default",
];

pub(crate) fn is_own_key(key: &str) -> bool {
    let key = without_profile(key);
    key.starts_with("debezium.") || key.starts_with("quarkus.")
}

fn is_setting(key: &str) -> bool {
    let sections = ["source.", "sink.", "format.", "transforms", "predicates"];
    let rest = key.strip_prefix("debezium.");
    rest.is_some_and(|rest| sections.iter().any(|it| rest.starts_with(it)))
        || key.starts_with("quarkus.debezium.")
        || key.ends_with(".config.locations")
}

/// Whether a variable is meant for the server, though its prefix may be short, misspelt or missing.
fn is_meant_as_setting(key: &str) -> bool {
    match key.split_once('.').unwrap_or_default().0 {
        "quarkus" => true,
        "column" | "table" => keys::find(Scope::Connector, key).is_some(),
        first => {
            is_setting(key)
                || keys::nearest(first, ["debezium"].into_iter()).is_some_and(|it| it.is_typo)
        }
    }
}

pub(super) fn is_configuration(entries: &[Entry]) -> bool {
    let mut keys = entries.iter().map(|entry| without_profile(&entry.written));
    keys.clone().any(is_setting) && !keys.any(|key| key == "bootstrap.servers")
}

pub(super) fn documents(
    path: &Path,
    entries: Vec<Entry>,
    context: Context<'_>,
) -> Result<Vec<Document>, Finding> {
    let Properties {
        values,
        referenced,
        findings,
    } = quarkus::resolve(path, entries, context, is_meant_as_setting)?;
    let place = Place::new(path.display().to_string(), None);
    let mut server = Server {
        rest: values,
        worker: Reader::new(place.clone()),
        connector: Reader::new(place),
    };
    findings
        .into_iter()
        .for_each(|it| server.connector.report(it));
    let sink = server.sink()?;
    server.formats();
    server.source();
    server.name(sink);
    server.storage(path);
    for (name, entry) in std::mem::take(&mut server.rest) {
        let finding = leftover(&name, entry, referenced.contains(&name));
        server.connector.report(finding);
    }
    let documents = [
        (Scope::Worker, server.worker),
        (Scope::Connector, server.connector),
    ];
    Ok(documents
        .map(|(scope, reader)| Document { scope, reader })
        .into())
}

struct Server {
    /// The properties that have not been given a place yet.
    rest: BTreeMap<String, Entry>,
    worker: Reader,
    connector: Reader,
}

impl Server {
    /// Takes the properties that start with `prefix`, by the rest of their names.
    fn take(&mut self, prefix: &str) -> Vec<(String, Entry)> {
        let taken = self.rest.extract_if(.., |name, _| name.starts_with(prefix));
        let shorten = |(name, entry): (String, Entry)| (name[prefix.len()..].to_owned(), entry);
        taken.map(shorten).collect()
    }

    fn ignore(&mut self, entry: &Entry, reason: impl Into<String>) {
        self.connector
            .report(entry.finding(Verdict::NoEffect, reason));
    }

    fn sink(&mut self) -> Result<Entry, Finding> {
        let Some(mut sink) = self.rest.remove(SINK) else {
            let place = self.connector.place().clone();
            return Err(Finding::new(
                place,
                SINK,
                Verdict::Refused,
                "is missing; set it to kafka",
            ));
        };
        let kind = sink.value.trim().to_owned();
        if !kind.eq_ignore_ascii_case("kafka") || sink.is_refused() {
            let note = format!("the sink {kind} is not supported; db2stream writes to kafka only");
            return Err(sink
                .refusal()
                .unwrap_or_else(|| sink.finding(Verdict::Refused, note)));
        }
        sink.value = "kafka".into();
        for (name, entry) in self.take(PRODUCER) {
            let is_plain = ["StringSerializer", "ByteArraySerializer"]
                .map(|it| format!("org.apache.kafka.common.serialization.{it}"))
                .contains(&entry.value.trim().to_owned());
            match is_plain && name.ends_with(".serializer") {
                true => self.ignore(&entry, "the format's bytes are always sent as they are"),
                false => self.worker.insert(&format!("producer.{name}"), entry),
            }
        }
        // Debezium Server lends the sink's keys to the schema history. Its own follow, and win.
        for name in ["bootstrap.servers", "topic"] {
            if let Some(entry) = self.rest.remove(&format!("debezium.sink.kafka.{name}")) {
                (self.connector).insert(&format!("schema.history.internal.kafka.{name}"), entry);
            }
        }
        Ok(sink)
    }

    /// The converters go to the worker, since a connector that names Avro's also adjusts its names.
    fn formats(&mut self) {
        let chosen = PARTS.map(|part| self.rest.remove(&format!("debezium.format.{part}")));
        let own = PARTS.map(|part| self.take(&format!("debezium.format.{part}.")));
        let common = self.take("debezium.format.");
        let weakest = self.take("debezium.source.converter.");
        for ((part, chosen), own) in PARTS.into_iter().zip(chosen).zip(own) {
            let key = format!("{part}.converter");
            if let Some(entry) = self.rest.remove(&format!("debezium.source.{key}")) {
                let note = format!("as in Debezium Server, debezium.format.{part} decides");
                self.ignore(&entry, note);
            }
            let applies = |(name, _): &&(String, Entry)| {
                part != "header" || HEADER_OPTIONS.contains(&name.as_str())
            };
            let mut options = Vec::from_iter(weakest.iter().filter(applies).cloned());
            options.extend(self.take(&format!("debezium.source.{key}.")));
            options.extend(common.iter().filter(applies).cloned().chain(own));
            for (name, entry) in options {
                let key = format!("{key}.{name}");
                if let Some(earlier) = self.worker.remove(&key) {
                    self.ignore(&earlier, format!("{} overrides it", entry.written));
                }
                self.worker.insert(&key, entry);
            }
            let converter = self.converter(part, chosen);
            self.worker.insert(&key, converter);
        }
    }

    fn converter(&mut self, part: &str, chosen: Option<Entry>) -> Entry {
        if let Some(class) = self.worker.remove(&format!("{part}.converter.class")) {
            chosen.inspect(|it| self.ignore(it, format!("{} overrides it", class.written)));
            return class;
        }
        let place = self.worker.place().clone();
        let mut entry =
            chosen.unwrap_or_else(|| Entry::new(&format!("debezium.format.{part}"), "", place));
        let format = Some(entry.value.trim())
            .filter(|it| !it.is_empty())
            .unwrap_or("json");
        let url = format!("{part}.converter.apicurio.registry.url");
        let uses_apicurio = part != "header" && self.worker.is_set(&url);
        let known = &FORMATS[..if part == "header" { 2 } else { FORMATS.len() }];
        let class = match known
            .iter()
            .find(|(name, ..)| name.eq_ignore_ascii_case(format))
        {
            Some((_, class, apicurios)) => apicurios.filter(|_| uses_apicurio).unwrap_or(class),
            None => {
                let names = Vec::from_iter(known.iter().map(|(name, ..)| *name)).join(", ");
                entry.give_up(format!("`{format}` is not one of {names}"));
                JSON
            }
        };
        // The class is no secret, even if the format's name came from a variable.
        (entry.value, entry.secret) = (class.to_owned(), false);
        entry
    }

    fn source(&mut self) {
        let mut keys = self.take("quarkus.debezium.");
        keys.extend(self.take("debezium.source."));
        for list in ["transforms", "predicates"] {
            let own = self.take(&format!("debezium.{list}")).into_iter();
            keys.extend(own.map(|(rest, entry)| (format!("{list}{rest}"), entry)));
        }
        for (key, entry) in keys {
            if let Some(property) = key.strip_prefix("producer.") {
                let property = property.trim_start_matches("override.");
                self.connector
                    .report(misplaced(property, &entry, &self.worker));
            } else if keys::is_workers(&key) {
                self.worker.insert(&key, entry);
            } else {
                self.connector.insert(&key, entry);
            }
        }
        for (property, entry) in self.take("debezium.sink.kafka.") {
            self.connector
                .report(misplaced(&property, &entry, &self.worker));
        }
    }

    /// Up to 3.6 the connector is always named after the sink, and so is its offset.
    fn name(&mut self, sink: Entry) {
        let has_own = self.connector.is_set("name");
        (self.connector).insert_beneath(if has_own { "takeover.name" } else { "name" }, sink);
    }

    fn storage(&mut self, path: &Path) {
        let store = self
            .worker
            .peek("offset.storage")
            .unwrap_or_default()
            .to_lowercase();
        let is_in_file =
            store.is_empty() || store == "file" || store.ends_with(".fileoffsetbackingstore");
        if !is_in_file && let Some(entry) = self.worker.remove(OFFSETS_FILE) {
            self.ignore(&entry, "offset.storage names another store");
        }
        let topic = "offset.storage.topic";
        if !self.worker.is_set(topic) {
            let default = keys::default_of(topic).unwrap_or_default();
            let place = self.worker.place().clone();
            let mut entry = Entry::new(&format!("debezium.source.{topic}"), default, place);
            entry.note(
                Verdict::Honoured,
                format!("is not set, so offsets are kept in {default}"),
            );
            self.worker.insert(topic, entry);
        }
        let home = quarkus::home(path);
        for (reader, key) in [
            (&mut self.worker, OFFSETS_FILE),
            (&mut self.connector, "schema.history.internal.file.filename"),
        ] {
            let Some(mut entry) = reader.remove(key) else {
                continue;
            };
            let given = Path::new(entry.value.trim());
            if !given.exists() && home.join(given).is_file() {
                entry.value = home.join(given).display().to_string();
            }
            reader.insert(key, entry);
        }
    }
}

/// A producer's property under a prefix where Debezium Server does not look for one.
fn misplaced(property: &str, entry: &Entry, worker: &Reader) -> Finding {
    let hint = format!("the producer's keys start with {PRODUCER}");
    let is_missed = keys::is_protection(property)
        && !worker.is_set(&format!("producer.{property}"))
        && !entry.value.trim().eq_ignore_ascii_case("plaintext");
    let (verdict, note) = match property {
        _ if is_missed => unprotected(&hint),
        "wait.message.delivery.timeout.ms" => (
            Verdict::NoEffect,
            "a record is retried until Kafka takes it".into(),
        ),
        _ => (
            Verdict::NoEffect,
            format!("Debezium Server ignores it too; {hint}"),
        ),
    };
    entry.finding(verdict, note)
}

/// A mask, filter or security key of Connect's, right behind the prefix of Quarkus or of the sinks.
fn is_misplaced_protection(name: &str) -> bool {
    let rest = (name.strip_prefix("quarkus.")).or(name.strip_prefix("debezium.sink."));
    rest.is_some_and(|rest| {
        keys::is_protection(rest)
            && (keys::is_workers(rest) || keys::find(Scope::Connector, rest).is_some())
    })
}

fn leftover(name: &str, entry: Entry, is_referenced: bool) -> Finding {
    let is_under = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    // A password may be kept under any name, for an expression or for another program.
    let is_misspelt = is_under(&["deb"]) && entry.place.source != VARIABLES;
    let may_protect = keys::is_protection(name) && (is_misspelt || !keys::is_credential(name));
    let no_effect = |reason: &str| (Verdict::NoEffect, reason.to_owned());
    let (verdict, note) = match name {
        _ if is_referenced || name == "quarkus.profile" => (Verdict::Honoured, String::new()),
        "quarkus.config.locations"
        | "smallrye.config.locations"
        | "quarkus.config.profile.parent" => {
            let note = "the keys that it brings in would be missed; join them to this file";
            (Verdict::Refused, note.into())
        }
        _ if is_under(&["quarkus.http.", "quarkus.management.", "debezium.api."]) => {
            no_effect("db2stream has its own API and probes, at debezium.source.listeners")
        }
        _ if is_misplaced_protection(name) => unprotected(&format!(
            "a connector's keys start with debezium.source., and the producer's with {PRODUCER}"
        )),
        _ if is_under(&["quarkus.", "smallrye.", "mp."]) => no_effect("it is a setting of Quarkus"),
        _ if is_under(&["debezium.sink."])
            && !is_under(&["debezium.sink.producer.", "debezium.sink.kaf"]) =>
        {
            no_effect("it belongs to another sink")
        }
        _ if entry.is_fragment => return Finding::error(entry.place, FRAGMENT),
        _ if may_protect => unprotected("a connector's keys start with debezium.source."),
        _ if keys::is_workers(name) || keys::find(Scope::Connector, name).is_some() => {
            no_effect("it needs debezium.source. in front")
        }
        _ => no_effect("Debezium Server has no such key for Kafka"),
    };
    entry.finding(verdict, note)
}
