//! Hands on chunks, with their markers and the progress that covers them, and has that stored.

use std::time::{Duration, Instant};

use db2stream_model::{ChangeBatch, Result, SnapshotNotice};

use crate::limits::Limits;
use crate::markers::{Next, Place, marker};
use crate::reader::Spares;
use crate::scan::{Parcel, Scan};
use crate::snapshot::{Host, Snapshot};

/// Progress is stored at least this often, however few rows it covers.
const STORE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Courier<'a, H> {
    pub host: &'a mut H,
    snapshot: &'a Snapshot,
    spares: &'a Spares,
    /// Tables that are read to their end. The first holds what may be the snapshot's last row.
    closing: Vec<Scan<'a>>,
    names: String,
    tables_done: usize,
    /// The most rows that a crash may make us send again: a chunk for each thread.
    allowance: usize,
    /// The rows handed on since the last store, and when the first of them was.
    unstored: Option<(usize, Instant)>,
}

impl<'a, H: Host> Courier<'a, H> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        limits: Limits,
        spares: &'a Spares,
        host: &'a mut H,
    ) -> Self {
        let tables = || snapshot.tables.iter();
        let names: Vec<_> = tables()
            .map(|table| table.source.table.id.to_string())
            .collect();
        Self {
            host,
            snapshot,
            spares,
            closing: Vec::new(),
            names: names.join(","),
            tables_done: tables().filter(|table| table.is_done()).count(),
            allowance: limits.threads.saturating_mul(limits.chunk_rows),
            unstored: None,
        }
    }

    /// Holds these rows back, and hands on those whose markers they settle.
    pub(crate) fn accept(&mut self, scan: &mut Scan<'a>, parcel: Parcel) -> Result<()> {
        if parcel.batch.is_empty() {
            parcel
                .finishes
                .into_iter()
                .for_each(|id| scan.remainder.remove(id));
            self.spares.put(parcel.batch);
            return Ok(());
        }
        self.close_all(Next::AnotherTable)?;
        match scan.held.replace(parcel) {
            Some(earlier) => self.hand_on(scan, earlier, Next::SameTable),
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
            let last = scan.held.take().unwrap_or_else(|| Parcel {
                batch: self.spares.take(),
                finishes: None,
            });
            self.hand_on(&mut scan, last, next)?;
            let (id, rows) = (&scan.table.source.table.id, scan.rows);
            self.tables_done += 1;
            tracing::info!(
                "Snapshot of {id} read: {rows} rows (table {} of {}).",
                self.tables_done,
                self.snapshot.tables.len()
            );
            self.tell(SnapshotNotice::table_completed(id, rows, scan.status))?;
        }
        Ok(())
    }

    pub(crate) fn store_if_due(&mut self) -> Result<()> {
        self.store_if(|_, since| since.elapsed() >= STORE_INTERVAL)
    }

    fn hand_on(&mut self, scan: &mut Scan<'_>, parcel: Parcel, next: Next) -> Result<()> {
        let Parcel {
            mut batch,
            finishes,
        } = parcel;
        if !std::mem::replace(&mut scan.has_told_start, true) {
            self.tell(SnapshotNotice::in_progress(&scan.table.source.table.id))?;
        }
        let (count, allowance) = (batch.len(), self.allowance);
        self.store_if(|rows, _| rows + count > allowance)?;
        self.mark(scan, &mut batch, next);
        finishes
            .into_iter()
            .for_each(|id| scan.remainder.remove(id));
        scan.rows += count as u64;
        self.host
            .deliver(scan.table.slot, &mut batch, scan.progress())?;
        self.spares.put(batch);
        scan.meter.advance(scan.rows);
        self.unstored.get_or_insert((0, Instant::now())).0 += count;
        self.store_if(|rows, _| rows >= allowance)
    }

    /// All rows come marked as neither first nor last.
    fn mark(&self, scan: &Scan<'_>, batch: &mut ChangeBatch, next: Next) {
        let last = batch.len().saturating_sub(1);
        for index in [0, last] {
            let place = Place {
                in_first_table: scan.index == 0 && !self.snapshot.is_resumed,
                first_of_table: index == 0 && scan.rows == 0,
            };
            let next = if index == last { next } else { Next::SameTable };
            batch.set_marker(index, marker(place, next));
        }
    }

    fn store_if(&mut self, is_due: impl Fn(usize, Instant) -> bool) -> Result<()> {
        match self.unstored.take_if(|(rows, since)| is_due(*rows, *since)) {
            Some(_) => self.host.store(),
            None => Ok(()),
        }
    }

    fn tell(&mut self, notice: SnapshotNotice) -> Result<()> {
        self.host.notify(notice.among([&self.names]))
    }
}
