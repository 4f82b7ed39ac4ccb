//! Each table's stored state, and its open gap. It needs no Db2.

use db2stream_state::{Checkpoint, SnapshotCause, TableState};
use db2stream_worker::table_json;

use crate::finding::{Check, Finding};
use crate::report::Report;

const DIFFERS: &str = "`db2stream gaps list` has the ranges. Have the topic repaired with `db2stream gaps confirm`, \
    which also sends any withheld deletes, or take it as it is with `db2stream gaps accept`.";

pub(super) fn check(stored: Option<&Checkpoint>, report: &mut Report) {
    let records = || stored.iter().flat_map(|stored| stored.tables.iter());
    for (id, record) in records() {
        report.tables.push(table_json(id, record));
        let mut warn = |state: &str, (reason, detail): (&str, &str), remedy: &str| {
            let message = format!("the table is {state} ({reason}): {detail}");
            report.add(Finding::warning(Check::Tables, message, remedy).about(id));
        };
        let remedy = match &record.state {
            TableState::NotCaptured(_) => Some(
                "Have Capture record it; see the check `registration`. Or leave it out with table.exclude.list. If it was dropped, remove its registration and restart the connector.",
            ),
            TableState::Repairing(_)
            | TableState::Snapshotting {
                cause: SnapshotCause::Background(_),
                ..
            } => Some("Leave the connector running. It reads the table while the others stream."),
            // The check `offset` reports a quarantine.
            _ => None,
        };
        if let Some((reason, remedy)) = record.state.reason().zip(remedy) {
            warn(record.state.name(), reason, remedy);
        }
        if let Some(gap) = record.open_gap() {
            warn(
                "differing",
                (gap.cause.reason.name(), &gap.cause.detail),
                DIFFERS,
            );
        }
    }
    let in_state = |name| records().filter(|(_, it)| it.state.name() == name).count();
    let differing = records().filter(|(_, it)| it.open_gap().is_some()).count();
    let counts = TableState::NAMES
        .map(|name| (in_state(name), name))
        .into_iter();
    let counts = counts
        .chain([(differing, "differing")])
        .filter(|(count, _)| *count > 0);
    let seen = Vec::from_iter(counts.map(|(count, name)| format!("{count} {name}")));
    match seen.is_empty() {
        true => report.complete(Check::Tables, "no state is stored"),
        false => report.complete(Check::Tables, seen.join(", ")),
    }
}
