//! Runs the commands of a page of the manual, so that the page cannot drift from the product.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::{Process, program};

/// A page's fenced blocks, and an empty folder in which to run them.
///
/// A block is named by any text that no other block of its language has.
pub struct Guide {
    page: String,
    blocks: Vec<Block>,
    replacements: Vec<(String, String)>,
    variables: BTreeMap<String, String>,
    folder: TempDir,
}

struct Block {
    language: String,
    text: String,
    is_used: bool,
}

impl Guide {
    /// `page` is a path from the repository's root.
    pub fn open(page: &str) -> Result<Self> {
        let text = fs::read_to_string(in_repository(page)).context(page.to_owned())?;
        Ok(Self {
            page: page.into(),
            blocks: blocks_of(&text),
            replacements: Vec::new(),
            variables: BTreeMap::new(),
            folder: TempDir::new()?,
        })
    }

    /// Puts a value of the test, such as an address, for the page's in every block and file.
    pub fn replace(&mut self, example: &str, actual: impl ToString) -> &mut Self {
        self.replacements.push((example.into(), actual.to_string()));
        self
    }

    /// Sets an environment variable for all commands. An `export` lasts only to its block's end.
    pub fn env(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.variables.insert(name.into(), value.to_string());
        self
    }

    /// A path in the folder where the commands run.
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// The text of a block, after the replacements.
    pub fn block(&mut self, language: &str, with: &str) -> Result<String> {
        let blocks = self.blocks.iter_mut();
        let mut found = blocks.filter(|it| it.language == language && it.text.contains(with));
        let (Some(block), None) = (found.next(), found.next()) else {
            bail!("{} must have one {language} block with {with:?}", self.page);
        };
        block.is_used = true;
        let text = block.text.clone();
        Ok(self.adapt(text))
    }

    /// Saves a block under a name, as the page tells its reader to.
    pub fn save(&mut self, language: &str, with: &str, file: &str) -> Result<()> {
        let text = self.block(language, with)?;
        self.write(file, &text)
    }

    /// Copies a file of the repository to the same path in the folder, after the replacements.
    pub fn copy(&self, file: &str) -> Result<()> {
        let text = fs::read_to_string(in_repository(file)).context(file.to_owned())?;
        self.write(file, &self.adapt(text))
    }

    /// Writes a file that the page expects its reader to have.
    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = self.path(file);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(fs::write(path, text)?)
    }

    /// Runs an `sh` block to its end. Each of its commands must succeed.
    pub fn run(&mut self, with: &str) -> Result<Process> {
        self.run_expecting(with, 0)
    }

    /// Runs an `sh` block to its first command that fails, and expects this exit code.
    pub fn run_expecting(&mut self, with: &str, code: i32) -> Result<Process> {
        let script = self.block("sh", with)?;
        let mut process = Process::spawn(&mut self.shell(&script)?)?;
        let ended = process.expect_exit(code);
        ended.with_context(|| format!("{script}printed:\n{}", process.output()))?;
        Ok(process)
    }

    /// Starts an `sh` block whose last command keeps running. Signals reach that command.
    pub fn spawn(&mut self, with: &str) -> Result<Process> {
        let script = self.block("sh", with)?.replace("\\\n", " ");
        let script = script.trim_end();
        let (first, last) = script.rsplit_once('\n').unwrap_or(("", script));
        Process::spawn(&mut self.shell(&format!("{first}\nexec env {last}"))?)
    }

    /// Bash in the folder, with this build's binaries and the folder's `bin` first on its path.
    pub fn shell(&self, script: &str) -> Result<Command> {
        let binary = PathBuf::from(program("db2stream")?.get_program());
        let first = [self.path("bin"), binary.with_file_name("")];
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path: OsString =
            env::join_paths(first.into_iter().chain(env::split_paths(&inherited)))?;
        let mut command = Command::new("bash");
        command
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(self.folder.path())
            .env("PATH", path)
            .envs(&self.variables);
        Ok(command)
    }

    /// Fails if an `sh` block has not been run, but for the named ones, which no test can run.
    pub fn expect_all_run_except(&mut self, others: &[&str]) -> Result<()> {
        for with in others {
            self.block("sh", with)?;
        }
        let left = self.blocks.iter();
        let left = left.filter(|block| block.language == "sh" && !block.is_used);
        let left: Vec<_> = left.map(|block| &block.text).collect();
        ensure!(left.is_empty(), "no test runs {left:#?} of {}", self.page);
        Ok(())
    }

    fn adapt(&self, text: String) -> String {
        let replacements = self.replacements.iter();
        replacements.fold(text, |text, (example, actual)| {
            text.replace(example, actual)
        })
    }
}

/// The full path of a file of the repository.
pub fn in_repository(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(file)
}

fn blocks_of(page: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut lines = page.lines();
    while let Some(line) = lines.next() {
        // A block in a list item is indented as a whole.
        let Some((indent, language)) = line.split_once("```") else {
            continue;
        };
        let body = lines.by_ref().take_while(|line| line.trim() != "```");
        let body = body.flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]);
        blocks.push(Block {
            language: language.into(),
            text: body.collect(),
            is_used: false,
        });
    }
    blocks
}
