//! Request bodies. No error here quotes a value, which may be a secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use db2stream_config::KeyMap;
use serde_json::{Map, Value as Json};

use crate::error::{Answer, ApiError};
use crate::worker::Worker;

/// A body that is a JSON object.
pub(crate) struct Object(pub Map<String, Json>);

impl FromRequest<Arc<Worker>> for Object {
    type Rejection = ApiError;

    async fn from_request(request: Request, worker: &Arc<Worker>) -> Answer<Self> {
        let declared = request.headers().get(header::CONTENT_TYPE);
        let declared = declared.and_then(|value| value.to_str().ok()?.split(';').next());
        let is_json =
            declared.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json"));

        let limits = worker.limits;
        let reading = Bytes::from_request(request, worker);
        let bytes = tokio::time::timeout(limits.read_timeout, reading).await;
        let bytes = bytes.map_err(|_| {
            let message = "The body did not arrive within rest.read.timeout.ms.";
            ApiError::new(StatusCode::REQUEST_TIMEOUT, message)
        })?;
        let bytes = bytes.map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let most = limits.body_bytes;
                let message = format!("The body exceeds rest.max.request.bytes, which is {most}.");
                ApiError::new(status, message)
            }
            status => ApiError::plain(status),
        })?;
        // A browser sends JSON to another origin only with that origin's CORS consent.
        if !is_json {
            return Err(ApiError::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "HTTP 415 Unsupported Media Type: send Content-Type: application/json",
            ));
        }
        match serde_json::from_slice(&bytes) {
            Ok(Json::Object(members)) => Ok(Self(members)),
            Ok(_) => Err(ApiError::bad_request("The body must be a JSON object.")),
            Err(error) => Err(ApiError::bad_request(format!(
                "The body is not JSON: {error}."
            ))),
        }
    }
}

/// Keys and their values, of which `None` removes the key.
pub(crate) type Patch = BTreeMap<String, Option<String>>;

/// As in Connect, a number or a boolean stands for its text.
pub(crate) fn patch(members: Map<String, Json>) -> Answer<Patch> {
    let entry = |(key, value): (String, Json)| match value {
        Json::Null => Ok((key, None)),
        Json::String(text) => Ok((key, Some(text))),
        Json::Bool(_) | Json::Number(_) => Ok((key, Some(value.to_string()))),
        Json::Array(_) | Json::Object(_) => Err(ApiError::bad_request(format!(
            "The value of {} must be a string. A configuration is one flat object, and a list is \
             written with commas.",
            db2stream_config::shown_key(&key)
        ))),
    };
    members.into_iter().map(entry).collect()
}

pub(crate) fn config(members: Map<String, Json>) -> Answer<KeyMap> {
    let entry = |(key, value): (String, Option<String>)| match value {
        Some(value) => Ok((key, value)),
        None => Err(ApiError::bad_request(format!(
            "Null value can not be supplied as the configuration value of {}.",
            db2stream_config::shown_key(&key)
        ))),
    };
    patch(members)?.into_iter().map(entry).collect()
}
