//! Finds the column that a name means.

use super::{Compiler, Typed};
use crate::catalog::Table;
use crate::control::statements;
use crate::error::{Result, fail};

#[derive(Default)]
pub struct Scope {
    pub tables: Vec<Exposed>,
    /// The SQL of the GROUP BY expressions.
    pub groups: Vec<String>,
    /// Columns used outside any aggregate or grouping expression.
    pub ungrouped: Vec<String>,
    pub aggregates_allowed: bool,
    pub has_aggregate: bool,
}

/// A table under the name that its FROM clause gives it.
pub struct Exposed {
    pub schema: Option<String>,
    pub name: String,
    pub columns: Vec<ExposedColumn>,
}

#[derive(Clone)]
pub struct ExposedColumn {
    pub name: String,
    pub value: Typed,
    pub hidden: bool,
}

impl Exposed {
    pub fn table(table: &Table, correlation: Option<&String>, alias: &str) -> Exposed {
        let columns = table.columns.iter().map(|column| ExposedColumn {
            name: column.name.clone(),
            value: Typed::new(
                format!("{alias}.c{}", column.id),
                column.ty,
                column.nullable,
            ),
            hidden: column.hidden,
        });
        Exposed {
            schema: correlation.is_none().then(|| table.name.schema.clone()),
            name: correlation.unwrap_or(&table.name.name).clone(),
            columns: columns.collect(),
        }
    }

    pub fn is_named(&self, qualifiers: &[String]) -> bool {
        match qualifiers {
            [] => true,
            [name] => *name == self.name,
            [schema, .., name] => Some(schema) == self.schema.as_ref() && *name == self.name,
        }
    }

    pub fn make_nullable(&mut self) {
        for column in &mut self.columns {
            column.value.nullable = true;
        }
    }
}

impl Compiler<'_> {
    /// The innermost scope. An expression outside any query gets an empty one.
    pub(super) fn scope(&mut self) -> &mut Scope {
        if self.scopes.is_empty() {
            self.scopes.push(Scope::default());
        }
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    /// The SQLite source of the rows of a table that has none stored.
    pub(super) fn computed_rows(&mut self, table: &Table) -> Result<Option<String>> {
        let Some(view) = &table.view else {
            return Ok(statements::source(table));
        };
        self.reads.extend(&view.reads);
        match &view.sql {
            Some(sql) => Ok(Some(format!("({sql})"))),
            None => fail(
                -727,
                "56098",
                &["3", "-204", "42704", &table.name.to_string()],
            ),
        }
    }

    pub(super) fn column(&mut self, qualifiers: &[String], name: &str) -> Result<Typed> {
        let written = || [qualifiers, &[name.to_owned()]].concat().join(".");
        for scope in self.scopes.iter_mut().rev() {
            let tables = scope
                .tables
                .iter()
                .filter(|table| table.is_named(qualifiers));
            let mut found = tables
                .flat_map(|table| &table.columns)
                .filter(|column| column.name == name);
            match (found.next(), found.next()) {
                (Some(column), None) => {
                    if !scope.groups.contains(&column.value.sql) {
                        scope.ungrouped.push(name.to_owned());
                    }
                    return Ok(column.value.clone());
                }
                (Some(_), Some(_)) => return fail(-203, "42702", &[&written()]),
                _ => {}
            }
        }
        fail(-206, "42703", &[&written()])
    }
}
