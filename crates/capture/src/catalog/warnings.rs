//! What of the tables will not reach Kafka, and how to fix that.

use db2stream_config::TableFilter;
use db2stream_db2::inspection::Obstacle;
use db2stream_db2::replication::Registration;
use db2stream_db2::{qualified, quoted};

use super::table::CapturedTable;

pub(super) fn about_lists(filter: &TableFilter, unmatched: &[String], included: usize) {
    let list = match filter.include_patterns().is_empty() {
        true => "exclude",
        false => "include",
    };
    for pattern in unmatched {
        tracing::warn!(
            "The pattern {pattern:?} of table.{list}.list matches no table. Patterns must match the whole of SCHEMA.TABLE, \
             and neither an alias nor an unregistered materialized query table counts."
        );
    }
    if included == 0 && unmatched.is_empty() {
        tracing::warn!(
            "No table is captured. Check the include and exclude lists, and database.dbname."
        );
    }
}

pub(super) fn about(entry: &CapturedTable) {
    let table = &entry.source.table;
    let id = &table.id;
    if entry.is_dropped {
        let rest = match entry.registration {
            Some(_) => "Remove its registration too, or Capture may stop over it.",
            None => "",
        };
        return tracing::warn!("{id} was dropped. Its rows stay in Kafka. {rest}");
    }
    let Some(registration) = &entry.registration else {
        let literal = |name: &str| name.replace('\'', "''");
        tracing::warn!(
            "{id} is not registered for capture, so its changes are not streamed. Register it, for example with \
             CALL ASNCDC.ADDTABLE('{}', '{}') and a reinit of Capture, or leave it out with table.exclude.list.",
            literal(&id.schema),
            literal(&id.name)
        );
        return;
    };
    let Registration {
        change_table: cd,
        state,
        state_info,
        ..
    } = registration;
    let Some(change_table) = entry.change_table() else {
        if registration.is_view() {
            return tracing::warn!(
                "The view {id} is registered, but one of its CD views, or the CD table or the registration of a table beneath \
                 it, does not exist. So its changes are not streamed. Register its tables and then the view again."
            );
        }
        tracing::warn!(
            "{id} is registered, but its CD table {cd} does not exist, so its changes are not streamed. Register it again."
        );
        return;
    };
    if let Some(obstacle) = registration.obstacle.map(Obstacle::text) {
        tracing::warn!(
            "The changes of {id} are not streamed: {obstacle}. Leave it out with table.exclude.list, or send its present \
             rows with `db2stream tables snapshot`."
        );
    } else if registration.is_view() {
        about_view(registration);
    } else if !registration.is_logged {
        tracing::warn!(
            "{id} lacks DATA CAPTURE CHANGES, so Capture is not recording its changes. Run ALTER TABLE {} DATA CAPTURE CHANGES.",
            qualified(id)
        );
    } else if !registration.is_capturing() {
        tracing::warn!(
            "The registration of {id} is not active (STATE '{state}', STATE_INFO '{state_info}'), so Capture is not recording \
             its changes. Send a CAPSTART signal, or set STATE to 'A' in IBMSNAP_REGISTER and reinit Capture."
        );
    }
    for column in change_table
        .missing_columns
        .iter()
        .filter(|&&column| !entry.source.reselected.iter().any(|it| it.index == column))
        .map(|&column| &table.columns[column])
    {
        tracing::warn!(
            "Column {} of {id} is not in its CD table, so changes go out without it. Run \
             ALTER TABLE {} ADD COLUMN {} {} and reinit Capture, or leave it out with column.exclude.list.",
            column.name,
            qualified(cd),
            quoted(&column.name),
            column.declared_type()
        );
    }
    if !change_table.flagged_columns.is_empty()
        && table.key.is_empty()
        && entry.source.record_key.is_empty()
    {
        tracing::warn!(
            "The CD table of {id} holds only change flags for large objects, and without a unique key they cannot be \
             looked up. Changes carry unavailable.value.placeholder in their place."
        );
    }
    if !(change_table.long_columns.is_empty()
        || registration.logs_long_columns
        || registration.is_view())
    {
        tracing::warn!(
            "{id} has LONG columns that Db2 may not log, so a NULL in them is looked up in the table. Run \
             ALTER TABLE {} DATA CAPTURE CHANGES INCLUDE LONGVAR COLUMNS and reinit Capture.",
            qualified(id)
        );
    }
    for key in change_table
        .blind_filters
        .iter()
        .filter(|_| !registration.splits_updates)
    {
        tracing::warn!(
            "The CD table of {id} lacks the old values that the row filter {key} reads. So every update of a row outside \
             the filter sends a delete with the row's key, and a row that enters it comes as an update. Set \
             CHG_UPD_TO_DEL_INS to 'Y' in IBMSNAP_REGISTER and reinit Capture."
        );
    }
    if !registration.splits_updates && !change_table.has_old_key && !registration.is_view() {
        tracing::warn!(
            "The registration of {id} stores an update as one row without the old key, so only a comparison \
             of the whole table with its topic finds the old key of a key change. Set CHG_UPD_TO_DEL_INS to 'Y' in \
             IBMSNAP_REGISTER and reinit Capture."
        );
    }
}

fn about_view(view: &Registration) {
    let id = &view.source;
    for base in view.view_parts.iter().map(|part| &part.base) {
        let table = &base.source;
        if !base.is_capturing() {
            tracing::warn!(
                "Capture is not recording the changes of {table}, on which the view {id} rests. That table needs \
                 DATA CAPTURE CHANGES and an active registration."
            );
        }
        if !base.splits_updates {
            tracing::warn!(
                "The registration of {table} stores an update as one row, so a row that an update takes out of the view \
                 {id} gets no delete. Set CHG_UPD_TO_DEL_INS to 'Y' in IBMSNAP_REGISTER and reinit Capture."
            );
        }
    }
    if view.view_parts.len() > 1 {
        tracing::warn!(
            "The view {id} is a join, and its CD views join each change with the other tables as they are now. If both \
             sides of a row are deleted before it is read, that row gets no delete. `db2stream verify --repair` fixes that."
        );
    }
}
