/// A pattern of Java's `SimpleDateFormat`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DatePattern(pub Vec<DatePiece>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatePiece {
    Literal(char),
    /// A pattern letter, and how often it is repeated.
    Field(u8, usize),
}

impl DatePattern {
    const LETTERS: &str = "GyYMLwWDdFEuaHkKhmsSzZX";

    /// The error is a note for the user.
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut quoted = false;
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            if c == '\'' && chars.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
            } else if quoted || !c.is_ascii_alphabetic() {
                pieces.push(DatePiece::Literal(c));
            } else {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                if !Self::LETTERS.contains(c) || (c == 'X' && count > 3) {
                    let run = c.to_string().repeat(count);
                    return Err(format!(
                        "`{run}` is not a field of SimpleDateFormat; put text in single quotes"
                    ));
                }
                pieces.push(DatePiece::Field(c as u8, count));
            }
        }
        if quoted {
            return Err(format!("`{pattern}` opens a single quote; close it too"));
        }
        Ok(Self(pieces))
    }
}
