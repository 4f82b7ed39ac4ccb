//! A Helm release on a real API server, from install to uninstall.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use integration_tests::helm::{file_of, items, text};
use integration_tests::http::Api;
use integration_tests::{Pipeline, Process, free_port, from_script, store, wait_for};
use serde_json::{Value as Json, json};
use tiny_http::{Response, Server};

use super::kubernetes::{Kubernetes, chart, examples};
use super::node::{Image, Node, Pod};
use super::{expect_main_job, output_of};
use crate::common::{ACCOUNTS, assert_mentions, open_account, story, with_accounts};

const RELEASE: &str = "db2stream";
const TOKEN: &str = "a-token-for-the-api";

/// A Python package index that has IBM's wheel and nothing else.
struct Index(Arc<Server>);

impl Index {
    fn start() -> Result<Self> {
        let wheel = from_script("DRIVER_WHEEL")?;
        let server = Server::http("127.0.0.1:0").map_err(anyhow::Error::from_boxed)?;
        let index = Self(Arc::new(server));
        let server = index.0.clone();
        thread::spawn(move || {
            let name = Path::new(&wheel).file_name().unwrap_or_default().display();
            for request in server.incoming_requests() {
                let _ = match File::open(&wheel) {
                    Ok(file) if request.url().ends_with(".whl") => {
                        request.respond(Response::from_file(file))
                    }
                    _ => request.respond(Response::from_string(format!("<a href='/{name}'>"))),
                };
            }
        });
        Ok(index)
    }

    fn url(&self) -> String {
        format!("http://{}/simple", self.0.server_addr())
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.0.unblock();
    }
}

fn secret(name: &str, key: &str) -> Json {
    json!({"secretKeyRef": {"name": name, "key": key}})
}

fn values_for(pipeline: &Pipeline) -> Result<Json> {
    let mut worker = pipeline.worker.0.clone();
    worker.remove("listeners");
    let mut connector = json!(pipeline.connector.0);
    connector["database.password"] = secret("db2", "password");
    connector["max.queue.size.in.bytes"] = 20_000_000.into();
    Ok(json!({
        "image": {"repository": "registry.example.com/db2stream"},
        "driver": {"indexUrl": secret("index", "url")},
        "kafka": {
            "bootstrapServers": worker.remove("bootstrap.servers"),
            "offsetsTopic": worker.remove("offset.storage.topic"),
            "groupId": pipeline.name,
        },
        "worker": worker,
        "connectors": {&pipeline.name: connector},
        "listenAddress": "${env:POD_IP}",
        "api": {"port": free_port()?},
        "monitoring": {"port": free_port()?},
    }))
}

fn helm(kubernetes: &Kubernetes, verb: &str, values: &Path) -> Result<Command> {
    let mut helm = kubernetes.helm()?;
    helm.args([verb, RELEASE])
        .arg(chart())
        .arg("-f")
        .arg(values);
    Ok(helm)
}

/// Starts Helm, and waits for the pod of its hook.
fn start_hook(kubernetes: &Kubernetes, helm: &mut Command, hook: &str) -> Result<(Process, Json)> {
    let (mut helm, name) = (Process::spawn(helm)?, format!("{RELEASE}-{hook}"));
    let pod = helm.wait_for("the hook's pod", |_| {
        // One that failed stays until Helm replaces it.
        let pod = kubernetes.get("pod", &name).ok();
        Ok(pod.filter(|pod| pod["status"]["phase"] == "Pending"))
    })?;
    Ok((helm, pod))
}

fn end_hook(kubernetes: &Kubernetes, pod: &Json, phase: &str) -> Result<()> {
    let patch = format!("--patch={}", json!({"status": {"phase": phase}}));
    let name = text(&pod["metadata"]["name"]);
    kubernetes
        .kubectl(&["patch", "pod", name, "--subresource=status", &patch])
        .map(drop)
}

/// Runs `helm upgrade` with the container of its hook, and returns that container's report.
fn upgrade(node: &Node, values: &Json, is_valid: bool) -> Result<String> {
    let (kubernetes, values) = (node.kubernetes, file_of(values)?);
    let mut command = helm(kubernetes, "upgrade", values.path())?;
    let (mut helm, object) = start_hook(kubernetes, &mut command, "validate")?;
    let pod = node.prepare(object, "127.0.0.3")?;
    let mut validate = node.start(&pod, pod.container())?;
    let (code, phase) = if is_valid {
        (0, "Succeeded")
    } else {
        (2, "Failed")
    };
    validate
        .expect_exit(code)
        .with_context(|| validate.output())?;
    end_hook(kubernetes, &pod.object, phase)?;
    helm.expect_exit(code.min(1))?;
    Ok(validate.output())
}

