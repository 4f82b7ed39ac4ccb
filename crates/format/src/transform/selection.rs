//! Where a row chooses the topic, it also decides which of the later transforms apply.

use db2stream_config::JavaRegex;
use db2stream_config::transforms::{Condition, Predicate, Transform, TransformKind};
use db2stream_script::Entry;

/// For each transform that a record has reached, whether its topic let the transform apply.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Selection(Vec<bool>);

impl Selection {
    /// `None` unless the chain hides fields, and its records can differ in this.
    pub(super) fn start(chain: &[Transform]) -> Option<Self> {
        let mut later = chain.iter().skip_while(|it| !routes_by_value(it)).skip(1);
        let varies = later.any(|it| topic_tests(it).next().is_some());
        (varies && chain.iter().any(|it| it.hides_fields().is_some())).then(Self::default)
    }

    pub(super) fn note(&mut self, step: &Transform, topic: &str) {
        self.0.push(selects_topic(step, topic));
    }

    /// The transforms that applied, without their conditions on the topic.
    pub fn of(&self, chain: &[Transform]) -> Vec<Transform> {
        let selected = chain.iter().zip(&self.0).filter(|(_, applies)| **applies);
        selected.map(|(step, _)| on_any_topic(step)).collect()
    }
}

fn routes_by_value(step: &Transform) -> bool {
    match &step.kind {
        TransformKind::Unwrap(it) => it.route_by_field.is_some(),
        TransformKind::Scripted(it) => it.routes,
        TransformKind::OwnScript(it) => it.script.entry() == Entry::Record,
        TransformKind::EventRouter(_) | TransformKind::TimestampRouter(_) => true,
        _ => false,
    }
}

/// The patterns of its predicate and its `topic.regex`, each with whether it must match.
fn topic_tests(step: &Transform) -> impl Iterator<Item = (&JavaRegex, bool)> {
    let predicate = match &step.condition {
        Some(Condition {
            predicate: Predicate::TopicNameMatches(pattern),
            negate,
        }) => Some((pattern, !negate)),
        _ => None,
    };
    let own = match &step.kind {
        TransformKind::Scripted(it) => it.topics.as_ref(),
        TransformKind::OwnScript(it) => it.topics.as_ref(),
        _ => None,
    };
    predicate.into_iter().chain(own.map(|it| (it, true)))
}

/// A pattern that fails is reported by the transform.
pub(super) fn selects_topic(step: &Transform, topic: &str) -> bool {
    topic_tests(step).all(|(pattern, wanted)| pattern.matches(topic).unwrap_or(wanted) == wanted)
}

pub(super) fn on_any_topic(step: &Transform) -> Transform {
    let mut step = step.clone();
    (step.condition).take_if(|it| matches!(it.predicate, Predicate::TopicNameMatches(_)));
    match &mut step.kind {
        TransformKind::Scripted(it) => it.topics = None,
        TransformKind::OwnScript(it) => it.topics = None,
        _ => {}
    }
    step
}
