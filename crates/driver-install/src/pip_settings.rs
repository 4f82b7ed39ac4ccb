//! Reads pip's settings, for a machine that has them but no pip.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

const NAMES: [&str; 5] = ["index-url", "extra-index-url", "no-index", "cert", "proxy"];

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Has no `Debug`, because URLs may hold credentials.
pub(crate) struct PipSettings(HashMap<&'static str, String>);

impl PipSettings {
    /// As in pip, later files beat earlier ones, `[download]` beats `[global]`, and the
    /// environment beats all.
    pub fn read(environment: Environment<'_>) -> Self {
        let files: Vec<_> = files(environment)
            .iter()
            .filter_map(|path| std::fs::read_to_string(path).ok())
            .collect();
        let lookup = |name: &str| {
            let variable = environment(&format!("PIP_{}", name.to_uppercase().replace('-', "_")));
            let in_section = |section| {
                files
                    .iter()
                    .rev()
                    .find_map(|text| value(text, section, name))
            };
            [variable, in_section("download"), in_section("global")]
                .into_iter()
                .flatten()
                .find(|value| !value.is_empty())
        };
        Self(
            NAMES
                .into_iter()
                .filter_map(|name| Some((name, lookup(name)?)))
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn indexes(&self) -> Vec<&str> {
        let off = self.get("no-index").unwrap_or_default().to_lowercase();
        if ["1", "true", "t", "yes", "y", "on"].contains(&off.as_str()) {
            return Vec::new();
        }
        let lists = [self.get("index-url"), self.get("extra-index-url")];
        lists
            .into_iter()
            .flatten()
            .flat_map(str::split_whitespace)
            .collect()
    }
}

fn files(environment: Environment<'_>) -> Vec<PathBuf> {
    let path = |name: &str| {
        environment(name)
            .filter(|text| !text.is_empty())
            .map(PathBuf::from)
    };
    let explicit = path("PIP_CONFIG_FILE");
    if explicit.as_deref() == Some(Path::new("/dev/null")) {
        return Vec::new();
    }
    let shared = path("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
    let mut files: Vec<_> = std::env::split_paths(&shared)
        .map(|folder| folder.join("pip/pip.conf"))
        .collect();
    files.push("/etc/pip.conf".into());
    if !explicit.as_deref().is_some_and(Path::exists) {
        let home = path("HOME");
        let config = path("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
        files.extend(home.map(|home| home.join(".pip/pip.conf")));
        files.extend(config.map(|config| config.join("pip/pip.conf")));
    }
    files.extend(explicit);
    files
}

/// One value of an INI file, in which indented lines continue a value.
fn value(text: &str, section: &str, name: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = (text.lines())
        .filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';']))
        .skip_while(|line| line.trim() != format!("[{section}]"))
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    let (depth, first) = lines.find_map(|line| {
        let (key, value) = line.split_once(['=', ':'])?;
        (key.trim().to_lowercase().replace('_', "-") == name).then_some((indent(line), value))
    })?;
    let parts = [first]
        .into_iter()
        .chain(lines.take_while(|line| indent(line) > depth));
    Some(
        parts
            .map(str::trim)
            .collect::<Vec<_>>()
            .join(" ")
            .trim()
            .to_owned(),
    )
}
