//! One client's connection, apart from the protocol.

use std::sync::Arc;
use std::time::Duration;

use super::cursor::Request;
use super::locks::Holder;
use super::open_ddl::OpenDdl;
use super::snapshot::Snapshot;
use super::{Cursor, Database, Interrupt, Output, Transaction, transaction};
use crate::capture::{self, Author};
use crate::catalog::Catalog;
use crate::compile::{Action, Plan, compile};
use crate::control::faults::{Effect, Ending};
use crate::error::{Result, SqlError, error, fail};
use crate::sql::ast::{SavepointVerb, USER};
use crate::types::cast::{self, Mode};
use crate::types::{Family, Row, Shape, Type, Value};

/// Values for a statement's markers, in the types that the client bound.
pub type Arguments = Vec<(Value, Type)>;

pub struct Session<'a> {
    pub database: &'a Arc<Database>,
    pub id: u64,
    pub user: String,
    author: Author,
    pub interrupt: Interrupt,
    /// Set when a fault wants the connection dropped instead of a reply.
    pub is_cut: bool,
    /// Whether it has steered the simulator or read its counts. Its round trips then do not count.
    pub is_controller: bool,
    pub(super) lock_timeout: Duration,
    /// All of them are at the start of the unit of work, before its first change.
    savepoints: Vec<String>,
    /// Begins with the first write.
    pub(super) transaction: Option<Transaction<'a>>,
    pub(super) open_ddl: Option<OpenDdl>,
    pub(super) locks: Holder<'a>,
}

impl<'a> Session<'a> {
    pub fn new(database: &'a Arc<Database>, id: u64) -> Self {
        Session {
            database,
            id,
            user: USER.to_owned(),
            author: Author::default(),
            interrupt: Interrupt::default(),
            is_cut: false,
            is_controller: false,
            lock_timeout: database.settings.lock_timeout,
            savepoints: Vec::new(),
            transaction: None,
            open_ddl: None,
            locks: Holder::new(database),
        }
    }

    /// Returns whether the user exists and has this password.
    pub fn log_in(&mut self, user: &str, password: &str) -> bool {
        self.user = user.to_uppercase();
        self.author.id.clone_from(&self.user);
        if self.user == USER {
            return password == self.database.settings.password;
        }
        let users = &self.database.catalog().authority.users;
        users.get(&self.user).is_some_and(|own| own == password)
    }

    /// Sets what IBMSNAP_UOW will say of the open transaction and of later ones.
    pub fn set_author(&mut self, author: Author) {
        if let Some(open) = &mut self.transaction {
            open.author = author.clone();
        }
        self.author = author;
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        match (&self.transaction, &self.open_ddl) {
            (Some(open), _) => open.catalog.clone(),
            (None, Some(suspended)) => suspended.catalog.clone(),
            (None, None) => self.database.catalog(),
        }
    }

    pub fn prepare(&self, text: &str) -> Result<Arc<Plan>> {
        checked(text, &self.catalog(), self.database, &self.user)
    }

    pub fn has_uncommitted_changes(&self) -> bool {
        self.transaction.is_some() || self.open_ddl.is_some()
    }

    pub fn commit(&mut self) -> Result<()> {
        self.resume()?;
        let outcome = self.transaction.as_mut().map_or(Ok(()), Transaction::end);
        self.rollback();
        outcome
    }

    pub fn rollback(&mut self) {
        self.savepoints.clear();
        self.undo();
    }

    fn undo(&mut self) {
        // First, so that the next writer meets none of them.
        self.locks.release();
        (self.transaction, self.open_ddl) = (None, None);
    }

    fn savepoint(&mut self, verb: SavepointVerb, name: &str) -> Result<()> {
        match (
            verb,
            self.savepoints.iter().rposition(|known| known == name),
        ) {
            (SavepointVerb::Set, _) if self.has_uncommitted_changes() => {
                return Err(SqlError::raised(
                    "a savepoint after a change is not simulated",
                ));
            }
            (SavepointVerb::Set, _) => self.savepoints.push(name.to_owned()),
            (_, None) => return fail(-880, "3B001", &[name]),
            (SavepointVerb::Release, Some(at)) => self.savepoints.truncate(at),
            (SavepointVerb::RollBackTo, Some(at)) => {
                self.savepoints.truncate(at + 1);
                self.undo();
            }
        }
        Ok(())
    }

