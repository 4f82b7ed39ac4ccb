//! Reads rows from Db2, at the rate that snapshots keep to.

use std::ops::ControlFlow;
use std::time::Instant;

use db2stream_config::ConnectorSettings;
use db2stream_db2::{Connection, Isolation, KeyOrder, Selection, SourceTable};
use db2stream_model::{Key, KeyRange, Result, Row, Rows, Shutdown};
use db2stream_snapshot::Pace;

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

    /// Hands on every row. Where an index allows, no cursor stays open for longer than a chunk.
    pub(crate) fn scan(&mut self, source: &SourceTable, take: Take<'_>) -> Result<()> {
        let is_read = |column| source.read_columns.contains(&column);
        let scanned = match KeyOrder::find(&mut self.connection, source, is_read)? {
            Some(order) => self.scan_in_chunks(&order, take),
            None => self.scan_at_once(source, take),
        };
        scanned.map_err(|error| source.row_filter.explain(error))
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

    fn scan_in_chunks(&mut self, order: &KeyOrder, take: Take<'_>) -> Result<()> {
        let mut range = KeyRange {
            after: None,
            // Without an end, a paced scan might never overtake the inserts.
            up_to: order.end(&mut self.connection, None)?,
        };
        let mut limit = self.chunk_rows;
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
                return waiting.iter().try_for_each(take);
            }
            match last.filter(|last| range.after.as_ref() != Some(last)) {
                Some(last) => (range.after, limit) = (Some(last), self.chunk_rows),
                None => limit = limit.saturating_mul(2),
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
