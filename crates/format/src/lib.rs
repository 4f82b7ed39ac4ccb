//! Turns changes into the records that Debezium writes, byte for byte.
//!
//! Each kind of record (a table's create, its tombstone, a heartbeat...) passes these stages once:
//!
//! 1. `table` and `records` draft it as a Kafka Connect schema with an expression for each field.
//! 2. `transform` rewrites the draft, as the transform chain would rewrite each such record.
//! 3. `encode` lowers key, value and headers to runs of constant bytes with slots between them.
//!
//! Writing a change only fills the slots (`value`), and allocates nothing. All records of a change
//! are encoded before the first is sent, so a value that cannot be written sends none of them.
//!
//! Where a transform or a converter needs a record's values, the stages from there on are passed
//! by each record (`general`).

mod chain_traits;
mod connect;
mod counters;
mod encode;
mod encoded;
mod formatter;
mod general;
mod java;
mod key_check;
mod key_encoder;
mod key_sample;
mod plan;
mod privacy;
mod records;
mod router;
mod table;
mod table_topics;
mod transaction;
mod transform;
mod value;
mod warnings;

#[cfg(test)]
mod tests;

pub use chain_traits::ChainTraits;
pub use counters::Counters;
pub use encode::{ProtobufSchema, Registries};
pub use formatter::{Formatter, Misfit, ValueCheck};
pub use key_check::KEY_ROUNDING_REMEDY;
pub use key_encoder::KeyEncoder;
pub use key_sample::KeySample;
pub use privacy::public_columns;
pub use records::Notification;
pub use router::Router;
