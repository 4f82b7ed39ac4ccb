//! Threads and locks that do not panic.

/// No lock here guards an invariant that a panic could leave broken.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> db2stream_model::Result<std::thread::JoinHandle<T>> {
    let builder = std::thread::Builder::new().name(name.into());
    builder.spawn(work).map_err(|error| {
        db2stream_model::Error::permanent(
            format!("cannot start a thread: {error}"),
            "Raise the limit on processes or memory.",
        )
    })
}
