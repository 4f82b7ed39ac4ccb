//! Where IBM's driver is searched for, and whether it keeps a log.

use std::path::{Path, PathBuf};

use db2stream_model::{Error, Result};

const HOME_VARIABLE: &str = "IBM_DB_HOME";

/// The library below `IBM_DB_HOME` if that is set, else the one that `driver install` unpacks.
pub(crate) fn library() -> Result<PathBuf> {
    if let Some(home) = std::env::var_os(HOME_VARIABLE).filter(|home| !home.is_empty()) {
        let home = Path::new(&home);
        return library_below(home).ok_or_else(|| {
            Error::permanent(
                format!(
                    "{HOME_VARIABLE} is {}, which has no lib/libdb2.so",
                    home.display()
                ),
                format!(
                    "Point {HOME_VARIABLE} at IBM's clidriver folder, or unset it and run \
                     `db2stream driver install`."
                ),
            )
        });
    }
    let home = db2stream_driver_install::driver_home();
    home.as_deref().ok().and_then(library_below).ok_or_else(|| {
        let place = home.map(|home| format!(" in {}", home.display()));
        Error::permanent(
            format!("IBM's Db2 driver is not installed{}", place.unwrap_or_default()),
            format!("Run `db2stream driver install`, or point {HOME_VARIABLE} at IBM's clidriver folder."),
        )
    })
}

/// Whether the operator has said where the driver's own log goes, or has a `db2cli.ini` that may.
pub(crate) fn wants_diagnostic_log(library: &Path) -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let home = library.ancestors().nth(2);
    is_set("DB2_DIAGPATH")
        || is_set("DB2CLIINIPATH")
        || home.is_some_and(|home| home.join("cfg/db2cli.ini").exists())
}

fn library_below(home: &Path) -> Option<PathBuf> {
    ["lib64/libdb2.so", "lib/libdb2.so"]
        .into_iter()
        .map(|file| home.join(file))
        .find(|path| path.is_file())
}
