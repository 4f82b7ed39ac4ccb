//! Each table's state and reason, as metrics and as JSON.

use std::sync::Arc;

use db2stream_metrics::{TableLabels, TableMetrics};
use db2stream_model::TableId;
use db2stream_state::{TableRecord, TableRecords, TableState};
use serde_json::{Value, json};

/// Records change with every batch, and what is shown of them seldom does.
pub(super) fn show_alike(one: &Arc<TableRecords>, other: &Arc<TableRecords>) -> bool {
    let is_alike = |a: &TableRecord, b: &TableRecord| {
        (a.state.name(), a.state.reason(), &a.gap) == (b.state.name(), b.state.reason(), &b.gap)
    };
    let mut pairs = one.iter().zip(other.iter());
    Arc::ptr_eq(one, other)
        || one.len() == other.len() && pairs.all(|(a, b)| a.0 == b.0 && is_alike(a.1, b.1))
}

pub(super) fn publish(metrics: &TableMetrics, tables: &TableRecords) {
    let labels = tables.iter().map(|(table, record)| TableLabels {
        table,
        state: record.state.name(),
        reason: record.state.reason().map_or("none", |(name, _)| name),
        is_quarantined: record.state.is_quarantined(),
        differs: record.open_gap().map(|gap| gap.cause.reason.name()),
    });
    metrics.set(&TableState::NAMES, labels);
}

/// A table as the REST API, `tables list` and `doctor` give it.
pub fn table_json(id: &TableId, record: &TableRecord) -> Value {
    let (reason, detail) = record.state.reason().unzip();
    json!({
        "table": id.to_string(),
        "state": record.state.name(),
        "reason": reason,
        "detail": detail,
        "position": record.behind.map(|position| position.to_string()),
        "differs": record.open_gap().map(|gap| gap.cause.reason.name()),
    })
}
