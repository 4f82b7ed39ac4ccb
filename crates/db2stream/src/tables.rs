//! `db2stream tables list|snapshot|repair` and `db2stream gaps list|confirm|accept`.

use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use db2stream_config::{ConnectorSettings, Listener, Purpose};
use db2stream_model::Error;
use db2stream_state::RequestKind;
use db2stream_worker::{StoredTables, TableRequest, list_tables};
use serde_json::{Value, json};

use crate::columns::{cell, columns};
use crate::files::{Files, load_one, load_worker};
use crate::outcome::{Failure, Outcome, print};
use crate::rest_client::{Client, LONG_TIMEOUT, api_listeners};
use crate::signals::shutdown_on_signal;

pub const TABLE_COLUMNS: [&str; 5] = ["table", "state", "reason", "differs", "detail"];
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Subcommand)]
pub enum TablesCommand {
    /// Print each table's state and the reason for it
    List(Connector),

    /// Send every row of these tables again, while the others stream
    #[command(mut_arg("tables", |it| it.required(true)))]
    Snapshot(Change),

    /// Compare these tables with their topics, and send the rows and deletes that differ
    #[command(mut_arg("tables", |it| it.required(true)))]
    Repair(Change),
}

#[derive(Subcommand)]
pub enum GapsCommand {
    /// Print each table's gap, with its range and reason
    List(Connector),

    /// Repair the tables that have a gap, and send the deletes that were withheld
    Confirm(Change),

    /// Take the topics of the tables that have a gap as they are; prints the tables and ranges
    Accept(Change),
}

#[derive(Args)]
pub struct Connector {
    /// The files of a connector that no worker runs: a worker's .properties, if there is one, and the connector's
    #[arg(
        value_name = "FILE",
        required_unless_present = "url",
        conflicts_with = "url"
    )]
    paths: Vec<PathBuf>,

    /// Override a key of the files; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", conflicts_with = "url")]
    overrides: Vec<String>,

    /// Ask this worker's REST API; a login comes from DB2STREAM_API_TOKEN or DB2STREAM_API_LOGIN
    #[arg(long, requires = "connector")]
    url: Option<String>,

    /// The connector's name, with --url
    #[arg(long, value_name = "NAME", requires = "url", conflicts_with = "paths")]
    connector: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    connector: Connector,

    /// A table, as `tables list` shows it; may be repeated. Without it, gaps are those of all tables
    #[arg(long = "table", value_name = "SCHEMA.TABLE")]
    tables: Vec<String>,

    /// Print what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// The connector of the files is stopped, although something listens at their worker's address
    #[arg(long, conflicts_with = "url")]
    stopped: bool,
}

pub fn execute_tables(command: TablesCommand) -> Outcome {
    match command {
        TablesCommand::List(connector) => {
            let reply = connector.ask("tables", None, |settings| {
                Ok(list_tables(settings, &shutdown_on_signal()?)?)
            })?;
            connector.print(&reply, tables_text)
        }
        TablesCommand::Snapshot(change) => change.execute(RequestKind::Snapshot, "tables"),
        TablesCommand::Repair(change) => change.execute(RequestKind::Repair, "tables"),
    }
}

pub fn execute_gaps(command: GapsCommand) -> Outcome {
    match command {
        GapsCommand::List(connector) => {
            let reply = connector.ask("gaps", None, |settings| Ok(load(settings)?.list_gaps()))?;
            connector.print(&reply, gaps_text)
        }
        GapsCommand::Confirm(change) => change.execute(RequestKind::Confirm, "gaps"),
        GapsCommand::Accept(change) => change.execute(RequestKind::Accept, "gaps"),
    }
}

impl Connector {
    /// The worker's reply, or the same from the stored checkpoint.
    fn ask(
        &self,
        path: &str,
        body: Option<&Value>,
        from_store: impl FnOnce(&ConnectorSettings) -> Outcome<Value>,
    ) -> Outcome<Value> {
        match (&self.url, &self.connector) {
            (Some(url), Some(name)) => {
                Client::at(url, LONG_TIMEOUT)?.call_connector(name, path, body)
            }
            _ => from_store(&load_one(&self.files(), Purpose::Run)?),
        }
    }

