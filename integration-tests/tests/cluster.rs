//! Several workers with one group.id.

mod threads;
mod three_brokers;

use std::{fs, thread};

use anyhow::{Context, Result};
use integration_tests::fleet::{Fleet, Worker, wait_for_spread};
use integration_tests::{DEADLINE, Process, wait_for};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::common::assert_mentions;

fn fleet(session_ms: u32) -> Result<Fleet> {
    let mut fleet = Fleet::new()?;
    (fleet.pipeline.worker)
        .set("session.timeout.ms", session_ms)
        .set("heartbeat.interval.ms", 200);
    Ok(fleet)
}

/// The least that a broker allows by default.
const SHORT_SESSION: u32 = 6_000;
/// Longer than any wait, so that only a worker that leaves the group hands its connectors over.
const ENDLESS_SESSION: u32 = 600_000;

fn add_entry(fleet: &mut Fleet, id: i64, connectors: &[&str]) -> Result<()> {
    (fleet.pipeline).execute(&format!("INSERT INTO $S.ENTRIES VALUES ({id})"))?;
    (connectors.iter()).try_for_each(|name| fleet.expect_entries(name, id))
}

fn create(fleet: &Fleet, worker: &Worker, name: &str) -> Result<()> {
    (worker.api.post("/connectors", &fleet.connector(name))?).expect(201)?;
    fleet.expect_entries(name, 0)
}

fn own_topic(fleet: &Fleet, kind: &str) -> String {
    format!("{}.db2stream.{kind}", fleet.pipeline.name)
}

fn last_status(fleet: &Fleet, connector: &str) -> Result<Json> {
    let key = format!("db2stream.status:{connector}").into_bytes();
    let records = fleet.pipeline.broker.read(&own_topic(fleet, "status"))?;
    let last = records
        .iter()
        .rfind(|record| record.key.as_ref() == Some(&key));
    last.context("there is no status")?.value_json()
}

#[test]
fn workers_share_connectors_hand_them_over_and_come_back_from_the_topics() -> Result<()> {
    let mut fleet = fleet(ENDLESS_SESSION)?;
    let group = fleet.pipeline.name.clone();
    let javas = ["config", "status"].map(|kind| (kind, format!("{group}-java-{kind}")));
    for (kind, topic) in &javas {
        fleet
            .pipeline
            .broker
            .create_topic(topic, 1, &[("cleanup.policy", "compact")])?;
        fleet.pipeline.broker.write(topic, "connector-java", "{}")?;
        fleet
            .pipeline
            .worker
            .set(&format!("{kind}.storage.topic"), topic);
    }
    let (mut one, mut two) = (fleet.start(|_| ())?, fleet.start(|_| ())?);

    let body = fleet.connector("a");
    let mut codes = thread::scope(|scope| {
        let apis = [&one.api, &two.api, &one.api, &two.api];
        let posts = apis.map(|api| scope.spawn(|| api.post("/connectors", &body)));
        posts.map(|post| post.join().unwrap().unwrap().status)
    });
    codes.sort_unstable();
    assert_eq!(codes, [201, 409, 409, 409]);
    one.api
        .post("/connectors", &fleet.connector("b"))?
        .expect(201)?;
    assert_eq!(two.api.get("/connectors")?.expect(200)?, json!(["a", "b"]));
    let owners = wait_for_spread(&[&one, &two], 2)?;
    assert_eq!(wait_for_spread(&[&two, &one], 2)?, owners);
    fleet.expect_entries("a", 0)?;
    fleet.expect_entries("b", 0)?;
    add_entry(&mut fleet, 1, &["a", "b"])?;

    let client: BaseConsumer = (ClientConfig::new())
        .set("bootstrap.servers", fleet.pipeline.broker.address())
        .create()?;
    let groups = client.fetch_group_list(None, DEADLINE)?;
    let ours = groups
        .groups()
        .iter()
        .filter(|found| found.name().starts_with(&group));
    let ours: Vec<_> = ours
        .map(|found| (found.name(), found.members().len()))
        .collect();
    assert_eq!(ours, [(format!("{group}.db2stream").as_str(), 2)]);

    one.process.terminate()?;
    wait_for_spread(&[&two], 2)?;
    add_entry(&mut fleet, 2, &["a", "b"])?;
    two.api.call("PUT", "/connectors/b/pause")?.expect(202)?;
    two.process.terminate()?;

    let mut three = fleet.start(|_| ())?;
    three.api.wait_for_state("b", "PAUSED", Some("PAUSED"))?;
    add_entry(&mut fleet, 3, &["a"])?;
    fleet.expect_entries("b", 2)?;
    let topics = three.api.get("/connectors/b/topics")?.expect(200)?;
    assert_mentions(&topics.to_string(), &[&fleet.topic("b")]);

    three.api.delete("/connectors/a")?.expect(204)?;
    three.process.wait_for("its status and series to go", |_| {
        let has_series = three.api.get("/metrics")?.text.contains("connector=\"a\"");
        Ok((!has_series && last_status(&fleet, "a")?.is_null()).then_some(()))
    })?;
    three.process.terminate()?;
    for (_, topic) in &javas {
        assert_eq!(fleet.pipeline.broker.count(topic)?, 1);
    }
    Ok(())
}

