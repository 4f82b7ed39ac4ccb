//! The tables that a user can choose from, and whether Capture records each.

use std::collections::{BTreeSet, HashMap, HashSet};

use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::Control;
use db2stream_model::{Error, Shutdown, TableId};
use serde_json::{Value, json};

use crate::columns::{columns, printable};
use crate::outcome::{Failure, Outcome};

#[derive(Default)]
pub struct Catalog {
    /// Sorted, and numbered from 1 in the listing.
    pub offered: Vec<TableId>,
    /// Db2's and Capture's own tables. A pattern must not match them either.
    pub others: Vec<TableId>,
    /// `None` without control tables.
    pub control_schema: Option<String>,
    /// Whether each registration is active. `None` if the register may not be read.
    registered: Option<HashMap<TableId, bool>>,
}

impl Catalog {
    pub fn read(settings: &ConnectorSettings, control_schema: Option<&str>) -> Outcome<Self> {
        db2stream_db2::load_driver()?;
        let mut connection = Connection::open(&settings.database, &Shutdown::default())?;
        let mut all = Vec::new();
        db2stream_db2::catalog::tables(&mut connection, |id| {
            all.push(id);
            Ok(())
        })?;
        let mut catalog = Self {
            control_schema: find_control_schema(&all, control_schema)?,
            ..Self::default()
        };
        let control = catalog.control_schema.as_deref().map(Control::new);
        let registrations = match control.map(|it| it.registrations(&mut connection)) {
            Some(Err(error)) if error.is_off_limits() => None,
            Some(outcome) => Some(outcome?),
            None => Some(Vec::new()),
        };
        let change_tables = registrations.iter().flatten().map(|it| &it.change_table);
        let change_tables = HashSet::<&TableId>::from_iter(change_tables);
        all.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        for id in all {
            let is_internal = settings.database.platform.is_system_schema(&id.schema)
                || change_tables.contains(&id);
            match !is_internal && settings.tables.includes(&id)? {
                true => catalog.offered.push(id),
                false => catalog.others.push(id),
            }
        }
        if catalog.offered.is_empty() {
            return Err(Failure::Error(Error::permanent(
                format!(
                    "database {} has no tables but Db2's and Capture's own",
                    settings.database.name
                ),
                "Check the database's name, or create a table first.",
            )));
        }
        catalog.registered = (registrations.as_ref()).map(|all| {
            all.iter()
                .map(|it| (it.source.clone(), it.is_capturing()))
                .collect()
        });
        Ok(catalog)
    }

    pub fn listing(&self, most: usize) -> String {
        let row = |(index, id): (usize, &TableId)| {
            let capture = match self.registered.as_ref().map(|all| all.get(id)) {
                None => "unknown: no SELECT on IBMSNAP_REGISTER",
                Some(None) => "not registered",
                Some(Some(false)) => "inactive",
                Some(Some(true)) => "active",
            };
            json!({"#": index + 1, "table": id.to_string(), "capture": capture})
        };
        let rows = Value::from_iter(self.offered.iter().enumerate().take(most).map(row));
        let listing = columns(&rows, &["#", "table", "capture"]).unwrap_or_default();
        match self.offered.len().saturating_sub(most) {
            0 => listing,
            more => format!("{listing}\nAnd {more} more, which --list shows."),
        }
    }

    pub fn count_uncaptured(&self, chosen: &BTreeSet<usize>) -> usize {
        let is_captured = |id| self.registered.as_ref().and_then(|all| all.get(id)) == Some(&true);
        let chosen = chosen.iter().map(|index| &self.offered[*index]);
        chosen.filter(|id| !is_captured(id)).count()
    }
}

fn find_control_schema(tables: &[TableId], given: Option<&str>) -> Outcome<Option<String>> {
    let registers = tables.iter().filter(|id| id.name == "IBMSNAP_REGISTER");
    let schemas = Vec::from_iter(registers.map(|id| id.schema.as_str()));
    let named = |name: &str| schemas.iter().find(|it| **it == name).copied();
    let found = match (given, &schemas[..]) {
        (None, []) => {
            tracing::warn!(
                "No schema has IBMSNAP_REGISTER. A DBA has to create Capture's control tables and start it."
            );
            return Ok(None);
        }
        (None, [only]) => Some(*only),
        (None, _) => None,
        (Some(name), _) => named(name).or_else(|| named(&name.to_uppercase())),
    };
    found.map(|it| Some(it.to_owned())).ok_or_else(|| {
        Failure::Usage(format!(
            "Give --capture-schema one of the schemas that have IBMSNAP_REGISTER: [{}].",
            printable(&schemas.join(", "))
        ))
    })
}
