//! The chart's demo: a worker, and the simulator as a pod behind its Service.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::helm::text;
use integration_tests::http::Api;
use integration_tests::{Broker, Process, wait_for};
use serde_json::json;

use super::Options;
use super::kubelet::{Kubelet, Replica, podman};

pub fn run(options: &Options) -> Result<()> {
    let (broker, mut kubelet) = (Broker::shared()?, Kubelet::new());
    let group = format!("trial{:06x}", fastrand::u32(..1 << 24));
    let mut values = options.values(broker.address(), &group)?;
    values["demo"] = json!({"enabled": true, "image": format!("{}-simulator", options.image)});
    values["verify"] = json!({"enabled": true});
    values["worker"] = json!({"offset.flush.interval.ms": 200});
    kubelet.apply(options.render("db2stream", &values)?);
    let simulator = Replica::start(&mut kubelet, "db2stream-db2")?;
    let mut worker = Replica::start(&mut kubelet, "db2stream")?;

    let topic = format!("{group}-demo.SHOP.ORDERS");
    (worker.container.process).wait_for("an event of each kind", |_| {
        let mut kinds = BTreeSet::new();
        for record in broker.read(&topic)? {
            kinds.insert(text(&record.value_json()?["op"]).to_owned());
        }
        Ok(["r", "c", "u", "d"]
            .iter()
            .all(|op| kinds.contains(*op))
            .then_some(()))
    })?;

    // As the chart's notes have it.
    let tail = ["db2stream", "tail", "/etc/db2stream/config/demo.json"];
    let mut exec = Command::new("podman");
    let mut tail = Process::spawn(exec.args(["exec", &worker.container.name]).args(tail))?;
    tail.wait_for("an event on the screen", |tail| {
        Ok(tail.output().contains("SHIPPED").then_some(()))
    })?;

    // The simulator starts from nothing, so the stored offset is of another database.
    podman(["stop", &simulator.container.name])?;
    let lost = r#"db2stream_db2_up{connector="demo"} 0"#;
    let monitoring = Api::at(&format!("http://{}", worker.pod.endpoint("monitoring")?));
    wait_for("the outage to show", || {
        Ok(monitoring
            .get("/metrics")?
            .text
            .contains(lost)
            .then_some(()))
    })?;
    let before = broker.read(&topic)?.len();
    podman(["start", &simulator.container.name])?;
    (worker.container.process).wait_for("an order of the new simulator", |_| {
        let records = broker.read(&topic)?;
        let events = records.iter().skip(before).map(|it| it.value_json());
        let events = events.collect::<Result<Vec<_>>>()?;
        Ok(events.iter().any(|event| event["op"] == "c").then_some(()))
    })?;
    let mut report = String::new();
    wait_for("the topics to equal the new tables", || {
        let pod = kubelet.create("CronJob", "db2stream-verify")?;
        let mut verify = kubelet.start(&pod)?.pop().context("no container")?;
        let outcome = verify.process.expect_exit(0);
        report = verify.process.output();
        Ok(outcome.ok())
    })
    .with_context(|| report)?;
    worker.stop()
}
