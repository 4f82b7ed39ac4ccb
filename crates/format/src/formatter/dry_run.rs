//! What can be known of a table's records without a row.

use db2stream_config::transforms::TransformKind;
use db2stream_model::{Result, Table};

use super::{Formatter, defined, is_skipped, undefined};
use crate::privacy::{Records, refuse_idle_names};
use crate::table::{PatternCheck, TableShape, Variant, unambiguous_topic};
use crate::table_topics::TableTopic;
use crate::transform;

impl Formatter {
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().flatten().map(|table| &table.shape.table)
    }

    pub(crate) fn records(&self, slot: usize) -> Option<Records<'_>> {
        Some((&self.tables.get(slot)?.as_ref()?.shape, &self.origin))
    }

    /// The topic of the table's creates.
    pub(crate) fn usual_topic(&self, slot: usize) -> Option<TableTopic> {
        let shape = &self.tables.get(slot)?.as_ref()?.shape;
        let mut create = shape.draft(&self.origin, Variant::Create);
        let (named, routed) = (create.topic.clone(), self.compiler.topic_of(create.clone()));
        let topics = &self.origin.settings.topics;
        let unambiguous = unambiguous_topic(topics, &shape.table.id);
        create.topic.clone_from(&unambiguous);
        let rerouted = self
            .compiler
            .topic_of(create)
            .filter(|it| *it != unambiguous);
        // Names that a change of case makes equal were not meant to be.
        let (named, rerouted) = match self.origin.settings.topic_in_new_case(&named) {
            Some(changed) => (format!("{changed} {routed:?}"), None),
            None => (named, rerouted),
        };
        Some(TableTopic {
            table: shape.table.id.clone(),
            named,
            routed,
            merged_into: topics.only_topic.clone().or(rerouted),
        })
    }

    /// The columns, as `SCHEMA.TABLE.COLUMN`, of which some values would be refused in a key.
    pub(crate) fn rounded_key_columns(&self) -> impl Iterator<Item = String> {
        self.tables.iter().flatten().flat_map(|defined| {
            let (table, columns) = (&defined.shape.table, defined.key_check.rounded_columns());
            columns.map(move |column| format!("{}.{}", table.id, table.columns[column].name))
        })
    }

    pub(crate) fn dry_run(&mut self, slot: usize) -> Result<Vec<(String, bool)>> {
        let Some(Some(table)) = self.tables.get(slot) else {
            return Err(undefined(slot));
        };
        let (origin, shape, mut topics) = (&self.origin, &table.shape, Vec::new());
        for variant in [
            Variant::Read,
            Variant::Create,
            Variant::Delete,
            Variant::Tombstone,
        ] {
            if is_skipped(&origin.settings, variant) {
                continue;
            }
            let topic = self.compiler.dry_run(shape.drafts(origin, variant));
            let topic = topic.map_err(|error| error.of_table(&shape.table.id))?;
            topics.extend(topic.filter(|topic| !topics.contains(topic)));
        }
        Ok(topics)
    }

    pub(crate) fn unmatched_column_patterns(&self) -> Result<Vec<(String, String)>> {
        let shapes = Vec::from_iter(self.tables.iter().flatten().map(|table| &table.shape));
        refuse_idle_names(&shapes, &self.origin)?;
        let check = PatternCheck {
            settings: &self.origin.settings,
            tables: self.tables().collect(),
            dropped: &self.dropped_columns,
        };
        check.unmatched(self.target.as_deref())
    }

    /// A column that goes as another comes may have been renamed, and so have left its rule behind.
    pub(super) fn note_dropped_columns(&mut self, slot: usize, new: &Table) {
        let Ok(old) = defined(&self.tables, slot) else {
            return;
        };
        let has = |table: &Table, name: &str| table.columns.iter().any(|it| it.name == name);
        if old.id == new.id && new.columns.iter().all(|it| has(old, &it.name)) {
            let gone = old.columns.iter().filter(|it| !has(new, &it.name));
            (self.dropped_columns).extend(gone.map(|it| (old.id.clone(), it.name.clone())));
        }
    }

    /// `PartitionRouting` passes over a field that a table lacks.
    fn warn_of_unknown_partition_fields(&mut self) {
        let (origin, chain) = (&self.origin, self.origin.settings.chain());
        for (at, step) in chain.iter().enumerate() {
            let TransformKind::PartitionRouting(options) = &step.kind else {
                continue;
            };
            let has = |shape: &TableShape, path: &[String]| {
                let update =
                    transform::on_any_route(&chain[..at], shape.draft(origin, Variant::Update));
                (update.and_then(|it| it.value))
                    .is_some_and(|it| transform::field_at(&it, path).is_some())
            };
            for path in &options.fields {
                if !self.tables.iter().flatten().any(|it| has(&it.shape, path)) {
                    self.compiler.warnings.once(format!(
                        "Transform {} names the field {}, which no table's envelope has, so it has no effect. Letter case counts.",
                        step.name,
                        path.join(".")
                    ));
                }
            }
        }
    }

    #[cold]
    pub(super) fn warn_of_unmatched_patterns(&mut self) -> Result<()> {
        // A comparison sends nothing, and does not know which columns were dropped.
        if self.origin.settings.fills_absent_cells {
            return Ok(());
        }
        self.warn_of_unknown_partition_fields();
        for (key, pattern) in self.unmatched_column_patterns()? {
            self.compiler.warnings.once(format!(
                "The pattern `{pattern}` of {key} matches no column of a captured table, so it has \
                 no effect. Patterns must match the whole of SCHEMA.TABLE.COLUMN."
            ));
        }
        Ok(())
    }
}
