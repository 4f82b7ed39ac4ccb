//! How old a connector's topics may be, on this machine's monotonic clock.

use std::time::Instant;

use parking_lot::Mutex;
use prometheus::Gauge;

pub struct Staleness {
    gauge: Gauge,
    current: Mutex<Current>,
}

struct Current {
    at: Instant,
    /// Until then, `at` is the connector's arrival on this worker, or earlier if more is known.
    is_confirmed: bool,
}

impl Staleness {
    pub(crate) fn new(gauge: Gauge) -> Self {
        let current = Mutex::new(Current {
            at: Instant::now(),
            is_confirmed: false,
        });
        Self { gauge, current }
    }

    /// The topics hold every change that was committed before `moment`.
    pub fn confirm(&self, moment: Instant) {
        let mut current = self.current.lock();
        if !std::mem::replace(&mut current.is_confirmed, true) || moment > current.at {
            current.at = moment;
        }
    }

    /// The topics may lack changes from `moment` on. A connector that was away learns so of its backlog.
    pub fn doubt(&self, moment: Instant) {
        let mut current = self.current.lock();
        if !current.is_confirmed {
            current.at = current.at.min(moment);
        }
    }

    pub(crate) fn measure(&self) {
        self.gauge.set(self.seconds());
    }

    pub fn seconds(&self) -> f64 {
        self.current.lock().at.elapsed().as_secs_f64()
    }
}
