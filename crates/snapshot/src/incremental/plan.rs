//! The order in which a table is read, and reading the next chunks in it.

use std::ops::ControlFlow;

use db2stream_config::ConnectorSettings;
use db2stream_db2::{Connection, Isolation, KeyOrder, Selection, SourceTable, quoted};
use db2stream_model::{Error, Key, KeyRange, Result, Rows};
use db2stream_state::{RequestedTable, ScanProgress};

use crate::privacy::public_columns;

/// A read ends here however few rows it has.
const MOST_READ_BYTES: usize = 4 << 20;
/// One read of a big table takes as many chunks as fit into this, which saves statements.
const USUAL_READ_BYTES: usize = 2 << 20;
const MOST_CHUNKS_PER_READ: usize = 8;
/// A table counts as big once this many rows are read.
const BIG_TABLE_ROWS: u64 = 4096;
/// Rows that the order cannot tell apart go in one chunk, which may grow to this.
const TIED_BYTES: usize = 64 << 20;

pub struct ChunkPlan {
    order: KeyOrder,
    is_unique: bool,
    /// Selects the rows that have a key.
    filter: Option<String>,
    /// Selects the rows with a NULL in the key, if there can be any. They go last.
    null_filter: Option<String>,
    chunks_per_read: usize,
}

pub struct ChunkEnd {
    /// How many of the rows that were read are in this chunk.
    pub length: usize,
    /// The table's rows up to and with this chunk.
    pub scanned: u64,
    /// The key at which the table ends, in its stored spelling.
    pub highest: Option<String>,
    /// Where the next chunk begins; `None` after the last.
    pub next: Option<ScanProgress>,
}

impl ChunkEnd {
    /// Whether the table has turned out to be worth more than a chunk at a time.
    pub fn is_in_big_table(&self) -> bool {
        self.scanned >= BIG_TABLE_ROWS
    }
}

impl ChunkPlan {
    /// `None` if nothing orders the table's rows.
    pub fn new(
        connection: &mut Connection,
        settings: &ConnectorSettings,
        source: &SourceTable,
        request: &RequestedTable,
    ) -> Result<Option<Self>> {
        let public = public_columns(settings, source)?;
        let Some(order) = choose_order(
            connection,
            source,
            &public,
            request.surrogate_key.as_deref(),
        )?
        else {
            return Ok(None);
        };
        let columns = order.columns().iter().map(|&at| &source.table.columns[at]);
        let nulls: Vec<String> = columns
            .filter(|column| column.nullable)
            .map(|column| format!("{} IS NULL", quoted(&column.name)))
            .collect();
        let has_null = (!nulls.is_empty()).then(|| format!("({})", nulls.join(" OR ")));
        let and_condition = |own: String| match &request.filter {
            // The line break ends a comment that the user's SQL may close with.
            Some(condition) => format!("{own} AND ({condition}\n)"),
            None => own,
        };
        Ok(Some(Self {
            is_unique: source.table.is_unique(order.columns()),
            filter: (has_null.as_ref())
                .map(|has_null| and_condition(format!("NOT {has_null}")))
                .or_else(|| request.filter.clone()),
            null_filter: has_null.map(and_condition),
            order,
            chunks_per_read: 1,
        }))
    }

    /// Reads one or more chunks of `size` rows that follow `progress`. Progress in another order is
    /// of no use, so the table starts over.
    pub fn read(
        &mut self,
        connection: &mut Connection,
        progress: Option<&ScanProgress>,
        size: usize,
    ) -> Result<(Rows, Vec<ChunkEnd>)> {
        let order = self.order.sort_keys();
        let progress = progress.filter(|progress| progress.order == order);
        let range = match progress {
            Some(progress) => KeyRange {
                after: Key::parse(&progress.last),
                up_to: progress.highest.as_deref().and_then(Key::parse),
            },
            None => KeyRange {
                after: None,
                up_to: self.order.end(connection, self.filter.as_deref())?,
            },
        };
        let (mut rows, limit) = (Rows::default(), size * self.chunks_per_read);
        let selection = selection(&range, &self.filter, Some(limit));
        let is_cut = self.fill(connection, &selection, MOST_READ_BYTES, &mut rows)?;
        let mut last = None;
        if is_cut || rows.len() == limit {
            let end = self.end_chunk(connection, &range, &mut rows)?;
            last = Some(end).filter(|end| Some(end) != range.up_to.as_ref());
        }
        let inner = (size..rows.len()).step_by(size).filter(|_| self.is_unique);
        let key_before = |at: usize| Key::of(rows.row(at - 1), self.order.columns());
        let inner = Vec::from_iter(inner.filter_map(|at| Some((at, Some(key_before(at)?)))));
        if last.is_none() && self.null_filter.is_some() {
            self.read_ties(
                connection,
                &KeyRange::default(),
                &self.null_filter,
                &mut rows,
            )?;
        }
        let (highest, mut start) = (range.up_to.as_ref().map(Key::to_string), 0);
        let ends = inner.into_iter().chain([(rows.len(), last)]);
        let ends = Vec::from_iter(ends.map(|(at, last)| {
            let scanned = progress.map_or(0, |progress| progress.rows) + at as u64;
            ChunkEnd {
                length: at - std::mem::replace(&mut start, at),
                scanned,
                highest: highest.clone(),
                next: last.map(|last| ScanProgress {
                    order: order.clone(),
                    last: last.to_string(),
                    highest: highest.clone(),
                    rows: scanned,
                }),
            }
        }));
        if self.is_unique && ends.last().is_some_and(ChunkEnd::is_in_big_table) {
            let row_bytes = rows.byte_size().div_ceil(rows.len().max(1)).max(1);
            let fitting = USUAL_READ_BYTES / row_bytes / size;
            self.chunks_per_read = fitting.clamp(1, MOST_CHUNKS_PER_READ);
        }
        Ok((rows, ends))
    }

