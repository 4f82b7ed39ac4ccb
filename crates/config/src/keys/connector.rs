//! A connector's keys, apart from those that shape records.

use super::key::Kind::{Boolean, Choice, Class, List, Number, Password, Path, Patterns, Text};
use super::key::{Scope, Section, honoured, inert, only, refused, renamed};

const JAVA_ONLY: &str = "it concerns the inner workings of the Java connector";

#[rustfmt::skip]
pub(super) const IDENTITY: Section = Section { title: "Connector", scope: Scope::Connector, keys: &[
    honoured("name", Text, "", "The connector's name. Its stored offset is found by this name and `topic.prefix`. Required by `run`."),
    honoured("connector.class", Class, "", "`io.debezium.connector.db2.Db2Connector`. Any other connector is refused."),
    inert("tasks.max{,.enforce}", Text, "a Db2 connector always has one task"),
    inert("connector.plugin.version", Text, "db2stream loads no plugins"),
    only("initial_state", Text, &["RUNNING"], "a connector starts running", "db2stream cannot hold a connector paused or stopped; leave its file off the command line"),
    honoured("exactly.once.support", Choice(&["requested", "required"]), "requested", "`required` refuses to start unless the worker has `exactly.once.source.support=enabled`."),
    honoured("transaction.boundary", Choice(&["poll", "interval", "connector"]), "poll", "With exactly-once, when a Kafka transaction is committed: after each batch, by time, or where a Db2 transaction ends."),
    honoured("transaction.boundary.interval.ms", Number, "", "The time for `interval`; `offset.flush.interval.ms` if unset."),
]};

#[rustfmt::skip]
pub(super) const DATABASE: Section = Section { title: "Database", scope: Scope::Connector, keys: &[
    honoured("database.url", Password, "", "The connection as a [URL](connection-urls.md), in place of the next five keys. Without effect beside all of `database.hostname`, `database.dbname` and `database.user`. Not a key of Debezium's."),
    honoured("database.hostname", Text, "", "The Db2 server's name or address. Required, unless `database.url` has it."),
    honoured("database.port", Number, "50000", "The Db2 server's port."),
    honoured("database.dbname", Text, "", "The database's name. Required, unless `database.url` has it."),
    honoured("database.user", Text, "", "The user to connect as. Required, unless `database.url` has it."),
    honoured("database.password", Password, "", "That user's password."),
    honoured("database.query.timeout.ms", Number, "600000", "How long a statement may run; 0 is without limit."),
    honoured("cdc.control.schema", Text, "ASNCDC", "The schema of Capture's control tables. Folded to upper case unless it is in double quotes."),
    inert("cdc.change.tables.schema", Text, "each CD table's schema is read from IBMSNAP_REGISTER"),
    inert("database.cdcschema", Text, "Debezium ignores it too; the control tables' schema is `cdc.control.schema`"),
    honoured("db2.platform", Choice(&["LUW", "ZOS"]), "LUW", "Which catalog and capture SQL to use. ZOS has not been tried on z/OS."),
    inert("z.stop.lsn.ignore", Boolean, "CD_OLD_SYNCHPOINT never stops a table's changes"),
    inert("connection.validation.timeout.ms", Number, "a connection that fails is replaced, and none is tested beforehand"),
    inert("database.connection.timeout.ms", Number, "use `database.loginTimeout`, in seconds"),
    refused("database.initial.statements", Text, "db2stream runs no statements of yours on connecting; use `database.currentSchema`, or Db2's CONNECT_PROC"),
    refused("database.connection.factory.class", Class, "db2stream runs no Java classes; describe the connection with `database.*` properties"),
]};

