//! Faults on request. They live in memory and end with the process.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::compile::runtime::like;
use crate::engine::{Interrupt, lock};
use crate::error::SqlError;

#[derive(Clone)]
pub enum Ending {
    Cut,
    Error(SqlError),
}

#[derive(Clone)]
pub enum Effect {
    Delay(Duration),
    /// Ends a query after so many rows, and any other statement before it runs.
    End(u64, Ending),
}

struct Rule {
    pattern: String,
    remaining: u64,
    effect: Effect,
}

#[derive(Default)]
struct Armed {
    rules: Vec<Rule>,
    latency: Duration,
    outage_until: Option<Instant>,
}

#[derive(Default)]
pub struct Faults {
    armed: Mutex<Armed>,
    /// The open connections by session id, for cuts and cancels.
    connections: Mutex<HashMap<u64, (TcpStream, Interrupt)>>,
}

impl Faults {
    /// Affects the next `times` statements whose text is LIKE `pattern`.
    pub fn add(&self, pattern: &str, times: u64, effect: Effect) {
        if times > 0 {
            lock(&self.armed).rules.push(Rule {
                pattern: pattern.to_owned(),
                remaining: times,
                effect,
            });
        }
    }

    /// The effect of the oldest rule that matches.
    pub fn take(&self, statement: &str) -> Option<Effect> {
        let rules = &mut lock(&self.armed).rules;
        let rule = rules
            .iter_mut()
            .find(|rule| like(statement, &rule.pattern, None))?;
        rule.remaining -= 1;
        let effect = rule.effect.clone();
        rules.retain(|rule| rule.remaining > 0);
        Some(effect)
    }

    pub fn clear(&self) {
        *lock(&self.armed) = Armed::default();
    }

    pub fn latency(&self) -> Duration {
        lock(&self.armed).latency
    }

    pub fn set_latency(&self, latency: Duration) {
        lock(&self.armed).latency = latency;
    }

    pub fn refuse_connections(&self, duration: Duration) {
        lock(&self.armed).outage_until = Some(Instant::now() + duration);
    }

    pub fn refuses_connections(&self) -> bool {
        lock(&self.armed)
            .outage_until
            .is_some_and(|end| Instant::now() < end)
    }

    pub fn connected(&self, session: u64, socket: TcpStream, interrupt: Interrupt) {
        lock(&self.connections).insert(session, (socket, interrupt));
    }

    pub fn disconnected(&self, session: u64) {
        lock(&self.connections).remove(&session);
    }

    pub fn cancel(&self, session: u64) {
        if let Some((_, interrupt)) = lock(&self.connections).get(&session) {
            interrupt.set(true);
        }
    }

    pub fn cut_all_but(&self, session: u64) {
        for (_, (socket, interrupt)) in lock(&self.connections)
            .iter()
            .filter(|&(&id, _)| id != session)
        {
            // It fails only if the client has just closed the socket itself.
            socket.shutdown(Shutdown::Both).ok();
            interrupt.set(true);
        }
    }
}
