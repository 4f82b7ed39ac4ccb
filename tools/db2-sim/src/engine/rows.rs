//! Writes rows, checks the constraints, and logs the changes for Capture.

use std::sync::Arc;

use super::Transaction;
use crate::capture::Change;
use crate::catalog::{Index, Rule, Table};
use crate::compile::NEXT_IDENTITY;
use crate::error::{Result, error, fail};
use crate::types::cast::{self, Mode};
use crate::types::{Row, Type, Value};

impl Transaction<'_> {
    pub fn insert(&mut self, table: &Arc<Table>, mut rows: Vec<Row>) -> Result<usize> {
        let sql = table.insert_sql();
        for row in &mut rows {
            self.complete(table, row)?;
            self.write(&sql, row)?;
        }
        for index in &table.indexes {
            self.check_unique(table, index, rows.iter())?;
        }
        Ok(self.record(table, rows.into_iter().map(Change::Insert)))
    }

    /// Each of `found` is a rowid, the old row, and the values for the `assigned` columns.
    pub fn update(
        &mut self,
        table: &Arc<Table>,
        assigned: &[usize],
        found: Vec<Row>,
    ) -> Result<usize> {
        let generated = Vec::from_iter((0..table.columns.len()).filter(|at| {
            let column = &table.columns[*at];
            (column.stamp.is_some() || column.generation.is_some()) && !assigned.contains(at)
        }));
        let written = [assigned, &generated].concat();
        let columns: Vec<_> = written
            .iter()
            .map(|&at| format!("c{} = ?", table.columns[at].id))
            .collect();
        let sql = format!(
            "UPDATE t{} SET {} WHERE rowid = ?",
            table.id,
            columns.join(",")
        );
        let mut images = Vec::new();
        for mut before in found {
            let values = before.split_off(1 + table.columns.len());
            let rowid = before.remove(0);
            let mut after = before.clone();
            assigned
                .iter()
                .zip(values)
                .for_each(|(&at, value)| after[at] = value);
            for &at in &generated {
                after[at] = NEXT_IDENTITY;
            }
            self.complete(table, &mut after)?;
            self.write(
                &sql,
                &written
                    .iter()
                    .map(|&at| after[at].clone())
                    .chain([rowid])
                    .collect::<Row>(),
            )?;
            images.push((before, after));
        }
        for index in table
            .indexes
            .iter()
            .filter(|index| index.keys.iter().any(|(at, _)| written.contains(at)))
        {
            self.check_unique(table, index, images.iter().map(|(_, after)| after))?;
        }
        self.archive(table, images.iter().map(|(before, _)| before))?;
        Ok(self.record(
            table,
            images
                .into_iter()
                .map(|(before, after)| Change::Update(before, after)),
        ))
    }

    /// Each of `found` is a rowid and the row.
    pub fn delete(&mut self, table: &Arc<Table>, mut found: Vec<Row>) -> Result<usize> {
        let sql = format!("DELETE FROM t{} WHERE rowid = ?", table.id);
        for row in &mut found {
            self.write(&sql, &[row.remove(0)])?;
        }
        self.archive(table, found.iter())?;
        Ok(self.record(table, found.into_iter().map(Change::Delete)))
    }

    /// Notes changes that are already written, and returns their number.
    pub fn record(
        &mut self,
        table: &Arc<Table>,
        changes: impl ExactSizeIterator<Item = Change>,
    ) -> usize {
        let count = changes.len();
        if count > 0 {
            self.written.insert(table.id);
            self.log.record(table, changes);
        }
        count
    }

    /// Generates values, and refuses a NULL where none may be and a row that no partition takes.
    fn complete(&mut self, table: &Table, row: &mut Row) -> Result<()> {
        for (column, value) in table.columns.iter().zip(row.iter_mut()) {
            if let Some(identity) = column.identity.filter(|_| *value == NEXT_IDENTITY) {
                let last = self.state.identities.get(&column.id);
                let next =
                    last.map_or(Some(identity.start), |last| last.checked_add(identity.step));
                let typed = next.and_then(|next| {
                    cast::cast(next.into(), Type::BigInt, column.ty, Mode::Assign).ok()
                });
                *value = typed.ok_or_else(|| error(-359, "23522", &[]))?;
                self.state
                    .identities
                    .extend(next.map(|next| (column.id, next)));
            }
            if let Some(stamp) = column.stamp
                && (column.generated_always() == Some(true) || *value == NEXT_IDENTITY)
            {
                *value = self.stamp(column, stamp);
            }
        }
        for (at, column) in table.columns.iter().enumerate() {
            if let Some(generation) = &column.generation {
                let sql = format!("SELECT {generation} {}", table.row_of_parameters());
                row[at] = self.evaluate(&sql, row)?.concat().swap_remove(0);
            }
            if row[at].is_null() && !column.nullable {
                return fail(
                    -407,
                    "23502",
                    &[&format!("TBSPACEID=2, TABLEID={}, COLNO={at}", table.id)],
                );
            }
        }
        self.check_partition(table, row)
    }

    /// Runs after all of a statement's rows are written, so that keys can shift through each other.
    pub fn check_unique<'r>(
        &self,
        table: &Table,
        index: &Index,
        rows: impl Iterator<Item = &'r Row>,
    ) -> Result<()> {
        if index.rule == Rule::Duplicates {
            return Ok(());
        }
        let positions = index.positions();
        let sql = format!(
            "SELECT 1 FROM t{} WHERE {} LIMIT 1 OFFSET 1",
            table.id,
            table.matching_sql(&positions)
        );
        let mut second = self.connection().prepare_cached(&sql)?;
        for row in rows.filter(|row| !index.leaves_out(row)) {
            if second.exists(rusqlite::params_from_iter(
                positions.iter().map(|&at| &row[at]),
            ))? {
                let number = table
                    .indexes
                    .iter()
                    .take_while(|other| other.id != index.id)
                    .count()
                    + 1;
                return fail(
                    -803,
                    "23505",
                    &[&number.to_string(), &table.name.to_string()],
                );
            }
        }
        Ok(())
    }

    /// Inserts a row of the simulator's own, unchecked and unlogged. Columns left out are NULL.
    pub fn append(&mut self, table: &Table, mut row: Row) -> Result<()> {
        row.resize(table.columns.len(), Value::Null);
        self.written.insert(table.id);
        self.write(&table.insert_sql(), &row).map(drop)
    }
}
