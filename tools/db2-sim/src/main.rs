//! A Db2 LUW simulator with SQL Replication's Capture, for tests, benchmarks and the demo.
//!
//! A statement passes `drda` (the wire), `sql` (grammar), `compile` (types) and `engine` (SQLite); each
//! commit then passes `capture`. Nothing reaches SQLite unchecked, and readers see only committed data.
//! The simulator shares no code with the connector, and follows Db2 rather than the connector's needs.

mod authority;
mod behaviours;
mod capture;
mod catalog;
mod compile;
mod control;
mod drda;
mod engine;
mod error;
mod settings;
mod sql;
#[cfg(test)]
mod testing;
mod types;

use std::error::Error;
use std::net::{IpAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::tz::Offset;
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

use crate::behaviours::Behaviours;
use crate::control::scenario::Scenario;
use crate::control::script::Script;
use crate::engine::Database;
use crate::settings::{Platform, Settings};
use crate::types::{Type, cast};

/// A Db2 simulator that speaks DRDA to IBM's CLI driver. The user is db2inst1.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    address: IpAddr,
    /// The port; 0 picks a free one
    #[arg(long, default_value_t = 50000)]
    port: u16,
    /// The database's name [default: the scenario's, or TESTDB]
    #[arg(long, value_parser = database_name)]
    database: Option<String>,
    /// The password of db2inst1
    #[arg(long, default_value = "example")]
    password: String,
    /// Keep the data in this directory, across restarts
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Create the tables of a conformance scenario, whose steps SIM.STEP performs
    #[arg(long, value_name = "INPUT.json")]
    scenario: Option<PathBuf>,
    /// Run these statements before the first connection; each ends with a semicolon and a new line
    #[arg(long, value_name = "FILE.sql", conflicts_with = "data")]
    setup: Option<PathBuf>,
    /// Run these statements once a second, as one transaction
    #[arg(long, value_name = "FILE.sql")]
    repeat: Option<PathBuf>,
    /// Accept only TLS, with this certificate chain
    #[arg(long, value_name = "PEM", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The offset of the server's local time from UTC
    #[arg(long, value_name = "+HH:MM", default_value = "+00:00", allow_hyphen_values = true, value_parser = offset)]
    timezone: Offset,
    /// The catalog tables to offer; the driver sees LUW either way
    #[arg(long, default_value = "luw")]
    catalog: Platform,
    /// The width of log positions
    #[arg(long, default_value = "16", value_parser = PossibleValuesParser::new(["10", "16"]).try_map(|width| width.parse::<usize>()))]
    lsn_bytes: usize,
    /// How long a writer waits for another's transaction before SQLCODE -911
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    lock_timeout: u32,
    /// How many cursors can be open at once; each takes two file descriptors
    #[arg(long, value_name = "N", default_value_t = 96, value_parser = clap::value_parser!(u16).range(1..))]
    cursors: u16,
    /// Wait for reinit, leave registrations inactive after a cold start, and lock what DDL changes
    #[arg(long)]
    strict: bool,
    /// Answer an open question about Db2 the other way; docs/internals/simulator.md lists them
    #[arg(long, value_name = "NAME=VALUE")]
    behaviour: Vec<String>,
}

fn database_name(text: &str) -> Result<String, &'static str> {
    let valid = (1..=8).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_@#$".contains(&byte));
    valid
        .then(|| text.to_ascii_uppercase())
        .ok_or("a Db2 database name has 1 to 8 letters or digits")
}

fn offset(text: &str) -> Result<Offset, &'static str> {
    let parse = || {
        let (sign, rest) = text.split_at_checked(1)?;
        let sign = [("+", 1), ("-", -1)]
            .into_iter()
            .find(|&(symbol, _)| symbol == sign)?
            .1;
        let (hours, minutes) = rest.split_once(':')?;
        let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
        let seconds = sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60);
        Offset::from_seconds(seconds)
            .ok()
            .filter(|_| hours < 24 && minutes < 60)
    };
    parse().ok_or("write the offset like +05:30 or -08:00")
}

fn tls_acceptor(certificate: &Path, key: &Path) -> Result<SslAcceptor, Box<dyn Error>> {
    let unusable = |path: &Path, cause| format!("cannot use {} for TLS: {cause}", path.display());
    let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    builder
        .set_certificate_chain_file(certificate)
        .map_err(|cause| unusable(certificate, cause))?;
    builder
        .set_private_key_file(key, SslFiletype::PEM)
        .and_then(|()| builder.check_private_key())
        .map_err(|cause| unusable(key, cause))?;
    Ok(builder.build())
}

fn run(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let tls = arguments
        .tls_cert
        .zip(arguments.tls_key)
        .map(|(certificate, key)| tls_acceptor(&certificate, &key))
        .transpose()?;
    let scenario = arguments
        .scenario
        .as_deref()
        .map(Scenario::read)
        .transpose()?;
    let clock = scenario
        .as_ref()
        .and_then(|scenario| scenario.database_clock.as_deref());
    let database = arguments
        .database
        .or_else(|| Some(scenario.as_ref()?.database.clone()));
    let mut behaviours = Behaviours {
        waits_for_reinit: arguments.strict,
        ..Behaviours::default()
    };
    for switch in &arguments.behaviour {
        let (name, value) = switch.split_once('=').unwrap_or((switch, ""));
        behaviours.set(name, value)?;
    }
    let settings = Settings {
        database: database.unwrap_or(Settings::default().database),
        password: arguments.password,
        timezone: arguments.timezone,
        fixed_clock: clock
            .map(|clock| cast::from_display(clock, Type::Timestamp(6)))
            .transpose()?
            .map(|time| time.text().to_owned()),
        platform: arguments.catalog,
        lsn_bytes: arguments.lsn_bytes,
        lock_timeout: Duration::from_secs(arguments.lock_timeout.into()),
        cursors: arguments.cursors.into(),
        strict: arguments.strict,
        behaviours,
    };
    let database = Database::open(arguments.data.as_deref(), settings, scenario)?;
    if let Some(path) = &arguments.setup {
        Script::read(path)?.run(&database)?;
    }
    if let Some(path) = &arguments.repeat {
        let (script, database) = (Script::read(path)?, database.clone());
        std::thread::Builder::new().spawn(move || script.repeat(&database))?;
    }
    let (address, port) = (arguments.address, arguments.port);
    let listener = TcpListener::bind((address, port)).map_err(|cause| {
        format!("cannot listen on port {port} of {address}: {cause}; choose another with --port or --address")
    })?;
    let timed = database.clone();
    std::thread::Builder::new().spawn(move || capture::run_timer(&timed))?;
    println!("listening on {}", listener.local_addr()?);
    drda::serve(&listener, &database, tls.as_ref());
    Ok(())
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("db2-sim: {cause}");
            ExitCode::FAILURE
        }
    }
}
