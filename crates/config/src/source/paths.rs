//! Whether a path lies inside the folders that a setting allows.

use std::path::{Component, Path, PathBuf};

/// The answer is the same whether or not the file exists.
pub(crate) fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    let mut roots = roots.iter().filter_map(|root| real(root));
    real(path).is_some_and(|path| roots.any(|root| path.starts_with(root)))
}

/// The path with its links followed, as far as it exists.
fn real(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let existing = path
        .ancestors()
        .find(|part| part.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    let mut real = existing.canonicalize().ok()?;
    for part in rest.components() {
        let Component::Normal(part) = part else {
            return None;
        };
        real.push(part);
    }
    Some(real)
}
