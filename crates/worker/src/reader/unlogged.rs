//! Work that leaves no CD rows: TRUNCATE and LOAD.
//!
//! Each table with a unique key has a sample key, taken from the rows that pass. If its row goes, or
//! is inserted again, without a delete, the table was emptied. LOAD also shows in Db2's history file.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_capture::{Batch, CapturedTable, CapturedTables, Finding};
use db2stream_config::ConnectorSettings;
use db2stream_db2::replication::{Bound, ChangeTable};
use db2stream_db2::{Connection, SourceTable, loads_since};
use db2stream_model::{ChangeBatch, Code, Key, Lsn, Operation, Result, Row, Rows, TableId, now_ns};
use db2stream_state::{Checkpoint, Reason, SampleKey, TableState};

use super::repair::{LOCK_TIMEOUT, STEP_TIME, is_for_alter};
use crate::barrier::Barriers;

const ROUND_INTERVAL: Duration = Duration::from_secs(60);
const SECOND_NS: i64 = 1_000_000_000;
const HOUR_NS: i64 = 3600 * SECOND_NS;

pub(super) struct UnloggedChecks {
    /// A transaction filter may leave a sample's delete out.
    sees_all_deletes: bool,
    may_read_history: bool,
    /// How far Db2's clock is ahead of this machine's.
    clock_skew_ns: i64,
    /// By slot, what the records say, in the form that changes are compared with.
    watched: Vec<Option<Watched>>,
    next_round: Instant,
    is_in_round: bool,
    /// The slots that this round has still to check.
    unchecked: VecDeque<usize>,
    /// The slots that have no row to take a sample of. An insert brings one.
    empty: BTreeSet<usize>,
    /// Samples that are gone or whose key another row has taken, until Capture has had the time to show their delete.
    missing: BTreeMap<usize, Arc<SampleKey>>,
    barriers: Barriers<usize>,
    /// The slots whose sample has gone beside an ALTER, for which Capture may have been stopped.
    /// Their comparison tells a TRUNCATE from a missed delete.
    undecided: BTreeSet<usize>,
}

struct Watched {
    sample: Option<(Rows, i64)>,
    takes_sample: bool,
    key_since_ns: Option<i64>,
}

impl UnloggedChecks {
    pub(super) fn new(settings: &ConnectorSettings) -> Self {
        Self {
            sees_all_deletes: !settings.filters.judges_transactions(),
            may_read_history: true,
            clock_skew_ns: 0,
            watched: Vec::new(),
            next_round: Instant::now(),
            is_in_round: false,
            unchecked: VecDeque::new(),
            empty: BTreeSet::new(),
            missing: BTreeMap::new(),
            barriers: Barriers::default(),
            undecided: BTreeSet::new(),
        }
    }

    pub(super) fn note_bound(&mut self, bound: Bound) {
        self.clock_skew_ns = bound.read_at_ns.saturating_sub(now_ns());
        self.barriers.note_bound(bound);
    }

    pub(super) fn longest_pause(&self) -> Duration {
        self.barriers.longest_pause()
    }

    /// The table's record or definition has changed.
    pub(super) fn restart(&mut self, slot: usize) {
        self.forget(slot);
        self.empty.remove(&slot);
        self.undecided.remove(&slot);
        if !self.unchecked.contains(&slot) {
            self.unchecked.push_back(slot);
        }
    }

    pub(super) fn is_checking(&self, slot: usize) -> bool {
        self.unchecked.contains(&slot) || self.missing.contains_key(&slot)
    }

    fn forget(&mut self, slot: usize) {
        self.watched.get_mut(slot).map(Option::take);
    }

    fn can_sample(&self, entry: &CapturedTable) -> bool {
        let SourceTable {
            table, record_key, ..
        } = &entry.source;
        self.sees_all_deletes && !entry.is_signal_table && table.is_unique(record_key)
    }

