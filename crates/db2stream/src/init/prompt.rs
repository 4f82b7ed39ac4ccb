//! Questions at the terminal. They go to standard error, like all that is not data.

use std::io::{IsTerminal, Write, stderr, stdin};

use console::Term;

use crate::outcome::{Failure, Outcome};

pub struct Prompt {
    is_open: bool,
}

impl Prompt {
    pub fn open() -> Self {
        Self {
            is_open: stdin().is_terminal() && stderr().is_terminal(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn or_ask(
        &self,
        given: Option<&str>,
        question: &str,
        default: Option<&str>,
    ) -> Outcome<String> {
        given.map_or_else(|| self.ask(question, default), |it| Ok(it.trim().into()))
    }

    /// Asks until there is an answer or a default.
    pub fn ask(&self, question: &str, default: Option<&str>) -> Outcome<String> {
        let hint = default.map(|it| format!(" [{it}]")).unwrap_or_default();
        loop {
            write!(stderr(), "{question}{hint}: ").map_err(|_| ended())?;
            let line = stdin().lines().next().and_then(Result::ok);
            let line = line.ok_or_else(ended)?;
            if let Some(answer) = Some(line.trim()).filter(|it| !it.is_empty()).or(default) {
                return Ok(answer.into());
            }
        }
    }

    pub fn password(&self) -> Outcome<String> {
        write!(stderr(), "Password (not shown, and not stored): ").map_err(|_| ended())?;
        let password = Term::stderr().read_secure_line().ok();
        password.filter(|it| !it.is_empty()).ok_or_else(ended)
    }
}

fn ended() -> Failure {
    Failure::Usage("\nThere was no answer, so nothing was written.".into())
}
