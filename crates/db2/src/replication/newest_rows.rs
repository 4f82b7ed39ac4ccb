//! Which commits CD tables still hold. A CD view is not asked itself, since its rows come and go
//! with those that it joins.

use db2stream_model::{Lsn, Result, Value};

use super::{Bound, ChangeTable, at_width};
use crate::sql::{COMMITTED, nanoseconds, position};
use crate::{Connection, qualified};

impl ChangeTable {
    /// Well below the 225 tables that a statement may name on z/OS.
    pub const MOST_AT_ONCE: usize = 128;

    /// The newest commit up to `commit` of which the table still holds a row.
    pub fn newest_up_to(
        &self,
        connection: &mut Connection,
        commit: Lsn,
        bound: Bound,
    ) -> Result<Option<Lsn>> {
        let sql = format!(
            "SELECT IBMSNAP_COMMITSEQ FROM {} WHERE IBMSNAP_COMMITSEQ <= ? \
             ORDER BY IBMSNAP_COMMITSEQ DESC FETCH FIRST 1 ROWS ONLY {COMMITTED}",
            qualified(&self.stored_in)
        );
        let commit = at_width(commit, self.width(bound))?;
        let rows = connection
            .query(&sql, &[Value::Bytes(commit.as_bytes())])
            .map_err(|error| self.unreadable(error))?;
        let newest = rows.iter().next().map_or(Ok(None), |row| position(row, 0));
        newest.map_err(|error| self.unreadable(error))
    }

    /// When a commit of its rows was made, in UTC, if the CD table has a column for that.
    pub fn commit_time(
        &self,
        connection: &mut Connection,
        commit: Lsn,
        bound: Bound,
    ) -> Result<Option<i64>> {
        if !self.has_commit_times {
            return Ok(None);
        }
        let sql = format!(
            "SELECT IBMSNAP_LOGMARKER FROM {} WHERE IBMSNAP_COMMITSEQ = ? FETCH FIRST 1 ROWS ONLY {COMMITTED}",
            qualified(self.id())
        );
        let rows = connection
            .query(&sql, &[Value::Bytes(commit.as_bytes())])
            .map_err(|error| self.unreadable(error))?;
        Ok(nanoseconds(rows.row(0), 0).map(|local| local.saturating_sub(bound.utc_offset_ns)))
    }

    /// [`Self::newest_up_to`] for several tables in one statement, whose errors blame none of them.
    /// Each has a column of its own, because a UNION would pad positions of different widths.
    pub fn newest_of_each(
        connection: &mut Connection,
        asked: &[(&Self, Lsn)],
        bound: Bound,
    ) -> Result<Vec<Option<Lsn>>> {
        let (mut columns, mut commits) = (Vec::new(), Vec::new());
        for (table, commit) in asked {
            columns.push(format!(
                "(SELECT MAX(IBMSNAP_COMMITSEQ) FROM {} WHERE IBMSNAP_COMMITSEQ <= ?)",
                qualified(&table.stored_in)
            ));
            commits.push(at_width(*commit, table.width(bound))?);
        }
        let sql = format!(
            "SELECT {} FROM SYSIBM.SYSDUMMY1 {COMMITTED}",
            columns.join(", ")
        );
        let parameters = commits.iter().map(|commit| Value::Bytes(commit.as_bytes()));
        let rows = connection
            .query(&sql, &Vec::from_iter(parameters))
            .map_err(|error| error.context(format!("cannot read {} CD tables", asked.len())))?;
        let cells = |row| (0..asked.len()).map(move |column| position(row, column));
        rows.iter().flat_map(cells).collect()
    }
}
