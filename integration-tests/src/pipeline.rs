use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use db2stream_model::Lsn;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{Broker, Client, Database, Message, Process, Proxy, program, wait_for};

const JSON_CONVERTER: &str = "org.apache.kafka.connect.json.JsonConverter";
const AVRO_CONVERTER: &str = "io.confluent.connect.avro.AvroConverter";

/// The settings of a worker or a connector.
#[derive(Clone, Debug, Default)]
pub struct Properties(pub BTreeMap<String, String>);

impl Properties {
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.0.insert(key.into(), value.to_string());
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn to_text(&self) -> String {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('\n', "\\n");
        let lines = self.0.iter().map(|(k, v)| format!("{k}={}\n", escape(v)));
        lines.collect()
    }
}

/// A database, a broker and the configuration of a connector between them.
///
/// By default the connector takes the tables of [`Pipeline::schema`], which SQL names as `$S`, and
/// writes JSON without schemas.
pub struct Pipeline {
    /// A session of its own, beside the connector's.
    pub db2: Client,
    pub database: Database,
    pub broker: Broker,
    /// The connector's name. Unless changed it is also `topic.prefix`.
    pub name: String,
    pub schema: String,
    pub worker: Properties,
    pub connector: Properties,
    folder: TempDir,
}

impl Pipeline {
    /// For tests that inject no fault, and so can run against `DB2_TEST_URL`.
    pub fn new() -> Result<Self> {
        Self::between(Database::any()?, Broker::shared()?)
    }

    /// For tests that need the simulator. It is strict.
    pub fn simulated() -> Result<Self> {
        Self::between(Database::strict::<&str>([])?, Broker::shared()?)
    }

    pub fn between(database: Database, broker: Broker) -> Result<Self> {
        let name = format!("t{:010x}", fastrand::u64(..1 << 40));
        let schema = name.to_uppercase();
        let mut pipeline = Self {
            db2: database.connect(&schema)?,
            database,
            broker,
            name,
            schema,
            worker: Properties::default(),
            connector: Properties::default(),
            folder: TempDir::new()?,
        };
        pipeline
            .worker
            .set("bootstrap.servers", pipeline.broker.address())
            .set("offset.storage.topic", format!("{}-offsets", pipeline.name))
            .set("listeners", "http://127.0.0.1:0")
            .set("offset.storage.partitions", 1)
            .set("offset.storage.replication.factor", 1)
            .set("offset.flush.interval.ms", 100);
        pipeline
            .connector
            .set("connector.class", "io.debezium.connector.db2.Db2Connector")
            .set("topic.prefix", &pipeline.name)
            .set("table.include.list", format!(r"{}\..*", pipeline.schema))
            .set("poll.interval.ms", 20)
            .set("key.converter", JSON_CONVERTER)
            .set("key.converter.schemas.enable", false)
            .set("value.converter", JSON_CONVERTER)
            .set("value.converter.schemas.enable", false);
        pipeline.point_at_database();
        Ok(pipeline)
    }

    /// Sets the connector's host, port, database and login to those of [`Pipeline::database`].
    pub fn point_at_database(&mut self) {
        let settings = &self.database.settings;
        self.connector
            .set("database.hostname", &settings.host)
            .set("database.port", settings.port)
            .set("database.dbname", &settings.name)
            .set("database.user", &settings.user)
            .set("database.password", settings.password.expose());
    }

    /// Has the connector, but not [`Pipeline::db2`], reach Db2 through a proxy, which starts out down.
    pub fn proxy_for_database(&mut self) -> Result<Proxy> {
        let proxy = Proxy::to(&self.database.address())?;
        self.connector
            .set("database.hostname", "127.0.0.1")
            .set("database.port", proxy.port());
        Ok(proxy)
    }

    /// Has the connector reach Kafka through a proxy, which starts out down.
    pub fn proxy_for_broker(&mut self) -> Result<Proxy> {
        let proxy = Proxy::to_kafka(self.broker.address())?;
        self.worker.set("bootstrap.servers", proxy.address());
        Ok(proxy)
    }

