//! Hands a loaded pipeline from Debezium to db2stream and back, on the same two files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use integration_tests::connect::{ConnectBuilder, ConnectWorker};
use integration_tests::{Client, Pipeline, Process, Registry, program, wait_for};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use super::{avro, boundaries, debezium};

const TABLE: &str = "ACCOUNTS";
const FIRST_ROWS: u64 = 200;
/// What each connector must write before it is stopped.
const RECORDS_PER_TURN: u64 = 1500;
/// An insert, an update, a key change and a delete, with their tombstones.
const EVENTS_PER_TRANSACTION: usize = 7;
/// The same without the tombstones, as an END record counts them.
const CHANGES_PER_TRANSACTION: u64 = 5;

#[derive(Clone, Copy)]
pub struct Route {
    pub name: &'static str,
    /// Otherwise the snapshot, the offset and the history that Debezium finds are all db2stream's.
    debezium_begins: bool,
    stop: Signal,
    /// The Connect worker stays up, and only its connector is stopped and resumed.
    keeps_worker: bool,
    is_exactly_once: bool,
}

const CLEAN: Route = Route {
    name: "cutover and rollback after clean stops",
    debezium_begins: true,
    stop: Signal::TERM,
    keeps_worker: false,
    is_exactly_once: false,
};

pub const ROUTES: [Route; 5] = [
    CLEAN,
    Route {
        name: "cutover and rollback after SIGKILL",
        stop: Signal::KILL,
        ..CLEAN
    },
    Route {
        name: "Debezium on db2stream's own history",
        debezium_begins: false,
        ..CLEAN
    },
    Route {
        name: "cutover and rollback of one connector",
        keeps_worker: true,
        ..CLEAN
    },
    Route {
        name: "cutover and rollback after SIGKILL under exactly-once",
        stop: Signal::KILL,
        is_exactly_once: true,
        ..CLEAN
    },
];

/// An operation, a key and the row's version, which no two changes share. A tombstone has version 0.
type Event = (String, u64, u64);

/// The rows' versions by key, and every event that the changes so far must give.
struct Ledger {
    rows: BTreeMap<u64, u64>,
    events: BTreeSet<Event>,
    clock: u64,
}

pub fn run(route: Route) -> Result<String> {
    let mut pipeline = Pipeline::simulated()?;
    let registry = Registry::start()?;
    pipeline.use_avro(&registry.url());
    let history = format!("{}-history", pipeline.name);
    debezium::keep_history(&mut pipeline, &history);
    (pipeline.connector)
        .set("poll.interval.ms", 100)
        .set("provide.transaction.metadata", true)
        .set("value.converter.ignore.default.for.nullables", false)
        .set("topic.creation.default.partitions", 3)
        .set("topic.creation.default.replication.factor", 1);
    // While the column moves, Debezium reads the table from the catalog and would not need the history.
    pipeline.execute(&format!(
        "CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT({})",
        u8::from(route.debezium_begins)
    ))?;
    pipeline.captured_table(
        TABLE,
        "ID BIGINT NOT NULL PRIMARY KEY, VERSION BIGINT NOT NULL, BALANCE DECIMAL(15,2) DEFAULT 1.50, \
         OWNER VARCHAR(30) NOT NULL DEFAULT 'nobody', OPENED TIMESTAMP NOT NULL DEFAULT CURRENT TIMESTAMP",
    )?;
    let mut ledger = Ledger {
        rows: BTreeMap::new(),
        events: BTreeSet::new(),
        clock: 0,
    };
    let first: Vec<_> = (0..FIRST_ROWS).map(|_| ledger.insert("r")).collect();
    pipeline.db2.transaction(&first)?;

    let mut builder = debezium::worker(&format!("{}-connect", pipeline.name))?
        .set("offset.flush.interval.ms", 1000);
    if route.is_exactly_once {
        builder = builder.set("exactly.once.source.support", "enabled");
    }
    let (schemas, duplicates) = {
        let mut worker = builder.start()?;
        let mut turns = Turns {
            pipeline: &pipeline,
            route,
            worker: &mut worker,
            builder: &builder,
            db2stream: None,
        };
        turns.begin()?;
        let (mut client, done) = (
            pipeline.database.connect(&pipeline.schema)?,
            AtomicBool::new(false),
        );
        let schemas = thread::scope(|scope| {
            let writer = scope.spawn(|| ledger.write(&mut client, &done));
            let schemas = turns.hand_over_and_back(&registry);
            done.store(true, Ordering::Relaxed);
            writer
                .join()
                .map_err(|_| anyhow!("the writer has panicked"))??;
            schemas
        })?;
        // The offset reaches this commit only when all earlier ones are in Kafka.
        client.execute(&ledger.insert("c"))?;
        debezium::wait_for_offset(&worker, &pipeline, client.synchpoint("ASNCDC")?)?;
        let last = ("c".to_owned(), ledger.clock, ledger.clock);
        let events = wait_for("the last change", || {
            Ok(Some(read(&pipeline, &registry)?).filter(|events| events.contains(&last)))
        })?;
        boundaries::check(&pipeline, &registry, TABLE, CHANGES_PER_TRANSACTION)?;
        (schemas, ledger.check(&events)?)
    };
    // Debezium's offset does not say how much of its transaction was sent, in either direction.
    let has_lost_offsets = route.stop == Signal::KILL && !route.is_exactly_once;
    let handovers = 1 + usize::from(route.debezium_begins);
    ensure!(
        has_lost_offsets || duplicates <= handovers * EVENTS_PER_TRANSACTION,
        "{duplicates} records came twice, which is more than one transaction for each handover"
    );
    ensure!(
        registry.subjects() == schemas,
        "the registry has gained a schema: {:?}",
        registry.subjects().get(schemas.len())
    );
    Ok(format!(
        "{} events, none lost, {duplicates} repeated, one snapshot, no new schema version",
        ledger.events.len()
    ))
}