#[test]
fn a_zombie_is_replaced_and_does_no_harm_when_it_wakes_and_a_killed_worker_too() -> Result<()> {
    let mut fleet = fleet(SHORT_SESSION)?;
    let mut zombie = fleet.start(|_| ())?;
    create(&fleet, &zombie, "a")?;
    let mut heir = fleet.start(|_| ())?;
    if wait_for_spread(&[&zombie, &heir], 1)?["a"] == heir.host {
        std::mem::swap(&mut zombie, &mut heir);
    }
    add_entry(&mut fleet, 1, &["a"])?;
    let stale = last_status(&fleet, "a")?;

    zombie.process.signal(Signal::STOP)?;
    add_entry(&mut fleet, 2, &["a"])?;
    wait_for_spread(&[&heir], 1)?;
    zombie.process.signal(Signal::CONT)?;
    zombie.process.wait_for_log("dropped out of group")?;
    add_entry(&mut fleet, 3, &["a"])?;
    let owner = wait_for_spread(&[&zombie, &heir], 1)?["a"].clone();
    let statuses = fleet.pipeline.broker.read(&own_topic(&fleet, "status"))?;
    let mut epochs = Vec::new();
    for status in statuses {
        let status = status.value_json()?;
        assert_ne!(status["state"], "FAILED");
        epochs.push(status["epoch"].as_u64());
    }
    assert!(epochs.is_sorted(), "{epochs:?}");

    // As if the zombie's last word had been on its way all the time.
    let topic = own_topic(&fleet, "status");
    (fleet.pipeline.broker).write(&topic, "db2stream.status:a", &stale.to_string())?;
    wait_for("the owner's status to be the last again", || {
        let epoch = last_status(&fleet, "a")?["epoch"].as_u64();
        Ok((epoch > stale["epoch"].as_u64()).then_some(()))
    })?;

    let (mut killed, survivor) = match owner == heir.host {
        true => (heir, zombie),
        false => (zombie, heir),
    };
    killed.process.kill()?;
    add_entry(&mut fleet, 4, &["a"])?;
    wait_for_spread(&[&survivor], 1).map(drop)
}

