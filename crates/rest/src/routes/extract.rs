//! What handlers take from a request, besides its path and body.

use std::sync::Arc;

use axum::extract::{Query, State};

use crate::worker::Worker;

pub(super) type Shared = State<Arc<Worker>>;
pub(super) type Parameters = Query<Vec<(String, String)>>;

pub(super) fn values<'a>(
    parameters: &'a Parameters,
    name: &'a str,
) -> impl Iterator<Item = &'a str> {
    let named = parameters.iter().filter(move |(key, _)| key == name);
    named.map(|(_, value)| value.as_str())
}
