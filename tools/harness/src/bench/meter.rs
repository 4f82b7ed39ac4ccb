//! Watches topics fill, and notes what the writer, the simulator and the broker use meanwhile.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use integration_tests::{Client, DEADLINE, Database, Usage};
use serde::{Deserialize, Serialize};

use super::expected::Expected;
use super::topics::Topics;

/// After so long without a new record, the writer is asked whether it has failed.
const SUSPICIOUS: Duration = Duration::from_secs(2);
/// Topics with as many offsets as records may still lack records, since markers have offsets too.
const LAST_TRANSACTION: Duration = Duration::from_secs(1);

/// Debezium takes minutes to start with thousands of distant tables.
const LONGEST_SILENCE: Duration = DEADLINE.saturating_mul(5);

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
    /// Those that the figures are of. An older report has neither this nor the next two.
    pub events: Option<f64>,
    pub db2_statements_per_million: Option<f64>,
    pub db2_round_trips_per_million: Option<f64>,
    /// From a commit until a consumer has its record, under a steady load.
    pub median_delay_ms: Option<f64>,
    pub p99_delay_ms: Option<f64>,
}

impl Figures {
    /// Each figure's own median.
    pub fn median(runs: &[Self]) -> Option<Self> {
        let of = |figure: fn(&Self) -> f64| median(runs.iter().map(figure));
        let of_some = |figure: fn(&Self) -> Option<f64>| median(runs.iter().filter_map(figure));
        Some(Self {
            events_per_second: of(|run| run.events_per_second)?,
            cpu_seconds_per_million: of(|run| run.cpu_seconds_per_million)?,
            peak_rss_mb: of(|run| run.peak_rss_mb)?,
            simulator_cores: of(|run| run.simulator_cores)?,
            broker_cores: of_some(|run| run.broker_cores),
            events: of_some(|run| run.events),
            db2_statements_per_million: of_some(|run| run.db2_statements_per_million),
            db2_round_trips_per_million: of_some(|run| run.db2_round_trips_per_million),
            median_delay_ms: of_some(|run| run.median_delay_ms),
            p99_delay_ms: of_some(|run| run.p99_delay_ms),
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
    pub at: Instant,
    pub records: u64,
    /// The records without their share of tombstones.
    pub events: f64,
    pub statements: u64,
    pub round_trips: u64,
    writer: Usage,
    simulator_cpu_seconds: f64,
    broker_cpu_seconds: Option<f64>,
}

impl Reading {
    pub fn since(&self, start: &Self) -> Figures {
        let seconds = (self.at - start.at).as_secs_f64();
        let events = self.events - start.events;
        let per_million = |amount: f64| amount * 1e6 / events;
        let broker = self.broker_cpu_seconds.zip(start.broker_cpu_seconds);
        Figures {
            events_per_second: events / seconds,
            cpu_seconds_per_million: per_million(
                self.writer.cpu_seconds - start.writer.cpu_seconds,
            ),
            peak_rss_mb: self.writer.peak_rss_bytes as f64 / 1e6,
            simulator_cores: (self.simulator_cpu_seconds - start.simulator_cpu_seconds) / seconds,
            broker_cores: broker.map(|(now, before)| (now - before) / seconds),
            events: Some(events.round()),
            db2_statements_per_million: Some(per_million(
                (self.statements - start.statements) as f64,
            )),
            db2_round_trips_per_million: Some(per_million(
                (self.round_trips - start.round_trips) as f64,
            )),
            median_delay_ms: None,
            p99_delay_ms: None,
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
    expected: &'a Expected,
    is_transactional: bool,
    simulator: u32,
    db2: Client,
}

impl<'a> Meter<'a> {
    pub fn new(
        topics: &'a Topics,
        database: &Database,
        expected: &'a Expected,
        is_transactional: bool,
    ) -> Result<Self> {
        let mut db2 = database.connect("")?;
        db2.execute("CALL SIM.RESET_STATEMENTS()")?;
        Ok(Self {
            topics,
            expected,
            is_transactional,
            simulator: database.simulator_id()?,
            db2,
        })
    }

    pub fn reading(&mut self, records: u64, writer: Usage) -> Result<Reading> {
        let at = Instant::now();
        let cpu_seconds = |id: &u32| Usage::of(*id).map(|usage| usage.cpu_seconds);
        let brokers = self
            .topics
            .process_ids
            .iter()
            .map(cpu_seconds)
            .collect::<Result<Vec<_>>>()?;
        let totals = self
            .db2
            .query("SELECT STATEMENTS, ROUND_TRIPS FROM SIM.TOTALS")?
            .concat();
        let total = |at: usize| totals[at].as_u64().context("SIM.TOTALS has a NULL");
        Ok(Reading {
            at,
            records,
            events: records as f64 * self.expected.events as f64
                / self.expected.records.max(1) as f64,
            statements: total(0)?,
            round_trips: total(1)?,
            writer,
            simulator_cpu_seconds: cpu_seconds(&self.simulator)?,
            broker_cpu_seconds: brokers.into_iter().reduce(|sum, one| sum + one),
        })
    }

    /// For a process that is about to start.
    pub fn zero(&mut self) -> Result<Reading> {
        let nothing = Usage {
            cpu_seconds: 0.0,
            peak_rss_bytes: 0,
        };
        self.reading(0, nothing)
    }

    /// The reading `lead_in` after the first record, or after a quarter of the records. For a
    /// backlog so small that most of it comes at once, it is the present one.
    pub fn after_start(&mut self, writer: &mut impl Writer, lead_in: Duration) -> Result<Reading> {
        let now = self.reading(0, Usage::of(writer.id())?)?;
        let mut start = self.until(writer, &now, 1, Duration::MAX)?;
        if !lead_in.is_zero() {
            start = self.until(writer, &start, self.expected.records / 4, lead_in)?;
        }
        Ok(if start.records * 2 > self.expected.records {
            now
        } else {
            start
        })
    }

    /// The reading at the last record, or at the first new one after `limit`.
    pub fn last_record(
        &mut self,
        writer: &mut impl Writer,
        start: &Reading,
        limit: Duration,
    ) -> Result<Reading> {
        let all = self.expected.records;
        let mut last = self.until(writer, start, all, limit)?;
        while self.is_transactional && last.records >= all && last.at.elapsed() < LAST_TRANSACTION {
            thread::sleep(Duration::from_millis(20));
            let records = self.topics.count()?;
            if records > last.records {
                last = self.reading(records, Usage::of(writer.id())?)?;
            }
        }
        last.events = last.events.min(self.expected.events as f64);
        Ok(last)
    }

    /// Returns when there are so many records, or at the first new one after `limit`.
    pub fn until(
        &mut self,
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
                    last_progress.elapsed() < LONGEST_SILENCE,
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
            // With thousands of topics, one question takes seconds.
            let longest = Duration::from_secs_f64((left / 4.0).clamp(0.5, 10.0));
            thread::sleep(pause.max((2 * cost).min(longest)));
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
