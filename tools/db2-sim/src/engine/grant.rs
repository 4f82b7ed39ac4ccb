//! Changes users, roles and privileges.

use std::sync::Arc;

use super::Transaction;
use crate::authority::{Authority, PUBLIC};
use crate::control::procedures;
use crate::error::{Result, SqlError, fail};
use crate::sql::ast::{Grant, Name, Object, USER};

impl Transaction<'_> {
    fn change_authority(
        &mut self,
        change: impl FnOnce(&mut Authority) -> Result<()>,
    ) -> Result<()> {
        change(Arc::make_mut(
            &mut Arc::make_mut(&mut self.catalog).authority,
        ))?;
        let json = serde_json::to_string(&*self.catalog.authority)?;
        self.write("REPLACE INTO authority VALUES(1, ?)", &[json.into()])?;
        self.describe_authority()
    }

    /// Stands for the operating system, which keeps Db2's users.
    pub fn add_user(&mut self, user: &str, password: &str) -> Result<()> {
        let user = user.to_uppercase();
        if [USER, PUBLIC].contains(&user.as_str()) {
            return Err(SqlError::raised("that name is taken"));
        }
        self.change_authority(|authority| {
            authority.users.insert(user, password.to_owned());
            Ok(())
        })
    }

    pub(super) fn create_role(&mut self, role: &str) -> Result<()> {
        self.change_authority(|authority| match authority.roles.insert(role.to_owned()) {
            true => Ok(()),
            false => fail(-601, "42710", &[role, "ROLE"]),
        })
    }

    pub(super) fn drop_role(&mut self, role: &str) -> Result<()> {
        let membership = Object::Role(role.to_owned());
        self.check_exists(&membership)?;
        self.change_authority(|authority| {
            authority.roles.remove(role);
            authority
                .grants
                .retain(|grant| grant.grantee != role && grant.object != membership);
            Ok(())
        })
    }

    pub(super) fn grant(&mut self, gives: bool, grants: &[Grant]) -> Result<()> {
        grants
            .iter()
            .try_for_each(|grant| self.check_exists(&grant.object))?;
        self.change_authority(|authority| {
            if gives {
                authority.grants.extend(grants.iter().cloned());
                return Ok(());
            }
            let before = authority.grants.len();
            authority
                .grants
                .retain(|held| !grants.iter().any(|revoked| covers(revoked, held)));
            match grants.first() {
                Some(first) if authority.grants.len() == before => {
                    fail(-556, "42504", &[&first.grantee])
                }
                _ => Ok(()),
            }
        })
    }

    /// Lets everyone read the catalog, as in a database that was not created RESTRICTIVE.
    pub(super) fn open_catalog_to_all(&mut self) -> Result<()> {
        let select = |name: &Arc<Name>| Grant {
            grantee: PUBLIC.to_owned(),
            object: Object::Table(Name::clone(name)),
            privilege: "SELECT".to_owned(),
        };
        let grants: Vec<_> = self.catalog.tables.keys().map(select).collect();
        self.grant(true, &grants)
    }

    pub(super) fn revoke_all_on(&mut self, table: &Name) -> Result<()> {
        let concerns = |grant: &Grant| matches!(&grant.object, Object::Table(name) | Object::Column(name, _) if name == table);
        if !self.catalog.authority.grants.iter().any(concerns) {
            return Ok(());
        }
        self.change_authority(|authority| {
            authority.grants.retain(|grant| !concerns(grant));
            Ok(())
        })
    }

    fn check_exists(&self, object: &Object) -> Result<()> {
        match object {
            Object::Table(name) => self.catalog.table(name).map(drop),
            Object::Column(name, column) => self.catalog.table(name)?.position(column).map(drop),
            Object::Role(role) if !self.catalog.authority.roles.contains(role) => {
                Err(SqlError::undefined(role))
            }
            Object::Routine(name)
                if *name != Name::capture_service() && procedures::find(name).is_err() =>
            {
                Err(SqlError::undefined(name))
            }
            _ => Ok(()),
        }
    }
}

/// Revoking UPDATE on a table also revokes it on single columns.
fn covers(revoked: &Grant, held: &Grant) -> bool {
    let same_object = match (&revoked.object, &held.object) {
        (Object::Table(table), Object::Column(owner, _)) => table == owner,
        (one, other) => one == other,
    };
    same_object && revoked.grantee == held.grantee && revoked.privilege == held.privilege
}
