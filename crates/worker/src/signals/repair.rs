//! Sends the present state of the keys that a `repair-keys` signal names: the row, or a delete.
//!
//! A row is read between polls and sent at once, so it is no older than any change before it, and
//! each later change of its key follows it. As with a snapshot, Capture has caught up first.

use db2stream_capture::Capture;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{
    Change, ChangeBatch, Error, Key, Lsn, Operation, RepairRequest, Result, SnapshotMarker,
    Targets, now_ns,
};

use super::Signals;
use crate::link::Upstream;

/// Changes wait for at most this many look-ups.
const KEYS_PER_STEP: usize = 256;

/// Where the records of a repair go.
struct Subject {
    slot: usize,
    /// With the target's row filter.
    source: SourceTable,
    target: usize,
    commit: Lsn,
}

impl Signals {
    pub(super) fn due_repair(&self) -> Option<&RepairRequest> {
        let next = self.agenda.progress.repairs.first();
        next.filter(|next| !self.held.holds(&next.id))
    }

    /// Does one step of the repair that is next.
    pub(crate) fn repair_keys(
        &mut self,
        connection: &mut Connection,
        capture: &Capture,
        upstream: &mut Upstream,
    ) -> Result<()> {
        let Some(request) = self.due_repair() else {
            return Ok(());
        };
        let (id, mut batch) = (request.id.clone(), ChangeBatch::default());
        let done = match self.subject(request, capture) {
            Ok(subject) => subject.read(connection, request, &mut batch)?,
            Err(flaw) => {
                tracing::warn!("The repair for signal {id:?} is given up: {flaw}.");
                request.keys.len()
            }
        };
        // A chunk that waits for its watermark may hold an older row.
        if !batch.is_empty() {
            self.drop_chunk();
        }
        let progress = &mut self.agenda.progress;
        progress.repairs[0].keys.drain(..done);
        if progress.repairs[0].keys.is_empty() {
            tracing::info!("The repair for signal {id:?} has ended.");
            progress.repairs.remove(0);
            progress.last_repair = Some(id);
        }
        // With a checkpoint, a transaction that a delete has opened gets its END.
        self.deliver(&mut batch, Some(capture.checkpoint().clone()), upstream)?;
        if self.agenda.progress.repairs.is_empty() {
            upstream.flush()?;
        }
        Ok(())
    }

    fn subject(&self, request: &RepairRequest, capture: &Capture) -> Result<Subject, String> {
        let slot = match &self.names.expand(&request.table)?[..] {
            [only] if self.names.is_parked(only) => return Err(format!("{only} is in quarantine")),
            [only] => self.names.slot(only),
            _ => None,
        };
        let (slot, source) = (slot.and_then(|slot| capture.tables().nth(slot)))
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
        Ok(Subject {
            slot,
            source: source.for_target(target),
            target,
            commit: capture.position().commit(),
        })
    }
}

impl Subject {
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
        let marker = SnapshotMarker::Incremental;
        batch.push(Change {
            table: self.slot,
            commit: self.commit,
            intent: None,
            time_ns: now_ns(),
            operation: match found.iter().next() {
                Some(after) => Operation::Read { after, marker },
                None => Operation::Delete { before: key.row(0) },
            },
            targets: Targets(1 << self.target),
            unit_of_work: None,
        });
        Ok(())
    }
}
