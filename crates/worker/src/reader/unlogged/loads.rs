//! LOAD, as Db2's history file shows it.

use db2stream_capture::Finding;
use db2stream_db2::replication::Bound;
use db2stream_db2::{Connection, loads_since};
use db2stream_model::Result;
use db2stream_state::{Checkpoint, Reason};

use super::{SECOND_NS, UnloggedChecks, unless_refused};

const HOUR_NS: i64 = 3600 * SECOND_NS;

impl UnloggedChecks {
    pub(super) fn find_loads(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        state: &mut Checkpoint,
    ) -> Result<Vec<Finding>> {
        for id in state.tables.clone().keys() {
            state.update(id, |it| {
                it.loads_since_ns = it.loads_since_ns.or(Some(bound.read_at_ns))
            });
        }
        let since = state
            .tables
            .values()
            .filter_map(|it| it.loads_since_ns)
            .min();
        let Some(since) = since.filter(|_| self.may_read_history) else {
            return Ok(Vec::new());
        };
        let loads = match loads_since(connection, since, bound) {
            Err(error) if error.is_permanent() => {
                tracing::info!(
                    "LOAD INSERT goes unnoticed, since SYSIBMADM.DB_HISTORY cannot be read: {error}"
                );
                self.may_read_history = false;
                return Ok(Vec::new());
            }
            loads => match unless_refused(loads)? {
                Some(loads) => loads,
                None => return Ok(Vec::new()),
            },
        };
        let mut findings = Vec::new();
        for load in loads {
            let (id, next_second) = (&load.table, load.ended_ns + SECOND_NS);
            let record = state.tables.get(id).filter(|record| record.registered);
            if record.is_some_and(|record| record.loads_since_ns < Some(next_second)) {
                state.update(id, |record| record.loads_since_ns = Some(next_second));
                let (reason, detail) = match load.replaces {
                    true => (Reason::Truncated, "LOAD REPLACE has replaced its rows"),
                    false => (Reason::Loaded, "LOAD has added rows to it"),
                };
                findings.push(Finding::new(id, reason, detail, bound.commit));
            }
        }
        // So that the answer does not grow for ever. It stays back in case Db2's clock is set back.
        if since < bound.read_at_ns - 6 * HOUR_NS {
            let recent = Some(bound.read_at_ns - 2 * HOUR_NS);
            for id in state.tables.clone().keys() {
                state.update(id, |it| it.loads_since_ns = it.loads_since_ns.max(recent));
            }
        }
        Ok(findings)
    }
}
