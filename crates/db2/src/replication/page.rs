//! Rows of one CD table, as they are held between two statements.

use db2stream_model::{Error, Lsn, Result, Row, Rows, Targets, Value};

use super::Reach;
use crate::Cursor;
use crate::source_table::row_filter::admitted;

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
    /// With this row, and no further than the end of its commit.
    WithinCommit {
        commit: Lsn,
        intent: Lsn,
    },
}

/// What one statement adds to a page.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    pub start: PageStart,
    /// The last position that has been read, if `start` includes it. Rows up to it are passed over,
    /// but a duplicate of it is not.
    pub last: Option<(Lsn, Lsn)>,
    pub limit: PageLimit,
}

/// A read ends at whichever limit comes first, but has room for two rows of any size.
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
    /// Each row is the source row, perhaps its before images, and under a row filter the verdicts on
    /// the new and the old values.
    rows: Rows,
    heads: Vec<(Lsn, Lsn, CdOperation)>,
    form: RowForm,
    /// Whether a limit ended the last read, so that more rows may follow in its range.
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
    pub fn len(&self) -> usize {
        self.heads.len()
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn byte_size(&self) -> usize {
        self.rows.byte_size() + size_of_val(self.heads.as_slice())
    }

    pub fn remove_first(&mut self, count: usize) {
        self.heads.drain(..count.min(self.len()));
        self.rows.remove_first(count);
    }

    pub(super) fn truncate(&mut self, count: usize) {
        self.heads.truncate(count);
        self.rows.truncate(count);
    }

    /// Removes the rows that have the last position, and returns that.
    pub(super) fn drop_last_position(&mut self) -> Option<(Lsn, Lsn)> {
        let last = self.position(self.len().checked_sub(1)?)?;
        while self.heads.pop_if(|head| (head.0, head.1) == last).is_some() {}
        self.rows.truncate(self.heads.len());
        Some(last)
    }

    /// How many rows at the end belong to this commit.
    pub fn last_rows_of(&self, commit: Lsn) -> usize {
        self.heads
            .iter()
            .rev()
            .take_while(|head| head.0 == commit)
            .count()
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
        let before = || row.cells(width, width);
        Some(CdRow {
            commit,
            intent,
            operation,
            values: row.cells(0, width),
            before: self.form.has_images.then(before),
            reach: self.form.unsure.map_or(Reach::ALL, |unsure| Reach {
                after: admitted(row.get(row.width() - 2)),
                before: admitted(row.get(row.width() - 1)),
                unsure,
            }),
        })
    }
}

/// Appends one CD table's rows of a result to its page.
pub(super) struct Appender<'a> {
    page: &'a mut Page,
    /// The result columns of the three control cells, and then those of a page's row.
    layout: &'a [Option<usize>],
    passed_up_to: Option<(Lsn, Lsn)>,
    rows_left: usize,
    /// The rows and the bytes that the page has when it is full.
    full_at: (usize, usize),
    previous: Option<(Lsn, Lsn)>,
    pub is_full: bool,
    pub is_ordered: bool,
}

impl<'a> Appender<'a> {
    pub(super) fn new(
        page: &'a mut Page,
        (layout, form): (&'a [Option<usize>], RowForm),
        last: Option<(Lsn, Lsn)>,
        limit: PageLimit,
    ) -> Self {
        page.form = form;
        Self {
            layout,
            passed_up_to: last,
            rows_left: limit.rows,
            full_at: (page.len() + 2, page.byte_size().saturating_add(limit.bytes)),
            previous: None,
            is_full: false,
            is_ordered: true,
            page,
        }
    }

    /// Takes the cursor's current row, unless it has been read before or the page is full.
    #[inline]
    pub(super) fn take(&mut self, cursor: &Cursor<'_>) -> Result<()> {
        let (control, cells) = self.layout.split_at(CONTROL_COLUMNS.len());
        let head = head(cursor, control)?;
        let position = (head.0, head.1);
        self.is_ordered &= self.previous.replace(position) < Some(position);
        self.rows_left = self.rows_left.saturating_sub(1);
        if let Some(last) = self.passed_up_to.take()
            && position.0 == last.0
            && position.1 <= last.1
        {
            self.passed_up_to = Some(last).filter(|_| position != last);
        } else if !self.is_full {
            cursor.copy_row(cells, &mut self.page.rows)?;
            self.page.heads.push(head);
            self.is_full =
                self.page.len() >= self.full_at.0 && self.page.byte_size() >= self.full_at.1;
        }
        Ok(())
    }

    /// Takes a result that has the rows of this table alone.
    pub(super) fn take_all(mut self, mut cursor: Cursor<'_>) -> Result<()> {
        while !self.is_full && cursor.advance()? {
            self.take(&cursor)?;
        }
        self.finish();
        Ok(())
    }

    pub(super) fn finish(self) {
        self.page.is_cut = self.is_full || self.rows_left == 0;
        self.page.rows.trim();
        self.page
            .heads
            .shrink_to(self.page.len() + self.page.len() / 2);
    }
}

#[inline]
fn head(cursor: &Cursor<'_>, control: &[Option<usize>]) -> Result<(Lsn, Lsn, CdOperation)> {
    let position = |value| match value {
        Value::Bytes(bytes) => Lsn::from_bytes(bytes),
        _ => None,
    };
    let operation = match cursor.value(control[2])? {
        Value::Text(b"I") => Some(CdOperation::Insert),
        Value::Text(b"U") => Some(CdOperation::Update),
        Value::Text(b"D") => Some(CdOperation::Delete),
        _ => None,
    };
    let commit = position(cursor.value(control[0])?);
    match (commit, position(cursor.value(control[1])?), operation) {
        (Some(commit), Some(intent), Some(operation)) => Ok((commit, intent, operation)),
        _ => Err(Error::permanent(
            format!(
                "a row of commit {} has no COMMITSEQ and INTENTSEQ of 1 to 16 bytes, or an operation other than I, U or D",
                commit.unwrap_or(Lsn::ZERO)
            ),
            "Only Capture may write to a CD table. Correct or delete the row.",
        )),
    }
}
