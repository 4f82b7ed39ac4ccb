//! One conversation: reads a chain of commands, answers with a chain of replies.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use super::code::*;
use super::frame::{self, Command, Reply, Severity, big_endian, ddm};
use super::parameters::{self, CodePage};
use super::{describe, rows};
use crate::compile::{Action, Plan};
use crate::engine::{Arguments, Block, Cursor, Output, Piece, Session};
use crate::error::{Result, SqlError, error};

const TRUE: u8 = 0xF1;
const FALSE: u8 = 0xF0;
const NOT_ATOMIC: u8 = 0x01;
/// What the headers of a frame and an object take of a query block.
const BLOCK_OVERHEAD: usize = 10;
/// The section number of a procedure's result set, which no client uses for a statement of its own.
const RESULT_SETS: &[u8] = &[0x7F, 0xFF];

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Anonymous,
    Authenticated,
    Connected,
    Closing,
}

/// A package section: a prepared statement and perhaps its cursor.
struct Section {
    plan: Arc<Plan>,
    with_hold: bool,
    cursor: Option<Cursor>,
    /// The first piece of a LOB query, which may not travel with the reply to the open.
    unsent: Option<Piece>,
}

pub struct Connection<'a> {
    pub session: Session<'a>,
    pub phase: Phase,
    pub code_page: CodePage,
    /// The byte order of the client's numbers.
    pub is_big_endian: bool,
    pub reply: Reply,
    sections: HashMap<Vec<u8>, Section>,
    has_updated: bool,
    queries_opened: u64,
}

fn not_prepared() -> SqlError {
    error(-518, "07003", &[])
}

/// The drivers' packages are named SYSSHxyy and SYSLHxyy if their cursors are declared WITH HOLD.
fn holds_cursors(section: &[u8]) -> bool {
    section
        .windows(5)
        .any(|name| matches!(name, b"SYSSH" | b"SYSLH"))
}

fn no_data() -> SqlError {
    error(100, "02000", &[])
}

impl<'a> Connection<'a> {
    pub fn new(session: Session<'a>) -> Self {
        Connection {
            session,
            phase: Phase::Anonymous,
            code_page: CodePage::Utf8,
            is_big_endian: false,
            reply: Reply::default(),
            sections: HashMap::new(),
            has_updated: false,
            queries_opened: 0,
        }
    }