    /// Makes the rows end with all that have one key, and returns that key.
    fn end_chunk(
        &self,
        connection: &mut Connection,
        range: &KeyRange,
        rows: &mut Rows,
    ) -> Result<Key> {
        let key_at = |index| Some((index, Key::of(rows.row(index), self.order.columns())?));
        let (index, end) = (0..rows.len()).rev().find_map(key_at).ok_or_else(|| {
            Error::permanent(
                "no key in a whole chunk is valid text, so Db2 cannot be told where to go on",
                "Name another column as surrogate-key, or take a blocking snapshot.",
            )
        })?;
        if !self.is_unique || index + 1 < rows.len() {
            let whole = KeyRange {
                after: range.after.clone(),
                up_to: Some(end.clone()),
            };
            rows.clear();
            self.read_ties(connection, &whole, &self.filter, rows)?;
        }
        Ok(end)
    }

    fn read_ties(
        &self,
        connection: &mut Connection,
        range: &KeyRange,
        filter: &Option<String>,
        rows: &mut Rows,
    ) -> Result<()> {
        let budget = rows.byte_size() + TIED_BYTES;
        if self.fill(connection, &selection(range, filter, None), budget, rows)? {
            return Err(Error::permanent(
                format!(
                    "more than {} MiB of rows have the same value, or NULL, in {}",
                    TIED_BYTES >> 20,
                    self.order.sort_keys()
                ),
                "Name a more selective column as surrogate-key, or take a blocking snapshot.",
            ));
        }
        Ok(())
    }

    /// Returns whether the budget has cut the reading short.
    fn fill(
        &self,
        connection: &mut Connection,
        selection: &Selection<'_>,
        budget: usize,
        rows: &mut Rows,
    ) -> Result<bool> {
        let flow = self.order.read(connection, selection, |row| {
            rows.push_row(row);
            if rows.byte_size() < budget {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        Ok(flow.is_break())
    }
}

fn selection<'a>(
    range: &'a KeyRange,
    filter: &'a Option<String>,
    limit: Option<usize>,
) -> Selection<'a> {
    Selection {
        range,
        filter: filter.as_deref(),
        limit,
        // No change would ever correct a row that is rolled back.
        isolation: Isolation::CursorStability,
    }
}

fn choose_order(
    connection: &mut Connection,
    source: &SourceTable,
    public: &[usize],
    surrogate_key: Option<&str>,
) -> Result<Option<KeyOrder>> {
    let table = &source.table;
    let is_public = |column| public.contains(&column);
    let index = KeyOrder::find(connection, source, is_public)?;
    let Some(name) = surrogate_key else {
        let mut keys = [&table.key, &source.record_key].into_iter();
        let key = keys.find(|key| !key.is_empty() && key.iter().copied().all(is_public));
        return Ok(index.or_else(|| key.map(|key| KeyOrder::ascending(source, key))));
    };
    let names = || table.columns.iter().map(|column| &column.name);
    let surrogate = names()
        .position(|known| known == name)
        .or_else(|| names().position(|known| known.eq_ignore_ascii_case(name)))
        .filter(|&column| is_public(column))
        .ok_or_else(|| {
            Error::permanent(
                format!("the surrogate key {name:?} is not a column that records show in clear"),
                "Name one column of the table that is neither excluded nor masked, since its values are stored and notified.",
            )
        })?;
    let mut columns = vec![surrogate];
    match index {
        Some(index) if table.columns[surrogate].nullable => {
            tracing::warn!(
                "The surrogate key {name:?} of {} can be NULL, so the table is read in the order of its own key.",
                table.id
            );
            return Ok(Some(index));
        }
        Some(index) if !table.is_unique(&columns) => {
            columns.extend(index.columns().iter().filter(|&&at| at != surrogate));
        }
        _ => {}
    }
    Ok(Some(KeyOrder::ascending(source, &columns)))
}
