//! The tarball. `make check-package` runs this with the release build, and with what Cargo installs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use integration_tests::{Pipeline, Process, program};
use tempfile::TempDir;

use super::{expect_main_job, in_repository, output_of};
use crate::common::{assert_mentions, with_accounts};

fn unpack_tarball(folder: &Path) -> Result<PathBuf> {
    let tarball = match env::var("RELEASE_TARBALL") {
        Ok(tarball) => tarball,
        Err(_) => {
            let mut pack = Command::new(in_repository("packaging/pack.sh"));
            let printed = output_of(pack.arg(program("db2stream")?.get_program()).arg(folder))?;
            printed.trim_end().to_owned()
        }
    };
    let (origin, name) = tarball.rsplit_once('/').context("not a full path")?;
    let mut check = Command::new("sha256sum");
    output_of(
        check
            .current_dir(origin)
            .args(["--check", &format!("{name}.sha256")]),
    )?;
    output_of(
        Command::new("tar")
            .current_dir(folder)
            .args(["-xf", &tarball]),
    )?;
    Ok(folder.join(name.trim_end_matches(".tar.gz")))
}

fn expect_main_job_of(binary: &Path, folder: &Path) -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut command = Command::new(binary);
    command.current_dir(folder).env_remove("LD_LIBRARY_PATH");
    let mut connector = Process::spawn(command.args(pipeline.command("run")?.get_args()))?;
    expect_main_job(&mut pipeline, &mut connector)?;
    connector.terminate()
}

#[test]
fn the_tarball_works_outside_the_checkout() -> Result<()> {
    let folder = TempDir::new()?;
    let root = unpack_tarball(folder.path())?;
    let binary = root.join("bin/db2stream");
    let read = |file: &str| fs::read_to_string(root.join(file)).context(file.to_owned());
    assert_mentions(&read("LICENSE")?, &["Apache License"]);
    for guide in ["jdbc-sink", "lakehouse"] {
        assert_mentions(
            &read(&format!("scripts/{guide}/pom.xml"))?,
            &["<dependencies>"],
        );
    }
    for script in ["db2stream.bash", "db2stream.fish", "_db2stream"] {
        assert_mentions(&read(&format!("completions/{script}"))?, &["doctor"]);
    }
    let mut validate = Command::new(&binary);
    validate
        .current_dir(root.join("connector-config"))
        .env("DB2_PASSWORD", "unused");
    output_of(validate.args(["validate", "worker.properties", "json.json"]))?;

    // systemd-analyze wants the program to exist, and only warns of a directive that it does not know.
    let unit = read("systemd/db2stream.service")?
        .replace("/usr/local/bin", &format!("{}/bin", root.display()));
    let installed = folder.path().join("db2stream.service");
    fs::write(&installed, unit)?;
    let mut verify = Process::spawn(Command::new("systemd-analyze").arg("verify").arg(installed))?;
    verify.expect_exit(0)?;
    assert!(!verify.log().contains("db2stream"), "{}", verify.log());

    expect_main_job_of(&binary, folder.path())?;
    if let Some(from_cargo) = env::var_os("RELEASE_BINARY") {
        expect_main_job_of(Path::new(&from_cargo), folder.path())?;
    }
    Ok(())
}
