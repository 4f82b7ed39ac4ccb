//! The time of each commit, fetched from IBMSNAP_UOW by range.

use std::collections::VecDeque;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, CommitTime, Control};
use db2stream_model::{Lsn, Result, now_ns};

use crate::evidence::Optional;

const PAGE_ROWS: usize = 8192;

/// Answers for commits in ascending order, up to one bound.
pub(crate) struct CommitTimes<'a> {
    control: &'a Control,
    source: &'a mut TimeSource,
    bound: Bound,
    ahead: VecDeque<CommitTime>,
    /// Every row up to this commit has been fetched.
    fetched: Option<Lsn>,
    current: Option<CommitTime>,
}

/// What has been learnt about IBMSNAP_UOW, so that each shortcoming is reported once.
pub(crate) struct TimeSource {
    table: Optional,
    has_missed: bool,
}

impl Default for TimeSource {
    fn default() -> Self {
        Self {
            table: Optional::new("source.ts_ms will be the time of reading and not of the commit"),
            has_missed: false,
        }
    }
}

impl<'a> CommitTimes<'a> {
    pub(crate) fn new(control: &'a Control, source: &'a mut TimeSource, bound: Bound) -> Self {
        Self {
            control,
            source,
            bound,
            ahead: VecDeque::new(),
            fetched: None,
            current: None,
        }
    }

    #[inline]
    pub(crate) fn of(&mut self, connection: &mut Connection, commit: Lsn) -> Result<i64> {
        match self.current {
            Some(current) if current.commit == commit => Ok(current.time_ns),
            _ => {
                let time_ns = self.find(connection, commit)?.unwrap_or_else(now_ns);
                self.current = Some(CommitTime { commit, time_ns });
                Ok(time_ns)
            }
        }
    }

    fn find(&mut self, connection: &mut Connection, commit: Lsn) -> Result<Option<i64>> {
        if self.fetched.is_none_or(|fetched| fetched < commit) {
            let page = self.source.table.read(|| {
                self.control
                    .commit_times(connection, commit, self.bound, PAGE_ROWS)
            })?;
            let last = page.last().filter(|_| page.len() == PAGE_ROWS);
            self.fetched = Some(last.map_or(self.bound.commit, |last| last.commit));
            self.ahead = page.into();
        }
        while let Some(time) = self.ahead.pop_front_if(|time| time.commit <= commit) {
            if time.commit == commit {
                return Ok(Some(time.time_ns));
            }
        }
        if self.source.table.is_usable() && !std::mem::replace(&mut self.source.has_missed, true) {
            tracing::warn!(
                "IBMSNAP_UOW has no row for commit {commit}. For such commits source.ts_ms is the time of reading."
            );
        }
        Ok(None)
    }
}
