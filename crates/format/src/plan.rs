//! Compiled records, each made when it is first needed: so a schema is registered, and a transform
//! that does not suit a kind of record fails, only when Debezium's would.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use db2stream_config::FormatSettings;
use db2stream_config::transforms::Transform;
use db2stream_model::{Code, Error, Result};

use crate::connect::{Draft, Expr, Unknown};
use crate::encode::{self, Encoder, Failure, Program, Registries};
use crate::encoded::Encoded;
use crate::general::{self, SharedPlans};
use crate::table::{MAX_TOPIC_LENGTH, NEW_KEY_HEADER, OLD_KEY_HEADER};
use crate::transform::{self, EnvelopeNames, Outcome, Rest, Selection};
use crate::value::{Datum, Event, Scalar, Scratch};
use crate::warnings::Warnings;

/// Bounds the memory that topics which depend on the row can take.
const MAX_PLANS: usize = 1024;
const TOPIC_REMEDY: &str = "Make the routing transforms give at most 249 ASCII letters, digits, dots, \
    underscores and hyphens.";

/// Writes every record of one kind.
pub(crate) struct RecordPlan {
    pub topic: String,
    pub partition: Expr,
    pub timestamp: Expr,
    pub key: Option<Program>,
    pub value: Option<Program>,
    pub headers: Vec<(String, Option<Program>)>,
    selection: Option<Selection>,
}

enum Plan {
    Record(Box<RecordPlan>),
    Dropped,
    /// Continues with the plan for the value that chooses the topic.
    Routed(Scalar, HashMap<String, usize>),
    /// Each record gets a plan of its own, or one of the [`SharedPlans`].
    General(Box<Rest>),
}

pub(crate) struct Compiler {
    pub warnings: Warnings,
    transforms: Vec<Transform>,
    key: Encoder,
    value: Encoder,
    header: Option<Encoder>,
    /// Headers replace NULL only if the converter of what they show is told to: keys, and values.
    headers_replace_null: [Option<bool>; 2],
    shared: SharedPlans,
    envelope_names: EnvelopeNames,
}

/// The plans of one table, or of the connector's own records, by a small number for each kind.
#[derive(Default)]
pub(crate) struct Plans {
    by_kind: Vec<Option<usize>>,
    plans: Vec<Plan>,
    /// The topics of the plans that were made since they were last taken.
    pub new_topics: Vec<String>,
    /// Those of the general path that have been among the new ones.
    general_topics: HashSet<String>,
    /// Those that records have had. The first `checked` of them leave no hidden column in clear.
    selections: Vec<Selection>,
    checked: usize,
}

/// A record's draft and, for a tombstone, that of its delete.
pub(crate) type Drafts = (Draft, Option<Draft>);

/// Why a record could not be encoded.
pub(crate) enum EncodeError {
    /// Concerns this change alone.
    Value(Box<Failure>),
    /// What a transform or a converter has said of this change's values.
    Record(Error),
    Error(Error),
}

impl From<Box<Failure>> for EncodeError {
    fn from(failure: Box<Failure>) -> Self {
        Self::Value(failure)
    }
}

impl From<Error> for EncodeError {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl EncodeError {
    pub fn into_error(self) -> Error {
        match self {
            Self::Value(failure) => failure.error(),
            Self::Record(error) | Self::Error(error) => error,
        }
    }
}

impl Compiler {
    pub fn new(settings: &FormatSettings, registries: Registries) -> Result<Self> {
        let [key, value] = Encoder::for_key_and_value(settings, registries)?;
        Ok(Self {
            warnings: Warnings::default(),
            transforms: settings.chain(),
            headers_replace_null: [&settings.key_converter, &settings.value_converter]
                .map(|converter| converter.replaces_null().filter(|replaces| *replaces)),
            key,
            value,
            header: Encoder::for_headers(settings)?,
            shared: SharedPlans::default(),
            envelope_names: EnvelopeNames::default(),
        })
    }

