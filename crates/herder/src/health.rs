//! What every worker of a cluster knows of a connector's metrics.
//!
//! Each change is a record in the status topic, so nothing here may change with time or with
//! each row: an age is only told as past its limit or not.

use std::collections::BTreeMap;
use std::time::Duration;

use db2stream_metrics::SnapshotMetrics;
use db2stream_state::TableState;
use db2stream_worker::STALLED_AFTER;
use serde::{Deserialize, Serialize};

use crate::records::State;

/// The limit of the alert Db2streamTopicsStale.
pub const STALE_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    capture_stalled: bool,
    /// Never in the initial snapshot, which may take hours.
    stale: bool,
    /// How many are in each state that has any.
    tables: BTreeMap<String, u64>,
    differing_tables: u64,
    snapshots: Vec<Snapshot>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Snapshot {
    kind: String,
    paused: bool,
    tables: u64,
    tables_completed: u64,
}

impl Health {
    /// `None` unless the connector is on this worker.
    pub fn measure(connector: &str, state: State) -> Option<Self> {
        let metrics = db2stream_metrics::of_assigned(connector)?;
        let is_running = |snapshot: &SnapshotMetrics| snapshot.running.get() > 0.0;
        let snapshot = |(kind, it): (&str, &SnapshotMetrics)| {
            is_running(it).then(|| Snapshot {
                kind: kind.into(),
                paused: it.paused.get() > 0.0,
                tables: it.tables.get() as u64,
                tables_completed: it.tables_completed.get() as u64,
            })
        };
        let snapshots = [
            ("initial", &metrics.initial_snapshot),
            ("incremental", &metrics.incremental_snapshot),
        ];
        let (counts, differing_tables) = metrics.tables.counts(TableState::NAMES);
        let tables = TableState::NAMES.map(String::from).into_iter().zip(counts);
        Some(Self {
            capture_stalled: metrics.capture_lag.get() > STALLED_AFTER.as_secs_f64(),
            stale: state == State::Running
                && !is_running(&metrics.initial_snapshot)
                && metrics.staleness.seconds() > STALE_AFTER.as_secs_f64(),
            tables: tables.filter(|(_, count)| *count > 0).collect(),
            differing_tables,
            snapshots: snapshots.into_iter().filter_map(snapshot).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn it_changes_when_a_limit_is_passed_and_not_with_time_or_rows() {
        let measure = |state| Health::measure("health", state).unwrap();
        let metrics = db2stream_metrics::of_connector("health");
        assert_eq!(Health::measure("health", State::Unassigned), None);
        db2stream_metrics::set_state("health", State::Running);
        let age = |capture: f64, topics: u64| {
            metrics.capture_lag.set(capture);
            (metrics.staleness).doubt(Instant::now() - Duration::from_secs(topics));
            metrics.records.inc();
            measure(State::Running)
        };
        assert_eq!(
            [age(1.0, 1), age(100.0, 300)],
            [(); 2].map(|()| Health::default())
        );

        let behind = age(130.0, 700);
        assert!(behind.capture_stalled && behind.stale);
        assert_eq!(age(900.0, 900), behind);
        assert!(!measure(State::Paused).stale);
        metrics.initial_snapshot.running.set(1.0);
        assert!(!measure(State::Running).stale);
    }
}
