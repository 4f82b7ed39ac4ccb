//! Checks that the seeds of a default run draw all that docs/internals/debezium-comparison.md says they do.

use fastrand::Rng;

use super::settings::Choices;

/// Each is a class or a language that some setting names, without its package.
const NAMED: &str = "
    EventRouter ExtractNewRecordState ExtractChangedRecordState HeaderToValue TimezoneConverter PartitionRouting
    SchemaChangeEventFilter ExtractSchemaToNewRecord EnforceRecordSize ByLogicalTableRouter ToLogicalTopicRouter
    debezium.transforms.Filter ContentBasedRouter groovy graal.js ReselectColumnsPostProcessor
    Cast$Key Cast$Value DropHeaders ExtractField$Key ExtractField$Value connect.transforms.Filter Flatten$Key
    Flatten$Value HeaderFrom$Key HeaderFrom$Value HoistField$Key HoistField$Value InsertField$Key InsertField$Value
    InsertHeader MaskField$Value ReplaceField$Value SetSchemaMetadata$Key SetSchemaMetadata$Value
    TimestampConverter$Value TimestampRouter ValueToKey TopicNameMatches RecordIsTombstone HasHeaderKey
    ChangeCase$Key ChangeCase$Value ChangeTopicCase
    ProtobufConverter utils.converter.AvroConverter CloudEventsConverter BinaryDataConverter ByteArrayConverter";

/// The ends of a key and of its value.
const OPTIONS: &[(&str, &str)] = &[
    ("table.expand.json.payload", "true"),
    ("table.fields.additional.placement", "header"),
    ("table.fields.additional.placement", "envelope"),
    ("route.tombstone.on.empty.payload", "true"),
    ("table.field.event.schema.version", ""),
    ("table.field.event.timestamp", ""),
    ("drop.fields.header.name", ""),
    ("negate", "true"),
    ("reselect.columns.include.list", ""),
    ("reselect.columns.exclude.list", ""),
    ("reselect.use.event.key", "true"),
    ("key.converter", "StringConverter"),
    ("header.converter", "JsonConverter"),
    ("apicurio.registry.headers.enabled", "true"),
    ("apicurio.registry.headers.enabled", "false"),
    ("apicurio.registry.url", "v2"),
    ("apicurio.registry.url", "v3"),
    ("converter.serializer.type", "avro"),
    ("converter.serializer.type", "json"),
    ("converter.metadata.source", ""),
];

#[test]
fn the_first_100_seeds_draw_every_transform_and_converter() {
    let draw = |seed| Choices::draw(&mut Rng::with_seed(seed), seed, true).unwrap();
    // A draw that Debezium cannot run compares nothing.
    let (failing, draws): (Vec<_>, Vec<_>) = (1..=100)
        .map(draw)
        .partition(|it| it.scenario.is_some_and(|it| it.fails_debezium));
    assert!(!failing.is_empty());

    let is_drawn = |(key, value): (&str, &str)| {
        let mut settings = draws.iter().flat_map(|it| &it.properties.0);
        settings.any(|it| it.0.ends_with(key) && it.1.ends_with(value))
    };
    let named = NAMED.split_whitespace().map(|name| ("", name));
    let mut missing = Vec::from_iter(named.chain(OPTIONS.iter().copied()));
    missing.retain(|&it| !is_drawn(it));
    assert_eq!(missing, []);

    // Confluent's Avro converter is named by no setting of a draw.
    let names_no_converter = |it: &Choices| it.properties.get("value.converter").is_none();
    assert!(draws.iter().any(|it| it.is_avro && names_no_converter(it)));
    // An outbox whose columns have the router's default names.
    assert!(draws.iter().any(|it| {
        let mut keys = it.properties.0.keys();
        super::by_value::has_outbox(&it.properties) && !keys.any(|key| key.ends_with("event.id"))
    }));
}
