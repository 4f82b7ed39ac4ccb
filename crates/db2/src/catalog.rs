//! Table definitions from the SYSCAT views of Db2 for Linux, UNIX and Windows.

use std::collections::BTreeMap;

use db2stream_model::{Column, DataType, Fault, Result, Row, Table, TableId, Value};

use crate::Connection;
use crate::sql::{COMMITTED, integer, name, text};

/// Every ordinary table. Views, aliases, nicknames and materialized query tables are left out.
pub fn tables(connection: &mut Connection) -> Result<Vec<TableId>> {
    let sql = format!("SELECT TABSCHEMA, TABNAME FROM SYSCAT.TABLES WHERE TYPE = 'T' {COMMITTED}");
    let rows = connection
        .query(&sql, &[])
        .map_err(|fault| fault.context("cannot list the tables"))?;
    Ok(rows
        .iter()
        .map(|row| TableId::new(name(row, 0), name(row, 1)))
        .collect())
}

/// A table with its columns, keys and comments; `None` if it does not exist.
///
/// A column of a type that cannot be read is an error, unless `is_wanted` declines it. It is then
/// left out of the definition.
pub fn table(
    connection: &mut Connection,
    id: &TableId,
    is_wanted: impl Fn(&str) -> Result<bool>,
) -> Result<Option<Table>> {
    let mut read = || {
        let columns = columns(connection, id, &is_wanted)?;
        if columns.is_empty() {
            return Ok(None);
        }
        let unique_keys = unique_keys(connection, id, &columns)?;
        let sql = format!(
            "SELECT REMARKS FROM SYSCAT.TABLES WHERE TABSCHEMA = ? AND TABNAME = ? {COMMITTED}"
        );
        let comment = text(connection.query(&sql, &names(id))?.row(0), 0);
        let key = unique_keys.first().cloned().unwrap_or_default();
        Ok(Some(Table {
            id: id.clone(),
            columns,
            key,
            unique_keys,
            comment,
        }))
    };
    read().map_err(|fault: Fault| fault.context(format!("cannot read the definition of {id}")))
}

/// The columns of a table in their order; none if it does not exist.
pub(crate) fn columns(
    connection: &mut Connection,
    id: &TableId,
    is_wanted: impl Fn(&str) -> Result<bool>,
) -> Result<Vec<Column>> {
    // A distinct type has its source type and length in SYSCAT.DATATYPES.
    let sql = format!(
        "SELECT C.COLNAME, C.NULLS, C.\"DEFAULT\", C.IDENTITY, C.GENERATED, C.REMARKS, \
                C.TYPENAME, C.LENGTH, C.SCALE, C.CODEPAGE, D.SOURCENAME, D.LENGTH, D.SCALE, D.CODEPAGE \
         FROM SYSCAT.COLUMNS C \
         LEFT JOIN SYSCAT.DATATYPES D \
           ON C.TYPESCHEMA <> 'SYSIBM' AND D.TYPESCHEMA = C.TYPESCHEMA AND D.TYPENAME = C.TYPENAME \
         WHERE C.TABSCHEMA = ? AND C.TABNAME = ? ORDER BY C.COLNO {COMMITTED}"
    );
    let mut columns = Vec::new();
    for row in connection.query(&sql, &names(id))?.iter() {
        let column_name = name(row, 0);
        let type_cells = row.cells(if text(row, 10).is_some() { 10 } else { 6 }, 4);
        let Some(data_type) = data_type(type_cells) else {
            if is_wanted(&column_name)? {
                return Err(Fault::permanent(
                    format!(
                        "column {column_name} has the type {}, which cannot be read",
                        name(row, 6)
                    ),
                    "Leave the column out with column.exclude.list.",
                ));
            }
            continue;
        };
        let identity = name(row, 3) == "Y";
        columns.push(Column {
            name: column_name,
            data_type,
            nullable: name(row, 1) == "Y",
            default: text(row, 2),
            identity,
            generated: !identity && !name(row, 4).is_empty(),
            comment: text(row, 5),
        });
    }
    Ok(columns)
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

/// The primary key first, then the other unique indexes by name, as JDBC lists them to Debezium.
fn unique_keys(
    connection: &mut Connection,
    id: &TableId,
    columns: &[Column],
) -> Result<Vec<Vec<usize>>> {
    // The primary key's order is the constraint's, which an index that it reuses need not share.
    let primary = format!(
        "SELECT COLNAME FROM SYSCAT.COLUMNS WHERE TABSCHEMA = ? AND TABNAME = ? AND KEYSEQ > 0 ORDER BY KEYSEQ {COMMITTED}"
    );
    // Include columns are stored in the index, but are not part of what is unique.
    let others = format!(
        "SELECT I.INDNAME, I.INDSCHEMA, U.COLNAME FROM SYSCAT.INDEXES I \
         JOIN SYSCAT.INDEXCOLUSE U ON U.INDSCHEMA = I.INDSCHEMA AND U.INDNAME = I.INDNAME \
         WHERE I.TABSCHEMA = ? AND I.TABNAME = ? AND I.UNIQUERULE = 'U' AND U.COLORDER <> 'I' \
         ORDER BY U.COLSEQ {COMMITTED}"
    );
    let primary: Vec<String> = connection
        .query(&primary, &names(id))?
        .iter()
        .map(|row| name(row, 0))
        .collect();
    let mut indexes = BTreeMap::<_, Vec<String>>::new();
    for row in connection.query(&others, &names(id))?.iter() {
        indexes
            .entry((name(row, 0), name(row, 1)))
            .or_default()
            .push(name(row, 2));
    }
    // An index on an expression names columns that the table does not have, and is passed over.
    let resolve = |names: Vec<String>| {
        names
            .iter()
            .map(|wanted| columns.iter().position(|column| column.name == *wanted))
            .collect::<Option<Vec<_>>>()
    };
    Ok(std::iter::once(primary)
        .chain(indexes.into_values())
        .filter_map(resolve)
        .filter(|key| !key.is_empty())
        .collect())
}

fn names(id: &TableId) -> [Value<'_>; 2] {
    [
        Value::Text(id.schema.as_bytes()),
        Value::Text(id.name.as_bytes()),
    ]
}
