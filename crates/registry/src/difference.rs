//! Names the fields in which two Avro schemas differ. Not every registry says so itself.

use serde_json::Value;

struct Field<'a> {
    record: &'a str,
    name: &'a str,
    kind: String,
    has_default: bool,
}

/// Changes that can break compatibility come first. Empty if either text is not JSON.
pub(crate) fn between(old: &str, new: &str) -> Vec<String> {
    let (Ok(old), Ok(new)) = (serde_json::from_str(old), serde_json::from_str(new)) else {
        return Vec::new();
    };
    let (old, new) = (fields(&old), fields(&new));
    let find = |fields: &[Field<'_>], wanted: &Field<'_>| {
        fields
            .iter()
            .position(|field| (field.record, field.name) == (wanted.record, wanted.name))
    };
    let presence = |field: &Field<'_>, verb: &str| {
        let default = if field.has_default {
            ""
        } else {
            " and has no default"
        };
        (
            field.has_default,
            format!("field {}.{} is {verb}{default}", field.record, field.name),
        )
    };
    let mut changes = Vec::new();
    for field in &new {
        match find(&old, field).map(|index| &old[index].kind) {
            None => changes.push(presence(field, "new")),
            Some(was) if *was != field.kind => {
                let Field {
                    record, name, kind, ..
                } = field;
                changes.push((
                    false,
                    format!("field {record}.{name} changes from {was} to {kind}"),
                ));
            }
            Some(_) => {}
        }
    }
    let gone = old.iter().filter(|field| find(&new, field).is_none());
    changes.extend(gone.map(|field| presence(field, "gone")));
    changes.sort_by_key(|(harmless, _)| *harmless);
    changes.into_iter().map(|(_, text)| text).collect()
}

/// The fields of every record that the schema defines.
fn fields(schema: &Value) -> Vec<Field<'_>> {
    if let Some(branches) = schema.as_array() {
        return branches.iter().flat_map(fields).collect();
    }
    let inner = ["items", "values"]
        .into_iter()
        .filter_map(|name| schema.get(name));
    let mut found: Vec<_> = inner.flat_map(fields).collect();
    for field in schema["fields"].as_array().into_iter().flatten() {
        found.push(Field {
            record: short_name(&schema["name"]),
            name: field["name"].as_str().unwrap_or_default(),
            kind: kind(&field["type"]),
            has_default: field.get("default").is_some(),
        });
        found.extend(fields(&field["type"]));
    }
    found
}

fn kind(schema: &Value) -> String {
    match schema {
        Value::Array(branches) => branches.iter().map(kind).collect::<Vec<_>>().join("|"),
        Value::Object(members) if schema["logicalType"] == "decimal" => {
            format!(
                "decimal({},{})",
                schema["precision"],
                members.get("scale").unwrap_or(&0.into())
            )
        }
        Value::Object(members) => members
            .get("name")
            .or(members.get("type"))
            .map(kind)
            .unwrap_or_default(),
        name => short_name(name).to_owned(),
    }
}

/// A type is spelled with or without its namespace, depending on where it stands.
fn short_name(name: &Value) -> &str {
    name.as_str()
        .and_then(|name| name.rsplit('.').next())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn envelope(columns: Value) -> String {
        json!({"type": "record", "name": "Envelope", "fields": [
            {"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": columns}]},
            {"name": "after", "type": ["null", "bank.Value"]},
        ]})
        .to_string()
    }

    #[test]
    fn each_changed_column_is_named_once_and_the_harmful_first() {
        let decimal = |scale| json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale});
        let old = envelope(json!([
            {"name": "ID", "type": "int"},
            {"name": "CODE", "type": {"type": "int", "connect.type": "int16"}},
            {"name": "AMOUNT", "type": decimal(2)},
            {"name": "OLD", "type": "long"},
        ]));
        let new = envelope(json!([
            {"name": "NOTE", "type": ["null", "string"], "default": null},
            {"name": "ID", "type": "int"},
            {"name": "CODE", "type": ["null", "string"]},
            {"name": "AMOUNT", "type": decimal(4)},
            {"name": "OWNER", "type": "string"},
        ]));
        let expected = [
            "field Value.CODE changes from int to null|string",
            "field Value.AMOUNT changes from decimal(9,2) to decimal(9,4)",
            "field Value.OWNER is new and has no default",
            "field Value.OLD is gone and has no default",
            "field Value.NOTE is new",
        ];
        assert_eq!(between(&old, &new), expected);
        assert!(between(&old, &old).is_empty());
        assert!(between("syntax = \"proto3\";", &new).is_empty());
    }
}
