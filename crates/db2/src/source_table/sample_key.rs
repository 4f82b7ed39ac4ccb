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

    /// Whether each table has a row for all its record keys, in one statement that takes no row
    /// locks. No list may be empty.
    pub fn keys_exist(connection: &mut Connection, keys: &[(&Self, &Rows)]) -> Result<Vec<bool>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let (mut counts, mut parameters) = (Vec::new(), Vec::new());
        for (source, rows) in keys {
            let wanted = Vec::from_iter(rows.iter());
            let (condition, values) = source.key_condition(&source.record_key, &wanted);
            let table = qualified(&source.table.id);
            counts.push(format!("(SELECT COUNT(*) FROM {table} WHERE {condition})"));
            parameters.extend(values);
        }
        let (counts, isolation) = (counts.join(", "), Isolation::UncommittedRead);
        let sql = format!("SELECT {counts} FROM SYSIBM.SYSDUMMY1 {isolation}");
        let found = connection.query(&sql, &parameters)?;
        let has_all = |at: usize| integer(found.row(0), at) >= Some(keys[at].1.len() as i64);
        Ok((0..keys.len()).map(has_all).collect())
    }
}
