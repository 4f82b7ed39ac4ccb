//! The verdict on a key that is in no table. Debezium passes over it, so it is refused only where
//! the user believes in a protection that is not there, or where Connect would not start either.

use super::Reader;
use crate::Verdict;
use crate::keys::{self, Key, Scope, Support};

/// Without these, a default would silently choose other offsets, brokers or guarantees.
const ESSENTIAL: [&str; 5] = [
    "bootstrap.servers",
    "group.id",
    "offset.storage.topic",
    "offset.storage.file.filename",
    "exactly.once.source.support",
];

impl Reader {
    pub(super) fn report_unknown(
        &mut self,
        name: &str,
        file: Scope,
        catch_all: Option<&Key>,
    ) -> (Verdict, String) {
        let other_file = match file {
            Scope::Worker => Scope::Connector,
            _ => Scope::Worker,
        };
        if catch_all.is_none() && keys::find(other_file, name).is_some() {
            return misplaced(name, file);
        }
        if let Some(verdict) = self.report_option(name) {
            return verdict;
        }
        let table = (keys::names(file).iter().chain(keys::names(other_file))).filter(|known| {
            let is_current = !matches!(known.key.support, Support::Renamed(_));
            is_current && (!known.is_catch_all() || known.name.ends_with("<salt>"))
        });
        let asked = self.asked.iter().map(String::as_str);
        let names = table
            .map(|known| known.name.as_str())
            .chain(asked.filter(|asked| !asked.contains("salt")));
        let nearest = keys::nearest(name, names);
        let is_typo = nearest.as_ref().is_some_and(|nearest| nearest.is_typo);
        let meant = nearest.map(|nearest| nearest.name);
        let (value, is_fragment) = (self.peek(name), self.entries[name].is_fragment);
        let asks_for_nothing = value
            .is_none_or(|it| it.is_empty() && !is_fragment || keys::turns_security_off(name, it));
        let protects = |key: &str| keys::is_protection(key) && !asks_for_nothing;
        let meant = meant.filter(|meant| !protects(name) || protects(meant));
        let hint = hint(meant);
        match (meant.filter(|_| is_typo), catch_all) {
            (Some(meant), _) if protects(name) || protects(meant) || self.lacks(meant) => {
                (Verdict::Refused, format!("is not a key; {hint}"))
            }
            (Some(_), _) => (Verdict::NoEffect, format!("is not a key; {hint}")),
            (None, Some(key)) => self.report_known(name, key),
            _ if is_fragment => {
                if let Some(entry) = self.entries.get_mut(name) {
                    entry.written.clear();
                }
                (Verdict::Refused, FRAGMENT.into())
            }
            _ if protects(name) => unprotected(&hint),
            _ => (Verdict::NoEffect, "db2stream knows no such key".into()),
        }
    }

    fn lacks(&self, key: &str) -> bool {
        let mut findings = self.findings.iter();
        !self.is_set(key)
            && (ESSENTIAL.contains(&key)
                || findings.any(|it| it.key == key && it.verdict == Verdict::Refused))
    }

    /// For a key beneath a transform or predicate that exists, even if its first word is misspelt.
    fn report_option(&self, name: &str) -> Option<(Verdict, String)> {
        let (head, rest) = name.split_once('.')?;
        let list = keys::nearest(head, ["transforms", "predicates"].into_iter());
        let list = list.filter(|list| list.is_typo)?.name;
        // An alias may hold dots.
        let (prefix, option) = rest.match_indices('.').find_map(|(at, _)| {
            let prefix = format!("{list}.{}", &rest[..=at]);
            (self.asked.contains(&format!("{prefix}type"))).then(|| (prefix, &rest[at + 1..]))
        })?;
        // Any transform may depend on a predicate.
        let users = if list == "transforms" {
            &prefix
        } else {
            "transforms."
        };
        let class_protects = self.keys_under(users).iter().any(|key| {
            key.ends_with(".type") && self.peek(key).is_some_and(keys::is_protecting_class)
        });
        let options = self
            .asked
            .iter()
            .filter_map(|key| key.strip_prefix(&prefix));
        let meant = keys::nearest(option, options).filter(|nearest| nearest.is_typo);
        let meant = meant.map(|nearest| nearest.name);
        let whole = meant.map(|meant| format!("{prefix}{meant}"));
        let protects = |option| keys::is_protecting_option(option, class_protects);
        let hint = match &whole {
            Some(whole) => format!("did you mean {whole}?"),
            None => "see docs/reference/transforms.md".to_owned(),
        };
        Some(if whole.is_some_and(|whole| self.lacks(&whole)) {
            (Verdict::Refused, format!("is not a key; {hint}"))
        } else if self.is_set(name) && (protects(option) || meant.is_some_and(protects)) {
            unprotected(&hint)
        } else {
            let note = format!("its class has no such option, and Connect ignores it too; {hint}");
            (Verdict::NoEffect, note)
        })
    }
}

pub(crate) const FRAGMENT: &str = "this is not a key and its value; a value that goes on in the \
    next line needs a backslash as the very last character of its own";

fn hint(meant: Option<&str>) -> String {
    meant.map_or_else(
        || "see docs/reference/configuration.md".to_owned(),
        |meant| format!("did you mean {meant}?"),
    )
}

pub(crate) fn unprotected(hint: &str) -> (Verdict, String) {
    let note = format!("is not a key, so it would protect nothing; {hint}");
    (Verdict::Refused, note)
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
