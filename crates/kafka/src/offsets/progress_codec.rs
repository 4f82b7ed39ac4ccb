//! A snapshot's progress, as members of its table's record.

use std::sync::Arc;

use db2stream_model::{Key, KeyRange, Lsn, SnapshotCause, TableProgress};
use serde_json::Value;

use super::codec::{Members, invalid};

pub(super) const CAUSE: &str = "snapshot_of";
pub(super) const SHAPE: &str = "snapshot_shape";
pub(super) const ORDER: &str = "snapshot_key";
pub(super) const ROWS: &str = "snapshot_rows";
pub(super) const REMAINING: &str = "snapshot_remaining";
const GAP: &str = "gap";

type Stored = Option<(SnapshotCause, Arc<TableProgress>)>;

pub(super) fn encode(cause: SnapshotCause, progress: &TableProgress, record: &mut Value) {
    record[CAUSE] = match cause {
        SnapshotCause::Start(commit) => commit.to_string().into(),
        SnapshotCause::Gap => GAP.into(),
    };
    record[SHAPE] = format!("{:016x}", progress.shape).into();
    record[ORDER] = progress.order.as_str().into();
    record[ROWS] = progress.rows.into();
    let ends = |range: &KeyRange| {
        Value::from_iter([&range.after, &range.up_to].map(|end| end.as_ref().map(Key::to_string)))
    };
    // Connect allows no arrays in an offset.
    record[REMAINING] = Value::from_iter(progress.remaining.iter().map(ends))
        .to_string()
        .into();
}

pub(super) fn decode(members: &Members) -> Result<Stored, String> {
    if members.get(CAUSE).is_none() {
        return Ok(None);
    }
    let cause = read(members, CAUSE, |value| match value.as_str()? {
        GAP => Some(SnapshotCause::Gap),
        commit => Lsn::parse(commit).map(SnapshotCause::Start),
    })?;
    let progress = TableProgress {
        shape: read(members, SHAPE, |hex| {
            u64::from_str_radix(hex.as_str()?, 16).ok()
        })?,
        order: read(members, ORDER, |text| text.as_str().map(str::to_owned))?,
        rows: read(members, ROWS, Value::as_u64)?,
        remaining: read(members, REMAINING, |text| ranges(text.as_str()?))?,
    };
    Ok(Some((cause, Arc::new(progress))))
}

fn read<T>(
    members: &Members,
    name: &str,
    parse: impl Fn(&Value) -> Option<T>,
) -> Result<T, String> {
    let value = members
        .get(name)
        .ok_or_else(|| format!("it has no {name}"))?;
    parse(value).ok_or_else(|| invalid(name, value))
}

fn ranges(text: &str) -> Option<Vec<KeyRange>> {
    let pairs: Vec<[Option<String>; 2]> = serde_json::from_str(text).ok()?;
    let end = |end: Option<String>| end.map_or(Some(None), |text| Key::parse(&text).map(Some));
    let range = |[after, up_to]: [_; 2]| {
        Some(KeyRange {
            after: end(after)?,
            up_to: end(up_to)?,
        })
    };
    pairs.into_iter().map(range).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn random_progress(random: &mut fastrand::Rng) -> Stored {
        let mut end = || {
            let key = format!("i{},t\"ż\\{}", random.i64(..), random.alphanumeric());
            Key::parse(&key).filter(|_| random.bool())
        };
        let mut remaining = Vec::from([(); 3].map(|()| KeyRange {
            after: end(),
            up_to: end(),
        }));
        remaining.truncate(random.usize(..4));
        let progress = TableProgress {
            shape: random.u64(..),
            order: r#""A", "B" DESC"#.into(),
            rows: random.u64(..1 << 60),
            remaining,
        };
        let start = SnapshotCause::Start(Lsn::new(random.u128(..)));
        let cause = [None, Some(start), Some(SnapshotCause::Gap)][random.usize(..3)];
        Some((cause?, Arc::new(progress)))
    }

    #[test]
    fn a_range_that_cannot_be_read_is_not_taken_for_an_open_one() {
        assert_eq!(ranges("[[null,null]]"), Some(vec![KeyRange::default()]));
        assert_eq!(ranges(r#"[["q1",null]]"#), None);
    }
}
