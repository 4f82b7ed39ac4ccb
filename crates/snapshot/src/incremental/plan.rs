//! The order in which a table is read, and reading the next chunk in it.

use std::ops::ControlFlow;

use db2stream_config::ConnectorSettings;
use db2stream_db2::{Connection, Isolation, KeyOrder, Selection, SourceTable, quoted};
use db2stream_model::{Error, Key, KeyRange, Result, Rows};
use db2stream_state::{RequestedTable, ScanProgress};

use crate::privacy::public_columns;

/// A chunk ends here however few rows it has.
const CHUNK_BYTES: usize = 8 << 20;
/// Rows that the order cannot tell apart go in one chunk, which may grow to this.
const TIED_BYTES: usize = 64 << 20;

pub struct ChunkPlan {
    order: KeyOrder,
    is_unique: bool,
    /// Selects the rows that have a key.
    filter: Option<String>,
    /// Selects the rows with a NULL in the key, if there can be any. They go last.
    null_filter: Option<String>,
}

pub struct Chunk {
    pub rows: Rows,
    /// The table's rows up to and with this chunk.
    pub scanned: u64,
    /// The key at which the table ends, in its stored spelling.
    pub highest: Option<String>,
    /// Where the next chunk begins; `None` after the last.
    pub next: Option<ScanProgress>,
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
        }))
    }

    /// Reads what follows `progress`. Progress in another order is of no use, so the table starts over.
    pub fn read(
        &self,
        connection: &mut Connection,
        progress: Option<&ScanProgress>,
        size: usize,
    ) -> Result<Chunk> {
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
        let mut rows = Rows::default();
        let selection = selection(&range, &self.filter, Some(size));
        let is_cut = self.fill(connection, &selection, CHUNK_BYTES, &mut rows)?;
        let mut last = None;
        if is_cut || rows.len() == size {
            let end = self.end_chunk(connection, &range, &mut rows)?;
            last = Some(end).filter(|end| Some(end) != range.up_to.as_ref());
        }
        if last.is_none() && self.null_filter.is_some() {
            self.read_ties(
                connection,
                &KeyRange::default(),
                &self.null_filter,
                &mut rows,
            )?;
        }
        let scanned = progress.map_or(0, |progress| progress.rows) + rows.len() as u64;
        let highest = range.up_to.as_ref().map(Key::to_string);
        let next = last.map(|last| ScanProgress {
            order,
            last: last.to_string(),
            highest: highest.clone(),
            rows: scanned,
        });
        Ok(Chunk {
            rows,
            scanned,
            highest,
            next,
        })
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
