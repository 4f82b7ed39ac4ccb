//! What needs a certain chain, converter or column, and so is seldom or never drawn by chance.
//! Every third seed has one of these, among otherwise random settings, tables and changes.

use fastrand::Rng;
use integration_tests::Properties;

use super::settings::{Choices, set_some};
use super::transforms::{CHANGE_VALUE_CASE, KAFKA, ROW_TOPICS, append, append_if};
use super::values::{Kind, pick};
use super::{by_value, converters};

pub struct Scenario {
    pub name: &'static str,
    /// The other settings are drawn until this holds.
    pub suits: fn(&Choices) -> bool,
    pub apply: fn(&mut Rng, &mut Choices),
    /// Debezium cannot run it, so the seed's next draw is without it.
    pub fails_debezium: bool,
}

const fn scenario(
    name: &'static str,
    suits: fn(&Choices) -> bool,
    apply: fn(&mut Rng, &mut Choices),
) -> Scenario {
    Scenario {
        name,
        suits,
        apply,
        fails_debezium: false,
    }
}

const SCENARIOS: &[Scenario] = &[
    scenario("reselect", suits_reselect, reselect),
    scenario("a masked field", any, mask_field),
    scenario("a key from the value", any, value_to_key),
    scenario("filters", any, filters),
    scenario("renamed fields", any, change_case),
    scenario("edited keys", any, edit_keys),
    scenario("CloudEvents in Avro", is_avro, |random, choices| {
        converters::cloud_events(random, &mut choices.properties, Some("avro"));
    }),
    scenario("CloudEvents with Avro data", is_avro, |random, choices| {
        converters::cloud_events(random, &mut choices.properties, Some("json"));
    }),
    scenario("CloudEvents from headers", is_json, events_from_headers),
    scenario("bytes alone", is_json, bytes_alone),
    scenario("bytes among JSON", is_json, bytes_among_json),
    scenario(
        "an outbox with the default names",
        any,
        |random, choices| {
            clear_chain(&mut choices.properties);
            by_value::outbox_with_default_names(random, &mut choices.properties);
        },
    ),
    scenario("reselect", suits_reselect, reselect),
    Scenario {
        fails_debezium: true,
        ..scenario("several DECFLOAT columns", is_avro, decfloats)
    },
    Scenario {
        fails_debezium: true,
        ..scenario("a mask that meets tombstones", any, mask_tombstones)
    },
];

pub fn of(seed: u64, is_first_draw: bool) -> Option<&'static Scenario> {
    let scenario = &SCENARIOS[(seed / 3 % SCENARIOS.len() as u64) as usize];
    (seed.is_multiple_of(3) && (is_first_draw || !scenario.fails_debezium)).then_some(scenario)
}

fn any(_: &Choices) -> bool {
    true
}

fn is_avro(choices: &Choices) -> bool {
    choices.is_avro
}

fn is_json(choices: &Choices) -> bool {
    !choices.is_avro
}

pub fn clear_chain(properties: &mut Properties) {
    (properties.0)
        .retain(|key, _| !key.starts_with("transforms") && !key.starts_with("predicates"));
}

fn append_unwrap(properties: &mut Properties, mode: &str) {
    let prefix = append(properties, "io.debezium.transforms.ExtractNewRecordState");
    properties
        .set(&format!("{prefix}delete.tombstone.handling.mode"), mode)
        .set(&format!("{prefix}replace.null.with.default"), true);
}

/// Starts a chain in which no record has a null value.
fn present_rows<'c>(random: &mut Rng, choices: &'c mut Choices) -> &'c mut Properties {
    clear_chain(&mut choices.properties);
    append_unwrap(&mut choices.properties, pick(random, &["drop", "rewrite"]));
    &mut choices.properties
}

/// Debezium queries by the adjusted names, and takes any row that has a key which is not unique.
fn suits_reselect(choices: &Choices) -> bool {
    let keys = ["field.name.adjustment.mode", "message.key.columns"];
    keys.iter().all(|key| choices.properties.get(key).is_none())
}

fn reselect(random: &mut Rng, choices: &mut Choices) {
    choices.reselects = true;
    choices.columns.push(("NOTE0", Kind::Text("VARCHAR", 20)));
    let properties = &mut choices.properties;
    let prefix = pick(random, &["post.processors.again.", "again."]);
    properties.set("post.processors", "again").set(
        &format!("{prefix}type"),
        "io.debezium.processors.reselect.ReselectColumnsPostProcessor",
    );
    // Debezium would neither hash nor cut a reselected value, so columns 2 to 6 are left alone.
    let lists = [("include", ".*:.*[01789]"), ("exclude", ".*:.*[2-6]")];
    let has_rule = choices.masks || choices.limits.basic_plane_only;
    if has_rule || random.bool() {
        let (list, pattern) = pick(random, &lists);
        properties.set(&format!("{prefix}reselect.columns.{list}.list"), pattern);
    }
    properties.set(&format!("{prefix}reselect.use.event.key"), random.bool());
    let options: [(_, &[_]); 2] = [
        ("reselect.unavailable.values", &["false"]),
        ("reselect.error.handling.mode", &["warn"]),
    ];
    set_some(random, properties, prefix, &options);
}