struct Turns<'a> {
    pipeline: &'a Pipeline,
    route: Route,
    builder: &'a ConnectBuilder,
    worker: &'a mut ConnectWorker,
    db2stream: Option<Process>,
}

impl Turns<'_> {
    /// Starts the first connector, and waits until it streams.
    fn begin(&mut self) -> Result<()> {
        if self.route.debezium_begins {
            debezium::submit(self.worker, self.pipeline)?;
            return debezium::wait_for_streaming(self.worker, self.pipeline);
        }
        stop(&mut self.worker.process, Signal::TERM)?;
        self.start_db2stream()
    }

    fn start_db2stream(&mut self) -> Result<()> {
        let connector = self.pipeline.path("connector.json");
        fs::write(
            &connector,
            json!({"name": self.pipeline.name, "config": self.pipeline.connector.0}).to_string(),
        )?;
        let mut command = program("db2stream")?;
        let process = self.db2stream.insert(Process::spawn(
            command
                .arg("run")
                .arg(self.worker.properties_file())
                .arg(connector),
        )?);
        process.wait_for_log("streaming from").map(drop)
    }

    /// Returns the schemas that the first connector registered.
    fn hand_over_and_back(
        &mut self,
        registry: &Registry,
    ) -> Result<Vec<integration_tests::Subject>> {
        let mut schemas = None;
        if self.route.debezium_begins {
            self.let_debezium_work()?;
            if self.route.keeps_worker {
                debezium::stop(self.worker, self.pipeline)?;
            } else {
                stop(&mut self.worker.process, self.route.stop)?;
            }
            schemas = Some(registry.subjects());
            self.start_db2stream()?;
        }
        let mut process = self.db2stream.take().context("db2stream has not started")?;
        let (topic, broker) = (self.pipeline.topic(TABLE), &self.pipeline.broker);
        let (enough, stored) = (
            broker.count(&topic)? + RECORDS_PER_TURN,
            self.offsets_stored()?,
        );
        process.wait_for("db2stream's records and offsets", |_| {
            Ok((broker.count(&topic)? >= enough && self.offsets_stored()? > stored).then_some(()))
        })?;
        stop(&mut process, self.route.stop)?;
        let schemas = schemas.unwrap_or_else(|| registry.subjects());

        if self.route.keeps_worker {
            debezium::resume(self.worker, self.pipeline)?;
        } else {
            *self.worker = self.builder.start()?;
            debezium::submit(self.worker, self.pipeline)?;
            debezium::wait_for_streaming(self.worker, self.pipeline)?;
        }
        self.let_debezium_work()?;
        Ok(schemas)
    }

    fn offsets_stored(&self) -> Result<u64> {
        self.pipeline
            .broker
            .count(&format!("{}-connect-offset", self.pipeline.name))
    }

    /// Waits for a turn's records, and then for an offset behind them.
    fn let_debezium_work(&self) -> Result<()> {
        let (topic, broker) = (self.pipeline.topic(TABLE), &self.pipeline.broker);
        let enough = broker.count(&topic)? + RECORDS_PER_TURN;
        debezium::wait(self.worker, self.pipeline, "Debezium's records", || {
            Ok((broker.count(&topic)? >= enough).then_some(()))
        })?;
        let later = self.pipeline.database.connect("")?.synchpoint("ASNCDC")?;
        debezium::wait_for_offset(self.worker, self.pipeline, later)
    }
}

