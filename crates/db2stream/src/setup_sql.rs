//! `db2stream setup-sql`.

use clap::Args;

use crate::files::{Files, load_for_db2};
use crate::outcome::{Outcome, print, succeed_if};
use crate::signals::shutdown_on_signal;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub files: Files,

    /// The user to grant privileges to [default: database.user, whose login reads the catalog]
    #[arg(long, value_name = "USER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    grantee: Option<String>,
}

pub fn execute(options: &Options) -> Outcome {
    // A DBA may have the connector's file and nothing of Kafka.
    let settings = load_for_db2(&options.files)?;
    let script = db2stream_doctor::setup_script(
        &settings,
        options.grantee.as_deref(),
        &shutdown_on_signal()?,
    )?;
    print(&script.text)?;
    for omission in &script.omissions {
        tracing::error!("The script leaves a table out: {omission}");
    }
    succeed_if(script.omissions.is_empty())
}
