//! Waiting: for the turn to write, and in a way that a cancel can end.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::lock;
use crate::error::{Result, SqlError, fail};

/// How often a wait looks for a cancel.
pub const POLL: Duration = Duration::from_millis(10);

thread_local! {
    static WATCHED: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// A request, from another thread, to end the running statement.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn set(&self, raised: bool) {
        self.0.store(raised, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            Err(SqlError::cancelled())
        } else {
            Ok(())
        }
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(POLL));
        }
        Ok(())
    }

    /// Lets SQLite see this interrupt during `read`. An interrupted write would undo the whole transaction.
    pub fn watch<T>(&self, read: impl FnOnce() -> T) -> T {
        WATCHED.set(Some(self.clone()));
        let result = read();
        WATCHED.set(None);
        result
    }

    pub fn raised_on_this_thread() -> bool {
        WATCHED.with_borrow(|watched| {
            watched
                .as_ref()
                .is_some_and(|interrupt| interrupt.check().is_err())
        })
    }
}

/// A first-come, first-served lock with a timeout.
#[derive(Default)]
pub struct Gate {
    tickets: AtomicU64,
    queue: Mutex<VecDeque<u64>>,
    moved: Condvar,
}

pub struct Turn<'a>(&'a Gate, u64);

impl Gate {
    pub fn enter(&self, timeout: Duration, interrupt: &Interrupt) -> Result<Turn<'_>> {
        let turn = Turn(self, self.tickets.fetch_add(1, Ordering::Relaxed));
        let start = Instant::now();
        let mut queue = lock(&self.queue);
        queue.push_back(turn.1);
        while queue.front() != Some(&turn.1) {
            interrupt.check()?;
            if start.elapsed() > timeout + POLL {
                return fail(-911, "40001", &["68"]);
            }
            queue = self
                .moved
                .wait_timeout(queue, POLL)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        drop(queue);
        Ok(turn)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.queue).retain(|&ticket| ticket != self.1);
        self.0.moved.notify_all();
    }
}
