//! Notices a script that gives different rows one key.
//!
//! What a script does is not known beforehand, so its latest keys are remembered. That finds a mask
//! or a short hash at once, and proves nothing of rows that are far apart.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use db2stream_config::transforms::OwnScript;
use db2stream_model::{Error, Result};

use crate::connect::Node;

const MAX_KEYS: usize = 50_000;

thread_local! {
    /// For the hash of a script, a topic and a new key, that of the old key. Each sender has its own.
    static KEYS: RefCell<HashMap<u64, u64>> = RefCell::default();
}

pub(super) fn refuse_collision(
    script: &OwnScript,
    topic: &str,
    old: &Node,
    new: &Node,
) -> Result<()> {
    let [old, new] = [old, new].map(|key| {
        let mut hasher = DefaultHasher::new();
        (std::ptr::from_ref(script), topic, format!("{:?}", key.expr)).hash(&mut hasher);
        hasher.finish()
    });
    let is_shared = KEYS.with_borrow_mut(|keys| {
        if keys.len() >= MAX_KEYS {
            keys.clear();
        }
        *keys.entry(new).or_insert(old) != old
    });
    match is_shared {
        true => Err(Error::permanent(
            "the script gives this row the key that it has given another",
            "Have it keep keys apart, as hmac does. If rows may replace each other, set \
             message.key.collisions.allowed to true.",
        )),
        false => Ok(()),
    }
}
