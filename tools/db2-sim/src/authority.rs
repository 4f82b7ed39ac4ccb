//! Who may log in, and who may do what.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::compile::{Action, Plan};
use crate::error::{Result, fail};
use crate::sql::ast::{Grant, Name, Object, USER};

pub const PUBLIC: &str = "PUBLIC";

#[derive(Clone, Serialize, Deserialize)]
pub struct Authority {
    /// The users beside the instance owner, and their passwords.
    pub users: BTreeMap<String, String>,
    pub roles: BTreeSet<String>,
    pub grants: BTreeSet<Grant>,
}

impl Default for Authority {
    fn default() -> Self {
        let connect = Grant {
            grantee: PUBLIC.to_owned(),
            object: Object::Database,
            privilege: "CONNECT".to_owned(),
        };
        Authority {
            users: BTreeMap::new(),
            roles: BTreeSet::new(),
            grants: [connect].into(),
        }
    }
}

impl Authority {
    /// Whether the user has the privilege directly, through roles or as one of PUBLIC.
    pub fn holds(&self, user: &str, object: &Object, privilege: &str) -> bool {
        let mut identities = vec![user, PUBLIC];
        let mut next = 0;
        while let Some(&identity) = identities.get(next) {
            next += 1;
            for grant in self.grants.iter().filter(|grant| grant.grantee == identity) {
                if grant.object == *object && grant.privilege == privilege {
                    return true;
                }
                if let Object::Role(role) = &grant.object
                    && !identities.contains(&role.as_str())
                {
                    identities.push(role);
                }
            }
        }
        false
    }

    fn administers(&self, user: &str) -> bool {
        user == USER || self.holds(user, &Object::Database, "DBADM")
    }

    pub fn may_connect(&self, user: &str) -> bool {
        self.administers(user) || self.holds(user, &Object::Database, "CONNECT")
    }

    /// Refuses a statement for which the user lacks a privilege.
    pub fn check(&self, user: &str, plan: &Plan) -> Result<()> {
        if self.administers(user) {
            return Ok(());
        }
        if matches!(plan.action, Action::Define(_)) {
            let verb = plan.text.split_whitespace().next().unwrap_or_default();
            return fail(-552, "42502", &[user, &verb.to_uppercase()]);
        }
        if self.holds(user, &Object::Database, "DATAACCESS") {
            return Ok(());
        }
        let refuse = |privilege: &str, name: &Name| {
            fail(-551, "42501", &[user, privilege, &name.to_string()])
        };
        let on_table = |privilege: &str, table: &Name| {
            self.holds(user, &Object::Table(table.clone()), privilege)
                || self.holds(
                    user,
                    &Object::Schema(table.schema.clone()),
                    &format!("{privilege}IN"),
                )
        };
        let on_routine =
            |routine: &Name| self.holds(user, &Object::Routine(routine.clone()), "EXECUTE");
        if let Some(table) = plan.selects.iter().find(|table| !on_table("SELECT", table)) {
            return refuse("SELECT", table);
        }
        match &plan.action {
            Action::Insert(table, _) if !on_table("INSERT", &table.name) => {
                refuse("INSERT", &table.name)
            }
            Action::Delete(table, _) if !on_table("DELETE", &table.name) => {
                refuse("DELETE", &table.name)
            }
            Action::Update(table, assigned, _) if !on_table("UPDATE", &table.name) => {
                let column =
                    |at: usize| Object::Column(table.name.clone(), table.columns[at].name.clone());
                if assigned
                    .iter()
                    .all(|&at| self.holds(user, &column(at), "UPDATE"))
                {
                    Ok(())
                } else {
                    refuse("UPDATE", &table.name)
                }
            }
            Action::Call(procedure, _)
                if !procedure.is_control() && !on_routine(&procedure.full_name()) =>
            {
                refuse("EXECUTE", &procedure.full_name())
            }
            Action::Service(_) if !on_routine(&Name::capture_service()) => {
                refuse("EXECUTE", &Name::capture_service())
            }
            _ => Ok(()),
        }
    }
}
