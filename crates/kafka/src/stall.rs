//! Decides when waiting for Kafka is worth a line in the log.

use std::time::{Duration, Instant};

const FIRST_WARNING: Duration = Duration::from_secs(5);
const REPEAT: Duration = Duration::from_secs(60);

/// A wait for Kafka during which nothing has moved.
#[derive(Default)]
pub(crate) struct Stall {
    since: Option<Instant>,
    warned: Option<Instant>,
}

impl Stall {
    /// Notes that the wait goes on, and says whether a warning is due.
    pub fn goes_on(&mut self, now: Instant) -> bool {
        let since = *self.since.get_or_insert(now);
        let due = now
            >= self
                .warned
                .map_or(since + FIRST_WARNING, |last| last + REPEAT);
        if due {
            self.warned = Some(now);
        }
        due
    }

    /// Returns how long the wait took, if a warning was due during it.
    pub fn end(&mut self, now: Instant) -> Option<Duration> {
        let lasted = self.duration(now);
        std::mem::take(self).warned.map(|_| lasted)
    }

    pub fn duration(&self, now: Instant) -> Duration {
        self.since.map_or(Duration::ZERO, |since| now - since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_warns_once_a_minute_and_a_short_one_never() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let mut stall = Stall::default();
        let warnings: Vec<_> = (0..150)
            .filter(|&second| stall.goes_on(at(second)))
            .collect();
        assert_eq!(warnings, [5, 65, 125]);
        assert_eq!(stall.end(at(150)), Some(Duration::from_secs(150)));
        assert!(!(200..204).any(|second| stall.goes_on(at(second))));
        assert_eq!(stall.end(at(204)), None);
    }
}