fn start_worker(node: &mut Node, address: &str) -> Result<(Pod, Process)> {
    let pod = node.prepare(node.kubernetes.create_pod_of(RELEASE)?, address)?;
    let mut worker = node.start(&pod, pod.container())?;
    worker.wait_for("readiness", |_| {
        Ok(pod.passes("readinessProbe")?.then_some(()))
    })?;
    assert!(pod.passes("livenessProbe")?);
    let status = fs::read_to_string(format!("/proc/{}/status", worker.id()))?;
    assert!(status.contains("\nUid:\t") && !status.contains("\nUid:\t0\t"));
    node.route(RELEASE, &pod)?;
    Ok((pod, worker))
}

/// Runs `helm test`, and the containers of the pod that it makes.
fn expect_helm_test_to_pass(node: &Node) -> Result<()> {
    let kubernetes = node.kubernetes;
    let (mut helm, object) = start_hook(
        kubernetes,
        kubernetes.helm()?.args(["test", RELEASE]),
        "test",
    )?;
    let pod = node.prepare(object, "127.0.0.3")?;
    let mut ran = Vec::new();
    for container in items(&pod.object["spec"]["containers"]) {
        let mut process = node.start(&pod, container)?;
        (process.expect_exit(0)).with_context(|| process.output())?;
        ran.push(text(&container["name"]));
    }
    assert_eq!(ran, ["ready", "doctor"]);
    end_hook(kubernetes, &pod.object, "Succeeded")?;
    helm.expect_exit(0)
}

/// The kinds of the objects that Helm has put in the namespace.
fn installed_kinds(kubernetes: &Kubernetes) -> Result<Vec<String>> {
    let all = "configmaps,cronjobs,deployments,networkpolicies,poddisruptionbudgets,prometheusrules,\
               secrets,servicemonitors,services";
    let by_helm = "--selector=app.kubernetes.io/managed-by=Helm";
    let kinds = kubernetes.kubectl(&["get", all, by_helm, "-o=jsonpath={.items[*].kind}"])?;
    Ok(kinds.split_whitespace().map(Into::into).collect())
}

fn uninstall(kubernetes: &Kubernetes) -> Result<()> {
    output_of(kubernetes.helm()?.args(["uninstall", RELEASE]))?;
    assert_eq!(installed_kinds(kubernetes)?, [""; 0]);
    Ok(())
}

#[test]
fn each_example_installs_or_upgrades_under_the_restricted_standard() -> Result<()> {
    let kubernetes = Kubernetes::start()?;
    kubernetes.add_monitoring_kinds()?;
    let mut kinds = Vec::new();
    for (index, values) in examples()?.iter().enumerate() {
        if index == 0 {
            output_of(&mut helm(&kubernetes, "install", values)?)?;
        } else {
            let mut command = helm(&kubernetes, "upgrade", values)?;
            let (mut helm, hook) = start_hook(&kubernetes, &mut command, "validate")?;
            end_hook(&kubernetes, &hook, "Succeeded")?;
            helm.expect_exit(0)?;
        }
        kubernetes.create_pod_of(RELEASE)?;
        kinds.push(installed_kinds(&kubernetes)?.join(" "));
    }
    let all = "ConfigMap ConfigMap Deployment NetworkPolicy PodDisruptionBudget PrometheusRule \
               ServiceMonitor Service";
    let least = "ConfigMap Deployment PodDisruptionBudget Service";
    let demo = "ConfigMap CronJob Deployment Deployment NetworkPolicy PodDisruptionBudget Secret \
                Service Service";
    assert_eq!(kinds, [least, all, "ConfigMap Deployment Service", demo]);
    kubernetes.create_pod_of("db2stream-db2")?;

    let checksum = || {
        let pod = kubernetes.get("deployment", RELEASE)?["spec"]["template"].take();
        anyhow::Ok(pod["metadata"]["annotations"]["checksum/config"].clone())
    };
    let before = checksum()?;
    let theirs = "--from-literal=billing.json={}";
    kubernetes.kubectl(&["create", "configmap", "billing-connectors", theirs])?;
    let mut helm = kubernetes.helm()?;
    let lax = "--set=securityContext.allowPrivilegeEscalation=true";
    output_of(
        helm.args(["upgrade", RELEASE, "--reuse-values", "--no-hooks", lax])
            .arg(chart()),
    )?;
    assert_ne!(
        checksum()?,
        before,
        "a change in another release's file rolls the pods"
    );
    let refusal = kubernetes.create_pod_of(RELEASE).unwrap_err().to_string();
    assert_mentions(&refusal, &["violates PodSecurity", "restricted"]);
    uninstall(&kubernetes)
}

