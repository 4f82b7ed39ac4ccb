//! What db2stream asks of Db2 while 500 tables are quiet.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::topics::Topics;
use super::workload::{self, Shape};

/// Longer than a minute, so that what is done once a minute is counted too.
const WINDOW: Duration = Duration::from_secs(65);
/// Each poll begins by reading Capture's position from the register's global row.
const POLL: &str = "GLOBAL_RECORD = 'Y'";

#[derive(Deserialize, Serialize)]
pub struct Idle {
    pub tables: usize,
    pub seconds: u64,
    pub polls: u64,
    pub statements: u64,
}

impl Idle {
    pub fn statements_per_poll(&self) -> f64 {
        self.statements as f64 / self.polls as f64
    }
}

pub fn measure() -> Result<Idle> {
    let (cluster, tables) = (Cluster::near()?, workload::table_names(500));
    let mut pipeline = workload::create(&cluster, Shape::Orders, tables.len())?;
    let names = tables.iter().map(|table| pipeline.topic(table));
    let _topics = Topics::create_on(&cluster, names.collect(), 1)?;
    pipeline.connector.set("snapshot.mode", "no_data");
    pipeline.worker.set("offset.flush.interval.ms", 1000);
    let mut connector = pipeline.start()?;
    // A table with a past has more to be guarded than one that never changed.
    for table in &tables {
        pipeline.execute(&workload::loading(table, 1, 1))?;
    }
    pipeline.drain(&mut connector)?;
    // Polls come sooner just after a change, and those would flatter the average.
    thread::sleep(Duration::from_secs(3));

    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    thread::sleep(WINDOW);
    let counts = pipeline
        .db2
        .query("SELECT TEXT, EXECUTIONS FROM SIM.STATEMENTS")?;
    connector.terminate()?;
    let (mut polls, mut statements) = (0, 0);
    for row in &counts {
        let (text, executions) = row[0]
            .as_str()
            .zip(row[1].as_u64())
            .context("SIM.STATEMENTS has a NULL")?;
        statements += executions;
        if text.contains(POLL) {
            polls = executions.max(polls);
        }
    }
    ensure!(polls > 0, "no statement with {POLL} was counted");
    Ok(Idle {
        tables: tables.len(),
        seconds: WINDOW.as_secs(),
        polls,
        statements,
    })
}
