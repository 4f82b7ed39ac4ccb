//! A statement handle, with the buffers that it is bound to.

use std::ffi::c_void;

use odbc_sys::{FreeStmtOption, HandleType, ParamType, SqlDataType, SqlReturn, StatementAttribute};

use super::codes::{self, CType};
use super::driver::{Handle, integer, text_before_nul};
use super::prepared::Prepared;
use super::{Block, CallResult, Diagnostic, Session};

/// The value for a parameter marker.
pub(crate) struct Parameter {
    /// Whether a procedure writes it. Only fixed-size types can be outputs.
    pub is_output: bool,
    pub c_type: CType,
    pub sql_type: SqlDataType,
    pub precision: u32,
    pub scale: i16,
    /// `None` is NULL.
    pub bytes: Option<Vec<u8>>,
}

/// A result column.
pub(crate) struct ColumnDescription {
    pub name: String,
    pub sql_type: SqlDataType,
    /// Characters, bytes or digits, depending on the type.
    pub size: usize,
    pub scale: i16,
}

/// What one `SQLGetData` gave.
pub(crate) enum Piece {
    Null,
    /// The value ends with this many bytes of the buffer.
    Last(usize),
    /// The buffer is full but for a terminator, and more follows.
    More,
}

/// A parameter's value and length, at addresses that stay put while they are bound.
struct BoundParameter {
    words: Vec<u64>,
    length: Vec<i32>,
}

/// One statement. The handle is freed or unbound before the memory that was bound to it is.
pub(crate) struct Statement<'s> {
    session: &'s mut Session,
    handle: Handle,
    /// The query that the handle has prepared, if it is to be kept for the next time.
    prepared: Option<String>,
    parameters: Vec<BoundParameter>,
    block: Block,
}

impl<'s> Statement<'s> {
    /// Takes the handle that has `sql` prepared, or a new one. A timeout of 0 seconds waits without limit.
    pub(crate) fn new(
        session: &'s mut Session,
        sql: &str,
        timeout_seconds: u32,
    ) -> CallResult<Self> {
        let (prepared, handle) = match session.prepared.take(sql) {
            Some((sql, handle)) => (Some(sql), handle),
            None => (
                None,
                session.driver.allocate(HandleType::Stmt, session.handle)?,
            ),
        };
        *session.canceller.running.lock() = Some(handle);
        let statement = Self {
            session,
            handle,
            prepared,
            parameters: Vec::new(),
            block: Block::default(),
        };
        statement.set(
            StatementAttribute::QueryTimeout as i32,
            timeout_seconds as usize,
        )?;
        // Braces in a name or a user's statement are text, not ODBC escape sequences.
        statement.set(StatementAttribute::NoScan as i32, 1)?;
        Ok(statement)
    }

    /// A query that `may_repeat` stays prepared. Its first prepare travels with the open.
    pub(crate) fn execute(
        &mut self,
        sql: &str,
        parameters: impl IntoIterator<Item = Parameter>,
        may_repeat: bool,
    ) -> CallResult<()> {
        /// Db2 has dropped the prepared statement, or has failed to prepare it again after DDL.
        const INVALIDATED: [i32; 3] = [-514, -518, -727];
        let prepared = self.prepared.take().filter(|it| it == sql);
        for (number, parameter) in (1..=u16::MAX).zip(parameters) {
            self.bind_parameter(number, &parameter)?;
        }
        let _waiting = self.session.watchdog.waiting();
        if !(may_repeat && Prepared::suits(sql)) {
            let length = length_of(sql.len())?;
            // SAFETY: the text is `length` bytes long, and `self` keeps the parameters alive.
            let code =
                unsafe { (self.session.driver.call.execute)(self.handle, sql.as_ptr(), length) };
            return self.check_execution("SQLExecDirect", code);
        }
        if prepared.is_some() {
            match self.execute_prepared() {
                Err(error) if INVALIDATED.contains(&error.code) => {}
                outcome => return outcome.map(|()| self.prepared = prepared),
            }
        }
        self.set_text(sql)?;
        self.execute_prepared()?;
        self.prepared = Some(sql.to_owned());
        Ok(())
    }

