//! Which rows and which transactions are sent.

mod predicate;
mod sql_text;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use db2stream_model::{Error, TableId};

pub use predicate::RowPredicate;
pub use sql_text::{SqlToken, sql_tokens};

use super::{PatternList, Selection, SkippedOperations};

/// What IBMSNAP_UOW decides about a change, and adds to it.
#[derive(Clone, Debug, Default)]
pub struct FilterSettings {
    /// Matches IBMSNAP_AUTHID.
    pub users: Selection,
    /// Matches IBMSNAP_AUTHTKN.
    pub tokens: Selection,
    /// What is left out of a transaction that either of the two does not select.
    pub operations: SkippedOperations,
    pub skips_rejected: bool,
    /// Whether a transaction without a row in IBMSNAP_UOW is an error.
    pub fails_on_unknown: bool,
    /// `transaction.headers.enabled`.
    pub headers: bool,
    /// Shared by all clones of the settings.
    pub left_out: Arc<LeftOut>,
}

impl FilterSettings {
    pub fn has_lists(&self) -> bool {
        !matches!(
            (&self.users, &self.tokens),
            (Selection::All, Selection::All)
        )
    }

    /// Whether a transaction's row in IBMSNAP_UOW can keep its changes from being sent.
    pub fn judges_transactions(&self) -> bool {
        self.has_lists() || self.skips_rejected
    }

    /// Whether more than the commit time is read from IBMSNAP_UOW.
    pub fn reads_units_of_work(&self) -> bool {
        self.judges_transactions() || self.headers
    }
}

/// Why a change was not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftOutBy {
    RowFilter,
    Transaction,
    Rejection,
}

/// The changes that the filters have left out. One that is read again after an error counts again.
#[derive(Debug, Default)]
pub struct LeftOut {
    changes: [AtomicU64; 3],
    unjudged: AtomicU64,
}

impl LeftOut {
    pub fn count(&self, reason: LeftOutBy) {
        self.changes[reason as usize].fetch_add(1, Relaxed);
    }

    pub fn count_unjudged(&self) {
        self.unjudged.fetch_add(1, Relaxed);
    }

    /// Each reason as a metric's label, with its count.
    pub fn counts(&self) -> [(&'static str, u64); 3] {
        [
            ("row_filter", LeftOutBy::RowFilter),
            ("transaction", LeftOutBy::Transaction),
            ("rejected", LeftOutBy::Rejection),
        ]
        .map(|(label, reason)| (label, self.changes[reason as usize].load(Relaxed)))
    }

    /// The transactions that no filter could judge, because IBMSNAP_UOW had no row for them.
    pub fn unjudged(&self) -> u64 {
        self.unjudged.load(Relaxed)
    }
}

/// The predicates that rows must meet.
#[derive(Clone, Debug, Default)]
pub struct RowFilters {
    pub tables: Vec<(TableId, RowPredicate)>,
    /// A further target's number, its tables, and what it asks on top of a table's own predicate.
    pub targets: Vec<(usize, PatternList, RowPredicate)>,
}

impl RowFilters {
    /// A name in the very letter case goes before one in any other.
    pub fn of_table(&self, table: &TableId) -> Option<&RowPredicate> {
        let named = || self.tables.iter();
        let found = (named().find(|(id, _)| id == table))
            .or_else(|| named().find(|(id, _)| is_spelled_like(id, table)));
        found.map(|(_, predicate)| predicate)
    }

    pub fn of_targets(&self, table: &TableId) -> Result<Vec<(usize, RowPredicate)>, Error> {
        let mut found = Vec::new();
        for (target, tables, predicate) in &self.targets {
            if tables.matches(&table.to_string())? {
                found.push((*target, predicate.clone()));
            }
        }
        Ok(found)
    }

    /// A filter that applies to none of these tables is an error: its name may be a typo, and then
    /// the table that was meant would go out whole.
    pub fn check_applied(&self, captured: &[&TableId]) -> Result<(), Error> {
        for (id, predicate) in &self.tables {
            let mut named = captured.iter().filter(|table| is_spelled_like(id, table));
            if !named.any(|table| self.of_table(table) == Some(predicate)) {
                return Err(Error::permanent(
                    format!(
                        "{} filters {id}, which is not a captured table",
                        predicate.key()
                    ),
                    "Correct the name, or take the table out of row.filter.tables together with its predicate.",
                ));
            }
        }
        Ok(())
    }
}

fn is_spelled_like(one: &TableId, other: &TableId) -> bool {
    one.schema.eq_ignore_ascii_case(&other.schema) && one.name.eq_ignore_ascii_case(&other.name)
}
