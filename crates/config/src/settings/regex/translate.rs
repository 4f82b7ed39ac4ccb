//! Rewrites Java's syntax so that nothing depends on what the two dialects read differently.
//!
//! Flags are applied here and never passed on, because Java folds only ASCII letters by default
//! and has its own idea of a line's end. What has no translation is an error.

const MAX_DEPTH: usize = 60;
const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";
const HORIZONTAL_SPACE: &str =
    r"\x{20}\t\x{A0}\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}";
const VERTICAL_SPACE: &str = r"\x{A}-\x{D}\x{85}\x{2028}\x{2029}";

pub(super) struct Translated {
    pub pattern: String,
    pub group_names: Vec<(String, usize)>,
}

pub(super) fn translate(pattern: &str, ignore_case: bool) -> Result<Translated, String> {
    let mut parser = Parser {
        chars: unquote(pattern),
        at: 0,
        flags: Flags {
            ignore_case,
            ..Flags::default()
        },
        groups: 0,
        group_names: Vec::new(),
    };
    let pattern = parser.sequence(0)?;
    if parser.at < parser.chars.len() {
        return Err("a `)` has no `(`".into());
    }
    Ok(Translated {
        pattern,
        group_names: parser.group_names,
    })
}

/// Replaces each `\Q...\E` by escaped characters.
fn unquote(pattern: &str) -> Vec<char> {
    let mut out = String::new();
    let mut chars = pattern.chars().peekable();
    let mut quoted = false;
    while let Some(c) = chars.next() {
        if c == '\\' && chars.next_if_eq(if quoted { &'E' } else { &'Q' }).is_some() {
            quoted = !quoted;
        } else if quoted {
            out.push_str(&code(c));
        } else {
            out.push(c);
            out.extend(chars.next_if(|_| c == '\\'));
        }
    }
    out.chars().collect()
}

fn code(c: char) -> String {
    format!(r"\x{{{:X}}}", u32::from(c))
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    unicode_case: bool,
    unicode_classes: bool,
    dot_all: bool,
    comments: bool,
}

enum Escape {
    Char(char),
    /// A class in brackets.
    Class(String),
}

struct Parser {
    chars: Vec<char>,
    at: usize,
    flags: Flags,
    groups: usize,
    group_names: Vec<(String, usize)>,
}

impl Parser {
    fn peek(&self) -> Option<char> {
        self.chars.get(self.at).copied()
    }

