//! What a platform says of its catalog.

use db2stream_model::{Column, Row};

use super::Lot;

/// In bytes. LUW keeps defaults in a CLOB, and a result with one is fetched row by row. So a query
/// of many tables has only defaults up to this length.
pub(super) const LONGEST_DEFAULT: i64 = 512;

/// What differs between the catalogs.
pub(crate) struct Dialect {
    /// The catalog's list of tables, and the names of its columns.
    pub tables: &'static str,
    pub schema: &'static str,
    pub name: &'static str,
    pub created: &'static str,
    pub altered: &'static str,
    /// `altered` of the table S, which also moves when rows appear without an ALTER.
    pub source_altered: &'static str,
    /// A row per column, in order: the table's schema and name, the database's name, HIDDEN, the length
    /// of a default that may be a long one, and what `column` reads. The flag asks for long defaults too.
    pub(super) columns: fn(&Lot<'_>, bool) -> String,
    /// From the column's name, its place in the primary key, and more.
    pub(super) column: fn(Row<'_>) -> Described,
    /// A row per column of a unique index other than the primary key's: the table's schema and name,
    /// the index's name and schema, and the column.
    pub(super) unique_indexes: fn(&Lot<'_>) -> String,
    /// The same for all registered tables: the text around `JOIN register R ON`.
    pub registered_unique_indexes: [&'static str; 2],
    /// What HIDDEN says of an IMPLICITLY HIDDEN column.
    pub(super) hidden: &'static str,
}

/// A column, or the name of its type if that cannot be read.
pub(super) type Described = Result<Column, String>;
