//! One CD table: how its columns map to the source table's, and reading it page by page.

use db2stream_model::{Column, DataType, Error, Lsn, Result, Table, TableId, Value};

use super::filtered_changes::FilteredSelect;
use super::page::{Appender, CONTROL_COLUMNS, RowForm};
use super::predicates::check_columns;
use super::{Bound, Page, PageLimit, PageRequest, PageStart, Registration, ViewPart, at_width};
use crate::catalog::Definitions;
use crate::inspection::is_long;
use crate::source_table::row_filter::RowFilter;
use crate::sql::COMMITTED;
use crate::{Connection, Layout, SourceTable, qualified, quoted};

/// How to read the changes of one source table.
#[derive(Clone, Debug)]
pub struct ChangeTable {
    id: TableId,
    source: TableId,
    /// The CD table itself, or the one beneath a CD view.
    pub(super) stored_in: TableId,
    /// The CD views for the other tables of a join.
    further_views: Vec<Self>,
    /// Whether it is a CD view, in which several rows can have one position.
    pub is_view: bool,
    pub record_key: Vec<usize>,
    pub(super) select: String,
    /// The types of its result, unless a column is in CODEUNITS32.
    pub(super) selected_types: Option<Vec<DataType>>,
    pub(super) layout: Layout,
    pub(super) form: RowForm,
    row_filter: RowFilter,
    position_width: usize,
    /// Source columns that are to be read, but that the CD table lacks.
    pub missing_columns: Vec<usize>,
    /// By source column, the constant that rows from before its ALTER have in the CD table, if any.
    pub implicit_values: Vec<(usize, String)>,
    /// Large objects for which the CD table holds a change flag in place of the value.
    pub flagged_columns: Vec<usize>,
    /// Large objects that the CD table holds. Capture may write NULL for one that an update leaves alone.
    pub held_columns: Vec<usize>,
    /// LONG columns. Without INCLUDE LONGVAR COLUMNS, any NULL in them may stand for a value.
    pub long_columns: Vec<usize>,
    /// Whether it has IBMSNAP_LOGMARKER.
    pub(super) has_commit_times: bool,
    /// The columns that hold a value in the old and the new image of every row alike.
    pub comparable_columns: Vec<usize>,
    /// Whether an update that is stored as one row tells the old record key.
    pub has_old_key: bool,
    /// The keys of the row filters for which such an update does not tell the old values.
    pub blind_filters: Vec<String>,
}

impl ChangeTable {
    pub fn load(
        connection: &mut Connection,
        definitions: &Definitions,
        registration: &Registration,
        source: &SourceTable,
    ) -> Result<Self> {
        let loaded = match registration.view_parts.split_first() {
            None => Self::load_one(connection, definitions, registration, source),
            Some((first, others)) => {
                Self::load_view(connection, definitions, first, others, source)
            }
        };
        loaded.map_err(|error| error.of_table(&source.table.id))
    }

    fn load_one(
        connection: &mut Connection,
        definitions: &Definitions,
        registration: &Registration,
        source: &SourceTable,
    ) -> Result<Self> {
        let table = definitions.table(connection, &registration.change_table)?;
        let columns = table.map(|table| table.columns).unwrap_or_default();
        let mapped = Self::map(registration, &columns, source)?;
        check_columns(source, &registration.change_table, &columns)?;
        Ok(mapped)
    }

    /// The first CD view speaks for all in what they lack.
    fn load_view(
        connection: &mut Connection,
        definitions: &Definitions,
        first: &ViewPart,
        others: &[ViewPart],
        source: &SourceTable,
    ) -> Result<Self> {
        let mut load = |part: &ViewPart| -> Result<Self> {
            let registration = Registration {
                change_table: part.change_view.clone(),
                ..part.base.clone()
            };
            Ok(Self {
                is_view: true,
                stored_in: part.base.change_table.clone(),
                ..Self::load_one(connection, definitions, &registration, source)?
            })
        };
        let mut view = load(first)?;
        for part in others {
            let part = load(part)?;
            unite(&mut view.missing_columns, &part.missing_columns);
            unite(&mut view.flagged_columns, &part.flagged_columns);
            unite(&mut view.held_columns, &part.held_columns);
            unite(&mut view.long_columns, &part.long_columns);
            unite(&mut view.blind_filters, &part.blind_filters);
            view.has_old_key &= part.has_old_key;
            view.further_views.push(part);
        }
        Ok(view)
    }