    /// Runs a statement that is not a query once for each set of arguments, and counts the rows changed.
    pub fn execute(&mut self, plan: &mut Arc<Plan>, batch: Vec<Arguments>) -> Result<usize> {
        match self.admit(plan)? {
            Some((_, Ending::Cut)) => {
                self.is_cut = true;
                return fail(-1224, "55032", &[]);
            }
            Some((_, Ending::Error(cause))) => return Err(cause),
            None => {}
        }
        if self.database.settings.strict {
            self.wait_for_locks(|session| session.perform_repeatably(plan, &batch))
        } else {
            self.perform(plan, batch)
        }
    }

    pub(super) fn perform(&mut self, plan: &mut Arc<Plan>, batch: Vec<Arguments>) -> Result<usize> {
        let database = self.database;
        match &plan.action {
            Action::Nothing => {}
            Action::SetLockTimeout(seconds) => {
                self.lock_timeout = seconds
                    .map_or(self.database.settings.lock_timeout, |seconds| {
                        Duration::from_secs(seconds.into())
                    });
            }
            Action::Savepoint(verb, name) => self.savepoint(*verb, name)?,
            Action::Commit => self.commit()?,
            Action::Rollback => self.rollback(),
            Action::Call(procedure, sql) => {
                self.catalog().authority.check(&self.user, plan)?;
                let call = |arguments| {
                    procedure.call(
                        self,
                        &self.routine_arguments(sql, &parameters(plan, arguments, database)?)?,
                    )
                };
                return batch.into_iter().map(call).sum();
            }
            Action::Query(_) | Action::Service(_) | Action::List(..) => {
                return fail(-84, "42612", &[]);
            }
            _ => {
                let user = self.user.clone();
                return self.in_transaction(|transaction| {
                    refresh(plan, &transaction.catalog, transaction.database, &user)?;
                    batch
                        .into_iter()
                        .map(|arguments| {
                            transaction.execute(plan, &parameters(plan, arguments, database)?)
                        })
                        .sum()
                });
            }
        }
        Ok(0)
    }

    /// The query behind the result set of a CALL, if it returns one.
    pub fn result_set(&self, plan: &Plan, batch: &[Arguments]) -> Result<Option<Arc<Plan>>> {
        let (Action::List(listing, sql), [arguments]) = (&plan.action, batch) else {
            return Ok(None);
        };
        let arguments =
            self.routine_arguments(sql, &parameters(plan, arguments.clone(), self.database)?)?;
        self.prepare(&(listing.query)(&arguments)?).map(Some)
    }

    pub fn open(
        &mut self,
        plan: &mut Arc<Plan>,
        arguments: Arguments,
        mut output: Output,
    ) -> Result<Cursor> {
        let fault = self.admit(plan)?;
        if self.database.settings.strict {
            let mut awaited = None;
            self.wait_for_locks(|session| {
                session.resume()?;
                refresh(plan, &session.catalog(), session.database, &session.user)?;
                let values = parameters(plan, arguments.clone(), session.database)?;
                session.locks.check_read(plan, &values)?;
                session.locks.check_register_read(plan, &mut awaited)
            })?;
        }
        let snapshot = Snapshot::take(self.database)?;
        refresh(
            plan,
            self.transaction
                .as_ref()
                .map_or(&snapshot.catalog, |open| &open.catalog),
            self.database,
            &self.user,
        )?;
        let parameters = parameters(plan, arguments, self.database)?;
        let sql = match &plan.action {
            Action::Query(sql) => sql.clone(),
            Action::Service(sql) => {
                let arguments = self.routine_arguments(sql, &parameters)?;
                let answer = self.autonomously(|transaction| {
                    capture::service(transaction, arguments[0].text(), arguments[1].text())
                })?;
                format!("SELECT {}", Value::from(answer).literal())
            }
            _ => return fail(-517, "07005", &[]),
        };
        output.block_size.take_if(|_| plan.returns_lobs());
        let request = Request {
            sql,
            now: self.database.settings.now(),
            parameters,
            fields: plan.fields.clone(),
            output,
            fault,
        };
        match &self.transaction {
            Some(open) if plan.reads.iter().any(|table| open.written.contains(table)) => {
                Ok(Cursor::buffer(open.connection(), &self.interrupt, &request))
            }
            // A thread would cost more than the one row.
            _ if plan.reads_only_the_dummy_row() => {
                snapshot.read(|reader| Ok(Cursor::buffer(reader, &self.interrupt, &request)))
            }
            _ => Cursor::stream(snapshot, request),
        }
    }

