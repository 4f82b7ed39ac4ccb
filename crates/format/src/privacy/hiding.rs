//! What one transform hides, and what its names ask of the rest of the chain.

use std::collections::BTreeSet;

use db2stream_config::is_misspelling;
use db2stream_config::transforms::{FieldEdit, Side, Transform, TransformKind};
use db2stream_script::Entry;

use super::fields::Place::{Header, Key, KeyHeader, NewRow, OldRow, Topic};
use super::fields::{self, Field, Place, Spelling, mentions};
use super::{Hidden, Name};
use crate::connect::{Draft, Expr};
use crate::transform::Stage;

/// A transform that hides fields, as one kind of record reaches it.
pub(super) struct Hiding<'a> {
    pub step: &'a Transform,
    pub side: Side,
    pub stage: &'a Stage,
    /// Those of its input.
    pub fields: Vec<Field>,
    pub spelling: &'a Spelling,
    /// What the record has in clear at the end of the chain.
    pub shown: &'a BTreeSet<(usize, Place)>,
}

impl Hiding<'_> {
    pub fn entry(&self) -> Option<Entry> {
        match &self.step.kind {
            TransformKind::OwnScript(it) => Some(it.script.entry()),
            _ => None,
        }
    }

    /// The fields that it names, and whether it masks them or removes them.
    fn list(&self) -> (Vec<String>, bool) {
        match &self.step.kind {
            TransformKind::Edit { edit, .. } => match edit {
                FieldEdit::Mask { fields, .. } => (fields.clone(), true),
                FieldEdit::Replace { exclude, .. } => (exclude.clone(), false),
                _ => (Vec::new(), false),
            },
            TransformKind::OwnScript(it) => (it.hidden(), self.entry() == Some(Entry::Field)),
            _ => (Vec::new(), false),
        }
    }

    /// What it has taken out of sight, and what a script of records may have.
    pub fn hidden(&self, output: &Draft) -> Vec<Hidden> {
        let is_open = |it: &&Field| {
            it.is_clear && (it.is_on(self.side) || self.entry() == Some(Entry::Field))
        };
        let left = fields::of_draft(output);
        let left = BTreeSet::from_iter(left.iter().filter(is_open).map(|it| it.column));
        let is_masked = self.list().1;
        let gone = self.fields.iter().filter(is_open);
        let gone = gone.filter(|it| !left.contains(&it.column));
        let mut hidden = BTreeSet::from_iter(gone.map(|it| (it.column, is_masked)));
        if let TransformKind::OwnScript(own) = &self.step.kind
            && self.entry() == Some(Entry::Record)
        {
            let is_named = |it: &&Field| {
                mentions(own.script.text(), &it.name)
                    || own.fields.iter().any(|(name, _)| *name == it.name)
            };
            hidden.extend((self.fields.iter().filter(is_named)).map(|it| (it.column, true)));
        }
        let hidden = hidden.into_iter().map(|(column, is_masked)| Hidden {
            transform: self.step.name.clone(),
            column,
            is_masked,
        });
        hidden.collect()
    }

    pub fn names(&self) -> Vec<Name> {
        let (list, masks) = self.list();
        (list.iter().map(|written| self.name(written, &list, masks))).collect()
    }

    fn name(&self, written: &str, list: &[String], masks: bool) -> Name {
        let (input, side) = (&self.stage.input, self.side);
        let own = || self.fields.iter().filter(|it| it.is_on(side));
        let top = match side {
            Side::Key => input.key.as_ref(),
            Side::Value => input.value.as_ref(),
        };
        let top = top.and_then(|it| it.field(written));
        let found = match self.entry() {
            Some(Entry::Field) => {
                let named = self.fields.iter().filter(|it| it.name == written);
                Some(Vec::from_iter(named.cloned())).filter(|it| !it.is_empty())
            }
            _ => top.as_ref().map(|it| fields::of_node(written, it, NewRow)),
        };
        let is_found = found.is_some();
        let is_removal = is_found && !masks && self.entry().is_none();
        let namesakes = (found.as_deref()).map_or(Vec::new(), |it| self.namesakes(written, it));
        let columns = match found {
            // A field may go for being a copy or an old value. Only a new value that goes is hidden.
            Some(found) if is_removal => {
                let is_column = top.is_some_and(|it| matches!(it.expr, Expr::Scalar(_)));
                let new = found.iter().filter(|it| is_column && it.place == NewRow);
                new.map(|it| it.column).collect()
            }
            Some(found) => found.iter().map(|it| it.column).collect(),
            None => self.alike(written),
        };
        let shows = |column, place| self.shown.contains(&(column, place));
        let banned = |column, is_removal: bool| -> &'static [Place] {
            match (side, masks) {
                _ if !self.stage.may_apply => &[],
                (Side::Key, true) if shows(column, NewRow) || shows(column, OldRow) => &[Key],
                (_, true) => &[Key, NewRow, OldRow, Header, Topic, KeyHeader],
                (Side::Value, false) if is_removal && !shows(column, NewRow) => &[OldRow],
                _ if is_removal => &[],
                (Side::Key, false) => &[Key],
                (Side::Value, false) => &[NewRow, OldRow, Header],
            }
        };
        let slip = own().find(|it| is_misspelling(written, &it.name) && !list.contains(&it.name));
        let near_miss = match slip {
            Some(field) => Some((
                field.name.clone(),
                "Correct the name. If that column is yet to come, hide it with column.exclude.list.",
            )),
            None if self.stage.has_closed_payload
                && self.stage.may_apply
                && side == Side::Value
                && (masks || self.entry().is_some()) =>
            {
                Some((
                    "the outbox's payload".to_owned(),
                    "To hide a member of it, set the router's table.expand.json.payload to true.",
                ))
            }
            None => None,
        };
        let bans = columns.iter().map(|&it| (it, banned(it, is_removal)));
        let bans = bans.chain(namesakes.iter().map(|&it| (it, banned(it, false))));
        Name {
            transform: self.step.name.clone(),
            written: written.to_owned(),
            passes_over: (!self.stage.may_apply).then(|| input.topic.clone()),
            is_selected: self.stage.is_selected,
            is_found: is_found || !columns.is_empty(),
            near_miss,
            bans: bans.collect(),
        }
    }

    /// A payload's other members of that name. They count as they would if none had been `found`.
    fn namesakes(&self, written: &str, found: &[Field]) -> Vec<usize> {
        if !self.spelling.is_payload {
            return Vec::new();
        }
        let found = BTreeSet::from_iter(found.iter().map(|it| it.column));
        let mut columns = self.alike(written);
        columns.retain(|it| !found.contains(it));
        columns
    }

    /// The columns that a name may be meant for, whether or not the transform reaches them.
    fn alike(&self, written: &str) -> Vec<usize> {
        let own = self.fields.iter().filter(|it| it.is_on(self.side));
        let mut columns = self.spelling.like_fields(written, own);
        // Otherwise the name may well be for another table, or for a payload's member.
        if self.stage.is_selected && (self.entry().is_some() || !self.stage.has_members) {
            columns.extend(self.spelling.like_columns(written));
        }
        columns
    }
}