    /// Matches columns by name, since a registration may omit some and add before images.
    fn map(
        registration: &Registration,
        cd_columns: &[Column],
        source: &SourceTable,
    ) -> Result<Self> {
        let (id, table) = (&registration.change_table, &source.table);
        let find = |name: &str| cd_columns.iter().find(|column| column.name == name);
        let position_width = match find(CONTROL_COLUMNS[0]).map(|column| column.data_type) {
            Some(
                DataType::CharForBitData(width)
                | DataType::VarCharForBitData(width)
                | DataType::Binary(width)
                | DataType::VarBinary(width),
            ) => width as usize,
            _ => {
                return Err(Error::permanent(
                    format!(
                        "{id}, the CD table of {}, does not exist or has no IBMSNAP_COMMITSEQ",
                        table.id
                    ),
                    "Register the table again, then take a new snapshot of it: its changes are not being kept.",
                ));
            }
        };

        let image_of = |index: usize| {
            let prefix = registration.before_image_prefix.as_ref()?;
            let image = format!("{prefix}{}", table.columns[index].name);
            find(&image).filter(|_| table.columns.iter().all(|column| column.name != image))
        };
        let mut selected = CONTROL_COLUMNS.to_vec();
        let (mut values, mut before) = (
            vec![None; table.columns.len()],
            vec![None; table.columns.len()],
        );
        let (mut missing_columns, mut flagged_columns) = (Vec::new(), Vec::new());
        for &index in &source.read_columns {
            let column = &table.columns[index];
            match find(&column.name) {
                None => missing_columns.push(index),
                Some(cd)
                    if column.data_type.is_large_object() && !cd.data_type.is_large_object() =>
                {
                    flagged_columns.push(index)
                }
                Some(cd) => {
                    for (cells, cd) in [(&mut values, Some(cd)), (&mut before, image_of(index))] {
                        cells[index] = cd.map(|cd| {
                            selected.push(&cd.name);
                            selected.len() - 1
                        });
                    }
                }
            }
        }
        if let Some(&key) = source
            .record_key
            .iter()
            .find(|&&column| values[column].is_none())
        {
            return Err(Error::permanent(
                format!(
                    "{id}, the CD table of {}, lacks the key column {}",
                    table.id, table.columns[key].name
                ),
                "Register the table with all of its key columns, or choose others with message.key.columns.",
            ));
        }

        if let Some((column, old_name)) = missing_columns.iter().find_map(|&column| {
            Some((
                &table.columns[column],
                former_name(registration, cd_columns, table, column)?,
            ))
        }) {
            let (cd, name) = (qualified(id), quoted(&column.name));
            return Err(Error::permanent(
                format!(
                    "column {} of {} is not in its CD table, which has {old_name} in its place",
                    column.name, table.id
                ),
                format!(
                    "If it was renamed, run ALTER TABLE {cd} RENAME COLUMN {} TO {name}. If it is new, run ALTER TABLE {cd} ADD COLUMN {name} {}.",
                    quoted(old_name),
                    column.declared_type()
                ),
            ));
        }

        let has_old_key = source
            .record_key
            .iter()
            .all(|&column| before[column].is_some());
        let is_comparable = |&column: &usize| {
            values[column].is_some()
                && !table.columns[column].data_type.is_large_object()
                && (registration.splits_updates || before[column].is_some())
        };
        let comparable_columns = source
            .read_columns
            .iter()
            .copied()
            .filter(is_comparable)
            .collect();
        let captured = |is_so: fn(DataType) -> bool| {
            let is_wanted =
                |&at: &usize| values[at].is_some() && is_so(table.columns[at].data_type);
            Vec::from_iter(source.read_columns.iter().copied().filter(is_wanted))
        };
        let held_columns = captured(DataType::is_large_object);
        let long_columns = captured(is_long);
        if before.iter().all(Option::is_none) {
            before.clear();
        }
        let names: Vec<String> = selected.iter().copied().map(quoted).collect();
        let mut mapped = Self {
            id: id.clone(),
            source: table.id.clone(),
            stored_in: id.clone(),
            further_views: Vec::new(),
            is_view: false,
            implicit_values: (source.read_columns.iter())
                .filter_map(|&at| {
                    let cd = find(&table.columns[at].name)?;
                    Some((at, cd.value_of_older_rows()?.to_owned()))
                })
                .collect(),
            record_key: source.record_key.clone(),
            select: format!("SELECT {} FROM {}", names.join(", "), qualified(id)),
            selected_types: (selected.iter())
                .map(|name| Some(find(name).filter(|cd| cd.code_points.is_none())?.data_type))
                .collect(),
            form: RowForm {
                source_width: table.columns.len(),
                has_images: !before.is_empty(),
                unsure: None,
            },
            layout: (0..CONTROL_COLUMNS.len())
                .map(Some)
                .chain(values)
                .chain(before)
                .collect(),
            row_filter: source.row_filter.clone(),
            position_width,
            missing_columns,
            flagged_columns,
            held_columns,
            long_columns,
            has_commit_times: find("IBMSNAP_LOGMARKER").is_some(),
            comparable_columns,
            has_old_key,
            blind_filters: Vec::new(),
        };
        if !source.row_filter.is_empty() {
            let image = |column| image_of(column).map(|cd| cd.name.as_str());
            let filtered = FilteredSelect::new(registration, source, &selected, image)?;
            let old_verdict = filtered.judges_old_image.then_some(selected.len() + 1);
            mapped.layout.extend([Some(selected.len()), old_verdict]);
            mapped.form.unsure = Some(filtered.unsure);
            (mapped.select, mapped.blind_filters) = (filtered.sql, filtered.blind_keys);
        }
        Ok(mapped)
    }

