//! A connector's stored offset.

use axum::Json;
use axum::extract::Path;
use db2stream_herder::SourceOffset;
use serde_json::{Value, json};

use super::extract::Shared;
use crate::body::Object;
use crate::error::{Answer, ApiError};

pub(super) async fn list(worker: Shared, Path(name): Path<String>) -> Answer<Json<Value>> {
    let offsets = worker.command(move |herder| Ok(herder.offsets(&name)?));
    let shape = |one: SourceOffset| json!({"partition": one.partition, "offset": one.offset});
    let offsets: Value = offsets.await?.into_iter().map(shape).collect();
    Ok(Json(json!({"offsets": offsets})))
}

pub(super) async fn alter(
    worker: Shared,
    Path(name): Path<String>,
    Object(request): Object,
) -> Answer<Json<Value>> {
    let given = request.get("offsets").and_then(Value::as_array);
    let given = given.filter(|given| !given.is_empty()).ok_or_else(|| {
        ApiError::bad_request(
            "Partitions / offsets need to be provided for an alter offsets request",
        )
    })?;
    let offsets = given.iter().map(offset).collect::<Answer<Vec<_>>>()?;
    let outcome = worker.command(move |herder| Ok(herder.alter_offsets(&name, &offsets)?));
    outcome.await.map(|_| done("altered"))
}

/// A misspelt `offset` must not pass for the null that removes it.
fn offset(given: &Value) -> Answer<SourceOffset> {
    match (given.get("partition"), given.get("offset")) {
        (Some(partition @ Value::Object(_)), Some(offset @ (Value::Object(_) | Value::Null))) => {
            Ok(SourceOffset {
                partition: partition.clone(),
                offset: offset.clone(),
            })
        }
        _ => Err(ApiError::bad_request(
            r#"Write each offset as {"partition": {...}, "offset": {...}}, or with "offset": null to remove it."#,
        )),
    }
}

pub(super) async fn reset(worker: Shared, Path(name): Path<String>) -> Answer<Json<Value>> {
    let outcome = worker.command(move |herder| Ok(herder.reset_offsets(&name)?));
    outcome.await.map(|_| done("reset"))
}

fn done(how: &str) -> Json<Value> {
    Json(json!({"message": format!("The offsets for this connector have been {how} successfully")}))
}
