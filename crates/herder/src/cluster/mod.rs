//! A worker that shares connectors with others.
//!
//! Each connector has a slot, which is a partition of the placement topic, and runs on the member of
//! the consumer group that has that partition. The topic grows by a partition when no slot is free,
//! so an even spread of partitions is one of connectors.

mod declaration;
mod member;
mod topics;

use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_config::ClusterSettings;
use db2stream_model::{Code, Error, Result, Shutdown};

use crate::board::Shared;
use member::Member;
pub(crate) use topics::Topics;

const WAIT_AFTER_ERROR: Duration = Duration::from_secs(1);
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

/// Returns after a stop, and says whether every connector ended tidily.
pub(crate) fn supervise(shared: &Arc<Shared>, settings: &ClusterSettings) -> Result<bool> {
    let mut complaints = Complaints::default();
    let topics = loop {
        shared.board().last_round = Instant::now();
        // Once connectors run, a stop needs these clients for the hand-over.
        let abort = Shutdown::default();
        let on_stop = abort.clone();
        let _hook = shared.shutdown.on_request(move || on_stop.request());
        match Topics::open(shared, settings, &abort) {
            Ok(topics) => break topics,
            Err(error) if error.is_permanent() => return Err(error),
            Err(error) => {
                complaints.add(&error);
                shared.board().unready = Some(error.cause().to_owned());
            }
        }
        if shared.shutdown.sleep(WAIT_AFTER_ERROR).is_err() {
            return Ok(true);
        }
    };
    Member::join(shared, settings, Arc::new(topics))?.serve()
}

/// One log line a minute for each error code.
#[derive(Default)]
struct Complaints(Vec<(Code, Instant)>);

impl Complaints {
    fn add(&mut self, error: &Error) {
        self.0.retain(|(_, at)| at.elapsed() < REMINDER_INTERVAL);
        let is_known = self.0.iter().any(|(code, _)| *code == error.code());
        if !is_known && !error.is_interrupted() {
            tracing::warn!("{error} Retrying.");
            self.0.push((error.code(), Instant::now()));
        }
    }
}
