//! The one table that says what a Db2 error means: its code, and what an operator can do.

use db2stream_model::Code::{
    self, Db2Busy, Failed, LoginRefused, NotFound, NotGranted, Unavailable,
};
use db2stream_model::{Error, Shutdown};

use crate::cli::Diagnostic;

const UNREACHABLE: &str =
    "Check that Db2 is running and that database.hostname and database.port reach it.";
const CONTENTION: &str =
    "Nothing needs doing unless it recurs; then ask the DBA what holds the locks or the resource.";

/// By SQLCODE, because the driver's SQLSTATE can differ from Db2's.
fn meaning(code: i32) -> Option<(Code, &'static str)> {
    Some(match code {
        -30081 | -30080 | -30108 | -20542 | -1224 | -1032 | -1336 | -1024 | -900 => {
            (Unavailable, UNREACHABLE)
        }
        -1035 | -1040 | -1226 | -1776 | -20157 => (
            Unavailable,
            "Db2 is not taking connections: it is full, quiesced or a standby. Ask the DBA if this lasts.",
        ),
        -911 | -913 | -904 | -912 | -1229 | -1218 | -954 | -973 | -1225 => (Db2Busy, CONTENTION),
        -952 => (
            Db2Busy,
            "If the query needs longer, raise database.query.timeout.ms.",
        ),
        -668 | -290 => (
            Db2Busy,
            "The table is being loaded, or waits for a REORG or a backup. Ask the DBA to finish that.",
        ),
        -964 => (
            Db2Busy,
            "Db2's transaction log is full. Ask the DBA to make room.",
        ),
        -30082 | -1403 => (LoginRefused, "Check database.user and database.password."),
        -30061 | -1013 | -1001 => (Failed, "Check database.dbname."),
        -1598 | -8002 => (
            Failed,
            "This server needs a Db2 Connect licence. Put it in the driver's license folder.",
        ),
        -20576 => (
            LoginRefused,
            "The server's certificate does not name this host. Set database.hostname to a name that it lists, \
             or database.sslClientHostnameValidation to OFF.",
        ),
        -551 | -552 | -1060 => (
            NotGranted,
            "Ask the DBA to grant database.user this privilege.",
        ),
        -204 | -206 => (
            NotFound,
            "Check that the table or column exists, that cdc.control.schema is Capture's schema, and that db2.platform is right.",
        ),
        -805 => (
            Failed,
            "Ask the DBA to bind the CLI packages (db2cli.lst) to this database.",
        ),
        _ => return None,
    })
}

/// TLS failures share -30081 with lost sockets. These GSKit reasons are about the certificate.
fn is_certificate_refusal(error: &Diagnostic) -> bool {
    error.code == -30081
        && error.message.contains("sqlccSSLSocketSetup")
        && ["\"414\"", "\"401\"", "\"8\""]
            .iter()
            .any(|reason| error.message.contains(reason))
}

pub(crate) fn diagnose(error: &Diagnostic, shutdown: &Shutdown) -> Error {
    if shutdown.is_requested() {
        return Error::interrupted();
    }
    let (code, remedy) = match meaning(error.code) {
        _ if is_certificate_refusal(error) => (
            LoginRefused,
            "Db2's TLS certificate is not trusted. Point database.sslCertLocation or \
             database.sslTrustStoreLocation at the certificate that signed it.",
        ),
        Some(known) => known,
        // Class 08 and 40003 are lost connections, whichever layer noticed.
        None if error.state.starts_with("08") || error.state == "40003" => {
            (Unavailable, UNREACHABLE)
        }
        None if error.state.starts_with("40")
            || error.state.starts_with("57")
            || error.state == "HYT00" =>
        {
            (Db2Busy, CONTENTION)
        }
        None => (Failed, "IBM's message reference explains this code."),
    };
    Error::new(code, readable(&error.message), remedy)
}

/// One line, without the `[IBM][CLI Driver]...` tags in front.
fn readable(message: &str) -> String {
    let mut rest = message.trim_start();
    while let Some((_, after)) = rest.strip_prefix('[').and_then(|tag| tag.split_once(']')) {
        rest = after;
    }
    rest.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnosed(code: i32, state: &str, message: &str) -> Error {
        diagnose(
            &Diagnostic {
                code,
                state: state.into(),
                message: message.into(),
            },
            &Shutdown::default(),
        )
    }

    #[test]
    fn a_wrong_password_stops_although_its_state_says_lost_connection() {
        let error = diagnosed(
            -30082,
            "08001",
            "[IBM][CLI Driver] SQL30082N  Refused.\n SQLSTATE=08001\n",
        );
        assert_eq!(error.code(), LoginRefused);
        assert_eq!(
            error.to_string(),
            "SQL30082N Refused. SQLSTATE=08001. Check database.user and database.password."
        );
    }

    #[test]
    fn unlisted_codes_are_retried_only_when_their_state_blames_the_environment() {
        assert_eq!(diagnosed(-99999, "08S01", "").code(), Unavailable);
        assert_eq!(diagnosed(-1477, "57011", "").code(), Db2Busy);
        assert_eq!(diagnosed(-802, "22003", "").code(), Failed);
    }
}
