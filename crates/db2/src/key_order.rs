//! A table in the order of a key: where to cut it, and the rows between two cuts.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::ControlFlow;

use db2stream_config::Platform;
use db2stream_model::{Key, KeyRange, Result, Row, Rows};

use crate::key_ranges::{IndexRange, KeyColumn, index_ranges};
use crate::sql::{COMMITTED, name};
use crate::{Connection, Isolation, SourceTable, qualified, quoted};

/// A row per column of each unique index: its rule, schema and name, the column and its direction.
const LUW_INDEXES: &str = "SELECT I.UNIQUERULE, I.INDSCHEMA, I.INDNAME, U.COLNAME, U.COLORDER FROM SYSCAT.INDEXES I \
    JOIN SYSCAT.INDEXCOLUSE U ON U.INDSCHEMA = I.INDSCHEMA AND U.INDNAME = I.INDNAME \
    WHERE I.TABSCHEMA = ? AND I.TABNAME = ? AND I.UNIQUERULE IN ('P', 'U') AND U.COLORDER <> 'I' ORDER BY U.COLSEQ";
const ZOS_INDEXES: &str = "SELECT I.UNIQUERULE, I.CREATOR, I.NAME, K.COLNAME, K.ORDERING FROM SYSIBM.SYSINDEXES I \
    JOIN SYSIBM.SYSKEYS K ON K.IXCREATOR = I.CREATOR AND K.IXNAME = I.NAME \
    WHERE I.TBCREATOR = ? AND I.TBNAME = ? AND I.UNIQUERULE IN ('P', 'U', 'C', 'R') AND K.ORDERING <> ' ' ORDER BY K.COLSEQ";

/// A table, and columns by which Db2 orders it.
#[derive(Clone, Debug)]
pub struct KeyOrder {
    source: SourceTable,
    columns: Vec<usize>,
    key: Vec<KeyColumn>,
}

/// Which rows [`KeyOrder::read`] reads.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub range: &'a KeyRange,
    /// A user's search condition.
    pub filter: Option<&'a str>,
    pub limit: Option<usize>,
    pub isolation: Isolation,
}

/// Places at which a range can be cut, in order.
pub struct Boundaries {
    pub keys: Vec<Key>,
    /// Whether what follows the last of them is too short to cut.
    pub are_all: bool,
}

impl KeyOrder {
    /// The order of a unique index whose columns are NOT NULL and usable, the primary key's first.
    /// It has the index's own directions, so that Db2 need not sort.
    pub fn find(
        connection: &mut Connection,
        source: &SourceTable,
        is_usable: impl Fn(usize) -> bool,
    ) -> Result<Option<Self>> {
        let table = &source.table;
        let indexes_of = match connection.platform() {
            Platform::Luw => LUW_INDEXES,
            Platform::Zos => ZOS_INDEXES,
        };
        let mut indexes = BTreeMap::<_, Vec<_>>::new();
        for row in connection.query_catalog(indexes_of, &table.id)?.iter() {
            let (column_name, direction) = (name(row, 3), name(row, 4));
            let mut columns = table.columns.iter();
            let column = columns
                .position(|column| column.name == column_name && !column.nullable)
                // An index in RANDOM order serves no range.
                .filter(|&column| is_usable(column) && matches!(direction.as_str(), "A" | "D"));
            indexes
                .entry((name(row, 0) != "P", name(row, 2), name(row, 1)))
                .or_default()
                .push(column.map(|column| (column, direction == "D")));
        }
        let index: Option<Vec<_>> = indexes
            .into_values()
            .find_map(|index| index.into_iter().collect());
        Ok(index.map(|index| Self::new(source, index)))
    }

    /// Ascending by these columns. A row with a NULL in one of them is in no range with an end.
    pub fn ascending(source: &SourceTable, columns: &[usize]) -> Self {
        Self::new(source, columns.iter().map(|&at| (at, false)).collect())
    }

    fn new(source: &SourceTable, index: Vec<(usize, bool)>) -> Self {
        let key = index.iter().map(|&(column, descends)| KeyColumn {
            name: quoted(&source.table.columns[column].name),
            descends,
        });
        Self {
            source: source.clone(),
            key: key.collect(),
            columns: index.iter().map(|&(column, _)| column).collect(),
        }
    }

    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// For each column, whether it descends.
    pub fn directions(&self) -> impl Iterator<Item = bool> {
        self.key.iter().map(|column| column.descends)
    }

    /// As ORDER BY lists it.
    pub fn sort_keys(&self) -> String {
        self.sorted(false, |_, column| column.name.clone())
    }

    /// The key of the last row that meets the condition, if there is one and [`Key::of`] takes it.
    fn last_key(&self, connection: &mut Connection, filter: Option<&str>) -> Result<Option<Key>> {
        let sql = format!(
            "{}{} ORDER BY {} FETCH FIRST 1 ROWS ONLY {COMMITTED}",
            self.source.select(&self.columns),
            IndexRange::default().clause(filter),
            self.sorted(true, |_, column| column.name.clone())
        );
        Ok(self.keys(&connection.query(&sql, &[])?).next())
    }

