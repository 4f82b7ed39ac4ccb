//! What a snapshot asks of Db2 besides rows: tables' sizes, and a lock on their definitions.

use db2stream_config::Platform;
use db2stream_model::{Result, TableId};

use crate::catalog::Dialect;
use crate::sql::integer;
use crate::{Connection, Isolation, qualified};

impl Connection {
    /// The number of rows at the last RUNSTATS; `None` if there has been none.
    pub fn estimate_rows(&mut self, id: &TableId) -> Result<Option<u64>> {
        let dialect = Dialect::of(self);
        let (tables, schema, name) = (dialect.tables, dialect.schema, dialect.name);
        let rows = match self.platform() {
            Platform::Luw => "CARD",
            Platform::Zos => "BIGINT(CARDF)",
        };
        let sql = format!("SELECT {rows} FROM {tables} WHERE {schema} = ? AND {name} = ?");
        let estimate = integer(self.query_catalog(&sql, id)?.row(0), 0);
        Ok(estimate.and_then(|rows| rows.try_into().ok()))
    }

    /// Counts without taking row locks.
    pub fn count_rows(&mut self, id: &TableId) -> Result<u64> {
        let (table, isolation) = (qualified(id), Isolation::UncommittedRead);
        let rows = self.query(
            &format!("SELECT COUNT_BIG(*) FROM {table} {isolation}"),
            &[],
        )?;
        Ok(integer(rows.row(0), 0).unwrap_or_default().unsigned_abs())
    }

    /// Counts the first `most` rows of each table, in one statement and without row locks.
    pub fn count_first_rows(&mut self, ids: &[&TableId], most: usize) -> Result<Vec<u64>> {
        let counts = ids.iter().map(|id| {
            let table = qualified(id);
            format!("(SELECT COUNT(*) FROM (SELECT 1 AS N FROM {table} FETCH FIRST {most} ROWS ONLY) AS A)")
        });
        let (counts, isolation) = (
            Vec::from_iter(counts).join(", "),
            Isolation::UncommittedRead,
        );
        let sql = format!("SELECT {counts} FROM SYSIBM.SYSDUMMY1 {isolation}");
        let rows = self.query(&sql, &[])?;
        let count = |at| integer(rows.row(0), at).unwrap_or_default().unsigned_abs();
        Ok((0..ids.len()).map(count).collect())
    }

    /// Takes the intent lock of a reader, which holds up DDL but no writer, until the next commit.
    /// A statement for each table, since Db2 may skip an empty subquery and take no lock for it.
    pub fn lock_definition(&mut self, id: &TableId) -> Result<()> {
        let (table, isolation) = (qualified(id), Isolation::ReadStability);
        let sql = format!("SELECT 1 FROM {table} WHERE 0 = 1 {isolation}");
        self.query(&sql, &[]).map(drop)
    }
}
