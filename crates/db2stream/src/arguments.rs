//! Commands and flags. The doc comments here are the help text.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use db2stream_config::StartPosition;

use crate::files::Files;

/// Streams Db2 changes to Kafka as Debezium events.
#[derive(Parser)]
#[command(name = "db2stream", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub logging: crate::logging::Options,
}

impl Arguments {
    /// Ends the process after --help or a mistake.
    pub fn of_process() -> Self {
        let matches = Self::with_examples().get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub fn with_examples() -> clap::Command {
        crate::examples::add(Self::command(), "")
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Ask for Db2 and Kafka, list the tables, and write a worker's and a connector's file
    Init(crate::init::Options),

    /// Run connectors: a snapshot, then live changes, into Kafka
    Run(Files),

    /// Show a running worker's connectors and tables: state, staleness, rate, snapshots and errors
    Status(crate::status::Options),

    /// Print a connector's records as lines of JSON, without Kafka; nothing is stored
    Tail {
        #[command(flatten)]
        files: Files,

        /// full (a snapshot, then changes), tail (new changes only), head (the oldest change kept), the commit LSN to begin after, or a time with its zone [default: as for a first start]
        #[arg(long, value_name = "POSITION")]
        from: Option<StartPosition>,

        /// End when there are no more changes
        #[arg(long)]
        until_idle: bool,
    },

    /// Say for each key whether it is honoured, without effect or refused; needs no connection
    Validate {
        #[command(flatten)]
        files: Files,

        /// Take the files as all that `run` gets, and refuse whatever it would
        #[arg(long, env = "DB2STREAM_VALIDATE_FOR_RUN")]
        for_run: bool,
    },

    /// Check Db2, Kafka and the registry for what would stop a connector; writes nothing
    Doctor(crate::doctor::Options),

    /// Print the SQL that makes a connector's tables ready for capture; runs none of it
    SetupSql(crate::setup_sql::Options),

    /// Try the connector on this Db2 with scratch tables, and report how its Capture behaves
    Selftest(crate::selftest::Options),

    /// Compare each topic, applied by key, with its table
    Verify(crate::verify::Options),

    /// Show or change where a connector continues; stop it before changing
    #[command(subcommand)]
    Offsets(crate::offsets::OffsetsCommand),

    /// Show each table's state, or start a snapshot or a repair of some
    #[command(subcommand)]
    Tables(crate::tables::TablesCommand),

    /// List gaps, have them repaired, or accept them
    #[command(subcommand)]
    Gaps(crate::tables::GapsCommand),

    /// Manage IBM's Db2 driver
    #[command(subcommand)]
    Driver(DriverCommand),

    /// Print a completion script for a shell
    Completions { shell: Shell },
}

#[derive(Subcommand)]
pub enum DriverCommand {
    /// Unpack the driver from IBM's ibm_db 3.3.0 wheel into a per-user folder
    Install {
        /// A wheel that is already downloaded [default: fetch it as pip would]
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
}