#[rustfmt::skip]
pub(super) const SELECTION: Section = Section { title: "Tables and columns", scope: Scope::Connector, keys: &[
    honoured("table.include.list", Patterns, "", "Capture only the tables whose `SCHEMA.TABLE` matches. A snapshot follows this order."),
    honoured("table.exclude.list", Patterns, "", "Capture all tables but those whose `SCHEMA.TABLE` matches."),
    honoured("schema.include.list", Patterns, "", "Capture only tables whose schema matches."),
    honoured("schema.exclude.list", Patterns, "", "Capture no table whose schema matches."),
    honoured("column.include.list", Patterns, "", "Values hold only the columns whose `SCHEMA.TABLE.COLUMN` matches. Keys keep theirs."),
    honoured("column.exclude.list", Patterns, "", "Values leave out the columns whose `SCHEMA.TABLE.COLUMN` matches. Keys keep theirs."),
    honoured("database.{include,exclude}.list", Patterns, "", "Checked against `database.dbname`, and refused if it leaves that database out."),
    honoured("table.ignore.builtin", Boolean, "true", "Leave out schemas that start with ASNCDC or SYSTOOLS, and tables that start with IBMSNAP_ or IBMQREP_."),
    honoured("message.key.columns", Text, "", "Key columns in place of the table's own, as `SCHEMA.TABLE:COLUMN,COLUMN;...`. Each part is a pattern."),
    honoured("signal.data.collection", List, "", "The [signal table](../operations/signals.md), as `SCHEMA.TABLE` or `DATABASE.SCHEMA.TABLE`. It is captured whatever the lists say."),
    inert("guardrail.collections.max", Number, "db2stream does not limit the number of tables"),
    only("guardrail.collections.limit.action", Text, &["warn"], "db2stream does not limit the number of tables", "db2stream does not limit the number of tables; name them in `table.include.list`"),
]};

#[rustfmt::skip]
pub(super) const STREAMING: Section = Section { title: "Streaming and retries", scope: Scope::Connector, keys: &[
    honoured("poll.interval.ms", Number, "500", "The longest wait between two polls."),
    honoured("max.batch.size", Number, "2048", "The most rows in one batch."),
    honoured("heartbeat.interval.ms", Number, "0", "The time between heartbeats, also while idle; 0 sends none."),
    honoured("heartbeat.action.query", Text, "", "A statement to run with each heartbeat."),
    honoured("errors.max.retries", Number, "-1", "How often a transient error is retried; -1 is without limit."),
    honoured("retriable.restart.connector.wait.ms", Number, "10000", "The wait before such a retry."),
    inert("max.queue.size{,.in.bytes}", Number, "memory is bounded by `max.batch.size` and the producer's `buffer.memory`"),
    inert("poll.dispatch.interval.ms", Number, "changes go to Kafka as soon as they are read"),
    inert("internal.offset.activity.monitor.interval.ms", Number, "a Capture that stands still is always reported"),
    inert("query.fetch.size", Number, "changes are fetched by `max.batch.size`, snapshots by `snapshot.fetch.size`"),
    inert("streaming.query.timespan.seconds", Number, "every query for changes is bounded by a row limit"),
    inert("internal.custom.retriable.exception", Text, "Db2's and Kafka's error codes decide what is retried"),
    inert("internal.log.position.check.enable", Boolean, "the check of the stored position cannot be turned off"),
    inert("errors.tolerance", Text, "a record that cannot be transformed or converted is never dropped by this key; see `event.processing.failure.handling.mode`"),
    inert("errors.retry.{timeout,delay.max.ms}", Number, "retries follow `errors.max.retries` and `retriable.restart.connector.wait.ms`"),
    inert("errors.log.{enable,include.messages}", Boolean, "errors are always logged"),
    inert("errors.deadletterqueue.<property>", Text, "Connect too has dead letter queues for sinks only"),
]};

#[rustfmt::skip]
pub(super) const PRUNING: Section = Section { title: "Pruning", scope: Scope::Connector, keys: &[
    honoured("update.capture.table.prune.ind", Boolean, "false", "Tell Capture, through IBMSNAP_PRUNE_SET, that it may delete the changes up to the offset stored in Kafka."),
    honoured("update.capture.table.prune.{set.name,apply.qual,target.server}", Text, "", "SET_NAME, APPLY_QUAL and TARGET_SERVER of this connector's row there. Required for pruning."),
    honoured("update.capture.table.prune.min.interval.ms", Number, "10000", "The least time between two updates."),
    honoured("update.capture.table.prune.lsn.decrement", Boolean, "true", "Write the position just before the stored one, which keeps that commit's rows."),
    honoured("update.capture.table.prune.procedure.override.name", Text, "", "A procedure to call in place of the update. Without a schema, it is in `cdc.control.schema`."),
]};

