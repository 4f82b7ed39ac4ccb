//! Tables' states and gaps, and the requests that change them.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::routing::{MethodRouter, post};
use db2stream_state::RequestKind;
use db2stream_worker::TableRequest;
use serde_json::Value;

use super::extract::{Parameters, Shared};
use crate::body::Object;
use crate::error::{Answer, ApiError};
use crate::worker::Worker;

type Reply = Answer<Json<Value>>;

pub(super) async fn list(worker: Shared, Path(name): Path<String>) -> Reply {
    let tables = worker.command(move |herder| Ok(herder.tables(&name)?));
    tables.await.map(Json)
}

pub(super) async fn gaps(worker: Shared, Path(name): Path<String>) -> Reply {
    let gaps = worker.command(move |herder| Ok(herder.gaps(&name)?));
    gaps.await.map(Json)
}

pub(super) fn request(kind: RequestKind) -> MethodRouter<Arc<Worker>> {
    post(
        async move |worker: Shared, Path(name): Path<String>, query: Parameters, body: Object| {
            let request = parse(kind, &query, body)?;
            let outcome = worker.command(move |herder| Ok(herder.request(&name, &request)?));
            outcome.await.map(Json)
        },
    )
}

/// Strict, since a misspelt `dry_run` or `tables` would accept every gap.
fn parse(kind: RequestKind, query: &Parameters, Object(body): Object) -> Answer<TableRequest> {
    let malformed = || {
        ApiError::bad_request(
            r#"Write the body as {"tables": ["SCHEMA.TABLE", ...], "dry_run": false}, and give no query. Only gaps can be confirmed or accepted without "tables"."#,
        )
    };
    let mut request = TableRequest {
        kind,
        tables: Vec::new(),
        is_dry_run: false,
    };
    for (member, value) in body {
        match (member.as_str(), value) {
            ("dry_run", Value::Bool(is_dry_run)) => request.is_dry_run = is_dry_run,
            ("tables", Value::Array(names)) if !names.is_empty() => {
                request.tables = serde_json::from_value(names.into()).map_err(|_| malformed())?;
            }
            _ => return Err(malformed()),
        }
    }
    let needs_tables = matches!(kind, RequestKind::Snapshot | RequestKind::Repair);
    match query.is_empty() && !(needs_tables && request.tables.is_empty()) {
        true => Ok(request),
        false => Err(malformed()),
    }
}
