//! Db2's errors. The driver builds the message from the SQLCODE and the tokens.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, SqlError>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlError {
    pub code: i32,
    pub state: String,
    pub tokens: Vec<String>,
}

pub fn error(code: i32, state: &str, tokens: &[&str]) -> SqlError {
    SqlError {
        code,
        state: state.to_owned(),
        tokens: tokens.iter().map(|&token| token.to_owned()).collect(),
    }
}

pub fn fail<T>(code: i32, state: &str, tokens: &[&str]) -> Result<T> {
    Err(error(code, state, tokens))
}

impl SqlError {
    /// A misuse of one of the simulator's own procedures. Db2 keeps 70 bytes of the text.
    pub fn raised(text: &str) -> Self {
        error(-438, "75000", &[text])
    }

    /// An internal error of the simulator or its store.
    pub fn internal(cause: impl fmt::Display) -> Self {
        eprintln!("db2-sim: internal error: {cause}");
        error(-901, "58004", &[&cause.to_string()])
    }

    pub fn cancelled() -> Self {
        error(-952, "57014", &[])
    }

    pub fn undefined(name: impl fmt::Display) -> Self {
        error(-204, "42704", &[&name.to_string()])
    }

    pub fn rolls_back(&self) -> bool {
        self.code == -911
    }

    /// The form in which an error passes from a function through SQLite, which keeps only text.
    pub fn into_sqlite(self) -> rusqlite::Error {
        rusqlite::Error::UserFunctionError(serde_json::to_string(&self).unwrap_or_default().into())
    }
}

impl From<rusqlite::Error> for SqlError {
    fn from(cause: rusqlite::Error) -> Self {
        let text = cause.to_string();
        if let Ok(ours) = serde_json::from_str(&text) {
            ours
        } else if cause.sqlite_error_code() == Some(rusqlite::ErrorCode::OperationInterrupted) {
            Self::cancelled()
        } else if text.starts_with("no such table") {
            Self::undefined("a table that was just dropped")
        } else if text.starts_with("no such column") {
            error(-206, "42703", &["a column that was just dropped"])
        } else if text == "integer overflow" {
            error(-802, "22003", &[])
        } else {
            Self::internal(text)
        }
    }
}

impl From<serde_json::Error> for SqlError {
    fn from(cause: serde_json::Error) -> Self {
        Self::internal(cause)
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "SQLCODE {}, SQLSTATE {}: {}",
            self.code,
            self.state,
            self.tokens.join(", ")
        )
    }
}

impl std::error::Error for SqlError {}
