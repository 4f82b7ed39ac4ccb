//! What in a connector's summary needs a person, each with its remedy from the runbook.

use std::time::Duration;

use db2stream_herder::STALE_AFTER;
use db2stream_worker::STALLED_AFTER;
use serde_json::Value;

use super::text::{age, items};
use crate::columns::cell;

pub fn of(connector: &Value) -> Vec<String> {
    let (mut problems, metrics) = (Vec::new(), &connector["metrics"]);
    match connector["state"].as_str().unwrap_or_default() {
        "FAILED" => problems.push(
            connector["trace"]
                .as_str()
                .unwrap_or("It has failed.")
                .into(),
        ),
        "UNASSIGNED" | "RESTARTING" => {
            problems.push("It is not running yet. If that lasts, see the workers' logs.".into())
        }
        _ => {}
    }
    if let Some(error) = connector["retrying"].as_str() {
        problems.push(format!("Retrying: {error}"));
    } else if metrics["retrying"] == true {
        problems.push(match metrics["kafka_up"] == true {
            true => "Retrying. The worker's log has the cause.".into(),
            false => "Kafka does not answer, so reading waits. Check the brokers, and that their \
                      advertised addresses can be reached from the worker."
                .into(),
        });
    }
    let health = &connector["health"];
    // Only the connector's own worker has the figure.
    let how_old = |metric: &str, limit: Duration| match &metrics[metric] {
        Value::Null => format!("over {} min", limit.as_secs() / 60),
        seconds => age(seconds),
    };
    if health["capture_stalled"] == true {
        problems.push(format!(
            "Capture is stopped or behind: its SYNCHTIME is {} old. Keep the archived logs, and run \
             `db2stream doctor`. Never start Capture cold.",
            how_old("capture_lag_seconds", STALLED_AFTER)
        ));
    }
    if health["stale"] == true {
        problems.push(format!(
            "The topics were last current {} ago. If nothing else is named here, the connector is \
             working off a backlog or a repair: see Db2streamTopicsStale in the runbook.",
            how_old("staleness_seconds", STALE_AFTER)
        ));
    }
    // The list of tables is capped, and a worker of an earlier release reports no counts.
    let count = |counted: &Value, is_so: &dyn Fn(&Value) -> bool| {
        let listed = items(&connector["tables"]).iter().filter(|it| is_so(it));
        (listed.count() as u64).max(counted.as_u64().unwrap_or_default())
    };
    let in_state = |state: &str| count(&health["tables"][state], &|it| it["state"] == state);
    for (count, what) in [
        (
            in_state("quarantined"),
            "in quarantine. Fix the cause, and restart the connector.",
        ),
        (
            in_state("not_captured"),
            "not recorded by Capture. `db2stream doctor --sql` prints the SQL for a DBA.",
        ),
        (
            count(&health["differing_tables"], &|it| !it["differs"].is_null()),
            "with an open gap. Run `db2stream gaps list --url URL --connector NAME`, then `gaps confirm` to \
             repair or `gaps accept`, with the same flags.",
        ),
    ] {
        if count > 0 {
            let plural = if count == 1 { "" } else { "s" };
            problems.push(format!("{count} table{plural} {what}"));
        }
    }
    problems
}

/// What is worth knowing, and is no fault.
pub fn notes(connector: &Value) -> Vec<String> {
    let (mut notes, metrics) = (Vec::new(), &connector["metrics"]);
    let is_running = connector["state"] == "RUNNING";
    if is_running {
        notes.extend(connector["trace"].as_str().map(String::from));
    }
    let is_current = connector["state"] == "FAILED" || connector["retrying"].is_string();
    let last_error = &connector["last_error"];
    if let Some(text) = last_error["text"].as_str().filter(|_| !is_current) {
        let age = age(&last_error["age_seconds"]);
        notes.push(format!("Last error, {age} ago: {text}"));
    }
    if is_running && metrics.is_null() {
        let worker = cell(&connector["worker_id"]);
        notes.push(match connector["health"].is_null() {
            true => format!("{worker} runs an earlier release, so Capture and staleness are not checked. See its /metrics."),
            false => format!("For its exact staleness and rate, add the URL of {worker}, or run this there."),
        });
    }
    for snapshot in items(&connector["health"]["snapshots"]) {
        let paused = if snapshot["paused"] == true {
            ", paused"
        } else {
            ""
        };
        let rows = metrics["snapshot_rows_total"].as_u64();
        let rows = rows.map(|rows| format!("; {rows} rows read on this worker"));
        notes.push(format!(
            "Snapshot ({}{paused}): {} of {} tables done{}.",
            cell(&snapshot["kind"]),
            snapshot["tables_completed"],
            snapshot["tables"],
            rows.unwrap_or_default(),
        ));
    }
    notes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_running_connector_can_have_problems_and_a_paused_one_none() {
        let running = |health: Value, metrics: Value| {
            of(&json!({"state": "RUNNING", "health": health, "metrics": metrics})).concat()
        };
        let reported = |health| running(health, Value::Null);
        assert_eq!(
            reported(json!({"stale": false, "tables": {"repairing": 9}})),
            ""
        );
        let stalled = json!({"capture_stalled": true});
        assert!(reported(stalled.clone()).contains("SYNCHTIME is over 2 min old"));
        assert!(running(stalled, json!({"capture_lag_seconds": 600.0})).contains("is 10 min old"));
        assert!(reported(json!({"stale": true})).contains("current over 10 min ago"));
        assert!(running(json!({}), json!({"retrying": true, "kafka_up": false})).contains("Kafka"));
        assert!(reported(json!({"tables": {"not_captured": 3000}})).starts_with("3000 tables not"));
        assert_eq!(of(&json!({"state": "PAUSED"})), [""; 0]);

        let tables =
            json!([{"state": "quarantined"}, {"state": "streaming", "differs": "truncated"}]);
        let elsewhere = of(&json!({"state": "RUNNING", "tables": tables}));
        assert!(elsewhere[0].starts_with("1 table in quarantine"));
        assert!(elsewhere[1].starts_with("1 table with an open gap"));
    }
}
