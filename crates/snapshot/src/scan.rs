//! One table while it is being read.

use std::sync::Arc;

use db2stream_db2::{Boundaries, KeyOrder};
use db2stream_model::{ChangeBatch, Key, KeyRange, ScanStatus, TableProgress, now_ns};

use crate::limits::Limits;
use crate::meter::Meter;
use crate::reader::Job;
use crate::remainder::{Remainder, Segment, Step};
use crate::snapshot::Subject;

pub(crate) struct Scan<'a> {
    /// The table's place in the snapshot.
    pub index: usize,
    pub table: &'a Subject,
    pub remainder: Remainder,
    /// The newest rows. They wait until the marker of the last one is known.
    pub held: Option<Parcel>,
    /// The rows handed on, also by earlier runs.
    pub rows: u64,
    pub meter: Meter,
    pub has_told_start: bool,
    pub status: ScanStatus,
    order: Option<Arc<KeyOrder>>,
    /// The rows of a chunk, as far as the last ones tell how many fit.
    spacing: usize,
    limits: Limits,
    time_ns: i64,
}

pub(crate) struct Parcel {
    pub batch: ChangeBatch,
    /// The range that these rows finish.
    pub finishes: Option<u64>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(index: usize, table: &'a Subject, limits: Limits) -> Self {
        Self {
            index,
            table,
            remainder: Remainder::new(vec![KeyRange::default()], Step::Prepare),
            held: None,
            rows: 0,
            meter: Meter::new(&table.source.table.id),
            has_told_start: false,
            status: ScanStatus::Succeeded,
            order: None,
            spacing: limits.chunk_rows,
            limits,
            time_ns: now_ns(),
        }
    }

    pub(crate) fn next_job(&mut self, round: u64) -> Option<Job> {
        let mut segment = self.remainder.take(self.limits.threads)?;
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
        self.remainder = Remainder::new(ranges, step);
        self.meter.begin(self.rows, size);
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
        self.remainder
            .cut(segment.id, boundaries.keys, chunks, tail, end);
    }

    /// Learns the size of the rows from some that were read.
    pub(crate) fn weigh(&mut self, rows: usize, bytes: usize) {
        if rows > 0 {
            self.spacing = self.limits.rows_that_fit(rows, bytes).min(2 * self.spacing);
        }
    }

    pub(crate) fn progress(&self) -> TableProgress {
        TableProgress {
            shape: self.table.shape,
            order: self.order_text(),
            rows: self.rows,
            remaining: self.remainder.ranges(),
        }
    }

    fn order_text(&self) -> String {
        self.order
            .as_deref()
            .map(KeyOrder::sort_keys)
            .unwrap_or_default()
    }
}
