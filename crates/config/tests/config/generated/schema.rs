//! A JSON Schema for editors. `db2stream validate` checks far more than it can.

use db2stream_config::keys::{Key, Kind, Scope, Support, names};
use serde_json::{Map, Value, json};

use super::reference::describe;

const PROVIDER: &str = r"\$\{[^}]*:[^}]*\}";

/// The text of `schemas/config.schema.json`.
pub fn json_schema() -> String {
    let (mut properties, mut patterns) = (Map::new(), Map::new());
    for spelled in names(Scope::Connector) {
        // Clients that db2stream does not have would only swell the file.
        if spelled.name.contains("consumer.") || spelled.name.starts_with("admin.") {
            continue;
        }
        if spelled.name.contains('<') {
            patterns.insert(name_pattern(&spelled.name), property(spelled.key));
        } else {
            properties.insert(spelled.name.clone(), property(spelled.key));
        }
    }
    let header = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "db2stream connector",
        "description": "A connector as the body of Connect's REST API, or as flat JSON.",
        "type": "object",
        "if": { "required": ["config"] },
        "then": { "properties": {
            "name": { "type": "string" },
            "config": { "$ref": "#/$defs/config" },
        }},
        "else": { "$ref": "#/$defs/config" },
    });
    let header = header.as_object().cloned().unwrap_or_default();
    // One member a line keeps the file short and its differences readable.
    let lines = |members: Map<String, Value>, indent: &str| {
        let line = |(name, value)| format!("{indent}{}: {value}", Value::String(name));
        members
            .into_iter()
            .map(line)
            .collect::<Vec<_>>()
            .join(",\n")
    };
    format!(
        "{{\n{},\n  \"$defs\": {{ \"config\": {{\n    \"type\": \"object\",\n    \
         \"anyOf\": [{{\"required\": [\"database.url\"]}}, {{\"required\": [\"database.hostname\", \"database.dbname\", \"database.user\"]}}],\n    \
         \"properties\": {{\n{}\n    }},\n    \"patternProperties\": {{\n{}\n    }}\n  }}}}\n}}\n",
        lines(header, "  "),
        lines(properties, "      "),
        lines(patterns, "      "),
    )
}

fn name_pattern(name: &str) -> String {
    let parts = name
        .split('.')
        .map(|part| if part.starts_with('<') { ".+" } else { part });
    format!("^{}$", parts.collect::<Vec<_>>().join(r"\."))
}

fn property(key: &Key) -> Value {
    let mut property = json!({ "description": describe(key) });
    let either_case = |option: &&str| -> String {
        let letter = |c: char| match c {
            '.' => r"\.".to_owned(),
            _ if c.is_ascii_alphabetic() => {
                format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase())
            }
            _ => c.to_string(),
        };
        option.chars().map(letter).collect()
    };
    let one_of = |options: &[&str]| {
        options
            .iter()
            .map(either_case)
            .collect::<Vec<_>>()
            .join("|")
    };
    let form = match key.kind {
        Kind::Boolean => Some(one_of(&["true", "false"])),
        Kind::Number => Some("[-+]?[0-9]+".to_owned()),
        Kind::Choice(options) => {
            property["examples"] = json!(options);
            Some(one_of(options))
        }
        _ => None,
    };
    if let Some(form) = form {
        property["pattern"] = json!(format!(r"^\s*({form})?\s*$|{PROVIDER}"));
    }
    if !key.default.is_empty() {
        property["default"] = json!(key.default);
    }
    match key.support {
        Support::Renamed(_) => property["deprecated"] = json!(true),
        Support::Refused => property["enum"] = json!(["", null]),
        _ => {}
    }
    property
}
