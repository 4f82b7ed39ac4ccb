//! Queries. `expected` holds the types that an INSERT or a recursion wants for the result columns.

use super::scope::{Exposed, ExposedColumn, Scope};
use super::{Compiler, Field, Relation, Typed, common_type, joined};
use crate::error::{Result, error, fail};
use crate::sql::ast::{
    Body, CommonTable, Expr, Item, Join, JoinKind, Query, Select, SortKey, Source,
};
use crate::types::{Type, Value};

impl Relation {
    pub(super) fn columns(&self, prefix: &str) -> Vec<Typed> {
        self.fields
            .iter()
            .enumerate()
            .map(|(at, field)| Typed::new(format!("{prefix}c{at}"), field.ty, field.nullable))
            .collect()
    }

    fn rename(&mut self, names: &[String], table: &str) -> Result<()> {
        if !names.is_empty() && names.len() != self.fields.len() {
            return fail(-158, "42811", &[table]);
        }
        self.fields
            .iter_mut()
            .zip(names)
            .for_each(|(field, name)| field.name.clone_from(name));
        Ok(())
    }
}

fn select_list(values: &[Typed]) -> String {
    joined(
        values
            .iter()
            .enumerate()
            .map(|(at, value)| format!("{} AS c{at}", value.collated())),
        ",",
    )
}

fn sortable(value: &Typed) -> Result<()> {
    if value.ty.is_sortable() {
        Ok(())
    } else {
        fail(-134, "42907", &[value.ty.name()])
    }
}

