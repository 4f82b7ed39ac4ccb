//! The keys and values in the offsets topic. A decoder's error says what is wrong with the value.

pub mod key;
pub mod manifest;
mod members;
pub mod offset;
pub mod open_topic;
#[cfg(test)]
mod schema;
mod signals;
pub mod table;
pub mod writer;
