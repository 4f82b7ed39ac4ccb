//! The members of an offset that describe how it was stored, and say nothing of the position.

use std::collections::BTreeMap;
use std::ops::Range;

use db2stream_model::TableId;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::members::Members;

pub(super) const TABLES: &str = "db2stream_tables";
pub(super) const WRITTEN: &str = "db2stream_written";
pub(super) const REWRITE: &str = "db2stream_rewrite";

/// A topic, and one of its partitions.
pub type Partition = (String, i32);

/// Records, by their offsets in ascending order.
pub type Ranges = BTreeMap<Partition, Vec<Range<i64>>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    /// The [`digest`] of the tables that have a record, by which a reader knows that it has all.
    pub tables: Option<u64>,
    /// The other records of the offset's Kafka transaction.
    pub written: Ranges,
    /// Records that the offset covers but whose commit marker was lost. They are to be written again.
    pub rewrite: Ranges,
}

/// It does not depend on the tables' order.
pub fn digest<'a>(tables: impl IntoIterator<Item = &'a TableId>) -> u64 {
    let of = |id: &TableId| xxh3_64_with_seed(id.name.as_bytes(), xxh3_64(id.schema.as_bytes()));
    tables.into_iter().map(of).fold(0, u64::wrapping_add)
}

impl Manifest {
    /// Adds the members to an encoded offset that has none of them.
    pub fn attach(&self, mut offset: String) -> String {
        let members = [
            (TABLES, self.tables.map(|digest| format!("{digest:016x}"))),
            (WRITTEN, encode(&self.written)),
            (REWRITE, encode(&self.rewrite)),
        ];
        offset.pop();
        for (name, text) in members {
            offset.extend(text.map(|text| format!(r#","{name}":{}"#, Value::from(text))));
        }
        offset + "}"
    }

    /// The offset without the members, and what they say.
    pub fn detach(value: &[u8]) -> Result<(String, Self), String> {
        let mut members = Members::parse(value)?;
        let hex = |value: &Value| u64::from_str_radix(value.as_str()?, 16).ok();
        let manifest = Self {
            tables: members.optional(TABLES, hex)?,
            written: members.optional(WRITTEN, decode)?.unwrap_or_default(),
            rewrite: members.optional(REWRITE, decode)?.unwrap_or_default(),
        };
        (members.0).retain(|name, _| ![TABLES, WRITTEN, REWRITE].contains(&name.as_str()));
        Ok((Value::Object(members.0).to_string(), manifest))
    }
}

type ByTopic<Name> = BTreeMap<Name, Vec<(i32, i64, i64)>>;

fn encode(ranges: &Ranges) -> Option<String> {
    let mut topics = ByTopic::<&str>::new();
    for ((topic, partition), ranges) in ranges {
        let triples = ranges.iter().map(|it| (*partition, it.start, it.end));
        topics.entry(topic).or_default().extend(triples);
    }
    (serde_json::to_string(&topics).ok()).filter(|_| !topics.is_empty())
}

fn decode(value: &Value) -> Option<Ranges> {
    let mut ranges = Ranges::new();
    for (topic, triples) in serde_json::from_str::<ByTopic<String>>(value.as_str()?).ok()? {
        for (partition, start, end) in triples {
            if partition < 0 || start < 0 || end <= start || topic.contains('\0') {
                return None;
            }
            let of_partition = ranges.entry((topic.clone(), partition)).or_default();
            of_partition.push(start..end);
        }
    }
    Some(ranges)
}

#[cfg(test)]
mod tests {
    use super::super::offset;
    use super::*;

    #[test]
    fn a_manifest_comes_back_and_leaves_the_offset_as_it_was() {
        let bare = offset::encode(&offset::tests::random_offset(
            &mut fastrand::Rng::with_seed(1),
        ));
        let manifest = Manifest {
            tables: Some(digest(&[TableId::new("BANK", "ACCOUNTS")])),
            written: [
                (("a".into(), 0), vec![1..3, 7..8]),
                (("a".into(), 2), vec![0..1, 4..5]),
            ]
            .into(),
            rewrite: [(("b".into(), 1), vec![2..4, 5..9])].into(),
        };
        let text = manifest.attach(bare.clone());
        let decoded = |text: &str| offset::decode(text.as_bytes(), false);
        assert_eq!(decoded(&text), decoded(&bare));
        assert_eq!(
            Manifest::detach(text.as_bytes()),
            Ok((bare.clone(), manifest))
        );
        assert_eq!(Manifest::default().attach(bare.clone()), bare);
        assert!(Manifest::detach(br#"{"db2stream_written":"{\"a\":[[0,3,1]]}"}"#).is_err());
    }
}
