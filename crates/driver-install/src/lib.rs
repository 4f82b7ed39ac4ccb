//! Installs IBM's CLI driver from IBM's own `ibm_db` wheel into a per-user folder.

use std::env;
use std::path::PathBuf;

use db2stream_model::{Fault, Result};

/// Where `db2stream driver install` puts the driver's `clidriver` folder. It may not exist yet.
pub fn driver_home() -> Result<PathBuf> {
    let absolute = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let data = absolute("XDG_DATA_HOME")
        .or_else(|| Some(absolute("HOME")?.join(".local/share")))
        .ok_or_else(|| {
            Fault::permanent(
                "there is no folder for IBM's driver: neither XDG_DATA_HOME nor HOME is an absolute path",
                "Set one of them, or set IBM_DB_HOME to a clidriver folder.",
            )
        })?;
    Ok(data.join("db2stream/ibm_db-3.3.0/clidriver"))
}