fn stop(process: &mut Process, signal: Signal) -> Result<()> {
    process.signal(signal)?;
    wait_for("the process to end", || process.ended()).map(drop)
}

fn read(pipeline: &Pipeline, registry: &Registry) -> Result<Vec<Event>> {
    let records = pipeline.broker.read(&pipeline.topic(TABLE))?;
    let subjects = registry.subjects();
    let datum = |bytes: &Option<Vec<u8>>| match bytes {
        Some(bytes) => avro::decode(&subjects, bytes).map(|(_, datum)| datum),
        None => Ok(Json::Null),
    };
    let event = |record: &integration_tests::Message| {
        let (key, value) = (datum(&record.key)?, datum(&record.value)?);
        let row = &value[if value["op"] == "d" {
            "before"
        } else {
            "after"
        }];
        let id = key["ID"].as_u64().context("a record has no key")?;
        Ok((
            value["op"].as_str().unwrap_or("tombstone").to_owned(),
            id,
            row["VERSION"].as_u64().unwrap_or(0),
        ))
    };
    records.iter().map(event).collect()
}

impl Ledger {
    /// Notes a new version of the row with this key, or of a new row.
    fn put(&mut self, operation: &str, id: Option<u64>) -> u64 {
        self.clock += 1;
        let id = id.unwrap_or(self.clock);
        self.rows.insert(id, self.clock);
        self.events.insert((operation.into(), id, self.clock));
        self.clock
    }

    fn take(&mut self, id: u64) {
        let version = self.rows.remove(&id).unwrap_or_default();
        self.events
            .extend([("d".into(), id, version), ("tombstone".into(), id, 0)]);
    }

    fn insert(&mut self, operation: &str) -> String {
        let id = self.put(operation, None);
        format!("INSERT INTO $S.{TABLE} (ID, VERSION) VALUES ({id}, {id})")
    }

    fn write(&mut self, client: &mut Client, done: &AtomicBool) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        while !done.load(Ordering::Relaxed) {
            let ids = random.choose_multiple(self.rows.keys().copied(), 3);
            let (updated, moved, deleted) = (ids[0], ids[1], ids[2]);
            let insert = self.insert("c");
            let (version, new_key) = (self.put("u", Some(updated)), self.put("c", None));
            self.take(moved);
            self.take(deleted);
            client.transaction(&[
                insert,
                format!("UPDATE $S.{TABLE} SET VERSION = {version} WHERE ID = {updated}"),
                format!(
                    "UPDATE $S.{TABLE} SET ID = {new_key}, VERSION = {new_key} WHERE ID = {moved}"
                ),
                format!("DELETE FROM $S.{TABLE} WHERE ID = {deleted}"),
            ])?;
            // The pace of the load, which leaves the connectors time to keep up.
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Returns how many records came more than once.
    fn check(&self, arrived: &[Event]) -> Result<usize> {
        let distinct: BTreeSet<_> = arrived.iter().cloned().collect();
        let lost: Vec<_> = self.events.difference(&distinct).take(10).collect();
        ensure!(lost.is_empty(), "lost: {lost:?}");
        let foreign: Vec<_> = distinct.difference(&self.events).take(10).collect();
        ensure!(foreign.is_empty(), "events of no change: {foreign:?}");
        let reads = arrived
            .iter()
            .filter(|(operation, ..)| operation == "r")
            .count();
        ensure!(
            reads as u64 == FIRST_ROWS,
            "{reads} rows came from snapshots, of {FIRST_ROWS}"
        );
        let mut applied = BTreeMap::new();
        for (operation, id, version) in arrived {
            match operation.as_str() {
                "d" | "tombstone" => applied.remove(id),
                _ => applied.insert(*id, *version),
            };
        }
        ensure!(
            applied == self.rows,
            "the topic, applied by key, is not the table"
        );
        Ok(arrived.len() - distinct.len())
    }
}
