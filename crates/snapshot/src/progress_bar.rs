//! How far a table has come: a bar on a terminal, and otherwise a line in the log now and then.

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use db2stream_model::TableId;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Standard error is the process's, so the bars of all connectors share it.
static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Makes snapshots show bars in place of log lines, if standard error is a terminal that can.
pub fn show_progress_bars() {
    let bars = MultiProgress::new();
    if !bars.is_hidden() {
        drop(BARS.set(bars));
    }
}

/// Takes the bars off the terminal while `write` writes to it.
pub fn above_progress_bars<T>(write: impl FnOnce() -> T) -> T {
    match BARS.get() {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

pub(crate) fn draws_bars() -> bool {
    BARS.get().is_some()
}

pub(crate) struct ProgressDisplay {
    name: String,
    bar: Option<ProgressBar>,
    began: Instant,
    logged: Instant,
    reading: Reading,
}

#[derive(Clone, Copy, Default)]
struct Reading {
    rows: u64,
    /// What earlier runs sent says nothing about the rate.
    rows_at_start: u64,
    size: Option<u64>,
    elapsed: Duration,
}

impl ProgressDisplay {
    pub(crate) fn new(table: &TableId) -> Self {
        Self {
            name: table.to_string(),
            bar: None,
            began: Instant::now(),
            logged: Instant::now(),
            reading: Reading::default(),
        }
    }

    pub(crate) fn begin(&mut self, rows: u64, size: Option<u64>) {
        (self.reading.rows_at_start, self.reading.size) = (rows, size);
        self.began = Instant::now();
        self.bar = BARS.get().map(|bars| {
            let (bar, template) = match size {
                Some(size) => (ProgressBar::new(size), "{prefix} [{wide_bar}] {msg}"),
                None => (ProgressBar::no_length(), "{prefix} {wide_msg}"),
            };
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
            let bar = bars.add(bar.with_style(style.progress_chars("=> ")));
            bar.with_prefix(self.name.replace(char::is_control, "?"))
        });
        self.advance(rows);
    }

    pub(crate) fn advance(&mut self, rows: u64) {
        (self.reading.rows, self.reading.elapsed) = (rows, self.began.elapsed());
        if let Some(bar) = &self.bar {
            bar.set_position(rows);
            bar.set_message(self.reading.to_string());
        }
    }

    pub(crate) fn log_if_due(&mut self) {
        if !draws_bars() && self.logged.elapsed() >= LOG_INTERVAL {
            self.advance(self.reading.rows);
            tracing::info!("Snapshot of {}: {}.", self.name, self.reading);
            self.logged = Instant::now();
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        if let Some((bars, bar)) = BARS.get().zip(self.bar.as_ref()) {
            bar.finish_and_clear();
            bars.remove(bar);
        }
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Statistics below the rows already read are stale.
        let size = self.size.filter(|&size| size > 0 && size >= self.rows);
        match size {
            Some(size) => write!(f, "{} of about {size} rows", self.rows)?,
            None => write!(f, "{} rows", self.rows)?,
        }
        let read = self.rows.saturating_sub(self.rows_at_start);
        if read == 0 || self.elapsed.is_zero() {
            return Ok(());
        }
        let rate = read as f64 / self.elapsed.as_secs_f64();
        write!(f, ", {rate:.0} rows/s")?;
        match size.map(|size| ((size - self.rows) as f64 / rate).ceil() as u64) {
            Some(left) => write!(
                f,
                ", {}:{:02}:{:02} left",
                left / 3600,
                left / 60 % 60,
                left % 60
            ),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_and_the_time_left_count_this_run_only() {
        let text = |rows, size| {
            let reading = Reading {
                rows,
                rows_at_start: 1000,
                size,
                elapsed: Duration::from_secs(10),
            };
            reading.to_string()
        };
        assert_eq!(text(1000, Some(9000)), "1000 of about 9000 rows");
        assert_eq!(
            text(1020, Some(9000)),
            "1020 of about 9000 rows, 2 rows/s, 1:06:30 left"
        );
        assert_eq!(text(1020, Some(500)), "1020 rows, 2 rows/s");
        assert_eq!(text(1020, None), "1020 rows, 2 rows/s");
    }
}
