//! What shapes records.

use super::{Sources, class, columns, converter, topic_name};
use crate::reader::{Reader, choose};
use crate::{
    Converter, DecimalMode, FailureMode, FormatSettings, NameAdjustment, Purpose,
    SkippedOperations, TableFilter, TimeMode, TopicNaming, TopicSettings, transforms,
};

const DECIMAL_MODES: [(&str, DecimalMode); 3] = [
    ("precise", DecimalMode::Precise),
    ("double", DecimalMode::Double),
    ("string", DecimalMode::String),
];
const TIME_MODES: [(&str, TimeMode); 6] = [
    ("adaptive", TimeMode::Adaptive),
    (
        "adaptive_time_microseconds",
        TimeMode::AdaptiveTimeMicroseconds,
    ),
    ("connect", TimeMode::Connect),
    ("isostring", TimeMode::IsoString),
    ("microseconds", TimeMode::Microseconds),
    ("nanoseconds", TimeMode::Nanoseconds),
];
const ADJUSTMENTS: [(&str, NameAdjustment); 3] = [
    ("none", NameAdjustment::None),
    ("avro", NameAdjustment::Avro),
    ("avro_unicode", NameAdjustment::AvroUnicode),
];
const FAILURE_MODES: [(&str, FailureMode); 4] = [
    ("fail", FailureMode::Fail),
    ("warn", FailureMode::Warn),
    ("skip", FailureMode::Skip),
    ("ignore", FailureMode::Skip),
];

pub(super) fn read(
    sources: &mut Sources,
    filter: &TableFilter,
    database: &str,
    purpose: Purpose,
) -> FormatSettings {
    let key_converter = converter::read(sources, "key", purpose);
    let value_converter = converter::read(sources, "value", purpose);
    let reader = &mut sources.connector;
    let names_avro = [
        ("key.converter", &key_converter),
        ("value.converter", &value_converter),
    ]
    .iter()
    .any(|(key, converter)| reader.is_set(key) && matches!(converter, Converter::Avro(_)));
    let placeholder = reader.verbatim("unavailable.value.placeholder");
    FormatSettings {
        topics: topics(reader),
        database_name: database.to_owned(),
        key_converter,
        value_converter,
        decimal_mode: mode(reader, "decimal.handling.mode", &DECIMAL_MODES),
        time_mode: mode(reader, "time.precision.mode", &TIME_MODES),
        schema_name_adjustment: mode(reader, "schema.name.adjustment.mode", &ADJUSTMENTS),
        field_name_adjustment: field_name_adjustment(reader, names_avro),
        filter: filter.clone(),
        column_rules: columns::read(reader),
        skipped_operations: skipped_operations(reader),
        skip_messages_without_change: flag(reader, "skip.messages.without.change"),
        tombstones_on_delete: flag(reader, "tombstones.on.delete"),
        extended_headers: flag(reader, "extended.headers.enabled"),
        include_schema_changes: flag(reader, "include.schema.changes"),
        provide_transaction_metadata: flag(reader, "provide.transaction.metadata"),
        unavailable_value_placeholder: placeholder.unwrap_or_default(),
        processing_failure: mode(
            reader,
            "event.processing.failure.handling.mode",
            &FAILURE_MODES,
        ),
        converting_failure: mode(
            reader,
            "event.converting.failure.handling.mode",
            &FAILURE_MODES[..3],
        ),
        transforms: transforms::read(reader),
    }
}

fn flag(reader: &mut Reader, key: &str) -> bool {
    reader.boolean(key).unwrap_or_default()
}

fn mode<T: Clone + Default>(reader: &mut Reader, key: &str, modes: &[(&str, T)]) -> T {
    reader.choice(key, modes).unwrap_or_default()
}

fn topics(reader: &mut Reader) -> TopicSettings {
    let strategies = [
        (
            "io.debezium.schema.SchemaTopicNamingStrategy",
            TopicNaming::Schema,
        ),
        (
            "io.debezium.schema.SchemaUnicodeTopicNamingStrategy",
            TopicNaming::SchemaUnicode,
        ),
        (
            "io.debezium.schema.DefaultTopicNamingStrategy",
            TopicNaming::Table,
        ),
        (
            "io.debezium.schema.DefaultUnicodeTopicNamingStrategy",
            TopicNaming::TableUnicode,
        ),
    ];
    let naming = reader.parsed("topic.naming.strategy", |text| {
        class(
            text,
            &strategies,
            ", with the ByLogicalTableRouter transform for other names",
        )
    });
    reader.required("topic.prefix", "the first part of the topics' names");
    let reason = "Debezium 2.0 and later ignore it too; use `topic.heartbeat.prefix`";
    reader.no_effect("heartbeat.topics.prefix", reason);
    let mut part = |key| reader.parsed(key, topic_name);
    let prefix = part("topic.prefix").unwrap_or_default();
    let delimiter = part("topic.delimiter").unwrap_or_default();
    let transaction = part("topic.transaction").unwrap_or_default();
    let heartbeat = part("topic.heartbeat.name").unwrap_or_else(|| {
        let start = part("topic.heartbeat.prefix").unwrap_or_default();
        format!("{start}{delimiter}{prefix}")
    });
    TopicSettings {
        transaction: format!("{prefix}{delimiter}{transaction}"),
        heartbeat,
        prefix,
        delimiter,
        naming: naming.unwrap_or_default(),
    }
}

fn field_name_adjustment(reader: &mut Reader, names_avro: bool) -> NameAdjustment {
    let key = "field.name.adjustment.mode";
    let sanitize = !reader.is_set(key) && flag(reader, "sanitize.field.names");
    if sanitize {
        let note = format!("this is Debezium 1.x's key; write {key}=avro");
        reader.warn("sanitize.field.names", note);
    }
    match mode(reader, key, &ADJUSTMENTS) {
        NameAdjustment::None if names_avro || sanitize => NameAdjustment::Avro,
        adjustment => adjustment,
    }
}

fn skipped_operations(reader: &mut Reader) -> SkippedOperations {
    let key = "skipped.operations";
    let codes = ["c", "u", "d", "t", "r", "none"].map(|code| (code, code));
    let given = reader.list(key);
    let given: Vec<_> = given
        .iter()
        .filter_map(|code| reader.checked(key, choose(code, &codes)))
        .collect();
    if given.contains(&"none") && given.len() > 1 {
        reader.refuse(
            key,
            "`none` cannot stand beside operations; keep one or the others",
        );
    } else if given.contains(&"r") {
        reader.warn(
            key,
            "`r` skips nothing, as in Debezium; use snapshot.mode=no_data",
        );
    }
    SkippedOperations {
        create: given.contains(&"c"),
        update: given.contains(&"u"),
        delete: given.contains(&"d"),
    }
}