    fn set_sample(
        &mut self,
        entry: &CapturedTable,
        row: Option<(Row<'_>, i64)>,
        state: &mut Checkpoint,
    ) {
        let sample = row.and_then(|(row, seen_ns)| {
            let key = Key::of(row, &entry.source.record_key)?;
            Some(Arc::new(SampleKey { key, seen_ns }))
        });
        state.update(entry.id(), |record| record.sample_key = sample);
        self.forget(entry.slot);
    }

    /// Takes a snapshot's rows.
    pub(super) fn observe_rows(
        &mut self,
        rows: &ChangeBatch,
        entry: &CapturedTable,
        state: &mut Checkpoint,
    ) {
        let has_none = (state.tables.get(entry.id())).is_some_and(|it| it.sample_key.is_none());
        if let Some(Operation::Read { after, .. }) = rows.iter().next().map(|it| it.operation)
            && has_none
            && self.can_sample(entry)
        {
            self.set_sample(entry, Some((after, now_ns() + self.clock_skew_ns)), state);
        }
    }

    fn watch(&self, entry: &CapturedTable, state: &Checkpoint) -> Watched {
        let (source, record) = (&entry.source, state.tables.get(entry.id()));
        let sample = record.and_then(|record| record.sample_key.as_deref());
        let row = |it: &SampleKey| {
            Some((
                it.key.to_row(&source.table, &source.record_key)?,
                it.seen_ns,
            ))
        };
        Watched {
            sample: sample.and_then(row),
            // In any other state, a change may be from before a gap that has its delete.
            takes_sample: self.can_sample(entry)
                && record.is_some_and(|record| record.state == TableState::Streaming),
            key_since_ns: record.and_then(|record| record.key_since_ns),
        }
    }

    /// Takes changes that are about to be sent.
    pub(super) fn observe(
        &mut self,
        (batch, has_commit_times): (&Batch, bool),
        tables: &CapturedTables,
        state: &mut Checkpoint,
    ) -> Vec<Finding> {
        self.watched.resize_with(tables.entries().len(), || None);
        let mut findings = Vec::new();
        for change in batch
            .changes
            .iter()
            .filter(|change| change.targets.contains(0))
        {
            let entry = &tables.entries()[change.table];
            if self.watched[change.table].is_none() {
                self.watched[change.table] = Some(self.watch(entry, state));
            }
            let Some(watched) = &mut self.watched[change.table] else {
                continue;
            };
            let key = &entry.source.record_key;
            let (left, present) = match change.operation {
                Operation::Create { after } | Operation::Read { after, .. } => (None, Some(after)),
                Operation::Update { before, after, .. } => (
                    before.filter(|before| !before.agrees(after, key)),
                    Some(after),
                ),
                Operation::Delete { before } => (Some(before), None),
            };
            let mut find = |reason, detail| {
                findings.push(Finding::new(entry.id(), reason, detail, change.commit));
            };
            let is_older = |since: &mut i64| change.time_ns < *since && !key.is_empty();
            if left.is_some() && watched.key_since_ns.take_if(is_older).is_some() {
                find(
                    Reason::KeyAdded,
                    "a delete was replayed that may be older than its key",
                );
            }
            let is_after = |seen_ns: i64| {
                has_commit_times
                    && change.time_ns > seen_ns
                    && !batch.kept_keys.contains(&entry.slot)
            };
            match (&watched.sample, change.operation) {
                (Some((sample, seen_ns)), Operation::Create { after })
                    if is_after(*seen_ns) && after.agrees(sample.row(0), key) =>
                {
                    find(
                        Reason::Truncated,
                        "a row was inserted again without a delete, as after TRUNCATE",
                    );
                    (watched.sample, watched.takes_sample) = (None, false);
                }
                (Some((sample, _)), _)
                    if left.is_some_and(|row| row.agrees(sample.row(0), key)) =>
                {
                    self.set_sample(entry, None, state);
                    self.restart(entry.slot);
                }
                // In a statement that shifts keys, the sample's own row leaves later.
                (Some((sample, seen_ns)), Operation::Update { after, .. })
                    if left.is_some() && is_after(*seen_ns) && after.agrees(sample.row(0), key) =>
                {
                    let sample = state
                        .tables
                        .get(entry.id())
                        .and_then(|it| it.sample_key.clone());
                    self.missing.extend(sample.map(|it| (entry.slot, it)));
                    self.barriers.add(entry.slot);
                }
                (None, _) if watched.takes_sample && present.is_some() => {
                    self.set_sample(entry, present.map(|row| (row, change.time_ns)), state);
                }
                _ => {}
            }
        }
        // The row that left may have been the sample.
        for &slot in &batch.kept_keys {
            self.set_sample(&tables.entries()[slot], None, state);
            self.restart(slot);
        }
        findings
    }

    /// Takes a bound up to which all tables that are not behind have been sent.
    pub(super) fn note_reached(
        &mut self,
        bound: Bound,
        tables: &CapturedTables,
        state: &mut Checkpoint,
    ) -> Vec<Finding> {
        for (id, record) in state.tables.clone().iter() {
            let is_past = |since| bound.captured_to_ns >= Some(since) && record.behind.is_none();
            if record.key_since_ns.is_some_and(is_past) {
                state.update(id, |record| record.key_since_ns = None);
            }
        }
        let findings = self.barriers.release(bound).into_iter().filter_map(|slot| {
            let (missing, id) = (self.missing.remove(&slot)?, tables.entries()[slot].id());
            let record = state.tables.get(id)?;
            let is_unexplained = record.sample_key.as_ref() == Some(&missing)
                && record.behind.is_none()
                && !matches!(record.state.last(), TableState::NotCaptured(_));
            if is_unexplained && is_for_alter(record) {
                self.undecided.insert(slot);
                return None;
            }
            is_unexplained.then(|| truncated(id, bound.commit))
        });
        findings.collect()
    }

    /// Takes the outcome of a table's comparison.
    pub(super) fn decide(
        &mut self,
        entry: &CapturedTable,
        has_lost_most_rows: bool,
        state: &mut Checkpoint,
    ) -> Option<Finding> {
        self.undecided.take(&entry.slot)?;
        self.set_sample(entry, None, state);
        has_lost_most_rows.then(|| truncated(entry.id(), state.offset.position.commit()))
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
            self.watched.clear();
            return self.find_loads(connection, bound, state);
        }
        let started = Instant::now();
        while !self.unchecked.is_empty() && started.elapsed() < STEP_TIME {
            self.check_samples(connection, tables, state)?;
        }
        self.is_in_round &= !self.unchecked.is_empty();
        Ok(Vec::new())
    }

