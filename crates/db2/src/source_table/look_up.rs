//! Committed rows by their keys.

use db2stream_model::{Result, Row, Rows, Value};

use super::SourceTable;
use crate::sql::COMMITTED;
use crate::{Connection, quoted};

/// The keys in one statement. A list of ORs costs the optimizer more than an IN list does.
const MAX_KEYS: usize = 256;
const MAX_COMPOSITE_KEYS: usize = 64;
/// Rows that do not fit the answer are fetched in vain.
const MAX_KEYS_WITH_LARGE_OBJECTS: usize = 16;
const MAX_ANSWER_BYTES: usize = 8 << 20;

impl SourceTable {
    /// The committed row that now agrees with `row` in `key`, with `columns` filled in.
    /// The result has one row or none.
    pub fn look_up(
        &self,
        connection: &mut Connection,
        key: &[usize],
        row: Row<'_>,
        columns: &[usize],
    ) -> Result<Rows> {
        let mut found = self.find(connection, key, &[row], columns)?;
        Ok(found.pop().flatten().unwrap_or_default())
    }

    /// Like [`Self::look_up`] by the record key, for many keys in one statement. It answers the
    /// first keys in their order, at least one and at most a few hundred or a few megabytes' worth.
    pub fn look_up_many(
        &self,
        connection: &mut Connection,
        keys: &[Row<'_>],
        columns: &[usize],
    ) -> Result<Vec<Option<Rows>>> {
        self.look_up_many_by(connection, &self.record_key, keys, columns)
    }

    /// The same by any columns.
    pub fn look_up_many_by(
        &self,
        connection: &mut Connection,
        key: &[usize],
        keys: &[Row<'_>],
        columns: &[usize],
    ) -> Result<Vec<Option<Rows>>> {
        let is_large = |&column: &usize| self.table.columns[column].data_type.is_large_object();
        let most = match key.len() {
            _ if columns.iter().any(is_large) => MAX_KEYS_WITH_LARGE_OBJECTS,
            1 => MAX_KEYS,
            _ => MAX_COMPOSITE_KEYS,
        };
        let keys = &keys[..keys.len().min(most)];
        self.find(connection, key, keys, columns)
    }

    fn find(
        &self,
        connection: &mut Connection,
        key: &[usize],
        wanted: &[Row<'_>],
        columns: &[usize],
    ) -> Result<Vec<Option<Rows>>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (condition, parameters) = self.key_condition(key, wanted);
        let filter =
            (self.row_filter.condition()).map_or_else(String::new, |it| format!(" AND {it}"));
        let others = columns.iter().filter(|column| !key.contains(column));
        let selected: Vec<usize> = key.iter().chain(others).copied().collect();
        let select = self.select_rows(&selected);
        let sql = format!("{select} WHERE {condition}{filter} {COMMITTED}");
        let read = |connection: &mut Connection| -> Result<_> {
            let mut cursor = connection.open_cursor(&sql, &parameters)?;
            cursor.set_layout(self.layout(&selected));
            let (mut found, mut bytes) = (Vec::from_iter(wanted.iter().map(|_| None)), 0);
            let mut rows = Rows::default();
            while found.iter().any(Option::is_none) && cursor.read_row(&mut rows)? {
                for (answer, &wanted) in found.iter_mut().zip(wanted) {
                    // Db2 also matches a key that differs in trailing blanks, which is another key in Kafka.
                    if answer.is_none() && rows.row(0).agrees(wanted, key) {
                        let copy = answer.insert(Rows::default());
                        copy.push_row(rows.row(0));
                        bytes += copy.byte_size();
                    }
                }
                while bytes > MAX_ANSWER_BYTES && found.len() > 1 {
                    bytes -= found.pop().flatten().map_or(0, |rows| rows.byte_size());
                }
                rows.clear();
            }
            Ok(found)
        };
        let id = &self.table.id;
        // One unit of work on a table and its CD table could deadlock with an ALTER of both.
        connection.with_own_commits(read).map_err(|error| {
            (self.row_filter.explain(error).of_table(id))
                .context(format!("cannot look up a row of {id}"))
        })
    }

    /// Keys are repeated up to a power of four, so that Db2 has few statements to compile.
    pub(super) fn key_condition<'r>(
        &self,
        key: &[usize],
        wanted: &[Row<'r>],
    ) -> (String, Vec<Value<'r>>) {
        let count = 1 << (wanted.len().next_power_of_two().ilog2()).next_multiple_of(2);
        let rows = wanted.iter().cycle().take(count);
        let values = rows
            .clone()
            .flat_map(|row| key.iter().map(|&column| row.get(column)));
        let parameters = Vec::from_iter(values.filter(|value| !matches!(value, Value::Null)));
        let name = |column: usize| quoted(&self.table.columns[column].name);
        let term = |row: &Row<'_>| {
            let tests = key.iter().map(|&column| match row.get(column) {
                Value::Null => format!("{} IS NULL", name(column)),
                _ => format!("{} = ?", name(column)),
            });
            Vec::from_iter(tests).join(" AND ")
        };
        let condition = match (key, wanted) {
            (_, [row]) => term(row),
            (&[column], _) if parameters.len() == count => {
                format!("{} IN ({})", name(column), vec!["?"; count].join(", "))
            }
            _ => format!("(({}))", Vec::from_iter(rows.map(term)).join(") OR (")),
        };
        (condition, parameters)
    }
}
