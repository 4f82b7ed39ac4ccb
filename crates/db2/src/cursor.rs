//! The block cursor: column-wise array fetches, returned as packed rows.

use db2stream_model::{DataType, Error, Result, Rows, Shutdown, Value};

use crate::cli::codes::CType;
use crate::cli::{Block, ColumnDescription, Piece, Statement};
use crate::decode::{Form, utf16_to_utf8};
use crate::diagnosis::diagnose;

/// Larger blocks gain nothing in the driver, and these stay in the processor's cache.
const BLOCK_ROWS: usize = 256;
const BLOCK_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 64 << 10;
/// The end of a piece, which the driver may leave unwritten.
const PIECE_SLACK: usize = 8;

/// For each cell of an output row, the result column that fills it; `None` leaves it absent.
pub type Layout = Vec<Option<usize>>;

/// The open result of a query. Dropping it closes the cursor.
pub struct Cursor<'c> {
    statement: Statement<'c>,
    shutdown: &'c Shutdown,
    columns: Vec<ResultColumn>,
    layout: Layout,
    next_row: usize,
    finished: bool,
    /// The current row's large objects, by result column. `None` is NULL.
    large_values: Vec<Option<Vec<u8>>>,
    piece: Vec<u8>,
}

struct ResultColumn {
    name: String,
    form: Form,
    size: usize,
}

impl<'c> Cursor<'c> {
    pub(crate) fn new(
        statement: Statement<'c>,
        described: Vec<ColumnDescription>,
        fetch_size: usize,
        shutdown: &'c Shutdown,
    ) -> Result<Self> {
        let mut columns = Vec::new();
        let mut bindings = Vec::new();
        for column in described {
            let form = Form::of(&column).ok_or_else(|| {
                Error::permanent(
                    format!(
                        "column {} has CLI type {}, which cannot be read",
                        column.name, column.sql_type.0
                    ),
                    "Leave the column out with column.exclude.list.",
                )
            })?;
            bindings.push(form.binding(column.size));
            columns.push(ResultColumn {
                name: column.name,
                form,
                size: column.size,
            });
        }
        // SQLGetData serves one row at a time.
        let has_large_objects = bindings.contains(&None);
        let row_bytes: usize = bindings
            .iter()
            .flatten()
            .map(|&(c_type, size)| Block::stride(c_type, size))
            .sum();
        let capacity = if has_large_objects {
            1
        } else {
            (BLOCK_BYTES / row_bytes.max(1)).min(BLOCK_ROWS.min(fetch_size))
        };
        Ok(Self {
            statement: statement
                .bind_columns(&bindings, capacity)
                .map_err(|error| diagnose(&error, shutdown))?,
            shutdown,
            layout: (0..columns.len()).map(Some).collect(),
            large_values: vec![None; if has_large_objects { columns.len() } else { 0 }],
            columns,
            next_row: 0,
            finished: false,
            piece: Vec::new(),
        })
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// Makes any value of a result column an error, unless its type suits this one. NULL suits all.
    pub(crate) fn expect_type(&mut self, position: usize, data_type: DataType) {
        let column = self.columns.get_mut(position);
        if let Some(column) = column.filter(|column| !column.form.suits(data_type)) {
            column.form = Form::WrongType;
        }
    }

    /// Whether a result column has its values just as a column of this type has them.
    pub(crate) fn has_type(&self, position: usize, data_type: DataType) -> bool {
        (self.columns.get(position)).is_some_and(|it| it.form.is_exactly(it.size, data_type))
    }

    /// Rows have the result's columns in order, unless this says otherwise.
    pub fn set_layout(&mut self, layout: Layout) {
        self.layout = layout;
    }

    /// Appends the next row. Returns false at the end.
    #[inline]
    pub fn read_row(&mut self, rows: &mut Rows) -> Result<bool> {
        let has_row = self.advance()?;
        if has_row {
            self.copy_row(&self.layout, rows)?;
        }
        Ok(has_row)
    }

    /// Makes the next row the current one. Returns false at the end.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool> {
        while self.next_row >= self.statement.block().rows() {
            if self.fetch_block()?.is_none() {
                return Ok(false);
            }
        }
        self.next_row += 1;
        Ok(true)
    }

