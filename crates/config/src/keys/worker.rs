//! A worker's keys, apart from converters and Kafka's client settings.

use super::key::Kind::{Boolean, Choice, Class, List, Number, Path, Text};
use super::key::{Scope, Section, connect_only, honoured, inert, only};

const OWN_GROUP: &str =
    "it tunes Connect's own protocol; a cluster of db2stream is an ordinary consumer group";

#[rustfmt::skip]
pub(super) const WORKER: Section = Section { title: "Worker", scope: Scope::Worker, keys: &[
    honoured("offset.storage.topic", Text, "connect-offsets", "The compacted topic that holds the offsets. To take over from Connect, name the one that it used."),
    honoured("offset.storage.partitions", Number, "25", "For that topic, if it has to be created; -1 is the broker's default."),
    honoured("offset.storage.replication.factor", Number, "", "For that topic, if it has to be created; -1 is the broker's default. If unset, 3 where there are three brokers, and else that default."),
    honoured("offset.flush.interval.ms", Number, "60000", "The time between stores of the offset."),
    honoured("offset.flush.timeout.ms", Number, "5000", "How long one such store may take."),
    honoured("topic.creation.enable", Boolean, "true", "Create topics for connectors that have `topic.creation.*` keys."),
    honoured("offset.storage.file.filename", Path, "", "The offsets file of a standalone worker or Debezium Server. It is only read: a connector whose offset is there does not start until that is [imported](../operations/offsets.md#importing-an-offset)."),
    only("offset.storage", Class, &["org.apache.kafka.connect.storage.KafkaOffsetBackingStore", "org.apache.kafka.connect.storage.FileOffsetBackingStore", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore", "kafka", "file", "memory"], "offsets are always kept in a topic", "offsets are kept in a topic; remove this key, save the stored offset's JSON in a file, and run `db2stream offsets import --from FILE` before the first start"),
    inert("offset.storage.<property>", Text, "the offsets topic is created compacted and with small segments, and otherwise with the broker's defaults"),
    honoured("exactly.once.source.support", Choice(&["disabled", "preparing", "enabled"]), "disabled", "`enabled` writes records and their offset in one Kafka transaction. Otherwise delivery is at least once, except in a cluster."),
    honoured("group.id", Text, "connect-cluster", "With exactly-once, the transactional id is `<group.id>-<name>-0`, as in Connect. It also names a [cluster](../operations/cluster.md), whose consumer group is `<group.id>.db2stream`."),
    connect_only("{config,status}.storage.<property>", "these topics are Connect's; a cluster of db2stream has its own, named after `group.id`, with `cluster.replication.factor`"),
    connect_only("{rebalance.timeout.ms,scheduled.rebalance.max.delay.ms,connect.protocol,worker.sync.timeout.ms,worker.unsync.backoff.ms}", OWN_GROUP),
    connect_only("inter.worker.<property>", "workers talk to each other through Kafka only"),
    inert("topic.tracking.<property>", Text, "a connector's topics are always tracked, and the list can be reset"),
    connect_only("plugin.{path,discovery}", "db2stream loads no plugins"),
    connect_only("internal.{key,value}.converter{,.schemas.enable}", "offsets are always JSON without schemas, as in Connect 3.0 and later"),
    inert("confluent.<property>", Text, "it belongs to Confluent Platform's own services"),
    inert("log4j.<property>", Text, "db2stream logs to standard error"),
    inert("{admin,consumer}.<property>", Text, "topics and offsets are reached with the worker's connection settings"),
]};

#[rustfmt::skip]
pub(super) const PROVIDERS: Section = Section { title: "Config providers", scope: Scope::Both, keys: &[
    honoured("config.providers", List, "", "Further names for providers. `env`, `file` and `directory` need no declaration, except in the worker's file for connectors from the API."),
    honoured("config.providers.<name>.class", Class, "", "Kafka's `EnvVarConfigProvider`, `FileConfigProvider` or `DirectoryConfigProvider`."),
    honoured("config.providers.<name>.param.allowlist.pattern", Text, "", "The variables that the provider may read."),
    honoured("config.providers.<name>.param.allowed.paths", List, "", "The files and folders that the provider may read."),
]};
