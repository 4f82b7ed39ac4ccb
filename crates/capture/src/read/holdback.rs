//! Batches that wait for the gap check which must follow their reading.

use std::collections::VecDeque;

/// A check reads every registration, so with many tables several batches share one.
const REGISTRATIONS_PER_BATCH: usize = 128;
/// Batches take memory, so beyond this many each further one needs twice the registrations.
const FEW_BATCHES: usize = 4;

/// Releases batches in order, none before a check, and one at a time so that the sender stays busy.
pub(crate) struct Holdback<T> {
    batches: VecDeque<T>,
    /// How many of the oldest have been checked.
    checked: usize,
    batches_per_check: usize,
    is_urgent: bool,
}

impl<T> Holdback<T> {
    pub(crate) fn new(registrations: usize) -> Self {
        let batches = 1 + registrations / REGISTRATIONS_PER_BATCH;
        Self {
            batches: VecDeque::new(),
            checked: 0,
            batches_per_check: batches.min(FEW_BATCHES).max(batches / 2),
            is_urgent: false,
        }
    }

    /// An urgent batch is checked and released at once, with all before it.
    pub(crate) fn push(&mut self, batch: T, is_urgent: bool) {
        self.batches.push_back(batch);
        self.is_urgent = is_urgent;
    }

    /// Has all batches so far checked and released.
    pub(crate) fn hurry(&mut self) {
        self.is_urgent = true;
    }

    pub(crate) fn is_check_due(&self) -> bool {
        let unchecked = self.batches.len() - self.checked;
        unchecked
            >= if self.is_urgent {
                1
            } else {
                self.batches_per_check
            }
    }

    pub(crate) fn note_check(&mut self) {
        self.checked = self.batches.len();
    }

    pub(crate) fn release(&mut self) -> Option<T> {
        if !self.is_urgent && self.batches.len() < self.batches_per_check {
            return None;
        }
        self.checked = self.checked.checked_sub(1)?;
        self.batches.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit for each batch that is released, and `c` for each check.
    fn history(registrations: usize, batches: u8) -> String {
        let (mut held, mut history) = (Holdback::new(registrations), String::new());
        for batch in 1..=batches {
            held.push(char::from(b'0' + batch), batch == batches);
            if held.is_check_due() {
                history.push('c');
                held.note_check();
            }
            history.extend(std::iter::from_fn(|| held.release()));
            history.push(' ');
        }
        history
    }

    #[test]
    fn with_few_tables_each_batch_leaves_after_a_check_of_its_own() {
        assert_eq!(history(127, 3), "c1 c2 c3 ");
    }

    #[test]
    fn with_many_tables_batches_share_a_check_and_the_last_releases_all() {
        assert_eq!(history(128, 5), " c1 2 c3 c45 ");
        assert_eq!(history(1000, 9), "   c1 2 3 4 c5 c6789 ");
        assert_eq!(history(2000, 9), "       c1 c23456789 ");
        assert_eq!(history(5000, 1), "c1 ");
    }

    #[test]
    fn a_hurry_needs_one_check_and_releases_all() {
        let mut held = Holdback::new(2000);
        [1, 2].into_iter().for_each(|batch| held.push(batch, false));
        assert!(!held.is_check_due());
        held.hurry();
        assert!(held.is_check_due());
        held.note_check();
        assert!(!held.is_check_due());
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| held.release())),
            [1, 2]
        );
    }

    #[test]
    fn no_batch_leaves_without_a_check() {
        let mut held = Holdback::new(1);
        held.push((), true);
        assert_eq!(held.release(), None);
    }
}
