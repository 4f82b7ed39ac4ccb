//! `db2stream doctor`.

use std::time::Duration;

use clap::{Args, value_parser};
use db2stream_config::{ConnectorSettings, Environment, Purpose};
use db2stream_doctor::{Check, Finding, Limits, Report};

use crate::files::{Files, overrides};
use crate::named::Named;
use crate::outcome::{Outcome, print, succeed_if};
use crate::signals::shutdown_on_signal;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    connectors: Named,

    /// Print one JSON document, with every table and statement
    #[arg(long)]
    json: bool,

    /// Print all the SQL of the remedies, and not only the short statements
    #[arg(long, conflicts_with = "json")]
    sql: bool,

    /// How long Db2, Kafka and the registry get to answer
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u16).range(1..=3600))]
    timeout: u16,

    /// Warn about a CD table with this many rows; no more are counted
    #[arg(long, value_name = "ROWS", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..=2_000_000_000))]
    cd_rows: u32,

    /// Look for values that cannot be written in this many rows of each table
    #[arg(long, value_name = "ROWS", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..=2_000_000_000))]
    value_rows: u32,
}

pub fn execute(options: &Options) -> Outcome {
    let (shutdown, mut reports) = (shutdown_on_signal()?, Vec::new());
    let Configuration { connectors, lacks } = match &options.connectors.connector {
        Some(name) => {
            let (settings, _, warnings) = options.connectors.find_with_warnings(name, &shutdown)?;
            Configuration {
                connectors: vec![(settings, warnings)],
                lacks: Vec::new(),
            }
        }
        None => load_what_there_is(&options.connectors.files)?,
    };
    let limits = Limits {
        timeout: Duration::from_secs(options.timeout.into()),
        change_table_rows: options.cd_rows,
        value_rows: options.value_rows,
    };
    for (settings, warnings) in &connectors {
        let mut report = db2stream_doctor::examine(settings, limits, &shutdown)?;
        for lack in &lacks {
            let remedy = "Give doctor the same files and settings as run.";
            report.add(Finding::error(Check::Configuration, lack, remedy));
        }
        for warning in warnings {
            let remedy = "`db2stream validate` says what each key does.";
            report.add(Finding::warning(
                Check::Configuration,
                warning.to_string(),
                remedy,
            ));
        }
        if !options.json {
            let gap = if reports.is_empty() { "" } else { "\n" };
            print(format_args!("{gap}{}", report.text(options.sql)))?;
        }
        reports.push(report);
    }
    if options.json {
        print(format_args!("{:#}", db2stream_doctor::to_json(&reports)))?;
    }
    succeed_if(reports.iter().all(Report::passed))
}

struct Configuration {
    /// Each with the warnings about its keys.
    connectors: Vec<(ConnectorSettings, Vec<db2stream_config::Finding>)>,
    /// What `run` would miss.
    lacks: Vec<String>,
}

/// Db2 can be checked without a broker's address.
fn load_what_there_is(files: &Files) -> Outcome<Configuration> {
    let (overrides, environment) = (overrides(files)?, Environment::from_process());
    let load = |purpose| db2stream_config::load(&files.paths, &overrides, &environment, purpose);
    let (loaded, lacks) = match load(Purpose::Run) {
        Ok(loaded) => (loaded, Vec::new()),
        Err(problems) => {
            let loaded = load(Purpose::Validate)?;
            if loaded.connectors.is_empty() {
                return Err(problems.into());
            }
            (
                loaded,
                problems.errors().iter().map(ToString::to_string).collect(),
            )
        }
    };
    Ok(Configuration {
        connectors: loaded.connectors.into_iter().zip(loaded.warnings).collect(),
        lacks,
    })
}
