//! What the routes do to a connector, and what they tell of it.

use anyhow::{Context, Result};
use integration_tests::Proxy;
use integration_tests::http::Api;
use serde_json::{Value as Json, json};

use super::{creation, empty_worker, pipeline, wait_until_running};

fn operations(events: &[Json]) -> String {
    events
        .iter()
        .filter_map(|event| event["op"].as_str())
        .collect()
}

#[test]
fn offsets_are_wound_back_and_reset() -> Result<()> {
    let mut pipeline = pipeline()?;
    let (mut worker, api) = empty_worker(&pipeline)?;
    let name = &pipeline.name.clone();
    let path = |end: &str| format!("/connectors/{name}/{end}");
    let stop = || {
        api.call("PUT", &path("stop"))?.expect(204)?;
        api.wait_for_state(name, "STOPPED", None)
    };
    api.post("/connectors", &creation(&pipeline))?.expect(201)?;
    pipeline.drain(&mut worker)?;
    pipeline.execute("INSERT INTO $S.T VALUES (2, 'two')")?;
    pipeline.drain(&mut worker)?;
    let earlier = api.get(&path("offsets"))?.expect(200)?;
    assert_eq!(earlier["offsets"][0]["partition"], json!({"server": name}));
    pipeline.execute("DELETE FROM $S.T WHERE ID = 2")?;
    pipeline.drain(&mut worker)?;
    api.patch(&path("offsets"), &earlier)?.expect(400)?;

    stop()?;
    let latest = pipeline.offset()?;
    for failing in [
        json!({"partition": {"server": name}, "ofset": {}}),
        json!({"partition": {"server": name}, "offset": {"commit_lsn": "soon"}}),
    ] {
        (api.patch(&path("offsets"), &json!({"offsets": [failing]}))?).expect(400)?;
    }
    assert_eq!(pipeline.offset()?, latest);
    api.patch(&path("offsets"), &earlier)?.expect(200)?;
    api.call("PUT", &path("resume"))?.expect(202)?;
    pipeline.drain(&mut worker)?;
    assert_eq!(operations(&pipeline.events("T")?), "rcdd");

    stop()?;
    api.delete(&path("offsets"))?.expect(200)?;
    api.call("PUT", &path("resume"))?.expect(202)?;
    pipeline.drain(&mut worker)?;
    assert_eq!(operations(&pipeline.events("T")?), "rcddr");
    worker.terminate()
}

#[test]
fn secrets_are_masked_survive_a_round_trip_and_follow_no_new_address() -> Result<()> {
    let mut pipeline = pipeline()?;
    (pipeline.connector).set("column.mask.hash.SHA-256.with.salt.pepper", r".*\.NOTE");
    let password = pipeline.database.settings.password.expose().to_owned();
    let (mut worker, api) = empty_worker(&pipeline)?;
    let connector = format!("/connectors/{}", pipeline.name);
    let config = format!("{connector}/config");
    let validate = "/connector-plugins/Db2Connector/config/validate";

    let mut replies = vec![api.post("/connectors", &creation(&pipeline))?];
    pipeline.drain(&mut worker)?;
    let mut shown = api.get(&config)?.expect(200)?;
    shown["topic.delimiter"] = ".".into();
    assert_eq!(api.put(validate, &shown)?.expect(200)?["error_count"], 0);
    replies.extend([
        api.get(&connector)?,
        api.get("/connectors?expand=info")?,
        api.get(&format!("{connector}/tasks"))?,
        api.put(validate, &json!(pipeline.connector.0))?,
        api.put(&config, &shown)?,
    ]);
    worker.wait_for("a second start", |worker| {
        Ok((worker.log().matches("streaming from").count() == 2).then_some(()))
    })?;
    pipeline.execute("INSERT INTO $S.T VALUES (2, 'one')")?;
    pipeline.drain(&mut worker)?;
    let events = pipeline.events("T")?;
    assert_ne!(events[0]["after"]["NOTE"], "one");
    assert_eq!(events[0]["after"]["NOTE"], events[1]["after"]["NOTE"]);

    let mut elsewhere = Proxy::to(&pipeline.database.address())?;
    elsewhere.up()?;
    let mut moved = json!({"database.port": elsewhere.port()});
    shown["database.port"] = elsewhere.port().into();
    for refusal in [api.put(&config, &shown)?, api.patch(&config, &moved)?] {
        refusal.expect(400)?;
        assert!(refusal.text.contains("database.password again"));
    }
    shown["name"] = "copy".into();
    api.put("/connectors/copy/config", &shown)?.expect(400)?;
    moved["database.password"] = password.as_str().into();
    replies.push(api.patch(&config, &moved)?);

    for reply in replies {
        assert!(reply.status < 300, "{}", reply.text);
        assert!(
            !reply.text.contains(&format!("\"{password}\"")),
            "{}",
            reply.text
        );
        assert!(!reply.text.contains("pepper"), "{}", reply.text);
    }
    worker.terminate()?;
    assert!(!worker.log().contains("pepper") && !worker.log().contains(&password));
    Ok(())
}

