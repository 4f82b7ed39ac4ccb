//! Environment variables: those of Debezium's container image, and those that values refer to.

use std::collections::BTreeMap;
use std::fmt;

use crate::Place;
use crate::reader::{Entry, Reader};

/// The variables that the image takes without `CONNECT_` in front.
const SHORT_NAMES: [&str; 9] = [
    "BOOTSTRAP_SERVERS",
    "GROUP_ID",
    "CONFIG_STORAGE_TOPIC",
    "OFFSET_STORAGE_TOPIC",
    "STATUS_STORAGE_TOPIC",
    "OFFSET_FLUSH_INTERVAL_MS",
    "OFFSET_FLUSH_TIMEOUT_MS",
    "KEY_CONVERTER",
    "VALUE_CONVERTER",
];

/// A set of environment variables. The default is empty, and `Debug` shows no values.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// This process's variables, apart from any that are not UTF-8.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn with(&self, more: impl Iterator<Item = (String, String)>) -> Self {
        self.0.clone().into_iter().chain(more).collect()
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.0.iter().map(|(name, value)| (&**name, &**value));
        all.filter(|(name, value)| !is_service_link(name, value))
    }

    /// Lays the container variables over a worker's keys.
    pub(crate) fn apply(&self, worker: &mut Reader) {
        let short = SHORT_NAMES
            .iter()
            .filter_map(|name| self.0.get_key_value(*name));
        let short = short.filter(|(_, value)| !value.trim().is_empty());
        let long = self
            .0
            .iter()
            .filter(|(name, value)| name.starts_with("CONNECT_") && !is_service_link(name, value));
        for (name, value) in short.chain(long) {
            let key = name.strip_prefix("CONNECT_").unwrap_or(name);
            let entry = Entry::new(name, value, Place::new("environment", None));
            worker.insert(&key.to_lowercase().replace('_', "."), entry);
        }
    }
}

/// Kubernetes sets such variables for every service whose name starts with `connect`.
fn is_service_link(name: &str, value: &str) -> bool {
    let has_port = |(_, rest): (&str, &str)| rest.starts_with(|c: char| c.is_ascii_digit());
    name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || name.split_once("_PORT_").is_some_and(has_port)
        || name.ends_with("_PORT") && value.starts_with("tcp://")
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let variables = variables.into_iter();
        Self(
            variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
