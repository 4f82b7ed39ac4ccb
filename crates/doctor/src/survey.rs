//! One reading of the catalog and of Capture's control tables, which all checks share.

use std::collections::{HashMap, HashSet};

use db2stream_capture::CapturedTables;
use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::catalog::Definitions;
use db2stream_db2::inspection::{self, PruneSet, Subscription, TableFacts};
use db2stream_db2::replication::Registration;
use db2stream_db2::setup::{
    Privilege, SetupSql, plain_change_table_name, unique_change_table_name,
};
use db2stream_model::{Error, Result, TableId};
use db2stream_state::Checkpoint;

/// The width of log positions since version 10 of the control tables.
const USUAL_POSITION_WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Register {
    Read,
    /// Nothing is known of registrations.
    Forbidden,
    /// The capture schema has no control tables.
    Missing,
}

pub(crate) struct Survey<'a> {
    pub settings: &'a ConnectorSettings,
    /// Holds the included tables, but for those with an error.
    pub tables: CapturedTables,
    /// Why tables could not be loaded.
    pub errors: Vec<Error>,
    pub register: Register,
    pub catalog: HashMap<TableId, TableFacts>,
    /// Those of the included tables' CD tables and CD views.
    pub definitions: Definitions,
    pub captures_booleans: bool,
    /// `None` if the pruning tables may not be read.
    pub subscriptions: Option<HashMap<TableId, Vec<Subscription>>>,
    pub sql: SetupSql,
    pub set: PruneSet,
    /// Plain names of CD tables that are taken, or that two tables would get.
    contested_names: HashSet<String>,
}

impl<'a> Survey<'a> {
    pub fn take(
        settings: &'a ConnectorSettings,
        connection: &mut Connection,
        stored: Option<&Checkpoint>,
        grantee: &str,
    ) -> Result<Self> {
        let control_schema = &settings.capture.control_schema;
        let catalog = inspection::table_facts(connection)?;
        let width = inspection::position_width(connection, control_schema)?;
        let sql = SetupSql::new(settings, width.unwrap_or(USUAL_POSITION_WIDTH), grantee);
        let register = match if_allowed(
            Privilege::Select(sql.control_table("REGISTER")).try_on(connection),
        )? {
            Some(()) => Register::Read,
            None if width.is_some() => Register::Forbidden,
            None => Register::Missing,
        };
        let (tables, errors) = without_logging(|| load_tables(settings, connection, stored))?;
        let mut seen = HashSet::new();
        let plain_names = catalog.keys().filter_map(plain_change_table_name);
        let shared = plain_names.filter(|name| !seen.insert(name.clone()));
        let in_use = tables
            .registrations()
            .map(|registration| &registration.change_table);
        let in_use = in_use.filter(|id| id.schema == *control_schema);
        let mapped = tables.iter().filter_map(|table| table.change_table());
        let change_tables = mapped.flat_map(|it| it.parts()).map(|it| it.id());
        Ok(Self {
            definitions: Definitions::read(connection, change_tables)?,
            contested_names: shared.chain(in_use.map(|id| id.name.clone())).collect(),
            subscriptions: if_allowed(inspection::subscriptions(connection, control_schema))?,
            captures_booleans: inspection::captures_booleans(connection)?,
            set: PruneSet::of(settings),
            settings,
            tables,
            errors,
            register,
            catalog,
            sql,
        })
    }

    /// The registrations that Capture acts on for the included tables.
    pub fn base_registrations(&self) -> impl Iterator<Item = &Registration> {
        let registrations = self.tables.iter().flat_map(|table| &table.registration);
        registrations.flat_map(captured_through)
    }

    /// The table's CD table, or the one that it is to get.
    pub fn change_table_of(
        &self,
        source: &TableId,
        registration: Option<&Registration>,
    ) -> TableId {
        if let Some(registration) = registration {
            return registration.change_table.clone();
        }
        let plain =
            plain_change_table_name(source).filter(|name| !self.contested_names.contains(name));
        let name = plain.unwrap_or_else(|| unique_change_table_name(source));
        TableId::new(&self.settings.capture.control_schema, name)
    }

    /// All that the connector reads the table's changes from. A view has a CD view for each of its
    /// tables, whose CD tables are read to find gaps.
    pub fn change_tables_of(
        &self,
        source: &TableId,
        registration: Option<&Registration>,
    ) -> Vec<TableId> {
        match registration.filter(|registration| registration.is_view()) {
            Some(view) => view
                .view_parts
                .iter()
                .flat_map(|part| [part.change_view.clone(), part.base.change_table.clone()])
                .collect(),
            None => vec![self.change_table_of(source, registration)],
        }
    }

    /// The signal tables that the catalog lacks, in the letter case of an ordinary name.
    pub fn missing_signal_tables(&self) -> Vec<TableId> {
        let upper = |id: &TableId| TableId::new(id.schema.to_uppercase(), id.name.to_uppercase());
        let wanted = self.settings.tables.signal_tables.iter().map(upper);
        let is_missing = |wanted: &TableId| self.catalog.keys().all(|id| upper(id) != *wanted);
        wanted.filter(is_missing).collect()
    }
}

fn load_tables(
    settings: &ConnectorSettings,
    connection: &mut Connection,
    stored: Option<&Checkpoint>,
) -> Result<(CapturedTables, Vec<Error>)> {
    let mut load = |settings: &ConnectorSettings| {
        let records = stored.map(|it| it.tables.clone()).unwrap_or_default();
        let mut tables = CapturedTables::new(settings, []);
        let errors = tables.refresh_past_errors(connection, &records, false)?;
        Ok((tables, errors))
    };
    load(settings).or_else(|error: Error| {
        if settings.tables.rows.tables.is_empty() {
            return Err(error);
        }
        // A row filter for a table that is not captured keeps every table from loading.
        let mut unfiltered = settings.clone();
        unfiltered.tables.rows.tables.clear();
        let (tables, mut errors) = load(&unfiltered)?;
        errors.push(error);
        Ok((tables, errors))
    })
}

/// `None` for a table that is missing or may not be read.
pub(crate) fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_off_limits() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Runs the connector's code without its log, whose lines would repeat the findings.
pub(crate) fn without_logging<T>(work: impl FnOnce() -> T) -> T {
    tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), work)
}

/// The registrations that Capture acts on: a table's own, or those of the tables beneath a view.
pub(crate) fn captured_through(registration: &Registration) -> Vec<&Registration> {
    match registration.view_parts.as_slice() {
        [] => vec![registration],
        parts => parts.iter().map(|part| &part.base).collect(),
    }
}
