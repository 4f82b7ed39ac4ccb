//! A connector's state, and the commands that change it.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use db2stream_herder::{Connector, Target};
use serde_json::Value;

use super::connectors::find;
use super::extract::{Parameters, Shared, values};
use super::shapes;
use crate::error::{Answer, ApiError};

pub(super) async fn status(worker: Shared, Path(name): Path<String>) -> Answer<Json<Value>> {
    Ok(Json(shapes::status(&find(&worker, name).await?)))
}

pub(super) async fn pause(worker: Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    set_target(worker, name, Target::Paused).await?;
    Ok(StatusCode::ACCEPTED)
}

pub(super) async fn resume(worker: Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    set_target(worker, name, Target::Running).await?;
    Ok(StatusCode::ACCEPTED)
}

pub(super) async fn stop(worker: Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    set_target(worker, name, Target::Stopped).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn set_target(worker: Shared, name: String, target: Target) -> Answer<()> {
    let outcome = worker.command(move |herder| Ok(herder.set_target(&name, target)?));
    outcome.await
}

pub(super) async fn restart(worker: Shared, Path(name): Path<String>, flags: Parameters) -> Answer {
    let is_set = |flag| {
        values(&flags, flag)
            .next()
            .is_some_and(|v| v.eq_ignore_ascii_case("true"))
    };
    let (include_tasks, only_failed) = (is_set("includeTasks"), is_set("onlyFailed"));
    let connector = worker.command(move |herder| {
        // A failure is always the task's, so without the task there is nothing to restart.
        if only_failed && !include_tasks {
            Ok(herder.get(&name)?)
        } else {
            Ok(herder.restart(&name, only_failed)?)
        }
    });
    let connector = connector.await?;
    Ok(if include_tasks || only_failed {
        (StatusCode::ACCEPTED, Json(shapes::status(&connector))).into_response()
    } else {
        StatusCode::NO_CONTENT.into_response()
    })
}

pub(super) async fn task_status(
    worker: Shared,
    Path((name, task)): Path<(String, String)>,
) -> Answer<Json<Value>> {
    status_of_task(&find(&worker, name).await?, &task).map(Json)
}

pub(super) async fn restart_task(
    worker: Shared,
    Path((name, task)): Path<(String, String)>,
) -> Answer<StatusCode> {
    let outcome = worker.command(move |herder| {
        status_of_task(&herder.get(&name)?, &task)?;
        Ok(herder.restart(&name, false)?)
    });
    outcome.await.map(|_| StatusCode::NO_CONTENT)
}

fn status_of_task(connector: &Connector, task: &str) -> Answer<Value> {
    let status = shapes::task_status(connector).filter(|_| task == "0");
    status.ok_or_else(|| ApiError::not_found(format!("Unknown task: {}-{task}", connector.name)))
}
