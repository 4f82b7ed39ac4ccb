//! From files, `--set` and the environment to connectors and a report.

use std::path::PathBuf;

use crate::interpret::{self, Sources};
use crate::keys::{Scope, is_workers};
use crate::process::{Process, is_process_key};
use crate::reader::{Entry, Reader};
use crate::source::providers::Providers;
use crate::source::{self, Context, Document, OVERRIDES};
use crate::{
    ConnectorSettings, Environment, Finding, Place, Problems, Purpose, Report, Secret, Verdict,
};

/// The least that makes a connector.
const SAMPLE: [(&str, &str); 6] = [
    ("name", "db2-connector"),
    ("topic.prefix", "db2server"),
    ("database.hostname", "localhost"),
    ("database.dbname", "TESTDB"),
    ("database.user", "db2inst1"),
    ("database.password", "example"),
];

#[derive(Debug)]
pub struct Loaded {
    /// In the order of the files. Empty only for `Purpose::Validate`.
    pub connectors: Vec<ConnectorSettings>,
    /// For each connector, those of the report that concern it.
    pub warnings: Vec<Vec<Finding>>,
    pub report: Report,
}

/// Reads at most one worker's file and any number of connectors', told apart by their content.
pub fn load(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
    purpose: Purpose,
) -> Result<Loaded, Problems> {
    let Examined {
        connectors, report, ..
    } = examine(files, overrides, environment, purpose, false);
    if let Some(problems) = report.problems() {
        return Err(problems);
    }
    let connectors = connectors.into_iter();
    let (connectors, warnings) = connectors.map(|it| (it.settings, it.warnings)).unzip();
    Ok(Loaded {
        connectors,
        warnings,
        report,
    })
}

/// Gives every key a verdict, without connecting to anything.
pub fn validate(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
) -> Report {
    examine(files, overrides, environment, Purpose::Validate, true).report
}

impl ConnectorSettings {
    /// For tests and `selftest`: lays a connector's and a worker's keys over a connector `db2-connector`
    /// with the prefix `db2server`, for `TESTDB` on localhost and a broker at `localhost:9092`.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, Problems> {
        let mut connector = sample();
        let broker = [("bootstrap.servers", "localhost:9092")];
        for (key, value) in broker.iter().chain(pairs) {
            connector.insert(key, Entry::new(key, value, Place::default()));
        }
        let mut report = Report::default();
        let sources = Worker::default().sources(connector, &[]);
        let read = read_trusted(
            sources,
            &Environment::default(),
            Purpose::Validate,
            &mut report,
        );
        report.settle(&[]);
        report.problems().map_or(Ok(read.settings), Err)
    }
}

pub(crate) fn sample() -> Reader {
    let mut reader = Reader::default();
    for (key, value) in SAMPLE {
        reader.insert(key, Entry::new(key, value, Place::default()));
    }
    reader
}

/// A connector from a file.
pub(crate) struct Read {
    /// The worker's and the connector's keys, before references are resolved.
    pub unresolved: [Reader; 2],
    pub settings: ConnectorSettings,
    /// What references stood for.
    pub resolved: Vec<Secret>,
    /// Its own and its worker's, once `examine` has seen all connectors.
    pub warnings: Vec<Finding>,
}

pub(crate) struct Examined {
    pub process: Process,
    pub connectors: Vec<Read>,
    /// A made-up connector that shows the worker's own Kafka settings, where these are needed.
    pub sample: Option<ConnectorSettings>,
    pub report: Report,
}

