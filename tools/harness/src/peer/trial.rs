//! One seed: both connectors read one database at once, and a last transform keeps their topics apart.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use db2stream_model::Lsn;
use fastrand::Rng;
use integration_tests::connect::ConnectWorker;
use integration_tests::{Pipeline, Registry, Subject};

use super::apicurio::Apicurio;
use super::by_value::Outbox;
use super::compare::{Streams, compare, render};
use super::debezium;
use super::schema::Table;
use super::settings::Choices;
use super::workload::Workload;

/// The last transaction. Whichever operations are skipped, it moves Debezium's offset past the others.
const FENCE: [&str; 3] = [
    "INSERT INTO $S.FENCE (N, V) VALUES (1, 1)",
    "UPDATE $S.FENCE SET V = 2",
    "DELETE FROM $S.FENCE",
];

struct Side {
    suffix: &'static str,
}

/// So many draws on which Debezium fails mean that the seeds compare too little.
const MOST_DRAWS: usize = 4;

enum Outcome {
    Equal(usize),
    DebeziumFailed {
        cause: String,
        /// How many records db2stream wrote, all of which could be decoded.
        decoded: usize,
    },
}

pub fn run(worker: &ConnectWorker, seed: u64) -> Result<String> {
    let mut random = Rng::with_seed(seed);
    for earlier in 0..MOST_DRAWS {
        let choices = Choices::draw(&mut random, seed, earlier == 0)?;
        let summary = choices.summary();
        match draw(worker, &choices, &mut random)? {
            Outcome::Equal(records) => return Ok(format!("{records} records equal, {summary}")),
            Outcome::DebeziumFailed { cause, decoded } => println!(
                "again seed {seed}: {decoded} records decode, {summary}\n  Debezium itself has failed: {cause:.300}"
            ),
        }
    }
    bail!("Debezium has failed on {MOST_DRAWS} draws")
}

fn draw(worker: &ConnectWorker, choices: &Choices, random: &mut Rng) -> Result<Outcome> {
    let tables: Vec<_> = (0..random.usize(1..4))
        .map(|number| Table::random(random, number, choices))
        .collect();
    let mut pipeline = Pipeline::simulated()?;
    let outcome = play(worker, &mut pipeline, choices, &tables, random);
    let removed = debezium::remove(worker, &pipeline);
    let outcome = outcome.map_err(|error| {
        let definitions: Vec<_> = tables
            .iter()
            .map(|table| table.definition().remove(0))
            .collect();
        anyhow!(
            "{error:#}\n  settings: {:?}\n  tables: {definitions:?}",
            choices.properties.0
        )
    })?;
    removed?;
    // Debezium's task may still be closing, so its history topic stays.
    let mut topics = own_topics(&pipeline)?;
    topics.retain(|topic| !topic.ends_with("-history"));
    pipeline.broker.delete_topics(&topics)?;
    Ok(outcome)
}

