//! The newest commit that CD tables hold up to a given one, asked of many tables at once.

use std::collections::HashMap;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, ChangeTable};
use db2stream_model::{Lsn, Result};

/// By slot: the commit that was asked about, and the answer.
#[derive(Default)]
pub struct NewestCommits(HashMap<usize, (Lsn, Option<Lsn>)>);

impl NewestCommits {
    /// A table that is left without an answer is asked alone later, so that its error names it.
    pub(crate) fn fetch<'t>(
        &mut self,
        connection: &mut Connection,
        asked: impl Iterator<Item = (usize, &'t ChangeTable, Lsn)>,
        bound: Bound,
    ) -> Result<()> {
        let asked = Vec::from_iter(asked.filter(|it| self.get(it.0, it.2).is_none()));
        let lots = asked.chunks(ChangeTable::MOST_AT_ONCE);
        for lot in lots.filter(|lot| lot.len() > 1) {
            let questions = Vec::from_iter(lot.iter().map(|&(_, table, commit)| (table, commit)));
            match ChangeTable::newest_of_each(connection, &questions, bound) {
                Ok(answers) => (self.0)
                    .extend((lot.iter().zip(answers)).map(|(it, answer)| (it.0, (it.2, answer)))),
                Err(error) if error.is_permanent() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(crate) fn fetch_one(
        &mut self,
        connection: &mut Connection,
        (slot, table, commit): (usize, &ChangeTable, Lsn),
        bound: Bound,
    ) -> Result<()> {
        if self.get(slot, commit).is_none() {
            let newest = table.newest_up_to(connection, commit, bound)?;
            self.0.insert(slot, (commit, newest));
        }
        Ok(())
    }

    /// Without the answers of tables that have been read since.
    pub(crate) fn without(mut self, slots: &[usize]) -> Self {
        for slot in slots {
            self.0.remove(slot);
        }
        self
    }

    /// An answer also holds for every commit between itself and the one that was asked about.
    pub(crate) fn get(&self, slot: usize, commit: Lsn) -> Option<Option<Lsn>> {
        let &(asked, newest) = self.0.get(&slot)?;
        (commit <= asked && newest <= Some(commit)).then_some(newest)
    }
}
