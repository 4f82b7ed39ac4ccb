//! Java's regular expressions, translated for `fancy-regex`.

mod size;
mod translate;

#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, OnceLock};

use db2stream_model::Error;
use fancy_regex::{Captures, Regex, RegexBuilder};

use translate::Translated;

const BACKTRACK_LIMIT: usize = 10_000_000;
/// A few milliseconds.
const SHORT_BACKTRACK_LIMIT: usize = 100_000;
/// In bytes. Longer text is not even parsed.
const MAX_LENGTH: usize = 64 << 10;

/// A pattern with the syntax and meaning of `java.util.regex`. Clones share the compiled form.
#[derive(Clone)]
pub struct JavaRegex(Arc<Compiled>);

struct Compiled {
    source: String,
    whole: Regex,
    /// Only replacements need it.
    anywhere: OnceLock<Result<Regex, String>>,
    translated: Translated,
}

/// A replacement text such as `$1.${name}`, checked against the groups of its pattern.
#[derive(Clone, Debug)]
pub struct Replacement(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Char(char),
    Group(usize),
}

impl JavaRegex {
    /// The error is a sentence for the user that quotes the pattern.
    pub fn new(pattern: &str) -> Result<Self, String> {
        Self::compile(pattern, checked(pattern, false)?, BACKTRACK_LIMIT)
    }

    /// With Java's `CASE_INSENSITIVE`, which folds ASCII letters only.
    pub fn case_insensitive(pattern: &str) -> Result<Self, String> {
        Self::compile(pattern, checked(pattern, true)?, BACKTRACK_LIMIT)
    }

    /// One that gives a match up soon, for a caller that must not wait.
    pub fn with_short_backtracking(pattern: &str, ignore_case: bool) -> Result<Self, String> {
        Self::compile(
            pattern,
            checked(pattern, ignore_case)?,
            SHORT_BACKTRACK_LIMIT,
        )
    }

    /// Limits the size of all patterns that `read` compiles, whichever keys they come from.
    pub(crate) fn within_budget<T>(read: impl FnOnce() -> T) -> T {
        size::within_budget(read)
    }

    /// Compiles none of them unless all are within the limits of size.
    pub(super) fn all_case_insensitive(patterns: &[&str]) -> Result<Vec<Self>, String> {
        let all: Result<Vec<_>, _> = patterns.iter().map(|it| checked(it, true)).collect();
        (patterns.iter().zip(all?))
            .map(|(pattern, translated)| Self::compile(pattern, translated, BACKTRACK_LIMIT))
            .collect()
    }

    fn compile(pattern: &str, translated: Translated, limit: usize) -> Result<Self, String> {
        let whole = build(&format!(r"\A(?:{})\z", translated.pattern), limit);
        Ok(Self(Arc::new(Compiled {
            source: pattern.to_owned(),
            whole: whole.map_err(|cause| invalid(pattern, &cause))?,
            anywhere: OnceLock::new(),
            translated,
        })))
    }

    /// The pattern as the user wrote it.
    pub fn as_str(&self) -> &str {
        &self.0.source
    }

    /// `Matcher.matches`: whether the whole text matches.
    pub fn matches(&self, text: &str) -> Result<bool, Error> {
        self.0.whole.is_match(text).map_err(|e| self.gave_up(&e))
    }

