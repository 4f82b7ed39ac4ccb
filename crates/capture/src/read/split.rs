//! One change as each target sees it. No I/O here.
//!
//! For a target, an update that brings a row into its filter is a create, and one that takes the row
//! out is a delete. No part shows a target values that its filter does not let through.

use db2stream_db2::replication::Reach;
use db2stream_model::{Operation, Row, Rows, Targets, Value};

/// Hands on each part with its targets, deletes first. No target is in two parts. `held` are those
/// for which another row holds the key that the operation leaves.
pub(super) fn split(
    operation: Operation<Row<'_>>,
    (reach, held): (Reach, Targets),
    key: &[usize],
    scratch: &mut Rows,
    mut take: impl FnMut(Operation<Row<'_>>, Targets),
) {
    let mut part = |operation: Operation<Row<'_>>, targets: Targets| {
        if !targets.is_empty() {
            take(operation, targets);
        }
    };
    let (before, after) = match operation {
        Operation::Update { before, after, .. } => (before, after),
        Operation::Delete { .. } => return part(operation, reach.before & !held),
        _ => return part(operation, reach.after),
    };
    let (left, stayed) = (
        reach.before & !reach.after & !held,
        reach.before & reach.after,
    );
    let (sure, unsure) = (!reach.unsure, reach.unsure);

    // Where the old image is not known to meet a filter, only its key may be shown.
    // Without the old key, a row that leaves is deleted under its present one.
    let keyed = before.filter(|before| before.has_values(key) || before.differs(after, key));
    scratch.clear();
    if !(reach.before & unsure).is_empty() || keyed.is_none() && !left.is_empty() {
        let cells = keyed.unwrap_or(after).values().enumerate();
        let shown = |(column, value)| {
            if key.contains(&column) {
                value
            } else {
                Value::Absent
            }
        };
        scratch.push_values(cells.map(shown));
    }
    let old_key = scratch.row(0);
    let changed_key = before
        .filter(|before| before.differs(after, key))
        .map(|_| old_key);

    for (before, targets) in [(keyed.unwrap_or(old_key), sure), (old_key, unsure)] {
        part(Operation::Delete { before }, left & targets);
    }
    for (before, targets) in [(before, sure), (changed_key, unsure)] {
        for (old_key_taken, holders) in [(false, !held), (true, held)] {
            let update = Operation::Update {
                before,
                after,
                old_key_taken,
            };
            part(update, stayed & targets & holders);
        }
    }
    part(Operation::Create { after }, reach.after & !reach.before);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use db2stream_format::KeyEncoder;
    use db2stream_model::Lsn;

    use super::*;
    use crate::read::kafka_keys::KafkaKey;
    use crate::read::taken_keys::TakenKeys;

    type Table = BTreeMap<i64, i64>;
    const TARGETS: usize = 3;

    /// The table's own filter takes the values from 1 on, and its targets the odd ones and those from 3 on.
    fn reached(value: i64) -> Targets {
        match value {
            0 => Targets::NONE,
            _ => !Targets(u32::from(value % 2 == 0) << 1 | u32::from(value < 3) << 2),
        }
    }

    fn seen_by(target: usize, table: &Table) -> Table {
        let mut seen = table.clone();
        seen.retain(|_, value| reached(*value).contains(target));
        seen
    }

    fn number(row: Row<'_>, column: usize) -> i64 {
        match row.get(column) {
            Value::Integer(number) => number,
            other => panic!("{other:?}"),
        }
    }

    fn apply(topic: &mut Table, target: usize, operation: Operation<Row<'_>>) {
        operation.map(|row| {
            let is_allowed =
                row.get(1) == Value::Absent || reached(number(row, 1)).contains(target);
            assert!(is_allowed, "target {target} was shown {row:?}");
        });
        if let Operation::Delete { before }
        | Operation::Update {
            before: Some(before),
            old_key_taken: false,
            ..
        } = operation
        {
            topic.remove(&number(before, 0));
        }
        if let Operation::Create { after } | Operation::Update { after, .. } = operation {
            topic.insert(number(after, 0), number(after, 1));
        }
    }

    #[test]
    fn any_run_of_statements_leaves_each_topic_equal_to_its_part_of_the_table() {
        for seed in 0..4000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut source: Table = (0..5)
                .map(|_| (random.i64(0..6), random.i64(0..5)))
                .collect();
            let mut topics: Vec<_> = (0..TARGETS)
                .map(|target| seen_by(target, &source))
                .collect();
            let mut log = Vec::new();
            for _ in 0..random.usize(1..5) {
                let mut rows = Vec::from_iter(source.clone());
                rows.retain(|_| random.u8(..4) > 0);
                random.shuffle(&mut rows);
                source.retain(|key, value| !rows.contains(&(*key, *value)));
                let mut free: Vec<i64> = (0..6).filter(|key| !source.contains_key(key)).collect();
                random.shuffle(&mut free);
                for (before, key) in rows.into_iter().zip(free) {
                    let after = (random.u8(..5) > 0).then(|| (key, random.i64(0..5)));
                    source.extend(after);
                    log.push((before, after));
                }
            }
            // On odd seeds the CD table keeps the old key and no other old value.
            let is_blind = seed % 2 == 1;
            let mut keys = Vec::from_iter((0..TARGETS).map(|target| KafkaKey {
                id: (0, target),
                targets: Targets::only(target),
                encoder: KeyEncoder::lossless(&[0]),
                is_shared: false,
                image: if is_blind { vec![0] } else { vec![0, 1] },
                unique_key: Vec::new(),
                has_whole_image: false,
            }));
            let mut taken = TakenKeys::default();
            for &(before, after) in &log {
                let mut rows = Rows::default();
                for (key, value) in std::iter::once(before).chain(after) {
                    rows.push_values([Value::Integer(key), Value::Integer(value)]);
                }
                let mut reach = Reach {
                    before: reached(before.1),
                    after: after.map_or(Targets::NONE, |after| reached(after.1)),
                    unsure: Targets::NONE,
                };
                let mut operation = Operation::Delete {
                    before: rows.row(0),
                };
                if after.is_some() {
                    operation = Operation::Update {
                        before: Some(rows.row(0)),
                        after: rows.row(1),
                        old_key_taken: false,
                    };
                    if is_blind {
                        (reach.before, reach.unsure) = (Targets::ALL, Targets::ALL);
                    }
                }
                let mut held = Targets::NONE;
                for (target, key) in keys.iter_mut().enumerate() {
                    let look_up = |_: &_, _| Ok(seen_by(target, &source).contains_key(&before.0));
                    if (taken.resolve(Lsn::new(1), key, (operation, reach), look_up)).unwrap() {
                        held = held | key.targets;
                    }
                }
                let mut served = Targets::NONE;
                let consume = |part: Operation<Row<'_>>, targets: Targets| {
                    assert!((served & targets).is_empty());
                    served = served | targets;
                    for target in (0..TARGETS).filter(|&target| targets.contains(target)) {
                        apply(&mut topics[target], target, part);
                    }
                };
                split(
                    operation,
                    (reach, held),
                    &[0],
                    &mut Rows::default(),
                    consume,
                );
            }
            for (target, topic) in topics.iter().enumerate() {
                assert_eq!(
                    *topic,
                    seen_by(target, &source),
                    "seed {seed}, target {target}: {log:?}"
                );
            }
        }
    }
}