    fn take(&mut self) -> Option<char> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn eat(&mut self, text: &str) -> bool {
        let ahead = self.chars[self.at..].iter().copied().take(text.len());
        let found = ahead.eq(text.chars());
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn until(&mut self, end: char) -> Option<String> {
        let length = self.chars[self.at..].iter().position(|&c| c == end)?;
        let text = self.chars[self.at..][..length].iter().collect();
        self.at += length + 1;
        Some(text)
    }

    fn skip_comments(&mut self) {
        while self.flags.comments {
            match self.peek() {
                Some('#') => while self.take().is_some_and(|c| c != '\n') {},
                Some(c) if c.is_ascii_whitespace() => self.at += 1,
                _ => break,
            }
        }
    }

    /// Reads up to, and not including, a closing parenthesis or the end.
    fn sequence(&mut self, depth: usize) -> Result<String, String> {
        if depth > MAX_DEPTH {
            return Err("it is nested too deeply".into());
        }
        let mut out = String::new();
        loop {
            self.skip_comments();
            let Some(c) = self.peek().filter(|&c| c != ')') else {
                return Ok(out);
            };
            self.at += 1;
            let atom = match c {
                '|' => {
                    out.push('|');
                    continue;
                }
                '(' => match self.group(depth)? {
                    Some(group) => group,
                    None => continue,
                },
                '[' => {
                    let class = self.class(depth)?;
                    self.fold_unicode(class)
                }
                '.' if self.flags.dot_all => "(?s:.)".into(),
                '.' => format!("[^{LINE_ENDS}]"),
                '^' => r"\A".into(),
                '$' => end_of_text(),
                '*' | '+' | '?' | '{' => {
                    return Err(format!(
                        "`{c}` has nothing to repeat; any text is `.*`, and `\\{c}` is the \
                         character itself"
                    ));
                }
                '\\' => self.escaped_atom()?,
                _ => self.literal(c),
            };
            out.push_str(&atom);
            out.push_str(&self.quantifier()?);
        }
    }

    fn quantifier(&mut self) -> Result<String, String> {
        self.skip_comments();
        let mut out = match self.peek() {
            Some('*' | '+' | '?') => self.take().into_iter().collect(),
            Some('{') => {
                self.at += 1;
                let bounds = self.until('}').filter(|bounds| {
                    let (low, high) = bounds.split_once(',').unwrap_or((bounds, ""));
                    let number =
                        |text: &str| text.parse::<u32>().ok().filter(|_| !text.starts_with('+'));
                    number(low).is_some() && (high.is_empty() || number(low) <= number(high))
                });
                let hint = "a repetition is `{n}` or `{n,m}`; in a list, write its comma as `\\,`";
                format!("{{{}}}", bounds.ok_or(hint)?)
            }
            _ => return Ok(String::new()),
        };
        if matches!(self.peek(), Some('?' | '+')) {
            out.extend(self.take());
        }
        Ok(out)
    }

    /// `None` for a group that only sets flags.
    fn group(&mut self, depth: usize) -> Result<Option<String>, String> {
        let outer = self.flags;
        let kinds = ["?:", "?=", "?!", "?>", "?<=", "?<!"];
        let kind = if let Some(kind) = kinds.into_iter().find(|kind| self.eat(kind)) {
            kind
        } else if self.eat("?<") {
            let name = self.until('>').ok_or("a group's name has no `>`")?;
            self.groups += 1;
            self.group_names.push((name, self.groups));
            ""
        } else if self.eat("?") {
            if self.set_flags()? == ')' {
                return Ok(None);
            }
            "?:"
        } else {
            self.groups += 1;
            ""
        };
        let body = self.sequence(depth + 1)?;
        self.take().ok_or("a `(` has no `)`")?;
        self.flags = outer;
        Ok(Some(format!("({kind}{body})")))
    }

    /// Returns the `)` or `:` that ends the flags.
    fn set_flags(&mut self) -> Result<char, String> {
        let mut on = true;
        loop {
            match self.take().ok_or("a `(` has no `)`")? {
                end @ (')' | ':') => return Ok(end),
                '-' => on = false,
                'i' => self.flags.ignore_case = on,
                'u' => self.flags.unicode_case = on,
                'U' => (self.flags.unicode_classes, self.flags.unicode_case) = (on, on),
                's' => self.flags.dot_all = on,
                'x' => self.flags.comments = on,
                other => return Err(format!("the flag `{other}` is not supported")),
            }
        }
    }

    fn literal(&self, c: char) -> String {
        self.fold_unicode(format!("[{}]", self.range(c, c)))
    }

    fn fold_unicode(&self, atom: String) -> String {
        if self.flags.ignore_case && self.flags.unicode_case {
            format!("(?i:{atom})")
        } else {
            atom
        }
    }

    /// A range for use in a class, with its ASCII letters in the other case too if need be.
    fn range(&self, low: char, high: char) -> String {
        let mut out = format!("{}-{}", code(low), code(high));
        for (first, last) in [('a', 'z'), ('A', 'Z')] {
            let (low, high) = (low.max(first), high.min(last));
            if self.flags.ignore_case && low <= high {
                let other_case = |c: char| char::from(c as u8 ^ 0x20);
                out.extend([other_case(low), '-', other_case(high)]);
            }
        }
        out
    }

    fn class(&mut self, depth: usize) -> Result<String, String> {
        if depth > MAX_DEPTH {
            return Err("it is nested too deeply".into());
        }
        let unclosed = "a `[` has no `]`; in a list, write a comma inside a pattern as `\\,`";
        let mut out = String::from(if self.eat("^") { "[^" } else { "[" });
        let start = out.len();
        loop {
            self.skip_comments();
            let item = match self.take().ok_or(unclosed)? {
                ']' if out.len() > start => return Ok(out + "]"),
                '[' => Escape::Class(self.class(depth + 1)?),
                '&' if self.eat("&") => Escape::Class("&&".into()),
                '\\' => self.escape()?,
                c => Escape::Char(c),
            };
            match item {
                Escape::Class(class) => out.push_str(&class),
                Escape::Char(low) => {
                    let high = self.range_end(low)?;
                    out.push_str(&self.range(low, high));
                }
            }
        }
    }

    fn range_end(&mut self, low: char) -> Result<char, String> {
        if matches!(self.chars.get(self.at + 1), None | Some('[' | ']')) || !self.eat("-") {
            return Ok(low);
        }
        let high = match self.take() {
            Some('\\') => self.escape()?,
            other => Escape::Char(other.unwrap_or(low)),
        };
        match high {
            Escape::Char(high) if low <= high => Ok(high),
            _ => Err(format!("the range that starts at `{low}` is not valid")),
        }
    }

    fn escaped_atom(&mut self) -> Result<String, String> {
        let word = format!("[{}]", self.shorthand('w'));
        let boundary = format!("(?<={word})(?!{word})|(?<!{word})(?={word})");
        Ok(match self.take() {
            Some('A') => r"\A".into(),
            Some('z') => r"\z".into(),
            Some('Z') => end_of_text(),
            Some('b') => format!("(?:{boundary})"),
            Some('B') => format!("(?!{boundary})"),
            Some('R') => format!(r"(?:\r\n|[{VERTICAL_SPACE}])"),
            Some('k') if self.eat("<") => {
                let name = self.until('>').ok_or("a group's name has no `>`")?;
                let group = self.group_names.iter().find(|(known, _)| *known == name);
                self.back_reference(group.ok_or(format!("no group is named `{name}`"))?.1)
            }
            Some(digit @ '1'..='9') => {
                let mut group = digit as usize - '0' as usize;
                while let Some(next) = self.peek().and_then(|c| c.to_digit(10))
                    && group * 10 + next as usize <= self.groups
                {
                    group = group * 10 + next as usize;
                    self.at += 1;
                }
                self.back_reference(group)
            }
            other => {
                self.at -= usize::from(other.is_some());
                match self.escape()? {
                    Escape::Char(c) => self.literal(c),
                    Escape::Class(class) => class,
                }
            }
        })
    }

    fn back_reference(&self, group: usize) -> String {
        let flag = if self.flags.ignore_case { "i" } else { "" };
        format!(r"(?{flag}:\{group})")
    }

    /// An escape that means the same inside and outside a class.
    fn escape(&mut self) -> Result<Escape, String> {
        let c = self.take().ok_or("it ends in a lone backslash")?;
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        let number = match c {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' | 'h' | 'H' | 'v' | 'V' => {
                let members = self.shorthand(c.to_ascii_lowercase());
                return Ok(Escape::Class(format!("[{negation}{members}]")));
            }
            'p' | 'P' => {
                let name = match self.take() {
                    Some('{') => self.until('}'),
                    letter => letter.map(String::from),
                };
                let members = self.property(&name.ok_or("a `\\p{` has no `}`")?)?;
                return Ok(Escape::Class(format!("[{negation}{members}]")));
            }
            't' => Some(9),
            'n' => Some(10),
            'f' => Some(12),
            'r' => Some(13),
            'a' => Some(7),
            'e' => Some(27),
            'c' => self.take().map(|c| u32::from(c) ^ 64),
            '0' => {
                let longest = if self.peek() <= Some('3') { 3 } else { 2 };
                (1..=longest).rev().find_map(|count| self.digits(count, 8))
            }
            'x' if self.eat("{") => self
                .until('}')
                .and_then(|hex| u32::from_str_radix(&hex, 16).ok()),
            'x' => self.digits(2, 16),
            'u' => match self.digits(4, 16) {
                Some(high @ 0xD800..0xDC00) if self.eat("\\u") => self
                    .digits(4, 16)
                    .filter(|low| (0xDC00..0xE000).contains(low))
                    .map(|low| 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)),
                other => other,
            },
            _ if c.is_ascii_alphanumeric() => None,
            _ => Some(u32::from(c)),
        };
        let character = number.and_then(char::from_u32).map(Escape::Char);
        character.ok_or(format!("the escape `\\{c}` is malformed or not supported"))
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        let mut digits = self.chars.get(self.at..self.at + count)?.iter();
        let number = digits.try_fold(0, |sum, c| Some(sum * radix + c.to_digit(radix)?))?;
        self.at += count;
        Some(number)
    }

    fn shorthand(&self, letter: char) -> &'static str {
        match (letter, self.flags.unicode_classes) {
            ('d', false) => "0-9",
            ('d', true) => r"\d",
            ('w', false) => "0-9A-Za-z_",
            ('w', true) => r"\w",
            ('s', false) => r"\x{20}\x{9}-\x{D}",
            ('s', true) => r"\s",
            ('h', _) => HORIZONTAL_SPACE,
            _ => VERTICAL_SPACE,
        }
    }

    /// The members of `\p{name}`.
    fn property(&self, name: &str) -> Result<String, String> {
        let either_case = self.flags.ignore_case;
        let unsupported = || format!("the class `\\p{{{name}}}` is not supported");
        let unicode = match name {
            "Lower" | "Upper" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph" | "Print"
            | "Blank" | "Cntrl" | "XDigit" | "Space" | "ASCII" => {
                return match name {
                    _ if self.flags.unicode_classes => Err(unsupported()),
                    "Lower" | "Upper" if either_case => Ok("A-Za-z".into()),
                    _ => Ok(format!("[:{}:]", name.to_lowercase())),
                };
            }
            "javaLetterOrDigit" => return Ok(r"\p{L}\p{Nd}".into()),
            "javaLowerCase" => "Lowercase",
            "javaUpperCase" => "Uppercase",
            "javaAlphabetic" => "Alphabetic",
            "javaLetter" => "L",
            "javaDigit" | "IsDigit" => "Nd",
            _ if name.starts_with("java") || name.starts_with("In") => return Err(unsupported()),
            _ => name.strip_prefix("Is").unwrap_or(name),
        };
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '=';
        match unicode {
            "Lu" | "Ll" | "Lt" if either_case => Ok(r"\p{Lu}\p{Ll}\p{Lt}".into()),
            "Lowercase" | "Uppercase" if either_case => Ok(r"\p{Cased}".into()),
            _ if unicode.chars().all(plain) => Ok(format!(r"\p{{{unicode}}}")),
            _ => Err(unsupported()),
        }
    }
}

/// Java's `$` also matches before a line end that closes the text.
fn end_of_text() -> String {
    format!(r"(?=(?:\r\n|[{LINE_ENDS}])?\z)")
}
