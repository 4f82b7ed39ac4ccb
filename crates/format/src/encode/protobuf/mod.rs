//! Confluent's ProtobufConverter. The registered schema decides the layout, as for Avro.
//!
//! In the schema that Confluent's converter registers unasked, NULL reads as zero. So unless the
//! user has chosen, a new subject gets `optional` fields. A subject that has Confluent's schema
//! keeps it, until a value holds a NULL. For keys it is kept for good, since its id is in each key.

mod decode;
mod layout;
mod schema;
mod text;
mod wire;

use std::collections::HashMap;

use db2stream_config::ProtobufSettings;
use db2stream_model::{Error, Result, SchemaRegistry, SchemaText, SchemaType};

pub use schema::ProtobufSchema;
pub(super) use wire::FieldWriter;

use super::program::Program;
use super::subjects::{Subjects, remember};
use crate::connect::{Kind, Node, Schema, Unknown};
use crate::value::ValueError;
use layout::{Layout, is_clock, is_metadata};
use text::Options;

pub(crate) struct Protobuf {
    pub(super) subjects: Subjects,
    is_key: bool,
    options: Options,
    replaces_null: Option<bool>,
    /// Whether the user has left open how NULL is written.
    adds_labels: bool,
    null_as_zero: Option<ValueError>,
    /// Set while a record is compiled again whose NULL the subject's schema could not hold.
    pub(super) needs_labels: bool,
    /// By subject and own text.
    known: HashMap<(String, String), Version>,
}

struct Version {
    id: u32,
    file: ProtobufSchema,
    /// Whether it is Confluent's schema in the place of one with labels.
    is_inherited: bool,
}

impl Protobuf {
    pub(super) fn new(
        side: &'static str,
        settings: &ProtobufSettings,
        allows_key_collisions: bool,
        registry: Option<Box<dyn SchemaRegistry>>,
    ) -> Result<Self> {
        let allows_zero = settings.optional_for_nullables == Some(false);
        Ok(Self {
            subjects: Subjects::new(side, &settings.subjects, registry)?,
            is_key: side == "key",
            options: Options {
                scrub_names: settings.scrub_invalid_names,
                optional_labels: settings.optional_for_nullables == Some(true),
                wrappers: settings.wrapper_for_nullables,
            },
            replaces_null: settings.replaces_null,
            adds_labels: settings.optional_for_nullables.is_none()
                && !settings.wrapper_for_nullables,
            null_as_zero: match side {
                "key" => (!allows_key_collisions).then_some(ValueError::KeyNullAsZero),
                _ => (!allows_zero).then_some(ValueError::NullAsZero),
            },
            needs_labels: false,
            known: HashMap::new(),
        })
    }

    pub(super) fn compile(&mut self, node: &Node, topic: &str) -> Result<Program> {
        let adds_labels = self.adds_labels && has_nullable_scalar(&node.schema);
        let optional_labels = self.options.optional_labels || adds_labels;
        let options = Options {
            optional_labels,
            ..self.options
        };
        let own = options.text(&node.schema, &ProtobufSchema::default())?;
        let key = (self.subjects.name(topic, Some(&own.root))?, own.text);
        let version = match self.known.remove(&key) {
            Some(known) if !(known.is_inherited && self.needs_labels) => known,
            _ => self.version(&key.0, &node.schema, options)?,
        };
        // The latest version would show a column that is left out as NULL or zero.
        let node = match self.subjects.has_fixed_schemas() {
            true => node.clone(),
            false => node.clone().without(Unknown::Column),
        };
        let layout = Layout {
            file: &version.file,
            subject: &key.0,
            options,
            replaces_null: self.replaces_null,
            null_as_zero: self.null_as_zero,
        };
        let program = layout.compile(version.id, &own.root, &node);
        remember(&mut self.known, key, version);
        program
    }

    /// Releases of Confluent's converter spell one schema differently, so the subject's latest
    /// version is compared by what it means.
    fn version(&mut self, subject: &str, schema: &Schema, options: Options) -> Result<Version> {
        let parse = |text: &str| {
            ProtobufSchema::parse(text).ok_or_else(|| {
                Error::permanent(
                    format!("the schema of subject {subject} is not valid Protobuf"),
                    "Register a Protobuf schema, or choose the converter that fits the subject.",
                )
            })
        };
        let existing = self.subjects.existing(subject)?;
        let existing = existing.and_then(|(id, text)| Some((id, ProtobufSchema::parse(&text)?)));
        let none = ProtobufSchema::default();
        // Other columns make another key anyway, and it is to have Confluent's bytes.
        let earlier = existing
            .as_ref()
            .filter(|_| !self.is_key)
            .map_or(&none, |it| &it.1);
        let (own, plain) = (
            options.text(schema, earlier)?,
            self.options.text(schema, earlier)?,
        );
        let file = parse(&own.text)?;
        if let Some((id, latest)) = existing
            && (latest == file || (!self.needs_labels && latest == parse(&plain.text)?))
        {
            return Ok(Version {
                id,
                is_inherited: latest != file,
                file: latest,
            });
        }
        let text = SchemaText::new(SchemaType::Protobuf, own.text);
        let registered = self.subjects.resolve(subject, &text)?;
        Ok(Version {
            id: registered.id,
            file: registered.latest.map_or(Ok(file), |text| parse(&text))?,
            is_inherited: false,
        })
    }
}

/// Whether a NULL from the table could land in a field that has no presence.
fn has_nullable_scalar(schema: &Schema) -> bool {
    let is_nullable = |field: &Schema| match &field.kind {
        Kind::Struct(_) => has_nullable_scalar(field),
        Kind::Array(item) => has_nullable_scalar(item),
        _ => field.optional && schema::own_type(field).is_some_and(|ty| !ty.is_message()),
    };
    let mut fields = schema.fields().iter();
    !is_metadata(schema) && fields.any(|(name, it)| !is_clock(schema, name) && is_nullable(it))
}
