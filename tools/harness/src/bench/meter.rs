//! Watches topics fill, and notes what the writer, the simulator and the broker use meanwhile.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use integration_tests::{DEADLINE, Database, Usage};
use serde::{Deserialize, Serialize};

use super::topics::Topics;

/// After so long without a new record, the writer is asked whether it has failed.
const SUSPICIOUS: Duration = Duration::from_secs(2);
/// Topics with as many offsets as events may still lack records, since markers have offsets too.
const LAST_TRANSACTION: Duration = Duration::from_secs(1);

/// One run.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Figures {
    pub events_per_second: f64,
    pub cpu_seconds_per_million: f64,
    pub peak_rss_mb: f64,
    /// CPU seconds for each second of the run.
    pub simulator_cores: f64,
    /// Unknown for a broker that `scripts/with-kafka.sh` did not start.
    pub broker_cores: Option<f64>,
}

impl Figures {
    /// Each figure's own median.
    pub fn median(runs: &[Self]) -> Option<Self> {
        let of = |figure: fn(&Self) -> f64| median(runs.iter().map(figure));
        Some(Self {
            events_per_second: of(|run| run.events_per_second)?,
            cpu_seconds_per_million: of(|run| run.cpu_seconds_per_million)?,
            peak_rss_mb: of(|run| run.peak_rss_mb)?,
            simulator_cores: of(|run| run.simulator_cores)?,
            broker_cores: median(runs.iter().filter_map(|run| run.broker_cores)),
        })
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

#[derive(Clone, Copy)]
pub struct Reading {
    at: Instant,
    records: u64,
    writer: Usage,
    simulator_cpu_seconds: f64,
    broker_cpu_seconds: Option<f64>,
}

impl Reading {
    pub fn since(&self, start: &Self) -> Figures {
        let seconds = (self.at - start.at).as_secs_f64();
        let records = (self.records - start.records) as f64;
        let broker = self.broker_cpu_seconds.zip(start.broker_cpu_seconds);
        Figures {
            events_per_second: records / seconds,
            cpu_seconds_per_million: (self.writer.cpu_seconds - start.writer.cpu_seconds) * 1e6
                / records,
            peak_rss_mb: self.writer.peak_rss_bytes as f64 / 1e6,
            simulator_cores: (self.simulator_cpu_seconds - start.simulator_cpu_seconds) / seconds,
            broker_cores: broker.map(|(now, before)| (now - before) / seconds),
        }
    }
}

/// The process that is measured.
pub trait Writer {
    fn id(&self) -> u32;
    fn check_health(&mut self) -> Result<()>;
}

impl Writer for integration_tests::Process {
    fn id(&self) -> u32 {
        Self::id(self)
    }

    fn check_health(&mut self) -> Result<()> {
        ensure!(self.ended()?.is_none(), "{}", self.describe());
        Ok(())
    }
}

pub struct Meter<'a> {
    topics: &'a Topics,
    events: u64,
    is_transactional: bool,
    simulator: u32,
    broker: Option<u32>,
}

impl<'a> Meter<'a> {
    pub fn new(
        topics: &'a Topics,
        database: &Database,
        events: u64,
        is_transactional: bool,
    ) -> Result<Self> {
        Ok(Self {
            topics,
            events,
            is_transactional,
            simulator: database.simulator_id()?,
            broker: std::env::var("KAFKA_PID")
                .ok()
                .and_then(|id| id.parse().ok()),
        })
    }

    fn reading(&self, records: u64, writer: Usage) -> Result<Reading> {
        let cpu_seconds = |id| Usage::of(id).map(|usage| usage.cpu_seconds);
        Ok(Reading {
            at: Instant::now(),
            records,
            writer,
            simulator_cpu_seconds: cpu_seconds(self.simulator)?,
            broker_cpu_seconds: self.broker.map(cpu_seconds).transpose()?,
        })
    }

    /// For a process that is about to start.
    pub fn zero(&self) -> Result<Reading> {
        let nothing = Usage {
            cpu_seconds: 0.0,
            peak_rss_bytes: 0,
        };
        self.reading(0, nothing)
    }

    /// The reading at the first record. For a backlog so small that most of it comes at once, it is
    /// the present one.
    pub fn first_record(&self, writer: &mut impl Writer) -> Result<Reading> {
        let now = self.reading(0, Usage::of(writer.id())?)?;
        let first = self.until(writer, &now, 1, Duration::MAX)?;
        Ok(if first.records * 2 > self.events {
            now
        } else {
            first
        })
    }

    pub fn last_record(&self, writer: &mut impl Writer, start: &Reading) -> Result<Reading> {
        let mut last = self.until(writer, start, self.events, Duration::MAX)?;
        while self.is_transactional && last.at.elapsed() < LAST_TRANSACTION {
            thread::sleep(Duration::from_millis(20));
            let records = self.topics.count()?;
            if records > last.records {
                last = self.reading(records, Usage::of(writer.id())?)?;
            }
        }
        last.records = self.events;
        Ok(last)
    }

    /// Returns when there are so many records, or at the first new one after `limit`.
    pub fn until(
        &self,
        writer: &mut impl Writer,
        start: &Reading,
        goal: u64,
        limit: Duration,
    ) -> Result<Reading> {
        let (mut known, mut last_progress) = (start.records, Instant::now());
        loop {
            let asked = Instant::now();
            let records = self.topics.count()?;
            let (cost, elapsed) = (asked.elapsed(), start.at.elapsed());
            if records >= goal || records > known && elapsed >= limit {
                let usage =
                    Usage::of(writer.id()).or_else(|error| writer.check_health().and(Err(error)));
                return self.reading(records, usage?);
            }
            if records > known {
                (known, last_progress) = (records, Instant::now());
            } else if last_progress.elapsed() >= SUSPICIOUS {
                writer.check_health()?;
                ensure!(
                    last_progress.elapsed() < DEADLINE * 2,
                    "stuck at {records} of {goal} records"
                );
                thread::sleep(Duration::from_millis(100));
            }
            // Asking takes time from what is measured, so it is rare until the end is near.
            let share_left = (goal - records) as f64 / (records - start.records) as f64;
            let left = if records > start.records {
                elapsed.as_secs_f64() * share_left
            } else {
                0.0
            };
            let pause = Duration::from_secs_f64((left / 4.0).clamp(0.02, 1.0));
            thread::sleep(pause.max(cost.min(Duration::from_millis(50))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn the_median_is_the_middle() {
        assert_eq!(median([9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([9.0, 1.0]), Some(5.0));
        assert_eq!(median([]), None);
    }
}
