//! What a snapshot asks of Db2 besides rows: tables' sizes, and locks.

use std::time::Duration;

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

    /// Takes the intent lock of a reader, which holds up DDL but no writer, until the next commit.
    pub fn lock_definition(&mut self, id: &TableId) -> Result<()> {
        let (table, isolation) = (qualified(id), Isolation::ReadStability);
        self.query(
            &format!("SELECT 1 FROM {table} WHERE 0 = 1 {isolation}"),
            &[],
        )
        .map(drop)
    }

    /// Runs `work` under a lock timeout of its own.
    pub fn with_lock_timeout<T>(
        &mut self,
        timeout: Duration,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.set_lock_timeout(Some(timeout))?;
        let outcome = work(self);
        self.set_lock_timeout(None).and(outcome)
    }

    /// How long a statement waits for a lock; `None` leaves it to the database. So does z/OS, which
    /// has no such register before version 13.
    pub fn set_lock_timeout(&mut self, timeout: Option<Duration>) -> Result<()> {
        if self.platform() == Platform::Zos {
            return Ok(());
        }
        let seconds = timeout.map(|timeout| i16::try_from(timeout.as_millis().div_ceil(1000)));
        let value = match seconds {
            None => "NULL".to_owned(),
            Some(Ok(seconds)) => seconds.to_string(),
            Some(Err(_)) => "WAIT".to_owned(),
        };
        self.execute(&format!("SET CURRENT LOCK TIMEOUT {value}"), &[])
            .map(drop)
    }
}
