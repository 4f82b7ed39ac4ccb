//! The series that show each table's state.

use db2stream_model::TableId;
use parking_lot::{Mutex, MutexGuard};
use prometheus::{Gauge, GaugeVec};

use crate::series::Series;

/// All but the table come from fixed sets of names.
pub struct TableLabels<'a> {
    pub table: &'a TableId,
    pub state: &'static str,
    pub reason: &'static str,
    pub is_quarantined: bool,
    /// The reason for its open gap.
    pub differs: Option<&'static str>,
}

pub struct TableMetrics {
    by_state: GaugeVec,
    state: GaugeVec,
    differing_tables: Gauge,
    differing: GaugeVec,
    quarantined_tables: Gauge,
    quarantined: GaugeVec,
    updating: Mutex<()>,
}

impl TableMetrics {
    #[rustfmt::skip]
    pub(crate) fn new(series: &Series<'_>) -> Self {
        Self {
            by_state: series.gauges("tables", "Tables in each state.", &["state"]),
            state: series.gauges("table_state", "1 for the state that the table is in.", &["table", "state", "reason"]),
            differing_tables: series.gauge("differing_tables", "Tables with an open gap."),
            differing: series.gauges("table_differing", "1 while the table has an open gap.", &["table", "reason"]),
            quarantined_tables: series.gauge("parked_tables", "Tables in quarantine."),
            quarantined: series.gauges("table_parked", "1 while the table is in quarantine.", &["table"]),
            updating: Mutex::new(()),
        }
    }

    /// Replaces all series. Each of `states` gets a count, even of none.
    pub fn set<'a>(&self, states: &[&str], tables: impl Iterator<Item = TableLabels<'a>>) {
        let _updates = self.hold_updates();
        for series in [&self.state, &self.differing, &self.quarantined] {
            series.reset();
        }
        for state in states {
            self.by_state.with_label_values(&[state]).set(0.0);
        }
        self.differing_tables.set(0.0);
        self.quarantined_tables.set(0.0);
        for labels in tables {
            let table = labels.table.to_string();
            self.by_state.with_label_values(&[labels.state]).inc();
            (self
                .state
                .with_label_values(&[&table, labels.state, labels.reason]))
            .set(1.0);
            if let Some(reason) = labels.differs {
                self.differing_tables.inc();
                self.differing.with_label_values(&[&table, reason]).set(1.0);
            }
            if labels.is_quarantined {
                self.quarantined_tables.inc();
                self.quarantined.with_label_values(&[&table]).set(1.0);
            }
        }
    }

    /// How many tables are in each of `states`, and how many have an open gap.
    pub fn counts<const N: usize>(&self, states: [&str; N]) -> ([u64; N], u64) {
        let _updates = self.hold_updates();
        let count = |state| self.by_state.with_label_values(&[state]).get() as u64;
        (states.map(count), self.differing_tables.get() as u64)
    }

    /// A scrape in the middle of an update would miss series, and so reset their alerts.
    pub(crate) fn hold_updates(&self) -> MutexGuard<'_, ()> {
        self.updating.lock()
    }
}