#[test]
fn a_release_streams_as_a_plain_user_through_an_outage_and_an_upgrade() -> Result<()> {
    let (kubernetes, index) = (Kubernetes::start()?, Index::start()?);
    kubernetes.add_monitoring_kinds()?;
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let mut db2 = pipeline.proxy_for_database()?;
    db2.up()?;
    // The snapshot leaves the account 7 out only if these lines and quotes arrive as they are.
    open_account(&mut pipeline, 7)?;
    let table = format!("{}.{ACCOUNTS}", pipeline.schema);
    let select = format!("SELECT * -- all\nFROM {table}\nWHERE \"ID\" <> 7 AND 'a\\b' <> 'ab'");
    (pipeline.connector)
        .set("snapshot.select.statement.overrides", &table)
        .set(
            &format!("snapshot.select.statement.overrides.{table}"),
            select,
        );

    let password = pipeline.connector.get("database.password");
    kubernetes.create_secret("db2", json!({"password": password}))?;
    kubernetes.create_secret("index", json!({"url": index.url()}))?;
    let mut values = values_for(&pipeline)?;
    output_of(&mut helm(&kubernetes, "install", file_of(&values)?.path())?)?;
    let mut node = Node {
        kubernetes: &kubernetes,
        image: Image::build()?,
        claims: Default::default(),
        services: Default::default(),
    };
    let (first_pod, mut first) = start_worker(&mut node, "127.0.0.2")?;
    expect_main_job(&mut pipeline, &mut first)?;

    let port = &values["api"]["port"];
    let forwarded = Api::at(&format!("http://127.0.0.1:{port}"));
    let status = forwarded.wait_for_state(&pipeline.name, "RUNNING", Some("RUNNING"))?;
    assert_mentions(text(&status["connector"]["worker_id"]), &[first_pod.name()]);
    assert_eq!(node.services.len(), 1, "only monitoring is in the Service");
    let monitoring = Api::at(&format!(
        "http://{}",
        first_pod.endpoint(&"monitoring".into())?
    ));
    assert_eq!(monitoring.get("/connectors")?.status, 404);

    db2.down();
    let db2_is_down = format!("db2stream_db2_up{{connector=\"{}\"}} 0", pipeline.name);
    first.wait_for("the outage to show", |_| {
        Ok(monitoring
            .get("/metrics")?
            .text
            .contains(&db2_is_down)
            .then_some(()))
    })?;
    assert!(first_pod.passes("livenessProbe")? && first_pod.passes("readinessProbe")?);
    db2.up()?;

    let read = |file| Ok::<_, anyhow::Error>(fs::read_to_string(store(file)?)?);
    let tls = json!({"tls.crt": read("server.pem")?, "tls.key": read("server.key")?});
    kubernetes.create_secret("tls", tls)?;
    kubernetes.create_secret("api", json!({"tokens": TOKEN}))?;
    node.claims
        .insert("driver".into(), first_pod.volumes["driver"].clone());
    values["driver"] = json!({
        "home": "db2stream/ibm_db-3.3.0/clidriver",
        "volume": {"persistentVolumeClaim": {"claimName": "driver"}},
    });
    values["api"] = json!({
        "port": free_port()?, "expose": true, "tlsSecret": "tls", "bearerTokens": secret("api", "tokens"),
    });
    values["connectors"][&pipeline.name]["tombstones.on.delete"] = false.into();
    let mut mistaken = values.clone();
    mistaken["connectors"][&pipeline.name]["snapshot.mode"] = "inital".into();
    let installed = || {
        anyhow::Ok([
            kubernetes.get("configmap", RELEASE)?,
            kubernetes.get("deployment", RELEASE)?,
        ])
    };
    let before = installed()?;
    assert_mentions(&upgrade(&node, &mistaken, false)?, &["snapshot.mode"]);
    let mut mocked = values.clone();
    let avro = "io.confluent.connect.avro.AvroConverter";
    let keys = &mut mocked["connectors"][&pipeline.name];
    keys["value.converter"] = avro.into();
    keys["value.converter.schema.registry.url"] = "mock://only-for-tail".into();
    assert_mentions(&upgrade(&node, &mocked, false)?, &["1 refused"]);
    assert_eq!(installed()?, before);
    upgrade(&node, &values, true)?;

    // In the order of a rolling update.
    let (second_pod, mut second) = start_worker(&mut node, "127.0.0.1")?;
    let checksum = |pod: &Pod| pod.object["metadata"]["annotations"]["checksum/config"].clone();
    assert_ne!(checksum(&first_pod), checksum(&second_pod));
    first.terminate()?;
    let url = format!("https://{}/connectors", second_pod.endpoint(&"api".into())?);
    let ask = |path: &str, token: &str| {
        let mut curl = Command::new("curl");
        curl.env_clear()
            .args(["--disable", "--silent", "--write-out", " %{http_code}"]);
        curl.args(["--cacert", &store("ca.pem")?, "--oauth2-bearer", token]);
        output_of(curl.arg(format!("{url}{path}")))
    };
    assert!(ask("", "another-token")?.ends_with(" 401"));
    wait_for("the new settings", || {
        let config = ask(&format!("/{}/config", pipeline.name), TOKEN)?;
        Ok(config.contains("tombstones.on.delete").then_some(()))
    })?;
    second.wait_for_log("streaming from")?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 2")?;
    pipeline.drain(&mut second)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "d2"]);

    expect_helm_test_to_pass(&node)?;
    second.terminate()?;
    uninstall(&kubernetes)
}