    fn execute_prepared(&mut self) -> CallResult<()> {
        // SAFETY: the handle is live, and `self` keeps the parameters alive.
        let code = unsafe { (self.session.driver.call.execute_prepared)(self.handle) };
        self.check_execution("SQLExecute", code)
    }

    fn check_execution(&self, function: &str, code: SqlReturn) -> CallResult<()> {
        match code {
            SqlReturn::NO_DATA => Ok(()),
            code => self.check(function, code),
        }
    }

    /// Has Db2 compile the statement, and check the privileges for it. Nothing is run.
    pub(crate) fn prepare(&mut self, sql: &str) -> CallResult<()> {
        // Deferred, as it is by default, a prepare would not reach Db2 before an execute.
        self.prepared = None;
        self.set(codes::ATTR_DEFERRED_PREPARE, 0)?;
        let _waiting = self.session.watchdog.waiting();
        self.set_text(sql)
    }

    fn set_text(&mut self, sql: &str) -> CallResult<()> {
        let length = length_of(sql.len())?;
        // SAFETY: the text is `length` bytes long.
        let code = unsafe { (self.session.driver.call.prepare)(self.handle, sql.as_ptr(), length) };
        self.check("SQLPrepare", code)
    }

    fn bind_parameter(&mut self, number: u16, parameter: &Parameter) -> CallResult<()> {
        let direction = if parameter.is_output {
            ParamType::Output
        } else {
            ParamType::Input
        };
        let bytes = parameter.bytes.as_deref().unwrap_or_default();
        let size = length_of(bytes.len())?;
        let mut words = vec![0; bytes.len().max(parameter.c_type.fixed_size()) / 8 + 1];
        for (word, chunk) in words.iter_mut().zip(bytes.chunks(8)) {
            let mut padded = [0; 8];
            padded[..chunk.len()].copy_from_slice(chunk);
            *word = u64::from_ne_bytes(padded);
        }
        let length = vec![if parameter.bytes.is_some() {
            size
        } else {
            codes::NULL_DATA
        }];
        let bound = self.parameters.push_mut(BoundParameter { words, length });
        let (value, length) = (bound.words.as_mut_ptr().cast(), bound.length.as_mut_ptr());
        // SAFETY: both buffers are on the heap, aligned, large enough for the C type, and kept in
        // `self.parameters` until the handle is freed or unbound.
        let code = unsafe {
            (self.session.driver.call.bind_parameter)(
                self.handle,
                number,
                direction,
                parameter.c_type as i16,
                parameter.sql_type.0,
                parameter.precision,
                parameter.scale,
                value,
                size,
                length,
            )
        };
        self.check("SQLBindParameter", code)
    }

    /// What a procedure left in its last parameter, a 32-bit integer. `None` is NULL.
    pub(crate) fn integer_output(&self) -> Option<i32> {
        let last = self
            .parameters
            .last()
            .filter(|last| last.length != [codes::NULL_DATA])?;
        Some(i32::from_ne_bytes(
            *last.words.first()?.to_ne_bytes().first_chunk()?,
        ))
    }

    /// The number of rows that the statement changed.
    pub(crate) fn row_count(&self) -> CallResult<u64> {
        let mut count = 0;
        // SAFETY: the output is a live 32-bit SQLLEN.
        let code = unsafe { (self.session.driver.call.row_count)(self.handle, &raw mut count) };
        self.check("SQLRowCount", code)?;
        Ok(u64::try_from(count).unwrap_or(0))
    }

