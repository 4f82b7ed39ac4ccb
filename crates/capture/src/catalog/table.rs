//! One captured table: its definition, its registration and its CD table.

use std::sync::Arc;

use db2stream_config::TableFilter;
use db2stream_db2::catalog::Definitions;
use db2stream_db2::replication::{ChangeTable, Registration};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Code, Error, Result, Table, TableId};
use db2stream_state::{ColumnDigest, Digest, RecordKey, TableRecord};

use super::added_columns::AddedColumns;
use super::key_formats::KeyFormats;
use super::mirrored_ddl;

pub struct CapturedTable {
    pub slot: usize,
    pub source: SourceTable,
    pub registration: Option<Registration>,
    pub is_signal_table: bool,
    pub is_dropped: bool,
    /// False for a table that was dropped before this process saw its definition.
    pub(crate) is_readable: bool,
    /// The CD table, or a view's CD views. Empty without a registration or a CD table.
    pub(crate) parts: Vec<Arc<ChangeTable>>,
    pub(crate) added_columns: AddedColumns,
    pub(crate) definition: Digest,
    pub(crate) columns: Arc<[ColumnDigest]>,
    pub(crate) key: Arc<RecordKey>,
}

impl CapturedTable {
    pub fn id(&self) -> &TableId {
        &self.source.table.id
    }

    /// Whether Capture is recording the table's changes in a CD table.
    pub fn is_capturing(&self) -> bool {
        (self.registration.as_ref()).is_some_and(Registration::is_capturing)
    }

    /// Whether its record key is unique, and the primary key is not why.
    pub(super) fn is_keyed_by_index(&self) -> bool {
        let (table, key) = (&self.source.table, &self.source.record_key);
        let primary_key = table.unique_keys.first().filter(|_| table.has_primary_key);
        self.is_capturing()
            && table.is_unique(key)
            && !primary_key.is_some_and(|own| own.iter().all(|column| key.contains(column)))
    }

    /// At this time of the server. INCLUDE LONGVAR COLUMNS may have come with the last ALTER.
    pub(crate) fn logged_long_columns_at(&self, local_ns: i64) -> bool {
        let logged = |it: &Registration| it.logs_long_columns && it.altered[0] <= Some(local_ns);
        self.registration
            .as_ref()
            .is_some_and(|it| match it.is_view() {
                true => it.view_parts.iter().all(|part| logged(&part.base)),
                false => logged(it),
            })
    }

    pub fn change_table(&self) -> Option<&ChangeTable> {
        self.parts.first().map(Arc::as_ref)
    }

    /// `None` for a table that does not exist, and of which nothing is known. The caller gives it its slot.
    pub(super) fn load(
        connection: &mut Connection,
        definitions: &Definitions,
        id: &TableId,
        (filter, formats): (&TableFilter, &KeyFormats),
        registration: Option<&Registration>,
        known: Option<&Self>,
        record: Option<&TableRecord>,
    ) -> Result<Option<Self>> {
        let stored_key = record.and_then(|record| record.key.as_deref());
        let own_key = stored_key.filter(|key| key.is_tables_own);
        let loaded = SourceTable::load(
            connection,
            definitions,
            id,
            filter,
            own_key.map(|it| &it.columns[..]),
        )?;
        let is_dropped = loaded.is_none();
        let is_readable = !is_dropped || known.is_some_and(|known| known.is_readable);
        // The CD table of a dropped table may still hold changes, which the last definition can read.
        let source = match (loaded.or_else(|| Some(known?.source.clone())), registration) {
            (None, Some(registration)) if record.is_some() => {
                like_change_table(connection, definitions, registration, stored_key)?
            }
            (source, _) => source,
        };
        let Some(source) = source else {
            return Ok(None);
        };
        if registration.is_some_and(Registration::is_view) && source.record_key.is_empty() {
            let remedy = format!(
                "Name the columns that identify its rows, as in message.key.columns={id}:COLUMN, or leave it out with the table lists."
            );
            let cause = format!("the view {id} has no key");
            return Err(Error::new(Code::NoKey, cause, remedy).of_table(id));
        }
        // While Capture does not record the table, the DDL may be half done.
        if let Some((registration, record)) = registration.zip(record)
            && registration.is_capturing()
            && !registration.is_view()
        {
            mirrored_ddl::check(
                connection,
                definitions,
                &source,
                &registration.change_table,
                record,
            )?;
        }
        let change_table = registration
            .filter(|registration| registration.change_table_created.is_some())
            .map(|registration| ChangeTable::load(connection, definitions, registration, &source))
            .transpose()?;
        let parts = change_table.iter().flat_map(ChangeTable::parts);
        let captured = registration.zip(change_table.as_ref());
        Ok(Some(Self {
            added_columns: AddedColumns::find(&source, captured, record),
            slot: 0,
            registration: registration.cloned(),
            is_signal_table: filter.is_signal_table(id),
            is_dropped,
            is_readable,
            parts: parts.cloned().map(Arc::new).collect(),
            definition: Digest::of_table(&source.table),
            columns: source.table.columns.iter().map(ColumnDigest::of).collect(),
            key: Arc::new(formats.record_key(&source)?),
            source,
        }))
    }
}

/// Enough of a dropped table's definition for its DROP event.
fn like_change_table(
    connection: &mut Connection,
    definitions: &Definitions,
    registration: &Registration,
    key: Option<&RecordKey>,
) -> Result<Option<SourceTable>> {
    let table = definitions.table(connection, &registration.change_table)?;
    Ok(table.filter(|_| !registration.is_view()).map(|table| {
        let mut columns = table.columns;
        columns.retain(|column| !column.name.starts_with("IBMSNAP_"));
        let place = |name: &String| columns.iter().position(|column| column.name == *name);
        let key = Vec::from_iter(key.iter().flat_map(|key| &key.columns).filter_map(place));
        SourceTable {
            record_key: key.clone(),
            read_columns: key.clone(),
            table: Table::new(registration.source.clone(), columns, key),
            row_filter: Default::default(),
            reselected: Vec::new(),
        }
    }))
}
