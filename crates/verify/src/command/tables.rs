//! The captured tables, as the connector would load them.

use std::collections::BTreeMap;

use db2stream_capture::{Capture, Hold, OnGap};
use db2stream_config::ConnectorSettings;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Error, Lsn, NullSink, Position, Result, Table, TableId};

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
) -> Result<CapturedTables> {
    let mut tables = CapturedTables::default();
    let mut capture = Capture::begin(settings, OnGap::Stop, Position::AfterCommit(Lsn::ZERO));
    while let Err(error) = capture.look_around(connection, &mut NullSink) {
        let is_new = |id: &&TableId| !tables.unloaded.contains_key(*id);
        let Some(id) = error.table().filter(is_new).cloned() else {
            return Err(error);
        };
        let hold = Hold {
            cause: error.to_string(),
            misses_snapshot: false,
        };
        capture.hold(&id, hold);
        tables.unloaded.insert(id, error);
    }
    for (slot, source) in capture.tables() {
        let (id, is_active) = (&source.table.id, capture.is_capturing(slot));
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
