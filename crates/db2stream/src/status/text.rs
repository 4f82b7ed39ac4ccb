//! The status for a terminal: a line for each connector, then the details of those that have any.

use serde_json::{Value, json};

use super::problems;
use crate::columns::{cell, columns, printable};
use crate::tables::TABLE_COLUMNS;

/// One screen has to do, also with thousands of tables.
const MOST_TABLES: usize = 10;

pub fn of(report: &Value) -> String {
    let connectors = items(&report["connectors"]);
    let rows = Value::from_iter(connectors.iter().map(row));
    let members = [
        "connector",
        "state",
        "worker",
        "staleness",
        "records/s",
        "records",
        "tables",
    ];
    let mut parts = Vec::from_iter(columns(&rows, &members));
    parts.extend(connectors.iter().filter_map(details));
    parts.extend(items(&report["errors"]).iter().map(cell));
    match parts.is_empty() {
        true => "There are no connectors.".into(),
        false => parts.join("\n\n"),
    }
}

fn row(connector: &Value) -> Value {
    let metrics = &connector["metrics"];
    let counts = connector["health"]["tables"]
        .as_object()
        .into_iter()
        .flatten();
    let counts = Vec::from_iter(counts.map(|(state, count)| format!("{count} {state}")));
    json!({
        "connector": connector["name"],
        "state": connector["state"],
        "worker": connector["worker_id"],
        "staleness": age(&metrics["staleness_seconds"]),
        "records/s": connector["records_per_second"],
        "records": metrics["records_total"],
        "tables": (!counts.is_empty()).then(|| counts.join(", ")),
    })
}

fn details(connector: &Value) -> Option<String> {
    let problems = items(&connector["problems"]).iter();
    let mut texts = Vec::from_iter(problems.filter_map(Value::as_str).map(String::from));
    texts.extend(problems::notes(connector));
    let (tables, more) = match connector["all_tables"].as_array() {
        Some(all) => (&all[..], 0),
        None => {
            let noted = items(&connector["tables"]);
            let (shown, rest) = noted.split_at(noted.len().min(MOST_TABLES));
            let unlisted = connector["more_tables"].as_u64().unwrap_or_default();
            (shown, unlisted.saturating_add(rest.len() as u64))
        }
    };
    texts.extend(columns(&json!(tables), &TABLE_COLUMNS));
    texts.extend((more > 0).then(|| format!("And {more} more, which --tables lists.")));
    let lines = texts.iter().flat_map(|text| text.lines());
    let lines = String::from_iter(lines.map(|line| format!("\n  {}", printable(line))));
    (!lines.is_empty()).then(|| format!("{}:{lines}", cell(&connector["name"])))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn age(seconds: &Value) -> String {
    match seconds.as_f64() {
        None => "-".into(),
        Some(seconds @ ..120.0) => format!("{seconds:.0} s"),
        Some(seconds @ ..7200.0) => format!("{:.0} min", seconds / 60.0),
        Some(seconds) => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_tables_fit_a_screen_and_no_name_steers_the_terminal() {
        let table = json!({"table": "APP.\u{1b}[2J\nT", "state": "repairing", "reason": "altered"});
        let text = of(&json!({"connectors": [{
            "name": "shop\u{7}", "state": "RUNNING", "worker_id": "a:8083",
            "tables": vec![table; 50], "more_tables": 2950,
            "metrics": {"staleness_seconds": 9000.0, "snapshot_rows_total": 12345},
            "health": {
                "tables": {"streaming": 7000, "repairing": 3000},
                "snapshots": [{"kind": "incremental", "paused": true, "tables": 5, "tables_completed": 2}],
            },
        }]}));
        for words in [
            "2.5 h",
            "7000 streaming, 3000 repairing\n",
            "Snapshot (incremental, paused): 2 of 5 tables done; 12345 rows",
            "And 2990 more",
        ] {
            assert!(text.contains(words), "{text}");
        }
        assert_eq!(text.lines().count(), 17, "{text}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    }
}
