//! An offset as JSON: Debezium's members, from which Debezium may repeat changes but never lose
//! one, and members of ours that state the position exactly.

use std::sync::Arc;

use db2stream_model::{Lsn, Position, TransactionProgress};
use serde_json::{Map, Value};

use super::members::{Members, NO_LSN, invalid};
use super::signals::{self, SIGNALS};
use crate::{Offset, SignalProgress, SnapshotState};

pub(super) const COMMIT: &str = "commit_lsn";
pub(super) const CHANGE: &str = "change_lsn";
pub(super) const SERIAL_NUMBER: &str = "event_serial_no";
pub(super) const SNAPSHOT: &str = "snapshot";
pub(super) const SNAPSHOT_COMPLETED: &str = "snapshot_completed";
pub(super) const TRANSACTION: &str = "transaction_id";
pub(super) const TABLE_COUNT_PREFIX: &str = "transaction_data_collection_order_";
/// Also the format's version: a value that this code does not know is refused.
pub(super) const POSITION: &str = "db2stream_position";
pub(super) const INTENT: &str = "db2stream_intent_lsn";
pub(super) const QUIET: &str = "db2stream_quiet_lsn";

pub(super) const BEFORE_COMMIT: &str = "before_commit";
pub(super) const AFTER_CHANGE: &str = "after_change";
pub(super) const AFTER_COMMIT: &str = "after_commit";

pub fn encode(offset: &Offset) -> String {
    let mut members = Map::new();
    let mut put = |name: &str, value: Value| members.insert(name.to_owned(), value);
    let commit_is_sent = matches!(offset.position, Position::AfterCommit(_));

    put(COMMIT, offset.position.commit().to_string().into());
    // Debezium pairs a D row with the table's next I row even across other tables' rows. Resumed
    // between the two it fails, or drops the I row. So it repeats an unfinished commit whole.
    let change = offset.last_change.filter(|_| commit_is_sent);
    put(
        CHANGE,
        change
            .map_or(NO_LSN.into(), |(lsn, _)| lsn.to_string())
            .into(),
    );
    put(
        SERIAL_NUMBER,
        offset.last_change.map_or(1, |(_, rows)| rows).into(),
    );

    // After a completed snapshot Debezium skips the whole commit.
    let completed = offset
        .snapshot
        .map(|state| state == SnapshotState::Completed);
    if let Some(completed) = completed.filter(|&completed| !completed || commit_is_sent) {
        put(SNAPSHOT, "INITIAL".into());
        put(SNAPSHOT_COMPLETED, completed.into());
    }
    if let Some(transaction) = &offset.transaction {
        put(TRANSACTION, transaction.id.as_str().into());
        for (table, events) in &transaction.events_by_table {
            put(&format!("{TABLE_COUNT_PREFIX}{table}"), (*events).into());
        }
    }
    if let Some(progress) = &offset.signals {
        put(SIGNALS, signals::encode(progress).into());
    }
    if let Some(commit) = offset.quiet {
        put(QUIET, commit.to_string().into());
    }
    match offset.position {
        Position::BeforeCommit(_) => put(POSITION, BEFORE_COMMIT.into()),
        Position::AfterCommit(_) => put(POSITION, AFTER_COMMIT.into()),
        Position::AfterChange { intent, .. } => {
            put(POSITION, AFTER_CHANGE.into());
            put(INTENT, intent.to_string().into())
        }
    };
    Value::Object(members).to_string()
}

/// Who wrote an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Db2stream,
    Debezium,
}

/// `clean_stop` is the user's word that Debezium sent all of the change that its offset names.
/// The error says what is wrong with the value.
pub fn decode(value: &[u8], clean_stop: bool) -> Result<(Offset, Author), String> {
    let members = Members::parse(value)?;
    match members.get(POSITION) {
        None => Ok((members.debezium_offset(clean_stop)?, Author::Debezium)),
        Some(kind) => Ok((members.own_offset(kind)?, Author::Db2stream)),
    }
}

impl Members {
    fn own_offset(&self, kind: &Value) -> Result<Offset, String> {
        let required = |name| self.lsn(name)?.ok_or_else(|| format!("it has no {name}"));
        let (position, last_change) = match kind.as_str() {
            Some(BEFORE_COMMIT) => (Position::BeforeCommit(required(COMMIT)?), None),
            Some(AFTER_COMMIT) => (Position::AfterCommit(required(COMMIT)?), self.lsn(CHANGE)?),
            Some(AFTER_CHANGE) => {
                let (commit, intent) = (required(COMMIT)?, required(INTENT)?);
                (Position::AfterChange { commit, intent }, Some(intent))
            }
            _ => {
                return Err(format!(
                    "its {POSITION} {kind} is from a later version of db2stream"
                ));
            }
        };
        let rows = self.rows()?;
        Ok(Offset {
            position,
            last_change: last_change.map(|lsn| (lsn, rows)),
            quiet: self.lsn(QUIET)?,
            snapshot: self.snapshot()?,
            transaction: self.transaction()?,
            signals: self.signal_progress()?.map(Arc::new),
        })
    }

