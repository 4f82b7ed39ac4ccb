//! Plays a scenario's steps through the simulator, the binary and Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use db2stream_model::Lsn;
use integration_tests::{Broker, Database, Message, Pipeline, Process, Registry, Subject};
use serde_json::{Value as Json, json};

use crate::scenario::{Scenario, Step};

const HISTORY_TOPIC: &str = "schema.history.internal.kafka.topic";

pub fn run(folder: &Path) -> Result<()> {
    let scenario = Scenario::load(folder)?;
    let replay = Replay::of(&scenario, &Layout::default())?;
    replay.write(&scenario, &mut BufWriter::new(io::stdout().lock()))?;
    replay.outcome
}

/// What exists before the connector starts. By default nothing does, and a topic gets one partition.
#[derive(Default)]
pub struct Layout {
    pub topics_of_12: BTreeSet<String>,
    pub subjects: Vec<Subject>,
}

pub struct Replay {
    pub topics: BTreeMap<String, Vec<Message>>,
    pub subjects: Vec<Subject>,
    /// An error if the connector failed. What it wrote until then is still there.
    pub outcome: Result<()>,
}

impl Replay {
    /// Leaves the broker as it found it, since the next scenario uses the same topic names.
    pub fn of(scenario: &Scenario, layout: &Layout) -> Result<Self> {
        let registry = Registry::start()?;
        registry.preload(layout.subjects.iter().cloned());
        let mut pipeline = pipeline_for(scenario, &registry)?;
        let topics_before = pipeline.broker.topics()?;
        for topic in &layout.topics_of_12 {
            pipeline.broker.create_topic(topic, 12, &[])?;
        }

        let outcome = play(scenario, &mut pipeline);

        let mut created = &pipeline.broker.topics()? - &topics_before;
        created.retain(|t| t != "__consumer_offsets" && t != "__transaction_state");
        let own = [
            Some(pipeline.offsets_topic()),
            pipeline.connector.get(HISTORY_TOPIC),
        ];
        let topics: Result<_> = created
            .iter()
            .filter(|topic| !own.contains(&Some(topic)))
            .map(|topic| Ok((topic.clone(), pipeline.broker.read(topic)?)))
            .collect();
        pipeline.broker.delete_topics(&created)?;
        Ok(Self {
            topics: topics?,
            subjects: registry.subjects(),
            outcome,
        })
    }

    /// Writes the lines that `compare.py` reads.
    pub fn write(&self, scenario: &Scenario, out: &mut impl Write) -> Result<()> {
        for (topic, messages) in &self.topics {
            for message in messages {
                let mut headers = Vec::new();
                for (name, value) in &message.headers {
                    headers.push((name, value.as_deref().map(str::from_utf8).transpose()?));
                }
                let line = json!({
                    "topic": topic,
                    "key": scenario.payload_text("key", message.key.as_deref())?,
                    "value": scenario.payload_text("value", message.value.as_deref())?,
                    "headers": headers,
                });
                writeln!(out, "{line}")?;
            }
        }
        for known in &self.subjects {
            let line = json!({"subject": known.subject, "id": known.id, "schema": known.schema});
            writeln!(out, "{line}")?;
        }
        Ok(out.flush()?)
    }
}

fn pipeline_for(scenario: &Scenario, registry: &Registry) -> Result<Pipeline> {
    let input = scenario.folder.join("input.json");
    let mut database = Database::simulator(["--scenario".as_ref(), input.as_os_str()])?;
    database.settings.name.clone_from(&scenario.database);
    let mut pipeline = Pipeline::between(database, Broker::shared()?)?;
    pipeline.name.clone_from(&scenario.connector_name);
    pipeline.connector = scenario.connector.clone();
    pipeline.point_at_database();
    if let Some(spelling) = scenario.connector.get("database.dbname") {
        pipeline.connector.set("database.dbname", spelling);
    }
    let history_file = pipeline.path("history.jsonl").display().to_string();
    for (key, value) in &mut pipeline.connector.0 {
        if key.ends_with("bootstrap.servers") {
            *value = pipeline.broker.address().into();
        } else if key.ends_with("schema.registry.url") {
            *value = registry.url();
        } else if key == "schema.history.internal.file.filename" {
            value.clone_from(&history_file);
        } else if key.starts_with("topic.creation.")
            && (key.ends_with(".partitions") || key.ends_with(".replication.factor"))
        {
            *value = "1".into();
        }
    }
    Ok(pipeline)
}

