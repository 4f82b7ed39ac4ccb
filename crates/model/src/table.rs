use std::fmt;

/// A table's name, in the catalog's letter case and without its padding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId {
    pub schema: String,
    pub name: String,
}

impl TableId {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            schema: schema.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// A built-in Db2 type. Lengths count bytes, or UTF-16 units for the graphic types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// `digits` is 16 or 34.
    DecFloat {
        digits: u8,
    },
    Boolean,
    Char(u32),
    VarChar(u32),
    LongVarChar,
    Graphic(u32),
    VarGraphic(u32),
    LongVarGraphic,
    CharForBitData(u32),
    VarCharForBitData(u32),
    LongVarCharForBitData,
    Binary(u32),
    VarBinary(u32),
    Date,
    Time,
    /// `precision` is the number of fractional digits, 0 to 12.
    Timestamp {
        precision: u8,
    },
    /// TIMESTAMP WITH TIME ZONE, which only z/OS has. Its values are text, as Db2 spells them.
    ZonedTimestamp {
        precision: u8,
    },
    Clob(u32),
    DbClob(u32),
    Blob(u32),
    Xml,
}

impl DataType {
    /// The fixed maximum of LONG VARCHAR in bytes. LONG VARGRAPHIC holds half as many units.
    pub const LONG_LENGTH: u32 = 32_700;

    /// Whether values can be too large to reserve their declared maximum.
    pub fn is_large_object(self) -> bool {
        matches!(
            self,
            Self::Clob(_) | Self::DbClob(_) | Self::Blob(_) | Self::Xml
        )
    }
}

/// The type as DDL spells it.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Integer => f.write_str("INTEGER"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Real => f.write_str("REAL"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::DecFloat { digits } => write!(f, "DECFLOAT({digits})"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::VarChar(length) => write!(f, "VARCHAR({length})"),
            Self::LongVarChar => f.write_str("LONG VARCHAR"),
            Self::Graphic(length) => write!(f, "GRAPHIC({length})"),
            Self::VarGraphic(length) => write!(f, "VARGRAPHIC({length})"),
            Self::LongVarGraphic => f.write_str("LONG VARGRAPHIC"),
            Self::CharForBitData(length) => write!(f, "CHAR({length}) FOR BIT DATA"),
            Self::VarCharForBitData(length) => write!(f, "VARCHAR({length}) FOR BIT DATA"),
            Self::LongVarCharForBitData => f.write_str("LONG VARCHAR FOR BIT DATA"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::VarBinary(length) => write!(f, "VARBINARY({length})"),
            Self::Date => f.write_str("DATE"),
            Self::Time => f.write_str("TIME"),
            Self::Timestamp { precision } => write!(f, "TIMESTAMP({precision})"),
            Self::ZonedTimestamp { precision } => {
                write!(f, "TIMESTAMP({precision}) WITH TIME ZONE")
            }
            Self::Clob(length) => write!(f, "CLOB({length})"),
            Self::DbClob(length) => write!(f, "DBCLOB({length})"),
            Self::Blob(length) => write!(f, "BLOB({length})"),
            Self::Xml => f.write_str("XML"),
        }
    }
}

/// A column as the catalog describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    /// For a distinct type, the built-in type that it rests on.
    pub data_type: DataType,
    /// The declared length of a string in CODEUNITS32, such as NCHAR. `data_type` has its room.
    pub code_points: Option<u32>,
    pub nullable: bool,
    /// The default as the catalog spells it, such as `'it''s'`, `CURRENT TIMESTAMP` or `NULL`.
    pub default: Option<String>,
    /// What ADD COLUMN gave the existing rows, spelled like `default`. Only LUW keeps it.
    pub implicit_value: Option<String>,
    pub identity: bool,
    /// Whether an expression, and not an identity, generates the value.
    pub generated: bool,
}

impl Column {
    /// A plain column without a default.
    pub fn new(name: impl Into<String>, data_type: DataType, nullable: bool) -> Self {
        Self {
            name: name.into(),
            data_type,
            code_points: None,
            nullable,
            default: None,
            implicit_value: None,
            identity: false,
            generated: false,
        }
    }

    /// What rows that are older than the column have in it, unless that is NULL.
    pub fn value_of_older_rows(&self) -> Option<&str> {
        let text = self.implicit_value.as_ref().or(self.default.as_ref())?;
        Some(text.trim()).filter(|text| !text.eq_ignore_ascii_case("NULL"))
    }

    /// The type as DDL spells it, with its string units.
    pub fn declared_type(&self) -> String {
        let spelled = self.data_type.to_string();
        match (self.code_points, spelled.split_once('(')) {
            (Some(length), Some((name, _))) => format!("{name}({length} CODEUNITS32)"),
            _ => spelled,
        }
    }
}

/// A source table. Each of its rows has one cell per column, in this order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub id: TableId,
    /// The database's name as the server spells it, if the definition comes from a server.
    pub database: Option<String>,
    pub columns: Vec<Column>,
    /// The columns of the primary key, else of the first unique index by name, in key order.
    pub key: Vec<usize>,
    /// The columns of every unique index, the primary key's included.
    pub unique_keys: Vec<Vec<usize>>,
    /// Whether the first of those is the primary key.
    pub has_primary_key: bool,
    /// The names of its further columns, which are hidden or of a type that cannot be read.
    pub left_out: Vec<String>,
}

impl Table {
    /// A table whose only unique key, if `key` is not empty, is that primary key.
    pub fn new(id: TableId, columns: Vec<Column>, key: Vec<usize>) -> Self {
        let unique_keys = if key.is_empty() {
            Vec::new()
        } else {
            vec![key.clone()]
        };
        Self {
            id,
            database: None,
            columns,
            has_primary_key: !key.is_empty(),
            key,
            unique_keys,
            left_out: Vec::new(),
        }
    }

    /// Whether no two rows can agree in all of these columns.
    pub fn is_unique(&self, columns: &[usize]) -> bool {
        self.unique_keys
            .iter()
            .any(|key| key.iter().all(|column| columns.contains(column)))
    }
}
