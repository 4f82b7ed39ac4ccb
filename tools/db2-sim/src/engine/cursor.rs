//! An open query. A thread encodes its rows a little ahead of the client.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel, sync_channel};

use rusqlite::Connection;

use super::gate::POLL;
use super::snapshot::Snapshot;
use super::transaction::MAX_CACHED_SQL;
use super::{Interrupt, STACK_BYTES, store};
use crate::compile::Field;
use crate::control::faults::Ending;
use crate::error::{Result, SqlError, error};
use crate::types::Row;

#[derive(Default)]
pub struct Block {
    pub data: Vec<u8>,
    /// The values that travel outside the row.
    pub lobs: Vec<Vec<u8>>,
}

pub enum Piece {
    More(Block),
    Last(Block),
    Failed(SqlError),
    /// A fault wants the connection dropped here.
    Cut,
}

/// How the protocol wants rows.
#[derive(Clone, Copy)]
pub struct Output {
    pub encode: fn(&[Field], &rusqlite::Row<'_>, &mut Block) -> Result<()>,
    /// Rows may span blocks of this size. Without a size, and in a query with LOBs, each row is a block.
    pub block_size: Option<usize>,
}

pub(super) struct Request {
    pub sql: String,
    pub now: String,
    pub parameters: Row,
    pub fields: Vec<Field>,
    pub output: Output,
    /// An injected end, after so many rows.
    pub fault: Option<(u64, Ending)>,
}

pub struct Cursor {
    pieces: Receiver<Piece>,
    closed: Interrupt,
}

impl Cursor {
    /// Reads committed data.
    pub(super) fn stream(snapshot: Snapshot, request: Request) -> Result<Cursor> {
        let (sender, pieces) = sync_channel(1);
        let closed = Interrupt::default();
        let interrupt = closed.clone();
        let produce = move || {
            let last = snapshot.read(|connection| {
                Ok(interrupt
                    .watch(|| request.run(connection, &mut |piece| sender.send(piece).is_ok())))
            });
            sender.send(last.unwrap_or_else(Piece::Failed)).ok();
        };
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(produce)
            .map_err(SqlError::internal)?;
        Ok(Cursor { pieces, closed })
    }

    /// Reads everything at once, for a transaction that must see its own changes.
    pub(super) fn buffer(
        connection: &Connection,
        interrupt: &Interrupt,
        request: &Request,
    ) -> Cursor {
        let (sender, pieces) = channel();
        let last =
            interrupt.watch(|| request.run(connection, &mut |piece| sender.send(piece).is_ok()));
        sender.send(last).ok();
        Cursor {
            pieces,
            closed: Interrupt::default(),
        }
    }

    pub fn next(&self, interrupt: &Interrupt) -> Piece {
        loop {
            match self.pieces.recv_timeout(POLL) {
                Ok(piece) => return piece,
                Err(RecvTimeoutError::Disconnected) => {
                    return Piece::Failed(error(-501, "24501", &[]));
                }
                Err(RecvTimeoutError::Timeout) => {
                    if let Err(cancelled) = interrupt.check() {
                        return Piece::Failed(cancelled);
                    }
                }
            }
        }
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.closed.set(true);
    }
}

impl Request {
    /// Sends all pieces but the last, which it returns.
    fn run(&self, connection: &Connection, send: &mut dyn FnMut(Piece) -> bool) -> Piece {
        let mut block = Block::default();
        let ending = match (self.scan(connection, &mut block, send), &self.fault) {
            (Ok(()), None) => return Piece::Last(block),
            (Ok(()), Some((_, Ending::Cut))) => Piece::Cut,
            (Ok(()), Some((_, Ending::Error(cause)))) => Piece::Failed(cause.clone()),
            (Err(cause), _) => Piece::Failed(cause),
        };
        if !block.data.is_empty() {
            send(Piece::More(block));
        }
        ending
    }

    fn scan(
        &self,
        connection: &Connection,
        block: &mut Block,
        send: &mut dyn FnMut(Piece) -> bool,
    ) -> Result<()> {
        let mut statement = connection.prepare_cached(&self.sql)?;
        store::bind(&mut statement, &self.now, &self.parameters)?;
        let mut rows = statement.raw_query();
        for _ in 0..self.fault.as_ref().map_or(u64::MAX, |(rows, _)| *rows) {
            let Some(row) = rows.next()? else { break };
            (self.output.encode)(&self.fields, row, block)?;
            while block.data.len() >= self.output.block_size.unwrap_or(1) {
                let mut data = Vec::with_capacity(block.data.capacity());
                data.extend(
                    block
                        .data
                        .drain(self.output.block_size.unwrap_or(block.data.len())..),
                );
                if !send(Piece::More(std::mem::replace(
                    block,
                    Block {
                        data,
                        lobs: Vec::new(),
                    },
                ))) {
                    return Err(SqlError::cancelled());
                }
            }
        }
        drop(rows);
        if self.sql.len() > MAX_CACHED_SQL {
            statement.discard();
        }
        Ok(())
    }
}
