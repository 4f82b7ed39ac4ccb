//! A registration or an altered CD table may take effect only at Capture's next reinit. Until then changes
//! are missed, or lack the new columns, so the table is compared with its topic after it.

use std::time::{Duration, Instant};

use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Lsn, Result, TableId};
use db2stream_state::Reason;

use super::detector::GapDetector;
use super::finding::Finding;
use crate::catalog::if_allowed;

/// Each check scans the trace, so they are close together only while a DBA is likely to be at work.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);
const LATE_CHECK_INTERVAL: Duration = Duration::from_secs(300);
const SAME_CHECK: Duration = Duration::from_millis(200);
const MINUTE_NS: i64 = 60_000_000_000;
/// After this, a reinit is taken to have happened: IBM's default TRACE_LIMIT, or where the trace may
/// not be read, the time that a DBA needs.
const WAIT_NS: i64 = 7 * 24 * 60 * MINUTE_NS;
const WAIT_WITHOUT_TRACE_NS: i64 = 10 * MINUTE_NS;

/// What IBMSNAP_CAPTRACE has shown.
#[derive(Default)]
pub(crate) struct Reinits {
    checked: Option<Instant>,
    /// In the server's nanoseconds.
    last_ns: Option<i64>,
    is_off_limits: bool,
}

impl GapDetector<'_> {
    /// Reads the trace again if that is due.
    pub(super) fn read_reinits(
        &mut self,
        connection: &mut Connection,
        is_urgent: bool,
    ) -> Result<()> {
        let known = &mut self.tables.reinits;
        let records = self.checkpoint.tables.values();
        let is_due = records
            .filter_map(|it| it.awaits_reinit_ns)
            .max()
            .is_some_and(|since_ns| {
                let is_late =
                    |it: Bound| it.local_ns().saturating_sub(since_ns) > WAIT_WITHOUT_TRACE_NS;
                let interval = match self.bound.is_some_and(is_late) {
                    true => LATE_CHECK_INTERVAL,
                    false => CHECK_INTERVAL,
                };
                known.checked.is_none_or(|at| at.elapsed() >= interval)
            });
        if known.is_off_limits || !(is_urgent || is_due) {
            return Ok(());
        }
        match self.tables.reader.control.last_reinit(connection) {
            Err(error) if error.is_off_limits() => {
                tracing::info!(
                    "{error} So a reinit of Capture is taken to follow within ten minutes of a registration or an ALTER."
                );
                known.is_off_limits = true;
            }
            last_ns => (known.last_ns, known.checked) = (last_ns?, Some(Instant::now())),
        }
        Ok(())
    }

    /// Whether Capture has taken in what was done at this time of the server.
    pub(super) fn is_in_effect(&self, since_ns: i64) -> bool {
        let known = &self.tables.reinits;
        let wait_ns = match known.is_off_limits {
            true => WAIT_WITHOUT_TRACE_NS,
            false => WAIT_NS,
        };
        known.last_ns >= Some(since_ns)
            || (self.bound).is_some_and(|it| it.local_ns().saturating_sub(since_ns) > wait_ns)
    }

    /// Whether the last reinit came after this commit, and before any later one that Capture has recorded.
    pub(super) fn may_be_set_by_reinit(
        &mut self,
        connection: &mut Connection,
        commit: Lsn,
        bound: Bound,
    ) -> Result<bool> {
        // Many tables can ask in one check.
        let is_stale = |at: Instant| at.elapsed() >= SAME_CHECK;
        self.read_reinits(connection, self.tables.reinits.checked.is_none_or(is_stale))?;
        let Some(reinit_ns) = self.tables.reinits.last_ns else {
            return Ok(false);
        };
        let reinit_ns = reinit_ns.saturating_sub(bound.utc_offset_ns);
        let control = &self.tables.reader.control;
        let units = if_allowed(control.commit_times(connection, commit, bound, 2))?;
        Ok(units
            .iter()
            .all(|it| (it.commit == commit) == (it.time_ns <= reinit_ns)))
    }

    /// The tables whose wait is over.
    pub(super) fn reinitialized(&self) -> impl Iterator<Item = &TableId> {
        let records = self.checkpoint.tables.iter();
        records.filter_map(|(id, it)| self.is_in_effect(it.awaits_reinit_ns?).then_some(id))
    }

    pub(super) fn find_reinitialized(&mut self) -> Vec<Finding> {
        let ids = Vec::from_iter(self.reinitialized().cloned());
        let mut findings = Vec::new();
        for id in &ids {
            self.checkpoint.update(id, |it| it.awaits_reinit_ns = None);
            if self.tables.get(id).is_some_and(|it| it.is_capturing()) {
                let detail = "its registration or its CD table may have taken effect only at a reinit of Capture";
                let after = self.checkpoint.position_of(id).commit();
                findings.push(Finding::new(id, Reason::Altered, detail, after));
            }
        }
        findings
    }
}