    pub fn id(&self) -> &TableId {
        &self.id
    }

    /// The table whose changes these are.
    pub fn source(&self) -> &TableId {
        &self.source
    }

    /// All that must be read for the source's changes: this, and for a join the further CD views.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.further_views)
    }

    /// Appends the next rows up to `bound` to `page`. The cursor is closed on return.
    pub fn read_page(
        &self,
        connection: &mut Connection,
        request: PageRequest,
        bound: Bound,
        page: &mut Page,
    ) -> Result<()> {
        self.fill(connection, request, bound, page)
            .map_err(|error| self.unreadable(self.row_filter.explain(error)))
    }

    /// A column can be declared wider than the positions that Capture writes to it.
    pub(super) fn width(&self, bound: Bound) -> usize {
        self.position_width.min(bound.commit.as_bytes().len())
    }

    pub(crate) fn at_own_width(&self, position: Lsn, bound: Bound) -> Result<Lsn> {
        at_width(position, self.width(bound))
    }

    pub(super) fn unreadable(&self, error: Error) -> Error {
        error
            .of_table(&self.source)
            .context(format!("cannot read the CD table {}", self.id))
    }

    pub(super) fn page_query(&self, range: &str, rows: usize) -> String {
        format!(
            "{} WHERE IBMSNAP_COMMITSEQ {range} ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ \
             FETCH FIRST {rows} ROWS ONLY",
            self.select
        )
    }

    fn fill(
        &self,
        connection: &mut Connection,
        PageRequest { start, last, limit }: PageRequest,
        bound: Bound,
        page: &mut Page,
    ) -> Result<()> {
        let width = self.width(bound);
        let up_to = at_width(bound.commit, width)?;
        let (range, first, second) = match start {
            PageStart::AtCommit(commit) => (
                ">= ? AND IBMSNAP_COMMITSEQ <= ?",
                at_width(commit, width)?,
                up_to,
            ),
            PageStart::AfterCommit(commit) => (
                "> ? AND IBMSNAP_COMMITSEQ <= ?",
                at_width(commit, width)?,
                up_to,
            ),
            PageStart::WithinCommit { commit, intent } if self.is_view && last.is_some() => {
                ("= ? AND IBMSNAP_INTENTSEQ > ?", commit, intent)
            }
            PageStart::WithinCommit { commit, intent } => {
                ("= ? AND IBMSNAP_INTENTSEQ >= ?", commit, intent)
            }
        };
        let rows = limit.rows.max(2);
        let sql = format!("{} {COMMITTED}", self.page_query(range, rows));
        let range = [first.as_bytes(), second.as_bytes()].map(Value::Bytes);
        Appender::new(
            page,
            (&self.layout, self.form),
            last,
            PageLimit { rows, ..limit },
        )
        .take_all(connection.open_cursor(&sql, &range)?)?;
        if self.is_view && page.is_cut {
            self.complete_last_position(connection, page)?;
        }
        Ok(())
    }

    /// A join gives one change many rows. Nothing orders those, so a page has all of them or none.
    fn complete_last_position(&self, connection: &mut Connection, page: &mut Page) -> Result<()> {
        let Some((commit, intent)) = page.drop_last_position() else {
            return Ok(());
        };
        let sql = format!(
            "{} WHERE IBMSNAP_COMMITSEQ = ? AND IBMSNAP_INTENTSEQ = ? {COMMITTED}",
            self.select
        );
        let position = [commit.as_bytes(), intent.as_bytes()].map(Value::Bytes);
        let (rows, bytes) = (usize::MAX, usize::MAX);
        Appender::new(
            page,
            (&self.layout, self.form),
            None,
            PageLimit { rows, bytes },
        )
        .take_all(connection.open_cursor(&sql, &position)?)?;
        page.is_cut = true;
        Ok(())
    }
}

/// A CD column of the same type in the same place that belongs to no source column. Capture may go
/// on filling it after a rename, and then its values must not be passed over.
fn former_name<'c>(
    registration: &Registration,
    cd_columns: &'c [Column],
    table: &Table,
    column: usize,
) -> Option<&'c str> {
    let candidate = cd_columns.get(CONTROL_COLUMNS.len() + column)?;
    let prefix = registration
        .before_image_prefix
        .as_deref()
        .unwrap_or_default();
    let is_claimed = table.columns.iter().any(|column| {
        candidate.name == column.name || candidate.name.strip_prefix(prefix) == Some(&column.name)
    });
    (!is_claimed && candidate.data_type == table.columns[column].data_type)
        .then_some(&candidate.name)
}

fn unite<T: Clone + Ord>(all: &mut Vec<T>, more: &[T]) {
    all.extend_from_slice(more);
    all.sort();
    all.dedup();
}
