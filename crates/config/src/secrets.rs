//! The secrets among a connector's keys, and the form in which a cluster's topic holds the keys of
//! a file without them.

use crate::{Secret, is_secret_key};

/// Stands for a secret that each worker takes from its own file. As a reference that no provider
/// resolves, it is refused wherever it is not replaced.
pub const IN_WORKER_FILE: &str = "${worker-file:secret}";

/// The user names these keys in part, so a word such as `token` in one says nothing of its value.
fn is_credential(key: &str) -> bool {
    let is_rule = ["transforms.", "predicates.", "snapshot.", "row.filter"]
        .iter()
        .any(|part| key.starts_with(part) || key.contains(&format!(".{part}")));
    !is_rule && is_secret_key(key)
}

/// Whether this was copied from a reply that hid the secret. As a password it could lock the
/// account, and as a salt it would change every hash.
pub(crate) fn is_placeholder(key: &str, value: &str) -> bool {
    key.contains(Secret::HIDDEN) || value.contains(Secret::HIDDEN) && is_credential(key)
}

/// Whether the key has a say in where a connection goes, or in how it is protected.
pub fn steers_a_connection(key: &str) -> bool {
    const WORDS: [&str; 7] = [
        "url",
        "servers",
        "security",
        "ssl",
        "sasl",
        "proxy",
        "providers",
    ];
    let key = key.trim().to_lowercase();
    let mut parts = key.split(['.', '_', '-']);
    let is_databases = key.starts_with("database.") || key.starts_with("driver.");
    !key.ends_with("password") && (is_databases || parts.any(|part| WORDS.contains(&part)))
}
