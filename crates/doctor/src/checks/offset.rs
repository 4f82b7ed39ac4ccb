//! The stored offset, or the start position, against what Db2 still holds.

use std::collections::HashSet;

use db2stream_config::SnapshotMode;
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Result, TableId};
use db2stream_state::{Checkpoint, TableState};
use db2stream_worker::forecast::{self, Start};

use super::privileges::Denied;
use crate::finding::{Check, Finding};
use crate::report::Report;
use crate::survey::Survey;

const REPAIRED: &str =
    "The connector goes on, and repairs or reports the tables as its snapshot.mode says.";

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
        let snapshot = if start.reads_rows() {
            "a snapshot, then "
        } else {
            ""
        };
        return Ok(format!("none is stored: {snapshot}changes from {position}"));
    };
    for (id, record) in stored.tables.iter() {
        if let (TableState::Quarantined { error, .. }, Some(position)) =
            (&record.state, record.behind)
        {
            let error = error.trim_end_matches('.');
            let message = format!("the table is quarantined at {position}: {error}");
            let remedy =
                "Fix that, and restart the connector. It then replays the table from there.";
            report.add(Finding::warning(Check::Offset, message, remedy).about(id));
        }
    }
    let seen = format!("at {}", stored.offset.position);
    if start == Start::NoSnapshot && !mode.streams() {
        return Ok(seen);
    }
    let registered = survey.tables.registrations();
    let unreadable = registered.filter(|it| {
        let tables = survey.change_tables_of(&it.source, Some(it));
        tables.iter().any(|table| denied.contains(table))
    });
    let unreadable: HashSet<TableId> = unreadable.map(|it| it.source.clone()).collect();
    let is_readable = |id: &TableId| !unreadable.contains(id);
    let tables = &mut survey.tables;
    let [repaired, stopping] = forecast::gaps(
        settings,
        connection,
        tables,
        (stored, start),
        bound,
        is_readable,
    )?;
    if let Some(error) = repaired {
        report.add(Finding::of(Check::Offset, &error.with_remedy(REPAIRED)).stopping(false));
    }
    if let Some(error) = stopping {
        let finding = Finding::of(Check::Offset, &error).stopping(true);
        report.add(finding.setting("snapshot.mode", "when_needed"));
    }
    Ok(seen)
}
