//! The captured tables, as the connector would load them.

use std::collections::BTreeMap;

use db2stream_config::ConnectorSettings;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Error, Result, Table, TableId};
use db2stream_state::TableRecords;

#[derive(Default)]
pub(super) struct CapturedTables {
    /// Without signal tables.
    pub loaded: Vec<SourceTable>,
    /// Those among them whose changes Capture does not record.
    pub inactive: Vec<TableId>,
    pub unloaded: BTreeMap<TableId, Error>,
    /// The first signal table that is being captured.
    pub signal_table: Option<Table>,
}

pub(super) fn load(
    connection: &mut Connection,
    settings: &ConnectorSettings,
    records: &TableRecords,
) -> Result<CapturedTables> {
    let mut tables = CapturedTables::default();
    let mut captured = db2stream_capture::CapturedTables::new(settings, []);
    for error in captured.refresh_past_errors(connection, records, true)? {
        (tables.unloaded).extend(error.table().cloned().map(|id| (id, error.clone())));
    }
    for entry in captured.iter() {
        let (source, id, is_active) = (&entry.source, entry.id(), entry.is_capturing());
        if settings.tables.is_signal_table(id) {
            if is_active && tables.signal_table.is_none() {
                tables.signal_table = Some(source.table.clone());
            }
        } else if !tables.unloaded.contains_key(id) {
            tables.loaded.push(source.clone());
            tables.inactive.extend((!is_active).then(|| id.clone()));
        }
    }
    Ok(tables)
}
