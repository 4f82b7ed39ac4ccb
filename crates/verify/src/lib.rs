//! Compares each topic, applied by key, with its table while both are live: for the connector's
//! repairs ([`find_differences`]) and for the `verify` command ([`verify`]).
//!
//! - Rows go through the connector's own formatter, and both sides are then decoded alike.
//! - Memory is bounded: keys and digests are sorted in temporary files.
//! - A key differs only if two reads of its row say so, and no record of it came during the second.
//! - What cannot be judged is never clean.
//! - Nothing is written to Db2, Kafka or a registry but the signals of `verify --repair`.

mod command;
mod compare;
mod differences;
mod records;

pub use command::{Options, Report, check_repairable, verify};
pub use compare::Subject;
pub use differences::{
    Counts, Difference, Differences, Fix, Outcome, find_differences, with_records,
};
