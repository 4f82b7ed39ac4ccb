//! Single message transforms and their predicates, as checked settings.

use crate::reader::Reader;

/// One step of the `transforms` chain.
#[derive(Clone, Debug)]
pub struct Transform {}

/// Reads `transforms`, `predicates` and the keys beneath them.
///
/// A key that is read counts as honoured. One that is neither read nor given a verdict is refused
/// afterwards, with the nearest spelling among the keys that were asked for.
pub(crate) fn read(_reader: &mut Reader) -> Vec<Transform> {
    Vec::new()
}
