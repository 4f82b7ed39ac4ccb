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
        let status = match &error {
            RequestError::NotFound(_) => StatusCode::NOT_FOUND,
            RequestError::Exists(_) | RequestError::Conflict(_) => StatusCode::CONFLICT,
            RequestError::BadRequest(_) => StatusCode::BAD_REQUEST,
            RequestError::Unavailable(_) => StatusCode::INTERNAL_SERVER_ERROR,
            RequestError::Invalid(problems) => {
                let lines: Vec<_> = problems.errors().iter().map(describe).collect();
                return Self::bad_request(format!(
                    "Connector configuration is invalid and contains the following {} error(s):\n\
                     {}\nYou can also find the above list of errors at the endpoint \
                     `/connector-plugins/{{connectorType}}/config/validate`",
                    lines.len(),
                    lines.join("\n")
                ));
            }
        };
        Self::new(status, error.to_string())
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
