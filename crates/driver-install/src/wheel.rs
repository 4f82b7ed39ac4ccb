//! Checks a wheel and unpacks the driver from it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use db2stream_model::{Error, Result};
use openssl::hash::{Hasher, MessageDigest};
use zip::ZipArchive;

use crate::release::{DRIVER_FOLDER, LIBRARIES_FOLDER, WHEEL_NAME, cannot_write, is_complete};

/// A wheel whose checksum is right. It stays open, so the file checked is the file unpacked.
pub(crate) struct Wheel {
    file: File,
    path: PathBuf,
}

impl Wheel {
    pub fn open(path: &Path, checksums: &[&str]) -> Result<Self> {
        let (file, checksum) = open_and_hash(path)
            .map_err(|error| refuse(path, format!("cannot be read: {error}")))?;
        if !checksums.contains(&checksum.as_str()) {
            let reason = format!("is not IBM's wheel, or is damaged: its SHA-256 is {checksum}");
            return Err(refuse(path, reason));
        }
        Ok(Self {
            file,
            path: path.to_owned(),
        })
    }

    pub fn unpack(self, target: &Path) -> Result<()> {
        let unreadable = |error| refuse(&self.path, format!("cannot be unpacked: {error}"));
        let mut archive = ZipArchive::new(&self.file).map_err(unreadable)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(unreadable)?;
            let name = Path::new(entry.name());
            if !name.starts_with(DRIVER_FOLDER) && !name.starts_with(LIBRARIES_FOLDER) {
                continue;
            }
            if entry.is_symlink()
                || !name
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
            {
                return Err(refuse(
                    &self.path,
                    format!("has an entry that leads out of its folder: {name:?}"),
                ));
            }
            let path = target.join(name);
            let mode = entry.unix_mode().unwrap_or(0o644) & 0o777;
            let written = if entry.is_dir() {
                fs::create_dir_all(&path)
            } else {
                write(&mut entry, &path, mode)
            };
            written.map_err(|error| cannot_write(&path, &error))?;
        }
        if !is_complete(target) {
            return Err(refuse(&self.path, "holds no complete driver".into()));
        }
        Ok(())
    }
}

fn open_and_hash(path: &Path) -> io::Result<(File, String)> {
    // Checked first, because opening a pipe would wait and hashing a device would never end.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = File::open(path)?;
    let mut hasher = Hasher::new(MessageDigest::sha256())?;
    io::copy(&mut file, &mut hasher)?;
    Ok((file, hex::encode(hasher.finish()?)))
}

fn write(content: &mut impl io::Read, path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = File::create_new(path)?;
    io::copy(content, &mut file)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    file.sync_all()
}

fn refuse(path: &Path, reason: String) -> Error {
    Error::permanent(
        format!("{} {reason}", path.display()),
        format!(
            "Use {WHEEL_NAME} as IBM publishes it, or that release's wheel for another of CPython 3.9 to 3.14."
        ),
    )
}
