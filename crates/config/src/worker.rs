//! A worker's own settings, and connectors that are made against them from a map of keys.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::confinement::confine;
use crate::interpret::{self, Sources};

use crate::load::{Read, examine, read_resolved, read_trusted, sample};

use crate::reader::{Entry, Reader};
use crate::secrets;
use crate::source::providers::Providers;
use crate::{
    ApiPolicy, ClusterSettings, ConnectorSettings, Environment, Finding, KafkaSettings, Place,
    Problems, Purpose, Report, RestSettings, Secret, Verdict,
};

/// Shorter values, such as small numbers, would be found in any text.
const MIN_SECRET_LENGTH: usize = 4;
/// Percent-encoded, it is still within what proxies allow a request line.
const MAX_NAME_LENGTH: usize = 1_000;
/// Less than a record of the cluster's topic can hold, whatever has to be escaped.
const MAX_BYTES: usize = 512 << 10;

/// A connector's keys as the user gave them, with references unresolved.
pub type KeyMap = BTreeMap<String, String>;

/// Where a connector's keys come from, which decides how far they are trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A file of this or another worker. What this worker's files do not hold counts as `Api`.
    Files,
    Api,
}

/// All that `run` needs.
pub struct WorkerSettings {
    pub rest: RestSettings,
    /// `None` runs alone.
    pub cluster: Option<ClusterSettings>,
    /// For the worker's own clients.
    pub kafka: KafkaSettings,
    /// The connectors of the command line, in its order.
    pub files: Vec<FileConnector>,
    keys: Reader,
    api_policy: ApiPolicy,
    environment: Environment,
}

pub struct FileConnector {
    pub keys: KeyMap,
    /// `keys` without the secrets that are written out, for a cluster's topic.
    pub stored_keys: KeyMap,
    /// As it was read at the start.
    pub prepared: Prepared,
    /// Those of the files that concern it. `run` logs them once, and not at each of its starts.
    pub warnings: Vec<Finding>,
    unresolved: [Reader; 2],
}

/// A connector that is ready to run.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub settings: ConnectorSettings,
    pub warnings: Vec<Finding>,
    resolved: Vec<Secret>,
}

impl Prepared {
    /// The text without anything that a reference stood for.
    pub fn scrub(&self, text: &str) -> String {
        scrub(text, &self.resolved)
    }
}

fn scrub(text: &str, resolved: &[Secret]) -> String {
    let mut values: Vec<_> = resolved.iter().map(|value| value.expose().trim()).collect();
    values.retain(|value| value.len() >= MIN_SECRET_LENGTH);
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values.iter().fold(text.to_owned(), |text, value| {
        // Db2's names are folded to upper case.
        text.replace(value, Secret::HIDDEN)
            .replace(&value.to_uppercase(), Secret::HIDDEN)
    })
}

/// Like `load`, and content with a worker's file alone.
pub fn load_worker(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
) -> Result<(WorkerSettings, Report), Problems> {
    let examined = examine(files, overrides, environment, Purpose::Run, true);
    let first = examined.connectors.first().map(|read| &read.settings);
    let kafka = examined.sample.as_ref().or(first);
    let (None, Some(kafka)) = (examined.report.problems(), kafka) else {
        return Err(examined.report.problems().unwrap_or_default());
    };
    let mut keys = examined.process.keys.clone();
    examined.process.adapt(&mut keys);
    let settings = WorkerSettings {
        rest: examined.process.rest,
        cluster: examined.process.cluster,
        kafka: kafka.kafka.clone(),
        files: examined.connectors.into_iter().map(Into::into).collect(),
        keys,
        api_policy: examined.process.api_policy,
        environment: environment.clone(),
    };
    Ok((settings, examined.report))
}

/// Like `validate`, and refuses all that `run` would refuse before it connects to anything.
pub fn validate_for_run(
    files: &[PathBuf],
    overrides: &[(String, String)],
    environment: &Environment,
) -> Report {
    let examined = examine(files, overrides, environment, Purpose::Run, true);
    let (process, mut report) = (examined.process, examined.report);
    if !is_api_optional(process.cluster.as_ref(), examined.connectors.len()) {
        let refusal = |error| format!("this worker needs its REST API: {error}");
        let errors = process.rest.errors.iter().map(refusal);
        report.add(errors.map(|note| Finding::error(Place::default(), note)));
    }
    report
}

/// Connectors from files need no API, and have always run without one.
fn is_api_optional(cluster: Option<&ClusterSettings>, file_connectors: usize) -> bool {
    cluster.is_none() && file_connectors > 0
}

impl From<Read> for FileConnector {
    fn from(read: Read) -> Self {
        let [_, connector] = &read.unresolved;
        let pair = |key: String| {
            let value = connector.entry(&key)?.value.clone();
            Some((key, value))
        };
        let mut keys: KeyMap = (connector.keys_under("").into_iter())
            .filter_map(pair)
            .collect();
        keys.insert("name".into(), read.settings.name.clone());
        Self {
            stored_keys: secrets::conceal(&keys),
            keys,
            prepared: Prepared {
                settings: read.settings,
                warnings: Vec::new(),
                resolved: read.resolved,
            },
            warnings: read.warnings,
            unresolved: read.unresolved,
        }
    }
}

impl FileConnector {
    /// Whether a value comes from a key store or a `${PROVIDER:PATH:KEY}`, and so can change while
    /// the process runs.
    pub fn has_secret_files(&self) -> bool {
        let names_a_file = |reference: &str| {
            (reference.split_once('}')).is_some_and(|(inner, _)| inner.matches(':').count() > 1)
        };
        self.unresolved.iter().any(|reader| {
            reader.keys_under("").iter().any(|key| {
                let value = reader.entry(key).map_or("", |entry| &entry.value);
                key.ends_with("ssl.keystore.location")
                    || value.split("${").skip(1).any(names_a_file)
            })
        })
    }
}

