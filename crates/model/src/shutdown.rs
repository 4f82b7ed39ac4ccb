use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Error, Result};

/// A request to stop, shared by the threads that it concerns. It cannot be taken back.
#[derive(Clone, Default)]
pub struct Shutdown(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    requested: bool,
    next_hook: u64,
    hooks: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

impl Shutdown {
    /// Wakes every sleeper, then runs the hooks on this thread.
    pub fn request(&self) {
        let hooks = {
            let mut state = self.state();
            state.requested = true;
            std::mem::take(&mut state.hooks)
        };
        self.0.changed.notify_all();
        hooks.into_values().for_each(|hook| hook());
    }

    pub fn is_requested(&self) -> bool {
        self.state().requested
    }

    /// [`Error::interrupted`] once a stop was requested.
    pub fn check(&self) -> Result<()> {
        if self.is_requested() {
            Err(Error::interrupted())
        } else {
            Ok(())
        }
    }

    /// Waits for `duration`, or fails with [`Error::interrupted`] as soon as a stop is requested.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let is_running = |state: &mut State| !state.requested;
        self.0
            .changed
            .wait_while_for(&mut self.state(), is_running, duration);
        self.check()
    }

    /// Runs `hook` when a stop is requested (at once if it was), unless the guard is dropped first.
    pub fn on_request(&self, hook: impl FnOnce() + Send + 'static) -> ShutdownHook {
        let mut state = self.state();
        let id = state.next_hook;
        state.next_hook += 1;
        if state.requested {
            drop(state);
            hook();
        } else {
            state.hooks.insert(id, Box::new(hook));
        }
        ShutdownHook {
            shutdown: self.clone(),
            id,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }
}

/// Keeps a hook of [`Shutdown::on_request`] in place.
#[must_use = "the hook is removed when this is dropped"]
pub struct ShutdownHook {
    shutdown: Shutdown,
    id: u64,
}

impl Drop for ShutdownHook {
    fn drop(&mut self) {
        let hook = self.shutdown.state().hooks.remove(&self.id);
        drop(hook);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_request_ends_a_sleep_and_runs_the_hooks_still_held() {
        let shutdown = Shutdown::default();
        let (sender, ran) = mpsc::channel();
        let hook = |name: &'static str| {
            let sender = sender.clone();
            shutdown.on_request(move || sender.send(name).unwrap())
        };
        let _held = hook("held");
        drop(hook("dropped"));
        std::thread::scope(|scope| {
            let sleeper = scope.spawn(|| shutdown.sleep(Duration::from_secs(3600)));
            shutdown.request();
            assert_eq!(sleeper.join().unwrap(), Err(Error::interrupted()));
        });
        let _late = hook("late");
        assert_eq!(ran.try_iter().collect::<Vec<_>>(), ["held", "late"]);
    }
}
