//! SYSCAT, the catalog of Db2 for Linux, UNIX and Windows.

use std::collections::BTreeSet;

use super::{Entries, Views, flag};
use crate::catalog::{Catalog, Index, Rule, Table};
use crate::row;
use crate::sql::ast::{Stamp, USER};
use crate::types::{Family, Row, Shape, Type, Value};

pub static VIEWS: Views = Views {
    schema: "SYSCAT",
    definitions: include_str!("luw.sql"),
    by_table: &[
        "TABLES",
        "COLUMNS",
        "TABCONST",
        "KEYCOLUSE",
        "VIEWS",
        "TABDEP",
        "PERIODS",
    ],
    indexes: "INDEXES",
    index_columns: "INDEXCOLUSE",
    types: "DATATYPES",
    describe_table,
    describe_types,
    by_grantee: &["TABAUTH", "DBAUTH", "ROLEAUTH"],
    describe_authority: super::privileges::describe_luw,
};

/// Db2 pads schema names to eight bytes.
pub fn schema(name: &str) -> String {
    format!("{name}{}", " ".repeat(8usize.saturating_sub(name.len())))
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

fn describe_table(table: &Table) -> Entries {
    let owner = row![schema(&table.name.schema), table.name.name.as_str()];
    let key = table
        .primary_key()
        .map(Index::positions)
        .unwrap_or_default();
    let kind = if table.is_system() || table.view.is_some() {
        "V"
    } else if table.alias_of.is_some() {
        "A"
    } else if table.materialized.is_some() {
        "S"
    } else {
        "T"
    };
    let identity = row![
        USER,
        kind,
        if table.is_integrity_pending() {
            "C"
        } else {
            "N"
        },
        table.created.as_str(),
        table.altered.as_str()
    ];
    let sizes = row![
        table.columns.len() as i64,
        i64::from(table.id % 32_768),
        2,
        -1,
        key.len() as i64
    ];
    let organization = match kind {
        _ if table.is_column_organized => "C",
        "V" | "A" => "N",
        _ => "R",
    };
    let base = table.alias_of.as_ref();
    let temporal = if table.history.is_some() { "S" } else { "N" };
    let rest = row![
        if table.logs_long_columns {
            "L"
        } else {
            flag(table.data_capture)
        },
        organization,
        table.remarks.clone(),
        Value::Null,
        base.map(|base| schema(&base.schema)),
        base.map(|base| base.name.as_str()),
        temporal
    ];
    let mut entries = vec![("TABLES", [owner.clone(), identity, sizes, rest].concat())];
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
        let generated = match column.generated_always() {
            None => " ",
            Some(false) => "D",
            Some(true) => "A",
        };
        let is = |stamp| flag(column.stamp == Some(stamp));
        let hidden = if column.hidden { "I" } else { " " };
        let rest = row![
            column.default.clone(),
            flag(column.nullable),
            key_sequence,
            hidden,
            flag(column.identity.is_some()),
            generated,
            column.remarks.clone(),
            is(Stamp::RowBegin),
            is(Stamp::RowEnd),
            is(Stamp::TransactionStart),
            flag(matches!(column.stamp, Some(Stamp::RowChange { .. }))),
            column.implicit_value.clone()
        ];
        entries.push((
            "COLUMNS",
            [
                owner.clone(),
                row![column.name.as_str(), at as i64],
                ty,
                rest,
            ]
            .concat(),
        ));
    }
    entries.extend(
        (1..)
            .zip(&table.indexes)
            .flat_map(|(number, index)| describe_index(table, &owner, number, index)),
    );
    entries.extend(describe_view(table, &owner));
    entries.extend(describe_period(table, &owner));
    entries
}

fn describe_view(table: &Table, owner: &[Value]) -> Entries {
    let Some(view) = &table.view else {
        return Entries::new();
    };
    let facts = row![USER, "N", "Y", flag(view.sql.is_some()), view.text.as_str()];
    let bases = view.bases.iter().map(|(name, is_view)| {
        let base = row![
            "V",
            schema(&name.schema),
            name.name.as_str(),
            if *is_view { "V" } else { "T" }
        ];
        ("TABDEP", [owner, &base].concat())
    });
    bases.chain([("VIEWS", [owner, &facts].concat())]).collect()
}

fn describe_period(table: &Table, owner: &[Value]) -> Option<(&'static str, Row)> {
    let column = |stamp| Some(table.columns[table.stamped(stamp)?].name.as_str());
    let history = table.history.as_ref();
    let facts = row![
        "SYSTEM_TIME",
        column(Stamp::RowBegin)?,
        column(Stamp::RowEnd)?,
        "S",
        history.map(|name| schema(&name.schema)),
        history.map(|name| name.name.as_str())
    ];
    table
        .has_period
        .then(|| ("PERIODS", [owner, &facts].concat()))
}

fn describe_index(table: &Table, owner: &[Value], number: i64, index: &Index) -> Entries {
    let name = row![schema(&index.name.schema), index.name.name.as_str()];
    let rule = ["P", "U", "D"][index.rule as usize];
    let (mut entries, mut names) = (Entries::new(), String::new());
    for (sequence, (at, order)) in (1i64..).zip(index.columns("I")) {
        let column = table.columns[at].name.as_str();
        names = format!("{names}{}{column}", if order == "D" { '-' } else { '+' });
        entries.push((
            "INDEXCOLUSE",
            [name.clone(), row![column, sequence, order, "N"]].concat(),
        ));
        if let Some(constraint) = &index.constraint {
            entries.push((
                "KEYCOLUSE",
                [owner, &row![constraint.as_str(), column, sequence]].concat(),
            ));
        }
    }
    if let Some(constraint) = &index.constraint {
        entries.push((
            "TABCONST",
            [owner, &row![constraint.as_str(), rule, "Y"]].concat(),
        ));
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
    let facts = row![
        names,
        rule,
        count,
        unique_count,
        "REG ",
        number,
        1 - required,
        required,
        flag(!index.excludes_null_keys)
    ];
    entries.push(("INDEXES", [owner, &name, &facts].concat()));
    entries
}

fn describe_types(catalog: &Catalog) -> Vec<Row> {
    use Type::*;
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
    let built_in = strings
        .chain(others)
        .map(Type::name)
        .collect::<BTreeSet<_>>()
        .into_iter();
    let built_in = built_in.map(|name| {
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
        ]
    });
    let distinct = catalog.types.iter().map(|(name, &source)| {
        let names = row![
            schema(&name.schema),
            name.name.as_str(),
            schema("SYSIBM"),
            source.name(),
            "T"
        ];
        [names, attributes(source)].concat()
    });
    built_in.chain(distinct).collect()
}
