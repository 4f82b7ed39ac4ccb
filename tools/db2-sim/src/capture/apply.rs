//! Turns log records into CD rows, as each table's registration asks.

use super::{Change, Log, Record, signal, trace};
use crate::catalog::{Column, Table};
use crate::engine::Transaction;
use crate::error::{Result, SqlError, fail};
use crate::row;
use crate::sql::ast::Name;
use crate::types::cast::{self, Mode};
use crate::types::{Row, Type, Value};

/// Where a CD column gets its value. Numbers are positions in the source table.
#[derive(Clone, Copy)]
enum Origin {
    CommitSequence,
    IntentSequence,
    Operation,
    After(usize),
    Before(usize),
    /// 'U' if the LOB has changed.
    LobFlag(usize),
    Nowhere,
}

/// An active registration.
struct Target {
    cd_table: std::sync::Arc<Table>,
    insert_sql: String,
    origins: Vec<Origin>,
    splits_updates: bool,
    changed_only: bool,
    newest_commit: Option<u128>,
}

/// One CD row.
struct Image<'a> {
    operation: &'static str,
    intent: u128,
    values: &'a Row,
    before: Option<&'a Row>,
}

pub fn apply(transaction: &mut Transaction<'_>, log: &Log) -> Result<()> {
    let Some(last) = log.commits.last() else {
        return Ok(());
    };
    let uow_sql = transaction
        .catalog
        .table(&Name::new("ASNCDC", "IBMSNAP_UOW"))?
        .insert_sql();
    let mut targets = find_targets(transaction, log)?;
    for commit in &log.commits {
        let sequence = transaction.state.capture.position(commit.sequence);
        let mut captured = false;
        for record in &commit.records {
            let source = &log.tables[record.table];
            if source.is_capture_control() {
                note_newest_commits(transaction, log, &targets)?;
                signal::receive(transaction, source, &record.change, &sequence)?;
                targets = find_targets(transaction, log)?;
            } else if let Some(target) = &mut targets[record.table] {
                match target.write(transaction, source, record, &sequence) {
                    Ok(false) => {}
                    Ok(true) => (captured, target.newest_commit) = (true, Some(commit.sequence)),
                    Err(cause) => targets[record.table] = stop(transaction, source, &cause)?,
                }
            }
        }
        if captured && !commit.continues {
            let id = hex::encode(&commit.sequence.to_be_bytes()[6..]);
            transaction.write(
                &uow_sql,
                &row![
                    id,
                    sequence,
                    commit.time.as_str(),
                    commit.author.token.as_str(),
                    commit.author.id.as_str(),
                    commit.author.rejection.as_str(),
                    " ".repeat(18)
                ],
            )?;
        }
    }
    note_newest_commits(transaction, log, &targets)?;
    if last.continues {
        return Ok(());
    }
    advance(transaction, last.sequence, &last.time)
}

/// Declares all CD tables complete up to `sequence`.
pub fn advance(transaction: &mut Transaction<'_>, sequence: u128, time: &str) -> Result<()> {
    let values = row![transaction.state.capture.position(sequence), time];
    transaction.run("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHPOINT = ?, SYNCHTIME = ? WHERE GLOBAL_RECORD = 'Y'", &values)?;
    let restart = "UPDATE ASNCDC.IBMSNAP_RESTART SET MAX_COMMITSEQ = ?, MAX_COMMIT_TIME = ?, MIN_INFLIGHTSEQ = ?, CURR_COMMIT_TIME = ?";
    transaction
        .run(restart, &[values.clone(), values].concat())
        .map(drop)
}

fn note_newest_commits(
    transaction: &mut Transaction<'_>,
    log: &Log,
    targets: &[Option<Target>],
) -> Result<()> {
    if transaction.state.capture.cd_new_synchpoint_stands_still {
        return Ok(());
    }
    for (source, target) in log.tables.iter().zip(targets) {
        if let Some(Target {
            newest_commit: Some(newest),
            cd_table,
            ..
        }) = target
        {
            let newest = *newest;
            let values = row![
                transaction.state.capture.position(newest),
                source.name.schema.as_str(),
                source.name.name.as_str()
            ];
            transaction.run("UPDATE ASNCDC.IBMSNAP_REGISTER SET CD_NEW_SYNCHPOINT = ? WHERE SOURCE_OWNER = ? AND SOURCE_TABLE = ?", &values)?;
            transaction.run(
                "UPDATE ASNCDC.IBMSNAP_REGISTER SET CD_NEW_SYNCHPOINT = ?
                 WHERE PHYS_CHANGE_OWNER = ? AND PHYS_CHANGE_TABLE = ? AND SOURCE_VIEW_QUAL > 0",
                &row![
                    values[0].clone(),
                    cd_table.name.schema.as_str(),
                    cd_table.name.name.as_str()
                ],
            )?;
        }
    }
    Ok(())
}

fn find_targets(transaction: &mut Transaction<'_>, log: &Log) -> Result<Vec<Option<Target>>> {
    log.tables
        .iter()
        .map(|source| find_target(transaction, source))
        .collect()
}

