//! The worker itself: its version, health and metrics. Nothing here waits for Db2 or Kafka.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::extract::Shared;
use super::shapes::VERSION;

/// The release whose API this is. Clients choose their commands by its first two numbers.
const CONNECT_VERSION: &str = "4.3.0";

pub(super) async fn server(worker: Shared) -> Json<Value> {
    Json(json!({
        "version": format!("{CONNECT_VERSION}-db2stream"),
        "commit": format!("db2stream-{VERSION}"),
        "kafka_cluster_id": worker.herder.kafka_cluster_id().unwrap_or_default(),
    }))
}

pub(super) async fn health(worker: Shared) -> impl IntoResponse {
    let (code, status, message) = match (worker.herder.liveness(), worker.herder.readiness()) {
        (Err(cause), _) => (StatusCode::INTERNAL_SERVER_ERROR, "unhealthy", cause),
        (_, Err(cause)) => (StatusCode::SERVICE_UNAVAILABLE, "starting", cause),
        _ => {
            let message = "Worker has completed startup and is ready to handle requests.";
            (StatusCode::OK, "healthy", message.into())
        }
    };
    (code, Json(json!({"status": status, "message": message})))
}

pub(super) async fn livez(worker: Shared) -> impl IntoResponse {
    probe(worker.herder.liveness())
}

pub(super) async fn readyz(worker: Shared) -> impl IntoResponse {
    probe(worker.herder.readiness())
}

fn probe(outcome: Result<(), String>) -> (StatusCode, String) {
    match outcome {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
    }
}

pub(super) async fn metrics(worker: Shared) -> impl IntoResponse {
    db2stream_metrics::set_ready(worker.herder.readiness().is_ok());
    let kind = [(header::CONTENT_TYPE, db2stream_metrics::CONTENT_TYPE)];
    (kind, db2stream_metrics::render())
}
