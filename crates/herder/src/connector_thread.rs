//! The thread of one start of a connector: it reads the settings, runs the connector, and after a
//! failure waits until a restart is due.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use db2stream_config::{FileConnector, Prepared};
use db2stream_model::{Code, Error, Shutdown};
use db2stream_worker::{Monitor, forget_refused_login};

use crate::records::Definition;
use crate::restart::{Failure, PendingRestart, Restarts};
use crate::runner::origin;
use crate::shared::Shared;

pub(crate) struct ConnectorThread {
    pub name: String,
    pub definition: Definition,
    /// Whether it takes the settings as they were read at the worker's start.
    pub is_first: bool,
    pub restarts: Restarts,
    pub started: Instant,
    pub shared: Arc<Shared>,
    pub monitor: Monitor,
    pub stop: Shutdown,
    pub progress: Arc<Progress>,
}

/// What the thread tells its supervisor, in this order.
#[derive(Default)]
pub(crate) struct Progress {
    pub prepared: OnceLock<Prepared>,
    pub restart: OnceLock<PendingRestart>,
    pub outcome: OnceLock<Result<(), Error>>,
    pub is_restart_due: AtomicBool,
}

impl ConnectorThread {
    pub fn run(self) {
        // At the error level, so that no choice of log level drops the name.
        let _span = tracing::error_span!("connector", name = %self.name).entered();
        let with_the_worker = self.stop.clone();
        let _hook = (self.shared.shutdown).on_request(move || with_the_worker.request());
        let outcome = catch_panic(|| self.run_connector());
        self.log(&outcome);
        let failed = outcome.as_ref().err().filter(|_| !self.stop.is_requested());
        let restart = failed.and_then(|error| self.plan_restart(error));
        self.progress.outcome.get_or_init(|| outcome);
        self.shared.wake();
        if let Some(restart) = restart {
            self.wait_for(restart);
        }
    }

    fn run_connector(&self) -> Result<(), Error> {
        let prepared = prepare(&self.definition, self.is_first, &self.shared)?;
        let settings = &self.progress.prepared.get_or_init(|| prepared).settings;
        if self.restarts.count() == 0 {
            // Somebody may have unlocked the account. A stop shows again in the run.
            let _ = forget_refused_login(&settings.database, self.started, &self.stop);
        }
        db2stream_worker::run(settings, &self.monitor, &self.stop)
    }

    fn log(&self, outcome: &Result<(), Error>) {
        let is_clustered = self.shared.settings.cluster.is_some();
        match outcome {
            Ok(()) => tracing::info!("Stopped."),
            Err(error) if is_clustered && error.code() == Code::Fenced => {
                tracing::warn!(
                    "Fenced by another instance. The connector starts again if it is still this worker's."
                );
            }
            Err(error) if self.definition.files.is_some() => tracing::error!("{error}"),
            Err(error) => tracing::error!("{}", self.progress.scrub(&error.to_string())),
        }
    }

    fn plan_restart(&self, error: &Error) -> Option<&PendingRestart> {
        let file = own_file(&self.definition, &self.shared);
        let restart = self.restarts.clone().after(&Failure {
            error,
            lasted: self.started.elapsed(),
            keys: &self.definition.config,
            settings: self.progress.prepared.get().map(|it| &it.settings),
            has_secret_files: file.is_some_and(FileConnector::has_secret_files),
        })?;
        Some(self.progress.restart.get_or_init(|| restart))
    }

    fn wait_for(&self, restart: &PendingRestart) {
        let (settings, definition) = (&self.shared.settings, &self.definition);
        let read_secrets = || {
            let read = settings.connector(&definition.config, origin(definition));
            Some(read.ok()?.settings.secrets())
        };
        // Otherwise the process may be about to end.
        if restart.keeps_worker_up || settings.cluster.is_some() || settings.files.is_empty() {
            tracing::info!("{}", restart.announcement());
        }
        if restart.wait(&self.stop, read_secrets).is_ok() {
            tracing::info!("Starting again (restart {}).", restart.restarts.count());
            self.progress.is_restart_due.store(true, Ordering::Release);
            self.shared.wake();
        }
    }
}

impl Progress {
    pub fn scrub(&self, text: &str) -> String {
        let prepared = self.prepared.get();
        prepared.map_or_else(|| text.to_owned(), |prepared| prepared.scrub(text))
    }
}

fn own_file<'a>(definition: &Definition, shared: &'a Shared) -> Option<&'a FileConnector> {
    let mut files = shared.settings.files.iter();
    let is_its =
        |file: &FileConnector| [&file.keys, &file.stored_keys].contains(&&*definition.config);
    files.find(|file| definition.files.is_some() && is_its(file))
}

fn prepare(definition: &Definition, is_first: bool, shared: &Shared) -> Result<Prepared, Error> {
    let (settings, origin) = (&shared.settings, origin(definition));
    let own = own_file(definition, shared);
    if let Some(file) = own.filter(|_| is_first) {
        return Ok(file.prepared.clone());
    }
    let prepared = settings.connector(&definition.config, origin).map_err(|problems| {
        Error::permanent(
            problems.to_string(),
            "Correct the configuration, or what it refers to on this worker, and restart the connector.",
        )
    })?;
    for finding in prepared.warnings.iter().filter(|_| own.is_none()) {
        tracing::warn!("{finding}");
    }
    Ok(prepared)
}

fn catch_panic(work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::permanent(
            "the connector panicked, which is a bug in db2stream",
            "The worker's standard error says where. Report that, and restart the connector.",
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_the_connectors_error() {
        let error = catch_panic(|| std::panic::resume_unwind(Box::new("defect"))).unwrap_err();
        assert_eq!(
            error.cause(),
            "the connector panicked, which is a bug in db2stream"
        );
    }
}
