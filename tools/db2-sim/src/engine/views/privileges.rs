//! The catalog's account of what has been granted.

use std::collections::BTreeMap;

use super::luw::schema;
use super::{Entries, flag};
use crate::authority::{Authority, PUBLIC};
use crate::row;
use crate::sql::ast::{Grant, Name, Object, USER};
use crate::types::{Row, Value};

const ON_TABLE: [&str; 7] = [
    "ALTER",
    "DELETE",
    "INDEX",
    "INSERT",
    "REFERENCES",
    "SELECT",
    "UPDATE",
];

/// One flag for each privilege, with `absent` for those not held.
fn flags(held: &[&str], privileges: &[&str], absent: &str) -> Row {
    let flag = |privilege| {
        if held.contains(privilege) {
            flag(true)
        } else {
            absent
        }
    };
    privileges.iter().map(flag).map(Value::from).collect()
}

fn by_table(authority: &Authority) -> BTreeMap<(&str, &Name), Vec<&str>> {
    let mut held = BTreeMap::<_, Vec<_>>::new();
    for grant in &authority.grants {
        if let Object::Table(name) | Object::Column(name, _) = &grant.object {
            held.entry((grant.grantee.as_str(), name))
                .or_default()
                .push(grant.privilege.as_str());
        }
    }
    held
}

pub fn describe_luw(authority: &Authority) -> Entries {
    let holder = |grantee: &str| {
        let kind = match grantee {
            PUBLIC => "G",
            _ if authority.roles.contains(grantee) => "R",
            _ => "U",
        };
        row![schema(grantee), kind, USER]
    };
    let mut entries = Entries::new();
    for ((grantee, table), held) in by_table(authority) {
        let object = row![schema(&table.schema), table.name.as_str(), "N"];
        entries.push((
            "TABAUTH",
            [holder(grantee), object, flags(&held, &ON_TABLE, "N")].concat(),
        ));
    }
    let mut on_database = BTreeMap::from([(USER, vec!["CONNECT", "DATAACCESS", "DBADM"])]);
    for Grant {
        grantee,
        object,
        privilege,
    } in &authority.grants
    {
        match object {
            Object::Database => on_database.entry(grantee).or_default().push(privilege),
            Object::Role(role) => {
                entries.push(("ROLEAUTH", [holder(grantee), row![role.as_str()]].concat()))
            }
            _ => {}
        }
    }
    for (grantee, held) in on_database {
        entries.push((
            "DBAUTH",
            [
                holder(grantee),
                flags(&held, &["CONNECT", "DATAACCESS", "DBADM"], "N"),
            ]
            .concat(),
        ));
    }
    entries
}

pub fn describe_zos(authority: &Authority) -> Entries {
    let entry = |((grantee, table), held): ((&str, &Name), Vec<&str>)| {
        let kind = if authority.roles.contains(grantee) {
            "L"
        } else {
            " "
        };
        let names = row![
            grantee,
            kind,
            USER,
            table.schema.as_str(),
            table.name.as_str()
        ];
        ("SYSTABAUTH", [names, flags(&held, &ON_TABLE, " ")].concat())
    };
    by_table(authority).into_iter().map(entry).collect()
}