    /// Reads `$1`, `${name}` and backslash escapes as `Matcher.appendReplacement` does.
    pub fn replacement(&self, text: &str) -> Result<Replacement, String> {
        let groups = self.0.whole.captures_len();
        let no_group = |group: &str| {
            let pattern = self.as_str();
            format!("`{text}` refers to group {group}, which `{pattern}` does not have")
        };
        let mut pieces = Vec::new();
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            pieces.push(match (c, chars.next_if(|_| c == '\\' || c == '$')) {
                ('\\', Some(escaped)) => Piece::Char(escaped),
                ('\\', None) => return Err(format!("`{text}` ends in a lone backslash")),
                ('$', Some('{')) if chars.clone().any(|c| c == '}') => {
                    let name: String = chars.by_ref().take_while(|&c| c != '}').collect();
                    let mut groups = self.0.translated.group_names.iter();
                    let group = groups.find(|(known, _)| *known == name);
                    Piece::Group(group.ok_or_else(|| no_group(&name))?.1)
                }
                ('$', Some(digit @ '0'..='9')) => {
                    let longer =
                        |group: usize, c: char| Some(group * 10 + c.to_digit(10)? as usize);
                    let mut group = longer(0, digit).unwrap_or_default();
                    while let Some(next) = chars.peek().and_then(|&c| longer(group, c))
                        && next < groups
                    {
                        group = next;
                        chars.next();
                    }
                    if group >= groups {
                        return Err(no_group(&group.to_string()));
                    }
                    Piece::Group(group)
                }
                ('$', _) => {
                    return Err(format!(
                        "`{text}` has a `$` without a group; write `$1`, `${{name}}` or `\\$`"
                    ));
                }
                _ => Piece::Char(c),
            });
        }
        Ok(Replacement(pieces))
    }

    /// `Matcher.replaceFirst`: replaces the first match anywhere in the text.
    pub fn replace_first(&self, text: &str, replacement: &Replacement) -> Result<String, Error> {
        let compile = || build(&self.0.translated.pattern, BACKTRACK_LIMIT);
        let anywhere = self.0.anywhere.get_or_init(compile).as_ref();
        let captures = anywhere.map_err(|e| self.gave_up(e))?.captures(text);
        Ok(match captures.map_err(|e| self.gave_up(&e))? {
            Some(captures) => replacement.splice(text, &captures),
            None => text.to_owned(),
        })
    }

    /// What routers do: `replace_first` if the whole text matches, else `None`.
    pub fn replace_if_matches(
        &self,
        text: &str,
        replacement: &Replacement,
    ) -> Result<Option<String>, Error> {
        if self.matches(text)? {
            self.replace_first(text, replacement).map(Some)
        } else {
            Ok(None)
        }
    }

    fn gave_up(&self, error: &impl fmt::Display) -> Error {
        Error::permanent(
            format!(
                "the pattern `{}` could not be matched: {error}",
                self.as_str()
            ),
            "Simplify it, above all where a repeated group holds another repetition.",
        )
    }
}

fn checked(pattern: &str, ignore_case: bool) -> Result<Translated, String> {
    if pattern.len() > MAX_LENGTH {
        return Err("a pattern is too large: it has over 64 KiB; split it into several".into());
    }
    translate::translate(pattern, ignore_case)
        .and_then(|translated| size::reserve(&translated.pattern).map(|()| translated))
        .map_err(|cause| invalid(pattern, &cause))
}

fn build(text: &str, backtrack_limit: usize) -> Result<Regex, String> {
    let built = RegexBuilder::new(text)
        .backtrack_limit(backtrack_limit)
        .build();
    built.map_err(|error| match error {
        // The position counts in the translation, which the user never sees.
        fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
        other => other.to_string(),
    })
}

fn invalid(pattern: &str, cause: &str) -> String {
    format!("`{pattern}` is not a usable regular expression: {cause}")
}

impl Replacement {
    fn splice(&self, text: &str, captures: &Captures<'_, str>) -> String {
        let matched = captures.get(0).map_or(0..0, |whole| whole.range());
        let mut out = text[..matched.start].to_owned();
        for piece in &self.0 {
            match *piece {
                Piece::Char(c) => out.push(c),
                Piece::Group(group) => out.push_str(captures.get(group).map_or("", |m| m.as_str())),
            }
        }
        out + &text[matched.end..]
    }
}

impl fmt::Debug for JavaRegex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JavaRegex").field(&self.as_str()).finish()
    }
}
