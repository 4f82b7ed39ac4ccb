//! Keeps the SYSCAT tables in step with the catalog.

use std::collections::BTreeSet;

use super::Transaction;
use crate::catalog::{Index, Rule, Table};
use crate::error::Result;
use crate::sql::ast::{Definition, Name, Statement, USER};
use crate::types::{Family, Row, Shape, Type, Value};

/// A row from anything that converts to a value.
#[macro_export]
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::types::Value::from($value)),*] };
}

/// Db2 pads schema names to eight bytes.
fn schema(name: &str) -> String {
    format!("{name}{}", " ".repeat(8usize.saturating_sub(name.len())))
}

fn flag(condition: bool) -> &'static str {
    if condition { "Y" } else { "N" }
}

/// LENGTH, SCALE, TYPESTRINGUNITS, STRINGUNITSLENGTH and CODEPAGE.
fn attributes(ty: Type) -> Row {
    let (units, length) = match ty {
        Type::String(Family::Char | Family::Bits, _, length) => Some(("OCTETS", i64::from(length))),
        Type::String(Family::Graphic, _, length) => Some(("CODEUNITS16", length.into())),
        Type::String(Family::Char32 | Family::Graphic32, _, length) => {
            Some(("CODEUNITS32", length.into()))
        }
        _ => None,
    }
    .unzip();
    row![
        i64::from(ty.length()),
        i64::from(ty.scale()),
        units,
        length,
        i64::from(ty.code_page())
    ]
}

