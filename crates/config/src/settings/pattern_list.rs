//! A list of patterns. One that names thousands of tables is searched through an index.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use db2stream_model::Error;

use super::JavaRegex;

/// A shorter list is faster without the index.
const LEAST_INDEXED: usize = 16;

/// Debezium's list of patterns: each must match a whole name, in either letter case.
#[derive(Clone, Debug, Default)]
pub struct PatternList(pub Arc<[JavaRegex]>, Arc<Index>);

/// Rules out patterns for a name. Only the pattern itself says that it matches.
#[derive(Debug, Default)]
struct Index {
    /// The patterns that are only names and dots, by their text in upper case.
    plain: HashMap<Vec<u8>, Vec<usize>>,
    /// By length, the places at which such patterns have their dots, which stand for any character.
    dots: HashMap<usize, BTreeSet<Vec<usize>>>,
    others: Vec<usize>,
}

impl PatternList {
    pub fn new(patterns: Vec<JavaRegex>) -> Self {
        let mut index = Index::default();
        for (at, pattern) in patterns.iter().enumerate() {
            let Some(text) = plain(pattern.as_str()).filter(|_| patterns.len() >= LEAST_INDEXED)
            else {
                index.others.push(at);
                continue;
            };
            let dots = (0..text.len()).filter(|&place| text[place] == b'.');
            (index.dots.entry(text.len()).or_default()).insert(dots.collect());
            index.plain.entry(text).or_default().push(at);
        }
        Self(patterns.into(), Arc::new(index))
    }

    /// Splits at commas; `\,` is a comma inside a pattern.
    pub fn parse(list: &str) -> Result<Self, String> {
        let mut patterns = vec![String::new()];
        let mut chars = list.chars();
        while let (Some(c), Some(pattern)) = (chars.next(), patterns.last_mut()) {
            match c {
                ',' => patterns.push(String::new()),
                '\\' => match chars.next() {
                    Some(',') => pattern.push(','),
                    escaped => pattern.extend(std::iter::once('\\').chain(escaped)),
                },
                _ => pattern.push(c),
            }
        }
        let patterns = patterns.iter().map(|pattern| pattern.trim());
        let patterns = Vec::from_iter(patterns.filter(|pattern| !pattern.is_empty()));
        JavaRegex::all_case_insensitive(&patterns).map(Self::new)
    }

    pub fn matches(&self, name: &str) -> Result<bool, Error> {
        Ok(self.position(name)?.is_some())
    }

    /// The index of the first pattern that matches.
    pub fn position(&self, name: &str) -> Result<Option<usize>, Error> {
        for &at in self.1.candidates(name).iter() {
            if self.0[at].matches(name)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// The text of each pattern that matches none of `names`.
    pub fn unmatched(&self, names: &[String]) -> Result<Vec<&str>, Error> {
        let mut unmatched = Vec::from_iter(self.0.iter().map(Some));
        for name in names {
            for &at in self.1.candidates(name).iter() {
                if let Some(pattern) = unmatched[at]
                    && pattern.matches(name)?
                {
                    unmatched[at] = None;
                }
            }
        }
        Ok(unmatched
            .into_iter()
            .flatten()
            .map(JavaRegex::as_str)
            .collect())
    }
}

impl Index {
    /// The patterns that may match, in order.
    fn candidates(&self, name: &str) -> Cow<'_, [usize]> {
        let mut all = Cow::Borrowed(&self.others[..]);
        for dots in self.dots.get(&name.chars().count()).into_iter().flatten() {
            let byte = |c: char| u8::try_from(c.to_ascii_uppercase()).unwrap_or_default();
            let mut text = Vec::from_iter(name.chars().map(byte));
            dots.iter().for_each(|&place| text[place] = b'.');
            if let Some(found) = self.plain.get(&text) {
                all.to_mut().extend(found);
                all.to_mut().sort_unstable();
            }
        }
        all
    }
}

/// One byte for each character that the pattern matches, if it has no operator but dots and anchors.
fn plain(pattern: &str) -> Option<Vec<u8>> {
    let mut bytes = pattern.strip_prefix('^').unwrap_or(pattern).bytes();
    let mut text = Vec::new();
    while let Some(byte) = bytes.next() {
        text.push(match byte {
            b'\\' => bytes.next().filter(|it| b".$".contains(it))?,
            b'$' if bytes.len() == 0 => break,
            _ if byte.is_ascii_alphanumeric() || b"._#@".contains(&byte) => {
                byte.to_ascii_uppercase()
            }
            _ => return None,
        });
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_finds_what_its_patterns_find_in_turn_and_tries_few_of_them() {
        let special = r"app.t7,A.B.C,^S\.X\$1$,APP\.T1\d,.*\.T7,APP.É,APP..,NONE.T";
        let names = Vec::from_iter((0..500).map(|number| format!("APP.T{number}")));
        let list = PatternList::parse(&format!("{special},{}", names.join(","))).unwrap();
        let odd = [
            "A_B.C", "a.béc", "s.x$1", "S_X$1", "APP.É", "APP.ü", "APPxT20", "APP.T500", "",
        ];
        let names = Vec::from_iter(names.into_iter().chain(odd.map(String::from)));
        for name in &names {
            let in_turn = list.0.iter().position(|it| it.matches(name).unwrap());
            assert_eq!(list.position(name).unwrap(), in_turn, "{name}");
            assert!(list.1.candidates(name).len() <= 5, "{name}");
        }
        assert_eq!(list.unmatched(&names).unwrap(), ["NONE.T"]);
    }
}
