//! Compiled records, each made when it is first needed: so a schema is registered, and a transform
//! that does not suit a kind of record fails, only when Debezium's would.

use std::collections::HashMap;

use db2stream_config::FormatSettings;
use db2stream_config::transforms::Transform;
use db2stream_model::{Error, Result};

use crate::connect::{Draft, Unknown};
use crate::encode::{self, Encoder, Failure, Program, Registries};
use crate::table::{MAX_TOPIC_LENGTH, NEW_KEY_HEADER, OLD_KEY_HEADER};
use crate::transform::{self, Outcome};
use crate::value::{Datum, Event, Scalar, Scratch};
use crate::warnings::Warnings;

/// Bounds the memory that `route.by.field` can take.
const MAX_PLANS: usize = 1024;

/// Writes every record of one kind.
pub(crate) struct RecordPlan {
    pub topic: String,
    pub partition: Option<i32>,
    pub key: Option<Program>,
    pub value: Option<Program>,
    pub headers: Vec<(String, Option<Program>)>,
}

enum Plan {
    Record(RecordPlan),
    Dropped,
    /// Continues with the plan for the value of `route.by.field`.
    Routed(Scalar, HashMap<String, usize>),
}

pub(crate) struct Compiler {
    pub warnings: Warnings,
    transforms: Vec<Transform>,
    key: Encoder,
    value: Encoder,
    /// Headers replace NULL only if the converter of what they show is told to: keys, and values.
    headers_replace_null: [Option<bool>; 2],
}

/// The plans of one table, or of the connector's own records, by a small number for each kind.
#[derive(Default)]
pub(crate) struct Plans {
    by_kind: Vec<Option<usize>>,
    plans: Vec<Plan>,
    /// The topics of the plans that were made since they were last taken.
    pub new_topics: Vec<String>,
}

/// A record's draft and, for a tombstone, that of its delete.
pub(crate) type Drafts = (Draft, Option<Draft>);

/// Why a record could not be encoded.
pub(crate) enum EncodeError {
    /// Concerns this change alone.
    Value(Box<Failure>),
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
            Self::Error(error) => error,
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
        })
    }

    #[cold]
    fn compile(&mut self, (draft, delete): Drafts, routes: &[String]) -> Result<Plan> {
        let doing = format!("writing a record for topic {}", draft.topic);
        let outcome = transform::apply(&self.transforms, draft, delete, routes);
        let plan = outcome.and_then(|outcome| match outcome {
            Outcome::Kept(draft) => self.lower(*draft).map(Plan::Record),
            Outcome::Dropped => Ok(Plan::Dropped),
            Outcome::RoutedBy(scalar) => Ok(Plan::Routed(scalar, HashMap::new())),
        });
        plan.map_err(|error| error.context(doing))
    }

    /// `None` if the record is dropped, or routed by a field.
    pub fn dry_run(&mut self, drafts: Drafts) -> Result<Option<RecordPlan>> {
        Ok(match self.compile(drafts, &[])? {
            Plan::Record(plan) => Some(plan),
            Plan::Dropped | Plan::Routed(..) => None,
        })
    }

    /// Asks no registry and gives no warning.
    pub fn topic_of(&self, draft: Draft) -> Option<String> {
        match transform::apply(&self.transforms, draft, None, &[]) {
            Ok(Outcome::Kept(draft)) => Some(draft.topic),
            _ => None,
        }
    }

    fn lower(&mut self, draft: Draft) -> Result<RecordPlan> {
        check_topic(&draft.topic)?;
        let value = draft.value.and_then(|value| self.value.known_part(value));
        let [in_keys, in_values] = self.headers_replace_null;
        let known = (draft.headers.into_iter()).filter(|(_, node)| node.schema.unknown.is_none());
        let headers = known.map(|(name, node)| {
            let is_key = [OLD_KEY_HEADER, NEW_KEY_HEADER].contains(&name.as_str());
            let node = node.without(Unknown::Column).without(Unknown::OldValue);
            let program = encode::header(&name, &node, if is_key { in_keys } else { in_values })?;
            Ok((name, program))
        });
        Ok(RecordPlan {
            key: self.key.compile(&draft.topic, draft.key.as_ref())?,
            value: self.value.compile(&draft.topic, value.as_ref())?,
            headers: headers.collect::<Result<_>>()?,
            topic: draft.topic,
            partition: draft.partition,
        })
    }
}

fn check_topic(topic: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let fits = topic.len() <= MAX_TOPIC_LENGTH && !matches!(topic, "" | "." | "..");
    if fits && topic.bytes().all(allowed) {
        return Ok(());
    }
    Err(Error::permanent(
        format!("Kafka does not allow the topic name {topic:?}"),
        "Make the routing transforms give at most 249 ASCII letters, digits, dots, underscores \
         and hyphens.",
    ))
}

impl Plans {
    /// The number of the event's plan, which holds until [`Self::trim`].
    #[inline]
    pub fn find(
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
                let plan = compiler.compile(drafts(), &routes)?;
                known.insert(topic, unused);
                self.add(plan);
            }
        }
    }

    fn add(&mut self, plan: Plan) {
        if let Plan::Record(record) = &plan {
            self.new_topics.push(record.topic.clone());
        }
        self.plans.push(plan);
    }

    /// `None` if a transform drops the record.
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
        if self.plans.len() > MAX_PLANS {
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
