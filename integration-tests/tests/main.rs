//! Scenarios through the real binary, the real driver and a real Kafka, as one test binary.
//!
//! They need `scripts/with-kafka.sh --secure` around them, as `make test` provides.

mod avro;
mod capture;
mod chaos;
mod chunked_snapshot;
mod command_line;
mod common;
mod crash;
mod driver;
mod exactly_once;
mod gaps;
mod offsets;
mod outages;
mod pruning;
mod resumed_snapshot;
mod schema_changes;
mod security;
mod signals;
mod simulator;
mod snapshot;
mod tables;
mod takeover;
mod topics;
