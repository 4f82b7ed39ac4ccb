//! Sends what a comparison has found, but for the deletes that are withheld.

use std::collections::VecDeque;
use std::time::Instant;

use db2stream_db2::Connection;
use db2stream_model::{ChangeBatch, Error, Key, Result};
use db2stream_snapshot::Pace;
use db2stream_state::MOST_UNCONFIRMED_DELETES;
use db2stream_verify::{Difference, Differences, Fix};

use super::keys::{KEYS_PER_LOOK_UP, LockWait, Wanted};
use super::{STEP_TIME, Tables};
use crate::channel::Message;
use crate::reader::Reader;

pub(super) struct Sending {
    differences: Differences,
    /// Taken from `differences`, and not sent.
    next: VecDeque<Difference>,
    pace: Pace,
    pub wait: LockWait,
}

impl Sending {
    pub(super) fn new(
        differences: Differences,
        tables: &mut Tables,
        per_second: Option<usize>,
    ) -> Self {
        Self {
            differences,
            next: released_deletes(tables),
            pace: Pace::new(per_second, Instant::now()),
            wait: LockWait::default(),
        }
    }
}

impl Reader {
    /// Returns whether all have been sent.
    pub(super) fn send_differences(
        &mut self,
        connection: &mut Connection,
        sending: &mut Sending,
        tables: &mut Tables,
    ) -> Result<bool> {
        sending.next.retain(|it| tables.contains_key(&it.slot));
        let per_second = self.settings.snapshot.rows_per_second;
        let lot = KEYS_PER_LOOK_UP.min(per_second.unwrap_or(usize::MAX));
        let (started, mut batch) = (Instant::now(), ChangeBatch::default());
        while started.elapsed() < STEP_TIME && sending.wait.remaining().is_zero() {
            if sending.next.len() < lot
                && let Some(difference) = sending.differences.next_difference()?
            {
                sending.next.extend(unless_withheld(difference, tables));
                continue;
            }
            if sending.next.is_empty() {
                return Ok(true);
            }
            let next = sending.next.make_contiguous();
            let fixed = self.fix(connection, &next[..next.len().min(lot)], &mut batch);
            if let Some(done) = sending.wait.unless_locked(fixed)? {
                sending.next.drain(..done);
                self.out.send(&mut batch, Vec::new())?;
                sending.wait.due = Instant::now() + sending.pace.delay(done, Instant::now());
            }
        }
        Ok(false)
    }

    /// Deals with the first of the differences, and returns with how many.
    fn fix(
        &mut self,
        connection: &mut Connection,
        differences: &[Difference],
        batch: &mut ChangeBatch,
    ) -> Result<usize> {
        let Some(first) = differences.first() else {
            return Ok(0);
        };
        if let Fix::Tombstone {
            topic,
            partition,
            key,
            headers,
        } = first.fix.clone()
        {
            let tombstone = Message::Tombstone {
                topic,
                partition,
                key,
                headers,
            };
            self.signals.drop_chunks_of(first.slot);
            return self.out.channel.send(tombstone).map(|()| 1);
        }
        let place = (first.slot, first.target);
        let source = &self.tables.entries()[first.slot].source;
        let row = |key: &Key| key.to_row(&source.table, &source.record_key);
        let keys = Vec::from_iter(differences.iter().map_while(|it| match &it.fix {
            _ if (it.slot, it.target) != place => None,
            Fix::Row(key) => Some((row(key)?, Wanted::Row)),
            Fix::Delete(key) => Some((row(key)?, Wanted::Delete)),
            Fix::Tombstone { .. } => None,
        }));
        if keys.is_empty() {
            let id = &source.table.id;
            let cause = format!("a key of {id} that differs does not suit its columns");
            return Err(Error::permanent(cause, "Report this with the table's DDL.").of_table(id));
        }
        self.look_up_keys(connection, place, &keys, batch)
    }
}

/// The deletes of earlier key ranges that are now to be sent.
fn released_deletes(tables: &mut Tables) -> VecDeque<Difference> {
    let released = (tables.iter_mut()).filter(|(_, it)| it.result.withheld_deletes == 0);
    let deletes = released.flat_map(|(&slot, progress)| {
        let deletes = progress.deletes.drain(..);
        deletes.map(move |(target, key)| Difference {
            slot,
            target,
            fix: Fix::Delete(key),
        })
    });
    deletes.collect()
}

/// A withheld delete goes into its table's progress, as long as the total could be within the limit.
fn unless_withheld(difference: Difference, tables: &mut Tables) -> Option<Difference> {
    let progress = tables.get_mut(&difference.slot)?;
    match (&difference.fix, progress.result.withheld_deletes) {
        (Fix::Row(_), _) | (_, 0) => return Some(difference),
        (Fix::Delete(key), ..=MOST_UNCONFIRMED_DELETES) => {
            progress.deletes.push((difference.target, key.clone()));
        }
        _ => {}
    }
    None
}
