//! Hides a configuration's secrets in replies, and puts them back when a client returns the mask.

use std::collections::BTreeMap;

use db2stream_config::{IN_WORKER_FILE, KeyMap, is_secret_key, shown_key, steers_a_connection};

use crate::body::Patch;
use crate::error::{Answer, ApiError};

/// What Connect's own validation shows for a password.
const MASK: &str = "[hidden]";

pub(crate) fn mask(config: &KeyMap) -> KeyMap {
    let entry = |(shown, key): (String, &String)| {
        let value = config.get(key)?;
        Some((shown, shown_value(key, value).to_owned()))
    };
    shown_keys(config).into_iter().filter_map(entry).collect()
}

/// The configuration that `given` stands for, which may hold masks of `stored`.
pub(crate) fn restore(given: KeyMap, stored: &KeyMap) -> Answer<KeyMap> {
    let names = shown_keys(stored);
    let mut config = KeyMap::new();
    let mut kept = Vec::new();
    for (key, mut value) in given {
        let key = real_key(key, &names)?;
        if value == MASK && is_secret_key(&key) {
            value.clone_from(stored.get(&key).ok_or_else(|| nothing_behind(&key))?);
            kept.push(shown_key(&key));
        }
        config.insert(key, value);
    }
    let mut keys = config.keys().chain(stored.keys());
    let moved = keys.find(|key| steers_a_connection(key) && config.get(*key) != stored.get(*key));
    match moved {
        Some(moved) if !kept.is_empty() => Err(ApiError::bad_request(format!(
            "A change of {} could send stored secrets to another server, or unprotected. Give the \
             value of {} again in the same request.",
            shown_key(moved),
            kept.join(", ")
        ))),
        _ => Ok(config),
    }
}

/// Lays a patch over `stored`. The secrets that it leaves out count as masks that were returned.
pub(crate) fn apply(patch: Patch, stored: &KeyMap) -> Answer<KeyMap> {
    let names = shown_keys(stored);
    let masked = |(key, value): (&String, &String)| (key.clone(), shown_value(key, value).into());
    let mut config: KeyMap = stored.iter().map(masked).collect();
    for (key, value) in patch {
        let key = real_key(key, &names)?;
        match value {
            Some(value) => config.insert(key, value),
            None => config.remove(&key),
        };
    }
    restore(config, stored)
}

fn shown_value<'a>(key: &str, value: &'a str) -> &'a str {
    let is_bare_url = key.ends_with("registry.url") && !value.contains(['@', '?']);
    if let Some(rest) = value.strip_suffix(IN_WORKER_FILE) {
        if rest.is_empty() { MASK } else { rest }
    } else if !is_secret_key(key) || value.is_empty() || is_reference(value) || is_bare_url {
        value
    } else {
        MASK
    }
}

/// Whether the whole value is one `${provider:place}`.
fn is_reference(value: &str) -> bool {
    let inner = value.strip_prefix("${").and_then(|v| v.strip_suffix('}'));
    inner.is_some_and(|inner| inner.contains(':') && !inner.contains('}'))
}

/// Each key by the name that it is shown under. The name of a hashing rule holds its salt, so
/// rules that differ only in that are numbered.
fn shown_keys(config: &KeyMap) -> BTreeMap<String, &String> {
    let mut names = BTreeMap::new();
    let mut counts = BTreeMap::<String, usize>::new();
    for key in config.keys() {
        let shown = shown_key(key);
        let count = counts.entry(shown.clone()).or_default();
        *count += 1;
        match count {
            1 => names.insert(shown, key),
            _ => names.insert(format!("{shown}{count}"), key),
        };
    }
    names
}

fn real_key(key: String, names: &BTreeMap<String, &String>) -> Answer<String> {
    match names.get(&key) {
        Some(&real) => Ok(real.clone()),
        // Taken for a salt, it would change every hash silently.
        None if key.contains(MASK) => Err(nothing_behind(&key)),
        None => Ok(key),
    }
}

fn nothing_behind(key: &str) -> ApiError {
    ApiError::bad_request(format!(
        "{} holds the mask {MASK}, but this connector has no such secret stored. Give the secret \
         itself.",
        shown_key(key)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored() -> KeyMap {
        let pairs = [
            ("database.hostname", "db2.test"),
            ("database.password", "hunter1"),
            ("database.url", "jdbc:db2://h:1/D:password=hunter2;"),
            ("column.mask.hash.SHA-256.with.salt.hunter3", "A.B.C"),
            ("column.mask.hash.SHA-256.with.salt.hunter4", "A.B.D"),
            (
                "key.converter.schema.registry.url",
                "http://u:hunter5@r.test",
            ),
            ("value.converter.schema.registry.url", "http://r.test"),
            ("producer.override.sasl.jaas.config", "M password=hunter6;"),
            ("producer.override.ssl.key.password", "${env:KEY}"),
            ("database.PWD", "hunter8"),
            ("database.uri", "db2://u:hunter9@h/D"),
            ("monitoring.api-key", "hunter10"),
            ("driver.apiKey", "${env:A}hunter7${env:B}"),
        ];
        (pairs.iter().map(|&(k, v)| (k.into(), v.into()))).collect()
    }

    #[test]
    fn a_masked_configuration_shows_no_secret_and_comes_back_whole() {
        let shown = mask(&stored());
        assert!(!format!("{shown:?}").contains("hunter"), "{shown:?}");
        assert_eq!(shown["producer.override.ssl.key.password"], "${env:KEY}");
        assert_eq!(
            shown["value.converter.schema.registry.url"],
            "http://r.test"
        );
        assert_eq!(restore(shown, &stored()).unwrap(), stored());
    }

    #[test]
    fn a_stored_secret_follows_no_change_of_address_or_protection() {
        for (key, value) in [
            ("database.hostname", Some("other.test")),
            ("database.hostname", None),
            ("database.port", Some("1")),
            ("driver.sslConnection", Some("false")),
            ("value.converter.schema.registry.url", Some("http://o.test")),
            ("producer.override.bootstrap.servers", Some("o.test:1")),
            ("producer.override.security.protocol", Some("PLAINTEXT")),
            ("producer.override.sasl.mechanism", Some("PLAIN")),
        ] {
            let patch = Patch::from([(key.into(), value.map(Into::into))]);
            let refusal = apply(patch, &stored()).unwrap_err().message;
            assert!(refusal.contains(key) && !refusal.contains("hunter"));
        }
        for key in ["database.password", "table.include.list"] {
            let config = apply([(key.into(), Some("new".into()))].into(), &stored()).unwrap();
            let mut expected = stored();
            expected.insert(key.into(), "new".into());
            assert_eq!(config, expected);
        }
    }

    #[test]
    fn a_mask_is_never_taken_for_the_secret() {
        for (key, value) in mask(&stored()) {
            let is_masked = key.contains(MASK) || value == MASK;
            let outcome = restore([(key, value)].into(), &KeyMap::new());
            assert_eq!(outcome.is_err(), is_masked);
        }
    }
}
