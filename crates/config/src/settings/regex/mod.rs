//! Java's regular expressions, translated for `fancy-regex`.

mod translate;

#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use db2stream_model::Error;
use fancy_regex::{Captures, Regex, RegexBuilder};

const BACKTRACK_LIMIT: usize = 10_000_000;

/// A pattern with the syntax and meaning of `java.util.regex`. Clones share the compiled form.
#[derive(Clone)]
pub struct JavaRegex(Arc<Compiled>);

struct Compiled {
    source: String,
    whole: Regex,
    anywhere: Regex,
    group_names: Vec<(String, usize)>,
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
        Self::compile(pattern, false)
    }

    /// With Java's `CASE_INSENSITIVE`, which folds ASCII letters only.
    pub fn case_insensitive(pattern: &str) -> Result<Self, String> {
        Self::compile(pattern, true)
    }

    fn compile(pattern: &str, ignore_case: bool) -> Result<Self, String> {
        let invalid = |cause| format!("`{pattern}` is not a usable regular expression: {cause}");
        let translated = translate::translate(pattern, ignore_case).map_err(invalid)?;
        let build = |text: &str| {
            RegexBuilder::new(text)
                .backtrack_limit(BACKTRACK_LIMIT)
                .build()
                .map_err(|error| match error {
                    // The position counts in the translation, which the user never sees.
                    fancy_regex::Error::ParseError(_, cause) => invalid(cause.to_string()),
                    other => invalid(other.to_string()),
                })
        };
        Ok(Self(Arc::new(Compiled {
            source: pattern.to_owned(),
            anywhere: build(&translated.pattern)?,
            whole: build(&format!(r"\A(?:{})\z", translated.pattern))?,
            group_names: translated.group_names,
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
        let groups = self.0.anywhere.captures_len();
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
                    let group = self.0.group_names.iter().find(|(known, _)| *known == name);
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
        let captures = self.0.anywhere.captures(text);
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

    fn gave_up(&self, error: &fancy_regex::Error) -> Error {
        Error::permanent(
            format!(
                "the pattern `{}` could not be matched: {error}",
                self.as_str()
            ),
            "Simplify it, above all where a repeated group holds another repetition.",
        )
    }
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
