//! Where a new connector begins, and what follows an error.

use super::key::Kind::{Boolean, Number, Text};
use super::key::{Scope, Section, honoured};

#[rustfmt::skip]
pub(super) const CONTROLS: Section = Section { title: "Start position, quarantine and restarts", scope: Scope::Connector, keys: &[
    honoured("start.position", Text, "", "Where a connector without an offset begins: `full`, `tail`, `head`, a commit LSN, or a time such as `2026-03-01T08:00:00Z`. Without it, `snapshot.mode` decides."),
    honoured("quarantine.enabled", Boolean, "false", "An error that belongs to one table quarantines that table, and the others go on."),
    honoured("quarantine.retry.interval.ms", Number, "0", "The time after which quarantined tables are tried again. With 0 they wait for the connector's next start."),
    honoured("auto.restart.enabled", Boolean, "", "Whether a failed connector starts again by itself. Unset, it does where that can help. `true` also restarts after a gap or `errors.max.retries`, and keeps `run` from ending. Strimzi's `autoRestart.enabled`."),
    honoured("auto.restart.max.restarts", Number, "-1", "The most automatic restarts in a row; -1 is without limit. Strimzi's `autoRestart.maxRestarts`."),
    honoured("metrics.change.tables.interval.ms", Number, "300000", "The time between two looks at the oldest row of each CD table, for the metrics; 0 takes none."),
]};
