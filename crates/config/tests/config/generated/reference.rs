//! The manual's page on configuration.

use db2stream_config::keys::{Key, Kind, SECTIONS, Scope, Support, alternatives};

/// The text of `docs/reference/configuration.md`.
pub fn reference_markdown() -> String {
    let mut page = include_str!("reference.md").to_owned();
    for section in SECTIONS {
        page += &format!("\n### {}\n\n{}\n\n", section.title, place(section.scope));
        page += "| Key | Type | Default | Verdict | Notes |\n|---|---|---|---|---|\n";
        page.extend(section.keys.iter().map(row));
    }
    page
}

fn place(scope: Scope) -> &'static str {
    match scope {
        Scope::Connector => "In a connector.",
        Scope::Worker => "In a worker.",
        Scope::Both => "In a worker or a connector.",
        Scope::Client => {
            "In a worker as they stand or after `producer.`; in a connector after \
             `producer.override.`, `schema.history.internal.producer.` or `signal.consumer.`."
        }
        Scope::Producer => {
            "In a worker after `producer.`; in a connector after `producer.override.` or \
             `schema.history.internal.producer.`."
        }
        Scope::Jdbc => "In a connector, after `database.` or `driver.`.",
    }
}

fn row(key: &Key) -> String {
    let kind = match key.kind {
        Kind::Text => "text".to_owned(),
        Kind::Password => "secret".to_owned(),
        Kind::Boolean => "boolean".to_owned(),
        Kind::Number => "number".to_owned(),
        Kind::List => "list".to_owned(),
        Kind::Patterns => "patterns".to_owned(),
        Kind::Path => "path".to_owned(),
        Kind::Class => "class".to_owned(),
        Kind::Choice(options) => quoted(options, ", "),
    };
    let default = match key.default {
        "" => String::new(),
        default => format!("`{default}`"),
    };
    let verdict = match key.support {
        Support::NoEffect | Support::ConnectOnly => "without effect",
        Support::Only { .. } => "by value",
        Support::Refused => "refused",
        _ => "honoured",
    };
    let name =
        alternatives(&key.name.replace("{key,value}.converter", "*.converter")).join("`<br>`");
    format!(
        "| `{name}` | {kind} | {default} | {verdict} | {} |\n",
        describe(key)
    )
}

/// What the key does here, in whole sentences.
pub(super) fn describe(key: &Key) -> String {
    match key.support {
        Support::Honoured => key.about.to_owned(),
        Support::Passed(target) => format!("Passed on as `{target}`."),
        Support::PassedWithin(target, least, most) => {
            format!("Passed on as `{target}`, within {least} to {most}.")
        }
        Support::Renamed(current) => format!("Read as `{current}`, with a warning."),
        Support::NoEffect | Support::ConnectOnly | Support::Refused => sentence(key.about),
        Support::Only { harmless, instead } => format!(
            "Without effect as {}: {}. Otherwise refused: {instead}.",
            quoted(harmless, " or "),
            key.about
        ),
    }
}

fn quoted(values: &[&str], separator: &str) -> String {
    let values: Vec<_> = values.iter().map(|value| format!("`{value}`")).collect();
    values.join(separator)
}

fn sentence(note: &str) -> String {
    let mut text = format!("{note}.");
    if let Some(first) = text.get_mut(..1).filter(|_| !note.starts_with("db2stream")) {
        first.make_ascii_uppercase();
    }
    text
}