impl Compiler<'_> {
    pub(super) fn query(&mut self, query: &Query, expected: &[Type]) -> Result<Relation> {
        let visible = self.common_tables.len();
        let with: Vec<_> = query
            .with
            .iter()
            .map(|table| self.common_table(table))
            .collect::<Result<_>>()?;
        let mut relation = if let Body::Select(select) = &query.body {
            self.select(select, &query.order, query.fetch.is_some(), expected)?
        } else {
            let Relation { sql, fields } = self.body(&query.body, expected)?;
            let mut relation = Relation {
                sql: format!("SELECT * FROM ({sql})"),
                fields,
            };
            relation.sql +=
                &self.order_by(&query.order, &relation.fields, &relation.columns(""))?;
            relation
        };
        for (keyword, count, absent) in [
            (" LIMIT ", &query.fetch, "-1"),
            (" OFFSET ", &query.offset, "0"),
        ] {
            if query.fetch.is_some() || query.offset.is_some() {
                let count = count.as_ref().map(|count| {
                    self.value(count)
                        .and_then(|count| self.cast(count, Type::BigInt))
                });
                relation.sql += keyword;
                relation.sql += count
                    .transpose()?
                    .as_ref()
                    .map_or(absent, |count| &count.sql);
            }
        }
        if !with.is_empty() {
            relation.sql = format!("WITH {} {}", with.join(","), relation.sql);
        }
        self.common_tables.truncate(visible);
        Ok(relation)
    }

    fn common_table(&mut self, table: &CommonTable) -> Result<String> {
        let (alias, scopes, visible) = (self.alias(), self.scopes.len(), self.common_tables.len());
        let (mut relation, recursion) = match (self.query(&table.query, &[]), &table.query.body) {
            // A table that does not exist yet may be this one.
            (Err(cause), Body::Set(start, "UNION ALL", step)) if cause.code == -204 => {
                self.scopes.truncate(scopes);
                self.common_tables.truncate(visible);
                (self.body(start, &[])?, Some(step))
            }
            (relation, _) => (relation?, None),
        };
        relation.rename(&table.columns, &table.name)?;
        let Relation {
            mut sql,
            mut fields,
        } = relation;
        let types: Vec<_> = fields.iter().map(|field| field.ty).collect();
        fields
            .iter_mut()
            .for_each(|field| field.nullable |= recursion.is_some());
        self.common_tables.push((
            table.name.clone(),
            Relation {
                sql: alias.clone(),
                fields,
            },
        ));
        if let Some(step) = recursion {
            let step = self.body(step, &types)?;
            if !step.fields.iter().map(|field| field.ty).eq(types) {
                return fail(-344, "42825", &[&table.name]);
            }
            sql = format!("SELECT * FROM ({sql}) UNION ALL {}", step.sql);
        }
        Ok(format!("{alias} AS ({sql})"))
    }

    fn body(&mut self, body: &Body, expected: &[Type]) -> Result<Relation> {
        match body {
            Body::Select(select) => self.select(select, &[], false, expected),
            Body::Nested(query) => self.query(query, expected),
            Body::Values(rows) => {
                let rows = rows
                    .iter()
                    .map(|row| self.values(row))
                    .collect::<Result<_>>()?;
                let (rows, fields) = self.align(rows, expected)?;
                let columns = (0..fields.len()).map(|at| format!("column{} AS c{at}", at + 1));
                let rows = rows.iter().map(|row| {
                    format!(
                        "({})",
                        joined(row.iter().map(|value| value.sql.clone()), ",")
                    )
                });
                Ok(Relation {
                    sql: format!(
                        "SELECT {} FROM (VALUES {})",
                        joined(columns, ","),
                        joined(rows, ",")
                    ),
                    fields,
                })
            }
            Body::Set(left, operator, right) => {
                // A chain of UNION ALL stays flat, so that a row passes through one query.
                let (mut first, mut others) = (left, vec![right]);
                while let (Body::Set(left, "UNION ALL", right), "UNION ALL") = (&**first, *operator)
                {
                    first = left;
                    others.push(right);
                }
                let sides: Vec<_> = (others.into_iter().chain([first]).rev())
                    .map(|side| self.body(side, expected))
                    .collect::<Result<_>>()?;
                let (rows, mut fields) =
                    self.align(sides.iter().map(|side| side.columns("")).collect(), &[])?;
                if *operator != "UNION ALL" {
                    rows[0].iter().try_for_each(sortable)?;
                }
                for (at, (field, first)) in fields.iter_mut().zip(&sides[0].fields).enumerate() {
                    if sides.iter().all(|side| side.fields[at].name == first.name) {
                        field.name.clone_from(&first.name);
                    }
                }
                let selects = rows
                    .iter()
                    .zip(&sides)
                    .map(|(row, side)| format!("SELECT {} FROM ({})", select_list(row), side.sql));
                Ok(Relation {
                    sql: joined(selects, &format!(" {operator} ")),
                    fields,
                })
            }
        }
    }

    /// Gives each column of these rows one type.
    fn align(
        &mut self,
        rows: Vec<Vec<Typed>>,
        expected: &[Type],
    ) -> Result<(Vec<Vec<Typed>>, Vec<Field>)> {
        if rows.iter().any(|row| row.len() != rows[0].len()) {
            return fail(-421, "42826", &[]);
        }
        let mut fields = Vec::new();
        for at in 0..rows[0].len() {
            let common =
                || common_type(rows.iter().map(|row| row[at].ty), error(-415, "42825", &[]));
            let ty = expected.get(at).map_or_else(common, |&ty| Ok(ty))?;
            fields.push(Field {
                name: String::new(),
                ty,
                nullable: rows.iter().any(|row| row[at].nullable),
            });
        }
        let mut convert = |row: Vec<Typed>| {
            row.into_iter()
                .zip(&fields)
                .map(|(value, field)| self.assign(value, field.ty, ""))
                .collect()
        };
        Ok((
            rows.into_iter().map(&mut convert).collect::<Result<_>>()?,
            fields,
        ))
    }

    fn select(
        &mut self,
        select: &Select,
        order: &[SortKey],
        limited: bool,
        expected: &[Type],
    ) -> Result<Relation> {
        self.scopes.push(Scope::default());
        let (mut clauses, mut rowid) = (String::new(), None);
        for join in &select.from {
            let (sql, stored) = self.join(join)?;
            clauses += &sql;
            rowid = stored.filter(|_| select.from.len() == 1);
        }
        if let Some(filter) = &select.filter {
            clauses += &format!(" WHERE {}", self.predicate(filter)?);
        }
        let groups = self.values(&select.group)?;
        groups.iter().try_for_each(sortable)?;
        if !groups.is_empty() {
            // SQLite would take an integer constant for a column number.
            let key = |group: &Typed| {
                if group.constant.is_some() {
                    "''".to_owned()
                } else {
                    group.collated()
                }
            };
            clauses += &format!(" GROUP BY {}", joined(groups.iter().map(key), ","));
        }
        let scope = self.scope();
        scope.groups = groups.into_iter().map(|group| group.sql).collect();
        scope.ungrouped.clear();
        scope.aggregates_allowed = true;

        let (values, fields) = self.items(&select.items, expected)?;
        if select.distinct {
            values.iter().try_for_each(sortable)?;
        }
        if let Some(having) = &select.having {
            clauses += &format!(" HAVING {}", self.predicate(having)?);
        }
        clauses += &self.order_by(order, &fields, &values)?;
        let scope = self.scopes.pop().unwrap_or_default();
        let grouped = scope.has_aggregate || !scope.groups.is_empty() || select.having.is_some();
        if let (true, Some(column)) = (grouped, scope.ungrouped.first()) {
            return fail(-119, "42803", &[column]);
        }
        // Rows come in insertion order, unless that would cost a limited lookup its index.
        let free_order =
            grouped || select.distinct || !order.is_empty() || limited && select.filter.is_some();
        if let Some(rowid) =
            rowid.filter(|_| !free_order && self.scopes.iter().all(|outer| outer.tables.is_empty()))
        {
            clauses += &format!(" ORDER BY {rowid}");
        }
        let distinct = if select.distinct { "DISTINCT " } else { "" };
        Ok(Relation {
            sql: format!("SELECT {distinct}{} FROM {clauses}", select_list(&values)),
            fields,
        })
    }

    fn items(&mut self, items: &[Item], expected: &[Type]) -> Result<(Vec<Typed>, Vec<Field>)> {
        let mut named = Vec::new();
        for item in items {
            match item {
                Item::All(qualifiers) => {
                    let scope = self.scope();
                    let tables = scope
                        .tables
                        .iter()
                        .filter(|table| table.is_named(qualifiers));
                    let columns: Vec<_> = tables
                        .flat_map(|table| &table.columns)
                        .filter(|column| !column.hidden)
                        .cloned()
                        .collect();
                    if columns.is_empty() {
                        return fail(-204, "42704", &[&qualifiers.join(".")]);
                    }
                    let ungrouped = columns
                        .iter()
                        .filter(|column| !scope.groups.contains(&column.value.sql));
                    scope
                        .ungrouped
                        .extend(ungrouped.map(|column| column.name.clone()));
                    named.extend(
                        columns
                            .into_iter()
                            .map(|column| (column.name, column.value)),
                    );
                }
                Item::Expr(expr @ Expr::Column(_, name), None) | Item::Expr(expr, Some(name)) => {
                    named.push((name.clone(), self.value(expr)?))
                }
                Item::Expr(expr, None) => named.push((String::new(), self.value(expr)?)),
            }
        }
        let (mut values, mut fields) = (Vec::new(), Vec::new());
        for (at, (name, value)) in named.into_iter().enumerate() {
            let ty = expected.get(at).copied().unwrap_or(value.ty);
            fields.push(Field {
                ty,
                nullable: value.nullable,
                name: name.clone(),
            });
            values.push(self.assign(value, ty, &name)?);
        }
        Ok((values, fields))
    }

    /// Adds a table to the scope. Returns its part of the FROM clause and, for a stored table, its rowid.
    fn join(&mut self, join: &Join) -> Result<(String, Option<String>)> {
        let alias = self.alias();
        let derived = |mut relation: Relation, name: &str| {
            relation.rename(&join.columns, name)?;
            let columns = relation
                .fields
                .iter()
                .zip(relation.columns(&format!("{alias}.")));
            let columns = columns.map(|(field, value)| ExposedColumn {
                name: field.name.clone(),
                value,
                hidden: false,
            });
            let name = join.alias.as_deref().unwrap_or(name).to_owned();
            Result::Ok((
                Exposed {
                    schema: None,
                    name,
                    columns: columns.collect(),
                },
                relation.sql,
                None,
            ))
        };
        let (mut exposed, source, rowid) = match &join.source {
            Source::Query(query) => {
                // A nested table expression cannot see its neighbours.
                let own = self.scopes.pop().unwrap_or_default();
                let Relation { sql, fields } = self.query(query, &[])?;
                self.scopes.push(own);
                derived(
                    Relation {
                        sql: format!("({sql})"),
                        fields,
                    },
                    "",
                )?
            }
            Source::Table { name, qualified } => {
                match self
                    .common_tables
                    .iter()
                    .rfind(|(common, _)| !qualified && *common == name.name)
                {
                    Some((name, common)) => derived(
                        Relation {
                            sql: common.sql.clone(),
                            fields: common.fields.clone(),
                        },
                        name,
                    )?,
                    None => {
                        let table = self.catalog.table(name)?;
                        if table.is_unreadable() {
                            return fail(-668, "57016", &["1", &table.name.to_string()]);
                        }
                        self.reads.push(table.id);
                        let mut exposed = Exposed::table(&table, join.alias.as_ref(), &alias);
                        if join.alias.is_none() {
                            (exposed.schema, exposed.name) =
                                (Some(name.schema.clone()), name.name.clone());
                        }
                        self.selects.push(table.name.clone());
                        match self.computed_rows(&table)? {
                            Some(sql) => (exposed, sql, None),
                            None => (
                                exposed,
                                format!("t{}", table.id),
                                Some(format!("{alias}.rowid")),
                            ),
                        }
                    }
                }
            }
        };
        let tables = &mut self.scope().tables;
        let keyword = if tables.is_empty() {
            ""
        } else {
            [" JOIN ", " LEFT JOIN ", " RIGHT JOIN ", " FULL JOIN "][join.kind as usize]
        };
        if matches!(join.kind, JoinKind::Right | JoinKind::Full) {
            tables.iter_mut().for_each(Exposed::make_nullable);
        }
        if matches!(join.kind, JoinKind::Left | JoinKind::Full) {
            exposed.make_nullable();
        }
        tables.push(exposed);
        let on = join.on.as_ref().map(|on| self.predicate(on)).transpose()?;
        Ok((
            format!(
                "{keyword}{source} {alias}{}",
                on.map(|on| format!(" ON {on}")).unwrap_or_default()
            ),
            rowid,
        ))
    }

    pub(super) fn order_by(
        &mut self,
        order: &[SortKey],
        fields: &[Field],
        values: &[Typed],
    ) -> Result<String> {
        // SQLite sees that a window's order is the result's only if the columns go by number.
        let has_window = values.iter().any(|value| value.sql.contains(" OVER("));
        let mut keys = Vec::new();
        for key in order {
            let position = match &key.expr {
                Expr::Constant(Value::Int(number), _) => Some(
                    (1..=values.len())
                        .position(|n| n as i64 == *number)
                        .ok_or_else(|| error(-125, "42805", &[]))?,
                ),
                Expr::Column(qualifiers, name) if qualifiers.is_empty() => {
                    fields.iter().position(|field| field.name == *name)
                }
                _ => None,
            };
            let value =
                position.map_or_else(|| self.value(&key.expr), |at| Ok(values[at].clone()))?;
            sortable(&value)?;
            // NULL sorts high in Db2 and low in SQLite.
            let nulls = match (value.nullable, key.nulls_first.unwrap_or(key.descending)) {
                (false, _) => "",
                (true, true) => " NULLS FIRST",
                (true, false) => " NULLS LAST",
            };
            if value.constant.is_none() {
                keys.push(format!(
                    "{}{}{nulls}",
                    position
                        .filter(|_| has_window)
                        .map_or_else(|| value.collated(), |at| (at + 1).to_string()),
                    if key.descending { " DESC" } else { "" }
                ));
            }
        }
        Ok(if keys.is_empty() {
            String::new()
        } else {
            format!(" ORDER BY {}", keys.join(","))
        })
    }
}
