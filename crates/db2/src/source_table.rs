//! A source table as the connector reads it: whole for a snapshot, or rows by their keys.

mod look_up;
pub(crate) mod row_filter;
mod sample_key;
mod user_query;

use db2stream_config::{ReselectedColumn, TableFilter};
use db2stream_model::{Error, Result, Row, Table, TableId, Targets};

use self::row_filter::{RowFilter, admitted};
pub use self::sample_key::AnyRows;
use self::user_query::UserQuery;
use crate::catalog::Definitions;
use crate::{Connection, Cursor, Isolation, Layout, qualified, quoted};

/// A table with the choices that the settings make about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceTable {
    pub table: Table,
    /// The columns of the record key: the table's own key, or those of `message.key.columns`.
    pub record_key: Vec<usize>,
    /// The columns that are read, in order: the included ones and both keys. The rest stay absent.
    pub read_columns: Vec<usize>,
    /// Every read leaves out the rows that fail the table's own predicate. Where targets have
    /// predicates too, a row comes with one more cell, which [`Self::targets_of`] takes off.
    pub row_filter: RowFilter,
    /// What the reselect post processor may read again. No column of a key is among it.
    pub reselected: Vec<ReselectedColumn>,
}

impl SourceTable {
    /// `None` if the table does not exist. The columns of `stored_key` stay the table's key for as
    /// long as they are unique, so that a new index or primary key does not replace it.
    pub fn load(
        connection: &mut Connection,
        definitions: &Definitions,
        id: &TableId,
        filter: &TableFilter,
        stored_key: Option<&[String]>,
    ) -> Result<Option<Self>> {
        Self::describe(connection, definitions, id, filter, stored_key)
            .map_err(|error| error.of_table(id))
    }

    fn describe(
        connection: &mut Connection,
        definitions: &Definitions,
        id: &TableId,
        filter: &TableFilter,
        stored_key: Option<&[String]>,
    ) -> Result<Option<Self>> {
        let omits = |hidden: &str| {
            Ok(filter.excludes_hidden && filter.key_columns(id, &[hidden])?.is_none())
        };
        let is_wanted = |column: &str| filter.includes_column(id, column);
        let Some(mut table) = definitions.table_without(connection, id, omits, is_wanted)? else {
            return Ok(None);
        };
        let names: Vec<&str> = table
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .collect();
        let position = |stored: &String| names.iter().position(|name| name == stored);
        let stored_key: Option<Vec<_>> =
            stored_key.and_then(|key| key.iter().map(position).collect());
        if let Some(key) = stored_key.filter(|key| table.is_unique(key)) {
            table.key = key;
        }
        let record_key = filter
            .key_columns(id, &names)?
            .unwrap_or_else(|| table.key.clone());
        let mut read_columns = Vec::new();
        for (index, name) in names.iter().enumerate() {
            if record_key.contains(&index)
                || table.key.contains(&index)
                || filter.is_signal_table(id)
                || filter.includes_column(id, name)?
            {
                read_columns.push(index);
            }
        }
        // Without a key no row can be found again, and a newer value in a key would move the record.
        let candidates = read_columns.iter().filter(|index| {
            !(record_key.is_empty() || record_key.contains(index) || table.key.contains(index))
        });
        Ok(Some(Self {
            reselected: filter.reselected(id, candidates.map(|&index| (index, names[index])))?,
            row_filter: RowFilter::of(&table, filter)?,
            table,
            record_key,
            read_columns,
        }))
    }

    /// The table as one target sees it: every read gives just that target's rows, in the table's shape.
    #[must_use]
    pub fn for_target(&self, target: usize) -> Self {
        Self {
            row_filter: self.row_filter.for_target(target),
            ..self.clone()
        }
    }

    /// Whether the targets get different rows.
    pub fn has_target_filters(&self) -> bool {
        self.row_filter.has_targets()
    }

