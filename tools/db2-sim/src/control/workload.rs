//! SIM.WORKLOAD: inserts, updates and deletes of rows that vary, spread over tables at random.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use fastrand::Rng;

use super::load::{self, ROWS_PER_BATCH};
use crate::capture;
use crate::catalog::Table;
use crate::engine::{Session, Transaction};
use crate::error::{Result, SqlError, fail};
use crate::sql::ast::Name;
use crate::types::cast::{self, Mode};
use crate::types::{Row, Value};

/// Updates and deletes go to so many of a table's highest keys, as they go to recent orders.
const RECENT_KEYS: i64 = 2000;

pub struct Mix {
    pub changes: usize,
    pub per_transaction: usize,
    pub tables_per_transaction: usize,
    pub update_percent: usize,
    pub delete_percent: usize,
}

struct Workload {
    mix: Mix,
    tables: Vec<Arc<Table>>,
    /// The tables that have had a change, by id.
    targets: HashMap<u32, Target>,
    /// The table whose types the samples have.
    model: Arc<Table>,
    samples: Vec<Row>,
    random: Rng,
}

struct Target {
    key: usize,
    /// Its row is never deleted, so that no key is used twice.
    highest: i64,
    find_sql: String,
    /// The transaction in which its last change was a delete.
    deleted_in: Option<u128>,
}

/// Changes the tables whose names begin with `prefix`.
pub fn run(session: &mut Session<'_>, prefix: &Name, template: &Name, mix: Mix) -> Result<()> {
    if session.has_uncommitted_changes() {
        return fail(-428, "25001", &[]);
    }
    let mut workload = session.autonomously(|it| Workload::new(it, prefix, template, mix))?;
    let (changes, per_transaction) = (workload.mix.changes, workload.mix.per_transaction);
    let batch = ROWS_PER_BATCH.next_multiple_of(per_transaction);
    for first in (0..changes).step_by(batch) {
        session.autonomously(|transaction| {
            for done in (first..changes.min(first + batch)).step_by(per_transaction) {
                workload.commit(transaction, per_transaction.min(changes - done))?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

impl Workload {
    fn new(
        transaction: &mut Transaction<'_>,
        prefix: &Name,
        template: &Name,
        mix: Mix,
    ) -> Result<Self> {
        let tables: Vec<_> = (transaction.catalog.tables.range::<Name, _>(prefix..))
            .take_while(|(name, _)| {
                name.schema == prefix.schema && name.name.starts_with(&prefix.name)
            })
            .map(|(_, table)| table.clone())
            .collect();
        if !(1..=tables.len().min(mix.per_transaction)).contains(&mix.tables_per_transaction) {
            return Err(SqlError::raised(
                "tables_per_transaction must be from 1 to the number of tables and to changes_per_transaction",
            ));
        }
        let mut random = Rng::with_seed(transaction.state.capture.last_commit as u64);
        // A small call reads a part of the template, and each such call another.
        let count = format!(
            "SELECT count(*) FROM t{}",
            transaction.catalog.table(template)?.id
        );
        let rows = transaction.read(&count, &[])?.concat()[0].int();
        let wanted = rows.min(4 * mix.changes as i64 + 1);
        let first = random.i64(0..=rows - wanted);
        let (model, samples) = load::samples(
            transaction,
            &tables[0].name,
            template,
            first..first + wanted,
        )?;
        Ok(Self {
            mix,
            tables,
            targets: HashMap::new(),
            model,
            samples,
            random,
        })
    }

    fn commit(&mut self, transaction: &mut Transaction<'_>, changes: usize) -> Result<()> {
        let width = self.mix.tables_per_transaction;
        for at in 0..width {
            let other = self.random.usize(at..self.tables.len());
            self.tables.swap(at, other);
        }
        for done in 0..changes {
            transaction.interrupt.check()?;
            if done > 0 && done % ROWS_PER_BATCH == 0 {
                capture::spill(transaction)?;
            }
            self.change(transaction, done % width)?;
        }
        capture::seal(transaction);
        Ok(())
    }

    fn change(&mut self, transaction: &mut Transaction<'_>, at: usize) -> Result<()> {
        let table = &self.tables[at];
        if !Arc::ptr_eq(table, &transaction.catalog.table(&table.name)?) {
            return Err(SqlError::raised(
                "a table is an alias, or was altered during the workload",
            ));
        }
        let target = match self.targets.entry(table.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Target::new(transaction, table, &self.model)?),
        };
        let (samples, random) = (&self.samples, &mut self.random);
        let draw = |at: usize, random: &mut Rng| samples[random.usize(..samples.len())][at].clone();
        let (columns, key) = (0..table.columns.len(), target.key);

        let commit = Some(transaction.state.capture.last_commit);
        // In a CD table, a delete and then an insert would look like one update.
        let follows_delete = target.deleted_in.take() == commit;
        let roll = random.usize(..100);
        let mut found = Vec::new();
        if follows_delete || roll < self.mix.update_percent + self.mix.delete_percent {
            let from = target.highest - random.i64(0..target.highest.clamp(1, RECENT_KEYS));
            found = transaction.read(&target.find_sql, &[from.into()])?;
        }
        let Some(old) = found.first_mut() else {
            let mut row: Row = columns.map(|at| draw(at, random)).collect();
            target.highest = target.highest.saturating_add(1);
            let ty = table.columns[key].ty;
            row[key] = cast::cast(Value::Int(target.highest), ty, ty, Mode::Assign)?;
            return transaction.insert(table, vec![row]).map(drop);
        };
        // The rowid comes before the columns.
        if roll < self.mix.delete_percent && old[1 + key].int() < target.highest {
            target.deleted_in = commit;
            return transaction.delete(table, found).map(drop);
        }
        let assigned: Vec<_> = columns.filter(|&at| at != key).collect();
        for &at in &assigned {
            let changes = at == assigned[0] || random.usize(..4) == 0;
            old.push(if changes {
                draw(at, random)
            } else {
                old[1 + at].clone()
            });
        }
        transaction.update(table, &assigned, found).map(drop)
    }
}

impl Target {
    fn new(transaction: &Transaction<'_>, table: &Table, model: &Table) -> Result<Self> {
        let types = |table: &Table| Vec::from_iter(table.columns.iter().map(|column| column.ty));
        if types(table) != types(model) {
            return Err(SqlError::raised(
                "the tables need the same types of columns",
            ));
        }
        let (key, highest) = load::highest_key(transaction, table)?;
        let column = table.columns[key].collated();
        Ok(Self {
            key,
            highest,
            find_sql: format!(
                "SELECT rowid, {} FROM t{} WHERE {column} >= ? ORDER BY {column} LIMIT 1",
                table.stored_columns(""),
                table.id
            ),
            deleted_in: None,
        })
    }
}
