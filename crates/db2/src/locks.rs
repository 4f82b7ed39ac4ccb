//! How long statements wait for locks, and which tables are locked by uncommitted DDL.

use std::collections::HashSet;
use std::time::Duration;

use db2stream_config::Platform;
use db2stream_model::{Code, Result, TableId};

use crate::Connection;
use crate::catalog::{Dialect, Lot};
use crate::sql::COMMITTED;

impl Connection {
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

    /// How long a statement waits for a lock; `None` is the usual time. On z/OS, which has no such
    /// register before version 13, that is left to the subsystem.
    pub fn set_lock_timeout(&mut self, timeout: Option<Duration>) -> Result<()> {
        if self.platform() == Platform::Zos {
            return Ok(());
        }
        let timeout = timeout.or(self.usual_lock_timeout);
        let seconds = timeout.map(|timeout| i16::try_from(timeout.as_millis().div_ceil(1000)));
        self.wanted_lock_timeout = match seconds {
            None => "NULL".to_owned(),
            Some(Ok(seconds)) => seconds.to_string(),
            Some(Err(_)) => "WAIT".to_owned(),
        };
        Ok(())
    }

    /// Makes this the usual time, in place of the database's.
    pub fn limit_lock_waits(&mut self, timeout: Duration) -> Result<()> {
        match self.usual_lock_timeout.replace(timeout) {
            Some(known) if known == timeout => Ok(()),
            _ => self.set_lock_timeout(None),
        }
    }

    /// Runs quick queries, and gives `None` if one would have to wait longer for a lock. On z/OS the
    /// driver cancels it after a second.
    pub fn unless_locked<T>(
        &mut self,
        timeout: Duration,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.with_short_waits(timeout, work) {
            Err(error) if error.code() == Code::Db2Busy => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub(crate) fn with_short_waits<T>(
        &mut self,
        timeout: Duration,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let usual = self.timeout_seconds;
        if self.platform() == Platform::Zos {
            self.timeout_seconds = 1;
        }
        let outcome = self.with_lock_timeout(timeout, work);
        self.timeout_seconds = usual;
        outcome
    }

    /// Those of the tables that have uncommitted DDL. It waits for none.
    pub fn find_open_ddl<'a>(
        &mut self,
        ids: impl IntoIterator<Item = &'a TableId>,
    ) -> Result<HashSet<&'a TableId>> {
        let failed = self.query_in_lots(ids, Self::read_catalog_rows)?;
        let locked = failed.into_iter().map(|(id, error)| match error.code() {
            Code::Db2Busy => Ok(id),
            _ => Err(error),
        });
        locked.collect()
    }

    /// Waits until each table's uncommitted DDL has ended.
    pub fn wait_for_ddl(&mut self, ids: &[&TableId]) -> Result<()> {
        ids.iter().try_for_each(|id| self.read_catalog_rows(&[id]))
    }

    /// That meets the locks of uncommitted DDL, since currently committed does not cover the catalog.
    fn read_catalog_rows(&mut self, ids: &[&TableId]) -> Result<()> {
        let (dialect, lot) = (Dialect::of(self), Lot::of(ids));
        let (altered, tables) = (dialect.altered, dialect.tables);
        let condition = lot.condition(dialect.schema, dialect.name);
        let sql = format!("SELECT MAX({altered}) FROM {tables} WHERE {condition} {COMMITTED}");
        let outcome = self.query(&sql, &lot.parameters()).map(drop);
        outcome.map_err(|error| error.context("cannot read the catalog"))
    }
}
