//! Rows of one CD table, as they are held between two statements.

use db2stream_model::{Error, Lsn, Result, Row, Rows, Targets, Value};

use super::Reach;
use crate::Cursor;
use crate::source_table::row_filter::admitted;
use crate::sql::position;

pub(super) const CONTROL_COLUMNS: [&str; 3] = [
    "IBMSNAP_COMMITSEQ",
    "IBMSNAP_INTENTSEQ",
    "IBMSNAP_OPERATION",
];

/// Where a page begins. Each form is one range of the CD table's index, so a page deep inside a
/// huge transaction costs no more than the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageStart {
    /// With the first row of this commit, or of the next that there is.
    AtCommit(Lsn),
    AfterCommit(Lsn),
    /// With this row, and no further than the end of its commit. In a CD view, behind this position.
    WithinCommit {
        commit: Lsn,
        intent: Lsn,
    },
}

/// A page ends at whichever limit comes first, but has room for two rows of any size.
#[derive(Clone, Copy, Debug)]
pub struct PageLimit {
    pub rows: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CdOperation {
    Insert,
    Update,
    Delete,
}

/// One row of a CD table.
#[derive(Clone, Copy, Debug)]
pub struct CdRow<'a> {
    pub commit: Lsn,
    pub intent: Lsn,
    pub operation: CdOperation,
    /// The source row: its new values, or for a delete its last ones.
    pub values: Row<'a>,
    /// The before images, where the registration keeps any.
    pub before: Option<Row<'a>>,
    /// For an I or a D row, `after` is about `values` and the rest means nothing.
    pub reach: Reach,
}

/// Consecutive rows of one CD table.
#[derive(Debug, Default)]
pub struct Page {
    /// Each row is the three control cells, the source row, perhaps its before images, and under a
    /// row filter the verdicts on the new and the old values.
    rows: Rows,
    heads: Vec<(Lsn, Lsn, CdOperation)>,
    form: RowForm,
    /// Whether a limit ended the page, so that more rows may follow in its range.
    pub is_cut: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RowForm {
    pub source_width: usize,
    pub has_images: bool,
    /// Under a row filter, the targets for which a U row's old values cannot be judged.
    pub unsure: Option<Targets>,
}

impl Page {
    pub(super) fn clear(&mut self, form: RowForm) {
        self.rows.clear();
        self.heads.clear();
        self.form = form;
    }

    pub(super) fn len(&self) -> usize {
        self.heads.len()
    }

    /// `None` for an empty page.
    pub fn mean_row_bytes(&self) -> Option<usize> {
        self.rows.byte_size().checked_div(self.len())
    }

    /// Takes the cursor's rows, and returns whether it stopped at the limit, from the second row on.
    pub(super) fn append(&mut self, cursor: &mut Cursor<'_>, most_bytes: usize) -> Result<bool> {
        while cursor.read_row(&mut self.rows)? {
            self.heads.push(head(self.rows.row(self.heads.len()))?);
            if self.heads.len() >= 2 && self.rows.byte_size() >= most_bytes {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Removes the rows that have the last position, and returns that.
    pub(super) fn drop_last_position(&mut self) -> Option<(Lsn, Lsn)> {
        let last = self.position(self.len().checked_sub(1)?)?;
        while self.heads.pop_if(|head| (head.0, head.1) == last).is_some() {}
        self.rows.truncate(self.heads.len());
        Some(last)
    }

    /// Whether reading the last commit's rows once more would cost less than a statement.
    pub fn has_short_last_commit(&self) -> bool {
        let Some(&(last, ..)) = self.heads.last() else {
            return false;
        };
        let rows = self.heads.iter().rev().take_while(|head| head.0 == last);
        rows.count() <= (self.len() / 4).min(256)
    }

    /// How many rows lead up to the first one at this position, and include it.
    pub fn rows_up_to(&self, position: (Lsn, Lsn)) -> usize {
        let earlier = |head: &&(Lsn, Lsn, _)| head.0 == position.0 && head.1 < position.1;
        let before = self.heads.iter().take_while(earlier).count();
        before + usize::from(self.position(before) == Some(position))
    }

    /// The COMMITSEQ and INTENTSEQ of a row.
    #[inline]
    pub fn position(&self, index: usize) -> Option<(Lsn, Lsn)> {
        self.heads
            .get(index)
            .map(|&(commit, intent, _)| (commit, intent))
    }

    #[inline]
    pub fn row(&self, index: usize) -> Option<CdRow<'_>> {
        let &(commit, intent, operation) = self.heads.get(index)?;
        let (row, width) = (self.rows.row(index), self.form.source_width);
        let before = || row.cells(CONTROL_COLUMNS.len() + width, width);
        Some(CdRow {
            commit,
            intent,
            operation,
            values: row.cells(CONTROL_COLUMNS.len(), width),
            before: self.form.has_images.then(before),
            reach: self.form.unsure.map_or(Reach::ALL, |unsure| Reach {
                after: admitted(row.get(row.width() - 2)),
                before: admitted(row.get(row.width() - 1)),
                unsure,
            }),
        })
    }
}

#[inline]
fn head(row: Row<'_>) -> Result<(Lsn, Lsn, CdOperation)> {
    let operation = match row.get(2) {
        Value::Text(b"I") => Some(CdOperation::Insert),
        Value::Text(b"U") => Some(CdOperation::Update),
        Value::Text(b"D") => Some(CdOperation::Delete),
        _ => None,
    };
    match (position(row, 0)?, position(row, 1)?, operation) {
        (Some(commit), Some(intent), Some(operation)) => Ok((commit, intent, operation)),
        (commit, ..) => Err(Error::permanent(
            format!(
                "a row of commit {} has no INTENTSEQ, or an operation other than I, U or D",
                commit.unwrap_or(Lsn::ZERO)
            ),
            "Only Capture may write to a CD table. Correct or delete the row.",
        )),
    }
}
