//! JSON to a tree that keeps lines, repeated keys and the exact text of numbers.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::document::Unreadable;
use super::tree::{MAX_DEPTH, Node, TOO_DEEP, Value};

pub(super) fn parse(text: &str) -> Result<Node, Unreadable> {
    check_depth(text)?;
    // A whole parse finds every syntax error, with its position in the file.
    let syntax = |error: serde_json::Error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let line = text.lines().nth(error.line().saturating_sub(1));
        let before = line.unwrap_or_default().char_indices();
        let column = before.take_while(|&(at, _)| at < error.column()).count();
        let hint = if cause == "invalid escape" {
            "; write a backslash twice"
        } else {
            ""
        };
        Unreadable::at(
            error.line(),
            column.max(1),
            &format!("not valid JSON: {cause}{hint}"),
        )
    };
    serde_json::from_str::<serde_json::Value>(text).map_err(syntax)?;
    let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |raw: &RawValue| {
        let offset = raw.get().as_ptr().addr() - text.as_ptr().addr();
        line_ends.partition_point(|&end| end < offset) + 1
    };
    serde_json::from_str(text)
        .and_then(|root| node(root, &line_of))
        .map_err(syntax)
}

fn node(raw: &RawValue, line_of: &dyn Fn(&RawValue) -> usize) -> serde_json::Result<Node> {
    let text = raw.get();
    let value = match text.as_bytes().first() {
        Some(b'{') => {
            let Members(members) = serde_json::from_str(text)?;
            let member = |(name, raw)| Ok((name, node(raw, line_of)?));
            Value::Map(
                members
                    .into_iter()
                    .map(member)
                    .collect::<serde_json::Result<_>>()?,
            )
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            let items = items.into_iter().map(|raw| node(raw, line_of));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        Some(b'"') => Value::Text(serde_json::from_str(text)?),
        Some(b'n') => Value::Null,
        _ => Value::Text(text.to_owned()),
    };
    Ok(Node {
        line: line_of(raw),
        value,
    })
}

fn check_depth(text: &str) -> Result<(), Unreadable> {
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Unreadable::at_offset(text, offset, TOO_DEEP));
        }
    }
    Ok(())
}

struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
