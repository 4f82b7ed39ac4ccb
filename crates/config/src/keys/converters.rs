//! The options of the converters other than JSON and Avro, and of the header converter.

use super::key::Kind::{Boolean, Choice, Class, List, Number, Text};
use super::key::{Scope, Section, honoured, inert, only};

#[rustfmt::skip]
pub(super) const FORMATS: Section = Section { title: "Protobuf, JSON Schema, binary data and CloudEvents", scope: Scope::Both, keys: &[
    honoured("{key,value}.converter.optional.for.nullables", Boolean, "", "Protobuf: `true` labels each nullable field `optional`. `false` lets NULL read as zero, as Confluent's converter does by default. Unset, [NULL stays NULL](converters.md#null-in-protobuf)."),
    honoured("{key,value}.converter.wrapper.for.nullables", Boolean, "false", "Protobuf: give nullable fields types such as `google.protobuf.StringValue`."),
    only("{key,value}.converter.skip.known.types", Boolean, &["true"], "Google's and Confluent's types are never registered as references", "a registry knows Google's and Confluent's types without references; remove the key"),
    only("{key,value}.converter.schema.format", Text, &["default"], "schemas are registered as text", "schemas are registered as text; remove the key"),
    inert("{key,value}.converter.{reference.subject.name.strategy,reference.lookup.only}", Text, "no schema has references"),
    inert("{key,value}.converter.{enhanced.protobuf.schema.support,wrapper.for.raw.primitives,optional.for.proto2,generate.struct.for.nulls,use.optional.for.nonrequired,ignore.modern.dialects}", Boolean, "Confluent's converter heeds it only when it reads"),
    inert("{key,value}.converter.{int.for.enums,generalized.sum.type.support,generate.index.for.unions,flatten.unions,flatten.singleton.unions}", Boolean, "Db2's records have no enums or unions"),
    honoured("{key,value}.converter.object.additional.properties", Boolean, "true", "JSON Schema: whether objects may have other properties than their schema names."),
    honoured("{key,value}.converter.json.fail.invalid.schema", Boolean, "false", "JSON Schema: a record always fits its own schema. `true` is refused together with `use.latest.version`."),
    only("{key,value}.converter.json.indent.output", Boolean, &["false"], "JSON is never indented", "JSON is never indented; remove the key"),
    inert("{key,value}.converter.json.{fail.unknown.properties,oneof.for.nullables,schema.spec.version,write.dates.iso8601}", Text, "it concerns Java objects, and no record of Connect"),
    honoured("{key,value}.converter.delegate.converter.type", Class, "", "BinaryDataConverter: the converter of all that is not bytes, such as heartbeats."),
    honoured("{key,value}.converter.delegate.converter.type.<option>", Text, "", "BinaryDataConverter: an option of that converter."),
    honoured("value.converter.serializer.type", Choice(&["json", "avro"]), "json", "CloudEvents: the format of the event."),
    honoured("value.converter.data.serializer.type", Choice(&["json", "avro"]), "json", "CloudEvents: the format of its `data`."),
    honoured("value.converter.{json,avro}.<option>", Text, "", "CloudEvents: an option of the converter for that format, such as `json.schemas.enable` or `avro.schema.registry.url`."),
    honoured("value.converter.metadata.source", List, "value,id:generate,type:generate,traceparent:header,dataSchemaName:generate", "CloudEvents: `value` or `header`, and then `NAME:generate` or `NAME:header` for single attributes."),
    honoured("value.converter.extension.attributes.enable", Boolean, "true", "CloudEvents: add `op`, `source` and `transaction` as `iodebezium*` attributes."),
    honoured("value.converter.opentelemetry.tracing.attributes.enable", Boolean, "false", "CloudEvents: add `traceparent` from the header of that name."),
    honoured("value.converter.schema.cloudevents.name", Text, "", "CloudEvents: the name of the event's Avro schema. The default is `PREFIX.DATABASE.CloudEvents.Envelope`."),
    honoured("value.converter.schema.name.adjustment.mode", Choice(&["none", "avro", "avro_unicode"]), "avro", "CloudEvents: how that name is made fit for Avro."),
    honoured("value.converter.schema.data.name.source.header.enable", Boolean, "false", "CloudEvents: let the header `dataSchemaName` name the schema of `data`."),
]};

#[rustfmt::skip]
pub(super) const HEADERS: Section = Section { title: "Header converters", scope: Scope::Both, keys: &[
    honoured("header.converter", Class, "org.apache.kafka.connect.storage.SimpleHeaderConverter", "Also JSON, text, bytes and numbers. See [converters](converters.md#headers)."),
    honoured("header.converter.schemas.enable", Boolean, "true", "JSON: wrap each header with its schema."),
    honoured("header.converter.decimal.format", Choice(&["BASE64", "NUMERIC"]), "BASE64", "JSON: how precise decimals are written."),
    honoured("header.converter.replace.null.with.default", Boolean, "", "JSON: `true` writes a column's default in place of NULL, as Connect does by default."),
    only("header.converter.{converter.,}encoding", Text, &["UTF-8", "UTF8"], "text is always UTF-8", "text is always UTF-8; remove the key if your consumers read that"),
    inert("header.converter.schemas.cache.size", Number, "each table's schema is kept for as long as it is in use"),
]};
