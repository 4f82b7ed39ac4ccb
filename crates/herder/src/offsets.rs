//! A connector's offset as Connect's API shows and changes it.

use std::time::{Duration, Instant};

use db2stream_config::{ConnectorSettings, Prepared};
use db2stream_model::{Code, Error, Shutdown};
use db2stream_worker::{open_store, put_offset};
use serde_json::{Value, json};

use crate::herder::LOOK_AGAIN;
use crate::records::Definition;
use crate::runner::origin;
use crate::{Herder, RequestError, Result, State, Target};

const PATIENCE_FOR_STOPPING: Duration = Duration::from_secs(15);
const PATIENCE_FOR_KAFKA: Duration = Duration::from_secs(30);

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

    /// With transactions, writing an offset also fences an instance that was left behind.
    fn while_stopped(&self, name: &str, write: impl FnOnce(&Prepared) -> Result<()>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE_FOR_STOPPING;
        let before = loop {
            let definition = self.definition(name)?;
            if definition.target != Target::Stopped {
                return Err(RequestError::BadRequest(format!(
                    "Connector {name} must be in the STOPPED state before its offsets can be \
                     changed. Send PUT /connectors/{name}/stop first."
                )));
            }
            let has_stopped = self.shared.board().reports.get(name).is_some_and(|report| {
                (&report.id, report.revision, report.state)
                    == (&definition.id, definition.revision, State::Stopped)
            });
            if has_stopped {
                break definition;
            }
            if Instant::now() >= deadline {
                return Err(RequestError::Conflict(format!(
                    "Connector {name} is still stopping. Try again when its state is STOPPED."
                )));
            }
            self.shared.shutdown.sleep(LOOK_AGAIN)?;
        };
        write(&self.prepared(&before)?)?;
        let after = self.definition(name)?;
        if (&after.id, after.revision) != (&before.id, before.revision) {
            return Err(RequestError::Conflict(format!(
                "Connector {name} was changed or resumed while its offset was written, and may not \
                 have seen it. Stop it, and check its offset."
            )));
        }
        Ok(())
    }

    fn definition(&self, name: &str) -> Result<Definition> {
        self.refresh()?;
        let definition = self.shared.board().definitions.get(name).cloned();
        definition.ok_or_else(|| RequestError::NotFound(name.to_owned()))
    }

    fn prepared(&self, definition: &Definition) -> Result<Prepared> {
        let settings = &self.shared.settings;
        (settings.connector(&definition.config, origin(definition))).map_err(RequestError::Invalid)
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

/// Interrupts `work` when it takes too long, as it does behind a dead producer's transaction.
fn bounded<T>(
    prepared: &Prepared,
    work: impl FnOnce(&ConnectorSettings, &Shutdown) -> Result<T, Error>,
) -> Result<T> {
    let limit = Shutdown::default();
    let timer = limit.clone();
    crate::spawn("deadline", move || {
        if timer.sleep(PATIENCE_FOR_KAFKA).is_ok() {
            timer.request();
        }
    })?;
    let outcome = work(&prepared.settings, &limit);
    limit.request();
    outcome.map_err(|error| {
        RequestError::Unavailable(match error.code() {
            Code::Interrupted => Error::transient(
                "the offsets topic did not answer in time",
                "Check the brokers and the offset, and try again.",
            ),
            code => Error::new(
                code,
                prepared.scrub(error.cause()),
                prepared.scrub(error.remedy()),
            ),
        })
    })
}
