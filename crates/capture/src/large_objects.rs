//! Large objects for which a CD table holds only a change flag.

use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Operation, Result, Row, Rows, Value};

/// Fills in the `flagged` columns. New values come from the source table by key, so they may be
/// newer than the change; old values, and those of a row that is gone, are unavailable.
pub(crate) fn complete<'r>(
    connection: &mut Connection,
    source: &SourceTable,
    flagged: &[usize],
    operation: Operation<Row<'_>>,
    completed: &'r mut Rows,
) -> Result<Operation<Row<'r>>> {
    let key = &source.table.key;
    let current = match operation {
        Operation::Create { after } | Operation::Update { after, .. }
            if can_look_up(key, after) =>
        {
            source.look_up(connection, key, after, flagged)?
        }
        _ => Rows::default(),
    };
    *completed = Rows::default();
    let mut fill = |row: Row<'_>, objects: Option<Row<'_>>| {
        completed.push_values(
            row.values()
                .enumerate()
                .map(|(column, value)| match objects {
                    _ if !flagged.contains(&column) => value,
                    Some(objects) => objects.get(column),
                    None => Value::Unavailable,
                }),
        )
    };
    let objects = current.iter().next();
    let filled = match operation {
        Operation::Update {
            before,
            after,
            old_key_taken,
        } => Operation::Update {
            before: before.map(|row| fill(row, None)),
            after: fill(after, objects),
            old_key_taken,
        },
        other => other.map(|row| fill(row, objects)),
    };
    Ok(filled.map(|index| completed.row(index)))
}

fn can_look_up(key: &[usize], row: Row<'_>) -> bool {
    !key.is_empty() && key.iter().all(|&column| row.get(column) != Value::Absent)
}
