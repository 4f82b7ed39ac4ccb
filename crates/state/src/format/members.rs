//! The members of a flat JSON value, as Connect allows them in its offsets topic.

use db2stream_model::Lsn;
use serde_json::{Map, Value};

pub(super) const NO_LSN: &str = "NULL";

pub(super) struct Members(pub Map<String, Value>);

impl Members {
    pub fn parse(value: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(value)
            .map(Self)
            .map_err(|error| format!("it is not a JSON object ({error})"))
    }

    pub fn flag(&self, name: &str) -> Result<bool, String> {
        self.get(name).map_or(Ok(false), |value| {
            let flag = value.as_bool().or_else(|| value.as_str()?.parse().ok());
            flag.ok_or_else(|| invalid(name, value))
        })
    }

    pub fn lsn(&self, name: &str) -> Result<Option<Lsn>, String> {
        let value = self.get(name).filter(|value| *value != NO_LSN);
        value
            .map(|value| {
                value
                    .as_str()
                    .and_then(Lsn::parse)
                    .ok_or_else(|| invalid(name, value))
            })
            .transpose()
    }

    /// A member that may be absent, and must be readable otherwise.
    pub fn optional<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let read = |value| read(value).ok_or_else(|| invalid(name, value));
        self.get(name).map(read).transpose()
    }

    pub fn required<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T, String> {
        (self.optional(name, read)?).ok_or_else(|| format!("it has no {name}"))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }
}

pub(super) fn invalid(name: &str, value: &Value) -> String {
    format!("its {name} {value} is not valid")
}
