//! A Kafka node that can be restarted on its data, and the restart that several seeds share.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use integration_tests::{Process, free_port, from_script, wait_for};
use tempfile::TempDir;

const PROPERTIES: &str = include_str!("../../../../scripts/kafka/broker.properties");
/// How long the seeds write between the warning and the kill.
const WARNING: Duration = Duration::from_millis(200);

pub struct Node {
    pub address: String,
    // Ended before its folder goes.
    process: Option<Process>,
    folder: TempDir,
}

impl Node {
    pub fn start() -> Result<Self> {
        let mut node = Self {
            address: format!("127.0.0.1:{}", free_port()?),
            process: None,
            folder: TempDir::with_prefix("db2stream-kafka.")?,
        };
        let (address, controller) = (&node.address, format!("127.0.0.1:{}", free_port()?));
        let data = node.folder.path().join("data");
        // A killed broker is let back in only when its session has run out.
        let own = format!(
            "log.dirs={}\n\
             controller.quorum.voters=1@{controller}\n\
             listeners=PLAINTEXT://{address},CONTROLLER://{controller}\n\
             advertised.listeners=PLAINTEXT://{address}\n\
             broker.session.timeout.ms=3000\n\
             broker.heartbeat.interval.ms=250\n\
             log.segment.delete.delay.ms=0\n",
            data.display()
        );
        fs::write(node.properties(), format!("{PROPERTIES}\n{own}"))?;
        let mut format = java("kafka.tools.StorageTool")?;
        format.args([
            "format",
            "--cluster-id",
            "ZGIyc3RyZWFtLWNoYW9zIQ",
            "--config",
        ]);
        Process::spawn(format.arg(node.properties()))?.expect_exit(0)?;
        node.launch()?;
        Ok(node)
    }

    /// Waits until every seed has come to its broker restart or has ended, then performs it.
    pub fn serve_restart(&mut self, outage: &Outage, arrivals: Receiver<()>) -> Result<()> {
        if arrivals.iter().count() == 0 {
            return Ok(());
        }
        outage.enter(Phase::Imminent);
        thread::sleep(WARNING);
        self.process = None;
        outage.enter(Phase::Down);
        let launched = self.launch();
        outage.enter(if launched.is_ok() {
            Phase::Up
        } else {
            Phase::Broken
        });
        launched
    }

    fn launch(&mut self) -> Result<()> {
        let mut process = Process::spawn(java("kafka.Kafka")?.arg(self.properties()))?;
        process.wait_for("the broker to start", |process| {
            let output = process.output() + &process.log();
            Ok(output.contains("Kafka Server started").then_some(()))
        })?;
        self.process = Some(process);
        Ok(())
    }

    fn properties(&self) -> PathBuf {
        self.folder.path().join("broker.properties")
    }
}

fn java(class: &str) -> Result<Command> {
    let mut java = Command::new("java");
    java.args([
        "-Xmx768m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
    ])
    .args(["-Djava.net.preferIPv4Stack=true", "-cp"])
    .args([&format!("{}/*", from_script("CHAOS_KAFKA_JARS")?), class]);
    Ok(java)
}

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Imminent = 1,
    Down,
    Up,
    Broken,
}

/// How far the shared restart has come.
#[derive(Default)]
pub struct Outage(AtomicU8);

impl Outage {
    fn enter(&self, phase: Phase) {
        self.0.store(phase as u8, Ordering::SeqCst);
    }

    pub fn has_reached(&self, phase: Phase) -> bool {
        self.0.load(Ordering::SeqCst) >= phase as u8
    }

    pub fn wait_for(&self, phase: Phase) -> Result<()> {
        wait_for(&format!("the broker restart to be {phase:?}"), || {
            Ok(self.has_reached(phase).then_some(()))
        })?;
        ensure!(
            !self.has_reached(Phase::Broken),
            "the broker did not come back"
        );
        Ok(())
    }
}

/// A seed's place in the shared restart, which does not begin while a seed still holds `arrival`.
pub struct RestartBarrier<'a> {
    pub outage: &'a Outage,
    pub arrival: Option<Sender<()>>,
}

impl RestartBarrier<'_> {
    /// Returns shortly before the broker is killed. The other seeds' deadlines bound the wait.
    pub fn wait_for_the_others(&mut self) -> Result<()> {
        if let Some(arrival) = self.arrival.take() {
            arrival.send(())?;
        }
        while !self.outage.has_reached(Phase::Imminent) {
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}
