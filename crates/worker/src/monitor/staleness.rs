//! Tells when the topics were last current: once Kafka has what the loop had read by then.

use std::time::{Duration, Instant};

use db2stream_model::{Position, now_ns};

use super::observed::{Monitor, Observed};

/// The loop has sent every change of every table that was committed before `moment`.
#[derive(Clone, Copy)]
pub(crate) struct CaughtUp {
    pub moment: Instant,
    /// With transactions, consumers see those records only once this offset is stored.
    pub visible_at: Option<Position>,
}

impl Monitor {
    /// The producer has been given this many records by now.
    pub(crate) fn note_caught_up(&self, caught_up: CaughtUp, records: Option<u64>) {
        let Some(records) = records else {
            return;
        };
        let mut observed = self.lock();
        let delivery = &mut observed.delivery;
        // After a restore, an earlier position may never be stored.
        let is_ahead = |(last, _): &mut (CaughtUp, u64)| last.visible_at > caught_up.visible_at;
        while delivery.caught_up.pop_back_if(is_ahead).is_some() {}
        match delivery.caught_up.back_mut() {
            Some((last, before)) if *before == records => last.moment = caught_up.moment,
            _ => {
                let has_records = records > delivery.visible;
                let visible_at = caught_up.visible_at.filter(|_| has_records);
                (delivery.caught_up).push_back((
                    CaughtUp {
                        visible_at,
                        ..caught_up
                    },
                    records,
                ));
            }
        }
        self.confirm_delivered(&mut observed);
    }

    pub(super) fn note_stored(&self, position: Option<Position>) {
        let mut observed = self.lock();
        observed.delivery.stored = position;
        self.confirm_delivered(&mut observed);
    }

    pub(super) fn confirm_delivered(&self, observed: &mut Observed) {
        let (is_kafka_up, delivery) = (observed.silence.is_none(), &mut observed.delivery);
        let (acknowledged, stored) = (delivery.acknowledged, delivery.stored);
        let is_visible = |(caught_up, records): &mut (CaughtUp, u64)| {
            is_kafka_up && *records <= acknowledged && caught_up.visible_at <= stored
        };
        while let Some((caught_up, records)) = delivery.caught_up.pop_front_if(is_visible) {
            delivery.visible = records;
            self.metrics.staleness.confirm(caught_up.moment);
        }
    }

    /// Takes the commit time, by this machine's clock, of a change that the topics may lack.
    pub(super) fn note_unsent(&self, time_ns: i64) {
        let age = Duration::from_nanos(now_ns().saturating_sub(time_ns).max(0).unsigned_abs());
        if let Some(moment) = Instant::now().checked_sub(age) {
            self.metrics.staleness.doubt(moment);
        }
    }
}

#[cfg(test)]
mod tests {
    use db2stream_model::Lsn;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn hours(monitor: &Monitor) -> f64 {
        (monitor.metrics.staleness.seconds() / 3600.0).round()
    }

    fn caught_up(hours_ago: u32, commit: Option<u128>) -> CaughtUp {
        CaughtUp {
            moment: Instant::now() - hours_ago * HOUR,
            visible_at: commit.map(|commit| Position::AfterCommit(Lsn::new(commit))),
        }
    }

    #[test]
    fn a_backlog_counts_from_its_first_change_whatever_db2s_clock_says() {
        let (monitor, hour_ns) = (Monitor::new("backlog"), HOUR.as_nanos() as i64);
        monitor.lock().clock_skew_ns = 7 * hour_ns;
        monitor.begin_batch(now_ns() + 2 * hour_ns);
        assert_eq!(hours(&monitor), 5.0);
        monitor.note_caught_up(caught_up(1, None), Some(10));
        monitor.note_acknowledged(9, None);
        assert_eq!(hours(&monitor), 5.0);
        monitor.note_acknowledged(10, None);
        assert_eq!(hours(&monitor), 1.0);
    }

    #[test]
    fn records_in_a_transaction_count_once_it_is_committed() {
        let monitor = Monitor::new("transactions");
        monitor.note_caught_up(caught_up(3, Some(1)), Some(0));
        monitor.note_caught_up(caught_up(2, Some(2)), Some(10));
        monitor.note_acknowledged(10, None);
        assert_eq!(hours(&monitor), 3.0);
        monitor.note_stored(Some(Position::AfterCommit(Lsn::new(2))));
        assert_eq!(hours(&monitor), 2.0);
        // Commits to other tables move the position, and need no transaction.
        monitor.note_caught_up(caught_up(1, Some(3)), Some(10));
        assert_eq!(hours(&monitor), 1.0);
    }
}
