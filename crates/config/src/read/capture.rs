//! Streaming, snapshots, retries and heartbeats.

use db2stream_model::TableId;

use super::filter::{identifier, table_id};
use crate::reader::{Reader, choose};
use crate::{
    CaptureSettings, HeartbeatSettings, PatternList, RetrySettings, SnapshotIsolation,
    SnapshotMode, SnapshotSettings,
};

const MOST_ROWS: usize = i32::MAX as usize;

pub(super) fn capture(reader: &mut Reader) -> CaptureSettings {
    let control_schema = reader.parsed("cdc.control.schema", |text| {
        let is_plain = |c: char| c.is_alphanumeric() || "_@#$".contains(c);
        match identifier(text) {
            Some((name, "")) if text.starts_with('"') => Ok(name),
            _ if text.chars().all(is_plain) => Ok(text.to_ascii_uppercase()),
            _ => Err(format!(
                "`{text}` is not a schema's name; put an unusual one in double quotes"
            )),
        }
    });
    CaptureSettings {
        control_schema: control_schema.unwrap_or_default(),
        poll_interval: reader.millis("poll.interval.ms", 1).unwrap_or_default(),
        max_batch_size: reader.number("max.batch.size", 1..=MOST_ROWS).unwrap_or(1),
    }
}

pub(super) fn snapshot(reader: &mut Reader) -> SnapshotSettings {
    let isolations = [
        ("repeatable_read", SnapshotIsolation::RepeatableRead),
        ("read_committed", SnapshotIsolation::ReadCommitted),
        ("read_uncommitted", SnapshotIsolation::ReadUncommitted),
        ("exclusive", SnapshotIsolation::Exclusive),
    ];
    let isolation = reader.choice("snapshot.isolation.mode", &isolations);
    let include = reader.parsed("snapshot.include.collection.list", PatternList::parse);
    let fetch_size = reader.number("snapshot.fetch.size", 0..=MOST_ROWS);
    SnapshotSettings {
        mode: reader.parsed("snapshot.mode", mode).unwrap_or_default(),
        isolation: isolation.unwrap_or_default(),
        include: include.filter(|patterns| !patterns.0.is_empty()),
        select_overrides: select_overrides(reader),
        delay: reader.millis("snapshot.delay.ms", 0).unwrap_or_default(),
        streaming_delay: reader.millis("streaming.delay.ms", 0).unwrap_or_default(),
        fetch_size: fetch_size.filter(|&rows| rows > 0),
    }
}

fn mode(text: &str) -> Result<SnapshotMode, String> {
    let modes = [
        ("initial", SnapshotMode::Initial),
        ("initial_only", SnapshotMode::InitialOnly),
        ("no_data", SnapshotMode::NoData),
        ("schema_only", SnapshotMode::NoData),
        ("always", SnapshotMode::Always),
        ("when_needed", SnapshotMode::WhenNeeded),
    ];
    choose(text, &modes).map_err(|fault| match text.to_lowercase().as_str() {
        "recovery" | "schema_only_recovery" => format!(
            "`{text}` is not supported, and not needed, since table definitions come from Db2's \
             catalog; use the mode that the connector had before"
        ),
        _ => fault,
    })
}

fn select_overrides(reader: &mut Reader) -> Vec<(TableId, String)> {
    const LIST: &str = "snapshot.select.statement.overrides";
    let mut overrides = Vec::new();
    for table in reader.list(LIST) {
        let key = format!("{LIST}.{table}");
        let statement = reader.text(&key);
        if statement.is_none() {
            reader.warn(
                LIST,
                format!("`{key}` is not set, so that table is read whole"),
            );
        }
        overrides.extend(reader.checked(LIST, table_id(&table)).zip(statement));
    }
    for key in reader.open_keys_under(&format!("{LIST}.")) {
        let note = format!("its table is not in {LIST}, so all rows would be read; add it there");
        reader.refuse(&key, note);
    }
    overrides
}

pub(super) fn retry(reader: &mut Reader) -> RetrySettings {
    let retries = reader.number("errors.max.retries", -1..=i32::MAX);
    let wait = reader.millis("retriable.restart.connector.wait.ms", 0);
    RetrySettings {
        max_retries: retries.and_then(|retries| retries.try_into().ok()),
        wait: wait.unwrap_or_default(),
    }
}

pub(super) fn heartbeat(reader: &mut Reader) -> HeartbeatSettings {
    let interval = reader.millis("heartbeat.interval.ms", 0);
    let Some(interval) = interval.filter(|interval| !interval.is_zero()) else {
        reader.no_effect("heartbeat.action.query", "`heartbeat.interval.ms` is 0");
        return HeartbeatSettings::default();
    };
    HeartbeatSettings {
        interval: Some(interval),
        action_query: reader.text("heartbeat.action.query"),
    }
}
