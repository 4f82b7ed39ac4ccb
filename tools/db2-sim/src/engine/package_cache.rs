//! Compiled queries by their text. Like Db2's package cache, it makes a repeated PREPARE cheap.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::lock;
use crate::compile::{Action, Plan};
use crate::error::Result;

/// Of SQL text. A full cache is emptied.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct PackageCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_user_and_text: HashMap<(String, String), Arc<Plan>>,
    bytes: usize,
}

impl PackageCache {
    pub(super) fn get_or_compile(
        &self,
        (user, text): (&str, &str),
        is_current: impl Fn(&Plan) -> bool,
        compile: impl FnOnce() -> Result<Plan>,
    ) -> Result<Arc<Plan>> {
        let key = (user.to_owned(), text.to_owned());
        let known = lock(&self.0).by_user_and_text.get(&key).cloned();
        if let Some(plan) = known.filter(|plan| is_current(plan)) {
            return Ok(plan);
        }
        let plan = Arc::new(compile()?);
        if matches!(plan.action, Action::Query(_)) {
            let mut entries = lock(&self.0);
            // Stale plans would keep their catalogs alive.
            let is_stale = |it: &Arc<Plan>| !is_current(it);
            if entries.bytes > MOST_BYTES
                || entries
                    .by_user_and_text
                    .values()
                    .next()
                    .is_some_and(is_stale)
            {
                *entries = Entries::default();
            }
            entries.bytes += text.len();
            entries.by_user_and_text.insert(key, Arc::clone(&plan));
        }
        Ok(plan)
    }
}
