//! When a connection commits. In autocommit mode each query has a second round trip for that.

use std::time::{Duration, Instant};

use db2stream_model::Result;

use super::Connection;
use crate::diagnosis::diagnose;

/// DDL and utilities wait for the commit of a query that has read their table.
const MOST_SHARED_QUERIES: u32 = 32;
const LONGEST_SHARED_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Commits {
    Each,
    /// The queries since the last commit, and when the first of them began.
    Shared(u32, Instant),
    Manual,
}

impl Connection {
    /// Runs `work` with one commit for several queries, and commits before it returns. `work` must
    /// wait for nothing but Db2. A statement that is no query is still committed at once.
    pub fn with_shared_commits<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if !matches!(self.commits, Commits::Each) {
            return work(self);
        }
        self.commits = Commits::Shared(0, Instant::now());
        let outcome = work(self);
        let committed = self.set_autocommit(true);
        outcome.and_then(|value| committed.map(|()| value))
    }

    /// Runs `work` in autocommit mode, also within [`Self::with_shared_commits`].
    pub(crate) fn with_own_commits<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if !matches!(self.commits, Commits::Shared(..)) {
            return work(self);
        }
        self.commits = Commits::Each;
        let outcome = work(self);
        self.commits = Commits::Shared(0, Instant::now());
        outcome
    }

    pub fn set_autocommit(&mut self, on: bool) -> Result<()> {
        self.commits = if on { Commits::Each } else { Commits::Manual };
        (self.session.set_autocommit(on)).map_err(|error| diagnose(&error, &self.shutdown))
    }

    pub fn commit(&mut self) -> Result<()> {
        (self.session.end_transaction(true)).map_err(|error| diagnose(&error, &self.shutdown))
    }

    pub fn rollback(&mut self) -> Result<()> {
        (self.session.end_transaction(false)).map_err(|error| diagnose(&error, &self.shutdown))
    }

    /// Comes before each statement, and puts the driver into the mode for it.
    pub(super) fn commit_if_due(&mut self) -> Result<()> {
        if let Commits::Shared(queries, since) = self.commits {
            let has_room = queries < MOST_SHARED_QUERIES && since.elapsed() < LONGEST_SHARED_TIME;
            self.commits = match queries {
                0 => Commits::Shared(1, Instant::now()),
                _ if has_room => Commits::Shared(queries + 1, since),
                _ => self.commit().map(|()| Commits::Shared(1, Instant::now()))?,
            };
        }
        let is_each = matches!(self.commits, Commits::Each);
        (self.session.set_autocommit(is_each)).map_err(|error| diagnose(&error, &self.shutdown))
    }
}
