//! One table while it is being read.

use std::sync::Arc;

use db2stream_db2::{Boundaries, KeyOrder};
use db2stream_model::{ChangeBatch, Key, KeyRange, ScanStatus, now_ns};
use db2stream_state::TableProgress;

use crate::limits::Limits;
use crate::progress_bar::ProgressDisplay;
use crate::ranges::{PendingRanges, Segment, Step};
use crate::reader::Job;
use crate::snapshot::SnapshotTable;

/// How often a scan may fail at about the same place.
pub(crate) const MOST_SCANS: u32 = 3;

pub(crate) struct Scan<'a> {
    /// The table's place in the snapshot.
    pub index: usize,
    pub table: &'a SnapshotTable,
    pub pending: PendingRanges,
    /// The newest rows. They wait until the marker of the last one is known.
    pub held: Option<Chunk>,
    /// The rows sent, also by earlier runs.
    pub rows: u64,
    pub display: ProgressDisplay,
    pub has_notified_start: bool,
    pub status: ScanStatus,
    /// For a table in one scan, the rows of this try.
    pub scanned: u64,
    /// How far the best try got, and how many have failed without getting clearly further.
    failed_scans: (u64, u32),
    order: Option<Arc<KeyOrder>>,
    /// The rows of a chunk, as far as the last ones tell how many fit.
    spacing: usize,
    limits: Limits,
    time_ns: i64,
}

pub(crate) struct Chunk {
    pub batch: ChangeBatch,
    /// The range that these rows finish.
    pub finishes: Option<u64>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(index: usize, table: &'a SnapshotTable, limits: Limits) -> Self {
        let step = match table.is_small {
            true => Step::ReadSmall,
            false => Step::Prepare,
        };
        Self {
            index,
            table,
            pending: PendingRanges::new(vec![KeyRange::default()], step),
            held: None,
            rows: 0,
            display: ProgressDisplay::new(&table.source.table.id),
            has_notified_start: false,
            status: ScanStatus::Succeeded,
            scanned: 0,
            failed_scans: (0, 0),
            order: None,
            spacing: limits.chunk_rows,
            limits,
            time_ns: now_ns(),
        }
    }

    pub(crate) fn next_job(&mut self, round: u64) -> Option<Job> {
        let mut segment = self.pending.take(self.limits.threads)?;
        if let Step::Cut { spacing } = &mut segment.step {
            *spacing = self.spacing.min(*spacing);
        }
        Some(Job {
            table: self.index,
            segment,
            order: self.order.clone(),
            time_ns: self.time_ns,
            round,
        })
    }

    pub(crate) fn prepared(&mut self, order: Option<KeyOrder>, size: Option<u64>) {
        self.order = order.map(Arc::new);
        let mut ranges = vec![KeyRange::default()];
        match &self.table.earlier {
            Some(earlier) if self.order.is_some() && earlier.order == self.order_text() => {
                (ranges, self.rows) = (earlier.remaining.clone(), earlier.rows);
            }
            Some(earlier) if earlier.order.is_empty() => {
                self.table.starts_over("it was being read in one scan");
            }
            Some(_) => self.table.starts_over("its key has changed"),
            None => {}
        }
        let step = match self.order {
            Some(_) => Step::Cut {
                spacing: usize::MAX,
            },
            None => Step::Scan,
        };
        self.pending = PendingRanges::new(ranges, step);
        self.display.begin(self.rows, size);
    }

    pub(crate) fn cut(&mut self, segment: &Segment, boundaries: Boundaries, end: Option<Key>) {
        let Step::Cut { spacing } = segment.step else {
            return;
        };
        let chunks = Step::Read { spacing };
        let tail = if boundaries.are_all {
            chunks
        } else {
            Step::Cut {
                spacing: usize::MAX,
            }
        };
        self.pending
            .cut(segment.id, boundaries.keys, chunks, tail, end);
    }

    /// Returns whether to give up. A try that has sent nothing repeats nothing, and does not count.
    pub(crate) fn note_failed_scan(&mut self) -> bool {
        let (rows, (best, failures)) = (std::mem::take(&mut self.scanned), self.failed_scans);
        if rows > 0 {
            let is_further = rows > best + best / 2;
            self.failed_scans = (best.max(rows), if is_further { 1 } else { failures + 1 });
        }
        self.failed_scans.1 >= MOST_SCANS
    }

    /// Learns the size of the rows from some that were read.
    pub(crate) fn note_row_size(&mut self, rows: usize, bytes: usize) {
        if rows > 0 {
            self.spacing = self.limits.rows_that_fit(rows, bytes).min(2 * self.spacing);
        }
    }

    pub(crate) fn progress(&self) -> TableProgress {
        TableProgress {
            shape: self.table.shape().digest(),
            order: self.order_text(),
            rows: self.rows,
            remaining: self.pending.ranges(),
        }
    }

    fn order_text(&self) -> String {
        self.order
            .as_deref()
            .map(KeyOrder::sort_keys)
            .unwrap_or_default()
    }
}
