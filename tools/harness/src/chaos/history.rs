//! The workload's own log, and the account of the damage done to Capture's tables.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Map, Value as Json};

/// Columns by name. One that is absent is NULL.
pub type Row = Map<String, Json>;

/// The column in which each statement leaves its number, so that no key has the same image twice.
pub const VERSION: &str = "VERSION";

/// What one statement did to one key. A key change is a delete of one key and an insert of another.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub transaction: u32,
    pub before: Option<Row>,
    pub after: Option<Row>,
    /// For an insert: it is half of a key change, or follows a DELETE, which in a CD table looks the same.
    pub is_move: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct History {
    /// For each table and key, every change in order.
    pub tables: BTreeMap<&'static str, BTreeMap<i64, Vec<Change>>>,
    /// The first transaction after the connector was seen to have a position. Those before it may
    /// reach Kafka through the snapshot alone.
    pub first_owed: u32,
    pub added_columns: BTreeSet<String>,
    pub dropped_columns: BTreeSet<String>,
    pub altered_tables: BTreeSet<&'static str>,
    /// For each table, how often the log says that its snapshot starts over.
    pub snapshot_restarts: BTreeMap<&'static str, usize>,
    /// The tables of the one incremental snapshot.
    pub signalled: BTreeSet<&'static str>,
    pub damages: Vec<Damage>,
    /// Log lines about a gap while nothing was damaged.
    pub other_reports: Vec<String>,
}

/// One act that may have taken changes away before the connector had stored them.
#[derive(Clone, Debug, Serialize)]
pub struct Damage {
    pub tables: BTreeSet<&'static str>,
    pub transactions: RangeInclusive<u32>,
    /// Log lines about a gap, from the act until the connector had recovered.
    pub reports: Vec<String>,
}
