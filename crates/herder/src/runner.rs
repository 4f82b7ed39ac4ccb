//! Makes connectors' threads follow their definitions. Nothing here waits for a connector.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use db2stream_config::Origin;
use db2stream_model::{Code, Shutdown};
use db2stream_worker::Monitor;

use crate::connector_thread::{ConnectorThread, Progress};
use crate::health::Health;
use crate::records::{Definition, Definitions, PendingRequest, Report, State, Target, shortened};
use crate::restart::{PendingRestart, Restarts, STABLE_RUN};
use crate::shared::Shared;
use crate::threads::spawn;

/// A connector that takes longer than this to stop is reported as failed.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// Gives a former owner that has woken the time to learn that it is one.
const WAIT_AFTER_FENCING: Duration = Duration::from_secs(1);

/// The connectors that are on this worker.
pub(crate) struct Runners {
    shared: Arc<Shared>,
    by_name: BTreeMap<String, Runner>,
    /// The command line's connectors that have not been started yet.
    unstarted: BTreeSet<String>,
}

/// How connectors' threads have ended since the last look.
#[derive(Default)]
pub(crate) struct Exits {
    pub by_itself: bool,
    pub fenced: bool,
    /// One failed while the worker was stopping.
    pub failed_at_shutdown: bool,
}

struct Runner {
    definition: Definition,
    /// It was deleted or has moved, and is dropped once its thread has ended.
    is_leaving: bool,
    monitor: Monitor,
    /// The topics that former owners wrote to.
    inherited: Arc<BTreeSet<String>>,
    /// The ids of the definition's requests that the monitor was given.
    submitted: Vec<String>,
    run: Option<Run>,
    /// Those that have led to the present run, or lead to the next.
    automatic_restarts: Restarts,
}

/// One start of a connector.
struct Run {
    restarts: u64,
    started: Instant,
    stop: Shutdown,
    stopping_since: Option<Instant>,
    progress: Arc<Progress>,
    /// When its end was noticed.
    ended: Option<Instant>,
}

impl Runners {
    pub fn new(shared: &Arc<Shared>) -> Self {
        let files = shared.settings.files.iter();
        Self {
            shared: Arc::clone(shared),
            by_name: BTreeMap::new(),
            unstarted: files
                .map(|file| file.prepared.settings.name.clone())
                .collect(),
        }
    }

    /// Takes note of the threads that have ended.
    pub fn collect(&mut self) -> Exits {
        let mut exits = Exits::default();
        let is_clustered = self.shared.settings.cluster.is_some();
        let runs = self
            .by_name
            .values_mut()
            .filter_map(|runner| runner.run.as_mut());
        for run in runs.filter(|run| run.ended.is_none()) {
            let Some(outcome) = run.progress.outcome.get() else {
                continue;
            };
            run.ended = Some(Instant::now());
            let is_fenced = is_clustered && run.was_fenced();
            exits.fenced |= is_fenced;
            exits.by_itself |= !run.stop.is_requested();
            exits.failed_at_shutdown |=
                outcome.is_err() && !is_fenced && self.shared.shutdown.is_requested();
        }
        exits
    }

    /// Stops what is not among `own` or should not run, and starts what should if it `may_start`.
    pub fn follow(&mut self, own: &Definitions, may_start: bool) {
        let is_clustered = self.shared.settings.cluster.is_some();
        self.by_name.retain(|name, runner| {
            runner.follow(own.get(name), is_clustered);
            let is_gone = runner.is_leaving && runner.run.is_none();
            if is_gone {
                db2stream_metrics::forget(name);
            }
            !is_gone
        });
        for (name, definition) in own.iter().filter(|_| may_start) {
            let runner = (self.by_name.entry(name.clone()))
                .or_insert_with(|| Runner::new(name, definition, &self.shared));
            if runner.run.is_none() && definition.target == Target::Running {
                // A secret may come from something that can be read only once.
                let is_first = self.unstarted.remove(name) && !is_clustered;
                runner.start(name, is_first, &self.shared);
            }
        }
        for (name, runner) in &self.by_name {
            db2stream_metrics::set_state(name, runner.state(is_clustered).0);
        }
    }

