//! An incremental snapshot's turn between two polls: send the chunks that Capture has passed, and
//! read a further window of them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use db2stream_capture::CapturedTables;
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{
    Backoff, Change, Code, Error, Key, Operation, Result, ScanStatus, SnapshotMarker,
    SnapshotNotice, Table, TableId, Value, decimal_text,
};
use db2stream_snapshot::backoff_while_busy;
use db2stream_snapshot::incremental::{ChunkEnd, ChunkPlan, HeldRows};
use db2stream_state::{Checkpoint, TableState};

use super::Signals;
use super::reading::Reading;
use super::watermarks::Watermarks;
use crate::checkpointer::Checkpointer;

/// The time between progress lines.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// After this, no further chunk is read or sent before the next poll.
const TURN_TIME: Duration = Duration::from_millis(250);
/// Chunks share a batch until it is this big.
const BATCH_BYTES: usize = 1 << 20;
/// All changes wait for as long as a chunk does.
const RETRY_LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// The slot and the definition of the table that takes the watermarks; `None` with `read.only`.
type WatermarkTable<'a> = Option<(usize, &'a Table)>;

/// The tries in a row in which Db2 would not let a chunk be read.
pub(super) struct BusyWait {
    turn: u64,
    backoff: Backoff,
    until: Instant,
}

impl BusyWait {
    pub(super) fn remaining(&self) -> Option<Duration> {
        self.until.checked_duration_since(Instant::now())
    }
}

impl Signals {
    pub(crate) fn advance(
        &mut self,
        connection: &mut Connection,
        tables: &CapturedTables,
        out: &mut Checkpointer,
    ) -> Result<()> {
        self.has_advanced = false;
        if self.queue.progress.incremental.is_empty() || self.queue.progress.is_paused {
            self.reading = None;
            return Ok(());
        }
        let named = self.queue.name_inherited_tables(&self.names);
        named.map_err(|cause| Error::permanent(cause, "Report this with the log above it."))?;
        let signal_table = match self.settings.is_read_only {
            true => None,
            false => self.watermark_table(tables, &out.state),
        };
        let signal_slot = signal_table.map(|(slot, _)| slot);
        self.reading.take_if(|it| {
            let table = &tables.entries()[it.slot];
            it.turn != self.queue.turn
                || it.signal_slot != signal_slot
                || table.is_dropped
                || is_held_up(&out.state, table.id())
        });
        if signal_table.is_none() && !self.settings.is_read_only {
            return Ok(());
        }
        let until = Instant::now() + TURN_TIME;
        self.send_closed_chunks(out)?;
        self.read_ahead(connection, tables, signal_table, until, out)?;
        while Instant::now() < until && self.send_closed_chunks(out)? {}
        Ok(())
    }

    /// Reads one window if there is room for it, and passes over the tables that cannot be read.
    fn read_ahead(
        &mut self,
        connection: &mut Connection,
        tables: &CapturedTables,
        signal_table: WatermarkTable<'_>,
        until: Instant,
        out: &mut Checkpointer,
    ) -> Result<()> {
        while let Some((id, table)) = self.queue.current() {
            if self.reading.as_ref().is_some_and(|it| !it.may_read())
                || self
                    .busy_wait
                    .as_ref()
                    .and_then(BusyWait::remaining)
                    .is_some()
                || self.barriers.holds(&id.to_owned())
                || self.names.is_locked(&table.name)
            {
                break;
            }
            if self.names.is_quarantined(&table.name) {
                let error = Error::permanent("it is in quarantine", "Resume it.");
                self.give_up(ScanStatus::SqlException, &error, out)?;
                continue;
            }
            let slot = self.names.slot(&table.name);
            let Some((slot, source)) =
                slot.and_then(|slot| tables.sources().find(|(at, _)| *at == slot))
            else {
                let error = Error::permanent(
                    "no captured table has this name or matches it",
                    "Write SCHEMA.TABLE, and check the include and exclude lists.",
                );
                self.give_up(ScanStatus::UnknownSchema, &error, out)?;
                continue;
            };
            if is_held_up(&out.state, &source.table.id) {
                break;
            }
            let is_retry = self.busy_wait.is_some();
            let mut open =
                |it: &mut _| self.read_window(it, (slot, source), signal_table, until, out);
            let opened = match is_retry {
                true => connection.with_lock_timeout(RETRY_LOCK_TIMEOUT, open),
                false => open(connection),
            };
            match opened {
                Ok(true) => break,
                Ok(false) => {
                    let error = Error::permanent(
                        "it has no key",
                        "Name a column as surrogate-key, or take a blocking snapshot.",
                    );
                    self.give_up(ScanStatus::NoPrimaryKey, &error, out)?;
                }
                Err(error) => self.give_up(ScanStatus::SqlException, &error, out)?,
            }
        }
        Ok(())
    }