#[rustfmt::skip]
pub(super) const SNAPSHOTS: Section = Section { title: "Snapshots", scope: Scope::Connector, keys: &[
    honoured("snapshot.mode", Choice(&["initial", "initial_only", "no_data", "schema_only", "always", "when_needed", "recovery", "schema_only_recovery", "configuration_based"]), "initial", "When the tables' rows are read. `custom` is refused."),
    honoured("snapshot.isolation.mode", Choice(&["repeatable_read", "read_committed", "read_uncommitted", "exclusive"]), "repeatable_read", "The isolation of a snapshot's reads."),
    honoured("snapshot.include.collection.list", Patterns, "", "Snapshot only the captured tables whose `SCHEMA.TABLE` matches."),
    honoured("snapshot.select.statement.overrides", List, "", "The tables, as `SCHEMA.TABLE`, that have a statement of their own."),
    honoured("snapshot.select.statement.overrides.<table>", Text, "", "That table's SELECT. Refused for a table that is not in the list."),
    honoured("snapshot.delay.ms", Number, "0", "The wait before a snapshot."),
    honoured("streaming.delay.ms", Number, "0", "The wait between a snapshot and streaming."),
    honoured("snapshot.fetch.size", Number, "", "The most rows in one fetch."),
    honoured("snapshot.max.threads", Number, "1", "The connections that read at once, across tables and within one; 256 at most."),
    honoured("snapshot.new.tables", Choice(&["parallel", "off"]), "parallel", "In the modes that read rows, a table that is added later gets its existing rows while the others stream. With `off` it gets only its changes, as with Debezium. Not a key of Debezium's Db2 connector."),
    honoured("snapshot.chunk.size", Number, "10000", "The rows of a chunk, which is one unit of work. Wide rows make chunks smaller. Not a key of Debezium's."),
    honoured("snapshot.max.rows.per.second", Number, "0", "A limit for all threads together; 0 is none. Not a key of Debezium's."),
    honoured("snapshot.tables.order.by.row.count", Choice(&["disabled", "ascending", "descending"]), "disabled", "Read the smallest or the biggest tables first."),
    honoured("snapshot.locking.mode", Choice(&["exclusive", "none"]), "exclusive", "Whether DDL is held up while the tables' definitions are read. `custom` is refused."),
    honoured("snapshot.lock.timeout.ms", Number, "10000", "How long a snapshot waits for a lock before it tries again, in whole seconds; -1 is for ever. Not on z/OS."),
    honoured("snapshot.mode.configuration.based.snapshot.data", Boolean, "false", "Read the rows at every start."),
    honoured("snapshot.mode.configuration.based.snapshot.schema", Boolean, "false", "Send the tables' schema change events at every start."),
    honoured("snapshot.mode.configuration.based.start.stream", Boolean, "false", "Stream changes afterwards."),
    honoured("snapshot.mode.configuration.based.snapshot.on.data.error", Boolean, "false", "Repair gaps and snapshot new tables, as `when_needed` does."),
    inert("snapshot.mode.configuration.based.snapshot.on.schema.error", Boolean, "table definitions come from Db2's catalog, and an empty schema history is always filled again"),
    only("snapshot.query.mode", Text, &["select_all"], "a snapshot always selects all rows", "db2stream runs no Java classes; use `snapshot.select.statement.overrides`"),
    inert("snapshot.{mode,locking.mode,query.mode}.custom.name", Text, "it belongs to a mode `custom`"),
    inert("snapshot.max.threads.multiplier", Number, "`snapshot.chunk.size` decides how a table is cut"),
    inert("snapshot.max.threads.multiplier.<table>", Number, "`snapshot.chunk.size` decides how a table is cut"),
    inert("{,internal.}legacy.snapshot.max.threads", Boolean, "threads always share a table's chunks"),
    inert("internal.snapshot.scan.all.columns.force", Boolean, JAVA_ONLY),
    honoured("incremental.snapshot.chunk.size", Number, "1024", "The rows of a chunk of an [incremental snapshot](../operations/signals.md#windows). One statement reads up to eight."),
    honoured("read.only", Boolean, "false", "`true` has incremental snapshots [write no watermarks](../operations/signals.md#without-a-signal-table), so they need no signal table."),
    honoured("incremental.snapshot.watermarking.strategy", Choice(&["insert_insert", "insert_delete"]), "insert_insert", "Whether the end of a window is a second row in the signal table, or the delete of the first."),
    inert("incremental.snapshot.allow.schema.changes", Boolean, "a chunk is always read again when its table is altered"),
]};

