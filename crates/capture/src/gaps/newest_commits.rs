//! The newest commit that CD tables hold up to a given one, asked of many tables at once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, ChangeTable};
use db2stream_model::{Lsn, Result};

type Question<'t> = (usize, &'t ChangeTable, Lsn);

#[derive(Default)]
pub struct NewestCommits {
    /// By slot: the commit that was asked about, and the answer.
    answers: HashMap<usize, (Lsn, Option<Lsn>)>,
    /// These keep their places in their statements, whichever are asked, so that Db2 compiles each once.
    tables: Vec<(usize, Arc<ChangeTable>)>,
}

impl NewestCommits {
    pub(crate) fn among(tables: Vec<(usize, Arc<ChangeTable>)>) -> Self {
        Self {
            tables,
            ..Self::default()
        }
    }

    pub(crate) fn without_answers(&self) -> Self {
        Self::among(self.tables.clone())
    }

    /// No statement names these slots' tables any more, unless they are asked.
    pub(crate) fn leave_out(&mut self, is_left_out: impl Fn(usize) -> bool) {
        self.tables.retain(|it| !is_left_out(it.0));
    }

    /// A table that is left without an answer is asked alone later, so that its error names it.
    pub(crate) fn fetch<'t>(
        &mut self,
        connection: &mut Connection,
        asked: impl Iterator<Item = Question<'t>>,
        bound: Bound,
    ) -> Result<()> {
        let open = asked.filter(|it| self.get(it.0, it.2).is_none());
        let mut open = BTreeMap::from_iter(open.map(|it| (it.0, it)));
        let mut ask = |lot: &[Question<'_>], is_asked: &dyn Fn(usize) -> bool| {
            let questions = Vec::from_iter(lot.iter().map(|&(_, table, commit)| (table, commit)));
            let answers = match ChangeTable::newest_of_each(connection, &questions, bound) {
                Err(error) if error.is_permanent() => Vec::new(),
                answers => answers?,
            };
            let answers = lot.iter().zip(answers).filter(|(it, _)| is_asked(it.0));
            (self.answers).extend(answers.map(|(it, answer)| (it.0, (it.2, answer))));
            Ok(())
        };
        for lot in self.tables.chunks(ChangeTable::MOST_AT_ONCE) {
            if lot.iter().filter(|it| open.contains_key(&it.0)).count() > 1 {
                let commit = |slot| open.get(slot).map_or(Lsn::ZERO, |it| it.2);
                let questions = lot.iter().map(|(slot, it)| (*slot, &**it, commit(slot)));
                ask(&Vec::from_iter(questions), &|slot| open.contains_key(&slot))?;
                lot.iter().for_each(|it| _ = open.remove(&it.0));
            }
        }
        let others = Vec::from_iter(open.into_values());
        let lots = others.chunks(ChangeTable::MOST_AT_ONCE);
        (lots.filter(|lot| lot.len() > 1)).try_for_each(|lot| ask(lot, &|_| true))
    }

    pub(crate) fn fetch_one(
        &mut self,
        connection: &mut Connection,
        (slot, table, commit): (usize, &ChangeTable, Lsn),
        bound: Bound,
    ) -> Result<()> {
        if self.get(slot, commit).is_none() {
            let newest = table.newest_up_to(connection, commit, bound)?;
            self.answers.insert(slot, (commit, newest));
        }
        Ok(())
    }

    /// Without the answers of tables that have been read since.
    pub(crate) fn without(mut self, slots: &[usize]) -> Self {
        for slot in slots {
            self.answers.remove(slot);
        }
        self
    }

    /// An answer also holds for every commit between itself and the one that was asked about.
    pub(crate) fn get(&self, slot: usize, commit: Lsn) -> Option<Option<Lsn>> {
        let &(asked, newest) = self.answers.get(&slot)?;
        (commit <= asked && newest <= Some(commit)).then_some(newest)
    }
}
