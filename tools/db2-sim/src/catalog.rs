//! What tables exist. In SQLite a table is `t<id>` and a column `c<id>`, so no user's name reaches it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::authority::Authority;
use crate::error::{Result, SqlError, error};
use crate::sql::ast::{Identity, Name, Stamp, TypeName};
use crate::types::{Type, Value, collation};

#[derive(Clone, Default)]
pub struct Catalog {
    /// All of it is shared, because each DDL statement copies the map.
    pub tables: BTreeMap<Arc<Name>, Arc<Table>>,
    /// Distinct types and their source types.
    pub types: BTreeMap<Name, Type>,
    pub authority: Arc<Authority>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: u32,
    pub name: Name,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    pub data_capture: bool,
    /// DATA CAPTURE CHANGES INCLUDE LONGVAR COLUMNS.
    #[serde(default)]
    pub logs_long_columns: bool,
    #[serde(default)]
    pub is_column_organized: bool,
    pub created: String,
    pub altered: String,
    pub remarks: Option<String>,
    /// Present if this is a view, which has no table in SQLite.
    pub view: Option<View>,
    #[serde(default)]
    pub has_period: bool,
    /// The history table of a system-period temporal table.
    pub history: Option<Name>,
    /// Present if this is an alias, which has neither columns nor a table in SQLite.
    pub alias_of: Option<Name>,
    pub materialized: Option<Materialized>,
    pub partitioning: Option<Partitioning>,
}

/// What makes a table a materialized query table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Materialized {
    pub query: String,
    /// It cannot be read before its first REFRESH TABLE.
    pub is_refreshed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partitioning {
    /// The id of the partitioning column.
    pub column: u32,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub name: String,
    /// What its rows satisfy, in SQLite SQL over the row `a0`.
    pub condition: String,
    /// The attached table, whose rows stay invisible until SET INTEGRITY.
    pub attached: Option<Table>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The CREATE VIEW statement.
    pub text: String,
    /// The SQLite query, or none while what the view needs is gone.
    pub sql: Option<String>,
    /// The tables and views that it names, and whether each is a view.
    pub bases: Vec<(Name, bool)>,
    /// The ids of the tables that it reads, also through other views.
    pub reads: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: u32,
    pub name: String,
    pub ty: Type,
    pub distinct_type: Option<Name>,
    pub nullable: bool,
    /// The text that SYSCAT.COLUMNS shows.
    pub default: Option<String>,
    /// The default at the time of ADD COLUMN, as a constant.
    pub implicit_value: Option<String>,
    pub identity: Option<Identity>,
    pub stamp: Option<Stamp>,
    /// What generates its value, in SQLite SQL over the row `a0`.
    pub generation: Option<String>,
    pub hidden: bool,
    pub remarks: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub id: u32,
    pub name: Name,
    pub rule: Rule,
    /// The PRIMARY KEY or UNIQUE constraint that the index enforces.
    pub constraint: Option<String>,
    /// Column positions, and whether each is descending.
    pub keys: Vec<(usize, bool)>,
    pub include: Vec<usize>,
    /// Whether it leaves out the rows whose key is all NULL, so that there can be many.
    #[serde(default)]
    pub excludes_null_keys: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Primary,
    Unique,
    Duplicates,
}

impl Catalog {
    /// The table or view of this name, or that an alias of this name stands for.
    pub fn table(&self, name: &Name) -> Result<Arc<Table>> {
        let table = self
            .tables
            .get(name)
            .ok_or_else(|| SqlError::undefined(name))?;
        match &table.alias_of {
            Some(base) => self.table(base),
            None => Ok(table.clone()),
        }
    }

    pub fn resolve(&self, ty: &TypeName) -> Result<(Type, Option<Name>)> {
        match ty {
            TypeName::BuiltIn(ty) => Ok((*ty, None)),
            TypeName::Distinct(name) => {
                let source = self
                    .types
                    .get(name)
                    .ok_or_else(|| SqlError::undefined(name))?;
                Ok((*source, Some(name.clone())))
            }
        }
    }
}

impl Table {
    pub fn position(&self, column: &str) -> Result<usize> {
        self.columns
            .iter()
            .position(|c| c.name == column)
            .ok_or_else(|| error(-206, "42703", &[column]))
    }

    pub fn stamped(&self, stamp: Stamp) -> Option<usize> {
        self.columns.iter().position(|c| c.stamp == Some(stamp))
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes
            .iter()
            .find(|index| index.rule == Rule::Primary)
    }

    /// Whether it waits for SET INTEGRITY or for its first REFRESH TABLE.
    pub fn is_integrity_pending(&self) -> bool {
        let mut partitions = self.partitioning.iter().flat_map(|it| &it.partitions);
        self.is_unreadable() || partitions.any(|partition| partition.attached.is_some())
    }

    pub fn is_unreadable(&self) -> bool {
        self.materialized
            .as_ref()
            .is_some_and(|it| !it.is_refreshed)
    }

    /// A FROM clause with the one row `a0`, whose columns are a statement's parameters.
    pub fn row_of_parameters(&self) -> String {
        let columns = self.columns.iter().zip(2..);
        let columns = columns.map(|(column, number)| format!("?{number} AS c{}", column.id));
        format!("FROM (SELECT {}) a0", Vec::from_iter(columns).join(","))
    }

    /// Whether clients can only read it.
    pub fn is_system(&self) -> bool {
        self.name.schema.starts_with("SYS") || self.name.schema == "SIM"
    }

    pub fn is_capture_control(&self) -> bool {
        self.name.schema == "ASNCDC" && self.name.name.starts_with("IBMSNAP_")
    }

    pub fn stored_columns(&self, prefix: &str) -> String {
        self.columns
            .iter()
            .map(|column| format!("{prefix}c{}", column.id))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn insert_sql(&self) -> String {
        format!(
            "INSERT INTO t{}({}) VALUES({})",
            self.id,
            self.stored_columns(""),
            vec!["?"; self.columns.len()].join(",")
        )
    }

    /// A condition with one parameter for each of these columns, in which NULL equals NULL.
    pub fn matching_sql(&self, positions: &[usize]) -> String {
        positions
            .iter()
            .map(|&at| format!("{} IS ?", self.columns[at].collated()))
            .collect::<Vec<_>>()
            .join(" AND ")
    }
}

impl Column {
    /// Whether Db2 gives it a value, and whether it then takes no other.
    pub fn generated_always(&self) -> Option<bool> {
        match (self.identity, self.stamp) {
            (Some(Identity { always, .. }), _) | (_, Some(Stamp::RowChange { always })) => {
                Some(always)
            }
            (None, stamp) => (stamp.is_some() || self.generation.is_some()).then_some(true),
        }
    }

    pub fn collated(&self) -> String {
        format!("c{}{}", self.id, collation::clause(self.ty))
    }
}

impl Index {
    /// Each column's position and its order: A, D, or `included`.
    pub fn columns(&self, included: &'static str) -> impl Iterator<Item = (usize, &'static str)> {
        let keys = self
            .keys
            .iter()
            .map(|&(at, descending)| (at, if descending { "D" } else { "A" }));
        keys.chain(self.include.iter().map(move |&at| (at, included)))
    }

    pub fn leaves_out(&self, row: &[Value]) -> bool {
        self.excludes_null_keys && self.keys.iter().all(|&(at, _)| row[at].is_null())
    }

    pub fn positions(&self) -> Vec<usize> {
        self.keys.iter().map(|&(position, _)| position).collect()
    }
}
