//! Whether CD tables are pruned behind the connector, and never ahead of it.

use std::collections::HashSet;

use db2stream_db2::Connection;
use db2stream_db2::inspection::{self, Subscription};
use db2stream_db2::replication::Registration;
use db2stream_db2::setup::Privilege;
use db2stream_model::{Lsn, Result};

use super::privileges::Denied;
use crate::finding::{Check, Finding};
use crate::report::{Report, counted};
use crate::survey::Survey;

pub(super) fn check(
    survey: &Survey<'_>,
    connection: &mut Connection,
    large: u32,
    denied: &Denied,
    report: &mut Report,
) -> Result<String> {
    let mut largest = None;
    let mut seen = HashSet::new();
    for registration in survey.base_registrations() {
        let change_table = &registration.change_table;
        if !registration.is_capturing() || !seen.insert(change_table) {
            continue;
        }
        if survey.subscriptions.is_some()
            && let Some(finding) = judge(survey, registration)
        {
            report.add(finding.about(&registration.source));
        }
        if !denied.contains(change_table) {
            let rows = inspection::count_up_to(connection, change_table, large)?;
            if rows >= u64::from(large) {
                report.add(growth(survey, registration, large).about(change_table));
            }
            largest = largest.max(Some((rows, change_table)));
        }
    }
    Ok(largest.map_or_else(String::new, |(rows, table)| {
        let more = if rows >= u64::from(large) {
            " or more"
        } else {
            ""
        };
        format!(
            "the largest CD table, {table}, has {}{more}",
            counted(rows as usize, "row")
        )
    }))
}

/// The subscriber that has allowed the least, of those that Capture heeds.
fn slowest<'s>(survey: &'s Survey<'_>, registration: &Registration) -> Option<&'s Subscription> {
    let all = survey.subscriptions_of(&registration.source).iter();
    let heeded =
        all.filter(|it| it.allowed.is_some() && it.change_table == registration.change_table);
    heeded
        .min_by_key(|it| it.allowed)
        .filter(|_| registration.oldest.is_some())
}

fn judge(survey: &Survey<'_>, registration: &Registration) -> Option<Finding> {
    let steps = survey.pruning(&registration.source, Some(registration));
    let is_moved = survey.settings.capture.prune.is_some();
    if is_moved && steps.is_empty() {
        return None;
    }
    let others_prune = slowest(survey, registration)
        .is_some_and(|it| it.set != survey.set && it.allowed > Some(Lsn::ZERO));
    let message = if others_prune {
        "Capture prunes the CD table for other subscribers and does not wait for this connector, which risks a gap"
    } else {
        "the CD table is not pruned behind this connector, so it grows, at best up to Capture's retention limit"
    };
    let remedy = if is_moved {
        "Have a DBA run the SQL, and then the command."
    } else {
        "Have a DBA run the SQL and then the command, and give the connector the settings."
    };
    let (sql, finding) = (
        &survey.sql,
        Finding::warning(Check::Pruning, message, remedy),
    );
    let mut finding = finding.sql(steps).command(sql.reinit_command());
    if !is_moved {
        finding
            .sql
            .push(sql.grant(&Privilege::MovePrunePoint(sql.control_table("PRUNE_SET"))));
        finding.settings.extend(survey.pruning_settings());
    }
    Some(finding)
}

fn growth(survey: &Survey<'_>, registration: &Registration, large: u32) -> Finding {
    let remedy = match slowest(survey, registration) {
        Some(slowest) if slowest.set != survey.set => format!(
            "The subscriber {} has allowed the least. Have it catch up, or if it is gone, delete its rows from \
             IBMSNAP_PRUNE_SET and IBMSNAP_PRUNCNTL.",
            slowest.set
        ),
        Some(_) if survey.settings.capture.prune.is_some() => {
            "Let the connector catch up, and resume any table in quarantine, which holds up the pruning of all. \
             Check that Capture runs with autoprune=y, and IBMSNAP_CAPTRACE for errors of its pruning."
                .into()
        }
        _ => "Have it pruned behind the connector, with update.capture.table.prune.ind=true and the SQL for that.".into(),
    };
    Finding::warning(
        Check::Pruning,
        format!("the CD table holds {large} rows or more"),
        remedy,
    )
}
