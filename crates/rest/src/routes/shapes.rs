//! A connector in the forms that Connect's replies have.

use db2stream_herder::{Connector, State, Status, TableStatus};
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

/// Retries and tables' states go in `trace`: strict clients fail on a member that Connect lacks.
pub(super) fn task_status(connector: &Connector) -> Option<Json> {
    let task = connector.task.as_ref()?;
    let retried = (connector.retried_error.iter()).filter(|_| task.state == State::Running);
    let retried = retried.map(|error| format!("Retrying: {error}"));
    let quarantined = (connector.quarantined.iter())
        .map(|it| format!("Parked: {}.{}: {}", it.schema, it.table, it.cause));
    let tables = connector.tables.iter().flat_map(table_lines);
    let more = (connector.more_tables).map(|count| format!("More tables: {count}"));
    let lines = retried.chain(quarantined).chain(tables).chain(more);
    Some(state(json!({"id": 0}), task, lines))
}

fn table_lines(status: &TableStatus) -> impl Iterator<Item = String> {
    let TableStatus { table, state, .. } = status;
    let state = (status.reason.as_ref())
        .map(|(reason, detail)| format!("Table: {table}: {state} ({reason}): {detail}"));
    let differs = status.differs.as_ref().map(|(reason, detail)| {
        let withheld = match status.withheld_deletes {
            0 => String::new(),
            count => format!("; deletes withheld: {count}"),
        };
        format!("Table: {table}: differing ({reason}): {detail}{withheld}")
    });
    state.into_iter().chain(differs)
}

fn state(mut shape: Json, status: &Status, notes: impl IntoIterator<Item = String>) -> Json {
    shape["state"] = status.state.to_string().into();
    shape["worker_id"] = status.worker_id.as_str().into();
    shape["version"] = VERSION.into();
    let trace: Vec<_> = status.trace.clone().into_iter().chain(notes).collect();
    if !trace.is_empty() {
        shape["trace"] = trace.join("\n").into();
    }
    shape
}