fn play(scenario: &Scenario, pipeline: &mut Pipeline) -> Result<()> {
    let mut connector = None;
    let mut run = 0;
    for (number, step) in scenario.steps.iter().enumerate() {
        let mut perform = || {
            match step {
                Step::Start => {
                    run += 1;
                    if !ends_in_crash(&scenario.steps[number..]) {
                        connector = start(pipeline)?;
                    }
                }
                Step::Stop { keep_records: None } => {
                    if let Some(mut running) = connector.take() {
                        running.terminate()?;
                    }
                }
                Step::Stop { .. } => take_over(scenario, run, pipeline)?,
                Step::Idle { ms } => thread::sleep(Duration::from_millis(*ms)),
                Step::Publish | Step::Database => {
                    pipeline.execute(&format!("CALL SIM.STEP({number})"))?;
                    if let (Step::Publish, Some(running)) = (step, &mut connector) {
                        pipeline.drain(running)?;
                    }
                }
            }
            anyhow::Ok(())
        };
        perform().with_context(|| format!("step {number}"))?;
    }
    connector.map_or(Ok(()), |mut running| running.terminate())
}

/// Starts and drains the connector. One that never streams ends by itself.
fn start(pipeline: &mut Pipeline) -> Result<Option<Process>> {
    let mode = pipeline.connector.get("snapshot.mode").unwrap_or_default();
    if !mode.trim().eq_ignore_ascii_case("initial_only") {
        let mut connector = pipeline.start()?;
        pipeline.drain(&mut connector)?;
        return Ok(Some(connector));
    }
    pipeline.spawn()?.expect_exit(0)?;
    Ok(None)
}

fn ends_in_crash(steps: &[Step]) -> bool {
    let stop = steps.iter().find_map(|step| match step {
        Step::Stop { keep_records } => Some(keep_records),
        _ => None,
    });
    stop.is_some_and(Option::is_some)
}

/// A run that ends in a crash is Debezium's. All that db2stream gets of it is the stored offset.
fn take_over(scenario: &Scenario, run: usize, pipeline: &mut Pipeline) -> Result<()> {
    let recorded = scenario.recorded()?;
    let Some(last) = recorded.iter().rfind(|record| record.run == run) else {
        return Ok(());
    };
    write_watermarks(pipeline, &last.source_offset)?;
    let (broker, topic) = (&pipeline.broker, pipeline.offsets_topic());
    if broker.partitions(topic)? == 0 {
        broker.create_topic(topic, 1, &[("cleanup.policy", "compact")])?;
    }
    eprintln!(
        "run {run} is Debezium's and is not printed; taking over from {}",
        last.source_offset
    );
    broker.write(
        topic,
        &pipeline.offset_key(),
        &last.source_offset.to_string(),
    )
}

/// Debezium's own rows in the signal table are in no step, but its offset can name their commit.
fn write_watermarks(pipeline: &mut Pipeline, offset: &Json) -> Result<()> {
    let table = pipeline.connector.get("signal.data.collection");
    let commit = offset["commit_lsn"].as_str().and_then(Lsn::parse);
    let Some((table, commit)) = table.map(str::to_owned).zip(commit) else {
        return Ok(());
    };
    for (number, side) in (0..1000).zip(["open", "close"].into_iter().cycle()) {
        if pipeline.db2.synchpoint("ASNCDC")? >= commit {
            break;
        }
        pipeline.execute(&format!(
            "INSERT INTO {table} VALUES ('debezium-{}-{side}', 'snapshot-window-{side}', NULL)",
            number / 2
        ))?;
    }
    Ok(())
}