    fn files(&self) -> Files {
        Files {
            paths: self.paths.clone(),
            overrides: self.overrides.clone(),
        }
    }

    fn print(&self, reply: &Value, as_text: impl FnOnce(&Value) -> String) -> Outcome {
        match self.json {
            true => print(format_args!("{reply:#}")),
            false => print(as_text(reply)),
        }
    }
}

impl Change {
    fn execute(self, kind: RequestKind, collection: &str) -> Outcome {
        let mut body = json!({"dry_run": self.dry_run});
        if !self.tables.is_empty() {
            body["tables"] = json!(self.tables);
        }
        let request = TableRequest {
            kind,
            tables: self.tables,
            is_dry_run: self.dry_run,
        };
        let path = format!("{collection}/{}", kind.name());
        let reply = self.connector.ask(&path, Some(&body), |settings| {
            if !self.dry_run && !self.stopped {
                refuse_if_worker_runs(&self.connector.files(), &settings.name)?;
            }
            let stored = load(settings)?;
            let planned = (stored.plan(&request)).map_err(|it| Failure::Usage(it.to_string()))?;
            if !self.dry_run {
                stored.store(&planned.request)?;
            }
            Ok(planned.json)
        })?;
        self.connector
            .print(&reply, |reply| outcome_text(kind, reply))
    }
}

fn load(settings: &ConnectorSettings) -> Outcome<StoredTables> {
    let loaded = StoredTables::load(settings, false, &shutdown_on_signal()?)?;
    loaded.map_err(|refusal| Failure::Usage(refusal.to_string()))
}

/// A running connector would miss a change of its stored checkpoint, and overwrite it.
fn refuse_if_worker_runs(files: &Files, name: &str) -> Outcome {
    let (worker, _) = load_worker(files)?;
    for listener in api_listeners(&worker.rest) {
        if is_open(&listener) {
            return Err(Failure::Error(Error::permanent(
                format!("something listens at {listener}, so connector {name} may be running"),
                format!(
                    "Give `--url {listener} --connector {name}` in place of the files. If that is not its worker, add --stopped."
                ),
            )));
        }
    }
    Ok(())
}

fn is_open(listener: &Listener) -> bool {
    let addresses = (listener.host.as_str(), listener.port).to_socket_addrs();
    let mut addresses = addresses.into_iter().flatten();
    listener.port != 0 && addresses.any(|it| TcpStream::connect_timeout(&it, PROBE_TIMEOUT).is_ok())
}

fn tables_text(reply: &Value) -> String {
    columns(&reply["tables"], &TABLE_COLUMNS)
        .unwrap_or_else(|| "No table has a stored state.".into())
}

fn gaps_text(reply: &Value) -> String {
    let members = [
        "table",
        "status",
        "reason",
        "after",
        "up_to",
        "withheld_deletes",
        "detail",
    ];
    columns(&reply["gaps"], &members).unwrap_or_else(|| "No gaps.".into())
}

fn outcome_text(kind: RequestKind, reply: &Value) -> String {
    let tables = Vec::from_iter(reply["tables"].as_array().into_iter().flatten().map(cell));
    if tables.is_empty() {
        return format!("There is no gap to {}, so nothing is changed.", kind.name());
    }
    let action = match (kind, reply["dry_run"] == true) {
        (RequestKind::Accept, false) => "Accepted the gaps of",
        (RequestKind::Accept, true) => "Dry run: would accept the gaps of",
        (RequestKind::Snapshot, false) => "Requested a snapshot of",
        (RequestKind::Snapshot, true) => "Dry run: would request a snapshot of",
        (_, false) => "Requested a repair of",
        (_, true) => "Dry run: would request a repair of",
    };
    let gaps = (!reply["gaps"][0].is_null()).then(|| gaps_text(reply) + "\n\n");
    format!(
        "{}{action} {}.",
        gaps.unwrap_or_default(),
        tables.join(", ")
    )
}
