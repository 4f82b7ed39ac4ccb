//! Digests of a table's definition, by which DDL is noticed across restarts.
//!
//! They are stored, so their input is spelled out here and must stay as it is.

use std::fmt::Write;
use std::ops::Range;

use db2stream_model::{Column, DataType, Table};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub value: u64,
    /// Whether it comes from a record of format 1 or 2, whose input was spelled differently.
    pub is_format_1: bool,
}

impl Digest {
    /// Of all that a schema change event tells.
    pub fn of_table(table: &Table) -> Self {
        Self::of(&table_text(table, false), false)
    }

    pub fn of_text(text: &str) -> Self {
        Self::of(text, false)
    }

    pub fn is_of_table(self, table: &Table) -> bool {
        self == Self::of(&table_text(table, self.is_format_1), self.is_format_1)
    }

    fn of(text: &str, is_format_1: bool) -> Self {
        Self {
            value: xxh3_64(text.as_bytes()),
            is_format_1,
        }
    }
}

/// All that decides what a snapshot's rows hold.
pub struct SnapshotShape<'a> {
    pub table: &'a Table,
    pub record_key: &'a [usize],
    pub read_columns: &'a [usize],
    pub statement: Option<&'a str>,
    /// Each target's row filter.
    pub predicates: Vec<(usize, &'a str)>,
}

impl SnapshotShape<'_> {
    pub fn digest(&self) -> Digest {
        Digest::of(&self.text(false), false)
    }

    pub fn has_digest(&self, digest: Digest) -> bool {
        digest == Digest::of(&self.text(digest.is_format_1), digest.is_format_1)
    }

    fn text(&self, old: bool) -> String {
        let mut text = format!(
            "{} {}",
            list(self.record_key),
            optional(self.statement, old)
        );
        for column in self.read_columns.iter().map(|&at| &self.table.columns[at]) {
            text += &column_text(column, old);
        }
        for (target, sql) in &self.predicates {
            let _ = write!(text, "\n{target} {}", quoted(sql, old));
        }
        text
    }
}

fn table_text(table: &Table, old: bool) -> String {
    let mut text = list(&table.key);
    for column in &table.columns {
        let default = optional(column.default.as_deref(), old);
        let _ = write!(
            text,
            "{} {default} {}",
            column_text(column, old),
            column.identity
        );
    }
    text
}

fn column_text(column: &Column, old: bool) -> String {
    let name = quoted(&column.name, old);
    format!("\n{name} {} {}", column.data_type, column.nullable)
}

fn list(numbers: &[usize]) -> String {
    let numbers: Vec<_> = numbers.iter().map(usize::to_string).collect();
    format!("[{}]", numbers.join(", "))
}

fn optional(text: Option<&str>, old: bool) -> String {
    text.map_or("None".into(), |text| format!("Some({})", quoted(text, old)))
}

/// Formats 1 and 2 have Rust's escapes, which beyond ASCII follow its version of Unicode.
fn quoted(text: &str, old: bool) -> String {
    if !old {
        return format!("{}:{text}", text.len());
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            ' '..='~' => quoted.push(character),
            _ => quoted.extend(character.escape_debug()),
        }
    }
    quoted + "\""
}

/// The columns of the key in Kafka, and what decides its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordKey {
    pub columns: Vec<String>,
    /// Whether it is the table's own key, which a new unique index must not replace.
    pub is_tables_own: bool,
    /// A digest of what decides how values are written.
    pub values: u32,
    /// A digest of what shows only in the key's schema.
    pub schema: u32,
    /// What the settings make of it, for each of the table's topics. Older records have none.
    pub formats: Vec<KeyFormat>,
}

/// Digests of the key that a sample row gets in one topic, after the transforms and the converter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyFormat {
    pub topic: u32,
    pub converter: u32,
    pub values: u32,
    pub schema: u32,
}

impl KeyFormat {
    pub fn of(topic: &str, converter: &str, values: &[u8], schema: &[u8]) -> Self {
        let digest = |bytes: &[u8]| xxh3_64(bytes) as u32;
        Self {
            topic: digest(topic.as_bytes()),
            converter: digest(converter.as_bytes()),
            values: digest(values),
            schema: digest(schema),
        }
    }
}

impl RecordKey {
    pub fn of(table: &Table, key: &[usize]) -> Self {
        let (mut values, mut schema) = (String::new(), String::new());
        let columns = key.iter().map(|&at| &table.columns[at]);
        for column in columns.clone() {
            let (kind, width) = match column.data_type {
                DataType::VarChar(_) | DataType::VarGraphic(_) => ("text".into(), 0),
                DataType::VarCharForBitData(_) | DataType::VarBinary(_) => ("bytes".into(), 0),
                DataType::SmallInt => ("integer".into(), 16),
                DataType::Integer => ("integer".into(), 32),
                DataType::BigInt => ("integer".into(), 64),
                DataType::Decimal { precision, scale } => (format!("scale {scale}"), precision),
                other => (other.to_string(), 0),
            };
            let default = optional(column.default.as_deref(), false);
            let _ = writeln!(values, "{kind}");
            let _ = writeln!(schema, "{width} {} {default}", column.nullable);
        }
        Self {
            columns: columns.map(|column| column.name.clone()).collect(),
            is_tables_own: key == table.key,
            values: xxh3_64(values.as_bytes()) as u32,
            schema: xxh3_64(schema.as_bytes()) as u32,
            formats: Vec::new(),
        }
    }

    /// Whether this part of the format differs in a topic that both have.
    pub fn differs_in(&self, other: &Self, part: fn(&KeyFormat) -> u32) -> bool {
        // Topics that are routed by a field all have one name here.
        let parts = |key: &Self, topic| {
            let formats = key.formats.iter().filter(|it| it.topic == topic);
            Vec::from_iter(formats.map(part))
        };
        self.formats.iter().any(|it| {
            let others = parts(other, it.topic);
            !others.is_empty() && !others.contains(&part(it))
        })
    }

    /// Whether both give a row the same key in Kafka. `has_schema` if keys carry or name theirs.
    pub fn has_bytes_of(&self, other: &Self, has_schema: bool) -> bool {
        (&self.columns, self.values) == (&other.columns, other.values)
            && (!has_schema || self.schema == other.schema)
    }
}

/// A digest of a column's name, so that a wide table's record stays small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnDigest(pub u32);

/// A column that came to the CD table after its first rows, or has not come yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddedColumn {
    pub name: ColumnDigest,
    /// The commit times, in the server's nanoseconds, of the changes that may lack its value.
    pub lacking_ns: Range<i64>,
}

impl ColumnDigest {
    pub fn of(column: &Column) -> Self {
        Self(xxh3_64(column.name.as_bytes()) as u32)
    }

    /// The new columns that used to stand before one that is gone, if there are fewer now.
    pub fn before_dropped(old: &[Self], new: &[Self]) -> impl Iterator<Item = usize> {
        let pairs = old.windows(2);
        let dropped = pairs.filter(|pair| new.len() < old.len() && !new.contains(&pair[1]));
        dropped.filter_map(|pair| new.iter().position(|it| *it == pair[0]))
    }

    /// A new column that has an old one's name, as after DROP COLUMN and RENAME COLUMN. Db2 has no
    /// id for a column, but it never reorders them.
    pub fn find_replaced(old: &[Self], new: &[Self]) -> Option<usize> {
        let mut rest = old.iter();
        (new.iter()).position(|column| old.contains(column) && !rest.any(|was| was == column))
    }
}
