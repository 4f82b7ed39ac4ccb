//! A script of fields. It gets each named field wherever the record has it, so that none stays in clear.

use db2stream_config::transforms::{CastType, FieldType, OwnScript};
use db2stream_model::{Error, Result};
use db2stream_script::Value;

use super::failed;
use super::values::{View, fit, is_placeholder, retyped};
use crate::connect::{Draft, Expr, Kind, Node, Schema};
use crate::transform::step::{Effect, Varies};
use crate::value::Op;

type Visitor<'a> = dyn FnMut(&str, &mut Schema, &mut Expr) -> Result<()> + 'a;

/// Visits all that is no struct and no array, also in a struct that is null, since Avro gives
/// `before` and `after` one type.
fn visit(
    options: &OwnScript,
    (name, schema): (&str, &mut Schema),
    expr: &mut Expr,
    visitor: &mut Visitor<'_>,
) -> Result<()> {
    let is_named = options.fields.iter().any(|(known, _)| known == name);
    let is_source = schema.name.as_deref() == Some("io.debezium.connector.db2.Source");
    let mut none = Vec::new();
    match (schema.logical(), &mut schema.kind) {
        (None, Kind::Struct(_)) if is_named => Err(Error::permanent(
            format!("it names {name}, which is a struct"),
            "Name the fields inside it.",
        )),
        (None, Kind::Struct(_)) if is_source => Ok(()),
        (None, Kind::Struct(fields)) => {
            let mut exprs = parts(expr).unwrap_or(&mut none).iter_mut();
            for (name, schema) in fields {
                let mut null = Expr::NULL;
                let expr = exprs.next().unwrap_or(&mut null);
                visit(options, (name.as_str(), schema), expr, visitor)?;
            }
            Ok(())
        }
        (None, Kind::Array(item)) => {
            for expr in parts(expr).unwrap_or(&mut none) {
                visit(options, (name, &mut Schema::clone(item)), expr, visitor)?;
            }
            let mut null = Expr::NULL;
            visit(options, (name, &mut **item), &mut null, visitor)
        }
        _ => visitor(name, schema, expr),
    }
}

fn parts(expr: &mut Expr) -> Option<&mut Vec<Expr>> {
    match expr {
        Expr::Struct(parts) | Expr::Array(parts) => Some(parts),
        _ => None,
    }
}

pub(super) fn apply(options: &OwnScript, draft: &mut Draft) -> Result<Effect> {
    let (has_values, topic) = (draft.has_values(), Value::text(&draft.topic));
    let key = draft.key.iter_mut().map(|node| ("the key", node, true));
    let value = draft
        .value
        .iter_mut()
        .map(|node| ("the value", node, false));
    let headers = draft
        .headers
        .iter_mut()
        .map(|(name, node)| (name.as_str(), node, false));
    let (mut is_changed, mut varies) = (false, Varies::default());
    for (name, Node { schema, expr }, is_key) in key.chain(value).chain(headers) {
        visit(options, (name, schema), expr, &mut |name, schema, expr| {
            let Some((name, kind)) = options.fields.iter().find(|(known, _)| known == name) else {
                return Ok(());
            };
            is_changed = true;
            varies.key |= is_key;
            let (given, new) = (View::PLAIN.value(schema, expr), retyped(schema, *kind));
            *expr = match &*expr {
                Expr::Scalar(scalar) if *kind == Some(FieldType::String) => {
                    Expr::Scalar((scalar.clone().then(Op::Script)).then(Op::Cast(CastType::String)))
                }
                Expr::Scalar(scalar) => Expr::Scalar(scalar.clone().then(Op::Script)),
                _ if matches!(given, Value::Null | Value::Unknown) => expr.clone(),
                old if is_placeholder(options, old) => fit(options, (name, &new), old, &given)?,
                old => {
                    let result = options
                        .script
                        .call(&[given, Value::text(name), topic.clone()]);
                    fit(options, (name, &new), old, &result.map_err(failed)?)?
                }
            };
            *schema = new;
            Ok(())
        })?;
    }
    Ok(match (is_changed, has_values) {
        (false, _) => Effect::None,
        (true, true) => Effect::Rewritten,
        // One value always gives one result, so a row still tells what its record must be.
        (true, false) => Effect::NeedsValues(varies),
    })
}
