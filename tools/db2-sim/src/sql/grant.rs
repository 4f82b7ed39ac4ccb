//! The grammar of GRANT, REVOKE and roles.

use super::ast::{Definition, Grant, Object};
use super::parser::Parser;
use crate::error::{Result, fail};

const ON_DATABASE: [&str; 3] = ["CONNECT", "DATAACCESS", "DBADM"];
const ON_SCHEMA: [&str; 4] = ["SELECTIN", "INSERTIN", "UPDATEIN", "DELETEIN"];
const ON_TABLE: [&str; 7] = [
    "ALTER",
    "DELETE",
    "INDEX",
    "INSERT",
    "REFERENCES",
    "SELECT",
    "UPDATE",
];

impl Parser<'_> {
    pub fn authorization(&mut self) -> Result<Option<Definition>> {
        Ok(Some(
            match self.eat_any(&["CREATE ROLE", "DROP ROLE", "GRANT", "REVOKE"]) {
                None => return Ok(None),
                Some("CREATE ROLE") => Definition::CreateRole(self.identifier()?),
                Some("DROP ROLE") => Definition::DropRole(self.identifier()?),
                Some(verb) => self.grant(verb == "GRANT")?,
            },
        ))
    }

    fn grant(&mut self, gives: bool) -> Result<Definition> {
        let rights = if self.eat("ROLE") {
            self.list(|parser| Ok((Object::Role(parser.identifier()?), "MEMBER".to_owned())))?
        } else {
            self.privileges()?
        };
        self.expect(if gives { "TO" } else { "FROM" })?;
        let grantees = self.list(|parser| {
            parser.eat_any(&["USER", "ROLE"]);
            parser.identifier()
        })?;
        if !gives {
            self.eat_any(&["BY ALL RESTRICT", "BY ALL", "RESTRICT"]);
        }
        let grants = grantees.iter().flat_map(|grantee| {
            rights.iter().cloned().map(|(object, privilege)| Grant {
                grantee: grantee.clone(),
                object,
                privilege,
            })
        });
        Ok(Definition::Grant(gives, grants.collect()))
    }

    fn privileges(&mut self) -> Result<Vec<(Object, String)>> {
        let named = if self.eat_any(&["ALL PRIVILEGES", "ALL"]).is_some() {
            ON_TABLE
                .map(|privilege| (privilege.to_owned(), Vec::new()))
                .into()
        } else {
            self.list(|parser| Ok((parser.identifier()?, parser.optional_column_list()?)))?
        };
        self.expect("ON")?;
        let (object, valid): (_, &[&str]) =
            match self.eat_any(&["DATABASE", "SCHEMA", "PROCEDURE", "FUNCTION", "TABLE"]) {
                Some("DATABASE") => (Object::Database, &ON_DATABASE),
                Some("SCHEMA") => (Object::Schema(self.identifier()?), &ON_SCHEMA),
                Some("PROCEDURE" | "FUNCTION") => (Object::Routine(self.name()?), &["EXECUTE"]),
                _ => (Object::Table(self.name()?), &ON_TABLE),
            };
        let mut rights = Vec::new();
        for (privilege, columns) in named {
            match (&object, &columns[..]) {
                (_, []) if valid.contains(&privilege.as_str()) => {
                    rights.push((object.clone(), privilege))
                }
                (Object::Table(table), [_, ..]) if privilege == "UPDATE" => rights.extend(
                    columns
                        .into_iter()
                        .map(|column| (Object::Column(table.clone(), column), privilege.clone())),
                ),
                _ => return fail(-557, "42852", &[]),
            }
        }
        Ok(rights)
    }
}
