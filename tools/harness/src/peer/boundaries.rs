//! Whether the transaction topic marks every transaction of a table's topic.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use integration_tests::{Pipeline, Registry};
use serde_json::{Value as Json, json};

use super::avro;

/// The newest transaction is left out, since only the next one ends it. The others have `size` events.
pub fn check(pipeline: &Pipeline, registry: &Registry, table: &str, size: u64) -> Result<()> {
    let changes = values(pipeline, registry, &pipeline.topic(table))?;
    let ids = changes.iter().map(|change| &change["transaction"]["id"]);
    let mut ids: BTreeSet<_> = ids.filter_map(Json::as_str).collect();
    ids.pop_last();
    ensure!(!ids.is_empty(), "no event names its transaction");

    let mark =
        |id: &Json, status: &Json, count: &Json| format!("{status} of {id} with count {count}");
    let prefix = pipeline.connector.get("topic.prefix").unwrap_or_default();
    let arrived: BTreeSet<_> = values(pipeline, registry, &format!("{prefix}.transaction"))?
        .iter()
        .map(|value| mark(&value["id"], &value["status"], &value["event_count"]))
        .collect();
    let expected = ids.iter().flat_map(|id| {
        [("BEGIN", Json::Null), ("END", json!(size))]
            .map(|(status, count)| mark(&json!(id), &json!(status), &count))
    });
    let missing: Vec<_> = expected
        .filter(|mark| !arrived.contains(mark))
        .take(10)
        .collect();
    ensure!(missing.is_empty(), "missing: {}", missing.join(", "));
    Ok(())
}

fn values(pipeline: &Pipeline, registry: &Registry, topic: &str) -> Result<Vec<Json>> {
    let records = pipeline.broker.read(topic)?;
    let subjects = registry.subjects();
    (records.iter().filter_map(|record| record.value.as_ref()))
        .map(|bytes| avro::decode(&subjects, bytes).map(|(_, datum)| datum))
        .collect()
}
