//! What is measured.

use super::workload::Shape;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    JsonSchemas,
    Avro,
}

const FORMATS: [(Format, &str); 3] = [
    (Format::Json, "json"),
    (Format::JsonSchemas, "json-schemas"),
    (Format::Avro, "avro"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Snapshot,
    /// A snapshot by signal, with Capture behind.
    Incremental,
    Streaming,
    ExactlyOnce,
    /// No backlog: the first table changes at a fixed rate.
    Steady,
}

/// What is loaded into the simulator, and where it and Kafka are.
#[derive(Clone, Copy, PartialEq)]
pub struct Load {
    pub shape: Shape,
    pub tables: usize,
    /// Of each table's topic.
    pub partitions: i32,
    pub events: u64,
    pub rows_per_transaction: u64,
    pub tables_per_transaction: u64,
    /// Only inserts, made before the tables are registered.
    pub is_for_snapshots: bool,
    pub is_far: bool,
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub load: Load,
    pub mode: Mode,
    pub format: Format,
}

/// The others say little more, and run only when they are named.
const DEFAULT_CASES: [&str; 10] = [
    "stream-100-json",
    "stream-100-json-schemas",
    "stream-100-avro",
    "exactly-once",
    "stream-1-json",
    "200-columns",
    FAR_SNAPSHOT,
    FAR_INCREMENTAL,
    FAR_SPREAD,
    FAR_QUIET,
];
pub const FAR_SNAPSHOT: &str = "far-snapshot";
pub const FAR_INCREMENTAL: &str = "far-incremental";
pub const FAR_SPREAD: &str = "far-spread";
pub const FAR_QUIET: &str = "far-quiet";

impl Load {
    pub const USUAL: Self = Self {
        shape: Shape::Orders,
        tables: 1,
        partitions: 3,
        events: 1_000_000,
        rows_per_transaction: 100,
        tables_per_transaction: 1,
        is_for_snapshots: false,
        is_far: false,
    };
}

impl Case {
    pub fn json(name: &str, load: Load, mode: Mode) -> Self {
        Self {
            name: name.into(),
            load,
            mode,
            format: Format::Json,
        }
    }

    /// Cases with the same load are neighbours. `size` replaces the transactions of 1 and of 100 rows.
    pub fn all(size: Option<u64>) -> Vec<Self> {
        let usual = Load {
            rows_per_transaction: size.unwrap_or(100),
            ..Load::USUAL
        };
        let rows = Load {
            events: 2_000_000,
            is_for_snapshots: true,
            ..usual
        };
        let in_each_format = |stem: &str, load, mode| {
            FORMATS.map(|(format, suffix)| Self {
                format,
                ..Self::json(&format!("{stem}-{suffix}"), load, mode)
            })
        };
        let streams = |size| {
            let load = Load {
                rows_per_transaction: size,
                ..usual
            };
            in_each_format(&format!("stream-{size}"), load, Mode::Streaming)
        };
        let mut cases = Vec::from(in_each_format("snapshot", rows, Mode::Snapshot));
        cases.extend(streams(usual.rows_per_transaction));
        cases.push(Self::json("exactly-once", usual, Mode::ExactlyOnce));
        if size.is_none() {
            cases.extend(streams(1));
        }
        let wide = Load {
            shape: Shape::Wide,
            events: 200_000,
            ..usual
        };
        let many = Load {
            tables: 500,
            partitions: 1,
            ..usual
        };
        let far_rows = Load {
            is_far: true,
            ..rows
        };
        let spread = Load {
            partitions: 6,
            events: 500_000,
            rows_per_transaction: 5,
            tables_per_transaction: 5,
            is_far: true,
            ..many
        };
        // Its events are the quiet tables' past.
        let quiet = Load {
            tables: 2000,
            events: 10_000,
            rows_per_transaction: 1,
            is_far: true,
            ..usual
        };
        cases.extend([
            Self::json("200-columns", wide, Mode::Streaming),
            Self::json("500-tables", many, Mode::Streaming),
            Self::json(FAR_SNAPSHOT, far_rows, Mode::Snapshot),
            Self::json(FAR_INCREMENTAL, far_rows, Mode::Incremental),
            Self::json(FAR_SPREAD, spread, Mode::Streaming),
            Self::json(FAR_QUIET, quiet, Mode::Steady),
        ]);
        cases
    }

    /// `size` as for [`Case::all`].
    pub fn is_default(&self, size: Option<u64>) -> bool {
        let usual_name =
            size.map(|size| self.name.replace(&format!("stream-{size}-"), "stream-100-"));
        DEFAULT_CASES.contains(&usual_name.as_ref().unwrap_or(&self.name).as_str())
    }

    pub fn is_snapshot(&self) -> bool {
        matches!(self.mode, Mode::Snapshot | Mode::Incremental)
    }

    pub fn is_plain_streaming(&self) -> bool {
        (self.load.shape, self.load.tables, self.mode, self.format)
            == (Shape::Orders, 1, Mode::Streaming, Format::Json)
    }
}
