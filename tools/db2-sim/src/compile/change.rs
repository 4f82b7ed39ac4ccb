//! INSERT, UPDATE and DELETE become queries for the rows, which the engine then writes one by one.

use std::sync::Arc;

use super::scope::Exposed;
use super::{Action, Compiler, Typed, joined};
use crate::catalog::{Catalog, Column, Table};
use crate::error::{Result, error, fail};
use crate::settings::Settings;
use crate::sql::ast::{Body, Expr, Name, Query, Stamp, Target};
use crate::sql::parse_expression;
use crate::types::Value;

/// Stands in an identity or ROW CHANGE TIMESTAMP column for the value that the engine generates.
pub const NEXT_IDENTITY: Value = Value::Blob(Vec::new());

/// Checks a column's default and returns the SQLite expression for it.
pub fn default_value(column: &Column, catalog: &Catalog, settings: &Settings) -> Result<String> {
    let checked = Compiler::new(catalog, settings, 0).default(column).ok();
    let usable = |value: &Typed| column.nullable || column.default.is_none() || !value.nullable;
    let invalid = || error(-574, "42894", &[&column.name, ""]);
    Ok(checked.filter(usable).ok_or_else(invalid)?.sql)
}

/// The SQLite expression for a generated column's value in the row `a0`.
pub fn row_value(
    table: &Table,
    column: &Column,
    text: &str,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<String> {
    let mut compiler = over_row(table, catalog, settings);
    let value = compiler.value(&parse_expression(text)?)?;
    // It must follow from the row alone: from no other table, and not from the clock.
    if !compiler.reads.is_empty() || value.sql.contains("?1") {
        return fail(-548, "42621", &[&column.name]);
    }
    Ok(compiler.assign(value, column.ty, &column.name)?.sql)
}

fn over_row<'a>(table: &Table, catalog: &'a Catalog, settings: &'a Settings) -> Compiler<'a> {
    let mut compiler = Compiler::new(catalog, settings, 0);
    (compiler.scope().tables).push(Exposed::table(table, None, "a0"));
    compiler
}

/// The SQLite expression for a search condition on the row `a0`.
pub fn row_condition(
    table: &Table,
    text: &str,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<String> {
    let mut compiler = over_row(table, catalog, settings);
    compiler.predicate(&parse_expression(text)?)
}

impl Compiler<'_> {
    fn default(&mut self, column: &Column) -> Result<Typed> {
        if column.identity.is_some() || matches!(column.stamp, Some(Stamp::RowChange { .. })) {
            return Ok(Typed::constant(NEXT_IDENTITY, column.ty));
        }
        let value = self.value(&parse_expression(
            column.default.as_deref().unwrap_or("NULL"),
        )?)?;
        self.assign(value, column.ty, &column.name)
    }

    fn new_value(&mut self, column: &Column, expr: &Expr) -> Result<Typed> {
        if matches!(expr, Expr::Default) {
            return self.default(column);
        }
        settable(column)?;
        let value = self.value(expr)?;
        self.assign(value, column.ty, &column.name)
    }

    fn writable(&self, name: &Name) -> Result<Arc<Table>> {
        let table = self.catalog.table(name)?;
        if table.is_system() {
            fail(-607, "42832", &["INSERT, UPDATE or DELETE"])
        } else if table.view.is_some() || table.materialized.is_some() {
            fail(-150, "42807", &[])
        } else {
            Ok(table)
        }
    }

    pub(super) fn insert(
        &mut self,
        table: &Name,
        columns: &[String],
        source: &Query,
    ) -> Result<Action> {
        let table = self.writable(table)?;
        let mut listed = positions(&table, columns.iter())?;
        if columns.is_empty() {
            listed.extend((0..table.columns.len()).filter(|&at| !table.columns[at].hidden));
        }
        let targets: Vec<_> = listed.iter().map(|&at| &table.columns[at]).collect();
        let (from, names): (_, Vec<_>) =
            if let (Body::Values(rows), None) = (&source.body, &source.fetch) {
                let mut tuples = Vec::new();
                for row in rows {
                    if row.len() != targets.len() {
                        return fail(-117, "42802", &[]);
                    }
                    let values: Result<Vec<_>> = targets
                        .iter()
                        .zip(row)
                        .map(|(column, expr)| Ok(self.new_value(column, expr)?.sql))
                        .collect();
                    tuples.push(format!("({})", values?.join(",")));
                }
                (
                    format!("VALUES {}", tuples.join(",")),
                    (1..=targets.len()).map(|n| format!("column{n}")).collect(),
                )
            } else {
                targets.iter().copied().try_for_each(settable)?;
                let relation = self.query(
                    source,
                    &targets.iter().map(|column| column.ty).collect::<Vec<_>>(),
                )?;
                if relation.fields.len() != targets.len() {
                    return fail(-117, "42802", &[]);
                }
                (
                    relation.sql,
                    (0..targets.len()).map(|at| format!("c{at}")).collect(),
                )
            };
        let mut row = Vec::new();
        for (at, column) in table.columns.iter().enumerate() {
            let given = listed.iter().position(|&position| position == at);
            row.push(given.map_or_else(
                || self.default(column).map(|value| value.sql),
                |n| Ok(names[n].clone()),
            )?);
        }
        Ok(Action::Insert(
            table.clone(),
            format!("SELECT {} FROM ({from})", row.join(",")),
        ))
    }

    pub(super) fn update(
        &mut self,
        target: &Target,
        assignments: &[(String, Expr)],
    ) -> Result<Action> {
        let (table, old_row, from) = self.target(target)?;
        let assigned = positions(&table, assignments.iter().map(|(column, _)| column))?;
        let values = assigned
            .iter()
            .zip(assignments)
            .map(|(&at, (_, expr))| self.new_value(&table.columns[at], expr));
        let values = joined(
            values
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .map(|value| value.sql),
            ",",
        );
        Ok(Action::Update(
            table,
            assigned,
            format!("SELECT {old_row},{values} {from}"),
        ))
    }

    pub(super) fn delete(&mut self, target: &Target) -> Result<Action> {
        let (table, old_row, from) = self.target(target)?;
        Ok(Action::Delete(table, format!("SELECT {old_row} {from}")))
    }

    fn target(&mut self, target: &Target) -> Result<(Arc<Table>, String, String)> {
        let table = self.writable(&target.table)?;
        self.scope()
            .tables
            .push(Exposed::table(&table, target.alias.as_ref(), "a0"));
        let filter = target
            .filter
            .as_ref()
            .map_or(Ok("1".to_owned()), |filter| self.predicate(filter))?;
        let old_row = format!("a0.rowid,{}", table.stored_columns("a0."));
        let from = format!("FROM t{} a0 WHERE {filter} ORDER BY +a0.rowid", table.id);
        Ok((table, old_row, from))
    }
}

fn settable(column: &Column) -> Result<()> {
    if column.generated_always() == Some(true) {
        fail(-798, "428C9", &[&column.name])
    } else {
        Ok(())
    }
}

fn positions<'a>(table: &Table, names: impl Iterator<Item = &'a String>) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in names {
        let position = table.position(name)?;
        if positions.contains(&position) {
            return fail(-121, "42701", &[name]);
        }
        positions.push(position);
    }
    Ok(positions)
}
