//! Scenarios through the real binary, the real driver and a real Kafka, as one test binary.
//!
//! They need `scripts/with-kafka.sh --secure` around them, as `make test` provides.

mod avro;
mod capture;
mod chaos;
mod chunked_snapshot;
mod cluster;
mod command_line;
mod common;
mod crash;
mod database_url;
mod deployment;
mod differences;
mod doctor;
mod driver;
mod exactly_once;
mod filters;
mod gaps;
mod load_history;
mod metrics;
mod offsets;
mod outages;
mod peer;
mod polling;
mod pruning;
mod quarantine;
mod rest;
mod resumed_snapshot;
mod schema_changes;
mod security;
mod setup_sql;
mod signals;
mod simulator;
mod snapshot;
mod start_position;
mod tables;
mod takeover;
mod targets;
mod topics;
mod upgrade;
mod verify;
mod views;
