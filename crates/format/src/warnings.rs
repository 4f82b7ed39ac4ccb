use std::collections::HashSet;

/// Logs each warning once, however often a table is defined or a plan compiled.
#[derive(Default)]
pub(crate) struct Warnings(HashSet<String>);

impl Warnings {
    pub fn once(&mut self, warning: String) {
        if !self.0.contains(&warning) {
            tracing::warn!("{warning}");
            self.0.insert(warning);
        }
    }

    #[cfg(test)]
    pub fn given(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}
