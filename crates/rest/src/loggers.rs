//! Log levels under dotted names, each of which covers the names below it.

use std::collections::BTreeMap;

use db2stream_model::now_ns;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

const ROOT: &str = "root";
const OWN: &str = "db2stream";
/// The crates that log, after `db2stream.`.
const PARTS: [&str; 10] = [
    "capture", "db2", "format", "herder", "kafka", "registry", "rest", "snapshot", "verify",
    "worker",
];
/// What operators are used to turning up. These stand for `db2stream`.
const ALIASES: [&str; 3] = [
    "io.debezium",
    "io.debezium.connector",
    "io.debezium.connector.db2",
];
const LEVELS: [(&str, LevelFilter); 8] = [
    ("OFF", LevelFilter::OFF),
    ("ERROR", LevelFilter::ERROR),
    ("WARN", LevelFilter::WARN),
    ("INFO", LevelFilter::INFO),
    ("DEBUG", LevelFilter::DEBUG),
    ("TRACE", LevelFilter::TRACE),
    ("FATAL", LevelFilter::ERROR),
    ("ALL", LevelFilter::TRACE),
];
/// Tools set the levels of Java's loggers and expect to read them back, so any name is kept.
const MOST_LOGGERS: usize = 1_000;

type Apply = dyn Fn(LevelFilter, Vec<(String, LevelFilter)>) + Send + Sync;

pub struct Loggers {
    by_name: Mutex<BTreeMap<String, Logger>>,
    apply: Box<Apply>,
}

#[derive(Clone, Copy)]
pub(crate) struct Logger {
    pub level: Level,
    /// Milliseconds since 1970.
    pub last_modified: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Level {
    pub name: &'static str,
    filter: LevelFilter,
}

impl Level {
    pub fn parse(text: &str) -> Option<Self> {
        let mut levels = LEVELS.into_iter();
        let (name, filter) = levels.find(|(name, _)| name.eq_ignore_ascii_case(text))?;
        Some(Self { name, filter })
    }
}

impl Loggers {
    /// `apply` gets the level of all else and those of `tracing`'s targets, now and on each change.
    pub fn new(
        filter: LevelFilter,
        apply: impl Fn(LevelFilter, Vec<(String, LevelFilter)>) + Send + Sync + 'static,
    ) -> Self {
        let known = LEVELS.into_iter().find(|(_, known)| *known == filter);
        let name = known.map_or("", |(name, _)| name);
        let logger = Logger {
            level: Level { name, filter },
            last_modified: None,
        };
        let parts = PARTS.iter().map(|part| format!("{OWN}.{part}"));
        let names = parts.chain([ROOT, OWN, "librdkafka"].map(String::from));
        let loggers = Self {
            by_name: Mutex::new(names.map(|name| (name, logger)).collect()),
            apply: Box::new(apply),
        };
        loggers.publish(&loggers.by_name.lock());
        loggers
    }

    /// The logger that one of `tracing`'s targets belongs to.
    pub fn name_of(target: &str) -> String {
        let krate = target.split("::").next().unwrap_or_default();
        krate.replacen("db2stream_", "db2stream.", 1)
    }

    pub(crate) fn all(&self) -> BTreeMap<String, Logger> {
        self.by_name.lock().clone()
    }

    pub(crate) fn get(&self, name: &str) -> Option<Logger> {
        self.by_name.lock().get(canonical(name)).copied()
    }

    /// Returns the names that it covers, or `None` if there is no room for another.
    pub(crate) fn set(&self, name: &str, level: Level) -> Option<Vec<String>> {
        let name = canonical(name);
        let mut by_name = self.by_name.lock();
        if !by_name.contains_key(name) && by_name.len() >= MOST_LOGGERS {
            return None;
        }
        let changed = Logger {
            level,
            last_modified: Some(now_ns() / 1_000_000),
        };
        by_name.entry(name.to_owned()).or_insert(changed);
        let mut covered = Vec::new();
        for (other, logger) in by_name.iter_mut() {
            let is_aliased = ALIASES.contains(&name) && is_under(other, OWN);
            if name == ROOT || is_under(other, name) || is_aliased {
                covered.push(other.clone());
                if logger.level != level {
                    *logger = changed;
                }
            }
        }
        self.publish(&by_name);
        Some(covered)
    }

    fn publish(&self, by_name: &BTreeMap<String, Logger>) {
        let root = by_name.get(ROOT).map(|root| root.level.filter);
        // At TRACE, the HTTP client would print requests with their credentials.
        let root = root.unwrap_or(LevelFilter::INFO).min(LevelFilter::DEBUG);
        let targets = by_name
            .iter()
            .filter(|(name, _)| is_under(name, OWN) || *name == "librdkafka")
            .map(|(name, logger)| (name.replacen('.', "_", 1), logger.level.filter));
        (self.apply)(root, targets.collect());
    }
}

fn canonical(name: &str) -> &str {
    if name.eq_ignore_ascii_case(ROOT) {
        ROOT
    } else {
        name
    }
}

fn is_under(name: &str, ancestor: &str) -> bool {
    let rest = name.strip_prefix(ancestor);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
