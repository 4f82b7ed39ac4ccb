//! A script of whole records. The settings alone decide the schemas, so that they never depend on a row.

use db2stream_config::transforms::OwnScript;
use db2stream_model::{Error, Result};
use db2stream_script::Value;

use super::values::{View, fit, last_headers, retyped};
use super::{checked_topic, failed, wrong_result};
use crate::connect::{Draft, Expr, Kind, Node, Schema};
use crate::transform::step::{Effect, Varies};

pub(super) fn apply(options: &OwnScript, draft: &mut Draft) -> Result<Effect> {
    let is_row = |name: &&str| {
        let field = draft.value.as_ref().and_then(|value| value.field(name));
        field.is_some_and(|it| !it.schema.fields().is_empty() && it.schema.logical().is_none())
    };
    let images = Vec::from_iter(["before", "after"].into_iter().filter(is_row));
    let record = draft.has_values().then(|| record_of(draft));
    reshape(options, draft, &images);
    let Some(record) = record else {
        return Ok(Effect::NeedsValues(Varies::ALL));
    };
    let names = Value::List(images.iter().copied().map(Value::text).collect());
    let result = options.script.call(&[record, names]).map_err(failed)?;
    let parts = ["topic", "key", "value", "headers"].map(|name| result.get(name));
    let [
        Some(Value::Text(topic)),
        Some(key),
        Some(value),
        Some(headers @ Value::Struct(..)),
    ] = parts
    else {
        return match result {
            Value::Null => Ok(Effect::Dropped),
            _ => Err(wrong_result(
                format!("the script gives {}, and no record", result.kind()),
                "Have transform return the record, or null to drop it.",
            )),
        };
    };
    let (old_rows, old_keys) = (rows(draft.value.as_ref(), &images), key_fields(draft));
    if **topic != *draft.topic {
        draft.topic = checked_topic(topic)?;
    }
    draft.key = payload(options, "the key", draft.key.take(), key)?;
    draft.value = payload(options, "the value", draft.value.take(), value)?;
    draft.headers = new_headers(options, draft, headers)?;
    let new_rows = rows(draft.value.as_ref(), &images);
    refuse_clear_key(draft, &old_keys, [&old_rows, &new_rows])?;
    Ok(Effect::Rewritten)
}

fn record_of(draft: &Draft) -> Value {
    let side = |node: &Option<Node>| node.as_ref().map_or(Value::Null, |it| View::PLAIN.node(it));
    let headers = last_headers(draft).map(|(name, node)| (name, View::PLAIN.node(node)));
    Value::Map(Value::fields([
        ("topic", Value::text(&draft.topic)),
        ("key", side(&draft.key)),
        ("value", side(&draft.value)),
        ("headers", Value::Map(Value::fields(headers))),
    ]))
}

/// The fields of each row. A value without `images` is one itself.
fn rows(value: Option<&Node>, images: &[&str]) -> Vec<(String, Node)> {
    match images {
        [] => value.and_then(Node::fields).unwrap_or_default(),
        _ => (images
            .iter()
            .filter_map(|name| value?.field(name)?.fields())
            .flatten())
        .collect(),
    }
}

/// Rows gain and lose fields. In keys, a field only gets its new type.
fn reshape(options: &OwnScript, draft: &mut Draft, images: &[&str]) {
    if options.fields.is_empty() && options.dropped.is_empty() {
        return;
    }
    let reshaped = |node: &mut Node, is_row: bool| {
        let Some(mut fields) = node.fields() else {
            return;
        };
        for (name, kind) in &options.fields {
            match fields.iter_mut().find(|(known, _)| known == name) {
                Some((_, field)) => field.schema = retyped(&field.schema, *kind),
                None if is_row => {
                    let schema = retyped(&Schema::of(Kind::String).with_optional(true), *kind);
                    fields.push((
                        name.clone(),
                        Node {
                            schema,
                            expr: Expr::NULL,
                        },
                    ));
                }
                None => {}
            }
        }
        fields.retain(|(name, _)| !(is_row && options.dropped.contains(name)));
        *node = node.with_fields(fields);
    };
    let headers = draft.headers.iter_mut().map(|(_, node)| node);
    (draft.key.iter_mut().chain(headers)).for_each(|node| reshaped(node, false));
    match &mut draft.value {
        Some(value) if images.is_empty() => reshaped(value, true),
        Some(value) => {
            let mut fields = value.fields().unwrap_or_default();
            let rows = fields
                .iter_mut()
                .filter(|it| images.contains(&it.0.as_str()));
            rows.for_each(|(_, row)| reshaped(row, true));
            *value = value.with_fields(fields);
        }
        None => {}
    }
}

