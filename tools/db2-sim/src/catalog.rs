//! What tables exist. In SQLite a table is `t<id>` and a column `c<id>`, so no user's name reaches it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::authority::Authority;
use crate::error::{Result, SqlError, error};
use crate::sql::ast::{Identity, Name, Stamp, TypeName};
use crate::types::{Type, collation};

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
    pub created: String,
    pub altered: String,
    pub remarks: Option<String>,
    /// Present if this is a view, which has no table in SQLite.
    pub view: Option<View>,
    #[serde(default)]
    pub has_period: bool,
    /// The history table of a system-period temporal table.
    pub history: Option<Name>,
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
    pub identity: Option<Identity>,
    pub stamp: Option<Stamp>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Primary,
    Unique,
    Duplicates,
}

impl Catalog {
    pub fn table(&self, name: &Name) -> Result<Arc<Table>> {
        self.tables
            .get(name)
            .cloned()
            .ok_or_else(|| SqlError::undefined(name))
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

    pub fn positions(&self) -> Vec<usize> {
        self.keys.iter().map(|&(position, _)| position).collect()
    }
}
