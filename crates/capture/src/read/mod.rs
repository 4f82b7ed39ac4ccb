//! The changes between a position and a bound: paged, merged, paired, assembled and cut into batches.

mod assembly;
mod commit_times;
mod holdback;
mod kafka_keys;
mod look_ups;
mod merge;
mod page_budget;
mod pager;
mod paired;
mod pairing;
mod reader;
mod reselect;
mod spill_map;
mod split;
mod taken_keys;
mod transaction_filter;
mod unions;
mod view_pairing;

pub use reader::{Batch, ChangeReader, Step};
