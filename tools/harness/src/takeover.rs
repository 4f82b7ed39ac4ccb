//! Continues where a recorded Debezium crashed, and holds the records of both against `input.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::conformance::Failed;
use crate::replay::{Layout, Replay};
use crate::scenario::Scenario;

#[derive(clap::Args)]
pub struct Options {
    /// Holds scenario folders whose first run ends in a crash
    folder: PathBuf,
    /// Judges Debezium's own recorded restart in place of db2stream
    #[arg(long)]
    recorded: bool,
}

#[derive(Deserialize)]
struct Input {
    tables: Vec<Table>,
    transactions: Vec<Transaction>,
    steps: Vec<Json>,
}

#[derive(Deserialize)]
struct Table {
    schema: String,
    name: String,
    columns: Vec<Column>,
    primary_key: Vec<String>,
    rows: Vec<Values>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

#[derive(Deserialize)]
struct Transaction {
    commit_lsn: String,
    rows: Vec<CdRow>,
}

#[derive(Deserialize)]
struct CdRow {
    table: String,
    op: String,
    values: Values,
}

/// A row as text, which is how integers and strings are compared here. No other type is.
type Values = Vec<Option<String>>;

/// JSON without schemas. The value of a tombstone is null.
struct Record {
    topic: String,
    key: Json,
    value: Json,
}

pub fn run(options: &Options) -> Result<()> {
    let shown = options.folder.display();
    let mut folders = vec![options.folder.clone()];
    for entry in fs::read_dir(&options.folder).with_context(|| format!("cannot open {shown}"))? {
        folders.push(entry?.path());
    }
    folders.retain(|folder| folder.join("expected.jsonl").is_file());
    folders.sort();
    ensure!(!folders.is_empty(), "no scenario to play in {shown}");

    let mut failed = 0;
    for folder in &folders {
        let name = folder.file_name().unwrap_or_default().display();
        match judge(folder, options) {
            Ok(()) => println!("ok      {name}"),
            Err(error) => {
                failed += 1;
                let cause = format!("{error:#}").replace('\n', "\n        ");
                println!("FAILED  {name}\n        {cause}");
            }
        }
    }
    println!("{} passed, {failed} failed", folders.len() - failed);
    ensure!(failed == 0, Failed);
    Ok(())
}

fn judge(folder: &Path, options: &Options) -> Result<()> {
    let scenario = Scenario::load(folder)?;
    let input: Input = serde_json::from_slice(&fs::read(folder.join("input.json"))?)?;
    let first_stop = input.steps.iter().find(|step| step["do"] == "stop");
    let has_crash = first_stop.is_some_and(|stop| stop["keep_records"].is_number());
    ensure!(has_crash, "its first run does not end in a crash");

    let mut records = Vec::new();
    for line in serde_json::Deserializer::from_slice(&fs::read(folder.join("expected.jsonl"))?)
        .into_iter::<Json>()
    {
        let line = line?;
        if line["run"] == 1 || options.recorded {
            let [key, value] = ["key", "value"].map(|side| line[side].as_str().unwrap_or("null"));
            records.push(Record {
                topic: line["topic"].as_str().unwrap_or_default().into(),
                key: key.parse()?,
                value: value.parse()?,
            });
        }
    }
    if !options.recorded {
        let replay = Replay::of(&scenario, &Layout::default())?;
        replay.outcome?;
        for (topic, messages) in replay.topics {
            for message in messages {
                let (key, value) = (message.key_json()?, message.value_json()?);
                records.push(Record {
                    topic: topic.clone(),
                    key,
                    value,
                });
            }
        }
    }

    let mut losses = Vec::new();
    for table in &input.tables {
        let suffix = format!(".{}", table.id());
        let records: Vec<_> = records
            .iter()
            .filter(|record| record.topic.ends_with(&suffix))
            .collect();
        losses.extend(table.missing_changes(&input, &records));
        losses.extend(table.differences(&input, &records));
    }
    if scenario.connector.get("provide.transaction.metadata") == Some("true") {
        losses.extend(missing_metadata(&input, &records));
    }
    ensure!(losses.is_empty(), "{}", losses.join("\n"));
    Ok(())
}

impl Input {
    fn published(&self) -> &[Transaction] {
        self.published_in(&self.steps)
    }

