//! One client's properties, which lie under several prefixes in the worker and the connector.

use super::Sources;
use crate::reader::Reader;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Worker,
    Connector,
}

pub(super) type Prefix<'a> = (Side, &'a str);

pub(super) struct Layers<'a> {
    sources: &'a mut Sources,
    /// The strongest first. Never empty.
    prefixes: &'a [Prefix<'a>],
}

impl Sources {
    pub(super) fn side(&mut self, side: Side) -> &mut Reader {
        match side {
            Side::Worker => &mut self.worker,
            Side::Connector => &mut self.connector,
        }
    }

    pub(super) fn layers<'a>(&'a mut self, prefixes: &'a [Prefix<'a>]) -> Layers<'a> {
        Layers {
            sources: self,
            prefixes,
        }
    }
}

impl Layers<'_> {
    /// The reader and whole key that decide a property. For one that is not there, it is where
    /// the user would put it: beside `security.protocol`.
    pub fn at(&mut self, name: &str) -> (&mut Reader, String) {
        let found = self.find(name).or_else(|| self.find("security.protocol"));
        let (side, prefix) = self.prefixes[found.unwrap_or_default()];
        (self.sources.side(side), format!("{prefix}{name}"))
    }

    fn find(&mut self, name: &str) -> Option<usize> {
        let has = |&(side, prefix): &Prefix<'_>| {
            let reader = self.sources.side(side);
            reader.peek(&format!("{prefix}{name}")).is_some()
        };
        self.prefixes.iter().position(has)
    }

    pub fn is_set(&mut self, name: &str) -> bool {
        let (reader, key) = self.at(name);
        reader.is_set(&key)
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        self.parsed(name, |text| Ok(text.to_owned()))
    }

    pub fn parsed<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let (reader, key) = self.at(name);
        reader.parsed(&key, parse)
    }

    pub fn choice<T: Clone>(&mut self, name: &str, options: &[(&str, T)]) -> Option<T> {
        let (reader, key) = self.at(name);
        reader.choice(&key, options)
    }

    pub fn refuse(&mut self, name: &str, note: impl Into<String>) {
        let (reader, key) = self.at(name);
        reader.refuse(&key, note);
    }
}
