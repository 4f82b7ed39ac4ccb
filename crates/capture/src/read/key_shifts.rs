//! Statements that shift or swap keys.
//!
//! Db2 checks uniqueness at the end of a statement, so `SET ID = ID + 1` logs "row 1 takes key 2"
//! and only then "the old row 2 leaves key 2". That departure is about the older row and must not
//! delete the newer. To tell the two apart, this follows the image of each key that a key change in
//! the current transaction has taken. Under row filters, the newer row holds the key only for the
//! targets that it is sent to; the others still have the older row, and need its delete.

use db2stream_model::{Lsn, Operation, Result, Row, Targets};
use xxhash_rust::xxh3::Xxh3Default;

use super::spill_map::SpillMap;

/// The columns that identify a row of one table, and those that make up its image.
#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub slot: usize,
    pub key: &'a [usize],
    pub image: &'a [usize],
    /// A view shows a row that changes its key and enters the view as a mere insert.
    pub is_view: bool,
}

#[derive(Default)]
pub(crate) struct KeyShifts {
    commit: Option<Lsn>,
    /// A digest of table and key, to a digest of the row that holds the key. The lowest bits of
    /// that give way to the row's targets.
    taken: SpillMap,
}

impl KeyShifts {
    /// Returns the targets for which another row holds the key that the operation leaves. `reached`
    /// are those of its new image. `look_up` asks the source table for whom a key has a row now,
    /// which decides when both rows have one image.
    #[inline]
    pub(crate) fn resolve<'a>(
        &mut self,
        commit: Lsn,
        shape: Shape<'_>,
        (operation, reached): (Operation<Row<'a>>, Targets),
        look_up: impl FnOnce(Row<'a>) -> Result<Targets>,
    ) -> Result<Targets> {
        if self.commit.replace(commit) != Some(commit) && !self.taken.is_empty() {
            self.taken = SpillMap::default();
        }
        match operation {
            Operation::Update {
                before: Some(before),
                after,
                ..
            } if !before.agrees(after, shape.key) => {
                let held = self.leave(shape, before, look_up)?;
                self.take(shape, after, reached)?;
                Ok(held)
            }
            Operation::Update { after, .. } if !self.taken.is_empty() => {
                if self.taken.remove(shape.digest(after, shape.key))?.is_some() {
                    self.take(shape, after, reached)?;
                }
                Ok(Targets::NONE)
            }
            Operation::Create { after } if shape.is_view => {
                self.take(shape, after, reached)?;
                Ok(Targets::NONE)
            }
            Operation::Delete { before } => self.leave(shape, before, look_up),
            _ => Ok(Targets::NONE),
        }
    }

    fn take(&mut self, shape: Shape<'_>, row: Row<'_>, reached: Targets) -> Result<()> {
        let holder = shape.digest(row, shape.image) << Targets::MOST | u128::from(reached.0);
        self.taken.insert(shape.digest(row, shape.key), holder)
    }

    /// For whom another row holds the key that `row` leaves. Either way the key then has at most one
    /// holder, so it need not be followed any further.
    fn leave<'a>(
        &mut self,
        shape: Shape<'_>,
        row: Row<'a>,
        look_up: impl FnOnce(Row<'a>) -> Result<Targets>,
    ) -> Result<Targets> {
        if self.taken.is_empty() {
            return Ok(Targets::NONE);
        }
        let Some(holder) = self.taken.remove(shape.digest(row, shape.key))? else {
            return Ok(Targets::NONE);
        };
        let reached = Targets(holder as u32);
        let is_twin =
            holder == shape.digest(row, shape.image) << Targets::MOST | u128::from(reached.0);
        if is_twin && !reached.is_empty() {
            return Ok(reached & look_up(row)?);
        }
        Ok(reached)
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
        is_view: false,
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
                let exists = source.contains_key(&before.0);
                Ok(if exists { Targets::ALL } else { Targets::NONE })
            };
            let held = shifts.resolve(Lsn::new(1), SHAPE, (operation, Targets::ALL), exists);
            if held.unwrap().is_empty() {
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
