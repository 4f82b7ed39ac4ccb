//! Table definitions from the catalog, whose shape depends on the platform.

mod definitions;
mod dialect;
mod lot;
mod luw;
mod zos;

use db2stream_config::Platform;
use db2stream_model::{Result, Row, Rows, Table, TableId, Value};

pub use self::definitions::Definitions;
pub(crate) use self::dialect::Dialect;
pub(crate) use self::lot::Lot;
use crate::sql::{COMMITTED, name, table_at};
use crate::{Connection, Isolation};

impl Dialect {
    pub(crate) fn of(connection: &Connection) -> &'static Self {
        match connection.platform() {
            Platform::Luw => &luw::DIALECT,
            Platform::Zos => &zos::DIALECT,
        }
    }
}

impl Connection {
    /// Queries the catalog, with the table's schema and name as the two parameters.
    pub(crate) fn query_catalog(&mut self, sql: &str, id: &TableId) -> Result<Rows> {
        let names = [&id.schema, &id.name].map(|name| Value::Text(name.as_bytes()));
        self.query(&format!("{sql} {COMMITTED}"), &names)
    }
}

/// Passes on the name of every ordinary table, and holds none. Views, aliases, nicknames and
/// materialized query tables are left out.
pub fn tables(
    connection: &mut Connection,
    mut take: impl FnMut(TableId) -> Result<()>,
) -> Result<()> {
    list_tables(connection, ", TYPE", |row| match name(row, 2) == "T" {
        true => take(table_at(row, 0)),
        false => Ok(()),
    })
}

/// A row for each table that Capture can follow: its schema, its name and the columns in `more`,
/// which starts with a comma. A materialized query table has the type S on LUW, and M on z/OS.
pub(crate) fn list_tables(
    connection: &mut Connection,
    more: &str,
    take: impl FnMut(Row<'_>) -> Result<()>,
) -> Result<()> {
    let dialect = Dialect::of(connection);
    let (tables, schema, name) = (dialect.tables, dialect.schema, dialect.name);
    // A committed read would wait for DDL on any table at all.
    let isolation = Isolation::UncommittedRead;
    let sql = format!(
        "SELECT {schema}, {name}{more} FROM {tables} WHERE TYPE IN ('T', 'S', 'M') {isolation}"
    );
    each_row(connection, &sql, &[], take).map_err(|error| error.context("cannot list the tables"))
}

/// [`Definitions::table`] for a single table.
pub fn table(connection: &mut Connection, id: &TableId) -> Result<Option<Table>> {
    Definitions::default().table(connection, id)
}

fn each_row(
    connection: &mut Connection,
    sql: &str,
    parameters: &[Value<'_>],
    mut take: impl FnMut(Row<'_>) -> Result<()>,
) -> Result<()> {
    let (mut cursor, mut rows) = (connection.open_cursor(sql, parameters)?, Rows::default());
    while cursor.read_row(&mut rows)? {
        take(rows.row(0))?;
        rows.clear();
    }
    Ok(())
}