    #[cold]
    fn compile(&mut self, (draft, delete): Drafts, routes: &[String]) -> Result<Plan> {
        let doing = format!("writing a record for topic {}", draft.topic);
        let names = &mut self.envelope_names;
        let outcome = transform::apply(&self.transforms, draft, delete, routes, names);
        let plan = outcome.and_then(|outcome| match outcome {
            Outcome::Kept(draft, _) if !routes.is_empty() && check_topic(&draft.topic).is_err() => {
                Err(unwritable_topic())
            }
            Outcome::Kept(draft, selection) if self.needs_values(&draft) => {
                let rest = Rest::after(&self.transforms, *draft, selection);
                Ok(Plan::General(Box::new(rest)))
            }
            Outcome::Kept(draft, selection) => {
                let plan = self.lower(*draft)?;
                Ok(Plan::Record(Box::new(RecordPlan { selection, ..plan })))
            }
            Outcome::NeedsValues(rest) => Ok(Plan::General(rest)),
            Outcome::Dropped => Ok(Plan::Dropped),
            Outcome::RoutedBy(scalar) => Ok(Plan::Routed(scalar, HashMap::new())),
        });
        plan.map_err(|error| error.context(doing))
    }

    /// See [`Encoder::require_nulls`]. The plans that tables have are not touched.
    pub fn require_nulls(&mut self, is_required: bool) {
        self.value.require_nulls(is_required);
        if is_required {
            self.shared = SharedPlans::default();
        }
    }

    fn needs_values(&self, draft: &Draft) -> bool {
        self.key.needs_values(draft.key.as_ref()) || self.value.needs_values(draft.value.as_ref())
    }

    /// The plan that writes the draft of one record, given its [`general::arguments`].
    fn plan_for(&mut self, record: &Draft) -> Result<Arc<RecordPlan>> {
        if let Some(plan) = self.shared.get(record) {
            return Ok(plan);
        }
        check_topic(&record.topic).map_err(|_| unwritable_topic())?;
        let keeps_values = self.needs_values(record);
        let template = general::template(record, keeps_values);
        let doing = format!("writing a record for topic {}", record.topic);
        let plan = self.lower(template.clone());
        let plan = Arc::new(plan.map_err(|error| error.context(doing))?);
        if !keeps_values {
            self.shared.add(template, Arc::clone(&plan));
        }
        Ok(plan)
    }

    /// Fails as the first such record would. Gives its topic, if that is known beforehand, and
    /// whether it has a key.
    pub fn dry_run(&mut self, drafts: Drafts) -> Result<Option<(String, bool)>> {
        let (draft, topic) = (drafts.0.clone(), drafts.0.topic.clone());
        let in_context =
            |error: Error| error.context(format!("writing a record for topic {topic}"));
        match self.compile(drafts, &[])? {
            Plan::Record(plan) => return Ok(Some((plan.topic, plan.key.is_some()))),
            Plan::Dropped => return Ok(None),
            Plan::Routed(..) | Plan::General(_) => {}
        }
        let mut sketch = transform::sketch(&self.transforms, draft);
        if let Some(error) = sketch.error.take() {
            let error = in_context(error);
            let Some(filter) = sketch.varied_by(|it| it.presence) else {
                return Err(error);
            };
            self.warnings.once(format!(
                "Unless transform {filter} drops them all, records will fail: {error}"
            ));
        }
        let (has_topic, varies) = (sketch.has_fixed_topic(), sketch.varied_by(|it| it.shape));
        let is_exact = varies.is_none();
        let Some(draft) = sketch.draft.filter(|_| has_topic) else {
            return Ok(None);
        };
        let found = (draft.topic.clone(), draft.key.is_some());
        if is_exact && !self.needs_values(&draft) {
            self.lower(draft).map_err(in_context)?;
        }
        Ok(Some(found))
    }

