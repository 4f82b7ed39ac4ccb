//! What the sending thread counts in plain numbers, and adds to the metrics once a batch.

use std::sync::Arc;

use db2stream_config::LeftOut;
use db2stream_format::Counters;
use db2stream_metrics::IntCounter;
use db2stream_model::{Change, Operation, Position, SnapshotNotice, TableId};
use db2stream_state::SignalProgress;

use super::observed::{Monitor, as_float};

pub(crate) struct EventCounters {
    monitor: Monitor,
    /// By slot.
    tables: Vec<Option<Events>>,
    /// The slots that have counts to add.
    touched: Vec<usize>,
    left_out: Counters,
    /// The reading thread's totals, which outlast a run.
    filtered: Arc<LeftOut>,
    /// Each of them as it was last added, with its series.
    filtered_before: [(u64, IntCounter); 3],
    unjudged_before: u64,
}

struct Events {
    counts: [u64; 4],
    series: [IntCounter; 4],
}

impl EventCounters {
    pub fn new(monitor: &Monitor, filtered: &Arc<LeftOut>) -> Self {
        Self {
            monitor: monitor.clone(),
            tables: Vec::new(),
            touched: Vec::new(),
            left_out: Counters::default(),
            filtered: Arc::clone(filtered),
            filtered_before: (filtered.counts())
                .map(|(reason, count)| (count, monitor.metrics.skipped(reason))),
            unjudged_before: filtered.unjudged(),
        }
    }

    pub fn define(&mut self, slot: usize, table: &TableId) {
        if self.tables.len() <= slot {
            self.tables.resize_with(slot + 1, || None);
        }
        self.tables[slot] = Some(Events {
            counts: [0; 4],
            series: self.monitor.metrics.events_of(&table.to_string()),
        });
    }

    #[inline]
    pub fn count<R>(&mut self, change: &Change<R>) {
        let Some(Some(events)) = self.tables.get_mut(change.table) else {
            return;
        };
        if events.counts == [0; 4] {
            self.touched.push(change.table);
        }
        events.counts[match change.operation {
            Operation::Read { .. } => 0,
            Operation::Create { .. } => 1,
            Operation::Update { .. } => 2,
            Operation::Delete { .. } => 3,
        }] += 1;
    }

    /// `left_out` has the formatter's totals.
    pub fn publish(&mut self, left_out: Counters) {
        for slot in self.touched.drain(..) {
            if let Some(Some(events)) = self.tables.get_mut(slot) {
                let counts = std::mem::take(&mut events.counts);
                (events.series.iter().zip(counts)).for_each(|(series, count)| series.inc_by(count));
            }
        }
        self.publish_filtered();
        if left_out == self.left_out {
            return;
        }
        let (metrics, earlier) = (&self.monitor.metrics, self.left_out);
        for ((reason, now), (_, before)) in left_out.by_reason().zip(earlier.by_reason()) {
            metrics.skipped(reason).inc_by(now - before);
        }
        (metrics.dead_letters).inc_by(left_out.dead_letters - earlier.dead_letters);
        self.left_out = left_out;
    }

    fn publish_filtered(&mut self) {
        let totals = self.filtered.counts().into_iter();
        for ((_, now), (before, series)) in totals.zip(&mut self.filtered_before) {
            series.inc_by(now - std::mem::replace(before, now));
        }
        let now = self.filtered.unjudged();
        let before = std::mem::replace(&mut self.unjudged_before, now);
        (self.monitor.metrics.unjudged_transactions).inc_by(now - before);
    }

    pub fn note_positions(&self, sent: Option<Position>, stored: Option<Position>) {
        self.monitor.note_stored(stored);
        let metrics = &self.monitor.metrics;
        for (gauge, position) in [
            (&metrics.sent_position, sent),
            (&metrics.stored_position, stored),
        ] {
            if let Some(position) = position {
                gauge.set(as_float(position.commit()));
            }
        }
    }

    pub fn note_notice(&self, notice: &SnapshotNotice) {
        let (metrics, is_initial) = (&self.monitor.metrics, notice.signal.is_none());
        let snapshot = match is_initial {
            true => &metrics.initial_snapshot,
            false => &metrics.incremental_snapshot,
        };
        match notice.kind {
            // A further incremental snapshot joins the one that runs.
            "STARTED" if is_initial || snapshot.running.get() == 0.0 => {
                snapshot.tables.set(0.0);
                snapshot.tables_completed.set(0.0);
            }
            "TABLE_SCAN_COMPLETED" => snapshot.tables_completed.inc(),
            "COMPLETED" => snapshot.completed.inc(),
            "ABORTED" => snapshot.aborted.inc(),
            _ => {}
        }
        if is_initial {
            let has_ended = matches!(notice.kind, "COMPLETED" | "ABORTED" | "SKIPPED");
            snapshot.running.set((!has_ended).into());
            let mut details = notice.details.iter();
            if snapshot.tables.get() == 0.0
                && let Some((_, tables)) = details.find(|(name, _)| *name == "data_collections")
            {
                snapshot.tables.set(tables.split(',').count() as f64);
            }
        }
    }

    /// Unlike notices, this also tells of an incremental snapshot that an earlier run began.
    pub fn note_signals(&self, progress: Option<&SignalProgress>) {
        let snapshot = &self.monitor.metrics.incremental_snapshot;
        let requests = progress.iter().flat_map(|progress| &progress.incremental);
        let remaining: usize = requests.map(|request| request.tables.len()).sum();
        snapshot.running.set((remaining > 0).into());
        (snapshot.paused).set(progress.is_some_and(|progress| progress.is_paused).into());
        (snapshot.tables).set(snapshot.tables_completed.get() + remaining as f64);
    }
}