fn payload(
    options: &OwnScript,
    name: &str,
    old: Option<Node>,
    new: &Value,
) -> Result<Option<Node>> {
    match (old, new) {
        (old, Value::Null) => Ok(old.filter(Node::is_null)),
        (Some(Node { schema, expr }), _) => {
            let expr = fit(options, (name, &schema), &expr, new)?;
            Ok(Some(Node { schema, expr }))
        }
        (None, _) => Err(wrong_result(
            format!("the script gives {} as {name}, which is null", new.kind()),
            "Leave it null, since it has no schema.",
        )),
    }
}

fn new_headers(options: &OwnScript, draft: &Draft, given: &Value) -> Result<Vec<(String, Node)>> {
    let mut headers = Vec::new();
    for (at, (name, node)) in draft.headers.iter().enumerate() {
        let is_shown = draft.header_names().skip(at + 1).all(|later| later != name);
        let expr = match given.get(name) {
            Some(value) if is_shown => fit(options, (name, &node.schema), &node.expr, value)?,
            Some(_) => node.expr.clone(),
            None => continue,
        };
        let schema = node.schema.clone();
        headers.push((name.clone(), Node { schema, expr }));
    }
    let Value::Struct(given, _) = given else {
        return Ok(headers);
    };
    for (name, value) in given
        .iter()
        .filter(|it| draft.header_names().all(|old| old != it.0))
    {
        let Value::Text(text) = value else {
            let cause = format!("the script gives {} as a new header", value.kind());
            return Err(wrong_result(cause, "Give a string."));
        };
        headers.push((name.clone(), Node::text(&**text)));
    }
    Ok(headers)
}

/// The fields of the key, and of the keys in the headers of a key change, each with its place.
fn key_fields(draft: &Draft) -> Vec<(String, String, Node)> {
    let headers = draft
        .headers
        .iter()
        .map(|(name, node)| (name.as_str(), node));
    let keys = draft.key.iter().map(|node| ("", node)).chain(headers);
    let fields = keys.flat_map(|(place, node)| {
        let fields = node.fields().into_iter().flatten();
        fields.map(move |(name, field)| (place.to_owned(), name, field))
    });
    fields.collect()
}

/// A script that changes a column in the value, and not in the key, has hidden nothing.
fn refuse_clear_key(
    draft: &Draft,
    old_keys: &[(String, String, Node)],
    [old_rows, new_rows]: [&[(String, Node)]; 2],
) -> Result<()> {
    let differ = |a: &Node, b: &Node| match (&a.expr, &b.expr) {
        (Expr::Constant(x), Expr::Constant(y)) => {
            (!a.is_null()).then(|| !x.datum().same_as(y.datum()))
        }
        _ => None,
    };
    for (place, name, new) in key_fields(draft) {
        let old = old_keys.iter().find(|it| it.0 == place && it.1 == name);
        let mut in_rows = old_rows
            .iter()
            .zip(new_rows)
            .filter(|(old, _)| old.0 == name);
        if old.is_some_and(|old| differ(&old.2, &new) == Some(false))
            && in_rows.any(|(old, new)| !new.1.is_null() && differ(&old.1, &new.1) == Some(true))
        {
            return Err(Error::permanent(
                format!(
                    "the script changes {name} in the value, but the key would have it in clear"
                ),
                "Name it in the fields of a script with transformField, which gets it everywhere.",
            ));
        }
    }
    Ok(())
}
