//! Reads JsonConverter's output in one pass. `serde_json` keeps a number's digits only by parsing
//! each level of a document again, so it gets just the rare parts: escapes, arrays and schemas.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::datum::Datum;

/// Deeper than any record of a table.
const MAX_DEPTH: usize = 16;
/// No column is an object that begins like this.
const SCHEMA_START: &str = r#"{"type""#;

#[derive(Default)]
pub(crate) struct JsonParser {
    /// Most records repeat the schema of the one before.
    last_schema: String,
}

impl JsonParser {
    /// Takes a record with or without a schema. `None` if it is not JSON.
    pub(crate) fn parse<'a>(&mut self, bytes: &'a [u8]) -> Option<Datum<'a>> {
        let mut rest = str::from_utf8(bytes).ok()?;
        let mut datum = self.value(&mut rest, 0)?;
        let is_schema =
            |it: &Datum<'_>| matches!(it, Datum::Literal(text) if text.starts_with(SCHEMA_START));
        if datum.member("schema").is_some_and(is_schema)
            && let Datum::Struct(members) = &mut datum
            && let Some(index) = members.iter().position(|(name, _)| name == "payload")
        {
            datum = members.swap_remove(index).1;
        }
        rest.trim_ascii().is_empty().then_some(datum)
    }

    fn value<'a>(&mut self, rest: &mut &'a str, depth: usize) -> Option<Datum<'a>> {
        *rest = rest.trim_ascii_start();
        match rest.as_bytes().first()? {
            b'{' if depth < MAX_DEPTH => self.object(rest, depth),
            b'{' | b'[' => Some(Datum::Literal(raw_value(rest)?.into())),
            b'"' => string(rest).map(Datum::Text),
            _ => {
                let is_end = |byte: u8| matches!(byte, b',' | b'}' | ..=b' ');
                let is_numeric =
                    |byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
                let word = take(rest, rest.bytes().position(is_end).unwrap_or(rest.len()))?;
                let is_number = matches!(word.as_bytes().first()?, b'0'..=b'9' | b'-')
                    && word.bytes().all(is_numeric);
                match word {
                    "null" => Some(Datum::Null),
                    _ => (is_number || matches!(word, "true" | "false"))
                        .then(|| Datum::Literal(word.into())),
                }
            }
        }
    }

    fn object<'a>(&mut self, rest: &mut &'a str, depth: usize) -> Option<Datum<'a>> {
        let mut members = Vec::with_capacity(16);
        skip(rest, '{')?;
        while skip(rest, '}').is_none() {
            if !members.is_empty() {
                skip(rest, ',')?;
            }
            let name = string(rest)?;
            skip(rest, ':')?;
            let value = match depth == 0 && name == "schema" && rest.starts_with(SCHEMA_START) {
                true => Datum::Literal(self.schema(rest)?.into()),
                false => self.value(rest, depth + 1)?,
            };
            members.push((name, value));
        }
        Some(Datum::from_members(members))
    }

    fn schema<'a>(&mut self, rest: &mut &'a str) -> Option<&'a str> {
        if !self.last_schema.is_empty() && rest.starts_with(&self.last_schema) {
            return take(rest, self.last_schema.len());
        }
        raw_value(rest).inspect(|&schema| schema.clone_into(&mut self.last_schema))
    }
}

fn string<'a>(rest: &mut &'a str) -> Option<Cow<'a, str>> {
    let inner = rest.strip_prefix('"')?;
    let end = (inner.bytes()).position(|byte| matches!(byte, b'"' | b'\\'))?;
    if inner.as_bytes()[end] == b'\\' {
        return serde_json::from_str(raw_value(rest)?).ok().map(Cow::Owned);
    }
    *rest = inner.get(end + 1..)?;
    inner.get(..end).map(Cow::Borrowed)
}

fn raw_value<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
    take(rest, values.next()?.ok()?.get().len())
}

fn take<'a>(rest: &mut &'a str, length: usize) -> Option<&'a str> {
    let (taken, after) = rest.split_at_checked(length)?;
    *rest = after;
    Some(taken)
}

/// Passes the symbol and the blanks around it, if it is next.
fn skip(rest: &mut &str, symbol: char) -> Option<()> {
    *rest = (rest.trim_ascii_start().strip_prefix(symbol)?).trim_ascii_start();
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn read(text: &str) -> Option<String> {
        (JsonParser::default().parse(text.as_bytes())).map(|datum| datum.to_string())
    }

    #[test]
    fn spelling_and_schema_do_not_count_but_every_digit_does() {
        let plain = r#"{"A":"é","B":1234567890123456789012345678.901}"#;
        let spelled = r#"{"schema":{"type":"struct"},
            "payload": { "B": 1234567890123456789012345678.901, "A": "\u00e9" }}"#;
        assert_eq!(read(spelled).as_deref(), Some(plain));
        let columns = r#"{"payload":1,"schema":"mine"}"#;
        assert_eq!(read(columns).as_deref(), Some(columns));
    }

    #[test]
    fn what_is_not_json_is_nothing() {
        let objects = [
            "{",
            r#"{"A":1} x"#,
            r#"{"A":1,}"#,
            r#"{"A":}"#,
            r#"{"A":1 "B":2}"#,
        ];
        for text in objects
            .into_iter()
            .chain(["", "nul", "1x", "\"a", "Struct{ID=1}"])
        {
            assert_eq!(read(text), None, "{text}");
        }
        let deep = format!("{}1{}", r#"{"A":"#.repeat(10_000), "}".repeat(10_000));
        assert_eq!(read(&deep), Some(deep));
    }

    fn random_json(random: &mut fastrand::Rng, depth: usize) -> Json {
        let text = |random: &mut fastrand::Rng| -> String {
            let letters = ['a', 'ż', '"', '\\', '\n', '}', ',', ' '];
            (0..random.usize(..4))
                .map(|_| letters[random.usize(..8)])
                .collect()
        };
        match random.u8(..if depth < 3 { 8 } else { 5 }) {
            0 => Json::Null,
            1 => json!(random.bool()),
            2 => json!(random.i64(..)),
            3 => json!(text(random)),
            4 => json!([text(random), 0.5]),
            _ => (0..random.usize(..5))
                .map(|_| (text(random), random_json(random, depth + 1)))
                .collect(),
        }
    }

    #[test]
    fn it_reads_what_serde_json_writes_under_changing_schemas() {
        let (mut random, mut parser) = (fastrand::Rng::with_seed(3), JsonParser::default());
        for _ in 0..2000 {
            let (payload, schema) = (random_json(&mut random, 0), random.u8(..2));
            let text = format!(r#"{{"schema":{{"type":{schema}}},"payload":{payload:#}}}"#);
            let read = parser.parse(text.as_bytes()).unwrap().to_string();
            assert_eq!(read.parse::<Json>().unwrap(), payload);
            let cut = &text.as_bytes()[..random.usize(..text.len())];
            assert_eq!(parser.parse(cut), None);
        }
    }
}
