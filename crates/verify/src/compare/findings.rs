//! The keys of one topic that are not known to be right, by kind.

use std::collections::BTreeMap;

/// What is wrong with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Missing,
    Stale,
    Extra,
    /// It kept changing, and never to the row that was read.
    Unsettled,
    /// Several rows have it.
    Ambiguous,
    /// Its last record is not in the converter's format.
    Unreadable,
    /// Its row has a value that cannot be written.
    Unwritable,
    /// No row has it, and it is live only in bytes from before its table's key changed.
    OldKey,
}

impl Kind {
    pub(crate) const ALL: [Self; 8] = [
        Self::Missing,
        Self::Stale,
        Self::Extra,
        Self::Unsettled,
        Self::Ambiguous,
        Self::Unreadable,
        Self::Unwritable,
        Self::OldKey,
    ];
}

#[derive(Clone, Default)]
pub(crate) struct Findings {
    pub counts: BTreeMap<Kind, u64>,
    /// The first keys of each kind, as JSON.
    pub listed: BTreeMap<Kind, Vec<String>>,
    /// Whether some key does not give the values by which to look its row up.
    pub needs_scan: bool,
}

impl Findings {
    pub(crate) fn add(&mut self, kind: Kind, key: &str, most_listed: usize) {
        *self.counts.entry(kind).or_default() += 1;
        let listed = self.listed.entry(kind).or_default();
        listed.extend((listed.len() < most_listed).then(|| key.to_owned()));
    }

    pub(crate) fn count(&self, kind: Kind) -> u64 {
        self.counts.get(&kind).copied().unwrap_or_default()
    }

    pub(crate) fn total(&self) -> u64 {
        self.counts.values().sum()
    }
}
