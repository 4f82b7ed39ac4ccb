//! `db2stream selftest`.

use std::io::IsTerminal;
use std::time::Duration;

use clap::{Args, value_parser};
use db2stream_model::Shutdown;
use db2stream_selftest::{Plan, Scratch};

use crate::files::{Files, load_for_db2};
use crate::logging::say;
use crate::outcome::{Failure, Outcome, print, succeed_if};
use crate::signals::clean_up_on_signal;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub files: Files,

    /// The schema for the scratch tables, which no connector should include
    #[arg(long, value_name = "SCRATCH")]
    schema: Scratch,

    /// Do not ask before creating them
    #[arg(long)]
    yes: bool,

    /// Print the report as one JSON document
    #[arg(long)]
    json: bool,

    /// The longest wait for Capture, or for a DBA's reinit
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,

    /// At the end, watch this long how Capture prunes, restarts and takes an error, if it does
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    watch: Option<u32>,

    /// Only remove what an earlier run has left
    #[arg(long, conflicts_with = "watch")]
    clean: bool,
}

pub fn execute(options: &Options) -> Outcome {
    let settings = load_for_db2(&options.files)?;
    let seconds = |count: u32| Duration::from_secs(count.into());
    let wanted = db2stream_selftest::Options {
        scratch: options.schema.clone(),
        timeout: seconds(options.timeout),
        watch: options.watch.map(seconds),
        only_cleans: options.clean,
        say,
    };
    let plan = Plan::make(&settings, &wanted)?;
    // Until there is something to clean up, a signal ends the process at once.
    let mut shutdown = Shutdown::default();
    if !plan.is_empty() {
        say(&plan.to_string());
        if !options.yes {
            ask()?;
        }
        shutdown = clean_up_on_signal()?;
    }
    let report = plan.run(&shutdown);
    match options.json {
        true => print(format_args!("{:#}", report.to_json()))?,
        false => print(&report)?,
    }
    succeed_if(report.passed())
}

fn ask() -> Outcome {
    if !std::io::stdin().is_terminal() {
        return Err(Failure::Usage(
            "Nothing was done, since there is no terminal to ask at. Add --yes to agree to the above.".into(),
        ));
    }
    say("Go ahead? [y/N]");
    let answer = std::io::stdin().lines().next().and_then(Result::ok);
    if matches!(
        answer.unwrap_or_default().trim().to_lowercase().as_str(),
        "y" | "yes"
    ) {
        return Ok(());
    }
    say("Nothing was done.");
    Err(Failure::Reported)
}
