//! Just enough of SQL's spelling to tell its words and parentheses from text that only looks like them.

/// One piece of SQL text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlToken<'a> {
    /// A keyword, an ordinary identifier or a number.
    Word(&'a str),
    /// A delimited identifier, without its outer quotes.
    Delimited(&'a str),
    Text,
    Comment,
    /// A quote or a comment that never ends.
    Unclosed,
    Symbol(char),
}

impl SqlToken<'_> {
    /// Whether this is the keyword, in any letter case.
    pub fn is(self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }
}

/// The tokens, each with the byte at which it starts.
pub fn sql_tokens(sql: &str) -> impl Iterator<Item = (usize, SqlToken<'_>)> {
    let mut rest = sql;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let start = sql.len() - rest.len();
        let (token, length) = first_token(rest)?;
        rest = &rest[length..];
        Some((start, token))
    })
}

fn first_token(text: &str) -> Option<(SqlToken<'_>, usize)> {
    let is_in_word = |c: char| c.is_alphanumeric() || "_$#@".contains(c);
    let up_to = |end: Option<usize>| end.unwrap_or(text.len());
    let unclosed = (SqlToken::Unclosed, text.len());
    Some(match text.chars().next()? {
        '\'' => quoted_length(text, '\'').map_or(unclosed, |length| (SqlToken::Text, length)),
        '"' => quoted_length(text, '"').map_or(unclosed, |length| {
            (SqlToken::Delimited(&text[1..length - 1]), length)
        }),
        _ if text.starts_with("--") => (SqlToken::Comment, up_to(text.find('\n'))),
        _ if text.starts_with("/*") => {
            comment_length(text).map_or(unclosed, |length| (SqlToken::Comment, length))
        }
        first if is_in_word(first) => {
            let length = up_to(text.find(|c| !is_in_word(c)));
            (SqlToken::Word(&text[..length]), length)
        }
        first => (SqlToken::Symbol(first), first.len_utf8()),
    })
}

/// A doubled quote stands for itself.
fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut end = 0;
    while text[end..].starts_with(quote) {
        end += 2 + text[end + 1..].find(quote)?;
    }
    Some(end)
}

/// Db2's bracketed comments nest.
fn comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}
