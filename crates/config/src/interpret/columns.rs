//! Masks, hashes, truncation and type propagation, whose parameters are part of their keys' names.

use super::table_filter::patterns;
use crate::reader::{Reader, choose};
use crate::report::shown_key;
use crate::{ColumnAction, ColumnRule, HashAlgorithm, HashVersion};

const MAX_MASK_LENGTH: usize = 1 << 20;

/// The names that Java's `MessageDigest` takes.
const ALGORITHMS: [(&str, HashAlgorithm); 18] = [
    ("MD5", HashAlgorithm::Md5),
    ("SHA-1", HashAlgorithm::Sha1),
    ("SHA-224", HashAlgorithm::Sha224),
    ("SHA-256", HashAlgorithm::Sha256),
    ("SHA-384", HashAlgorithm::Sha384),
    ("SHA-512", HashAlgorithm::Sha512),
    ("SHA-512/224", HashAlgorithm::Sha512_224),
    ("SHA-512/256", HashAlgorithm::Sha512_256),
    ("SHA3-224", HashAlgorithm::Sha3_224),
    ("SHA3-256", HashAlgorithm::Sha3_256),
    ("SHA3-384", HashAlgorithm::Sha3_384),
    ("SHA3-512", HashAlgorithm::Sha3_512),
    ("SHA", HashAlgorithm::Sha1),
    ("SHA1", HashAlgorithm::Sha1),
    ("SHA224", HashAlgorithm::Sha224),
    ("SHA256", HashAlgorithm::Sha256),
    ("SHA384", HashAlgorithm::Sha384),
    ("SHA512", HashAlgorithm::Sha512),
];

pub(super) fn read(reader: &mut Reader) -> Vec<ColumnRule> {
    let mut actions = Vec::new();
    let mut collect = |prefix: &str, action: &dyn Fn(&str) -> Option<Result<_, String>>| {
        for key in reader.keys_under(prefix) {
            actions.extend(action(&key[prefix.len()..]).map(|action| (key.clone(), action)));
        }
    };
    let propagate = |rest: &str| {
        rest.is_empty()
            .then_some(Ok(ColumnAction::PropagateSourceType))
    };
    collect("column.truncate.to.", &|rest| {
        Some(length(rest, i32::MAX as usize)?.map(ColumnAction::Truncate))
    });
    collect("column.mask.with.", &|rest| {
        Some(length(rest, MAX_MASK_LENGTH)?.map(ColumnAction::Mask))
    });
    collect("column.propagate.source.type", &propagate);
    collect("datatype.propagate.source.type", &propagate);
    collect("column.mask.hash.", &|rest| {
        hash(rest, HashVersion::V1).filter(|_| !rest.starts_with("v2."))
    });
    collect("column.mask.hash.v2.", &|rest| hash(rest, HashVersion::V2));

    let rule = |(key, action): (String, _)| {
        let (patterns, action) = (patterns(reader, &key), reader.checked(&key, action));
        if !reader.is_set(&key) && key.starts_with("column.mask") {
            reader.refuse(&key, "names no column; list the columns, or remove the key");
        }
        Some(ColumnRule {
            key: shown_key(&key),
            patterns: patterns?,
            by_type: key.starts_with("datatype."),
            action: action?,
        })
    };
    actions.into_iter().filter_map(rule).collect()
}

/// `None` when the key is no such rule, and so is left to be reported as unknown.
fn length(rest: &str, most: usize) -> Option<Result<usize, String>> {
    let length = rest.strip_suffix(".chars")?.parse().ok();
    let length = length.filter(|&length| length <= most);
    Some(length.ok_or_else(|| format!("the length in its name is not a number from 0 to {most}")))
}

fn hash(rest: &str, version: HashVersion) -> Option<Result<ColumnAction, String>> {
    let (algorithm, salt) = rest.split_once(".with.salt.")?;
    if salt.is_empty() {
        return Some(Err("its name must end in a salt".into()));
    }
    Some(
        choose(algorithm, &ALGORITHMS).map(|algorithm| ColumnAction::Hash {
            algorithm,
            salt: salt.into(),
            version,
        }),
    )
}
