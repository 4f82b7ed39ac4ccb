//! `db2stream status`.

mod problems;
mod text;

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use serde_json::{Value, json};

use crate::files::{Files, load_worker};
use crate::outcome::{Failure, Outcome, print, succeed_if};
use crate::rest_client::Client;

const DEFAULT_URL: &str = "http://127.0.0.1:8083";
/// Where the Helm chart mounts it, so that `kubectl exec` needs no arguments.
const CHARTS_WORKER_FILE: &str = "/etc/db2stream/config/worker.properties";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct Options {
    /// Workers' REST APIs; a login comes from DB2STREAM_API_TOKEN or DB2STREAM_API_LOGIN [default: http://127.0.0.1:8083, or in a pod of the Helm chart its own worker]
    #[arg(value_name = "URL")]
    urls: Vec<String>,

    /// Take the address, login and certificate from the file of a worker on this machine
    #[arg(long, value_name = "FILE", conflicts_with = "urls")]
    worker: Option<PathBuf>,

    /// Show only this connector
    #[arg(long, value_name = "NAME")]
    connector: Option<String>,

    /// List every table, as `tables list` does, and not only those that need attention
    #[arg(long)]
    tables: bool,

    /// Show it again after each interval, until interrupted
    #[arg(long)]
    watch: bool,

    /// Print JSON; with --watch, one line each time
    #[arg(long)]
    json: bool,

    /// The time over which the rate is measured; 0 answers at once, without a rate
    #[arg(long, value_name = "SECONDS", default_value_t = 2, value_parser = value_parser!(u16).range(..=3600))]
    interval: u16,

    /// How long a worker gets for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = value_parser!(u16).range(1..=3600))]
    timeout: u16,
}

/// What the workers have answered in one round.
#[derive(Default)]
struct Sample {
    /// By name and the index of the worker that answered.
    connectors: BTreeMap<(String, usize), (Instant, Value)>,
    errors: Vec<String>,
}

pub fn execute(options: &Options) -> Outcome {
    if options.watch && options.interval == 0 {
        return Err(Failure::Usage(
            "--watch needs an --interval of 1 or more.".into(),
        ));
    }
    let clients = options.clients()?;
    let (mut earlier, mut sample) = (Sample::default(), options.sample(&clients));
    let pause = || std::thread::sleep(Duration::from_secs(options.interval.into()));
    if options.watch {
        // It ends when its reader has, as after `| head`.
        while options.redraw(&options.report(&clients, &sample, &earlier)) {
            pause();
            earlier = std::mem::replace(&mut sample, options.sample(&clients));
        }
        return Ok(());
    }
    if options.interval > 0 && sample.connectors.values().any(|(_, it)| has_metrics(it)) {
        pause();
        earlier = std::mem::replace(&mut sample, options.sample(&clients));
    }
    let report = options.report(&clients, &sample, &earlier);
    match options.json {
        true => print(format_args!("{report:#}"))?,
        false => print(text::of(&report))?,
    }
    succeed_if(report["healthy"] == true)
}

impl Options {
    fn clients(&self) -> Outcome<Vec<Client>> {
        let timeout = Duration::from_secs(self.timeout.into());
        if !self.urls.is_empty() {
            let clients = self.urls.iter().map(|url| Client::at(url, timeout));
            return clients.collect();
        }
        let charts = Some(Path::new(CHARTS_WORKER_FILE)).filter(|file| file.exists());
        let Some(file) = self.worker.as_deref().or(charts) else {
            return Ok(vec![Client::at(DEFAULT_URL, timeout)?]);
        };
        let (worker, _) = load_worker(&Files {
            paths: vec![file.to_owned()],
            overrides: Vec::new(),
        })?;
        Ok(vec![Client::of_worker(&worker.rest, timeout)?])
    }

