//! Prometheus metrics: the process's own, and one set of series for each connector.
//!
//! - A connector's series exist from its start, at zero, except those that name a table.
//! - They outlive its restarts. After [`forget`], a thread that still counts brings none back.
//! - Units are seconds and bytes.

mod connector;
mod series;
mod staleness;
mod tables;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use db2stream_model::ConnectorState;
use parking_lot::Mutex;
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, Registry, TextEncoder};

pub use connector::{ConnectorMetrics, SnapshotMetrics};
pub use prometheus::IntCounter;
pub use staleness::Staleness;
pub use tables::{TableLabels, TableMetrics};

/// The media type of what [`render`] returns.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

static CONNECTORS: Mutex<BTreeMap<String, Arc<ConnectorMetrics>>> = Mutex::new(BTreeMap::new());

struct Process {
    registry: Registry,
    ready: Gauge,
}

static PROCESS: LazyLock<Process> = LazyLock::new(|| {
    let series = series::Series::unlabelled();
    let ready = series.gauge("worker_ready", "Whether the worker can run connectors.");
    let build = series.gauges("build_info", "Always 1.", &["version"]);
    build
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1.0);
    #[cfg(target_os = "linux")]
    series.add(Ok(
        prometheus::process_collector::ProcessCollector::for_self(),
    ));
    let registry = series.into_registry();
    Process { registry, ready }
});

/// The connector's series, which the first call creates.
pub fn of_connector(name: &str) -> Arc<ConnectorMetrics> {
    let create = || Arc::new(ConnectorMetrics::new(name));
    Arc::clone(
        CONNECTORS
            .lock()
            .entry(name.to_owned())
            .or_insert_with(create),
    )
}

/// The series of a connector that this worker has been assigned. It creates none.
pub fn of_assigned(name: &str) -> Option<Arc<ConnectorMetrics>> {
    let metrics = CONNECTORS.lock().get(name).cloned();
    metrics.filter(|metrics| metrics.is_assigned())
}

pub fn set_state(connector: &str, state: ConnectorState) {
    of_connector(connector).set_state(state);
}

pub fn set_ready(is_ready: bool) {
    PROCESS.ready.set(is_ready.into());
}

/// Drops the series of a connector that was deleted, or has moved to another worker.
pub fn forget(connector: &str) {
    CONNECTORS.lock().remove(connector);
}

/// Every series, in Prometheus's text format.
pub fn render() -> String {
    let connectors: Vec<_> = CONNECTORS.lock().values().cloned().collect();
    let mut families = BTreeMap::<String, MetricFamily>::new();
    let gathered = connectors.iter().flat_map(|connector| connector.gather());
    for mut family in gathered.chain(PROCESS.registry.gather()) {
        match families.get_mut(family.name()) {
            Some(known) => known.mut_metric().extend(family.take_metric()),
            None => drop(families.insert(family.name().to_owned(), family)),
        }
    }
    let families: Vec<_> = families.into_values().collect();
    // Only a family without a name or without series is refused, and gathering yields neither.
    (TextEncoder::new().encode_to_string(&families)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(line: &str) -> bool {
        render().lines().any(|rendered| rendered == line)
    }

    #[test]
    fn connectors_share_families_and_any_name_stays_a_label() {
        set_state("plain", ConnectorState::Running);
        set_state("a\"b\\\n}", ConnectorState::Failed);
        assert!(has(
            r#"db2stream_connector_state{connector="plain",state="running"} 1"#
        ));
        assert!(has(
            r#"db2stream_connector_state{connector="plain",state="failed"} 0"#
        ));
        assert!(has(r#"db2stream_gaps_total{connector="a\"b\\\n}"} 0"#));
        assert_eq!(render().matches("# TYPE db2stream_gaps_total ").count(), 1);
    }

    #[test]
    fn a_forgotten_connector_does_not_come_back() {
        let metrics = of_connector("deleted");
        forget("deleted");
        metrics.retries.inc();
        metrics.events_of("APP.ORDERS")[0].inc();
        assert!(!render().contains("\"deleted\""));
    }

    #[test]
    fn lag_is_measured_at_the_scrape_and_ends_with_the_run() {
        let metrics = of_connector("behind");
        let none = r#"db2stream_lag_seconds{connector="behind"} 0"#;
        assert!(has(none));
        metrics.set_oldest_pending(Some(db2stream_model::now_ns() - 1_000_000_000));
        assert!(!has(none));
        metrics.set_state(ConnectorState::Paused);
        assert!(has(none));
    }
}
