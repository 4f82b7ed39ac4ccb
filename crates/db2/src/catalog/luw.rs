//! The SYSCAT views of Db2 for Linux, UNIX and Windows.

use db2stream_model::{Column, DataType, Row};

use super::Lot;
use super::dialect::{Described, Dialect, LONGEST_DEFAULT};
use crate::sql::{integer, name, text};

/// The rows U of INDEXCOLUSE that make up what is unique in the index I, for every row of its table.
/// Include columns are no part of that. Under EXCLUDE NULL KEYS any number of rows can have the key
/// that is all NULL, unless one of its columns is NOT NULL.
macro_rules! unique_columns {
    () => {
        "I.UNIQUERULE = 'U' AND U.COLORDER <> 'I' AND (I.NULLKEYS <> 'N' OR EXISTS (\
         SELECT 1 FROM SYSCAT.INDEXCOLUSE K JOIN SYSCAT.COLUMNS C ON C.COLNAME = K.COLNAME \
         WHERE K.INDSCHEMA = I.INDSCHEMA AND K.INDNAME = I.INDNAME AND K.COLORDER <> 'I' \
           AND C.TABSCHEMA = I.TABSCHEMA AND C.TABNAME = I.TABNAME AND C.NULLS = 'N'))"
    };
}

pub(super) const DIALECT: Dialect = Dialect {
    tables: "SYSCAT.TABLES",
    schema: "TABSCHEMA",
    name: "TABNAME",
    created: "CREATE_TIME",
    altered: "ALTER_TIME",
    // The rows of an attached partition appear with SET INTEGRITY, which logs none of them and need
    // not move ALTER_TIME. It ends the status C.
    source_altered: "CASE S.STATUS WHEN 'C' THEN S.ALTER_TIME - 1 MICROSECOND ELSE S.ALTER_TIME END",
    columns,
    column,
    unique_indexes,
    registered_unique_indexes: [
        "SELECT I.TABSCHEMA, I.TABNAME, I.INDNAME, I.INDSCHEMA, U.COLNAME FROM SYSCAT.INDEXES I \
         JOIN SYSCAT.INDEXCOLUSE U ON U.INDSCHEMA = I.INDSCHEMA AND U.INDNAME = I.INDNAME",
        concat!(
            "R.SOURCE_OWNER = I.TABSCHEMA AND R.SOURCE_TABLE = I.TABNAME WHERE ",
            unique_columns!()
        ),
    ],
    hidden: "I",
};

/// A distinct type has its source type and length in SYSCAT.DATATYPES.
fn columns(lot: &Lot<'_>, with_long_defaults: bool) -> String {
    let default = match with_long_defaults {
        true => "C.\"DEFAULT\"".to_owned(),
        false => format!(
            "CASE WHEN LENGTH(C.\"DEFAULT\") <= {LONGEST_DEFAULT} \
                  THEN CAST(C.\"DEFAULT\" AS VARCHAR({LONGEST_DEFAULT})) END"
        ),
    };
    format!(
        "SELECT C.TABSCHEMA, C.TABNAME, CURRENT SERVER, C.HIDDEN, LENGTH(C.\"DEFAULT\"), \
                C.COLNAME, C.KEYSEQ, C.NULLS, {default}, C.IDENTITY, C.GENERATED, \
                C.TYPENAME, C.LENGTH, C.SCALE, C.CODEPAGE, C.TYPESTRINGUNITS, C.STRINGUNITSLENGTH, \
                D.SOURCENAME, D.LENGTH, D.SCALE, D.CODEPAGE, D.TYPESTRINGUNITS, D.STRINGUNITSLENGTH, \
                C.IMPLICITVALUE \
         FROM SYSCAT.COLUMNS C LEFT JOIN SYSCAT.DATATYPES D \
           ON C.TYPESCHEMA <> 'SYSIBM' AND D.TYPESCHEMA = C.TYPESCHEMA AND D.TYPENAME = C.TYPENAME \
         WHERE {} ORDER BY C.COLNO",
        lot.condition("C.TABSCHEMA", "C.TABNAME")
    )
}

fn unique_indexes(lot: &Lot<'_>) -> String {
    format!(
        "{} WHERE {} AND {} ORDER BY U.COLSEQ",
        DIALECT.registered_unique_indexes[0],
        lot.condition("I.TABSCHEMA", "I.TABNAME"),
        unique_columns!()
    )
}

fn column(row: Row<'_>) -> Described {
    let is_distinct = text(row, 12).is_some();
    let cells = row.cells(if is_distinct { 12 } else { 6 }, 6);
    let data_type = data_type(cells).ok_or_else(|| name(row, 6))?;
    let units = integer(cells, 5).and_then(|units| units.try_into().ok());
    let identity = name(row, 4) == "Y";
    Ok(Column {
        code_points: units.filter(|_| name(cells, 4) == "CODEUNITS32"),
        default: text(row, 3),
        implicit_value: text(row, 18),
        identity,
        generated: !identity && !name(row, 5).is_empty(),
        ..Column::new(name(row, 0), data_type, name(row, 2) == "Y")
    })
}

/// From the cells TYPENAME, LENGTH, SCALE and CODEPAGE.
fn data_type(cells: Row<'_>) -> Option<DataType> {
    let length = u32::try_from(integer(cells, 1)?).ok()?;
    let scale = u8::try_from(integer(cells, 2)?).ok()?;
    let bit_data = integer(cells, 3) == Some(0);
    Some(match name(cells, 0).as_str() {
        "SMALLINT" => DataType::SmallInt,
        "INTEGER" => DataType::Integer,
        "BIGINT" => DataType::BigInt,
        "REAL" => DataType::Real,
        "DOUBLE" => DataType::Double,
        "DECIMAL" => DataType::Decimal {
            precision: u8::try_from(length).ok()?,
            scale,
        },
        "DECFLOAT" => DataType::DecFloat {
            digits: if length == 8 { 16 } else { 34 },
        },
        "BOOLEAN" => DataType::Boolean,
        "CHARACTER" if bit_data => DataType::CharForBitData(length),
        "CHARACTER" => DataType::Char(length),
        "VARCHAR" if bit_data => DataType::VarCharForBitData(length),
        "VARCHAR" => DataType::VarChar(length),
        "LONG VARCHAR" if bit_data => DataType::LongVarCharForBitData,
        "LONG VARCHAR" => DataType::LongVarChar,
        "GRAPHIC" => DataType::Graphic(length),
        "VARGRAPHIC" => DataType::VarGraphic(length),
        "LONG VARGRAPHIC" => DataType::LongVarGraphic,
        "BINARY" => DataType::Binary(length),
        "VARBINARY" => DataType::VarBinary(length),
        "DATE" => DataType::Date,
        "TIME" => DataType::Time,
        "TIMESTAMP" => DataType::Timestamp { precision: scale },
        "CLOB" => DataType::Clob(length),
        "DBCLOB" => DataType::DbClob(length),
        "BLOB" => DataType::Blob(length),
        "XML" => DataType::Xml,
        _ => return None,
    })
}
