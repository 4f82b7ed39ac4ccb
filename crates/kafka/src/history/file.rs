use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use db2stream_model::{Error, Result};
use serde_json::Value;

/// One document a line, as Debezium's `FileSchemaHistory` writes them.
pub(super) struct HistoryFile(PathBuf);

impl HistoryFile {
    pub fn open(path: &Path) -> Result<Self> {
        let history = Self(path.to_owned());
        history.create().map_err(|error| history.error(&error))?;
        Ok(history)
    }

    fn create(&self) -> io::Result<()> {
        let path = std::path::absolute(&self.0)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)?;
        repair_last_line(&mut file)?;
        File::open(folder)?.sync_all()
    }

    pub fn append(&self, documents: impl Iterator<Item = Result<Value>>) -> Result<()> {
        let lines: String = documents
            .map(|document| Ok(format!("{}\n", document?)))
            .collect::<Result<_>>()?;
        self.write(&lines).map_err(|error| self.error(&error))
    }

    fn write(&self, lines: &str) -> io::Result<()> {
        let mut file = File::options().append(true).open(&self.0)?;
        let length = file.metadata()?.len();
        let written = file
            .write_all(lines.as_bytes())
            .and_then(|()| file.sync_data());
        written.or_else(|error| file.set_len(length).and(Err(error)))
    }

    pub fn is_empty(&self) -> Result<bool> {
        fs::metadata(&self.0)
            .map(|file| file.len() == 0)
            .map_err(|error| self.error(&error))
    }

    fn error(&self, error: &io::Error) -> Error {
        let cause = format!("{}: {error}", self.0.display());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::transient(cause, "Make room on that volume.")
            }
            _ => Error::permanent(
                cause,
                "Set schema.history.internal.file.filename to a file that this user may write.",
            ),
        }
    }
}

/// A crash can leave half a document, on which Debezium would fail.
fn repair_last_line(file: &mut File) -> io::Result<()> {
    let mut bytes = Vec::new();
    let length = file.metadata()?.len();
    Read::take(&*file, length).read_to_end(&mut bytes)?;
    let start = bytes
        .iter()
        .rposition(|&byte| byte == b'\n')
        .map_or(0, |at| at + 1);
    match serde_json::from_slice::<Value>(&bytes[start..]) {
        _ if start == bytes.len() => Ok(()),
        Err(error) if error.is_eof() => file.set_len(start as u64),
        _ => file.write_all(b"\n"),
    }
}

#[cfg(test)]
mod tests {
    use db2stream_config::HistorySettings;
    use db2stream_model::Shutdown;

    use super::*;
    use crate::History;

    fn open(path: &Path) -> Result<History> {
        History::open(&HistorySettings::File(path.into()), &Shutdown::default())
    }

    #[test]
    fn each_document_becomes_one_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/history.dat");
        let mut history = open(&path).unwrap();
        assert!(history.is_empty().unwrap());
        history
            .append(&["{\n\"z\": 1, \"a\": \"x\\ny\"}".into(), "{}".into()])
            .unwrap();
        assert!(!open(&path).unwrap().is_empty().unwrap());
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            "{\"z\":1,\"a\":\"x\\ny\"}\n{}\n"
        );
    }

    #[test]
    fn half_a_line_is_dropped_and_a_whole_one_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.dat");
        for (before, after) in [
            ("{}\n{\"a\":\"b", "{}\n{\"n\":1}\n"),
            ("{}", "{}\n{\"n\":1}\n"),
        ] {
            fs::write(&path, before).unwrap();
            open(&path).unwrap().append(&["{\"n\":1}".into()]).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), after);
        }
    }

    #[test]
    fn a_path_that_is_no_file_names_the_setting() {
        let folder = tempfile::tempdir().unwrap();
        let error = open(folder.path()).err().unwrap();
        assert!(error.is_permanent());
        assert!(error.remedy().contains("file.filename"), "{error}");
    }
}
