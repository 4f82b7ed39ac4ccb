//! Which of a table's columns the transforms hide, and where a clear value can still go.
//!
//! The answer is read from the chain's sketch, which follows columns whatever their fields come to
//! be called. `guards` refuses settings by it, and `public` tells what may be logged and stored.

mod fields;
mod guards;
mod hiding;
mod members;
mod public;

use std::collections::BTreeSet;

use db2stream_config::transforms::{FieldEdit, Transform, TransformKind};
use db2stream_script::Entry;

use self::fields::Place::{Key, KeyHeader, Topic};
use self::fields::{Field, Place, Spelling, mentions};
pub(crate) use self::guards::{
    Records, refuse_clear_columns, refuse_idle_names, refuse_in_target, refuse_on_route,
};
use self::hiding::Hiding;
pub(crate) use self::members::refuse_clear_members;
pub use self::public::public_columns;
pub(crate) use self::public::quotable_columns;
use crate::connect::{Draft, Node};
use crate::formatter::is_skipped;
use crate::records::Origin;
use crate::table::{TableShape, Variant};
use crate::transform::{self, Doubt, Stage};

/// The answer for one table under the settings of the connector, or of a target.
#[derive(Default)]
struct Privacy {
    hidden: Vec<Hidden>,
    /// The columns that records have in clear, and where.
    shown: BTreeSet<(usize, Place)>,
    names: Vec<Name>,
    /// The first place that has in clear what a name was to hide.
    leak: Option<(Name, Field)>,
    /// A script of whole records can hide anything, and a chain that fails is not seen to its end.
    may_hide_more: bool,
}

/// A column that a transform masks, or removes from the key or the value.
struct Hidden {
    transform: String,
    column: usize,
    is_masked: bool,
}

