//! Finds a row filter that cannot be applied to a CD table, before the first row is sent.

use db2stream_model::{Code, Column, Error, Result, TableId};

use super::ChangeTable;
use crate::source_table::row_filter::{Term, verdict};
use crate::sql::COMMITTED;
use crate::{Connection, SourceTable, qualified, quoted};

/// A statement on z/OS may be limited to 225 tables.
const MOST_SUBQUERIES: usize = 200;

/// One predicate over one CD table.
struct Probe<'a> {
    source: &'a SourceTable,
    cd: &'a TableId,
    term: &'a Term,
}

/// Fails if a predicate reads a column that is not among the CD table's.
pub(super) fn check_columns(source: &SourceTable, cd: &TableId, captured: &[Column]) -> Result<()> {
    for term in &source.row_filter.terms {
        let probe = Probe { source, cd, term };
        let is_missing = |column: &&Column| captured.iter().all(|it| it.name != column.name);
        if let Some(column) = probe.columns().find(is_missing) {
            let (subject, name) = (probe.subject(), &column.name);
            return Err(Error::new(
                Code::RowFilter,
                format!("{subject} reads {name}, which is not in the CD table {cd}"),
                format!(
                    "Filter by other columns, or run ALTER TABLE {} ADD COLUMN {} {} and reinit Capture.",
                    qualified(cd),
                    quoted(name),
                    column.declared_type()
                ),
            ));
        }
    }
    Ok(())
}

/// Has Db2 compile the predicates, many to a statement. `fail` gets the first error of each table.
pub fn check_row_filters<'a>(
    connection: &mut Connection,
    tables: impl IntoIterator<Item = (&'a SourceTable, &'a ChangeTable)>,
    mut fail: impl FnMut(Error) -> Result<()>,
) -> Result<()> {
    let probes = Vec::from_iter(tables.into_iter().flat_map(|(source, change_table)| {
        let (terms, cd) = (source.row_filter.terms.iter(), change_table.id());
        terms.map(move |term| Probe { source, cd, term })
    }));
    let mut last_failed = None;
    for lot in probes.chunks(MOST_SUBQUERIES) {
        let queries = lot.iter().map(|it| it.query(&verdict([it.term])));
        match run_as_subqueries(connection, queries) {
            Err(error) if error.is_permanent() || error.code() == Code::Db2Busy => {}
            outcome => {
                outcome?;
                continue;
            }
        }
        for probe in lot {
            let id = &probe.source.table.id;
            if last_failed != Some(id)
                && let Err(error) = probe.compile(connection)
            {
                last_failed = Some(id);
                fail(error.of_table(id))?;
            }
        }
    }
    Ok(())
}

impl Probe<'_> {
    fn subject(&self) -> String {
        let (key, id) = (self.term.predicate.key(), &self.source.table.id);
        format!("the row filter {key} of {id}")
    }

    fn columns(&self) -> impl Iterator<Item = &Column> {
        (self.term.columns.iter()).map(|&at| &self.source.table.columns[at])
    }

    fn query(&self, item: &str) -> String {
        let list = String::from_iter(self.columns().map(|it| format!(", {}", quoted(&it.name))));
        let (cd, alias) = (qualified(self.cd), quoted(&self.source.table.id.name));
        format!(
            "SELECT {item} FROM (SELECT 1 AS DB2STREAM_ROW{list} FROM {cd}) AS {alias} WHERE 0 = 1"
        )
    }

    fn compile(&self, connection: &mut Connection) -> Result<()> {
        let mut run = |item: &str| {
            let sql = format!("{} {COMMITTED}", self.query(item));
            connection.query(&sql, &[]).map(drop)
        };
        let error = match run(&verdict([self.term])) {
            Err(error) if error.is_permanent() => error,
            outcome => return outcome,
        };
        if error.is_off_limits() {
            let context = format!("cannot read the CD table {}", self.cd);
            run("1").map_err(|error| error.context(context))?;
        }
        Err(Error::new(
            Code::RowFilter,
            format!("Db2 refuses {}: {}", self.subject(), error.cause()),
            "Correct the predicate. It names the table's columns without the schema, and must be valid in CASE WHEN.",
        ))
    }
}

/// One statement for queries of one column that find no row.
fn run_as_subqueries(
    connection: &mut Connection,
    queries: impl Iterator<Item = String>,
) -> Result<()> {
    let sql = match &Vec::from_iter(queries)[..] {
        [only] => only.clone(),
        all => format!("SELECT ({}) FROM SYSIBM.SYSDUMMY1", all.join("), (")),
    };
    connection
        .query(&format!("{sql} {COMMITTED}"), &[])
        .map(drop)
}
