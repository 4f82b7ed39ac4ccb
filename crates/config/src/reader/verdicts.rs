//! Every key that no reader took gets its verdict from the table.

use std::collections::BTreeSet;

use super::{Entry, Reader};
use crate::keys::{self, Key, Kind, Scope, Support};
use crate::{Finding, Verdict};

/// Searching for spellings is slow, and a file with more unknown keys is no configuration.
const MAX_UNKNOWN_KEYS: usize = 200;

impl Reader {
    /// `file` is `Scope::Connector` or `Scope::Worker`.
    pub fn finish(mut self, file: Scope) -> Vec<Finding> {
        let (mut unknown, mut connect_only) = (0, BTreeSet::new());
        for key in self.open_keys_under("") {
            let known = keys::find(file, &key);
            let (verdict, note) = match known {
                Some(known) if !known.is_catch_all() => self.report_known(&key, known.key),
                _ if unknown >= MAX_UNKNOWN_KEYS => (Verdict::Refused, "is not a key".into()),
                _ => {
                    unknown += 1;
                    self.report_unknown(&key, file, known.map(|known| known.key))
                }
            };
            self.judge(&key, verdict, note);
            if known.is_some_and(|it| matches!(it.key.support, Support::ConnectOnly)) {
                connect_only.insert(key);
            }
        }
        let findings = (self.entries.into_iter())
            .flat_map(|(key, entry)| entry.into_findings(connect_only.contains(&key)));
        findings.chain(self.findings).collect()
    }

    pub(super) fn report_known(&self, name: &str, key: &Key) -> (Verdict, String) {
        let value = self.peek(name).unwrap_or_default();
        let no_effect = |reason: &str| (Verdict::NoEffect, reason.to_owned());
        match key.support {
            Support::NoEffect | Support::ConnectOnly => no_effect(key.about),
            _ if value.is_empty() => no_effect("it is empty"),
            Support::Refused => (Verdict::Refused, key.about.to_owned()),
            Support::Only { harmless, .. } if is_harmless(value, key.kind, harmless) => {
                no_effect(key.about)
            }
            Support::Only { instead, .. } => {
                let note = format!("`{value}` is not supported: {instead}");
                (Verdict::Refused, note)
            }
            _ => no_effect("the other settings override it or leave it unused"),
        }
    }
}

fn is_harmless(value: &str, kind: Kind, harmless: &[&str]) -> bool {
    let is_listed = |text: &str| {
        harmless
            .iter()
            .any(|known| known.eq_ignore_ascii_case(text))
    };
    let items: Vec<_> = value.split(',').map(str::trim).collect();
    is_listed(&items.join(",")) || matches!(kind, Kind::List) && items.into_iter().all(is_listed)
}

impl Entry {
    /// Each error is a finding of its own; other notes share one.
    fn into_findings(self, is_advice: bool) -> Vec<Finding> {
        let verdict = [Verdict::Refused, Verdict::NoEffect]
            .into_iter()
            .find(|&verdict| self.has(verdict))
            .unwrap_or(Verdict::Honoured);
        let notes = self.notes.iter().filter(|(given, _)| *given == verdict);
        let mut notes: Vec<_> = notes.map(|(_, note)| note.clone()).collect();
        if verdict != Verdict::Refused {
            notes = vec![notes.join("; ")];
        }
        let finding = |note| Finding {
            is_advice,
            ..self.finding(verdict, note)
        };
        notes.into_iter().map(finding).collect()
    }
}
