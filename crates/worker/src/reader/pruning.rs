//! Opt-in pruning: tells Capture how far Kafka has durably got. Also measures what is not pruned.

use std::time::Instant;

use db2stream_config::CaptureSettings;
use db2stream_db2::Connection;
use db2stream_db2::inspection::change_tables_span_ns;
use db2stream_db2::replication::{Bound, Registration, allow_pruning};
use db2stream_model::{Code, Error, Lsn, Position, Result};

use super::Reader;
use crate::monitor::Monitor;

pub(crate) struct Pruner {
    settings: CaptureSettings,
    last_try: Option<Instant>,
    allowed: Option<Lsn>,
    last_error: Option<Error>,
    monitor: Monitor,
    last_measured: Instant,
    is_measuring_failing: bool,
}

impl Pruner {
    pub(crate) fn new(settings: &CaptureSettings, monitor: &Monitor) -> Self {
        monitor.show_pruning(settings.prune.is_some(), false);
        Self {
            settings: settings.clone(),
            last_try: None,
            allowed: None,
            last_error: None,
            monitor: monitor.clone(),
            last_measured: Instant::now(),
            is_measuring_failing: false,
        }
    }

    /// A failure here loses nothing, so it is reported once and streaming goes on.
    pub(crate) fn advance_if_due(
        &mut self,
        connection: &mut Connection,
        stored: Option<Position>,
        bound: Bound,
    ) -> Result<()> {
        let Some(set) = &self.settings.prune else {
            return Ok(());
        };
        let point = stored.and_then(|position| prune_point(position, set.decrement));
        let is_due = self
            .last_try
            .is_none_or(|last| last.elapsed() >= set.min_interval);
        // After a restore, the stored position is from a log that no longer exists.
        let Some(point) =
            point.filter(|point| is_due && Some(*point) != self.allowed && *point <= bound.commit)
        else {
            return Ok(());
        };
        self.last_try = Some(Instant::now());
        let moved = allow_pruning(connection, &self.settings.control_schema, set, point, bound);
        self.monitor.show_pruning(true, moved != Ok(true));
        let error = match moved {
            Ok(true) => {
                (self.allowed, self.last_error) = (Some(point), None);
                return Ok(());
            }
            Ok(false) => Error::permanent(
                format!(
                    "IBMSNAP_PRUNE_SET has no row with APPLY_QUAL '{}', SET_NAME '{}' and TARGET_SERVER '{}'",
                    set.apply_qual, set.set_name, set.target_server
                ),
                "Insert it, or correct update.capture.table.prune.*.",
            ),
            Err(error) if error.is_permanent() => error,
            Err(error) => return Err(error),
        };
        if self.last_error.as_ref() != Some(&error) {
            tracing::warn!("CD tables are not pruned behind this connector: {error}");
        }
        self.last_error = Some(error);
        Ok(())
    }
}

impl Reader {
    /// A metric is no reason to stop, so only a lost connection is passed on.
    pub(super) fn measure_change_tables_if_due(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
    ) -> Result<()> {
        let interval = self.settings.controls.change_tables_interval;
        if interval.is_none_or(|interval| self.pruner.last_measured.elapsed() < interval) {
            return Ok(());
        }
        self.pruner.last_measured = Instant::now();
        let registrations = self.tables.iter().filter_map(|it| it.registration.as_ref());
        let is_plain = |it: &&Registration| it.is_capturing() && !it.is_view();
        let tables = Vec::from_iter(registrations.filter(is_plain).map(|it| &it.change_table));
        let schema = &self.settings.capture.control_schema;
        let span = change_tables_span_ns(connection, schema, &tables, bound);
        let was_failing = std::mem::replace(&mut self.pruner.is_measuring_failing, span.is_err());
        match span {
            Ok(span_ns) => self.monitor.show_change_tables(span_ns),
            Err(error) if !error.is_permanent() && error.code() != Code::Db2Busy => {
                return Err(error);
            }
            Err(_) if was_failing => {}
            Err(error) => tracing::warn!("The growth of the CD tables is not measured: {error}"),
        }
        Ok(())
    }
}

/// Capture prunes the named commit too, so it is named only when it is wholly stored.
fn prune_point(stored: Position, decrement: bool) -> Option<Lsn> {
    let commit = stored.commit();
    if decrement || stored.precedes(commit) {
        commit.value().checked_sub(1).map(Lsn::new)
    } else {
        Some(commit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_that_is_only_partly_stored_is_never_given_up() {
        let commit = Lsn::new(256);
        assert_eq!(
            prune_point(Position::AfterCommit(commit), false),
            Some(commit)
        );
        assert_eq!(
            prune_point(Position::AfterCommit(commit), true),
            Some(Lsn::new(255))
        );
        assert_eq!(
            prune_point(
                Position::AfterChange {
                    commit,
                    intent: Lsn::new(9)
                },
                false
            ),
            Some(Lsn::new(255))
        );
        assert_eq!(prune_point(Position::BeforeCommit(Lsn::ZERO), false), None);
    }
}
