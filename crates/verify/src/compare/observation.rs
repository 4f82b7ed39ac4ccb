//! What has been seen of a key, as bytes that sort by topic and key, and then in the order of judging.

use db2stream_model::Result;

use super::findings::Kind;
use super::sorter::{corrupt_file, take};
use crate::records::Content;

/// The table that a key or a record belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// By its index among the topic's tables.
    Table(usize),
    /// Another connector, or a table that is not among the topic's.
    Foreign,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SeenRow {
    /// Its table's index among those of the topic.
    pub table: usize,
    pub content: Content,
    pub key_digest: u64,
    /// The values of its record key as [`db2stream_model::Key`] spells them, if it can.
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SeenRecord {
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    /// Whether it came after the read of the table had begun.
    pub is_recent: bool,
    /// As its envelope says.
    pub owner: Owner,
    pub content: Content,
    /// These two are 0 and empty unless the topic's keys are compared by their bytes.
    pub key_digest: u64,
    pub key_bytes: Vec<u8>,
}

/// What a round has found wrong with a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Suspect {
    pub kind: Kind,
    pub owner: Owner,
    /// As in [`SeenRow`]. `None` unless the row is known for certain.
    pub key: Option<String>,
    pub has_row: bool,
    /// Whether the topic shows one of the rows that share the key.
    pub is_shown: bool,
    /// Whether no other table or connector can have written the key's last record.
    pub is_ours: bool,
}

/// A live key in bytes that its table's records no longer have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OldKey {
    pub table: usize,
    pub partition: i32,
    pub is_ours: bool,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    Suspect(Suspect),
    Row(SeenRow),
    Record(SeenRecord),
    OldKey(OldKey),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Observation<'a> {
    pub topic: usize,
    /// JSON, and so without a NUL.
    pub key: &'a str,
    pub fact: Fact,
}

impl<'a> Observation<'a> {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.key.len() + 80);
        out.extend((self.topic as u32).to_be_bytes());
        out.extend(self.key.as_bytes());
        out.push(0);
        match &self.fact {
            Fact::Suspect(it) => {
                out.extend([0, it.kind as u8]);
                out.extend(it.owner.to_bytes());
                out.extend([it.has_row, it.is_shown, it.is_ours].map(u8::from));
                out.extend(it.key.as_deref().unwrap_or_default().as_bytes());
            }
            Fact::Row(it) => {
                out.push(1);
                out.extend((it.table as u32).to_be_bytes());
                write_content(it.content, &mut out);
                out.extend(it.key_digest.to_be_bytes());
                out.extend(it.key.as_deref().unwrap_or_default().as_bytes());
            }
            Fact::Record(it) => {
                out.push(2);
                out.extend(it.partition.to_be_bytes());
                out.extend(it.offset.to_be_bytes());
                out.extend(it.timestamp_ms.to_be_bytes());
                out.push(it.is_recent.into());
                out.extend(it.owner.to_bytes());
                write_content(it.content, &mut out);
                out.extend(it.key_digest.to_be_bytes());
                out.extend(&it.key_bytes);
            }
            Fact::OldKey(it) => {
                out.push(3);
                out.extend((it.table as u32).to_be_bytes());
                out.extend(it.partition.to_be_bytes());
                out.push(it.is_ours.into());
                out.extend(&it.bytes);
            }
        }
        out
    }

    pub(crate) fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::read(bytes).ok_or_else(corrupt_file)
    }

    fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let rest = &mut bytes;
        let topic = u32::from_be_bytes(take(rest)?) as usize;
        let key = rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?;
        let text = |rest: &[u8]| {
            String::from_utf8(rest.into())
                .ok()
                .filter(|it| !it.is_empty())
        };
        let fact = match take(rest)? {
            [_, 0] => Fact::Suspect(Suspect {
                kind: *Kind::ALL.get(usize::from(u8::from_be_bytes(take(rest)?)))?,
                owner: Owner::from_bytes(take(rest)?),
                has_row: take(rest)? == [1],
                is_shown: take(rest)? == [1],
                is_ours: take(rest)? == [1],
                key: text(rest),
            }),
            [_, 1] => Fact::Row(SeenRow {
                table: u32::from_be_bytes(take(rest)?) as usize,
                content: read_content(rest)?,
                key_digest: u64::from_be_bytes(take(rest)?),
                key: text(rest),
            }),
            [_, 2] => Fact::Record(SeenRecord {
                partition: i32::from_be_bytes(take(rest)?),
                offset: i64::from_be_bytes(take(rest)?),
                timestamp_ms: i64::from_be_bytes(take(rest)?),
                is_recent: take(rest)? == [1],
                owner: Owner::from_bytes(take(rest)?),
                content: read_content(rest)?,
                key_digest: u64::from_be_bytes(take(rest)?),
                key_bytes: rest.to_vec(),
            }),
            _ => Fact::OldKey(OldKey {
                table: u32::from_be_bytes(take(rest)?) as usize,
                partition: i32::from_be_bytes(take(rest)?),
                is_ours: take(rest)? == [1],
                bytes: rest.to_vec(),
            }),
        };
        let key = str::from_utf8(key).ok()?;
        Some(Self { topic, key, fact })
    }
}

