//! Which tables and columns are captured. Matching returns an error, and never a guess, when a
//! pattern backtracks without end.

use db2stream_model::{Error, TableId};

use super::{JavaRegex, PatternList, Reselect, RowFilters};

/// How the names of `db2stream selftest`'s scratch tables start.
pub const SELFTEST_PREFIX: &str = "DB2STREAM_SELFTEST_";

/// A pair of include and exclude lists, of which at most one is set.
#[derive(Clone, Debug, Default)]
pub enum Selection {
    #[default]
    All,
    Include(PatternList),
    Exclude(PatternList),
}

impl Selection {
    pub fn selects(&self, name: &str) -> Result<bool, Error> {
        match self {
            Self::All => Ok(true),
            Self::Include(patterns) => patterns.matches(name),
            Self::Exclude(patterns) => Ok(!patterns.matches(name)?),
        }
    }
}

/// The default captures every table and column, built-in tables too.
#[derive(Clone, Debug, Default)]
pub struct TableFilter {
    /// Matches `SCHEMA`.
    pub schemas: Selection,
    /// Matches `SCHEMA.TABLE`.
    pub tables: Selection,
    /// Matches `SCHEMA.TABLE.COLUMN`.
    pub columns: Selection,
    /// `table.ignore.builtin`.
    pub ignore_builtin: bool,
    /// `signal.data.collection`: captured whatever the lists say.
    pub signal_tables: Vec<TableId>,
    /// `message.key.columns`, in the order of the key's fields. Each matches `SCHEMA.TABLE.COLUMN`.
    pub key_rules: PatternList,
    /// `message.key.collisions.allowed`.
    pub allows_key_collisions: bool,
    pub rows: RowFilters,
    /// `capture.registered.views`.
    pub includes_views: bool,
    /// `column.exclude.hidden`.
    pub excludes_hidden: bool,
    /// `post.processors`.
    pub reselects: Vec<Reselect>,
}

impl TableFilter {
    pub fn includes(&self, table: &TableId) -> Result<bool, Error> {
        if self.is_signal_table(table) {
            return Ok(true);
        }
        // A self-test must not disturb other connectors, so only its own patterns reach its tables.
        let names_prefix = |pattern: &&str| pattern.contains(SELFTEST_PREFIX);
        let is_scratch = table.name.starts_with(SELFTEST_PREFIX)
            && !self.include_patterns().iter().any(names_prefix);
        Ok(!is_scratch && self.lists_select(table)?)
    }

    /// Whether Debezium would take the table, by the same include and exclude lists.
    pub fn lists_select(&self, table: &TableId) -> Result<bool, Error> {
        Ok(!(self.ignore_builtin && is_builtin(table))
            && self.schemas.selects(&table.schema)?
            && self.tables.selects(&table.to_string())?)
    }

    /// A snapshot takes tables by this rank, and those of equal rank by the text `SCHEMA.TABLE`.
    pub fn include_order(&self, table: &TableId) -> Result<usize, Error> {
        let Selection::Include(patterns) = &self.tables else {
            return Ok(0);
        };
        let position = patterns.position(&table.to_string())?;
        Ok(position.unwrap_or(patterns.0.len()))
    }

    /// The patterns of `table.include.list` as written; empty without that list.
    pub fn include_patterns(&self) -> Vec<&str> {
        match &self.tables {
            Selection::Include(patterns) => patterns.0.iter().map(JavaRegex::as_str).collect(),
            _ => Vec::new(),
        }
    }

    /// The patterns of `table.include.list` or `table.exclude.list` that match none of `tables`.
    pub fn unmatched_patterns<'t>(
        &self,
        tables: impl IntoIterator<Item = &'t TableId>,
    ) -> Result<Vec<&str>, Error> {
        match &self.tables {
            Selection::Include(patterns) | Selection::Exclude(patterns) => patterns.unmatched(
                &tables
                    .into_iter()
                    .map(TableId::to_string)
                    .collect::<Vec<_>>(),
            ),
            Selection::All => Ok(Vec::new()),
        }
    }

    /// Whether the column is part of a record's value. Keys hold their columns regardless.
    pub fn includes_column(&self, table: &TableId, column: &str) -> Result<bool, Error> {
        self.columns.selects(&column_name(table, column))
    }

    /// The indexes into `columns` that `message.key.columns` makes the key, in the key's order.
    /// `None` leaves the table its own key.
    pub fn key_columns(
        &self,
        table: &TableId,
        columns: &[&str],
    ) -> Result<Option<Vec<usize>>, Error> {
        let mut key = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            let rule = self.key_rules.position(&column_name(table, column))?;
            key.extend(rule.map(|rule| (rule, index)));
        }
        key.sort_unstable();
        let key = Vec::from_iter(key.into_iter().map(|(_, index)| index));
        Ok(Some(key).filter(|key| !key.is_empty()))
    }

    pub fn is_signal_table(&self, table: &TableId) -> bool {
        self.signal_tables.iter().any(|signal| {
            signal.schema.eq_ignore_ascii_case(&table.schema)
                && signal.name.eq_ignore_ascii_case(&table.name)
        })
    }
}

fn is_builtin(table: &TableId) -> bool {
    let (schema, name) = (table.schema.to_uppercase(), table.name.to_uppercase());
    schema.starts_with("ASNCDC")
        || schema.starts_with("SYSTOOLS")
        || name.starts_with("IBMSNAP_")
        || name.starts_with("IBMQREP_")
}

pub(super) fn column_name(table: &TableId, column: &str) -> String {
    format!("{table}.{column}")
}
