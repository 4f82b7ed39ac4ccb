//! The keys that rows have taken in the current transaction. Another row that leaves one gets no delete.
//!
//! Db2 checks uniqueness at the end of a statement, so `SET ID = ID + 1` logs "row 1 takes key 2"
//! and only then "the old row 2 leaves key 2". Where nothing makes the key in Kafka unique, a row's
//! replacement can also be inserted before the row is deleted. To tell the older row from the newer,
//! this keeps the image of the row that was last sent under each such key.

use db2stream_db2::replication::Reach;
use db2stream_model::{Lsn, Operation, Result, Row, Value};
use xxhash_rust::xxh3::xxh3_128;

use super::kafka_keys::KafkaKey;
use super::spill_map::SpillMap;

/// In the lowest bit of an image's digest: the key may have another row when one with that image leaves.
const IN_DOUBT: u128 = 1;

#[derive(Default)]
pub(super) struct TakenKeys {
    commit: Option<Lsn>,
    /// A digest of table, target and key, to a digest of the image.
    images: SpillMap,
    buffer: Vec<u8>,
}

impl TakenKeys {
    /// Returns whether another row holds the key that the operation leaves. `look_up` asks the source
    /// table whether the key has a row now, which decides when the log cannot.
    #[inline]
    pub(super) fn resolve<'a>(
        &mut self,
        commit: Lsn,
        key: &mut KafkaKey,
        (operation, reach): (Operation<Row<'a>>, Reach),
        look_up: impl FnOnce(&KafkaKey, Row<'a>) -> Result<bool>,
    ) -> Result<bool> {
        if self.commit.replace(commit) != Some(commit) && !self.images.is_empty() {
            self.images = SpillMap::default();
        }
        let (before, after) = match operation {
            Operation::Read { after, .. } | Operation::Create { after } => (None, Some(after)),
            Operation::Update { before, after, .. } => (before.or(Some(after)), Some(after)),
            Operation::Delete { before } => (Some(before), None),
        };
        let may_move =
            (before.zip(after)).is_some_and(|(old, new)| old.differs(new, &key.encoder.columns));
        if !may_move && !key.is_shared && self.images.is_empty() {
            return Ok(false);
        }
        self.follow(key, (before, after), reach, look_up)
    }

    #[inline(never)]
    fn follow<'a>(
        &mut self,
        key: &mut KafkaKey,
        (before, after): (Option<Row<'a>>, Option<Row<'a>>),
        reach: Reach,
        look_up: impl FnOnce(&KafkaKey, Row<'a>) -> Result<bool>,
    ) -> Result<bool> {
        let new = after.map(|row| self.key_digest(key, row));
        let old = before.map(|row| {
            // A column without a before image is taken as unchanged.
            let is_absent = |&column: &usize| row.get(column) == Value::Absent;
            let unchanged = new.filter(|_| key.encoder.columns.iter().any(is_absent));
            unchanged.unwrap_or_else(|| self.key_digest(key, row))
        });
        let is_same_row = before
            .zip(after)
            .map(|(old, new)| old.agrees(new, &key.unique_key));
        let left = old.zip(before).filter(|_| reach.before.contains(key.id.1));
        let entered = new.zip(after).filter(|_| reach.after.contains(key.id.1));
        let stayed = left.filter(|_| old == new && entered.is_some());
        let is_held = match left.filter(|_| stayed.is_none()) {
            Some((old, row)) => self.leave(key, old, row, look_up)?,
            None => false,
        };
        let Some((new, row)) = entered else {
            return Ok(is_held);
        };
        let last = self.images.remove(new)?;
        // A delete and an insert that are neighbours come as an update.
        let takes = match key.is_shared {
            true => stayed.is_none() || is_same_row == Some(false),
            false => old.is_some_and(|old| old != new),
        };
        if takes || last.is_some() {
            let is_identified = match is_same_row {
                None => !key.unique_key.is_empty() || key.has_whole_image,
                Some(is_same_row) => !key.unique_key.is_empty() && is_same_row,
            };
            let is_alone = last.is_none() || last == stayed.map(|(_, old)| self.image(key, old));
            let is_sure = key.is_shared && is_identified && is_alone;
            let image = self.image(key, row) | if is_sure { 0 } else { IN_DOUBT };
            self.images.insert(new, image)?;
        }
        Ok(is_held)
    }

    fn leave<'a>(
        &mut self,
        key: &KafkaKey,
        digest: u128,
        row: Row<'a>,
        look_up: impl FnOnce(&KafkaKey, Row<'a>) -> Result<bool>,
    ) -> Result<bool> {
        let Some(last) = self.images.remove(digest)? else {
            return Ok(false);
        };
        let is_held =
            last & !IN_DOUBT != self.image(key, row) || last & IN_DOUBT != 0 && look_up(key, row)?;
        // A unique key has at most one row now, so it need not be followed any further.
        if is_held && key.is_shared {
            self.images.insert(digest, last)?;
        }
        Ok(is_held)
    }

    fn key_digest(&mut self, key: &mut KafkaKey, row: Row<'_>) -> u128 {
        self.buffer.clear();
        self.buffer.extend(key.id.0.to_le_bytes());
        self.buffer.extend(key.id.1.to_le_bytes());
        key.encoder.write(row, &mut self.buffer);
        xxh3_128(&self.buffer)
    }

    fn image(&mut self, key: &KafkaKey, row: Row<'_>) -> u128 {
        self.buffer.clear();
        for cell in key.image.iter().map(|&column| row.raw(column)) {
            self.buffer.extend(cell.len().to_le_bytes());
            self.buffer.extend(cell);
        }
        xxh3_128(&self.buffer) & !IN_DOUBT
    }
}

#[cfg(test)]
mod tests;
