//! The scripts and files behind the Dockerfile and the compose file, and the driver's own files.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use integration_tests::helm::text;
use integration_tests::{Broker, Database, Pipeline, Process, from_script, wait_for};
use tempfile::TempDir;

use super::node::{Image, set_writable};
use super::{in_repository, output_of};
use crate::common::{assert_mentions, with_accounts};

/// The Dockerfile's `USER`.
const USER: u32 = 10_001;

/// `db2stream` with the Dockerfile's user and variables.
fn entry_point(image: &Image) -> Command {
    let mut command = image.command("db2stream", USER);
    command.env("XDG_DATA_HOME", image.path("var/lib/db2stream"));
    command
}

/// Returns the `clidriver` folder.
fn install_driver(image: &Image) -> Result<PathBuf> {
    let wheel = image.path("driver.whl");
    fs::copy(from_script("DRIVER_WHEEL")?, &wheel)?;
    output_of(
        entry_point(image)
            .args(["driver", "install", "--from"])
            .arg(wheel),
    )?;
    Ok(image.path("var/lib/db2stream/db2stream/ibm_db-3.3.0/clidriver"))
}

/// The Debian packages that hold the system's libraries which a file loads.
fn packages_needed_by(file: &Path, image: &Image) -> Result<BTreeSet<String>> {
    let listing = output_of(Command::new("ldd").env_remove("LD_LIBRARY_PATH").arg(file))?;
    let libraries = listing
        .lines()
        .filter_map(|line| line.trim().split_once(" => "));
    let patterns = libraries
        .filter(|(_, path)| !Path::new(path).starts_with(image.path("")))
        .map(|(name, _)| format!("*/x86_64-linux-gnu/{name}"));
    let owners = output_of(Command::new("dpkg-query").arg("--search").args(patterns))?;
    let packages = owners.lines().filter_map(|line| line.split(':').next());
    Ok(packages.map(Into::into).collect())
}

#[test]
fn the_image_has_each_library_and_no_driver() -> Result<()> {
    let image = Image::build()?;
    assert_eq!(fs::read_dir(image.path("var/lib/db2stream"))?.count(), 0);
    let mut script = Command::new(in_repository("packaging/container/install-libraries.sh"));
    let on_an_empty_system = [
        "--simulate",
        "-oDir::State::status=/dev/null",
        "-oDir::Cache=",
    ];
    let plan = output_of(script.args(on_an_empty_system))?;

    let driver = install_driver(&image)?.join("lib/libdb2.so");
    for file in [image.path("usr/local/bin/db2stream"), driver] {
        let needed = packages_needed_by(&file, &image)?;
        assert!(needed.contains("libc6"));
        for package in needed {
            assert_mentions(&plan, &[&format!("\nInst {package} ")]);
        }
    }
    Ok(())
}

#[test]
fn the_driver_keeps_a_log_only_when_it_is_asked_to() -> Result<()> {
    let (image, logs) = (Image::build()?, TempDir::new()?);
    fs::set_permissions(&logs, Permissions::from_mode(0o777))?;
    let driver = install_driver(&image)?;
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let mut db2 = pipeline.proxy_for_database()?;
    pipeline.command("tail")?;
    fs::copy(
        pipeline.path("connector.json"),
        image.path("connector.json"),
    )?;

    let mut lose_a_connection = |command: &mut Command| {
        db2.up()?;
        let mut tail = Process::spawn(command.arg("tail").arg(image.path("connector.json")))?;
        tail.wait_for_log("streaming from")?;
        db2.down();
        tail.expect_exit(1)
    };
    let size = |folder: &Path| fs::metadata(folder.join("db2diag.log")).map_or(0, |m| m.len());
    lose_a_connection(&mut entry_point(&image))?;
    assert_eq!(size(&driver.join("db2dump")), 0);

    set_writable(&driver, false)?;
    lose_a_connection(entry_point(&image).env("DB2_DIAGPATH", logs.path()))?;
    assert!(size(logs.path()) > 0);
    Ok(())
}

