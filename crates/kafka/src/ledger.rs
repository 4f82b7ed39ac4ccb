//! Works out which checkpoint is safe, from acknowledgements that come in any order.
//!
//! The records between two checkpoints form a segment. Each record carries its segment's slot, and
//! an acknowledgement only adds one to that slot's counter.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Few, because each may hold a checkpoint of thousands of tables. A power of two.
const SLOTS: usize = 16;

/// The acknowledged records of each slot. Atomic only because librdkafka's callback must be `Sync`.
#[derive(Clone)]
pub(crate) struct Acknowledgements(Arc<[AtomicU64; SLOTS]>);

impl Acknowledgements {
    #[inline]
    pub fn add(&self, slot: usize) {
        self.0[slot % SLOTS].fetch_add(1, Relaxed);
    }

    fn of(&self, segment: usize) -> &AtomicU64 {
        &self.0[segment % SLOTS]
    }
}

struct Segment<T> {
    sent: u64,
    checkpoint: T,
}

pub(crate) struct Ledger<T> {
    acknowledged: Acknowledgements,
    /// The number of the oldest segment that is not settled.
    oldest: usize,
    closed: VecDeque<Segment<T>>,
    /// The segment that records join. It has a checkpoint only while no slot is free to close it.
    open: Segment<Option<T>>,
    safe: Option<T>,
    settled_records: u64,
}

impl<T> Ledger<T> {
    pub fn new() -> Self {
        Self {
            acknowledged: Acknowledgements(Arc::new([const { AtomicU64::new(0) }; SLOTS])),
            oldest: 0,
            closed: VecDeque::new(),
            open: Segment {
                sent: 0,
                checkpoint: None,
            },
            safe: None,
            settled_records: 0,
        }
    }

    pub fn acknowledgements(&self) -> Acknowledgements {
        self.acknowledged.clone()
    }

    /// The slot that the next record has to be acknowledged to.
    #[inline]
    pub fn slot(&self) -> usize {
        self.oldest.wrapping_add(self.closed.len())
    }

    #[inline]
    pub fn count_sent(&mut self) {
        self.open.sent += 1;
    }

    /// `checkpoint` becomes safe when every record counted so far is acknowledged.
    pub fn checkpoint(&mut self, checkpoint: T) {
        match self.closed.back_mut() {
            Some(last) if self.open.sent == 0 => {
                last.checkpoint = checkpoint;
                self.open.checkpoint = None;
            }
            _ => {
                self.open.checkpoint = Some(checkpoint);
                self.close_if_a_slot_is_free();
            }
        }
    }

    fn close_if_a_slot_is_free(&mut self) {
        if self.closed.len() + 1 < SLOTS
            && let Some(checkpoint) = self.open.checkpoint.take()
        {
            let sent = std::mem::take(&mut self.open.sent);
            self.closed.push_back(Segment { sent, checkpoint });
        }
    }

    /// Takes the acknowledgements so far into account.
    pub fn settle(&mut self) {
        while let Some(segment) = self
            .closed
            .pop_front_if(|segment| self.acknowledged.of(self.oldest).load(Relaxed) == segment.sent)
        {
            self.acknowledged.of(self.oldest).store(0, Relaxed);
            self.oldest = self.oldest.wrapping_add(1);
            self.settled_records += segment.sent;
            self.safe = Some(segment.checkpoint);
            self.close_if_a_slot_is_free();
        }
    }

    /// The newest checkpoint that has become safe since the last call.
    pub fn take_safe(&mut self) -> Option<T> {
        self.safe.take()
    }

    /// Every checkpoint that was given below this [`slot`](Self::slot) has become safe.
    pub fn oldest_slot(&self) -> usize {
        self.oldest
    }

    /// A number that grows while the oldest records get acknowledged.
    pub fn progress(&self) -> u64 {
        self.settled_records + self.acknowledged.of(self.oldest).load(Relaxed)
    }

    pub fn unacknowledged(&self) -> u64 {
        let sent = self.closed.iter().map(|segment| segment.sent);
        let acknowledged = |age| self.acknowledged.of(self.oldest.wrapping_add(age));
        (sent.chain([self.open.sent]).enumerate())
            .map(|(age, sent)| sent - acknowledged(age).load(Relaxed))
            .sum()
    }

