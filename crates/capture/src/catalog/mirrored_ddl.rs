//! DDL that the CD table must have too, or its rows would go out with wrong keys or values.

use db2stream_db2::catalog::Definitions;
use db2stream_db2::{Connection, SourceTable, qualified, quoted};
use db2stream_model::{Column, Error, Result, Table, TableId};
use db2stream_state::{ColumnDigest, RecordKey, TableRecord};

/// Fails if the table has such DDL since `record`, and its CD table has not.
pub(super) fn check(
    connection: &mut Connection,
    definitions: &Definitions,
    source: &SourceTable,
    change_table: &TableId,
    record: &TableRecord,
) -> Result<()> {
    let columns = Vec::from_iter(source.table.columns.iter().map(ColumnDigest::of));
    let key = RecordKey::of(&source.table, &source.record_key);
    let is_retyped = (record.key.as_ref()).is_some_and(|old| old.values != key.values);
    if !is_retyped && record.columns.iter().all(|old| columns.contains(old)) {
        return Ok(());
    }
    let Some(cd) = definitions.table(connection, change_table)? else {
        return Ok(());
    };
    let (id, alter) = (
        &source.table.id,
        format!("ALTER TABLE {}", qualified(&cd.id)),
    );
    if is_retyped && let Some(column) = key_column_of_another_type(source, &cd) {
        let (name, data_type) = (&column.name, column.declared_type());
        return Err(Error::permanent(
            format!("the key column {name} of {id} has another type than in its CD table, so changes would have other keys than their rows"),
            format!("Run {alter} ALTER COLUMN {} SET DATA TYPE {data_type}, and reinit Capture.", quoted(name)),
        )
        .of_table(id));
    }
    if let Some((name, former)) = swapped_column(&record.columns, &columns, &cd) {
        let (new, old) = (quoted(name), quoted(former));
        return Err(Error::permanent(
            format!("column {name} of {id} was replaced and {former} is gone, but its CD table still has both"),
            format!(
                "If {former} was renamed to {name}, run {alter} DROP COLUMN {new} and {alter} RENAME COLUMN {old} TO {new}. \
                 If it was dropped, run {alter} DROP COLUMN {old}. Then reinit Capture."
            ),
        )
        .of_table(id));
    }
    Ok(())
}

fn key_column_of_another_type<'s>(source: &'s SourceTable, cd: &Table) -> Option<&'s Column> {
    let values = |table, column| RecordKey::of(table, &[column]).values;
    source.record_key.iter().find_map(|&at| {
        let column = &source.table.columns[at];
        let in_cd = cd.columns.iter().position(|it| it.name == column.name)?;
        (values(&source.table, at) != values(cd, in_cd)).then_some(column)
    })
}

/// A new column's name, and a vanished one that follows it in the CD table. An added column would
/// come last there, so the name is that of an older one.
fn swapped_column<'c>(
    old: &[ColumnDigest],
    new: &[ColumnDigest],
    cd: &'c Table,
) -> Option<(&'c str, &'c str)> {
    let replaced = ColumnDigest::find_replaced(old, new).map(|at| new[at]);
    let mut rest = cd
        .columns
        .iter()
        .map(|it| (ColumnDigest::of(it), &*it.name));
    let (_, name) =
        rest.find(|(it, _)| Some(*it) == replaced || new.contains(it) && !old.contains(it))?;
    let (_, former) = rest.find(|(it, _)| old.contains(it) && !new.contains(it))?;
    Some((name, former))
}
