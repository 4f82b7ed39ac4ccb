//! The note that a topic had an open transaction at its first use.

use std::collections::{BTreeMap, BTreeSet};

use db2stream_model::TableId;
use serde_json::{Value, json};

const FIRST_OFFSETS: &str = "first_offsets";
const TABLES: &str = "tables";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenTopic {
    /// By partition, the first record that no marker had ended.
    pub first_offsets: BTreeMap<i32, i64>,
    /// The tables that are known to write to the topic.
    pub tables: BTreeSet<TableId>,
}

impl OpenTopic {
    /// The members are JSON inside strings, since Connect allows no nested values in an offset.
    pub fn encode(&self) -> String {
        let tables = Vec::from_iter(self.tables.iter().map(|it| [&it.schema, &it.name]));
        let [offsets, tables] = [json!(self.first_offsets), json!(tables)].map(|it| it.to_string());
        json!({FIRST_OFFSETS: offsets, TABLES: tables}).to_string()
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        let members: Value = serde_json::from_slice(value).ok()?;
        let tables: Vec<[String; 2]> = serde_json::from_str(members[TABLES].as_str()?).ok()?;
        Some(Self {
            first_offsets: serde_json::from_str(members[FIRST_OFFSETS].as_str()?).ok()?,
            tables: (tables
                .into_iter()
                .map(|[schema, name]| TableId::new(schema, name)))
            .collect(),
        })
    }
}
