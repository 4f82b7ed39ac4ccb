//! The columns and unique indexes of many tables, read together.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use db2stream_config::Platform;
use db2stream_model::{Column, Error, Result, Row, Table, TableId};

use super::dialect::{Described, Dialect, LONGEST_DEFAULT};
use super::each_row;
use super::lot::{Lot, MOST_TABLES};
use crate::Connection;
use crate::sql::{COMMITTED, integer, name, table_at};

/// On z/OS a cancel stands in for the lock timeout, and it must spare a query that is only large.
const TABLES_PER_SECOND: usize = 200;

/// Committed definitions. A table that is not among them is read when it is asked for: alone, with
/// its own error, and waiting for its own DDL.
#[derive(Default)]
pub struct Definitions(HashMap<TableId, Definition>);

/// It has no columns if the table does not exist.
#[derive(Clone, Default)]
struct Definition {
    database: Option<String>,
    columns: Vec<CatalogColumn>,
    /// By name and schema, as JDBC lists them to Debezium, which takes the first for a missing primary key.
    indexes: BTreeMap<(String, String), Vec<String>>,
    has_long_default: bool,
}

#[derive(Clone)]
struct CatalogColumn {
    name: String,
    described: Described,
    place_in_key: Option<i64>,
    is_hidden: bool,
}

impl Definitions {
    /// So many tables take one query for their columns, and one for their indexes.
    pub const MOST_AT_ONCE: usize = MOST_TABLES;

    /// Waits for no lock.
    pub fn read<'a>(
        connection: &mut Connection,
        ids: impl IntoIterator<Item = &'a TableId>,
    ) -> Result<Self> {
        let mut all = HashMap::new();
        let outcome = connection.query_in_lots(ids, |connection, lot| {
            if connection.platform() == Platform::Zos {
                connection.timeout_seconds = 1 + (lot.len() / TABLES_PER_SECOND) as u32;
            }
            let read = read_lot(connection, lot, false)?.into_iter();
            all.extend(read.filter(|(_, it)| !it.has_long_default));
            Ok(())
        });
        match outcome {
            Err(error) if !error.is_off_limits() => Err(error),
            _ => Ok(Self(all)),
        }
    }

    /// Whether the table has been read with the others.
    pub fn has(&self, id: &TableId) -> bool {
        self.0.contains_key(id)
    }

    /// A table with its columns and keys; `None` if it does not exist.
    ///
    /// A column of a type that cannot be read is left out, or is an error if it is in the primary key.
    pub fn table(&self, connection: &mut Connection, id: &TableId) -> Result<Option<Table>> {
        self.table_without(connection, id, |_| Ok(false), |_| Ok(false))
    }

    /// Like [`Self::table`], without each IMPLICITLY HIDDEN column that it `omits`, unless that is in
    /// the primary key. A column that cannot be read is also an error if it `is_wanted`.
    pub(crate) fn table_without(
        &self,
        connection: &mut Connection,
        id: &TableId,
        omits: impl Fn(&str) -> Result<bool>,
        is_wanted: impl Fn(&str) -> Result<bool>,
    ) -> Result<Option<Table>> {
        let definition = match self.0.get(id) {
            Some(known) => Ok(Cow::Borrowed(known)),
            None => read_lot(connection, &[id], true)
                .map(|mut read| Cow::Owned(read.remove(id).unwrap_or_default())),
        };
        (definition.and_then(|it| it.table(id, omits, is_wanted)))
            .map_err(|error| error.context(format!("cannot read the definition of {id}")))
    }
}

fn read_lot(
    connection: &mut Connection,
    ids: &[&TableId],
    with_long_defaults: bool,
) -> Result<HashMap<TableId, Definition>> {
    let (dialect, lot) = (Dialect::of(connection), Lot::of(ids));
    let unread = ids.iter().map(|&id| (id.clone(), Definition::default()));
    let mut tables = HashMap::<_, _>::from_iter(unread);
    let mut read = |sql: String, add: &dyn Fn(&mut Definition, Row<'_>)| {
        let sql = format!("{sql} {COMMITTED}");
        each_row(connection, &sql, &lot.parameters(), |row| {
            if let Some(table) = tables.get_mut(&table_at(row, 0)) {
                add(table, row.cells(2, row.width()));
            }
            Ok(())
        })
    };
    read(
        (dialect.columns)(&lot, with_long_defaults),
        &|table, row| {
            table.database.get_or_insert_with(|| name(row, 0));
            table.has_long_default |= integer(row, 2) > Some(LONGEST_DEFAULT);
            let own = row.cells(3, row.width());
            table.columns.push(CatalogColumn {
                name: name(own, 0),
                described: (dialect.column)(own),
                place_in_key: integer(own, 1).filter(|place| *place > 0),
                is_hidden: name(row, 1) == dialect.hidden,
            });
        },
    )?;
    read((dialect.unique_indexes)(&lot), &|table, row| {
        let index = table.indexes.entry((name(row, 0), name(row, 1)));
        index.or_default().push(name(row, 2));
    })?;
    Ok(tables)
}

impl Definition {
    fn table(
        &self,
        id: &TableId,
        omits: impl Fn(&str) -> Result<bool>,
        is_wanted: impl Fn(&str) -> Result<bool>,
    ) -> Result<Option<Table>> {
        let mut columns = Vec::<Column>::with_capacity(self.columns.len());
        let (mut primary_key, mut left_out) = (BTreeMap::new(), Vec::new());
        for it in &self.columns {
            let (name, place_in_key) = (&it.name, it.place_in_key);
            match &it.described {
                _ if it.is_hidden && place_in_key.is_none() && omits(name)? => {
                    left_out.push(name.clone())
                }
                Ok(column) => {
                    primary_key.extend(place_in_key.map(|place| (place, columns.len())));
                    columns.push(column.clone());
                }
                Err(type_name) if place_in_key.is_some() || is_wanted(name)? => {
                    return Err(Error::permanent(
                        format!("column {name} has the type {type_name}, which cannot be read"),
                        "Leave the column out with column.exclude.list, or if it is in the key, the table with table.exclude.list.",
                    ));
                }
                Err(_) => left_out.push(name.clone()),
            }
        }
        if columns.is_empty() {
            return Ok(None);
        }
        // An index on an expression names columns that the table does not have, and is skipped.
        let place = |name: &String| columns.iter().position(|column| column.name == *name);
        let indexes = (self.indexes.values()).filter_map(|index| index.iter().map(place).collect());
        let has_primary_key = !primary_key.is_empty();
        let unique_keys: Vec<Vec<usize>> = std::iter::once(primary_key.into_values().collect())
            .chain(indexes)
            .filter(|key: &Vec<_>| !key.is_empty())
            .collect();
        let key = unique_keys.first().cloned().unwrap_or_default();
        Ok(Some(Table {
            database: self.database.clone(),
            unique_keys,
            has_primary_key,
            left_out,
            ..Table::new(id.clone(), columns, key)
        }))
    }
}
