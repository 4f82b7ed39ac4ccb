//! What is done about a sign that a topic may differ from its table.

use db2stream_capture::{CapturedTables, Finding};
use db2stream_config::{ConnectorSettings, StartPosition};
use db2stream_model::{Code, Error, Lsn, Position, Result, TableId};
use db2stream_state::{Checkpoint, Event, Policy, Reason, Response, TableState};

const CHOICES: &str = "Have the topic repaired with `db2stream gaps confirm`, or by starting once with \
    snapshot.mode=when_needed. Or accept the loss with `db2stream gaps accept` or `db2stream offsets set --accept-gaps`.";
const KEY_SCHEMA_CHOICES: &str = "If consumers and compaction go by a key's bytes, run `db2stream gaps confirm`: the \
    old keys get tombstones, and the rows are sent again. If consumers decode keys, those tombstones would delete \
    their rows, so run `db2stream gaps accept`.";
const KEY_CHOICES: &str = "Give the table its key back, or name one in message.key.columns. With `db2stream gaps \
    accept` its records go on without a key.";

/// The settings' answers to findings.
#[derive(Clone, Copy)]
pub(crate) struct Policies<'a> {
    pub settings: &'a ConnectorSettings,
    /// Whether the snapshot that the connector starts with is still to read rows.
    pub takes_snapshot: bool,
}

impl Policies<'_> {
    /// Whether the table's existing rows belong in its topic.
    pub(crate) fn reads_rows(self, id: &TableId) -> bool {
        let snapshot = &self.settings.snapshot;
        let reads_any = match self.settings.controls.start {
            None => snapshot.mode.reads_rows(),
            Some(start) => start == StartPosition::Full,
        };
        (reads_any || self.takes_snapshot || snapshot.mode.heals_gaps())
            && snapshot.includes(id).unwrap_or(false)
    }

    pub(crate) fn response(self, finding: &Finding, state: &Checkpoint) -> Response {
        let record = state.tables.get(&finding.table);
        // A table in quarantine is checked only when it resumes, which may be after the request.
        let is_requested = record.is_some_and(|record| {
            matches!(record.state.last(), TableState::Repairing(it) if it.cause.reason == Reason::Requested)
                && record.state.is_quarantined()
        });
        let is_skipped = finding.cause.reason == Reason::NewTable
            && (self.settings.snapshot.skips_new_tables
                || self.settings.tables.is_signal_table(&finding.table));
        let reads_rows = is_requested || self.reads_rows(&finding.table) && !is_skipped;
        let policy = Policy {
            heals_gaps: is_requested || self.settings.snapshot.mode.heals_gaps(),
            is_in_snapshot: self.takes_snapshot && reads_rows,
            reads_rows,
        };
        policy.response(finding.cause.reason)
    }

    /// Applies the findings that do not stop the connector, and fails if there are others.
    pub(crate) fn respond(
        self,
        findings: &[Finding],
        up_to: Lsn,
        tables: &CapturedTables,
        state: &mut Checkpoint,
    ) -> Result<()> {
        let mut stopping = Vec::new();
        for finding in findings {
            match self.response(finding, state) {
                Response::Stop => stopping.push(finding),
                response => {
                    log(finding, response, state.position_of(&finding.table));
                    finding.apply(response, up_to, tables, state);
                }
            }
        }
        match stopping.is_empty() {
            true => Ok(()),
            false => Err(stop_error(&stopping, up_to, state)),
        }
    }

    /// For a finding that could not be found again after a stop. It leaves an open gap instead.
    pub(crate) fn respond_without_stop(
        self,
        finding: &Finding,
        up_to: Lsn,
        tables: &CapturedTables,
        state: &mut Checkpoint,
    ) {
        let response = match self.response(finding, state) {
            Response::Stop => Response::Report,
            response => response,
        };
        log(finding, response, state.position_of(&finding.table));
        finding.apply(response, up_to, tables, state);
    }
}

fn log(finding: &Finding, response: Response, position: Position) {
    let (id, cause) = (&finding.table, &finding.cause);
    match (cause.reason, response) {
        (Reason::Altered, _) => tracing::debug!("{id} may differ from its topic, because {cause}."),
        (reason, Response::Repair { .. }) if reason.is_routine() => {}
        (Reason::NewTable, Response::Snapshot) => {
            tracing::info!("{id} is new, and gets a snapshot.")
        }
        (Reason::NewTable, Response::Repair { .. }) => {
            tracing::info!("{id} is new, and gets the rows that its topic lacks.")
        }
        (Reason::NewTable, _) => tracing::warn!(
            "{id} is captured from now on. Under the snapshot settings its existing rows are not sent; \
             `db2stream tables snapshot` sends them."
        ),
        (reason, Response::Repair { .. }) if reason.is_loss() => {
            tracing::warn!("Gap in {id} after {position}: {cause}. Its topic is being repaired.");
        }
        (_, Response::Repair { .. }) => tracing::warn!(
            "Repairing {id}, because {cause}. Its topic is compared with it, and only what differs is sent."
        ),
        (_, Response::Report) => tracing::warn!(
            "Gap in {id} after {position}: {cause}. The snapshot settings leave its topic as it is. Have it repaired \
             with `db2stream gaps confirm`, or run `db2stream gaps accept`."
        ),
        _ => tracing::warn!("Gap in {id} after {position}: {cause}."),
    }
}

pub(crate) fn stop_error(findings: &[&Finding], up_to: Lsn, state: &Checkpoint) -> Error {
    const NAMED: usize = 10;
    let has = |reason| findings.iter().find(|it| it.cause.reason == reason);
    if let Some(finding) = has(Reason::Restored) {
        let remedy = format!("Check database.hostname and database.dbname. {CHOICES}");
        return Error::new(
            Code::Gap,
            format!("gap in every table: {}", finding.cause),
            remedy,
        );
    }
    let name = |finding: &&Finding| {
        let (id, cause) = (&finding.table, &finding.cause);
        match state.tables.get(id).and_then(|record| record.behind) {
            Some(position) => format!("{id}, which waits at {position}: {cause}"),
            None => format!("{id}: {cause}"),
        }
    };
    let mut named: Vec<String> = findings.iter().take(NAMED).map(name).collect();
    if findings.len() > NAMED {
        named.push(format!("and {} more tables", findings.len() - NAMED));
    }
    let cause = format!(
        "gap between the connector's position, {}, and Capture's, {up_to}. Changes may be lost in {}",
        state.offset.position,
        named.join("; ")
    );
    let remedy = match (has(Reason::KeyDropped), has(Reason::KeySchemaChanged)) {
        (Some(_), _) => KEY_CHOICES,
        (_, Some(_)) => KEY_SCHEMA_CHOICES,
        _ => CHOICES,
    };
    let error = Error::new(Code::Gap, cause, remedy);
    match findings.iter().any(|it| it.cause.reason.is_general()) {
        true => error,
        false => error.of_tables(findings.iter().map(|it| it.table.clone())),
    }
}

/// After a restore, every later position is from a log that no longer exists.
pub(crate) fn rewind(state: &mut Checkpoint, restored_to: Lsn) {
    let position = Position::AfterCommit(restored_to);
    (state.offset.position, state.offset.last_change) = (position, None);
    state.offset.quiet.take_if(|it| *it >= restored_to);
    for (id, record) in state.tables.clone().iter() {
        if record.behind > Some(position) {
            state.apply(id, Event::Replayed(Some(position)));
        }
    }
}
