//! The paths, and what applies to all of them.

mod admin;
mod connectors;
mod extract;
mod lifecycle;
mod monitoring;
mod offsets;
mod plugins;
mod shapes;
mod summary;
mod tables;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{Uri, header};
use axum::middleware::{from_fn_with_state, map_request, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use db2stream_config::{RestSettings, Routes};
use db2stream_state::RequestKind;

use crate::error::ApiError;
use crate::guard::{self, Guard};
use crate::listen::Socket;
use crate::worker::Worker;

pub(crate) fn router(socket: &Socket, settings: &RestSettings, worker: &Arc<Worker>) -> Router {
    let routes = match socket.listener.routes {
        Routes::All => monitoring().merge(api()).merge(admin()),
        Routes::AllButAdmin => monitoring().merge(api()),
        Routes::Admin => monitoring().merge(admin()),
        Routes::Monitoring => monitoring(),
    };
    let guard = Arc::new(Guard::new(socket, settings));
    // A layer of `routes` itself would see the path only after it was matched.
    Router::new()
        .fallback_service(routes.with_state(Arc::clone(worker)))
        .layer(DefaultBodyLimit::max(settings.limits.body_bytes))
        .layer(map_response(errors_as_json))
        .layer(from_fn_with_state(guard, guard::check))
        .layer(map_request(without_trailing_slash))
}

fn monitoring() -> Router<Arc<Worker>> {
    Router::new()
        .route("/health", get(monitoring::health))
        .route("/livez", get(monitoring::livez))
        .route("/readyz", get(monitoring::readyz))
        .route("/metrics", get(monitoring::metrics))
}

#[rustfmt::skip]
fn api() -> Router<Arc<Worker>> {
    Router::new()
        .route("/", get(monitoring::server))
        .route("/connectors", get(connectors::list).post(connectors::create))
        .route("/connectors/{name}", get(connectors::info).delete(connectors::delete))
        .route("/connectors/{name}/config", get(connectors::config).put(connectors::put_config).patch(connectors::patch_config))
        .route("/connectors/{name}/tasks", get(connectors::tasks))
        .route("/connectors/{name}/topics", get(connectors::topics))
        .route("/connectors/{name}/topics/reset", put(connectors::reset_topics))
        .route("/connectors/{name}/status", get(lifecycle::status))
        .route("/connectors/{name}/pause", put(lifecycle::pause))
        .route("/connectors/{name}/resume", put(lifecycle::resume))
        .route("/connectors/{name}/stop", put(lifecycle::stop))
        .route("/connectors/{name}/restart", post(lifecycle::restart))
        .route("/connectors/{name}/tasks/{task}/status", get(lifecycle::task_status))
        .route("/connectors/{name}/tasks/{task}/restart", post(lifecycle::restart_task))
        .route("/connectors/{name}/offsets", get(offsets::list).patch(offsets::alter).delete(offsets::reset))
        .route("/connectors/{name}/tables", get(tables::list))
        .route("/connectors/{name}/tables/snapshot", tables::request(RequestKind::Snapshot))
        .route("/connectors/{name}/tables/repair", tables::request(RequestKind::Repair))
        .route("/connectors/{name}/gaps", get(tables::gaps))
        .route("/connectors/{name}/gaps/confirm", tables::request(RequestKind::Confirm))
        .route("/connectors/{name}/gaps/accept", tables::request(RequestKind::Accept))
        .route("/connector-plugins", get(plugins::list))
        .route("/connector-plugins/{class}/config", get(plugins::definitions))
        .route("/connector-plugins/{class}/config/validate", put(plugins::validate))
}

fn admin() -> Router<Arc<Worker>> {
    Router::new()
        .route("/admin/loggers", get(admin::list))
        .route("/admin/loggers/{name}", get(admin::level).put(admin::set))
}

async fn without_trailing_slash(mut request: Request) -> Request {
    let uri = request.uri();
    let path = uri.path().trim_end_matches('/');
    if !path.is_empty() && path != uri.path() {
        let query = uri.query().unwrap_or_default();
        if let Ok(trimmed) = format!("{path}?{query}").parse::<Uri>() {
            *request.uri_mut() = trimmed;
        }
    }
    request
}

/// Gives the router's own refusals Connect's error body.
async fn errors_as_json(response: Response) -> Response {
    let kind = response.headers().get(header::CONTENT_TYPE);
    if !response.status().is_client_error() || kind.is_some_and(|kind| kind == "application/json") {
        return response;
    }
    let mut error = ApiError::plain(response.status()).into_response();
    if let Some(methods) = response.headers().get(header::ALLOW) {
        error.headers_mut().insert(header::ALLOW, methods.clone());
    }
    error
}
