//! The changes between a position and a bound: paged, merged, paired, assembled and cut into batches.

mod assembly;
mod commit_times;
mod holdback;
mod kafka_keys;
mod large_objects;
mod merge;
mod paired;
mod pairing;
mod reader;
mod spill_map;
mod split;
mod taken_keys;
mod transaction_filter;
mod view_pairing;

pub use reader::{Batch, ChangeReader, Step};
