//! The cluster, and what a connector from the REST API may do.

use super::key::Kind::{Boolean, List, Number, Text};
use super::key::{Scope, Section, honoured};

#[rustfmt::skip]
pub(super) const CLUSTER: Section = Section { title: "Cluster and connectors from the API", scope: Scope::Worker, keys: &[
    honoured("cluster.enabled", Boolean, "", "Share connectors with the other workers of `group.id`, in a [cluster](../operations/cluster.md). If unset, a worker does so when it has a `group.id` and no connector file."),
    honoured("cluster.replication.factor", Number, "", "For the cluster's topics, if they have to be created; `offset.storage.replication.factor` if unset."),
    honoured("session.timeout.ms", Number, "10000", "How long a worker of a cluster may be silent before its connectors move."),
    honoured("heartbeat.interval.ms", Number, "", "In a worker: the time between its heartbeats to the group, and so the time until it learns of a hand-over; 1000 if unset."),
    honoured("task.shutdown.graceful.timeout.ms", Number, "20000", "How long a cluster waits for a connector to stop before the next worker fences it."),
    honoured("connector.client.config.override.policy", Text, "All", "The `producer.override.*`, `admin.override.*` and `consumer.override.*` keys that a connector from the API may set: `All`, `None`, `Principal` or `Allowlist`."),
    honoured("connector.client.config.override.allowlist", List, "", "The client properties for `Allowlist`."),
    honoured("connector.readable.paths", List, "", "The files and folders where a connector from the API may name key stores, certificates and scripts."),
    honoured("connector.writable.paths", List, "", "The files and folders where a connector from the API may have its signal and history files."),
]};
