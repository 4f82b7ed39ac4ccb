//! Pages of many CD tables, merged into log order.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use db2stream_db2::Connection;
use db2stream_db2::replication::{
    Bound, CdRow, ChangeTable, Page, PageLimit, PageRequest, PageStart,
};
use db2stream_model::{Error, Lsn, Position, Result};

use super::page_budget::PageBudget;
use super::pager::Pager;
use super::paired::Later;
use super::unions::{LEAST_WANTED_TABLES, Union, Unions};
use crate::catalog::CapturedTables;

/// The most rows of one table in a union. A table that has more to read is paged alone.
const UNION_ROWS: usize = 128;

/// The rows of some CD tables between a position and a bound.
pub(crate) struct Merge {
    pagers: Vec<Pager>,
    /// Each unfinished pager's next COMMITSEQ and INTENTSEQ, and its index. Between two calls, the
    /// first has that row in memory.
    heads: BinaryHeap<Reverse<(u128, u128, usize)>>,
    bound: Bound,
    budget: PageBudget,
    /// By slot, for the tables in a union: that, and their pager's index.
    unions: HashMap<usize, (Arc<Union>, usize)>,
    /// The slots whose CD table was queried since this was last taken.
    queried: Vec<usize>,
    /// The numbers of the batches that are cut and not sent. The next rows go to the one behind them.
    pub unsent: Range<usize>,
    /// Whether a CD view has rows, so that a position can come more than once.
    pub has_views: bool,
}

impl Merge {
    /// A position inside a commit reads that commit from its first row.
    pub(crate) fn open(
        connection: &mut Connection,
        tables: Vec<(usize, Arc<ChangeTable>)>,
        position: Position,
        bound: Bound,
        page_rows: usize,
        (unions, all): (&mut Unions, &CapturedTables),
    ) -> Result<Self> {
        let start = match position {
            Position::AfterCommit(commit) => PageStart::AfterCommit(commit),
            Position::BeforeCommit(commit) | Position::AfterChange { commit, .. } => {
                PageStart::AtCommit(commit)
            }
        };
        let indexes: HashMap<usize, usize> = tables.iter().map(|it| it.0).zip(0..).collect();
        let chosen = unions.choose(connection, all, &tables);
        let members =
            (chosen.iter()).flat_map(|union| union.slots.iter().map(move |slot| (slot, union)));
        let pagers = (tables.into_iter()).map(|(slot, table)| Pager::new(slot, table, start));
        let mut merge = Self {
            budget: PageBudget::new(page_rows, pagers.len()),
            pagers: pagers.collect(),
            heads: BinaryHeap::new(),
            bound,
            unions: members
                .filter_map(|(slot, union)| Some((*slot, (Arc::clone(union), *indexes.get(slot)?))))
                .collect(),
            queried: Vec::new(),
            unsent: 0..0,
            has_views: false,
        };
        connection.with_shared_commits(|connection| merge.read_first_pages(connection))?;
        Ok(merge)
    }

    fn read_first_pages(&mut self, connection: &mut Connection) -> Result<()> {
        for index in 0..self.pagers.len() {
            self.fill(connection, index)?;
            let pager = &self.pagers[index];
            if let Some((commit, intent)) = pager.head() {
                (self.heads).push(Reverse((commit.value(), intent.value(), index)));
                self.has_views |= pager.table.is_view;
                self.keep_budget();
            }
        }
        self.budget.tables = self.heads.len();
        Ok(())
    }

    /// The next row and its table's slot.
    #[inline]
    pub(crate) fn peek(&self) -> Option<(usize, CdRow<'_>)> {
        let pager = &self.pagers[self.heads.peek()?.0.2];
        Some((pager.slot, pager.page.row(pager.next)?))
    }

