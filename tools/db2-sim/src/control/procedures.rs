//! Every procedure that CALL can reach.

use std::time::Duration;

use super::faults::{Effect, Ending};
use super::{load, workload};
use crate::capture::{self, Author, prune, register};
use crate::engine::Session;
use crate::error::{Result, SqlError, error, fail};
use crate::sql::ast::Name;
use crate::types::{Family, Shape, Type, Value};

type Plain = fn(&mut Session<'_>, &[Value]) -> Result<()>;

enum Body {
    Plain(Plain),
    /// The result goes into the last parameter, which is OUT.
    Counting(fn(&mut Session<'_>, &[Value]) -> Result<usize>),
}

pub struct Procedure {
    pub name: &'static str,
    pub parameters: &'static [Type],
    body: Body,
}

const NAME: Type = Type::varchar(128);
const PATTERN: Type = Type::varchar(4000);
const COMMAND: Type = Type::String(Family::Char, Shape::Lob, 2 << 20);
const SQLSTATE: Type = Type::String(Family::Char, Shape::Fixed, 5);
const POSITION: Type = Type::String(Family::Bits, Shape::Varying, 16);
const SET_KEY: Type = Type::varchar(18);
const FLAG: Type = Type::String(Family::Char, Shape::Fixed, 1);
const INT: Type = Type::Integer;

const fn procedure(name: &'static str, parameters: &'static [Type], body: Plain) -> Procedure {
    Procedure {
        name,
        parameters,
        body: Body::Plain(body),
    }
}

static ALL: &[Procedure] = &[
    procedure("SIM.ADD_USER", &[NAME, NAME], |session, args| {
        session.autonomously(|t| t.add_user(args[0].text(), args[1].text()))
    }),
    procedure(
        "SIM.SET_UNIT_OF_WORK",
        &[NAME, Type::varchar(30), FLAG],
        |session, args| {
            let [id, token, rejection] = [0, 1, 2].map(|at| args[at].text().to_owned());
            session.set_author(Author {
                id,
                token,
                rejection,
            });
            Ok(())
        },
    ),
    Procedure {
        name: "SIM.SET_PRUNE_POINT",
        parameters: &[POSITION, Type::Timestamp(6), SET_KEY, SET_KEY, SET_KEY, INT],
        body: Body::Counting(|session, args| session.in_transaction(|t| prune::confirm(t, args))),
    },
    procedure("ASNCDC.ADDTABLE", &[NAME, NAME], |session, args| {
        session.in_transaction(|t| register::add_table(t, &table(args)))
    }),
    procedure("ASNCDC.REMOVETABLE", &[NAME, NAME], |session, args| {
        session.in_transaction(|t| register::remove_table(t, &table(args)))
    }),
    procedure("SYSPROC.ADMIN_CMD", &[COMMAND], |session, args| {
        session.run_load(args[0].text())
    }),
    procedure("SIM.STEP", &[INT], |session, args| {
        let scenario = session
            .database
            .scenario
            .as_ref()
            .ok_or_else(|| SqlError::raised("start db2-sim with --scenario"))?;
        let step = count(&args[0])? as usize;
        session.autonomously(|t| scenario.step(t, step))
    }),
    procedure(
        "SIM.LOAD",
        &[NAME, NAME, NAME, NAME, INT, INT],
        |session, args| {
            load::load(
                session,
                &table(args),
                &table(&args[2..]),
                count(&args[4])? as usize,
                count(&args[5])? as usize,
            )
        },
    ),
    procedure(
        "SIM.WORKLOAD",
        &[NAME, NAME, NAME, NAME, INT, INT, INT, INT, INT],
        |session, args| {
            let number = |at: usize| count(&args[at]).map(|number| number as usize);
            let mix = workload::Mix {
                changes: number(4)?,
                per_transaction: number(5)?,
                tables_per_transaction: number(6)?,
                update_percent: number(7)?,
                delete_percent: number(8)?,
            };
            workload::run(session, &table(args), &table(&args[2..]), mix)
        },
    ),
    procedure("SIM.STOP_CAPTURE", &[], |session, _| {
        session.autonomously(|t| capture::service(t, "stop", "ASNCDC").map(drop))
    }),
    procedure("SIM.START_CAPTURE", &[], |session, _| {
        session.autonomously(|t| capture::service(t, "start", "ASNCDC").map(drop))
    }),
    procedure("SIM.CAPTURE_LAG", &[INT], |session, args| {
        session.autonomously(|t| count(&args[0]).map(|lag| t.state.capture.lag_ms = lag as i64))
    }),
    procedure("SIM.CAPTURE_COMMIT_INTERVAL", &[INT], |session, args| {
        session
            .autonomously(|t| count(&args[0]).map(|ms| capture::set_commit_interval(t, ms as i64)))
    }),
    procedure("SIM.SET_BEHAVIOUR", &[NAME, NAME], |session, args| {
        session.autonomously(|t| {
            let before = t.database.behaviours();
            let set = t.database.set_behaviour(args[0].text(), args[1].text());
            set.map_err(|cause| SqlError::raised(&cause))?;
            capture::adopt_behaviours(t, before)
        })
    }),
    procedure("SIM.ADVANCE_CD_NEW_SYNCHPOINT", &[INT], |session, args| {
        session.autonomously(|t| {
            count(&args[0]).map(|on| t.state.capture.cd_new_synchpoint_stands_still = on == 0)
        })
    }),
    procedure("SIM.PRUNE", &[], |session, _| {
        session.autonomously(prune::normal)
    }),
    procedure("SIM.PRUNE_RETENTION", &[POSITION], |session, args| {
        session.autonomously(|t| prune::retention(t, &args[0]))
    }),
    procedure("SIM.COLD_START", &[], |session, _| {
        session.autonomously(prune::cold_start)
    }),
    procedure("SIM.CUT_CONNECTIONS", &[], |session, _| {
        session.database.faults.cut_all_but(session.id);
        Ok(())
    }),
    procedure("SIM.REFUSE_CONNECTIONS", &[INT], |session, args| {
        milliseconds(&args[0]).map(|time| session.database.faults.refuse_connections(time))
    }),
    procedure("SIM.CUT_AFTER_ROWS", &[PATTERN, INT], |session, args| {
        arm(
            session,
            &args[0],
            1,
            Effect::End(count(&args[1])?, Ending::Cut),
        )
    }),
    procedure("SIM.DEADLOCK", &[PATTERN, INT], |session, args| {
        arm(
            session,
            &args[0],
            count(&args[1])?,
            Effect::End(0, Ending::Error(error(-911, "40001", &["2"]))),
        )
    }),
    procedure(
        "SIM.FAIL",
        &[PATTERN, INT, INT, SQLSTATE],
        |session, args| {
            arm(
                session,
                &args[0],
                count(&args[1])?,
                Effect::End(0, failure(&args[2..])?),
            )
        },
    ),
    procedure(
        "SIM.FAIL_AFTER_ROWS",
        &[PATTERN, INT, INT, SQLSTATE],
        |session, args| {
            arm(
                session,
                &args[0],
                1,
                Effect::End(count(&args[1])?, failure(&args[2..])?),
            )
        },
    ),
    procedure("SIM.SLOW", &[PATTERN, INT, INT], |session, args| {
        arm(
            session,
            &args[0],
            count(&args[1])?,
            Effect::Delay(milliseconds(&args[2])?),
        )
    }),
    procedure("SIM.LATENCY", &[INT], |session, args| {
        milliseconds(&args[0]).map(|time| session.database.faults.set_latency(time))
    }),
    procedure("SIM.CLEAR_FAULTS", &[], |session, _| {
        session.database.faults.clear();
        Ok(())
    }),
    procedure("SIM.RESET_STATEMENTS", &[], |session, _| {
        session.database.statements.reset();
        Ok(())
    }),
];

pub fn find(name: &Name) -> Result<&'static Procedure> {
    let name = name.to_string();
    ALL.iter()
        .find(|procedure| procedure.name == name)
        .ok_or_else(|| error(-440, "42884", &[&name, "PROCEDURE"]))
}

impl Procedure {
    pub fn has_output(&self) -> bool {
        matches!(self.body, Body::Counting(_))
    }

    /// Whether it steers the simulator, rather than standing for a procedure of a real database.
    pub fn is_control(&self) -> bool {
        self.name.starts_with("SIM.") && !self.has_output()
    }

    pub fn full_name(&self) -> Name {
        let (schema, name) = self.name.split_once('.').unwrap_or_default();
        Name::new(schema, name)
    }

    pub fn call(&self, session: &mut Session<'_>, arguments: &[Value]) -> Result<usize> {
        let arguments = &arguments[..arguments.len() - usize::from(self.has_output())];
        if let Some(at) = arguments.iter().position(Value::is_null) {
            return fail(
                -470,
                "39004",
                &[self.name, self.name, &(at + 1).to_string()],
            );
        }
        match self.body {
            Body::Plain(body) => body(session, arguments).map(|()| 0),
            Body::Counting(body) => body(session, arguments),
        }
    }
}

fn table(arguments: &[Value]) -> Name {
    Name::new(arguments[0].text(), arguments[1].text())
}

fn count(value: &Value) -> Result<u64> {
    value
        .int()
        .try_into()
        .map_err(|_| SqlError::raised("a count or time cannot be negative"))
}

fn milliseconds(value: &Value) -> Result<Duration> {
    count(value).map(Duration::from_millis)
}

fn failure(code_and_state: &[Value]) -> Result<Ending> {
    match code_and_state[0].int() {
        code @ ..0 => Ok(Ending::Error(error(
            code as i32,
            code_and_state[1].text(),
            &[],
        ))),
        _ => Err(SqlError::raised("the SQLCODE of an error is negative")),
    }
}

fn arm(session: &Session<'_>, pattern: &Value, times: u64, effect: Effect) -> Result<()> {
    session.database.faults.add(pattern.text(), times, effect);
    Ok(())
}
