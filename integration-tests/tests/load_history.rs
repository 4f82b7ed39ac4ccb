//! Runs of the LOAD utility, as SYSIBMADM.DB_HISTORY shows them through IBM's driver.

use anyhow::{Context, Result};
use db2stream_config::Platform;
use db2stream_db2::loads_since;
use db2stream_db2::replication::{Bound, Control};
use db2stream_model::Code;
use integration_tests::{Client, Database};

const SECOND: i64 = 1_000_000_000;

fn bound(db2: &mut Client) -> Result<Bound> {
    let bound = Control::new("ASNCDC").bound(&mut db2.connection)?;
    bound.context("Capture has not run")
}

fn load(db2: &mut Client, mode: &str, table: &str) -> Result<()> {
    db2.execute(&format!("CREATE TABLE $S.{table} (ID INTEGER)"))?;
    db2.execute(&format!(
        "CALL SYSPROC.ADMIN_CMD('LOAD FROM (SELECT 1 FROM SYSIBM.SYSDUMMY1) OF CURSOR \
         {mode} INTO $S.{table} NONRECOVERABLE')"
    ))
}

#[test]
fn loads_are_listed_in_utc_from_the_given_second_on() -> Result<()> {
    let database = Database::strict(["--timezone", "+05:30"])?;
    let mut db2 = database.connect("S")?;
    let before = bound(&mut db2)?;
    load(&mut db2, "INSERT", "A")?;
    load(&mut db2, "REPLACE", "B")?;
    let after = bound(&mut db2)?;

    let mut loads = loads_since(&mut db2.connection, before.read_at_ns, after)?;
    loads.sort_by_key(|load| load.table.to_string());
    let kinds = loads.iter().map(|it| (it.table.to_string(), it.replaces));
    assert_eq!(
        Vec::from_iter(kinds),
        [("S.A".into(), false), ("S.B".into(), true)]
    );
    let ended = loads[1].ended_ns;
    assert!((before.read_at_ns - SECOND..=after.read_at_ns).contains(&ended));
    assert!(loads_since(&mut db2.connection, ended + SECOND - 1, after)?.contains(&loads[1]));
    assert_eq!(loads_since(&mut db2.connection, ended + SECOND, after)?, []);
    Ok(())
}

#[test]
fn a_load_through_aliases_is_one_of_their_table_and_open_ddl_is_not_waited_for() -> Result<()> {
    let database = Database::strict::<&str>([])?;
    let (mut db2, mut dba) = (database.connect("S")?, database.connect("S")?);
    load(&mut db2, "INSERT", "A")?;
    for (alias, base) in [("NEAR", "$S.A"), ("FAR", "O.NEAR")] {
        db2.execute(&format!("CREATE ALIAS O.{alias} FOR {base}"))?;
        db2.execute(&format!(
            "CALL SYSPROC.ADMIN_CMD('LOAD FROM (SELECT 1 FROM SYSIBM.SYSDUMMY1) OF CURSOR INSERT INTO O.{alias}')"
        ))?;
    }
    dba.connection.set_autocommit(false)?;
    dba.execute("ALTER TABLE $S.A ADD COLUMN Z INTEGER")?;
    let bound = bound(&mut db2)?;
    let loads = loads_since(&mut db2.connection, 0, bound)?;
    let tables = Vec::from_iter(loads.iter().map(|it| it.table.to_string()));
    assert_eq!(tables, ["S.A"; 3]);
    Ok(())
}

#[test]
fn the_history_is_public_until_revoked_and_is_not_read_on_zos() -> Result<()> {
    let database = Database::strict::<&str>([])?;
    let mut db2 = database.connect("S")?;
    load(&mut db2, "INSERT", "A")?;
    let bound = bound(&mut db2)?;
    db2.execute("CALL SIM.ADD_USER('reader', 'example')")?;
    let mut settings = database.settings.clone();
    settings.user = "reader".into();
    let mut reader = Client::open(&settings, "S")?;
    assert_eq!(loads_since(&mut reader.connection, 0, bound)?.len(), 1);

    db2.execute("REVOKE SELECT ON SYSIBMADM.DB_HISTORY FROM PUBLIC")?;
    let refused = loads_since(&mut reader.connection, 0, bound);
    assert!(refused.is_err_and(|error| error.code() == Code::NotGranted));

    settings.platform = Platform::Zos;
    let mut reader = Client::open(&settings, "S")?;
    assert_eq!(loads_since(&mut reader.connection, 0, bound)?, []);
    Ok(())
}