impl WorkerSettings {
    pub fn is_api_optional(&self) -> bool {
        is_api_optional(self.cluster.as_ref(), self.files.len())
    }

    /// Resolves a connector's references afresh, and reads it.
    pub fn connector(&self, keys: &KeyMap, origin: Origin) -> Result<Prepared, Problems> {
        let (settings, resolved, report) = self.read(keys, origin);
        let prepared = Prepared {
            settings,
            warnings: report.warnings().cloned().collect(),
            resolved,
        };
        report.problems().map_or(Ok(prepared), Err)
    }

    /// Whether the files that the worker's own Kafka clients log in with hold other secrets by now.
    pub fn have_kafka_secrets_changed(&self) -> bool {
        let sources = Sources {
            worker: self.keys.clone(),
            connector: sample(),
        };
        let mut report = Report::default();
        let read = read_trusted(sources, &self.environment, Purpose::Run, &mut report);
        report.passed() && read.settings.kafka.secrets() != self.kafka.secrets()
    }

    /// Equal for workers whose connector files say the same, passwords aside.
    pub fn files_digest(&self) -> String {
        let mut all: Vec<_> = self.files.iter().map(|file| &file.stored_keys).collect();
        all.sort();
        let digest = openssl::sha::sha256(&serde_json::to_vec(&all).unwrap_or_default());
        let start = digest.iter().take(8);
        start.map(|byte| format!("{byte:02x}")).collect()
    }

    fn read(&self, keys: &KeyMap, origin: Origin) -> (ConnectorSettings, Vec<Secret>, Report) {
        let files = match origin {
            Origin::Files => self.files.as_slice(),
            Origin::Api => &[],
        };
        let mut all = Report::default();
        let own = (files.iter()).find(|file| file.keys.get("name") == keys.get("name"));
        let revealed = secrets::reveal(keys, own.map_or(&KeyMap::new(), |file| &file.keys));
        let keys = revealed.as_ref().unwrap_or(keys);
        let (settings, resolved) = match files.iter().find(|file| file.keys == *keys) {
            Some(file) => {
                let [worker, connector] = file.unresolved.clone();
                let sources = Sources { worker, connector };
                let read = read_trusted(sources, &self.environment, Purpose::Run, &mut all);
                (read.settings, read.resolved)
            }
            None => self.read_confined(keys, files, &mut all),
        };
        if let Err(key) = &revealed {
            let note = "its secret is kept in the workers' files, and this worker's do not have \
                        it for these servers; give every worker the same files";
            all = Report::default();
            all.add([Finding::new(Place::default(), key, Verdict::Refused, note)]);
        }
        // What there is to say about the worker's file was said when it was loaded.
        all.retain(|finding| {
            finding.verdict == Verdict::Refused || finding.place.source.is_empty()
        });
        all.settle(&[]);
        let mut report = Report::default();
        report.add(all.findings().iter().map(|finding| Finding {
            note: scrub(&finding.note, &resolved),
            ..finding.clone()
        }));
        (settings, resolved, report)
    }

    fn read_confined(
        &self,
        keys: &KeyMap,
        files: &[FileConnector],
        report: &mut Report,
    ) -> (ConnectorSettings, Vec<Secret>) {
        let is_trusted = |entry: &Entry| {
            let value = keys.get(&entry.written);
            files
                .iter()
                .any(|file| file.keys.get(&entry.written) == value)
        };
        let mut connector = Reader::default();
        let pairs = keys.iter().map(|(key, value)| key.len() + value.len() + 8);
        let size = crate::source::check_size(keys.keys().map(String::as_str));
        if pairs.sum::<usize>() > MAX_BYTES || size.is_err() && !keys.is_empty() {
            let note = "the configuration is larger than 512 KiB, or has too many or too long keys";
            report.add([Finding::error(Place::default(), note)]);
        } else {
            for (key, value) in keys {
                let entry = Entry::new(key, value, Place::default());
                if key.starts_with("config.providers") && !is_trusted(&entry) {
                    let note = "only the worker's file declares providers for this connector";
                    report.add([Finding::new(Place::default(), key, Verdict::NoEffect, note)]);
                } else {
                    connector.insert(key, entry);
                }
            }
        }
        interpret::rename_old_keys(&mut connector);
        // The name is the connector's key in the topics and in the API's paths.
        let name = keys.get("name").map_or("", String::as_str);
        if name.contains("${") || name.trim() != name {
            let note = "may neither hold a reference nor start or end with a space";
            connector.withhold("name", note.into());
        } else if name.len() > MAX_NAME_LENGTH || matches!(name, "." | "..") {
            let note =
                format!("must fit into a URL: at most {MAX_NAME_LENGTH} bytes, and not . or ..");
            connector.withhold("name", note);
        }

        let mut worker = self.keys.clone();
        let mut providers = Providers::new(&self.environment);
        providers.declare(&mut worker);
        let narrowed = providers.narrowed_to(&worker.list("config.providers"));
        providers.resolve(&mut worker, |_| true);
        providers.declare(&mut connector);
        let mut resolved = providers.resolve(&mut connector, is_trusted);
        resolved.extend(narrowed.resolve(&mut connector, |entry| !is_trusted(entry)));
        let mut sources = Sources { worker, connector };
        confine(&mut sources, &self.api_policy, is_trusted);
        (read_resolved(sources, Purpose::Run, report), resolved)
    }
}
