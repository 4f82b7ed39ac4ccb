//! Sends the present state of the keys that a `repair-keys` signal names: the row, or a delete.
//!
//! A row is read between polls and sent at once, so it is no older than any change before it, and
//! each later change of its key follows it. As with a snapshot, Capture has caught up first.

use db2stream_capture::CapturedTables;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{
    Change, ChangeBatch, Error, Key, Lsn, Operation, Result, Row, SnapshotMarker, Targets, now_ns,
};
use db2stream_state::RepairRequest;

use super::Signals;
use crate::checkpointer::Checkpointer;

/// Changes wait for at most this many look-ups.
const KEYS_PER_STEP: usize = 256;

/// Where the records of a repair go.
struct RepairedTable {
    slot: usize,
    /// With the target's row filter.
    source: SourceTable,
    target: usize,
    commit: Lsn,
}

impl Signals {
    pub(super) fn due_repair(&self) -> Option<&RepairRequest> {
        let next = self.queue.progress.repairs.first();
        next.filter(|next| !self.barriers.holds(&next.id))
    }

    /// Does one step of the repair that is next.
    pub(crate) fn repair_keys(
        &mut self,
        connection: &mut Connection,
        tables: &CapturedTables,
        out: &mut Checkpointer,
    ) -> Result<()> {
        let Some(request) = self.due_repair() else {
            return Ok(());
        };
        let (id, mut batch) = (request.id.clone(), ChangeBatch::default());
        let done = match self.repaired_table(request, tables, out.position().commit()) {
            Ok(subject) => subject.read(connection, request, &mut batch)?,
            Err(problem) => {
                tracing::warn!("The repair for signal {id:?} is given up: {problem}.");
                request.keys.len()
            }
        };
        // A chunk that waits for its watermark may hold an older row.
        if !batch.is_empty() {
            self.drop_chunk();
        }
        let progress = &mut self.queue.progress;
        progress.repairs[0].keys.drain(..done);
        if progress.repairs[0].keys.is_empty() {
            tracing::info!("The repair for signal {id:?} has ended.");
            progress.repairs.remove(0);
            progress.last_repair = Some(id);
        }
        self.send(&mut batch, out)?;
        if self.queue.progress.repairs.is_empty() {
            out.flush()?;
        }
        Ok(())
    }

    fn repaired_table(
        &self,
        request: &RepairRequest,
        tables: &CapturedTables,
        commit: Lsn,
    ) -> Result<RepairedTable, String> {
        let slot = match &self.names.expand(&request.table)?[..] {
            [only] if self.names.is_quarantined(only) => {
                return Err(format!("{only} is in quarantine"));
            }
            [only] => self.names.slot(only),
            _ => None,
        };
        let (slot, source) =
            (slot.and_then(|slot| tables.sources().find(|(at, _)| *at == slot)))
                .ok_or_else(|| format!("{:?} does not name one captured table", request.table))?;
        let id = &source.table.id;
        if source.record_key.is_empty() {
            return Err(format!("{id} has no key"));
        }
        let mut targets = self.connector.routing.targets.iter();
        let target = match &request.target {
            None => 0,
            Some(name) => (targets.position(|target| target.name == *name))
                .map(|further| further + 1)
                .ok_or_else(|| format!("no target is named {name:?}"))?,
        };
        Ok(RepairedTable {
            slot,
            source: source.for_target(target),
            target,
            commit,
        })
    }
}

impl RepairedTable {
    /// Returns how many of the request's keys are dealt with.
    fn read(
        &self,
        connection: &mut Connection,
        request: &RepairRequest,
        batch: &mut ChangeBatch,
    ) -> Result<usize> {
        let (mut done, mut failures) = (0, Vec::new());
        for key in request.keys.iter().take(KEYS_PER_STEP) {
            match self.read_key(connection, key, batch) {
                Err(error) if error.is_permanent() => {
                    failures.push(error.context(format_args!("key {key:?}")));
                }
                outcome => outcome?,
            }
            done += 1;
            if batch.is_full(KEYS_PER_STEP) {
                break;
            }
        }
        if let Some(first) = failures.first() {
            let (id, count) = (&request.id, failures.len());
            tracing::warn!(
                "The repair for signal {id:?} leaves out {count} keys. The first is {first}"
            );
        }
        Ok(done)
    }

    fn read_key(
        &self,
        connection: &mut Connection,
        key: &str,
        batch: &mut ChangeBatch,
    ) -> Result<()> {
        let SourceTable {
            table,
            record_key,
            read_columns,
            ..
        } = &self.source;
        let key = Key::parse(key).and_then(|key| key.to_row(table, record_key));
        let key = key.ok_or_else(|| {
            Error::permanent(
                format!("it is not a key of {}", table.id),
                "Give each column of the record key a value of its type.",
            )
        })?;
        let found = (self.source).look_up(connection, record_key, key.row(0), read_columns)?;
        let (place, found) = ((self.slot, self.target), found.iter().next());
        batch.push(repair_change(place, self.commit, key.row(0), found));
        Ok(())
    }
}

/// The row that was found for a key, or else its delete, for one slot and target.
pub(crate) fn repair_change<'r>(
    (slot, target): (usize, usize),
    commit: Lsn,
    key: Row<'r>,
    found: Option<Row<'r>>,
) -> Change<Row<'r>> {
    let marker = SnapshotMarker::Incremental;
    Change {
        table: slot,
        commit,
        intent: None,
        time_ns: now_ns(),
        operation: match found {
            Some(after) => Operation::Read { after, marker },
            None => Operation::Delete { before: key },
        },
        targets: Targets::only(target),
        unit_of_work: None,
    }
}
