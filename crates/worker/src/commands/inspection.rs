//! What a connector would find if it started from a checkpoint now.

use db2stream_capture::{CapturedTables, Finding, GapDetector, NewestCommits, UnknownTable};
use db2stream_config::ConnectorSettings;
use db2stream_db2::Connection;
use db2stream_db2::replication::{Bound, Control};
use db2stream_model::{Result, Shutdown, TableId};
use db2stream_state::{Checkpoint, Reason, Response};

use crate::findings::{Policies, rewind};
use crate::start_position::capture_has_not_run;

/// Fails if Capture has never run.
pub fn bound(settings: &ConnectorSettings, connection: &mut Connection) -> Result<Bound> {
    let bound = Control::new(&settings.capture.control_schema).bound(connection)?;
    bound.ok_or_else(|| capture_has_not_run(settings))
}

/// The bound again if it is behind the checkpoint, which it may be for only a moment.
pub(super) fn settled(
    settings: &ConnectorSettings,
    connection: &mut Connection,
    state: &Checkpoint,
    bound: Bound,
) -> Result<Bound> {
    let position = state.offset.position.commit();
    if bound.commit >= position {
        return Ok(bound);
    }
    let control = Control::new(&settings.capture.control_schema);
    Ok(control
        .bound_reaching(connection, position)?
        .unwrap_or(bound))
}

pub(super) fn connect(
    settings: &ConnectorSettings,
    shutdown: &Shutdown,
) -> Result<(Connection, Bound)> {
    let mut connection = Connection::open(&settings.database, shutdown)?;
    bound(settings, &mut connection).map(|bound| (connection, bound))
}

pub(super) struct Inspection {
    pub tables: CapturedTables,
    pub bound: Bound,
    pub findings: Vec<Finding>,
}

impl Inspection {
    /// Tables get a record only if none has one, so that the connector still announces what is new.
    pub(super) fn of(
        settings: &ConnectorSettings,
        state: &mut Checkpoint,
        unknown: UnknownTable,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let (mut connection, bound) = connect(settings, shutdown)?;
        let bound = settled(settings, &mut connection, state, bound)?;
        let mut tables = CapturedTables::new(settings, []);
        for error in tables.refresh_past_errors(&mut connection, &state.tables, true)? {
            tracing::warn!("A table is checked for gaps only when it is next read: {error}");
        }
        let policies = Policies {
            settings,
            takes_snapshot: false,
        };
        let findings = find(
            policies,
            &mut connection,
            &mut tables,
            (state, unknown),
            bound,
            |_| true,
        )?;
        Ok(Self {
            tables,
            bound,
            findings,
        })
    }

    /// Takes what the CD tables lack as known, and with `is_all` also what DDL has changed.
    pub(super) fn accept(&self, state: &mut Checkpoint, is_all: bool) {
        let is_of_capture = |it: &Finding| {
            it.is_resumption || it.cause.reason.is_loss() || it.cause.reason == Reason::NotCaptured
        };
        for finding in self
            .findings
            .iter()
            .filter(|it| is_all || is_of_capture(it))
        {
            finding.apply(Response::Warn, self.bound.commit, &self.tables, state);
        }
        self.rewind_if_restored(state);
    }

    pub(super) fn rewind_if_restored(&self, state: &mut Checkpoint) {
        if state.offset.position.commit() > self.bound.commit {
            rewind(state, self.bound.commit);
        }
    }
}

/// `is_readable` names the tables whose CD table may be queried.
pub(super) fn find(
    policies: Policies<'_>,
    connection: &mut Connection,
    tables: &mut CapturedTables,
    (state, unknown): (&mut Checkpoint, UnknownTable),
    bound: Bound,
    is_readable: impl Fn(&TableId) -> bool,
) -> Result<Vec<Finding>> {
    let settings = policies.settings;
    let is_first = state.tables.is_empty();
    let unknown = if is_first {
        unknown
    } else {
        UnknownTable::Added
    };
    let is_due = Vec::from_iter(tables.entries().iter().map(|it| is_readable(it.id())));
    let mut followed = state.clone();
    let mut detector = GapDetector::new(settings, tables, &mut followed, Some(bound));
    let restore = detector.find_restore();
    let changes = detector.follow_catalog(connection, unknown, |id| policies.reads_rows(id))?;
    let mut findings = match restore {
        Some(findings) => findings,
        None => {
            let gaps =
                detector.find_gaps(connection, |slot| is_due[slot], NewestCommits::default())?;
            [changes.findings, gaps].concat()
        }
    };
    if is_first {
        *state = followed;
    }
    findings.retain(|it| {
        !(it.cause.reason == Reason::NewTable || it.cause.reason.is_routine())
            && state.tables.contains_key(&it.table)
    });
    Ok(findings)
}
