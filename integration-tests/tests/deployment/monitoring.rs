//! The alert rules and the dashboard, against promtool and a running worker's metrics.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::helm::{file_of, items, text};
use integration_tests::http::Api;
use integration_tests::{Pipeline, from_script};
use serde_json::{Value as Json, json};

use super::chart::{find, render};
use super::kubernetes::chart;
use super::{expect_main_job, in_repository, output_of};
use crate::common::{assert_mentions, with_accounts};

fn promtool(arguments: [&str; 2]) -> Result<Command> {
    let mut command = Command::new(from_script("PROMTOOL")?);
    command.args(arguments);
    Ok(command)
}

/// The PrometheusRule's spec, and the dashboard, as the chart renders them.
fn rules_and_dashboard() -> Result<(Json, Json)> {
    let objects = render(&json!({"monitoring": {
        "alerts": {"enabled": true, "runbookUrl": "https://example.com/runbook"},
        "dashboard": {"enabled": true},
    }}))?;
    let dashboard = (objects.iter()).find_map(|object| object["data"]["db2stream.json"].as_str());
    let rules = find(&objects, "PrometheusRule")?["spec"].clone();
    Ok((rules, dashboard.context("no dashboard")?.parse()?))
}

fn queries(dashboard: &Json) -> impl Iterator<Item = &str> {
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    targets.map(|target| text(&target["expr"]))
}

/// Each metric in a query, with the labels that it must equal. Every one has a selector.
fn selectors(query: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    query.split('}').filter_map(|part| {
        let (before, labels) = part.split_once('{')?;
        let name = before
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
            .next()?;
        let is_ours = |label: &&str| !label.starts_with("job") && !label.starts_with("namespace");
        let labels = labels.split(',').filter(|label| label.contains("=\""));
        Some((name, labels.filter(is_ours).collect()))
    })
}

#[test]
fn promtool_accepts_the_rules_their_tests_and_the_dashboards_queries() -> Result<()> {
    let (rules, dashboard) = rules_and_dashboard()?;
    output_of(promtool(["check", "rules"])?.arg(file_of(&rules)?.path()))?;
    output_of(promtool(["test", "rules"])?.arg(chart().join("tests/alerts.yaml")))?;

    let recorded = queries(&dashboard).enumerate().map(|(index, query)| {
        json!({"record": format!("panel:{index}"), "expr": query.replace("$__rate_interval", "5m")})
    });
    let panels = json!({"groups": [{"name": "panels", "rules": recorded.collect::<Json>()}]});
    output_of(promtool(["check", "rules"])?.arg(file_of(&panels)?.path())).map(drop)
}

#[test]
fn each_alert_has_a_test_a_runbook_section_and_the_releases_scope() -> Result<()> {
    let (rules, _) = rules_and_dashboard()?;
    let tests = fs::read_to_string(chart().join("tests/alerts.yaml"))?;
    let mut alerts = BTreeSet::new();
    for rule in items(&rules["groups"][0]["rules"]) {
        let (alert, query) = (text(&rule["alert"]), text(&rule["expr"]));
        assert_mentions(&tests, &[&format!("alertname=\"{alert}\"")]);
        let link = format!("https://example.com/runbook#{}", alert.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
        let scoped = query.matches(r#"{job="shop-db2stream",namespace="cdc""#);
        assert_eq!(scoped.count(), query.matches('{').count(), "{query}");
        alerts.insert(alert);
    }
    let runbook = fs::read_to_string(in_repository("docs/operations/runbook.md"))?;
    let sections = runbook.lines().filter_map(|line| line.strip_prefix("## "));
    assert_eq!(sections.collect::<BTreeSet<_>>(), alerts);
    Ok(())
}

#[test]
fn a_worker_has_every_metric_that_the_alerts_and_the_dashboard_name() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("DOOMED", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.connector.set("quarantine.enabled", true);
    let mut worker = pipeline.spawn()?;
    let api = Api::of(&mut worker)?;
    expect_main_job(&mut pipeline, &mut worker)?;
    // One series exists only while a table is in quarantine.
    pipeline.execute("CALL SIM.FAIL('%CDC_$S_DOOMED%', 1000000, -551, '42501')")?;
    pipeline.execute("INSERT INTO $S.DOOMED VALUES (1)")?;
    let metrics = worker.wait_for("a quarantined table", |_| {
        Ok(Some(api.get("/metrics")?.text)
            .filter(|text| text.contains("\ndb2stream_table_parked{")))
    })?;
    fs::write(pipeline.path("metrics"), &metrics)?;
    output_of(promtool(["check", "metrics"])?.stdin(File::open(pipeline.path("metrics"))?))?;

    let (rules, dashboard) = rules_and_dashboard()?;
    let alerts = items(&rules["groups"][0]["rules"]).map(|rule| text(&rule["expr"]));
    let variables =
        items(&dashboard["templating"]["list"]).map(|variable| text(&variable["query"]));
    let named = alerts
        .chain(queries(&dashboard))
        .chain(variables)
        .flat_map(selectors);
    // Prometheus makes `up` itself.
    let named: Vec<_> = named.filter(|(name, _)| *name != "up").collect();
    assert!(named.len() > 40);
    for (name, labels) in named {
        let is_it = |line: &str| {
            line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|l| line.contains(l))
        };
        assert!(
            metrics.lines().any(is_it),
            "{name} {labels:?} is not in:\n{metrics}"
        );
    }
    worker.terminate()
}