    /// The last key that meets the condition, if Db2 finds the row by it. Then no such row lies past it.
    pub fn end(&self, connection: &mut Connection, filter: Option<&str>) -> Result<Option<Key>> {
        let Some(key) = self.last_key(connection, filter)? else {
            return Ok(None);
        };
        let values: Vec<_> = key.values().collect();
        let row = IndexRange::within(&self.key, &values).clause(None);
        let sql = format!(
            "{}{row} FETCH FIRST 1 ROWS ONLY {COMMITTED}",
            self.source.select(&self.columns)
        );
        let found = connection.query(&sql, &values)?;
        Ok(self.keys(&found).find(|found| *found == key))
    }

    /// Passes on the rows in order, as [`SourceTable::scan`] gives them, until `take` breaks off.
    pub fn read(
        &self,
        connection: &mut Connection,
        selection: &Selection<'_>,
        mut take: impl FnMut(Row<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let columns = &self.source.read_columns;
        let (mut row, mut count) = (Rows::default(), 0);
        let condition = self.source.row_filter.condition();
        for mut range in index_ranges(&self.key, selection.range) {
            range.restrict(condition.clone());
            let mut sql = format!(
                "{}{} ORDER BY {} ",
                self.source.select_rows(columns),
                range.clause(selection.filter),
                self.sort_keys()
            );
            match selection.limit {
                Some(limit) if count >= limit => break,
                Some(limit) => drop(write!(sql, "FETCH FIRST {} ROWS ONLY ", limit - count)),
                None => {}
            }
            sql += &selection.isolation.to_string();
            let mut cursor = connection.open_cursor(&sql, &range.parameters)?;
            cursor.set_layout(self.source.layout(columns));
            while cursor.read_row(&mut row)? {
                if take(row.row(0)).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                row.clear();
                count += 1;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Up to `most` keys that are `spacing` rows apart, from the start of the range on. The count
    /// starts again with each index range, so a composite key's can be further apart.
    pub fn boundaries(
        &self,
        connection: &mut Connection,
        range: &KeyRange,
        spacing: usize,
        most: usize,
    ) -> Result<Boundaries> {
        let (mut keys, mut found) = (Vec::new(), 0);
        for part in index_ranges(&self.key, range) {
            let sql = self.every_nth(&part, spacing, most - found);
            let rows = connection.query(&sql, &part.parameters)?;
            keys.extend(self.keys(&rows));
            found += rows.len();
            if found >= most {
                break;
            }
        }
        let reaches_the_end = range.up_to.is_some() && keys.last() == range.up_to.as_ref();
        keys.retain(|key| ![range.after.as_ref(), range.up_to.as_ref()].contains(&Some(key)));
        Ok(Boundaries {
            are_all: found < most || reaches_the_end || keys.is_empty(),
            keys,
        })
    }

    /// It reads the index alone, and takes no row locks: a key that is rolled back cuts just as well.
    fn every_nth(&self, range: &IndexRange<'_>, spacing: usize, count: usize) -> String {
        let list = |item: &dyn Fn(usize, &KeyColumn) -> String| {
            let items = self
                .key
                .iter()
                .zip(1..)
                .map(|(column, at)| item(at, column));
            items.collect::<Vec<_>>().join(", ")
        };
        let aliases = list(&|at, _| format!("K{at}"));
        format!(
            "SELECT {aliases} FROM (SELECT {aliases}, ROW_NUMBER() OVER (ORDER BY {}) AS N FROM \
             (SELECT {} FROM {}{} ORDER BY {} FETCH FIRST {} ROWS ONLY) AS A) AS B \
             WHERE MOD(N, {spacing}) = 0 ORDER BY N {}",
            self.sorted(false, |at, _| format!("K{at}")),
            list(&|at, column| format!("{} AS K{at}", column.name)),
            qualified(&self.source.table.id),
            range.clause(None),
            self.sorted(false, |at, _| at.to_string()),
            spacing.saturating_mul(count),
            Isolation::UncommittedRead
        )
    }

    fn sorted(&self, backwards: bool, item: impl Fn(usize, &KeyColumn) -> String) -> String {
        let items = self.key.iter().zip(1..).map(|(column, at)| {
            let descends = column.descends != backwards;
            item(at, column) + if descends { " DESC" } else { "" }
        });
        items.collect::<Vec<_>>().join(", ")
    }

    /// From rows that hold just the key.
    fn keys(&self, rows: &Rows) -> impl Iterator<Item = Key> {
        let cells = Vec::from_iter(0..self.key.len());
        rows.iter().filter_map(move |row| Key::of(row, &cells))
    }
}
