//! The properties of one librdkafka client, as they are collected.

use std::collections::BTreeMap;

use crate::interpret::layers::Layers;
use crate::{ClientProperties, OAuthSettings, Secret};

pub(super) const PROTOCOL: &str = "security.protocol";

#[derive(Clone, Default)]
pub(super) struct Connection {
    pub properties: BTreeMap<&'static str, Secret>,
    pub oauth: Option<OAuthSettings>,
}

impl Connection {
    pub fn set(&mut self, name: &'static str, value: impl Into<Secret>) {
        self.properties.insert(name, value.into());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(Secret::expose)
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    /// In lower case.
    pub fn protocol(&self) -> &str {
        self.get(PROTOCOL).unwrap_or("plaintext")
    }

    pub fn into_properties(self) -> ClientProperties {
        let properties = self.properties.into_iter();
        properties
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }
}

pub(super) fn within(layers: &mut Layers<'_>, name: &str, least: i64, most: i64) -> Option<i64> {
    let (reader, key) = layers.at(name);
    let given = reader.number(&key, -1..=i64::MAX)?;
    let number = given.clamp(least, most);
    if number != given {
        reader.warn(
            &key,
            format!("librdkafka takes {least} to {most}, so {number} is used"),
        );
    }
    Some(number)
}
