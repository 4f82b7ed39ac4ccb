//! The table that an incremental snapshot is at, and its windows that wait for Capture.
//!
//! A window has what was read between two polls. It is closed by its watermark, or with `read.only` by
//! its barrier. With watermarks, the barrier only tells that one is lost. A round after the read must
//! also have looked at the table, since other polls can miss an ALTER or a quiet table's changes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use db2stream_db2::replication::Bound;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{ChangeBatch, Lsn, Result, now_ns};
use db2stream_snapshot::incremental::{ChunkEnd, ChunkPlan, HeldRows};
use db2stream_state::ScanProgress;

use super::watermarks::Watermarks;
use crate::barrier::StrictBarrier;

/// How long a window may take before the operator is told.
const OVERDUE_AFTER: Duration = Duration::from_secs(60);
/// The least time between a lost watermark and the next. It doubles with each loss in a row.
const FIRST_REWRITE: Duration = Duration::from_secs(2);
const LONGEST_REWRITE: Duration = Duration::from_secs(300);

/// Dropping this loses nothing: what it holds is read again.
pub(super) struct Reading {
    pub slot: usize,
    /// That of the table with the watermarks.
    pub signal_slot: Option<usize>,
    pub turn: u64,
    pub held: HeldRows,
    pub last_report: Instant,
    plan: ChunkPlan,
    windows: VecDeque<Window>,
    next: Next,
    rewrite_after: Duration,
    has_warned: bool,
}

/// Where the next read begins.
enum Next {
    AtStoredProgress,
    After(ScanProgress),
    Nowhere,
}

struct Window {
    reads: VecDeque<Read>,
    watermarks: Option<Watermarks>,
    /// Just behind its last read and its closing watermark.
    end: StrictBarrier,
    is_closed: bool,
    has_had_round: bool,
    /// The INTENTSEQ of the closing watermark.
    intent: Option<Lsn>,
    since: Instant,
}

pub(super) struct Read {
    /// Their rows are held. An error waits like them, because an ALTER that caused it is seen by then.
    pub chunks: Result<Vec<ChunkEnd>>,
    pub time_ns: i64,
}

impl Reading {
    pub(super) fn new(
        (slot, signal_slot): (usize, Option<usize>),
        turn: u64,
        plan: ChunkPlan,
        held: HeldRows,
    ) -> Self {
        Self {
            slot,
            signal_slot,
            turn,
            held,
            last_report: Instant::now(),
            plan,
            windows: VecDeque::new(),
            next: Next::AtStoredProgress,
            rewrite_after: FIRST_REWRITE,
            has_warned: false,
        }
    }

    /// While watermarks get lost, one chunk at a time finds out whether they still do.
    pub(super) fn may_read(&self) -> bool {
        let is_probing = self.rewrite_after != FIRST_REWRITE && !self.is_at_stored_progress();
        !matches!(self.next, Next::Nowhere) && self.held.has_room() && !is_probing
    }

    fn is_at_stored_progress(&self) -> bool {
        matches!(self.next, Next::AtStoredProgress)
    }

    /// Reads the next chunks and holds their rows. They belong into the next window that is added.
    pub(super) fn read(
        &mut self,
        connection: &mut Connection,
        source: &SourceTable,
        stored: Option<&ScanProgress>,
        size: usize,
    ) -> Result<Read> {
        let progress = match &self.next {
            Next::After(progress) => Some(progress),
            _ => stored,
        };
        let time_ns = now_ns();
        let chunks = match self.plan.read(connection, progress, size) {
            Err(error) if !error.is_permanent() => return Err(error),
            Err(error) => Err(source.row_filter.explain(error)),
            Ok((rows, chunks)) => {
                self.held.hold(source, rows);
                Ok(chunks)
            }
        };
        let last = chunks.iter().flatten().last();
        self.next = (last.and_then(|it| it.next.clone())).map_or(Next::Nowhere, Next::After);
        Ok(Read { chunks, time_ns })
    }

    /// Takes one read or more, whose watermarks have been written.
    pub(super) fn add_window(&mut self, reads: VecDeque<Read>, watermarks: Option<Watermarks>) {
        self.windows.push_back(Window {
            reads,
            watermarks,
            end: StrictBarrier::default(),
            is_closed: false,
            has_had_round: false,
            intent: None,
            since: Instant::now(),
        });
    }

