//! The table of keys as Connect's API describes a plugin.

use crate::keys::{self, Kind, SECTIONS, Scope, Support};

/// One key of a connector.
#[derive(Clone, Debug)]
pub struct KeyDefinition {
    pub name: String,
    pub group: &'static str,
    pub kind: KeyType,
    pub default: Option<&'static str>,
    /// No other key can stand in for it.
    pub required: bool,
    pub choices: &'static [&'static str],
    pub about: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum KeyType {
    String,
    Password,
    Boolean,
    Long,
    List,
    Class,
}

/// The keys that a connector honours and that have a fixed name, in the order of the reference.
pub fn connector_keys() -> Vec<KeyDefinition> {
    let mut all = Vec::new();
    for section in SECTIONS {
        let prefix = match section.scope {
            Scope::Connector | Scope::Both => "",
            Scope::Jdbc => "database.",
            _ => continue,
        };
        for key in section.keys {
            let about = match key.support {
                Support::Honoured => key.about.to_owned(),
                Support::Passed(target) => format!("Passed on as `{target}`."),
                _ => continue,
            };
            let (kind, choices) = match key.kind {
                Kind::Text | Kind::Path | Kind::Patterns => (KeyType::String, &[][..]),
                Kind::Password => (KeyType::Password, &[][..]),
                Kind::Boolean => (KeyType::Boolean, &[][..]),
                Kind::Number => (KeyType::Long, &[][..]),
                Kind::List => (KeyType::List, &[][..]),
                Kind::Class => (KeyType::Class, &[][..]),
                Kind::Choice(choices) => (KeyType::String, choices),
            };
            let names = keys::alternatives(&format!("{prefix}{}", key.name)).into_iter();
            let fixed = names.filter(|name| !name.contains('<') && name != "config.providers");
            all.extend(fixed.map(|name| KeyDefinition {
                required: ["name", "connector.class", "topic.prefix"].contains(&name.as_str()),
                name,
                group: section.title,
                kind,
                default: Some(key.default).filter(|default| !default.is_empty()),
                choices,
                about: about.clone(),
            }));
        }
    }
    all
}

/// Whether the value of a connector's key is, or may hold, a credential.
pub fn is_secret_key(key: &str) -> bool {
    match keys::find(Scope::Connector, key) {
        Some(known) if matches!(known.key.kind, Kind::Password) => true,
        // A URL may have a password in front of its host.
        Some(known) if known.name == key && !key.ends_with(".url") => {
            matches!(known.key.support, Support::Refused) && keys::is_credential(key)
        }
        _ => keys::is_credential(key),
    }
}
