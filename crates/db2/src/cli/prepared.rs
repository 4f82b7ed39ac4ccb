//! The statement cache of a connection: queries that stay prepared between two executions.

use std::collections::VecDeque;

use super::driver::Handle;

/// The driver has 192 sections in its small packages, and about 1,300 in all.
const MOST_STATEMENTS: usize = 128;
/// Of SQL text, by which the memory in the driver and in Db2 grows.
const MOST_BYTES: usize = 512 << 10;

/// Handles without a cursor and without bound memory. The one that was used last is at the back.
#[derive(Default)]
pub(super) struct Prepared {
    statements: VecDeque<(String, Handle)>,
    bytes: usize,
}

impl Prepared {
    /// The driver describes a result anew when a column's type has changed, but `*` can stand for
    /// other columns after an ALTER.
    pub(super) fn suits(sql: &str) -> bool {
        sql.starts_with("SELECT ") && !sql.contains('*') && sql.len() <= MOST_BYTES / 8
    }

    pub(super) fn take(&mut self, sql: &str) -> Option<(String, Handle)> {
        let place = self.statements.iter().rposition(|it| it.0 == sql)?;
        self.bytes -= sql.len();
        self.statements.remove(place)
    }

    pub(super) fn keep(&mut self, sql: String, handle: Handle) {
        self.bytes += sql.len();
        self.statements.push_back((sql, handle));
    }

    /// The next handle that has to be freed.
    pub(super) fn take_surplus(&mut self) -> Option<Handle> {
        let is_over = self.statements.len() > MOST_STATEMENTS || self.bytes > MOST_BYTES;
        let (sql, handle) = self.statements.pop_front_if(|_| is_over)?;
        self.bytes -= sql.len();
        Some(handle)
    }
}
