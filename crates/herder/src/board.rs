//! What the supervising thread and the callers of the herder share.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use db2stream_config::WorkerSettings;
use db2stream_model::Shutdown;

use crate::cluster::Topics;
use crate::records::{Definitions, Report};
use crate::{Connector, RequestError, Result, lock};

pub(crate) struct Shared {
    pub settings: WorkerSettings,
    pub worker_id: String,
    pub shutdown: Shutdown,
    /// Set once a worker of a cluster has joined it, and read its topics.
    pub topics: OnceLock<std::sync::Arc<Topics>>,
    pub kafka_cluster_id: OnceLock<String>,
    board: Mutex<Board>,
    changed: Condvar,
}

pub(crate) struct Board {
    pub definitions: Definitions,
    pub reports: BTreeMap<String, Report>,
    /// Why the worker is not ready.
    pub unready: Option<String>,
    /// When the supervising thread last began a round.
    pub last_round: Instant,
    /// There is something for that thread to do.
    pub has_news: bool,
}

impl Shared {
    pub fn new(settings: WorkerSettings, worker_id: String, shutdown: &Shutdown) -> Self {
        let board = Board {
            definitions: Definitions::new(),
            reports: BTreeMap::new(),
            unready: (settings.cluster.as_ref())
                .map(|cluster| format!("the worker has not joined group {} yet", cluster.name)),
            last_round: Instant::now(),
            has_news: false,
        };
        Self {
            settings,
            worker_id,
            shutdown: shutdown.clone(),
            topics: OnceLock::new(),
            kafka_cluster_id: OnceLock::new(),
            board: Mutex::new(board),
            changed: Condvar::new(),
        }
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }

    pub fn wake(&self) {
        self.board().has_news = true;
        self.changed.notify_all();
    }

    /// Waits up to `most` for [`Self::wake`].
    pub fn rest(&self, most: Duration) {
        let woken = (self.changed).wait_timeout_while(self.board(), most, |board| !board.has_news);
        woken.unwrap_or_else(PoisonError::into_inner).0.has_news = false;
    }

    pub fn view(&self, name: &str) -> Result<Connector> {
        let board = self.board();
        let definition = board.definitions.get(name);
        let definition = definition.ok_or_else(|| RequestError::NotFound(name.to_owned()))?;
        let report = board.reports.get(name);
        Ok(Connector::new(name, definition, report, &self.worker_id))
    }
}
