//! `db2stream run`.

use clap::Args;
use db2stream_config::Environment;
use db2stream_herder::Herder;

use crate::files::{Files, overrides};
use crate::outcome::{Failure, Outcome};
use crate::signals::shutdown_on_signal;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub files: Files,
}

/// Each connector has its own threads, and one that fails leaves the others running.
pub fn execute(options: &Options) -> Outcome {
    let (settings, report) = db2stream_config::load_worker(
        &options.files.paths,
        &overrides(&options.files)?,
        &Environment::from_process(),
    )
    .map_err(|problems| Failure::Usage(problems.to_string()))?;
    report
        .warnings()
        .for_each(|finding| tracing::warn!("{finding}"));
    // Connectors from files need no API, and have always run without one.
    let is_api_optional = settings.cluster.is_none() && !settings.files.is_empty();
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
    match herder.wait()? {
        true => Ok(()),
        false => Err(Failure::Reported),
    }
}
