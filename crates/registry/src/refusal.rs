//! The errors for answers that a retry would meet again.

use db2stream_model::{Code, Error};

use crate::http::Answer;

const SUBJECT_NOT_FOUND: u64 = 40401;
const VERSION_NOT_FOUND: u64 = 40402;
pub(crate) const SCHEMA_NOT_FOUND: u64 = 40403;
const NOT_PERMITTED: u64 = 42205;

const MAX_CHANGES: usize = 10;
const REGISTER_IT: &str =
    "Register the schema under that subject, or set the converter's auto.register.schemas=true.";

/// Whether a registry says that it has no such subject, version or schema.
pub(crate) fn is_not_found(answer: &Answer) -> bool {
    let codes = [SUBJECT_NOT_FOUND, VERSION_NOT_FOUND, SCHEMA_NOT_FOUND];
    answer.status == 404
        && answer
            .error_code()
            .is_some_and(|code| codes.contains(&code))
}

pub(crate) fn of(subject: &str, answer: &Answer) -> Error {
    let error = |what: &str, remedy: &str| {
        let (url, summary) = (&answer.url, answer.summary());
        let cause =
            format!("for subject {subject}, the schema registry at {url} {what} ({summary})");
        Error::permanent(cause, remedy)
    };
    match (answer.status, answer.error_code()) {
        (401, _) => error(
            "refuses the login",
            "Check the converter's basic.auth.user.info or bearer.auth.token.").with_code(Code::LoginRefused),
        (403, _) => error(
            "denies access",
            "Give this user read and write access to the subject.",
        ),
        _ if is_not_found(answer) => error( "lacks the schema", REGISTER_IT),
        (422, Some(NOT_PERMITTED)) => error(
            "takes no new schema",
            "Set the subject's mode to READWRITE, or register the schema yourself and set the converter's auto.register.schemas=false.",
        ),
        (413 | 422, _) => error(
            "refuses the schema",
            "If a name is not valid in Avro, set schema.name.adjustment.mode and field.name.adjustment.mode to avro.",
        ),
        _ => error("gives no answer of the Schema Registry API",
            "Check the converter's schema.registry.url: its scheme, port and path (Apicurio's ends in /apis/ccompat/v7).").widen_to_connector(),
}
}

pub(crate) fn incompatible(subject: &str, answer: Option<&Answer>, changes: &[String]) -> Error {
    let said = answer.map(|answer| format!(" ({})", answer.summary()));
    Error::permanent(
        format!(
            "the new schema is incompatible with subject {subject}{}{}",
            list(changes),
            said.unwrap_or_default()
        ),
        "Make the change compatible (a new column needs a default or must allow NULL), leave the \
         column out with column.exclude.list, or lower the subject's compatibility level.",
    )
}

pub(crate) fn not_registered(subject: &str, changes: &[String]) -> Error {
    Error::permanent(
        format!(
            "subject {subject} has no version with this schema{}",
            list(changes)
        ),
        REGISTER_IT,
    )
}

fn list(changes: &[String]) -> String {
    let (shown, rest) = changes.split_at(changes.len().min(MAX_CHANGES));
    match (shown.join(", "), rest.len()) {
        (none, _) if none.is_empty() => none,
        (shown, 0) => format!(": against the latest version, {shown}"),
        (shown, more) => format!(": against the latest version, {shown}, and {more} more"),
    }
}
