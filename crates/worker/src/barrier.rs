//! Waiting until Capture has come as far as the present.
//!
//! A snapshot may show a change that was never captured. An older change of that row, which Capture
//! has still to reach, would follow the snapshot and overwrite it for good. So it has to go first.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use db2stream_db2::replication::Bound;

const LEAST_PATIENCE: Duration = Duration::from_millis(10);

/// A moment on Db2's clock: that of the first bound that is read after this was made.
#[derive(Default)]
pub(crate) struct Barrier(Option<i64>);

impl Barrier {
    /// Whether the bound covers all that was committed before. `None` if Capture does not tell.
    pub(crate) fn is_passed_by(&mut self, bound: Bound) -> Option<bool> {
        let moment = *self.0.get_or_insert(bound.read_at_ns);
        Some(bound.captured_to_ns? >= moment)
    }
}

/// The snapshots that must not begin yet.
#[derive(Default)]
pub(crate) struct Waiting<K>(BTreeMap<K, (Barrier, Instant)>);

impl<K: Ord> Waiting<K> {
    /// Only between polls, so that the next bound is read afterwards.
    pub(crate) fn add(&mut self, key: K) {
        self.0.insert(key, (Barrier::default(), Instant::now()));
    }

    /// Takes a bound up to which all changes have been handed on.
    pub(crate) fn release(&mut self, bound: Bound) {
        (self.0).retain(|_, (barrier, _)| barrier.is_passed_by(bound) == Some(false));
    }

    pub(crate) fn holds(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    /// How long the next poll may wait: hardly at first, and then ever longer.
    pub(crate) fn patience(&self) -> Duration {
        let waited = self.0.values().map(|(_, since)| since.elapsed()).min();
        waited.unwrap_or(Duration::MAX).max(LEAST_PATIENCE)
    }
}
