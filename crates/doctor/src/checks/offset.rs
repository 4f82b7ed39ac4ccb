//! The stored offset, or the start position, against what Db2 still holds.

use std::collections::HashSet;

use db2stream_config::SnapshotMode;
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Checkpoint, Result, TableId};
use db2stream_worker::forecast::{self, Start};

use super::privileges::Denied;
use crate::finding::{Check, Finding};
use crate::report::Report;
use crate::survey::Survey;

const HEALED: &str = "The connector will snapshot what is affected. Rows that were deleted in the gap stay in Kafka \
    until `db2stream verify --repair` removes them.";

pub(super) fn reads_rows(start: Start) -> bool {
    matches!(start, Start::Snapshot | Start::CatchUpThenSnapshot)
}

pub(super) fn check(
    survey: &mut Survey<'_>,
    connection: &mut Connection,
    (stored, start): (Option<&Checkpoint>, Start),
    bound: Bound,
    denied: &Denied,
    report: &mut Report,
) -> Result<String> {
    let settings = survey.settings;
    let mode = settings.snapshot.mode;
    let Some(stored) = stored else {
        if start == Start::Recover && mode == SnapshotMode::Recovery {
            let message =
                "snapshot.mode=recovery continues from a stored offset, and there is none";
            let remedy = "Check name, topic.prefix and offset.storage.topic, or start afresh with the setting.";
            report.add(
                Finding::error(Check::Offset, message, remedy).setting("snapshot.mode", "initial"),
            );
        }
        let position = forecast::first_position(settings, connection, bound)?;
        let snapshot = if reads_rows(start) {
            "a snapshot, then "
        } else {
            ""
        };
        return Ok(format!("none is stored: {snapshot}changes from {position}"));
    };
    for (id, parking) in stored.parked() {
        let message = format!(
            "the table is in quarantine at {}: {}",
            parking.position,
            parking.cause.trim_end_matches('.')
        );
        let remedy = "Mend that, and restart the connector. It then replays the table from there.";
        report.add(Finding::warning(Check::Offset, message, remedy).about(id));
    }
    let seen = format!("at {}", stored.offset.position);
    if start == Start::NoSnapshot && !mode.streams() {
        return Ok(seen);
    }
    let registered = survey.capture.registrations();
    let unreadable = registered.filter(|it| {
        let tables = survey.change_tables_of(&it.source, Some(it));
        tables.iter().any(|table| denied.contains(table))
    });
    let unreadable: HashSet<TableId> = unreadable.map(|it| it.source.clone()).collect();
    let is_snapshot =
        |id: &TableId| start == Start::Snapshot && settings.snapshot.includes(id).unwrap_or(false);
    let gaps = survey
        .capture
        .examine_gaps(connection, bound, is_snapshot, |id| {
            !unreadable.contains(id)
        })?;
    let heals_all = mode.heals_gaps() || start == Start::CatchUpThenSnapshot;
    let healed = gaps.healed.iter().map(|error| (error, true));
    for (error, is_healed) in healed.chain(gaps.others.iter().map(|error| (error, heals_all))) {
        let mut finding = Finding::of(Check::Offset, error).stopping(!is_healed);
        if is_healed {
            finding.remedy = HEALED.into();
        } else {
            finding = finding.setting("snapshot.mode", "when_needed");
        }
        report.add(finding);
    }
    Ok(seen)
}
