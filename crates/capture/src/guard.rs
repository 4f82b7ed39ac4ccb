//! What stands between changes that were read and the checkpoint that covers them.

use std::sync::Arc;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_model::{ChangeBatch, ChangeSink, Checkpoint, Error, Offset, Result};

use crate::evidence::{Evidence, EvidenceReader};
use crate::roster::Roster;
use crate::watch::{OnGap, Watch};

pub(crate) struct Guard {
    /// The last checkpoint that was handed on.
    pub checkpoint: Checkpoint,
    pub watch: Watch,
    pub evidence: Arc<Evidence>,
    /// Whether a check has failed, as opposed to a statement.
    pub has_stopped: bool,
    pub reader: EvidenceReader,
}

impl Guard {
    pub(crate) fn new(checkpoint: Checkpoint, on_gap: OnGap) -> Self {
        Self {
            watch: Watch {
                memories: checkpoint.tables.clone(),
                on_gap,
                holds: Vec::new(),
                gaps_found: 0,
                begins_at_head: false,
            },
            checkpoint,
            evidence: Arc::default(),
            has_stopped: false,
            reader: EvidenceReader::default(),
        }
    }

    pub(crate) fn gather_evidence(
        &mut self,
        connection: &mut Connection,
        control: &Control,
    ) -> Result<()> {
        self.evidence = Arc::new(self.reader.read(connection, control)?);
        Ok(())
    }

    /// Checks the evidence at hand against the last checkpoint.
    pub(crate) fn check(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        roster: &Roster,
        bound: Bound,
        is_due: impl Fn(usize) -> bool,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        let offset = self.checkpoint.offset.clone();
        let gaps = self.watch.find_gaps(
            connection,
            (roster, &self.evidence),
            (offset.position, bound),
            is_due,
            |connection| self.reader.read(connection, control),
        )?;
        let settled = self.judge(|watch, _| watch.settle(&gaps, offset.position, bound));
        if settled.is_err() {
            self.hand_on(&mut ChangeBatch::default(), offset, outlet)?;
        }
        settled
    }

    /// Runs a step that asks Db2 nothing, so that its error is final and no later one replaces it.
    pub(crate) fn judge(
        &mut self,
        verdict: impl FnOnce(&mut Watch, &Evidence) -> Result<()>,
    ) -> Result<()> {
        verdict(&mut self.watch, &self.evidence).inspect_err(|_| self.has_stopped = true)
    }

    /// Pruning can run while pages are read, and the driver can reconnect to another server.
    pub(crate) fn check_again(
        &mut self,
        connection: &mut Connection,
        control: &Control,
        roster: &Roster,
        bound: Bound,
        queried: &[usize],
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        self.gather_evidence(connection, control)?;
        if control
            .bound(connection)?
            .is_none_or(|now| now.commit < bound.commit)
        {
            return Err(Error::transient(
                format!(
                    "Capture's position fell back from {} while changes were read",
                    bound.commit
                ),
                "Check whether Db2 failed over. The rows are read again from the server that answers now.",
            ));
        }
        self.check(
            connection,
            control,
            roster,
            bound,
            |slot| queried.binary_search(&slot).is_ok(),
            outlet,
        )
    }

    /// Delivers the batch with a checkpoint at `offset`, unless there is nothing new in either.
    pub(crate) fn hand_on(
        &mut self,
        batch: &mut ChangeBatch,
        offset: Offset,
        outlet: &mut impl ChangeSink,
    ) -> Result<()> {
        let remembers_more = !Arc::ptr_eq(&self.checkpoint.tables, &self.watch.memories);
        if !batch.is_empty() || offset != self.checkpoint.offset || remembers_more {
            let checkpoint = Checkpoint {
                offset,
                tables: self.watch.memories.clone(),
            };
            outlet.deliver(batch, Some(checkpoint.clone()))?;
            self.checkpoint = checkpoint;
        }
        Ok(())
    }
}
