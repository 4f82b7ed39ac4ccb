//! Access to a connector's stored checkpoint, from any worker.

use std::time::{Duration, Instant};

use db2stream_config::{ConnectorSettings, Prepared};
use db2stream_model::{Code, Error, Shutdown};

use crate::herder::Herder;
use crate::records::{Definition, State, Target};
use crate::runner::origin;
use crate::shared::POLL_INTERVAL;
use crate::threads::spawn;
use crate::view::{RequestError, Result};

const STOP_TIMEOUT: Duration = Duration::from_secs(15);
const STORE_TIMEOUT: Duration = Duration::from_secs(30);

impl Herder {
    /// Writes once the connector, which has been told to pause or stop, has done so. With
    /// transactions, the write also fences an instance that was left behind.
    pub(crate) fn while_halted<T>(
        &self,
        name: &str,
        write: impl FnOnce(&Prepared) -> Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        let before = loop {
            let definition = self.definition(name)?;
            let state = match definition.target {
                Target::Stopped => State::Stopped,
                Target::Paused => State::Paused,
                Target::Running => {
                    let text =
                        format!("Connector {name} was resumed meanwhile, so nothing is changed.");
                    return Err(RequestError::Conflict(text));
                }
            };
            let has_halted = self.shared.state().reports.get(name).is_some_and(|report| {
                (&report.id, report.revision, report.state)
                    == (&definition.id, definition.revision, state)
            });
            if has_halted {
                break definition;
            }
            if Instant::now() >= deadline {
                return Err(RequestError::Conflict(format!(
                    "Connector {name} is still stopping. Try again when its state is {state}."
                )));
            }
            self.shared.shutdown.sleep(POLL_INTERVAL)?;
        };
        let outcome = write(&self.prepared(&before)?)?;
        let after = self.definition(name)?;
        if (&after.id, after.revision) != (&before.id, before.revision) {
            return Err(RequestError::Conflict(format!(
                "Connector {name} was changed or resumed while its offset was written, and may not \
                 have seen it. Stop it, and check its offset."
            )));
        }
        Ok(outcome)
    }

    pub(crate) fn definition(&self, name: &str) -> Result<Definition> {
        self.refresh()?;
        let definition = self.shared.state().definitions.get(name).cloned();
        definition.ok_or_else(|| RequestError::NotFound(name.to_owned()))
    }

    pub(crate) fn prepared(&self, definition: &Definition) -> Result<Prepared> {
        let settings = &self.shared.settings;
        (settings.connector(&definition.config, origin(definition))).map_err(RequestError::Invalid)
    }
}

/// Interrupts `work` when it takes too long, as it does behind a dead producer's transaction.
pub(crate) fn bounded<T>(
    prepared: &Prepared,
    work: impl FnOnce(&ConnectorSettings, &Shutdown) -> Result<T, Error>,
) -> Result<T> {
    let limit = Shutdown::default();
    let timer = limit.clone();
    spawn("deadline", move || {
        if timer.sleep(STORE_TIMEOUT).is_ok() {
            timer.request();
        }
    })?;
    let outcome = work(&prepared.settings, &limit);
    limit.request();
    outcome.map_err(|error| {
        RequestError::Unavailable(match error.code() {
            Code::Interrupted => Error::transient(
                "the offsets topic, or Db2, did not answer in time",
                "Check the brokers, Db2 and the offset, and try again.",
            ),
            code => Error::new(
                code,
                prepared.scrub(error.cause()),
                prepared.scrub(error.remedy()),
            ),
        })
    })
}
