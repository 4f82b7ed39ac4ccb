//! What the CD tables still hold up to the position, asked of many tables at once.

use std::collections::BTreeMap;

use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, ChangeTable};
use db2stream_model::{Lsn, Result};

/// Answers that were fetched ahead, by slot and the commit that was asked about.
#[derive(Default)]
pub(crate) struct Witnesses(BTreeMap<(usize, Lsn), Option<Lsn>>);

impl Witnesses {
    /// A table that is left without an answer is asked alone later, so that its error names it.
    pub(crate) fn gather(
        connection: &mut Connection,
        asked: &[(usize, &ChangeTable, Lsn)],
        bound: Bound,
    ) -> Result<Self> {
        let mut witnesses = Self::default();
        let lots = asked.chunks(ChangeTable::MOST_AT_ONCE);
        for lot in lots.filter(|lot| lot.len() > 1) {
            let questions = Vec::from_iter(lot.iter().map(|&(_, table, commit)| (table, commit)));
            match ChangeTable::newest_of_each(connection, &questions, bound) {
                Ok(answers) => {
                    let keys = lot.iter().map(|&(slot, _, commit)| (slot, commit));
                    witnesses.0.extend(keys.zip(answers));
                }
                Err(error) if error.is_permanent() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(witnesses)
    }

    pub(crate) fn newest_up_to(&self, slot: usize, commit: Lsn) -> Option<Option<Lsn>> {
        self.0.get(&(slot, commit)).copied()
    }
}
