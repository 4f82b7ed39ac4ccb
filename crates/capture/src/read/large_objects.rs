//! Large objects for which a CD table holds only a change flag.

use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Operation, Result, Row, Rows, Value};

/// The source table's row for an operation's new image, with the `flagged` columns; none if it is
/// gone. It is found by key, so it may be newer than the change.
pub(crate) fn look_up(
    connection: &mut Connection,
    source: &SourceTable,
    flagged: &[usize],
    operation: Operation<Row<'_>>,
) -> Result<Rows> {
    let key = &source.table.key;
    match operation {
        Operation::Create { after } | Operation::Update { after, .. }
            if can_look_up(key, after) =>
        {
            source.look_up(connection, key, after, flagged)
        }
        _ => Ok(Rows::default()),
    }
}

/// Fills in the `flagged` columns from `objects`. Old values, and new ones without it, are unavailable.
pub(crate) fn complete<'r>(
    flagged: &[usize],
    operation: Operation<Row<'_>>,
    objects: Option<Row<'_>>,
    completed: &'r mut Rows,
) -> Operation<Row<'r>> {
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
        Operation::Delete { .. } => operation.map(|row| fill(row, None)),
        other => other.map(|row| fill(row, objects)),
    };
    filled.map(|index| completed.row(index))
}

fn can_look_up(key: &[usize], row: Row<'_>) -> bool {
    !key.is_empty() && key.iter().all(|&column| row.get(column) != Value::Absent)
}
