//! Puts a simulator and fresh topics into a state that `fixtures/bf1bf3e` has recorded.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use integration_tests::{DEADLINE, Pipeline, wait_for};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value as Json;

/// How many records each topic was given.
pub type Counts = BTreeMap<String, usize>;

pub fn restore(case: &str) -> Result<(Pipeline, Counts)> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.schema = "BANK".into();
    let settings: BTreeMap<String, String> = serde_json::from_str(&read("connector.json")?)?;
    pipeline.connector.0.extend(settings);
    run_script(&mut pipeline, case)?;
    let counts = write_records(&mut pipeline, case)?;
    Ok((pipeline, counts))
}

fn read(file: &str) -> Result<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/bf1bf3e");
    fs::read_to_string(folder.join(file)).with_context(|| format!("cannot read {file}"))
}

fn run_script(pipeline: &mut Pipeline, case: &str) -> Result<()> {
    let script = read("tables.sql")? + &read(&format!("{case}.sql"))?;
    let lines = script.split_inclusive('\n');
    let statements = String::from_iter(lines.filter(|line| !line.starts_with("--")));
    for statement in statements.split_terminator(";\n") {
        pipeline.execute(statement.trim())?;
    }
    let position = pipeline.db2.synchpoint("ASNCDC")?;
    ensure!(
        script.ends_with(&format!("-- SYNCHPOINT {position}\n")),
        "{case}.sql now ends at {position}, so the recorded positions mean other commits"
    );
    Ok(())
}

fn write_records(pipeline: &mut Pipeline, case: &str) -> Result<Counts> {
    let text = read(&format!("{case}.tsv"))?
        .replace("${prefix}", &pipeline.name)
        .replace("${port}", &pipeline.database.settings.port.to_string());
    let mut counts = Counts::new();
    let mut records = Vec::new();
    for line in text.lines() {
        let (topic, rest) = line.split_once('\t').context("a line has no key")?;
        let (key, value) = rest.split_once('\t').context("a line has no value")?;
        *counts.entry(topic.into()).or_default() += 1;
        records.push((topic, key, with_creation_time(pipeline, key, value)?));
    }
    for topic in counts.keys() {
        let holds_rows = topic.contains(".BANK.") || topic.contains(".OPS.");
        let policy = if holds_rows { "delete" } else { "compact" };
        (pipeline.broker).create_topic(topic, 1, &[("cleanup.policy", policy)])?;
    }
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", pipeline.broker.address())
        .set("enable.idempotence", "true")
        .create()?;
    for (topic, key, value) in &records {
        let mut record = BaseRecord::to(topic).key(*key);
        record.payload = Some(value).filter(|value| !value.is_empty());
        producer.send(record).map_err(|(error, _)| error)?;
    }
    producer.flush(DEADLINE)?;
    for (topic, &count) in &counts {
        wait_for(&format!("{count} records in {topic}"), || {
            Ok((pipeline.broker.count(topic)? == count as u64).then_some(()))
        })?;
    }
    Ok(counts)
}

/// Gives a table's record the creation time of this simulator's CD table, and changes no other byte.
fn with_creation_time(pipeline: &mut Pipeline, key: &str, value: &str) -> Result<String> {
    const MEMBER: &str = "\"cd_table_created_ns\":";
    let Some((before, rest)) = value.split_once(MEMBER) else {
        return Ok(value.into());
    };
    let key: Json = key.parse()?;
    let name = |member| key[1][member].as_str().context("not a table's key");
    let rows = pipeline.db2.query(&format!(
        "SELECT DAYS(CREATE_TIME) - DAYS(DATE '1970-01-01'), \
         HOUR(CREATE_TIME) * 3600 + MINUTE(CREATE_TIME) * 60 + SECOND(CREATE_TIME), MICROSECOND(CREATE_TIME) \
         FROM SYSCAT.TABLES WHERE TABSCHEMA = 'ASNCDC' AND TABNAME = 'CDC_{}_{}'",
        name("db2stream_schema")?,
        name("db2stream_table")?
    ))?;
    let [days, seconds, microseconds]: [i64; 3] = serde_json::from_value(rows.concat().into())?;
    let created = ((days * 86_400 + seconds) * 1_000_000 + microseconds) * 1_000;
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    Ok(format!("{before}{MEMBER}{created}{after}"))
}
