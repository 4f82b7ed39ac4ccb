//! A user's search condition, known to stay inside the parentheses that are put around it.

use super::{SqlToken, sql_tokens};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowPredicate {
    key: String,
    sql: String,
}

impl RowPredicate {
    /// `key` is the setting that holds it. Whether it is valid SQL is for Db2 to say.
    pub fn parse(key: &str, sql: &str) -> Result<Self, String> {
        if sql.contains(|c: char| c.is_control() && !c.is_ascii_whitespace()) {
            return Err("holds a control character; write such a value as X'..'".into());
        }
        let mut depth = 0_usize;
        for (_, token) in sql_tokens(sql) {
            let flaw = match token {
                SqlToken::Comment => "holds a comment",
                SqlToken::Unclosed => "has a quote or a comment that is never closed",
                SqlToken::Symbol(';') => "holds a semicolon",
                SqlToken::Symbol('?') => "holds a parameter marker",
                SqlToken::Symbol(')') if depth == 0 => "closes a parenthesis that it did not open",
                SqlToken::Symbol(symbol) => {
                    depth = depth + usize::from(symbol == '(') - usize::from(symbol == ')');
                    continue;
                }
                _ => continue,
            };
            return Err(not_one_predicate(flaw));
        }
        match sql_tokens(sql).next() {
            _ if depth > 0 => Err(not_one_predicate("leaves a parenthesis open")),
            None => Err(not_one_predicate("is empty")),
            Some((_, first)) if first.is("WHERE") || first.is("SELECT") => {
                Err(not_one_predicate("starts with SELECT or WHERE"))
            }
            Some(_) => Ok(Self {
                key: key.into(),
                sql: sql.into(),
            }),
        }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// Whether it has an identifier that spells this name.
    pub fn names(&self, name: &str) -> bool {
        sql_tokens(&self.sql).any(|(_, token)| match token {
            SqlToken::Word(word) => {
                word.to_uppercase() == name || word.to_ascii_uppercase() == name
            }
            SqlToken::Delimited(text) => text.replace("\"\"", "\"").trim_end() == name,
            _ => false,
        })
    }

    /// Whether it shows signs of depending on more than its row: on the clock, chance or a subquery.
    pub fn may_drift(&self) -> bool {
        const SIGNS: [&str; 9] = [
            "SELECT",
            "CURRENT",
            "CURRENT_DATE",
            "CURRENT_TIME",
            "CURRENT_TIMESTAMP",
            "SYSDATE",
            "NOW",
            "RAND",
            "RANDOM",
        ];
        sql_tokens(&self.sql).any(|(_, token)| SIGNS.iter().any(|sign| token.is(sign)))
    }
}

fn not_one_predicate(flaw: &str) -> String {
    format!("{flaw}; write one search condition, as it would stand after WHERE")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(sql: &str) -> Result<RowPredicate, String> {
        RowPredicate::parse("key", sql)
    }

    #[test]
    fn nothing_escapes_its_parentheses() {
        for (sql, flaw) in [
            ("A = 1) OR (1 = 1", "closes a parenthesis"),
            ("(A = 1", "leaves a parenthesis open"),
            ("A = 1 -- B", "comment"),
            ("A = 1 /* ( */", "comment"),
            ("A = 1 /* /* */", "never closed"),
            ("A = 1; DELETE FROM T", "semicolon"),
            ("A = 'it''s", "never closed"),
            ("\"A = 1", "never closed"),
            ("A = '(' OR B = 1)", "closes a parenthesis"),
            ("A = ?", "parameter marker"),
            ("A = 1\0 AND B = 2", "control character"),
            ("where A = 1", "WHERE"),
            (" ", "empty"),
        ] {
            let note = parse(sql).unwrap_err();
            assert!(note.contains(flaw), "{sql}: {note}");
        }
    }

    #[test]
    fn quoted_text_may_hold_anything() {
        for sql in [
            "A = ';--/*)?'",
            "\"a;)\"\"--\" IN ('', 'it''s', 'é')",
            "A - -1 > (2)\nOR B/2 = 1",
        ] {
            assert_eq!(parse(sql).unwrap().sql(), sql);
        }
    }

    #[test]
    fn names_are_spelled_as_db2_folds_them() {
        let predicate = parse("region = 'CITY' AND t.\"a\"\"b\" > 0").unwrap();
        let named = ["REGION", "region", "CITY", "a\"b"].map(|name| predicate.names(name));
        assert_eq!(named, [true, false, false, true]);
        assert!(!parse("A = 'CURRENT'").unwrap().may_drift());
        assert!(parse("DAY > current date").unwrap().may_drift());
    }
}
