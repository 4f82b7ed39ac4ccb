//! `ExtractNewRecordState`.

use db2stream_config::transforms::{DeleteHandling, EnvelopeField, Unwrap};
use db2stream_model::Result;

use super::fields::fields_with_defaults;
use super::step::{Effect, Routes, field_of, fields_of, rebuilt, required, unsuitable};
use crate::connect::{Draft, Expr, Kind, Node};
use crate::encode::Failure;
use crate::value::{Constant, ValueError};

pub(super) fn is_envelope(value: &Node) -> bool {
    let name = value.schema.name.as_deref();
    !value.is_null() && name.is_some_and(|name| name.ends_with(".Envelope"))
}

pub(super) fn apply(
    options: &Unwrap,
    draft: &mut Draft,
    routes: &mut Routes<'_>,
) -> Result<Effect> {
    let Some(envelope) = draft.value.clone().filter(|value| !value.is_null()) else {
        return Ok(on_tombstone(options, draft));
    };
    if !is_envelope(&envelope) {
        return Ok(Effect::None);
    }
    draft
        .headers
        .extend(picked(&options.add_headers, &envelope)?);

    let after = field_of(&envelope, "after")?;
    let deleted = after.is_null();
    let row = if deleted {
        field_of(&envelope, "before")?
    } else {
        after.clone()
    };
    if row.is_null() || (deleted && options.deletes == DeleteHandling::Drop) {
        return Ok(Effect::Dropped);
    }
    let rewrites = matches!(
        options.deletes,
        DeleteHandling::Rewrite | DeleteHandling::RewriteWithTombstone
    );
    let defaults = options.replace_null_with_default.filter(|_| rewrites);
    if let Some(name) = &options.route_by_field {
        match route_field(&row, name, defaults.filter(|_| !deleted))? {
            Expr::Scalar(scalar) => match routes.next() {
                Some(topic) => set_topic(draft, topic),
                None => return Ok(Effect::RoutedBy(scalar)),
            },
            Expr::Constant(Constant::Text(topic)) => set_topic(draft, &topic),
            _ => {}
        }
    }
    let mut fields = match (options.deletes, deleted) {
        _ if rewrites => {
            let mut fields = fields_with_defaults(&row, defaults)?;
            fields.push((
                "__deleted".into(),
                Node::text(deleted.to_string()).optional(),
            ));
            fields
        }
        (_, false) => fields_of(&row)?,
        (mode, true) => {
            // In the mode `tombstone` the null keeps its schema, which JsonConverter writes out.
            draft.value = (mode == DeleteHandling::Tombstone).then_some(after);
            drop_fields(options, draft)?;
            return Ok(Effect::Rewritten);
        }
    };
    fields.extend(picked(&options.add_fields, &envelope)?);
    draft.value = Some(required(rebuilt(&row, fields)?));
    drop_fields(options, draft)?;
    Ok(Effect::Rewritten)
}

/// Removes the fields that the header of `drop.fields.header.name` lists.
fn drop_fields(options: &Unwrap, draft: &mut Draft) -> Result<()> {
    let Some(drop) = &options.drop_fields else {
        return Ok(());
    };
    let header = draft.headers.iter().find(|(name, _)| *name == drop.header);
    let listed = match header.map(|(_, node)| &node.expr) {
        None | Some(Expr::Constant(Constant::Null)) => return Ok(()),
        Some(Expr::Array(items)) => items,
        Some(_) => return Err(unsuitable(format!("header {} is no list", drop.header))),
    };
    let goes = |(name, field): &(String, Node)| {
        let names = |it: &Expr| matches!(it, Expr::Constant(Constant::Text(text)) if text == name);
        (field.schema.optional || !drop.keeps_required) && listed.iter().any(names)
    };
    let key = draft.key.as_mut().filter(|_| drop.from_key);
    let value = draft.value.as_mut();
    for (node, defaults) in [(key, None), (value, options.replace_null_with_default)] {
        if let Some(node) = node.filter(|node| !node.is_null())
            && fields_of(node)?.iter().any(goes)
        {
            let mut fields = fields_with_defaults(node, defaults)?;
            fields.retain(|field| !goes(field));
            *node = node.with_fields(fields);
        }
    }
    Ok(())
}

fn on_tombstone(options: &Unwrap, draft: &mut Draft) -> Effect {
    if options.deletes != DeleteHandling::RewriteWithTombstone {
        return Effect::Dropped;
    }
    let ops = options
        .add_headers
        .iter()
        .filter(|added| added.field == "op");
    let headers = ops.map(|added| (added.new_name.clone(), Node::text("d")));
    draft.headers.extend(headers);
    Effect::None
}

fn route_field(row: &Node, name: &str, defaults: Option<bool>) -> Result<Expr> {
    let field = field_of(row, name)?.or_default(defaults);
    match field.schema.kind {
        // Among a record's values it is null, which would leave the topic as it is.
        _ if field.schema.unknown.is_some() && field.is_null() => {
            Err(Failure::new(ValueError::Unknown, name, None).error())
        }
        Kind::String => Ok(field.expr),
        _ => Err(unsuitable(format!("route.by.field {name} is not text"))),
    }
}

fn set_topic(draft: &mut Draft, topic: &str) {
    if !topic.trim().is_empty() {
        topic.clone_into(&mut draft.topic);
    }
}

/// The envelope's fields that `add.fields` or `add.headers` names. Unknown ones are left out.
fn picked(additions: &[EnvelopeField], envelope: &Node) -> Result<Vec<(String, Node)>> {
    let mut fields = Vec::new();
    for added in additions {
        let parent = match &added.parent {
            Some(parent) => field_of(envelope, parent)?,
            None => envelope.clone(),
        };
        let found = parent.field(&added.field);
        if let Some(field) = found.or_else(|| envelope.field(&added.field)) {
            let mut field = field.only_if(!parent.is_null());
            field.schema.default = None;
            fields.push((added.new_name.clone(), field));
        }
    }
    Ok(fields)
}
