//! Waiting until Capture has come as far as the present.
//!
//! A source table may show a change that was never captured. An older change of that row, which
//! Capture has still to reach, would follow the row and overwrite it for good. So it has to go first.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use db2stream_db2::replication::Bound;

const SHORTEST_WAIT: Duration = Duration::from_millis(10);
/// A SYNCHTIME that is further ahead of Db2's clock is from before that was set back, as in autumn.
const MOST_CLOCK_SKEW_NS: i64 = 60_000_000_000;

/// A moment on Db2's clock: that of the first bound that is read after this was made.
#[derive(Default)]
pub(crate) struct Barrier(Option<i64>);

impl Barrier {
    /// Takes a bound that has just been read.
    pub(crate) fn note_bound(&mut self, bound: Bound) {
        self.0.get_or_insert(bound.read_at_ns);
    }

    /// Whether the bound covers all that was committed before. `None` if Capture does not tell.
    pub(crate) fn is_passed_by(&self, bound: Bound) -> Option<bool> {
        let captured_to = bound.captured_to_ns?;
        Some(self.0.is_some_and(|moment| captured_to >= moment))
    }
}

/// A barrier that stands in for a watermark, so that Capture must have passed it beyond doubt.
///
/// Capture may take SYNCHTIME from the clock a while after it last looked into the log. So the first
/// that is past the moment does not count, and one of a later round does.
#[derive(Default)]
pub(crate) struct StrictBarrier {
    barrier: Barrier,
    first_past_ns: Option<i64>,
}

impl StrictBarrier {
    /// Takes a bound that has just been read.
    pub(crate) fn note_bound(&mut self, bound: Bound) {
        self.barrier.note_bound(bound);
    }

    /// Takes a bound up to which all changes have been sent. Without a SYNCHTIME it is never passed.
    pub(crate) fn is_passed_by(&mut self, bound: Bound) -> bool {
        let latest = bound.read_at_ns.saturating_add(MOST_CLOCK_SKEW_NS);
        let is_past = self.barrier.is_passed_by(bound) == Some(true);
        (bound
            .captured_to_ns
            .filter(|time| is_past && *time <= latest))
        .is_some_and(|time| time > *self.first_past_ns.get_or_insert(time))
    }
}

/// Work that waits for a barrier of its own.
pub(crate) struct Barriers<K>(BTreeMap<K, (Barrier, Instant)>);

impl<K> Default for Barriers<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Barriers<K> {
    pub(crate) fn add(&mut self, key: K) {
        self.0.insert(key, (Barrier::default(), Instant::now()));
    }

    pub(crate) fn remove(&mut self, key: &K) {
        self.0.remove(key);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn holds(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub(crate) fn note_bound(&mut self, bound: Bound) {
        (self.0.values_mut()).for_each(|(barrier, _)| barrier.note_bound(bound));
    }

    /// Takes a bound up to which all changes have been sent, and returns the work that may begin.
    pub(crate) fn release(&mut self, bound: Bound) -> Vec<K> {
        let is_passed =
            |_: &K, (barrier, _): &mut (Barrier, _)| barrier.is_passed_by(bound) != Some(false);
        (self.0.extract_if(.., is_passed).map(|(key, _)| key)).collect()
    }

    /// How long the next poll may wait: hardly at first, and then ever longer.
    pub(crate) fn longest_pause(&self) -> Duration {
        let waited = self.0.values().map(|(_, since)| since.elapsed()).min();
        waited.unwrap_or(Duration::MAX).max(SHORTEST_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use db2stream_model::Lsn;

    use super::*;

    #[test]
    fn a_strict_barrier_needs_two_rounds_of_capture_after_its_moment() {
        let mut barrier = StrictBarrier::default();
        let mut is_passed = |read_at: i64, synchtime: Option<i64>| {
            let bound = Bound {
                commit: Lsn::ZERO,
                utc_offset_ns: 0,
                read_at_ns: read_at * 1_000_000_000,
                max_skew_ns: 0,
                captured_to_ns: synchtime.map(|it| it * 1_000_000_000),
            };
            barrier.note_bound(bound);
            barrier.is_passed_by(bound)
        };
        let synchtimes = [Some(3690), Some(3695), None, Some(99), Some(101), Some(101)];
        assert!(!(100..).zip(synchtimes).any(|(at, it)| is_passed(at, it)));
        assert!(is_passed(106, Some(106)));
    }
}
