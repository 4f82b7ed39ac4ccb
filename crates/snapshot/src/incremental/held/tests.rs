use std::collections::BTreeMap;

use db2stream_model::{Column, DataType, Lsn, Operation, Table, TableId, Targets, Value};

use super::*;

type Pair = [i64; 2];

/// A table of two numbers, and a text that makes a row as long as a test needs.
struct Trial {
    source: SourceTable,
    held: HeldRows,
    text: Vec<u8>,
}

impl Trial {
    fn new(key: &[usize], record_key: &[usize], keeps: bool, pairs: &[Pair]) -> Self {
        let columns = ["A", "B", "C"].map(|name| Column::new(name, DataType::Integer, false));
        let source = SourceTable {
            table: Table::new(TableId::new("S", "T"), columns.into(), key.into()),
            record_key: record_key.into(),
            read_columns: vec![0, 1, 2],
            row_filter: Default::default(),
            reselected: Vec::new(),
        };
        let mut trial = Self {
            held: HeldRows::new(&source, keeps),
            source,
            // With its tag, the shortest cell whose length is not one byte.
            text: vec![b'x'; 254],
        };
        trial.hold(pairs);
        trial
    }

    fn rows(&self, pairs: &[Pair]) -> Rows {
        let mut rows = Rows::default();
        for pair in pairs {
            let numbers = pair.map(Value::Integer).into_iter();
            rows.push_values(numbers.chain([Value::Text(&self.text)]));
        }
        rows
    }

    fn hold(&mut self, pairs: &[Pair]) {
        let rows = self.rows(pairs);
        self.held.hold(&self.source, rows);
    }

    fn observe(&mut self, operation: Operation<Pair>) {
        let mut rows = Rows::default();
        let operation = operation.map(|pair| rows.push_row(self.rows(&[pair]).row(0)));
        self.held.observe(Change {
            table: 0,
            commit: Lsn::ZERO,
            intent: None,
            time_ns: 0,
            operation: operation.map(|index| rows.row(index)),
            targets: Targets::ALL,
            unit_of_work: None,
        });
    }

    fn update(&mut self, before: Pair, after: Pair, old_key_taken: bool) {
        self.observe(Operation::Update {
            before: Some(before),
            after,
            old_key_taken,
        });
    }

    fn sent(&mut self) -> Vec<Pair> {
        let window = self.held.take().unwrap();
        let rows = window.rows().filter(|(_, targets)| !targets.is_empty());
        let pairs = rows.map(|(row, _)| match Vec::from_iter(row.values())[..] {
            [Value::Integer(a), Value::Integer(b), Value::Text(c)] if c == self.text => [a, b],
            _ => panic!("{row:?}"),
        });
        pairs.collect()
    }
}

#[test]
fn updates_deletes_and_both_keys_of_a_key_change_supersede() {
    let mut trial = Trial::new(&[0], &[0], false, &[[1, 0], [2, 0], [3, 0]]);
    trial.hold(&[[4, 0], [5, 0]]);
    trial.update([1, 0], [1, 9], false);
    trial.observe(Operation::Delete { before: [2, 0] });
    trial.update([3, 0], [4, 7], false);
    assert_eq!([trial.sent(), trial.sent()], [vec![], vec![[5, 0]]]);
}

#[test]
fn changes_that_get_no_record_leave_the_newest_rows_also_through_a_key_shift() {
    let mut trial = Trial::new(&[0], &[0], true, &[[1, 10], [2, 20], [3, 30]]);
    trial.update([1, 10], [2, 10], false);
    trial.update([2, 20], [9, 20], true);
    trial.update([3, 30], [3, 31], false);
    assert_eq!(trial.sent(), [[2, 10], [3, 31]]);
}

#[test]
fn rows_that_share_a_record_key_do_not_supersede_each_other() {
    let mut keyed = Trial::new(&[0], &[1], false, &[[1, 7], [2, 7]]);
    keyed.observe(Operation::Delete { before: [1, 7] });
    assert_eq!(keyed.sent(), [[2, 7]]);

    let mut keyless = Trial::new(&[], &[], false, &[[1, 7], [1, 7], [1, 8]]);
    keyless.observe(Operation::Delete { before: [1, 7] });
    assert_eq!(keyless.sent(), [[1, 7], [1, 8]]);
}

#[test]
fn memory_stays_bounded_while_many_reads_wait_and_their_rows_keep_changing() {
    for keeps in [false, true] {
        let mut trial = Trial::new(&[0], &[0], keeps, &[]);
        trial.text = vec![b'y'; 4000];
        let mut expected = BTreeMap::new();
        for read in 0..10 {
            let pairs = Vec::from_iter((0..100).map(|at| [read * 100 + at, 0]));
            expected.extend(pairs.iter().map(|&[key, value]| (key, value)));
            trial.hold(&pairs);
            // Some are of rows that are read later, and leave those alone.
            for value in 1..200 {
                let key = (read * 200 + value) * 7919 % 1000;
                if key % 3 == 0 {
                    trial.observe(Operation::Delete { before: [key, 0] });
                    expected.remove(&key);
                } else if key % 3 == 1 {
                    trial.update([key, 0], [key, value], false);
                    if expected.remove(&key).is_some() && keeps {
                        expected.insert(key, value);
                    }
                }
                assert!(trial.held.change_bytes <= CHANGE_BYTES);
                assert!(trial.held.store.bytes_in_memory <= MEMORY_BYTES);
            }
        }
        assert!(trial.held.store.bytes > 3 * MEMORY_BYTES);
        let sent = Vec::from_iter((0..11).flat_map(|_| trial.sent()));
        assert_eq!(sent, Vec::from_iter(expected.into_iter().map(Pair::from)));
        assert_eq!((trial.held.store.bytes, trial.held.change_bytes), (0, 0));
    }
}

#[test]
fn without_a_file_the_reading_stops_at_what_memory_may_hold() {
    let mut trial = Trial::new(&[0], &[0], false, &[]);
    (trial.held.store.cannot_spill, trial.text) = (true, vec![0; 1 << 20]);
    while trial.held.has_room() {
        trial.hold(&[[1, 0]]);
    }
    assert_eq!(trial.held.store.bytes >> 20, 8);
}
