//! Connect's error body, and the status of each error.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use db2stream_config::Finding;
use db2stream_herder::RequestError;
use serde_json::json;

pub(crate) type Answer<T = Response> = Result<T, ApiError>;

#[derive(Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }

    /// With no more to say than the status.
    pub fn plain(status: StatusCode) -> Self {
        Self::new(status, format!("HTTP {status}"))
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::NotFound(name) => Self::not_found(format!("Connector {name} not found")),
            RequestError::Exists(name) => Self::new(
                StatusCode::CONFLICT,
                format!("Connector {name} already exists"),
            ),
            RequestError::Conflict(text) => Self::new(StatusCode::CONFLICT, text),
            RequestError::BadRequest(text) => Self::bad_request(text),
            RequestError::Unavailable(error) => Self::internal(error.to_string()),
            RequestError::Invalid(problems) => {
                let lines: Vec<_> = problems.errors().iter().map(describe).collect();
                Self::bad_request(format!(
                    "Connector configuration is invalid and contains the following {} error(s):\n\
                     {}\nYou can also find the above list of errors at the endpoint \
                     `/connector-plugins/{{connectorType}}/config/validate`",
                    lines.len(),
                    lines.join("\n")
                ))
            }
        }
    }
}

pub(crate) fn describe(finding: &Finding) -> String {
    match finding.key.as_str() {
        "" => finding.note.clone(),
        key => format!("{key}: {}", finding.note),
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = json!({"error_code": self.status.as_u16(), "message": self.message});
        (self.status, Json(body)).into_response()
    }
}
