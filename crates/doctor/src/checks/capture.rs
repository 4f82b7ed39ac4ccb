//! Whether the Capture program runs, and how far behind it is.

use db2stream_config::ConnectorSettings;
use db2stream_db2::replication::Bound;
use db2stream_db2::{Connection, inspection};
use db2stream_model::{Error, Result};
use db2stream_worker::{STALLED_AFTER, forecast};

use crate::finding::{Check, Finding};
use crate::report::Report;
use crate::survey::{Register, Survey, if_allowed};

/// How many of its cycles Capture may miss, as in the connector's own limit.
const CYCLES: u32 = 4;

pub(crate) fn no_control_tables(settings: &ConnectorSettings) -> Error {
    Error::permanent(
        format!(
            "schema {} has no IBMSNAP_REGISTER",
            settings.capture.control_schema
        ),
        "Set cdc.control.schema to Capture's schema, which is ASN in IBM's scripts. If there is none, create \
         the control tables with asnclp (CREATE CONTROL TABLES FOR CAPTURE SERVER), and start Capture.",
    )
}

pub(super) fn check(
    survey: &Survey<'_>,
    connection: &mut Connection,
    report: &mut Report,
) -> Option<Bound> {
    match survey.register {
        Register::Read => {}
        Register::Forbidden => return None,
        Register::Missing => {
            let finding = Finding::of(Check::Capture, &no_control_tables(survey.settings));
            let registers = survey
                .catalog
                .keys()
                .filter(|id| id.name == "IBMSNAP_REGISTER");
            report.add(match registers.min() {
                Some(other) => {
                    finding.setting("cdc.control.schema", db2stream_db2::quoted(&other.schema))
                }
                None => finding,
            });
            return None;
        }
    }
    let bound = forecast::bound(survey.settings, connection).map_err(|error| {
        report.add(Finding::of(Check::Capture, &error).command(survey.sql.start_command()));
    });
    let bound = bound.ok()?;
    report.run(Check::Capture, |report| {
        check_lag(survey, connection, bound, report)
    });
    Some(bound)
}

fn check_lag(
    survey: &Survey<'_>,
    connection: &mut Connection,
    bound: Bound,
    report: &mut Report,
) -> Result<String> {
    let Some(lag) = bound.capture_lag() else {
        report.add(
            Finding::warning(
                Check::Capture,
                "the register has no global SYNCHTIME, so a stopped Capture looks like an idle database",
                "Check that the Capture program runs, and start it if not.",
            )
            .command(survey.sql.start_command()),
        );
        return Ok(format!("at commit {}", bound.commit));
    };
    let schema = &survey.settings.capture.control_schema;
    let cycle = if_allowed(inspection::capture_cycle(connection, schema))?.flatten();
    let is_stalled = lag > STALLED_AFTER;
    if is_stalled || cycle.is_some_and(|cycle| !cycle.is_zero() && lag > cycle * CYCLES) {
        let message = format!(
            "Capture is stopped or behind: it has read the log up to {} s ago{}",
            lag.as_secs(),
            last_error(survey, connection)?
        );
        let remedy = "Keep the archived logs. If the program does not run, start it warm: a cold start loses changes. \
            If it runs, let it catch up; IBMSNAP_CAPMON shows its progress.";
        let stops = is_stalled && survey.settings.snapshot.mode.streams();
        let finding = Finding::error(Check::Capture, message, remedy).stopping(stops);
        report.add(finding.command(survey.sql.start_command()));
    }
    Ok(format!(
        "at commit {}, {} s behind",
        bound.commit,
        lag.as_secs()
    ))
}

/// Capture's last error as the end of a message; empty if none can be read.
pub(super) fn last_error(survey: &Survey<'_>, connection: &mut Connection) -> Result<String> {
    let schema = &survey.settings.capture.control_schema;
    let error = if_allowed(inspection::last_capture_error(connection, schema))?.flatten();
    Ok(error.map_or_else(String::new, |error| {
        format!(
            "; the last error in IBMSNAP_CAPTRACE is {}",
            error.trim_end_matches('.')
        )
    }))
}
