//! Writes records, offsets and the schema history to Kafka. It knows nothing of tables.
//!
//! - An offset is stored only when Kafka has acknowledged every record that it covers.
//! - After a record fails, no later record is taken and no later offset is stored.
//! - Under exactly-once a transaction is committed only at a checkpoint, together with it.
//!   It counts as stored, and the next begins, only when it shows in all of its partitions.
//! - A connector has one writer: the one that started last.
//! - An offset that cannot be read is an error, never a fresh start.
//! - A running [`Producer`] waits out an outage in bounded memory; opening and loading give up
//!   after ten seconds, so that the caller can retry.

mod allocator;
mod bare;
mod channel;
mod client;
mod closing;
mod cluster;
mod coordination;
mod errors;
mod fetch;
mod history;
mod inspection;
mod ledger;
mod login;
mod markers;
#[allow(unsafe_code)]
mod native;
mod observer;
mod offsets;
mod producer;
mod properties;
mod signal_topic;
mod stall;
mod topic_reader;
mod transactions;
mod written;

pub use allocator::keep_batch_buffers;
pub use bare::BareProducer;
pub use coordination::{Coordination, Edit, Entry, Group, Journal, Movement, Writer};
pub use history::History;
pub use inspection::{Inspector, TopicFacts};
pub use offsets::OffsetStore;
pub use producer::Producer;
pub use properties::producer_properties;
pub use signal_topic::{SignalRecord, SignalTopic};
pub use topic_reader::{TopicReader, TopicRecord};
