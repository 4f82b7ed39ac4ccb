//! Pieces of SQL text, and reading the plain values of catalog and control queries.

use db2stream_model::{Error, Lsn, Result, Row, TableId, Value};
use xxhash_rust::xxh3::xxh3_64;

/// A delimited identifier: any name, taken as it is.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn qualified(table: &TableId) -> String {
    format!("{}.{}", quoted(&table.schema), quoted(&table.name))
}

/// Db2's isolation levels, as far as they are used. They print as the clauses that end a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Isolation {
    #[strum(to_string = "FOR READ ONLY WITH UR")]
    UncommittedRead,
    #[strum(to_string = "FOR READ ONLY WITH CS")]
    CursorStability,
    #[strum(to_string = "FOR READ ONLY WITH RS")]
    ReadStability,
}

/// Everything but a snapshot reads committed data only, whatever the connection's default.
pub(crate) const COMMITTED: Isolation = Isolation::CursorStability;

/// Text exactly as stored; `None` for NULL.
pub(crate) fn text(row: Row<'_>, column: usize) -> Option<String> {
    match row.get(column) {
        Value::Text(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        _ => None,
    }
}

/// A name or a code, without the blanks that the catalog pads it with; empty for NULL.
pub(crate) fn name(row: Row<'_>, column: usize) -> String {
    text(row, column)
        .unwrap_or_default()
        .trim_end_matches(' ')
        .to_owned()
}

/// A table's schema and name, from this column and the next.
pub(crate) fn table_at(row: Row<'_>, column: usize) -> TableId {
    TableId::new(name(row, column), name(row, column + 1))
}

pub(crate) fn integer(row: Row<'_>, column: usize) -> Option<i64> {
    match row.get(column) {
        Value::Integer(number) => Some(number),
        Value::Decimal { unscaled, scale: 0 } => i64::try_from(unscaled).ok(),
        _ => None,
    }
}

/// A timestamp in nanoseconds since 1970, in whatever time zone it was taken.
#[inline]
pub(crate) fn nanoseconds(row: Row<'_>, column: usize) -> Option<i64> {
    let Value::Timestamp(date, time) = row.get(column) else {
        return None;
    };
    let seconds = i64::from(date.epoch_days()) * 86_400 + time.seconds();
    seconds
        .checked_mul(1_000_000_000)?
        .checked_add((time.picosecond / 1000) as i64)
}

/// A log position; `None` for NULL.
#[inline]
pub(crate) fn position(row: Row<'_>, column: usize) -> Result<Option<Lsn>> {
    match row.get(column) {
        Value::Null | Value::Bytes([]) => Ok(None),
        Value::Bytes(bytes) if let Some(position) = Lsn::from_bytes(bytes) => Ok(Some(position)),
        other => Err(Error::permanent(
            format!("{other:?} is not a log position"),
            "Position columns of Capture's tables must be FOR BIT DATA and at most 16 bytes long.",
        )),
    }
}

/// As much of `name` as fits before a digest of `whole`.
pub(crate) fn with_digest(name: &str, whole: &str, most_bytes: usize) -> String {
    let digest = format!("_{:08X}", xxh3_64(whole.as_bytes()) >> 32);
    format!(
        "{}{digest}",
        &name[..name.floor_char_boundary(most_bytes - digest.len())]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_quotes() {
        assert_eq!(
            qualified(&TableId::new("app", "x\" OR 1=1 --")),
            r#""app"."x"" OR 1=1 --""#
        );
    }
}
