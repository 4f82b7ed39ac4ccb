use std::time::Duration;

/// The waits between the tries of something that has failed: each twice the last, up to a cap.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    limit: Option<u32>,
    failures: u32,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            limit: None,
            failures: 0,
        }
    }

    /// Allows only so many retries in a row. `None` is no limit.
    #[must_use]
    pub fn with_limit(mut self, retries: Option<u32>) -> Self {
        self.limit = retries;
        self
    }

    /// Counts a failure, and gives the wait before the next try. `None` if the limit is used up.
    pub fn next_wait(&mut self) -> Option<Duration> {
        let earlier = self.failures;
        self.failures = earlier.saturating_add(1);
        let wait = self.first.saturating_mul(2_u32.saturating_pow(earlier));
        (self.limit.is_none_or(|limit| earlier < limit)).then(|| wait.min(self.longest))
    }

    /// Failures since the last reset.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_cap_until_the_limit_is_used_up() {
        let seconds = Duration::from_secs;
        let mut backoff = Backoff::new(seconds(1), seconds(5)).with_limit(Some(4));
        let waits: Vec<_> = std::iter::from_fn(|| backoff.next_wait()).collect();
        assert_eq!(waits, [1, 2, 4, 5].map(seconds));
        assert_eq!(backoff.failures(), 5);
        backoff.reset();
        assert_eq!(backoff.next_wait(), Some(seconds(1)));
    }
}
