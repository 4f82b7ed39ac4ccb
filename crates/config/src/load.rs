//! From files, `--set` and the environment to connectors and a report.

use std::path::PathBuf;

use crate::keys::{self, Scope};
use crate::read::{self, Sources};
use crate::reader::{Entry, Reader};
use crate::source::providers::Providers;
use crate::source::{self, Document};
use crate::{ConnectorSettings, Environment, Finding, Place, Problems, Report, Verdict};

/// The source of what the command line sets.
pub(crate) const OVERRIDES: &str = "--set";

/// The least that makes a connector.
const SAMPLE: [(&str, &str); 6] = [
    ("name", "db2-connector"),
    ("topic.prefix", "db2server"),
    ("database.hostname", "localhost"),
    ("database.dbname", "TESTDB"),
    ("database.user", "db2inst1"),
    ("database.password", "example"),
];

/// What the settings are wanted for, which decides what must be among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// Nothing is stored, so no Kafka setting is read.
    Tail,
    /// What `run` could be given besides the files, the brokers and the name, may be missing.
    Validate,
}

#[derive(Debug)]
pub struct Loaded {
    /// In the order of the files. Empty only for `Purpose::Validate`.
    pub connectors: Vec<ConnectorSettings>,
    pub report: Report,
}

/// Reads at most one worker's file and any number of connectors', told apart by their content.
pub fn load(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
    purpose: Purpose,
) -> Result<Loaded, Problems> {
    let loaded = examine(files, overrides, environment, purpose);
    loaded.report.problems().map_or(Ok(loaded), Err)
}

/// Gives every key a verdict, without connecting to anything.
pub fn validate(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
) -> Report {
    examine(files, overrides, environment, Purpose::Validate).report
}

impl ConnectorSettings {
    /// For tests: lays a connector's and a worker's keys over a connector `db2-connector` with the
    /// prefix `db2server`, for `TESTDB` on localhost and a broker at `localhost:9092`.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, Problems> {
        let mut connector = sample();
        let broker = [("bootstrap.servers", "localhost:9092")];
        for (key, value) in broker.iter().chain(pairs) {
            connector.insert(key, Entry::new(key, value, Place::default()));
        }
        let mut report = Report::default();
        let (worker, environment) = (Worker::default(), Environment::default());
        let settings = worker.read(connector, &[], &environment, Purpose::Validate, &mut report);
        report.settle(&[]);
        report.problems().map_or(Ok(settings), Err)
    }
}

fn sample() -> Reader {
    let mut reader = Reader::default();
    for (key, value) in SAMPLE {
        reader.insert(key, Entry::new(key, value, Place::default()));
    }
    reader
}

fn examine(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
    purpose: Purpose,
) -> Loaded {
    let mut report = Report::default();
    let (mut worker, readers) = read_files(files, &mut report);
    // What an unreadable file may have held is not reported as missing.
    let purpose = match purpose {
        Purpose::Run if !report.passed() => Purpose::Validate,
        _ => purpose,
    };
    environment.apply(&mut worker.reader);
    if readers.is_empty() && report.passed() {
        if purpose == Purpose::Validate && !files.is_empty() {
            worker.read(sample(), overrides, environment, purpose, &mut report);
            report.retain(|finding| !finding.place.source.is_empty());
        } else {
            let note = "no connector is given; name a file that has `connector.class` and the \
                        `database.*` keys";
            report.add([Finding::fault(Place::default(), note)]);
        }
    }
    let mut connectors = Vec::<ConnectorSettings>::new();
    for reader in readers {
        let place = reader.place().clone();
        let settings = worker.read(reader, overrides, environment, purpose, &mut report);
        if !settings.name.is_empty() && connectors.iter().any(|other| other.name == settings.name) {
            let verdict = match purpose {
                Purpose::Run => Verdict::Refused,
                _ => Verdict::Honoured,
            };
            let note = "another connector has the same name, so the two cannot run together";
            report.add([Finding::new(place, "", verdict, note)]);
        }
        connectors.push(settings);
    }
    let sources: Vec<_> = files
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    report.settle(&sources);
    Loaded { connectors, report }
}

fn read_files(files: &[PathBuf], report: &mut Report) -> (Worker, Vec<Reader>) {
    let (mut worker, mut connectors) = (Worker::default(), Vec::new());
    for file in files {
        let documents = source::read(file).map_err(|fault| report.add([fault]));
        for Document { scope, reader } in documents.unwrap_or_default() {
            if scope == Scope::Connector {
                connectors.push(reader);
            } else if worker.has_file {
                let note = format!(
                    "this has no `connector.class` or `database.*` key, and {} is the worker's \
                     file already",
                    worker.reader.place().source
                );
                report.add([Finding::fault(reader.place().clone(), note)]);
            } else {
                (worker.reader, worker.has_file) = (reader, true);
            }
        }
    }
    (worker, connectors)
}

#[derive(Default)]
struct Worker {
    reader: Reader,
    has_file: bool,
}

impl Worker {
    /// Reads one connector. The settings are sound only if the report gains no fault.
    fn read(
        &self,
        mut connector: Reader,
        overrides: &[(String, String)],
        environment: &Environment,
        purpose: Purpose,
        report: &mut Report,
    ) -> ConnectorSettings {
        let mut worker = self.reader.clone();
        read::rename_old_keys(&mut connector);
        if !self.has_file {
            for key in connector
                .keys_under("")
                .iter()
                .filter(|key| is_workers(key))
            {
                if let Some(entry) = connector.remove(key) {
                    worker.insert_beneath(key, entry);
                }
            }
        }
        for (key, value) in overrides {
            let key = key.trim();
            let reader = if is_workers(key) {
                &mut worker
            } else {
                &mut connector
            };
            reader.insert(key, Entry::new(key, value, Place::new(OVERRIDES, None)));
        }
        read::rename_old_keys(&mut connector);

        let mut providers = Providers::new(environment);
        providers.declare(&mut worker);
        providers.declare(&mut connector);
        providers.resolve(&mut worker);
        providers.resolve(&mut connector);

        let mut sources = Sources { worker, connector };
        let settings = read::connector(&mut sources, purpose);
        report.add(sources.worker.finish(Scope::Worker));
        report.add(sources.connector.finish(Scope::Connector));
        settings
    }
}

fn is_workers(key: &str) -> bool {
    let as_connectors = keys::find(Scope::Connector, key);
    as_connectors.is_none() && keys::find(Scope::Worker, key).is_some()
}