    /// Counts the statement and plays the faults that match it. Returns one that ends it early.
    fn admit(&mut self, plan: &Plan) -> Result<Option<(u64, Ending)>> {
        let is_control = match plan.action {
            Action::Call(procedure, _) => procedure.is_control(),
            Action::Nothing => return Ok(None),
            _ => crate::control::statements::is_read_by(plan),
        };
        if is_control {
            self.is_controller = true;
            return Ok(None);
        }
        self.database.statements.count(&plan.text);
        match self.database.faults.take(&plan.text) {
            Some(Effect::Delay(duration)) => self.interrupt.sleep(duration).map(|()| None),
            Some(Effect::End(rows, ending)) => Ok(Some((rows, ending))),
            None => Ok(None),
        }
    }

    fn routine_arguments(&self, sql: &str, parameters: &[Value]) -> Result<Row> {
        let mut rows = if let Some(open) = &self.transaction {
            open.evaluate(sql, parameters)?
        } else {
            let now = self.database.settings.now();
            Snapshot::take(self.database)?.read(|reader| {
                self.interrupt
                    .watch(|| transaction::evaluate(reader, sql, &now, parameters))
            })?
        };
        // The first column only keeps the select list from being empty.
        Ok(rows.swap_remove(0).split_off(1))
    }

    /// Runs one statement in the client's transaction.
    pub fn in_transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'a>) -> Result<T>,
    ) -> Result<T> {
        self.write(self.database.settings.strict, work)
    }

    fn write<T>(
        &mut self,
        takes_locks: bool,
        work: impl FnOnce(&mut Transaction<'a>) -> Result<T>,
    ) -> Result<T> {
        let statement = |transaction: &mut Transaction<'a>| {
            let before = takes_locks.then(|| transaction.catalog.clone());
            let result = work(transaction)?;
            if let Some(before) = before {
                self.locks.acquire(&before, transaction)?;
            }
            Ok(result)
        };
        if let Some(open) = &mut self.transaction {
            return open.atomically(statement);
        }
        let mut begun =
            Transaction::begin(self.database, self.lock_timeout, self.interrupt.clone())?;
        begun.author = self.author.clone();
        let result = statement(&mut begun)?;
        self.transaction = Some(begun);
        Ok(result)
    }

    /// Runs and commits work at once, unless the client has uncommitted changes, which it then joins.
    pub fn autonomously<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction<'a>) -> Result<T>,
    ) -> Result<T> {
        let joins = self.has_uncommitted_changes();
        self.resume()?;
        // This work cannot be repeated, so the transaction stays the writer.
        self.open_ddl = None;
        let result = self.write(false, work)?;
        if !joins {
            self.commit()?;
        }
        Ok(result)
    }
}

/// Compiles a statement that the user is allowed to run.
fn checked(
    text: &str,
    catalog: &Arc<Catalog>,
    database: &Database,
    user: &str,
) -> Result<Arc<Plan>> {
    let plan = database.package_cache.get_or_compile(
        (user, text),
        |plan| Arc::ptr_eq(&plan.catalog, catalog),
        || compile(text, catalog, &database.settings, user),
    )?;
    catalog.authority.check(user, &plan)?;
    Ok(plan)
}

/// Prepares the statement again if DDL, GRANT or REVOKE has run since.
fn refresh(
    plan: &mut Arc<Plan>,
    catalog: &Arc<Catalog>,
    database: &Database,
    user: &str,
) -> Result<()> {
    if !Arc::ptr_eq(&plan.catalog, catalog) {
        let fresh = checked(&plan.text, catalog, database, user)?;
        if fresh.fields.len() != plan.fields.len() {
            return fail(-518, "07003", &[]);
        }
        *plan = fresh;
    }
    Ok(())
}

/// Converts what the client bound to the types of the markers.
fn parameters(plan: &Plan, arguments: Arguments, database: &Database) -> Result<Row> {
    if arguments.len() != plan.markers.len() {
        return fail(-313, "07001", &[]);
    }
    let convert = |(number, ((value, from), &to)): (u32, ((Value, Type), &Type))| {
        let is_refused = match (from, to) {
            (Type::String(Family::Binary, Shape::Varying, _), Type::String(Family::Bits, ..)) => {
                database.behaviours().refuses_binary_for_bit_data
            }
            (Type::String(..), Type::String(..)) => false,
            _ => !cast::allowed(from, to, Mode::Assign),
        };
        if is_refused && !value.is_null() {
            return fail(-301, "07006", &[&number.to_string()]);
        }
        cast::cast(value, from, to, Mode::Assign).map_err(|cause| match cause.code {
            -433 | -413 => error(-302, &cause.state, &[]),
            _ => cause,
        })
    };
    (1..)
        .zip(arguments.into_iter().zip(&plan.markers))
        .map(convert)
        .collect()
}
