//! Takes known rows from a table, looks for them again, and decides whether they were deleted.

use db2stream_capture::{CapturedTable, CapturedTables, Finding};
use db2stream_db2::replication::Bound;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{ChangeBatch, Key, Operation, Result, Row};
use db2stream_state::{Checkpoint, KnownRows, Reason, SampleKey, TableState};

use super::{SECOND_NS, UnloggedChecks, Watch, sample_rows, unless_refused};
use crate::reader::repair::is_for_alter;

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
        if (state.tables.get(entry.id())).is_some_and(|it| !it.known_rows.is_confirmed) {
            let rows = Vec::from_iter(batch.iter().filter_map(|it| match it.operation {
                Operation::Read { after, .. } => Some(after),
                _ => None,
            }));
            let (now_ns, watch) = (self.now_ns(), self.watch(entry));
            state.update(entry.id(), |record| {
                let known = &mut record.known_rows;
                // These are only some of the rows, so they confirm no number from before.
                let is_confirmed = !rows.is_empty() && known.at_least == 0;
                watch.take_rows(entry, &rows, now_ns, known);
                known.is_confirmed = is_confirmed;
            });
        }
    }

    /// Drops the evidence that the settings do not allow for. Returns whether there is anything to look for.
    pub(super) fn prepare_check(&mut self, entry: &CapturedTable, state: &mut Checkpoint) -> bool {
        let watch = self.watch(entry);
        if (state.tables.get(entry.id())).is_none_or(|it| it.behind.is_some()) {
            return false;
        }
        let mut has_work = watch.can_sample || watch.can_count;
        state.update(entry.id(), |record| {
            let known = &mut record.known_rows;
            if !watch.can_sample && !known.samples.is_empty() {
                *known = KnownRows::default();
            }
            if !watch.can_count {
                known.at_least = 0;
            }
            has_work &= known.needs_reading() || !known.samples.is_empty();
        });
        has_work && entry.is_capturing() && watch.suspicion.is_none()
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
        let keys = tables.iter().map(|(it, (keys, _))| (&it.source, keys));
        let keys = Vec::from_iter(keys.filter(|(_, keys)| !keys.is_empty()));
        let exist = unless_refused(SourceTable::keys_exist(connection, &keys))?;
        let mut exist = exist.into_iter().flatten();
        for (entry, (keys, mut known)) in tables {
            let (source, mut suspicion) = (&entry.source, Suspicion::default());
            // The first look sees deletes that are not committed.
            if !keys.is_empty() && exist.next() != Some(true) {
                let keys = Vec::from_iter(keys.iter());
                let found = unless_refused(source.look_up_many(connection, &keys, &[]))?;
                let answers = keys.iter().zip(found.into_iter().flatten());
                let gone = answers.filter(|(_, row)| row.is_none());
                let gone = gone.filter_map(|(&row, _)| Key::of(row, &source.record_key));
                (suspicion.samples).extend(gone.filter_map(|key| known.sample(&key).cloned()));
                suspicion.are_most_gone = 2 * suspicion.samples.len() > keys.len();
            }
            if known.needs_reading() {
                self.read_rows(connection, entry, &mut known, &mut suspicion)?;
                state.update(entry.id(), |record| record.known_rows = known);
            }
            if suspicion.shortfall > 0 || !suspicion.samples.is_empty() {
                self.watch(entry).suspicion = Some(suspicion);
                self.barriers.add(entry.slot);
            }
        }
        Ok(())
    }

    fn read_rows(
        &mut self,
        connection: &mut Connection,
        entry: &CapturedTable,
        known: &mut KnownRows,
        suspicion: &mut Suspicion,
    ) -> Result<()> {
        let (source, watch) = (&entry.source, self.watch(entry));
        let columns = match watch.can_sample {
            true => &source.record_key[..],
            false => &[],
        };
        let most = match watch.can_count {
            true => MAX_COUNTED_ROWS,
            false => KnownRows::MAX_SAMPLES,
        };
        let Some(rows) = unless_refused(source.any_rows(connection, columns, most))? else {
            return Ok(());
        };
        if rows.len() < most {
            suspicion.shortfall = known.at_least.saturating_sub(rows.len() as u64);
            suspicion.are_most_gone |= suspicion.shortfall > rows.len() as u64;
        }
        known.is_confirmed = suspicion.shortfall == 0;
        let (now_ns, watch) = (self.now_ns(), self.watch(entry));
        watch.take_rows(entry, &Vec::from_iter(rows.iter()), now_ns, known);
        Ok(())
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
            let (suspicion, id) = (self.watch(entry).suspicion.take()?, entry.id());
            let record = state.tables.get(id)?;
            let is_undeleted = |it| record.known_rows.samples.contains(it);
            if suspicion.shortfall == 0 && !suspicion.samples.iter().any(is_undeleted)
                || record.behind.is_some()
                || matches!(record.state.last(), TableState::NotCaptured(_))
            {
                return None;
            }
            // Capture may have been stopped for the ALTER, and have missed a few deletes.
            if is_for_alter(record) && !suspicion.are_most_gone {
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

impl Watch {
    /// Takes rows that have just been read from the table.
    fn take_rows(
        &self,
        entry: &CapturedTable,
        rows: &[Row<'_>],
        now_ns: i64,
        known: &mut KnownRows,
    ) {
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
            if let Some(key) = Key::of(row, &entry.source.record_key) {
                known.add_sample(key, now_ns);
            }
        }
    }
}