impl Transaction<'_> {
    /// Creates the system tables of a new database, and those in `more`.
    pub(super) fn install_catalog(&mut self, more: &str) -> Result<()> {
        let mut tables = Vec::new();
        for text in include_str!("syscat.sql").split(';').chain([more]) {
            if let (Statement::Define(Definition::CreateTable { name, parts, .. }), _) =
                crate::sql::parse(text)?
            {
                let table = self.create_table(&name, None, &parts)?;
                if let [first, second, ..] = &table.columns[..] {
                    self.write(
                        &format!(
                            "CREATE INDEX i{0} ON t{0}({1},{2})",
                            table.id,
                            first.collated(),
                            second.collated()
                        ),
                        &[],
                    )?;
                }
                tables.push(self.store_definition(table)?);
            }
        }
        tables.iter().try_for_each(|table| self.describe(table))?;
        self.append(
            &*self.catalog.table(&Name::new("SYSIBM", "SYSDUMMY1"))?,
            row!["Y"],
        )?;
        self.describe_types()
    }

    fn list(&mut self, view: &str, row: Row) -> Result<()> {
        self.append(&*self.catalog.table(&Name::new("SYSCAT", view))?, row)
    }

    /// Deletes a view's rows about an object and returns their third and fourth columns.
    fn unlist(&mut self, view: &str, key: &[Value]) -> Result<Vec<Row>> {
        let view = self.catalog.table(&Name::new("SYSCAT", view))?;
        self.written.insert(view.id);
        let (third, fourth) = (view.columns[2].id, view.columns[3].id);
        self.read(
            &format!(
                "DELETE FROM t{} WHERE {} RETURNING c{third},c{fourth}",
                view.id,
                view.matching_sql(&[0, 1])
            ),
            key,
        )
    }

    pub(super) fn forget(&mut self, table: &Name) -> Result<()> {
        let key = row![table.schema.as_str(), table.name.as_str()];
        for index in self.unlist("INDEXES", &key)? {
            self.unlist("INDEXCOLUSE", &index)?;
        }
        ["TABLES", "COLUMNS", "TABCONST", "KEYCOLUSE"]
            .into_iter()
            .try_for_each(|view| self.unlist(view, &key).map(drop))
    }

    pub(super) fn describe(&mut self, table: &Table) -> Result<()> {
        let owner = row![schema(&table.name.schema), table.name.name.as_str()];
        let key = table
            .primary_key()
            .map(Index::positions)
            .unwrap_or_default();
        let kind = if table.is_system() { "V" } else { "T" };
        let (created, altered, count) = (
            table.created.as_str(),
            table.altered.as_str(),
            table.columns.len() as i64,
        );
        let facts = row![
            USER,
            kind,
            "N",
            created,
            altered,
            count,
            i64::from(table.id % 32_768),
            2,
            -1,
            key.len() as i64,
            flag(table.data_capture),
            "R",
            table.remarks.clone()
        ];
        self.list("TABLES", [owner.clone(), facts].concat())?;
        for (at, column) in table.columns.iter().enumerate() {
            let ty = match &column.distinct_type {
                Some(name) => row![
                    schema(&name.schema),
                    name.name.as_str(),
                    0,
                    0,
                    Value::Null,
                    Value::Null,
                    i64::from(column.ty.code_page())
                ],
                None => [
                    row![schema("SYSIBM"), column.ty.name()],
                    attributes(column.ty),
                ]
                .concat(),
            };
            let key_sequence = key
                .iter()
                .position(|&position| position == at)
                .map(|n| n as i64 + 1);
            let generated = column
                .identity
                .map_or(" ", |identity| if identity.always { "A" } else { "D" });
            let hidden = if column.hidden { "I" } else { " " };
            let rest = row![
                column.default.clone(),
                flag(column.nullable),
                key_sequence,
                hidden,
                flag(column.identity.is_some()),
                generated,
                column.remarks.clone()
            ];
            self.list(
                "COLUMNS",
                [
                    owner.clone(),
                    row![column.name.as_str(), at as i64],
                    ty,
                    rest,
                ]
                .concat(),
            )?;
        }
        (1..)
            .zip(&table.indexes)
            .try_for_each(|(number, index)| self.describe_index(table, &owner, number, index))
    }

    fn describe_index(
        &mut self,
        table: &Table,
        owner: &[Value],
        number: i64,
        index: &Index,
    ) -> Result<()> {
        let name = row![schema(&index.name.schema), index.name.name.as_str()];
        let rule = ["P", "U", "D"][index.rule as usize];
        let keys = index
            .keys
            .iter()
            .map(|&(at, descending)| (at, if descending { "D" } else { "A" }));
        let mut names = String::new();
        for (sequence, (at, order)) in
            (1..).zip(keys.chain(index.include.iter().map(|&at| (at, "I"))))
        {
            let column = table.columns[at].name.as_str();
            names = format!("{names}{}{column}", if order == "D" { '-' } else { '+' });
            self.list(
                "INDEXCOLUSE",
                [name.clone(), row![column, sequence as i64, order, "N"]].concat(),
            )?;
            if let Some(constraint) = &index.constraint {
                self.list(
                    "KEYCOLUSE",
                    [owner, &row![constraint.as_str(), column, sequence as i64]].concat(),
                )?;
            }
        }
        if let Some(constraint) = &index.constraint {
            self.list(
                "TABCONST",
                [owner, &row![constraint.as_str(), rule, "Y"]].concat(),
            )?;
        }
        names.truncate(names.floor_char_boundary(640));
        let unique_count = if index.rule == Rule::Duplicates {
            -1
        } else {
            index.keys.len() as i64
        };
        let (count, required) = (
            (index.keys.len() + index.include.len()) as i64,
            i64::from(index.constraint.is_some()),
        );
        self.list(
            "INDEXES",
            [
                owner,
                &name,
                &row![
                    names,
                    rule,
                    count,
                    unique_count,
                    "REG ",
                    number,
                    1 - required,
                    required,
                    "Y"
                ],
            ]
            .concat(),
        )
    }

    pub(super) fn describe_types(&mut self) -> Result<()> {
        use Type::*;
        self.write(
            &format!(
                "DELETE FROM t{}",
                self.catalog.table(&Name::new("SYSCAT", "DATATYPES"))?.id
            ),
            &[],
        )?;
        let strings = [Family::Char, Family::Graphic, Family::Binary]
            .into_iter()
            .flat_map(|family| {
                [Shape::Fixed, Shape::Varying, Shape::Long, Shape::Lob]
                    .map(|shape| String(family, shape, 0))
            });
        let others = [
            Boolean,
            SmallInt,
            Integer,
            BigInt,
            Decimal(0, 0),
            Real,
            Double,
            DecFloat(34),
            Date,
            Time,
            Timestamp(6),
            Xml,
        ];
        for name in strings
            .chain(others)
            .map(Type::name)
            .collect::<BTreeSet<_>>()
        {
            self.list(
                "DATATYPES",
                row![
                    schema("SYSIBM"),
                    name,
                    Value::Null,
                    Value::Null,
                    "S",
                    0,
                    0,
                    Value::Null,
                    Value::Null,
                    0
                ],
            )?;
        }
        for (name, &source) in &self.catalog.clone().types {
            let names = row![
                schema(&name.schema),
                name.name.as_str(),
                schema("SYSIBM"),
                source.name(),
                "T"
            ];
            self.list("DATATYPES", [names, attributes(source)].concat())?;
        }
        Ok(())
    }
}
