//! Turns what the connector's own code warns of into findings, so that the report counts it.

use std::fmt;
use std::sync::mpsc::{Sender, channel};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::finding::{Check, Finding};
use crate::report::Report;

const REMEDY: &str = "The connector logs this too, and goes on.";

struct Warnings(Sender<String>);

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let about = event.metadata();
        if *about.level() == Level::WARN && about.target().starts_with("db2stream") {
            event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                if field.name() == "message" {
                    drop(self.0.send(format!("{value:?}")));
                }
            });
        }
    }
}

impl Report {
    /// What `work` logs as a warning on this thread becomes a finding of `check`.
    pub(crate) fn with_logged<T>(&mut self, check: Check, work: impl FnOnce(&mut Self) -> T) -> T {
        let (sender, logged) = channel();
        let subscriber = tracing_subscriber::registry().with(Warnings(sender));
        let outcome = tracing::subscriber::with_default(subscriber, || work(self));
        for warning in logged.try_iter() {
            self.add(Finding::warning(
                check,
                warning.trim_end_matches('.'),
                REMEDY,
            ));
        }
        outcome
    }
}
