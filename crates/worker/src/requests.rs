//! What an operator's request does to the tables' states, whether the connector runs or not.

use std::collections::BTreeSet;

use db2stream_capture::{CapturedTables, Finding};
use db2stream_model::{Lsn, TableId};
use db2stream_state::{Cause, Checkpoint, Event, Reason, Request, RequestKind, Response};

/// The tables that it would change. `findings` are those that no connector has applied.
pub(crate) fn concerned(
    request: &Request,
    findings: &[Finding],
    state: &Checkpoint,
) -> Vec<TableId> {
    let named = BTreeSet::from_iter(&request.tables);
    let found = BTreeSet::from_iter(findings.iter().map(|finding| &finding.table));
    let records = state
        .tables
        .iter()
        .filter(|(id, record)| match request.kind {
            _ if !named.is_empty() && !named.contains(id) => false,
            RequestKind::Snapshot | RequestKind::Repair => true,
            RequestKind::Confirm => found.contains(id) || record.open_gap().is_some(),
            RequestKind::Accept => {
                found.contains(id) || record.gap.is_some() || record.has_old_keys
            }
        });
    records.map(|(id, _)| id.clone()).collect()
}

/// Returns the tables that it has changed.
pub(crate) fn apply(
    request: &Request,
    findings: &[Finding],
    up_to: Lsn,
    tables: &CapturedTables,
    state: &mut Checkpoint,
) -> Vec<TableId> {
    let repair = Response::Repair {
        sends_all_deletes: true,
    };
    let response = match request.kind {
        RequestKind::Snapshot => Response::Report,
        RequestKind::Repair | RequestKind::Confirm => repair,
        RequestKind::Accept => Response::Warn,
    };
    let concerned = concerned(request, findings, state);
    for id in &concerned {
        let found = || findings.iter().filter(|finding| finding.table == *id);
        found().for_each(|finding| finding.apply(response, up_to, tables, state));
        let after = state.position_of(id).commit();
        let cause = Cause::new(Reason::Requested, "an operator has asked for it", after);
        match request.kind {
            RequestKind::Snapshot => state.apply(id, Event::SnapshotRequested(cause)),
            RequestKind::Accept => state.apply(id, Event::Accepted),
            _ if found().count() > 0 => {}
            _ => state.apply(id, Event::Found(cause, repair, up_to)),
        }
    }
    concerned
}
