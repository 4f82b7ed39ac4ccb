//! The format and the levels of the log.

use anyhow::Result;
use integration_tests::http::Api;
use integration_tests::{Process, program};
use serde_json::{Value as Json, json};

use super::{empty_worker, pipeline};

fn lines(process: &Process) -> Result<Vec<Json>> {
    let log = process.log();
    Ok(log.lines().map(str::parse).collect::<Result<_, _>>()?)
}

#[test]
fn each_json_line_is_an_object_that_names_its_connector() -> Result<()> {
    let mut pipeline = pipeline()?;
    pipeline.name.push_str(r#" "quoted\"#);
    let mut worker = Process::spawn(pipeline.command("run")?.env("DB2STREAM_LOG_FORMAT", "json"))?;
    let line: Json = worker.wait_for_log("streaming from")?.parse()?;
    assert_eq!(line["connector"], pipeline.name);
    assert_eq!(line["level"], "INFO");
    worker.terminate()?;
    for line in lines(&worker)? {
        let members = ["timestamp", "level", "logger", "message"];
        assert!(members.iter().all(|name| line[name].is_string()), "{line}");
    }

    let mut command = program("db2stream")?;
    command.args(["run", "--log-format", "json"]);
    let mut failing = Process::spawn(command.arg(pipeline.path("missing.json")))?;
    failing.expect_exit(2)?;
    assert_eq!(lines(&failing)?[0]["level"], "ERROR");
    Ok(())
}

#[test]
fn levels_change_while_the_worker_runs() -> Result<()> {
    let (worker, api) = empty_worker(&pipeline()?)?;
    let is_logged = |api: &Api, path: &str| {
        api.get(path)?.expect(404)?;
        Ok::<_, anyhow::Error>(worker.log().contains(path))
    };
    let set = |name: &str, level: &str| {
        let reply = api.put(&format!("/admin/loggers/{name}"), &json!({"level": level}))?;
        reply.expect(200)
    };
    assert!(!is_logged(&api, "/first")?);
    assert_eq!(set("db2stream.rest", "DEBUG")?, json!(["db2stream.rest"]));
    assert!(is_logged(&api, "/second")?);
    set("root", "WARN")?;
    set("db2stream.kafka", "DEBUG")?;
    assert!(!is_logged(&api, "/third")?);
    set("io.debezium", "TRACE")?;
    assert!(is_logged(&api, "/fourth")?);
    let all = api.get("/admin/loggers")?.expect(200)?;
    assert_eq!(all["librdkafka"]["level"], "WARN");
    assert!(all["db2stream.rest"]["last_modified"].is_u64());
    Ok(())
}
