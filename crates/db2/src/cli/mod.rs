//! The binding to IBM's `libdb2.so`, and the only place with `unsafe` code.
//!
//! The library's `SQLLEN` and its handles are 32 bits wide on 64-bit Linux, so the usual ODBC
//! declarations do not fit. The functions are declared here, with the types of odbc-sys.

mod block;
pub(crate) mod codes;
mod driver;
mod prepared;
mod session;
mod statement;

pub(crate) use block::Block;
pub(crate) use driver::{Diagnostic, Driver};
pub(crate) use session::{Canceller, Session};
pub(crate) use statement::{ColumnDescription, Parameter, Piece, Statement};

/// The outcome of a call into the driver.
pub(crate) type CallResult<T> = Result<T, Diagnostic>;
