//! What each table's key is in Kafka, for each target.

use std::iter::once;
use std::sync::Arc;

use db2stream_config::{ConnectorSettings, FormatSettings, PatternList};
use db2stream_db2::replication::ChangeTable;
use db2stream_db2::{Connection, SourceTable};
use db2stream_format::KeyEncoder;
use db2stream_model::{Result, Row, Rows, Targets, Value};

use crate::catalog::CapturedTable;

/// One table's key, for targets that get the same rows and tell the same ones apart.
pub(super) struct KafkaKey {
    /// The table's slot, and the first of the targets.
    pub id: (usize, usize),
    pub targets: Targets,
    pub encoder: KeyEncoder,
    /// Whether two rows can have one key when a statement has ended.
    pub is_shared: bool,
    /// The columns by which a row is known again in a later change.
    pub image: Vec<usize>,
    /// The table's own key, if the image has it.
    pub unique_key: Vec<usize>,
    pub has_whole_image: bool,
}

pub(super) struct KafkaKeys {
    /// By target. The first has every table.
    formats: Vec<(FormatSettings, Option<PatternList>)>,
    /// By slot, with the CD table that they were made for.
    tables: Vec<Option<(Arc<ChangeTable>, Vec<KafkaKey>)>>,
}

impl KafkaKeys {
    pub(super) fn new(settings: &ConnectorSettings) -> Self {
        let further = settings.routing.targets.iter();
        let further = further.map(|target| (target.format.clone(), Some(target.tables.clone())));
        Self {
            formats: once((settings.format.clone(), None))
                .chain(further)
                .collect(),
            tables: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn of(&mut self, entry: &CapturedTable) -> &mut [KafkaKey] {
        let Some(change_table) = entry.parts.first() else {
            return &mut [];
        };
        if self.tables.len() <= entry.slot {
            self.tables.resize_with(entry.slot + 1, || None);
        }
        let known = &mut self.tables[entry.slot];
        known.take_if(|(made_for, _)| !Arc::ptr_eq(made_for, change_table));
        let compiled = || {
            (
                Arc::clone(change_table),
                compile(&self.formats, entry, change_table),
            )
        };
        &mut known.get_or_insert_with(compiled).1
    }
}

#[cold]
fn compile(
    formats: &[(FormatSettings, Option<PatternList>)],
    entry: &CapturedTable,
    change_table: &ChangeTable,
) -> Vec<KafkaKey> {
    let (source, table) = (&entry.source, &entry.source.table);
    // A joined row mixes logged values with present ones, so its image proves nothing.
    let image = match change_table.is_view {
        true => &[][..],
        false => &change_table.comparable_columns,
    };
    let has_own_key = table.key.iter().all(|column| image.contains(column));
    let (mut keys, mut unused) = (Vec::<KafkaKey>::new(), Targets::ALL);
    for (target, (format, tables)) in formats.iter().enumerate() {
        let name = table.id.to_string();
        if (tables.as_ref()).is_some_and(|it| matches!(it.matches(&name), Ok(false))) {
            continue;
        }
        let targets = Targets::only(target);
        unused = unused & !targets;
        let Some(encoder) = KeyEncoder::new(format, table, &source.record_key) else {
            continue;
        };
        let like = keys.iter_mut().find(|key| key.encoder.is_like(&encoder));
        match like.filter(|_| !source.has_target_filters()) {
            Some(key) => key.targets = key.targets | targets,
            None => keys.push(KafkaKey {
                id: (entry.slot, target),
                targets,
                is_shared: change_table.is_view || !table.is_unique(&encoder.lossless_columns),
                encoder,
                image: image.to_vec(),
                unique_key: if has_own_key {
                    table.key.clone()
                } else {
                    Vec::new()
                },
                has_whole_image: image.len() == table.columns.len(),
            }),
        }
    }
    // So that a delete which no target gets is seen to be one.
    if let Some(own) = keys.first_mut().filter(|key| key.id.1 == 0) {
        own.targets = own.targets | unused;
    }
    keys
}

impl KafkaKey {
    /// One of the targets' rows that now has the cells of `row` in the key's columns, if there is any.
    pub(super) fn look_up(
        &self,
        connection: &mut Connection,
        source: &SourceTable,
        row: Row<'_>,
    ) -> Result<Rows> {
        let key = &self.encoder.columns;
        let is_large = |column: usize| source.table.columns[column].data_type.is_large_object();
        if key
            .iter()
            .any(|&it| is_large(it) || row.get(it) == Value::Absent)
        {
            return Ok(Rows::default());
        }
        let columns = if self.is_shared {
            &source.read_columns[..]
        } else {
            &[]
        };
        (source.for_target(self.id.1)).look_up(connection, key, row, columns)
    }
}
