//! The crate against a real broker. Run with `scripts/with-kafka.sh --secure cargo test -p db2stream-kafka`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backlog;
mod exactly_once;
mod history;
mod many_topics;
mod offsets;
mod outage;
mod producer;
mod security;
mod support;
