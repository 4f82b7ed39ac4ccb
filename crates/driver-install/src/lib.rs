//! Installs IBM's CLI driver from IBM's own `ibm_db` wheel into a per-user folder.
//!
//! Only a wheel with a pinned SHA-256 is unpacked, and the folder appears whole or not at all.
//! The user's pip downloads the wheel. Without pip, the index in pip's settings is asked directly.

mod index;
mod pip;
mod pip_settings;
mod release;
#[cfg(test)]
mod tests;
mod url;
mod wheel;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use db2stream_model::{Error, Result};

use pip_settings::PipSettings;
use release::{DRIVER_FOLDER, LICENCE, VERSION, WHEEL_NAME, cannot_write, is_complete};
use wheel::Wheel;

/// The x86-64 Linux wheels for CPython 3.9 to 3.14. They all hold the same driver.
const CHECKSUMS: [&str; 6] = [
    "320bf76174c9377e3bf2275e0621892945c6467128080af0e2c4727c0c67306d",
    "169e7c055e9b72c6539c3663704c6c59d16d22ad3ff92819a5c3953c04effed6",
    "85c16961dc98e13dbd58209f40e8e99cf383b7b7d8f57038aa84a59e1412ba21",
    "f282dcc731a33cd19bf310a6f0f28088fa9bd64fb42f28b955b38a5e8f240990",
    "d12a9bb6f3a3eb4cd87e907b25efc2ad487e2e85e481fa5be590fa0722d86db8",
    "298601d9398e5607e0c5a6ff8e199c62f8022f40ef0539d7d0d049023027bb68",
];

/// An installed driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    /// The `clidriver` folder.
    pub home: PathBuf,
    /// IBM's licence in English, with the translations beside it.
    pub licence: PathBuf,
    pub already_present: bool,
}

/// Where [`install`] puts the driver's `clidriver` folder. It may not exist yet.
pub fn driver_home() -> Result<PathBuf> {
    Ok(install_folder()?.join(DRIVER_FOLDER))
}

/// Installs the driver unless it is there already, from the wheel `from` or else from a download.
pub fn install(from: Option<&Path>) -> Result<Installed> {
    if !cfg!(all(
        target_os = "linux",
        target_arch = "x86_64",
        target_env = "gnu"
    )) {
        return Err(Error::permanent(
            format!(
                "the driver that this command installs is for x86-64 Linux with glibc, and this is {} {}",
                env::consts::ARCH,
                env::consts::OS
            ),
            "Get IBM's Data Server Driver for ODBC and CLI for this platform and set IBM_DB_HOME \
             to its clidriver folder, or use an x86-64 Linux container.",
        ));
    }
    let folder = install_folder()?;
    match from {
        Some(path) => {
            let wheel = Wheel::open(path, &CHECKSUMS)?;
            install_into(&folder, |_| Ok(wheel))
        }
        None => install_into(&folder, |scratch| {
            Wheel::open(&download(scratch)?, &CHECKSUMS)
        }),
    }
}

fn install_folder() -> Result<PathBuf> {
    let absolute = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let data = absolute("XDG_DATA_HOME")
        .or_else(|| Some(absolute("HOME")?.join(".local/share")))
        .ok_or_else(|| {
            Error::permanent(
                "there is no folder for IBM's driver: neither XDG_DATA_HOME nor HOME is an absolute path",
                "Set one of them, or set IBM_DB_HOME to a clidriver folder.",
            )
        })?;
    Ok(data.join(format!("db2stream/ibm_db-{VERSION}")))
}

fn download(scratch: &Path) -> Result<PathBuf> {
    let wheel = scratch.join(WHEEL_NAME);
    match pip::find() {
        Some(command) => pip::download(command, scratch)?,
        None => {
            let settings = PipSettings::read(&|name| env::var(name).ok());
            index::download(&settings, ureq::Proxy::try_from_env(), &wheel)?;
        }
    }
    Ok(wheel)
}

/// `obtain` gets a scratch folder, and is called only if the driver is missing.
fn install_into(folder: &Path, obtain: impl FnOnce(&Path) -> Result<Wheel>) -> Result<Installed> {
    let installed = |already_present| Installed {
        home: folder.join(DRIVER_FOLDER),
        licence: folder.join(LICENCE),
        already_present,
    };
    if is_complete(folder) {
        return Ok(installed(true));
    }
    let cannot_write = |error| cannot_write(folder, &error);
    let _lock = lock(folder).map_err(cannot_write)?;
    if is_complete(folder) {
        return Ok(installed(true));
    }
    let scratch = folder.with_added_extension("partial");
    remove(&scratch)
        .and_then(|()| fs::create_dir(&scratch))
        .map_err(cannot_write)?;
    let staged = scratch.join("unpacked");
    let outcome = obtain(&scratch)
        .and_then(|wheel| wheel.unpack(&staged))
        .and_then(|()| {
            remove(folder)
                .and_then(|()| fs::rename(&staged, folder))
                .map_err(cannot_write)
        });
    // What stays behind is removed by the next install.
    remove(&scratch).ok();
    outcome.map(|()| installed(false))
}

/// Waits for any other install. The lock ends with the file, or with the process.
fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder.parent().unwrap_or(folder))?;
    let file = File::create(folder.with_added_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