    /// Asks no registry and gives no warning.
    pub fn topic_of(&self, draft: Draft) -> Option<String> {
        let sketch = transform::sketch(&self.transforms, draft);
        let is_fixed = sketch.has_fixed_topic();
        sketch.draft.filter(|_| is_fixed).map(|draft| draft.topic)
    }

    fn lower(&mut self, draft: Draft) -> Result<RecordPlan> {
        check_topic(&draft.topic)?;
        let value = draft.value.and_then(|value| self.value.known_part(value));
        let key = self.key.compile(&draft.topic, draft.key.as_ref())?;
        let value = (self.value).compile_beside(&draft.headers, &draft.topic, value.as_ref())?;
        let [in_keys, in_values] = self.headers_replace_null;
        let known = (draft.headers.into_iter()).filter(|(_, node)| node.schema.unknown.is_none());
        let headers = known.map(|(name, node)| {
            let is_key = [OLD_KEY_HEADER, NEW_KEY_HEADER].contains(&name.as_str());
            let node = node.without(Unknown::Column).without(Unknown::OldValue);
            let program = match &mut self.header {
                Some(converter) => converter.compile(&draft.topic, Some(&node)),
                None => encode::header(&name, &node, if is_key { in_keys } else { in_values }),
            };
            let program = program.map_err(|error| error.context(format_args!("header {name}")))?;
            Ok((name, program))
        });
        Ok(RecordPlan {
            key: key.map(Program::compacted),
            value: value.map(Program::compacted),
            headers: headers.collect::<Result<_>>()?,
            topic: draft.topic,
            partition: draft.partition,
            timestamp: draft.timestamp,
            selection: None,
        })
    }
}

pub(crate) fn check_topic(topic: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let fits = topic.len() <= MAX_TOPIC_LENGTH && !matches!(topic, "" | "." | "..");
    if fits && topic.bytes().all(allowed) {
        return Ok(());
    }
    Err(Error::permanent(
        format!("Kafka does not allow the topic name {topic:?}"),
        TOPIC_REMEDY,
    ))
}

/// For a topic that comes from a value, which is not quoted.
fn unwritable_topic() -> Error {
    let cause = "Kafka does not allow the topic name that this change is routed to";
    Error::new(Code::Unwritable, cause, TOPIC_REMEDY)
}

impl Plans {
    /// Adds the event's record of this kind to `out`, which refers to these plans until [`Self::trim`].
    #[inline]
    pub fn encode(
        &mut self,
        kind: usize,
        drafts: impl Fn() -> Drafts,
        compiler: &mut Compiler,
        event: &Event<'_>,
        scratch: &mut Scratch,
        out: &mut Encoded,
    ) -> Result<(), EncodeError> {
        let number = self.find(kind, drafts, compiler, event, scratch)?;
        match &self.plans[number] {
            Plan::Record(plan) => out.add(number, plan, event, scratch)?,
            Plan::General(_) => self.encode_generally(number, compiler, event, scratch, out)?,
            Plan::Dropped | Plan::Routed(..) => out.add_dropped(),
        }
        Ok(())
    }

    #[inline(never)]
    fn encode_generally(
        &mut self,
        number: usize,
        compiler: &mut Compiler,
        event: &Event<'_>,
        scratch: &mut Scratch,
        out: &mut Encoded,
    ) -> Result<(), EncodeError> {
        let Plan::General(rest) = &self.plans[number] else {
            return Ok(());
        };
        let record = rest.draft.with_values(event, scratch)?;
        let record = rest.apply(&compiler.transforms, record, &mut compiler.envelope_names);
        let Some((record, selection)) = record.map_err(EncodeError::Record)? else {
            out.add_dropped();
            return Ok(());
        };
        self.note(selection);
        let plan = compiler.plan_for(&record).map_err(EncodeError::Record)?;
        let arguments = general::arguments(&record);
        let event = Event {
            arguments: &arguments,
            ..*event
        };
        out.add_shared(plan, &event, scratch)?;
        if !self.general_topics.contains(&record.topic) {
            self.general_topics.insert(record.topic.clone());
            self.new_topics.push(record.topic.clone());
        }
        Ok(())
    }

