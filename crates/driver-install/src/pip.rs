//! Has the user's pip download the wheel, so that all of their pip settings apply.

use std::path::Path;
use std::process::{Command, Stdio};

use db2stream_model::{Error, Result};

use crate::release::{VERSION, offline_remedy};

const COMMANDS: [&[&str]; 3] = [&["python3", "-m", "pip"], &["pip3"], &["pip"]];
const ERROR_LINES: usize = 3;

/// The command that runs pip, if there is one.
pub(crate) fn find() -> Option<Command> {
    let command = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stdin(Stdio::null());
        command
    };
    let works = |words: &&[&str]| {
        command(words)
            .arg("--version")
            .output()
            .is_ok_and(|output| output.status.success())
    };
    COMMANDS.into_iter().find(works).map(command)
}

/// Wheels only, so that nothing downloaded is run.
pub(crate) fn download(mut pip: Command, folder: &Path) -> Result<()> {
    let output = pip
        .args([
            "download",
            "--quiet",
            "--no-input",
            "--disable-pip-version-check",
        ])
        .args([
            "--no-deps",
            "--only-binary=:all:",
            "--platform=manylinux_2_34_x86_64",
        ])
        .args([
            "--python-version=3.11",
            "--implementation=cp",
            "--abi=cp311",
            "--dest",
        ])
        .arg(folder)
        .arg(format!("ibm_db=={VERSION}"))
        .output();
    let reason = match output {
        Ok(output) if output.status.success() => return Ok(()),
        // pip hides the credentials in what it prints.
        Ok(output) => {
            let text = String::from_utf8_lossy(&output.stderr);
            let lines: Vec<_> = text
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .collect();
            let last = &lines[lines.len().saturating_sub(ERROR_LINES)..];
            format!("{} ({})", last.join(" "), output.status)
        }
        Err(error) => error.to_string(),
    };
    Err(Error::transient(
        format!("pip could not download ibm_db {VERSION}: {reason}"),
        format!(
            "Check pip's index settings (`pip config list`, PIP_INDEX_URL), or {}.",
            offline_remedy()
        ),
    ))
}
