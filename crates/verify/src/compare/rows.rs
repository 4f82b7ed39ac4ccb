//! Reads rows from Db2, at the rate that snapshots keep to.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use db2stream_config::ConnectorSettings;
use db2stream_db2::{Connection, Isolation, KeyOrder, Selection, SourceTable};
use db2stream_model::{Key, KeyRange, Result, Row, Rows, Shutdown};
use db2stream_snapshot::Pace;
use db2stream_state::{Digest, RemainingKeys};

use super::slice::Slice;

/// Each slice costs a read of the whole topic, and a restart loses at most one.
const MIN_CHUNKS_PER_SLICE: usize = 50;

pub(crate) struct RowReader {
    pub connection: Connection,
    chunk_rows: usize,
    pace: Pace,
    shutdown: Shutdown,
}

type Take<'a> = &'a mut dyn FnMut(Row<'_>) -> Result<()>;

impl RowReader {
    pub(crate) fn new(
        connection: Connection,
        settings: &ConnectorSettings,
        shutdown: &Shutdown,
    ) -> Self {
        let (rows, rate) = (
            settings.snapshot.chunk_size,
            settings.snapshot.rows_per_second,
        );
        Self {
            connection,
            chunk_rows: rows.min(rate.unwrap_or(rows)).max(1),
            pace: Pace::new(rate, Instant::now()),
            shutdown: shutdown.clone(),
        }
    }

    /// Hands on every row, or a slice's. Where an index allows, no cursor stays open for longer than a chunk.
    pub(crate) fn scan(
        &mut self,
        source: &SourceTable,
        slice: Option<&mut Slice>,
        take: Take<'_>,
    ) -> Result<()> {
        let scanned = self.scan_by_any_means(source, slice, take);
        scanned.map_err(|error| source.row_filter.explain(error))
    }

    fn scan_by_any_means(
        &mut self,
        source: &SourceTable,
        slice: Option<&mut Slice>,
        take: Take<'_>,
    ) -> Result<()> {
        if let Some(slice) = slice {
            let is_key = |column| source.record_key.contains(&column);
            if let Some(order) = KeyOrder::find(&mut self.connection, source, is_key)? {
                return self.scan_slice(order, slice, take);
            }
            slice.remaining = None;
        }
        let is_read = |column| source.read_columns.contains(&column);
        match KeyOrder::find(&mut self.connection, source, is_read)? {
            Some(order) => (self.scan_in_chunks(&order, KeyRange::default(), None, take)).map(drop),
            None => self.scan_at_once(source, take),
        }
    }

    fn scan_slice(&mut self, order: KeyOrder, slice: &mut Slice, take: Take<'_>) -> Result<()> {
        if let Some((_, range)) = &slice.read {
            return (self.scan_in_chunks(&order, range.clone(), None, take)).map(drop);
        }
        let shape = Digest::of_text(&(order.sort_keys() + &slice.settings));
        let stored = slice.remaining.take().filter(|it| it.shape == shape);
        slice.is_resumed = stored.is_some();
        let range = stored.map(|stored| stored.range).unwrap_or_default();
        let after = range.after.clone();
        let rest = self.scan_in_chunks(&order, range, Some(slice.min_time), take)?;
        let up_to = rest.as_ref().and_then(|rest| rest.after.clone());
        slice.remaining = rest.map(|range| RemainingKeys { shape, range });
        slice.read = Some((order, KeyRange { after, up_to }));
        Ok(())
    }

    fn scan_at_once(&mut self, source: &SourceTable, take: Take<'_>) -> Result<()> {
        let mut cursor = source.scan(&mut self.connection, Isolation::CursorStability)?;
        let (mut rows, mut count) = (Rows::default(), 0);
        while cursor.read_row(&mut rows)? {
            take(rows.row(0))?;
            rows.clear();
            count = (count + 1) % self.chunk_rows;
            if count == 0 {
                (self.shutdown).sleep(self.pace.delay(self.chunk_rows, Instant::now()))?;
            }
        }
        Ok(())
    }

    /// With `min_time` it may stop early, and then returns what it has not read.
    fn scan_in_chunks(
        &mut self,
        order: &KeyOrder,
        mut range: KeyRange,
        min_time: Option<Duration>,
        take: Take<'_>,
    ) -> Result<Option<KeyRange>> {
        // Without an end, a paced scan might never overtake the inserts.
        if range.up_to.is_none() {
            range.up_to = order.end(&mut self.connection, None)?;
        }
        let (mut limit, mut chunks, started) = (self.chunk_rows, 0, Instant::now());
        loop {
            let selection = Selection {
                range: &range,
                filter: None,
                limit: Some(limit),
                isolation: Isolation::CursorStability,
            };
            // A chunk can only end on a key that Db2 takes back. Rows after the last such key wait.
            let (mut count, mut last, mut waiting) = (0, None, Rows::default());
            let mut taken = Ok(());
            let _ = order.read(&mut self.connection, &selection, |row| {
                count += 1;
                match Key::of(row, order.columns()) {
                    Some(key) => {
                        last = Some(key);
                        taken = waiting.iter().chain([row]).try_for_each(&mut *take);
                        waiting.clear();
                    }
                    None => drop(waiting.push_row(row)),
                }
                match taken {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_) => ControlFlow::Break(()),
                }
            })?;
            taken?;
            self.pause(count)?;
            if count < limit || last.is_some() && last == range.up_to {
                return waiting.iter().try_for_each(take).map(|()| None);
            }
            match last.filter(|last| range.after.as_ref() != Some(last)) {
                Some(last) => (range.after, limit) = (Some(last), self.chunk_rows),
                None => limit = limit.saturating_mul(2),
            }
            chunks += usize::from(limit == self.chunk_rows);
            if chunks >= MIN_CHUNKS_PER_SLICE && min_time.is_some_and(|it| started.elapsed() >= it)
            {
                return Ok(Some(range));
            }
        }
    }

    /// Hands on the rows that have these record keys.
    pub(crate) fn look_up(
        &mut self,
        source: &SourceTable,
        keys: &Rows,
        take: Take<'_>,
    ) -> Result<()> {
        let keys = Vec::from_iter(keys.iter());
        let mut rest = &keys[..];
        while !rest.is_empty() {
            let batch = &rest[..rest.len().min(self.chunk_rows)];
            let found = source.look_up_many(&mut self.connection, batch, &source.read_columns)?;
            (found.iter().flatten()).try_for_each(|rows| take(rows.row(0)))?;
            rest = &rest[found.len()..];
            self.pause(found.len())?;
        }
        Ok(())
    }

    fn pause(&mut self, rows: usize) -> Result<()> {
        self.shutdown.sleep(self.pace.delay(rows, Instant::now()))
    }
}
