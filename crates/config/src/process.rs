//! The settings of the process as a whole: its REST API and its cluster.

use crate::interpret;
use crate::keys::{self, SECTIONS, Scope};
use crate::reader::{Entry, Reader};
use crate::source::providers::Providers;
use crate::{ApiPolicy, ClusterSettings, Environment, Place, Report, RestSettings};

const EXACTLY_ONCE: &str = "exactly.once.source.support";

/// The keys that both the cluster and each connector read.
const SHARED: [&str; 5] = [
    "group.id",
    "config.storage.topic",
    "status.storage.topic",
    "offset.storage.topic",
    "offset.storage.replication.factor",
];

const LISTENERS: [&str; 3] = ["listeners", "admin.listeners", "rest.monitoring.listeners"];

pub(crate) struct Process {
    /// All of the worker's keys, unresolved.
    pub keys: Reader,
    pub cluster: Option<ClusterSettings>,
    pub rest: RestSettings,
    pub api_policy: ApiPolicy,
}

impl Process {
    pub fn read(
        keys: Reader,
        environment: &Environment,
        has_connector_files: bool,
        report: &mut Report,
    ) -> Self {
        let mut reader = keys.clone();
        // A secret may come from something that can be read only once, so none is resolved in vain.
        let may_serve_tls = LISTENERS.iter().any(|key| {
            let urls = reader.peek(key).unwrap_or_default().to_ascii_lowercase();
            urls.contains("https") || urls.contains("${")
        });
        reader.forget(|key| {
            !(is_process_key(key)
                || key.starts_with("config.providers")
                || SHARED.contains(&key)
                || key == EXACTLY_ONCE
                || may_serve_tls && key.starts_with("ssl."))
        });
        let mut providers = Providers::new(environment);
        providers.declare(&mut reader);
        providers.resolve(&mut reader, |_| true);
        let process = Self {
            keys,
            cluster: interpret::cluster::read(&mut reader, has_connector_files),
            rest: interpret::rest::read(&mut reader),
            api_policy: interpret::cluster::api_policy(&mut reader),
        };
        let is_clustered = process.cluster.is_some();
        let is_overruled = reader
            .peek(EXACTLY_ONCE)
            .is_some_and(|state| !state.eq_ignore_ascii_case("enabled"));
        if is_overruled {
            reader.no_effect(EXACTLY_ONCE, "a cluster always writes through transactions");
        } else {
            reader.text(EXACTLY_ONCE);
        }
        let refused = |key: &str| reader.entry(key).is_some_and(Entry::is_refused);
        let mut kept: Vec<_> = SHARED.into_iter().filter(|key| refused(key)).collect();
        kept.push(EXACTLY_ONCE);
        reader.forget(|key| !(is_process_key(key) || is_clustered && kept.contains(&key)));
        report.add(reader.finish(Scope::Worker));
        process
    }

    /// Makes a worker's keys those that one of its connectors is read with.
    pub fn adapt(&self, worker: &mut Reader) {
        worker.forget(is_process_key);
        if self.cluster.is_some() {
            worker.remove(EXACTLY_ONCE);
            worker.insert(
                EXACTLY_ONCE,
                Entry::new(EXACTLY_ONCE, "enabled", Place::default()),
            );
        }
    }
}

/// Whether a worker's key is one of the REST API or the cluster.
pub(crate) fn is_process_key(key: &str) -> bool {
    let Some(known) = keys::find(Scope::Worker, key) else {
        return false;
    };
    let sections = SECTIONS.iter().filter(|section| {
        section.title.starts_with("REST") || section.title.starts_with("Cluster")
    });
    sections
        .flat_map(|section| section.keys)
        .any(|key| key.name == known.key.name)
}