    /// Empty when the statement is no query.
    pub(crate) fn describe(&self) -> CallResult<Vec<ColumnDescription>> {
        let mut count = 0;
        // SAFETY: the output is a live SQLSMALLINT.
        let code = unsafe { (self.session.driver.call.column_count)(self.handle, &raw mut count) };
        self.check("SQLNumResultCols", code)?;
        (1..=count.unsigned_abs())
            .map(|number| self.describe_column(number))
            .collect()
    }

    fn describe_column(&self, number: u16) -> CallResult<ColumnDescription> {
        const ROOM: i16 = 1024;
        let mut name = [0_u8; ROOM as usize];
        let (mut name_length, mut size, mut scale, mut nullable) = (0, 0, 0, 0);
        let mut sql_type = SqlDataType::UNKNOWN_TYPE;
        // SAFETY: the name has `ROOM` bytes, and the other outputs are live and of the declared types.
        let code = unsafe {
            (self.session.driver.call.describe)(
                self.handle,
                number,
                name.as_mut_ptr(),
                ROOM,
                &raw mut name_length,
                &raw mut sql_type,
                &raw mut size,
                &raw mut scale,
                &raw mut nullable,
            )
        };
        self.check("SQLDescribeCol", code)?;
        Ok(ColumnDescription {
            name: text_before_nul(&name),
            sql_type,
            size: size as usize,
            scale,
        })
    }

    /// Binds arrays of `capacity` rows. A column is its C type and longest value, or `None` to leave
    /// it to [`Self::get_piece`]. It takes the statement so that a failure frees the handle.
    pub(crate) fn bind_columns(
        mut self,
        columns: &[Option<(CType, usize)>],
        capacity: usize,
    ) -> CallResult<Self> {
        if !self.block.arrays.is_empty() {
            return Err(Diagnostic::internal("columns are bound already".into()));
        }
        // The driver may keep the room of a large object with the handle.
        self.prepared.take_if(|_| columns.contains(&None));
        let capacity = capacity.max(1);
        self.block = Block::new(
            std::mem::take(&mut self.session.spare_memory),
            columns,
            capacity,
        );
        self.set(StatementAttribute::RowArraySize as i32, capacity)?;
        let call = &self.session.driver.call;
        // SAFETY: the block's first word is reserved for this count and outlives the binding.
        let code = unsafe {
            (call.set_statement)(
                self.handle,
                StatementAttribute::RowsFetchedPtr as i32,
                self.block.pointer(0),
                0,
            )
        };
        self.check("SQLSetStmtAttr", code)?;
        for (number, index) in (1..=u16::MAX).zip(0..columns.len()) {
            let Some(arrays) = self.block.arrays[index] else {
                continue;
            };
            let (values, lengths) = (
                self.block.pointer(arrays.values),
                self.block.pointer(arrays.lengths),
            );
            let stride = length_of(arrays.stride)?;
            // SAFETY: the block has `capacity` aligned values of `stride` bytes and as many lengths
            // at these places. Its memory neither moves nor is freed while it is bound.
            let code = unsafe {
                (call.bind_column)(
                    self.handle,
                    number,
                    arrays.c_type as i16,
                    values,
                    stride,
                    lengths.cast(),
                )
            };
            self.check("SQLBindCol", code)?;
        }
        Ok(self)
    }

    /// Fills the block with the next rows. Returns false at the end.
    pub(crate) fn fetch(&mut self) -> CallResult<bool> {
        self.fetch_rows().inspect_err(|_| self.prepared = None)
    }

    fn fetch_rows(&mut self) -> CallResult<bool> {
        self.block.rows = 0;
        let _waiting = self.session.watchdog.waiting();
        // SAFETY: the driver writes only to the bound block, which nobody else borrows now.
        let code = unsafe { (self.session.driver.call.fetch)(self.handle) };
        if code == SqlReturn::NO_DATA {
            return Ok(false);
        }
        self.check("SQLFetch", code)?;
        // An error in one row of a block comes back as a mere warning for the call.
        if code == SqlReturn::SUCCESS_WITH_INFO
            && let Some(error) = self
                .session
                .driver
                .diagnostic(HandleType::Stmt, self.handle)
        {
            return Err(error);
        }
        self.block.count_rows();
        Ok(true)
    }