#[rustfmt::skip]
pub(super) const STORAGE: Section = Section { title: "Offsets, schema history and new topics", scope: Scope::Connector, keys: &[
    honoured("offsets.storage.topic", Text, "", "An offsets topic of this connector's own, in place of the worker's."),
    honoured("takeover.clean.stop", Boolean, "false", "db2stream's own key. `true` says that Debezium stopped cleanly, so the transaction at its offset is not sent again. After a crash of Debezium, it can lose changes."),
    honoured("takeover.name", Text, "", "db2stream's own key. Another `name` under which Debezium may have stored its offset. If it has, the connector does not start until that is [imported](../operations/offsets.md#importing-an-offset)."),
    honoured("schema.history.internal", Class, "io.debezium.storage.kafka.history.KafkaSchemaHistory", "`KafkaSchemaHistory`, `FileSchemaHistory` or `MemorySchemaHistory`. The history is written so that Debezium could take over again."),
    honoured("schema.history.internal.kafka.topic", Text, "", "The history's topic. Without it no history is written."),
    honoured("schema.history.internal.kafka.bootstrap.servers", List, "", "The history's brokers; the worker's if unset. They also stand in for a missing `bootstrap.servers`."),
    honoured("schema.history.internal.file.filename", Path, "", "The history's file, for `FileSchemaHistory`."),
    inert("schema.history.internal.kafka.{recovery.attempts,recovery.poll.interval.ms,query.timeout.ms,create.timeout.ms,buffer.batch.size}", Number, "table definitions come from Db2's catalog, and the history is only written"),
    inert("schema.history.internal.{skip.unparseable.ddl,prefer.ddl}", Boolean, "Db2's history holds no DDL"),
    inert("{,internal.}schema.history.internal.ddl.filter", Text, "Db2's history holds no DDL"),
    inert("schema.history.internal.store.only.captured.{tables,databases}.ddl", Boolean, "the history always holds the captured tables only"),
    inert("schema.history.internal.{name,connector.class,connector.id,memory.optimization}", Text, JAVA_ONLY),
    inert("schema.history.internal.consumer.<property>", Text, "the history is only written, with the settings of its producer"),
    inert("{admin,consumer}.override.<property>", Text, "topics and offsets are reached with the worker's connection settings"),
    honoured("topic.creation.groups", List, "", "Groups of topics with settings of their own. The first that takes a topic applies, else `default`."),
    honoured("topic.creation.<group>.{include,exclude}", Patterns, "", "The topics that the group takes and leaves. Letter case counts."),
    honoured("topic.creation.<group>.{partitions,replication.factor}", Number, "", "For the group's new topics; as in `default` if unset. -1 is the broker's default."),
    honoured("topic.creation.<group>.<property>", Text, "", "A topic property such as `cleanup.policy`. It is not inherited from `default`."),
]};

