//! Which tables a connector does not try to read, because of an error of theirs.
//!
//! A table's error ends the run like any other. The next run starts from the stored checkpoint
//! without that table, so quarantine needs no second way to recover half-sent batches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use db2stream_config::QuarantineSettings;
use db2stream_model::{Action, Error, Result, TableId};
use parking_lot::Mutex;

/// An error is stored in the offsets topic, whose records must stay small.
const LONGEST_ERROR: usize = 2000;

/// What the runs of one connector share. A new connector tries every table.
#[derive(Clone, Default)]
pub(crate) struct Quarantine {
    settings: Option<QuarantineSettings>,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    errors: BTreeMap<TableId, Arc<str>>,
    retry_at: Option<Instant>,
    has_streamed: bool,
}

impl Quarantine {
    pub(crate) fn new(settings: Option<QuarantineSettings>) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    /// Takes the tables that the error belongs to, or gives it back if that would not help.
    pub(crate) fn admit(&self, error: Error) -> Result<()> {
        let mut shared = self.shared.lock();
        let is_news = error
            .tables()
            .iter()
            .any(|id| !shared.errors.contains_key(id));
        let settings = (self.settings).filter(|_| is_news && error.action() == Action::Quarantine);
        let Some(settings) = settings else {
            return Err(error);
        };
        let names: Vec<String> = error.tables().iter().map(TableId::to_string).collect();
        tracing::error!(
            "{} goes into quarantine, and the other tables go on: {error}",
            names.join(", ")
        );
        let text: String = error.to_string().chars().take(LONGEST_ERROR).collect();
        (shared.errors).extend(error.tables().iter().map(|id| (id.clone(), (*text).into())));
        shared.retry_at =
            (settings.retry_interval).and_then(|wait| Instant::now().checked_add(wait));
        Ok(())
    }

    pub(crate) fn errors(&self) -> BTreeMap<TableId, Arc<str>> {
        self.shared.lock().errors.clone()
    }

    /// Lets all tables be tried again if it is time to, and says whether it is.
    pub(crate) fn release_if_due(&self) -> bool {
        let mut shared = self.shared.lock();
        let is_due = (shared.retry_at.take_if(|at| *at <= Instant::now())).is_some();
        if is_due {
            tracing::info!("Trying the tables in quarantine again.");
            shared.errors.clear();
        }
        is_due
    }

    /// Whether what a connector does once at its start, such as a snapshot, is behind it.
    pub(crate) fn has_streamed(&self) -> bool {
        self.settings.is_some() && self.shared.lock().has_streamed
    }

    pub(crate) fn note_streaming(&self) {
        self.shared.lock().has_streamed = true;
    }
}
