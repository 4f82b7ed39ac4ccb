pub(crate) fn default_of(_key: &str) -> Option<&'static str> {
    None
}
