//! Gaps and requests, for a connector that is not running.

use db2stream_capture::UnknownTable;
use db2stream_config::ConnectorSettings;
use db2stream_model::{Error, Result, Shutdown, TableId};
use db2stream_state::{Checkpoint, Gap, GapStatus, Request, RequestKind};

use super::inspection::Inspection;
use crate::requests;
use crate::sender::open_store;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedGap {
    pub table: TableId,
    pub gap: Gap,
    /// Db2 shows it, and no connector has dealt with it. Otherwise it is in the table's record.
    pub is_new: bool,
}

/// The gaps in the stored records, and those that a start would find.
pub fn list_gaps(settings: &ConnectorSettings, shutdown: &Shutdown) -> Result<Vec<ListedGap>> {
    let mut state = stored(settings, open_store(settings, shutdown)?.load()?)?;
    let inspection = Inspection::of(settings, &mut state, UnknownTable::Inherited, shutdown)?;
    Ok(gaps(&state, &inspection))
}

/// Returns the tables that the request concerns, and their gaps before it. The connector must be
/// stopped, unless this `is_dry_run`.
pub fn apply_request(
    settings: &ConnectorSettings,
    request: &Request,
    is_dry_run: bool,
    shutdown: &Shutdown,
) -> Result<(Vec<TableId>, Vec<ListedGap>)> {
    let store = open_store(settings, shutdown)?;
    let mut state = stored(settings, store.load()?)?;
    let inspection = Inspection::of(settings, &mut state, UnknownTable::Inherited, shutdown)?;
    if inspection.is_restored() && !request.tables.is_empty() {
        return Err(Error::permanent(
            "the database is behind the offset, which is a gap in every table",
            "Check database.hostname and database.dbname, and then name no table.",
        ));
    }
    let mut listed = gaps(&state, &inspection);
    let (findings, up_to) = (&inspection.findings, inspection.bound.commit);
    let concerned = requests::apply(request, findings, up_to, &inspection.tables, &mut state)?;
    inspection.rewind_if_restored(&mut state);
    listed.retain(|it| {
        concerned.contains(&it.table)
            && (request.kind == RequestKind::Accept || it.gap.status == GapStatus::Open)
    });
    if !is_dry_run && !concerned.is_empty() {
        store.replace(Some(state))?;
    }
    Ok((concerned, listed))
}

fn stored(settings: &ConnectorSettings, stored: Option<Checkpoint>) -> Result<Checkpoint> {
    stored.ok_or_else(|| {
        Error::permanent(
            format!("connector {} has no stored offset", settings.name),
            "Give the files and --set options that the connector runs with.",
        )
    })
}

fn gaps(state: &Checkpoint, inspection: &Inspection) -> Vec<ListedGap> {
    let recorded = state.tables.iter().filter_map(|(id, record)| {
        Some(ListedGap {
            table: id.clone(),
            gap: record.gap.as_deref()?.clone(),
            is_new: false,
        })
    });
    let found = inspection.findings.iter().map(|finding| ListedGap {
        table: finding.table.clone(),
        gap: Gap {
            cause: finding.cause.clone(),
            up_to: inspection.bound.commit,
            status: GapStatus::Open,
            withheld_deletes: 0,
        },
        is_new: true,
    });
    recorded.chain(found).collect()
}
