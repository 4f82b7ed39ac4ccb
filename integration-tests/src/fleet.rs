//! Workers with one group.id, whose connectors all capture one table of numbered entries.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use crate::http::Api;
use crate::{Pipeline, Process, program, wait_for};
use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};

pub struct Worker {
    pub process: Process,
    pub api: Api,
    /// The host in its `worker_id`.
    pub host: String,
}

pub struct Fleet {
    pub pipeline: Pipeline,
    started: usize,
}

impl Fleet {
    /// The table holds the entry 0.
    pub fn new() -> Result<Self> {
        let mut pipeline = Pipeline::simulated()?;
        pipeline.captured_table("ENTRIES", "ID INTEGER NOT NULL PRIMARY KEY")?;
        pipeline.execute("INSERT INTO $S.ENTRIES VALUES (0)")?;
        pipeline
            .worker
            .set("group.id", &pipeline.name)
            .set("listeners", "http://127.0.0.1:0");
        Ok(Self {
            pipeline,
            started: 0,
        })
    }

    /// `db2stream run` on a worker's file, and the worker's host.
    pub fn command(&mut self) -> Result<(Command, String)> {
        self.started += 1;
        let host = format!("worker{}", self.started);
        let mut keys = self.pipeline.worker.clone();
        keys.set("rest.advertised.host.name", &host);
        let lines = keys.0.iter().map(|(key, value)| format!("{key}={value}\n"));
        let file = self.pipeline.path(&format!("{host}.properties"));
        fs::write(&file, lines.collect::<String>())?;
        let mut command = program("db2stream")?;
        command.arg("run").arg(file);
        Ok((command, host))
    }

    /// Starts a worker, and waits until it is ready.
    pub fn start(&mut self, adjust: impl FnOnce(&mut Command)) -> Result<Worker> {
        let (mut command, host) = self.command()?;
        adjust(&mut command);
        let mut process = Process::spawn(&mut command)?;
        let api = Api::of(&mut process)?;
        process.wait_for("readiness", |_| {
            Ok((api.get("/readyz")?.status == 200).then_some(()))
        })?;
        Ok(Worker { process, api, host })
    }

    /// The body that creates a connector.
    pub fn connector(&self, name: &str) -> Json {
        let mut config = self.pipeline.connector.clone();
        config.set("topic.prefix", format!("{}-{name}", self.pipeline.name));
        json!({"name": name, "config": config.0})
    }

    pub fn topic(&self, connector: &str) -> String {
        let Pipeline { name, schema, .. } = &self.pipeline;
        format!("{name}-{connector}.{schema}.ENTRIES")
    }

    /// Waits for the entries 0 to `last` among the committed records, and expects each just once.
    pub fn expect_entries(&self, connector: &str, last: i64) -> Result<()> {
        let topic = self.topic(connector);
        let mut entries = wait_for(&format!("entry {last} in {topic}"), || {
            let records = self.pipeline.broker.read(&topic)?;
            let id = |key: Json| key["ID"].as_i64().context("a key has no ID");
            let entries = records.iter().map(|record| id(record.key_json()?));
            let entries = entries.collect::<Result<Vec<_>>>()?;
            Ok(entries.contains(&last).then_some(entries))
        })?;
        let count = entries.len();
        entries.sort_unstable();
        ensure!(
            entries.into_iter().eq(0..=last),
            "the {count} records of {topic} are not the entries 0 to {last}, once each"
        );
        Ok(())
    }
}

/// Waits until `count` connectors run, evenly spread over just these workers, and returns the host
/// of each.
pub fn wait_for_spread(workers: &[&Worker], count: usize) -> Result<BTreeMap<String, String>> {
    let mut last = Json::Null;
    let spread = wait_for("an even spread", || {
        last = workers[0].api.get("/connectors?expand=status")?.json()?;
        let owner = |(name, connector): (&String, &Json)| {
            let task = &connector["status"]["tasks"][0];
            let (host, _) = task["worker_id"].as_str()?.split_once(':')?;
            let is_here = workers.iter().any(|worker| worker.host == host);
            (is_here && task["state"] == "RUNNING").then(|| (name.clone(), host.to_owned()))
        };
        let connectors = last.as_object().into_iter().flatten();
        let owners: BTreeMap<_, _> = connectors.filter_map(owner).collect();
        let is_fair = |worker: &&Worker| {
            let own = owners.values().filter(|host| **host == worker.host).count();
            (count / workers.len()..=count.div_ceil(workers.len())).contains(&own)
        };
        Ok((owners.len() == count && workers.iter().all(is_fair)).then_some(owners))
    });
    spread.with_context(|| {
        let logs: Vec<_> = workers.iter().map(|one| one.process.describe()).collect();
        format!("the last answer was {last}\n{}", logs.join("\n"))
    })
}
