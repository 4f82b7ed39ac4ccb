//! The keys that shape records.

use super::key::Kind::{Boolean, Choice, Class, List, Number, Patterns, Text};
use super::key::{Scope, Section, honoured, inert, only, refused};

const ADJUSTMENTS: &[&str] = &["none", "avro", "avro_unicode"];

#[rustfmt::skip]
pub(super) const TOPICS: Section = Section { title: "Topics and events", scope: Scope::Connector, keys: &[
    honoured("topic.prefix", Text, "", "The start of every topic's name, and the schema change topic. Required."),
    honoured("topic.delimiter", Text, ".", "What joins the parts of a topic's name."),
    honoured("topic.naming.strategy", Class, "io.debezium.schema.SchemaTopicNamingStrategy", "Also `SchemaUnicodeTopicNamingStrategy`, `DefaultTopicNamingStrategy` and `DefaultUnicodeTopicNamingStrategy`."),
    honoured("topic.heartbeat.prefix", Text, "__debezium-heartbeat", "The heartbeat topic is this and `topic.prefix`."),
    honoured("topic.heartbeat.name", Text, "", "The heartbeat topic's whole name."),
    honoured("topic.transaction", Text, "transaction", "The transaction topic is `topic.prefix` and this."),
    honoured("include.schema.changes", Boolean, "true", "Send table definitions to the schema change topic."),
    inert("include.schema.comments", Boolean, "no comments are read, as with Debezium's Db2 connector"),
    honoured("provide.transaction.metadata", Boolean, "false", "Send BEGIN and END records, and fill each change's `transaction` block."),
    honoured("tombstones.on.delete", Boolean, "true", "Follow each delete with a tombstone."),
    honoured("skipped.operations", List, "t", "Operations to leave out while streaming: any of `c`, `u`, `d` and `t`, or `none`."),
    honoured("skip.messages.without.change", Boolean, "false", "Leave out updates that change no captured column."),
    honoured("extended.headers.enabled", Boolean, "true", "Add the `__debezium.context.*` headers."),
    honoured("transforms", List, "", "The aliases of the transforms to apply, in order. See [transforms](transforms.md)."),
    honoured("predicates", List, "", "The aliases of the predicates that transforms use."),
    honoured("{transforms,predicates}.<alias>.<option>", Text, "", "The `type` and the options of a transform or predicate."),
    honoured("post.processors", List, "", "The names of the [post processors](transforms.md#the-reselect-post-processor). Their keys may also be written without `post.processors.` in front."),
    honoured("post.processors.<name>.type", Class, "", "Only `io.debezium.processors.reselect.ReselectColumnsPostProcessor`. Required."),
    honoured("post.processors.<name>.reselect.columns.{include,exclude}.list", Patterns, "", "The columns to reselect, or not to, by `SCHEMA.TABLE:COLUMN`. Without either, all."),
    honoured("post.processors.<name>.reselect.null.values", Boolean, "true", "Read a column from the table when a change has NULL in it."),
    honoured("post.processors.<name>.reselect.unavailable.values", Boolean, "true", "Read a column from the table when the CD row lacks its value. Large objects are read in any case."),
    honoured("post.processors.<name>.reselect.use.event.key", Boolean, "false", "Find the row by `message.key.columns`, even if the table has a key of its own."),
    honoured("post.processors.<name>.reselect.error.handling.mode", Choice(&["warn", "fail"]), "warn", "What to do when the row is gone or the table cannot be read."),
    inert("post.processors.<name>.reselect.cache.{enabled,type,max.size,ttl.ms,max.columns.per.row}", Text, "rows are looked up several at a time, and kept for one poll"),
    only("sourceinfo.struct.maker", Class, &["io.debezium.connector.db2.Db2SourceInfoStructMaker"], "the source block always has this form", "db2stream runs no Java classes; add fields with the InsertField transform"),
    only("transaction.metadata.factory", Class, &["io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory"], "transaction metadata always has this form", "db2stream runs no Java classes; remove the key to get Debezium's usual metadata"),
]};

#[rustfmt::skip]
pub(super) const VALUES: Section = Section { title: "Values and names", scope: Scope::Connector, keys: &[
    honoured("decimal.handling.mode", Choice(&["precise", "double", "string"]), "precise", "How DECIMAL and DECFLOAT are written."),
    honoured("time.precision.mode", Choice(&["adaptive", "adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds"]), "adaptive", "How DATE, TIME and TIMESTAMP are written."),
    honoured("schema.name.adjustment.mode", Choice(ADJUSTMENTS), "none", "How schema names are made fit for Avro."),
    honoured("field.name.adjustment.mode", Choice(ADJUSTMENTS), "none", "How field names are made fit for Avro. `none` means `avro` when the connector itself names the Avro converter."),
    honoured("unavailable.value.placeholder", Text, "__debezium_unavailable_value", "Written for a LOB whose row is gone."),
    honoured("event.processing.failure.handling.mode", Choice(&["fail", "warn", "skip", "ignore"]), "fail", "What to do with a change that cannot be processed."),
    honoured("event.converting.failure.handling.mode", Choice(&["fail", "warn", "skip"]), "fail", "What to do with a value that does not fit its field. Debezium's default is `warn`, which makes it null."),
    inert("binary.handling.mode", Text, "binary columns are always bytes, as with Debezium's Db2 connector"),
    refused("converters", List, "db2stream runs no custom converters; use `time.precision.mode`, `decimal.handling.mode`, or the Cast and TimestampConverter transforms"),
]};

