//! One release of two pods, from its install through a crash and an upgrade to its end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use integration_tests::helm::text;
use integration_tests::http::Api;
use integration_tests::{Client, Pipeline, from_script, wait_for};
use serde_json::{Value as Json, json};

use super::Options;
use super::kubelet::{Kubelet, Replica, podman};

const NAME: &str = "db2stream";
const TOKEN: &str = "a-token-for-the-api";
/// The pause between two inserts of the load.
const PACE: Duration = Duration::from_millis(20);

pub struct Release {
    options: Options,
    replicas: Vec<Replica>,
    kubelet: Kubelet,
    pipeline: Pipeline,
    values: Json,
    /// The table `T` has the keys from 1 to this.
    rows: u64,
}

fn secret(name: &str, key: &str, value: &str) -> Json {
    json!({"kind": "Secret", "metadata": {"name": name}, "stringData": {key: value}})
}

fn reference(name: &str, key: &str) -> Json {
    json!({"secretKeyRef": {"name": name, "key": key}})
}

impl Release {
    pub fn new(options: Options) -> Result<Self> {
        let mut pipeline = Pipeline::simulated()?;
        pipeline.captured_table("T", "ID INTEGER NOT NULL PRIMARY KEY")?;
        pipeline.execute("INSERT INTO $S.T VALUES (1)")?;
        let password = pipeline.database.settings.password.expose();
        let mut kubelet = Kubelet::new();
        kubelet.apply([
            secret("db2", "password", password),
            secret("team-db2", "password", password),
            secret("api", "tokens", TOKEN),
        ]);
        let mut values = options.values(pipeline.broker.address(), &pipeline.name)?;
        values["api"]["expose"] = true.into();
        values["api"]["bearerTokens"] = reference("api", "tokens");
        values["verify"] = json!({"enabled": true});
        values["worker"] = json!({"offset.flush.interval.ms": 200});
        values["connectors"][&pipeline.name] = json!(pipeline.connector.0);
        values["connectors"][&pipeline.name]["database.password"] = reference("db2", "password");
        Ok(Self {
            options,
            replicas: Vec::new(),
            kubelet,
            pipeline,
            values,
            rows: 1,
        })
    }

    /// With the plain image, and the wheel on a volume.
    pub fn install(&mut self) -> Result<()> {
        let (wheel, folder) = (from_script("DRIVER_WHEEL")?, self.pipeline.path("wheels"));
        fs::create_dir(&folder)?;
        fs::copy(wheel, folder.join("ibm_db.whl"))?;
        let mut values = self.values.clone();
        values["image"]["tag"] = self.options.image.rsplit(':').next().into();
        values["driver"] = json!({"wheel": "ibm_db.whl", "volume": {"hostPath": {"path": folder}}});
        self.kubelet.apply(self.options.render(NAME, &values)?);
        self.add_replica()?;
        self.add_replica()
    }

    fn add_replica(&mut self) -> Result<()> {
        let replica = Replica::start(&mut self.kubelet, NAME)?;
        ensure!(
            replica.pod.passes("livenessProbe")?,
            "a ready pod is not live"
        );
        self.replicas.push(replica);
        Ok(())
    }

    /// Asks the kernel, and not the engine.
    pub fn check_confinement(&mut self) -> Result<()> {
        let look = "cat /proc/1/status; awk '$2 == \"/\" {print \"Root:\", $4}' /proc/1/mounts; \
                    cd /sys/fs/cgroup; echo Memory: $(cat memory.max || cat memory/memory.limit_in_bytes)";
        for replica in &self.replicas {
            let found = podman(["exec", &replica.container.name, "sh", "-c", look])?;
            for expected in [
                "Name:\tdb2stream\n",
                "\nUid:\t10001\t",
                "\nCapBnd:\t0000000000000000\n",
                "\nNoNewPrivs:\t1\n",
                "\nRoot: ro,",
                "\nMemory: 1073741824\n",
            ] {
                ensure!(found.contains(expected), "{expected:?} is not in:\n{found}");
            }
        }
        Ok(())
    }

    pub fn stream(&mut self) -> Result<()> {
        self.expect_each_row_once()?;
        self.under_load(Self::wait_for_more_events)
    }

    pub fn kill_the_owner(&mut self) -> Result<()> {
        self.under_load(|release| {
            release.wait_for_more_events()?;
            let owner = release.owner()?;
            let mut owner = release.replicas.remove(owner);
            podman(["kill", &owner.container.name])?;
            owner.container.process.expect_exit(137)?;
            // The killed pod's last report stands until the other has taken over.
            wait_for("the other pod to take over", || Ok(release.owner().ok()))?;
            release.wait_for_more_events()?;
            release.add_replica()
        })
    }

    pub fn refuse_a_mistake(&mut self) -> Result<()> {
        let mut values = self.values.clone();
        values["connectors"][&self.pipeline.name]["snapshot.mode"] = "inital".into();
        self.kubelet.apply(self.options.render(NAME, &values)?);
        let report = self.run_to_end("Pod", "validate", 2)?;
        ensure!(
            report.contains("snapshot.mode"),
            "the key is not named in:\n{report}"
        );
        Ok(())
    }

