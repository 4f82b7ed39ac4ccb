//! Connect's transform chain, run on drafts. What a transform would do to each record of a kind
//! is done once, to its schemas and expressions. From the first transform that needs values on,
//! the chain is run on the draft of each record.

mod changed;
mod envelope;
mod expansion;
mod fields;
mod headers;
mod literal;
mod nesting;
mod outbox;
mod partition;
mod record_size;
mod retype;
mod router;
mod script;
mod selection;
mod sketch;
mod step;
mod timezone;
mod unwrap;

use db2stream_config::transforms::{Predicate, Side, Transform, TransformKind};
use db2stream_model::{Error, Result};

pub(crate) use self::outbox::EnvelopeNames;
pub(crate) use self::partition::field_at;
pub(crate) use self::selection::Selection;
pub(crate) use self::sketch::{Doubt, Stage, on_any_route, sketch, sketch_with};
use self::step::{Effect, Pass, Varies};
use crate::connect::{Draft, Expr, Node};
use crate::privacy::refuse_clear_members;
use crate::value::Scalar;

/// What the chain makes of a draft.
pub(crate) enum Outcome {
    Kept(Box<Draft>, Option<Selection>),
    Dropped,
    /// The topic is this value of each record. Run the chain again with it among the routes.
    RoutedBy(Scalar),
    NeedsValues(Box<Rest>),
}

/// The part of a chain that is run for each record.
pub(crate) struct Rest {
    /// What the steps before it have made.
    pub draft: Draft,
    first_step: usize,
    selection: Option<Selection>,
}

impl Rest {
    /// For a converter that needs the values of a draft which has passed the whole chain.
    pub fn after(chain: &[Transform], draft: Draft, selection: Option<Selection>) -> Self {
        Self {
            draft,
            first_step: chain.len(),
            selection,
        }
    }

    /// `record` is [`Self::draft`] with values. `None` if it is dropped.
    pub fn apply(
        &self,
        chain: &[Transform],
        mut record: Draft,
        names: &mut EnvelopeNames,
    ) -> Result<Option<(Draft, Option<Selection>)>> {
        let (mut selection, mut is_unexpanded) = (self.selection.clone(), false);
        let mut pass = Pass {
            envelope_names: Some(names),
            ..Pass::default()
        };
        for (at, transform) in chain.iter().enumerate().skip(self.first_step) {
            let expands =
                matches!(&transform.kind, TransformKind::EventRouter(it) if it.expansion.is_some());
            if let Some(selection) = &mut selection {
                selection.note(transform, &record.topic);
            }
            let effect = apply_one(transform, &mut record, &mut pass);
            match effect.map_err(|error| match is_unexpanded {
                true => outbox::blame_text_payload(error, transform),
                false => error,
            })? {
                Effect::Rewritten if expands => {
                    refuse_clear_members(&chain[at + 1..], &record)?;
                    is_unexpanded = outbox::has_text_value(&record);
                }
                Effect::None | Effect::Rewritten => {}
                Effect::Dropped => return Ok(None),
                Effect::RoutedBy(_) | Effect::NeedsValues(_) => {
                    return Err(Error::permanent(
                        format!("transform {} got a record without values", transform.name),
                        "This is a defect of db2stream; please report it.",
                    ));
                }
            }
        }
        Ok(Some((record, selection)))
    }
}

/// `delete` is the draft of the delete that a tombstone follows.
pub(crate) fn apply(
    chain: &[Transform],
    mut draft: Draft,
    delete: Option<Draft>,
    routes: &[String],
    names: &mut EnvelopeNames,
) -> Result<Outcome> {
    if let Some(delete) = delete {
        draft.partition = partition_of(chain, &delete);
        draft.headers = headers_left_by(chain, delete);
    }
    let mut pass = Pass {
        routes: routes.iter(),
        envelope_names: Some(names),
    };
    let mut selection = Selection::start(chain);
    for (at, transform) in chain.iter().enumerate() {
        let before = draft.clone();
        match apply_one(transform, &mut draft, &mut pass)? {
            Effect::None | Effect::Rewritten => {}
            Effect::Dropped => return Ok(Outcome::Dropped),
            Effect::RoutedBy(scalar) => return Ok(Outcome::RoutedBy(scalar)),
            Effect::NeedsValues(_) => {
                return Ok(Outcome::NeedsValues(Box::new(Rest {
                    draft: before,
                    first_step: at,
                    selection,
                })));
            }
        }
        if let Some(selection) = &mut selection {
            selection.note(transform, &before.topic);
        }
    }
    Ok(Outcome::Kept(Box::new(draft), selection))
}