    /// Those that Debezium's snapshot does not already hold.
    fn required(&self) -> &[Transaction] {
        let mut parts = self.steps.split(|step| step["do"] == "start");
        let before_start = self.published_in(parts.next().unwrap_or_default());
        &self.published()[before_start.len()..]
    }

    fn published_in(&self, steps: &[Json]) -> &[Transaction] {
        let publications = steps.iter().filter(|step| step["do"] == "publish");
        let through = publications
            .filter_map(|step| step["through"].as_u64())
            .max();
        &self.transactions[..(through.unwrap_or(0) as usize).min(self.transactions.len())]
    }
}

impl Transaction {
    fn is_at(&self, position: &Json) -> bool {
        position
            .as_str()
            .is_some_and(|text| text.replace(':', "") == self.commit_lsn)
    }
}

impl Table {
    fn id(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }

    /// A D row must be the `before` of an event of its commit, and any other row the `after`.
    fn missing_changes(&self, input: &Input, records: &[&Record]) -> Vec<String> {
        let mut missing = Vec::new();
        for transaction in input.required() {
            for CdRow { table, op, values } in
                transaction.rows.iter().filter(|row| row.table == self.id())
            {
                let side = if op == "D" { "before" } else { "after" };
                let shows_it = |record: &&Record| {
                    transaction.is_at(&record.value["source"]["commit_lsn"])
                        && self.values(&record.value[side]).as_ref() == Some(values)
                };
                if !records.iter().any(shows_it) {
                    missing.push(format!(
                        "{table}: no event for the {op} row {}",
                        json!(values)
                    ));
                }
            }
        }
        missing
    }

    /// Compaction must leave exactly the table's rows, so a delete counts only with its tombstone.
    fn differences(&self, input: &Input, records: &[&Record]) -> Vec<String> {
        if self.primary_key.is_empty() {
            return Vec::new();
        }
        let mut rows: BTreeSet<_> = self.rows.iter().cloned().map(Some).collect();
        let changes = input
            .published()
            .iter()
            .flat_map(|transaction| &transaction.rows);
        for change in changes.filter(|row| row.table == self.id()) {
            let values = Some(change.values.clone());
            if change.op == "D" {
                rows.remove(&values);
            } else {
                rows.insert(values);
            }
        }
        let by_key: BTreeMap<_, _> = records
            .iter()
            .map(|record| (record.key.to_string(), &record.value))
            .collect();
        let id = self.id();
        let mut differences = Vec::new();
        for (key, event) in by_key.into_iter().filter(|(_, event)| !event.is_null()) {
            if !rows.remove(&self.values(&event["after"])) {
                differences.push(format!(
                    "{id}: key {key} ends with a stale {} event",
                    event["op"]
                ));
            }
        }
        differences.extend(
            rows.iter()
                .map(|row| format!("{id}: the topic lacks the row {}", json!(row))),
        );
        differences
    }

    fn values(&self, image: &Json) -> Option<Values> {
        let text = |column: &Column| match image.get(&column.name)? {
            Json::Null => Some(None),
            Json::String(text) => Some(Some(text.clone())),
            other => Some(Some(other.to_string())),
        };
        self.columns.iter().map(text).collect()
    }
}

/// Debezium sends an END only when the next transaction arrives, so the last is not asked for.
fn missing_metadata(input: &Input, records: &[Record]) -> Vec<String> {
    let required = input.required();
    let begins = required.iter().map(|transaction| (transaction, "BEGIN"));
    let ends = required
        .iter()
        .rev()
        .skip(1)
        .map(|transaction| (transaction, "END"));
    let is_missing = |(transaction, status): &(&Transaction, &str)| {
        let mut values = records.iter().map(|record| &record.value);
        !values.any(|value| value["status"] == *status && transaction.is_at(&value["id"]))
    };
    let missing = begins.chain(ends).filter(is_missing);
    missing
        .map(|(transaction, status)| format!("no {status} for commit {}", transaction.commit_lsn))
        .collect()
}
