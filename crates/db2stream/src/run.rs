//! `db2stream run`.

use db2stream_herder::Herder;

use crate::files::{Files, load_worker, log_warnings};
use crate::outcome::{Failure, Outcome, succeed_if};
use crate::signals::shutdown_on_signal;

/// Each connector has its own threads, and one that fails leaves the others running.
pub fn execute(files: &Files) -> Outcome {
    let (settings, report) = load_worker(files)?;
    log_warnings(&report);
    let is_api_optional = settings.is_api_optional();
    let listeners = db2stream_rest::bind(&settings.rest, is_api_optional).map_err(|error| {
        match settings.rest.errors.is_empty() {
            true => Failure::Error(error),
            false => Failure::Usage(error.to_string()),
        }
    })?;
    db2stream_db2::load_driver()?;
    db2stream_worker::show_progress_bars();
    let shutdown = shutdown_on_signal()?;
    let herder = Herder::start(settings, listeners.worker_id(), &shutdown)?;
    let _server = listeners.serve(herder.clone(), crate::logging::levels())?;
    succeed_if(herder.wait()?)
}