    /// Forgets all that is not sent, so that it is read again.
    pub(super) fn rewind(&mut self) {
        self.windows.clear();
        self.held.clear();
        self.next = Next::AtStoredProgress;
    }

    /// The oldest read if its window is closed, and the INTENTSEQ of its watermark.
    pub(super) fn take_closed(&mut self) -> Option<(Read, Option<Lsn>)> {
        let window = (self.windows.front_mut()).filter(|it| it.is_closed && it.has_had_round)?;
        let taken = (window.reads.pop_front()?, window.intent);
        self.windows.pop_front_if(|it| it.reads.is_empty());
        self.rewrite_after = FIRST_REWRITE;
        Some(taken)
    }

    pub(super) fn observe(&mut self, batch: &ChangeBatch) {
        let slot = self.slot;
        (batch.of_tables(|it| it == slot)).for_each(|change| self.held.observe(change));
    }

    /// Follows [`Self::observe`]. A row that has left its key to another must not take it back.
    pub(super) fn observe_omitted(&mut self, deletes: &ChangeBatch) {
        let slot = self.slot;
        if !self.held.keeps_changed_rows() {
            self.observe(deletes);
        } else if deletes.of_tables(|it| it == slot).next().is_some() {
            // Out of their order, they could take a row away that has come back.
            self.rewind();
        }
    }

    pub(super) fn see_watermark(&mut self, id: &str, is_delete: bool, intent: Option<Lsn>) {
        for window in &mut self.windows {
            if (window.watermarks.as_ref()).is_some_and(|it| it.is_closed_by(id, is_delete)) {
                (window.is_closed, window.intent) = (true, intent);
            }
        }
    }

    pub(super) fn awaits_round(&self) -> bool {
        (self.windows.front()).is_some_and(|it| it.is_closed && !it.has_had_round)
    }

    pub(super) fn note_round(&mut self) {
        (self.windows.iter_mut()).for_each(|it| it.has_had_round = true);
    }

    pub(super) fn note_bound(&mut self, bound: Bound) {
        (self.windows.iter_mut()).for_each(|it| it.end.note_bound(bound));
    }

    /// Takes a bound up to which all changes have been sent.
    pub(super) fn note_reached(&mut self, bound: Bound) {
        let mut is_lost = false;
        for window in self.windows.iter_mut().filter(|it| !it.is_closed) {
            let is_passed = window.end.is_passed_by(bound);
            match window.watermarks {
                None => window.is_closed = is_passed,
                Some(_) => is_lost |= is_passed && window.since.elapsed() >= self.rewrite_after,
            }
        }
        if !is_lost {
            return;
        }
        if self.rewrite_after == FIRST_REWRITE {
            tracing::warn!(
                "Capture has passed a watermark without recording it, so the incremental snapshot reads its \
                 chunks again. Check that Capture has been reinitialized since the signal table was registered."
            );
        }
        self.rewrite_after = LONGEST_REWRITE.min(2 * self.rewrite_after);
        self.rewind();
    }

    /// For how long the oldest window has been waiting.
    pub(super) fn waited(&self) -> Option<Duration> {
        Some(self.windows.front()?.since.elapsed())
    }

    pub(super) fn warn_if_overdue(&mut self, table: &str) {
        let is_overdue = |it: &Window| !it.is_closed && it.since.elapsed() >= OVERDUE_AFTER;
        if !self.windows.front().is_some_and(is_overdue)
            || std::mem::replace(&mut self.has_warned, true)
        {
            return;
        }
        let (what, remedy) = match self.signal_slot {
            Some(_) => (
                "its watermark",
                "that it has been reinitialized since the signal table was registered",
            ),
            None => (
                "the time of its read",
                "that SYNCHTIME moves in the global row of IBMSNAP_REGISTER. If it does not, read.only \
                 cannot work: use a signal table",
            ),
        };
        tracing::warn!(
            "The incremental snapshot of {table} has waited a minute for Capture to pass {what}. Check that Capture \
             runs, and {remedy}."
        );
    }
}
