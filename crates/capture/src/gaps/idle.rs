//! What is checked while the bound stands still: one statement a poll, however many tables there are.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use db2stream_db2::Connection;
use db2stream_db2::replication::ChangeTable;
use db2stream_model::Result;

use super::detector::GapDetector;
use super::newest_commits::NewestCommits;
use crate::catalog::ControlTable;

/// How often the control tables are read whole.
pub const ROUND_INTERVAL: Duration = Duration::from_secs(5);
/// How often quiet CD tables are looked into. A clean-up that is seen while a table is quiet is
/// harmless; seen only after its next change, it could not be told from a gap.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

enum Check {
    Confirm(ControlTable),
    Sweep(Range<usize>),
    Reinits,
}

#[derive(Default)]
pub struct IdleChecks {
    waiting: VecDeque<Check>,
    last_round: Option<Instant>,
    last_sweep: Option<Instant>,
}

impl IdleChecks {
    /// A sweep that was begun and not finished is due too.
    pub fn is_sweep_due(&self) -> bool {
        is_over(self.last_sweep, SWEEP_INTERVAL)
    }

    pub fn is_round_due(&self) -> bool {
        is_over(self.last_round, ROUND_INTERVAL)
    }

    /// A poll has done the work of a round, and perhaps of a sweep.
    pub fn note_round(&mut self, has_swept: bool) {
        self.waiting.clear();
        self.last_round = Some(Instant::now());
        if has_swept {
            self.last_sweep = self.last_round;
        }
    }

    /// Makes the next check, and says whether a full poll can be spared.
    pub fn run(
        &mut self,
        connection: &mut Connection,
        mut detector: GapDetector<'_>,
    ) -> Result<bool> {
        let count = detector.tables.entries().len();
        match self.next(count) {
            None | Some(Check::Reinits) => {
                detector.read_reinits(connection, false)?;
                Ok(detector.reinitialized().next().is_none())
            }
            Some(Check::Confirm(table)) => detector.tables.confirm(connection, table),
            Some(Check::Sweep(slots)) => {
                let is_due = |slot| slots.contains(&slot);
                match detector.find_gaps(connection, is_due, NewestCommits::default()) {
                    Ok(findings) if findings.is_empty() => {}
                    Err(error) if !error.is_permanent() => return Err(error),
                    // The control tables were read seconds ago, so the verdict is left to a full poll.
                    _ => return Ok(false),
                }
                if slots.end >= count {
                    self.last_sweep = Some(Instant::now());
                }
                Ok(true)
            }
        }
    }

    fn next(&mut self, tables: usize) -> Option<Check> {
        if self.waiting.is_empty() && self.is_round_due() {
            self.last_round = Some(Instant::now());
            use ControlTable::*;
            (self.waiting).extend([Register, Restart, PruneSets].map(Check::Confirm));
            self.waiting.push_back(Check::Reinits);
            if self.is_sweep_due() {
                let lot = ChangeTable::MOST_AT_ONCE;
                let firsts = (0..tables).step_by(lot);
                (self.waiting).extend(firsts.map(|first| Check::Sweep(first..first + lot)));
            }
        }
        self.waiting.pop_front()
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
        let mut checks = IdleChecks::default();
        let round = Vec::from_iter(std::iter::from_fn(|| checks.next(270)));
        let swept = round.iter().filter_map(|check| match check {
            Check::Sweep(slots) => Some(slots.clone()),
            Check::Confirm(_) | Check::Reinits => None,
        });
        assert_eq!(Vec::from_iter(swept), [0..128, 128..256, 256..384]);
        assert_eq!(round.len(), 7);
    }
}
