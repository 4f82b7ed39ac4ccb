//! Draws the converters other than plain JSON and Avro.

use fastrand::Rng;
use integration_tests::Properties;

use super::scenarios::clear_chain;
use super::settings::{Choices, set_some};
use super::values::pick;

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

/// Replaces the JSON or Avro that has been drawn, in about half of the seeds.
pub fn choose(random: &mut Rng, choices: &mut Choices) {
    let (properties, is_avro) = (&mut choices.properties, choices.is_avro);
    if properties.get("header.converter").is_none() && random.u8(..4) == 0 {
        // Java's text of a struct shows a byte array by its address.
        let as_text = properties.get("transforms").is_none() && random.u8(..4) == 0;
        json_headers(properties, random.bool());
        if as_text {
            let class = "org.apache.kafka.connect.storage.StringConverter";
            properties.set("header.converter", class);
        }
    }
    if properties.get("value.converter").is_some() {
        return;
    }
    match (random.u8(..4), is_avro) {
        (0, _) if choices.scenario.is_none() && random.bool() => {
            cloud_events(random, properties, is_avro.then_some("avro"));
        }
        (1, false) => binary_data(properties),
        (1 | 2, true) if !has_connect_times(properties) => protobuf(random, properties),
        _ => {}
    }
}

pub fn json_headers(properties: &mut Properties, has_schemas: bool) {
    properties
        .set("header.converter", JSON)
        .set("header.converter.schemas.enable", has_schemas)
        .set("header.converter.replace.null.with.default", true);
}

pub fn binary_data(properties: &mut Properties) {
    move_options(properties, "delegate.converter.type.");
    properties
        .set(
            "value.converter",
            "io.debezium.converters.BinaryDataConverter",
        )
        .set("value.converter.delegate.converter.type", JSON);
}

/// Of the converter inside CloudEventsConverter, once the registry has its URL.
pub fn complete(properties: &mut Properties) {
    let url = properties.get("value.converter.schema.registry.url");
    if let (Some(url), Some(_)) = (url, properties.get("value.converter.serializer.type")) {
        let url = url.to_owned();
        properties.set("value.converter.avro.schema.registry.url", url);
    }
}

/// Confluent's converter changes their early dates and hour 24, and breaks one that is extracted.
fn has_connect_times(properties: &Properties) -> bool {
    let marks = ["TimestampConverter", "ExtractField"];
    let mut values = properties.0.values();
    values.any(|value| value == "connect" || marks.iter().any(|mark| value.contains(mark)))
}

fn move_options(properties: &mut Properties, to: &str) {
    for (key, value) in std::mem::take(&mut properties.0) {
        let key = key.replacen("value.converter.", &format!("value.converter.{to}"), 1);
        properties.0.insert(key, value);
    }
}

/// If the data is to be Avro, `around_avro` is the format of the event itself.
pub fn cloud_events(random: &mut Rng, properties: &mut Properties, around_avro: Option<&str>) {
    // It needs the envelope.
    clear_chain(properties);
    move_options(properties, around_avro.map_or("json.", |_| "avro."));
    properties.set(
        "value.converter",
        "io.debezium.converters.CloudEventsConverter",
    );
    if let Some(format) = around_avro {
        properties
            .set("value.converter.serializer.type", format)
            .set("value.converter.data.serializer.type", "avro");
    }
    // Schema changes have no value then, by which Debezium's spurious ones could be told.
    properties.set("include.schema.changes", false);
    let options: [(_, &[_]); 2] = [
        ("extension.attributes.enable", &["false"]),
        ("schema.cloudevents.name", &["my.Event"]),
    ];
    set_some(random, properties, "value.converter.", &options);
}

fn protobuf(random: &mut Rng, properties: &mut Properties) {
    // Release 7.0 spells `optional` in its own way, and another id would give keys other partitions.
    let nulls = [
        ("optional.for.nullables", false),
        ("wrapper.for.nullables", true),
        ("optional.for.nullables", true),
    ];
    for (side, choices) in [("key", &nulls[..2]), ("value", &nulls[..])] {
        let (option, value) = pick(random, choices);
        let class = "io.confluent.connect.protobuf.ProtobufConverter";
        properties
            .set(&format!("{side}.converter"), class)
            .set(&format!("{side}.converter.{option}"), value);
    }
}
