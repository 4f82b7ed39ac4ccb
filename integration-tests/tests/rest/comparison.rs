//! The same requests to a real Kafka Connect worker and to db2stream.

use std::fs;

use anyhow::{Context, Result};
use integration_tests::connect::ConnectWorker;
use integration_tests::http::{Api, Reply};
use integration_tests::wait_for;
use serde_json::{Value as Json, json};

use super::{empty_worker, pipeline};

/// A worker, and a connector that it can run.
struct Side {
    api: Api,
    config: Json,
}

/// A request: the method and path, and the body. `$CONFIG` and `$CLASS` are each side's own.
type Step = (&'static str, &'static str);

#[rustfmt::skip]
const WITHOUT_CONNECTORS: &[Step] = &[
    ("GET /", ""), ("GET /health", ""), ("GET /nowhere", ""), ("DELETE /connectors", ""),
    ("GET /connectors", ""), ("GET /connectors/", ""), ("GET /connectors?expand=status", ""),
    ("GET /connectors/c", ""), ("DELETE /connectors/c", ""), ("GET /connectors/c/config", ""),
    ("PATCH /connectors/c/config", "{}"), ("GET /connectors/c/status", ""),
    ("GET /connectors/c/tasks", ""), ("GET /connectors/c/tasks/0/status", ""),
    ("POST /connectors/c/tasks/0/restart", ""), ("PUT /connectors/c/pause", ""),
    ("PUT /connectors/c/resume", ""), ("PUT /connectors/c/stop", ""),
    ("POST /connectors/c/restart", ""), ("POST /connectors/c/restart?includeTasks=true", ""),
    ("GET /connectors/c/topics", ""), ("PUT /connectors/c/topics/reset", ""),
    ("GET /connectors/c/offsets", ""), ("DELETE /connectors/c/offsets", ""),
    ("POST /connectors", r#"{"name": "c", "config": {}}"#),
    ("POST /connectors", r#"{"name": "c", "config": {"connector.class": "$CLASS"}}"#),
    ("POST /connectors", r#"{"name": "c", "config": {"connector.class": "$CLASS", "x": null}}"#),
    ("POST /connectors", r#"{"name": "c", "config": {"connector.class": "Nothing"}}"#),
    ("POST /connectors", r#"{"config": $CONFIG}"#),
    ("POST /connectors", r#"{"name": "a\nb", "config": $CONFIG}"#),
    ("PUT /connectors/c/config", r#"{"name": "other"}"#),
    ("GET /connector-plugins", ""), ("GET /connector-plugins/?connectorsOnly=false", ""),
    ("GET /connector-plugins/$CLASS/config", ""), ("GET /connector-plugins/Nothing/config", ""),
    ("PUT /connector-plugins/$CLASS/config/validate", "$CONFIG"),
    ("PUT /connector-plugins/$CLASS/config/validate", r#"{"connector.class": "$CLASS"}"#),
    ("PUT /connector-plugins/Nothing/config/validate", "$CONFIG"),
    ("GET /admin/loggers/", ""), ("GET /admin/loggers/root", ""), ("GET /admin/loggers/none", ""),
    ("PUT /admin/loggers/org.example", r#"{"level": "debug"}"#),
    ("GET /admin/loggers/org.example", ""),
    ("PUT /admin/loggers/org.example?scope=cluster", r#"{"level": "WARN"}"#),
    ("PUT /admin/loggers/org.example", r#"{"level": "loud"}"#),
    ("PUT /admin/loggers/org.example", "{}"),
];

/// Connect lets an exception through and answers 500. The error is the client's, so here it is 400.
#[rustfmt::skip]
const MALFORMED: &[Step] = &[
    ("POST /connectors", "{"), ("POST /connectors", r#"{"name": "c"}"#),
    ("PUT /connectors/c/config", "[]"), ("PUT /connectors/c/config", r#"{"config": {}}"#),
    ("POST /connectors", r#"{"name": "c", "config": $CONFIG, "initial_state": "ASLEEP"}"#),
    ("PUT /connector-plugins/$CLASS/config/validate", "{}"),
];

#[rustfmt::skip]
const READS: &[Step] = &[
    ("GET /connectors", ""), ("GET /connectors?expand=status&expand=info&expand=other", ""),
    ("GET /connectors/c/", ""), ("GET /connectors/c/config", ""), ("GET /connectors/c/status", ""),
    ("GET /connectors/c/tasks", ""), ("GET /connectors/c/tasks/0/status", ""),
    ("GET /connectors/c/tasks/1/status", ""), ("GET /connectors/c/tasks/x/status", ""),
    ("GET /connectors/c/topics", ""), ("GET /connectors/c/offsets", ""),
];

#[rustfmt::skip]
const WHILE_RUNNING: &[Step] = &[
    ("POST /connectors", r#"{"name": "c", "config": $CONFIG}"#),
    ("DELETE /connectors/c/offsets", ""), ("PATCH /connectors/c/offsets", r#"{"offsets": []}"#),
    ("POST /connectors/c/tasks/1/restart", ""), ("POST /connectors/c/tasks/0/restart", ""),
    ("POST /connectors/c/restart", ""), ("POST /connectors/c/restart?onlyFailed=true", ""),
    ("POST /connectors/c/restart?includeTasks=true&onlyFailed=true", ""),
    ("POST /connectors/c/restart?includeTasks=true&onlyFailed=false", ""),
    ("PUT /connectors/c/config", "$CONFIG"), ("PATCH /connectors/c/config", r#"{"tasks.max": 1}"#),
    ("PATCH /connectors/c/config", r#"{"tasks.max": null}"#),
];

/// Members that one side leaves null where the other has a value.
const NULLABLE: [&str; 5] = [
    "default_value",
    "documentation",
    "group",
    "last_modified",
    "value",
];

/// The paths of all members with their types. A map whose keys are each side's own is one path.
fn shape(value: &Json, path: &str, is_map: &dyn Fn(&str) -> bool, lines: &mut Vec<String>) {
    let is_nullable = NULLABLE.contains(&path.rsplit('.').next().unwrap_or_default());
    let kind = match value {
        Json::Object(members) => {
            for (name, member) in members {
                let name = if is_map(path) { "*" } else { name };
                shape(member, &format!("{path}.{name}"), is_map, lines);
            }
            "object"
        }
        Json::Array(items) => {
            // What these hold depends on the connector's class.
            if !path.ends_with("dependents") && !path.ends_with("recommended_values") {
                let path = format!("{path}[]");
                (items.iter()).for_each(|item| shape(item, &path, is_map, lines));
            }
            "array"
        }
        _ if path.contains(".offset.") => return,
        _ if is_nullable => "value or null",
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(_) => "number",
        Json::String(_) => "string",
    };
    lines.push(format!("{path}: {kind}"));
}

fn outline(request: &str, reply: &Reply) -> Result<Vec<String>> {
    let is_map = |path: &str| match path {
        "" => {
            let is_config = request.starts_with("GET") && request.ends_with("/config");
            reply.status == 200 && (is_config || request.ends_with("/loggers/"))
        }
        _ => [".config", ".partition", ".offset"]
            .iter()
            .any(|end| path.ends_with(end)),
    };
    let mut lines = vec![format!("status {}", reply.status)];
    // Connect declares no type for the JSON of some errors.
    let headers = if reply.status < 400 {
        &["content-type", "location"][..]
    } else {
        &[]
    };
    for &header in headers {
        let end = |value: &String| value.rsplit('/').next().map(str::to_owned);
        lines.push(format!("{header} {:?}", reply.headers.get(header).map(end)));
    }
    shape(&reply.json()?, "", &is_map, &mut lines);
    lines.sort();
    lines.dedup();
    Ok(lines)
}

impl Side {
    fn send(&self, (request, body): (&str, &str)) -> Result<Reply> {
        let class = self.config["connector.class"]
            .as_str()
            .context("no class")?;
        let fill = |text: &str| {
            let text = text.replace("$CONFIG", &self.config.to_string());
            text.replace("$CLASS", class)
        };
        let (method, path) = request.split_once(' ').context("no path")?;
        wait_for("the end of a rebalance", || {
            let reply = self.api.send(method, &fill(path), &fill(body))?;
            let is_passing = reply.status >= 409 && reply.text.contains("rebalance");
            Ok((!is_passing).then_some(reply))
        })
    }

    /// Waits until the reply to a `GET` has something at this place.
    fn wait_for_member(&self, path: &str, pointer: &str) -> Result<Json> {
        wait_for(path, || {
            Ok(self.api.get(path)?.json()?.pointer(pointer).cloned())
        })
    }
}

struct Pair {
    connect: Side,
    ours: Side,
    differences: Vec<String>,
}

impl Pair {
    fn compare(&mut self, steps: &[Step]) -> Result<()> {
        for &step in steps {
            let replies = (self.connect.send(step)?, self.ours.send(step)?);
            self.judge(step.0, replies)?;
        }
        Ok(())
    }

    fn judge(&mut self, request: &str, (connect, ours): (Reply, Reply)) -> Result<()> {
        let (expected, found) = (outline(request, &connect)?, outline(request, &ours)?);
        let missing: Vec<_> = expected.iter().filter(|l| !found.contains(l)).collect();
        let extra: Vec<_> = found.iter().filter(|l| !expected.contains(l)).collect();
        if expected != found {
            self.differences.push(format!(
                "{request}: only Connect has {missing:?}, only db2stream {extra:?}\n  {:.300}\n  {:.300}",
                connect.text, ours.text
            ));
        }
        Ok(())
    }

    fn wait_for_state(&self, connector: &str, task: Option<&str>) -> Result<()> {
        for side in [&self.connect, &self.ours] {
            side.api.wait_for_state("c", connector, task)?;
        }
        Ok(())
    }

    fn run_a_connector(&mut self) -> Result<()> {
        self.compare(&[(
            "POST /connectors",
            r#"{"name": " c ", "config": $CONFIG, "initial_state": "stopped"}"#,
        )])?;
        self.wait_for_state("STOPPED", None)?;
        self.compare(READS)?;
        self.compare(&[("PUT /connectors/c/resume", "")])?;
        self.wait_for_state("RUNNING", Some("RUNNING"))?;
        for side in [&self.connect, &self.ours] {
            side.wait_for_member("/connectors/c/topics", "/c/topics/0")?;
            side.wait_for_member("/connectors/c/offsets", "/offsets/0")?;
        }
        self.compare(READS)?;
        for &step in WHILE_RUNNING {
            self.compare(&[step])?;
            self.wait_for_state("RUNNING", Some("RUNNING"))?;
        }
        self.compare(&[("PUT /connectors/c/pause", "")])?;
        self.wait_for_state("PAUSED", Some("PAUSED"))?;
        self.compare(&[
            ("GET /connectors/c/status", ""),
            ("PUT /connectors/c/stop", ""),
        ])?;
        self.wait_for_state("STOPPED", None)
    }

    fn change_offsets(&mut self) -> Result<()> {
        let put_back = |side: &Side| {
            let offsets = side.api.get("/connectors/c/offsets")?;
            side.send(("PATCH /connectors/c/offsets", &offsets.text))
        };
        let replies = (put_back(&self.connect)?, put_back(&self.ours)?);
        replies.1.expect(200)?;
        self.judge("PATCH /connectors/c/offsets", replies)?;
        self.compare(&[
            ("DELETE /connectors/c/offsets", ""),
            ("GET /connectors/c/offsets", ""),
            ("PUT /connectors/c/topics/reset", ""),
        ])
    }
}

#[test]
fn a_real_connect_worker_gives_the_same_statuses_and_shapes() -> Result<()> {
    let pipeline = pipeline()?;
    let (_worker, api) = empty_worker(&pipeline)?;
    let connect = ConnectWorker::builder(&format!("{}-java", pipeline.name))?;
    let connect = connect.set("offset.flush.interval.ms", 100).start()?;
    let file = pipeline.path("lines.txt");
    fs::write(&file, "one\n")?;
    let mut pair = Pair {
        connect: Side {
            api: Api::at(connect.url()),
            config: json!({
                "connector.class": "org.apache.kafka.connect.file.FileStreamSourceConnector",
                "file": file,
                "topic": format!("{}-lines", pipeline.name),
            }),
        },
        ours: Side {
            api,
            config: json!(pipeline.connector.0),
        },
        differences: Vec::new(),
    };

    pair.compare(WITHOUT_CONNECTORS)?;
    for &step in MALFORMED {
        let (mut connect, ours) = (pair.connect.send(step)?, pair.ours.send(step)?);
        if connect.status != 500 {
            (pair.differences).push(format!("{step:?}: Connect gave {}", connect.status));
        }
        connect.status = 400;
        pair.judge(step.0, (connect, ours))?;
    }
    let as_text = |side: &Side| {
        let api = side.api.with_header("Content-Type", "text/plain");
        api.send("POST", "/connectors", "{}")
    };
    pair.judge("POST text", (as_text(&pair.connect)?, as_text(&pair.ours)?))?;
    pair.run_a_connector()?;
    pair.change_offsets()?;
    pair.compare(&[("DELETE /connectors/c", ""), ("GET /connectors/c", "")])?;
    assert!(
        pair.differences.is_empty(),
        "{}",
        pair.differences.join("\n")
    );
    Ok(())
}
