//! Scenarios through the real binary, the real driver and a real Kafka, as one test binary.
//!
//! They need `scripts/with-kafka.sh --secure` around them, as `make test` provides.

mod avro;
mod command_line;
mod common;
mod crash;
mod offsets;
mod outages;
mod security;
mod simulator;
mod topics;
