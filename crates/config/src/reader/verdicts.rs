//! Every key that no reader took gets its verdict from the table.

use super::{Entry, Reader};
use crate::keys::{self, Key, Kind, Scope, Support};
use crate::{Finding, Verdict};

/// Searching for spellings is slow, and a file with more unknown keys is no configuration.
const MAX_UNKNOWN_KEYS: usize = 200;

impl Reader {
    /// `file` is `Scope::Connector` or `Scope::Worker`.
    pub fn finish(mut self, file: Scope) -> Vec<Finding> {
        let mut unknown = 0;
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
        }
        let findings = self.entries.into_values().flat_map(Entry::into_findings);
        findings.chain(self.findings).collect()
    }

    fn report_known(&self, name: &str, key: &Key) -> (Verdict, String) {
        let value = self.peek(name).unwrap_or_default();
        let no_effect = |reason: &str| (Verdict::NoEffect, reason.to_owned());
        match key.support {
            Support::NoEffect => no_effect(key.about),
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

    fn report_unknown(
        &mut self,
        name: &str,
        file: Scope,
        catch_all: Option<&Key>,
    ) -> (Verdict, String) {
        let of_transform = name.starts_with("transforms.") || name.starts_with("predicates.");
        let other_file = match file {
            Scope::Worker => Scope::Connector,
            _ => Scope::Worker,
        };
        let table = keys::names(file)
            .iter()
            .chain(keys::names(other_file))
            .filter(|known| {
                let is_current = !matches!(known.key.support, Support::Renamed(_));
                is_current && (!known.is_catch_all() || known.name.ends_with("<salt>"))
            });
        let asked = self.asked.iter().map(String::as_str);
        let names = table
            .map(|known| known.name.as_str())
            .chain(asked.filter(|asked| !asked.contains("salt")));
        let nearest = keys::nearest(name, names);
        let meant = nearest.as_ref().map(|nearest| nearest.name);
        let is_strict = meant
            .and_then(|meant| keys::find(file, meant).or_else(|| keys::find(other_file, meant)))
            .is_none_or(|known| known.is_strict);
        let is_typo = nearest.is_some_and(|nearest| nearest.is_typo);
        let is_protection = keys::is_protection(name);
        let meant = meant
            .filter(|meant| is_typo && is_strict || !is_protection || keys::is_protection(meant));
        let is_typo = is_typo && meant.is_some();
        let is_tolerated = is_typo && !is_strict && !is_protection;
        let hint = meant.map_or_else(
            || "see docs/configuration.md".to_owned(),
            |meant| format!("did you mean {meant}?"),
        );
        let is_misplaced = catch_all.is_none() && keys::find(other_file, name).is_some();
        match catch_all {
            _ if is_misplaced => misplaced(name, file),
            _ if is_tolerated => (Verdict::NoEffect, format!("is not a key; {hint}")),
            _ if is_typo || of_transform => (Verdict::Refused, format!("is not a key; {hint}")),
            Some(key) => self.report_known(name, key),
            None if self.entries[name].is_fragment => {
                if let Some(entry) = self.entries.get_mut(name) {
                    entry.written.clear();
                }
                let note = "this is not a key and its value; a value that goes on in the next \
                            line needs a backslash as the very last character of its own";
                (Verdict::Refused, note.into())
            }
            None if is_protection => {
                let note = format!("is not a key, so it would protect nothing; {hint}");
                (Verdict::Refused, note)
            }
            None => (Verdict::NoEffect, "db2stream knows no such key".into()),
        }
    }
}

fn misplaced(name: &str, file: Scope) -> (Verdict, String) {
    match (file, name.strip_prefix("producer.")) {
        (Scope::Worker, _) if keys::is_protection(name) => {
            (Verdict::Refused, "belongs in the connector's file".into())
        }
        (Scope::Worker, _) => (Verdict::NoEffect, "it is a connector's key".into()),
        (_, Some(property)) => {
            let note =
                format!("it is a worker's key; a connector's is producer.override.{property}");
            (Verdict::NoEffect, note)
        }
        _ => {
            let note = "it is a worker's key, which Connect too ignores in a connector";
            (Verdict::NoEffect, note.into())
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
    fn into_findings(self) -> Vec<Finding> {
        let verdict = [Verdict::Refused, Verdict::NoEffect]
            .into_iter()
            .find(|&verdict| self.has(verdict))
            .unwrap_or(Verdict::Honoured);
        let notes = self.notes.iter().filter(|(given, _)| *given == verdict);
        let mut notes: Vec<_> = notes.map(|(_, note)| note.clone()).collect();
        if verdict != Verdict::Refused {
            notes = vec![notes.join("; ")];
        }
        let finding = |note| Finding::new(self.place.clone(), &self.written, verdict, note);
        notes.into_iter().map(finding).collect()
    }
}