    /// Appends the current row.
    #[inline]
    pub(crate) fn copy_row(&self, layout: &[Option<usize>], rows: &mut Rows) -> Result<()> {
        for &source in layout {
            rows.push_cell(self.value(source)?);
        }
        rows.finish_row();
        Ok(())
    }

    /// A value of the current row, by an entry of a layout.
    #[inline(always)]
    pub(crate) fn value(&self, source: Option<usize>) -> Result<Value<'_>> {
        let Some((index, column)) =
            source.and_then(|index| Some((index, self.columns.get(index)?)))
        else {
            return Ok(Value::Absent);
        };
        let bytes = match self.statement.block().column(index) {
            Some(values) => values
                .value(self.next_row.saturating_sub(1))
                .map_err(|length| column.truncated(length))?,
            None => self.large_values.get(index).and_then(Option::as_deref),
        };
        match bytes {
            Some(bytes) => column.form.decode(bytes).ok_or_else(|| column.malformed()),
            None => Ok(Value::Null),
        }
    }

    /// Has the driver fetch the next block, in place of any rows not yet read, and returns its
    /// number of rows. On its own it measures what the driver costs.
    pub fn fetch_block(&mut self) -> Result<Option<usize>> {
        if self.finished {
            return Ok(None);
        }
        self.next_row = 0;
        self.finished = !self
            .statement
            .fetch()
            .map_err(|error| diagnose(&error, self.shutdown))?;
        // A cancelled cursor must never look like a complete one.
        self.shutdown.check()?;
        if self.finished {
            return Ok(None);
        }
        for index in 0..self.large_values.len() {
            if let Some(c_type) = self.columns[index].form.piece_type() {
                self.large_values[index] = self.read_large_value(index, c_type)?;
            }
        }
        Ok(Some(self.statement.block().rows()))
    }

    fn read_large_value(&mut self, index: usize, c_type: CType) -> Result<Option<Vec<u8>>> {
        let column = &self.columns[index];
        self.piece.resize(PIECE_BYTES, 0);
        let mut bytes = Vec::new();
        loop {
            self.piece[PIECE_BYTES - PIECE_SLACK..].fill(u8::MAX);
            match self
                .statement
                .get_piece(index, c_type, &mut self.piece)
                .map_err(|error| diagnose(&error, self.shutdown))?
            {
                Piece::Null => return Ok(None),
                Piece::More => bytes.extend_from_slice(full_piece(&self.piece, c_type)),
                Piece::Last(size) => break bytes.extend_from_slice(&self.piece[..size]),
            }
        }
        if c_type == CType::Utf16 {
            let mut utf8 = Vec::with_capacity(bytes.len() / 2);
            utf16_to_utf8(&bytes, &mut utf8).ok_or_else(|| column.malformed())?;
            bytes = utf8;
        }
        Ok(Some(bytes))
    }
}

/// The data of a piece that has more behind it. A driver that converts to UTF-8 may stop short of a
/// character, so there the last zero marks the end.
fn full_piece(piece: &[u8], c_type: CType) -> &[u8] {
    let terminator = match c_type {
        CType::Utf8 => piece.iter().rposition(|&byte| byte == 0),
        _ => None,
    };
    &piece[..terminator.unwrap_or(piece.len() - c_type.terminator_size())]
}

impl ResultColumn {
    #[cold]
    fn truncated(&self, length: i32) -> Error {
        Error::permanent(
            format!(
                "the driver cut a value of column {} (its length is {length})",
                self.name
            ),
            "Report this with the column's type and the database's code page. \
             column.exclude.list lets the other columns through meanwhile.",
        )
    }

    #[cold]
    fn malformed(&self) -> Error {
        if self.form == Form::WrongType {
            return Error::permanent(
                format!(
                    "the statement returns {} with another type than the table's column has",
                    self.name
                ),
                "CAST it to the column's type in the select override or the signal's filter.",
            );
        }
        Error::permanent(
            format!(
                "column {} holds bytes that are not a value of its type",
                self.name
            ),
            "Correct the row in Db2, or leave the column out with column.exclude.list.",
        )
    }
}
