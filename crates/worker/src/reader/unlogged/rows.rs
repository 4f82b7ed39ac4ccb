//! Takes known rows from a table, looks for them again, and decides whether they were deleted.

use db2stream_capture::{CapturedTable, CapturedTables, Finding};
use db2stream_config::SnapshotIsolation;
use db2stream_db2::replication::Bound;
use db2stream_db2::{AnyRows, Connection, SourceTable};
use db2stream_model::{ChangeBatch, Key, Operation, Result, Row, Rows};
use db2stream_state::{Checkpoint, KnownRows, Reason, SampleKey, TableState};

use super::{SECOND_NS, TableCheck, UnloggedChecks, sample_rows, unless_refused};
use crate::reader::repair::is_routine_repair;

/// A few pages of an index or a table.
const MAX_COUNTED_ROWS: usize = 1000;

/// Known rows that Db2 no longer has.
#[derive(Default)]
pub(super) struct Suspicion {
    samples: Vec<SampleKey>,
    /// By how many rows the table is too small, less the changes that have been read since.
    shortfall: u64,
    are_most_gone: bool,
}

impl Suspicion {
    pub(super) fn explain_a_row(&mut self) {
        self.shortfall = self.shortfall.saturating_sub(1);
    }
}

impl UnloggedChecks {
    /// Takes a snapshot's rows.
    pub(in crate::reader) fn observe_rows(
        &mut self,
        batch: &ChangeBatch,
        entry: &CapturedTable,
        state: &mut Checkpoint,
    ) {
        let snapshot = &self.settings.snapshot;
        let are_committed_rows = snapshot.select_override(entry.id()).is_none()
            && snapshot.isolation != SnapshotIsolation::ReadUncommitted;
        let record = state.tables.get(entry.id());
        if are_committed_rows && record.is_some_and(|it| !it.known_rows.is_confirmed) {
            let rows = Vec::from_iter(batch.iter().filter_map(|it| match it.operation {
                Operation::Read { after, .. } => Some(after),
                _ => None,
            }));
            let (now_ns, check) = (self.now_ns(), self.check_of(entry));
            state.update(entry.id(), |record| {
                record.known_rows = check.known_rows(Some(record));
                let known = &mut record.known_rows;
                // These are only some of the rows, so they confirm no number from before.
                let is_confirmed = !rows.is_empty() && known.at_least == 0;
                check.take_rows(&rows, &entry.source.record_key, now_ns, known);
                known.is_confirmed = is_confirmed;
            });
        }
    }

    /// Drops the evidence that the settings do not allow for. Returns whether there is anything to look for.
    pub(super) fn prepare_check(&mut self, entry: &CapturedTable, state: &mut Checkpoint) -> bool {
        let check = self.check_of(entry);
        if (state.tables.get(entry.id())).is_none_or(|it| it.behind.is_some()) {
            return false;
        }
        let known = check.known_rows(state.tables.get(entry.id()));
        let has_work =
            (check.can_sample || check.can_count) && (known.needs_reading() || known.has_rows());
        state.update(entry.id(), |record| record.known_rows = known);
        has_work && entry.is_capturing() && check.suspicion.is_none()
    }

