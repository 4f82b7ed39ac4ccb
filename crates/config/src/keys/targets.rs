//! Targets and dead letters.

use super::key::Kind::{Boolean, Class, List, Patterns, Text};
use super::key::{Scope, Section, honoured};

#[rustfmt::skip]
pub(super) const TARGETS: Section = Section { title: "Targets and dead letters", scope: Scope::Connector, keys: &[
    honoured("targets", List, "", "The names of up to 31 further destinations for the captured changes. See [targets](filters.md#targets)."),
    honoured("targets.<name>.table.include.list", Patterns, "", "The captured tables that go to the target too. Required."),
    honoured("targets.<name>.topic.prefix", Text, "", "The start of its topics' names. The default is `topic.prefix` and the target's name."),
    honoured("targets.<name>.topic.name", Text, "", "In place of that, the whole name of its one topic."),
    honoured("targets.<name>.row.filter", Text, "", "A SQL predicate that its rows must meet, besides their table's own."),
    honoured("targets.<name>.column.{include,exclude}.list", Patterns, "", "Narrows the connector's columns."),
    honoured("targets.<name>.column.{mask.with,truncate.to}.<length>.chars", Patterns, "", "Adds to the connector's column rules."),
    honoured("targets.<name>.column.mask.hash.{v2.,}<algorithm>.with.salt.<salt>", Patterns, "", "Adds to the connector's column rules."),
    honoured("targets.<name>.{column,datatype}.propagate.source.type", Patterns, "", "Adds to the connector's column rules."),
    honoured("targets.<name>.{transforms,predicates}", List, "", "Its own chain, in place of the connector's. An empty `transforms` means none."),
    honoured("targets.<name>.{transforms,predicates}.<alias>.<option>", Text, "", "The `type` and the options of one of them."),
    honoured("targets.<name>.omitted.transforms", List, "", "The connector's transforms that hide fields, and that its own chain is meant to do without."),
    honoured("targets.<name>.{key,value}.converter", Class, "", "Its own converter, which inherits no option."),
    honoured("targets.<name>.{key,value}.converter.<option>", Text, "", "An option of its own converter, or of the inherited one."),
    honoured("targets.<name>.{decimal.handling,time.precision,schema.name.adjustment,field.name.adjustment}.mode", Text, "", "In place of the connector's."),
    honoured("targets.<name>.skipped.operations", List, "", "In place of the connector's."),
    honoured("targets.<name>.{tombstones.on.delete,skip.messages.without.change,extended.headers.enabled}", Boolean, "", "In place of the connector's."),
    honoured("dead.letter.topic", Text, "", "Where a row that cannot be encoded, or is too large, is reported in place of stopping the connector."),
]};
