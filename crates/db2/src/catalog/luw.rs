//! The SYSCAT views of Db2 for Linux, UNIX and Windows.

use db2stream_model::{Column, DataType, Row};

use super::dialect::{Described, Dialect};
use crate::sql::{integer, name, text};

pub(super) const DIALECT: Dialect = Dialect {
    tables: "SYSCAT.TABLES",
    schema: "TABSCHEMA",
    name: "TABNAME",
    created: "CREATE_TIME",
    altered: "ALTER_TIME",
    // A distinct type has its source type and length in SYSCAT.DATATYPES.
    columns: "SELECT C.COLNAME, C.KEYSEQ, C.NULLS, C.\"DEFAULT\", C.IDENTITY, C.GENERATED, \
                     C.TYPENAME, C.LENGTH, C.SCALE, C.CODEPAGE, \
                     D.SOURCENAME, D.LENGTH, D.SCALE, D.CODEPAGE \
              FROM SYSCAT.COLUMNS C LEFT JOIN SYSCAT.DATATYPES D \
                ON C.TYPESCHEMA <> 'SYSIBM' AND D.TYPESCHEMA = C.TYPESCHEMA AND D.TYPENAME = C.TYPENAME \
              WHERE C.TABSCHEMA = ? AND C.TABNAME = ? ORDER BY C.COLNO",
    column,
    // Include columns are stored in the index, but are not part of what is unique.
    unique_indexes: "SELECT I.INDNAME, I.INDSCHEMA, U.COLNAME FROM SYSCAT.INDEXES I \
                     JOIN SYSCAT.INDEXCOLUSE U ON U.INDSCHEMA = I.INDSCHEMA AND U.INDNAME = I.INDNAME \
                     WHERE I.TABSCHEMA = ? AND I.TABNAME = ? AND I.UNIQUERULE = 'U' AND U.COLORDER <> 'I' \
                     ORDER BY U.COLSEQ",
    registered_unique_indexes: [
        "SELECT I.TABSCHEMA, I.TABNAME, I.INDNAME, I.INDSCHEMA, U.COLNAME FROM SYSCAT.INDEXES I \
         JOIN SYSCAT.INDEXCOLUSE U ON U.INDSCHEMA = I.INDSCHEMA AND U.INDNAME = I.INDNAME",
        "R.SOURCE_OWNER = I.TABSCHEMA AND R.SOURCE_TABLE = I.TABNAME WHERE I.UNIQUERULE = 'U' AND U.COLORDER <> 'I'",
    ],
    hidden_columns: "SELECT COLNAME FROM SYSCAT.COLUMNS WHERE TABSCHEMA = ? AND TABNAME = ? AND HIDDEN = 'I'",
};

fn column(row: Row<'_>) -> Described {
    let is_distinct = text(row, 10).is_some();
    let data_type =
        data_type(row.cells(if is_distinct { 10 } else { 6 }, 4)).ok_or_else(|| name(row, 6))?;
    let identity = name(row, 4) == "Y";
    Ok(Column {
        default: text(row, 3),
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