    /// A report for each connector that stays here. Its `epoch` and `member` are left to the caller.
    pub fn reports(&self) -> impl Iterator<Item = (&String, Report)> {
        let staying = self.by_name.iter().filter(|(_, runner)| !runner.is_leaving);
        staying.map(|(name, runner)| (name, runner.report(name, &self.shared)))
    }

    /// The connectors whose threads have yet to end.
    pub fn busy(&self) -> impl Iterator<Item = (&String, &Definition)> {
        let is_busy = |runner: &Runner| runner.run.as_ref().is_some_and(|run| run.ended.is_none());
        let busy = self
            .by_name
            .iter()
            .filter(move |(_, runner)| is_busy(runner));
        busy.map(|(name, runner)| (name, &runner.definition))
    }

    /// Whether the connector has ended by itself, and the worker need not stay up for it.
    pub fn is_over(&self, name: &str) -> bool {
        let is_awaited = |run: &Run| {
            run.progress
                .restart
                .get()
                .is_some_and(|it| it.keeps_worker_up)
        };
        self.ended_run(name).is_some_and(|run| !is_awaited(run))
    }

    pub fn has_failed(&self, name: &str) -> bool {
        (self.ended_run(name)).is_some_and(|run| matches!(run.progress.outcome.get(), Some(Err(_))))
    }

    fn ended_run(&self, name: &str) -> Option<&Run> {
        (self.by_name.get(name)?.run.as_ref()).filter(|run| run.ended.is_some())
    }
}

impl Runner {
    fn new(name: &str, definition: &Definition, shared: &Shared) -> Self {
        let worker = shared.state();
        let earlier = worker.reports.get(name).filter(|report| {
            (&report.id, report.topic_resets) == (&definition.id, definition.topic_resets)
        });
        Self {
            definition: definition.clone(),
            is_leaving: false,
            monitor: Monitor::new(name),
            inherited: earlier
                .map(|report| report.topics.clone())
                .unwrap_or_default(),
            submitted: Vec::new(),
            run: None,
            automatic_restarts: Restarts::default(),
        }
    }

    fn follow(&mut self, definition: Option<&Definition>, is_clustered: bool) {
        let definition = definition.filter(|definition| definition.id == self.definition.id);
        self.is_leaving = definition.is_none();
        if let Some(definition) = definition.filter(|&definition| *definition != self.definition) {
            if definition.topic_resets != self.definition.topic_resets {
                self.monitor.forget_topics();
                self.inherited = Arc::default();
            }
            self.follow_requests(definition);
            self.definition = definition.clone();
        }
        let Some(run) = &mut self.run else {
            return;
        };
        if self.is_leaving
            || self.definition.target != Target::Running
            || self.definition.restarts != run.restarts
        {
            run.stopping_since.get_or_insert_with(Instant::now);
            run.stop.request();
        }
        let is_automatic =
            run.stopping_since.is_none() && run.progress.is_restart_due.load(Ordering::Acquire);
        let is_due = |ended: Instant| {
            run.stopping_since.is_some()
                || is_automatic
                || is_clustered && run.was_fenced() && ended.elapsed() >= WAIT_AFTER_FENCING
        };
        if run.ended.is_some_and(is_due) {
            let restart = run.progress.restart.get().filter(|_| is_automatic);
            self.automatic_restarts = restart.map(|it| it.restarts.clone()).unwrap_or_default();
            if is_automatic {
                self.monitor.count_restart();
            }
            self.run = None;
            self.withdraw_requests(Monitor::is_pending);
        }
    }

    /// Only the run that sees a request arrive takes it. Otherwise one that a dead worker has left
    /// in the definition could accept a later gap.
    fn follow_requests(&mut self, definition: &Definition) {
        self.withdraw_requests(|_, id| definition.requests.iter().all(|it| it.id != id));
        let arrived = (definition.requests.iter())
            .filter(|request| self.run.is_some() && !self.definition.requests.contains(request));
        for request in arrived.filter_map(PendingRequest::parse) {
            self.submitted.push(request.id.clone());
            self.monitor.submit(request);
        }
    }

    fn withdraw_requests(&mut self, is_withdrawn: impl Fn(&Monitor, &str) -> bool) {
        for id in (self.submitted).extract_if(.., |id| is_withdrawn(&self.monitor, id)) {
            self.monitor.finish_request(&id);
        }
    }