#[rustfmt::skip]
pub(super) const COLUMNS: Section = Section { title: "Masks and other column rules", scope: Scope::Connector, keys: &[
    honoured("column.mask.with.<length>.chars", Patterns, "", "Write that many asterisks for the text columns whose `SCHEMA.TABLE.COLUMN` matches."),
    honoured("column.truncate.to.<length>.chars", Patterns, "", "Cut the matching columns to that length."),
    honoured("column.mask.hash.v2.<algorithm>.with.salt.<salt>", Patterns, "", "Write a salted hash of the text for the matching columns. The algorithm is MD5, SHA-1, or one of the SHA-2 and SHA-3 families."),
    honoured("column.mask.hash.<algorithm>.with.salt.<salt>", Patterns, "", "The same, over the text as Java serializes it."),
    honoured("column.propagate.source.type", Patterns, "", "Add Db2's type, length and scale to the schemas of the matching columns."),
    honoured("datatype.propagate.source.type", Patterns, "", "The same, for columns whose `SCHEMA.TABLE.TYPE` matches."),
]};

#[rustfmt::skip]
pub(super) const CONVERTERS: Section = Section { title: "Converters", scope: Scope::Both, keys: &[
    honoured("{key,value}.converter", Class, "org.apache.kafka.connect.json.JsonConverter", "Also Confluent's and [Apicurio's](schema-registry.md#apicurios-avro-converter) Avro, Protobuf, JSON Schema, CloudEvents, text, bytes and numbers. See [converters](converters.md)."),
    honoured("{key,value}.converter.schemas.enable", Boolean, "true", "JSON: wrap each payload with its schema."),
    honoured("{key,value}.converter.decimal.format", Choice(&["BASE64", "NUMERIC"]), "BASE64", "JSON, JSON Schema: how precise decimals are written."),
    honoured("{key,value}.converter.replace.null.with.default", Boolean, "", "JSON: `true` writes a column's default in place of NULL, as Connect does by default. Unset, [NULL stays NULL](events.md#null-and-defaults)."),
    honoured("{key,value}.converter.schema.registry.url", List, "", "With a registry: the registry's URLs. Required."),
    honoured("{key.converter.key,value.converter.value}.subject.name.strategy", Class, "io.confluent.kafka.serializers.subject.TopicNameStrategy", "With a registry: also `RecordNameStrategy` and `TopicRecordNameStrategy`."),
    honoured("{key,value}.converter.auto.register.schemas", Boolean, "true", "With a registry: register schemas that the registry lacks."),
    honoured("{key,value}.converter.use.latest.version", Boolean, "false", "With a registry: write with the subject's latest version, when schemas are not registered."),
    honoured("{key,value}.converter.connect.meta.data", Boolean, "true", "Avro: keep Connect's `connect.*` attributes in schemas."),
    honoured("{key,value}.converter.scrub.invalid.names", Boolean, "false", "Avro, Protobuf: replace the characters that a name cannot have."),
    honoured("{key,value}.converter.ignore.default.for.nullables", Boolean, "", "Avro, Protobuf, JSON Schema: `false` writes a column's default in place of NULL, as Confluent's converter does by default. Unset, [NULL stays NULL](events.md#null-and-defaults)."),
    honoured("{key,value}.converter.normalize.schemas", Boolean, "false", "With a registry: ask the registry to normalise schemas."),
    only("{key,value}.converter.use.schema.id", Number, &["-1"], "schemas are found by subject", "schemas are found by subject; use `use.latest.version`"),
    only("{key,value}.converter.{converter.,}encoding", Text, &["UTF-8", "UTF8"], "text is always UTF-8", "text is always UTF-8; remove the key if your consumers read that"),
    only("{key,value}.converter.latest.compatibility.strict", Boolean, &["true", "false"], "a latest version that does not fit the table always stops the connector", "write `true` or `false`"),
    inert("{key,value}.converter.enhanced.avro.schema.support", Boolean, "Db2's records have no Avro enums or unions of named types"),
    inert("{key,value}.converter.{schemas.cache.size,schemas.cache.config,max.schemas.per.subject}", Number, "each table's schema is kept for as long as it is in use"),
    inert("{key,value,header}.converter.plugin.version", Text, "db2stream loads no plugins; only for Apicurio's converter, it [chooses the defaults](schema-registry.md#2x-and-3x)"),
    refused("{key,value}.converter.{rule,context}.<property>", Text, "db2stream applies no registry rules or context strategies; protect columns with the `column.mask.*` keys, and put a context in the URL"),
]};