    pub fn serve(mut self, stream: &mut (impl Read + Write)) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        while self.phase != Phase::Closing {
            let chain = frame::read_chain(&mut stream)?;
            self.session.interrupt.set(false);
            self.reply.clear();
            for command in &chain {
                if self.phase != Phase::Closing {
                    self.reply.correlator = command.correlator;
                    self.answer(command)?;
                }
                if self.session.is_cut {
                    return Ok(());
                }
            }
            self.session.suspend();
            if !self.session.is_controller {
                self.session.database.statements.count_round_trip();
            }
            std::thread::sleep(self.session.database.faults.latency());
            stream.get_mut().write_all(&self.reply.bytes)?;
        }
        Ok(())
    }

    fn answer(&mut self, command: &Command) -> io::Result<()> {
        match command.code {
            EXCSAT => self.exchange_attributes(command),
            ACCSEC => self.offer_security(),
            SECCHK => self.check_password(command),
            INTRDBRQS => self.cancel(command),
            // The driver wants no reply, and waits for the socket to close.
            DISCONNECT => self.phase = Phase::Closing,
            ACCRDB if self.phase != Phase::Anonymous => self.access_database(command)?,
            _ if self.phase != Phase::Connected => self.phase = Phase::Closing,
            _ => {
                let texts = parameters::texts(command, SQLSTT, self.code_page)?;
                let with_hold = parameters::texts(command, SQLATTR, self.code_page)?
                    .concat()
                    .contains("WITH HOLD")
                    || holds_cursors(command.parameter(PKGNAMCSN));
                if let Err(cause) = self.run(
                    command,
                    &texts,
                    with_hold,
                    parameters::arguments(command, self.code_page, self.is_big_endian)?,
                ) {
                    self.report(command.code, &cause);
                }
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        command: &Command,
        texts: &[String],
        with_hold: bool,
        mut batch: Vec<Arguments>,
    ) -> Result<()> {
        let key = command.parameter(PKGNAMCSN);
        let text = texts.first().map_or("", String::as_str);
        match command.code {
            EXCSQLSET => {
                for text in texts {
                    self.session
                        .execute(&mut self.session.prepare(text)?, vec![Vec::new()])?;
                }
                self.sqlcard(None, 0);
            }
            PRPSQLSTT => {
                self.sections.remove(key);
                let plan = self.session.prepare(text)?;
                self.sections.insert(
                    key.to_vec(),
                    Section {
                        plan,
                        with_hold,
                        cursor: None,
                        unsent: None,
                    },
                );
                if command.parameter(RTNSQLDA) == [TRUE] {
                    self.describe(command)?
                } else {
                    self.sqlcard(None, 0)
                }
            }
            DSCSQLSTT => self.describe(command)?,
            EXCSQLIMM => {
                let mut plan = self.session.prepare(text)?;
                let rows = self.session.execute(&mut plan, batch)?;
                self.executed(&plan, rows);
            }
            // The JDBC driver calls the catalog procedures by name, without preparing a CALL.
            EXCSQLSTT if !command.parameter(PRCNAM).is_empty() => {
                let name = String::from_utf8_lossy(command.parameter(PRCNAM));
                let markers = vec!["?"; batch.first().map_or(0, Vec::len)].join(",");
                let plan = self.session.prepare(&format!("CALL {name}({markers})"));
                let query = plan.map_or(Ok(None), |plan| self.session.result_set(&plan, &batch))?;
                let query = query.ok_or_else(|| error(-440, "42884", &[&name, "PROCEDURE"]))?;
                self.return_result_set(command, query)?;
            }
            // Each row of such a batch succeeds or fails alone, and has a reply of its own.
            EXCSQLSTT
                if !command.parameter(NBRROW).is_empty()
                    && command.parameter(ATMIND) == [NOT_ATOMIC] =>
            {
                for arguments in batch {
                    match self.execute(key, vec![arguments]) {
                        Err(cause) if cause.rolls_back() || self.session.is_cut => {
                            return Err(cause);
                        }
                        Err(cause) => self.sqlcard(Some(&cause), 0),
                        Ok(()) => {}
                    }
                }
            }
            EXCSQLSTT => {
                let plan = &self.sections.get(key).ok_or_else(not_prepared)?.plan;
                if let Some(query) = self.session.result_set(plan, &batch)? {
                    return self.return_result_set(command, query);
                }
                self.execute(key, batch)?;
            }
            OPNQRY => self.open(command, batch.pop().unwrap_or_default())?,
            CNTQRY | CLSQRY => match self.sections.get_mut(key) {
                Some(
                    section @ Section {
                        cursor: Some(_), ..
                    },
                ) if command.code == CLSQRY => {
                    section.cursor = None;
                    self.sqlcard(None, 0);
                }
                Some(Section {
                    cursor: Some(cursor),
                    unsent,
                    ..
                }) => {
                    let piece = unsent
                        .take()
                        .unwrap_or_else(|| cursor.next(&self.session.interrupt));
                    self.send(key, piece)?;
                }
                _ => self.reply.message(
                    QRYNOPRM,
                    Severity::Warning,
                    &[self.database_name(), ddm(PKGNAMCSN, key)],
                ),
            },
            RDBCMM | RDBRLLBCK => {
                let commit = command.code == RDBCMM;
                let failure = if commit {
                    self.session.commit().err()
                } else {
                    None
                };
                self.end_unit_of_work(commit && failure.is_none());
                self.sqlcard(failure.as_ref(), 0);
            }
            unknown => self.reply.message(
                CMDNSPRM,
                Severity::Error,
                &[ddm(CODPNT, &unknown.to_be_bytes())],
            ),
        }
        Ok(())
    }

    fn execute(&mut self, key: &[u8], batch: Vec<Arguments>) -> Result<()> {
        let plan = &mut self.sections.get_mut(key).ok_or_else(not_prepared)?.plan;
        let rows = self.session.execute(plan, batch)?;
        let plan = plan.clone();
        self.executed(&plan, rows);
        Ok(())
    }

    fn database_name(&self) -> Vec<u8> {
        ddm(
            RDBNAM,
            format!("{:18}", self.session.database.settings.database).as_bytes(),
        )
    }

    pub fn sqlcard(&mut self, condition: Option<&SqlError>, rows: usize) {
        self.reply.object(
            SQLCARD,
            &describe::sqlca(&self.session.database.settings.database, condition, rows),
        );
    }

    fn report(&mut self, command: u16, cause: &SqlError) {
        let message = match command {
            _ if cause.rolls_back() => {
                self.forget_unit_of_work(false);
                Some(ABNUOWRM)
            }
            OPNQRY => Some(OPNQFLRM),
            CNTQRY => Some(ENDQRYRM),
            _ => None,
        };
        if let Some(message) = message {
            self.reply
                .message(message, Severity::Error, &[self.database_name()]);
        }
        self.sqlcard(Some(cause), 0);
    }

    fn forget_unit_of_work(&mut self, committed: bool) {
        self.session.rollback();
        self.has_updated = false;
        for section in self
            .sections
            .values_mut()
            .filter(|section| !(committed && section.with_hold))
        {
            section.cursor = None;
        }
    }

    fn end_unit_of_work(&mut self, committed: bool) {
        self.forget_unit_of_work(committed);
        self.reply.message(
            ENDUOWRM,
            Severity::Warning,
            &[ddm(UOWDSP, &[if committed { 1 } else { 2 }])],
        );
    }

    fn describe(&mut self, command: &Command) -> Result<()> {
        let plan = &self
            .sections
            .get(command.parameter(PKGNAMCSN))
            .ok_or_else(not_prepared)?
            .plan;
        let wants_markers = big_endian(command.parameter(TYPSQLDA)) & 1 == 1;
        let fields = if wants_markers {
            &describe::marker_fields(&plan.markers)
        } else {
            &plan.fields
        };
        self.reply.object(
            SQLDARD,
            &describe::sqldard(&self.session.database.settings.database, fields),
        );
        Ok(())
    }

    fn executed(&mut self, plan: &Plan, rows: usize) {
        if let Action::Call(procedure, _) = plan.action {
            if procedure.has_output() {
                let database = &self.session.database.settings.database;
                return self
                    .reply
                    .object(SQLDTARD, &describe::sqldtard(database, &plan.markers, rows));
            }
            return self.sqlcard(None, 0);
        }
        let changes_rows = matches!(
            plan.action,
            Action::Insert(..) | Action::Update(..) | Action::Delete(..)
        );
        if matches!(plan.action, Action::Commit | Action::Rollback) {
            self.end_unit_of_work(matches!(plan.action, Action::Commit));
        } else if (changes_rows || matches!(plan.action, Action::Define(_)))
            && !std::mem::replace(&mut self.has_updated, true)
        {
            self.reply
                .message(RDBUPDRM, Severity::Info, &[self.database_name()]);
        }
        self.sqlcard((changes_rows && rows == 0).then(no_data).as_ref(), rows);
    }

    /// Answers a CALL with a cursor, in a section of the procedure's own package.
    fn return_result_set(&mut self, command: &Command, plan: Arc<Plan>) -> Result<()> {
        self.sections
            .retain(|key, section| section.cursor.is_some() || !key.ends_with(RESULT_SETS));
        let token = (self.queries_opened as u16).to_be_bytes();
        let database = &self.session.database.settings.database;
        let package = format!("{database:18}{:18}{:18}", "SYSIBM", "SQLCATALOG");
        let key = [package.as_bytes(), b"SIMRS_", &token, RESULT_SETS].concat();
        let section = Section {
            plan,
            with_hold: true,
            cursor: None,
            unsent: None,
        };
        self.sections.insert(key.clone(), section);
        let first = self.start(command, &key, Vec::new())?;
        self.reply.message(
            RSLSETRM,
            Severity::Info,
            &[ddm(PKGSNLST, &ddm(PKGNAMCSN, &key))],
        );
        self.sqlcard(Some(&error(466, "0100C", &[])), 0);
        self.reply.object(SQLRSLRD, &describe::sqlrslrd());
        self.announce(&key, first, true)
    }

    fn open(&mut self, command: &Command, arguments: Arguments) -> Result<()> {
        let key = command.parameter(PKGNAMCSN);
        let first = self.start(command, key, arguments)?;
        self.announce(key, first, false)
    }

    /// Opens a section's cursor, and returns its first piece.
    fn start(&mut self, command: &Command, key: &[u8], arguments: Arguments) -> Result<Piece> {
        let section = self.sections.get_mut(key).ok_or_else(not_prepared)?;
        (section.cursor, section.unsent) = (None, None);
        let block_size = (big_endian(command.parameter(QRYBLKSZ)) as usize).clamp(512, 16 << 20)
            - BLOCK_OVERHEAD;
        let output = Output {
            encode: match section.plan.action {
                Action::Service(_) => rows::encode_short_clob,
                _ => rows::encode,
            },
            block_size: Some(block_size),
        };
        let cursor = self.session.open(&mut section.plan, arguments, output)?;
        let first = match cursor.next(&self.session.interrupt) {
            Piece::Failed(cause) => return Err(cause),
            piece => piece,
        };
        section.cursor = Some(cursor);
        self.queries_opened += 1;
        Ok(first)
    }

    fn announce(&mut self, key: &[u8], first: Piece, with_columns: bool) -> Result<()> {
        let section = self.sections.get_mut(key).ok_or_else(not_prepared)?;
        let has_lobs = section.plan.returns_lobs();
        let parameters = [
            ddm(
                QRYPRCTYP,
                &if has_lobs { FIXROWPRC } else { LMTBLKPRC }.to_be_bytes(),
            ),
            ddm(SQLCSRHLD, &[if section.with_hold { TRUE } else { FALSE }]),
            ddm(QRYATTUPD, &[1]),
            ddm(QRYINSID, &self.queries_opened.to_be_bytes()),
            if section.plan.fields.iter().any(|field| field.ty.is_lob()) {
                ddm(DYNDTAFMT, &[TRUE])
            } else {
                Vec::new()
            },
        ];
        self.reply.message(OPNQRYRM, Severity::Info, &parameters);
        if with_columns {
            self.reply
                .object(SQLCINRD, &describe::columns(&section.plan.fields));
        }
        self.reply
            .object(QRYDSC, &describe::qrydsc(&section.plan.fields));
        if has_lobs {
            section.unsent = Some(first);
            return Ok(());
        }
        self.send(key, first)
    }

    fn send(&mut self, key: &[u8], piece: Piece) -> Result<()> {
        if !matches!(piece, Piece::More(_))
            && let Some(section) = self.sections.get_mut(key)
        {
            section.cursor = None;
        }
        match piece {
            Piece::More(block) => self.send_block(&block),
            Piece::Last(block) => {
                self.send_block(&block);
                self.reply
                    .message(ENDQRYRM, Severity::Warning, &[self.database_name()]);
                self.sqlcard(Some(&no_data()), 0);
            }
            Piece::Failed(cause) => return Err(cause),
            Piece::Cut => self.session.is_cut = true,
        }
        Ok(())
    }

    fn send_block(&mut self, block: &Block) {
        if !block.data.is_empty() {
            self.reply.object(QRYDTA, &block.data);
        }
        for lob in &block.lobs {
            self.reply.object(EXTDTA, lob);
        }
    }
}
