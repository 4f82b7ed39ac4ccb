//! What is remembered of a table, as the flat JSON that Connect allows in its offsets topic.

use db2stream_model::TableMemory;
use serde_json::json;

use super::codec::{Members, invalid};
use super::progress_codec;

pub(super) const FORMAT: &str = "db2stream_format";
pub(super) const VERSION: u64 = 1;
pub(super) const DEFINITION: &str = "definition";
pub(super) const REGISTERED: &str = "registered";
pub(super) const CREATED: &str = "cd_table_created_ns";
pub(super) const LAST_ROW: &str = "last_row_lsn";
pub(super) const FLOOR: &str = "floor_lsn";
pub(super) const GAP: &str = "has_gap";

pub(super) fn encode(memory: &TableMemory) -> String {
    let mut value = json!({
        FORMAT: VERSION,
        // As a number it could exceed Java's long.
        DEFINITION: format!("{:016x}", memory.definition),
        REGISTERED: memory.registered,
        GAP: memory.has_gap,
    });
    if let Some(created) = memory.change_table_created {
        value[CREATED] = created.into();
    }
    for (name, lsn) in [(LAST_ROW, memory.last_row), (FLOOR, memory.floor)] {
        if let Some(lsn) = lsn {
            value[name] = lsn.to_string().into();
        }
    }
    if let Some((cause, progress)) = &memory.snapshot {
        progress_codec::encode(*cause, progress, &mut value);
    }
    value.to_string()
}

/// The error says what is wrong with the value.
pub(super) fn decode(value: &[u8]) -> Result<TableMemory, String> {
    let members = Members::parse(value)?;
    let required = |name| members.get(name).ok_or_else(|| format!("it has no {name}"));
    let version = required(FORMAT)?;
    if *version != VERSION {
        return Err(format!(
            "its {FORMAT} {version} is from a later version of db2stream"
        ));
    }
    let definition = required(DEFINITION)?;
    let digest = definition
        .as_str()
        .and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let created = members
        .get(CREATED)
        .map(|time| time.as_i64().ok_or_else(|| invalid(CREATED, time)));
    Ok(TableMemory {
        definition: digest.ok_or_else(|| invalid(DEFINITION, definition))?,
        registered: members.flag(REGISTERED)?,
        change_table_created: created.transpose()?,
        last_row: members.lsn(LAST_ROW)?,
        floor: members.lsn(FLOOR)?,
        has_gap: members.flag(GAP)?,
        snapshot: progress_codec::decode(&members)?,
    })
}

#[cfg(test)]
pub(super) mod tests {
    use db2stream_model::Lsn;

    use super::*;

    pub fn random_memory(random: &mut fastrand::Rng) -> TableMemory {
        TableMemory {
            definition: random.u64(..),
            registered: random.bool(),
            change_table_created: random.bool().then(|| random.i64(..)),
            last_row: random.bool().then(|| Lsn::new(random.u128(..))),
            floor: random.bool().then(|| Lsn::new(random.u128(..))),
            has_gap: random.bool(),
            snapshot: progress_codec::tests::random_progress(random),
        }
    }

    #[test]
    fn every_memory_reads_back_as_written() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let memory = random_memory(&mut random);
            assert_eq!(decode(encode(&memory).as_bytes()), Ok(memory));
        }
    }

    #[test]
    fn a_later_format_is_refused() {
        let error = decode(br#"{"db2stream_format":2,"definition":"00"}"#).unwrap_err();
        assert!(error.contains("later version"), "{error}");
    }
}