    fn check_samples(
        &mut self,
        connection: &mut Connection,
        tables: &CapturedTables,
        state: &mut Checkpoint,
    ) -> Result<()> {
        let count = self.unchecked.len().min(ChangeTable::MOST_AT_ONCE);
        let (mut sampled, mut unsampled) = (Vec::new(), Vec::new());
        for entry in Vec::from_iter(
            self.unchecked
                .drain(..count)
                .map(|it| &tables.entries()[it]),
        ) {
            let record = state.tables.get(entry.id());
            let is_caught_up = record.is_some_and(|record| record.behind.is_none());
            match record.and_then(|record| record.sample_key.clone()) {
                _ if !(is_caught_up && entry.is_capturing() && self.can_sample(entry)) => {}
                Some(sample) => sampled.push((entry, sample)),
                None if self.empty.contains(&entry.slot) => {}
                None => unsampled.push(entry),
            }
        }
        if sampled.is_empty() && unsampled.is_empty() {
            return Ok(());
        }
        connection.with_lock_timeout(LOCK_TIMEOUT, |connection| {
            for entry in unsampled {
                let Some(found) = unless_refused(entry.source.any_key(connection))? else {
                    continue;
                };
                self.empty.extend(found.is_empty().then_some(entry.slot));
                let seen_ns = now_ns() + self.clock_skew_ns;
                self.set_sample(entry, found.iter().next().map(|row| (row, seen_ns)), state);
            }
            self.find_missing(connection, sampled)
        })
    }

    fn find_missing(
        &mut self,
        connection: &mut Connection,
        sampled: Vec<(&CapturedTable, Arc<SampleKey>)>,
    ) -> Result<()> {
        let keys = Vec::from_iter(sampled.iter().map(|(entry, it)| (&entry.source, &it.key)));
        let exist = unless_refused(SourceTable::keys_exist(connection, &keys))?.unwrap_or_default();
        for (at, (entry, sample)) in sampled.into_iter().enumerate() {
            let (source, key) = (&entry.source, &entry.source.record_key);
            let row =
                (sample.key.to_row(&source.table, key)).filter(|_| exist.get(at) != Some(&true));
            // The first look sees deletes that are not committed.
            if let Some(row) = row
                && !self.barriers.holds(&entry.slot)
                && unless_refused(source.look_up(connection, key, row.row(0), &[]))?
                    .is_some_and(|found| found.is_empty())
            {
                self.missing.insert(entry.slot, sample);
                self.barriers.add(entry.slot);
            }
        }
        Ok(())
    }

    fn find_loads(
        &mut self,
        connection: &mut Connection,
        bound: Bound,
        state: &mut Checkpoint,
    ) -> Result<Vec<Finding>> {
        for id in state.tables.clone().keys() {
            state.update(id, |it| {
                it.loads_since_ns = it.loads_since_ns.or(Some(bound.read_at_ns))
            });
        }
        let since = state
            .tables
            .values()
            .filter_map(|it| it.loads_since_ns)
            .min();
        let Some(since) = since.filter(|_| self.may_read_history) else {
            return Ok(Vec::new());
        };
        let loads = match loads_since(connection, since, bound) {
            Err(error) if error.is_permanent() => {
                tracing::info!(
                    "LOAD INSERT goes unnoticed, since SYSIBMADM.DB_HISTORY cannot be read: {error}"
                );
                self.may_read_history = false;
                return Ok(Vec::new());
            }
            loads => match unless_refused(loads)? {
                Some(loads) => loads,
                None => return Ok(Vec::new()),
            },
        };
        let mut findings = Vec::new();
        for load in loads {
            let (id, next_second) = (&load.table, load.ended_ns + SECOND_NS);
            let record = state.tables.get(id).filter(|record| record.registered);
            if record.is_some_and(|record| record.loads_since_ns < Some(next_second)) {
                state.update(id, |record| record.loads_since_ns = Some(next_second));
                let (reason, detail) = match load.replaces {
                    true => (Reason::Truncated, "LOAD REPLACE has replaced its rows"),
                    false => (Reason::Loaded, "LOAD has added rows to it"),
                };
                findings.push(Finding::new(id, reason, detail, bound.commit));
            }
        }
        // So that the answer does not grow for ever. It stays back in case Db2's clock is set back.
        if since < bound.read_at_ns - 6 * HOUR_NS {
            let recent = Some(bound.read_at_ns - 2 * HOUR_NS);
            for id in state.tables.clone().keys() {
                state.update(id, |it| it.loads_since_ns = it.loads_since_ns.max(recent));
            }
        }
        Ok(findings)
    }
}

fn truncated(id: &TableId, after: Lsn) -> Finding {
    let detail = "a row has gone without a delete, as after TRUNCATE or LOAD REPLACE";
    Finding::new(id, Reason::Truncated, detail, after)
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
