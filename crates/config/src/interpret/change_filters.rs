//! Row filters and transaction filters.

use db2stream_model::TableId;

use super::table_filter::{selection, table_id};
use crate::reader::{Reader, choose};
use crate::{FilterSettings, RoutingSettings, RowPredicate, SkippedOperations, TableFilter};

const TABLES: &str = "row.filter.tables";
const OPERATIONS: &str = "transaction.filter.operations";
const UNKNOWN: &str = "transaction.filter.unknown.handling.mode";

pub(crate) fn read(reader: &mut Reader) -> FilterSettings {
    let mut settings = FilterSettings {
        users: selection(reader, "transaction.authid"),
        tokens: selection(reader, "transaction.token"),
        operations: operations(reader),
        skips_rejected: (reader.boolean("transaction.skip.rejected")).unwrap_or_default(),
        headers: (reader.boolean("transaction.headers.enabled")).unwrap_or_default(),
        ..FilterSettings::default()
    };
    let modes = [("warn", false), ("fail", true)];
    settings.fails_on_unknown = reader.choice(UNKNOWN, &modes).unwrap_or_default();
    if !settings.has_lists() {
        reader.no_effect(OPERATIONS, "no list of authorization IDs or tokens is set");
    }
    if !settings.judges_transactions() {
        reader.no_effect(UNKNOWN, "no transaction filter is set");
    }
    settings
}

fn operations(reader: &mut Reader) -> SkippedOperations {
    let mut chosen = SkippedOperations::default();
    let codes = reader.list(OPERATIONS);
    if codes.is_empty() {
        reader.refuse(OPERATIONS, "names no operation; use any of c, u and d");
    }
    for code in codes {
        let index = choose(&code, &[("c", 0), ("u", 1), ("d", 2)]);
        if let Some(index) = reader.checked(OPERATIONS, index) {
            *[&mut chosen.create, &mut chosen.update, &mut chosen.delete][index] = true;
        }
    }
    chosen
}

pub(super) fn table_predicates(
    reader: &mut Reader,
    tables: &TableFilter,
) -> Vec<(TableId, RowPredicate)> {
    let mut predicates = Vec::<(TableId, RowPredicate)>::new();
    for name in reader.list(TABLES) {
        let key = format!("{TABLES}.{name}");
        let sql = reader.required(&key, "the SQL predicate that the table's rows must meet");
        let predicate = sql.and_then(|sql| predicate(reader, &key, &sql));
        let Some((id, predicate)) = reader.checked(TABLES, table_id(&name)).zip(predicate) else {
            continue;
        };
        if tables.is_signal_table(&id) {
            reader.refuse(
                &key,
                "the signal table cannot be filtered, since signals and watermarks would go unseen",
            );
        } else if predicates.iter().any(|(known, _)| *known == id) {
            reader.refuse(
                TABLES,
                format!("names `{name}` twice; join its predicates with AND"),
            );
        } else if tables.includes(&id) == Ok(false) {
            reader.refuse(&key, "the include and exclude lists leave this table out; correct the name, or remove the filter");
        }
        predicates.push((id, predicate));
    }
    for key in reader.open_keys_under(&format!("{TABLES}.")) {
        let note = format!("its table is not in {TABLES}, so all rows would be sent; add it there");
        reader.refuse(&key, note);
    }
    predicates
}

/// Adds the targets' predicates to the table filter.
pub(super) fn add_targets(
    reader: &mut Reader,
    routing: &RoutingSettings,
    tables: &mut TableFilter,
) {
    for (target, number) in routing.targets.iter().zip(1..) {
        let key = format!("targets.{}.row.filter", target.name);
        let predicate = (target.row_filter.as_ref()).and_then(|sql| predicate(reader, &key, sql));
        let filter = predicate.map(|predicate| (number, target.tables.clone(), predicate));
        tables.rows.targets.extend(filter);
    }
}

fn predicate(reader: &mut Reader, key: &str, sql: &str) -> Option<RowPredicate> {
    let predicate = reader.checked(key, RowPredicate::parse(key, sql))?;
    if predicate.may_drift() {
        let note = "seems to depend on the time, on chance or on another table; a row that \
                    enters or leaves the filter without being changed gets no event, and can miss \
                    its delete";
        reader.warn(key, note);
    }
    Some(predicate)
}