    /// What follows the next row in its own CD table.
    #[inline]
    pub(crate) fn later(&self) -> Later<'_> {
        let pager = self.heads.peek().map(|head| &self.pagers[head.0.2]);
        Later(pager.map(|pager| (&pager.page, pager.next + 1)))
    }

    /// Where the next row comes from: a number for its CD table or view, and that itself.
    pub(crate) fn origin(&self) -> Option<(usize, &ChangeTable)> {
        let index = self.heads.peek()?.0.2;
        Some((index, &self.pagers[index].table))
    }

    #[inline]
    pub(crate) fn next_commit(&self) -> Option<u128> {
        self.heads.peek().map(|head| head.0.0)
    }

    #[inline]
    pub(crate) fn advance(&mut self, connection: &mut Connection) -> Result<()> {
        let Some(&Reverse((commit, _, index))) = self.heads.peek() else {
            return Ok(());
        };
        let pager = &mut self.pagers[index];
        pager.pass_row(commit, self.unsent.end);
        let (has_run_out, is_view) = (pager.head().is_none(), pager.table.is_view);
        if has_run_out {
            self.fill(connection, index)?;
        }
        self.reorder_first(is_view)?;
        if has_run_out {
            self.keep_budget();
        }
        while let Some(&Reverse((.., first))) = self.heads.peek()
            && std::mem::take(&mut self.pagers[first].is_evicted)
        {
            self.fill(connection, first)?;
            self.reorder_first(true)?;
            self.keep_budget();
        }
        Ok(())
    }

    /// Moves the first pager to the place of its next row, which is later unless it `may_stay`.
    #[inline]
    fn reorder_first(&mut self, may_stay: bool) -> Result<()> {
        let Some(mut first) = self.heads.peek_mut() else {
            return Ok(());
        };
        let Reverse(old @ (.., index)) = *first;
        let pager = &mut self.pagers[index];
        let Some(next) = pager.head() else {
            PeekMut::pop(first);
            self.budget.tables -= 1;
            self.budget.read_bytes -= pager.read_bytes;
            return Ok(());
        };
        let new = (next.0.value(), next.1.value(), index);
        if new < old || new == old && !may_stay {
            return Err(out_of_order(&pager.table, next));
        }
        *first = Reverse(new);
        Ok(())
    }

    /// Reads until the pager has a row in memory, or is at the bound.
    fn fill(&mut self, connection: &mut Connection, index: usize) -> Result<()> {
        while self.pagers[index].head().is_none() {
            let Some(request) = self.pagers[index].request(self.limit(index)) else {
                self.take_page(index);
                break;
            };
            if !self.read_with_others(connection, index, request)? {
                let (mut page, table) = (self.take_page(index), &self.pagers[index].table);
                table.read_page(connection, request, self.bound, &mut page)?;
                self.return_page(index, page, Some(request));
            }
        }
        Ok(())
    }

    /// Reads for all tables of the pager's union that will soon run out. Returns whether it has.
    fn read_with_others(
        &mut self,
        connection: &mut Connection,
        index: usize,
        own: PageRequest,
    ) -> Result<bool> {
        let union = self.unions.get(&self.pagers[index].slot);
        let Some((union, _)) = union.filter(|it| it.0.failed_at.get().is_none()).cloned() else {
            return Ok(false);
        };
        let rows = own.limit.rows.min(UNION_ROWS);
        let wanted = Vec::from_iter(union.slots.iter().map(|slot| {
            let other = self.unions.get(slot)?.1;
            let (pager, limit) = (&self.pagers[other], self.limit(other));
            let request = pager.request(PageLimit { rows, ..limit })?;
            let is_due = !pager.is_evicted && pager.rows_left() <= rows / 2 && limit.rows >= rows;
            let is_within = matches!(request.start, PageStart::WithinCommit { .. });
            // A further page of a table whose first rows are not sent can bring a gap check forward.
            let is_early = other != index
                && pager
                    .first_batch
                    .is_some_and(|it| self.unsent.contains(&it));
            (is_due && !is_within && !is_early).then_some((other, request))
        }));
        let count = wanted.iter().flatten().count();
        let has_backlog = self.pagers[index].read_bytes > 0;
        if count < LEAST_WANTED_TABLES
            || has_backlog && count * rows <= own.limit.rows
            || !wanted.iter().flatten().any(|it| it.0 == index)
        {
            return Ok(false);
        }
        let lend = |it: &Option<_>| it.map(|(other, request)| (request, self.take_page(other)));
        let mut pages = Vec::from_iter(wanted.iter().map(lend));
        let outcome = (union.statement).read_pages(connection, (rows, self.bound), &mut pages);
        for ((other, _), (request, page)) in wanted
            .into_iter()
            .flatten()
            .zip(pages.into_iter().flatten())
        {
            self.return_page(other, page, outcome.is_ok().then_some(request));
        }
        let Err(error) = outcome else {
            return Ok(true);
        };
        // Also after a transient error: the union may be its cause, and only a table's own
        // statement attributes it.
        union.failed_at.get_or_init(Instant::now);
        if !error.is_permanent() || error.is_login_refused() {
            return Err(error);
        }
        tracing::info!(
            "For now, some CD tables are read one by one: {}",
            error.cause()
        );
        Ok(false)
    }

    fn limit(&self, index: usize) -> PageLimit {
        let pager = &self.pagers[index];
        self.budget.limit(pager.read_bytes, pager.row_bytes)
    }

    fn take_page(&mut self, index: usize) -> Page {
        self.budget.held_bytes -= self.pagers[index].page.byte_size();
        self.pagers[index].take_page()
    }

    /// `answered` is the request that has appended to it.
    fn return_page(&mut self, index: usize, page: Page, answered: Option<PageRequest>) {
        let (pager, bytes) = (&mut self.pagers[index], page.byte_size());
        self.budget.held_bytes += bytes;
        pager.page = page;
        if let Some(request) = answered {
            pager.note_read(request, self.bound);
            pager.read_bytes += bytes;
            self.budget.read_bytes += bytes;
            self.queried.push(pager.slot);
        }
    }

    /// Drops the large pages that are needed last, until all but the first pager's fit the budget.
    fn keep_budget(&mut self) {
        let bytes = |pagers: &[Pager], index: usize| pagers[index].page.byte_size();
        while let Some(&Reverse((.., first))) = self.heads.peek()
            && self.budget.held_bytes - bytes(&self.pagers, first) > self.budget.most_bytes()
        {
            let (share, heads) = (self.budget.equal_share(), self.heads.iter().map(|it| it.0));
            let large = heads.filter(|it| it.2 != first && bytes(&self.pagers, it.2) > share);
            let Some((.., last)) = large.max() else {
                return;
            };
            self.budget.held_bytes -= bytes(&self.pagers, last);
            self.pagers[last].evict();
        }
    }

    pub(crate) fn take_queried(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.queried)
    }
}

#[cold]
fn out_of_order(table: &ChangeTable, (commit, intent): (Lsn, Lsn)) -> Error {
    Error::permanent(
        format!(
            "the CD table {} holds change {intent} of commit {commit} twice, or out of order",
            table.id()
        ),
        "Its positions must be unique and of one width. Remove the duplicate, and give the table a \
         unique index on (IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ).",
    )
    .of_table(table.source())
}
