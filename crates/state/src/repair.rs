//! A pending repair, and how far it has come. A large table is compared and repaired in key ranges.

use std::sync::Arc;

use db2stream_model::{Key, KeyRange};

use crate::{Cause, Digest};

/// A repair that nobody asked for sends no delete if there would be more.
pub const MOST_UNCONFIRMED_DELETES: u64 = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    pub cause: Cause,
    /// Somebody asked for it, or `snapshot.mode` does. Otherwise deletes may be withheld.
    pub sends_all_deletes: bool,
    pub progress: Arc<RepairProgress>,
}

/// The default is that of a repair that has not begun.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RepairProgress {
    /// `None` for all keys.
    pub remaining: Option<RemainingKeys>,
    /// Of the keys before those. Its deletes are withheld until their total is known.
    pub result: RepairResult,
    /// The target and key of each of those deletes, for as long as they may yet be sent.
    pub deletes: Vec<(usize, Key)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemainingKeys {
    /// Of the key that `range` speaks of, and of the topics and settings that the rest was compared under.
    pub shape: Digest,
    pub range: KeyRange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RepairResult {
    /// The keys that differed, those below included.
    pub differences: u64,
    pub withheld_deletes: u64,
    /// Whether other keys may still differ.
    pub is_incomplete: bool,
}

impl RepairProgress {
    /// For a new beginning. What has been sent is not found again, and must still be reported.
    #[must_use]
    pub fn rewound(&self) -> Self {
        let result = RepairResult {
            differences: (self.result.differences).saturating_sub(self.result.withheld_deletes),
            ..RepairResult::default()
        };
        Self {
            result,
            ..Self::default()
        }
    }
}
