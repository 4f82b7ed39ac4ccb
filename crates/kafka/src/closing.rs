//! Closes clients on threads of their own, since rdkafka takes 100 ms for each consumer or admin client.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

/// The last clone waits for the threads, so that none is inside librdkafka when the process ends.
#[derive(Clone, Default)]
pub(crate) struct Closing(Arc<Threads>);

#[derive(Default)]
struct Threads(Mutex<Vec<JoinHandle<()>>>);

impl Closing {
    /// If no thread can be had, the client is closed on this one.
    pub fn close(&self, client: impl Send + 'static) {
        let builder = thread::Builder::new().name("kafka-close".into());
        let thread = builder.spawn(move || drop(client));
        let mut threads = self.0.0.lock();
        threads.retain(|thread| !thread.is_finished());
        threads.extend(thread);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let threads = self.0.get_mut();
        threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};

    use super::*;

    struct SlowClient {
        may_close: Receiver<()>,
        has_closed: Sender<()>,
    }

    impl Drop for SlowClient {
        fn drop(&mut self) {
            let _ = self.may_close.recv_timeout(crate::cluster::REQUEST_TIMEOUT);
            let _ = self.has_closed.send(());
        }
    }

    #[test]
    fn only_the_last_owner_waits_for_a_client_to_close() {
        let ((allow, may_close), (has_closed, closed)) = (channel(), channel());
        let closing = Closing::default();
        closing.clone().close(SlowClient {
            may_close,
            has_closed,
        });
        assert_eq!(closed.try_recv(), Err(TryRecvError::Empty));
        allow.send(()).unwrap();
        drop(closing);
        assert_eq!(closed.try_recv(), Ok(()));
    }
}
