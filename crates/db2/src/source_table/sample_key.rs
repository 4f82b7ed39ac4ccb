//! A few keys of a table, and whether they are still there.

use db2stream_config::Platform;
use db2stream_model::{Code, Column, DataType, Result, Rows, Value};

use super::SourceTable;
use crate::inspection::is_long;
use crate::sql::{COMMITTED, integer};
use crate::{Connection, Isolation, qualified};

/// Tables whose keys take more than this are read one by one.
const MOST_UNION_BYTES: usize = 32 << 20;

/// Asks for these columns of any `most` committed rows.
#[derive(Clone, Copy)]
pub struct AnyRows<'a> {
    pub source: &'a SourceTable,
    pub columns: &'a [usize],
    pub most: usize,
}

impl AnyRows<'_> {
    /// The rows have just those columns.
    pub fn read(self, connection: &mut Connection) -> Result<Rows> {
        let sql = format!("{} {COMMITTED}", self.query());
        let (mut cursor, mut rows) = (connection.open_cursor(&sql, &[])?, Rows::default());
        cursor.set_layout((0..self.columns.len()).map(Some).collect());
        while cursor.read_row(&mut rows)? {}
        Ok(rows)
    }

    /// Reads the tables whose columns have the same types in one statement. A table that is left
    /// without an answer must be [read](Self::read) alone, and then an error is its own.
    pub fn read_together(connection: &mut Connection, all: &[Self]) -> Result<Vec<Option<Rows>>> {
        let mut answers = Vec::from_iter(all.iter().map(|_| None));
        let types = Vec::from_iter(all.iter().map(|it| it.types(connection.platform())));
        for (first, own) in types.iter().enumerate() {
            let places = Vec::from_iter((0..all.len()).filter(|&at| types[at] == *own));
            let Some(own) = own
                .as_ref()
                .filter(|_| places[0] == first && places.len() > 1)
            else {
                continue;
            };
            let group = Vec::from_iter(places.iter().map(|&at| all[at]));
            let read = match Self::read_union(connection, &group, own) {
                Err(error) if error.is_permanent() || error.code() == Code::Db2Busy => None,
                read => read?,
            };
            for (at, rows) in places.into_iter().zip(read.into_iter().flatten()) {
                answers[at] = Some(rows);
            }
        }
        Ok(answers)
    }

    fn read_union(
        connection: &mut Connection,
        group: &[Self],
        types: &[DataType],
    ) -> Result<Option<Vec<Rows>>> {
        let branches = group.iter().enumerate().map(|(number, it)| {
            let width = types.len().max(1) + usize::from(it.source.has_target_filters());
            let names = Vec::from_iter((0..width).map(|at| format!("C{at}")));
            let list = String::from_iter((0..types.len()).map(|at| format!(", C{at}")));
            format!(
                "SELECT {number}{list} FROM ({}) AS A ({})",
                it.query(),
                names.join(", ")
            )
        });
        let sql = format!(
            "{} {COMMITTED}",
            Vec::from_iter(branches).join(" UNION ALL ")
        );
        let mut cursor = connection.open_cursor(&sql, &[])?;
        // After an ALTER of one table, Db2 would convert the keys of the others.
        if !(types.iter().zip(1..)).all(|(&wanted, at)| cursor.has_type(at, wanted)) {
            return Ok(None);
        }
        let layout = Vec::from_iter((1..=types.len()).map(Some));
        let (mut all, mut bytes) = (Vec::from_iter(group.iter().map(|_| Rows::default())), 0);
        while cursor.advance()? {
            let branch = match cursor.value(Some(0))? {
                Value::Integer(number) if bytes <= MOST_UNION_BYTES => usize::try_from(number).ok(),
                _ => None,
            };
            let Some(rows) = branch.and_then(|at| all.get_mut(at)) else {
                return Ok(None);
            };
            bytes -= rows.byte_size();
            cursor.copy_row(&layout, rows)?;
            bytes += rows.byte_size();
        }
        Ok(Some(all))
    }

    fn query(&self) -> String {
        let (select, filter) = (
            self.source.select_rows(self.columns),
            self.source.where_clause(),
        );
        format!("{select}{filter} FETCH FIRST {} ROWS ONLY", self.most)
    }

    /// `None` if a union could change a value. On z/OS, tables can differ in their encoding.
    fn types(&self, platform: Platform) -> Option<Vec<DataType>> {
        use DataType::{Char, Graphic, VarChar, VarGraphic};
        let suits = |column: &&Column| match column.data_type {
            Char(_) | VarChar(_) | Graphic(_) | VarGraphic(_) => {
                platform == Platform::Luw && column.code_points.is_none()
            }
            other => !other.is_large_object() && !is_long(other),
        };
        let columns = self
            .columns
            .iter()
            .map(|&at| self.source.table.columns.get(at));
        columns
            .map(|it| Some(it.filter(suits)?.data_type))
            .collect()
    }
}

impl SourceTable {
    /// For each table, how many of these record keys have a row. Without keys, how many rows it has,
    /// up to `most`. It is one statement that takes no row locks.
    pub fn count_rows(
        connection: &mut Connection,
        keys: &[(&Self, &Rows)],
        most: usize,
    ) -> Result<Vec<u64>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let (mut counts, mut parameters) = (Vec::new(), Vec::new());
        for (source, rows) in keys {
            let table = qualified(&source.table.id);
            if rows.is_empty() {
                let first = format!("SELECT 1 AS N FROM {table} FETCH FIRST {most} ROWS ONLY");
                counts.push(format!("(SELECT COUNT(*) FROM ({first}) AS A)"));
                continue;
            }
            let wanted = Vec::from_iter(rows.iter());
            let (condition, values) = source.key_condition(&source.record_key, &wanted);
            counts.push(format!("(SELECT COUNT(*) FROM {table} WHERE {condition})"));
            parameters.extend(values);
        }
        let (counts, isolation) = (counts.join(", "), Isolation::UncommittedRead);
        let sql = format!("SELECT {counts} FROM SYSIBM.SYSDUMMY1 {isolation}");
        let found = connection.query(&sql, &parameters)?;
        let count = |at| integer(found.row(0), at).unwrap_or_default().unsigned_abs();
        Ok((0..keys.len()).map(count).collect())
    }
}