    fn sample(&self, clients: &[Client]) -> Sample {
        let mut sample = Sample::default();
        let is_wanted = |name: &String| self.connector.as_ref().is_none_or(|it| it == name);
        let mut found = Vec::new();
        for (index, client) in clients.iter().enumerate() {
            match summaries(client) {
                Ok(all) => {
                    let wanted = all.into_iter().filter(|(name, _)| is_wanted(name));
                    found.extend(wanted.map(|(name, it)| ((name, index), (Instant::now(), it))));
                }
                Err(error) => sample.errors.push(error),
            }
        }
        // Every worker of a cluster lists every connector, and only its owner has the metrics.
        found.sort_by_key(|(_, (_, summary))| !has_metrics(summary));
        for (key, entry) in found {
            let is_new = sample.connectors.keys().all(|(name, _)| *name != key.0);
            if is_new || has_metrics(&entry.1) {
                sample.connectors.insert(key, entry);
            }
        }
        if let Some(name) = &self.connector
            && sample.connectors.is_empty()
            && sample.errors.is_empty()
        {
            let error = format!("There is no connector {name}. Leave out --connector to see all.");
            sample.errors.push(error);
        }
        sample
    }

    fn report(&self, clients: &[Client], sample: &Sample, earlier: &Sample) -> Value {
        let (mut connectors, mut errors) = (Vec::new(), sample.errors.clone());
        for (key @ (name, index), now) in &sample.connectors {
            let mut connector = now.1.clone();
            let rate = (earlier.connectors.get(key)).and_then(|before| rate(before, now));
            connector["name"] = json!(name);
            connector["records_per_second"] = json!(rate);
            connector["problems"] = json!(problems::of(&connector));
            if self.tables {
                match clients[*index].call_connector(name, "tables", None) {
                    Ok(reply) => connector["all_tables"] = reply["tables"].clone(),
                    Err(failure) => errors.push(words(failure)),
                }
            }
            connectors.push(connector);
        }
        let is_healthy =
            errors.is_empty() && connectors.iter().all(|it| it["problems"][0].is_null());
        json!({"healthy": is_healthy, "errors": errors, "connectors": connectors})
    }

    /// Returns whether it could be written.
    fn redraw(&self, report: &Value) -> bool {
        let mut output = std::io::stdout();
        let written = match (self.json, output.is_terminal()) {
            (true, _) => writeln!(output, "{report}"),
            (false, true) => writeln!(output, "{CLEAR_SCREEN}{}", text::of(report)),
            (false, false) => writeln!(output, "{}\n", text::of(report)),
        };
        written.is_ok()
    }
}

fn summaries(client: &Client) -> Result<Vec<(String, Value)>, String> {
    // A cluster's worker that has lost Kafka cannot list connectors, but says at once what is wrong.
    client.call("health", None).map_err(words)?;
    let reply = (client.call("connectors?expand=summary", None)).map_err(words)?;
    let summary = |(name, parts): (&String, &Value)| match &parts["summary"] {
        summary if summary.is_object() => Ok((name.clone(), summary.clone())),
        _ => Err(format!(
            "The worker at {} is Kafka Connect or an earlier db2stream. Ask it for /connectors?expand=status.",
            client.url
        )),
    };
    reply
        .as_object()
        .into_iter()
        .flatten()
        .map(summary)
        .collect()
}

fn has_metrics(summary: &Value) -> bool {
    summary["metrics"].is_object()
}

/// `None` if the count has begun anew between the two.
fn rate(before: &(Instant, Value), now: &(Instant, Value)) -> Option<f64> {
    let count = |summary: &Value| summary["metrics"]["records_total"].as_u64();
    let records = count(&now.1)?.checked_sub(count(&before.1)?)?;
    let is_same_worker = before.1["worker_id"] == now.1["worker_id"];
    let rate = records as f64 / now.0.duration_since(before.0).as_secs_f64();
    is_same_worker.then(|| (rate * 10.0).round() / 10.0)
}

fn words(failure: Failure) -> String {
    match failure {
        Failure::Error(error) => error.to_string(),
        Failure::Usage(text) => text,
        Failure::Reported => "See the log.".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_of_one_workers_count_over_the_time_between() {
        let start = Instant::now();
        let at = |seconds, worker: &str, records: u64| {
            let summary = json!({"worker_id": worker, "metrics": {"records_total": records}});
            (start + Duration::from_secs(seconds), summary)
        };
        assert_eq!(rate(&at(0, "a", 10), &at(4, "a", 20)), Some(2.5));
        assert_eq!(rate(&at(0, "a", 10), &at(4, "a", 3)), None);
        assert_eq!(rate(&at(0, "a", 10), &at(4, "b", 20)), None);
    }
}