fn play(
    worker: &ConnectWorker,
    pipeline: &mut Pipeline,
    choices: &Choices,
    tables: &[Table],
    random: &mut Rng,
) -> Result<Outcome> {
    pipeline.execute(&format!(
        "CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT({})",
        u8::from(choices.rereads_tables)
    ))?;
    let mut workload = Workload::new(tables, choices.limits);
    for (at, table) in tables.iter().enumerate() {
        let inserts = (0..random.usize(..8)).map(|_| workload.insert(random, at));
        pipeline.db2.transaction(
            &table
                .definition()
                .into_iter()
                .chain(inserts)
                .collect::<Vec<_>>(),
        )?;
    }
    let mut outbox = Outbox::new(&choices.properties, &pipeline.name);
    pipeline.db2.transaction(&outbox.definition(random))?;
    let shared = (choices.columns.iter()).map(|(name, kind)| format!(", {name} {}", kind.sql()));
    let columns = "N INTEGER NOT NULL PRIMARY KEY, V INTEGER".to_owned();
    pipeline.captured_table("FENCE", &(columns + &String::from_iter(shared)))?;

    // One registry, because the id of a key's schema is part of the bytes that choose its partition.
    let registry = choices.is_avro.then(Registry::start).transpose()?;
    if let Some(registry) = &registry {
        pipeline.use_avro(&registry.url());
    }
    let theirs = Side::configure(pipeline, choices, "debezium");
    debezium::submit(worker, pipeline)?;
    let ours = Side::configure(pipeline, choices, "db2stream");
    let mut connector = pipeline.start()?;
    let has_begun = debezium::wait_for_streaming(worker, pipeline);
    // Both must find the same rows in the tables, so they get no change before the last is made.
    if choices.reselects {
        pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    }
    for _ in 0..random.usize(10..30) {
        let statements = [workload.transaction(random), outbox.statements(random)];
        pipeline.db2.transaction(&statements.concat())?;
    }
    if choices.reselects {
        for table in tables {
            pipeline.execute(&format!("UPDATE $S.{} SET NOTE0 = 'last'", table.name))?;
        }
        pipeline.execute("CALL SIM.START_CAPTURE()")?;
    }
    pipeline.db2.transaction(&FENCE)?;
    let fence = pipeline.db2.synchpoint("ASNCDC")?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    let has_ended = has_begun.and_then(|()| debezium::wait_for_offset(worker, pipeline, fence));

    let apicurio = choices.apicurio.as_ref();
    let subjects = (apicurio.map(Apicurio::subjects)).or(registry.as_ref().map(Registry::subjects));
    let subjects = subjects.unwrap_or_default();
    let read = |side: &Side| side.read(pipeline, choices, &subjects, fence);
    let ours = read(&ours)?;
    if let Err(error) = has_ended {
        let cause = debezium::failure(worker, pipeline)?.ok_or(error)?;
        let decoded = ours.values().map(Vec::len).sum();
        ensure!(decoded > 0, "db2stream wrote no record either: {cause}");
        return Ok(Outcome::DebeziumFailed { cause, decoded });
    }
    let records = compare(&read(&theirs)?, &ours)?;
    apicurio.map_or(Ok(()), |it| {
        it.compare_artifacts(theirs.suffix, "db2stream")
    })?;
    ensure!(records > 0, "neither connector wrote a record");
    Ok(Outcome::Equal(records))
}

fn own_topics(pipeline: &Pipeline) -> Result<BTreeSet<String>> {
    let mut topics = pipeline.broker.topics()?;
    topics.retain(|topic| topic.starts_with(&pipeline.name));
    Ok(topics)
}

impl Side {
    fn configure(pipeline: &mut Pipeline, choices: &Choices, suffix: &'static str) -> Self {
        pipeline.connector.0.extend(choices.properties.0.clone());
        super::converters::complete(&mut pipeline.connector);
        debezium::keep_history(pipeline, &format!("{}-{suffix}-history", pipeline.name));
        let earlier = choices.properties.get("transforms");
        (pipeline.connector)
            .set("poll.interval.ms", 100)
            .set(
                "transforms",
                earlier.map_or("side".into(), |earlier| format!("{earlier},side")),
            )
            .set(
                "transforms.side.type",
                "org.apache.kafka.connect.transforms.RegexRouter",
            )
            .set("transforms.side.regex", "(.+)")
            .set("transforms.side.replacement", format!("$1.{suffix}"));
        Self { suffix }
    }

    fn read(
        &self,
        pipeline: &Pipeline,
        choices: &Choices,
        subjects: &[Subject],
        fence: Lsn,
    ) -> Result<Streams> {
        let fence = fence.to_string();
        let mut streams = Streams::new();
        for topic in own_topics(pipeline)? {
            let Some(name) = topic
                .strip_suffix(&format!(".{}", self.suffix))
                .filter(|name| !name.ends_with("FENCE"))
            else {
                continue;
            };
            let mut without_key = Vec::new();
            for mut record in pipeline.broker.read(&topic)? {
                if let Some(apicurio) = &choices.apicurio {
                    record = apicurio.in_confluents_framing(record)?;
                }
                let text = render(&record, choices.formats(), subjects)?;
                let is_spurious_alter = self.suffix == "debezium"
                    && name == pipeline.name
                    && text.contains(r#""type":"ALTER""#);
                if is_spurious_alter || text.contains(&fence) {
                    continue;
                }
                // Producers put a record without a key into any partition.
                match record.key {
                    Some(_) => streams
                        .entry(format!("{name}, partition {}", record.partition))
                        .or_default()
                        .push(text),
                    None => without_key.push(text),
                }
            }
            if pipeline.broker.partitions(&topic)? > 1 {
                without_key.sort();
            }
            streams.insert(format!("{name}, without a key"), without_key);
        }
        Ok(streams)
    }
}
