//! How big a chunk may be, and how fast rows may go.

use std::time::{Duration, Instant};

use db2stream_config::SnapshotSettings;
use db2stream_model::Backoff;

/// The chunks that the threads fill share this much memory.
const SHARED_BYTES: usize = 16 << 20;
const MOST_CHUNK_BYTES: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub threads: usize,
    pub chunk_rows: usize,
    /// A chunk takes no further row once it is this big.
    pub chunk_bytes: usize,
    /// The boundaries that one query looks for.
    pub cuts: usize,
}

impl Limits {
    pub(crate) fn of(settings: &SnapshotSettings) -> Self {
        let threads = settings.threads.max(1);
        Self {
            threads,
            // No burst is worth more than a second.
            chunk_rows: settings
                .chunk_size
                .min(settings.rows_per_second.unwrap_or(usize::MAX)),
            chunk_bytes: (SHARED_BYTES / threads).min(MOST_CHUNK_BYTES),
            cuts: (2 * threads).clamp(8, 128),
        }
    }

    /// How many such rows make a chunk, with room for bigger ones among them.
    pub(crate) fn rows_that_fit(self, rows: usize, bytes: usize) -> usize {
        let each = bytes.div_ceil(rows.max(1)).max(1);
        (self.chunk_bytes / 4 * 3 / each).clamp(1, self.chunk_rows)
    }
}

/// Keeps the rows of all threads to a rate.
pub struct Pace {
    rows_per_second: Option<usize>,
    /// When the rows so far are within the rate.
    due: Instant,
}

impl Pace {
    pub fn new(rows_per_second: Option<usize>, now: Instant) -> Self {
        Self {
            rows_per_second,
            due: now,
        }
    }

    /// How long these rows have to wait. A pause earns no credit for later ones.
    pub fn delay(&mut self, rows: usize, now: Instant) -> Duration {
        let Some(rate) = self.rows_per_second else {
            return Duration::ZERO;
        };
        self.due = now.max(self.due + Duration::from_secs_f64(rows as f64 / rate as f64));
        self.due - now
    }
}

/// For a table that a signal asked for, and that Db2 rejects at one key range. It is given up in the
/// end, so that it cannot hold up other work for good.
pub fn backoff_while_busy() -> Backoff {
    Backoff::new(Duration::from_secs(1), Duration::from_secs(8)).with_limit(Some(4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_wait_for_their_share_of_a_second_also_after_a_pause() {
        let start = Instant::now();
        let mut pace = Pace::new(Some(1000), start);
        let mut delay = |rows, at| {
            pace.delay(rows, start + Duration::from_millis(at))
                .as_millis()
        };
        assert_eq!(delay(500, 100), 400);
        assert_eq!(delay(1000, 500), 1000);
        assert_eq!(delay(1000, 60_000), 0);
        assert_eq!(delay(250, 60_000), 250);
    }
}
