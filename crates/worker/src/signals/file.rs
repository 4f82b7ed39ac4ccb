//! The signal file: one signal a line, emptied once they are recorded.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

const MOST_BYTES: u64 = 1 << 20;

pub(super) struct SignalFile {
    pub path: PathBuf,
    /// The start of the file that has been handed out.
    taken: Vec<u8>,
    /// A last line that is not JSON, and may still be being written.
    unfinished: Vec<u8>,
    last_warning: Option<String>,
}

impl SignalFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            taken: Vec::new(),
            unfinished: Vec::new(),
            last_warning: None,
        }
    }

    /// The lines that are new since the last call.
    pub(super) fn take(&mut self) -> Vec<Vec<u8>> {
        let mut content = match self.read() {
            Ok(content) => content,
            Err(error) => {
                self.warn(format!("cannot be read: {error}. Check signal.file."));
                return Vec::new();
            }
        };
        if !content.starts_with(&self.taken) {
            self.taken.clear();
        }
        let mut new = content.split_off(self.taken.len());
        let last_line = new.iter().rposition(|&byte| byte == b'\n');
        let last_line = last_line.map_or(0, |at| at + 1);
        let is_whole = serde_json::from_slice::<serde_json::Value>(&new[last_line..]).is_ok();
        self.unfinished = if is_whole || new[last_line..] == self.unfinished {
            Vec::new()
        } else {
            new.split_off(last_line)
        };
        self.taken.extend(&new);
        let lines = new.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        lines
            .filter(|line| !line.is_empty())
            .map(<[u8]>::to_vec)
            .collect()
    }

    /// Empties the file, unless it has gained a line that is still to be taken.
    pub(super) fn clear(&mut self) {
        if self.taken.is_empty() || self.read().ok().as_ref() != Some(&self.taken) {
            return;
        }
        let file = File::options().write(true).truncate(true).open(&self.path);
        match file {
            Ok(_) => self.taken.clear(),
            Err(error) => self.warn(format!(
                "cannot be emptied: {error}. Empty it, or its signals are acted on again at the next start."
            )),
        }
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            // Opening a pipe would block.
            Ok(metadata) if !metadata.is_file() => {
                return Err(io::Error::other("it is not a plain file"));
            }
            _ => {}
        }
        let mut content = Vec::new();
        let mut file = File::open(&self.path)?.take(MOST_BYTES + 1);
        if file.read_to_end(&mut content)? as u64 > MOST_BYTES {
            return Err(io::Error::other("it is larger than 1 MiB"));
        }
        Ok(content)
    }

    fn warn(&mut self, warning: String) {
        if self.last_warning.as_ref() != Some(&warning) {
            tracing::warn!("The signal file {} {warning}", self.path.display());
            self.last_warning = Some(warning);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_written_at_any_moment_are_taken_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("signals");
        let mut file = SignalFile::new(path.clone());
        assert!(file.take().is_empty());

        fs::write(&path, "{}\r\n\n[1").unwrap();
        assert_eq!(file.take(), [b"{}"]);
        file.clear();
        fs::write(&path, "{}\r\n\n[1]").unwrap();
        assert_eq!(file.take(), [b"[1]"]);

        fs::write(&path, "[2]\n").unwrap();
        file.clear();
        assert_eq!(file.take(), [b"[2]"]);
        file.clear();
        assert_eq!(fs::read(&path).unwrap(), b"");

        fs::write(&path, "oops").unwrap();
        assert!(file.take().is_empty());
        assert_eq!(file.take(), [b"oops"]);
    }
}