    pub(crate) fn block(&self) -> &Block {
        &self.block
    }

    /// Reads on in an unbound column of the current row, as bytes or as text.
    pub(crate) fn get_piece(
        &mut self,
        column: usize,
        c_type: CType,
        buffer: &mut [u8],
    ) -> CallResult<Piece> {
        if c_type.fixed_size() > buffer.len() {
            return Err(Diagnostic::internal("a piece has too little room".into()));
        }
        let number = u16::try_from(column + 1).unwrap_or(u16::MAX);
        let (room, mut length) = (length_of(buffer.len())?, 0);
        let target: *mut c_void = buffer.as_mut_ptr().cast();
        let _waiting = self.session.watchdog.waiting();
        // SAFETY: the driver writes at most `room` bytes, or the fixed size that was just checked.
        let code = unsafe {
            (self.session.driver.call.get_data)(
                self.handle,
                number,
                c_type as i16,
                target,
                room,
                &raw mut length,
            )
        };
        if code == SqlReturn::NO_DATA {
            return Ok(Piece::Last(0));
        }
        self.check("SQLGetData", code)?;
        Ok(match usize::try_from(length) {
            Ok(size) if size + c_type.terminator_size() <= buffer.len() => Piece::Last(size),
            _ if length == codes::NULL_DATA => Piece::Null,
            _ => Piece::More,
        })
    }

    /// Closes the cursor, and leaves the handle without a pointer to our memory.
    fn unbind(&self) -> CallResult<()> {
        use FreeStmtOption::{Close, ResetParams, Unbind};
        for option in [Close, Unbind, ResetParams] {
            // SAFETY: the handle is live, and no pointer is passed.
            let code = unsafe { (self.session.driver.call.free_statement)(self.handle, option) };
            self.check("SQLFreeStmt", code)?;
        }
        self.set(StatementAttribute::RowsFetchedPtr as i32, 0)?;
        self.set(StatementAttribute::RowArraySize as i32, 1)
    }

    fn free(&self, handle: Handle) {
        // SAFETY: the handle is live and not used again. Freeing it closes its cursor. If that
        // fails, the driver still writes nothing, because nobody can fetch any more.
        let _ = unsafe { (self.session.driver.call.free)(HandleType::Stmt, handle) };
    }

    fn set(&self, attribute: i32, value: usize) -> CallResult<()> {
        // SAFETY: the handle is live, and the attributes set here take an integer, or a null pointer.
        let code = unsafe {
            (self.session.driver.call.set_statement)(self.handle, attribute, integer(value), 0)
        };
        self.check("SQLSetStmtAttr", code)
    }

    fn check(&self, function: &str, code: SqlReturn) -> CallResult<()> {
        self.session
            .driver
            .check(function, code, HandleType::Stmt, self.handle)
    }
}

impl Drop for Statement<'_> {
    fn drop(&mut self) {
        *self.session.canceller.running.lock() = None;
        let _waiting = self.session.watchdog.waiting();
        match self.prepared.take().filter(|_| self.unbind().is_ok()) {
            Some(sql) => self.session.prepared.keep(sql, self.handle),
            None => self.free(self.handle),
        }
        while let Some(handle) = self.session.prepared.take_surplus() {
            self.free(handle);
        }
        if self.block.memory.len() > self.session.spare_memory.len() {
            self.session.spare_memory = std::mem::take(&mut self.block.memory);
        }
    }
}

fn length_of(size: usize) -> CallResult<i32> {
    i32::try_from(size)
        .map_err(|_| Diagnostic::internal(format!("{size} bytes are more than the driver takes")))
}
