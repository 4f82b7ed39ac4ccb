//! The members of an outbox's payload are known only from each event, so each is followed through
//! the rest of the chain as a table's columns are.

use db2stream_config::transforms::Transform;
use db2stream_model::{Code, Error, Result};

use super::fields::Spelling;
use super::guards::described;
use super::{Privacy, has_hiding_step};
use crate::connect::{Draft, Expr, Kind, Schema};
use crate::transform::Doubt;
use crate::value::{Argument, Constant, Scalar, Source};

/// `rest` is what follows the router that has made the `event`.
pub(crate) fn refuse_clear_members(rest: &[Transform], event: &Draft) -> Result<()> {
    if !has_hiding_step(rest) {
        return Ok(());
    }
    let (mut draft, mut paths) = (event.clone(), Vec::new());
    if let Some(value) = &mut draft.value {
        number("payload", &value.schema, &mut value.expr, &mut paths);
    }
    if paths.is_empty() {
        return Ok(());
    }
    let spelling = Spelling {
        paths,
        ignores_separators: true,
        is_payload: true,
    };
    let mut privacy = Privacy::default();
    privacy.follow(rest, draft, &spelling, Doubt::Hides, &[]);
    privacy.leak.map_or(Ok(()), |(name, field)| {
        let (transform, written, place) = (name.transform, name.written, described(&field).0);
        Err(Error::new(
            Code::Unwritable,
            format!(
                "transform {transform} names {written}, but the payload's member would go out in clear {place}"
            ),
            "Name it in its letter case, before any transform copies it. Only a script's fields \
             reach below the top level, and nothing reaches into JSON that stays text. If only the \
             top level is meant, rename that member first and hide the new name. If the name is not \
             meant for this event, keep the transform from its topic with a predicate.",
        ))
    })
}

/// Puts a column of its own in the place of each value.
fn number(path: &str, schema: &Schema, expr: &mut Expr, paths: &mut Vec<(usize, String)>) {
    match (&schema.kind, &mut *expr) {
        (Kind::Struct(fields), Expr::Struct(exprs)) => {
            for ((name, schema), expr) in fields.iter().zip(exprs) {
                number(&format!("{path}.{name}"), schema, expr, paths);
            }
        }
        (Kind::Array(item), Expr::Array(exprs)) => {
            (exprs.iter_mut()).for_each(|expr| number(path, item, expr, paths));
        }
        (_, Expr::Constant(Constant::Null)) => {}
        (_, Expr::Constant(constant)) => {
            let column = paths.len();
            paths.push((column, path.to_owned()));
            let text = match constant {
                Constant::Text(text) => text.as_str().into(),
                Constant::Bytes(bytes) => String::from_utf8_lossy(bytes),
                _ => "".into(),
            };
            // JSON that has stayed text holds all of its members.
            for (name, next) in text.split('"').zip(text.split('"').skip(1)) {
                if next.trim_start().starts_with(':') {
                    paths.push((column, format!("{path}.{}", name.trim_end_matches('\\'))));
                }
            }
            let (index, column) = (None, Some(column));
            let source = Source::Argument(Box::new(Argument { index, column }));
            *expr = Expr::Scalar(Scalar::new(source));
        }
        _ => {}
    }
}
