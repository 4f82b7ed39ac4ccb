//! Whether the user may do all that the connector does.

use std::collections::HashSet;

use db2stream_db2::Connection;
use db2stream_db2::setup::Privilege;
use db2stream_model::{Code, Result, TableId};
use db2stream_worker::forecast::Start;

use crate::finding::{Check, Finding};
use crate::remedies::CONTROL_TABLES;
use crate::report::{Report, counted};
use crate::survey::{Register, Survey};

/// The tables that cannot be read.
pub(super) type Denied = HashSet<TableId>;

struct Need {
    privilege: Privilege,
    /// What happens without it.
    consequence: &'static str,
    stops: bool,
    can_be_quarantined: bool,
}

pub(super) fn check(
    survey: &Survey<'_>,
    connection: &mut Connection,
    start: Start,
    report: &mut Report,
) -> Denied {
    let mut denied = Denied::new();
    report.run(Check::Privileges, |report| {
        let mut needs = control_needs(survey);
        needs.extend(table_needs(survey, start)?);
        for need in &needs {
            let (privilege, consequence) = (&need.privilege, need.consequence);
            let Err(error) = privilege.try_on(connection) else {
                continue;
            };
            if !error.is_permanent() && error.code() != Code::Db2Busy {
                return Err(error);
            }
            if let Privilege::Select(table) = privilege {
                denied.insert(table.clone());
            }
            let mut finding = if error.code() == Code::NotGranted {
                let message = format!("the user lacks {}, so {consequence}", privilege.verb());
                Finding::error(Check::Privileges, message, "Have a DBA grant it.")
                    .sql([survey.sql.grant(privilege)])
            } else {
                Finding::of(Check::Privileges, &error.context(consequence))
            };
            finding.can_be_quarantined = need.can_be_quarantined;
            report.add(finding.stopping(need.stops).about(privilege.object()));
        }
        Ok(format!("{} tried", counted(needs.len(), "privilege")))
    });
    denied
}

fn control_needs(survey: &Survey<'_>) -> Vec<Need> {
    if survey.register == Register::Missing {
        return Vec::new();
    }
    let filters = &survey.settings.filters;
    let need = |privilege, consequence, stops| Need {
        privilege,
        consequence,
        stops,
        can_be_quarantined: false,
    };
    let reads = CONTROL_TABLES.iter().map(|&name| {
        let (consequence, stops) = match name {
            "REGISTER" => ("the connector cannot start", true),
            "UOW" if filters.reads_units_of_work() => {
                ("the transaction filters and headers cannot work", true)
            }
            "UOW" => (
                "source.ts_ms is Capture's SYNCHTIME and not the time of the commit",
                false,
            ),
            "RESTART" => ("a cold start of Capture may go unnoticed", false),
            "CAPTRACE" => (
                "changes that Capture misses before a late reinit may go unnoticed",
                false,
            ),
            "SIGNAL" => ("a repeated CAPSTART is taken for an interruption", false),
            _ => (
                "pruning on behalf of other subscribers may go unnoticed",
                false,
            ),
        };
        let table = survey.sql.control_table(name);
        need(Privilege::Select(table), consequence, stops)
    });
    let unpruned = "CD tables are not pruned behind the connector";
    let pruning = (survey.pruning_privilege()).map(|privilege| need(privilege, unpruned, false));
    reads.chain(pruning).collect()
}

fn table_needs(survey: &Survey<'_>, start: Start) -> Result<Vec<Need>> {
    let (snapshot, mut needs) = (&survey.settings.snapshot, Vec::new());
    let mut need = |privilege, consequence, stops| {
        needs.push(Need {
            privilege,
            consequence,
            stops,
            can_be_quarantined: true,
        });
    };
    for table in survey.tables.iter() {
        let id = &table.source.table.id;
        let change_table = table.change_table().filter(|_| snapshot.mode.streams());
        let (consequence, stops) = if start.reads_rows() && snapshot.includes(id)? {
            ("the snapshot cannot read the rows", true)
        } else if change_table.is_some_and(|it| !it.flagged_columns.is_empty()) {
            ("large objects cannot be looked up", true)
        } else if change_table.is_some() && !table.source.reselected.is_empty() {
            let mut rules = (table.source.reselected.iter())
                .flat_map(|it| it.if_null.into_iter().chain(it.if_unavailable));
            let stops = rules.any(|it| it.must_find);
            ("columns cannot be reselected", stops)
        } else {
            (
                "a later snapshot, or an update that shifts keys or has a null large object, would stop the connector",
                false,
            )
        };
        need(Privilege::Select(id.clone()), consequence, stops);
        if change_table.is_some() {
            for change_table in survey.change_tables_of(id, table.registration.as_ref()) {
                need(
                    Privilege::Select(change_table),
                    "changes cannot be read",
                    true,
                );
            }
        }
        for privilege in survey.watermark_privileges(id) {
            need(
                privilege,
                "incremental snapshots cannot write their watermarks",
                false,
            );
        }
    }
    // A row filter is tried while its table is loaded, which fails without the privileges.
    for id in survey
        .errors
        .iter()
        .filter(|error| error.code() == Code::NotGranted)
        .flat_map(|error| error.tables())
    {
        let registration = survey.tables.registrations().find(|it| it.source == *id);
        for table in [vec![id.clone()], survey.change_tables_of(id, registration)].concat() {
            need(
                Privilege::Select(table),
                "a row filter cannot be applied",
                true,
            );
        }
    }
    Ok(needs)
}
