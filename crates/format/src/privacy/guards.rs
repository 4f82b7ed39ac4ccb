//! Refuses the settings under which a column that is to be hidden would go out in clear.

use std::collections::HashSet;

use db2stream_config::transforms::TransformKind;
use db2stream_model::{Error, Result};

use super::fields::{Field, Place};
use super::{Name, Privacy, has_hiding_step};
use crate::records::Origin;
use crate::table::TableShape;
use crate::transform::{Doubt, Selection};

/// One table under the settings of the connector, or of a target.
pub(crate) type Records<'a> = (&'a TableShape, &'a Origin);

/// `None` if no transform hides anything.
fn privacy((shape, origin): Records<'_>, doubt: Doubt) -> Option<Privacy> {
    has_hiding_step(&origin.settings.transforms).then(|| Privacy::of(shape, origin, doubt))
}

pub(crate) fn refuse_clear_columns(records: Records<'_>) -> Result<()> {
    let privacy = privacy(records, Doubt::HidesOnUsualTopic);
    privacy.map_or(Ok(()), |it| refuse_leak(it, records.0))
}

/// For the records whose topic, which a row has chosen, selects these transforms.
#[cold]
pub(crate) fn refuse_on_route((shape, origin): Records<'_>, selection: &Selection) -> Result<()> {
    let chain = selection.of(&origin.settings.chain());
    let table = &shape.table.id;
    refuse_leak(Privacy::under(&chain, shape, origin, Doubt::Hides), shape).map_err(|error| {
        let place = format!("table {table}, in a topic that a row has chosen");
        error.context(place).of_table(table)
    })
}

fn refuse_leak(privacy: Privacy, shape: &TableShape) -> Result<()> {
    let Some((name, field)) = privacy.leak else {
        return Ok(());
    };
    let (place, remedy) = described(&field);
    let called = match field.place {
        Place::NewRow | Place::OldRow | Place::Header => format!(", as {}", field.name),
        _ => String::new(),
    };
    Err(Error::permanent(
        format!(
            "transform {} names {}, but column {} would go out in clear {place}{called}",
            name.transform, name.written, shape.table.columns[field.column].name
        ),
        remedy,
    ))
}

/// Where a leak is, and its remedy.
pub(super) fn described(field: &Field) -> (&'static str, &'static str) {
    const NAME_IT: &str = "Name each field of the column in its letter case, as earlier transforms \
        have left it, and before any transform copies it. Kafka's transforms see only the top level, \
        so put ExtractNewRecordState first. Or use column.exclude.list or a column.mask.* rule.";
    match field.place {
        Place::Key => (
            "in the key",
            "Choose another key with message.key.columns, or tokenise it with a script that comes \
             before any transform that reshapes the key.",
        ),
        Place::NewRow => ("in the value", NAME_IT),
        Place::OldRow => ("in the row's old image", NAME_IT),
        Place::Header => ("in a header", NAME_IT),
        Place::Topic => (
            "in the topic's name",
            "Route by another column, or hide this one first, with a script or a column.mask.hash.* rule.",
        ),
        Place::KeyHeader => (
            "in the headers of a key change",
            "Choose another key with message.key.columns, or add a DropHeaders for \
             __debezium.oldkey and __debezium.newkey.",
        ),
    }
}

/// A name may be for a table to come, unless the tables that there are show it to be a mistake.
pub(crate) fn refuse_idle_names(shapes: &[&TableShape], origin: &Origin) -> Result<()> {
    let tables = shapes
        .iter()
        .filter_map(|shape| privacy((shape, origin), Doubt::Hides));
    let names = Vec::from_iter(tables.flat_map(|it| it.names));
    for step in &origin.settings.transforms {
        let own = Vec::from_iter(names.iter().filter(|it| it.transform == step.name));
        if matches!(&step.kind, TransformKind::OwnScript(it) if it.topics.is_some())
            && own.iter().all(|it| it.passes_over.is_some())
            && let Some(name) = own.iter().find(|it| it.is_found)
        {
            return Err(Error::permanent(
                format!(
                    "the topic.regex of transform {} matches no table, so {} would go to {} in clear",
                    step.name,
                    name.written,
                    name.passes_over.as_deref().unwrap_or_default()
                ),
                "Have it match the whole topic, as earlier transforms have left it.",
            ));
        }
        let found = own.iter().filter(|it| it.is_found).map(|it| &it.written);
        let found = HashSet::<_>::from_iter(found);
        // A transform that has its table is not taken to be meant for a row's topic as well.
        let has_table = own.iter().any(|it| it.is_selected);
        let is_idle = |it: &&&Name| !found.contains(&it.written) && it.is_selected == has_table;
        for name in own.iter().filter(is_idle) {
            if let Some((missed, remedy)) = &name.near_miss {
                let cause = format!(
                    "transform {} names {}, which no record has, and leaves {missed} in clear",
                    step.name, name.written
                );
                return Err(Error::permanent(cause, *remedy));
            }
        }
    }
    Ok(())
}

/// `omitted` names the connector's transforms that the target is meant to do without.
pub(crate) fn refuse_in_target(
    own: Records<'_>,
    target: Records<'_>,
    omitted: &[String],
) -> Result<()> {
    let (Some(connector), table) = (privacy(own, Doubt::Hides), &own.0.table) else {
        return Ok(());
    };
    let target = Privacy::of(target.0, target.1, Doubt::AsUsual);
    let leak = connector.hidden.iter().find(|it| {
        !omitted.contains(&it.transform) && !connector.shows(it.column) && target.shows(it.column)
    });
    leak.map_or(Ok(()), |hidden| {
        let name = &hidden.transform;
        Err(Error::permanent(
            format!(
                "it would show column {}.{}, which the connector's transform {name} hides",
                table.id, table.columns[hidden.column].name
            ),
            format!(
                "Hide the column in the target too. If it may be seen there, list {name} in the \
                 target's omitted.transforms."
            ),
        ))
    })
}