    /// To the image with the driver, a changed key, and one more connector from another release.
    pub fn upgrade(&mut self) -> Result<()> {
        let name = self.pipeline.name.clone();
        let mut theirs = self.values.clone();
        let mut connector = theirs["connectors"][&name].take();
        connector["topic.prefix"] = format!("{name}-team").into();
        connector["database.password"] = reference("team-db2", "password");
        (theirs["replicaCount"], theirs["connectors"]) = (0.into(), json!({"team": connector}));
        self.kubelet.apply(self.options.render("team", &theirs)?);

        self.values["connectors"][&name]["tombstones.on.delete"] = false.into();
        self.values["connectorConfigMaps"] = json!([{
            "name": "team-db2stream", "key": "team.json", "secrets": [{"name": "team-db2", "key": "password"}],
        }]);
        self.kubelet.apply(self.options.render(NAME, &self.values)?);
        self.run_to_end("Pod", "validate", 0)?;
        self.under_load(|release| {
            for _ in 0..release.replicas.len() {
                release.add_replica()?;
                release.replicas.remove(0).stop()?;
                release.wait_for_more_events()?;
            }
            let api = release.api()?;
            wait_for("the changed key", || {
                let config = api.get(&format!("/connectors/{name}/config"))?.json()?;
                Ok((config["tombstones.on.delete"] == "false").then_some(()))
            })?;
            api.wait_for_state("team", "RUNNING", Some("RUNNING"))?;
            release.wait_for_more_events()
        })?;
        let topic = format!("{name}-team.{}.T", self.pipeline.schema);
        wait_for("the last row in the other release's topic", || {
            let last = self.pipeline.broker.read(&topic)?.pop();
            let key = last.map(|record| record.key_json()).transpose()?;
            Ok(key.filter(|key| key["ID"] == self.rows).map(drop))
        })
    }

    pub fn helm_test(&mut self) -> Result<()> {
        self.run_to_end("Pod", "test", 0).map(drop)
    }

    pub fn verify(&mut self) -> Result<()> {
        self.run_to_end("CronJob", "verify", 0)?;
        let made_up = r#"{"op": "c", "after": {"ID": -7}}"#;
        (self.pipeline.broker).write(&self.pipeline.topic("T"), r#"{"ID":-7}"#, made_up)?;
        let report = self.run_to_end("CronJob", "verify", 1)?;
        ensure!(
            report.contains(r#"{"ID":-7}"#),
            "the key is not named in:\n{report}"
        );
        Ok(())
    }

    pub fn uninstall(&mut self) -> Result<()> {
        self.replicas.drain(..).try_for_each(Replica::stop)
    }

    /// Runs a pod whose containers end with this code, and returns their output.
    fn run_to_end(&mut self, kind: &str, suffix: &str, code: i32) -> Result<String> {
        let pod = self.kubelet.create(kind, &format!("{NAME}-{suffix}"))?;
        let mut output = String::new();
        for mut container in self.kubelet.start(&pod)? {
            let process = &mut container.process;
            process
                .expect_exit(code)
                .with_context(|| process.output())?;
            output += &process.output();
        }
        Ok(output)
    }

    fn api(&self) -> Result<Api> {
        let replica = self.replicas.first().context("no pod runs")?;
        let api = Api::at(&format!("http://{}", replica.pod.endpoint("api")?));
        Ok(api.with_header("Authorization", &format!("Bearer {TOKEN}")))
    }

    /// Which replica runs the connector.
    fn owner(&self) -> Result<usize> {
        let status =
            (self.api()?).wait_for_state(&self.pipeline.name, "RUNNING", Some("RUNNING"))?;
        let worker = text(&status["connector"]["worker_id"]);
        let owner = self
            .replicas
            .iter()
            .position(|it| worker.contains(&it.pod.name));
        owner.with_context(|| format!("{worker} is none of the pods"))
    }

    /// Inserts rows all through `act`, and then expects each of them in the topic.
    fn under_load(&mut self, act: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (settings, schema) = (
            self.pipeline.database.settings.clone(),
            self.pipeline.schema.clone(),
        );
        let (is_over, mut rows) = (AtomicBool::new(false), self.rows);
        thread::scope(|scope| {
            let load = scope.spawn(|| -> Result<()> {
                let mut db2 = Client::open(&settings, &schema)?;
                while !is_over.load(Ordering::Relaxed) {
                    rows += 1;
                    db2.execute(&format!("INSERT INTO $S.T VALUES ({rows})"))?;
                    thread::sleep(PACE);
                }
                Ok(())
            });
            let outcome = act(self);
            is_over.store(true, Ordering::Relaxed);
            load.join().map_err(|_| anyhow!("the load panicked"))??;
            outcome
        })?;
        self.rows = rows;
        self.expect_each_row_once()
    }

    /// Waits for a row that was inserted after this call began.
    fn wait_for_more_events(&mut self) -> Result<()> {
        let newest = self.pipeline.db2.query("SELECT MAX(ID) FROM $S.T")?[0][0].as_u64();
        self.keys_up_to(newest.context("the table is empty")? + 1)
            .map(drop)
    }

    fn expect_each_row_once(&mut self) -> Result<()> {
        let keys = self.keys_up_to(self.rows)?;
        let wrong = keys.iter().zip(1..).find(|(key, due)| *key != due);
        ensure!(
            wrong.is_none(),
            "a key, and the one that was due: {wrong:?}"
        );
        Ok(())
    }

    /// The topic's keys in their order, once it has this one.
    fn keys_up_to(&mut self, last: u64) -> Result<Vec<u64>> {
        let replica = self.replicas.first_mut().context("no pod runs")?;
        (replica.container.process).wait_for(&format!("the row {last}"), |_| {
            let events = self.pipeline.events("T")?;
            let keys = events.iter().map(|event| event["after"]["ID"].as_u64());
            let keys: Vec<_> = keys.collect::<Option<_>>().context("an event has no row")?;
            Ok(keys.contains(&last).then_some(keys))
        })
    }
}
