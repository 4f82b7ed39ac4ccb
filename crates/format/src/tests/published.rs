//! Keeps `schemas/envelope*.json` equal to what the formatter writes. `UPDATE=1` rewrites them.

use std::path::Path;

use serde_json::json;

use super::*;
use crate::connect::{Kind, Schema};
use crate::records::Origin;
use crate::table::{TableShape, Variant};
use crate::value::Constant;

fn check(name: &str, schema: &Json) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../schemas")
        .join(name);
    let text = format!("{schema:#}\n");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(
        stored == text,
        "schemas/{name} is out of date; run this test with UPDATE=1"
    );
}

fn json_schema(schema: &Schema) -> Json {
    let mut json = match &schema.kind {
        Kind::Struct(fields) => {
            let names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
            let properties: serde_json::Map<_, _> = (fields
                .iter()
                .map(|(name, field)| (name.clone(), json_schema(field))))
            .collect();
            json!({"type": "object", "properties": properties, "required": names})
        }
        Kind::String => json!({"type": "string"}),
        _ => json!({"type": "integer"}),
    };
    if schema.optional {
        json["type"] = json!([json["type"], "null"]);
    }
    if let Some(allowed) = schema.parameter("allowed") {
        json["enum"] = allowed
            .split(',')
            .map(Json::from)
            .chain([Json::Null])
            .collect();
    }
    if let Some(Constant::Text(default)) = &schema.default {
        json["default"] = json!(default);
    }
    json
}

#[test]
fn the_json_schema_of_any_tables_envelope_is_current() {
    let settings = settings(&[]).unwrap().format;
    let shape = TableShape::new(&settings, &stock(), &[0], &mut Default::default()).unwrap();
    let draft = shape.draft(&Origin::new(&settings, "SHOPDB"), Variant::Update);
    let mut envelope = json_schema(&draft.value.unwrap().schema);
    let row =
        json!({"type": ["object", "null"], "description": "One member for each included column."});
    envelope["properties"]["before"] = row.clone();
    envelope["properties"]["after"] = row;
    envelope["properties"]["op"]["enum"] = json!(["r", "c", "u", "d"]);
    let mut document = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The payload of a change event, as JsonConverter writes it without transforms",
    });
    document
        .as_object_mut()
        .unwrap()
        .append(envelope.as_object_mut().unwrap());
    check("envelope.json", &document);
}

#[test]
fn the_connect_schema_of_an_example_table_is_current() {
    let mut shop = Shop::new(&[("value.converter.schemas.enable", "true")], &stock());
    check(
        "envelope-connect-example.json",
        &shop.create(&item(1, "pen")).json()["schema"],
    );
}

#[test]
fn the_avro_schema_of_an_example_table_is_current() {
    let mut shop = Shop::new(&AVRO, &stock());
    shop.create(&item(1, "pen"));
    let schema = serde_json::from_str(&shop.registry.schemas()[1].1).unwrap();
    check("envelope-avro-example.json", &schema);
}
