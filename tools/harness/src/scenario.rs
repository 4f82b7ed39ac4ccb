//! The files of a scenario folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use integration_tests::{Properties, Subject};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

pub struct Scenario {
    pub folder: PathBuf,
    pub connector_name: String,
    pub connector: Properties,
    pub database: String,
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Step {
    Start,
    Stop {
        /// Debezium crashed after this many records of the run.
        keep_records: Option<usize>,
    },
    Idle {
        ms: u64,
    },
    Publish,
    /// Any other step is the simulator's, which refuses those that it does not know.
    #[serde(other)]
    Database,
}

/// A line of `expected.jsonl`, less what only `compare.py` reads.
#[derive(Deserialize)]
pub struct Recorded {
    pub run: usize,
    pub topic: String,
    pub key: Option<String>,
    pub source_offset: Json,
    pub explicit_partition: Option<i32>,
    pub partition_of_12: Option<i32>,
}

impl Scenario {
    pub fn load(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Registration {
            name: String,
            config: Map<String, Json>,
        }
        #[derive(Deserialize)]
        struct Input {
            database: String,
            steps: Vec<Step>,
        }

        let registration: Registration = read_json(&folder.join("connector.json"))?;
        let input: Input = read_json(&folder.join("input.json"))?;
        let mut connector = Properties::default();
        for (key, value) in registration.config {
            match value {
                Json::Null => continue,
                Json::String(text) => connector.set(&key, text),
                other => connector.set(&key, other),
            };
        }
        Ok(Self {
            folder: folder.into(),
            connector_name: registration.name,
            connector,
            database: input.database,
            steps: input.steps,
        })
    }

    pub fn recorded(&self) -> Result<Vec<Recorded>> {
        let path = self.folder.join("expected.jsonl");
        let bytes = read(&path)?;
        let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
        let records: Result<_, _> = lines.collect();
        records.with_context(|| format!("{} is malformed", path.display()))
    }

    pub fn recorded_subjects(&self) -> Result<Vec<Subject>> {
        let path = self.folder.join("subjects.json");
        if path.exists() {
            read_json(&path)
        } else {
            Ok(Vec::new())
        }
    }

    /// A key or value as the recordings write it: hex for Avro, else its text.
    pub fn payload_text(&self, side: &str, bytes: Option<&[u8]>) -> Result<Option<String>> {
        let converter = self.connector.get(&format!("{side}.converter"));
        let is_avro = converter.is_some_and(|name| name.contains("Avro"));
        Ok(match bytes {
            None => None,
            Some(bytes) if is_avro => Some(hex::encode(bytes)),
            Some(bytes) => Some(str::from_utf8(bytes)?.into()),
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&read(path)?).with_context(|| format!("{} is malformed", path.display()))
}
