use std::collections::HashMap;

use db2stream_config::{AvroSettings, SubjectStrategy};
use db2stream_model::{Error, Result, SchemaRegistry};

use super::avro_schema::AvroOptions;
use crate::connect::{Kind, Schema};

/// Finds the registered schema to write with, and asks the registry once for each.
pub(crate) struct Subjects {
    pub(super) options: AvroOptions,
    side: &'static str,
    strategy: SubjectStrategy,
    auto_register: bool,
    use_latest: bool,
    registry: Box<dyn SchemaRegistry>,
    known: HashMap<(String, String), Registered>,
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
        settings: &AvroSettings,
        registry: Box<dyn SchemaRegistry>,
    ) -> Self {
        Self {
            options: AvroOptions {
                scrub_names: settings.scrub_invalid_names,
                without_metadata: !settings.connect_meta_data,
                replaces_null: settings
                    .ignore_default_for_nullables
                    .map(|ignores| !ignores),
            },
            side,
            strategy: settings.subject_strategy,
            auto_register: settings.auto_register,
            use_latest: settings.use_latest,
            registry,
            known: HashMap::new(),
        }
    }

    /// Whether records are written in the subject's latest schema, whatever their own is.
    pub(super) fn has_fixed_schemas(&self) -> bool {
        self.use_latest && !self.auto_register
    }

    pub(super) fn name(&self, topic: &str, schema: &Schema) -> Result<String> {
        let (side, record) = (self.side, self.options.record_name(schema, 1));
        let is_record = matches!(schema.kind, Kind::Struct(_)) && !schema.optional;
        match self.strategy {
            SubjectStrategy::TopicName => Ok(format!("{topic}-{side}")),
            _ if !is_record => Err(Error::permanent(
                format!("the {side} is not an Avro record, so it has no name for its subject"),
                "Use TopicNameStrategy, or remove the transform that extracts a field.",
            )),
            SubjectStrategy::RecordName => Ok(record),
            SubjectStrategy::TopicRecordName => Ok(format!("{topic}-{record}")),
        }
    }

    pub(super) fn resolve(&mut self, subject: &str, text: &str) -> Result<Registered> {
        let key = (subject.to_owned(), text.to_owned());
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let (id, latest) = if self.auto_register {
            (self.registry.register(subject, text)?, None)
        } else if self.use_latest {
            let (id, latest) = self.registry.latest(subject)?;
            (id, Some(latest))
        } else {
            (self.registry.lookup(subject, text)?, None)
        };
        let registered = Registered { id, latest };
        self.known.insert(key, registered.clone());
        Ok(registered)
    }
}
