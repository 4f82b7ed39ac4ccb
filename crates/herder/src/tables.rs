//! Tables' states and gaps, and the way of an operator's request to them.
//!
//! A streaming connector gets a request through its definition, and its owner reports when it is
//! stored. For any other, the worker that was asked changes the stored checkpoint.

use std::time::{Duration, Instant};

use db2stream_config::Prepared;
use db2stream_model::Error;
use db2stream_state::Request;
use db2stream_worker::{StoredTables, TableRequest, list_tables};
use serde_json::Value;

use crate::herder::{Herder, find};
use crate::records::{PendingRequest, State, Target};
use crate::stored::bounded;
use crate::view::{RequestError, Result};

const APPLY_TIMEOUT: Duration = Duration::from_secs(30);
const APPLY_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// More than can wait at once, so the oldest are those that dead workers have left.
const MOST_PENDING: usize = 32;

impl Herder {
    pub fn tables(&self, name: &str) -> Result<Value> {
        let prepared = self.prepared(&self.definition(name)?)?;
        Ok(scrubbed(bounded(&prepared, list_tables)?, &prepared))
    }

    pub fn gaps(&self, name: &str) -> Result<Value> {
        let prepared = self.prepared(&self.definition(name)?)?;
        let is_running = self.is_running(name)?;
        let gaps = with_tables(&prepared, is_running, |it| Ok(Ok(it.list_gaps())))?;
        Ok(scrubbed(gaps, &prepared))
    }

    /// Returns once the request is stored. A connector that had failed starts again.
    pub fn request(&self, name: &str, given: &TableRequest) -> Result<Value> {
        let definition = self.definition(name)?;
        let prepared = self.prepared(&definition)?;
        let is_running = self.is_running(name)?;
        let planned = with_tables(&prepared, is_running, |it| Ok(it.plan(given)))?;
        let json = if given.is_dry_run || planned.request.tables.is_empty() {
            planned.json
        } else if is_running && !planned.has_new_gaps {
            self.send_to_owner(name, &planned.request)?;
            planned.json
        } else if definition.target == Target::Running {
            self.set_target(name, Target::Paused)?;
            let stored = self.store_request(name, given);
            if self.definition(name)?.target == Target::Paused {
                self.set_target(name, Target::Running)?;
            }
            stored?
        } else {
            self.store_request(name, given)?
        };
        Ok(scrubbed(json, &prepared))
    }

    fn is_running(&self, name: &str) -> Result<bool> {
        let connector = self.get(name)?;
        let state = connector.task.map(|task| task.state);
        Ok(connector.target == Target::Running && state == Some(State::Running))
    }

    fn store_request(&self, name: &str, given: &TableRequest) -> Result<Value> {
        self.while_halted(name, |prepared| {
            with_tables(prepared, false, |stored| match stored.plan(given) {
                Ok(planned) => stored.store(&planned.request).map(|()| Ok(planned.json)),
                Err(refusal) => Ok(Err(refusal)),
            })
        })
    }

    fn send_to_owner(&self, name: &str, request: &Request) -> Result<()> {
        let pending = PendingRequest::new(request);
        self.change(|all| {
            let requests = &mut find(all, name)?.requests;
            requests.drain(..requests.len().saturating_sub(MOST_PENDING));
            requests.push(pending.clone());
            Ok(())
        })?;
        let outcome = self.wait_until_applied(name, &request.id);
        let removed = self.change(|all| {
            find(all, name)?.requests.retain(|it| *it != pending);
            Ok(())
        });
        if let Err(error) = removed {
            tracing::warn!("A request to connector {name} could not be withdrawn: {error}");
        }
        outcome
    }

    fn wait_until_applied(&self, name: &str, id: &String) -> Result<()> {
        let deadline = Instant::now() + APPLY_TIMEOUT;
        loop {
            let is_running = self.is_running(name)?;
            if (self.shared.state().reports.get(name)).is_some_and(|it| it.applied.contains(id)) {
                return Ok(());
            }
            if !is_running || Instant::now() >= deadline {
                return Err(RequestError::Conflict(format!(
                    "Connector {name} has not confirmed the request, which is withdrawn. It takes requests while \
                     it streams, and not during its first snapshot or an outage. Check its tables, and try again \
                     later or while it is paused."
                )));
            }
            self.shared.shutdown.sleep(APPLY_POLL_INTERVAL)?;
        }
    }
}

/// The inner error of `work` is one in the request.
fn with_tables<T>(
    prepared: &Prepared,
    is_running: bool,
    work: impl FnOnce(StoredTables) -> Result<Result<T, Error>, Error>,
) -> Result<T> {
    let outcome = bounded(prepared, |settings, limit| {
        StoredTables::load(settings, is_running, limit)?.map_or_else(|it| Ok(Err(it)), work)
    })?;
    outcome.map_err(|refusal| RequestError::BadRequest(prepared.scrub(&refusal.to_string())))
}

/// A detail can quote an error, and that a secret.
fn scrubbed(mut reply: Value, prepared: &Prepared) -> Value {
    let members = reply
        .as_object_mut()
        .into_iter()
        .flat_map(|it| it.values_mut());
    for item in members.filter_map(Value::as_array_mut).flatten() {
        if let Some(Value::String(detail)) = item.get_mut("detail") {
            *detail = prepared.scrub(detail);
        }
    }
    reply
}
