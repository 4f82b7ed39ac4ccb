//! Apicurio's converters 2.x and 3.x take the same options and write other bytes. Where 2.x is only
//! assumed, the records of an earlier run must bear that out, or each row would get a second key.

use db2stream_config::{
    ApicurioSettings, ConnectorSettings, KafkaSettings, SchemaIdPlace, login_properties,
};
use db2stream_kafka::{TopicReader, TopicRecord};
use db2stream_model::{Error, Result, Shutdown};

use super::earlier_records;

const MAX_TOPICS: usize = 20;
/// Of each partition. Enough to get past tombstones and transaction markers.
const NEWEST_OFFSETS: i64 = 16;

/// For a connector that db2stream has not run yet.
pub(super) fn check(
    settings: &ConnectorSettings,
    has_debeziums_offset: impl Fn() -> Result<bool>,
    shutdown: &Shutdown,
) -> Result<()> {
    let format = &settings.format;
    for (side, converter, wrapper) in [
        ("key", &format.key_converter, &format.key_wrapper),
        ("value", &format.value_converter, &format.value_wrapper),
    ] {
        let apicurio = (converter.subjects()).and_then(|it| it.registry.apicurio.as_ref());
        let Some(ApicurioSettings {
            id_place,
            assumption: Some(assumption),
            ..
        }) = apicurio
        else {
            continue;
        };
        let topics = earlier_records::own_topics(settings, shutdown)?;
        if topics.is_empty() && !has_debeziums_offset()? {
            continue;
        }
        let fits = match wrapper.is_none() && *id_place != assumption.other_id_place {
            true => newest_record_fits(&settings.kafka, &topics, side, id_place, shutdown),
            false => Ok(None),
        };
        let doubt = match fits {
            Ok(Some((_, true))) => continue,
            Ok(Some((topic, false))) => {
                format!("those in topic {topic} are not as 2.x writes them")
            }
            Ok(None) => "no record shows which one Connect ran".to_owned(),
            Err(error) if error.is_permanent() => format!("none can be read: {}", error.cause()),
            Err(error) => return Err(error),
        };
        return Err(Error::permanent(
            format!(
                "Apicurio's converters 2.x and 3.x write other {side}s for these options, and {doubt}"
            ),
            format!(
                "Set {} to 2 or 3, the version of apicurio-registry-utils-converter in Connect's plugin path.",
                assumption.key
            ),
        ));
    }
    Ok(())
}

/// The first topic that has such a key or value, and whether its id is in that place.
fn newest_record_fits<'t>(
    kafka: &KafkaSettings,
    topics: &'t [String],
    side: &str,
    place: &SchemaIdPlace,
    shutdown: &Shutdown,
) -> Result<Option<(&'t str, bool)>> {
    let kafka = KafkaSettings {
        client: login_properties(&kafka.producer),
        ..kafka.clone()
    };
    let reader = TopicReader::open(&kafka, shutdown)?;
    for topic in topics.iter().take(MAX_TOPICS) {
        let mut ranges = reader.extent(topic)?;
        for range in &mut ranges {
            range.start = range.start.max(range.end - NEWEST_OFFSETS);
        }
        let mut newest = None;
        reader.read(topic, &ranges, |record| {
            let bytes = if side == "key" {
                record.key
            } else {
                record.value
            };
            let age = (record.timestamp_ms, record.offset);
            newest = newest.max(bytes.map(|it| (age, has_id_in(place, &record, it))));
            Ok(())
        })?;
        if let Some((_, fits)) = newest {
            return Ok(Some((topic, fits)));
        }
    }
    Ok(None)
}

fn has_id_in(place: &SchemaIdPlace, record: &TopicRecord<'_>, bytes: &[u8]) -> bool {
    match place {
        SchemaIdPlace::Headers { id, .. } => record.header(id).is_some(),
        // No id is zero, and none needs more than four of eight bytes.
        SchemaIdPlace::Payload(length) => {
            bytes.starts_with(&[0]) && bytes.starts_with(&[0; 5]) == (*length == 8)
        }
    }
}
