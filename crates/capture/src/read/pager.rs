//! One CD table in a window: the rows that are in memory, and where its next page begins.

use std::sync::Arc;

use db2stream_db2::replication::{Bound, ChangeTable, Page, PageLimit, PageRequest, PageStart};
use db2stream_model::Lsn;

pub(super) struct Pager {
    pub slot: usize,
    pub table: Arc<ChangeTable>,
    pub page: Page,
    /// The index of its next row in `page`.
    pub next: usize,
    /// The commit of the row before that.
    passed_commit: Option<u128>,
    /// The number of the batch that has its first row.
    pub first_batch: Option<usize>,
    unread: Unread,
    /// Whether rows have been dropped to save memory, and must be read again.
    pub is_evicted: bool,
    /// The bytes of all its pages so far.
    pub read_bytes: usize,
    pub row_bytes: Option<usize>,
}

#[derive(Clone, Copy)]
enum Unread {
    From(PageStart),
    /// A limit has cut the page after this row. The number is that of its commit's rows so far.
    Behind((Lsn, Lsn), Option<usize>),
    Nothing,
}

impl Pager {
    pub(super) fn new(slot: usize, table: Arc<ChangeTable>, start: PageStart) -> Self {
        Self {
            slot,
            table,
            page: Page::default(),
            next: 0,
            passed_commit: None,
            first_batch: None,
            unread: Unread::From(start),
            is_evicted: false,
            read_bytes: 0,
            row_bytes: None,
        }
    }

    /// The position of the next row, if that is in memory.
    #[inline]
    pub(super) fn head(&self) -> Option<(Lsn, Lsn)> {
        self.page.position(self.next)
    }

    pub(super) fn rows_left(&self) -> usize {
        self.page.len() - self.next
    }

    #[inline]
    pub(super) fn pass_row(&mut self, commit: u128, batch: usize) {
        self.first_batch.get_or_insert(batch);
        self.next += 1;
        self.passed_commit = Some(commit);
    }

    /// `None` once all rows up to the bound have been read.
    pub(super) fn request(&self, limit: PageLimit) -> Option<PageRequest> {
        let (start, last) = match self.unread {
            Unread::Nothing => return None,
            Unread::From(start) => (start, None),
            // One statement then does for the rest of this commit and for those behind it.
            Unread::Behind(last, Some(rows)) if rows <= (limit.rows / 4).min(256) => {
                (PageStart::AtCommit(last.0), Some(last))
            }
            Unread::Behind(last @ (commit, intent), _) => {
                (PageStart::WithinCommit { commit, intent }, Some(last))
            }
        };
        Some(PageRequest { start, last, limit })
    }

    /// Lends the rows that are left, so that more can be appended.
    pub(super) fn take_page(&mut self) -> Page {
        self.page.remove_first(std::mem::take(&mut self.next));
        std::mem::take(&mut self.page)
    }

    /// Notes what `request` has appended to the page.
    pub(super) fn note_read(&mut self, request: PageRequest, bound: Bound) {
        let page = &self.page;
        self.row_bytes = page.byte_size().checked_div(page.len()).or(self.row_bytes);
        let last = page.len().checked_sub(1).and_then(|at| page.position(at));
        let within = match request.start {
            PageStart::WithinCommit { commit, .. } => Some(commit),
            _ => None,
        };
        self.unread = match (last.or(request.last), within) {
            (Some(last), _) if page.is_cut => {
                let is_new = within.is_none() && request.last.is_none_or(|it| it.0 != last.0);
                let rows = (is_new && !self.table.is_view).then(|| page.last_rows_of(last.0));
                Unread::Behind(last, rows)
            }
            // The rows that a view had at the place of the cut have vanished since.
            (None, _) if page.is_cut => Unread::From(request.start),
            (_, Some(commit)) if commit < bound.commit => {
                Unread::From(PageStart::AfterCommit(commit))
            }
            _ => Unread::Nothing,
        };
    }

    /// Drops the page. In a view, the next row must be the first of its position.
    pub(super) fn evict(&mut self) {
        if let Some((commit, intent)) = self.head() {
            self.is_evicted = true;
            self.unread = Unread::From(match self.passed_commit == Some(commit.value()) {
                true => PageStart::WithinCommit { commit, intent },
                false => PageStart::AtCommit(commit),
            });
        }
        (self.page, self.next) = (Page::default(), 0);
    }
}
