//! Refuses the entries of `db2cli.ini` and `db2dsdriver.cfg` that change what a query returns, and
//! that no keyword of the connection string can undo.

use std::path::PathBuf;

use db2stream_model::{Error, Result};

/// Parts of names, in upper case: past or archived rows, uncommitted rows, an accelerator's or a
/// materialized copy, other statements, and other meanings for types, text and SQLCODEs.
const REFUSED: [&str; 13] = [
    "TEMPORAL",
    "GET_ARCHIVE",
    "CURRENT ISOLATION",
    "QUERY ACCELERATION",
    "QUERYACCELERATION",
    "GET_ACCEL_ARCHIVE",
    "REFRESH AGE",
    "REFRESHAGE",
    "SQLOVERRIDEFILENAME",
    "TYPEMAPPINGS",
    "CODEPAGEOVERRIDES",
    "BIDI",
    "SQLCODEMAP",
];

/// These choose the table that a select override names without its schema.
const SCHEMAS: [&str; 3] = ["CURRENTSCHEMA", "CURRENT SCHEMA", "CURRENTSQLID"];

/// With `has_schema`, the connection string has a `CurrentSchema`, which outweighs the files'.
pub(super) fn check(database: &str, has_schema: bool) -> Result<()> {
    let refused = || REFUSED.iter().chain(&SCHEMAS[usize::from(has_schema)..]);
    let database = database.to_uppercase();
    let check = |variable: &str, file: &str, names: fn(&str, &str) -> Vec<String>| {
        let Some((path, text)) = read(variable, file) else {
            return Ok(());
        };
        let mut names = names(&text.to_uppercase(), &database).into_iter();
        match names.find(|name| refused().any(|part| name.contains(part))) {
            None => Ok(()),
            Some(name) => Err(Error::permanent(
                format!(
                    "{} sets {name}, which changes what Db2 returns",
                    path.display()
                ),
                format!(
                    "Remove it, or point {variable} at a folder with a {file} for db2stream alone."
                ),
            )
            .widen_to_connector()),
        }
    };
    check("DB2CLIINIPATH", "db2cli.ini", names_in_ini)?;
    check("DB2DSDRIVER_CFG_PATH", "db2dsdriver.cfg", names_in_cfg)
}

/// The variable names the file or its folder. Without it, the driver looks in its own `cfg`.
fn read(variable: &str, file: &str) -> Option<(PathBuf, String)> {
    let mut path = match std::env::var_os(variable).filter(|path| !path.is_empty()) {
        Some(path) => PathBuf::from(path),
        None => crate::locate::library()
            .ok()?
            .ancestors()
            .nth(2)?
            .join("cfg"),
    };
    if path.is_dir() {
        path.push(file);
    }
    let text = String::from_utf8_lossy(&std::fs::read(&path).ok()?).into_owned();
    Some((path, text))
}

/// The keywords of the common section and of the database's. With 0, each that is refused is off.
fn names_in_ini(text: &str, database: &str) -> Vec<String> {
    let (mut names, mut applies) = (Vec::new(), false);
    for line in text.lines().map(str::trim) {
        if let Some((section, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            applies = ["COMMON", database].contains(&section.trim());
        } else if let Some((name, value)) = line.split_once('=')
            && applies
            && value.trim() != "0"
            && !name.starts_with([';', '#'])
        {
            names.push(name.trim().to_owned());
        }
    }
    names
}

/// The parameters outside the entries of other databases. The driver takes files that are not
/// well-formed, which an XML parser would give up on.
fn names_in_cfg(text: &str, database: &str) -> Vec<String> {
    let (mut names, mut applies) = (Vec::new(), true);
    let mut parts = text.split("<!--");
    let start = parts.next();
    let uncommented = parts.filter_map(|part| Some(part.split_once("-->")?.1));
    for tag in start
        .into_iter()
        .chain(uncommented)
        .flat_map(|it| it.split('<'))
    {
        let tag = tag.split('>').next().unwrap_or_default().trim();
        let words = Vec::from_iter(tag.split_whitespace()).join(" ");
        let name = words.split_once(" NAME");
        let name = name.and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
        match words.split(' ').next() {
            Some("DATABASE" | "DSN") if !tag.ends_with('/') => applies = name == Some(database),
            Some("/DATABASE" | "/DSN") => applies = true,
            Some("PARAMETER") if applies && !words.contains("VALUE=\"0\"") => {
                names.extend(name.map(str::to_owned))
            }
            _ => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_the_entries_of_other_databases_do_not_count() {
        let ini = "[COMMON]\nA=1\n;B=1\n[OTHER]\nC=1\n[LEDGER]\nD = 1\nE = 0";
        assert_eq!(names_in_ini(ini, "LEDGER"), ["A", "D"]);
        let cfg = r#"<DSN ALIAS="X" NAME="OTHER"/><PARAMETER NAME="A" VALUE="1"/>
            <DATABASE NAME="OTHER"><PARAMETER NAME="B"/></DATABASE><!-- <PARAMETER NAME="C"/> -->
            <DATABASE HOST="H" NAME = 'LEDGER'><PARAMETER VALUE="1" NAME="D  E"/></DATABASE>"#;
        assert_eq!(names_in_cfg(cfg, "LEDGER"), ["A", "D E"]);
    }
}
