//! The reselect post processor: which values of a change it wants from the table, and what happens
//! when they cannot be had.

use std::collections::{BTreeMap, BTreeSet};

use db2stream_config::ReselectRule;
use db2stream_db2::SourceTable;
use db2stream_model::{Error, Lsn, Result, Value};

use crate::catalog::CapturedTables;

/// The columns whose logged value gives way to the table's, and the rule if the processor has a
/// say in this change. `value_of` gives `Unavailable` for a column that is looked up anyway.
pub(super) fn wanted<'a>(
    source: &SourceTable,
    value_of: impl Fn(usize) -> Value<'a>,
) -> (Vec<usize>, Option<ReselectRule>) {
    let (mut columns, mut joint) = (Vec::new(), None::<ReselectRule>);
    for column in &source.reselected {
        let (rule, is_added) = match value_of(column.index) {
            Value::Null => (column.if_null, true),
            Value::Absent => (column.if_null.or(column.if_unavailable), true),
            Value::Unavailable => (column.if_unavailable, false),
            _ => continue,
        };
        if let Some(rule) = rule {
            columns.extend(is_added.then_some(column.index));
            joint = Some(rule.and(joint.unwrap_or_default()));
        }
    }
    if !source.reselected.is_empty() {
        let id = &source.table.id;
        match joint {
            None => tracing::debug!("A change of {id} has no column to reselect."),
            Some(_) => tracing::debug!("A change of {id} has columns to reselect."),
        }
    }
    (columns, joint)
}

/// The columns that other rows may want, and that cost little to fetch along.
pub(super) fn likely(source: &SourceTable) -> impl Iterator<Item = usize> {
    let for_nulls = source.reselected.iter().filter(|it| it.if_null.is_some());
    for_nulls.map(|it| it.index).filter(|&index| {
        let column = &source.table.columns[index];
        column.nullable && !column.data_type.is_large_object()
    })
}

/// The look-ups of a window that gave no row.
#[derive(Default)]
pub(super) struct Misses {
    /// By slot, how many changes and the first one's commit.
    gone: BTreeMap<usize, (u64, Lsn)>,
    /// The slots whose table could not be read, and is not asked again in this window.
    pub(super) unreadable: BTreeSet<usize>,
}

impl Misses {
    /// The key's values are in no message, since a column list may hide them.
    pub(super) fn row_is_gone(
        &mut self,
        (slot, source): (usize, &SourceTable),
        commit: Lsn,
        rule: ReselectRule,
    ) -> Result<()> {
        if !rule.must_find {
            self.gone.entry(slot).or_insert((0, commit)).0 += 1;
            return Ok(());
        }
        let id = &source.table.id;
        Err(Error::permanent(
            format!(
                "cannot reselect columns of {id} for a change of commit {commit}: no row is found by its key"
            ),
            "Set the post processor's reselect.error.handling.mode to warn, to send the change as it was captured.",
        )
        .of_table(id))
    }

    pub(super) fn table_is_unreadable(&mut self, slot: usize, error: &Error) {
        self.unreadable.insert(slot);
        tracing::warn!("Changes go out without reselected values: {error}");
    }

    pub(super) fn report(&mut self, tables: &CapturedTables) {
        for (slot, (count, commit)) in std::mem::take(&mut self.gone) {
            tracing::warn!(
                "From commit {commit} on, {count} changes of {} went out without reselected values, because no row \
                 is found by their keys.",
                tables.entries()[slot].id()
            );
        }
    }
}
