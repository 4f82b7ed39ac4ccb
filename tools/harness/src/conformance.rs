//! Replays a folder of scenarios and judges each.

use std::collections::HashMap;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::replay::{Layout, Replay};
use crate::scenario::Scenario;

#[derive(clap::Args)]
pub struct Options {
    /// Holds scenario folders, at any depth; compare.py is in it or above it
    folder: PathBuf,
    /// Only scenarios whose folder's name contains this text
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Leaves out the second replay, which checks each key's partition of 12
    #[arg(long)]
    skip_partitions: bool,
}

/// Some scenarios failed, which the closing line has already said.
#[derive(Debug)]
pub struct Failed;

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("some scenarios failed")
    }
}

pub fn run(options: &Options) -> Result<()> {
    let shown = options.folder.display();
    let root = fs::canonicalize(&options.folder).with_context(|| format!("cannot open {shown}"))?;
    let mut scripts = root.ancestors().map(|folder| folder.join("compare.py"));
    let compare = scripts
        .find(|script| script.is_file())
        .with_context(|| format!("no compare.py in or above {shown}"))?;
    let name_of = |folder: &Path| folder.file_name().unwrap_or_default().display().to_string();
    let mut folders = scenarios_under(&root)?;
    if !options.only.is_empty() {
        folders.retain(|folder| options.only.iter().any(|t| name_of(folder).contains(t)));
    }
    ensure!(!folders.is_empty(), "no scenario to play under {shown}");

    let mut failed = 0;
    for folder in &folders {
        match judge(folder, &compare, options) {
            Ok(()) => writeln!(stdout(), "ok      {}", name_of(folder))?,
            Err(error) => {
                failed += 1;
                let cause = format!("{error:#}").trim_end().replace('\n', "\n        ");
                writeln!(stdout(), "FAILED  {}\n        {cause}", name_of(folder))?;
            }
        }
    }
    writeln!(
        stdout(),
        "{} passed, {failed} failed",
        folders.len() - failed
    )?;
    ensure!(failed == 0, Failed);
    Ok(())
}

fn scenarios_under(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join("expected.jsonl").is_file() {
        return Ok(vec![folder.into()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(scenarios_under(&path)?);
        }
    }
    found.sort();
    Ok(found)
}

fn judge(folder: &Path, compare: &Path, options: &Options) -> Result<()> {
    let scenario = Scenario::load(folder)?;
    let replay = Replay::of(&scenario, &Layout::default())?;
    let mut actual = NamedTempFile::new()?;
    replay.write(&scenario, &mut actual)?;
    replay.outcome?;

    let verdict = Command::new("python3")
        .args([compare, folder, actual.path()])
        .output()
        .context("cannot start python3")?;
    let output = [verdict.stdout, verdict.stderr].concat();
    ensure!(
        verdict.status.success(),
        "{}",
        String::from_utf8_lossy(&output)
    );
    if options.skip_partitions {
        return Ok(());
    }
    check_partitions(&scenario).context("with 12 partitions")
}

/// Replays into topics of 12 partitions, where each key must land where Java's producer puts it.
fn check_partitions(scenario: &Scenario) -> Result<()> {
    let mut expected = HashMap::new();
    for record in scenario.recorded()? {
        if let Some(partition) = record.explicit_partition.or(record.partition_of_12) {
            expected.insert((record.topic, record.key), partition);
        }
    }
    let layout = Layout {
        topics_of_12: expected.keys().map(|(topic, _)| topic.clone()).collect(),
        // An Avro key begins with its schema's id, so the ids must be those of the recording.
        subjects: scenario.recorded_subjects()?,
    };
    let replay = Replay::of(scenario, &layout)?;
    replay.outcome?;
    if let Some(new) = replay.subjects.get(layout.subjects.len()) {
        bail!("subject {} gained version {}", new.subject, new.version);
    }

    let mut unseen = expected.clone();
    for (topic, messages) in &replay.topics {
        for message in messages {
            let key = scenario.payload_text("key", message.key.as_deref())?;
            let place = (topic.clone(), key);
            if let Some(&partition) = expected.get(&place) {
                let found = message.partition;
                ensure!(
                    found == partition,
                    "{place:?} is on {found}, not {partition}"
                );
                unseen.remove(&place);
            }
        }
    }
    match unseen.keys().next() {
        Some(place) => bail!("{place:?} is on no partition"),
        None => Ok(()),
    }
}
