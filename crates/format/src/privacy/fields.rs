//! Which columns a draft has, in which places and under which names.

use db2stream_config::transforms::Side;

use crate::connect::{Draft, Expr, Kind, Node, Schema};
use crate::table::{NEW_KEY_HEADER, OLD_KEY_HEADER};
use crate::value::Image;

/// A leak is reported in the first of these that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Key,
    NewRow,
    OldRow,
    Header,
    Topic,
    /// The other key of a key change, as the table has it.
    KeyHeader,
}

/// A field that comes from a column.
#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub column: usize,
    pub place: Place,
    /// False once `MaskField` or a script has replaced the value.
    pub is_clear: bool,
}

impl Field {
    pub fn is_on(&self, side: Side) -> bool {
        match side {
            Side::Key => self.place == Place::Key,
            Side::Value => matches!(self.place, Place::NewRow | Place::OldRow),
        }
    }
}

/// At any depth. A key or value that is no struct has the name that scripts know it by.
pub(super) fn of_draft(draft: &Draft) -> Vec<Field> {
    let key = draft.key.iter().map(|it| ("key", it, Place::Key));
    let value = draft.value.iter().map(|it| ("value", it, Place::NewRow));
    let headers = draft.headers.iter().map(|(name, it)| match name.as_str() {
        name @ (OLD_KEY_HEADER | NEW_KEY_HEADER) => (name, it, Place::KeyHeader),
        name => (name, it, Place::Header),
    });
    let parts = key.chain(value).chain(headers);
    (parts.flat_map(|(name, node, place)| of_node(name, node, place))).collect()
}

pub(super) fn of_node(name: &str, node: &Node, place: Place) -> Vec<Field> {
    let mut fields = Vec::new();
    collect(name, &node.schema, &node.expr, place, &mut fields);
    fields
}

fn collect(name: &str, schema: &Schema, expr: &Expr, place: Place, out: &mut Vec<Field>) {
    match (&schema.kind, expr) {
        (_, Expr::Scalar(scalar)) => {
            let is_old = (scalar.cell_and_ops()).is_some_and(|it| it.0.image == Image::Before);
            out.extend(scalar.column().map(|column| Field {
                name: name.to_owned(),
                column,
                place: match place {
                    Place::NewRow if is_old => Place::OldRow,
                    _ => place,
                },
                is_clear: !scalar.is_replaced(),
            }));
        }
        (Kind::Struct(fields), Expr::Struct(exprs)) => {
            for ((name, schema), expr) in fields.iter().zip(exprs) {
                collect(name, schema, expr, place, out);
            }
        }
        (Kind::Array(item), Expr::Array(exprs)) => {
            (exprs.iter()).for_each(|expr| collect(name, item, expr, place, out));
        }
        _ => {}
    }
}

/// Whether a script has this name, and not just as part of a longer one.
pub(super) fn mentions(script: &str, name: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    script.match_indices(name).any(|(at, _)| {
        !script[..at].ends_with(is_part) && !script[at + name.len()..].starts_with(is_part)
    })
}

/// Tells what a name that is no field's was meant for.
pub(super) struct Spelling {
    /// Each column's number with `TABLE.COLUMN`, or with the path of a payload's member.
    pub paths: Vec<(usize, String)>,
    /// Whether `ORDER_ID` may have become `orderId`.
    pub ignores_separators: bool,
    /// Whether the paths are a payload's, in which a name can recur and can be an object's.
    pub is_payload: bool,
}

impl Spelling {
    fn plain(&self, name: &str) -> String {
        match self.ignores_separators {
            true => name.to_lowercase().replace(['_', '-'], ""),
            false => name.to_lowercase(),
        }
    }

    /// The name, and what follows the `before.` or `after_` of a path or a flattened field.
    fn readings(&self, written: &str) -> [String; 2] {
        let in_path = ["before.", "after."].map(|it| Some(written.rsplit_once(it)?.1));
        let flattened = ["before_", "after_"].map(|it| written.strip_prefix(it));
        let bare = in_path.into_iter().chain(flattened).flatten().next();
        [written, bare.unwrap_or(written)].map(|it| self.plain(it))
    }

    /// The columns of the fields that are called nearly so.
    pub fn like_fields<'a>(
        &self,
        written: &str,
        fields: impl Iterator<Item = &'a Field>,
    ) -> Vec<usize> {
        let readings = self.readings(written);
        let like = fields.filter(|it| readings.contains(&self.plain(&it.name)));
        like.map(|it| it.column).collect()
    }

    /// The columns that are called so, with a longer or shorter path in front, or are inside such a member.
    pub fn like_columns(&self, written: &str) -> Vec<usize> {
        let readings = self.readings(written);
        let ends_in = |path: &str, end: &str| {
            (path.strip_suffix(end)).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let parents = readings.each_ref().map(|it| format!(".{it}."));
        let like = self.paths.iter().filter(|(_, path)| {
            let path = self.plain(path);
            (readings.iter()).any(|it| ends_in(&path, it) || ends_in(it, &path))
                || (self.is_payload && parents.iter().any(|it| path.contains(it)))
        });
        like.map(|(column, _)| *column).collect()
    }
}
