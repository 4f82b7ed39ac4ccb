//! The SQL files of `--setup` and `--repeat`, which give a demo its tables and its changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::engine::{Database, Session};

const PAUSE: Duration = Duration::from_secs(1);

pub struct Script {
    path: PathBuf,
    text: String,
}

impl Script {
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = std::fs::read_to_string(path)
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        let path = path.into();
        Ok(Self { path, text })
    }

    /// Runs the file as one transaction. A statement ends with a semicolon at the end of a line.
    pub fn run(&self, database: &Arc<Database>) -> Result<(), String> {
        let path = self.path.display();
        let mut session = Session::new(database, 0);
        let text = format!("{}\n", self.text.replace("\r\n", "\n").trim_end());
        for (index, sql) in text.split_terminator(";\n").enumerate() {
            (session.prepare(sql))
                .and_then(|mut plan| session.execute(&mut plan, vec![Vec::new()]))
                .map_err(|cause| format!("statement {} of {path}: {cause}", index + 1))?;
        }
        session.commit().map_err(|cause| format!("{path}: {cause}"))
    }

    pub fn repeat(&self, database: &Arc<Database>) -> ! {
        loop {
            std::thread::sleep(PAUSE);
            // A client may hold a lock, so the next round can succeed.
            if let Err(cause) = self.run(database) {
                eprintln!("db2-sim: {cause}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Client, database};

    #[test]
    fn a_file_is_one_transaction_and_an_error_names_its_statement() {
        let database = database();
        let run = |text: &str| {
            let (path, text) = ("a.sql".into(), text.into());
            Script { path, text }.run(&database)
        };
        run("-- a; b\nCREATE TABLE T (A VARCHAR(9));\r\nINSERT INTO T VALUES ('x;y');").unwrap();
        let refusal = run("DELETE FROM T;\nDELETE FROM MISSING;\n").unwrap_err();
        assert!(refusal.starts_with("statement 2 of a.sql: "), "{refusal}");
        assert_eq!(Client::new(&database).run("SELECT A FROM T"), "x;y");
    }
}
