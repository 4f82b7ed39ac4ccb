//! What each further connector costs a worker in threads, with one broker.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use integration_tests::{Process, wait_for};

use super::{ENDLESS_SESSION, add_entry, create, fleet};

/// By name, without librdkafka's numbers.
fn threads(process: &Process) -> Result<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    for thread in fs::read_dir(format!("/proc/{}/task", process.id()))? {
        if let Ok(name) = fs::read_to_string(thread?.path().join("comm")) {
            let name = name.trim_end_matches(|it: char| !it.is_alphabetic());
            *counts.entry(name.to_owned()).or_default() += 1;
        }
    }
    Ok(counts)
}

#[test]
fn a_connector_takes_few_threads_and_shares_the_check_for_newer_claims() -> Result<()> {
    // Its own two, and four of its one Kafka client.
    const EACH: usize = 6;
    // Most belong to the cluster's five clients and the one that looks for claims.
    const WORKER: usize = 32;
    let mut fleet = fleet(ENDLESS_SESSION)?;
    fleet.pipeline.worker.set("offset.storage.partitions", 1);
    let worker = fleet.start(|_| ())?;
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        create(&fleet, &worker, name)?;
    }
    let mut last = BTreeMap::new();
    let settled = wait_for("the clients of the starts to close", || {
        last = threads(&worker.process)?;
        let total: usize = last.values().sum();
        // A new thread has its parent's name for a moment.
        let are_shared =
            ["kafka-claim", "db2-watchdog"].map(|name| last.get(name)) == [Some(&1); 2];
        Ok((are_shared && total <= WORKER + EACH * names.len()).then_some(()))
    });
    settled.with_context(|| format!("the threads are {last:?}"))?;

    // The shared thread outlives the connector that started it.
    worker.api.delete("/connectors/a")?.expect(204)?;
    add_entry(&mut fleet, 1, &names[1..])
}