    fn start(&mut self, name: &str, is_first: bool, shared: &Arc<Shared>) {
        let run = Run {
            restarts: self.definition.restarts,
            started: Instant::now(),
            stop: Shutdown::default(),
            stopping_since: None,
            progress: Arc::default(),
            ended: None,
        };
        let thread = ConnectorThread {
            name: name.to_owned(),
            definition: self.definition.clone(),
            is_first,
            restarts: self.automatic_restarts.clone(),
            started: run.started,
            shared: Arc::clone(shared),
            monitor: self.monitor.clone(),
            stop: run.stop.clone(),
            progress: Arc::clone(&run.progress),
        };
        if let Err(error) = spawn("connector", move || thread.run()) {
            tracing::error!("{error}");
            run.progress.outcome.get_or_init(|| Err(error));
        }
        self.run = Some(run);
    }

    fn state(&self, is_clustered: bool) -> (State, Option<String>) {
        let target = self.definition.target;
        let Some(run) = &self.run else {
            return match target {
                Target::Running => (State::Unassigned, None),
                Target::Paused => (State::Paused, None),
                Target::Stopped => (State::Stopped, None),
            };
        };
        match (run.stopping_since, run.progress.outcome.get()) {
            _ if self.is_leaving => (State::Unassigned, None),
            (Some(since), _) if since.elapsed() >= STOP_TIMEOUT => {
                let trace = "the connector's thread does not stop. The connector goes on as asked \
                             once it has; restart the worker to end it.";
                (State::Failed, Some(trace.into()))
            }
            (Some(_), _) if target == Target::Running => (State::Restarting, None),
            (None, Some(Err(_))) if is_clustered && run.was_fenced() => (State::Restarting, None),
            (None, Some(Err(error))) => {
                let error = shortened(run.progress.scrub(&error.to_string()));
                self.monitor.note_error(error.clone());
                let next = run.progress.restart.get().map(PendingRestart::announcement);
                let lines = [error].into_iter().chain(self.restarts_line()).chain(next);
                (State::Failed, Some(Vec::from_iter(lines).join("\n")))
            }
            _ if run.started.elapsed() < STABLE_RUN => (State::Running, self.restarts_line()),
            _ => (State::Running, None),
        }
    }

    fn restarts_line(&self) -> Option<String> {
        let count = self.automatic_restarts.count();
        (count > 0).then(|| format!("Automatic restarts: {count}"))
    }

    fn report(&self, name: &str, shared: &Shared) -> Report {
        let (state, trace) = self.state(shared.settings.cluster.is_some());
        let applied = (self.submitted.iter()).filter(|id| !self.monitor.is_pending(id));
        let mut report = Report {
            id: self.definition.id.clone(),
            revision: self.definition.revision,
            topic_resets: self.definition.topic_resets,
            epoch: 0,
            member: String::new(),
            worker_id: shared.worker_id.clone(),
            state,
            trace,
            topics: Arc::default(),
            retried_error: None,
            quarantined: Vec::new(),
            tables: Vec::new(),
            more_tables: None,
            applied: Vec::from_iter(applied.cloned()),
            health: Health::measure(name, state),
        };
        let mut status = self.monitor.status();
        if !self.inherited.is_subset(&status.topics) {
            Arc::make_mut(&mut status.topics).extend(self.inherited.iter().cloned());
        }
        status.retried_error.take_if(|_| state != State::Running);
        // Without a run, it is not known what has to be taken out of a text.
        let progress = self.run.as_ref().map(|run| &run.progress);
        match progress.and_then(|progress| progress.prepared.get()) {
            Some(prepared) => report.set_run_status(status, |text| prepared.scrub(text)),
            None => {
                (status.retried_error, status.tables) = (None, Arc::default());
                report.set_run_status(status, str::to_owned);
            }
        }
        if let Some(error) = &report.retried_error {
            self.monitor.note_error(error.to_error().to_string());
        }
        report
    }
}

impl Run {
    fn was_fenced(&self) -> bool {
        matches!(self.progress.outcome.get(), Some(Err(error)) if error.code() == Code::Fenced)
    }
}

pub(crate) fn origin(definition: &Definition) -> Origin {
    match definition.files {
        Some(_) => Origin::Files,
        None => Origin::Api,
    }
}
