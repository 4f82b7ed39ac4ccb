//! Log levels.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::extract::{Parameters, Shared, values};
use crate::body::Object;
use crate::error::{Answer, ApiError};
use crate::loggers::{Level, Logger};

pub(super) async fn list(worker: Shared) -> Json<Value> {
    let loggers = worker.loggers.all().into_iter();
    Json(
        loggers
            .map(|(name, logger)| (name, shape(logger)))
            .collect(),
    )
}

pub(super) async fn level(worker: Shared, Path(name): Path<String>) -> Answer<Json<Value>> {
    let logger = worker.loggers.get(&name);
    let logger = logger.ok_or_else(|| ApiError::not_found(format!("Logger {name} not found.")))?;
    Ok(Json(shape(logger)))
}

pub(super) async fn set(
    worker: Shared,
    Path(name): Path<String>,
    parameters: Parameters,
    Object(request): Object,
) -> Answer {
    let given = request
        .get("level")
        .and_then(Value::as_str)
        .ok_or_else(|| {
            ApiError::bad_request("Desired 'level' parameter was not specified in request.")
        })?;
    let level = Level::parse(given)
        .ok_or_else(|| ApiError::not_found(format!("invalid log level '{given}'.")))?;
    let covered = worker.loggers.set(&name, level).ok_or_else(|| {
        ApiError::bad_request("There is no room for another logger. Use one that is listed.")
    })?;
    if values(&parameters, "scope").any(|scope| scope.eq_ignore_ascii_case("cluster")) {
        tracing::warn!("the level of {name} is set on this worker only; ask any others too");
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(Json(covered).into_response())
}

fn shape(logger: Logger) -> Value {
    json!({"level": logger.level.name, "last_modified": logger.last_modified})
}
