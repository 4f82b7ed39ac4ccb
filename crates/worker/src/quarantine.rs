//! Which tables a connector leaves alone, and telling the operator of them.
//!
//! A table's error ends the run like any other. The next run starts from the stored checkpoint
//! without that table, so parking needs no second way to recover half-sent batches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use db2stream_config::QuarantineSettings;
use db2stream_model::{Checkpoint, Error, Result, TableId, TableMemories};

use crate::monitor::{Monitor, ParkedTable};

const REMINDER_INTERVAL: Duration = Duration::from_secs(300);
/// A cause is stored in the offsets topic, whose records must stay small.
const LONGEST_CAUSE: usize = 2000;

/// What the runs of one connector share. A new connector holds nothing, so it tries every table.
#[derive(Clone, Default)]
pub(crate) struct Quarantine {
    settings: Option<QuarantineSettings>,
    /// Each table with its error.
    pub held: BTreeMap<TableId, String>,
    retry_at: Option<Instant>,
    has_streamed: Arc<AtomicBool>,
}

impl Quarantine {
    pub(crate) fn new(settings: Option<QuarantineSettings>) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    /// Holds the tables that the error belongs to, or gives it back if that would not help.
    pub(crate) fn admit(&mut self, error: Error) -> Result<()> {
        let is_news = error.tables().iter().any(|id| !self.held.contains_key(id));
        let Some(settings) = (self.settings).filter(|_| is_news && error.is_permanent()) else {
            return Err(error);
        };
        let names: Vec<String> = error.tables().iter().map(TableId::to_string).collect();
        tracing::error!(
            "{} goes into quarantine, and the other tables go on: {error}",
            names.join(", ")
        );
        let cause: String = error.to_string().chars().take(LONGEST_CAUSE).collect();
        (self.held).extend(error.tables().iter().map(|id| (id.clone(), cause.clone())));
        self.retry_at = (settings.retry_interval).and_then(|wait| Instant::now().checked_add(wait));
        Ok(())
    }

    pub(crate) fn is_time_to_retry(&self) -> bool {
        self.retry_at.is_some_and(|at| at <= Instant::now())
    }

    pub(crate) fn release(&mut self) {
        tracing::info!("Trying the tables in quarantine again.");
        (self.held, self.retry_at) = (BTreeMap::new(), None);
    }

    /// Whether what a connector does once at its start, such as a snapshot, is behind it.
    pub(crate) fn has_streamed(&self) -> bool {
        self.settings.is_some() && self.has_streamed.load(Ordering::Relaxed)
    }

    pub(crate) fn note_streaming(&self) {
        self.has_streamed.store(true, Ordering::Relaxed);
    }
}

/// Keeps status, metrics and log in step with the parked tables.
pub(crate) struct ParkingReport {
    monitor: Monitor,
    seen: Arc<TableMemories>,
    reminded: Option<Instant>,
}

impl ParkingReport {
    pub(crate) fn new(monitor: &Monitor) -> Self {
        Self {
            monitor: monitor.clone(),
            seen: Arc::default(),
            reminded: None,
        }
    }

    pub(crate) fn show(&mut self, checkpoint: &Checkpoint) {
        if Arc::ptr_eq(&self.seen, &checkpoint.tables) {
            return;
        }
        for (id, _) in self
            .seen
            .iter()
            .filter(|(_, memory)| memory.parked.is_some())
        {
            if (checkpoint.tables.get(id)).is_some_and(|memory| memory.parked.is_none()) {
                tracing::info!("{id} has been replayed, and leaves quarantine.");
            }
        }
        self.seen = Arc::clone(&checkpoint.tables);
        let parked = checkpoint.parked().map(|(table, parking)| ParkedTable {
            table: table.clone(),
            position: parking.position,
            cause: parking.cause.clone(),
        });
        self.monitor.set_parked(parked.collect());
    }

    pub(crate) fn remind(&mut self, checkpoint: &Checkpoint) {
        if self
            .reminded
            .is_some_and(|at| at.elapsed() < REMINDER_INTERVAL)
        {
            return;
        }
        self.reminded = Some(Instant::now());
        for (id, parking) in checkpoint.parked() {
            tracing::warn!(
                "{id} is parked at {}, so its CD table must keep all after that. Mend the cause and restart the connector to replay it.",
                parking.position
            );
        }
    }
}
