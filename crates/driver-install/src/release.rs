//! The release of IBM's driver that is installed, and the files that it consists of.

use std::io;
use std::path::Path;

use db2stream_model::Error;

pub(crate) const VERSION: &str = "3.3.0";
pub(crate) const WHEEL_NAME: &str = "ibm_db-3.3.0-cp311-cp311-manylinux_2_34_x86_64.whl";
pub(crate) const DRIVER_FOLDER: &str = "clidriver";

/// The libraries that the driver links to, by a path relative to its own.
pub(crate) const LIBRARIES_FOLDER: &str = "ibm_db.libs";
pub(crate) const LIBRARY: &str = "clidriver/lib/libdb2.so";
pub(crate) const LICENCE: &str = "clidriver/license/UNIX/odbc_LI_en";

pub(crate) fn is_complete(folder: &Path) -> bool {
    [LIBRARY, LICENCE, LIBRARIES_FOLDER]
        .iter()
        .all(|part| folder.join(part).exists())
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::permanent(
        format!("cannot write {}: {error}", path.display()),
        "Set XDG_DATA_HOME to a folder that this user may write, with 200 MB free.",
    )
}

/// The remedy that works without any network.
pub(crate) fn offline_remedy() -> String {
    format!("fetch {WHEEL_NAME} elsewhere and run `db2stream driver install --from FILE`")
}