    /// Debezium stores one offset for several records, and before BEGIN or END already that of the
    /// next row. Only sending the whole commit again is safe.
    fn debezium_offset(&self, clean_stop: bool) -> Result<Offset, String> {
        if self.get(COMMIT).is_none() {
            return Err(format!(
                "it has no {COMMIT}, so it is not from a Db2 connector"
            ));
        }
        // Debezium writes NULL when Capture has not reported a position yet.
        let commit = self.lsn(COMMIT)?.unwrap_or(Lsn::ZERO);
        let snapshot = self.snapshot()?;
        if snapshot.is_none() && self.is_in_a_signalled_snapshot()? {
            let is_blocking = self.get(SNAPSHOT).is_some_and(|kind| kind == "BLOCKING");
            let progress = SignalProgress {
                incremental: vec![self.inherited_request()],
                ..SignalProgress::default()
            };
            return Ok(Offset {
                snapshot: Some(SnapshotState::Signalled),
                signals: (!is_blocking).then(|| Arc::new(progress)),
                ..Offset::at(Position::BeforeCommit(commit))
            });
        }
        if clean_stop
            && snapshot.is_none()
            && let Some(intent) = self.lsn(CHANGE)?
        {
            let transaction = self.transaction()?;
            // The offset of a BEGIN has no counts yet, and that of an END the commit before.
            let is_of_a_change = |progress: &TransactionProgress| {
                Lsn::parse(&progress.id) == Some(commit) && !progress.events_by_table.is_empty()
            };
            if transaction.as_ref().is_none_or(is_of_a_change) {
                return Ok(Offset {
                    last_change: Some((intent, self.rows()?)),
                    transaction,
                    ..Offset::at(Position::AfterChange { commit, intent })
                });
            }
        }
        let position = match snapshot {
            Some(_) => Position::AfterCommit(commit),
            None => Position::BeforeCommit(commit),
        };
        Ok(Offset {
            snapshot,
            ..Offset::at(position)
        })
    }

    /// Debezium marks every row of an incremental snapshot as completed, so that says nothing.
    fn is_in_a_signalled_snapshot(&self) -> Result<bool, String> {
        Ok(match self.get(SNAPSHOT).and_then(Value::as_str) {
            Some("INCREMENTAL") => true,
            Some("BLOCKING") => !self.flag(SNAPSHOT_COMPLETED)?,
            _ => self.get("incremental_snapshot_collections").is_some(),
        })
    }

    fn rows(&self) -> Result<u8, String> {
        self.get(SERIAL_NUMBER).map_or(Ok(1), |value| {
            let rows = value.as_u64().and_then(|rows| u8::try_from(rows).ok());
            rows.ok_or_else(|| invalid(SERIAL_NUMBER, value))
        })
    }

    fn snapshot(&self) -> Result<Option<SnapshotState>, String> {
        let initial = match self.get(SNAPSHOT).and_then(Value::as_str) {
            Some("INITIAL") => true,
            Some("BLOCKING" | "INCREMENTAL") => false,
            _ => self.flag(SNAPSHOT)?,
        };
        Ok(match (initial, self.flag(SNAPSHOT_COMPLETED)?) {
            (false, _) => None,
            (true, false) => Some(SnapshotState::Running),
            (true, true) => Some(SnapshotState::Completed),
        })
    }

    fn transaction(&self) -> Result<Option<TransactionProgress>, String> {
        let Some(id) = self.get(TRANSACTION) else {
            return Ok(None);
        };
        let counts = self.0.iter().filter_map(|(name, value)| {
            let table = name.strip_prefix(TABLE_COUNT_PREFIX)?.to_owned();
            Some(
                value
                    .as_u64()
                    .map(|events| (table, events))
                    .ok_or_else(|| invalid(name, value)),
            )
        });
        Ok(Some(TransactionProgress {
            id: id
                .as_str()
                .ok_or_else(|| invalid(TRANSACTION, id))?
                .to_owned(),
            events_by_table: counts.collect::<Result<_, _>>()?,
        }))
    }
}

#[cfg(test)]
pub(super) mod tests;
