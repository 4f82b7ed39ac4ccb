//! Tells `validate`'s user which settings can be refused here, once the tables are known, although
//! Debezium would run with them.

use super::Sources;
use crate::ConnectorSettings;

pub(super) fn note(sources: &mut Sources, settings: &ConnectorSettings) {
    for reader in [&mut sources.worker, &mut sources.connector] {
        for key in reader.keys_under("") {
            let value = reader.peek(&key).unwrap_or_default().to_lowercase();
            let collision = collision(&key, &value);
            let collision = collision.filter(|_| !settings.tables.allows_key_collisions);
            let is_refused = reader.entry(&key).is_some_and(|entry| entry.is_refused());
            if let Some(what) = leak(&key, &value).or(collision).filter(|_| !is_refused) {
                let note = format!("unlike in Debezium, {what}; `doctor` names the tables");
                reader.warn(&key, note);
            }
        }
    }
}

fn leak(key: &str, value: &str) -> Option<&'static str> {
    if key.contains("column.mask.") {
        Some("it is refused for a key's column, and for one that is not text")
    } else if key.ends_with(".type") && value.ends_with("maskfield$value") {
        Some("it is refused where it would miss a column that it names")
    } else if key.ends_with("converter.use.latest.version") && value == "true" {
        Some("a schema with write rules, such as field encryption, is refused")
    } else {
        None
    }
}

fn collision(key: &str, value: &str) -> Option<&'static str> {
    let is_one_of = |ends: &[&str]| ends.iter().any(|end| value.ends_with(end));
    if key.ends_with("decimal.handling.mode") && value == "double"
        || key.ends_with("time.precision.mode") && matches!(value, "connect" | "microseconds")
        || key.ends_with(".type") && is_one_of(&["cast$key", "timestampconverter$key"])
    {
        Some("a row whose key this would round is refused")
    } else if key.ends_with(".type") && is_one_of(&["maskfield$key"]) {
        Some("it is refused where rows would then share a key")
    } else if key.ends_with("topic.naming.strategy") && value.contains(".default") {
        Some("tables of one name in two schemas are refused, since they would share a topic")
    } else {
        None
    }
}
