//! CREATE VIEW and DROP VIEW. A view's query is compiled once, and again when its tables change.

use super::Transaction;
use super::define::column_for;
use crate::catalog::{Table, View};
use crate::compile;
use crate::error::{Result, fail};
use crate::sql::ast::{Definition, Name, Query, Statement};

impl Transaction<'_> {
    pub(super) fn create_view(
        &mut self,
        name: &Name,
        columns: &[String],
        query: &Query,
        text: &str,
        replace: bool,
    ) -> Result<()> {
        let mut view = self.empty_table(name);
        match self.catalog.tables.get(name) {
            Some(old) if replace && old.view.is_some() => view.id = old.id,
            Some(_) => return fail(-601, "42710", &[&name.to_string(), "TABLE"]),
            None => {}
        }
        self.bind(&mut view, columns, query, text)?;
        self.publish(view)?;
        self.revalidate_views(name)
    }

    pub(super) fn drop_view(&mut self, name: &Name) -> Result<()> {
        let view = self.catalog.table(name)?;
        if view.view.is_none() {
            return fail(-159, "42809", &[&name.to_string(), "TABLE", "VIEW"]);
        }
        self.withdraw(&view)
    }

    /// Gives the view the columns and the SQL of its query.
    fn bind(
        &mut self,
        view: &mut Table,
        names: &[String],
        query: &Query,
        text: &str,
    ) -> Result<()> {
        let mut described = compile::describe(query, &self.catalog, &self.database.settings)?;
        if !names.is_empty() && names.len() != described.fields.len() {
            return fail(-158, "42811", &[&view.name.to_string()]);
        }
        if described.reads.contains(&view.id) {
            return fail(-20481, "429C3", &[&view.name.to_string()]);
        }
        for (field, name) in described.fields.iter_mut().zip(names) {
            field.name.clone_from(name);
        }
        view.columns.clear();
        for field in described.fields {
            self.alter(view, &column_for(field)?, false)?;
        }
        let columns = view.columns.iter().enumerate();
        let columns: Vec<_> = columns
            .map(|(at, column)| format!("c{at} AS c{}", column.id))
            .collect();
        described.selects.sort();
        described.selects.dedup();
        let base = |name: Name| {
            let is_view = self.catalog.table(&name)?.view.is_some();
            Ok((name, is_view))
        };
        view.view = Some(View {
            text: text.to_owned(),
            sql: Some(format!(
                "SELECT {} FROM ({})",
                columns.join(","),
                described.sql
            )),
            bases: described
                .selects
                .into_iter()
                .map(base)
                .collect::<Result<_>>()?,
            reads: described.reads,
        });
        Ok(())
    }

    /// Compiles the views over a table that has changed, come or gone. Those that fail are invalid.
    pub(super) fn revalidate_views(&mut self, base: &Name) -> Result<()> {
        let tables = self.catalog.tables.values();
        let dependents: Vec<_> = tables
            .filter_map(|table| {
                let view = table.view.as_ref()?;
                let depends = view.bases.iter().any(|(name, _)| name == base);
                depends.then(|| (Table::clone(table), view.clone()))
            })
            .collect();
        for (old, view) in dependents {
            let (Statement::Define(Definition::CreateView { columns, query, .. }), _) =
                crate::sql::parse(&view.text)?
            else {
                continue;
            };
            let mut fresh = old.clone();
            if self.bind(&mut fresh, &columns, &query, &view.text).is_err() {
                fresh = Table {
                    view: Some(View { sql: None, ..view }),
                    ..old
                };
            }
            let name = fresh.name.clone();
            self.publish(fresh)?;
            self.revalidate_views(&name)?;
        }
        Ok(())
    }
}
