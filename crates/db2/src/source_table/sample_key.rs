//! One key of a table, and whether it is still there.

use db2stream_model::{Key, Result, Rows};

use super::SourceTable;
use crate::sql::{COMMITTED, integer};
use crate::{Connection, Isolation, qualified, quoted};

impl SourceTable {
    /// The record key of any committed row, in the table's shape. No row if the table has none.
    pub fn any_key(&self, connection: &mut Connection) -> Result<Rows> {
        let (select, filter) = (self.select_rows(&self.record_key), self.where_clause());
        let sql = format!("{select}{filter} FETCH FIRST 1 ROWS ONLY {COMMITTED}");
        let (mut cursor, mut rows) = (connection.open_cursor(&sql, &[])?, Rows::default());
        cursor.set_layout(self.layout(&self.record_key));
        while cursor.read_row(&mut rows)? {}
        Ok(rows)
    }

    /// Whether each table has a row with its key, in one statement that takes no row locks.
    pub fn keys_exist(connection: &mut Connection, keys: &[(&Self, &Key)]) -> Result<Vec<bool>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let count = |(source, _): &(&Self, _)| {
            let equals = |&at: &usize| format!("{} = ?", quoted(&source.table.columns[at].name));
            let condition = Vec::from_iter(source.record_key.iter().map(equals)).join(" AND ");
            let table = qualified(&source.table.id);
            format!("(SELECT COUNT(*) FROM {table} WHERE {condition})")
        };
        let counts = Vec::from_iter(keys.iter().map(count)).join(", ");
        let isolation = Isolation::UncommittedRead;
        let sql = format!("SELECT {counts} FROM SYSIBM.SYSDUMMY1 {isolation}");
        let parameters = Vec::from_iter(keys.iter().flat_map(|(_, key)| key.values()));
        let rows = connection.query(&sql, &parameters)?;
        Ok(Vec::from_iter(
            (0..keys.len()).map(|at| integer(rows.row(0), at) > Some(0)),
        ))
    }
}