#[test]
fn validation_files_each_error_under_its_key() -> Result<()> {
    let pipeline = pipeline()?;
    let (_worker, api) = empty_worker(&pipeline)?;
    let mut config = json!(pipeline.connector.0);
    config["name"] = "n".into();
    config["snapshot.mode"] = "sometimes".into();
    config["table.exclude.lst"] = "A.B".into();
    let verdicts = api.put("/connector-plugins/Db2/config/validate", &config)?;
    let verdicts = verdicts.expect(200)?;
    let configs = verdicts["configs"].as_array().context("no configs")?;
    let failing = configs.iter().filter(|c| c["value"]["errors"] != json!([]));
    let names: Vec<_> = failing.map(|c| &c["definition"]["name"]).collect();
    assert_eq!(names, ["snapshot.mode", "table.exclude.lst"]);
    assert_eq!(verdicts["error_count"], 2);
    let refusal = api.put("/connectors/n/config", &config)?;
    refusal.expect(400)?;
    assert!(refusal.text.contains("following 2 error(s)"));
    Ok(())
}

#[test]
fn a_name_stays_text_in_urls() -> Result<()> {
    let pipeline = pipeline()?;
    let (_worker, api) = empty_worker(&pipeline)?;
    let name = "a/b c?\"%é";
    let mut request = creation(&pipeline);
    (request["name"], request["initial_state"]) = (name.into(), "STOPPED".into());
    let created = api.post("/connectors", &request)?;
    created.expect(201)?;
    let location = &created.headers["location"];
    assert_eq!(api.get(location)?.expect(200)?["name"], name);
    api.get("/connectors/%FF")?.expect(400)?;
    api.delete(location)?.expect(204)?;
    let put = api.put(&format!("{location}/config"), &request["config"])?;
    assert_eq!(put.expect(201)?["name"], name);
    Ok(())
}

#[test]
fn an_outage_of_db2_shows_in_the_status_and_fails_no_probe() -> Result<()> {
    let mut pipeline = pipeline()?;
    let mut proxy = pipeline.proxy_for_database()?;
    let mut worker = pipeline.spawn()?;
    let api = Api::of(&mut worker)?;
    let task = format!("/connectors/{}/tasks/0/status", pipeline.name);
    let status = worker.wait_for("a trace", |_| {
        let status = api.get(&task)?.json()?;
        Ok(status["trace"].is_string().then_some(status))
    })?;
    assert_eq!(status["state"], "RUNNING");
    assert!(status["trace"].to_string().contains("Retrying: "));
    assert_eq!(
        format!(
            "http://{}",
            status["worker_id"].as_str().unwrap_or_default()
        ),
        api.url()
    );
    for probe in ["/livez", "/readyz", "/health"] {
        assert_eq!(api.get(probe)?.status, 200);
    }
    proxy.up()?;
    pipeline.drain(&mut worker)?;
    worker.wait_for("no trace", |_| {
        Ok(api.get(&task)?.json()?["trace"].is_null().then_some(()))
    })?;
    worker.terminate()
}

#[test]
fn a_failed_connector_leaves_the_others_alone_and_is_restarted() -> Result<()> {
    let mut pipeline = pipeline()?;
    let (mut worker, api) = empty_worker(&pipeline)?;
    let mut failing = creation(&pipeline);
    failing["name"] = "failing".into();
    failing["config"]["topic.prefix"] = format!("{}-failing", pipeline.name).into();
    failing["config"]["snapshot.mode"] = "recovery".into();
    failing["config"]["auto.restart.enabled"] = "false".into();
    api.post("/connectors", &failing)?.expect(201)?;
    api.post("/connectors", &creation(&pipeline))?.expect(201)?;
    let status = api.wait_for_state("failing", "RUNNING", Some("FAILED"))?;
    let trace = status["tasks"][0]["trace"].to_string();
    assert!(trace.contains("recovery"), "{trace}");
    pipeline.drain(&mut worker)?;
    wait_until_running(&api, &pipeline)?;

    let restart = |name: &str| {
        let path = format!("/connectors/{name}/restart?includeTasks=true&onlyFailed=true");
        Ok::<_, anyhow::Error>(api.call("POST", &path)?.expect(202)?["tasks"][0]["state"].clone())
    };
    assert_eq!(restart("failing")?, "RESTARTING");
    assert_eq!(restart(&pipeline.name)?, "RUNNING");
    wait_until_running(&api, &pipeline).map(drop)
}

#[test]
fn a_quarantined_table_shows_in_the_status() -> Result<()> {
    let mut pipeline = pipeline()?;
    pipeline.captured_table("SOUND", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.connector.set("quarantine.enabled", true);
    let mut worker = pipeline.start()?;
    let api = Api::of(&mut worker)?;
    pipeline.execute("CALL SIM.FAIL('%CDC_$S_T%', 1000000, -551, '42501')")?;
    pipeline.execute("INSERT INTO $S.T VALUES (2, 'two')")?;
    let line = format!("Parked: {}.T: ", pipeline.schema);
    worker.wait_for("the table in the trace", |_| {
        let trace = wait_until_running(&api, &pipeline)?["tasks"][0]["trace"].to_string();
        Ok(trace.contains(&line).then_some(()))
    })
}
