//! Keeps each table's known rows current with the changes that are sent.

use std::sync::Arc;

use db2stream_capture::{Batch, CapturedTable, CapturedTables, Finding};
use db2stream_model::{Change, Key, Operation, Row, Rows};
use db2stream_state::{Checkpoint, KnownRows, Reason, SampleKey, TableRecord, TableState};

use super::{TableCheck, UnloggedChecks, sample_rows};

/// A table's known rows while a batch is gone through.
#[derive(Default)]
pub(super) struct Following {
    is_in_batch: bool,
    known: KnownRows,
    /// Its samples, in the form that changes are compared with.
    samples: Rows,
    /// In any other state, a change may be from before a gap that has its row's delete.
    is_streaming: bool,
    last_insert_ns: i64,
    key_since_ns: Option<i64>,
}

impl UnloggedChecks {
    /// Takes changes that are about to be sent.
    pub(in crate::reader) fn observe(
        &mut self,
        (batch, has_commit_times): (&Batch, bool),
        tables: &CapturedTables,
        state: &mut Checkpoint,
    ) -> Vec<Finding> {
        for entry in batch.kept_keys.iter().map(|&slot| &tables.entries()[slot]) {
            self.allow_for_omitted_deletes(entry, state);
        }
        let (mut findings, mut changed) = (Vec::new(), Vec::new());
        for change in batch.changes.iter().filter(|it| it.targets.contains(0)) {
            let entry = &tables.entries()[change.table];
            let check = self.check_of(entry);
            if !check.following.is_in_batch {
                let record = state.tables.get(entry.id());
                let known = check.known_rows(record);
                check.following.begin(entry, record, known);
                changed.push(entry);
            }
            if let Some((reason, detail)) = check.follow(entry, &change, has_commit_times) {
                findings.push(Finding::new(entry.id(), reason, detail, change.commit));
            }
        }
        for entry in changed {
            let check = self.check_of(entry);
            let known = check.following.end();
            let has_run_out = check.can_sample && known.samples.is_empty();
            state.update(entry.id(), |record| record.known_rows = known);
            if has_run_out && !std::mem::replace(&mut check.was_rechecked, true) {
                self.check_soon(entry.slot);
            }
        }
        findings
    }

    /// A delete is left out if another row has the key. That row was committed by now, but its insert may be unread.
    fn allow_for_omitted_deletes(&mut self, entry: &CapturedTable, state: &mut Checkpoint) {
        let seen_ns = self.now_ns() + super::SECOND_NS;
        let check = self.check_of(entry);
        check.suspicion = None;
        state.update(entry.id(), |record| {
            record.known_rows = check.known_rows(Some(record));
            let known = &mut record.known_rows;
            let renewed = |it: &SampleKey| SampleKey {
                key: it.key.clone(),
                seen_ns,
            };
            known.samples = known.samples.iter().map(renewed).collect();
            known.forget_count();
            known.counted_ns = seen_ns;
        });
    }
}

impl Following {
    fn begin(&mut self, entry: &CapturedTable, record: Option<&TableRecord>, known: KnownRows) {
        if !Arc::ptr_eq(&known.samples, &self.known.samples) {
            self.samples = sample_rows(&entry.source, &known);
        }
        self.is_streaming = record.is_some_and(|it| it.state == TableState::Streaming);
        self.key_since_ns = record.and_then(|it| it.key_since_ns);
        (self.is_in_batch, self.last_insert_ns, self.known) = (true, known.counted_ns, known);
    }

    fn end(&mut self) -> KnownRows {
        self.is_in_batch = false;
        self.known.is_confirmed &= !self.known.samples.is_empty();
        // After a crash, changes are read again that the stored record has counted.
        self.known.counted_ns = self.last_insert_ns;
        self.known.clone()
    }

    fn key_if_sampled(&self, row: Row<'_>, key: &[usize]) -> Option<Key> {
        let is_sampled = self.samples.iter().any(|sample| row.agrees(sample, key));
        is_sampled.then(|| Key::of(row, key))?
    }
}

impl TableCheck {
    fn follow(
        &mut self,
        entry: &CapturedTable,
        change: &Change<Row<'_>>,
        has_commit_times: bool,
    ) -> Option<(Reason, &'static str)> {
        let (table, key) = (&mut self.following, &entry.source.record_key);
        let is_after = |moment_ns: i64| has_commit_times && change.time_ns > moment_ns;
        let (left, present) = match change.operation {
            Operation::Create { after } | Operation::Read { after, .. } => {
                let sampled = table.key_if_sampled(after, key);
                let sample = sampled.and_then(|key| table.known.sample(&key));
                if sample.is_some_and(|sample| is_after(sample.seen_ns)) {
                    (table.samples, table.is_streaming) = Default::default();
                    let detail = "a row was inserted again without a delete, as after TRUNCATE";
                    return Some((Reason::Truncated, detail));
                }
                if self.can_count && table.is_streaming && is_after(table.known.counted_ns) {
                    table.known.at_least += 1;
                    table.last_insert_ns = table.last_insert_ns.max(change.time_ns);
                }
                (None, Some(after))
            }
            Operation::Update { before, after, .. } => {
                // A scan can miss a row that an update moves.
                self.suspicion.iter_mut().for_each(|it| it.explain_a_row());
                (before.filter(|it| it.differs(after, key)), Some(after))
            }
            Operation::Delete { before } => {
                self.suspicion.iter_mut().for_each(|it| it.explain_a_row());
                (Some(before), None)
            }
        };
        // A row whose key has changed may have been counted twice.
        table.known.at_least = (table.known.at_least).saturating_sub(left.is_some().into());
        let gone = left.and_then(|row| table.key_if_sampled(row, key));
        gone.iter().for_each(|key| table.known.remove_sample(key));
        let is_wanted = self.can_sample && table.is_streaming && table.known.has_room();
        let new = present.filter(|&row| is_wanted && table.key_if_sampled(row, key).is_none());
        if let Some(key) = new.and_then(|row| Key::of(row, key)) {
            // Up to `counted_ns`, an insert may follow a delete that was left out.
            let seen_ns = change.time_ns.max(table.known.counted_ns);
            table.known.add_sample(key, seen_ns);
        }
        if gone.is_some() || new.is_some() {
            table.samples = sample_rows(&entry.source, &table.known);
        }
        let is_older = |since: &mut i64| change.time_ns < *since && !key.is_empty();
        let detail = "a delete was replayed that may be older than its key";
        left.and_then(|_| table.key_since_ns.take_if(is_older))
            .map(|_| (Reason::KeyAdded, detail))
    }
}
