//! Exactly-once, which the worker turns on and a connector may insist on.

use std::time::Duration;

use crate::interpret::Sources;
use crate::{ExactlyOnceSettings, Purpose, TransactionBoundary};

const SWITCH: &str = "exactly.once.source.support";
const REQUIRED_KEY: &str = "exactly.once.support";
const BOUNDARY: &str = "transaction.boundary";

pub(super) fn read(
    sources: &mut Sources,
    name: &str,
    flush_interval: Duration,
    purpose: Purpose,
) -> Option<ExactlyOnceSettings> {
    let Sources { worker, connector } = sources;
    let states = [("disabled", false), ("preparing", false), ("enabled", true)];
    let is_enabled = worker.choice(SWITCH, &states);
    let is_required = connector.choice(REQUIRED_KEY, &[("requested", false), ("required", true)]);
    if is_enabled != Some(true) {
        let is_worker_unknown = worker.place().source.is_empty() && !worker.is_set(SWITCH);
        let needs = format!("needs {SWITCH}=enabled in the worker's file or with --set");
        match (is_required, is_enabled) {
            (Some(true), _) if purpose == Purpose::Validate && is_worker_unknown => {
                connector.warn(REQUIRED_KEY, &needs);
            }
            (Some(true), Some(false)) => connector.refuse(REQUIRED_KEY, &needs),
            _ => connector.no_effect(REQUIRED_KEY, format!("exactly-once {needs}")),
        }
        for key in [BOUNDARY, "transaction.boundary.interval.ms"] {
            connector.no_effect(key, format!("it {needs}"));
        }
        let reason = "it only names the transactions of exactly-once; without those, stop \
                      Connect's connector first";
        worker.no_effect("group.id", reason);
        return None;
    }
    let group = worker.text("group.id").unwrap_or_default();
    if !worker.is_set("group.id") {
        connector.assume(format!(
            "group.id is not set, so it is {group}; to fence a task of Connect, give its group"
        ));
    }
    let boundaries = [
        ("poll", TransactionBoundary::Poll),
        ("interval", TransactionBoundary::Interval(flush_interval)),
        ("connector", TransactionBoundary::Connector),
    ];
    let mut boundary = connector.choice(BOUNDARY, &boundaries)?;
    if let TransactionBoundary::Interval(interval) = &mut boundary {
        *interval = connector
            .millis("transaction.boundary.interval.ms", 0)
            .unwrap_or(flush_interval);
    }
    Some(ExactlyOnceSettings {
        transactional_id: format!("{group}-{name}-0"),
        boundary,
    })
}
