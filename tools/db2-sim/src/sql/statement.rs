use super::ast::{Expr, SavepointVerb, Statement, Target};
use super::parser::Parser;
use crate::error::{Result, fail};

/// Registers that drivers and tools set, and that change nothing here.
const INERT_REGISTERS: [&str; 8] = [
    "CLIENT",
    "CURRENT LOCALE",
    "CURRENT ISOLATION",
    "ISOLATION",
    "CURRENT DEGREE",
    "CURRENT QUERY OPTIMIZATION",
    "CURRENT PACKAGESET",
    "CURRENT DECFLOAT ROUNDING MODE",
];

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        if let Some(definition) = self.definition()? {
            return Ok(Statement::Define(definition));
        }
        if let Some(savepoint) = self.savepoint()? {
            return Ok(savepoint);
        }
        let statement = match self.eat_any(&[
            "INSERT INTO",
            "UPDATE",
            "DELETE FROM",
            "CALL",
            "SET",
            "COMMIT",
            "ROLLBACK",
        ]) {
            Some("INSERT INTO") => Statement::Insert {
                table: self.name()?,
                columns: self.optional_column_list()?,
                source: self.query()?,
            },
            Some("UPDATE") => self.update()?,
            Some("DELETE FROM") => Statement::Delete(Target {
                table: self.name()?,
                alias: self.alias()?,
                filter: self.after("WHERE", Self::expression)?,
            }),
            Some("CALL") => return self.call(),
            Some("SET") => return self.set(),
            Some(end) => {
                self.eat("WORK");
                return Ok(if end == "COMMIT" {
                    Statement::Commit
                } else {
                    Statement::Rollback
                });
            }
            None => {
                let query = self.query()?;
                self.cursor_clauses()?;
                return Ok(Statement::Query(query));
            }
        };
        self.isolation();
        Ok(statement)
    }

    fn savepoint(&mut self) -> Result<Option<Statement>> {
        let verbs = [
            ("SAVEPOINT", SavepointVerb::Set),
            ("ROLLBACK TO SAVEPOINT", SavepointVerb::RollBackTo),
            ("RELEASE SAVEPOINT", SavepointVerb::Release),
            ("RELEASE TO SAVEPOINT", SavepointVerb::Release),
        ];
        let Some(&(_, verb)) = verbs.iter().find(|(phrase, _)| self.eat(phrase)) else {
            return Ok(None);
        };
        let name = self.identifier()?;
        if matches!(verb, SavepointVerb::Set) {
            self.expect("ON ROLLBACK RETAIN CURSORS")?;
            self.eat("ON ROLLBACK RETAIN LOCKS");
        }
        Ok(Some(Statement::Savepoint(verb, name)))
    }

    fn update(&mut self) -> Result<Statement> {
        let (table, alias) = (self.name()?, self.alias()?);
        self.expect("SET")?;
        let assignments = self.list(Self::assignment)?.concat();
        let filter = self.after("WHERE", Self::expression)?;
        Ok(Statement::Update {
            target: Target {
                table,
                alias,
                filter,
            },
            assignments,
        })
    }

    fn assignment(&mut self) -> Result<Vec<(String, Expr)>> {
        let columns = if self.is(0, "(") {
            self.column_list()?
        } else if self.is(1, ".") {
            vec![self.name()?.name]
        } else {
            vec![self.identifier()?]
        };
        self.expect("=")?;
        let values = match self.sum()? {
            Expr::Tuple(values) => values,
            single => vec![single],
        };
        if values.len() != columns.len() {
            return fail(-117, "42802", &[]);
        }
        Ok(columns.into_iter().zip(values).collect())
    }

    fn call(&mut self) -> Result<Statement> {
        let name = self.name()?;
        if self.eat("( )") || !self.is(0, "(") {
            return Ok(Statement::Call(name, Vec::new()));
        }
        Ok(Statement::Call(
            name,
            self.parenthesised(|parser| parser.list(Self::sum))?,
        ))
    }

    fn set(&mut self) -> Result<Statement> {
        if self
            .eat_any(&["CURRENT LOCK TIMEOUT", "LOCK TIMEOUT"])
            .is_some()
        {
            self.eat("=");
            return Ok(Statement::SetLockTimeout(
                match self.eat_any(&["NULL", "NOT WAIT", "WAIT"]) {
                    Some("NULL") => None,
                    Some("NOT WAIT") => Some(0),
                    Some(_) if self.peek(0).is_none() => Some(u32::MAX),
                    _ => Some(u32::try_from(self.integer::<i16>()?).unwrap_or(u32::MAX)),
                },
            ));
        }
        self.expect_any(&INERT_REGISTERS)?;
        while self.peek(0).is_some() && !self.is(0, ";") {
            self.at += 1;
        }
        Ok(Statement::Set)
    }
}
