//! Where keys come from: files in their several forms, the environment and config providers.

mod document;
mod environment;
mod json;
pub(crate) mod paths;
mod properties;
pub(crate) mod providers;
pub(crate) mod text;
mod tree;
mod yaml;

use std::path::Path;

pub(crate) use document::{Document, Unreadable, check_size};
pub use environment::Environment;

use crate::keys::Scope;
use crate::reader::{Entry, Reader};
use crate::{Finding, Place};

/// The source of what the command line sets.
pub(crate) const OVERRIDES: &str = "--set";

/// Reads a file of any form. YAML can hold several connectors.
pub(crate) fn read(path: &Path) -> Result<Vec<Document>, Finding> {
    let source = path.display().to_string();
    parse(path, &source)
        .map_err(|error| Finding::error(Place::new(source, error.line), error.cause))
}

fn parse(path: &Path, source: &str) -> Result<Vec<Document>, Unreadable> {
    let bytes = text::read_bytes(path).map_err(Unreadable::new)?;
    let text = &text::decode(&bytes)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_manifest = text.lines().any(|line| line.starts_with("apiVersion:"));
    let is_yaml = extension == "yaml" || extension == "yml" || is_manifest;
    let is_json = text.trim_start().starts_with(['{', '[']);
    if text.trim().is_empty() {
        return Err(Unreadable::new("the file is empty"));
    }
    if is_json || is_yaml {
        text::require_unicode(&bytes)?;
        let roots = if is_json {
            vec![json::parse(text)?]
        } else {
            yaml::parse(text)?
        };
        return tree::connectors(roots, source);
    }
    let properties = properties::parse(text)?;
    let scope = scope_of(&properties);
    if extension == "json" && scope == Scope::Worker {
        // Broken JSON, such as one that opens with a comment, is told what is wrong with it.
        json::parse(text)?;
    }
    check_size(properties.iter().map(|property| property.key.as_str()))?;
    let mut reader = Reader::new(Place::new(source, None));
    for property in properties {
        let place = Place::new(source, Some(property.line));
        let mut entry = Entry::new(&property.key, &property.value, place);
        entry.is_fragment = property.is_fragment();
        if property.lost_backslash {
            let note = "a single backslash before a letter or digit is dropped, as in Java; \
                        write two to keep one";
            entry.note(crate::Verdict::Honoured, note);
        }
        reader.insert(&property.key, entry);
    }
    Ok(vec![Document { scope, reader }])
}

fn scope_of(properties: &[properties::Property]) -> Scope {
    let is_connectors = |key: &str| {
        ["connector.class", "topic.prefix"].contains(&key) || key.starts_with("database.")
    };
    if properties
        .iter()
        .any(|property| is_connectors(&property.key))
    {
        Scope::Connector
    } else {
        Scope::Worker
    }
}
