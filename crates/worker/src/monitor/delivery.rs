//! Follows batches from Db2's commit to Kafka's acknowledgement.

use std::time::Duration;

use db2stream_model::{Error, now_ns};

use super::observed::{Batch, Delivery, Monitor, Observed, seconds};

impl Monitor {
    /// A new producer is there, or could not be had.
    pub(crate) fn note_producer(&self, queue_capacity: Option<u64>) {
        self.metrics.kafka_up.set(queue_capacity.is_some().into());
        let Some(capacity) = queue_capacity else {
            return;
        };
        self.metrics.queue_capacity.set(capacity as f64);
        self.metrics.set_oldest_pending(None);
        let mut observed = self.lock();
        observed.delivery = Delivery::default();
        (observed.status.retried_error, observed.silence) = (None, None);
        self.show_retrying(&observed);
    }

    /// A batch whose first change has this commit time is about to be sent.
    pub(crate) fn begin_batch(&self, oldest_ns: i64) {
        let mut observed = self.lock();
        let oldest_ns = oldest_ns.saturating_sub(observed.clock_skew_ns);
        self.note_unsent(oldest_ns);
        let batch = Batch {
            oldest_ns,
            newest_ns: oldest_ns,
            end: None,
        };
        observed.delivery.pending.push_back(batch);
        self.show_lag(&observed);
    }

    /// With that batch, the producer has been given this many records.
    pub(crate) fn end_batch(&self, newest_ns: i64, records: u64) {
        let mut observed = self.lock();
        let newest_ns = newest_ns.saturating_sub(observed.clock_skew_ns);
        let pending = &mut observed.delivery.pending;
        let Some(batch) = pending.pop_back() else {
            return;
        };
        match pending.back_mut() {
            // Batches that made no record must not pile up during an outage.
            Some(last) if last.end == Some(records) => last.newest_ns = newest_ns,
            _ => pending.push_back(Batch {
                newest_ns,
                end: Some(records),
                ..batch
            }),
        }
    }

    /// Takes the producer's totals.
    pub(crate) fn note_sent(&self, records: u64, bytes: u64, waited: Duration) {
        let (metrics, mut observed) = (&self.metrics, self.lock());
        let last = &mut observed.delivery;
        metrics.records.inc_by(records.saturating_sub(last.records));
        metrics
            .record_bytes
            .inc_by(bytes.saturating_sub(last.bytes));
        (metrics.queue_wait).inc_by(waited.saturating_sub(last.waited).as_secs_f64());
        (last.records, last.bytes, last.waited) = (records, bytes, waited);
    }

    pub(crate) fn note_queue(&self, records: u64, bytes: u64, capacity: u64) {
        self.metrics.queue_capacity.set(capacity as f64);
        self.metrics.queue_records.set(records as f64);
        self.metrics.queue_bytes.set(bytes as f64);
    }

    /// Kafka has acknowledged the producer's first `records`, and may have fallen silent since.
    pub(crate) fn note_acknowledged(&self, records: u64, silence: Option<Error>) {
        let (metrics, mut observed) = (&self.metrics, self.lock());
        let is_done = |batch: &mut Batch| batch.end.is_some_and(|end| end <= records);
        while let Some(batch) = observed.delivery.pending.pop_front_if(is_done) {
            let lag_ns = now_ns().saturating_sub(batch.oldest_ns).max(0);
            metrics.acknowledgement_lag.observe(seconds(lag_ns));
            metrics.last_event.set(seconds(batch.newest_ns));
        }
        metrics.kafka_up.set(silence.is_none().into());
        (observed.silence, observed.delivery.acknowledged) = (silence, records);
        self.confirm_delivered(&mut observed);
        self.show_lag(&observed);
        self.show_retrying(&observed);
    }

    fn show_lag(&self, observed: &Observed) {
        let oldest = observed.delivery.pending.front();
        (self.metrics).set_oldest_pending(oldest.map(|batch| batch.oldest_ns));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_pending_until_its_last_record_is_acknowledged() {
        let monitor = Monitor::new("delivery");
        let done = || monitor.metrics.acknowledgement_lag.get_sample_count();
        monitor.begin_batch(1_000_000_000);
        monitor.note_acknowledged(7, None);
        assert_eq!(done(), 0, "the batch is still being sent");
        monitor.end_batch(2_000_000_000, 10);
        for _ in 0..100 {
            monitor.begin_batch(3_000_000_000);
            monitor.end_batch(4_000_000_000, 10);
        }
        assert_eq!(monitor.lock().delivery.pending.len(), 1);
        monitor.note_acknowledged(9, None);
        assert_eq!(done(), 0);
        monitor.note_acknowledged(10, None);
        assert_eq!((done(), monitor.metrics.last_event.get()), (1, 4.0));
    }
}