/// Db2's own programs cannot be had, so this shows only the order of the calls.
#[test]
fn the_db2_container_prepares_once_and_starts_capture_each_time() -> Result<()> {
    let home = TempDir::new()?;
    let recorder = "#!/bin/sh\necho \"${0##*/} $*\" >>\"$HOME/calls\"\nexit \"${CODE:-0}\"\n";
    for name in ["db2", "asncap"] {
        fs::write(home.path().join(name), recorder)?;
        fs::set_permissions(home.path().join(name), Permissions::from_mode(0o755))?;
    }
    let start = |code: &str| {
        let mut script = Command::new(in_repository("packaging/compose/start-capture.sh"));
        script.env("PATH", format!("{}:/usr/bin:/bin", home.path().display()));
        output_of(
            script
                .env("HOME", home.path())
                .env("CODE", code)
                .arg("TESTDB"),
        )
    };
    let (error, warning) = ("4", "2");
    assert!(start(error).is_err());
    start(warning)?;
    start(warning)?;
    let calls = wait_for("two starts of Capture", || {
        let calls = fs::read_to_string(home.path().join("calls"))?;
        Ok((calls.matches("asncap capture_server=TESTDB").count() == 2).then_some(calls))
    })?;
    assert_eq!(calls.matches("/shop.sql").count(), 1, "{calls}");
    Ok(())
}

/// Runs the compose files' worker, with the pipeline's addresses and names.
fn run_as_compose_does(pipeline: &Pipeline, connector: &str) -> Result<Process> {
    let (name, database) = (&pipeline.name, &pipeline.database.settings);
    let mut command = integration_tests::program("db2stream")?;
    command
        .arg("run")
        .current_dir(in_repository("packaging/compose"));
    command.args(["worker.properties", connector]);
    command.env("DB2_PASSWORD", database.password.expose());
    command.env("CONNECT_LISTENERS", "http://127.0.0.1:0");
    for setting in [
        format!("bootstrap.servers={}", pipeline.broker.address()),
        format!("database.hostname={}", database.host),
        format!("database.port={}", database.port),
        format!("group.id={name}"),
        format!("topic.prefix={name}"),
        format!("offset.storage.topic={name}-offsets"),
        "cdc.control.schema=ASNCDC".into(),
    ] {
        command.args(["--set", &setting]);
    }
    Process::spawn(&mut command)
}

#[test]
fn the_demo_has_each_kind_of_event_without_a_client() -> Result<()> {
    let [setup, trade] =
        ["setup", "trade"].map(|it| in_repository(&format!("packaging/demo/{it}.sql")));
    let database = Database::simulator(["--setup".into(), setup, "--repeat".into(), trade])?;
    let pipeline = Pipeline::between(database, Broker::shared()?)?;
    let mut connector = run_as_compose_does(&pipeline, "../demo/connector.json")?;
    let topic = format!("{}.SHOP.ORDERS", pipeline.name);
    connector.wait_for("an event of each kind", |_| {
        let mut kinds = BTreeSet::new();
        for record in pipeline.broker.read(&topic)? {
            kinds.insert(text(&record.value_json()?["op"]).to_owned());
        }
        Ok(["r", "c", "u", "d"]
            .iter()
            .all(|op| kinds.contains(*op))
            .then_some(()))
    })?;
    connector.terminate()
}

#[test]
fn the_compose_files_shop_streams() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    // The simulator's Capture has Debezium's schema, and not IBM's.
    let shop = fs::read_to_string(in_repository("packaging/compose/shop.sql"))?;
    for statement in shop.replace("ASN", "ASNCDC").split_terminator(";\n") {
        pipeline.execute(statement)?;
    }
    let mut connector = run_as_compose_does(&pipeline, "connector.json")?;
    connector.wait_for_log("streaming from")?;
    pipeline.execute("UPDATE SHOP.ORDERS SET PRICE = 19.50 WHERE ID = 2")?;
    let topic = format!("{}.SHOP.ORDERS", pipeline.name);
    let records = connector.wait_for("three events", |_| {
        Ok(Some(pipeline.broker.read(&topic)?).filter(|records| records.len() == 3))
    })?;
    let update = records[2].value_json()?;
    assert_eq!(update["before"]["PRICE"], "18.00");
    assert_eq!(update["after"]["PRICE"], "19.50");
    connector.terminate()
}
