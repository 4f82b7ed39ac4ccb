//! What is looked at while the bound stands still: one statement a poll, however many tables there are.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, ChangeTable};
use db2stream_model::{ChangeBatch, ChangeSink, Result};

use crate::Capture;
use crate::evidence::{ControlTable, Evidence};

/// How often the control tables are read.
const ROUND_INTERVAL: Duration = Duration::from_secs(5);
/// How often quiet CD tables are looked at. A clean-up that is seen while a table is quiet is
/// harmless; seen only after its next change, it could not be told from a gap.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

enum Chore {
    Confirm(ControlTable),
    Sweep(Range<usize>),
}

#[derive(Default)]
pub(crate) struct Chores {
    /// What the last full poll acted on. Later readings may hold news that nobody has announced.
    known: Arc<Evidence>,
    waiting: VecDeque<Chore>,
    last_round: Option<Instant>,
    last_sweep: Option<Instant>,
}

impl Chores {
    /// A sweep that was begun and not finished is due too.
    pub(crate) fn is_sweep_due(&self) -> bool {
        is_over(self.last_sweep, SWEEP_INTERVAL)
    }

    pub(crate) fn note_sweep(&mut self) {
        self.last_sweep = Some(Instant::now());
    }

    /// A full poll does the work of a round.
    pub(crate) fn note_full_poll(&mut self, known: Arc<Evidence>) {
        self.known = known;
        self.waiting.clear();
        self.last_round = Some(Instant::now());
    }

    fn next(&mut self, tables: usize) -> Option<Chore> {
        if self.waiting.is_empty() && is_over(self.last_round, ROUND_INTERVAL) {
            self.last_round = Some(Instant::now());
            use ControlTable::*;
            self.waiting
                .extend([Register, Restart, PruneSets].map(Chore::Confirm));
            if self.is_sweep_due() {
                let lot = ChangeTable::MOST_AT_ONCE;
                let firsts = (0..tables).step_by(lot);
                self.waiting
                    .extend(firsts.map(|first| Chore::Sweep(first..first + lot)));
            }
        }
        self.waiting.pop_front()
    }
}

impl Capture {
    /// Does the next chore, and says whether a full poll can be spared.
    pub(crate) fn stays_idle(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        outlet: &mut impl ChangeSink,
    ) -> Result<bool> {
        let (guard, control, roster) = (&mut self.guard, &self.control, &self.roster);
        match self.chores.next(roster.entries.len()) {
            None => Ok(true),
            Some(Chore::Confirm(table)) => {
                (guard.reader).confirms(connection, control, (&self.chores.known, table))
            }
            Some(Chore::Sweep(slots)) => {
                let span = (guard.checkpoint.offset.position, bound);
                let is_due = |slot| slots.contains(&slot);
                match (guard.watch).check(connection, roster, &guard.evidence, span, is_due) {
                    Ok(gaps) if gaps.is_empty() => {}
                    Err(error) if !error.is_permanent() => return Err(error),
                    // The evidence is seconds old, so the verdict is left to a full poll.
                    _ => return Ok(false),
                }
                if slots.end >= roster.entries.len() {
                    self.chores.note_sweep();
                }
                let offset = guard.checkpoint.offset.clone();
                guard.hand_on(&mut ChangeBatch::default(), offset, outlet)?;
                Ok(true)
            }
        }
    }
}

fn is_over(since: Option<Instant>, interval: Duration) -> bool {
    since.is_none_or(|since| since.elapsed() >= interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_sweeps_every_slot_once_and_the_next_is_not_due_yet() {
        let mut chores = Chores::default();
        let round = Vec::from_iter(std::iter::from_fn(|| chores.next(70)));
        let swept = round.iter().filter_map(|chore| match chore {
            Chore::Sweep(slots) => Some(slots.clone()),
            Chore::Confirm(_) => None,
        });
        assert_eq!(Vec::from_iter(swept), [0..32, 32..64, 64..96]);
        assert_eq!(round.len(), 6);
    }
}
