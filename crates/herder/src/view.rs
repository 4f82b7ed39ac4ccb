//! What callers see of a connector, and why a request can fail.

use std::collections::BTreeSet;
use std::fmt;

use db2stream_config::{KeyMap, Problems};
use db2stream_model::Error;

use crate::health::Health;
use crate::records::{Definition, QuarantinedTable, Report, State, TableStatus, Target};

pub type Result<T, E = RequestError> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum RequestError {
    /// Holds the connector's name.
    NotFound(String),
    /// Holds the connector's name.
    Exists(String),
    Conflict(String),
    Invalid(Problems),
    BadRequest(String),
    Unavailable(Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub state: State,
    pub worker_id: String,
    pub trace: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Connector {
    pub name: String,
    /// As it was given: references are unresolved, and nothing is masked.
    pub config: KeyMap,
    pub target: Target,
    pub status: Status,
    /// `None` while the connector is stopped. As in Connect, a failure is the task's.
    pub task: Option<Status>,
    /// The topics that were written to.
    pub topics: BTreeSet<String>,
    pub retried_error: Option<Error>,
    pub quarantined: Vec<QuarantinedTable>,
    pub tables: Vec<TableStatus>,
    /// How many were left out of `tables`.
    pub more_tables: Option<usize>,
    /// As its owner last reported it.
    pub health: Option<Health>,
}

impl Connector {
    /// `own_id` stands in for the worker of a connector that has none yet.
    pub(crate) fn new(
        name: &str,
        definition: &Definition,
        report: Option<&Report>,
        own_id: &str,
    ) -> Self {
        let report = report.filter(|report| report.id == definition.id);
        let is_outdated = report.is_some_and(|report| report.revision < definition.revision);
        let state = match report.map_or(State::Unassigned, |report| report.state) {
            State::Running | State::Failed
                if is_outdated && definition.target == Target::Running =>
            {
                State::Restarting
            }
            state => state,
        };
        let task = Status {
            state,
            worker_id: report.map_or(own_id, |report| &report.worker_id).to_owned(),
            trace: (report.filter(|report| report.state == state)).and_then(|it| it.trace.clone()),
        };
        let since_reset = report.filter(|report| report.topic_resets == definition.topic_resets);
        let is_taskless = state == State::Stopped
            || state == State::Unassigned && definition.target == Target::Stopped;
        Self {
            name: name.to_owned(),
            config: KeyMap::clone(&definition.config),
            target: definition.target,
            status: Status {
                state: if state == State::Failed {
                    State::Running
                } else {
                    state
                },
                worker_id: task.worker_id.clone(),
                trace: None,
            },
            task: (!is_taskless).then_some(task),
            topics: since_reset
                .map(|it| (*it.topics).clone())
                .unwrap_or_default(),
            retried_error: report.and_then(|it| Some(it.retried_error.as_ref()?.to_error())),
            quarantined: report.map(|it| it.quarantined.clone()).unwrap_or_default(),
            tables: report.map(|it| it.tables.clone()).unwrap_or_default(),
            more_tables: report.and_then(|it| it.more_tables),
            health: (report.filter(|it| it.state != State::Unassigned))
                .and_then(|it| it.health.clone()),
        }
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self::Unavailable(error)
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound(name) => write!(f, "Connector {name} not found"),
            Self::Exists(name) => write!(f, "Connector {name} already exists"),
            Self::Conflict(text) | Self::BadRequest(text) => f.write_str(text),
            Self::Invalid(problems) => problems.fmt(f),
            Self::Unavailable(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for RequestError {}
