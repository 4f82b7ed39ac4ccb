//! SIM.LOAD: many rows for a benchmark, with many Db2 transactions in each of SQLite's.

use std::ops::Range;
use std::sync::Arc;

use crate::capture::{self, Change};
use crate::catalog::{Rule, Table};
use crate::engine::{Session, Transaction};
use crate::error::{Result, SqlError, fail};
use crate::sql::ast::Name;
use crate::types::cast::{self, Mode};
use crate::types::{Row, Value};

/// The rows that are in memory at once.
pub(super) const ROWS_PER_BATCH: usize = 10_000;

pub fn load(
    session: &mut Session<'_>,
    table: &Name,
    template: &Name,
    count: usize,
    per_transaction: usize,
) -> Result<()> {
    if per_transaction == 0 {
        return Err(SqlError::raised("rows_per_transaction must be at least 1"));
    }
    if session.has_uncommitted_changes() {
        return fail(-428, "25001", &[]);
    }
    let (planned, samples) =
        session.autonomously(|transaction| samples(transaction, table, template, 0..i64::MAX))?;
    let mut samples = samples.iter().cycle().take(count);
    let batch = ROWS_PER_BATCH.next_multiple_of(per_transaction);
    for _ in 0..count.div_ceil(batch) {
        session.autonomously(|transaction| {
            if transaction.catalog.table(table)? != planned {
                return Err(SqlError::raised("the table was altered during the load"));
            }
            insert(
                transaction,
                &planned,
                samples.by_ref().take(batch),
                per_transaction,
            )
        })?;
    }
    Ok(())
}

/// These rows of the template in the table's own types, with the columns matched by name.
pub(super) fn samples(
    transaction: &mut Transaction<'_>,
    table: &Name,
    template: &Name,
    rows: Range<i64>,
) -> Result<(Arc<Table>, Vec<Row>)> {
    let (table, template) = (
        transaction.catalog.table(table)?,
        transaction.catalog.table(template)?,
    );
    if table.view.is_some() || template.view.is_some() {
        return Err(SqlError::raised("a load needs tables, not views"));
    }
    let mut samples = Vec::new();
    for stored in transaction.read(
        &format!(
            "SELECT {} FROM t{} ORDER BY rowid LIMIT ? OFFSET ?",
            template.stored_columns(""),
            template.id
        ),
        &[(rows.end - rows.start).into(), rows.start.into()],
    )? {
        let convert = |column: &crate::catalog::Column| {
            let at = template.position(&column.name)?;
            if stored[at].is_null() && !column.nullable {
                return fail(-407, "23502", &[&column.name]);
            }
            cast::cast(
                stored[at].clone(),
                template.columns[at].ty,
                column.ty,
                Mode::Assign,
            )
        };
        samples.push(table.columns.iter().map(convert).collect::<Result<Row>>()?);
    }
    if samples.is_empty() {
        return Err(SqlError::raised("the template table has no rows"));
    }
    Ok((table, samples))
}

/// The position of the primary key's column, and its highest value or 0.
pub(super) fn highest_key(transaction: &Transaction<'_>, table: &Table) -> Result<(usize, i64)> {
    let Some(&[(key, _)]) = table
        .primary_key()
        .map(|index| &index.keys[..])
        .filter(|keys| table.columns[keys[0].0].ty.is_integer())
    else {
        return Err(SqlError::raised(
            "the table needs a primary key of one integer column",
        ));
    };
    let column = &table.columns[key];
    let highest = transaction
        .read(
            &format!("SELECT max({}) FROM t{}", column.collated(), table.id),
            &[],
        )?
        .concat()[0]
        .int();
    Ok((key, highest))
}

fn insert<'r>(
    transaction: &mut Transaction<'_>,
    table: &Arc<Table>,
    samples: impl Iterator<Item = &'r Row>,
    per_transaction: usize,
) -> Result<()> {
    let (key, highest) = highest_key(transaction, table)?;
    let column = &table.columns[key];
    let sql = table.insert_sql();
    let mut samples = (1..).zip(samples).peekable();
    while samples.peek().is_some() {
        let mut left = per_transaction;
        while left > 0 && samples.peek().is_some() {
            transaction.interrupt.check()?;
            if left < per_transaction {
                capture::spill(transaction)?;
            }
            let mut rows = Vec::new();
            for (step, sample) in samples.by_ref().take(left.min(ROWS_PER_BATCH)) {
                let next = highest
                    .checked_add(step)
                    .ok_or_else(crate::types::number::overflow)?;
                let mut row = sample.clone();
                row[key] = cast::cast(Value::Int(next), column.ty, column.ty, Mode::Assign)?;
                transaction.write(&sql, &row)?;
                rows.push(row);
            }
            for index in table
                .indexes
                .iter()
                .filter(|index| index.rule == Rule::Unique)
            {
                transaction.check_unique(table, index, rows.iter())?;
            }
            left -= transaction.record(table, rows.into_iter().map(Change::Insert));
        }
        capture::seal(transaction);
    }
    Ok(())
}
