//! The brokers of the fault test, and the restart that several seeds share.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use integration_tests::{Brokers, wait_for};

/// How long the seeds write between the warning and the kill.
const WARNING: Duration = Duration::from_millis(200);

pub struct Nodes {
    pub brokers: Brokers,
    restarts: usize,
}

impl Nodes {
    pub fn start(count: usize) -> Result<Self> {
        let properties = format!(
            "transaction.state.log.replication.factor={count}\n\
             transaction.state.log.num.partitions={count}\n\
             offsets.topic.replication.factor={count}\n"
        );
        Ok(Self {
            brokers: Brokers::start(count, &properties)?,
            restarts: 0,
        })
    }

    /// Waits until every seed has come to its broker restart or has ended, then performs it. The
    /// brokers take turns.
    pub fn serve_restart(&mut self, outage: &Outage, arrivals: Receiver<()>) -> Result<()> {
        if arrivals.iter().count() == 0 {
            return Ok(());
        }
        outage.enter(Phase::Imminent);
        thread::sleep(WARNING);
        self.restarts += 1;
        self.brokers.kill(1 + self.restarts % self.brokers.count());
        outage.enter(Phase::Down);
        let launched = self.brokers.launch();
        outage.enter(if launched.is_ok() {
            Phase::Up
        } else {
            Phase::Broken
        });
        launched
    }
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
