//! A map of digests that moves to a temporary file when it outgrows its share of memory.

use std::collections::HashMap;

use db2stream_model::{Error, Result};
use redb::{Database, ReadOnlyTable, ReadableDatabase, TableDefinition};

const ENTRIES: TableDefinition<'_, u128, u128> = TableDefinition::new("entries");
const ENTRIES_IN_MEMORY: usize = 200_000;
const FILE_CACHE_BYTES: usize = 16 << 20;

pub(crate) struct SpillMap {
    /// Newer than the file. `None` hides an entry that the file has.
    recent: HashMap<u128, Option<u128>>,
    limit: usize,
    file: Option<Spilled>,
}

struct Spilled {
    entries: ReadOnlyTable<u128, u128>,
    database: Database,
}

impl Default for SpillMap {
    fn default() -> Self {
        Self {
            recent: HashMap::new(),
            limit: ENTRIES_IN_MEMORY,
            file: None,
        }
    }
}

impl SpillMap {
    /// May be false for a map that has spilled and was emptied since.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.file.is_none()
    }

    pub(crate) fn insert(&mut self, key: u128, value: u128) -> Result<()> {
        self.recent.insert(key, Some(value));
        self.spill_if_full().map_err(unusable)
    }

    pub(crate) fn remove(&mut self, key: u128) -> Result<Option<u128>> {
        let recent = self.recent.remove(&key);
        let Some(file) = &self.file else {
            return Ok(recent.flatten());
        };
        let spilled = file
            .entries
            .get(key)
            .map_err(|error| unusable(error.into()))?
            .map(|value| value.value());
        if spilled.is_some() {
            self.recent.insert(key, None);
            self.spill_if_full().map_err(unusable)?;
        }
        Ok(recent.unwrap_or(spilled))
    }

    fn spill_if_full(&mut self) -> Result<(), redb::Error> {
        if self.recent.len() < self.limit {
            return Ok(());
        }
        let database = match self.file.take() {
            Some(file) => file.database,
            // The file has no name, so not even a killed process leaves it behind.
            None => Database::builder()
                .set_cache_size(FILE_CACHE_BYTES)
                .create_file(tempfile::tempfile()?)?,
        };
        let mut recent: Vec<_> = self.recent.drain().collect();
        recent.sort_unstable();
        let transaction = database.begin_write()?;
        let mut entries = transaction.open_table(ENTRIES)?;
        for (key, value) in recent {
            match value {
                Some(value) => entries.insert(key, value)?,
                None => entries.remove(key)?,
            };
        }
        drop(entries);
        transaction.commit()?;
        self.file = Some(Spilled {
            entries: database.begin_read()?.open_table(ENTRIES)?,
            database,
        });
        Ok(())
    }
}

fn unusable(error: redb::Error) -> Error {
    Error::transient(
        format!("cannot keep the key changes of a large transaction in a temporary file: {error}"),
        "Point TMPDIR at a writable folder with about 100 bytes of room per changed key.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_plain_map_does_while_memory_stays_bounded() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut map = SpillMap {
            limit: 64,
            ..SpillMap::default()
        };
        let mut plain = HashMap::new();
        for value in 0..2000 {
            let key = random.u128(0..300);
            if random.bool() {
                map.insert(key, value).unwrap();
                plain.insert(key, value);
            } else {
                assert_eq!(map.remove(key).unwrap(), plain.remove(&key));
            }
            assert!(map.recent.len() < 64);
        }
        assert!(map.file.is_some());
    }
}
