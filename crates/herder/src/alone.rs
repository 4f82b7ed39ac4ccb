//! A worker that runs every connector itself, and keeps their definitions in memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::records::{Definition, Target};
use crate::runner::Runners;
use crate::shared::Shared;

const ROUND: Duration = Duration::from_millis(200);

pub(crate) fn define_files(shared: &Shared) {
    let definitions = &mut shared.state().definitions;
    for file in &shared.settings.files {
        let mut definition = Definition::new(file.keys.clone(), Target::Running, definitions);
        definition.files = Some(String::new());
        definitions.insert(file.prepared.settings.name.clone(), definition);
    }
}

/// Returns whether all went well, after a stop or when the command line's work is done.
pub(crate) fn supervise(shared: &Arc<Shared>) -> bool {
    let has_files = !shared.settings.files.is_empty();
    let waker = Arc::clone(shared);
    let _hook = shared.shutdown.on_request(move || waker.wake());
    let mut runners = Runners::new(shared);
    let mut is_clean_exit = true;
    loop {
        let exits = runners.collect();
        is_clean_exit &= !exits.failed_at_shutdown;
        let is_stopping = shared.shutdown.is_requested();
        let definitions = shared.state().definitions.clone();
        if !is_stopping {
            runners.follow(&definitions, true);
        }
        let reports = runners
            .reports()
            .map(|(name, report)| (name.clone(), report));
        let reports = reports.collect();
        let mut worker = shared.state();
        (worker.reports, worker.last_round) = (reports, Instant::now());
        drop(worker);

        let names = || definitions.keys();
        let is_done = has_files && exits.by_itself && names().all(|name| runners.is_over(name));
        if (is_stopping || is_done) && runners.busy().next().is_none() {
            return is_clean_exit && !(has_files && names().any(|name| runners.has_failed(name)));
        }
        shared.wait_for_work(ROUND);
    }
}
