//! The tables, and a backlog of inserts that is loaded once and read many times.

use anyhow::Result;
use db2stream_model::Lsn;
use fastrand::Rng;
use integration_tests::{Broker, Database, Pipeline};

pub const TABLE: &str = "ORDERS";
/// Names as short as the usual ones, since each event repeats them.
const SCHEMA: &str = "DB2INST1";
const ORDER_COLUMNS: &str = "ID BIGINT NOT NULL PRIMARY KEY, CUSTOMER_ID INTEGER NOT NULL, \
    QUANTITY SMALLINT, AMOUNT DECIMAL(12,2), STATUS CHAR(8), NAME VARCHAR(40), EMAIL VARCHAR(60), \
    NOTE VARCHAR(100), ORDER_DATE DATE, UPDATED_AT TIMESTAMP";
const WIDE_TYPES: [&str; 6] = [
    "INTEGER",
    "DECIMAL(12,2)",
    "VARCHAR(20)",
    "SMALLINT",
    "CHAR(4)",
    "DATE",
];
/// Of many tables, each gets this many rows before the next has its turn.
pub const TURN: u64 = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// One table of ten columns and about 150 bytes.
    Orders,
    Wide,
    /// Many tables like `Orders`.
    Many,
}

impl Shape {
    pub fn columns(self) -> usize {
        if self == Self::Wide { 200 } else { 10 }
    }

    pub fn tables(self) -> Vec<String> {
        match self {
            Self::Many => (0..500).map(|at| format!("{TABLE}{at:03}")).collect(),
            _ => vec![TABLE.into()],
        }
    }

    fn definition(self) -> String {
        if self != Self::Wide {
            return ORDER_COLUMNS.into();
        }
        let columns = (1..self.columns()).zip(WIDE_TYPES.iter().cycle());
        let columns: String = columns.map(|(at, ty)| format!(", C{at:03} {ty}")).collect();
        format!("ID BIGINT NOT NULL PRIMARY KEY{columns}")
    }

    fn row(self, id: u32, random: &mut Rng) -> String {
        if self != Self::Wide {
            return order(id, random);
        }
        let value = |at| match at % WIDE_TYPES.len() {
            0 => format!(", {}", random.u32(..1_000_000)),
            1 => format!(", {}.{:02}", random.u32(..20_000), random.u32(..100)),
            2 => format!(", 'ref {}'", random.u32(..1_000_000)),
            3 => format!(", {}", random.u32(..500)),
            4 => format!(", '{}'", ["OPEN", "DUE", "PAID"][random.usize(..3)]),
            _ => format!(", '2025-{:02}-{:02}'", random.u32(1..13), random.u32(1..29)),
        };
        let values: String = (0..self.columns() - 1).map(value).collect();
        format!("{id}{values}")
    }
}

/// A simulator with the captured tables, empty, and the rows that a load repeats under new keys.
pub fn create(shape: Shape) -> Result<Pipeline> {
    let tables = shape.tables();
    // Debezium has a cursor open on every CD table at once.
    let cursors = (tables.len() + 95).to_string();
    let database = Database::simulator(["--cursors", &cursors])?;
    let mut pipeline = Pipeline::between(database, Broker::shared()?)?;
    pipeline.schema = SCHEMA.into();
    pipeline.db2 = pipeline.database.connect(SCHEMA)?;
    (pipeline.connector).set("table.include.list", format!(r"{SCHEMA}\..*"));
    pipeline.connector.0.remove("poll.interval.ms");
    pipeline.worker.0.remove("offset.flush.interval.ms");

    let columns = shape.definition();
    for table in &tables {
        pipeline.captured_table(table, &columns)?;
    }
    pipeline.execute(&format!("CREATE TABLE TEMPLATE.{TABLE} ({columns})"))?;
    let mut random = Rng::with_seed(1);
    let distinct_rows = if shape == Shape::Orders { 1000 } else { TURN };
    let rows = (0..distinct_rows as u32).map(|id| shape.row(id, &mut random));
    let inserts = rows.map(|row| format!("INSERT INTO TEMPLATE.{TABLE} VALUES ({row})"));
    pipeline.db2.transaction(&Vec::from_iter(inserts))?;
    Ok(pipeline)
}

/// The statement that adds rows to a table. Their keys count up from the highest, or from 1.
pub fn loading(table: &str, rows: u64, rows_per_transaction: u64) -> String {
    format!("CALL SIM.LOAD('$S', '{table}', 'TEMPLATE', '{TABLE}', {rows}, {rows_per_transaction})")
}

pub struct Backlog {
    pub pipeline: Pipeline,
    pub shape: Shape,
    /// The last commit before the backlog.
    pub start: Lsn,
    pub rows_by_table: Vec<u64>,
}

impl Backlog {
    pub fn load(shape: Shape, events: u64, rows_per_transaction: u64) -> Result<Self> {
        let mut pipeline = create(shape)?;
        let start = pipeline.db2.synchpoint("ASNCDC")?;
        let tables = shape.tables();
        let turn = if shape == Shape::Many { TURN } else { events };
        let mut rows_by_table = vec![0; tables.len()];
        for (first, at) in (0..events)
            .step_by(turn as usize)
            .zip((0..tables.len()).cycle())
        {
            let rows = turn.min(events - first);
            pipeline.execute(&loading(&tables[at], rows, rows_per_transaction))?;
            rows_by_table[at] += rows;
        }
        Ok(Self {
            pipeline,
            shape,
            start,
            rows_by_table,
        })
    }

    pub fn events(&self) -> u64 {
        self.rows_by_table.iter().sum()
    }
}

pub fn order(id: u32, random: &mut Rng) -> String {
    let customer = random.u32(100_000..1_000_000);
    let quantity = random.u32(1..500);
    let amount = format!("{}.{:02}", random.u32(..20_000), random.u32(..100));
    let status = ["OPEN", "PACKED", "INVOICED", "RETURNED"][random.usize(..4)];
    let (gate, floor) = (random.u32(1000..10_000), random.u32(10..40));
    let date = format!("2025-{:02}-{:02}", random.u32(1..13), random.u32(1..29));
    let (hour, minute, second) = (random.u32(..24), random.u32(..60), random.u32(..60));
    let micros = random.u32(..1_000_000);
    format!(
        "{id}, {customer}, {quantity}, {amount}, '{status}', 'Trade account {customer}', \
         'purchase{customer}@example.org', \
         'Leave at gate {gate}, floor {floor}, and ask for a signed slip', \
         '{date}', '{date}-{hour:02}.{minute:02}.{second:02}.{micros:06}'"
    )
}
