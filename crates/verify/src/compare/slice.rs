//! The key range of a large table that one comparison takes, so that a repair can store its progress.
//!
//! Db2 says which rows are in the range. Which of the topic's keys without such a row belong to it
//! is a guess, since only Db2 knows its collation. That is safe: in any order, each key falls into
//! at least one of the ranges, and no key counts as deleted before it has been looked up.

use std::cmp::Ordering;
use std::time::Duration;

use db2stream_db2::{KeyOrder, SourceTable};
use db2stream_model::{Key, KeyRange, Value};
use db2stream_state::RemainingKeys;

pub(crate) struct Slice {
    /// Before the first scan, as it was stored. Then, what follows this range.
    pub remaining: Option<RemainingKeys>,
    /// The table's topics, row filters and sample records. Under others, it is compared from its first key.
    pub settings: String,
    /// Whether the first scan has gone on from what was stored.
    pub is_resumed: bool,
    /// The scan goes on for at least this long.
    pub min_time: Duration,
    /// What the first scan has read. Further targets take the same.
    pub read: Option<(KeyOrder, KeyRange)>,
}

impl Slice {
    pub(crate) fn is_partial(&self) -> bool {
        (self.read.as_ref()).is_some_and(|(_, range)| *range != KeyRange::default())
    }

    /// Whether a key without a row in this range is to be judged. The last range takes those without values.
    pub(crate) fn takes(&self, source: &SourceTable, record_key: Option<&Key>) -> bool {
        let Some((order, KeyRange { after, up_to })) = &self.read else {
            return true;
        };
        let row = record_key.and_then(|key| key.to_row(&source.table, &source.record_key));
        let Some(key) = row.and_then(|row| Key::of(row.row(0), order.columns())) else {
            return up_to.is_none();
        };
        let is_past = |end: &Key| guess_order(&key, end, order.directions()).is_gt();
        after.as_ref().is_none_or(is_past) && !up_to.as_ref().is_some_and(is_past)
    }
}

fn guess_order(one: &Key, other: &Key, descending: impl Iterator<Item = bool>) -> Ordering {
    let compare = |(values, descends)| {
        let ascending = match values {
            (Value::Integer(one), Value::Integer(other)) => one.cmp(&other),
            (Value::Decimal { unscaled: one, .. }, Value::Decimal { unscaled, .. }) => {
                one.cmp(&unscaled)
            }
            (Value::Text(one), Value::Text(other)) | (Value::Bytes(one), Value::Bytes(other)) => {
                one.cmp(other)
            }
            _ => Ordering::Equal,
        };
        match descends {
            true => ascending.reverse(),
            false => ascending,
        }
    };
    let columns = one.values().zip(other.values()).zip(descending);
    (columns.map(compare).find(|it| it.is_ne())).unwrap_or(Ordering::Equal)
}