/// A tombstone goes where its delete would, even if a later transform drops that.
fn partition_of(chain: &[Transform], delete: &Draft) -> Expr {
    let routes = |it: &Transform| matches!(it.kind, TransformKind::PartitionRouting(_));
    let routed = (chain.iter().rposition(routes))
        .and_then(|last| on_any_route(&chain[..=last], delete.clone()));
    routed.map_or(Expr::NULL, |delete| delete.partition)
}

/// In Debezium a tombstone shares its list of headers with its delete. So it also gets those that
/// transforms add to the delete, until one has copied the list.
pub(crate) fn headers_left_by(chain: &[Transform], mut delete: Draft) -> Vec<(String, Node)> {
    let mut shared = delete.headers.clone();
    for transform in chain {
        let unwraps = matches!(transform.kind, TransformKind::Unwrap(_));
        // An error is the delete's to report, if it gets so far.
        match apply_one(transform, &mut delete, &mut Pass::default()) {
            Ok(Effect::None) => shared.clone_from(&delete.headers),
            // The draft that it leaves has its fields in clear, and must not reach a record.
            _ if matches!(transform.kind, TransformKind::OwnScript(_)) => break,
            Ok(Effect::NeedsValues(varies)) if !varies.shape => {}
            Ok(_) if unwraps => return delete.headers,
            _ => break,
        }
    }
    shared
}

fn apply_one(transform: &Transform, draft: &mut Draft, pass: &mut Pass<'_>) -> Result<Effect> {
    if let Some(condition) = &transform.condition {
        match holds(&condition.predicate, draft)? {
            Some(holds) if holds == condition.negate => return Ok(Effect::None),
            Some(_) => {}
            None => return Ok(Effect::NeedsValues(Varies::ALL)),
        }
    }
    let effect = match &transform.kind {
        // These take a null for a tombstone.
        TransformKind::Unwrap(_) | TransformKind::EventRouter(_) if may_be_null(draft) => {
            Ok(Effect::NeedsValues(Varies {
                presence: true,
                ..Varies::default()
            }))
        }
        TransformKind::Filter => Ok(Effect::Dropped),
        TransformKind::Scripted(options) => script::evaluate(options, draft),
        TransformKind::OwnScript(options) => script::run(options, draft),
        TransformKind::Unwrap(options) => unwrap::apply(options, draft, &mut pass.routes),
        TransformKind::EventRouter(options) => outbox::apply(options, draft, pass),
        TransformKind::ChangedFields(options) => Ok(changed::apply(options, draft)),
        TransformKind::PartitionRouting(options) => partition::apply(options, draft),
        TransformKind::RecordSize(options) => Ok(record_size::apply(options, draft)),
        TransformKind::TimestampRouter(options) => {
            router::route_by_time(options, draft, &mut pass.routes)
        }
        TransformKind::LogicalRouter(options) => router::route_logically(options, draft),
        TransformKind::RegexRouter(rewrite) => router::route(rewrite, draft),
        TransformKind::TopicCase(change) => Ok(router::change_case(*change, draft)),
        TransformKind::Timezone(options) => timezone::convert(options, draft),
        TransformKind::SourceSchema => envelope::add_source_schema(draft),
        TransformKind::SchemaChangeFilter(types) => envelope::filter_schema_changes(types, draft),
        TransformKind::Headers(edit) => headers::edit(edit, draft),
        TransformKind::Hoist {
            side,
            field,
            wraps_null,
        } => Ok(nesting::hoist(*side, field, *wraps_null, draft)),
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
                partition: &draft.partition,
                timestamp: &draft.timestamp,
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

/// Whether the value is one nullable column.
fn may_be_null(draft: &Draft) -> bool {
    let value = draft.value.as_ref();
    value.is_some_and(|it| it.schema.optional && matches!(it.expr, Expr::Scalar(_)))
}

/// `None` if that depends on the record's values.
fn holds(predicate: &Predicate, draft: &Draft) -> Result<Option<bool>> {
    Ok(Some(match predicate {
        Predicate::TopicNameMatches(pattern) => pattern.matches(&draft.topic)?,
        Predicate::HasHeaderKey(name) => draft.header_names().any(|known| known == name),
        Predicate::RecordIsTombstone if may_be_null(draft) => {
            return Ok(None);
        }
        Predicate::RecordIsTombstone => draft.value.as_ref().is_none_or(Node::is_null),
    }))
}
