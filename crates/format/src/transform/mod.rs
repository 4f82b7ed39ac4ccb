//! Connect's transform chain, run on drafts. What a transform would do to each record of a kind
//! is done once, to its schemas and expressions.

mod fields;
mod masks;
mod retype;
mod router;
mod step;
mod unwrap;

use db2stream_config::transforms::{Predicate, Side, Transform, TransformKind};
use db2stream_model::{Error, Result};

use self::step::{Effect, Routes};
use crate::connect::{Draft, Expr, Node};
use crate::value::Scalar;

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
) -> Result<Outcome> {
    if let Some(delete) = delete {
        draft.headers = headers_left_by(chain, delete)?;
    }
    let (mut routes, mut masked) = (routes.iter(), masks::Masked::default());
    for transform in chain {
        let columns = masks::columns_of(transform, &draft);
        match apply_one(transform, &mut draft, &mut routes)? {
            Effect::Rewritten if !columns.is_empty() => masked.add(transform, columns),
            Effect::None | Effect::Rewritten => {}
            Effect::Dropped => return Ok(Outcome::Dropped),
            Effect::RoutedBy(scalar) => return Ok(Outcome::RoutedBy(scalar)),
        }
    }
    masked.refuse_in_key(&draft)?;
    Ok(Outcome::Kept(Box::new(draft)))
}

/// The draft's shape after the chain, which `route.by.field` does not change. `None` if the record
/// is dropped, or refused, which the compiling of its plan reports.
pub(crate) fn on_any_route(chain: &[Transform], draft: Draft) -> Option<Draft> {
    let mut routes = Vec::new();
    loop {
        match apply(chain, draft.clone(), None, &routes).ok()? {
            Outcome::Kept(draft) => return Some(*draft),
            Outcome::RoutedBy(_) => routes.push(String::new()),
            Outcome::Dropped => return None,
        }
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
                Some(node) => masks::refuse_clear_columns(edit, node)
                    .and_then(|()| fields::edit(edit, &context, node))
                    .map(|edited| {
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
