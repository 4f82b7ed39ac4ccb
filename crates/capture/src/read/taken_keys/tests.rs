use std::collections::BTreeMap;

use db2stream_format::KeyEncoder;
use db2stream_model::{Rows, Targets};

use super::*;
use crate::read::paired::{reach, update};

/// The primary key ID, and CODE.
type Cells = (i64, i64);
type Table = BTreeMap<i64, i64>;
/// A row before and after.
type Logged = (Option<Cells>, Option<Cells>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum KeyedBy {
    Id,
    Code,
    /// The connector knows of no primary key.
    CodeAlone,
}

impl KeyedBy {
    fn of(self, row: Cells) -> i64 {
        if self == Self::Id { row.0 } else { row.1 }
    }

    fn topic(self, table: &Table) -> BTreeMap<i64, Cells> {
        let rows = table.clone().into_iter();
        rows.map(|row| (self.of(row), row)).collect()
    }

    /// Applies one transaction's log to the topic of `start`, as a consumer would. Returns the topic
    /// and the number of look-ups.
    fn apply(self, start: &Table, log: &[Logged], end: &Table) -> (BTreeMap<i64, Cells>, usize) {
        let mut key = KafkaKey {
            id: (0, 0),
            targets: Targets::ALL,
            encoder: KeyEncoder::lossless(&[usize::from(self != Self::Id)]),
            is_shared: self != Self::Id,
            image: vec![0, 1],
            unique_key: Vec::from_iter((self != Self::CodeAlone).then_some(0)),
            has_whole_image: self != Self::CodeAlone,
        };
        let (mut taken, mut topic, mut look_ups) = (TakenKeys::default(), self.topic(start), 0);
        for &(before, after) in log {
            let mut rows = Rows::default();
            for (id, code) in before.into_iter().chain(after) {
                rows.push_values([Value::Integer(id), Value::Integer(code)]);
            }
            let operation = match (before, after) {
                (None, _) => Operation::Create { after: rows.row(0) },
                (_, None) => Operation::Delete {
                    before: rows.row(0),
                },
                _ => update(Some(rows.row(0)), rows.row(1)),
            };
            let left = before.map(|row| self.of(row));
            let look_up = |key: &KafkaKey, _| {
                look_ups += 1;
                let found = self.topic(end).remove(&left.unwrap());
                topic.extend(left.zip(found).filter(|_| key.is_shared));
                Ok(found.is_some())
            };
            let change = (operation, reach(Targets::ALL, Targets::ALL));
            if !taken
                .resolve(Lsn::new(1), &mut key, change, look_up)
                .unwrap()
            {
                left.map(|key| topic.remove(&key));
            }
            topic.extend(after.map(|row| (self.of(row), row)));
        }
        (topic, look_ups)
    }

    #[track_caller]
    fn look_ups(self, start: &[Cells], log: &[Logged], end: &[Cells]) -> usize {
        let [start, end] = [start, end].map(|rows| Table::from_iter(rows.to_vec()));
        let (topic, look_ups) = self.apply(&start, log, &end);
        assert_eq!(topic, self.topic(&end));
        look_ups
    }
}

#[test]
fn a_shift_of_distinct_rows_needs_no_look_up() {
    let log = [
        (Some((1, 10)), Some((2, 10))),
        (Some((2, 20)), Some((3, 20))),
    ];
    assert_eq!(
        KeyedBy::Id.look_ups(&[(1, 10), (2, 20)], &log, &[(2, 10), (3, 20)]),
        0
    );
}

#[test]
fn the_source_tells_one_row_moved_twice_from_two_equal_rows_shifted() {
    let log = [(Some((1, 7)), Some((2, 7))), (Some((2, 7)), Some((3, 7)))];
    assert_eq!(KeyedBy::Id.look_ups(&[(1, 7)], &log, &[(3, 7)]), 1);
    assert_eq!(
        KeyedBy::Id.look_ups(&[(1, 7), (2, 7)], &log, &[(2, 7), (3, 7)]),
        1
    );
}

#[test]
fn a_replacement_and_a_short_lived_row_need_no_look_up() {
    let log = [
        (None, Some((3, 7))),
        (Some((1, 7)), None),
        (Some((2, 7)), None),
    ];
    assert_eq!(
        KeyedBy::Code.look_ups(&[(1, 7), (2, 7)], &log, &[(3, 7)]),
        0
    );
    let log = [
        (None, Some((3, 7))),
        (Some((3, 7)), Some((3, 8))),
        (Some((3, 8)), None),
    ];
    assert_eq!(KeyedBy::Code.look_ups(&[], &log, &[]), 0);
}

/// A few statements on few keys and fewer codes, so that collisions and equal images are the rule.
fn transaction(seed: u64) -> (Table, Vec<Logged>, Table) {
    let mut random = fastrand::Rng::with_seed(seed);
    let start: Table = (0..4)
        .map(|_| (random.i64(0..6), random.i64(0..3)))
        .collect();
    let (mut table, mut log) = (start.clone(), Vec::new());
    for _ in 0..random.usize(1..6) {
        let mut rows = Vec::from_iter(table.clone());
        let kind = random.u8(..4);
        rows.retain(|_| kind > 0 && random.bool());
        random.shuffle(&mut rows);
        table.retain(|id, code| !rows.contains(&(*id, *code)));
        let mut free = Vec::from_iter((0..6).filter(|id| !table.contains_key(id)));
        random.shuffle(&mut free);
        let rows = rows
            .into_iter()
            .map(Some)
            .chain((kind == 0).then_some(None));
        for (before, free) in rows.zip(free) {
            let id = before.filter(|_| kind == 1).map_or(free, |row| row.0);
            let after = (kind != 2).then(|| (id, random.i64(0..3)));
            table.extend(after);
            log.push((before, after));
        }
    }
    (start, log, table)
}

#[test]
fn any_transaction_leaves_the_topic_of_a_unique_key_equal_to_the_table() {
    for seed in 0..5000 {
        let (start, log, end) = transaction(seed);
        let (topic, _) = KeyedBy::Id.apply(&start, &log, &end);
        assert_eq!(topic, KeyedBy::Id.topic(&end), "seed {seed}: {log:?}");
    }
}

/// The codes of the rows that got theirs in the transaction, and still have it.
fn taken_codes(log: &[Logged]) -> Vec<i64> {
    let mut takers = Vec::new();
    for &(before, after) in log {
        let place = takers.iter().position(|row| Some(*row) == before);
        let was_taker = place.map(|place| takers.remove(place)).is_some();
        takers.extend(after.filter(|new| was_taker || before.is_none_or(|old| old.1 != new.1)));
    }
    takers.into_iter().map(|row| row.1).collect()
}

#[test]
fn a_shared_key_ends_with_one_of_its_rows_unless_only_an_older_one_is_left() {
    for seed in 0..10_000 {
        let (start, log, end) = transaction(seed);
        for keyed_by in [KeyedBy::Code, KeyedBy::CodeAlone] {
            let (topic, _) = keyed_by.apply(&start, &log, &end);
            for code in 0..3 {
                let context = format!("seed {seed}, {keyed_by:?} {code}: {start:?} {log:?}");
                match topic.get(&code) {
                    Some((id, _)) => assert_eq!(end.get(id), Some(&code), "{context}"),
                    None => assert!(!taken_codes(&log).contains(&code), "{context}"),
                }
            }
        }
    }
}