    pub(super) fn look_for_rows(
        &mut self,
        connection: &mut Connection,
        entries: &[&CapturedTable],
        state: &mut Checkpoint,
    ) -> Result<()> {
        let with_samples = |&entry: &&'_ CapturedTable| {
            let record = state.tables.get(entry.id());
            let known = record.map(|it| it.known_rows.clone()).unwrap_or_default();
            (sample_rows(&entry.source, &known), known)
        };
        let tables = Vec::from_iter(entries.iter().zip(entries.iter().map(with_samples)));
        let is_counted = |known: &KnownRows| !known.samples.is_empty() || known.is_confirmed;
        let counted = tables.iter().filter(|(_, (_, known))| is_counted(known));
        let keys = Vec::from_iter(counted.map(|(it, (keys, _))| (&it.source, keys)));
        let counts = SourceTable::count_rows(connection, &keys, MAX_COUNTED_ROWS);
        let mut counts = unless_refused(counts)?.into_iter().flatten();
        let mut looked_for = Vec::new();
        for (&entry, (keys, mut known)) in tables {
            let (source, mut suspicion) = (&entry.source, Suspicion::default());
            // That count is short by deletes that are not committed, so it only says where to look.
            let count = is_counted(&known).then(|| counts.next()).flatten();
            if keys.is_empty() {
                known.is_confirmed &= count >= Some(known.at_least.min(MAX_COUNTED_ROWS as u64));
            } else if count < Some(keys.len() as u64) {
                let keys = Vec::from_iter(keys.iter());
                let found = unless_refused(source.look_up_many(connection, &keys, &[]))?;
                let answers = keys.iter().zip(found.into_iter().flatten());
                let gone = answers.filter(|(_, row)| row.is_none());
                let gone = gone.filter_map(|(&row, _)| Key::of(row, &source.record_key));
                (suspicion.samples).extend(gone.filter_map(|key| known.sample(&key).cloned()));
                suspicion.are_most_gone = 2 * suspicion.samples.len() > keys.len();
            }
            let wanted = (known.needs_reading()).then(|| self.check_of(entry).wanted_rows(entry));
            looked_for.push((entry, known, suspicion, wanted));
        }
        let wanted = Vec::from_iter(looked_for.iter().filter_map(|it| it.3));
        let mut answers = AnyRows::read_together(connection, &wanted)?.into_iter();
        for (entry, mut known, mut suspicion, wanted) in looked_for {
            if let Some(wanted) = wanted {
                let rows = match answers.next().flatten() {
                    None => unless_refused(wanted.read(connection))?,
                    rows => rows,
                };
                if let Some(rows) = rows {
                    self.take_read_rows(entry, (wanted, &rows), &mut known, &mut suspicion);
                }
                state.update(entry.id(), |record| record.known_rows = known);
            }
            if suspicion.shortfall > 0 || !suspicion.samples.is_empty() {
                self.check_of(entry).suspicion = Some(suspicion);
                self.barriers.add(entry.slot);
            }
        }
        Ok(())
    }

    fn take_read_rows(
        &mut self,
        entry: &CapturedTable,
        (wanted, rows): (AnyRows<'_>, &Rows),
        known: &mut KnownRows,
        suspicion: &mut Suspicion,
    ) {
        if rows.len() < wanted.most {
            suspicion.shortfall = known.at_least.saturating_sub(rows.len() as u64);
            suspicion.are_most_gone |= suspicion.shortfall > rows.len() as u64;
        }
        known.is_confirmed = suspicion.shortfall == 0;
        let (now_ns, check) = (self.now_ns(), self.check_of(entry));
        let key = Vec::from_iter(0..wanted.columns.len());
        check.take_rows(&Vec::from_iter(rows.iter()), &key, now_ns, known);
    }

    /// Takes a bound up to which all tables that are not behind have been sent.
    pub(in crate::reader) fn note_reached(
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
            let entry = &tables.entries()[slot];
            let (suspicion, id) = (self.check_of(entry).suspicion.take()?, entry.id());
            let record = state.tables.get(id)?;
            let is_undeleted = |it| record.known_rows.samples.contains(it);
            if suspicion.shortfall == 0 && !suspicion.samples.iter().any(is_undeleted)
                || record.behind.is_some()
                || matches!(record.state.last(), TableState::NotCaptured(_))
            {
                return None;
            }
            // Capture may have missed a few deletes, during the ALTER or before the reinit.
            if (is_routine_repair(record) || record.awaits_reinit_ns.is_some())
                && !suspicion.are_most_gone
            {
                state.update(id, |record| record.known_rows = KnownRows::default());
                self.check_soon(slot);
                return None;
            }
            let detail = "rows have gone without a delete, as after TRUNCATE or LOAD REPLACE";
            Some(Finding::new(id, Reason::Truncated, detail, bound.commit))
        });
        findings.collect()
    }
}

impl TableCheck {
    fn wanted_rows<'t>(&self, entry: &'t CapturedTable) -> AnyRows<'t> {
        AnyRows {
            source: &entry.source,
            columns: match self.can_sample {
                true => &entry.source.record_key,
                false => &[],
            },
            most: match self.can_count {
                true => MAX_COUNTED_ROWS,
                false => KnownRows::MAX_SAMPLES,
            },
        }
    }

    /// Takes rows that have just been read from the table. They have the record key at `key`.
    fn take_rows(&self, rows: &[Row<'_>], key: &[usize], now_ns: i64, known: &mut KnownRows) {
        if self.can_count && rows.len() as u64 > known.at_least {
            // The margin is for the error in the clock's skew.
            (known.at_least, known.counted_ns) = (rows.len() as u64, now_ns + SECOND_NS);
        }
        // Far apart, so that one range of deletes does not take them all. The oldest rows go first.
        let (last, steps) = (rows.len().saturating_sub(1), KnownRows::MAX_SAMPLES - 1);
        let chosen = (0..=steps)
            .rev()
            .filter_map(|step| rows.get(last * step / steps));
        for &row in chosen.filter(|_| self.can_sample) {
            if let Some(key) = Key::of(row, key) {
                known.add_sample(key, now_ns);
            }
        }
    }
}
