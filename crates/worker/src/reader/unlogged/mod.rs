//! Work that leaves no CD rows: TRUNCATE and LOAD.
//!
//! Each table's record holds rows that it must still have: a few sample keys, and a number. `changes`
//! keeps them current, and once a minute `rows` looks for them and `loads` reads Db2's history file.

mod changes;
mod loads;
mod rows;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use db2stream_capture::{CapturedTable, CapturedTables, Finding};
use db2stream_config::ConnectorSettings;
use db2stream_db2::replication::{Bound, ChangeTable};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Code, Result, Rows, now_ns};
use db2stream_snapshot::public_columns;
use db2stream_state::{Checkpoint, Digest, KnownRows, TableRecord};

use self::changes::Following;
use self::rows::Suspicion;
use super::repair::{LOCK_TIMEOUT, STEP_TIME};
use crate::barrier::Barriers;

const ROUND_INTERVAL: Duration = Duration::from_secs(60);
const SECOND_NS: i64 = 1_000_000_000;

pub(super) struct UnloggedChecks {
    settings: ConnectorSettings,
    may_read_history: bool,
    /// Never too little, or a row's own insert would seem to come after the row was seen.
    clock_skew_ns: i64,
    /// By slot. `None` after a table's record or definition has changed.
    tables: Vec<Option<TableCheck>>,
    next_round: Instant,
    is_in_round: bool,
    /// The slots that this round has still to check.
    unchecked: BTreeSet<usize>,
    /// Each suspicion waits until Capture has had the time to show the deletes that explain it.
    barriers: Barriers<usize>,
}

/// What is held in memory of a table.
#[derive(Default)]
struct TableCheck {
    can_sample: bool,
    can_count: bool,
    row_filter: Digest,
    following: Following,
    suspicion: Option<Suspicion>,
    /// A table gets one further check in a round, when its samples run out.
    was_rechecked: bool,
}

impl UnloggedChecks {
    pub(super) fn new(settings: &ConnectorSettings) -> Self {
        Self {
            settings: settings.clone(),
            may_read_history: true,
            clock_skew_ns: 0,
            tables: Vec::new(),
            next_round: Instant::now(),
            is_in_round: false,
            unchecked: BTreeSet::new(),
            barriers: Barriers::default(),
        }
    }

    pub(super) fn note_bound(&mut self, bound: Bound) {
        self.clock_skew_ns = bound.max_skew_ns;
        self.barriers.note_bound(bound);
    }

    pub(super) fn longest_pause(&self) -> Duration {
        self.barriers.longest_pause()
    }

    /// The table's record or definition has changed.
    pub(super) fn restart(&mut self, slot: usize) {
        self.tables.get_mut(slot).map(Option::take);
        self.barriers.remove(&slot);
        self.check_soon(slot);
    }

    pub(super) fn has_suspicion(&self) -> bool {
        (self.tables.iter().flatten()).any(|check| check.suspicion.is_some())
    }

    pub(super) fn is_checking(&self, slot: usize) -> bool {
        self.unchecked.contains(&slot) || self.barriers.holds(&slot)
    }

    /// Does the next step of a round. A table that is locked or may not be read is left to the next.
    pub(super) fn check(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        tables: &CapturedTables,
        state: &mut Checkpoint,
    ) -> Result<Vec<Finding>> {
        if self.next_round <= Instant::now() && !self.is_in_round {
            self.is_in_round = true;
            self.next_round = Instant::now() + ROUND_INTERVAL;
            self.unchecked = (0..tables.entries().len()).collect();
            (self.tables.iter_mut().flatten()).for_each(|check| check.was_rechecked = false);
            return self.find_loads(connection, bound, state);
        }
        let started = Instant::now();
        while !self.unchecked.is_empty() && started.elapsed() < STEP_TIME {
            let slots = std::iter::from_fn(|| self.unchecked.pop_first());
            let slots = slots.take(ChangeTable::MOST_AT_ONCE);
            let mut lot = Vec::from_iter(slots.map(|slot| &tables.entries()[slot]));
            lot.retain(|entry| self.prepare_check(entry, state));
            if !lot.is_empty() {
                connection.with_lock_timeout(LOCK_TIMEOUT, |connection| {
                    self.look_for_rows(connection, &lot, state)
                })?;
            }
        }
        self.is_in_round &= !self.unchecked.is_empty();
        Ok(Vec::new())
    }

    pub(super) fn check_soon(&mut self, slot: usize) {
        self.unchecked.insert(slot);
    }

    /// Db2's clock in UTC, or a little later.
    fn now_ns(&self) -> i64 {
        now_ns() + self.clock_skew_ns
    }

    fn check_of(&mut self, entry: &CapturedTable) -> &mut TableCheck {
        if self.tables.len() <= entry.slot {
            self.tables.resize_with(entry.slot + 1, || None);
        }
        self.tables[entry.slot].get_or_insert_with(|| TableCheck::new(&self.settings, entry))
    }
}

impl TableCheck {
    fn new(settings: &ConnectorSettings, entry: &CapturedTable) -> Self {
        let (source, key) = (&entry.source, &entry.source.record_key);
        let is_view = entry.registration.as_ref().is_some_and(|it| it.is_view());
        // A transaction filter may leave a delete out.
        let sees_deletes = !(settings.filters.judges_transactions() || entry.is_signal_table);
        let sees_old_keys = (entry.registration.as_ref().zip(entry.change_table()))
            .is_none_or(|(registration, table)| registration.splits_updates || table.has_old_key);
        let is_public = || {
            public_columns(settings, source).is_ok_and(|it| key.iter().all(|at| it.contains(at)))
        };
        Self {
            can_sample: sees_deletes && sees_old_keys && source.table.is_unique(key) && is_public(),
            // Counting the rows that pass a filter could take a scan.
            can_count: sees_deletes && !is_view && source.row_filter.is_empty(),
            row_filter: match source.row_filter.is_empty() {
                true => Digest::default(),
                false => Digest::of_text(&source.row_filter.text()),
            },
            ..Self::default()
        }
    }

    /// What is stored, as far as it holds under today's settings.
    fn known_rows(&self, record: Option<&TableRecord>) -> KnownRows {
        let holds = |it: &&KnownRows| {
            it.row_filter == self.row_filter
                && (self.can_sample || it.samples.is_empty())
                && (self.can_count || it.at_least == 0)
        };
        let stored = record.map(|record| &record.known_rows).filter(holds);
        KnownRows {
            row_filter: self.row_filter,
            ..stored.cloned().unwrap_or_default()
        }
    }
}

/// The sample keys as rows of the table.
fn sample_rows(source: &SourceTable, known: &KnownRows) -> Rows {
    let mut rows = Rows::default();
    for sample in known.samples.iter() {
        if let Some(row) = sample.key.to_row(&source.table, &source.record_key) {
            rows.push_row(row.row(0));
        }
    }
    rows
}

/// `None` if Db2 has turned down just this statement.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_permanent() || error.code() == Code::Db2Busy => {
            tracing::debug!("A check for TRUNCATE and LOAD is left out: {error}");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