    /// The first signal table that Capture follows.
    fn watermark_table<'c>(
        &mut self,
        tables: &'c CapturedTables,
        state: &Checkpoint,
    ) -> Option<(usize, &'c Table)> {
        let found = (tables.iter()).find(|it| it.is_signal_table && it.is_capturing());
        if !std::mem::replace(&mut self.lacks_watermark_table, found.is_none()) && found.is_none() {
            tracing::warn!(
                "The incremental snapshot waits for a signal table that is being captured. Check \
                 signal.data.collection, and register that table."
            );
        }
        let is_level = |id| state.position_of(id) == state.offset.position;
        (found.filter(|it| is_level(it.id()))).map(|it| (it.slot, &it.source.table))
    }

    /// Returns false if nothing orders the table's rows.
    fn read_window(
        &mut self,
        connection: &mut Connection,
        (slot, source): (usize, &SourceTable),
        signal_table: WatermarkTable<'_>,
        until: Instant,
        out: &mut Checkpointer,
    ) -> Result<bool> {
        if let (None, Some((_, table))) = (&self.reading, self.queue.current()) {
            let Some(plan) = ChunkPlan::new(connection, &self.connector, source, table)? else {
                return Ok(false);
            };
            let held = HeldRows::new(source, self.connector.omits_changes());
            let slots = (slot, signal_table.map(|(slot, _)| slot));
            self.reading = Some(Reading::new(slots, self.queue.turn, plan, held));
        }
        let strategy = self.settings.watermarking;
        let open = |(_, table)| Watermarks::open(connection, table, strategy);
        let mut watermarks = signal_table.map(open).transpose()?;
        let (mut reads, mut outcome) = (VecDeque::new(), Ok(()));
        while let Some(reading) = self.reading.as_mut().filter(|_| outcome.is_ok()) {
            let (stored, size) = (self.queue.progress.scan.as_ref(), self.settings.chunk_size);
            let read = match reading.read(connection, source, stored, size) {
                Ok(read) => read,
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            };
            // A small table gets a window for each chunk, as from Debezium.
            let is_big = read.chunks.iter().flatten().any(ChunkEnd::is_in_big_table);
            reads.push_back(read);
            if !is_big || !reading.may_read() || Instant::now() >= until {
                break;
            }
            // The sending thread works on these while the next are read.
            outcome = self.send_closed_chunks(out).map(drop);
        }
        // What was read before Db2 turned a statement down is kept.
        let closed = match (&outcome, watermarks.as_mut().zip(signal_table)) {
            (Err(error), _) if error.code() != Code::Db2Busy => Err(error.clone()),
            (_, Some((watermarks, (_, table)))) => watermarks.close(connection, table),
            (_, None) => Ok(()),
        };
        match (&mut self.reading, &closed) {
            (Some(reading), Ok(())) if !reads.is_empty() => {
                reading.add_window(reads, watermarks);
                (self.busy_wait, self.has_advanced) = (None, true);
            }
            (Some(reading), Err(_)) => reading.rewind(),
            _ => {}
        }
        closed.and(outcome).map(|()| true)
    }

    /// Sends those of the oldest read. Returns false if Capture has not passed it.
    fn send_closed_chunks(&mut self, out: &mut Checkpointer) -> Result<bool> {
        let (Some(reading), Some((_, table))) = (&mut self.reading, self.queue.current()) else {
            return Ok(false);
        };
        let Some((read, intent)) = reading.take_closed() else {
            reading.warn_if_overdue(&table.name);
            return Ok(false);
        };
        self.has_advanced = true;
        let chunks = match read.chunks {
            Ok(chunks) => chunks,
            Err(error) => {
                return (self.give_up(ScanStatus::SqlException, &error, out)).map(|()| true);
            }
        };
        let (name, slot, window) = (table.name.clone(), reading.slot, reading.held.take()?);
        if let Some(last) =
            (chunks.last()).filter(|_| reading.last_report.elapsed() >= LOG_INTERVAL)
        {
            tracing::info!(
                "Incremental snapshot of {name}: {} rows so far.",
                last.scanned
            );
            reading.last_report = Instant::now();
        }
        let (mut rows, mut batch) = (window.rows(), std::mem::take(&mut self.batch));
        for chunk in chunks {
            if batch.byte_size() >= BATCH_BYTES {
                self.send(&mut batch, out)?;
            }
            for (after, targets) in rows
                .by_ref()
                .take(chunk.length)
                .filter(|it| !it.1.is_empty())
            {
                let marker = SnapshotMarker::Incremental;
                batch.push(Change {
                    targets,
                    unit_of_work: None,
                    table: slot,
                    commit: out.position().commit(),
                    intent,
                    time_ns: read.time_ns,
                    operation: Operation::Read { after, marker },
                });
            }
            self.note_sent(&name, chunk);
        }
        self.send(&mut batch, out)?;
        self.batch = batch;
        Ok(true)
    }

    /// Moves the progress behind a chunk, for the checkpoint that follows its rows.
    fn note_sent(&mut self, name: &str, chunk: ChunkEnd) {
        if let Some(next) = chunk.next {
            (self.queue).notify(in_progress(name, &next.last, next.highest.as_deref()));
            self.queue.progress.scan = Some(next);
            return;
        }
        let rows = chunk.scanned;
        tracing::info!("Incremental snapshot of {name} read: {rows} rows.");
        let status = match rows {
            0 => ScanStatus::Empty,
            _ => ScanStatus::Succeeded,
        };
        if let Some(highest) = chunk.highest.filter(|_| rows > 0) {
            (self.queue).notify(in_progress(name, &highest, Some(&highest)));
        }
        self.queue.finish_table(rows, status);
        self.reading = None;
    }

    /// Ends the table's snapshot for a permanent error, or a refusal that keeps coming. An outage is passed on.
    fn give_up(&mut self, status: ScanStatus, error: &Error, out: &mut Checkpointer) -> Result<()> {
        let name = self.queue.current().map(|(_, table)| &table.name);
        let name = name.map(|name| name.escape_debug().to_string());
        let name = name.unwrap_or_default();
        if error.code() == Code::Db2Busy {
            self.was_busy = true;
            let turn = self.queue.turn;
            let earlier = self
                .busy_wait
                .take()
                .filter(|busy_wait| busy_wait.turn == turn);
            let mut backoff = earlier.map_or_else(backoff_while_busy, |it| it.backoff);
            if let Some(pause) = backoff.next_wait() {
                if backoff.failures() == 1 {
                    tracing::warn!("The incremental snapshot of {name} tries again: {error}");
                }
                let until = Instant::now() + pause;
                self.busy_wait = Some(BusyWait {
                    turn,
                    backoff,
                    until,
                });
                return Ok(());
            }
        } else if !error.is_permanent() {
            return Err((error.clone()).context(format!("incremental snapshot of {name}")));
        }
        let rows = (self.queue.progress.scan.as_ref()).map_or(0, |scan| scan.rows);
        tracing::warn!(
            "The incremental snapshot of {name} is given up after {rows} rows: {error} Then send the signal again."
        );
        self.queue.finish_table(rows, status);
        self.reading = None;
        self.record(out)
    }
}

/// Whether changes that wait, or that are from before a gap, would follow the table's rows.
fn is_held_up(state: &Checkpoint, id: &TableId) -> bool {
    state.tables.get(id).is_some_and(|record| {
        record.behind.is_some()
            || !matches!(
                record.state,
                TableState::Streaming | TableState::NotCaptured(_)
            )
    })
}

fn in_progress(table: &str, last: &str, highest: Option<&str>) -> SnapshotNotice {
    let highest = highest.map_or_else(|| "<null>".to_owned(), readable);
    SnapshotNotice::in_progress(table).at_key(readable(last), highest)
}

/// A stored key as a notification shows it.
fn readable(stored: &str) -> String {
    let value = |value: Value<'_>| match value {
        Value::Boolean(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Double(number) => number.to_string(),
        Value::Decimal { unscaled, scale } => decimal_text(unscaled, scale),
        Value::Text(text) => String::from_utf8_lossy(text).into_owned(),
        Value::Bytes(bytes) => hex::encode(bytes),
        _ => String::new(),
    };
    let values = Key::parse(stored).map(|key| key.values().map(value).collect::<Vec<_>>());
    values.unwrap_or_default().join(",")
}
