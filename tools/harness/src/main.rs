//! The tool behind `make demo`, `replay`, `bench` and the other long runs.
//!
//! Each of them runs the unmodified `db2stream` binary against the simulator, through IBM's driver.

mod aged_offsets;
mod audit;
mod bench;
mod chaos;
mod conformance;
mod demo;
mod failover;
mod image;
mod jdbc_sink;
mod lakehouse;
mod peer;
mod replay;
mod scale;
mod scenario;
mod suite;
mod takeover;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(about = "Runs db2stream against the simulator; see docs/internals/development.md")]
enum Command {
    /// Plays one scenario and prints its records as JSON lines
    Replay { scenario: PathBuf },
    /// Plays every scenario under a folder and has compare.py judge each
    Conformance(conformance::Options),
    /// Runs a small shop and shows its change events
    Demo {
        /// A Kafka broker to use in place of the embedded one
        #[arg(long, value_name = "HOST:PORT")]
        bootstrap: Option<String>,
    },
    /// Measures the connector beside Debezium, and beside the driver and the Kafka client alone
    Bench(Box<bench::Options>),
    /// Runs a bank's workload under seeded faults, on a broker of its own, and checks the topics
    Chaos(chaos::Options),
    /// Measures time and peak memory under large transactions, many tables and long backlogs
    Scale(scale::Options),
    /// Continues from each recorded crash of Debezium and checks that nothing is lost
    Takeover(takeover::Options),
    /// Compares db2stream with the real Debezium, and cuts over both ways
    Peer(peer::Options),
    /// Runs Debezium's own tests against the simulator, with Debezium and with db2stream
    Suite(suite::Options),
    /// Runs Apache Iceberg's sink on db2stream's events and reads the rows back
    Lakehouse(lakehouse::Options),
    /// Copies tables into PostgreSQL through Debezium's JDBC sink
    JdbcSink,
    /// Kills one of three workers under load, and times the recovery
    Failover(failover::Options),
    /// Times a takeover after a million commits to the offsets topic
    AgedOffsets(aged_offsets::Options),
    /// Has verify find and repair planted differences in a large table under load
    Audit(audit::Options),
    /// Runs the chart's pods as containers, through a crash and an upgrade
    CheckImage(image::Options),
    #[command(hide = true, subcommand)]
    Floor(bench::Floor),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Replay { scenario } => replay::run(&scenario),
        Command::Conformance(options) => conformance::run(&options),
        Command::Demo { bootstrap } => demo::run(bootstrap.as_deref()),
        Command::Bench(options) => bench::run(&options),
        Command::Chaos(options) => chaos::run(&options),
        Command::Scale(options) => scale::run(&options),
        Command::Takeover(options) => takeover::run(&options),
        Command::Peer(options) => peer::run(&options),
        Command::Suite(options) => suite::run(&options),
        Command::Lakehouse(options) => lakehouse::run(&options),
        Command::JdbcSink => jdbc_sink::run(),
        Command::Failover(options) => failover::run(&options),
        Command::AgedOffsets(options) => aged_offsets::run(&options),
        Command::Audit(options) => audit::run(&options),
        Command::CheckImage(options) => image::run(&options),
        Command::Floor(floor) => floor.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<conformance::Failed>() => ExitCode::FAILURE,
        // The reader, such as `head`, has seen enough.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
