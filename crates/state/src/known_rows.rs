//! The evidence for a TRUNCATE: rows that the table must still have.

use std::sync::Arc;

use db2stream_model::Key;

use crate::Digest;

/// Only a captured delete takes a row away from these. If one goes otherwise, the table was emptied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KnownRows {
    pub samples: Arc<[SampleKey]>,
    /// The table has at least so many rows, less those of the deletes that are still to be read.
    pub at_least: u64,
    /// An insert from before this time, in UTC, may be in `at_least` already.
    pub counted_ns: i64,
    /// False after a change that has left no sample, until `at_least` has been found to hold.
    pub is_confirmed: bool,
    /// Of the row filter that the samples have passed, and so their deletes will.
    pub row_filter: Digest,
}

/// The record key of a row that existed at `seen_ns`, on Db2's clock in UTC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampleKey {
    pub key: Key,
    pub seen_ns: i64,
}

impl KnownRows {
    pub const MAX_SAMPLES: usize = 4;

    pub fn sample(&self, key: &Key) -> Option<&SampleKey> {
        self.samples.iter().find(|sample| sample.key == *key)
    }

    pub fn has_rows(&self) -> bool {
        !self.samples.is_empty() || self.at_least > 0
    }

    pub fn has_room(&self) -> bool {
        self.samples.len() < Self::MAX_SAMPLES
    }

    /// No sample makes way for another, which might be from after a TRUNCATE.
    pub fn add_sample(&mut self, key: Key, seen_ns: i64) {
        if self.has_room() && self.sample(&key).is_none() {
            let new = SampleKey { key, seen_ns };
            self.samples = self.samples.iter().cloned().chain([new]).collect();
        }
    }

    pub fn remove_sample(&mut self, key: &Key) {
        let others = self.samples.iter().filter(|sample| sample.key != *key);
        self.samples = others.cloned().collect();
        self.is_confirmed &= !self.samples.is_empty();
    }

    /// Whether the samples alone would miss a TRUNCATE, or could be more.
    pub fn needs_reading(&self) -> bool {
        let could_be_more =
            self.has_room() && (1..self.at_least).contains(&(self.samples.len() as u64));
        !self.is_confirmed || could_be_more
    }

    /// After deletes that were not counted.
    pub fn forget_count(&mut self) {
        (self.at_least, self.is_confirmed) = (0, !self.samples.is_empty());
    }
}
