//! The keys whose near misses stop a connector. No release adds to them, so that a new key cannot
//! turn a file that runs into one that is refused.

use std::collections::BTreeSet;

use super::key::{Scope, alternatives};

/// The names of one scope, without their prefix.
pub(super) fn names(scope: Scope) -> BTreeSet<String> {
    let heading = format!("[{scope:?}]");
    let lines = include_str!("strict.txt").lines();
    let own = lines.skip_while(|line| *line != heading).skip(1);
    own.take_while(|line| !line.is_empty())
        .flat_map(str::split_whitespace)
        .flat_map(alternatives)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ConnectorSettings;
    use crate::keys::{self, SECTIONS, Support, in_scope, is_protection};

    #[test]
    fn each_released_key_is_still_a_key() {
        for scope in SECTIONS.iter().map(|section| section.scope) {
            let keys = in_scope(scope).flat_map(|key| alternatives(key.name));
            let released = names(scope);
            assert!(!released.is_empty(), "{scope:?}");
            assert_eq!(&released - &keys.collect(), BTreeSet::new());
        }
    }

    #[test]
    fn no_near_miss_of_a_later_key_is_refused_unless_it_names_a_protection() {
        let all = [Scope::Connector, Scope::Worker].map(keys::names);
        let later = all.into_iter().flatten().filter(|known| {
            let is_namesake =
                |other: &keys::table::ExpandedKey| other.is_strict && other.name == known.name;
            matches!(known.key.support, Support::Honoured)
                && !all.into_iter().flatten().any(is_namesake)
        });
        let slips: Vec<_> = later
            .map(|known| known.name.replace(['<', '>'], "") + "x")
            .filter(|slip| !is_protection(slip))
            .collect();
        assert!(slips.contains(&"quarantine.enabledx".to_owned()));
        let pairs: Vec<_> = slips.iter().map(|slip| (slip.as_str(), "1")).collect();
        if let Err(problems) = ConnectorSettings::from_pairs(&pairs) {
            panic!("{problems}");
        }
    }
}
