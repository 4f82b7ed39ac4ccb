//! Sends chunks, with their markers and the progress that covers them, and has that stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_model::{ChangeBatch, Result, SnapshotNotice};

use crate::limits::Limits;
use crate::markers::{Next, marker};
use crate::reader::SpareBatches;
use crate::scan::{Chunk, Scan};
use crate::snapshot::{Host, Snapshot};

/// Progress is stored at least this often, however few rows it covers.
const STORE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct ChunkSender<'a, H> {
    pub host: &'a mut H,
    snapshot: &'a Snapshot,
    spares: &'a SpareBatches,
    /// Tables that are read to their end. The first holds what may be the snapshot's last row.
    closing: Vec<Scan<'a>>,
    names: Arc<str>,
    tables_done: usize,
    /// The most rows between two stores: a chunk for each thread.
    most_unstored: usize,
    /// The rows sent since the last store, and when the first of them was.
    unstored: Option<(usize, Instant)>,
}

impl<'a, H: Host> ChunkSender<'a, H> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        limits: Limits,
        spares: &'a SpareBatches,
        host: &'a mut H,
    ) -> Self {
        let tables = || snapshot.tables.iter();
        Self {
            host,
            snapshot,
            spares,
            closing: Vec::new(),
            names: SnapshotNotice::list(tables().map(|table| &table.source.table.id)),
            tables_done: tables().filter(|table| table.is_done()).count(),
            most_unstored: limits.threads.saturating_mul(limits.chunk_rows),
            unstored: None,
        }
    }

    /// Holds these rows back, and sends those whose markers are now known.
    pub(crate) fn accept(&mut self, scan: &mut Scan<'a>, chunk: Chunk) -> Result<()> {
        if chunk.batch.is_empty() {
            chunk
                .finishes
                .into_iter()
                .for_each(|id| scan.pending.remove(id));
            self.spares.put(chunk.batch);
            return Ok(());
        }
        self.close_all(Next::AnotherTable)?;
        match scan.held.replace(chunk) {
            Some(earlier) => self.send(scan, earlier, Next::SameTable),
            None => Ok(()),
        }
    }

    /// Takes a table that is read to its end. `rows_follow` if another table holds rows.
    pub(crate) fn close(&mut self, scan: Scan<'a>, rows_follow: bool) -> Result<()> {
        let has_rows = scan.held.is_some();
        if has_rows {
            self.close_all(Next::AnotherTable)?;
        }
        let may_wait = has_rows || !self.closing.is_empty();
        self.closing.push(scan);
        if rows_follow || !may_wait {
            self.close_all(Next::AnotherTable)?;
        }
        Ok(())
    }

    pub(crate) fn close_all(&mut self, next: Next) -> Result<()> {
        for mut scan in std::mem::take(&mut self.closing) {
            let last = scan.held.take().unwrap_or_else(|| Chunk {
                batch: self.spares.take(),
                finishes: None,
            });
            self.send(&mut scan, last, next)?;
            let (id, rows) = (&scan.table.source.table.id, scan.rows);
            self.tables_done += 1;
            tracing::info!(
                "Snapshot of {id} read: {rows} rows (table {} of {}).",
                self.tables_done,
                self.snapshot.tables.len()
            );
            self.notify(SnapshotNotice::table_completed(id, rows, scan.status))?;
        }
        Ok(())
    }

    pub(crate) fn store_if_due(&mut self) -> Result<()> {
        self.store_if(|_, since| since.elapsed() >= STORE_INTERVAL)
    }

    fn send(&mut self, scan: &mut Scan<'_>, chunk: Chunk, next: Next) -> Result<()> {
        let Chunk {
            mut batch,
            finishes,
        } = chunk;
        if !std::mem::replace(&mut scan.has_notified_start, true) {
            self.notify(SnapshotNotice::in_progress(&scan.table.source.table.id))?;
        }
        let (count, most_unstored) = (batch.len(), self.most_unstored);
        self.store_if(|rows, _| rows + count > most_unstored)?;
        self.mark(scan, &mut batch, next);
        finishes.into_iter().for_each(|id| scan.pending.remove(id));
        scan.rows += count as u64;
        self.host
            .deliver(scan.table.slot, &mut batch, scan.progress())?;
        self.spares.put(batch);
        scan.display.advance(scan.rows);
        self.unstored.get_or_insert((0, Instant::now())).0 += count;
        self.store_if(|rows, _| rows >= most_unstored)
    }

    /// All rows come marked as neither first nor last.
    fn mark(&self, scan: &Scan<'_>, batch: &mut ChangeBatch, next: Next) {
        let last = batch.len().saturating_sub(1);
        let in_first_table = scan.index == 0 && !self.snapshot.is_resumed;
        for index in [0, last] {
            let first_of_table = index == 0 && scan.rows == 0;
            let next = if index == last { next } else { Next::SameTable };
            batch.set_marker(index, marker(in_first_table, first_of_table, next));
        }
    }

    fn store_if(&mut self, is_due: impl Fn(usize, Instant) -> bool) -> Result<()> {
        match self.unstored.take_if(|(rows, since)| is_due(*rows, *since)) {
            Some(_) => self.host.store(),
            None => Ok(()),
        }
    }

    fn notify(&mut self, notice: SnapshotNotice) -> Result<()> {
        self.host.notify(notice.among(Arc::clone(&self.names)))
    }
}
