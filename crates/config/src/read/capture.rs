//! Streaming, snapshots, retries and heartbeats.

use db2stream_model::TableId;

use super::filter::{identifier, table_id};
use crate::reader::{Reader, choose};
use crate::{
    CaptureSettings, HeartbeatSettings, PatternList, PruneSettings, Purpose, RetrySettings,
    SnapshotIsolation, SnapshotMode, SnapshotSettings,
};

const MOST_ROWS: usize = i32::MAX as usize;

pub(super) fn capture(reader: &mut Reader, purpose: Purpose) -> CaptureSettings {
    let control_schema = reader.parsed("cdc.control.schema", |text| match sql_name(text) {
        Some((name, "")) => Ok(name),
        _ => Err(format!(
            "`{text}` is not a schema's name; put an unusual one in double quotes"
        )),
    });
    let control_schema = control_schema.unwrap_or_default();
    CaptureSettings {
        poll_interval: reader.millis("poll.interval.ms", 1).unwrap_or_default(),
        max_batch_size: reader.number("max.batch.size", 1..=MOST_ROWS).unwrap_or(1),
        prune: prune(reader, &control_schema, purpose),
        control_schema,
    }
}

/// The name at the start of `text`, folded as SQL folds it, and what follows it.
fn sql_name(text: &str) -> Option<(String, &str)> {
    let (name, rest) = identifier(text)?;
    if text.starts_with('"') {
        return Some((name, rest));
    }
    let is_plain = |c: char| c.is_alphanumeric() || "_@#$".contains(c);
    name.chars()
        .all(is_plain)
        .then(|| (name.to_ascii_uppercase(), rest))
}

fn prune(reader: &mut Reader, control_schema: &str, purpose: Purpose) -> Option<PruneSettings> {
    const PREFIX: &str = "update.capture.table.prune.";
    let key = |name| format!("{PREFIX}{name}");
    if purpose == Purpose::Tail {
        reader.no_effect_under(PREFIX, "`tail` stores no position, so it allows no pruning");
        return None;
    }
    if reader.boolean(&key("ind")) != Some(true) {
        reader.no_effect_under(PREFIX, "`update.capture.table.prune.ind` is not true");
        return None;
    }
    // A guess at the row could let Capture delete what another subscriber still needs.
    let mut column = |name, column: &str| {
        let what = format!("the {column} of this connector's row in IBMSNAP_PRUNE_SET");
        let text = reader.required(&key(name), &what).unwrap_or_default();
        if text.len() > 18 {
            reader.refuse(
                &key(name),
                format!("`{text}` is longer than {column}'s 18 bytes"),
            );
        }
        text
    };
    Some(PruneSettings {
        set_name: column("set.name", "SET_NAME"),
        apply_qual: column("apply.qual", "APPLY_QUAL"),
        target_server: column("target.server", "TARGET_SERVER"),
        min_interval: reader
            .millis(&key("min.interval.ms"), 0)
            .unwrap_or_default(),
        decrement: reader.boolean(&key("lsn.decrement")).unwrap_or_default(),
        procedure: reader.parsed(&key("procedure.override.name"), |text| {
            procedure(text, control_schema)
                .ok_or_else(|| format!("`{text}` is not of the form SCHEMA.PROCEDURE or PROCEDURE"))
        }),
    })
}

fn procedure(text: &str, control_schema: &str) -> Option<TableId> {
    match sql_name(text)? {
        (name, "") => Some(TableId::new(control_schema, name)),
        (schema, rest) => {
            let (name, rest) = sql_name(rest.strip_prefix('.')?)?;
            rest.is_empty().then(|| TableId::new(schema, name))
        }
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
