//! A sign that a topic may differ from its table.

use std::sync::Arc;

use db2stream_model::{Lsn, TableId};
use db2stream_state::{Cause, Checkpoint, Event, Reason, Response, TableState};

use crate::catalog::CapturedTables;

/// It is found again at every check and every start, until it is [applied](Self::apply).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub table: TableId,
    pub cause: Cause,
    /// Capture records the table again, and `cause` is why it did not.
    pub is_resumption: bool,
    /// Only another table's gap shows it, so it is not found again once that is applied.
    pub is_inferred: bool,
    /// How far the CD table may have lost rows, beyond what the control tables tell.
    pub(super) emptied_to: Option<Lsn>,
}

impl Finding {
    pub fn new(table: &TableId, reason: Reason, detail: impl Into<Arc<str>>, after: Lsn) -> Self {
        Self {
            table: table.clone(),
            cause: Cause::new(reason, detail, after),
            is_resumption: false,
            is_inferred: false,
            emptied_to: None,
        }
    }

    /// Whether [inferred](Self::is_inferred) findings may rest on it. It must not be stored before them.
    pub fn shows_pruning(&self) -> bool {
        self.cause.reason == Reason::Pruned && !self.is_inferred
    }

    /// Records the response, and takes what was found as known, so that a further gap is noticed.
    pub fn apply(
        &self,
        response: Response,
        up_to: Lsn,
        tables: &CapturedTables,
        checkpoint: &mut Checkpoint,
    ) {
        let (id, control) = (&self.table, &tables.control);
        checkpoint.update(id, |record| {
            // A command may have found the interruption itself, in a copy of the record.
            let is_interrupted = matches!(record.state.last(), TableState::NotCaptured(_));
            let cause = match record.state.last() {
                // The operator's request also answers what is found when the table resumes.
                TableState::Repairing(pending)
                    if self.is_inferred
                        && record.state.is_quarantined()
                        && pending.cause.reason == Reason::Requested =>
                {
                    &pending.cause
                }
                _ => &self.cause,
            };
            record.apply(match self.is_resumption && is_interrupted {
                true => Event::CaptureResumed(response, up_to),
                false => Event::Found(cause.clone(), response, up_to),
            });
            match (self.cause.reason, tables.get(id)) {
                (
                    Reason::KeyChanged | Reason::KeySchemaChanged | Reason::KeyDropped,
                    Some(entry),
                ) => {
                    record.key = Some(Arc::clone(&entry.key));
                }
                (Reason::ColumnReplaced, Some(entry)) => {
                    record.columns = Arc::clone(&entry.columns)
                }
                (Reason::KeyAdded, _) => record.key_since_ns = None,
                // Nothing else of the table may have been checked.
                _ if self.is_inferred => {
                    record.floor = record.floor.max(control.prune_points.of(id));
                    record.last_row = None;
                }
                (Reason::Dropped, _) => record.floor = Some(up_to),
                (reason, _)
                    if self.is_resumption
                        || self.emptied_to.is_some()
                        || reason.is_loss()
                        || reason == Reason::NotCaptured =>
                {
                    let registration = control.registrations.get(id);
                    record.change_table_created =
                        registration.and_then(|it| it.change_table_created);
                    // A floor from before a restore is from a log that no longer exists.
                    let earlier = record.floor.filter(|_| reason != Reason::Restored);
                    record.floor = control.floor(id).max(self.emptied_to).max(earlier);
                    // The last row may be among what was lost.
                    record.last_row = None;
                }
                _ => {}
            }
        });
    }
}
