//! The SYSIBM catalog tables of Db2 for z/OS.

use db2stream_model::{Column, DataType, Row};

use super::Lot;
use super::dialect::{Described, Dialect};
use crate::sql::{integer, name, text};

pub(super) const DIALECT: Dialect = Dialect {
    tables: "SYSIBM.SYSTABLES",
    schema: "CREATOR",
    name: "NAME",
    created: "CREATEDTS",
    altered: "ALTEREDTS",
    source_altered: "S.ALTEREDTS",
    columns,
    column,
    unique_indexes,
    registered_unique_indexes: [
        "SELECT I.TBCREATOR, I.TBNAME, I.NAME, I.CREATOR, K.COLNAME FROM SYSIBM.SYSINDEXES I \
         JOIN SYSIBM.SYSKEYS K ON K.IXCREATOR = I.CREATOR AND K.IXNAME = I.NAME",
        "R.SOURCE_OWNER = I.TBCREATOR AND R.SOURCE_TABLE = I.TBNAME \
         WHERE I.UNIQUERULE IN ('U', 'C', 'R') AND K.ORDERING <> ' '",
    ],
    hidden: "P",
};

/// Db2 adds hidden columns of its own to tables with large objects or XML. No default is a CLOB.
fn columns(lot: &Lot<'_>, _with_long_defaults: bool) -> String {
    format!(
        "SELECT C.TBCREATOR, C.TBNAME, CURRENT SERVER, C.HIDDEN, 0, \
                C.NAME, C.KEYSEQ, C.NULLS, C.\"DEFAULT\", C.DEFAULTVALUE, \
                C.COLTYPE, C.LENGTH, C.SCALE, C.FOREIGNKEY, C.LENGTH2, D.SOURCETYPE \
         FROM SYSIBM.SYSCOLUMNS C LEFT JOIN SYSIBM.SYSDATATYPES D \
           ON C.COLTYPE = 'DISTINCT' AND D.\"SCHEMA\" = C.TYPESCHEMA AND D.NAME = C.TYPENAME \
         WHERE {} AND C.COLNO > 0 \
           AND NOT (C.HIDDEN = 'P' AND C.NAME LIKE 'DB2_GENERATED%') ORDER BY C.COLNO",
        lot.condition("C.TBCREATOR", "C.TBNAME")
    )
}

/// C and R are unique indexes that enforce a constraint. An include column has no ordering.
fn unique_indexes(lot: &Lot<'_>) -> String {
    format!(
        "{} WHERE {} AND I.UNIQUERULE IN ('U', 'C', 'R') AND K.ORDERING <> ' ' ORDER BY K.COLSEQ",
        DIALECT.registered_unique_indexes[0],
        lot.condition("I.TBCREATOR", "I.TBNAME")
    )
}

fn column(row: Row<'_>) -> Described {
    let type_name = name(row, if text(row, 10).is_some() { 10 } else { 5 });
    let data_type = data_type(&type_name, row.cells(6, 4)).ok_or(type_name)?;
    let code = name(row, 3);
    Ok(Column {
        default: default(&code, &text(row, 4).unwrap_or_default()),
        identity: matches!(code.as_str(), "I" | "J"),
        generated: matches!(code.as_str(), "A" | "D" | "E" | "F"),
        ..Column::new(name(row, 0), data_type, name(row, 2) == "Y")
    })
}

/// The default as DDL spells it, from the code in DEFAULT and the text in DEFAULTVALUE.
fn default(code: &str, value: &str) -> Option<String> {
    match code {
        "1" | "8" => Some(format!("'{}'", value.replace('\'', "''"))),
        "2" | "3" | "4" | "9" => Some(value.trim().to_owned()),
        "5" => Some(format!("X'{}'", value.trim())),
        "U" => Some("USER".into()),
        _ => None,
    }
}

/// From the cells LENGTH, SCALE, FOREIGNKEY and LENGTH2. The long names are those of SOURCETYPE.
fn data_type(name_of_type: &str, cells: Row<'_>) -> Option<DataType> {
    let length = u32::try_from(integer(cells, 0)?).ok()?;
    let scale = u8::try_from(integer(cells, 1)?).ok()?;
    let bit_data = name(cells, 2) == "B";
    let large_length = u32::try_from(integer(cells, 3)?).ok()?;
    Some(match name_of_type {
        "SMALLINT" => DataType::SmallInt,
        "INTEGER" => DataType::Integer,
        "BIGINT" => DataType::BigInt,
        "FLOAT" | "REAL" if length == 4 => DataType::Real,
        "FLOAT" | "DOUBLE" => DataType::Double,
        "DECIMAL" => DataType::Decimal {
            precision: u8::try_from(length).ok()?,
            scale,
        },
        "DECFLOAT" => DataType::DecFloat {
            digits: if length == 8 { 16 } else { 34 },
        },
        "CHAR" | "CHARACTER" if bit_data => DataType::CharForBitData(length),
        "CHAR" | "CHARACTER" => DataType::Char(length),
        "VARCHAR" | "LONGVAR" if bit_data => DataType::VarCharForBitData(length),
        "VARCHAR" | "LONGVAR" => DataType::VarChar(length),
        "GRAPHIC" => DataType::Graphic(length),
        "VARG" | "LONGVARG" | "VARGRAPHIC" => DataType::VarGraphic(length),
        "BINARY" => DataType::Binary(length),
        "VARBIN" | "VARBINARY" => DataType::VarBinary(length),
        "ROWID" => DataType::VarCharForBitData(large_length),
        "DATE" => DataType::Date,
        "TIME" => DataType::Time,
        // Columns from before variable precision have six digits, and say 0.
        "TIMESTMP" | "TIMESTAMP" => DataType::Timestamp {
            precision: if (length, scale) == (10, 0) { 6 } else { scale },
        },
        "TIMESTZ" | "TIMESTAMP WITH TIME ZONE" => DataType::ZonedTimestamp { precision: scale },
        "CLOB" => DataType::Clob(large_length),
        "DBCLOB" => DataType::DbClob(large_length),
        "BLOB" => DataType::Blob(large_length),
        "XML" => DataType::Xml,
        _ => return None,
    })
}