#[test]
fn an_owner_that_is_fenced_goes_on_and_a_change_of_offsets_fences() -> Result<()> {
    use rdkafka::producer::{BaseProducer, Producer};

    let mut fleet = fleet(ENDLESS_SESSION)?;
    let mut worker = fleet.start(|_| ())?;
    create(&fleet, &worker, "a")?;
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", fleet.pipeline.broker.address())
        .set("transactional.id", format!("{}-a-0", fleet.pipeline.name));
    config
        .create::<BaseProducer>()?
        .init_transactions(DEADLINE)?;
    add_entry(&mut fleet, 1, &["a"])?;
    wait_for_spread(&[&worker], 1)?;

    let path = "/connectors/a/offsets";
    worker.api.delete(path)?.expect(400)?;
    worker.api.call("PUT", "/connectors/a/stop")?.expect(204)?;
    worker.api.wait_for_state("a", "STOPPED", None)?;
    let stored = worker.api.get(path)?.expect(200)?;
    let left_behind: BaseProducer = config.create()?;
    left_behind.init_transactions(DEADLINE)?;
    worker.api.delete(path)?.expect(200)?;
    assert_eq!(worker.api.get(path)?.expect(200)?, json!({"offsets": []}));
    worker.api.patch(path, &stored)?.expect(200)?;
    assert_eq!(worker.api.get(path)?.expect(200)?, stored);

    let topic = fleet.topic("a");
    left_behind.begin_transaction()?;
    let record = rdkafka::producer::BaseRecord::to(&topic)
        .key(r#"{"ID":1}"#)
        .payload("");
    left_behind.send(record).map_err(|(error, _)| error)?;
    assert!(left_behind.commit_transaction(DEADLINE).is_err());
    worker
        .api
        .call("PUT", "/connectors/a/resume")?
        .expect(202)?;
    add_entry(&mut fleet, 2, &["a"])?;
    worker.process.terminate()
}

#[test]
fn files_come_into_force_when_the_last_worker_with_others_has_left() -> Result<()> {
    let mut fleet = fleet(ENDLESS_SESSION)?;
    fleet.pipeline.worker.set("cluster.enabled", true);
    let password = fleet
        .pipeline
        .database
        .settings
        .password
        .expose()
        .to_owned();
    fleet
        .pipeline
        .connector
        .set("database.password", "${env:LEDGER_PASSWORD}");
    for name in ["kept", "dropped", "added"] {
        fs::write(fleet.pipeline.path(name), fleet.connector(name).to_string())?;
    }
    let start = |fleet: &mut Fleet, names: [&str; 2]| {
        let files = names.map(|name| fleet.pipeline.path(name));
        fleet.start(|command| _ = command.args(files).env("LEDGER_PASSWORD", &password))
    };
    let names = |worker: &Worker| worker.api.get("/connectors")?.expect(200);

    let mut old = start(&mut fleet, ["kept", "dropped"])?;
    fleet.expect_entries("kept", 0)?;
    old.api.delete("/connectors/kept")?.expect(409)?;
    old.api.call("PUT", "/connectors/kept/pause")?.expect(202)?;
    let mut new = start(&mut fleet, ["kept", "added"])?;
    new.process
        .wait_for_log("Other workers have other connector files")?;
    assert_eq!(names(&new)?, json!(["dropped", "kept"]));

    old.process.terminate()?;
    fleet.expect_entries("added", 0)?;
    assert_eq!(names(&new)?, json!(["added", "kept"]));
    new.api.wait_for_state("kept", "PAUSED", Some("PAUSED"))?;

    let mut old = start(&mut fleet, ["kept", "dropped"])?;
    old.process
        .wait_for_log("Other workers have other connector files")?;
    assert_eq!(names(&old)?, json!(["added", "kept"]));
    new.process.terminate()?;
    old.process
        .wait_for_log("connector files are now in force")?;
    assert_eq!(names(&old)?, json!(["dropped", "kept"]));

    for record in fleet.pipeline.broker.read(&own_topic(&fleet, "config"))? {
        let value = record.value_json()?;
        let stored = &value["config"]["database.password"];
        assert!(
            value.is_null() || stored == "${env:LEDGER_PASSWORD}",
            "{value}"
        );
    }
    old.process.terminate()
}

#[test]
fn patches_that_reach_several_workers_at_once_are_all_kept() -> Result<()> {
    let mut fleet = fleet(ENDLESS_SESSION)?;
    let (one, two) = (fleet.start(|_| ())?, fleet.start(|_| ())?);
    let mut body = fleet.connector("a");
    body["initial_state"] = "STOPPED".into();
    one.api.post("/connectors", &body)?.expect(201)?;

    let path = "/connectors/a/config";
    let keys = ["note.a", "note.b", "note.c", "note.d"];
    thread::scope(|scope| {
        for (key, api) in keys.into_iter().zip([&one.api, &two.api].repeat(2)) {
            let patch = move || api.patch(path, &json!({key: "kept"}))?.expect(200);
            scope.spawn(move || patch().unwrap());
        }
    });
    for worker in [&one, &two] {
        let config = worker.api.get(path)?.expect(200)?;
        assert!(keys.iter().all(|key| config[key] == "kept"), "{config}");
    }
    Ok(())
}

#[test]
fn a_worker_outlives_an_outage_of_kafka_and_goes_on_after_it() -> Result<()> {
    let mut fleet = fleet(SHORT_SESSION)?;
    let mut kafka = fleet.pipeline.proxy_for_broker()?;
    kafka.up()?;
    let mut worker = fleet.start(|_| ())?;
    create(&fleet, &worker, "a")?;

    kafka.down();
    add_entry(&mut fleet, 1, &[])?;
    worker.process.wait_for("the worker to be unready", |_| {
        Ok((worker.api.get("/readyz")?.status == 503).then_some(()))
    })?;
    assert_eq!(worker.api.get("/livez")?.status, 200);
    let metrics = || worker.api.get("/metrics").map(|reply| reply.text);
    assert_mentions(&metrics()?, &["\ndb2stream_worker_ready 0"]);

    kafka.up()?;
    add_entry(&mut fleet, 2, &["a"])?;
    wait_for_spread(&[&worker], 1)?;
    wait_for("the worker to be ready", || {
        Ok((metrics()?.contains("\ndb2stream_worker_ready 1")).then_some(()))
    })?;
    worker.process.terminate()
}

#[test]
fn a_topic_with_foreign_records_is_refused() -> Result<()> {
    for kind in ["config", "status", "placement"] {
        let mut fleet = fleet(ENDLESS_SESSION)?;
        let topic = own_topic(&fleet, kind);
        fleet
            .pipeline
            .broker
            .create_topic(&topic, 1, &[("cleanup.policy", "compact")])?;
        fleet
            .pipeline
            .broker
            .write(&topic, "connector-java", r#"{"properties":{}}"#)?;
        let mut worker = Process::spawn(&mut fleet.command()?.0)?;
        worker.expect_exit(1)?;
        assert_mentions(&worker.log(), &[&topic, "is not db2stream's"]);
        assert_eq!(fleet.pipeline.broker.count(&topic)?, 1);
    }
    Ok(())
}

#[test]
fn the_secrets_of_a_file_stay_out_of_the_topics() -> Result<()> {
    let mut fleet = fleet(ENDLESS_SESSION)?;
    fleet.pipeline.worker.set("cluster.enabled", true);
    let pipeline = &mut fleet.pipeline;
    pipeline.captured_table("CARDS", "ID INT NOT NULL PRIMARY KEY, PAN VARCHAR(32)")?;
    pipeline.execute("INSERT INTO $S.CARDS VALUES (1, 'pé')")?;
    let rule = "column.mask.hash.v2.SHA-256.with.salt.nacl";
    pipeline.connector.set(rule, ".*PAN");
    let file = fleet.pipeline.path("ledger");
    fs::write(&file, fleet.connector("ledger").to_string())?;
    let mut worker = fleet.start(|command| _ = command.arg(file))?;

    let (broker, cards) = (
        &fleet.pipeline.broker,
        fleet.topic("ledger").replace("ENTRIES", "CARDS"),
    );
    let card = wait_for("the card", || Ok(broker.read(&cards)?.pop()))?.value_json()?;
    assert_mentions(&card["after"]["PAN"].to_string(), &["946925e456c171372bed"]);
    let shown = worker.api.get("/connectors/ledger/config")?.expect(200)?;
    assert_eq!(shown["database.password"], "[hidden]");
    assert_eq!(
        shown["column.mask.hash.v2.SHA-256.with.salt.[hidden]"],
        ".*PAN"
    );
    let password = fleet.pipeline.database.settings.password.expose();
    for kind in ["config", "status"] {
        let records = broker.read(&own_topic(&fleet, kind))?;
        assert!(!records.is_empty());
        for record in records {
            let text = record.value_json()?.to_string();
            assert!(!text.contains(password) && !text.contains("nacl"), "{text}");
        }
    }
    worker.process.terminate()
}
