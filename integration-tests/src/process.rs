use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::wait_for;

/// A command for a binary of this workspace, built with the same profile as the caller.
pub fn program(name: &str) -> Result<Command> {
    let own = std::env::current_exe()?;
    // Tests run from `deps`, one folder further down.
    let path = own
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .with_context(|| format!("{name} is not built; run `cargo build --workspace`"))?;
    Ok(Command::new(path))
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = (command.output()).with_context(|| format!("cannot start {command:?}"))?;
    let text = String::from_utf8(output.stdout)?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{command:?} ended with {}:\n{text}{log}",
        output.status
    );
    Ok(text)
}

/// A child process whose output is captured. Dropping it kills the process.
pub struct Process {
    name: String,
    child: Child,
    output: NamedTempFile,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let path = Path::new(command.get_program());
        let name = path.file_name().unwrap_or_default().display().to_string();
        let (output, log) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let child = command
            .stdin(Stdio::null())
            .stdout(output.reopen()?)
            .stderr(log.reopen()?)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Self {
            name,
            child,
            output,
            log,
        })
    }

    /// Standard output so far.
    pub fn output(&self) -> String {
        text_of(&self.output)
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        text_of(&self.log)
    }

    /// The lines logged so far at the levels WARN and ERROR.
    pub fn complaints(&self) -> Vec<String> {
        let is_complaint = |line: &&str| {
            let mut start = line.split_whitespace().take(2);
            start.any(|word| word == "WARN" || word == "ERROR")
        };
        let log = self.log();
        log.lines().filter(is_complaint).map(Into::into).collect()
    }

    /// Like [`wait_for`], but fails at once if the process ends, and shows its log on failure.
    pub fn wait_for<T>(
        &mut self,
        what: &str,
        mut ask: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        wait_for(what, || {
            let ended = self.child.try_wait()?;
            match (ask(self)?, ended) {
                (None, Some(status)) => {
                    bail!("the process ended ({status}) during the wait for {what}")
                }
                (answer, _) => Ok(answer),
            }
        })
        .map_err(|error| anyhow!("{error:#}; {}", self.describe()))
    }

    /// Waits for a log line that contains `text`, and returns the line.
    pub fn wait_for_log(&mut self, text: &str) -> Result<String> {
        self.wait_for(&format!("{text:?} in the log"), |process| {
            let log = process.log();
            let mut whole_lines = log.split_inclusive('\n').filter(|l| l.ends_with('\n'));
            Ok(whole_lines.find(|l| l.contains(text)).map(str::to_owned))
        })
    }

    /// Waits for the process to end by itself with this exit code.
    pub fn expect_exit(&mut self, code: i32) -> Result<()> {
        let status = wait_for("its end", || self.ended())
            .map_err(|error| anyhow!("{error:#}; {}", self.describe()))?;
        ensure!(
            status.code() == Some(code) && !self.log().contains("panicked"),
            "expected exit code {code} and no panic, got {status}; {}",
            self.describe()
        );
        Ok(())
    }

    /// How the process ended, if it has.
    pub fn ended(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Sends SIGTERM and expects an orderly end.
    pub fn terminate(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        self.expect_exit(0)
    }

    /// Sends SIGKILL. A process that has already ended is an error.
    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.child.wait()?;
        Ok(())
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if let Some(status) = self.ended()? {
            bail!("ended by itself ({status}); {}", self.describe());
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.id())
    }

    /// The name and the end of the log, for a failure's message.
    pub fn describe(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let end = &lines[lines.len().saturating_sub(40)..];
        format!("{} logged:\n{}", self.name, end.join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.describe());
        }
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

/// What a running process has used so far, by the kernel's account.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time of all threads.
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        // The name may hold spaces. After it, utime and stime are the 12th and 13th fields.
        let (_, after_name) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
        let times = after_name.split_whitespace().skip(11).take(2);
        let ticks = times.map(str::parse::<u64>).sum::<Result<u64, _>>()?;

        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))
            .context("no VmHWM in /proc/PID/status")?;
        Ok(Self {
            cpu_seconds: ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
            peak_rss_bytes: peak.trim().parse::<u64>()? * 1024,
        })
    }
}
