//! The tables, and a backlog that is loaded once and read many times.

use std::time::Duration;

use anyhow::Result;
use db2stream_model::Lsn;
use fastrand::Rng;
use integration_tests::{Broker, Database, Pipeline};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::case::Load;
use super::cluster::Cluster;

/// What a round trip to Db2 takes in the far cases.
pub const DB2_DELAY: Duration = Duration::from_millis(2);
const UPDATE_PERCENT: u32 = 40;
const DELETE_PERCENT: u32 = 10;
pub const TABLE: &str = "ORDERS";
/// Names as short as the usual ones, since each event repeats them.
pub const SCHEMA: &str = "DB2INST1";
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
const NAMES: [&str; 16] = [
    "Ahmed",
    "Bergström",
    "Chen",
    "Dubois",
    "Eze",
    "Fernández",
    "Gupta",
    "Hoffmann",
    "Ito",
    "Jones",
    "Kowalczyk",
    "Lee",
    "Müller",
    "Nguyen",
    "Okafor",
    "Papadopoulos",
];
const WORDS: [&str; 16] = [
    "leave",
    "at",
    "gate",
    "floor",
    "call",
    "before",
    "delivery",
    "signed",
    "slip",
    "invoice",
    "fragile",
    "after",
    "noon",
    "reference",
    "urgent",
    "dock",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Ten columns and about 110 bytes.
    Orders,
    Wide,
}

/// The names of so many tables. None is the beginning of another.
pub fn table_names(count: usize) -> Vec<String> {
    match count {
        1 => vec![TABLE.into()],
        _ => (0..count).map(|at| format!("{TABLE}{at:05}")).collect(),
    }
}

impl Shape {
    pub fn columns(self) -> usize {
        if self == Self::Wide { 200 } else { 10 }
    }

    /// An integer that each update draws anew, and so tells a row's versions apart.
    pub fn version_column(self) -> &'static str {
        if self == Self::Wide {
            "C001"
        } else {
            "CUSTOMER_ID"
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

/// A simulator with empty captured tables, and the template that loads draw their values from.
pub fn create(cluster: &Cluster, shape: Shape, tables: usize) -> Result<Pipeline> {
    // Debezium has a cursor open on every CD table with changes, and each takes two descriptors.
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    let cursors = (tables.min(2000) + 95).to_string();
    let database = Database::simulator(["--cursors", &cursors])?;
    let mut pipeline = Pipeline::between(database, Broker::at(&cluster.direct)?)?;
    pipeline.worker.set("bootstrap.servers", &cluster.bootstrap);
    pipeline.schema = SCHEMA.into();
    pipeline.db2 = pipeline.database.connect(SCHEMA)?;
    (pipeline.connector).set("table.include.list", format!(r"{SCHEMA}\..*"));
    pipeline.connector.0.remove("poll.interval.ms");
    pipeline.worker.0.remove("offset.flush.interval.ms");

    let columns = shape.definition();
    for table in table_names(tables) {
        pipeline.captured_table(&table, &columns)?;
    }
    pipeline.execute(&format!("CREATE TABLE TEMPLATE.{TABLE} ({columns})"))?;
    let mut random = Rng::with_seed(1);
    let template_rows = if shape == Shape::Orders { 5000 } else { 500 };
    let rows = (0..template_rows).map(|id| shape.row(id, &mut random));
    let inserts = rows.map(|row| format!("INSERT INTO TEMPLATE.{TABLE} VALUES ({row})"));
    pipeline.db2.transaction(&Vec::from_iter(inserts))?;
    Ok(pipeline)
}

/// The same with one narrow table, on loopback.
pub fn create_one() -> Result<Pipeline> {
    create(&Cluster::near()?, Shape::Orders, 1)
}

/// The statement that adds the template's rows to a table. Their keys count up from the highest, or from 1.
pub fn loading(table: &str, rows: u64, rows_per_transaction: u64) -> String {
    format!("CALL SIM.LOAD('$S', '{table}', 'TEMPLATE', '{TABLE}', {rows}, {rows_per_transaction})")
}

/// The statement that makes `load.events` changes to the tables whose names begin with `prefix`.
pub fn changing(prefix: &str, load: &Load) -> String {
    let (updates, deletes) = match load.is_for_snapshots {
        true => (0, 0),
        false => (UPDATE_PERCENT, DELETE_PERCENT),
    };
    format!(
        "CALL SIM.WORKLOAD('$S', '{prefix}', 'TEMPLATE', '{TABLE}', {}, {}, {}, {updates}, {deletes})",
        load.events, load.rows_per_transaction, load.tables_per_transaction
    )
}

/// A commit without CD rows, after all so far. Debezium reads the commit of its offset again.
pub fn empty_commit(pipeline: &mut Pipeline) -> Result<Lsn> {
    pipeline.execute(&format!("UPDATE TEMPLATE.{TABLE} SET ID = 0 WHERE ID = 0"))?;
    pipeline.db2.synchpoint("ASNCDC")
}

pub struct Backlog {
    pub pipeline: Pipeline,
    /// The last commit before the backlog.
    pub start: Lsn,
}

impl Backlog {
    pub fn load(cluster: &Cluster, load: &Load) -> Result<Self> {
        let mut pipeline = create(cluster, load.shape, load.tables)?;
        let start = pipeline.db2.synchpoint("ASNCDC")?;
        if load.is_for_snapshots {
            // CD rows would double the time that the load takes.
            pipeline.execute(&format!("CALL ASNCDC.REMOVETABLE('$S', '{TABLE}')"))?;
        }
        pipeline.execute(&changing(TABLE, load))?;
        if load.is_for_snapshots {
            pipeline.register("$S", TABLE)?;
        }
        if load.is_far {
            pipeline.execute(&format!("CALL SIM.LATENCY({})", DB2_DELAY.as_millis()))?;
        }
        let compacted = [("cleanup.policy", "compact")];
        (pipeline.broker).create_topic(pipeline.offsets_topic(), 1, &compacted)?;
        Ok(Self { pipeline, start })
    }
}

/// The values of a row. Its texts vary in length, and only its note may be NULL.
pub fn order(id: u32, random: &mut Rng) -> String {
    let customer = random.u32(100_000..1_000_000);
    let quantity = random.u32(1..500);
    let amount = format!("{}.{:02}", random.u32(..20_000), random.u32(..100));
    let status = ["OPEN", "PACKED", "INVOICED", "RETURNED"][random.usize(..4)];
    let mut letters =
        |most| String::from_iter((0..random.usize(3..=most)).map(|_| random.lowercase()));
    let (given_name, login, domain) = (letters(10), letters(16), letters(12));
    let name = NAMES[random.usize(..NAMES.len())];
    let words = (0..random.usize(..10)).map(|_| match random.usize(..WORDS.len() + 4) {
        at if at < WORDS.len() => WORDS[at].into(),
        _ => random.u32(..100_000).to_string(),
    });
    let note = match Vec::from_iter(words) {
        words if words.len() < 2 => "NULL".into(),
        words => format!("'{}'", words.join(" ")),
    };
    let date = format!("2025-{:02}-{:02}", random.u32(1..13), random.u32(1..29));
    let (hour, minute, second) = (random.u32(..24), random.u32(..60), random.u32(..60));
    let micros = random.u32(..1_000_000);
    format!(
        "{id}, {customer}, {quantity}, {amount}, '{status}', '{name}, {given_name}', \
         '{login}@{domain}.example', {note}, \
         '{date}', '{date}-{hour:02}.{minute:02}.{second:02}.{micros:06}'"
    )
}