/// A name in a transform's list of fields to hide, as one kind of record meets it.
#[derive(Clone)]
struct Name {
    transform: String,
    written: String,
    /// The record's topic, if the transform passes the record over.
    passes_over: Option<String>,
    /// Whether the transform applies whatever the row holds.
    is_selected: bool,
    /// Whether a field or a column is called so.
    is_found: bool,
    /// What stays in clear if no table has the name, and the remedy.
    near_miss: Option<(String, &'static str)>,
    /// The columns that it stands for, each with the places that must not have it in clear.
    bans: Vec<(usize, &'static [Place])>,
}

fn has_hiding_step(chain: &[Transform]) -> bool {
    chain.iter().any(|step| step.hides_fields().is_some())
}

impl Privacy {
    fn of(shape: &TableShape, origin: &Origin, doubt: Doubt) -> Self {
        Self::under(&origin.settings.chain(), shape, origin, doubt)
    }

    fn under(chain: &[Transform], shape: &TableShape, origin: &Origin, doubt: Doubt) -> Self {
        let table = &shape.table;
        let paths = (table.columns.iter()).map(|it| format!("{}.{}", table.id.name, it.name));
        let changes_case = |it: &Transform| matches!(&it.kind, TransformKind::Edit { edit, .. } if matches!(edit, FieldEdit::ChangeCase(_)));
        let spelling = Spelling {
            paths: paths.enumerate().collect(),
            ignores_separators: chain.iter().any(changes_case),
            is_payload: false,
        };
        let mut privacy = Self::default();
        let create = shape.draft(origin, Variant::Create);
        privacy.follow(chain, create, &spelling, doubt, &[]);
        // A target is asked what it shows, even if it hides nothing.
        if doubt != Doubt::AsUsual && !has_hiding_step(chain) {
            return privacy;
        }
        let of_create = privacy.names.clone();
        // An update has both rows, and each record of a key change has the other key in a header.
        let others = [
            Variant::Update,
            Variant::Delete,
            Variant::Tombstone,
            Variant::NewKeyCreate,
            Variant::OldKeyDelete,
            Variant::OldKeyTombstone,
        ];
        for variant in others
            .into_iter()
            .filter(|it| !is_skipped(&origin.settings, *it))
        {
            let (mut draft, delete) = shape.drafts(origin, variant);
            if let Some(delete) = delete {
                draft.headers = transform::headers_left_by(chain, delete);
            }
            privacy.follow(chain, draft, &spelling, doubt, &of_create);
        }
        privacy
    }

    /// Adds one kind of record. If it ends without a value, which no transform can mask, it is held
    /// to the `usual` names.
    fn follow(
        &mut self,
        chain: &[Transform],
        draft: Draft,
        spelling: &Spelling,
        doubt: Doubt,
        usual: &[Name],
    ) {
        let sketch = transform::sketch_with(chain, draft, doubt);
        self.may_hide_more |= sketch.error.is_some() && has_hiding_step(chain);
        let steps = || chain.iter().zip(&sketch.stages);
        let mut shown = Vec::new();
        if let Some(last) = &sketch.draft {
            shown = fields::of_draft(last);
            shown.extend(steps().flat_map(|(step, stage)| in_topic(step, stage, chain)));
            shown.retain(|field| field.is_clear);
            shown.sort_by_key(|field| field.place);
        }
        let places = BTreeSet::from_iter(shown.iter().map(|it| (it.column, it.place)));
        let mut names = Vec::new();
        for (at, (step, stage)) in steps().enumerate() {
            let Some(side) = step.hides_fields() else {
                continue;
            };
            let next = sketch.stages.get(at + 1).map(|it| &it.input);
            let hiding = Hiding {
                step,
                side,
                stage,
                fields: fields::of_draft(&stage.input),
                spelling,
                shown: &places,
            };
            names.extend(hiding.names());
            if let Some(output) = next.or(sketch.draft.as_ref()).filter(|_| stage.may_apply) {
                self.hidden.extend(hiding.hidden(output));
                self.may_hide_more |= hiding.entry() == Some(Entry::Record);
            }
        }
        let is_empty = |last: &Draft| last.value.as_ref().is_none_or(Node::is_null);
        match sketch.draft.as_ref().is_some_and(is_empty) {
            true => names = usual.to_vec(),
            false => self.names.extend(names.iter().cloned()),
        }
        let leak = names.into_iter().find_map(|name| {
            let is_shown = |(column, banned): &(usize, &[Place])| {
                let place = banned.iter().find(|it| places.contains(&(*column, **it)))?;
                (shown.iter()).find(|it| (it.column, it.place) == (*column, *place))
            };
            let field = name.bans.iter().find_map(is_shown)?.clone();
            Some((name, field))
        });
        self.leak = self.leak.take().or(leak);
        self.shown.extend(places);
    }

    /// Whether every reader of the topic can know the column. Few keys ever change.
    fn shows(&self, column: usize) -> bool {
        let mut places = self.shown.range((column, Key)..(column, KeyHeader));
        places.next().is_some()
    }

    fn hides(&self, column: usize) -> bool {
        (self.hidden.iter()).any(|it| it.column == column && (it.is_masked || !self.shows(column)))
    }
}

/// The fields from which a step may make the topic's name. What a script does with one is not known.
fn in_topic(step: &Transform, stage: &Stage, chain: &[Transform]) -> Vec<Field> {
    let by_time = (chain.iter()).any(|it| matches!(it.kind, TransformKind::TimestampRouter(_)));
    let is_used = |name: &String| match &step.kind {
        TransformKind::Unwrap(it) => it.route_by_field.as_ref() == Some(name),
        TransformKind::EventRouter(it) => {
            let time = it.timestamp.as_ref().filter(|_| by_time);
            it.route.name == *name || time.is_some_and(|it| it.name == *name)
        }
        TransformKind::Scripted(it) => it.routes && mentions(it.expression.text(), name),
        _ => false,
    };
    let mut fields = fields::of_draft(&stage.input);
    fields.retain(|field| stage.may_apply && is_used(&field.name));
    fields.iter_mut().for_each(|field| field.place = Topic);
    fields
}
