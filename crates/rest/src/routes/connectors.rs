//! Connectors, their configuration and their topics.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use db2stream_config::KeyMap;
use db2stream_herder::{Connector, Herder, RequestError, Target};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::extract::{Parameters, Shared, values};
use super::{shapes, summary};
use crate::body::{self, Object};
use crate::error::{Answer, ApiError};
use crate::masking;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) async fn find(State(worker): &Shared, name: String) -> Answer<Connector> {
    worker.read(move |herder| Ok(herder.get(&name)?)).await
}

/// Empty if there is no such connector.
pub(super) fn stored_config(herder: &Herder, name: &str) -> Answer<KeyMap> {
    Ok(or_default(herder.get(name).map(|found| found.config))?)
}

fn or_default<T: Default>(outcome: Result<T, RequestError>) -> Result<T, RequestError> {
    match outcome {
        Err(RequestError::NotFound(_)) => Ok(T::default()),
        other => other,
    }
}

pub(super) async fn list(worker: Shared, parameters: Parameters) -> Answer<Json<Value>> {
    let connectors = worker.read(|herder| Ok(herder.list()?)).await?;
    let expansions: Vec<_> = values(&parameters, "expand").collect();
    if expansions.is_empty() {
        return Ok(Json(connectors.into_iter().map(|c| c.name).collect()));
    }
    let expand = |connector: &Connector| {
        let mut parts = Map::new();
        if expansions.contains(&"status") {
            parts.insert("status".into(), shapes::status(connector));
        }
        if expansions.contains(&"info") {
            parts.insert("info".into(), shapes::info(connector));
        }
        if expansions.contains(&"summary") {
            parts.insert("summary".into(), summary::of(connector));
        }
        (connector.name.clone(), Value::Object(parts))
    };
    Ok(Json(connectors.iter().map(expand).collect()))
}

pub(super) async fn create(worker: Shared, Object(mut request): Object) -> Answer {
    let name = request.remove("name").unwrap_or_default();
    let name = name.as_str().unwrap_or_default().trim().to_owned();
    let target = initial_state(&request.remove("initial_state").unwrap_or_default())?;
    let Some(Value::Object(config)) = request.remove("config") else {
        let message = r#"The body must be {"name": "...", "config": {...}}."#;
        return Err(ApiError::bad_request(message));
    };
    // A client may post what it got for another connector.
    request.retain(|member, _| member != "tasks" && member != "type");
    if let Some(member) = request.keys().next() {
        return Err(ApiError::bad_request(format!(
            "The body has the member {}; it takes name, config and initial_state.",
            db2stream_config::shown_key(member)
        )));
    }
    let config = named(body::config(config)?, &name)?;
    let connector = worker.edit(move |herder| {
        if herder.get(&name).is_ok() {
            return Err(RequestError::Exists(name).into());
        }
        let config = masking::restore(config, &KeyMap::new())?;
        Ok(herder.create(&name, config, target)?)
    });
    Ok(created(&connector.await?))
}

fn initial_state(given: &Value) -> Answer<Target> {
    match given.as_str().map(str::to_uppercase).as_deref() {
        None if given.is_null() => Ok(Target::Running),
        Some("RUNNING") => Ok(Target::Running),
        Some("PAUSED") => Ok(Target::Paused),
        Some("STOPPED") => Ok(Target::Stopped),
        _ => Err(ApiError::bad_request(
            "initial_state must be RUNNING, PAUSED or STOPPED.",
        )),
    }
}

fn named(mut config: KeyMap, name: &str) -> Answer<KeyMap> {
    let included = config.entry("name".into()).or_insert_with(|| name.into());
    if included != name {
        return Err(ApiError::bad_request(format!(
            "Connector name configuration ({included}) doesn't match connector name in the URL \
             ({name})"
        )));
    }
    Ok(config)
}

fn created(connector: &Connector) -> Response {
    let name = utf8_percent_encode(&connector.name, RESERVED);
    let location = [(header::LOCATION, format!("/connectors/{name}"))];
    (StatusCode::CREATED, location, Json(shapes::info(connector))).into_response()
}

pub(super) async fn info(worker: Shared, Path(name): Path<String>) -> Answer<Json<Value>> {
    Ok(Json(shapes::info(&find(&worker, name).await?)))
}

pub(super) async fn delete(worker: Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    worker.edit(move |herder| Ok(herder.delete(&name)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn config(worker: Shared, Path(name): Path<String>) -> Answer<Json<KeyMap>> {
    Ok(Json(masking::mask(&find(&worker, name).await?.config)))
}

pub(super) async fn put_config(worker: Shared, Path(name): Path<String>, given: Object) -> Answer {
    let given = named(body::config(given.0)?, &name)?;
    let outcome = worker.edit(move |herder| {
        herder.configure(&name, |stored| {
            masking::restore(given.clone(), stored.unwrap_or(&KeyMap::new()))
        })
    });
    Ok(match outcome.await? {
        (connector, true) => created(&connector),
        (connector, false) => Json(shapes::info(&connector)).into_response(),
    })
}

pub(super) async fn patch_config(
    worker: Shared,
    Path(name): Path<String>,
    given: Object,
) -> Answer<Json<Value>> {
    let patch = body::patch(given.0)?;
    let outcome = worker.edit(move |herder| {
        herder.configure(&name, |stored| {
            let stored = stored.ok_or_else(|| RequestError::NotFound(name.clone()))?;
            named(masking::apply(patch.clone(), stored)?, &name)
        })
    });
    Ok(Json(shapes::info(&outcome.await?.0)))
}

pub(super) async fn tasks(worker: Shared, Path(name): Path<String>) -> Answer<Json<Value>> {
    Ok(Json(shapes::tasks(&find(&worker, name).await?)))
}

/// As in Connect, an unknown connector has written to no topic.
pub(super) async fn topics(worker: Shared, Path(name): Path<String>) -> Answer<Json<Value>> {
    let reply = worker.read(move |herder| {
        let topics = or_default(herder.get(&name).map(|found| found.topics))?;
        Ok(json!({name: {"topics": topics}}))
    });
    Ok(Json(reply.await?))
}

pub(super) async fn reset_topics(worker: Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    let outcome = worker.command(move |herder| Ok(or_default(herder.reset_topics(&name))?));
    outcome.await.map(|()| StatusCode::ACCEPTED)
}
