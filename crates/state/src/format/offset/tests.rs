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
    decode(value.to_string().as_bytes(), false).map(|(offset, _)| offset)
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
        quiet: random.bool().then_some(commit),
        snapshot,
        transaction: random.bool().then_some(transaction),
        signals: random.bool().then(|| signals::tests::sample().into()),
    }
}

#[test]
fn every_offset_reads_back_as_written() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let offset = random_offset(&mut random);
        let text = encode(&offset);
        let (read, author) = decode(text.as_bytes(), random.bool()).unwrap();
        assert_eq!(author, Author::Db2stream);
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
    let signalled = Offset {
        snapshot: Some(SnapshotState::Signalled),
        ..streaming.clone()
    };
    for (mut value, expected) in [
        (
            json!({"change_lsn": "NULL", "event_serial_no": 1}),
            &streaming,
        ),
        (json!({"change_lsn": null}), &streaming),
        (
            json!({"snapshot": "BLOCKING", "snapshot_completed": true}),
            &streaming,
        ),
        (
            json!({"change_lsn": INTENT_TEXT, "incremental_snapshot_collections": "[{}]"}),
            &signalled,
        ),
        (
            json!({"change_lsn": INTENT_TEXT, "event_serial_no": 999, "transaction_id": "t", "transaction_data_collection_order_A.B": 3}),
            &streaming,
        ),
        (
            json!({"snapshot": "BLOCKING", "snapshot_completed": false}),
            &signalled,
        ),
        (
            json!({"snapshot": "INCREMENTAL", "snapshot_completed": true}),
            &signalled,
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
        let offset = decoded(&value).map(|offset| Offset {
            signals: None,
            ..offset
        });
        assert_eq!(offset.as_ref(), Ok(expected), "{value}");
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
        let error = decode(text.as_bytes(), false).unwrap_err();
        assert!(error.contains(reason), "{text}: {error}");
    }
}

#[test]
fn after_a_clean_stop_debeziums_change_counts_as_sent_unless_it_lies_ahead() {
    let read = |mut value: Value| {
        value["commit_lsn"] = COMMIT_TEXT.into();
        let (offset, author) = decode(value.to_string().as_bytes(), true).unwrap();
        assert_eq!(author, Author::Debezium);
        offset
    };
    let counter = "transaction_data_collection_order_A.B";
    let offset = read(
        json!({"change_lsn": INTENT_TEXT, "event_serial_no": 2, "transaction_id": COMMIT_TEXT, counter: 3}),
    );
    assert_eq!(
        (offset.position, offset.last_change),
        (INSIDE, Some((INTENT_LSN, 2)))
    );
    assert_eq!(
        offset.transaction.unwrap().events_by_table,
        [("A.B".to_owned(), 3)]
    );
    assert_eq!(read(json!({"change_lsn": INTENT_TEXT})).position, INSIDE);

    let begin = json!({"change_lsn": INTENT_TEXT, "transaction_id": COMMIT_TEXT});
    let end = json!({"change_lsn": INTENT_TEXT, "transaction_id": "0abb", counter: 3});
    for value in [begin, end, json!({"change_lsn": "NULL"})] {
        assert_eq!(read(value), Offset::at(Position::BeforeCommit(COMMIT_LSN)));
    }
}
