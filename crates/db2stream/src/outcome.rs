//! How a command ends, and how it prints.

use std::fmt::Display;
use std::io::Write;

use db2stream_config::Problems;
use db2stream_model::Error;

pub enum Failure {
    Error(Error),
    /// A failure at run time that is in the log already.
    Reported,
    /// An error in the command line or the configuration.
    Usage(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<Problems> for Failure {
    fn from(problems: Problems) -> Self {
        Self::Usage(problems.to_string())
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

/// The end of a command that has already said what is wrong, if anything is.
pub fn succeed_if(has_passed: bool) -> Outcome {
    has_passed.then_some(()).ok_or(Failure::Reported)
}

pub fn print(text: impl Display) -> Outcome {
    match writeln!(std::io::stdout(), "{}", text.to_string().trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::permanent(
            format!("cannot write to standard output: {error}"),
            "Send it somewhere with room.",
        )
        .into()),
        _ => Ok(()),
    }
}