    /// Writes keys and values as Avro, with the schemas in this registry.
    pub fn use_avro(&mut self, registry_url: &str) {
        self.connector.0.retain(|k, _| !k.contains(".converter"));
        for side in ["key", "value"] {
            self.connector
                .set(&format!("{side}.converter"), AVRO_CONVERTER)
                .set(
                    &format!("{side}.converter.schema.registry.url"),
                    registry_url,
                );
        }
    }

    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.db2.execute(sql)
    }

    /// Creates `$S.table` with these column definitions and registers it with Capture.
    pub fn captured_table(&mut self, table: &str, columns: &str) -> Result<()> {
        self.execute(&format!("CREATE TABLE $S.{table} ({columns})"))?;
        self.register("$S", table)
    }

    /// Registers a table with Capture. `schema` may be `$S`.
    pub fn register(&mut self, schema: &str, table: &str) -> Result<()> {
        self.execute(&format!("CALL ASNCDC.ADDTABLE('{schema}', '{table}')"))
    }

    /// The topic of `$S.table`.
    pub fn topic(&self, table: &str) -> String {
        let prefix = self.connector.get("topic.prefix").unwrap_or_default();
        format!("{prefix}.{}.{table}", self.schema)
    }

    pub fn offsets_topic(&self) -> &str {
        self.worker.get("offset.storage.topic").unwrap_or_default()
    }

    /// The records of `$S.table` so far.
    pub fn records(&self, table: &str) -> Result<Vec<Message>> {
        self.broker.read(&self.topic(table))
    }

    /// The values of [`Pipeline::records`] as JSON, with null for a tombstone.
    pub fn events(&self, table: &str) -> Result<Vec<Json>> {
        let records = self.records(table)?;
        records.iter().map(Message::value_json).collect()
    }

    /// What a consumer that applies the records by key ends up with: each key's `after`.
    pub fn applied(&self, table: &str) -> Result<BTreeMap<String, Json>> {
        let mut rows = BTreeMap::new();
        self.broker.for_each(&self.topic(table), |record| {
            let key = record.key_json()?.to_string();
            match record.value_json()?.get("after") {
                None | Some(Json::Null) => rows.remove(&key),
                Some(after) => rows.insert(key, after.clone()),
            };
            Ok(())
        })?;
        Ok(rows)
    }

    /// A path in a folder that goes with the pipeline.
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// `db2stream SUBCOMMAND` on files with the present settings. `tail` gets no worker file.
    pub fn command(&self, subcommand: &str) -> Result<Command> {
        let mut command = program("db2stream")?;
        command.arg(subcommand);
        if subcommand != "tail" {
            let worker = self.path("worker.properties");
            fs::write(&worker, self.worker.to_text())?;
            command.arg(worker);
        }
        let connector = self.path("connector.json");
        let body = json!({"name": self.name, "config": self.connector.0});
        fs::write(&connector, format!("{body:#}"))?;
        command.arg(connector);
        Ok(command)
    }

    /// Starts `db2stream run` and returns at once.
    pub fn spawn(&self) -> Result<Process> {
        Process::spawn(&mut self.command("run")?)
    }

    /// Starts `db2stream run` and waits until it is past any snapshot.
    pub fn start(&self) -> Result<Process> {
        let mut connector = self.spawn()?;
        connector.wait_for_log("streaming from")?;
        Ok(connector)
    }

    /// Starts the connector, drains it and stops it in order.
    pub fn run_to_end(&mut self) -> Result<Process> {
        let mut connector = self.start()?;
        self.drain(&mut connector)?;
        connector.terminate()?;
        Ok(connector)
    }

    /// Waits until the stored offset is behind all that has been committed, so it is all in Kafka.
    /// That includes repairs, and the snapshots that signals ask for unless they are paused.
    pub fn drain(&mut self, connector: &mut Process) -> Result<()> {
        self.wait_for_capture()?;
        let capture_schema = self.connector.get("cdc.control.schema").unwrap_or("ASNCDC");
        let bound = self.db2.synchpoint(capture_schema)?;
        let mut offset = Json::Null;
        connector
            .wait_for(&format!("an offset behind commit {bound}"), |_| {
                offset = self.offset()?;
                let is_done = is_behind(&offset, bound) && !has_signalled_work(&offset);
                Ok((is_done && !self.has_pending_repair()?).then_some(()))
            })
            .with_context(|| format!("the stored offset is {offset}"))
    }

    /// The key under which Kafka Connect stores this connector's offset.
    pub fn offset_key(&self) -> String {
        json!([self.name, {"server": self.connector.get("topic.prefix")}]).to_string()
    }

    /// The stored offset without the members that tell how it was stored; null when there is none.
    pub fn offset(&self) -> Result<Json> {
        let key = self.offset_key();
        let records = self.broker.read(self.offsets_topic())?;
        let newest = records
            .iter()
            .rfind(|record| record.key.as_deref() == Some(key.as_bytes()));
        let mut offset = newest.map_or(Ok(Json::Null), Message::value_json)?;
        let of_storage = ["db2stream_tables", "db2stream_written", "db2stream_rewrite"];
        if let Some(members) = offset.as_object_mut() {
            members.retain(|name, _| !of_storage.contains(&name.as_str()));
        }
        Ok(offset)
    }

    pub fn set_offset(&self, offset: &Json) -> Result<()> {
        (self.broker).write(
            self.offsets_topic(),
            &self.offset_key(),
            &offset.to_string(),
        )
    }

    /// The newest record of each table, by the table's name without its schema.
    pub fn table_records(&self) -> Result<BTreeMap<String, Json>> {
        let mut records = BTreeMap::new();
        for record in self.broker.read(self.offsets_topic())? {
            let key = record.key_json().unwrap_or_default();
            if let Some(table) = key[1]["db2stream_table"].as_str()
                && key[0] == self.name
            {
                records.insert(table.to_owned(), record.value_json()?);
            }
        }
        records.retain(|_, record| !record.is_null());
        Ok(records)
    }

    /// Null if the table has no record.
    pub fn table_record(&self, table: &str) -> Result<Json> {
        Ok(self.table_records()?.remove(table).unwrap_or_default())
    }

    /// Whether a table's record tells of a repair, or of a snapshot in the background.
    pub fn has_pending_repair(&self) -> Result<bool> {
        let is_pending = |it: &Json| it["has_gap"] == true || it["snapshot_of"] == "gap";
        Ok(self.table_records()?.values().any(is_pending))
    }

    /// A real Capture trails the log: commit a row of our own, and wait for it in its CD table.
    pub fn wait_for_capture(&mut self) -> Result<()> {
        if self.database.is_simulator() {
            return Ok(());
        }
        let find = "SELECT CD_OWNER, CD_TABLE FROM ASNCDC.IBMSNAP_REGISTER \
                    WHERE SOURCE_OWNER = '$S_FENCE'";
        if self.db2.query(find)?.is_empty() {
            self.execute("CREATE TABLE $S_FENCE.FENCE (MARK BIGINT)")?;
            self.register("$S_FENCE", "FENCE")?;
        }
        let names = self.db2.query(find)?.concat();
        let names: Vec<_> = names.iter().filter_map(Json::as_str).collect();
        let mark = fastrand::u32(..);
        self.execute(&format!("INSERT INTO $S_FENCE.FENCE VALUES ({mark})"))?;
        let arrived = format!("SELECT MARK FROM {} WHERE MARK = {mark}", names.join("."));
        wait_for("Capture to catch up", || {
            Ok(self.db2.query(&arrived)?.pop())
        })
        .map(drop)
    }
}

fn is_behind(offset: &Json, bound: Lsn) -> bool {
    let Some(commit) = offset["commit_lsn"].as_str().and_then(Lsn::parse) else {
        return false;
    };
    let whole = offset["db2stream_position"] == "after_commit";
    offset["snapshot_completed"] != false && (commit > bound || commit == bound && whole)
}

fn has_signalled_work(offset: &Json) -> bool {
    let progress = offset["db2stream_signals"].as_str();
    let progress: Json = progress
        .and_then(|text| text.parse().ok())
        .unwrap_or_default();
    let has = |kind| !progress[kind][0].is_null();
    has("blocking") || has("incremental") && progress["paused"] == false
}
