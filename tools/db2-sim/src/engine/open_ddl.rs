//! Lets others write while a client leaves DDL uncommitted, under `--strict`.
//!
//! SQLite has one writer. So while the client is idle its transaction is rolled back and keeps only its
//! locks, and its statements run again when it goes on.

use std::sync::Arc;
use std::time::Instant;

use super::gate::POLL;
use super::{Arguments, Session, locks};
use crate::catalog::Catalog;
use crate::compile::{Action, Plan};
use crate::error::{Result, fail};

/// A longer transaction stays the writer, because each statement repeats all before it.
const MAX_STATEMENTS: usize = 32;

/// A transaction that began with DDL.
pub struct OpenDdl {
    statements: Vec<(Arc<Plan>, Vec<Arguments>)>,
    /// As the transaction sees it.
    pub catalog: Arc<Catalog>,
}

impl Session<'_> {
    /// Gives up the turn to write, if the transaction can be repeated.
    pub fn suspend(&mut self) {
        if self.open_ddl.is_some() {
            self.transaction = None;
        }
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        let Some(mut ddl) = self.open_ddl.take_if(|_| self.transaction.is_none()) else {
            return Ok(());
        };
        let repeated = (ddl.statements.iter_mut())
            .try_for_each(|(plan, batch)| self.perform(plan, batch.clone()).map(drop));
        if let Err(cause) = repeated {
            self.rollback();
            return if cause.rolls_back() {
                Err(cause)
            } else {
                fail(-911, "40001", &["2"])
            };
        }
        self.open_ddl = Some(ddl);
        Ok(())
    }

    /// Performs a statement, and notes it if the transaction began with DDL.
    pub(super) fn perform_repeatably(
        &mut self,
        plan: &mut Arc<Plan>,
        batch: &[Arguments],
    ) -> Result<usize> {
        let changes_data = match plan.action {
            Action::Call(procedure, _) => !procedure.is_control(),
            Action::Insert(..) | Action::Update(..) | Action::Delete(..) | Action::Define(_) => {
                true
            }
            _ => false,
        };
        if !changes_data {
            return self.perform(plan, batch.to_vec());
        }
        let is_first = !self.has_uncommitted_changes();
        self.locks.check_read(plan, &[])?;
        self.resume()?;
        let count = self.perform(plan, batch.to_vec())?;
        if let Some(open) = &self.transaction {
            let catalog = open.catalog.clone();
            let begins = is_first && !Arc::ptr_eq(&catalog, &self.database.catalog());
            let earlier = self.open_ddl.take().map(|ddl| ddl.statements);
            self.open_ddl = (earlier.or(begins.then(Vec::new)))
                .filter(|statements| statements.len() < MAX_STATEMENTS)
                .map(|mut statements| {
                    statements.push((plan.clone(), batch.to_vec()));
                    OpenDdl {
                        statements,
                        catalog,
                    }
                });
        }
        Ok(count)
    }

    /// Repeats an attempt that meets a lock, until the lock timeout.
    pub(super) fn wait_for_locks<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let start = Instant::now();
        loop {
            match attempt(self) {
                Err(cause) if cause == locks::conflict() => self.suspend(),
                outcome => return outcome,
            }
            // The lock's holder cannot commit while this connection is the writer.
            if self.transaction.is_some() {
                return fail(-911, "40001", &["2"]);
            }
            if start.elapsed() >= self.lock_timeout {
                return fail(-911, "40001", &["68"]);
            }
            self.interrupt.sleep(POLL)?;
        }
    }
}
