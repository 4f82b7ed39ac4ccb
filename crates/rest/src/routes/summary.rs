//! `GET /connectors?expand=summary`: a connector's status as members, with its main metrics.

use db2stream_herder::{Connector, Health, State, TableStatus};
use db2stream_metrics::ConnectorMetrics;
use serde_json::{Value, json};

/// It waits for neither Db2 nor Kafka, and its size does not grow with the number of tables.
pub(super) fn of(connector: &Connector) -> Value {
    let status = connector.task.as_ref().unwrap_or(&connector.status);
    let retried = (connector.retried_error.as_ref()).filter(|_| status.state == State::Running);
    let tables = noted_tables(connector);
    let all = connector.tables.len() + connector.more_tables.unwrap_or_default();
    // The owner's own report is held up while Kafka is away.
    let health = Health::measure(&connector.name, status.state);
    let own = db2stream_metrics::of_assigned(&connector.name);
    let last_error = own.as_ref().and_then(|it| it.last_error());
    json!({
        "state": status.state.to_string(),
        "worker_id": status.worker_id,
        "trace": status.trace,
        "retrying": retried.map(ToString::to_string),
        "last_error": last_error.map(|(text, age)| json!({"text": text, "age_seconds": age.as_secs_f64()})),
        "more_tables": all.saturating_sub(tables.len()),
        "tables": tables,
        "health": health.as_ref().or(connector.health.as_ref()),
        "metrics": own.map(|it| metrics(&it)),
    })
}

/// Those in quarantine lead, with their whole error.
fn noted_tables(connector: &Connector) -> Vec<Value> {
    let mut others = Vec::from_iter(connector.tables.iter().map(table));
    let mut tables = Vec::new();
    for quarantined in &connector.quarantined {
        let name = format!("{}.{}", quarantined.schema, quarantined.table);
        let listed = others.extract_if(.., |it| it["table"] == name).next();
        let mut entry = listed.unwrap_or_else(
            || json!({"table": name, "state": "quarantined", "reason": "error", "differs": null}),
        );
        entry["detail"] = quarantined.cause.as_str().into();
        tables.push(entry);
    }
    tables.append(&mut others);
    tables
}

fn table(status: &TableStatus) -> Value {
    let (reason, differs) = (status.reason.as_ref(), status.differs.as_ref());
    json!({
        "table": status.table,
        "state": status.state,
        "reason": reason.map(|(name, _)| name),
        "differs": differs.map(|(name, _)| name),
        "detail": reason.or(differs).map(|(_, detail)| detail),
    })
}

fn metrics(metrics: &ConnectorMetrics) -> Value {
    json!({
        "staleness_seconds": metrics.staleness.seconds(),
        "capture_lag_seconds": metrics.capture_lag.get(),
        "db2_up": metrics.db2_up.get() > 0.0,
        "kafka_up": metrics.kafka_up.get() > 0.0,
        "retrying": metrics.retrying.get() > 0.0,
        "records_total": metrics.records.get(),
        "snapshot_rows_total": metrics.rows_read(),
    })
}
