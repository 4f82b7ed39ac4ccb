//! What the connector has stored about each table in the offsets topic.

use std::collections::BTreeMap;

use anyhow::Result;
use integration_tests::Pipeline;
use serde_json::Value as Json;

/// The newest record of each table, by the table's name without its schema.
pub fn read(pipeline: &Pipeline) -> Result<BTreeMap<String, Json>> {
    let mut records = BTreeMap::new();
    for record in pipeline.broker.read(pipeline.offsets_topic())? {
        if let Some(table) = record.key_json()?[1]["db2stream_table"].as_str() {
            records.insert(table.to_owned(), record.value_json()?);
        }
    }
    records.retain(|_, record| !record.is_null());
    Ok(records)
}

/// Null if the table has no record.
pub fn of(pipeline: &Pipeline, table: &str) -> Result<Json> {
    Ok(read(pipeline)?.remove(table).unwrap_or_default())
}