    #[inline]
    fn find(
        &mut self,
        kind: usize,
        drafts: impl Fn() -> Drafts,
        compiler: &mut Compiler,
        event: &Event<'_>,
        scratch: &mut Scratch,
    ) -> Result<usize, EncodeError> {
        let first = match self.by_kind.get(kind) {
            Some(Some(known)) => *known,
            _ => {
                self.add(compiler.compile(drafts(), &[])?);
                self.by_kind.resize(self.by_kind.len().max(kind + 1), None);
                *self.by_kind[kind].insert(self.plans.len() - 1)
            }
        };
        if matches!(self.plans[first], Plan::Routed(..)) {
            return self.follow_routes(first, &drafts, compiler, event, scratch);
        }
        Ok(first)
    }

    #[inline(never)]
    fn follow_routes(
        &mut self,
        first: usize,
        drafts: &dyn Fn() -> Drafts,
        compiler: &mut Compiler,
        event: &Event<'_>,
        scratch: &mut Scratch,
    ) -> Result<usize, EncodeError> {
        let mut at = first;
        while let Plan::Routed(scalar, known) = &self.plans[at] {
            match known.get(route(scalar, event, scratch)?) {
                Some(next) => at = *next,
                None => return self.add_routes(first, drafts, compiler, event, scratch),
            }
        }
        Ok(at)
    }

    #[cold]
    fn add_routes(
        &mut self,
        mut at: usize,
        drafts: &dyn Fn() -> Drafts,
        compiler: &mut Compiler,
        event: &Event<'_>,
        scratch: &mut Scratch,
    ) -> Result<usize, EncodeError> {
        let mut routes = Vec::new();
        loop {
            let unused = self.plans.len();
            let Plan::Routed(scalar, known) = &mut self.plans[at] else {
                return Ok(at);
            };
            let topic = route(scalar, event, scratch)?.to_owned();
            routes.push(topic.clone());
            at = known.get(&topic).copied().unwrap_or(unused);
            if at == unused {
                let plan =
                    (compiler.compile(drafts(), &routes)).map_err(|error| match error.code() {
                        Code::Unwritable => EncodeError::Record(error),
                        _ => EncodeError::Error(error),
                    })?;
                known.insert(topic, unused);
                self.add(plan);
            }
        }
    }

    fn note(&mut self, selection: Option<Selection>) {
        let new = selection.filter(|it| !self.selections.contains(it));
        self.selections.extend(new);
    }

    /// Has each selection checked until it has passed once. That must precede sending.
    #[inline]
    pub fn check_selections(&mut self, check: impl Fn(&Selection) -> Result<()>) -> Result<()> {
        while let Some(selection) = self.selections.get(self.checked) {
            check(selection)?;
            self.checked += 1;
        }
        Ok(())
    }

    fn add(&mut self, mut plan: Plan) {
        if let Plan::Record(record) = &mut plan {
            self.note(record.selection.take());
            self.new_topics.push(record.topic.clone());
        }
        self.plans.push(plan);
    }

    #[inline]
    pub fn record(&self, number: usize) -> Option<&RecordPlan> {
        match self.plans.get(number) {
            Some(Plan::Record(plan)) => Some(plan),
            _ => None,
        }
    }

    /// Forgets all plans if they have become too many.
    #[inline]
    pub fn trim(&mut self) {
        if self.plans.len() + self.general_topics.len() > MAX_PLANS {
            *self = Self::default();
        }
    }
}

fn route<'a>(
    scalar: &'a Scalar,
    event: &Event<'a>,
    scratch: &'a mut Scratch,
) -> Result<&'a str, Box<Failure>> {
    match scalar.evaluate(event, scratch) {
        Ok(Datum::Text(topic)) => Ok(topic),
        Ok(_) => Ok(""),
        Err(error) => Err(Failure::new(error, "route.by.field", scalar.column())),
    }
}
