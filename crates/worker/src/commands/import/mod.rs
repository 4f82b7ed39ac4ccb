//! An offset that Debezium left outside the connector's own key: in a standalone worker's or
//! Debezium Server's file, or under another name. A command imports it, and no start passes over it.

mod apicurio;
mod earlier_records;
mod file;
mod first_start;
mod java;

use std::path::Path;

use db2stream_config::ConnectorSettings;
use db2stream_model::{Error, Position, Result, Shutdown};
use db2stream_state::Checkpoint;
use db2stream_state::format::offset::{self, Author};

use super::offsets::put_offset;
use crate::sender::open_store;

const FILE_KEY: &str = "offset.storage.file.filename";

struct LeftOffset {
    /// Follows "the offset".
    place: String,
    json: String,
    position: Position,
}

/// Stores Debezium's offset as the connector's, and returns where that continues. Without `from`, it
/// is looked for where the settings say.
pub fn import_offset(
    settings: &ConnectorSettings,
    from: Option<&Path>,
    replaces: bool,
    shutdown: &Shutdown,
) -> Result<Position> {
    let stored_text = |settings: &ConnectorSettings| open_store(settings, shutdown)?.stored_text();
    let configured = settings.kafka.offsets.takeover_file.as_deref();
    let left = match from {
        Some(path) => in_file(path, settings)?,
        None => left_offset(settings, stored_text)?,
    };
    let Some(left) = left else {
        let (name, prefix) = (&settings.name, &settings.format.topics.prefix);
        let place = from
            .or(configured)
            .map(|path| format!(" in {}", path.display()));
        return Err(Error::permanent(
            format!(
                "there is no offset of connector {name} with topic.prefix {prefix} to import{}",
                place.unwrap_or_default()
            ),
            "Give the file with --from, and the name and topic.prefix that Debezium ran with.",
        ));
    };
    if !replaces && let Some(stored) = stored_text(settings)? {
        return Err(Error::permanent(
            format!(
                "connector {} has an offset already: {stored}",
                settings.name
            ),
            format!(
                "If Debezium has run since, add --replace to continue from {}.",
                left.position
            ),
        ));
    }
    put_offset(settings, &left.json, shutdown)?.map_err(|reason| unusable(&left.place, &reason))?;
    Ok(left.position)
}

/// Fails if a start from `stored` would pass over Debezium's offset, or may not match its records.
/// `stored_text` reads the offsets topic, and is called only where that decides.
pub fn check_takeover(
    settings: &ConnectorSettings,
    stored: Option<&Checkpoint>,
    shutdown: &Shutdown,
    stored_text: impl Fn(&ConnectorSettings) -> Result<Option<String>>,
) -> Result<()> {
    check_imported(settings, stored, shutdown, &stored_text)?;
    if stored.is_some_and(|it| !it.tables.is_empty()) {
        return Ok(());
    }
    let has_debeziums_offset = || Ok(stored_text(settings)?.is_some_and(is_debeziums));
    apicurio::check(settings, has_debeziums_offset, shutdown)
}

fn is_debeziums(offset: String) -> bool {
    offset::decode(offset.as_bytes(), false).is_ok_and(|(_, author)| author == Author::Debezium)
}

fn check_imported(
    settings: &ConnectorSettings,
    stored: Option<&Checkpoint>,
    shutdown: &Shutdown,
    stored_text: impl Fn(&ConnectorSettings) -> Result<Option<String>>,
) -> Result<()> {
    let (name, file) = (
        &settings.name,
        settings.kafka.offsets.takeover_file.as_deref(),
    );
    let Some(stored) = stored else {
        if let Some(LeftOffset { place, .. }) = left_offset(settings, stored_text)? {
            return Err(Error::permanent(
                format!(
                    "the offset {place} has not been imported, so connector {name} would start afresh"
                ),
                "Stop Debezium, and run `db2stream offsets import` with the same files. To start afresh on purpose, run `db2stream offsets set --to full` or `--to tail`.",
            ));
        }
        return file.map_or(Ok(()), |file| first_start::check(settings, file, shutdown));
    };
    // The file may be long obsolete, so one that cannot be read stops nothing here.
    let left = file.and_then(|file| in_file(file, settings).ok()?);
    let Some(LeftOffset {
        place, position, ..
    }) = left.filter(|it| it.position != stored.offset.position)
    else {
        return Ok(());
    };
    if stored.tables.is_empty() && stored_text(settings)?.is_some_and(is_debeziums) {
        return Err(Error::permanent(
            format!(
                "Debezium has left two offsets for connector {name}: {} in topic {}, and {position} {place}",
                stored.offset.position, settings.kafka.offsets.topic
            ),
            format!(
                "If it last ran with the file, run `db2stream offsets import --replace`. Otherwise remove {FILE_KEY}."
            ),
        ));
    }
    if position > stored.offset.position {
        tracing::warn!(
            "The offset {place} is ahead of the stored one, so changes up to {position} are sent again. `db2stream offsets import --replace` skips them."
        );
    }
    Ok(())
}

fn left_offset(
    settings: &ConnectorSettings,
    stored_text: impl Fn(&ConnectorSettings) -> Result<Option<String>>,
) -> Result<Option<LeftOffset>> {
    let offsets = &settings.kafka.offsets;
    // A file that cannot be looked at may well be there.
    let file = (offsets.takeover_file.as_deref()).filter(|it| it.try_exists().unwrap_or(true));
    if let Some(left) = file
        .map(|file| in_file(file, settings))
        .transpose()?
        .flatten()
    {
        return Ok(Some(left));
    }
    let Some(name) = (offsets.takeover_name.clone()).filter(|name| *name != settings.name) else {
        return Ok(None);
    };
    let place = format!("under the name {name} in topic {}", offsets.topic);
    let json = stored_text(&ConnectorSettings {
        name,
        ..settings.clone()
    })?;
    json.map(|json| checked(place, json, settings)).transpose()
}

fn in_file(path: &Path, settings: &ConnectorSettings) -> Result<Option<LeftOffset>> {
    let json = file::find(path, settings)?;
    json.map(|json| checked(format!("in {}", path.display()), json, settings))
        .transpose()
}

fn checked(place: String, json: String, settings: &ConnectorSettings) -> Result<LeftOffset> {
    let decoded = offset::decode(json.as_bytes(), settings.kafka.offsets.clean_takeover);
    let (offset, _) = decoded.map_err(|reason| unusable(&place, &reason))?;
    Ok(LeftOffset {
        place,
        json,
        position: offset.position,
    })
}

fn unusable(place: &str, reason: &str) -> Error {
    Error::permanent(
        format!("the offset {place} cannot be used: {reason}"),
        "Check that it is this connector's, or choose a position with `db2stream offsets set --to`.",
    )
}