    /// A row that was read from here, in the table's shape, and the targets that it is for.
    #[inline]
    pub fn targets_of<'r>(&self, row: Row<'r>) -> (Row<'r>, Targets) {
        if !self.row_filter.has_targets() {
            return (row, Targets::ALL);
        }
        let width = self.table.columns.len();
        (row.cells(0, width), admitted(row.get(width)))
    }

    /// Opens a cursor over every row.
    pub fn scan<'c>(
        &self,
        connection: &'c mut Connection,
        isolation: Isolation,
    ) -> Result<Cursor<'c>> {
        let (select, filter) = (self.select_rows(&self.read_columns), self.where_clause());
        let sql = format!("{select}{filter} {isolation}");
        let mut cursor = connection.open_cursor(&sql, &[])?;
        cursor.set_layout(self.layout(&self.read_columns));
        Ok(cursor)
    }

    /// Opens a cursor over a user's own statement, whose result columns are matched by name.
    pub fn scan_with<'c>(&self, connection: &'c mut Connection, sql: &str) -> Result<Cursor<'c>> {
        let mut cursor = connection.open_cursor(&self.under_row_filter(sql), &[])?;
        let mut layout = vec![None; self.table.columns.len()];
        let has_verdict = self.row_filter.has_targets();
        let named = (cursor.column_names().count()).saturating_sub(usize::from(has_verdict));
        layout.extend(has_verdict.then_some(Some(named)));
        for (position, name) in cursor.column_names().take(named).enumerate() {
            let columns = || self.table.columns.iter();
            let column = columns()
                .position(|column| column.name == name)
                .or_else(|| columns().position(|column| column.name.eq_ignore_ascii_case(name)))
                .ok_or_else(|| {
                    Error::permanent(
                        format!(
                            "the select override returns {name}, which is not a column of the table"
                        ),
                        "Name each result column after a column of the table, with AS if need be.",
                    )
                })?;
            layout[column] = Some(position);
        }
        if let Some(&missing) = self
            .record_key
            .iter()
            .find(|&&column| layout[column].is_none())
        {
            return Err(Error::permanent(
                format!(
                    "the select override lacks the key column {}",
                    self.table.columns[missing].name
                ),
                "Add the column to the statement. Without it, different rows would get the same key.",
            ));
        }
        for &column in &self.read_columns {
            if let Some(position) = layout[column] {
                cursor.expect_type(position, self.table.columns[column].data_type);
            }
        }
        cursor.set_layout(layout);
        Ok(cursor)
    }

    fn under_row_filter(&self, sql: &str) -> String {
        if self.row_filter.is_empty() {
            return sql.to_owned();
        }
        let UserQuery {
            common_tables,
            body,
            closing,
        } = UserQuery::cut(sql);
        let (name, verdict) = (quoted(&self.table.id.name), self.row_filter.further_item());
        // The line break ends a comment.
        format!(
            "{common_tables}SELECT {name}.*{verdict} FROM ({body}\n) AS {name}{} {closing}",
            self.where_clause()
        )
    }

    fn where_clause(&self) -> String {
        let condition = self.row_filter.condition();
        condition.map_or_else(String::new, |condition| format!(" WHERE {condition}"))
    }

    pub(crate) fn select(&self, columns: &[usize]) -> String {
        format!(
            "SELECT {} FROM {}",
            self.list(columns),
            qualified(&self.table.id)
        )
    }

    /// Selects what [`Self::layout`] arranges.
    pub(crate) fn select_rows(&self, columns: &[usize]) -> String {
        if self.row_filter.is_empty() {
            return self.select(columns);
        }
        // A predicate finds the table under the same name in every statement.
        let (id, verdict) = (&self.table.id, self.row_filter.further_item());
        let (table, name) = (qualified(id), quoted(&id.name));
        format!(
            "SELECT {}{verdict} FROM {table} AS {name}",
            self.list(columns)
        )
    }

    fn list(&self, columns: &[usize]) -> String {
        let names: Vec<String> = columns
            .iter()
            .map(|&column| quoted(&self.table.columns[column].name))
            .collect();
        // The column lists may leave nothing of a table but the fact that it has a row.
        if names.is_empty() {
            "1".into()
        } else {
            names.join(", ")
        }
    }

    pub(crate) fn layout(&self, selected: &[usize]) -> Layout {
        let verdict = Some(selected.len().max(1));
        (0..self.table.columns.len())
            .map(|column| selected.iter().position(|&chosen| chosen == column))
            .chain(self.row_filter.has_targets().then_some(verdict))
            .collect()
    }
}