fn find_target(transaction: &mut Transaction<'_>, source: &Table) -> Result<Option<Target>> {
    let registrations = transaction.select(
        "SELECT CD_OWNER, CD_TABLE, BEFORE_IMG_PREFIX, CHG_UPD_TO_DEL_INS, CHGONLY FROM ASNCDC.IBMSNAP_REGISTER
         WHERE SOURCE_OWNER = ? AND SOURCE_TABLE = ? AND SOURCE_VIEW_QUAL = 0 AND STATE = 'A'",
        &row![source.name.schema.as_str(), source.name.name.as_str()],
    )?;
    let Some([owner, name, prefix, splits, changed_only]) =
        registrations.first().map(Vec::as_slice)
    else {
        return Ok(None);
    };
    match transaction
        .catalog
        .table(&Name::new(owner.text(), name.text()))
    {
        Ok(cd_table) => Ok(Some(Target {
            insert_sql: cd_table.insert_sql(),
            origins: cd_table
                .columns
                .iter()
                .map(|column| origin(column, source, prefix.text().trim_end()))
                .collect(),
            cd_table,
            splits_updates: splits.text() == "Y",
            changed_only: changed_only.text() == "Y",
            newest_commit: None,
        })),
        Err(cause) => stop(transaction, source, &cause),
    }
}

fn origin(column: &Column, source: &Table, prefix: &str) -> Origin {
    let before = column
        .name
        .strip_prefix(prefix)
        .and_then(|name| source.position(name).ok());
    match (column.name.as_str(), source.position(&column.name), before) {
        ("IBMSNAP_COMMITSEQ", ..) => Origin::CommitSequence,
        ("IBMSNAP_INTENTSEQ", ..) => Origin::IntentSequence,
        ("IBMSNAP_OPERATION", ..) => Origin::Operation,
        (_, Ok(at), _)
            if source.columns[at].ty.is_lob() && matches!(column.ty, Type::String(.., 1)) =>
        {
            Origin::LobFlag(at)
        }
        (_, Ok(at), _) => Origin::After(at),
        (.., Some(at)) => Origin::Before(at),
        _ => Origin::Nowhere,
    }
}

/// An error stops the registration, and the source's transaction commits all the same.
fn stop(
    transaction: &mut Transaction<'_>,
    source: &Table,
    cause: &SqlError,
) -> Result<Option<Target>> {
    transaction.run(
        "UPDATE ASNCDC.IBMSNAP_REGISTER SET STATE = 'S', STATE_INFO = 'ASN0552E' WHERE SOURCE_OWNER = ? AND SOURCE_TABLE = ?",
        &row![source.name.schema.as_str(), source.name.name.as_str()],
    )?;
    trace(
        transaction,
        "ERROR",
        &format!(
            "ASN0552E The registration of {} is stopped: {cause}",
            source.name
        ),
    )?;
    Ok(None)
}

impl Target {
    /// Returns whether the change left any row.
    fn write(
        &self,
        transaction: &Transaction<'_>,
        source: &Table,
        record: &Record,
        sequence: &Value,
    ) -> Result<bool> {
        let write = |operation, step: u128, values, before| {
            self.write_image(
                transaction,
                source,
                sequence,
                &Image {
                    operation,
                    intent: record.intent + step,
                    values,
                    before,
                },
            )
        };
        match &record.change {
            Change::Insert(row) => write("I", 0, row, None)?,
            Change::Delete(row) => write("D", 0, row, Some(row))?,
            Change::Image(row) => write("U", 0, row, None)?,
            Change::Update(before, after) => {
                let differs = |origin: &Origin| matches!(*origin, Origin::After(at) | Origin::LobFlag(at) if before[at] != after[at]);
                if self.changed_only && !self.origins.iter().any(differs) {
                    return Ok(false);
                }
                if self.splits_updates {
                    write("D", 0, before, Some(before))?;
                    write("I", 1, after, None)?;
                } else {
                    write("U", 0, after, Some(before))?;
                }
            }
        }
        Ok(true)
    }

    fn write_image(
        &self,
        transaction: &Transaction<'_>,
        source: &Table,
        sequence: &Value,
        image: &Image<'_>,
    ) -> Result<()> {
        let mut insert = transaction.connection().prepare_cached(&self.insert_sql)?;
        let before = |at: usize| image.before.map_or(&Value::Null, |row| &row[at]);
        for (number, (&origin, column)) in
            (1..).zip(self.origins.iter().zip(&self.cd_table.columns))
        {
            let (value, ty) = match origin {
                Origin::CommitSequence => (sequence, column.ty),
                Origin::IntentSequence => {
                    (&transaction.state.capture.position(image.intent), column.ty)
                }
                Origin::Operation => (&image.operation.into(), column.ty),
                Origin::After(at) => (&image.values[at], source.columns[at].ty),
                Origin::Before(at) => (before(at), source.columns[at].ty),
                Origin::LobFlag(at) => (
                    &(image.values[at] != *before(at)).then_some("U").into(),
                    column.ty,
                ),
                Origin::Nowhere => (&Value::Null, column.ty),
            };
            if value.is_null() && !column.nullable {
                return fail(-407, "23502", &[&column.name]);
            }
            let value = if ty == column.ty {
                value
            } else {
                &cast::cast(value.clone(), ty, column.ty, Mode::Assign)?
            };
            insert.raw_bind_parameter(number, value)?;
        }
        insert.raw_execute()?;
        Ok(())
    }
}
