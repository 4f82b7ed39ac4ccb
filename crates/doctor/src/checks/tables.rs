//! Each table's registration, its DATA CAPTURE CHANGES and its key.

use std::collections::HashSet;

use db2stream_db2::Connection;
use db2stream_db2::inspection::Obstacle;
use db2stream_db2::replication::Registration;
use db2stream_db2::setup::Privilege;
use db2stream_model::Result;

use super::capture::last_error;
use crate::finding::{Check, Finding};
use crate::remedies::has_long_columns;
use crate::report::{Report, counted};
use crate::survey::{Survey, captured_through};

const RUN_AND_REINIT: &str = "Have a DBA run the SQL, and then the command.";

pub(super) fn check_registrations(
    survey: &Survey<'_>,
    connection: &mut Connection,
    report: &mut Report,
) -> Result<String> {
    let (sql, mut active) = (&survey.sql, 0);
    let warning = |message: &str, remedy| {
        Finding::warning(Check::Registration, message, remedy).command(sql.reinit_command())
    };
    let last_error = last_error(survey, connection)?;
    for entry in survey.tables.iter() {
        let (table, registration) = (&entry.source.table, entry.registration.as_ref());
        if let Some(view) = registration.filter(|registration| registration.is_view()) {
            active += usize::from(view.state == "A" && entry.change_table().is_some());
            check_view(survey, view, report);
            continue;
        }
        let known = registration.and_then(|it| it.obstacle).map(Obstacle::text);
        let finding = match (registration, known.or(survey.obstacle(table))) {
            (Some(registration), None) if registration.change_table_created.is_none() => warning(
                "the CD table does not exist, so changes are not streamed",
                RUN_AND_REINIT,
            ),
            (Some(registration), _)
                if registration.state == "A"
                    && registration.obstacle.is_none()
                    && entry.change_table().is_some() =>
            {
                active += 1;
                continue;
            }
            (_, Some(obstacle)) => {
                let finding = Finding::warning(
                    Check::Registration,
                    obstacle,
                    "Leave it out with table.exclude.list.",
                );
                report.add(finding.about(&table.id));
                continue;
            }
            (Some(registration), None) if registration.state == "S" => warning(
                &format!(
                    "Capture has stopped the registration with {}, so changes are not streamed{last_error}",
                    registration.state_info
                ),
                "Fix the cause first. Then have a DBA run the SQL and the command.",
            ),
            (Some(_), None) => warning(
                "the registration is inactive, so changes are not streamed",
                "If a CAPSTART was just sent, wait for Capture. Else have a DBA run the SQL, and then the command.",
            ),
            (None, None) => warning(
                "the table is not registered for capture, so its changes are not streamed",
                "Have a DBA run the SQL and then the command, or leave it out with table.exclude.list.",
            ),
        };
        report.add(
            finding
                .about(&table.id)
                .sql(survey.setting_up(table, registration)),
        );
    }
    for id in survey.missing_signal_tables() {
        let (table, create) = sql.create_signal_table(&id);
        let privileges = [
            vec![Privilege::Select(id.clone())],
            survey.watermark_privileges(&id),
        ]
        .concat();
        let finding = warning(
            "the signal table does not exist, so it can take no signal and no watermark",
            RUN_AND_REINIT,
        );
        let finding = finding
            .about(&id)
            .sql([create])
            .sql(survey.setting_up(&table, None));
        report.add(finding.sql(privileges.iter().map(|privilege| sql.grant(privilege))));
    }
    Ok(format!(
        "{active} of {} active",
        survey.tables.iter().count()
    ))
}

/// Capture knows nothing of a view but the tables beneath it.
fn check_view(survey: &Survey<'_>, view: &Registration, report: &mut Report) {
    let warning = |message, remedy| {
        Finding::warning(Check::Registration, message, remedy).about(&view.source)
    };
    if view.change_table_created.is_none() {
        return report.add(warning(
            "a CD view, or the CD table or registration of a table beneath the view, does not exist, so changes are not streamed",
            "Register the view's tables, and then the view again with asnclp.",
        ));
    }
    for base in captured_through(view)
        .into_iter()
        .filter(|base| base.state != "A")
    {
        let message = "the registration of a table beneath the view is not active, so its changes are not streamed";
        let finding =
            warning(message, RUN_AND_REINIT).sql(survey.activating(&base.source, Some(base)));
        report.add(finding.command(survey.sql.reinit_command()));
    }
}

/// A table without a registration gets the attribute together with that.
pub(super) fn check_logging(survey: &Survey<'_>, report: &mut Report) -> String {
    let mut logged = HashSet::new();
    for registration in survey.base_registrations() {
        let entry = survey.tables.get(&registration.source);
        let has_long = entry.is_some_and(|it| has_long_columns(&it.source.table));
        if registration.is_logged {
            logged.insert(&registration.source);
        }
        let message = match (registration.is_logged, registration.obstacle) {
            (false, None) => {
                "the table lacks DATA CAPTURE CHANGES, so Capture does not record its changes, and may end with ASN0009E"
            }
            (true, None) if has_long && !registration.logs_long_columns => {
                "the table has LONG columns and lacks INCLUDE LONGVAR COLUMNS, so Capture may miss their values or stop"
            }
            _ => continue,
        };
        let finding = Finding::warning(Check::DataCapture, message, RUN_AND_REINIT)
            .about(&registration.source);
        let sql = &survey.sql;
        report.add(
            finding
                .sql([sql.log_changes(&registration.source, has_long)])
                .command(sql.reinit_command()),
        );
    }
    format!("on for {}", counted(logged.len(), "registered table"))
}

pub(super) fn check_keys(survey: &Survey<'_>, report: &mut Report) -> String {
    let mut keyed = 0;
    for table in survey.tables.iter() {
        let (source, id) = (&table.source, &table.source.table.id);
        let warning = |message, remedy| Finding::warning(Check::Key, message, remedy).about(id);
        if source.record_key.is_empty() {
            report.add(warning(
                "the records have no key, so they keep no order across partitions and cannot be compacted",
                "Give the table a primary key or a unique index, or set message.key.columns=SCHEMA.TABLE:COLUMN,COLUMN.",
            ));
        } else {
            keyed += 1;
        }
        let Some((registration, change_table)) =
            table.registration.as_ref().zip(table.change_table())
        else {
            continue;
        };
        let has_objects =
            !change_table.flagged_columns.is_empty() || !change_table.held_columns.is_empty();
        if has_objects && source.table.key.is_empty() && source.record_key.is_empty() {
            report.add(warning(
                "large objects that a CD row lacks cannot be looked up without a key",
                "Give the table a primary key or a unique index, or leave the columns out with column.exclude.list.",
            ));
        }
        if registration.splits_updates {
            continue;
        }
        let whole_rows = captured_through(registration)
            .into_iter()
            .filter(|base| !base.splits_updates);
        let splitting: Vec<_> = whole_rows
            .map(|base| survey.sql.split_updates(&base.source))
            .collect();
        for (is_so, message) in [
            (
                registration.is_view(),
                "an update is stored as one row, so a row that leaves the view gets no delete",
            ),
            (
                !change_table.has_old_key,
                "an update is stored without the old key, so the whole table is compared with its topic after updates",
            ),
            (
                !change_table.blind_filters.is_empty(),
                "an update is stored without the old values that a row filter reads",
            ),
        ] {
            if is_so {
                let finding = warning(message, RUN_AND_REINIT).sql(splitting.clone());
                report.add(finding.command(survey.sql.reinit_command()));
            }
        }
    }
    format!("{} with a key", counted(keyed, "table"))
}
