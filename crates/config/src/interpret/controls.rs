//! The start position, quarantine and restarts.

use crate::reader::Reader;
use crate::{ControlSettings, QuarantineSettings, RestartSettings, SnapshotMode, StartPosition};

const START: &str = "start.position";
const QUARANTINE: &str = "quarantine.enabled";
const RETRY_INTERVAL: &str = "quarantine.retry.interval.ms";

pub(crate) fn read(reader: &mut Reader, mode: SnapshotMode) -> ControlSettings {
    let start = reader.parsed(START, |text| {
        (text.parse()).map_err(|remedy| format!("`{text}` is no position; {remedy}"))
    });
    if start.is_some_and(|start| start != StartPosition::Full) && !mode.streams() {
        reader.refuse(
            START,
            "this takes no snapshot and `snapshot.mode` streams no changes, so nothing would be sent; remove one of the two",
        );
    }
    let is_enabled = reader.boolean(QUARANTINE) == Some(true);
    let retry_interval = reader.millis(RETRY_INTERVAL, 0);
    if !is_enabled {
        reader.no_effect(RETRY_INTERVAL, "`quarantine.enabled` is off");
    } else if !mode.streams() {
        reader.no_effect(
            QUARANTINE,
            "this `snapshot.mode` ends after the snapshot, which is then whole or has failed",
        );
    }
    ControlSettings {
        start,
        quarantine: (is_enabled && mode.streams()).then_some(QuarantineSettings {
            retry_interval: retry_interval.filter(|interval| !interval.is_zero()),
        }),
        restart: restart(reader),
        change_tables_interval: (reader.millis("metrics.change.tables.interval.ms", 0))
            .filter(|interval| !interval.is_zero()),
    }
}

fn restart(reader: &mut Reader) -> RestartSettings {
    const LIMIT: &str = "auto.restart.max.restarts";
    let enabled = reader.boolean("auto.restart.enabled");
    let limit = reader.number(LIMIT, -1..=i32::MAX);
    if enabled == Some(false) {
        reader.no_effect(LIMIT, "`auto.restart.enabled` is off");
    }
    RestartSettings {
        enabled,
        limit: limit.and_then(|limit| limit.try_into().ok()),
    }
}