    /// Whether, as of the last [`settle`](Self::settle), nothing waits for an acknowledgement.
    pub fn is_settled(&self) -> bool {
        self.closed.is_empty() && self.acknowledged.of(self.oldest).load(Relaxed) == self.open.sent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checkpoints are the number of records sent before them, so the truth is easy to state.
    struct Trial {
        ledger: Ledger<usize>,
        in_flight: Vec<(usize, usize)>,
        sent: usize,
        checkpoints: Vec<usize>,
        safe: Option<usize>,
    }

    impl Trial {
        fn new() -> Self {
            let mut ledger = Ledger::new();
            ledger.oldest = usize::MAX - 10;
            Self {
                ledger,
                in_flight: Vec::new(),
                sent: 0,
                checkpoints: Vec::new(),
                safe: None,
            }
        }

        fn send(&mut self) {
            self.in_flight.push((self.sent, self.ledger.slot()));
            self.ledger.count_sent();
            self.sent += 1;
        }

        fn checkpoint(&mut self) {
            self.ledger.checkpoint(self.sent);
            self.checkpoints.push(self.sent);
        }

        fn acknowledge(&mut self, index: usize) {
            self.ledger
                .acknowledgements()
                .add(self.in_flight.remove(index).1);
        }

        /// Settles, and returns the newest checkpoint that is truly safe.
        fn settle(&mut self) -> Option<usize> {
            self.ledger.settle();
            let newest = self.ledger.take_safe().or(self.safe);
            assert!(newest >= self.safe, "the safe checkpoint went back");
            self.safe = newest;
            assert_eq!(self.ledger.unacknowledged(), self.in_flight.len() as u64);
            assert_eq!(self.ledger.is_settled(), self.in_flight.is_empty());
            assert!(self.ledger.closed.len() < SLOTS);
            let first_missing = self.in_flight.first().map_or(self.sent, |record| record.0);
            let covered = self
                .checkpoints
                .partition_point(|&count| count <= first_missing);
            self.checkpoints[..covered].last().copied()
        }
    }

    #[test]
    fn the_safe_checkpoint_is_the_newest_behind_all_acknowledgements() {
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut trial = Trial::new();
            for _ in 0..200 {
                match random.u8(..8) {
                    0..=1 => trial.send(),
                    2 => trial.checkpoint(),
                    3..=5 if !trial.in_flight.is_empty() => {
                        trial.acknowledge(random.usize(..trial.in_flight.len()));
                    }
                    _ => assert_eq!(trial.settle(), trial.safe, "seed {seed}"),
                }
            }
        }
    }

    #[test]
    fn with_more_checkpoints_than_slots_none_is_early_and_the_last_arrives() {
        for seed in 0..4 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut trial = Trial::new();
            for step in 0..30_000 {
                let outage = step % 15_000 < 10_000;
                match random.u8(..16) {
                    0..=4 => trial.send(),
                    5..=9 => trial.checkpoint(),
                    10 => assert!(trial.settle() >= trial.safe, "seed {seed}"),
                    _ if outage => {}
                    _ => (0..trial.in_flight.len().min(3)).for_each(|_| {
                        trial.acknowledge(random.usize(..trial.in_flight.len().min(50)));
                    }),
                }
            }
            (0..trial.in_flight.len()).for_each(|_| trial.acknowledge(0));
            assert_eq!(trial.settle(), trial.safe, "seed {seed}");
            assert_eq!(trial.safe.as_ref(), trial.checkpoints.last());
        }
    }

    #[test]
    fn a_record_that_fails_holds_back_every_later_checkpoint() {
        let mut trial = Trial::new();
        for _ in 0..3 * SLOTS {
            trial.send();
            trial.checkpoint();
        }
        trial.acknowledge(0);
        (1..trial.in_flight.len()).for_each(|_| trial.acknowledge(1));
        trial.settle();
        assert_eq!(trial.safe, Some(1));
    }
}
