//! Where a new connector begins, and what one table's error does to the others.

use super::key::Kind::{Boolean, Number, Text};
use super::key::{Scope, Section, honoured};

#[rustfmt::skip]
pub(super) const CONTROLS: Section = Section { title: "Start position and quarantine", scope: Scope::Connector, keys: &[
    honoured("start.position", Text, "", "Where a connector without an offset begins: `full`, `tail`, `head`, a commit LSN, or a time such as `2026-03-01T08:00:00Z`. Without it, `snapshot.mode` decides."),
    honoured("quarantine.enabled", Boolean, "false", "An error that belongs to one table quarantines that table, and the others go on."),
    honoured("quarantine.retry.interval.ms", Number, "0", "The time after which quarantined tables are tried again. With 0 they wait for the connector's next start."),
]};
