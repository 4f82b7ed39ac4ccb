//! The checks, in the order in which each has what it needs.

mod capture;
mod columns;
mod kafka;
mod offset;
mod patterns;
mod privileges;
mod pruning;
mod records;
mod statements;
mod table_states;
mod tables;
mod transactions;
mod values;

use std::time::Duration;

use db2stream_config::{ConnectorSettings, DatabaseSettings};
use db2stream_db2::setup::SetupSql;
use db2stream_db2::{Connection, load_driver};
use db2stream_model::{Code, Error, Result, Shutdown};
use db2stream_state::Checkpoint;
use db2stream_worker::forecast;

use crate::finding::{Check, Finding};
use crate::report::Report;
use crate::survey::{Register, Survey, without_logging};
pub(crate) use capture::no_control_tables;
pub(crate) use patterns::no_tables;

/// A statement may have to wait for Capture's locks, which last for one of its commit intervals.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long a service gets to answer a login.
    pub timeout: Duration,
    /// The rows from which a CD table counts as large.
    pub change_table_rows: u32,
    /// The rows of each table whose values are checked.
    pub value_rows: u32,
}

/// Makes every check that can be made. Only a request to `shutdown` is an error.
pub fn examine(
    settings: &ConnectorSettings,
    limits: Limits,
    shutdown: &Shutdown,
) -> Result<Report> {
    let mut report = Report::new(settings);
    report.complete(Check::Configuration, "");
    // Side by side, so that services which are down cost one wait.
    let (kafka, registries, connection) = std::thread::scope(|scope| {
        let kafka = in_background(scope, || {
            kafka::Clusters::connect(settings, limits.timeout, shutdown)
        });
        let registries = in_background(scope, || {
            records::Registries::connect(settings, limits.timeout)
        });
        let connection = log_in(settings, limits.timeout, shutdown, &mut report);
        (kafka(), registries(), connection)
    });
    let kafka = report.require(Check::Kafka, kafka);
    let stored = kafka.as_ref().and_then(|kafka| {
        report.with_logged(Check::Topics, |report| kafka.check(settings, report))
    });
    if let Some(stored) = &stored {
        table_states::check(stored.as_ref(), &mut report);
    }
    let survey = connection.and_then(|mut connection| {
        let stored = stored.as_ref().map(Option::as_ref);
        check_database(settings, &mut connection, stored, limits, &mut report)
    });
    let topics = report
        .require(Check::Registry, registries)
        .map(|registries| {
            report.with_logged(Check::Records, |report| {
                records::check(settings, survey.as_ref(), &registries, report)
            })
        })
        .unwrap_or_default();
    if let Some(kafka) = &kafka {
        kafka.check_topics(settings, &topics, survey.is_some(), &mut report);
    }
    shutdown.check()?;
    report.deduplicate();
    Ok(report)
}

/// Starts the work, and returns the wait for its outcome.
fn in_background<'scope, T: Send + 'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> impl FnOnce() -> Result<T> {
    let thread = std::thread::Builder::new().spawn_scoped(scope, work);
    move || {
        let outcome = thread.ok().and_then(|thread| thread.join().ok());
        outcome.ok_or_else(|| {
            Error::transient(
                "the check's thread failed",
                "Raise the limit on processes or memory.",
            )
        })
    }
}

fn log_in(
    settings: &ConnectorSettings,
    timeout: Duration,
    shutdown: &Shutdown,
    report: &mut Report,
) -> Option<Connection> {
    report.require(Check::Driver, load_driver())?;
    report.complete(Check::Driver, "IBM's CLI driver is loaded");
    let mut database = settings.database.clone();
    // The first value of a keyword counts.
    let seconds = timeout.as_secs().max(1).to_string();
    database
        .keywords
        .insert(0, ("ConnectTimeout".into(), seconds.into()));
    let longest = STATEMENT_TIMEOUT.max(timeout);
    database.query_timeout = Some(
        database
            .query_timeout
            .map_or(longest, |own| own.min(longest)),
    );
    let connection = Connection::open(&database, shutdown);
    let connection = connection
        .map_err(|error| report.add(refused(Check::Login, settings, &error)))
        .ok()?;
    let DatabaseSettings {
        user,
        name,
        host,
        port,
        keywords,
        ..
    } = &database;
    let is_encrypted = keywords.iter().any(|(keyword, _)| keyword == "Security");
    let tls = if is_encrypted { "with" } else { "without" };
    report.complete(
        Check::Login,
        format!("{user} to {name} at {host}:{port}, {tls} TLS"),
    );
    Some(connection)
}

/// An error in logging in or in reading the catalog.
fn refused(check: Check, settings: &ConnectorSettings, error: &Error) -> Finding {
    let finding = Finding::of(check, error);
    match error.code() {
        Code::NotGranted => {
            finding.sql(SetupSql::new(settings, 0, &settings.database.user).grant_entry())
        }
        _ => finding,
    }
}

/// `stored` is `None` if Kafka has not told whether there is a checkpoint.
fn check_database<'a>(
    settings: &'a ConnectorSettings,
    connection: &mut Connection,
    stored: Option<Option<&Checkpoint>>,
    limits: Limits,
    report: &mut Report,
) -> Option<Survey<'a>> {
    let survey = Survey::take(
        settings,
        connection,
        stored.flatten(),
        &settings.database.user,
    );
    let mut survey = survey
        .map_err(|error| report.add(refused(Check::Privileges, settings, &error)))
        .ok()?;
    let start = without_logging(|| forecast::start(settings, stored.flatten()));
    let denied = privileges::check(&survey, connection, start, report);
    let bound = capture::check(&survey, connection, report);
    report.run(Check::Patterns, |report| patterns::check(&survey, report));
    report.run(Check::Key, |report| Ok(tables::check_keys(&survey, report)));
    report.run(Check::Statements, |report| {
        statements::check(&survey, connection, start, &denied, report)
    });
    columns::report_errors(&survey, connection, report);
    if !settings.snapshot.mode.streams() {
        for check in [
            Check::Registration,
            Check::DataCapture,
            Check::Columns,
            Check::Pruning,
        ] {
            report.complete(check, "not needed: this snapshot.mode streams no changes");
        }
    } else if survey.register == Register::Read {
        report.run(Check::Registration, |report| {
            tables::check_registrations(&survey, connection, report)
        });
        report.run(Check::DataCapture, |report| {
            Ok(tables::check_logging(&survey, report))
        });
        report.run(Check::Columns, |report| {
            columns::check(&survey, connection, report)
        });
        let rows = limits.change_table_rows;
        report.run(Check::Pruning, |report| {
            pruning::check(&survey, connection, rows, &denied, report)
        });
    }
    let scope = values::Scope {
        takes_snapshot: start.reads_rows(),
        stored: stored.flatten(),
        bound,
        most_rows: limits.value_rows,
    };
    report.run(Check::Values, |report| {
        values::check(&survey, connection, scope, report)
    });
    if let (Some(stored), Some(bound)) = (stored, bound) {
        report.run(Check::Offset, |report| {
            without_logging(|| {
                offset::check(
                    &mut survey,
                    connection,
                    (stored, start),
                    bound,
                    &denied,
                    report,
                )
            })
        });
    }
    Some(survey)
}
