//! How far Capture has committed.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use db2stream_config::Platform;
use db2stream_model::{Error, Lsn, Result, TableId, now_ns};

use super::Control;
use crate::sql::{COMMITTED, integer, nanoseconds, position};
use crate::{Connection, Isolation, qualified};

/// How long a bound that has fallen back gets to recover: with Capture at the end of the log, and at most.
const SHORT_WAIT: Duration = Duration::from_secs(3);
const LONG_WAIT: Duration = Duration::from_secs(60);
const WAIT_STEP: Duration = Duration::from_millis(200);

/// The commit up to which every CD table is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    pub commit: Lsn,
    /// How far the server's clock is ahead of UTC now.
    pub utc_offset_ns: i64,
    /// The server's clock when the bound was read, in nanoseconds since 1970 UTC.
    pub read_at_ns: i64,
    /// At most how far that clock is ahead of this machine's.
    pub max_skew_ns: i64,
    /// SYNCHTIME, in UTC: how far Capture has read the log. It moves while the database is idle, too.
    pub captured_to_ns: Option<i64>,
}

impl Bound {
    /// When it was read, as the catalog and the control tables keep times.
    pub fn local_ns(&self) -> i64 {
        self.read_at_ns.saturating_add(self.utc_offset_ns)
    }

    pub fn capture_lag(&self) -> Option<Duration> {
        let lag = self.read_at_ns.saturating_sub(self.captured_to_ns?);
        Some(Duration::from_nanos(lag.max(0).unsigned_abs()))
    }
}

impl Control {
    /// `None` until Capture has run. It is committed, and read before any row, so that all rows up
    /// to it are visible to every later statement.
    pub fn bound(&self, connection: &mut Connection) -> Result<Option<Bound>> {
        if connection.platform() == Platform::Zos
            && !self.is_restart_off_limits.load(Ordering::Relaxed)
        {
            match self.bound_without_register_locks(connection) {
                Ok(None) => {}
                Err(error) if error.is_off_limits() => {
                    self.is_restart_off_limits.store(true, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
        self.global_row(connection, COMMITTED)
    }

    /// The bound, once it has reached `position` or is known to stay below, as after a restore. The
    /// global SYNCHPOINT may go back for a moment at a warm start.
    pub fn bound_reaching(
        &self,
        connection: &mut Connection,
        position: Lsn,
    ) -> Result<Option<Bound>> {
        let (started, mut first_look_ns, mut furthest) = (Instant::now(), None, None::<Lsn>);
        loop {
            let bound = match self.bound(connection)? {
                Some(bound) if bound.commit < position => bound,
                other => return Ok(other),
            };
            let first_look_ns = *first_look_ns.get_or_insert(bound.read_at_ns);
            let is_current = bound.captured_to_ns.is_none_or(|it| it >= first_look_ns);
            let wait = if is_current { SHORT_WAIT } else { LONG_WAIT };
            // A restore takes all control tables back together.
            match furthest.filter(|furthest| *furthest > bound.commit) {
                None if started.elapsed() >= wait => return Ok(Some(bound)),
                Some(furthest) if started.elapsed() >= LONG_WAIT => {
                    return Err(Error::transient(
                        format!(
                            "Capture's position stays at {}, although it had reached {furthest}",
                            bound.commit
                        ),
                        "Check that Capture runs, and read IBMSNAP_CAPTRACE for its last message.",
                    ));
                }
                _ => connection.shutdown.sleep(WAIT_STEP)?,
            }
            furthest = self.furthest_commit(connection, position)?;
        }
    }

    /// On z/OS a committed read of the register waits while Capture updates any row of its page. Capture
    /// commits IBMSNAP_RESTART together with the CD rows, so that one row says how much is committed.
    fn bound_without_register_locks(&self, connection: &mut Connection) -> Result<Option<Bound>> {
        let Some(bound) = self.global_row(connection, Isolation::UncommittedRead)? else {
            return Ok(None);
        };
        let restart = qualified(&self.restart);
        let sql = format!("SELECT MAX_COMMITSEQ, CURR_COMMIT_TIME FROM {restart} {COMMITTED}");
        let rows = (connection.query(&sql, &[]))
            .map_err(|error| error.context(format!("cannot read {}", self.restart)))?;
        let Some(row) = rows.iter().next() else {
            return Ok(None);
        };
        Ok(position(row, 0)?.map(|commit| match commit < bound.commit {
            true => Bound {
                commit,
                // That is when Capture committed, which says nothing of how far behind it was.
                captured_to_ns: (nanoseconds(row, 1))
                    .map(|it| it.saturating_sub(bound.utc_offset_ns))
                    .min(bound.captured_to_ns),
                ..bound
            },
            false => bound,
        }))
    }

    fn global_row(
        &self,
        connection: &mut Connection,
        isolation: Isolation,
    ) -> Result<Option<Bound>> {
        let sql = format!(
            "SELECT SYNCHPOINT, CURRENT TIMEZONE, SYNCHTIME, CURRENT TIMESTAMP FROM {} \
             WHERE GLOBAL_RECORD = 'Y' {isolation}",
            qualified(&self.register)
        );
        let asked_ns = now_ns();
        let rows = self.query_register(connection, &sql)?;
        let Some(row) = rows.iter().next() else {
            return Ok(None);
        };
        let hhmmss = integer(row, 1).unwrap_or(0);
        let seconds = hhmmss / 10_000 * 3600 + hhmmss / 100 % 100 * 60 + hhmmss % 100;
        let utc_offset_ns = seconds * 1_000_000_000;
        let utc = |column| Some(nanoseconds(row, column)?.saturating_sub(utc_offset_ns));
        let read_at_ns = utc(3).unwrap_or_default();
        Ok(position(row, 0)?.map(|commit| Bound {
            commit,
            utc_offset_ns,
            read_at_ns,
            max_skew_ns: read_at_ns.saturating_sub(asked_ns),
            captured_to_ns: utc(2),
        }))
    }

    /// The newest commit that a control table knows of. An uncommitted SYNCHPOINT counts from `least` on.
    pub fn furthest_commit(&self, connection: &mut Connection, least: Lsn) -> Result<Option<Lsn>> {
        let mut newest = |table: &TableId, column: &str, isolation: Isolation| {
            let sql = format!("SELECT MAX({column}) FROM {} {isolation}", qualified(table));
            match connection.query(&sql, &[]) {
                Err(error) if error.is_off_limits() => Ok(None),
                rows => position(rows?.row(0), 0),
            }
        };
        let restart = newest(&self.restart, "MAX_COMMITSEQ", COMMITTED)?;
        let units = newest(&self.units_of_work, "IBMSNAP_COMMITSEQ", COMMITTED)?;
        let global = self.global_row(connection, Isolation::UncommittedRead)?;
        let global = global.map(|it| it.commit).filter(|it| *it >= least);
        Ok(restart.max(units).max(global))
    }
}
