//! Confluent's JsonSchemaConverter: a zero byte, the schema's id, and JsonConverter's payload.

mod latest;
mod text;

use std::collections::HashMap;

use db2stream_config::JsonSchemaSettings;
use db2stream_model::{Error, Result, SchemaRegistry, SchemaText, SchemaType};
use serde_json::Value as Json;

use super::json;
use super::program::Program;
use super::subjects::{Registered, Subjects, remember};
use crate::connect::{Node, Schema};
use latest::Latest;
use text::Options;

pub(crate) struct JsonSchema {
    pub(super) subjects: Subjects,
    options: Options,
    /// By subject and own text.
    known: HashMap<(String, String), Registered>,
}

impl JsonSchema {
    pub(super) fn new(
        side: &'static str,
        settings: &JsonSchemaSettings,
        registry: Option<Box<dyn SchemaRegistry>>,
    ) -> Result<Self> {
        Ok(Self {
            subjects: Subjects::new(side, &settings.subjects, registry)?,
            options: Options {
                payload: settings.payload,
                allows_other_properties: settings.allows_other_properties,
                decimals_are_numbers: false,
            },
            known: HashMap::new(),
        })
    }

    pub(super) fn compile(&mut self, node: &Node, topic: &str) -> Result<Program> {
        let (mut schema, options) = (node.schema.clone(), self.options);
        let title = schema.name.as_deref().filter(|_| !schema.optional);
        let key = (self.subjects.name(topic, title)?, options.text(&schema)?);
        let registered = match self.known.get(&key) {
            Some(known) => known.clone(),
            None => self.version(&key.0, &key.1, &schema)?,
        };
        if let Some(text) = &registered.latest {
            let root = serde_json::from_str(text).map_err(|_| "it is not JSON".to_owned());
            let fits = root.and_then(|root: Json| {
                let root = &root;
                Latest { root, options }.fit("payload", &mut schema, root)
            });
            fits.map_err(|reason| {
                Error::permanent(
                    format!(
                        "the latest schema of subject {} cannot hold the record: {reason}",
                        key.0
                    ),
                    "Register a version that fits the table, or set auto.register.schemas to true.",
                )
            })?;
        }
        let mut program = Program::default();
        program.literal(&[0]);
        program.literal(&registered.id.to_be_bytes());
        remember(&mut self.known, key, registered);
        json::lower(
            &mut program,
            options.payload,
            "payload",
            &schema,
            &node.expr,
        )?;
        Ok(program)
    }

    /// Releases of Confluent's converter spell one schema differently, so the subject's latest
    /// version is compared by what it means.
    fn version(&mut self, subject: &str, own: &str, schema: &Schema) -> Result<Registered> {
        if let Some((id, text)) = self.subjects.existing(subject)? {
            let older = Options {
                decimals_are_numbers: true,
                ..self.options
            };
            let spellings = [meaning(own), meaning(&older.text(schema)?)];
            if meaning(&text).is_some_and(|it| spellings.contains(&Some(it))) {
                return Ok(Registered { id, latest: None });
            }
        }
        (self.subjects).resolve(subject, &SchemaText::new(SchemaType::Json, own))
    }
}

/// Equal for texts that differ only in the order of members and of a `oneOf`'s branches.
fn meaning(text: &str) -> Option<Json> {
    fn sort(json: &mut Json) {
        match json {
            Json::Array(branches) => {
                branches.iter_mut().for_each(sort);
                branches.sort_by_key(|branch| branch["type"] != "null");
            }
            Json::Object(members) => members.values_mut().for_each(sort),
            _ => {}
        }
    }
    let mut json = text.parse().ok()?;
    sort(&mut json);
    Some(json)
}
