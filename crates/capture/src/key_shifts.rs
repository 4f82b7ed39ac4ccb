//! Statements that shift or swap keys.
//!
//! Db2 checks uniqueness at the end of a statement, so `SET ID = ID + 1` logs "row 1 takes key 2"
//! and only then "the old row 2 leaves key 2". That departure is about the older row and must not
//! delete the newer. To tell the two apart, this follows the image of each key that a key change in
//! the current transaction has taken.

use db2stream_model::{Lsn, Operation, Result, Row};
use xxhash_rust::xxh3::Xxh3Default;

use crate::spill_map::SpillMap;

/// The columns that identify a row of one table, and those that make up its image.
#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub slot: usize,
    pub key: &'a [usize],
    pub image: &'a [usize],
}

#[derive(Default)]
pub(crate) struct KeyShifts {
    commit: Option<Lsn>,
    /// A digest of table and key, to a digest of the row that holds the key.
    taken: SpillMap,
}

impl KeyShifts {
    /// Returns the operation as it must go out: `None` for a delete of a row whose key another
    /// holds. `key_exists` asks the source table, which decides when both rows have one image.
    #[inline]
    pub(crate) fn resolve<'a>(
        &mut self,
        commit: Lsn,
        shape: Shape<'_>,
        operation: Operation<Row<'a>>,
        key_exists: impl FnOnce(Row<'a>) -> Result<bool>,
    ) -> Result<Option<Operation<Row<'a>>>> {
        if self.commit.replace(commit) != Some(commit) && !self.taken.is_empty() {
            self.taken = SpillMap::default();
        }
        Ok(Some(match operation {
            Operation::Update {
                before: Some(before),
                after,
                ..
            } if !before.agrees(after, shape.key) => {
                let old_key_taken = self.leaves_taken_key(shape, before, key_exists)?;
                self.taken.insert(
                    shape.digest(after, shape.key),
                    shape.digest(after, shape.image),
                )?;
                Operation::Update {
                    before: Some(before),
                    after,
                    old_key_taken,
                }
            }
            Operation::Update { after, .. } if !self.taken.is_empty() => {
                let key = shape.digest(after, shape.key);
                if self.taken.remove(key)?.is_some() {
                    self.taken.insert(key, shape.digest(after, shape.image))?;
                }
                operation
            }
            Operation::Delete { before } if self.leaves_taken_key(shape, before, key_exists)? => {
                return Ok(None);
            }
            _ => operation,
        }))
    }

    /// Whether another row holds the key that `row` leaves. Either way the key then has at most one
    /// holder, so it need not be followed any further.
    fn leaves_taken_key<'a>(
        &mut self,
        shape: Shape<'_>,
        row: Row<'a>,
        key_exists: impl FnOnce(Row<'a>) -> Result<bool>,
    ) -> Result<bool> {
        if self.taken.is_empty() {
            return Ok(false);
        }
        match self.taken.remove(shape.digest(row, shape.key))? {
            None => Ok(false),
            Some(image) if image != shape.digest(row, shape.image) => Ok(true),
            Some(_) => key_exists(row),
        }
    }
}

impl Shape<'_> {
    fn digest(self, row: Row<'_>, columns: &[usize]) -> u128 {
        let mut hasher = Xxh3Default::new();
        hasher.update(&self.slot.to_le_bytes());
        for &column in columns {
            let cell = row.raw(column);
            hasher.update(&cell.len().to_le_bytes());
            hasher.update(cell);
        }
        hasher.digest128()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use db2stream_model::{Rows, Value};

    use super::*;

    const SHAPE: Shape<'static> = Shape {
        slot: 0,
        key: &[0],
        image: &[0, 1],
    };
    type Table = BTreeMap<i64, i64>;
    /// A row before and after; a delete has no after.
    type Logged = ((i64, i64), Option<(i64, i64)>);

    /// Applies one transaction's log to `topic` by key, as a consumer would. Returns the look-ups.
    fn apply(log: &[Logged], topic: &mut Table, source: &Table) -> usize {
        let (mut shifts, mut look_ups) = (KeyShifts::default(), 0);
        for &(before, after) in log {
            let mut rows = Rows::default();
            for (key, value) in std::iter::once(before).chain(after) {
                rows.push_values([Value::Integer(key), Value::Integer(value)]);
            }
            let operation = match after {
                Some(_) => Operation::Update {
                    before: Some(rows.row(0)),
                    after: rows.row(1),
                    old_key_taken: false,
                },
                None => Operation::Delete {
                    before: rows.row(0),
                },
            };
            let exists = |_| {
                look_ups += 1;
                Ok(source.contains_key(&before.0))
            };
            let resolved = shifts
                .resolve(Lsn::new(1), SHAPE, operation, exists)
                .unwrap();
            if !matches!(
                resolved,
                None | Some(Operation::Update {
                    old_key_taken: true,
                    ..
                })
            ) {
                topic.remove(&before.0);
            }
            topic.extend(after);
        }
        look_ups
    }

    #[test]
    fn a_shift_of_distinct_rows_needs_no_look_up() {
        let mut topic = Table::from([(1, 10), (2, 20)]);
        let source = Table::from([(2, 10), (3, 20)]);
        assert_eq!(
            apply(
                &[((1, 10), Some((2, 10))), ((2, 20), Some((3, 20)))],
                &mut topic,
                &source
            ),
            0
        );
        assert_eq!(topic, source);
    }

    #[test]
    fn the_source_tells_one_row_moved_twice_from_two_equal_rows_shifted() {
        let log = [((1, 7), Some((2, 7))), ((2, 7), Some((3, 7)))];
        for (mut topic, source) in [
            (Table::from([(1, 7)]), Table::from([(3, 7)])),
            (Table::from([(1, 7), (2, 7)]), Table::from([(2, 7), (3, 7)])),
        ] {
            assert_eq!(apply(&log, &mut topic, &source), 1);
            assert_eq!(topic, source);
        }
    }

    #[test]
    fn any_run_of_statements_leaves_the_topic_equal_to_the_table() {
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            // Few keys and fewer values, so that collisions and equal images are the rule.
            let mut source: Table = (0..5)
                .map(|_| (random.i64(0..6), random.i64(0..2)))
                .collect();
            let mut topic = source.clone();
            let mut log = Vec::new();
            for _ in 0..random.usize(1..5) {
                let mut rows: Vec<(i64, i64)> = source
                    .clone()
                    .into_iter()
                    .filter(|_| random.u8(..4) > 0)
                    .collect();
                random.shuffle(&mut rows);
                source.retain(|key, value| !rows.contains(&(*key, *value)));
                let mut free: Vec<i64> = (0..6).filter(|key| !source.contains_key(key)).collect();
                random.shuffle(&mut free);
                for (before, key) in rows.into_iter().zip(free) {
                    let after = (random.u8(..5) > 0).then(|| (key, random.i64(0..2)));
                    source.extend(after);
                    log.push((before, after));
                }
            }
            apply(&log, &mut topic, &source);
            assert_eq!(topic, source, "seed {seed}: {log:?}");
        }
    }
}
