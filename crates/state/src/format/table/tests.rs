use super::*;
use crate::format::offset::tests::random_offset;
use crate::tests::random_event;

/// Any record that events can lead to.
pub fn random_record(random: &mut fastrand::Rng) -> TableRecord {
    let key = format!("i{},t\"ż\\{}", random.i64(..), random.alphanumeric());
    let key = Key::parse(&key).unwrap();
    let mut record = TableRecord {
        definition: Digest {
            value: random.u64(..),
            is_format_1: random.bool(),
        },
        columns: (0..random.u8(..4))
            .map(|_| ColumnDigest(random.u32(..)))
            .collect(),
        added_columns: (0..random.u8(..3))
            .map(|_| AddedColumn {
                name: ColumnDigest(random.u32(..)),
                lacking_ns: random.i64(..0)..random.i64(0..),
            })
            .collect(),
        key: random.bool().then(|| {
            Arc::new(RecordKey {
                columns: vec!["A\"".into(), "é".into()],
                is_tables_own: random.bool(),
                values: random.u32(..),
                schema: random.u32(..),
                formats: (0..random.u8(..3))
                    .map(|it| KeyFormat::of("t", "json", &[it], &[random.u8(..)]))
                    .collect(),
            })
        }),
        altered_ns: [(); 2].map(|()| random.bool().then(|| random.i64(..))),
        key_since_ns: random.bool().then(|| random.i64(..)),
        registered: random.bool(),
        change_table_created: random.bool().then(|| random.i64(..)),
        last_row: random.bool().then(|| Lsn::new(random.u128(..))),
        floor: random.bool().then(|| Lsn::new(random.u128(..))),
        behind: random.bool().then(|| random_offset(random).position),
        awaits_reinit_ns: random.bool().then(|| random.i64(..)),
        has_unchecked_updates: random.bool(),
        is_quiet: random.bool(),
        loads_since_ns: random.bool().then(|| random.i64(..)),
        ..TableRecord::default()
    };
    (0..random.u8(..8)).for_each(|_| record.apply(random_event(random)));
    if random.bool() {
        record.known_rows.add_sample(key, random.i64(..));
        record.known_rows.at_least = random.u64(..);
        record.known_rows.counted_ns = random.i64(..);
        record.known_rows.row_filter.value = random.u64(..2);
        record.known_rows.is_confirmed = random.bool();
    }
    record
}

#[test]
fn every_record_reads_back_as_written() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let record = random_record(&mut random);
        assert_eq!(decode(encode(&record).as_bytes()), Ok(record));
    }
}

#[test]
fn the_first_formats_keep_their_meaning_when_they_are_written_again() {
    let read = |members: &str| {
        let text = format!(r#"{{"definition":"00000000000000ff","registered":true,{members}}}"#);
        let record = decode(text.as_bytes()).unwrap();
        assert!(record.definition.is_format_1);
        assert_eq!(decode(encode(&record).as_bytes()).as_ref(), Ok(&record));
        record
    };
    let plain = read(r#""db2stream_format":1,"has_gap":false"#);
    assert_eq!(plain.state, TableState::Streaming);
    let interrupted = read(r#""db2stream_format":1,"has_gap":true"#);
    assert_eq!(interrupted.state.name(), "not_captured");
    let quarantined = read(
        r#""db2stream_format":2,"has_gap":false,"parked_position":"after_commit",
        "parked_commit_lsn":"00000000:00000000:0000000000000010","parked_cause":"bad""#,
    );
    assert_eq!(quarantined.state.reason(), Some(("error", "bad")));
    assert_eq!(
        quarantined.behind,
        Some(Position::AfterCommit(Lsn::new(16)))
    );
}

#[test]
fn a_record_key_without_formats_differs_from_none() {
    let text = r#"{"db2stream_format":3,"state":"streaming","definition":"00000000000000ff",
        "record_key":"[[\"ID\"],true,1,2]"}"#;
    let old = decode(text.as_bytes()).unwrap().key.unwrap();
    assert_eq!((old.values, old.schema), (1, 2));
    let with = |topic, converter| RecordKey {
        formats: vec![KeyFormat::of(topic, converter, b"", b"")],
        ..RecordKey::clone(&old)
    };
    let differs = |other: &RecordKey| other.differs_in(&with("t", "json"), |it| it.converter);
    assert!(!differs(&old) && !differs(&with("other", "avro")) && differs(&with("t", "avro")));
}

#[test]
fn a_later_format_is_refused() {
    let error = decode(br#"{"db2stream_format":4,"definition":"00"}"#).unwrap_err();
    assert!(error.contains("later version"), "{error}");
}

#[test]
fn a_range_that_cannot_be_read_is_not_taken_for_an_open_one() {
    assert_eq!(ranges("[[null,null]]"), Some(vec![KeyRange::default()]));
    assert_eq!(ranges(r#"[["q1",null]]"#), None);
}
