use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use futures_executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use tempfile::TempDir;

use crate::{DEADLINE, Process, free_port, from_script, wait_for};

const PROPERTIES: &str = include_str!("../../scripts/kafka/broker.properties");
const QUICK_START: &[&str] = &["-Xmx768m", "-XX:TieredStopAtLevel=1"];

/// A Kafka cluster of its own, whose brokers can be killed, and started again on their data. They
/// count from 1, and the first is also the controller.
pub struct Brokers {
    addresses: Vec<String>,
    java_options: &'static [&'static str],
    // Ended before their folder goes.
    processes: Vec<Option<Process>>,
    folder: TempDir,
}

impl Brokers {
    /// `properties` are further lines for each broker's file.
    pub fn start(count: usize, properties: &str) -> Result<Self> {
        Self::start_with_classes(count, properties, &[])
    }

    /// The Java sources are compiled for the brokers' class path.
    pub fn start_with_classes(count: usize, properties: &str, sources: &[&Path]) -> Result<Self> {
        Self::start_with(count, properties, sources, QUICK_START)
    }

    /// The JVMs favour throughput over a quick start.
    pub fn start_for_throughput(count: usize) -> Result<Self> {
        Self::start_with(count, "", &[], &["-Xms1g", "-Xmx1g"])
    }

    fn start_with(
        count: usize,
        properties: &str,
        sources: &[&Path],
        java_options: &'static [&'static str],
    ) -> Result<Self> {
        let address = |_| Ok(format!("127.0.0.1:{}", free_port()?));
        let mut brokers = Self {
            addresses: (0..count).map(address).collect::<Result<_>>()?,
            java_options,
            processes: (0..count).map(|_| None).collect(),
            folder: TempDir::with_prefix("db2stream-kafka.")?,
        };
        for source in sources {
            let mut compile = brokers.java("com.sun.tools.javac.Main")?;
            compile
                .args(["-proc:none", "-d"])
                .args([brokers.folder.path(), source]);
            Process::spawn(&mut compile)?.expect_exit(0)?;
        }
        let (controller, mut formats) = (address(0)?, Vec::new());
        for (id, address) in (1..).zip(&brokers.addresses) {
            let (roles, listener) = match id {
                1 => ("broker,controller", format!(",CONTROLLER://{controller}")),
                _ => ("broker", String::new()),
            };
            // A killed broker is let back in only when its session has run out.
            let own = format!(
                "node.id={id}\n\
                 process.roles={roles}\n\
                 log.dirs={}\n\
                 controller.quorum.voters=1@{controller}\n\
                 listeners=PLAINTEXT://{address}{listener}\n\
                 advertised.listeners=PLAINTEXT://{address}\n\
                 initial.broker.registration.timeout.ms=180000\n\
                 broker.session.timeout.ms=3000\n\
                 broker.heartbeat.interval.ms=250\n\
                 log.segment.delete.delay.ms=0\n",
                brokers.folder.path().join(id.to_string()).display()
            );
            fs::write(brokers.file(id), format!("{PROPERTIES}\n{own}{properties}"))?;
            let mut format = brokers.java("kafka.tools.StorageTool")?;
            format.args([
                "format",
                "--cluster-id",
                "ZGIyc3RyZWFtLWNoYW9zIQ",
                "--config",
            ]);
            formats.push(Process::spawn(format.arg(brokers.file(id)))?);
        }
        formats.iter_mut().try_for_each(|it| it.expect_exit(0))?;
        brokers.launch()?;
        Ok(brokers)
    }

    pub fn count(&self) -> usize {
        self.addresses.len()
    }

    pub fn bootstrap(&self) -> String {
        self.addresses.join(",")
    }

    /// Those of the brokers that are up.
    pub fn process_ids(&self) -> Vec<u32> {
        self.processes.iter().flatten().map(Process::id).collect()
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self, id: usize) {
        self.processes[id - 1] = None;
    }

    /// Starts each broker that is down.
    pub fn launch(&mut self) -> Result<()> {
        for id in 1..=self.count() {
            if self.processes[id - 1].is_none() {
                self.processes[id - 1] = Some(Process::spawn(
                    self.java("kafka.Kafka")?.arg(self.file(id)),
                )?);
            }
        }
        // On a loaded machine, several brokers take longer than one deadline to start.
        for process in self.processes.iter_mut().flatten() {
            for stage in ["is now STARTING", "Kafka Server started"] {
                process.wait_for("the broker to start", |process| {
                    let output = process.output() + &process.log();
                    Ok(output.contains(stage).then_some(()))
                })?;
            }
        }
        Ok(())
    }

    /// Creates a compacted topic whose only partition is on this broker alone.
    pub fn create_on(&self, id: i32, topic: &str) -> Result<()> {
        let assignment: &[&[i32]] = &[&[id]];
        let new = NewTopic::new(topic, 1, TopicReplication::Variable(assignment));
        let new = new.set("cleanup.policy", "compact");
        for result in block_on(self.admin()?.create_topics([&new], &AdminOptions::new()))? {
            result.map_err(|(topic, error)| anyhow!("cannot create {topic}: {error}"))?;
        }
        self.wait_for_leader(topic, id)
    }

    /// Waits until this broker leads the topic's first partition; -1 is none.
    pub fn wait_for_leader(&self, topic: &str, id: i32) -> Result<()> {
        wait_for(&format!("leader {id} of {topic}"), || {
            Ok(self
                .placement(topic)?
                .filter(|(leader, _)| *leader == id)
                .map(drop))
        })
    }

    /// The leader and the number of replicas of the topic's first partition.
    pub fn placement(&self, topic: &str) -> Result<Option<(i32, usize)>> {
        let metadata = self.admin()?.inner().fetch_metadata(None, DEADLINE)?;
        let found = metadata.topics().iter().find(|it| it.name() == topic);
        let first = found.and_then(|topic| topic.partitions().first());
        Ok(first.map(|it| (it.leader(), it.replicas().len())))
    }

    fn admin(&self) -> Result<AdminClient<DefaultClientContext>> {
        Ok(ClientConfig::new()
            .set("bootstrap.servers", &self.addresses[0])
            .create()?)
    }

    fn file(&self, id: usize) -> PathBuf {
        self.folder.path().join(format!("{id}.properties"))
    }

    fn java(&self, class: &str) -> Result<Command> {
        let mut java = Command::new("java");
        java.args(self.java_options)
            .args(["-XX:+UseSerialGC", "-XX:-UsePerfData"])
            .args(["-Djava.net.preferIPv4Stack=true", "-cp"])
            .args([
                &format!(
                    "{}/*:{}",
                    from_script("KAFKA_JARS")?,
                    self.folder.path().display()
                ),
                class,
            ]);
        Ok(java)
    }
}
