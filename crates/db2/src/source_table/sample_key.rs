//! A few keys of a table, and whether they are still there.

use db2stream_model::{Result, Rows};

use super::SourceTable;
use crate::sql::{COMMITTED, integer};
use crate::{Connection, Isolation, qualified};

impl SourceTable {
    /// These columns of any `most` committed rows, in the table's shape.
    pub fn any_rows(
        &self,
        connection: &mut Connection,
        columns: &[usize],
        most: usize,
    ) -> Result<Rows> {
        let (select, filter) = (self.select_rows(columns), self.where_clause());
        let sql = format!("{select}{filter} FETCH FIRST {most} ROWS ONLY {COMMITTED}");
        let (mut cursor, mut rows) = (connection.open_cursor(&sql, &[])?, Rows::default());
        cursor.set_layout(self.layout(columns));
        while cursor.read_row(&mut rows)? {}
        Ok(rows)
    }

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
