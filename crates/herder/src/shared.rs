//! What the supervising thread and the callers of the herder share.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use db2stream_config::WorkerSettings;
use db2stream_model::Shutdown;

use crate::records::{Definitions, Report};
use crate::threads::lock;
use crate::view::{Connector, RequestError, Result};

/// How often a caller looks at the state while it waits for a change.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Shared {
    pub settings: WorkerSettings,
    pub worker_id: String,
    pub shutdown: Shutdown,
    pub kafka_cluster_id: OnceLock<String>,
    worker: Mutex<WorkerState>,
    changed: Condvar,
}

pub(crate) struct WorkerState {
    pub definitions: Definitions,
    pub reports: BTreeMap<String, Report>,
    /// Why the worker is not ready.
    pub unready: Option<String>,
    /// When the supervising thread last began a round.
    pub last_round: Instant,
    /// There is something for that thread to do.
    pub has_work: bool,
}

impl Shared {
    pub fn new(settings: WorkerSettings, worker_id: String, shutdown: &Shutdown) -> Self {
        let worker = WorkerState {
            definitions: Definitions::new(),
            reports: BTreeMap::new(),
            unready: (settings.cluster.as_ref())
                .map(|cluster| format!("the worker has not joined group {} yet", cluster.name)),
            last_round: Instant::now(),
            has_work: false,
        };
        Self {
            settings,
            worker_id,
            shutdown: shutdown.clone(),
            kafka_cluster_id: OnceLock::new(),
            worker: Mutex::new(worker),
            changed: Condvar::new(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, WorkerState> {
        lock(&self.worker)
    }

    pub fn wake(&self) {
        self.state().has_work = true;
        self.changed.notify_all();
    }

    /// Waits up to `most` for [`Self::wake`].
    pub fn wait_for_work(&self, most: Duration) {
        let woken =
            (self.changed).wait_timeout_while(self.state(), most, |worker| !worker.has_work);
        woken.unwrap_or_else(PoisonError::into_inner).0.has_work = false;
    }

    pub fn view(&self, name: &str) -> Result<Connector> {
        let worker = self.state();
        let definition = worker.definitions.get(name);
        let definition = definition.ok_or_else(|| RequestError::NotFound(name.to_owned()))?;
        let report = worker.reports.get(name);
        Ok(Connector::new(name, definition, report, &self.worker_id))
    }
}