impl Owner {
    fn to_bytes(self) -> [u8; 4] {
        u32::to_be_bytes(match self {
            Self::Unknown => 0,
            Self::Foreign => 1,
            Self::Table(index) => index as u32 + 2,
        })
    }

    fn from_bytes(bytes: [u8; 4]) -> Self {
        match u32::from_be_bytes(bytes) {
            0 => Self::Unknown,
            1 => Self::Foreign,
            number => Self::Table(number as usize - 2),
        }
    }
}

fn write_content(content: Content, out: &mut Vec<u8>) {
    match content {
        Content::Deleted => out.push(0),
        Content::Unknown => out.push(1),
        Content::Row(digest) => {
            out.push(2);
            out.extend(digest.to_be_bytes());
        }
    }
}

fn read_content(rest: &mut &[u8]) -> Option<Content> {
    Some(match take(rest)? {
        [0] => Content::Deleted,
        [1] => Content::Unknown,
        _ => Content::Row(u128::from_be_bytes(take(rest)?)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn observations_read_back_and_sort_in_the_order_of_judging() {
        let suspect = |kind, owner, key: Option<&str>| {
            Fact::Suspect(Suspect {
                kind,
                owner,
                key: key.map(String::from),
                has_row: true,
                is_shown: false,
                is_ours: key.is_some(),
            })
        };
        let row = Fact::Row(SeenRow {
            table: 3,
            content: Content::Unknown,
            key_digest: 5,
            key: Some("t\0".into()),
        });
        let record = |partition, offset| {
            Fact::Record(SeenRecord {
                partition,
                offset,
                timestamp_ms: -offset,
                is_recent: true,
                owner: Owner::Foreign,
                content: Content::Row(7),
                key_digest: 9,
                key_bytes: vec![0, 255],
            })
        };
        let old_key = Fact::OldKey(OldKey {
            table: 1,
            partition: 2,
            is_ours: true,
            bytes: vec![0, 1],
        });
        let ordered = [
            (0, "1", suspect(Kind::Extra, Owner::Table(3), Some("i1"))),
            (0, "1", row),
            (0, "1", record(0, 255)),
            (0, "1", record(0, 256)),
            (0, "1", record(1, 0)),
            (0, "10", suspect(Kind::OldKey, Owner::Unknown, None)),
            (256, "0", old_key),
        ];
        let ordered = ordered.map(|(topic, key, fact)| Observation { topic, key, fact });
        let bytes = ordered.each_ref().map(Observation::to_bytes);
        assert!(bytes.is_sorted());
        for (observation, bytes) in ordered.into_iter().zip(&bytes) {
            assert_eq!(Observation::from_bytes(bytes), Ok(observation));
        }
    }
}