fn mask_field(random: &mut Rng, choices: &mut Choices) {
    let number = pick(
        random,
        &[Kind::Integer(16), Kind::Integer(64), Kind::Double],
    );
    (choices.columns).extend([
        ("PIN0", Kind::Text("CHAR", 4)),
        ("LIMIT0", number),
        ("BORN0", pick(random, &[Kind::Date, Kind::Timestamp(3)])),
    ]);
    let properties = present_rows(random, choices);
    let replaced = pick(random, &["PIN0", "LIMIT0"]);
    let zeroed = "PIN0,LIMIT0,BORN0".replace(&format!("{replaced},"), "");
    let options = [("fields", replaced), ("replacement", "7")];
    append_if(properties, "rows", "MaskField$Value", &options);
    append_if(
        properties,
        "rows",
        "MaskField$Value",
        &[("fields", &zeroed)],
    );
}

fn value_to_key(random: &mut Rng, choices: &mut Choices) {
    let kind = pick(random, &[Kind::Text("VARCHAR", 8), Kind::Integer(64)]);
    choices.columns.push(("OWNER0", kind));
    let properties = present_rows(random, choices);
    let options = [
        ("fields", pick(random, &["N,OWNER0", "OWNER0,N"])),
        (
            "replace.null.with.default",
            pick(random, &["true", "false"]),
        ),
    ];
    append_if(properties, "rows", "ValueToKey", &options);
}

/// Connect stores no offset for a dropped record, so the fence's rows stay.
fn filters(_: &mut Rng, choices: &mut Choices) {
    let properties = &mut choices.properties;
    clear_chain(properties);
    let predicates = [
        ("null", "RecordIsTombstone", None),
        ("moved", "HasHeaderKey", Some(("name", "__debezium.oldkey"))),
        (
            "even",
            "TopicNameMatches",
            Some(("pattern", ".*(0|2|FENCE)")),
        ),
    ];
    properties.set("predicates", predicates.map(|it| it.0).join(","));
    for (name, class, option) in predicates {
        let prefix = append(properties, &format!("{KAFKA}.Filter"));
        properties
            .set(&format!("{prefix}predicate"), name)
            .set(&format!("{prefix}negate"), name == "even")
            .set(
                &format!("predicates.{name}.type"),
                format!("{KAFKA}.predicates.{class}"),
            );
        if let Some((option, value)) = option {
            properties.set(&format!("predicates.{name}.{option}"), value);
        }
    }
}

fn change_case(random: &mut Rng, choices: &mut Choices) {
    let to = pick(random, &["LOWER_UNDERSCORE", "LOWER_CAMEL", "UPPER_CAMEL"]);
    let options = [("from", "UPPER_UNDERSCORE"), ("to", to)];
    let properties = present_rows(random, choices);
    append_if(properties, "rows", CHANGE_VALUE_CASE, &options);
}

fn edit_keys(_: &mut Rng, choices: &mut Choices) {
    choices.has_keys = true;
    let properties = &mut choices.properties;
    clear_chain(properties);
    let options = [("fields", "N"), ("headers", "n"), ("operation", "copy")];
    append_if(properties, "rows", "HeaderFrom$Key", &options);
    append_if(properties, "rows", "HoistField$Key", &[("field", "id")]);
}

fn events_from_headers(random: &mut Rng, choices: &mut Choices) {
    let properties = &mut choices.properties;
    converters::cloud_events(random, properties, None);
    converters::json_headers(properties, true);
    properties.set("tombstones.on.delete", false).set(
        "value.converter.metadata.source",
        "header,id:generate,type:generate,dataSchemaName:generate",
    );
    let names = "source,op,transaction";
    let options = [("fields", names), ("headers", names), ("operation", "copy")];
    append_if(properties, "rows", "HeaderFrom$Value", &options);
    // The converter needs the headers on the fence's rows too.
    properties.set("predicates.rows.pattern", format!("{ROW_TOPICS}|.+FENCE"));
    append_unwrap(properties, "rewrite");
}

fn bytes_alone(random: &mut Rng, choices: &mut Choices) {
    let properties = extract_bytes(random, choices);
    (properties.0).retain(|key, _| {
        !key.starts_with("value.converter")
            && !key.ends_with(".predicate")
            && key != "provide.transaction.metadata"
    });
    properties.set("include.schema.changes", false).set(
        "value.converter",
        "org.apache.kafka.connect.converters.ByteArrayConverter",
    );
}

fn bytes_among_json(random: &mut Rng, choices: &mut Choices) {
    converters::binary_data(extract_bytes(random, choices));
}

fn extract_bytes<'c>(random: &mut Rng, choices: &'c mut Choices) -> &'c mut Properties {
    choices.has_raw_values = true;
    (choices.columns).push(("RAW0", Kind::Binary("VARBINARY", 30)));
    let properties = present_rows(random, choices);
    properties.0.remove("binary.handling.mode");
    append_if(
        properties,
        "rows",
        "ExtractField$Value",
        &[("field", "RAW0")],
    );
    properties
}

/// The propagated types give the two columns different schemas of one name, on which Confluent's
/// converter fails if both are NOT NULL.
fn decfloats(_: &mut Rng, choices: &mut Choices) {
    choices.columns_are_nullable = false;
    clear_chain(&mut choices.properties);
    (choices.properties)
        .set("value.converter", "io.confluent.connect.avro.AvroConverter")
        .set("decimal.handling.mode", "precise")
        .set("column.propagate.source.type", r".*\.(RATE0|FEE0)");
    (choices.columns).extend([("RATE0", Kind::DecFloat(16)), ("FEE0", Kind::DecFloat(34))]);
}

fn mask_tombstones(_: &mut Rng, choices: &mut Choices) {
    choices.columns.push(("PIN0", Kind::Text("CHAR", 4)));
    let properties = &mut choices.properties;
    clear_chain(properties);
    properties.0.remove("skipped.operations");
    append_unwrap(properties, "delete-to-tombstone");
    append_if(properties, "rows", "MaskField$Value", &[("fields", "PIN0")]);
}
