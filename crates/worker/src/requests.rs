//! What an operator's request does to the tables' states, whether the connector runs or not.

use db2stream_capture::{CapturedTables, Finding};
use db2stream_model::{Error, Lsn, Result, TableId};
use db2stream_state::{Cause, Checkpoint, Event, Reason, Request, RequestKind, Response};

/// Returns the tables that it concerns. `findings` are those that no connector has applied.
pub(crate) fn apply(
    request: &Request,
    findings: &[Finding],
    up_to: Lsn,
    tables: &CapturedTables,
    state: &mut Checkpoint,
) -> Result<Vec<TableId>> {
    if let Some(unknown) = (request.tables.iter()).find(|id| !state.tables.contains_key(id)) {
        return Err(Error::permanent(
            format!("{unknown} is not a table of this connector"),
            "Write SCHEMA.TABLE as the catalog has it, and check the include and exclude lists.",
        ));
    }
    let repair = Response::Repair {
        sends_all_deletes: true,
    };
    let mut concerned = Vec::new();
    for (id, record) in state.tables.clone().iter() {
        let found = || findings.iter().filter(|finding| finding.table == *id);
        let (is_concerned, response) = match request.kind {
            RequestKind::Snapshot => (true, Response::Report),
            RequestKind::Repair => (true, repair),
            RequestKind::Confirm => (found().count() > 0 || record.open_gap().is_some(), repair),
            RequestKind::Accept => {
                let has_gap = found().count() > 0 || record.gap.is_some() || record.has_old_keys;
                (has_gap, Response::Warn)
            }
        };
        if !is_concerned || !request.tables.is_empty() && !request.tables.contains(id) {
            continue;
        }
        found().for_each(|finding| finding.apply(response, up_to, tables, state));
        let after = state.position_of(id).commit();
        let cause = Cause::new(Reason::Requested, "an operator has asked for it", after);
        match request.kind {
            RequestKind::Snapshot => state.apply(id, Event::SnapshotRequested(cause)),
            RequestKind::Accept => state.apply(id, Event::Accepted),
            _ if found().count() > 0 => {}
            _ => state.apply(id, Event::Found(cause, repair, up_to)),
        }
        concerned.push(id.clone());
    }
    Ok(concerned)
}
