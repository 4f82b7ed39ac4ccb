//! The subject that a schema belongs to, and the id that the registry has for it.

use std::collections::HashMap;
use std::hash::Hash;

use db2stream_config::{SubjectSettings, SubjectStrategy};
use db2stream_model::{Error, Result, SchemaRegistry, SchemaText};

/// Payloads and scripts can make ever new schemas.
const MAX_KNOWN: usize = 4096;

pub(super) fn remember<K: Eq + Hash, V>(known: &mut HashMap<K, V>, key: K, value: V) {
    if known.len() >= MAX_KNOWN && !known.contains_key(&key) {
        known.clear();
    }
    known.insert(key, value);
}

/// Finds the registered schema to write with, and asks the registry once for each.
pub(crate) struct Subjects {
    side: &'static str,
    settings: SubjectSettings,
    registry: Box<dyn SchemaRegistry>,
    known: HashMap<(String, SchemaText), Registered>,
}

#[derive(Clone)]
pub(super) struct Registered {
    pub id: u32,
    /// The text of the subject's latest version, if that is to be used.
    pub latest: Option<String>,
}

impl Subjects {
    pub(super) fn new(
        side: &'static str,
        settings: &SubjectSettings,
        registry: Option<Box<dyn SchemaRegistry>>,
    ) -> Result<Self> {
        let missing = || {
            Error::permanent(
                format!("the {side} converter has no schema registry"),
                format!("Set {side}.converter.schema.registry.url."),
            )
        };
        Ok(Self {
            side,
            settings: settings.clone(),
            registry: registry.ok_or_else(missing)?,
            known: HashMap::new(),
        })
    }

    /// Whether records are written in the subject's latest schema, whatever their own is.
    pub(super) fn has_fixed_schemas(&self) -> bool {
        self.settings.use_latest && !self.settings.auto_register
    }

    /// `record` is the full name of the schema's record or message, if it is one.
    pub(super) fn name(&self, topic: &str, record: Option<&str>) -> Result<String> {
        let side = self.side;
        match (self.settings.strategy, record) {
            (SubjectStrategy::TopicName, _) => Ok(format!("{topic}-{side}")),
            (SubjectStrategy::TopicAlone, _) => Ok(topic.to_owned()),
            (_, None) => Err(Error::permanent(
                format!("the {side} is not a record, so it has no name for its subject"),
                "Use a strategy that goes by the topic alone, or remove the transform that extracts a field.",
            )),
            (SubjectStrategy::RecordName, Some(record)) => Ok(record.to_owned()),
            (SubjectStrategy::TopicRecordName, Some(record)) => Ok(format!("{topic}-{record}")),
            (SubjectStrategy::RecordInGroup, Some(record)) => Ok(in_group(record, str::to_owned)),
            (SubjectStrategy::TopicRecordInGroup, Some(record)) => {
                Ok(in_group(record, |name| format!("{topic}-{name}")))
            }
        }
    }

    /// The subject of a nested record that Apicurio's converter registers by itself.
    pub(super) fn name_of_part(&self, record: &str) -> String {
        match self.settings.strategy {
            SubjectStrategy::RecordInGroup | SubjectStrategy::TopicRecordInGroup => {
                in_group(record, |_| record.to_owned())
            }
            _ => record.to_owned(),
        }
    }

    /// The id and text of the subject's latest version, if it has one that may be taken or left.
    pub(super) fn existing(&mut self, subject: &str) -> Result<Option<(u32, String)>> {
        match self.has_fixed_schemas() {
            true => Ok(None),
            false => self.registry.existing(subject),
        }
    }

    pub(super) fn resolve(&mut self, subject: &str, schema: &SchemaText) -> Result<Registered> {
        let key = (subject.to_owned(), schema.clone());
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let (id, latest) = if self.settings.auto_register {
            (self.registry.register(subject, schema)?, None)
        } else if self.settings.use_latest {
            let (id, latest) = self.registry.latest(subject)?;
            (id, Some(latest))
        } else {
            (self.registry.lookup(subject, schema)?, None)
        };
        let registered = Registered { id, latest };
        remember(&mut self.known, key, registered.clone());
        Ok(registered)
    }
}

/// A record's namespace is the group, and `artifact` is given the rest of its name.
fn in_group(record: &str, artifact: impl FnOnce(&str) -> String) -> String {
    match record.rsplit_once('.') {
        Some((namespace, name)) => format!("{namespace}/{}", artifact(name)),
        None => artifact(record),
    }
}
