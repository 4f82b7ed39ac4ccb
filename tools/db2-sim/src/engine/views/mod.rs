//! Keeps the catalog tables that clients query in step with the catalog.

mod luw;
mod privileges;
mod zos;

pub(super) use luw::schema;

use super::Transaction;
use crate::authority::Authority;
use crate::catalog::{Catalog, Table};
use crate::error::Result;
use crate::row;
use crate::settings::Platform;
use crate::sql::ast::{Definition, Name, Statement};
use crate::types::{Row, Value};

/// Rows, each with the name of its view.
type Entries = Vec<(&'static str, Row)>;

/// One platform's catalog. A view's first two columns name the object that its row is about.
struct Views {
    schema: &'static str,
    definitions: &'static str,
    by_table: &'static [&'static str],
    /// Its third and fourth columns name the index.
    indexes: &'static str,
    index_columns: &'static str,
    types: &'static str,
    describe_table: fn(&Table) -> Entries,
    describe_types: fn(&Catalog) -> Vec<Row>,
    by_grantee: &'static [&'static str],
    describe_authority: fn(&Authority) -> Entries,
}

fn views(platform: Platform) -> &'static Views {
    match platform {
        Platform::Luw => &luw::VIEWS,
        Platform::Zos => &zos::VIEWS,
    }
}

fn flag(condition: bool) -> &'static str {
    if condition { "Y" } else { "N" }
}

pub fn are_installed(platform: Platform, catalog: &Catalog) -> bool {
    catalog
        .tables
        .contains_key(&Name::new(views(platform).schema, views(platform).indexes))
}

impl Transaction<'_> {
    fn views(&self) -> &'static Views {
        views(self.database.settings.platform)
    }

    fn view(&self, name: &str) -> Result<std::sync::Arc<Table>> {
        self.catalog.table(&Name::new(self.views().schema, name))
    }

    /// Creates the system tables of a new database, and those that `more` defines.
    pub(super) fn install_catalog(&mut self, more: &str) -> Result<()> {
        let mut tables = Vec::new();
        for text in self
            .views()
            .definitions
            .split(';')
            .chain(["CREATE TABLE SYSIBM.SYSDUMMY1 (IBMREQD CHAR(1) NOT NULL)"])
            .chain(more.split(';'))
        {
            if let (Statement::Define(Definition::CreateTable { name, parts, .. }), _) =
                crate::sql::parse(text)?
            {
                let table = self.create_table(&name, None, &parts)?;
                if let [first, second, ..] = &table.columns[..] {
                    let keys = [first.collated(), second.collated()].join(",");
                    self.write(&format!("CREATE INDEX i{0} ON t{0}({keys})", table.id), &[])?;
                }
                tables.push(self.store_definition(table)?);
            }
        }
        tables.iter().try_for_each(|table| self.describe(table))?;
        self.append(
            &*self.catalog.table(&Name::new("SYSIBM", "SYSDUMMY1"))?,
            row!["Y"],
        )?;
        self.open_catalog_to_all()?;
        self.describe_types()
    }

    pub(super) fn describe(&mut self, table: &Table) -> Result<()> {
        self.list((self.views().describe_table)(table))
    }

    /// A stored database may be older than some of the views, and then goes without them.
    fn list(&mut self, entries: Entries) -> Result<()> {
        for (view, row) in entries {
            if let Ok(view) = self.view(view) {
                self.append(&view, row)?;
            }
        }
        Ok(())
    }

    pub(super) fn describe_authority(&mut self) -> Result<()> {
        for view in self.views().by_grantee {
            if let Ok(view) = self.view(view) {
                self.write(&format!("DELETE FROM t{}", view.id), &[])?;
                self.written.insert(view.id);
            }
        }
        self.list((self.views().describe_authority)(&self.catalog.authority))
    }

    pub(super) fn describe_types(&mut self) -> Result<()> {
        let view = self.view(self.views().types)?;
        self.write(&format!("DELETE FROM t{}", view.id), &[])?;
        self.written.insert(view.id);
        (self.views().describe_types)(&self.catalog)
            .into_iter()
            .try_for_each(|row| self.append(&view, row))
    }

    pub(super) fn forget(&mut self, table: &Name) -> Result<()> {
        let (views, key) = (
            self.views(),
            row![table.schema.as_str(), table.name.as_str()],
        );
        for index in self.unlist(views.indexes, &key)? {
            self.unlist(views.index_columns, &index)?;
        }
        views
            .by_table
            .iter()
            .try_for_each(|view| self.unlist(view, &key).map(drop))
    }

    /// Deletes a view's rows about an object and returns their third and fourth columns.
    fn unlist(&mut self, view: &str, key: &[Value]) -> Result<Vec<Row>> {
        let Ok(view) = self.view(view) else {
            return Ok(Vec::new());
        };
        self.written.insert(view.id);
        let (third, fourth, filter) = (
            view.columns[2].id,
            view.columns[3].id,
            view.matching_sql(&[0, 1]),
        );
        self.read(
            &format!(
                "DELETE FROM t{} WHERE {filter} RETURNING c{third},c{fourth}",
                view.id
            ),
            key,
        )
    }
}
