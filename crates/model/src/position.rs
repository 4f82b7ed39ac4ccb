use std::cmp::Ordering;
use std::fmt;

use crate::Lsn;

/// Where reading the change-data tables goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// Nothing of this commit is known to be sent: it is read again from its first row.
    BeforeCommit(Lsn),
    /// The commit is sent up to and including the change with this INTENTSEQ.
    AfterChange { commit: Lsn, intent: Lsn },
    /// Everything up to and including this commit is sent.
    AfterCommit(Lsn),
}

impl Position {
    /// Whether any change of this commit may still be unsent.
    pub fn precedes(self, commit: Lsn) -> bool {
        commit > self.commit() || (commit == self.commit() && !matches!(self, Self::AfterCommit(_)))
    }

    /// The last COMMITSEQ of which no change follows this position.
    pub fn last_whole_commit(self) -> Lsn {
        match self {
            Self::AfterCommit(commit) => commit,
            inside => Lsn::new(inside.commit().value().saturating_sub(1)),
        }
    }

    pub fn commit(self) -> Lsn {
        match self {
            Self::BeforeCommit(commit)
            | Self::AfterChange { commit, .. }
            | Self::AfterCommit(commit) => commit,
        }
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |position: &Self| match *position {
            Self::BeforeCommit(commit) => (commit, 0, Lsn::ZERO),
            Self::AfterChange { commit, intent } => (commit, 1, intent),
            Self::AfterCommit(commit) => (commit, 2, Lsn::ZERO),
        };
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BeforeCommit(commit) => write!(f, "the start of commit {commit}"),
            Self::AfterChange { commit, intent } => write!(f, "change {intent} of commit {commit}"),
            Self::AfterCommit(commit) => write!(f, "commit {commit}"),
        }
    }
}

/// The counters of the transaction that a position lies in, when transaction metadata is on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TransactionProgress {
    pub id: String,
    /// Events sent so far, by `SCHEMA.TABLE`.
    pub events_by_table: Vec<(String, u64)>,
}
