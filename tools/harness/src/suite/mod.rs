//! Runs Debezium's released integration tests against the simulator: with Debezium, which judges the
//! simulator, and with db2stream behind the shim of `scripts/suite`. See docs/internals/suite.md.

mod shard;
mod verdict;

use std::fmt;
use std::fs;
use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use self::shard::Shard;
use self::verdict::{NotApplicable, Verdict};
use crate::conformance::Failed;

const NOT_APPLICABLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../scripts/suite/not-applicable.tsv"
);

#[derive(Args)]
pub struct Options {
    /// The tests to run; all by default
    #[arg(value_name = "CLASS[.METHOD]")]
    tests: Vec<String>,
    /// Run them with this connector only
    #[arg(long)]
    side: Option<Side>,
    /// How many JVMs run side by side
    #[arg(long, default_value = "14")]
    jobs: NonZeroUsize,
    /// The folder for each test's log
    #[arg(long, default_value = "target/suite")]
    logs: PathBuf,
    /// The list of tests that cannot apply
    #[arg(long, value_name = "FILE", default_value = NOT_APPLICABLE, hide_default_value = true)]
    not_applicable: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Side {
    Debezium,
    Db2stream,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Debezium => "debezium",
            Self::Db2stream => "db2stream",
        })
    }
}

fn class_of(test: &str) -> &str {
    test.split_once('.').map_or(test, |(class, _)| class)
}

fn is_named(test: &str, name: &str) -> bool {
    test == name || class_of(test) == name
}

pub fn run(options: &Options) -> Result<()> {
    let mut tests = shard::all_tests()?;
    let list = fs::read_to_string(&options.not_applicable)
        .map_err(anyhow::Error::from)
        .and_then(|text| NotApplicable::parse(&text, &tests))
        .with_context(|| format!("cannot read {}", options.not_applicable.display()))?;
    for name in &options.tests {
        let exists = tests.iter().any(|test| is_named(test, name));
        ensure!(exists, "the suite has no class or test named {name}");
    }
    if !options.tests.is_empty() {
        tests.retain(|test| options.tests.iter().any(|name| is_named(test, name)));
    }
    let mut sides = Side::value_variants().to_vec();
    sides.retain(|side| options.side.is_none_or(|chosen| chosen == *side));
    let shards = Shard::plan(&tests, &sides, &std::path::absolute(&options.logs)?);
    ensure!(!shards.is_empty(), "none of these tests starts a connector");

    let verdicts = run_shards(&shards, options.jobs.get(), &list)?;
    let count = |sides: &[Side], wanted| {
        let counts = |(side, verdict): &&_| sides.contains(side) && *verdict == wanted;
        verdicts.iter().filter(counts).count()
    };
    for &side in &sides {
        writeln!(
            stdout(),
            "{side}: {} passed, {} not applicable, {} skipped by the suite itself, {} failed",
            count(&[side], Verdict::Passed),
            count(&[side], Verdict::NotApplicable),
            count(&[side], Verdict::Skipped),
            count(&[side], Verdict::Failed)
        )?;
    }
    let failed = count(&sides, Verdict::Failed);
    let passed = count(&sides, Verdict::Passed);
    writeln!(stdout(), "{passed} passed, {failed} failed")?;
    ensure!(failed == 0, Failed);
    Ok(())
}

/// Prints each test's verdict as it comes.
fn run_shards(shards: &[Shard], jobs: usize, list: &NotApplicable) -> Result<Vec<(Side, Verdict)>> {
    let waiting = Mutex::new(shards.iter());
    let next = || {
        waiting
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .next()
    };
    let (sender, reports) = mpsc::channel();
    thread::scope(|scope| {
        for sender in vec![sender; jobs] {
            scope.spawn(move || {
                while let Some(shard) = next() {
                    shard.run(|report| drop(sender.send((shard, report))));
                }
            });
        }
        let mut verdicts = Vec::new();
        for (shard, report) in reports {
            let (side, name, seconds) = (shard.side, &report.name, report.seconds);
            let (verdict, why) = list.judge(side, &report);
            let mut line = format!("{:7} {side:9} {name} ({seconds} s)", verdict.word());
            if verdict == Verdict::Failed {
                let log = shard.logs.join(format!("{name}.log"));
                line += &format!("\n{why}\nSee {}", log.display()).replace('\n', "\n        ");
            } else if !why.is_empty() {
                line += &format!(": {why}");
            }
            writeln!(stdout(), "{line}")?;
            verdicts.push((side, verdict));
        }
        Ok(verdicts)
    })
}
