//! Paired CD rows to finished changes: key shifts resolved, large objects and commit times added.

use db2stream_db2::Connection;
use db2stream_model::{Change, ChangeBatch, Lsn, Position, Result, Rows};

use crate::commit_times::CommitTimes;
use crate::key_shifts::{KeyShifts, Shape};
use crate::large_objects;
use crate::pairing::Paired;
use crate::roster::Roster;

/// Where a change lies in the log.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub commit: Lsn,
    pub intent: Lsn,
    pub cd_rows: u8,
}

pub(crate) struct Assembly<'a> {
    roster: &'a Roster,
    start: Position,
    times: CommitTimes<'a>,
    shifts: KeyShifts,
    completed: Rows,
    /// Deletes that were not sent because another row held the key.
    superseded_deletes: u64,
}

impl<'a> Assembly<'a> {
    pub(crate) fn new(roster: &'a Roster, start: Position, times: CommitTimes<'a>) -> Self {
        Self {
            roster,
            start,
            times,
            shifts: KeyShifts::default(),
            completed: Rows::default(),
            superseded_deletes: 0,
        }
    }

    /// Appends the change to the batch, unless it was sent before `start`. Such changes still pass
    /// through, to rebuild which keys their transaction has taken.
    #[inline]
    pub(crate) fn add(
        &mut self,
        connection: &mut Connection,
        paired: Paired<'_>,
        batch: &mut ChangeBatch,
    ) -> Result<Mark> {
        let Paired {
            slot,
            commit,
            intent,
            cd_rows,
            mut operation,
        } = paired;
        let mark = Mark {
            commit,
            intent,
            cd_rows,
        };
        let was_sent = matches!(self.start, Position::AfterChange { commit: at, intent: last } if commit == at && intent <= last);
        let entry = &self.roster.entries[slot];
        let (source, stream) = (&entry.source, entry.stream.as_ref());

        if let Some(image) = stream.and_then(|stream| stream.image.as_deref()) {
            let key = &source.record_key;
            let key_exists =
                |row| Ok(was_sent || !source.look_up(connection, key, row, &[])?.is_empty());
            let Some(resolved) =
                self.shifts
                    .resolve(commit, Shape { slot, key, image }, operation, key_exists)?
            else {
                self.superseded_deletes += u64::from(!was_sent);
                return Ok(mark);
            };
            operation = resolved;
        }
        if was_sent {
            return Ok(mark);
        }
        if let Some(flagged) = stream
            .map(|stream| &stream.change_table.flagged_columns)
            .filter(|flagged| !flagged.is_empty())
        {
            operation = large_objects::complete(
                connection,
                source,
                flagged,
                operation,
                &mut self.completed,
            )?;
        }
        let time_ns = self.times.of(connection, commit)?;
        batch.push(Change {
            table: slot,
            commit,
            intent: Some(intent),
            time_ns,
            operation,
        });
        Ok(mark)
    }

    pub(crate) fn report(self) {
        if self.superseded_deletes > 0 {
            tracing::info!(
                "{} deleted rows got no delete event, because another row holds their key.",
                self.superseded_deletes
            );
        }
    }
}
