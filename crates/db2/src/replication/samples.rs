//! Some columns of a table's first rows, to look for values that cannot be written.

use db2stream_model::{DataType, Position, Result, Table, Value};

use crate::replication::{Bound, ChangeTable};
use crate::{Connection, Cursor, Isolation, SourceTable, qualified, quoted};

/// Db2 must serialize each document to tell its length.
const MOST_XML_ROWS: u32 = 10_000;

/// Its rows have the table's shape, with each large object's length in its place. It takes no row
/// locks, so it can show a row that is then rolled back.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub columns: &'a [usize],
    pub most_rows: u32,
}

impl Sample<'_> {
    /// The rows that pass the table's row filter.
    pub fn of_table<'c>(
        self,
        connection: &'c mut Connection,
        source: &SourceTable,
    ) -> Result<Cursor<'c>> {
        let id = &source.table.id;
        let filter = source.row_filter.condition();
        let filter = filter.map_or_else(String::new, |it| format!(" WHERE {it}"));
        let from = format!("{} AS {}{filter}", qualified(id), quoted(&id.name));
        self.open(connection, &source.table, &from, &[])
    }

    /// The CD table's rows from `position` on.
    pub fn of_changes<'c>(
        self,
        connection: &'c mut Connection,
        (table, changes): (&Table, &ChangeTable),
        (position, bound): (Position, Bound),
    ) -> Result<Cursor<'c>> {
        let commit = changes.at_own_width(position.commit(), bound)?;
        let operator = if position.precedes(commit) { ">=" } else { ">" };
        let from = qualified(changes.id());
        let from = format!("{from} WHERE IBMSNAP_COMMITSEQ {operator} ?");
        self.open(connection, table, &from, &[Value::Bytes(commit.as_bytes())])
    }

    /// The number of rows after which it ends.
    pub fn limit(self, table: &Table) -> u32 {
        let is_xml = |&at: &usize| table.columns[at].data_type == DataType::Xml;
        match self.columns.iter().any(is_xml) {
            true => self.most_rows.min(MOST_XML_ROWS),
            false => self.most_rows,
        }
    }

    fn open<'c>(
        self,
        connection: &'c mut Connection,
        table: &Table,
        from: &str,
        parameters: &[Value<'_>],
    ) -> Result<Cursor<'c>> {
        let items = self.columns.iter().map(|&at| {
            let name = quoted(&table.columns[at].name);
            match table.columns[at].data_type {
                DataType::Xml => format!("LENGTH(XMLSERIALIZE({name} AS CLOB(1G)))"),
                other if other.is_large_object() => format!("LENGTH({name})"),
                _ => name,
            }
        });
        let sql = format!(
            "SELECT {} FROM {from} FETCH FIRST {} ROWS ONLY {}",
            Vec::from_iter(items).join(", "),
            self.limit(table),
            Isolation::UncommittedRead
        );
        let mut cursor = connection.open_cursor(&sql, parameters)?;
        let place = |column| self.columns.iter().position(|&at| at == column);
        cursor.set_layout((0..table.columns.len()).map(place).collect());
        Ok(cursor)
    }
}
