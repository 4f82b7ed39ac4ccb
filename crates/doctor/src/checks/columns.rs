//! Each CD table's columns and index, held against its source table.

use db2stream_db2::{Connection, catalog};
use db2stream_model::{Code, Column, DataType, Result, Table};

use crate::finding::{Check, Finding};
use crate::report::{Report, counted};
use crate::survey::Survey;

const CONTROL_PREFIX: &str = "IBMSNAP_";
const ALTER: &str = "Have a DBA run the SQL, a REORG if Db2 asks for one, and then the command.";

fn column<'t>(table: &'t Table, name: &str) -> Option<&'t Column> {
    table.columns.iter().find(|column| column.name == name)
}

/// The errors that kept tables from loading, each of which would stop the connector.
pub(super) fn report_errors(survey: &Survey<'_>, connection: &mut Connection, report: &mut Report) {
    for error in survey
        .errors
        .iter()
        .filter(|error| error.code() != Code::NotGranted)
    {
        let Some(id) = error.table() else {
            report.add(Finding::of(Check::Patterns, error));
            continue;
        };
        if error.code() == Code::RowFilter {
            report.add(Finding::of(Check::Statements, error));
            continue;
        }
        let registration = survey.tables.registrations().find(|it| it.source == *id);
        if registration.is_some_and(|view| view.is_view()) {
            let is_keyless = error.code() == Code::NoKey;
            report.add(Finding::of(
                if is_keyless {
                    Check::Key
                } else {
                    Check::Columns
                },
                error,
            ));
            continue;
        }
        let tables = registration.and_then(|registration| {
            let change_table = catalog::table(connection, &registration.change_table).ok()??;
            Some((catalog::table(connection, id).ok()??, change_table))
        });
        // A renamed column has its SQL in the remedy, since only a DBA knows that it was renamed.
        let additions = tables.iter().flat_map(|(source, change_table)| {
            let key = source.key.iter().map(|&index| &source.columns[index]);
            key.filter(|key| column(change_table, &key.name).is_none())
                .map(|key| survey.sql.add_column(&change_table.id, key))
        });
        report.add(Finding::of(Check::Columns, error).sql(additions));
    }
}

pub(super) fn check(
    survey: &Survey<'_>,
    connection: &mut Connection,
    report: &mut Report,
) -> Result<String> {
    let (sql, mut compared) = (&survey.sql, 0);
    for table in survey.tables.iter() {
        let (source, Some(mapping)) = (&table.source.table, table.change_table()) else {
            continue;
        };
        compared += 1;
        // The CD view of a registered view can be neither altered nor indexed.
        let is_table = survey.catalog.contains_key(mapping.id());
        let mut warn = |message, remedy, subject: String, statement| {
            let finding = Finding::warning(Check::Columns, message, remedy).about(subject);
            report.add(match is_table {
                true => finding.sql([statement]).command(sql.reinit_command()),
                false => finding,
            });
        };
        let full_name = |column: &Column| format!("{}.{}", source.id, column.name);
        for missing in mapping
            .missing_columns
            .iter()
            .map(|&index| &source.columns[index])
        {
            warn(
                "the CD table lacks the column, so changes go out without it",
                if is_table {
                    "Have a DBA run the SQL and then the command, or leave it out with column.exclude.list."
                } else {
                    "Have a DBA create the CD view again with the column, or leave it out with column.exclude.list."
                },
                full_name(missing),
                sql.add_column(mapping.id(), missing),
            );
        }
        let Some(change_table) = survey
            .definitions
            .table(connection, mapping.id())?
            .filter(|_| is_table)
        else {
            continue;
        };
        for copy in change_table
            .columns
            .iter()
            .filter(|it| !it.name.starts_with(CONTROL_PREFIX))
        {
            let original = column(source, &copy.name);
            if let Some(original) = original.filter(|it| !holds(copy.data_type, it.data_type)) {
                let message = "the CD column cannot hold every value of its source column, and Capture stops at the first such";
                warn(
                    message,
                    ALTER,
                    full_name(copy),
                    sql.widen_column(mapping.id(), original),
                );
            }
            if !copy.nullable && original.is_some_and(|original| original.nullable) {
                let message = "the CD column is NOT NULL and its source column is not, so Capture stops at the first NULL";
                warn(
                    message,
                    ALTER,
                    full_name(copy),
                    sql.allow_null(mapping.id(), &copy.name),
                );
            }
        }
        let leads = |key: &Vec<usize>| {
            key.first()
                .is_some_and(|&first| change_table.columns[first].name == "IBMSNAP_COMMITSEQ")
        };
        if !change_table.unique_keys.iter().any(leads) {
            let message = "the CD table has no unique index on its positions, so each poll may scan and sort all of it";
            let finding = Finding::warning(Check::Columns, message, "Have a DBA run the SQL.");
            report.add(
                finding
                    .about(mapping.id())
                    .sql([sql.create_index(mapping.id())]),
            );
        }
    }
    Ok(format!("{} compared", counted(compared, "CD table")))
}

/// Whether a column of the first type takes every value of the second.
pub(super) fn holds(copy: DataType, original: DataType) -> bool {
    use DataType::*;
    // A large object may have a change flag for its copy.
    if copy == original || (original.is_large_object() && !copy.is_large_object()) {
        return true;
    }
    match (copy, original) {
        (BigInt, Integer | SmallInt) | (Integer, SmallInt) | (Double, Real) => true,
        (
            Decimal { precision, scale },
            Decimal {
                precision: digits,
                scale: fraction,
            },
        ) => {
            scale >= fraction && precision.saturating_sub(scale) >= digits.saturating_sub(fraction)
        }
        (DecFloat { digits: room }, DecFloat { digits: need })
        | (ZonedTimestamp { precision: room }, ZonedTimestamp { precision: need })
        | (Timestamp { precision: room }, Timestamp { precision: need }) => room >= need,
        (Char(room) | VarChar(room), Char(need) | VarChar(need))
        | (Graphic(room) | VarGraphic(room), Graphic(need) | VarGraphic(need))
        | (
            CharForBitData(room) | VarCharForBitData(room) | Binary(room) | VarBinary(room),
            CharForBitData(need) | VarCharForBitData(need) | Binary(need) | VarBinary(need),
        )
        | (Clob(room), Clob(need))
        | (DbClob(room), DbClob(need))
        | (Blob(room), Blob(need)) => room >= need,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::DataType::*;
    use super::holds;

    #[test]
    fn a_copy_may_be_wider_but_not_narrower() {
        let decimal = |precision, scale| Decimal { precision, scale };
        for (wide, narrow) in [
            (BigInt, SmallInt),
            (VarChar(11), Char(10)),
            (decimal(12, 3), decimal(10, 2)),
            (Timestamp { precision: 9 }, Timestamp { precision: 6 }),
            (Blob(2), Blob(1)),
        ] {
            assert!(holds(wide, narrow) && !holds(narrow, wide), "{wide}");
        }
        assert!(!holds(decimal(10, 3), decimal(10, 2)));
        assert!(holds(VarChar(1), Clob(1000)));
    }
}
