//! An offset as JSON: Debezium's members, from which Debezium may repeat changes but never lose
//! one, and members of ours that state the position exactly.

use db2stream_model::{Lsn, Offset, Position, SnapshotState, TransactionProgress};
use serde_json::{Map, Value};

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

pub(super) const BEFORE_COMMIT: &str = "before_commit";
pub(super) const AFTER_CHANGE: &str = "after_change";
pub(super) const AFTER_COMMIT: &str = "after_commit";
pub(super) const NO_LSN: &str = "NULL";

pub(super) fn encode(offset: &Offset) -> String {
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

/// The error says what is wrong with the value.
pub(super) fn decode(value: &[u8]) -> Result<Offset, String> {
    let members = Members(
        serde_json::from_slice(value)
            .map_err(|error| format!("it is not a JSON object ({error})"))?,
    );
    match members.get(POSITION) {
        None => members.debezium_offset(),
        Some(kind) => members.own_offset(kind),
    }
}

struct Members(Map<String, Value>);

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
        let rows = self.get(SERIAL_NUMBER).map_or(Ok(1), |value| {
            let rows = value.as_u64().and_then(|rows| u8::try_from(rows).ok());
            rows.ok_or_else(|| invalid(SERIAL_NUMBER, value))
        })?;
        Ok(Offset {
            position,
            last_change: last_change.map(|lsn| (lsn, rows)),
            snapshot: self.snapshot()?,
            transaction: self.transaction()?,
        })
    }

    /// Debezium stores one offset for several records, and before BEGIN or END already that of the
    /// next row. Only sending the whole commit again is safe.
    fn debezium_offset(&self) -> Result<Offset, String> {
        if self.get(COMMIT).is_none() {
            return Err(format!(
                "it has no {COMMIT}, so it is not from a Db2 connector"
            ));
        }
        // Debezium writes NULL when Capture has not reported a position yet.
        let commit = self.lsn(COMMIT)?.unwrap_or(Lsn::ZERO);
        let snapshot = self.snapshot()?;
        let position = match snapshot {
            Some(_) => Position::AfterCommit(commit),
            None => Position::BeforeCommit(commit),
        };
        Ok(Offset {
            snapshot,
            ..Offset::at(position)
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

    fn flag(&self, name: &str) -> Result<bool, String> {
        self.get(name).map_or(Ok(false), |value| {
            let flag = value.as_bool().or_else(|| value.as_str()?.parse().ok());
            flag.ok_or_else(|| invalid(name, value))
        })
    }

    fn lsn(&self, name: &str) -> Result<Option<Lsn>, String> {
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

    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }
}

fn invalid(name: &str, value: &Value) -> String {
    format!("its {name} {value} is not valid")
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    const COMMIT_TEXT: &str = "00000000:00000000:0000000000000abc";
    const INTENT_TEXT: &str = "00000000:00000000:0000000000000077";
    const COMMIT_LSN: Lsn = Lsn::new(0xabc);
    const INTENT_LSN: Lsn = Lsn::new(0x77);
    const INSIDE: Position = Position::AfterChange {
        commit: COMMIT_LSN,
        intent: INTENT_LSN,
    };

    fn encoded(offset: &Offset) -> Value {
        serde_json::from_str(&encode(offset)).unwrap()
    }

    fn decoded(value: &Value) -> Result<Offset, String> {
        decode(value.to_string().as_bytes())
    }

    /// Any offset that a connector can reach.
    pub fn random_offset(random: &mut fastrand::Rng) -> Offset {
        let width = if random.bool() { 10 } else { 16 };
        let [commit, intent] =
            [(); 2].map(|()| Lsn::from_bytes(&random.u128(..).to_be_bytes()[..width]).unwrap());
        let change = Some((intent, random.u8(1..=2)));
        let (position, last_change) = match random.u8(..3) {
            0 => (Position::BeforeCommit(commit), None),
            1 => (Position::AfterChange { commit, intent }, change),
            _ => (
                Position::AfterCommit(commit),
                change.filter(|_| random.bool()),
            ),
        };
        let snapshot = match (random.u8(..4), position) {
            (0, _) => Some(SnapshotState::Running),
            (1, Position::AfterCommit(_)) => Some(SnapshotState::Completed),
            _ => None,
        };
        let tables = ["Z.LAST", "A.\"É\\", "BANK.ACCOUNTS"]
            .into_iter()
            .take(random.usize(..4));
        let transaction = TransactionProgress {
            id: commit.to_string(),
            events_by_table: tables
                .map(|table| (table.into(), random.u64(..1 << 62)))
                .collect(),
        };
        Offset {
            position,
            last_change,
            snapshot,
            transaction: random.bool().then_some(transaction),
        }
    }

    #[test]
    fn every_offset_reads_back_as_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let offset = random_offset(&mut random);
            let text = encode(&offset);
            let read = decode(text.as_bytes()).unwrap();
            assert_eq!(read, offset);
            assert_eq!(encode(&read), text, "the width of an LSN changed");
        }
    }

    #[test]
    fn debezium_continues_behind_the_last_change_of_a_finished_commit() {
        let offset = Offset {
            last_change: Some((INTENT_LSN, 2)),
            ..Offset::at(Position::AfterCommit(COMMIT_LSN))
        };
        let expected = json!({"commit_lsn": COMMIT_TEXT, "change_lsn": INTENT_TEXT, "event_serial_no": 2,
            "db2stream_position": "after_commit"});
        assert_eq!(encoded(&offset), expected);
    }

    #[test]
    fn debezium_skips_nothing_of_an_unfinished_commit() {
        for position in [INSIDE, Position::BeforeCommit(COMMIT_LSN)] {
            let value = encoded(&Offset {
                last_change: Some((INTENT_LSN, 1)),
                snapshot: Some(SnapshotState::Completed),
                ..Offset::at(position)
            });
            assert_eq!(value["commit_lsn"], COMMIT_TEXT);
            assert_eq!(value["change_lsn"], "NULL");
            assert_eq!(value.get("snapshot_completed"), None);
        }
    }

    #[test]
    fn debezium_sees_a_running_snapshot_and_the_counters() {
        let value = encoded(&Offset {
            snapshot: Some(SnapshotState::Running),
            transaction: Some(TransactionProgress {
                id: "t".into(),
                events_by_table: vec![("BANK.ACCOUNTS".into(), 7)],
            }),
            ..Offset::at(INSIDE)
        });
        assert_eq!(value["snapshot"], "INITIAL");
        assert_eq!(value["snapshot_completed"], false);
        assert_eq!(value["transaction_id"], "t");
        assert_eq!(value["transaction_data_collection_order_BANK.ACCOUNTS"], 7);
    }

    #[test]
    fn debeziums_offsets_repeat_their_commit_unless_a_snapshot_covers_it() {
        let streaming = Offset::at(Position::BeforeCommit(COMMIT_LSN));
        let snapshot = |state| Offset {
            snapshot: Some(state),
            ..Offset::at(Position::AfterCommit(COMMIT_LSN))
        };
        let (running, completed) = (
            snapshot(SnapshotState::Running),
            snapshot(SnapshotState::Completed),
        );
        for (mut value, expected) in [
            (
                json!({"change_lsn": "NULL", "event_serial_no": 1}),
                &streaming,
            ),
            (json!({"change_lsn": null}), &streaming),
            (
                json!({"change_lsn": INTENT_TEXT, "event_serial_no": 999, "transaction_id": "t", "transaction_data_collection_order_A.B": 3}),
                &streaming,
            ),
            (
                json!({"snapshot": "BLOCKING", "snapshot_completed": false}),
                &streaming,
            ),
            (
                json!({"snapshot": "INCREMENTAL", "snapshot_completed": true}),
                &streaming,
            ),
            (
                json!({"snapshot": false, "incremental_snapshot_maximum_key": "aced"}),
                &streaming,
            ),
            (
                json!({"snapshot": "INITIAL", "snapshot_completed": false}),
                &running,
            ),
            (json!({"snapshot": true}), &running),
            (
                json!({"snapshot": "INITIAL", "snapshot_completed": true}),
                &completed,
            ),
            (
                json!({"snapshot": "true", "snapshot_completed": "true"}),
                &completed,
            ),
        ] {
            value["commit_lsn"] = COMMIT_TEXT.into();
            assert_eq!(decoded(&value).as_ref(), Ok(expected), "{value}");
        }
        assert_eq!(
            decoded(&json!({"commit_lsn": "NULL"})),
            Ok(Offset::at(Position::BeforeCommit(Lsn::ZERO)))
        );
    }

    #[test]
    fn an_unreadable_value_says_what_is_wrong() {
        for (text, reason) in [
            ("", "not a JSON object"),
            ("null", "not a JSON object"),
            ("[1]", "not a JSON object"),
            (r#"{"lsn":5}"#, "no commit_lsn"),
            (r#"{"commit_lsn":"xy"}"#, "commit_lsn \"xy\""),
            (r#"{"commit_lsn":12}"#, "commit_lsn 12"),
            (
                r#"{"commit_lsn":"01","snapshot":"NEW"}"#,
                "snapshot \"NEW\"",
            ),
            (
                r#"{"commit_lsn":"01","db2stream_position":"after_chunk"}"#,
                "later version",
            ),
            (
                r#"{"commit_lsn":"01","db2stream_position":2}"#,
                "later version",
            ),
            (
                r#"{"commit_lsn":"NULL","db2stream_position":"after_commit"}"#,
                "no commit_lsn",
            ),
            (
                r#"{"commit_lsn":"01","db2stream_position":"after_change"}"#,
                "no db2stream_intent_lsn",
            ),
        ] {
            let error = decode(text.as_bytes()).unwrap_err();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
