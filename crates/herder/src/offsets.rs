//! A connector's offset as Connect's API shows and changes it.

use db2stream_config::{ConnectorSettings, Prepared};
use db2stream_worker::{open_store, put_offset};
use serde_json::{Value, json};

use crate::herder::Herder;
use crate::records::Target;
use crate::stored::bounded;
use crate::view::{RequestError, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceOffset {
    /// `{"server": <topic.prefix>}`
    pub partition: Value,
    /// `Null` removes the offset.
    pub offset: Value,
}

impl Herder {
    /// The stored offset, if there is one. What is remembered of each table is left out.
    pub fn offsets(&self, name: &str) -> Result<Vec<SourceOffset>> {
        let prepared = self.prepared(&self.definition(name)?)?;
        let text = bounded(&prepared, |settings, limit| {
            open_store(settings, limit)?.stored_text()
        })?;
        let offset = |text: String| SourceOffset {
            partition: partition(&prepared.settings),
            offset: serde_json::from_str(&text).unwrap_or(Value::String(text)),
        };
        Ok(text.map(offset).into_iter().collect())
    }

    pub fn alter_offsets(&self, name: &str, offsets: &[SourceOffset]) -> Result<()> {
        self.while_stopped(name, |prepared| {
            let own = partition(&prepared.settings);
            let given = offsets
                .last()
                .filter(|_| offsets.iter().all(|one| one.partition == own));
            let Some(SourceOffset { offset, .. }) = given else {
                let text = format!("Give an offset for the connector's one partition, {own}.");
                return Err(RequestError::BadRequest(prepared.scrub(&text)));
            };
            if offset.is_null() {
                return reset(prepared);
            }
            let stored = bounded(prepared, |settings, limit| {
                put_offset(settings, &offset.to_string(), limit)
            })?;
            stored.map_err(|reason| {
                RequestError::BadRequest(format!("The offset cannot be used: {reason}."))
            })
        })
    }

    pub fn reset_offsets(&self, name: &str) -> Result<()> {
        self.while_stopped(name, reset)
    }

    fn while_stopped(&self, name: &str, write: impl FnOnce(&Prepared) -> Result<()>) -> Result<()> {
        if self.definition(name)?.target != Target::Stopped {
            return Err(RequestError::BadRequest(format!(
                "Connector {name} must be in the STOPPED state before its offsets can be \
                 changed. Send PUT /connectors/{name}/stop first."
            )));
        }
        self.while_halted(name, write)
    }
}

fn partition(settings: &ConnectorSettings) -> Value {
    json!({ "server": settings.format.topics.prefix })
}

fn reset(prepared: &Prepared) -> Result<()> {
    bounded(prepared, |settings, limit| {
        open_store(settings, limit)?.replace(None)
    })
}
