//! Tells a first start from a takeover whose offsets file is elsewhere. Starting afresh after Debezium
//! would miss the changes since its offset, or with a snapshot still their deletes.

use std::path::Path;

use db2stream_config::transforms::TransformKind;
use db2stream_config::{ConnectorSettings, HistorySettings};
use db2stream_model::{Error, Result, Shutdown};

use super::{FILE_KEY, earlier_records};

/// For a connector that has an offset neither in the topic nor in `file`.
pub(super) fn check(settings: &ConnectorSettings, file: &Path, shutdown: &Shutdown) -> Result<()> {
    if settings.controls.start.is_some() {
        return Ok(());
    }
    let (name, prefix) = (&settings.name, &settings.format.topics.prefix);
    let is_missing = !file.exists();
    let lack = match is_missing {
        true => "is missing".to_owned(),
        false => format!("has no offset of connector {name} with topic.prefix {prefix}"),
    };
    let file = file.display();
    let sign = sign_of_earlier_run(settings, shutdown)?;
    let Some(doubt) = sign.or_else(|| unknown_topics(settings).filter(|_| is_missing)) else {
        tracing::info!("This is a first start: {file} {lack}, and no topic shows an earlier run.");
        return Ok(());
    };
    Err(Error::permanent(
        format!(
            "the offsets file {file} {lack}, and {doubt}, so starting afresh could lose changes"
        ),
        format!(
            "To continue from Debezium, correct the file's path or volume and the connector's name, and run `db2stream offsets import`. To start afresh, remove {FILE_KEY}, or run `db2stream offsets set --to full`."
        ),
    ))
}

fn sign_of_earlier_run(
    settings: &ConnectorSettings,
    shutdown: &Shutdown,
) -> Result<Option<String>> {
    let mut topics = match &settings.history {
        Some(HistorySettings::File(path)) if path.metadata().is_ok_and(|it| it.len() > 0) => {
            return Ok(Some(format!("{} has a schema history", path.display())));
        }
        Some(HistorySettings::Kafka {
            topic,
            client,
            oauth,
            ..
        }) => earlier_records::written(client, oauth.as_deref(), |it| it == topic, shutdown)?,
        _ => Vec::new(),
    };
    if topics.is_empty() {
        topics = earlier_records::own_topics(settings, shutdown)?;
    }
    Ok((topics.first()).map(|topic| format!("topic {topic} has been written to")))
}

/// Why an earlier run may have left no sign. Any run writes to a schema history in Kafka.
fn unknown_topics(settings: &ConnectorSettings) -> Option<String> {
    if matches!(settings.history, Some(HistorySettings::Kafka { .. })) {
        return None;
    }
    let mut transforms = settings.format.transforms.iter();
    let router = &transforms.find(|it| may_route(&it.kind))?.name;
    Some(format!(
        "transform {router} may have sent earlier records to any topic"
    ))
}

fn may_route(transform: &TransformKind) -> bool {
    use TransformKind::*;
    match transform {
        Unwrap(unwrap) => unwrap.route_by_field.is_some(),
        LogicalRouter(_) | RegexRouter(_) | EventRouter(_) | TimestampRouter(_) | TopicCase(_)
        | Scripted(_) | OwnScript(_) => true,
        _ => false,
    }
}