pub(crate) fn examine(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
    purpose: Purpose,
    may_stay_up: bool,
) -> Examined {
    let mut report = Report::default();
    let (for_server, others): (Vec<_>, Vec<_>) =
        (overrides.iter().cloned()).partition(|(key, _)| source::server::is_own_key(key));
    let context = Context {
        environment,
        server_overrides: &for_server,
    };
    let (mut worker, readers) = read_files(files, context, &mut report);
    let overrides = if worker.is_server { &others } else { overrides };
    let are_files_read = report.passed();
    // What an unreadable file may have held is not reported as missing.
    let purpose = match purpose {
        Purpose::Run if !are_files_read => Purpose::Validate,
        _ => purpose,
    };
    environment.apply(&mut worker.reader);
    let has_connectors = !readers.is_empty() || !are_files_read;
    let mut findings = Report::default();
    let own_keys = worker.own_keys(&readers, overrides);
    let process = Process::read(own_keys, environment, has_connectors, &mut findings);
    // Other commands neither listen nor join a cluster.
    findings.retain(|finding| {
        may_stay_up || purpose != Purpose::Tail && finding.verdict == Verdict::Refused
    });
    report.add(findings.findings().iter().cloned());

    let mut sample_settings = None;
    if !has_connectors && (!may_stay_up || files.is_empty()) {
        let note = "no connector is given; name a file that has `connector.class` and the \
                    `database.*` keys";
        report.add([Finding::error(Place::default(), note)]);
    } else if !has_connectors || may_stay_up && process.cluster.is_some() {
        let mut sources = Sources {
            worker: process.keys.clone(),
            connector: sample(),
        };
        for (key, value) in overrides.iter().filter(|_| !has_connectors) {
            let (key, place) = (key.trim(), Place::new(OVERRIDES, None));
            if is_workers(key) {
                continue;
            }
            if purpose == Purpose::Run {
                let note = "is a connector's key, and no connector file is given";
                report.add([Finding::new(place, key, Verdict::Refused, note)]);
            } else {
                sources.connector.insert(key, Entry::new(key, value, place));
            }
        }
        process.adapt(&mut sources.worker);
        let mut findings = Report::default();
        sample_settings = Some(read_trusted(sources, environment, purpose, &mut findings).settings);
        findings.retain(|finding| match has_connectors {
            true => finding.verdict == Verdict::Refused,
            false => !finding.place.source.is_empty(),
        });
        report.add(findings.findings().iter().cloned());
    }

    let mut connectors = Vec::<Read>::new();
    let of_worker = Vec::from_iter(report.warnings().cloned());
    for reader in readers {
        let place = reader.place().clone();
        let mut sources = worker.sources(reader, overrides);
        process.adapt(&mut sources.worker);
        let mut own = Report::default();
        let mut read = read_trusted(sources, environment, purpose, &mut own);
        read.warnings.extend(own.warnings().cloned());
        report.add(own.findings().iter().cloned());
        let name = &read.settings.name;
        if !name.is_empty() && connectors.iter().any(|other| other.settings.name == *name) {
            let verdict = match purpose {
                Purpose::Run => Verdict::Refused,
                _ => Verdict::Honoured,
            };
            let note = "another connector has the same name, so the two cannot run together";
            report.add([Finding::new(place, "", verdict, note)]);
        }
        connectors.push(read);
    }
    let sources: Vec<_> = files
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    report.settle(&sources);
    // A worker's key that one connector has no use for may have been honoured for another.
    let settled = Vec::from_iter(report.warnings());
    for read in &mut connectors {
        let all = settled.iter().copied();
        let own = all.filter(|it| of_worker.contains(it) || read.warnings.contains(it));
        read.warnings = own.cloned().collect();
    }
    Examined {
        process,
        connectors,
        sample: sample_settings,
        report,
    }
}

fn read_files(
    files: &[PathBuf],
    context: Context<'_>,
    report: &mut Report,
) -> (Worker, Vec<Reader>) {
    let (mut worker, mut connectors) = (Worker::default(), Vec::new());
    for file in files {
        let contents = source::read(file, context).map_err(|error| report.add([error]));
        let contents = contents.unwrap_or_default();
        worker.is_server |= contents.is_servers;
        for Document { scope, reader } in contents.documents {
            if scope == Scope::Connector {
                connectors.push(reader);
            } else if worker.has_file {
                let what = match contents.is_servers {
                    true => "is Debezium Server's file, which holds a worker's keys too",
                    false => "has no `connector.class` or `database.*` key",
                };
                let note = format!(
                    "this {what}, and {} is the worker's file already",
                    worker.reader.place().source
                );
                report.add([Finding::error(reader.place().clone(), note)]);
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
    /// The file is Debezium Server's.
    is_server: bool,
}

impl Worker {
    /// One connector's keys and its worker's. Without a worker's file, it may hold both.
    fn sources(&self, mut connector: Reader, overrides: &[(String, String)]) -> Sources {
        let mut worker = self.reader.clone();
        interpret::rename_old_keys(&mut connector);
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
        interpret::rename_old_keys(&mut connector);
        Sources { worker, connector }
    }

    /// The keys of the process as a whole. Where connectors' files differ, the first one counts.
    fn own_keys(&self, connectors: &[Reader], overrides: &[(String, String)]) -> Reader {
        let first = connectors.first().cloned().unwrap_or_default();
        let mut keys = self.sources(first, overrides).worker;
        for connector in connectors.iter().skip(1).filter(|_| !self.has_file) {
            for key in connector.keys_under("") {
                if let Some(entry) = connector.entry(&key)
                    && is_workers(&key)
                    && is_process_key(&key)
                {
                    keys.insert_beneath(&key, entry.clone());
                }
            }
        }
        keys
    }
}

/// Reads a connector that may use every provider and file. The settings are valid only if the
/// report gains no error.
pub(crate) fn read_trusted(
    mut sources: Sources,
    environment: &Environment,
    purpose: Purpose,
    report: &mut Report,
) -> Read {
    let unresolved = [sources.worker.clone(), sources.connector.clone()];
    let mut providers = Providers::new(environment);
    providers.declare(&mut sources.worker);
    providers.declare(&mut sources.connector);
    providers.resolve(&mut sources.worker, |_| true);
    let resolved = providers.resolve(&mut sources.connector, |_| true);
    Read {
        unresolved,
        settings: read_resolved(sources, purpose, report),
        resolved,
        warnings: Vec::new(),
    }
}

pub(crate) fn read_resolved(
    mut sources: Sources,
    purpose: Purpose,
    report: &mut Report,
) -> ConnectorSettings {
    let settings = interpret::connector(&mut sources, purpose);
    report.add(sources.worker.finish(Scope::Worker));
    report.add(sources.connector.finish(Scope::Connector));
    settings
}
