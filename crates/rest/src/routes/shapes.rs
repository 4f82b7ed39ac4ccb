//! A connector in the forms that Connect's replies have.

use db2stream_herder::{Connector, Status};
use serde_json::{Value as Json, json};

use crate::masking::mask;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) fn info(connector: &Connector) -> Json {
    let tasks = connector.task.iter().map(|_| task_id(connector));
    json!({
        "name": connector.name,
        "config": mask(&connector.config),
        "tasks": tasks.collect::<Json>(),
        "type": "source",
    })
}

pub(super) fn tasks(connector: &Connector) -> Json {
    let mut config = mask(&connector.config);
    let class = "io.debezium.connector.db2.Db2ConnectorTask";
    config.insert("task.class".into(), class.into());
    let task = |_| json!({"id": task_id(connector), "config": config});
    connector.task.iter().map(task).collect()
}

fn task_id(connector: &Connector) -> Json {
    json!({"connector": connector.name, "task": 0})
}

pub(super) fn status(connector: &Connector) -> Json {
    json!({
        "name": connector.name,
        "connector": state(json!({}), &connector.status, []),
        "tasks": task_status(connector).into_iter().collect::<Json>(),
        "type": "source",
    })
}

/// Retries and parked tables go in `trace`: strict clients fail on a member that Connect lacks.
pub(super) fn task_status(connector: &Connector) -> Option<Json> {
    let (task, vitals) = (connector.task.as_ref()?, &connector.vitals);
    let trouble = vitals.trouble.iter().filter(|_| task.trace.is_none());
    let trouble = trouble.map(|error| format!("Retrying: {error}"));
    let parked =
        (vitals.parked.iter()).map(|parked| format!("Parked: {}: {}", parked.table, parked.cause));
    Some(state(json!({"id": 0}), task, trouble.chain(parked)))
}

fn state(mut shape: Json, status: &Status, notes: impl IntoIterator<Item = String>) -> Json {
    shape["state"] = status.state.as_str().into();
    shape["worker_id"] = status.worker_id.as_str().into();
    shape["version"] = VERSION.into();
    let trace: Vec<_> = status.trace.clone().into_iter().chain(notes).collect();
    if !trace.is_empty() {
        shape["trace"] = trace.join("\n").into();
    }
    shape
}
