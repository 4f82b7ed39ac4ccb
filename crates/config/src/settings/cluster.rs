use std::path::PathBuf;
use std::time::Duration;

/// How a worker shares connectors with the others of its `group.id`.
#[derive(Clone, Debug)]
pub struct ClusterSettings {
    /// `<group.id>.db2stream`: the consumer group, the transactional id for changes of the
    /// configuration, and the start of the topics' names.
    pub name: String,
    /// `None` is three where there are three brokers, and -1 the broker's default.
    pub replication_factor: Option<i32>,
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    /// How long a connector that moves may take to stop before it is left to be fenced.
    pub stop_timeout: Duration,
    /// Whether the command line's connector files, even if there are none, are declared to the
    /// cluster.
    pub declares_files: bool,
}

impl ClusterSettings {
    pub fn config_topic(&self) -> String {
        format!("{}.config", self.name)
    }

    pub fn status_topic(&self) -> String {
        format!("{}.status", self.name)
    }

    pub fn placement_topic(&self) -> String {
        format!("{}.placement", self.name)
    }
}

/// What the worker's file allows a connector that comes through the API.
#[derive(Clone, Debug, Default)]
pub(crate) struct ApiPolicy {
    /// The client properties that it may override. `None` allows all.
    pub overrides: Option<Vec<String>>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}
