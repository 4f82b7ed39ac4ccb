//! Follows `docs/guides/first-run.md`, with the simulator and the broker that its commands start.

use std::fs;

use anyhow::{Context, Result};
use integration_tests::{Broker, Guide, Process, free_port, in_repository};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::common::assert_mentions;

/// `with-kafka.sh` ends its broker on SIGTERM, which dropping a process does not send.
struct Kafka(Process);

impl Drop for Kafka {
    fn drop(&mut self) {
        if self.0.signal(Signal::TERM).is_ok() {
            drop(self.0.expect_exit(143));
        }
    }
}

#[test]
fn the_guide_leads_to_the_events_that_it_shows() -> Result<()> {
    let mut guide = Guide::open("docs/guides/first-run.md")?;
    let url = format!("http://127.0.0.1:{}", free_port()?);
    guide
        .replace("50000", free_port()?)
        .replace(
            "connector.json &",
            format!("connector.json --set listeners={url} &"),
        )
        .replace("db2stream status", format!("db2stream status {url}"))
        .replace(" &\n", "\n")
        .env("REPOSITORY", in_repository("").display());
    let mut simulator = guide.spawn("db2-sim --port")?;
    let mut kafka = Kafka(guide.spawn("with-kafka.sh")?);
    simulator.wait_for("its port", |it| {
        Ok(it.output().contains("listening").then_some(()))
    })?;
    let file = guide.path("broker");
    let address = kafka.0.wait_for("the broker's address", |_| {
        Ok(fs::read_to_string(&file)
            .ok()
            .filter(|it| it.ends_with('\n')))
    })?;
    // The reader's shell keeps the function and the variable; here each block has a new one.
    guide.save("sh", "sql() {", "profile")?;
    let profile = guide.path("profile");
    guide.env("BASH_ENV", profile.display());

    guide.run("CREATE TABLE")?;
    guide.run("db2stream init")?;
    guide.replace("db2stream doctor", "db2stream doctor --timeout 60");
    let report = guide.run("db2stream doctor")?.output();
    assert_mentions(&report, &["warning  pruning", "0 errors, 1 warning\n"]);
    let mut connector = guide.spawn("db2stream run")?;
    connector.wait_for_log("streaming from")?;
    guide.run("DELETE FROM")?;

    let broker = Broker::at(address.trim())?;
    let records = connector.wait_for("five events and a tombstone", |_| {
        Ok(Some(broker.read("shop.SHOP.ORDERS")?).filter(|records| records.len() >= 6))
    })?;
    let (tombstone, events) = records.split_last().context("no record")?;
    let mut lines = String::new();
    for event in events {
        let it: &Json = &event.value_json()?["payload"];
        lines += &format!(
            "{}\n",
            json!({"op": it["op"], "before": it["before"], "after": it["after"]})
        );
    }
    assert_eq!(lines, guide.block("json", r#""op""#)?);
    assert!(tombstone.value_json()?.is_null());
    assert_mentions(
        &guide.run("db2stream status")?.output(),
        &["RUNNING", "1 streaming"],
    );
    guide.run("db2stream verify")?;
    connector.terminate()?;
    guide.expect_all_run_except(&["make build", "kcat -C", "jobs -p"])
}
