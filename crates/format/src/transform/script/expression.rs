//! Debezium's `Filter` and `ContentBasedRouter`.

use db2stream_config::transforms::{NullHandling, Scripted};
use db2stream_model::Result;
use db2stream_script::Value;

use super::values::View;
use super::{checked_topic, concerns, failed, wrong_result};
use crate::connect::{Draft, Expr, Node};
use crate::transform::step::{Effect, Varies};

pub(in crate::transform) fn evaluate(options: &Scripted, draft: &mut Draft) -> Result<Effect> {
    if !concerns(options.topics.as_ref(), draft)? {
        return Ok(Effect::None);
    }
    match (
        draft.value.as_ref().is_none_or(Node::is_null),
        options.nulls,
    ) {
        (true, NullHandling::Keep) => return Ok(Effect::None),
        (true, NullHandling::Drop) => return Ok(Effect::Dropped),
        _ => {}
    }
    if !draft.has_values() {
        let may_be_null =
            (draft.value.as_ref()).is_some_and(|it| matches!(it.expr, Expr::Scalar(_)));
        return Ok(Effect::NeedsValues(Varies {
            presence: !options.routes || may_be_null,
            topic: options.routes,
            ..Varies::default()
        }));
    }
    let result = options.expression.evaluate(variables(options, draft));
    match (result.map_err(failed)?, options.routes) {
        (Value::Boolean(true), false) | (Value::Null | Value::Unknown, true) => Ok(Effect::None),
        (Value::Boolean(false), false) => Ok(Effect::Dropped),
        (Value::Text(topic), true) => {
            draft.topic = checked_topic(&topic)?;
            Ok(Effect::None)
        }
        (other, false) => Err(wrong_result(
            format!("the condition gives {}", other.kind()),
            "Have it give true or false for every record.",
        )),
        (other, true) => Err(wrong_result(
            format!("the topic expression gives {}", other.kind()),
            "Have it give a string, or null to keep the topic.",
        )),
    }
}

/// In the order of [`db2stream_script::VARIABLES`].
pub(super) fn variables(options: &Scripted, draft: &Draft) -> [Value; 6] {
    let mentions = |word: &str| options.expression.text().contains(word);
    let view = View {
        defaults: options.replace_null_with_default,
        has_schemas: mentions("Schema") || mentions("schema"),
        has_schema_fields: mentions("field"),
    };
    let sides = [&draft.key, &draft.value].map(Option::as_ref);
    let [key, value] = sides.map(|it| it.map_or(Value::Null, |node| view.node(node)));
    let [key_schema, value_schema] =
        sides.map(|it| it.map_or(Value::Null, |it| view.schema(&it.schema)));
    let has_headers = mentions("header");
    let headers = super::values::last_headers(draft).filter(|_| has_headers);
    let headers = headers.map(|(name, node)| {
        let parts = [
            ("value", view.node(node)),
            ("schema", view.schema(&node.schema)),
        ];
        (name, Value::Map(Value::fields(parts)))
    });
    let (topic, headers) = (
        Value::text(&draft.topic),
        Value::Map(Value::fields(headers)),
    );
    [key, value, key_schema, value_schema, topic, headers]
}
