//! The transforms that run a script. They take the general path.

mod expression;
mod fields;
mod keys;
mod record;
mod values;

#[cfg(test)]
mod tests;

use db2stream_config::JavaRegex;
use db2stream_config::transforms::OwnScript;
use db2stream_model::{Code, Error, Result};
use db2stream_script::{Entry, Failure};

pub(super) use self::expression::evaluate;
use super::step::Effect;
use crate::connect::Draft;

/// The schemas of heartbeats, transaction markers, notifications and schema changes.
const NOT_OF_A_TABLE: [&str; 2] = [
    "io.debezium.connector.common.",
    "io.debezium.connector.db2.SchemaChange",
];

/// `db2stream.Script`, which gets the records of tables only.
pub(super) fn run(options: &OwnScript, draft: &mut Draft) -> Result<Effect> {
    let name = (draft.value.as_ref()).and_then(|value| value.schema.name.as_deref());
    let is_notice = name.is_some_and(|name| NOT_OF_A_TABLE.iter().any(|it| name.starts_with(it)));
    if is_notice || !concerns(options.topics.as_ref(), draft)? {
        return Ok(Effect::None);
    }
    let is_checked = draft.has_values() && !options.allows_key_collisions;
    let old_key = draft.key.clone().filter(|_| is_checked);
    let effect = match options.script.entry() {
        Entry::Field => fields::apply(options, draft)?,
        _ => record::apply(options, draft)?,
    };
    if let (Effect::Rewritten, Some(old), Some(new)) = (&effect, &old_key, &draft.key) {
        keys::refuse_collision(options, &draft.topic, old, new)?;
    }
    Ok(effect)
}

fn concerns(topics: Option<&JavaRegex>, draft: &Draft) -> Result<bool> {
    topics.map_or(Ok(true), |topics| topics.matches(&draft.topic))
}

/// Stops the connector, unless the user has asked to have such a change skipped and reported.
fn failed(failure: Failure) -> Error {
    Error::new(Code::Unwritable, failure.cause, failure.remedy)
}

fn wrong_result(cause: String, remedy: &'static str) -> Error {
    failed(Failure { cause, remedy })
}

/// The name is not quoted, since it may hold a value that a later transform hides.
fn checked_topic(topic: &str) -> Result<String> {
    crate::plan::check_topic(topic).map_err(|_| {
        wrong_result(
            "the script gives a topic name that Kafka does not allow".into(),
            "Have it give at most 249 ASCII letters, digits, dots, underscores and hyphens.",
        )
    })?;
    Ok(topic.to_owned())
}
