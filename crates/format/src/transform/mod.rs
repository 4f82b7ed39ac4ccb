//! Connect's transform chain, run on drafts. What a transform would do to each record of a kind
//! is done once, to its schemas and expressions.

mod fields;
mod retype;
mod router;
mod step;
mod unwrap;

use db2stream_config::transforms::{FieldEdit, Predicate, Side, Transform, TransformKind};
use db2stream_model::{Error, Result};

use self::step::{Effect, Routes, fields_of};
use crate::connect::{Draft, Expr, Node};
use crate::value::Scalar;
use crate::warnings::Warnings;

/// What the chain makes of a draft.
pub(crate) enum Outcome {
    Kept(Box<Draft>),
    Dropped,
    /// The topic is this value of each record. Run the chain again with it among the routes.
    RoutedBy(Scalar),
}

/// `delete` is the draft of the delete that a tombstone follows.
pub(crate) fn apply(
    chain: &[Transform],
    mut draft: Draft,
    delete: Option<Draft>,
    routes: &[String],
    warnings: &mut Warnings,
) -> Result<Outcome> {
    if let Some(delete) = delete {
        draft.headers = headers_left_by(chain, delete)?;
    }
    let mut routes = routes.iter();
    for transform in chain {
        match apply_one(transform, &mut draft, &mut routes)? {
            Effect::None => {}
            Effect::Rewritten => warn_of_clear_columns(transform, &draft, warnings),
            Effect::Dropped => return Ok(Outcome::Dropped),
            Effect::RoutedBy(scalar) => return Ok(Outcome::RoutedBy(scalar)),
        }
    }
    Ok(Outcome::Kept(Box::new(draft)))
}

/// Kafka's transforms do not reach into an envelope, and take a name only in its own letter case.
fn warn_of_clear_columns(transform: &Transform, draft: &Draft, warnings: &mut Warnings) {
    let TransformKind::Edit {
        side,
        edit:
            FieldEdit::Mask { fields, .. }
            | FieldEdit::Replace {
                exclude: fields, ..
            },
        ..
    } = &transform.kind
    else {
        return;
    };
    let edited = match side {
        Side::Key => &draft.key,
        Side::Value => &draft.value,
    };
    let Some(edited) = edited else { return };
    let nested = edited
        .field("after")
        .filter(|_| unwrap::is_envelope(edited));
    for (column, _) in fields_of(nested.as_ref().unwrap_or(edited)).unwrap_or_default() {
        let Some(named) = fields
            .iter()
            .find(|name| name.eq_ignore_ascii_case(&column))
        else {
            continue;
        };
        let cause = if nested.is_some() {
            "it only sees the envelope's own fields; put ExtractNewRecordState before it, or use \
             column.exclude.list"
                .to_owned()
        } else if fields.contains(&column) {
            continue;
        } else {
            format!("it names {named}, and letter case counts")
        };
        warnings.once(format!(
            "transform {} leaves column {column} of topic {} in clear, because {cause}",
            transform.name, draft.topic
        ));
    }
}

/// In Debezium a tombstone shares its list of headers with its delete. So it also gets those that
/// `ExtractNewRecordState` adds to the delete, unless an earlier transform has copied the list.
fn headers_left_by(chain: &[Transform], mut delete: Draft) -> Result<Vec<(String, Node)>> {
    let shared = delete.headers.clone();
    for transform in chain {
        let unwraps = matches!(transform.kind, TransformKind::Unwrap(_));
        match apply_one(transform, &mut delete, &mut [].iter())? {
            Effect::None => {}
            _ if unwraps => return Ok(delete.headers),
            _ => break,
        }
    }
    Ok(shared)
}

fn apply_one(transform: &Transform, draft: &mut Draft, routes: &mut Routes<'_>) -> Result<Effect> {
    if let Some(condition) = &transform.condition
        && holds(&condition.predicate, draft)? == condition.negate
    {
        return Ok(Effect::None);
    }
    let effect = match &transform.kind {
        TransformKind::Filter => Ok(Effect::Dropped),
        TransformKind::Unwrap(options) => unwrap::apply(options, draft, routes),
        TransformKind::LogicalRouter(options) => router::route_logically(options, draft),
        TransformKind::RegexRouter(rewrite) => router::route(rewrite, draft),
        TransformKind::ValueToKey {
            fields,
            replace_null_with_default,
        } => fields::value_to_key(fields, *replace_null_with_default, draft),
        TransformKind::Edit {
            side,
            edit,
            replace_null_with_default,
        } => {
            let context = fields::Context {
                topic: &draft.topic,
                partition: draft.partition,
                defaults: *replace_null_with_default,
            };
            let payload = match side {
                Side::Key => &mut draft.key,
                Side::Value => &mut draft.value,
            };
            match payload {
                Some(node) => fields::edit(edit, &context, node).map(|edited| {
                    *node = edited;
                    Effect::Rewritten
                }),
                None => Ok(Effect::None),
            }
        }
    };
    effect.map_err(|error| error.context(format_args!("transform {}", transform.name)))
}

fn holds(predicate: &Predicate, draft: &Draft) -> Result<bool> {
    match predicate {
        Predicate::TopicNameMatches(pattern) => pattern.matches(&draft.topic),
        Predicate::HasHeaderKey(name) => Ok(draft.headers.iter().any(|(known, _)| known == name)),
        Predicate::RecordIsTombstone => match draft.value.as_ref() {
            Some(value) if value.schema.optional && matches!(value.expr, Expr::Scalar(_)) => {
                Err(Error::permanent(
                    "RecordIsTombstone cannot test a value that is one nullable column",
                    "Put the transform that has this predicate before ExtractField.",
                ))
            }
            value => Ok(value.is_none_or(Node::is_null)),
        },
    }
}
