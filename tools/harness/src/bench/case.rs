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
    Streaming,
    ExactlyOnce,
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub shape: Shape,
    pub rows_per_transaction: u64,
    pub mode: Mode,
    pub format: Format,
}

impl Case {
    /// Cases that can share a backlog are neighbours. `size` replaces every size of transaction.
    pub fn all(size: Option<u64>) -> Vec<Self> {
        let usual = size.unwrap_or(100);
        let json = |name: &str, shape, mode| Self {
            name: name.into(),
            shape,
            rows_per_transaction: usual,
            mode,
            format: Format::Json,
        };
        let in_each_format = |stem: &str, mode, rows_per_transaction| {
            FORMATS.map(|(format, suffix)| Self {
                format,
                rows_per_transaction,
                ..json(&format!("{stem}-{suffix}"), Shape::Orders, mode)
            })
        };
        let streams = |size| in_each_format(&format!("stream-{size}"), Mode::Streaming, size);
        let mut cases = Vec::from(in_each_format("snapshot", Mode::Snapshot, usual));
        cases.extend(streams(usual));
        cases.push(json("exactly-once", Shape::Orders, Mode::ExactlyOnce));
        if size.is_none() {
            cases.extend(streams(1));
        }
        cases.push(json("200-columns", Shape::Wide, Mode::Streaming));
        cases.push(json("500-tables", Shape::Many, Mode::Streaming));
        cases
    }

    pub fn shares_backlog(&self, other: &Self) -> bool {
        (self.shape, self.rows_per_transaction) == (other.shape, other.rows_per_transaction)
    }

    pub fn is_plain_streaming(&self) -> bool {
        (self.shape, self.mode, self.format) == (Shape::Orders, Mode::Streaming, Format::Json)
    }
}
