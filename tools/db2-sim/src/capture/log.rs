//! What the recovery log tells Capture.

use serde::{Deserialize, Serialize};

use crate::catalog::Table;
use crate::sql::ast::USER;
use crate::types::Row;

#[derive(Serialize, Deserialize)]
pub enum Change {
    Insert(Row),
    Delete(Row),
    /// The row before and after.
    Update(Row, Row),
    /// A scenario's U row, which stays one whatever the registration says.
    Image(Row),
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// An index into `Log::tables`.
    pub table: usize,
    pub intent: u128,
    pub change: Change,
}

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub sequence: u128,
    pub time: String,
    #[serde(default)]
    pub author: Author,
    pub records: Vec<Record>,
    /// Whether more records of this transaction follow in a later log.
    pub continues: bool,
}

/// A transaction's IBMSNAP_AUTHID, IBMSNAP_AUTHTKN and IBMSNAP_REJ_CODE.
#[derive(Clone, Serialize, Deserialize)]
pub struct Author {
    pub id: String,
    pub token: String,
    pub rejection: String,
}

impl Default for Author {
    fn default() -> Self {
        Author {
            id: USER.to_owned(),
            token: String::new(),
            rejection: "0".to_owned(),
        }
    }
}

/// The log of one SQLite transaction, which can stand for many of Db2's.
#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    /// The tables as they were when they changed.
    pub tables: Vec<Table>,
    pub commits: Vec<Commit>,
    /// The changes since the last commit, which have no positions yet.
    #[serde(skip)]
    pub open: Vec<Record>,
    /// Whether anything has changed since then that moves the log position.
    #[serde(skip)]
    pub has_work: bool,
}

impl Log {
    pub fn record(&mut self, table: &Table, changes: impl Iterator<Item = Change>) {
        self.has_work |= table.data_capture || !table.is_capture_control();
        if table.data_capture {
            let table = self.intern(table);
            self.open.extend(changes.map(|change| Record {
                table,
                intent: 0,
                change,
            }));
        }
    }

    pub fn intern(&mut self, table: &Table) -> usize {
        let known = self
            .tables
            .iter()
            .rposition(|known| known.id == table.id && known.altered == table.altered);
        known.unwrap_or_else(|| {
            self.tables.push(table.clone());
            self.tables.len() - 1
        })
    }

    pub fn mark(&self) -> (usize, usize, bool) {
        (self.commits.len(), self.open.len(), self.has_work)
    }

    pub fn rewind(&mut self, (commits, open, has_work): (usize, usize, bool)) {
        self.commits.truncate(commits);
        self.open.truncate(open);
        self.has_work = has_work;
    }
}