#[rustfmt::skip]
pub(super) const OPERATION: Section = Section { title: "Signals, notifications and monitoring", scope: Scope::Connector, keys: &[
    honoured("signal.enabled.channels", List, "source", "Where [signals](../operations/signals.md) come from: `source` (the signal table), `kafka` and `file`."),
    honoured("signal.poll.interval.ms", Number, "5000", "The longest time between two polls of the signal topic and the signal file."),
    honoured("signal.file", Path, "file-signals.txt", "A file with one signal a line. It is emptied once they are recorded."),
    honoured("signal.kafka.topic", Text, "", "`<topic.prefix>-signal` if unset."),
    honoured("signal.kafka.bootstrap.servers", List, "", "The worker's brokers if unset."),
    honoured("signal.kafka.groupId", Text, "kafka-signal", "The group whose offsets count until the connector's own offset has a position in the topic."),
    inert("signal.kafka.poll.timeout.ms", Number, "the signal topic is read by a thread of its own"),
    honoured("signal.consumer.group.id", Text, "", "In place of `signal.kafka.groupId`."),
    honoured("signal.consumer.auto.offset.reset", Choice(&["earliest", "latest"]), "", "Where the signal topic is read from when no position is stored; `earliest` if unset."),
    inert("signal.consumer.<property>", Text, "the signal topic's consumer takes only the keys of a connection and its security"),
    inert("signal.emit.failure.{max.retries,backoff.ms}", Number, "a watermark that cannot be written is retried like any other statement"),
    inert("internal.signal.{processor.semaphore.wait.ms,synchronous.batch.size}", Number, "all waiting signals are taken between two commits"),
    honoured("notification.enabled.channels", List, "", "Where [notifications](../operations/signals.md#notifications) go: `sink` and `log`. `http` is refused."),
    inert("notification.http.{url,timeout.ms,retries,allow.private.networks}", Text, "it belongs to the channel `http`"),
    honoured("notification.sink.topic.name", Text, "", "The topic of the `sink` channel, which requires it."),
    inert("{custom.metric.tags,statistics.metrics.enabled,internal.advanced.metrics.enable}", Text, "db2stream has no JMX metrics"),
    inert("openlineage.integration.{enabled,config.file.path,dataset.kafka.bootstrap.servers,job.description,job.namespace,job.owners,job.tags}", Text, "db2stream sends no OpenLineage events"),
    inert("include.{query,unknown.datatypes}", Boolean, "it belongs to Debezium's connectors for other databases"),
    inert("custom.sanitize.pattern", Text, "the configuration's values are not logged"),
    inert("config.action.reload", Text, "config providers are read once, at the start"),
    inert("{executor.shutdown.timeout.ms,queue.provider.type,topic.cache.size,memory.management.schemas.class,memory.management.tables.class}", Text, JAVA_ONLY),
]};

#[rustfmt::skip]
pub(super) const OLD_NAMES: Section = Section { title: "Names of Debezium 1.x", scope: Scope::Connector, keys: &[
    renamed("database.server.name", "topic.prefix"),
    renamed("table.whitelist", "table.include.list"),
    renamed("table.blacklist", "table.exclude.list"),
    renamed("schema.whitelist", "schema.include.list"),
    renamed("schema.blacklist", "schema.exclude.list"),
    renamed("column.whitelist", "column.include.list"),
    renamed("column.blacklist", "column.exclude.list"),
    renamed("database.whitelist", "database.include.list"),
    renamed("database.blacklist", "database.exclude.list"),
    renamed("database.history", "schema.history.internal"),
    renamed("database.history.<property>", "schema.history.internal.<property>"),
    honoured("heartbeat.topics.prefix", Text, "", "Stands for `topic.heartbeat.prefix` beside `database.server.name`. Later Debezium ignores it, and so does db2stream."),
    honoured("sanitize.field.names", Boolean, "", "`true` stands for `field.name.adjustment.mode=avro`."),
    only("transaction.topic", Text, &["${database.server.name}.transaction"], "it is the default name", "give the part after the prefix in `topic.transaction`"),
    only("source.struct.version", Text, &["v2"], "the source block always has this form", "only the source block of version v2 exists; remove the key"),
]};
