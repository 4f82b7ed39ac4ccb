//! What can be known of a chain's records without a row, for the guards and for dry runs.

use db2stream_config::transforms::{Condition, Predicate, Transform, TransformKind};
use db2stream_model::Error;

use super::selection::{on_any_topic, selects_topic};
use super::step::{Effect, Pass, Varies};
use super::unwrap::is_envelope;
use super::{apply_one, holds};
use crate::connect::Draft;
use crate::value::Scalar;

/// The usual record of a kind.
pub(crate) struct Sketch {
    /// `None` if it is dropped or refused.
    pub draft: Option<Draft>,
    /// The values that choose its topic. In the draft each is empty text.
    pub routes: Vec<Scalar>,
    /// The transforms that need values, by name, each with what it may change.
    pub varying: Vec<(String, Varies)>,
    /// The outbox router that it meets.
    pub outbox: Option<String>,
    /// The error that every record meets, unless [`Varies::presence`] has dropped it before.
    pub error: Option<Error>,
    /// One for each transform that the record reaches.
    pub stages: Vec<Stage>,
}

/// A record as one transform gets it.
pub(crate) struct Stage {
    pub input: Draft,
    /// Whether the transform's predicate and `topic.regex` select the usual record.
    pub is_selected: bool,
    /// Whether they can select any, as where the topic depends on the row.
    pub may_apply: bool,
    /// Whether it is an outbox's event whose payload has members that `input` lacks.
    pub has_members: bool,
    /// Whether it is one whose payload is not expanded.
    pub has_closed_payload: bool,
}

/// What becomes of a transform that hides fields, if only a row can tell whether it applies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Doubt {
    AsUsual,
    /// It applies, unless the usual topic keeps it away.
    HidesOnUsualTopic,
    Hides,
}

impl Sketch {
    /// The first transform for which this is true.
    pub fn varied_by(&self, test: impl Fn(Varies) -> bool) -> Option<&str> {
        let found = self.varying.iter().find(|(_, varies)| test(*varies));
        found.map(|(name, _)| name.as_str())
    }

    pub fn has_fixed_topic(&self) -> bool {
        self.routes.is_empty() && self.varied_by(|it| it.topic).is_none()
    }

    /// The next transform, without the conditions that only a row can decide.
    fn without_open_conditions(&self, next: &Transform, draft: &Draft, doubt: Doubt) -> Transform {
        let mut next = match self.has_fixed_topic() || doubt == Doubt::HidesOnUsualTopic {
            true => next.clone(),
            false => on_any_topic(next),
        };
        next.condition.take_if(|it| match it.predicate {
            Predicate::TopicNameMatches(_) => false,
            Predicate::HasHeaderKey(_) => self.varied_by(|it| it.shape).is_some(),
            Predicate::RecordIsTombstone => matches!(holds(&it.predicate, draft), Ok(None)),
        });
        next
    }
}

pub(crate) fn sketch(chain: &[Transform], draft: Draft) -> Sketch {
    sketch_with(chain, draft, Doubt::AsUsual)
}

pub(crate) fn sketch_with(chain: &[Transform], mut draft: Draft, doubt: Doubt) -> Sketch {
    let mut sketch = Sketch {
        draft: None,
        routes: Vec::new(),
        varying: Vec::new(),
        outbox: None,
        error: None,
        stages: Vec::new(),
    };
    let (mut is_guess, mut expands, route) = (false, None, [String::new()]);
    for transform in chain {
        let predicate = transform.condition.as_ref().map(|it| &it.predicate);
        is_guess |= match predicate {
            Some(Predicate::TopicNameMatches(_)) => !sketch.has_fixed_topic(),
            Some(_) => sketch.varied_by(|it| it.shape).is_some(),
            None => false,
        };
        let (before, has_envelope) = (draft.clone(), draft.value.as_ref().is_some_and(is_envelope));
        let widened = sketch.without_open_conditions(transform, &draft, doubt);
        let mut stage = Stage {
            input: before.clone(),
            is_selected: selects(transform, &draft),
            may_apply: selects(&widened, &draft),
            has_members: expands == Some(true),
            has_closed_payload: expands == Some(false),
        };
        let hides = doubt != Doubt::AsUsual && transform.hides_fields().is_some();
        let transform = if hides { &widened } else { transform };
        let mut effect = apply_one(transform, &mut draft, &mut Pass::default());
        if let Ok(Effect::RoutedBy(scalar)) = &effect {
            sketch.routes.push(scalar.clone());
            draft = before.clone();
            let mut pass = Pass {
                routes: route.iter(),
                ..Pass::default()
            };
            effect = apply_one(transform, &mut draft, &mut pass);
        }
        stage.may_apply &= effect.is_ok();
        sketch.stages.push(stage);
        if let TransformKind::EventRouter(router) = &transform.kind
            && has_envelope
            && !matches!(effect, Ok(Effect::None))
        {
            sketch.outbox = Some(transform.name.clone());
            expands = Some(router.expansion.is_some());
        }
        match effect {
            // Real records may fare otherwise, and the guards must see those.
            Ok(Effect::Dropped) | Err(_) if is_guess => draft = before,
            Ok(Effect::Dropped) => return sketch,
            Ok(Effect::NeedsValues(varies)) => {
                is_guess |= varies.shape;
                sketch.varying.push((transform.name.clone(), varies));
            }
            Ok(_) => {}
            Err(error) => {
                sketch.error = Some(error);
                return sketch;
            }
        }
    }
    sketch.draft = Some(draft);
    sketch
}

fn selects(transform: &Transform, draft: &Draft) -> bool {
    let holds = |it: &Condition| holds(&it.predicate, draft).ok() == Some(Some(!it.negate));
    transform.condition.as_ref().is_none_or(holds) && selects_topic(transform, &draft.topic)
}

/// The draft of [`sketch`]. If the record is refused, the writing of one reports that.
pub(crate) fn on_any_route(chain: &[Transform], draft: Draft) -> Option<Draft> {
    sketch(chain, draft).draft
}
